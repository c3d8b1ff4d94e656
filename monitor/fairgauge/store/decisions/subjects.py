"""Subject records: people's attributes, kept as each model reads them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from fairgauge.base.groups import Cell, fold
from fairgauge.counts.events import Repair, SubjectRecord
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.escaped_ids import has_escaped_names, stored_subjects
from fairgauge.store.decisions.rows import DecisionTable


class _HeldAttribute(NamedTuple):
    """One attribute of one subject. Times are in microseconds."""

    since: int
    sent: int | None
    repaired_at: int | None
    """When a `--replace` last changed it."""
    shown: str


class _Offer(NamedTuple):
    """The latest value that a batch brings for one attribute of one subject."""

    first: int
    """The index of the first record that brought it."""
    last_record: SubjectRecord
    value: str


class StoredSubjects(NamedTuple):
    """What became of a batch's subject records, as indexes among them."""

    changed: set[int]
    barred: set[int]
    """The records that were left out, and differ from what a repair wrote."""


_DECODE = msgspec.json.Decoder(list[tuple[str, str, int, int | None, int | None, str]]).decode


def _held_attributes(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[tuple[str, str], _HeldAttribute]:
    """What is stored of some subjects, by subject and attribute."""
    if not subjects:
        return {}
    sql = connection.sql
    (text,) = connection.execute(
        f"SELECT {sql.as_json(['subject', 'attribute', *_HeldAttribute._fields])} FROM subjects "
        f"WHERE model = ? AND subject IN ({sql.values('?', 't')})",
        (model_id, to_json(list(subjects))),
    ).fetchone()
    return {row[:2]: _HeldAttribute(*row[2:]) for row in _DECODE(text)}


def attributes_of(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[str, Cell]:
    """The stored attributes of each of some subjects."""
    pairs: defaultdict[str, Cell] = defaultdict(tuple)
    for (subject, name), held in sorted(_held_attributes(connection, model_id, subjects).items()):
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
    """Store what a model reads of some records. Each attribute keeps its latest value."""
    if records and has_escaped_names(connection, model_id):
        names = stored_subjects(connection, model_id, (record.subject for record in records))
        records = [each._replace(subject=names.get(each.subject, each.subject)) for each in records]
    offers = _latest_offers(model, records)
    stored = _held_attributes(connection, model_id, {subject for subject, _ in offers})
    undated_until = (
        DecisionTable(connection, model_id).undated_until() if stored and not repair else 0
    )
    written, result = {}, StoredSubjects(set(), set())
    for key, (index, record, value) in offers.items():
        held = stored.get(key)
        new = _HeldAttribute(record.time, record.sent, held.repaired_at if held else None, value)
        differs = held is None or fold(held.shown) != fold(value)
        if held and repair and repair.kind == "replace":
            made_at = round(now * 1e6)
            new = new._replace(since=max(held.since, new.since), sent=made_at)
            if differs:
                new = new._replace(repaired_at=made_at)
        elif held and _is_barred(record, held):
            if differs:
                result.barred.add(index)
            continue
        elif held and (record.time, record.sent) < (held.since, held.sent or undated_until):
            continue
        if new != held:
            written[key] = new if differs or not held else new._replace(shown=held.shown)
        if differs:
            result.changed.add(index)
    connection.insert(
        f"subjects (model, subject, attribute, {', '.join(_HeldAttribute._fields)})",
        "ittiiit",
        [(model_id, *key, *held) for key, held in written.items()],
        "ON CONFLICT (model, subject, attribute) DO UPDATE SET "
        + ", ".join(f"{name} = excluded.{name}" for name in _HeldAttribute._fields),
    )
    return result


def _latest_offers(model: str, records: Sequence[SubjectRecord]) -> dict[tuple[str, str], _Offer]:
    """The latest offer for each subject and attribute."""
    offers: dict[tuple[str, str], _Offer] = {}
    for index, record in sorted(enumerate(records), key=lambda pair: (pair[1].time, pair[1].sent)):
        for name, value in record.attributes.get(model, ()):
            earlier = offers.get((record.subject, name))
            if earlier and fold(earlier.value) == fold(value):
                offers[record.subject, name] = _Offer(earlier.first, record, earlier.value)
            else:
                offers[record.subject, name] = _Offer(index, record, value)
    return offers


def _is_barred(record: SubjectRecord, held: _HeldAttribute) -> bool:
    """Whether a repair keeps a record out. It gives way only to one whose own time is later."""
    if held.repaired_at is None:
        return False
    return record.time == record.sent or record.time <= held.repaired_at
