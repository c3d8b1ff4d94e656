"""Subject records: people's attributes, kept as each model reads them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from fairgauge.base.groups import Cell, fold
from fairgauge.counts.events import SubjectRecord
from fairgauge.store.backends.database import Connection, to_json

_DECODE = msgspec.json.Decoder(list[tuple[str, str, int, str]]).decode


def _find(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[tuple[str, str], tuple[int, str]]:
    if not subjects:
        return {}
    sql = connection.sql
    (found,) = connection.execute(
        f"SELECT {sql.as_json(['subject', 'attribute', 'since', 'shown'])} FROM subjects "
        f"WHERE model = ? AND subject IN ({sql.values('?', 't')})",
        (model_id, to_json(list(subjects))),
    ).fetchone()
    return {(subject, name): (time, value) for subject, name, time, value in _DECODE(found)}


def attributes_of(
    connection: Connection, model_id: int, subjects: Collection[str]
) -> dict[str, Cell]:
    pairs: defaultdict[str, Cell] = defaultdict(tuple)
    for (subject, name), (_, value) in sorted(_find(connection, model_id, subjects).items()):
        pairs[subject] += ((name, value),)
    return pairs


def store_subjects(
    connection: Connection,
    model: str,
    model_id: int,
    records: Sequence[SubjectRecord],
    replace: bool,
) -> set[int]:
    """Each attribute keeps its latest value. Returns the indexes of records that changed one."""
    own = [(index, record) for index, record in enumerate(records) if model in record.attributes]
    known = _find(connection, model_id, {record.subject for _, record in own})
    newer, changed = {}, set()
    known = {key: (-(2**62) if replace else time, old) for key, (time, old) in known.items()}
    for index, record in own:
        for name, value in record.attributes[model]:
            key = record.subject, name
            time, old = known.get(key, (record.time, ""))
            if (record.time, fold(value)) > (time, fold(old)):
                known[key] = newer[key] = record.time, value
                changed.update([index] if fold(value) != fold(old) else [])
    connection.insert(
        "subjects",
        "ittit",
        [(model_id, *key, *value) for key, value in newer.items()],
        "ON CONFLICT (model, subject, attribute) "
        "DO UPDATE SET since = excluded.since, shown = excluded.shown",
    )
    return changed
