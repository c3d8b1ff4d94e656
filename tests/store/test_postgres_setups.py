"""Databases as administrators have set them up, and stores that an earlier failover damaged."""

import sqlite3
import uuid
from contextlib import closing

import pytest
import yaml

from fairgauge.counts.ledger import Ledger
from fairgauge.store.backends.migrations import MIGRATIONS
from fairgauge.store.store import open_database
from support.project import HOUR, NOW, Project, confusion, decisions
from support.samples import FORMATS, restore
from support.servers import Service


@pytest.fixture
def new_database(postgres):
    def create(encoding="UTF8"):
        name = f"d{uuid.uuid4().hex}"
        postgres.execute(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
        return postgres.url.removesuffix("postgres") + name

    return create


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused_and_its_store_can_be_moved(
    postgres, new_database, tmp_path, encoding
):
    project = Project(tmp_path, new_database(encoding))
    refusal = project.run("status")
    assert refusal.status == 2
    assert f"encoding is {encoding}" in refusal.err
    assert "fairgauge store copy" in refusal.err
    tables = "SELECT * FROM pg_tables WHERE schemaname = 'public'"
    assert postgres.execute(tables, project.store_url) == []

    restore(project, 1)
    postgres.execute(
        "UPDATE cells SET pairs = replace(pairs, '\"F\"', '\"Féminin\"')",
        project.store_url + "?client_encoding=utf8",
    )
    assert project.run("store", "copy", "--to", new_database("LATIN1")).status == 2
    assert project.run("store", "backup", tmp_path / "backup.db").status == 0
    better = new_database()
    assert project.run("store", "copy", "--to", better).status == 0
    project.configure(store=better)
    project.send(*decisions(1, 1, sex="女"))
    assert project.sizes("sex") == {"Féminin": 1, "M": 1, "女": 1}
    project.restart()


def test_a_client_encoding_in_the_url_is_overruled(new_database, tmp_path):
    project = Project(tmp_path, new_database() + "?client_encoding=latin1")
    project.send(*decisions(1, 1, sex="女"))
    assert project.sizes("sex") == {"女": 1}
    project.restart()


@pytest.mark.parametrize("version", range(len(MIGRATIONS)))
def test_every_table_can_be_changed_under_a_publication(postgres, new_database, tmp_path, version):
    project = Project(tmp_path, url := new_database())
    if version:
        restore(project, version)
        postgres.execute("DROP TABLE fairgauge_commits", url)
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    for (table,) in postgres.execute(tables, url):
        postgres.execute(f"ALTER TABLE {table} REPLICA IDENTITY DEFAULT", url)
    postgres.execute("CREATE PUBLICATION everything FOR ALL TABLES", url)
    open_database(url).close()
    found = postgres.execute(tables, url)
    assert len(found) > 30
    # Without a replica identity, this is refused whether or not it finds a row.
    postgres.execute("".join(f"DELETE FROM {table};" for (table,) in found), url)


def damage(project, postgres, statements):
    if project.store_url.startswith("postgres"):
        postgres.execute(statements, project.store_url)
    else:
        with closing(sqlite3.connect(project.folder / "fairgauge.db")) as connection:
            connection.executescript(statements)


WOMEN = "model = (SELECT id FROM models WHERE name = 'hiring') AND pairs LIKE '%\"F\"%'"


@pytest.mark.each_store
@pytest.mark.parametrize(
    "harm",
    [
        f"DELETE FROM cells WHERE {WOMEN}",
        f"UPDATE cells SET model = model + 1, digest = 'other' || id WHERE {WOMEN}",
    ],
    ids=["gone", "given-to-another-model"],
)
def test_counts_of_a_lost_cell_are_lost_until_they_are_sent_again(project, postgres, owned, harm):
    restore(project, 3)
    models = yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text())
    project.configure(models=models)
    project.policy({"min_ratio": 0.01, "min_group_size": 1}, version="2")
    with closing(sqlite3.connect(":memory:")) as sample:
        sample.executescript(FORMATS[2].read_text())
        women = sample.execute(
            "SELECT id, bucket, label FROM decisions LEFT JOIN labels USING (number) "
            f"WHERE bucket IS NOT NULL AND cell IN (SELECT id FROM cells WHERE {WOMEN})"
        ).fetchall()
        ((counted,),) = sample.execute(
            "SELECT sum(tn + fn + fp + tp + unlabelled_negative + unlabelled_positive) FROM counts "
            f"WHERE cell IN (SELECT id FROM cells WHERE {WOMEN})"
        )
    sealed = counted - len(women)
    labelled = sum(label is not None for *_, label in women)
    assert 0 < labelled < len(women)
    damage(project, postgres, harm)

    assert [group["group"] for group in project.groups("sex", model="hiring")] == [{"sex": "M"}]
    assert project.store.ledgers.by_model(NOW)["hiring"] == Ledger(
        58, counted=56 - counted - labelled, waiting=1 + labelled, lost=1 + counted
    )
    project.workspace.active_policies.reload()
    (verdict,) = project.workspace.status(None, NOW + HOUR)["verdicts"]
    assert verdict["status"] == "unknown"
    assert "a failover of the database lost the groups" in project.run("rejected").out

    project.send(
        *(
            {"model": "hiring", "id": id_, "time": at, "score": 0.9, "sex": "F"}
            for id_, at, _ in women
        )
    )
    ledger = project.store.ledgers.by_model(NOW)["hiring"]
    assert (ledger.counted, ledger.waiting, ledger.lost) == (56 - sealed, 1, 1 + sealed)
    assert sum(confusion(project.groups("sex", model="hiring"), "sex")["F"]) == labelled


def test_a_damaged_store_serves_every_page(project, postgres, owned):
    restore(project, 3)
    project.configure(models=yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text()))
    project.policy({"min_ratio": 0.8, "window": "3650d"}, version="2")
    damage(project, postgres, f"DELETE FROM cells WHERE {WOMEN}")
    service = owned(Service(project)).start()
    alerts = [f"/alerts/{alert['id']}" for alert in service.get("/v1/alerts").json()["alerts"]]
    for path in ("/", "/v1/status", "/v1/groups", "/metrics", "/readyz", *alerts):
        query = {"model": "hiring"} if path in ("/", "/v1/groups") else {}
        assert service.get(path, **query).status_code == 200, path
    assert service.statuses() == {"unknown"}


@pytest.mark.each_store
def test_rows_of_a_lost_model_are_not_given_to_the_next(project, postgres):
    restore(project, 1)
    damage(project, postgres, "DELETE FROM model_definitions; DELETE FROM models")
    assert project.groups() == []
    assert project.store.database.rows("SELECT count(*) FROM decisions") == [(0,)]
