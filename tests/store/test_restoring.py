"""A restored backup does not bring back what was erased or retracted since."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import yaml

from fairgauge.store.decisions import retraction
from support.project import HOUR, NOW
from support.removals import THEN, as_file, backlog, erase, left_of, people, retract, stored_ids
from support.samples import FORMATS, restore

PERSON = [
    {"subject": "WILMA", "race": "OWN WORDS"},
    {"id": "CASE-1", "subject": "WILMA", "time": THEN - HOUR, "decision": 1, "sex": "F"},
    {"id": "CASE-2", "subject": "WILMA", "time": THEN - HOUR, "decision": "SECRET"},
    {"id": "CASE-2", "label": 1},
    {"id": "CASE-3", "time": THEN - HOUR, "decision": 1},
]
MARKERS = "WILMA", "CASE-", "OWN WORDS", "SECRET"
LOAD_TEST, MEN = people("f", 5, 5, sex="F"), people("m", 3, 1, sex="M")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)


@pytest.fixture
def backup(project):
    """From before the first erasure. The store has then erased a person and retracted a test."""
    project.send(*PERSON, *LOAD_TEST[:3], *MEN)
    path = project.folder / "backup.db"
    assert project.run("store", "backup", path).status == 0
    project.send(*LOAD_TEST[3:])
    erase(project, subject="WILMA")
    erase(project, id_="CASE-3")
    retract(project, sex=["F"])
    project.restart()
    return path


def move_to(project, url):
    project.store_url = url
    project.configure()


def assert_applied(project):
    assert (project.sizes("sex"), left_of(project, *MARKERS)) == ({"M": 3}, [])
    for receipt in (project.send(*PERSON, *LOAD_TEST), backlog(project, *PERSON, *LOAD_TEST)):
        assert receipt.kept_out == {"erased": 5, "retracted": 5}
    assert project.workspace.status(None, project.now)["notices"] == []
    records = project.run("repairs", "--format", "json").json["repairs"]
    assert {(each["kind"], each["by"], each["decisions"]) for each in records} == {
        *(("erase", "dpo", 3), ("retract", "ops", 3))
    }


def test_a_backup_that_is_copied_over_a_sqlite_store_is_checked_against_its_record(project, backup):
    sql_file = project.folder / "fairgauge.db"
    shutil.copy(backup, sql_file)
    assert_applied(project)


def test_a_backup_that_is_opened_where_it_lies_finds_its_originals_record(project, backup):
    move_to(project, "sqlite:///backup.db")
    assert project.sizes("sex") == {"M": 3}
    project.restart()
    assert not any(marker.encode() in backup.read_bytes() for marker in MARKERS)


def test_a_backup_that_finds_no_record_says_so_until_it_is_told(project):
    project.send(*MEN)
    erase(project, subject="WILMA")
    project.run("store", "backup", backup := project.folder / "backup.db")
    project.restart()
    shutil.copy(backup, project.folder / "fairgauge.db")
    (project.folder / "fairgauge.db.removals").unlink()
    for _ in range(2):
        result = project.run("status")
        assert "comes from a backup of" in result.out + result.err
    project.run("store", "apply-removals", "--none")
    assert project.run("status", "--format", "json").json["notices"] == []


def test_a_store_that_is_built_again_from_nothing_keeps_them_out(project, backup):
    (project.folder / "fairgauge.db").unlink()
    assert backlog(project, *PERSON, *LOAD_TEST, *MEN).accepted == 3


@pytest.mark.each_store
def test_an_export_is_applied_to_a_restored_store_that_says_it_needs_one(
    project, backup, new_store
):
    export = project.folder / "removals.jsonl"
    assert "in it: 3." in project.run("store", "export-removals", export).out
    assert not any(marker in export.read_text() for marker in MARKERS)
    for path in project.folder.glob("fairgauge.db*"):
        path.unlink()
    target = new_store()
    move_to(project, "sqlite:///backup.db")
    to = target if target.startswith("postgres") else f"sqlite:///{project.folder}/fairgauge.db"
    assert project.run("store", "copy", "--to", to).status == 0
    move_to(project, target)
    assert "apply-removals" in str(project.run("status", "--format", "json").json["notices"])
    assert "holds erasures or retractions" in project.run("store", "export-removals", export).err
    applied = project.run("store", "apply-removals", export).out
    assert (
        "2 erasures and 1 retraction that the store lacked, which took out 6 decisions" in applied
    )
    assert "0 erasures and 0 retractions" in project.run("store", "apply-removals", export).out
    assert_applied(project)


@pytest.mark.each_store
def test_a_backup_of_format_3_takes_the_record_of_its_upgraded_store(project, new_store):
    models = yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text())
    export = project.folder / "removals.jsonl"
    restore(project, 3)
    project.configure(models=models)
    assert erase(project, id_="f0", model="hiring")["decisions"] == 1
    assert retract(project, start=NOW - 3 * HOUR, end=NOW, sex=["M"]) > 0
    wanted = project.groups("sex", model="hiring"), stored_ids(project)
    project.run("store", "export-removals", export)
    project.restart()
    for path in project.folder.glob("fairgauge.db*"):
        path.unlink()
    project.store_url = new_store()
    restore(project, 3)
    project.configure(models=models)
    assert "1 erasure and 1 retraction" in project.run("store", "apply-removals", export).out
    assert (project.groups("sex", model="hiring"), stored_ids(project)) == wanted
    assert project.send({"model": "hiring", "id": "f0", "label": 1}).erased == 1


def test_a_whole_period_that_format_3_retracted_stays_out(project):
    restore(project, 3)
    with closing(sqlite3.connect(project.folder / "fairgauge.db")) as connection, connection:
        update = "UPDATE repairs SET source = '' WHERE kind = 'retract' RETURNING first, started_at"
        ((start, at),) = connection.execute(update).fetchall()
    project.configure(models=yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text()))
    event = {"model": "hiring", "id": "test", "time": start, "score": 1}
    assert backlog(project, event, sent=at - 1).retracted == 1


def test_a_restored_store_keeps_its_own_erasures_beside_those_that_it_is_given(project, backup):
    export = project.folder / "removals.jsonl"
    (project.folder / "fairgauge.db.removals").rename(export)
    shutil.copy(backup, project.folder / "fairgauge.db")
    erase(project, subject="p-m0")
    later = PERSON[1] | {"id": "later", "time": NOW + 2 * HOUR, "sex": "X"}
    project.now += 2 * HOUR
    project.send(later)
    project.run("store", "apply-removals", export)
    assert stored_ids(project) == ["later", "m1", "m2"]
    assert project.send(MEN[0], PERSON[1]).erased == 2
    assert len(project.store.removals.of_model("hiring").secrets) == 2


def test_a_file_that_was_loaded_and_retracted_after_the_backup_stays_out(project):
    project.send(*MEN)
    project.run("store", "backup", backup := project.folder / "backup.db")
    project.run("ingest", file := as_file(project, "test.jsonl", LOAD_TEST))
    project.now = time.time()
    retract(project, sex=["F"])
    project.restart()
    shutil.copy(backup, project.folder / "fairgauge.db")
    assert project.run("ingest", file, "--format", "json").json["retracted"] == 5


def test_a_backup_from_the_middle_of_a_retraction_finishes_it(project, monkeypatch):
    project.send(*LOAD_TEST)
    backup, clear = project.folder / "backup.db", retraction.Retraction._steps

    def steps(*arguments):
        project.run("store", "backup", backup)
        monkeypatch.undo()
        return clear(*arguments)

    monkeypatch.setattr(retraction.Retraction, "_steps", steps)
    retract(project)
    project.restart()
    shutil.copy(backup, project.folder / "fairgauge.db")
    assert project.groups() == []


def test_a_line_that_a_crash_has_cut_is_dropped_but_a_damaged_one_stops_the_start(project, backup):
    record = project.folder / "fairgauge.db.removals"
    whole = record.read_bytes()
    record.write_bytes(whole + b'{"format":1,"secr')
    erase(project, subject="p-m0")
    project.restart()
    shutil.copy(backup, project.folder / "fairgauge.db")
    assert project.sizes("sex") == {"M": 2}
    project.restart()
    record.write_bytes(whole[20:])
    result = project.run("status")
    assert (result.status, "line 1 is damaged" in result.err) == (2, True)


def test_a_record_that_has_gone_missing_is_written_again(project, backup):
    (project.folder / "fairgauge.db.removals").unlink()
    project.run("repairs")
    shutil.copy(backup, project.folder / "fairgauge.db")
    assert_applied(project)


def test_only_a_whole_record_is_applied_and_only_a_record_is_overwritten(project, backup):
    export = project.folder / "removals.jsonl"
    project.run("store", "export-removals", export)
    for text, words in ((export.read_bytes()[:-9], "is damaged"), (b"", "is empty")):
        export.write_bytes(text)
        assert words in project.run("store", "apply-removals", export).err
    assert "cannot be read" in project.run("store", "apply-removals", "nowhere").err
    assert "give either" in project.run("store", "apply-removals").err
    assert "no record of erasures" in project.run("store", "export-removals", backup).err


@pytest.mark.each_store
def test_a_copy_carries_the_record_and_its_key(project, backup):
    to = project.folder / "elsewhere" / "copy.db"
    project.run("store", "copy", "--to", f"sqlite:///{to}")
    move_to(project, f"sqlite:///{to}")
    assert project.send(*PERSON, *LOAD_TEST).kept_out == {"erased": 5, "retracted": 5}
