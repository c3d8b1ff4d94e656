"""UUIDs that the release of format 3 read from plain binary, and stored as escaped text."""

import uuid

import pytest

from fairgauge.store.backends.migrations import MIGRATIONS
from support.project import NOW

IDS = [uuid.UUID(bytes=bytes([first, *range(200, 215)])) for first in b"a ,"]
PERSON = uuid.UUID(bytes=bytes(range(150, 166)))


def escaped(name):
    return name.bytes.decode(errors="backslashreplace")


def decided(spell):
    common = {"run": 7, "time": NOW - 60, "decision": 1, "subject": spell(PERSON)}
    return [{"id": spell(id_)} | common for id_ in IDS]


@pytest.mark.each_store
@pytest.mark.parametrize("id_columns", [["id"], ["run", "id"]])
def test_they_count_once_take_their_labels_and_are_erased_by_their_uuids(project, id_columns):
    project.configure({"fields": {"id": id_columns}})
    project.send(*decided(escaped), {"subject": escaped(PERSON), "sex": "F", "time": NOW - 99})
    (upgrade,) = (s for s in MIGRATIONS[3].split(";") if "SET has_escaped_names" in s)
    project.store.database.change(upgrade, ())

    receipt = project.send(*decided(str))
    assert (receipt.accepted, receipt.duplicates, receipt.conflicts) == (0, 3, 0)
    project.send(*({"id": str(id_), "run": 7, "label": 1} for id_ in IDS))
    project.send(decided(str)[0] | {"id": str(PERSON)})
    project.send({"subject": str(PERSON), "race": "A", "time": NOW - 99})
    (group,) = project.groups("race", "sex")
    assert (group["group"], group["size"], group["tp"]) == ({"race": "A", "sex": "F"}, 4, 3)

    id_ = str(IDS[0]) if len(id_columns) == 1 else f"7,{IDS[0]}"
    assert project.workspace.erase("hiring", id_, None, NOW)["decisions"] == 1
    assert project.workspace.erase("hiring", None, str(PERSON), NOW)["decisions"] == 3
