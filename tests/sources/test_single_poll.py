"""`ingest` of a whole source, without a service."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from fairgauge.base.times import format_time
from fairgauge.workspace.workspace import Workspace
from support.project import run

AN_HOUR_AGO = format_time(int(time.time()) - 3600)
ROWS = [(i, AN_HOUR_AGO, "FM"[i % 2], i // 2 % 2) for i in range(400)]
DRAFT = ("--favourable", "positive", "--policy", "four-fifths")
TABLE = ("--sql", "sqlite:///warehouse.db", "--table", "decisions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name, rows in (("a.csv", ROWS[:200]), ("b.csv", ROWS[200:])):
        lines = ["id,time,sex,decision", *(",".join(map(str, row)) for row in rows)]
        Path("parts", name).write_text("\n".join(lines) + "\n")
    with closing(sqlite3.connect("warehouse.db")) as database, database:
        database.execute("CREATE TABLE decisions (id, created_at, sex, decision)")
        database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?)", ROWS)


def states():
    return {verdict["status"] for verdict in run("status", "--format", "json").json["verdicts"]}


@pytest.mark.parametrize(
    ("place", "loaded"),
    [(["parts"], ["./parts/"]), (TABLE, TABLE), (TABLE, ["--source", "Decisions"])],
)
def test_init_ingest_and_status_give_verdicts(place, loaded):
    assert run("init", *place, *DRAFT).status == 0
    assert states() == {"unknown"}
    assert run("ingest", *loaded, "--format", "json").json["accepted"] == 400
    assert states() == {"ok"}
    assert run("ingest", *loaded, "--format", "json").json["accepted"] == 0


def test_a_part_of_a_source_is_not_taken_for_the_whole():
    run("init", "parts", *DRAFT)
    assert run("ingest", "parts/a.csv").status == 0
    assert run("ingest", "parts", "--replace").status == 0
    assert states() == {"unknown"}
    assert "takes no option" in run("ingest", "--source", "parts", "--replace").err


def test_a_bad_file_fails_the_command_and_gives_no_ok():
    run("init", "parts", *DRAFT)
    Path("parts/c.parquet").write_bytes(b"cut off")
    result = run("ingest", "parts")
    assert (result.status, "400 accepted, 0 duplicates, 0 rejected" in result.out) == (2, True)
    assert "c.parquet" in result.err
    assert "ok" not in states()


def test_a_folder_without_times_is_no_source_and_is_judged_after_ingest():
    for path in Path("parts").iterdir():
        path.write_text(path.read_text().replace(f"{AN_HOUR_AGO},", "").replace("time,", ""))
    assert run("init", "parts", *DRAFT).out.endswith("Next: fairgauge ingest parts\n")
    assert run("ingest", "parts", "--time", AN_HOUR_AGO).status == 0
    assert states() == {"ok"}


def test_one_source_needs_no_other_sources_secret_and_leaves_its_standing(monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "sqlite:///warehouse.db")
    run("init", "--sql", "${WAREHOUSE}", "--table", "decisions", *DRAFT)
    run("init", "--add", "parts", *DRAFT)
    assert run("ingest", "--source", "decisions").status == 0
    monkeypatch.delenv("WAREHOUSE")
    assert "variable that is not set" in run("ingest", "--source", "decisions").err
    assert run("ingest", "parts").status == 0
    assert states() == {"ok"}


def test_a_source_that_a_service_polls_is_left_to_it():
    run("init", "parts", *DRAFT)
    with Workspace(Path("fairgauge.yaml")) as workspace:
        workspace.store.source_standings.register(workspace.config.sources)
        workspace.store.source_standings.record_service(time.time())
    assert "a service polls" in run("ingest", "--source", "parts").err
    assert "400 accepted" in run("ingest", "parts").out
    assert states() == {"unknown"}
