"""Stores and bundles of every format open whole. The files beside this test never change."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fairgauge.store.backends.copying import copy_store
from fairgauge.store.backends.migrations import MIGRATIONS
from fairgauge.store.store import open_database
from fairgauge.workspace.workspace import Workspace
from support.project import HOUR, confusion, run

FORMATS = sorted(Path(__file__).parent.glob("*/store.sql"))


def test_there_is_a_sample_of_every_released_format():
    """The last step of MIGRATIONS is not yet released. Its sample is made when it is."""
    assert [int(path.parent.name) for path in FORMATS] == [*range(1, len(MIGRATIONS))]


def contents(connection, tables):
    return {
        table: sorted(connection.execute(f"SELECT * FROM {table}"), key=repr) for table in tables
    }


@pytest.fixture
def format_1(project):
    """Puts the sample in the project's store as the first release did, and gives its rows."""
    path = project.folder / "fairgauge.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(FORMATS[0].read_text())
        rows = contents(connection, re.findall(r"CREATE TABLE (\w+)", MIGRATIONS[0]))
    if project.store_url.startswith("postgres"):
        released = MIGRATIONS[:]
        del MIGRATIONS[1:]
        try:
            with (
                closing(open_database(path)) as old,
                closing(open_database(project.store_url)) as new,
            ):
                copy_store(old, new)
        finally:
            MIGRATIONS[:] = released
        path.unlink()
    return rows


@pytest.mark.each_store
def test_a_store_of_format_1_keeps_every_row(project, format_1):
    with Workspace(project.config) as workspace, workspace.store.read() as connection:
        assert workspace.store.database.backend.version(connection) == len(MIGRATIONS)
        migrated = contents(connection, format_1)
    for table, rows in format_1.items():
        assert len(migrated[table]) == len(rows)
        assert [new[: len(old)] for new, old in zip(migrated[table], rows, strict=True)] == rows


@pytest.mark.each_store
def test_scores_of_format_1_are_compared_on_their_coarse_bins(project, format_1):
    rule = {"metric": "score_distribution", "by": None, "window": "1h", "baseline": "1h"}
    project.policy(rule | {"max_change": 0.1, "min_group_size": 1}, version="2")

    def change_after(*scores):
        project.now += HOUR
        project.send(*({"id": f"{project.now} {score}", "score": score} for score in scores))
        project.evaluate()
        return project.workspace.status(None, project.now)["verdicts"][0]["change"]

    # The sample's scores lie in the bins from 0.20 to 0.25 and from 0.90 to 0.95.
    assert change_after(0.21, 0.91) == 0
    assert change_after(0.24, 0.91) == 0.5


@pytest.mark.each_store
def test_a_store_of_format_1_goes_on_where_it_stopped(project, hook, format_1):
    project.configure(receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}])
    project.evaluate(60)
    project.deliver()
    assert [alert["labels"]["group"] for alert in hook.alerts] == ["F"]
    (alert,) = project.alerts()
    assert [entry["event"] for entry in alert["history"]] == ["firing", "note", "notified"]
    assert project.store.intake.checkpoints() == {("events", 0): (7, 99)}
    assert len(project.store.health.rejected(9)) == 1

    receipt = project.send(
        {"id": "f", "score": 0.2, "model_version": "v1"},
        {"id": "f", "label": 1},
        {"id": "early", "decision": 1, "sex": "m"},
    )
    assert (receipt.accepted, receipt.duplicates, receipt.conflicts) == (2, 1, 0)
    assert confusion(project.groups("sex"), "sex") == {"F": (0, 0, 1, 0), "M": (0, 1, 0, 1)}


def test_a_bundle_of_format_1_verifies():
    assert run("verify", FORMATS[0].with_name("bundle")).status == 0
