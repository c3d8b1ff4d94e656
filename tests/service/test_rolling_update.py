"""Replicas with different configurations on one PostgreSQL."""

import pytest

from fairgauge.store.leadership import LEASE_SECONDS, RETURN_SECONDS
from support.project import DAY, HIRING, Project, decisions
from support.servers import Service, eventually
from support.stores import sql

LIMIT = {"min_ratio": 0.8, "unknown_for": "never"}
LENDING = LIMIT | {"name": "lending", "model": "loans", "by": ["region"]}


def unfair(**fields):
    return decisions(10, 50, region="N", **fields) + decisions(25, 50, region="S", **fields)


def write_old(project):
    project.configure({"label_wait": "1h"})
    project.policy(LIMIT)


def write_new(project, hook):
    """Adds a model, a rule and a receiver, and keeps ids for longer."""
    project.configure(
        models={"hiring": HIRING | {"label_wait": "30d"}, "loans": {"attributes": ["region"]}},
        receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}],
    )
    project.policy(LIMIT, LENDING, version="2")


@pytest.fixture
def replica(tmp_path, postgres):
    store, made = postgres.new_store(), []

    def make(write, *arguments):
        folder = tmp_path / str(len(made))
        folder.mkdir()
        made.append(project := Project(folder, store))
        project.records_definitions = False
        write(project, *arguments)
        return project

    yield make
    for project in made:
        project.restart()


@pytest.fixture
def update(replica, hook):
    """An old replica, and a new one that has raised an alert and not yet delivered it."""
    old, new = replica(write_old), replica(write_new, hook)
    old.evaluate()
    old.send(*decisions(1, 1))
    for each in (new, old, new):
        each.evaluate()
    new.send(*unfair(model="loans"))
    new.evaluate()
    assert standing(new) == NEW
    return old, new


def standing(project):
    """The alerts, the waiting messages, the version in force, the definition, and the ids kept."""
    store = project.store
    return (
        project.states(),
        sum(backlog.waiting for backlog in store.outbox.backlogs().values()),
        store.policies.running()["fairness"].policy.version,
        store.definitions.latest()["hiring"]["label_wait"],
        sql(project, "SELECT count(*) FROM decisions WHERE model = 1")[0][0],
    )


NEW = (["firing"], 1, "2", "30d", 1)
OLD = (["withdrawn"], 0, "1", "1h", 0)


def work(project, after=0):
    project.evaluate(after)
    project.expire()


def let_leases_run_out(project):
    for table in ("leader", "replicas"):
        sql(project, f"UPDATE {table} SET until = until - {LEASE_SECONDS}")


def test_an_older_replica_changes_nothing_even_if_it_restarts(update):
    old, new = update
    for _ in range(2):
        work(old)
        work(old, DAY)
        new.evaluate()
        assert (standing(new), old.store.leadership.leads) == (NEW, False)
        old.restart()


def test_new_policy_files_do_not_make_an_old_replica_the_newest(update):
    old, new = update
    old.policy(LIMIT, version="3")
    work(old)
    assert standing(new) == NEW


@pytest.mark.parametrize("crashes", [True, False])
def test_an_older_replica_stands_in_while_the_newer_restarts(update, hook, crashes):
    old, new = update
    let_leases_run_out(new) if crashes else new.restart()
    old.now += DAY
    work(old)
    work(old, RETURN_SECONDS - 1)
    assert (standing(old), old.store.leadership.leads) == (NEW, True)

    new.now = old.now
    new.send(*decisions(900, 1000, model="loans", region="N"))
    new.send(*decisions(900, 1000, model="loans", region="S"))
    for each in (new, old, new):
        each.evaluate()
    new.deliver()
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved"]
    assert new.states() == ["recovered"]


def test_a_stand_in_judges_and_queues_the_end_of_an_alert_for_a_receiver_it_lacks(update, hook):
    old, new = update
    new.send(*decisions(0, 50, model="hiring", sex="F"), *decisions(9, 50, model="hiring", sex="M"))
    new.evaluate()
    new.restart()
    old.send(*decisions(9, 50, sex="F"), *decisions(0, 50, sex="M"))
    old.evaluate()
    new.deliver()
    hiring = [alert["status"] for alert in hook.alerts if alert["labels"]["model"] == "hiring"]
    assert hiring == ["firing", "resolved"]


def test_an_older_configuration_applies_once_the_newer_replica_stays_away(update):
    old, new = update
    let_leases_run_out(new)
    old.now += DAY
    work(old)
    work(old, RETURN_SECONDS)
    work(old, DAY)
    assert standing(old) == OLD


@pytest.mark.parametrize("crashes", [True, False])
def test_a_deliberate_rollback_applies_as_soon_as_the_newer_replica_has_gone(update, crashes):
    old, new = update
    old.restart()
    work(old)
    assert standing(old) == NEW
    let_leases_run_out(new) if crashes else new.restart()
    work(old)
    work(old, LEASE_SECONDS * crashes)
    assert standing(old)[:4] == OLD[:4]


def test_an_older_replica_goes_on_monitoring_after_a_newer_one_added_an_attribute(replica):
    def write_wider(project):
        project.configure({"attributes": ["sex", "race", "region"]})
        project.policy(LIMIT, LENDING | {"model": "hiring"}, version="2")

    old, new = replica(write_old), replica(write_wider)
    for each in (old, new, old):
        each.evaluate()
    new.send(*unfair())
    new.evaluate()
    new.restart()
    old.evaluate()
    assert old.states() == ["firing"]
    old.send(*decisions(0, 50, sex="F"), *decisions(9, 50, sex="M"))
    old.evaluate(RETURN_SECONDS)
    assert old.states() == ["withdrawn", "firing"]


def test_policy_files_that_reach_the_replicas_at_different_times_switch_once(replica):
    first, second = replica(write_old), replica(write_old)
    for version in "121":
        for changing in (first, second):
            changing.policy(LIMIT, version=version)
            for each in (first, second) * 2:
                each.evaluate()
    assert [switch.file.policy.version for switch in first.store.policies.history()] == [*"121"]


def test_a_lease_from_a_database_clock_that_was_ahead_still_runs_out(update):
    old, new = update
    for table in ("leader", "replicas"):
        sql(new, f"UPDATE {table} SET until = until + {60 * DAY}")
    old.evaluate()
    let_leases_run_out(new)
    old.evaluate()
    assert old.store.leadership.leads


def test_real_processes_hand_over_the_lead_and_lose_no_notification(replica, hook, owned):
    hook.answer = lambda request: 503
    projects = replica(write_old), replica(write_new, hook)
    old, new = (owned(Service(project)).start() for project in projects)
    eventually(lambda: (old.metrics("leader"), new.metrics("leader")) == ([0], [1]))
    new.post(unfair(model="loans"))
    eventually(lambda: hook.requests)
    new.process.terminate()
    new.process.wait()
    eventually(lambda: old.metrics("leader") == [1])
    (taken,) = old.metrics("last_evaluation_timestamp_seconds")
    eventually(lambda: old.metrics("last_evaluation_timestamp_seconds")[0] > taken)
    hook.answer = lambda request: 200
    new.start()
    assert [alert["status"] for alert in eventually(lambda: hook.alerts)] == ["firing"]
    assert projects[1].states() == ["firing"]
