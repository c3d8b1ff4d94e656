"""The real service, with sources that hang, change, and belong to several teams."""

import signal
import socket
import sqlite3
import time
from contextlib import closing

import httpx

from fairgauge.notify.gauges import exposition
from support.project import HIRING, NOW, Project
from support.servers import eventually, samples

TABLE = {"table": "decisions", "cursor": "n", "every": "0.2s", "model": "hiring"}


def make_table(path):
    rows = [(n, f"{path.stem}-{n}", time.time(), n % 5 > 0, "FM"[n % 2]) for n in range(100)]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE decisions (n, id, time, decision, sex)")
        connection.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", rows)


def states(service):
    return {each["name"]: each["state"] for each in service.get("/v1/status").json()["sources"]}


def test_a_source_that_never_answers_delays_nothing_and_one_that_moves_is_read_anew(
    project, service
):
    def configure(file):
        # Its own timeout is long, so that it hangs for the whole test.
        url = f"postgresql://reader:PASSW0RD@127.0.0.1:{port}/cards?connect_timeout=600"
        sources = [
            TABLE | {"name": "silent", "sql": url, "model": "cards"},
            TABLE | {"name": "decisions", "sql": f"sqlite:///{file}"},
        ]
        project.configure(models=dict.fromkeys(["hiring", "cards"], HIRING), sources=sources)

    make_table(project.folder / "first.db")
    project.policy({"min_ratio": 0.8})
    service.command += ["--log-level", "debug"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        configure("first.db")
        service.start()
        eventually(lambda: service.statuses() == {"ok"})
        assert states(service) == {"silent": "loading", "decisions": "current"}
        assert [service.get(path).status_code for path in ("/livez", "/readyz")] == [200, 200]

        configure("second.db")
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: states(service)["decisions"] == "failing")
        assert service.statuses() == {"unknown"}
        assert "Source decisions has been failing since" in service.get("/").text
        make_table(project.folder / "written.db")
        (project.folder / "written.db").rename(project.folder / "second.db")
        eventually(lambda: service.statuses() == {"ok"})
        assert service.get("/v1/status").json()["ledgers"]["hiring"]["counted"] == 200

        shown = "".join(service.get(path).text for path in ("/", "/v1/status", "/metrics"))
        service.process.terminate()
        assert service.process.wait(30) == 0
    stored = b"".join(path.read_bytes() for path in project.folder.glob("fairgauge.db*"))
    assert "PASSW0RD" not in shown + service.log.read_text() + stored.decode("latin-1")


def test_a_replica_that_does_not_lead_has_the_leaders_standing_and_gauges(tmp_path, postgres):
    store, replicas = postgres.new_store(), []
    for name in ("leader", "follower"):
        (tmp_path / name).mkdir()
        replicas.append(project := Project(tmp_path / name, store))
        project.configure(sources=[TABLE | {"name": "orders", "sql": "sqlite:///orders.db"}])
        project.evaluate()
    leader, follower = replicas
    (source,), standings = leader.workspace.config.sources, leader.store.source_standings
    standings.record_progress(source, None, NOW, {"deleted": 3}, ["Three are gone."])
    standings.record_success(source, NOW)
    texts = [exposition(project.evaluate().health).decode() for project in replicas]
    assert not follower.store.leadership.leads
    assert texts[0] == texts[1]
    gauges = "readable", "caught_up_timestamp_seconds", "items"
    assert [samples(texts[1], f"source_{name}") for name in gauges] == [[1], [NOW], [3]]
    (record,) = follower.workspace.sources(None, NOW)
    assert (record["state"], record["remarks"]) == ("current", ["Three are gone."])
    for project in replicas:
        project.restart()


def test_a_missing_driver_is_named_at_the_start(project):
    project.configure(sources=[TABLE | {"name": "orders", "sql": "snowflake://u:PASSW0RD@x/db"}])
    result = project.run("serve")
    assert result.status == 2
    assert "source orders: no SQLAlchemy dialect for snowflake://" in result.err
    assert "PASSW0RD" not in result.err


def test_a_team_sees_only_its_sources_and_no_error_or_file_of_one_that_it_shares(project, service):
    sources = [
        TABLE | {"name": "zebraname", "sql": "sqlite:///zebradatabase", "model": "zebramodel"},
        TABLE | {"name": "both", "sql": "sqlite:///zebraboth", "model": ["hiring", "zebramodel"]},
        TABLE | {"name": "zebraunknown", "sql": "sqlite:///zebraany", "model": []},
        TABLE | {"name": "own", "sql": "sqlite:///ours.db"},
    ]
    tokens = [
        {"name": name, "token": name * 8, "models": model, "may": "read"}
        for name, model in (("ours", "hiring"), ("all", "*"))
    ]
    models = dict.fromkeys(["hiring", "zebramodel"], HIRING)
    project.configure(models=models, sources=sources, access={"tokens": tokens})
    project.policy({"model": "*", "min_ratio": 0.8})
    client = httpx.Client(base_url=service.start().url, trust_env=False, timeout=60)

    def get(token, path):
        return client.get(path, headers={"authorization": f"Bearer {token * 8}"})

    def seen_by(token):
        paths = "/", "/?model=hiring", "/v1/status", "/v1/alerts", "/metrics"
        return "".join(get(token, path).text for path in paths)

    with client:
        eventually(lambda: samples(get("all", "/metrics").text, "source_readable") == [0] * 4)
        for source in project.workspace.config.sources[:3]:
            notes = {"zebrastate": 1}, ["zebrafile.csv is cut off."]
            assert project.store.source_standings.record_progress(source, None, None, *notes)
        eventually(lambda: "zebrastate" in get("all", "/metrics").text)
        everything = seen_by("all")
        for kind in ("name", "database", "both", "unknown", "any", "state", "file"):
            assert f"zebra{kind}" in everything
        assert "zebra" not in seen_by("ours")
        both, own = get("ours", "/v1/status").json()["sources"]
        assert (both["state"], both["models"]) == ("failing", ["hiring"])
        assert "ours.db" in own["error"]
        assert samples(get("ours", "/metrics").text, "source_readable") == [0] * 2
    period = "--from", int(time.time() - 60), "--to", int(time.time() + 1)
    report = project.run("report", *period, "--model", "hiring", "--format", "json")
    assert "zebra" not in str(report.json)
