"""Subject records: people's attributes, kept as each model reads them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from fairgauge.base.groups import Cell, fold
from fairgauge.counts.events import Repair, SubjectRecord
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.rows import Rows


class _Held(NamedTuple):
    """One attribute of one subject. Times are in microseconds."""

    since: int
    sent: int | None
    repaired_at: int | None
    """When a `--replace` last changed it."""
    shown: str


class StoredSubjects(NamedTuple):
    """Indexes of records."""

    changed: set[int]
    barred: set[int]
    """Those that differ from what a repair wrote."""


_DECODE = msgspec.json.Decoder(list[tuple[str, str, int, int | None, int | None, str]]).decode


def _find(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[tuple[str, str], _Held]:
    if not subjects:
        return {}
    sql = connection.sql
    (found,) = connection.execute(
        f"SELECT {sql.as_json(['subject', 'attribute', *_Held._fields])} FROM subjects "
        f"WHERE model = ? AND subject IN ({sql.values('?', 't')})",
        (model_id, to_json(list(subjects))),
    ).fetchone()
    return {row[:2]: _Held(*row[2:]) for row in _DECODE(found)}


def attributes_of(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[str, Cell]:
    pairs: defaultdict[str, Cell] = defaultdict(tuple)
    for (subject, name), held in sorted(_find(connection, model_id, subjects).items()):
        pairs[subject] += ((name, held.shown),)
    return pairs


def store_subjects(
    connection: Connection,
    model: str,
    model_id: int,
    records: Sequence[SubjectRecord],
    repair: Repair | None,
    now: float,
) -> StoredSubjects:
    """Each attribute keeps its latest value, by the order of writes."""
    offers = _latest_offers(model, records)
    known = _find(connection, model_id, {subject for subject, _ in offers})
    undated = Rows(connection, model_id).undated_until() if known and not repair else 0
    written, result = {}, StoredSubjects(set(), set())
    for key, (index, record, value) in offers.items():
        held = known.get(key)
        new = _Held(record.time, record.sent, held.repaired_at if held else None, value)
        differs = held is None or fold(held.shown) != fold(value)
        if held and repair and repair.kind == "replace":
            made_at = round(now * 1e6)
            new = new._replace(since=max(held.since, new.since), sent=made_at)
            new = new._replace(repaired_at=made_at) if differs else new
        elif held and _is_barred(record, held):
            result.barred.update([index] if differs else [])
            continue
        elif held and (record.time, record.sent) < (held.since, held.sent or undated):
            continue
        if new != held:
            written[key] = new if differs or not held else new._replace(shown=held.shown)
        if differs:
            result.changed.add(index)
    connection.insert(
        f"subjects (model, subject, attribute, {', '.join(_Held._fields)})",
        "ittiiit",
        [(model_id, *key, *held) for key, held in written.items()],
        "ON CONFLICT (model, subject, attribute) DO UPDATE SET "
        + ", ".join(f"{name} = excluded.{name}" for name in _Held._fields),
    )
    return result


def _latest_offers(
    model: str, records: Sequence[SubjectRecord]
) -> dict[tuple[str, str], tuple[int, SubjectRecord, str]]:
    """By subject and attribute: who first brought the latest value, its last record, and it."""
    offers: dict[tuple[str, str], tuple[int, SubjectRecord, str]] = {}
    for index, record in sorted(enumerate(records), key=lambda pair: (pair[1].time, pair[1].sent)):
        for name, value in record.attributes.get(model, ()):
            first, _, earlier = offers.get((record.subject, name), (index, record, value))
            is_repeat = fold(earlier) == fold(value)
            offers[record.subject, name] = (
                (first, record, earlier) if is_repeat else (index, record, value)
            )
    return offers


def _is_barred(record: SubjectRecord, held: _Held) -> bool:
    """A repair gives way only to a record whose own time is later than the repair."""
    if held.repaired_at is None:
        return False
    return record.time == record.sent or record.time <= held.repaired_at
