"""Very many small files: they end as they would one by one, and each costs the same."""

import json

import pytest

from fairgauge.sources.folders import poller, small_files
from fairgauge.sources.folders.folder_file import FolderFile
from fairgauge.sources.folders.ledger import Ledger
from fairgauge.store import files
from support.drops import Drops, as_csv, night
from support.project import Project


@pytest.fixture
def drops(project):
    return Drops(project)


@pytest.fixture
def opened_alone(monkeypatch):
    opened, describe = [], FolderFile.describe
    monkeypatch.setattr(
        FolderFile, "describe", lambda file, *rest: opened.append(file) or describe(file, *rest)
    )
    return opened


def drop_a_medley(drops):
    """Eight each of four kinds of good file, and five that a bundle must leave."""
    rows = night(1, 240)
    for n in range(8):
        drops.put(f"a-{n}.csv", rows[n:80:8])
        drops.put(f"race=x/b-{n}.parquet", rows[80 + n : 160 : 8])
        drops.put(f"c-{n}.jsonl", "\n".join(map(json.dumps, rows[160 + n :: 8])) + "\n")
        drops.put(f"labels-{n}.csv", [{"id": row["id"], "label": n % 2} for row in rows[n:20]])
    drops.put("a-8.csv", as_csv(night(2, 4)).replace(b",M,0", b",M,maybe"))
    drops.put("a-9.csv", night(3, 4, time="03/02/2026"))
    drops.put("a-10.csv", night(4, 4, time="25/02/2026"))
    drops.put("a-11.csv", as_csv(night(5, 4)) + b'x,"2026\n')
    drops.put("labels-8.csv", [{"id": rows[n]["id"], "label": 1 + n % 2} for n in range(4)])


def outcome(drops):
    step, project = drops.settle(), drops.project
    lineages = project.store.database.rows("SELECT first, last, kind, body FROM lineages")
    return (
        project.groups("sex"),
        project.sizes("race"),
        drops.lost(),
        sorted(drops.rejected()),
        step.figures,
        dict(Ledger(project.store.source_marks, "drops").loads()),
        sorted(project.store.database.rows("SELECT * FROM files")),
        sorted((*row[:3], json.loads(row[3])["copies"]) for row in lineages),
    )


@pytest.mark.each_store
def test_files_that_are_loaded_together_end_as_they_would_alone(
    drops, tmp_path, monkeypatch, opened_alone
):
    drop_a_medley(drops)
    together = outcome(drops)
    assert len(opened_alone) < 12
    (tmp_path / "alone").mkdir()
    alone = Drops(Project(tmp_path / "alone"))
    monkeypatch.setattr(small_files, "LARGEST_MEMBER", 0)
    drop_a_medley(alone)
    assert together == outcome(alone)
    assert (drops.counted(), together[4]["bad"]) == (240 + 3 + 4 + 4, 2)
    alone.project.restart()


def test_a_new_file_goes_ahead_of_a_backlog_and_keeps_its_turn(drops, monkeypatch):
    monkeypatch.setattr(poller, "_SHORTEST_TURN", 0)
    monkeypatch.setattr(poller, "_TURN_IN_LISTINGS", 0)
    rows = night(1)
    drops.put("1.parquet", rows)
    drops.put("2.csv", night(2))
    drops.put("3.csv", [{"id": row["id"], "label": 0} for row in rows])
    drops.configure(unchanged_for="0s")
    step = drops.poll()
    assert (drops.counted(), step.again_in, step.is_midway) == (200, 0, True)
    drops.put("new.csv", [{"id": row["id"], "label": 1} for row in rows])
    drops.poll(1)
    assert (drops.counted(), drops.total("tp")) == (200, 100)
    step = [drops.poll(1), drops.poll(1)][-1]
    assert (drops.counted(), drops.total("tp"), step.caught_up_at) == (400, 100, drops.project.now)


def test_ingest_loads_all_of_a_backlog(drops, monkeypatch):
    monkeypatch.setattr(poller, "_SHORTEST_TURN", 0)
    monkeypatch.setattr(poller, "_TURN_IN_LISTINGS", 0)
    for day in (1, 2, 3):
        drops.put(f"{day}.csv", night(day))
    assert drops.project.run("ingest", "--source", "drops").status == 0
    assert drops.counted() == 600


@pytest.mark.each_store
def test_files_without_ids_are_compared_only_with_those_that_share_a_row(drops, monkeypatch):
    compared, lineage = [], files._lineage
    monkeypatch.setattr(files, "_lineage", lambda *args: compared.append(args) or lineage(*args))
    rows = night(1, 250, ids=False)
    for n in range(10):
        drops.put(f"host-{n}.csv", rows[n::10])
    drops.settle()
    assert (drops.counted(), compared) == (250, [])
    drops.put("old/again.parquet", rows[3::10])
    assert (drops.settle().remarks, drops.counted(), len(compared)) == ((), 250, 1)
