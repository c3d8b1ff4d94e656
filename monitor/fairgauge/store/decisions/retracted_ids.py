"""The keys of retracted ids, each with a fingerprint of what it held.

They keep out late labels and retries. A corrected resend repeats some decisions as they were, and
those cannot be told from a retry. So once a period is being sent again, each repeat that was kept
out of it counts as lost, and what did load cannot pass for the whole.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from fairgauge.base.groups import Cell
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.removals import RetractedPeriod, name_digests
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.cells import Cells, stored_cells
from fairgauge.store.decisions.change import Decisions
from fairgauge.store.decisions.fingerprints import Fingerprint, fingerprints_of_rows
from fairgauge.store.definitions import model_id
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.lost_sums import SumKey, add_lost
from fairgauge.store.removals import new_keys

_DECODE = msgspec.json.Decoder(Fingerprint).decode


class RetractedId(NamedTuple):
    """One id that one retraction took out, known by its key in the record."""

    key: int
    retraction: str
    """The retraction's name."""
    fingerprint: Fingerprint | None
    """What its row held. None for an id that is known only from a restored record."""
    is_refused: bool = False
    """Whether a repeat of it has been kept out, and is not yet counted as lost."""


class RefusedRepeat(msgspec.Struct, array_like=True):
    """A repeat that was kept out, as it would be entered among the losses."""

    id_key: int
    bucket: int
    cell: Cell


def _json_or_null(record: Fingerprint | RefusedRepeat | None) -> str | None:
    return None if record is None else to_json(record)


def remember_ids(
    connection: Connection,
    model: str,
    ids: Iterable[RetractedId],
    subjects: Mapping[int, str | None],
    now: float,
) -> None:
    """Store retracted ids. `subjects` goes by key, and lets an erasure find the fingerprints."""
    named = {key: subject for key, subject in subjects.items() if subject}
    digests = dict(zip(named, name_digests(named.values()), strict=True))
    connection.insert(
        "retracted_ids (key, model, retraction, since, fingerprint, subject_digest)",
        "ittiti",
        [
            (key, model, retraction, int(now), _json_or_null(fingerprint), digests.get(key))
            for key, retraction, fingerprint, _ in sorted(ids, key=lambda entry: entry.key)
        ],
        "ON CONFLICT (key, model, retraction) DO UPDATE SET "
        "fingerprint = coalesce(excluded.fingerprint, retracted_ids.fingerprint), "
        "subject_digest = coalesce(excluded.subject_digest, retracted_ids.subject_digest)",
    )


def remember_rows(
    connection: Connection, model: str, retraction: str, rows: Decisions, now: float
) -> list[int]:
    """Store the ids and fingerprints of rows that are being retracted, and return their keys."""
    keys = new_keys(connection, name_digests(rows["id"].tolist()))
    cells = stored_cells(connection, model_id(connection, model))
    fingerprints = fingerprints_of_rows(rows, cells.__getitem__)
    ids = [RetractedId(key, retraction, held) for key, held in zip(keys, fingerprints, strict=True)]
    subjects = dict(zip(keys, rows["subject"].tolist(), strict=True))
    remember_ids(connection, model, ids, subjects, now)
    return keys


def find_retracted(connection: Connection, model: str, keys: Collection[int]) -> list[RetractedId]:
    rows = connection.execute(
        "SELECT retracted_ids.key, retraction, fingerprint, refusal IS NOT NULL "
        f"FROM ({connection.sql.values('?', 'i')}) AS wanted CROSS JOIN retracted_ids "
        "WHERE retracted_ids.key = value AND model = ?",
        (to_json(sorted(keys)), model),
    )
    return [
        RetractedId(key, retraction, _DECODE(text) if text else None, bool(is_refused))
        for key, retraction, text, is_refused in rows
    ]


def set_refusals(
    connection: Connection, model: str, refusals: Iterable[tuple[RetractedId, RefusedRepeat | None]]
) -> None:
    """Store for each id the repeat that was kept out, or None to clear it."""
    connection.executemany(
        "UPDATE retracted_ids SET refusal = ? WHERE key = ? AND model = ? AND retraction = ?",
        [(_json_or_null(refusal), id_.key, model, id_.retraction) for id_, refusal in refusals],
    )


def resent_retractions(connection: Connection, model: str) -> set[str]:
    """The names of a model's retractions whose periods are being sent again."""
    query = "SELECT name FROM retractions WHERE model = ? AND is_resent = 1"
    return {name for (name,) in connection.execute(query, (model,))}


def lose_refusals(
    connection: Connection, model: str, retraction: str, cells: Cells, now: float
) -> None:
    """Mark a period as being sent again, and count the repeats that were kept out of it as lost."""
    values = model, retraction
    connection.execute("UPDATE retractions SET is_resent = 1 WHERE model = ? AND name = ?", values)
    chosen = "model = ? AND retraction = ? AND refusal IS NOT NULL"
    rows = connection.execute(f"SELECT refusal FROM retracted_ids WHERE {chosen}", values)
    decoded = (msgspec.json.decode(text, type=RefusedRepeat) for (text,) in rows)
    refusals = {refusal.id_key: refusal for refusal in decoded}
    connection.execute(f"UPDATE retracted_ids SET refusal = NULL WHERE {chosen}", values)
    for (id_key,) in connection.execute(
        "SELECT id_key FROM losses WHERE model = ? AND part = 'decision' "
        f"AND id_key IN ({connection.sql.values('?', 'i')})",
        (cells.model_id, to_json(sorted(refusals))),
    ).fetchall():
        del refusals[id_key]
    lost = [
        (key, refusal.bucket, cells.id_of_lost(refusal.cell)) for key, refusal in refusals.items()
    ]
    connection.insert(
        "losses (model, part, since, number, whole_row, id_key, bucket, cell)",
        "itiiiiii",
        [(cells.model_id, "decision", int(now), 1, 1, *loss) for loss in lost],
    )
    sums = Counter(SumKey(bucket, "decision", "rejected", cell) for _, bucket, cell in lost)
    add_lost(connection, cells.model_id, sums)
    add_to_ledger(connection, cells.model_id, Ledger(lost=len(lost), repeats=-len(lost)))


def forget_resends(connection: Connection, model: str, period: RetractedPeriod) -> None:
    """Unmark the resent retractions that a new one covers: it takes out what was sent again."""
    covered = "model = :model AND first >= :start AND last <= :end AND :groups IN (groups, '{}')"
    values = {"model": model, "start": period.start, "end": period.end}
    connection.execute(
        f"UPDATE retractions SET is_resent = 0 WHERE {covered}",
        values | {"groups": to_json(period.where)},
    )


def erase_retracted(
    connection: Connection, model: str, keys: Collection[int], subject_digests: Collection[int]
) -> set[int]:
    """Remove the fingerprints of these keys and these subjects. Returns the keys that had one."""
    listed, erased = connection.sql.values("?", "i"), set()
    for column, wanted in (("key", keys), ("subject_digest", subject_digests)):
        delete = f"DELETE FROM retracted_ids WHERE model = ? AND {column} IN ({listed})"
        deleted = connection.execute(f"{delete} RETURNING key", (model, to_json(sorted(wanted))))
        erased |= {key for (key,) in deleted.fetchall()}
    return erased
