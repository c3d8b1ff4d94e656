r"""Finds the UUIDs that a store of format 3 or older holds as escaped text.

Those releases read Parquet's plain binary as UTF-8, with `\xNN` for what is not. An id or a subject
that is stored so keeps that name, or its decision would count again and its label would not join.
"""

import re
from collections.abc import Collection, Iterable

import pyarrow as pa

from fairgauge.base.arrow import from_numpy, from_texts
from fairgauge.base.groups import join_values
from fairgauge.counts.removals import digests_of
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.change import exist
from fairgauge.store.decisions.rows import DecisionTable

_UUID = re.compile(r"(?<![^,])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![^,])")
"""A whole name, or one part of an id from several columns."""


def _escaped(uuid: str) -> str:
    return bytes.fromhex(uuid.replace("-", "")).decode(errors="backslashreplace").strip()


def escaped_forms(names: Iterable[str | None]) -> dict[str, str]:
    r"""What each name with a UUID in it was stored as, if that UUID came as bytes.

    >>> escaped_forms(["cd613e30-d8f1-4adf-41b7-584a2265b120", "other"]).values()
    dict_values(['\\xcda>0\\xd8\\xf1J\\xdfA\\xb7XJ"e\\xb1'])
    """
    forms = {}
    for name in filter(None, names):
        if _UUID.fullmatch(name):
            forms[name] = _escaped(name)
        elif _UUID.search(name):
            forms[name] = _UUID.sub(lambda uuid: join_values([_escaped(uuid[0])]), name)
    return {name: form for name, form in forms.items() if form and "\0" not in form}


def has_escaped_names(connection: Connection, model_id: int | None = None) -> bool:
    """Whether a model, or any, had such a name when its store was upgraded."""
    query = "SELECT id FROM models WHERE has_escaped_names = 1"
    return any(model_id in (None, found) for (found,) in connection.execute(query).fetchall())


def stored_ids(connection: Connection, model_id: int, ids: Iterable[str | None]) -> dict[str, str]:
    """Those of some ids that a model holds in their escaped form, with that form."""
    forms = escaped_forms(ids)
    rows = DecisionTable(connection, model_id).fetch(from_texts([*{*forms.values()}]))
    return _held(forms, {*rows["id"][exist(rows)]})


def stored_subjects(
    connection: Connection, model_id: int, subjects: Iterable[str | None]
) -> dict[str, str]:
    """The same for subjects, whether they have a record or only decisions."""
    forms = escaped_forms(subjects)
    among = f"WHERE model = ? AND subject IN ({connection.sql.values('?', 't')})"
    found = connection.execute(
        f"SELECT subject FROM subjects {among} UNION SELECT subject FROM decisions {among}",
        (model_id, to_json([*forms.values()])) * 2,
    )
    return _held(forms, {subject for (subject,) in found.fetchall()})


def _held(forms: dict[str, str], stored: Collection[str]) -> dict[str, str]:
    return {name: form for name, form in forms.items() if form in stored}


def under_stored_names(
    connection: Connection, model_id: int, events: pa.RecordBatch
) -> pa.RecordBatch:
    """A model's events, with their ids and subjects as the store has them."""
    ids, subjects = events["id"].to_pylist(), events["subject"].to_pylist()
    id_forms = stored_ids(connection, model_id, ids)
    subject_forms = stored_subjects(connection, model_id, subjects)
    ids = [id_forms.get(id_, id_) for id_ in ids]
    columns = {
        "id": from_texts(ids),
        "id_digest": from_numpy(digests_of(ids)),
        "subject": from_texts([subject_forms.get(subject, subject) for subject in subjects]),
    }
    for name, column in columns.items():
        events = events.set_column(events.schema.get_field_index(name), name, column)
    return events
