"""A real standby takes over without the last commits, while the service runs."""

import pytest

from support.failover import Forwarder, Standby, pgbouncer
from support.project import Project, decisions
from support.servers import Postgres, Service, eventually


@pytest.mark.parametrize(
    ("is_pooled", "old_primary"),
    [(False, "read-only"), (True, "read-only"), (False, "frozen"), (False, "writable")],
)
def test_a_failover_breaks_nothing(tmp_path, cluster, hook, owned, is_pooled, old_primary):
    primary = owned(Postgres()).start()
    standby = owned(Standby(primary)).start()
    name = owned(Forwarder(primary.port))
    port = owned(pgbouncer(primary, name.port)).start().port if is_pooled else name.port
    project = Project(tmp_path, primary.url.replace(str(primary.port), str(port)))
    cluster.create(events=1)
    receivers = [{"name": "ops", "kind": "webhook", "url": hook.url}]
    project.configure(kafka=cluster.settings("events"), receivers=receivers, evaluate_every="0.5s")
    project.policy({"min_ratio": 0.8, "min_group_size": 1})
    service = owned(Service(project)).start()

    def sizes():
        groups = service.get("/v1/groups", by="sex").json().get("groups", ())
        return {group["group"]["sex"]: group["size"] for group in groups}

    def probes():
        return [service.get(path).status_code for path in ("/livez", "/healthz", "/readyz")]

    def told():
        return [(a["labels"]["group"], a["annotations"]["alert_id"]) for a in hook.alerts]

    assert service.post(decisions(10, 10, sex="M")).is_success
    eventually(lambda: service.metrics("kafka_connected") == [1])
    standby.fall_behind(primary)
    assert service.post(decisions(1, 10, sex="F")).is_success
    cluster.send("events", decisions(7, 7, sex="K"))
    eventually(lambda: sizes() == {"M": 10, "F": 10, "K": 7} and told())

    if old_primary == "read-only":
        primary.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        primary.execute("SELECT pg_reload_conf()")
        eventually(lambda: probes() == [200, 503, 503], 10)
        assert service.metrics("store_writable") == [0]
        assert service.post(decisions(1, 1, sex="F")).status_code == 503
    standby.promote()
    if old_primary == "frozen":
        name.silent_targets.add(primary.port)
    name.target = standby.port

    eventually(lambda: standby.execute("SELECT * FROM lost_commits"), 20)
    eventually(lambda: probes() == [200, 200, 200], 10)
    assert service.post(decisions(1, 5, sex="F")).is_success
    eventually(lambda: sizes() == {"M": 10, "F": 15, "K": 7}, 20)
    eventually(lambda: len(told()) == 2, 20)
    (first_group, first_id), (second_group, second_id) = told()
    assert (first_group, second_group) == ("F", "F")
    assert first_id != second_id
    assert service.get(f"/alerts/{first_id}").status_code == 404
    status = service.get("/v1/status").json()
    assert status["ledgers"]["hiring"] == {
        "arrived": 32, "counted": 32, "repeats": 0, "waiting": 0, "lost": 0,
    }  # fmt: skip
    assert "The database lost what was written" in service.get("/").text
    eventually(lambda: service.metrics("commits_lost_timestamp_seconds"))


def test_a_command_that_only_reads_may_use_a_standby(tmp_path, owned):
    primary = owned(Postgres()).start()
    project = Project(tmp_path, primary.url)
    project.send(*decisions(1, 2, sex="F"))
    standby = owned(Standby(primary)).start()
    project.configure(store=standby.url)
    assert project.run("store", "backup", tmp_path / "backup.db").status == 0

    both = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
    project.configure(store=f"postgresql://test@{both}/postgres")
    project.send(*decisions(1, 1, sex="F"))
    assert project.sizes("sex") == {"F": 3}
    project.restart()
