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
from fairgauge.store.decisions.fingerprints import Fingerprint, of_rows
from fairgauge.store.decisions.losses import SumKey, add_lost
from fairgauge.store.definitions import model_id
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.removals import new_keys

_DECODE = msgspec.json.Decoder(Fingerprint).decode


class RetractedId(NamedTuple):
    key: int
    retraction: str
    """Its name."""
    fingerprint: Fingerprint | None
    """None for one that is known only from a restored record."""
    is_refused: bool = False


class Refusal(msgspec.Struct, array_like=True):
    """A repeat that was kept out, as it would be entered among the losses."""

    id_key: int
    bucket: int
    cell: Cell


def remember_ids(
    connection: Connection,
    model: str,
    ids: Iterable[RetractedId],
    subjects: Mapping[int, str | None],
    now: float,
) -> None:
    """`subjects` has those of some keys, so that an erasure finds their fingerprints."""
    named = {key: subject for key, subject in subjects.items() if subject}
    digests = dict(zip(named, name_digests(named.values()), strict=True))
    connection.insert(
        "retracted_ids (key, model, retraction, since, fingerprint, subject_digest)",
        "ittiti",
        [
            (key, model, retraction, int(now), held and to_json(held), digests.get(key))
            for key, retraction, held, _ in sorted(ids, key=lambda each: each.key)
        ],
        "ON CONFLICT (key, model, retraction) DO UPDATE SET "
        "fingerprint = coalesce(excluded.fingerprint, retracted_ids.fingerprint), "
        "subject_digest = coalesce(excluded.subject_digest, retracted_ids.subject_digest)",
    )


def remember_rows(
    connection: Connection, model: str, retraction: str, rows: Decisions, now: float
) -> list[int]:
    """Returns their keys."""
    keys = new_keys(connection, name_digests(rows["id"].tolist()))
    cells = stored_cells(connection, model_id(connection, model))
    fingerprints = of_rows(rows, cells.__getitem__)
    ids = [RetractedId(key, retraction, held) for key, held in zip(keys, fingerprints, strict=True)]
    subjects = dict(zip(keys, rows["subject"].tolist(), strict=True))
    remember_ids(connection, model, ids, subjects, now)
    return keys


def find_retracted(connection: Connection, model: str, keys: Collection[int]) -> list[RetractedId]:
    found = connection.execute(
        "SELECT retracted_ids.key, retraction, fingerprint, refusal IS NOT NULL "
        f"FROM ({connection.sql.values('?', 'i')}) AS wanted CROSS JOIN retracted_ids "
        "WHERE retracted_ids.key = value AND model = ?",
        (to_json(sorted(keys)), model),
    )
    return [
        RetractedId(key, retraction, text and _DECODE(text), bool(is_refused))
        for key, retraction, text, is_refused in found
    ]


def set_refusals(
    connection: Connection, model: str, refusals: Iterable[tuple[RetractedId, Refusal | None]]
) -> None:
    connection.executemany(
        "UPDATE retracted_ids SET refusal = ? WHERE key = ? AND model = ? AND retraction = ?",
        [
            (refusal and to_json(refusal), id_.key, model, id_.retraction)
            for id_, refusal in refusals
        ],
    )


def resent_retractions(connection: Connection, model: str) -> set[str]:
    query = "SELECT name FROM retractions WHERE model = ? AND is_resent = 1"
    return {name for (name,) in connection.execute(query, (model,))}


def lose_refusals(
    connection: Connection, model: str, retraction: str, cells: Cells, now: float
) -> None:
    """Mark a period as being sent again, and count the repeats that were kept out of it as lost."""
    values = model, retraction
    connection.execute("UPDATE retractions SET is_resent = 1 WHERE model = ? AND name = ?", values)
    chosen = "model = ? AND retraction = ? AND refusal IS NOT NULL"
    found = connection.execute(f"SELECT refusal FROM retracted_ids WHERE {chosen}", values)
    refusals = {
        each.id_key: each for (t,) in found for each in [msgspec.json.decode(t, type=Refusal)]
    }
    connection.execute(f"UPDATE retracted_ids SET refusal = NULL WHERE {chosen}", values)
    for (id_key,) in connection.execute(
        "SELECT id_key FROM losses WHERE model = ? AND part = 'decision' "
        f"AND id_key IN ({connection.sql.values('?', 'i')})",
        (cells.model_id, to_json(sorted(refusals))),
    ).fetchall():
        del refusals[id_key]
    lost = [(key, each.bucket, cells.id_of_lost(each.cell)) for key, each in refusals.items()]
    connection.insert(
        "losses (model, part, since, number, whole_row, id_key, bucket, cell)",
        "itiiiiii",
        [(cells.model_id, "decision", int(now), 1, 1, *each) for each in lost],
    )
    sums = Counter(SumKey(bucket, "decision", "rejected", cell) for _, bucket, cell in lost)
    add_lost(connection, cells.model_id, sums)
    add_to_ledger(connection, cells.model_id, Ledger(lost=len(lost), repeats=-len(lost)))


def forget_resends(connection: Connection, model: str, period: RetractedPeriod) -> None:
    """A new retraction takes out what was sent again into the earlier ones that it covers."""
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
    listed, found = connection.sql.values("?", "i"), set()
    for column, wanted in (("key", keys), ("subject_digest", subject_digests)):
        delete = f"DELETE FROM retracted_ids WHERE model = ? AND {column} IN ({listed})"
        deleted = connection.execute(f"{delete} RETURNING key", (model, to_json(sorted(wanted))))
        found |= {key for (key,) in deleted.fetchall()}
    return found


def forget_retracted_ids(connection: Connection, model: str, before: int, limit: int) -> bool:
    """Remove those from before a time, as their rows would be. Returns whether more may be left."""
    old = "FROM retracted_ids WHERE model = :model AND since < :before"
    deleted: int = connection.execute(
        f"DELETE {old} AND key IN (SELECT key {old} LIMIT :limit)",
        {"model": model, "before": before, "limit": limit},
    ).rowcount
    return deleted >= limit
