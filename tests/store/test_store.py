"""Transactions, definitions and the file's format."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from fairgauge.base.errors import InputError, StoreError
from fairgauge.counts.events import Checkpoint, OffsetMove, StaleOffsetError
from fairgauge.store import cell_ids, health
from fairgauge.store.backends import database, migrations
from fairgauge.store.decisions import erasure, model_batch, rows
from support.project import DAY, NOW, Project, decisions
from support.stores import contents, sql

pytestmark = pytest.mark.each_store


def test_a_batch_that_fails_at_its_end_leaves_nothing_behind(project):
    batch = project.batch([{"id": 1, "score": 1, "sex": "f"}, b"bad"])
    batch.offsets.append(OffsetMove(("t", 0), None, Checkpoint(2)))
    sql(project, "ALTER TABLE rejected RENAME TO away")
    with pytest.raises(StoreError):
        project.store.intake.commit(batch, NOW)
    assert (project.groups(), project.store.intake.checkpoints()) == ([], {})
    sql(project, "ALTER TABLE away RENAME TO rejected")
    project.send({"id": 2, "score": 1, "sex": "m"})
    assert project.store.intake.commit(batch, NOW).accepted == 1
    assert project.sizes("sex") == {"f": 1, "m": 1}


def test_a_reader_with_an_old_offset_is_fenced_off(project):
    first, second = (project.batch(decisions(1, 1)) for _ in range(2))
    for batch in (first, second):
        batch.offsets.append(OffsetMove(("t", 0), None, Checkpoint(1, 7)))
    project.store.intake.commit(first, NOW)
    with pytest.raises(StaleOffsetError):
        project.store.intake.commit(second, NOW)
    assert project.groups()[0]["size"] == 1


def test_ids_that_share_a_key_stay_apart(project, monkeypatch):
    for module in (rows, erasure, model_batch):
        monkeypatch.setattr(module, "keys_of_digests", lambda model, ids: np.full(len(ids), 7))
    project.send(*({"id": name, "decision": 1, "sex": name} for name in "abc"))
    project.send({"id": "a", "label": 1}, {"id": "d", "decision": 1, "label": 0, "sex": "d"})
    assert project.workspace.erase(None, "b", None, NOW)["decisions"] == 1
    found = [(g["group"]["sex"], g["tp"], g["fp"]) for g in project.groups("sex") if g["size"]]
    assert found == [("a", 1, 0), ("c", 0, 0), ("d", 0, 1)]


def test_a_new_row_does_not_inherit_the_label_of_an_erased_one(project):
    project.send({"id": "a", "decision": 1, "label": 1})
    project.workspace.erase(None, "a", None, NOW)
    project.send({"id": "b", "decision": 1})
    assert project.send({"id": "b", "label": 1}).accepted == 1
    assert [(group["size"], group["tp"]) for group in project.groups()] == [(1, 1)]


def test_batches_that_commit_together_get_their_own_receipts(project):
    first, person = {"id": 1, "score": 1}, {"subject": "s", "sex": "f"}
    sent = [first, person], [first, person, {"id": 1, "score": 0}], [b"bad", {"id": 1, "label": 1}]
    by_source = project.store.intake.commit_together([*map(project.batch, sent, "abc")], NOW)
    receipts = [by_source[source] for source in "abc"]
    assert [(r.accepted, r.duplicates, r.conflicts, len(r.rejections)) for r in receipts] == [
        (2, 0, 0, 0),
        (0, 3, 1, 0),
        (1, 0, 0, 1),
    ]


def test_the_list_of_rejections_is_bounded_but_their_count_is_not(project, monkeypatch):
    monkeypatch.setattr(health, "REJECTIONS_KEPT", 5)
    project.send(*[b"bad"] * 12)
    assert [found.position for _, found in project.store.health.rejected(99)] == [7, 8, 9, 10, 11]
    assert project.store.health.totals() == {("", "rejected"): 12}


def test_only_configured_fields_are_stored(project):
    project.send({"id": 1, "score": 1, "name": "PRIVATE"}, {"name": "PRIVATE"}, b"PRIVATE")
    assert b"PRIVATE" not in contents(project)


def test_a_new_definition_applies_to_new_events_only(project):
    project.configure({"attributes": {"sex": {}}})
    project.send({"id": 1, "score": 0.6, "sex": "F", "race": "A"})
    attributes = {"sex": {"aliases": {"F": "Female"}}, "race": {}}
    project.configure({"threshold": 0.7, "attributes": attributes})
    project.send({"id": 1, "label": 1}, {"id": 2, "score": 0.6, "sex": "F", "race": "A"})
    assert [
        (*g["group"].values(), g["tp"], g["selected"]) for g in project.groups("sex", "race")
    ] == [
        ("A", "Female", 0, 0),
        ("(unknown)", "F", 1, 1),
    ]
    assert "threshold: 0.5 -> 0.7" in project.run("rules", "history").out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bucket": "1d"}, "models.hiring.bucket: .* set it back"),
        ({"attributes": {"sex": {}}}, "holds counts by race; put it back"),
        ({"attributes": {"sex": {"bins": [1]}, "race": {}}}, "under a new name"),
    ],
)
def test_a_change_that_old_counts_cannot_follow_is_refused(project, change, message):
    project.send({"id": 1, "score": 1})
    project.configure(change)
    with pytest.raises(InputError, match=message):
        project.groups()


def test_migrations_run_once_and_whole_or_not_at_all(project, monkeypatch):
    project.send({"id": 1, "score": 1})
    project.restart()
    steps = [
        *migrations.MIGRATIONS,
        "CREATE TABLE extra (n INTEGER);\nINSERT INTO nowhere VALUES (1);\n",
    ]
    for module in (database, migrations):
        monkeypatch.setattr(module, "MIGRATIONS", steps)
    with pytest.raises(StoreError):
        project.groups()
    steps[-1] = steps[-1].replace("nowhere", "extra")
    for _ in range(2):
        assert project.groups()[0]["size"] == 1
        project.restart()
    assert sql(project, "SELECT n FROM extra") == [(1,)]

    assert project.workspace
    steps.pop()
    with pytest.raises(StoreError, match="written by a newer fairgauge"):
        project.send({"id": 2, "score": 1})
    assert "written by a newer fairgauge" in project.run("status").err
    steps.append("")
    assert (project.groups()[0]["size"], sql(project, "SELECT n FROM extra")) == (1, [(1,)])


def test_a_file_that_is_not_a_store_is_left_alone(tmp_path):
    project, path = Project(tmp_path), tmp_path / "fairgauge.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (n)")
    before = path.read_bytes()
    assert "another program's database" in project.run("status").err
    assert path.read_bytes() == before
    path.write_text("not a database, but long enough to be read" * 9)
    assert "cannot open the store" in project.run("status").err


def test_the_longest_values_fit(project):
    names = [f"a{n}" for n in range(8)]
    project.configure({"attributes": names})
    texts = ["".join(chr(0x20000 + (n * 7919 + k) % 40000) for n in range(256)) for k in range(10)]
    event = {
        "id": texts[8],
        "subject": texts[9],
        "score": 1,
        **dict(zip(names, texts, strict=False)),
    }
    assert project.send(event).accepted == 1


def test_a_subject_record_fills_what_decisions_lack_once_in_every_model(project):
    ages = {"attributes": {"sex": {"aliases": {"F": "Female"}}, "age": {"bins": [40]}}}
    project.configure(models={"a": ages, "b": {"attributes": ["sex"]}})
    project.send({"model": "a", "id": 1, "subject": 9, "decision": 1})
    project.send(
        {"model": "a", "id": 2, "subject": 9, "decision": 1, "sex": "X", "time": "2020-01-01"}
    )
    record = {"subject": "9", "attributes": {"sex": "F", "age": 30}}
    receipt = project.send(record, record)
    assert (receipt.accepted, receipt.duplicates) == (1, 1)
    project.send({"model": "b", "id": 1, "subject": 9, "decision": 1})
    project.now += DAY
    project.send({"subject": 9, "age": 41}, {"model": "a", "id": 3, "subject": 9, "decision": 1})

    def cells(model, *by):
        return [(*g["group"].values(), g["size"]) for g in project.groups(*by, model=model)]

    assert cells("a", "age", "sex") == [
        ("<40", "Female", 1),
        ("<40", "X", 1),
        (">=40", "Female", 1),
    ]
    assert cells("b", "sex") == [("F", 1)]
    project.send({"model": "b", "id": 1, "sex": "A", "time": "2001-01-01"})
    assert cells("b", "sex") == [("A", 1)]
    assert "no id" in project.send({"model": "a", "subject": 9, "decision": 1}).rejections[0].reason


def test_subjects_load_from_a_table_of_people(project):
    project.send({"id": 1, "subject": "p1", "score": 1})
    (project.folder / "people.csv").write_text("id;Subject;Sex\n1;p1;F\n2;p2;M\n3;;M\n")
    result = project.run("ingest", project.folder / "people.csv", "--subjects")
    assert "2 accepted, 0 duplicates, 1 rejected" in result.out
    assert project.sizes("sex") == {"F": 1}


def test_a_backup_and_a_copy_to_postgres_go_on_where_the_store_stopped(project, postgres):
    project.policy({"min_ratio": 0.8})
    events = decisions(5, 50, sex="F") + decisions(40, 50, sex="M")
    project.send(*events, b"bad")
    project.evaluate()
    alerts, target = project.alerts(), postgres.new_store()
    assert project.run("store", "backup", project.folder / "backup.db").status == 0
    project.configure(store="sqlite:///backup.db")
    assert project.run("store", "copy", "--to", target).status == 0
    assert "is not empty" in project.run("store", "copy", "--to", target).err

    project.configure(store=target)
    assert project.alerts() == alerts
    receipt = project.send(*events, *decisions(0, 50, sex="X"), b"worse")
    assert (receipt.accepted, receipt.duplicates) == (50, 100)
    project.evaluate()
    assert [(alert["id"], alert["group"]["sex"]) for alert in project.alerts()] == [
        (1, "F"),
        (2, "X"),
    ]


def test_decisions_that_each_have_their_own_cell_are_counted_and_joined(project, monkeypatch):
    """The batches are large enough for statements of their own, and overfill the cache of cells."""
    monkeypatch.setattr(cell_ids, "REMEMBERED", 1000)
    project.configure({"attributes": ["sex", "state", "branch"]})
    project.policy({"min_ratio": 0.8})
    project.send({"id": "first", "decision": 0, "label": 0, "sex": "F"})
    project.evaluate()
    events = [
        {"id": n, "score": n % 7 / 7, "sex": "FM"[n % 2], "state": n % 49, "branch": n % 47}
        for n in range(4500)
    ]
    project.send(*events)
    # Some labels move their decision to a cell that the store has, or to a new one.
    late = [
        {"id": n, "label": n % 3 % 2} | ({"sex": "M", "time": NOW + 1} if n % 5 == 0 else {})
        for n in range(4500)
    ]
    project.send(*late)

    right = Counter({("F", "tn"): 1})
    for event, label in zip(events, late, strict=True):
        outcome = [["tn", "fn"], ["fp", "tp"]][event["score"] >= 0.5][label["label"]]
        right[(event | label)["sex"], outcome] += 1
    for by in (["sex"], ["sex", "state"]):
        counted = Counter()
        for group in project.groups(*by):
            counted.update({(group["group"]["sex"], n): group[n] for n in ("tn", "fn", "fp", "tp")})
        assert counted == right
