"""The database goes back while connections stay open, and gives the same ids out again."""

import json
from functools import partial

import pytest

from fairgauge.base.errors import StoreError
from fairgauge.counts.events import Batch, Checkpoint, OffsetMove
from fairgauge.counts.ledger import Ledger
from fairgauge.read.pushed import read_push
from fairgauge.store import failovers
from fairgauge.store.backends import memory
from fairgauge.store.backends import postgres_connection as backend
from fairgauge.workspace import repairing
from support.failover import lost_afterwards
from support.project import DAY, HIRING, HOUR, NOW, Project, decisions
from support.reading import Reading
from support.servers import eventually


@pytest.fixture
def new_store(postgres):
    return postgres.new_store


@pytest.fixture
def lost(postgres, project):
    project.policy({"min_ratio": 0.8, "min_group_size": 1})
    assert project.store
    return partial(lost_afterwards, postgres, project.store_url)


@pytest.fixture
def other(project, tmp_path):
    """A second replica, which opens the store when it is first used."""
    (tmp_path / "other").mkdir()
    replica = Project(tmp_path / "other", project.store_url)
    replica.policy({"min_ratio": 0.8, "min_group_size": 1})
    yield replica
    replica.restart()


def notice_the_loss(project):
    with pytest.raises(StoreError, match="has lost what was written after"):
        project.store.health.totals()


def verdicts_of(project):
    project.workspace.active_policies.reload()
    return project.workspace.status(None, project.now)["verdicts"]


def judged(project):
    return {verdict["group"]["sex"]: verdict["size"] for verdict in verdicts_of(project)}


def acknowledge(project, events):
    project.store.failovers.commit_together([project.batch(events)], project.now)


@pytest.mark.parametrize("taken_first", [False, True])
def test_a_group_whose_cell_was_lost_is_counted_as_itself(project, other, lost, taken_first):
    project.send(*decisions(1, 2, sex="M"))
    with lost():
        project.send(*decisions(1, 2, sex="F"))
    if taken_first:
        other.send(*decisions(1, 5, sex="X"))
    with pytest.raises(StoreError, match="must be done again"):
        project.send(*decisions(1, 3, sex="F"))
    project.send(*decisions(1, 3, sex="F"))
    assert project.sizes("sex") == {"M": 2, "F": 3} | ({"X": 5} if taken_first else {})


def test_a_replica_that_only_read_a_lost_commit_forgets_its_counts_and_volumes(
    project, other, lost
):
    other.send(*decisions(1, 2, sex="M"))
    with lost():
        other.send(*decisions(1, 2, sex="F"))
        assert judged(project) == {"M": 2, "F": 2}
    other.restart()
    other.send(*decisions(1, 5, sex="X"))  # The same cell, revisions and time of arrival.
    notice_the_loss(project)
    assert judged(project) == {"M": 2, "X": 5}
    (volumes,) = project.store.volumes.read(
        "hiring", (NOW, NOW), [frozenset(["sex"])], [], NOW
    ).values()
    assert sorted(volumes.cells) == [(("sex", "M"),), (("sex", "X"),)]


def test_a_process_that_has_missed_many_commits_forgets_and_claims_no_loss(
    project, other, lost, monkeypatch
):
    monkeypatch.setattr(memory, "COMMITS_KEPT", 3)
    numbering = backend._NUMBER_THE_COMMIT.replace("- 10000", "- 3")
    monkeypatch.setattr(backend, "_NUMBER_THE_COMMIT", numbering)
    project.send(*decisions(1, 2, sex="F"))
    database = project.store.database
    with database.read():
        before = database.remembered("test", object)
    for _ in range(4):
        other.send(*decisions(1, 2, sex="M"))
    with database.read():
        assert database.remembered("test", object) is not before
    assert database.lost_periods == []


def test_a_lost_model_is_recorded_again_under_another_id(project, other, lost):
    with lost():
        project.configure(models={"hiring": HIRING, "lending": HIRING})
        project.evaluate()
        project.send(*decisions(1, 2, sex="F", model="lending"))
    other.configure(models={"hiring": HIRING, "renting": HIRING})
    other.send(*decisions(1, 5, sex="X", model="renting"))
    notice_the_loss(project)
    with pytest.raises(StoreError, match="model lending is not in the store yet"):
        project.send(*decisions(1, 3, sex="F", model="lending"))
    project.evaluate()
    project.send(*decisions(1, 3, sex="F", model="lending"))
    assert [group["size"] for group in project.groups(model="lending")] == [3]
    assert [group["size"] for group in other.groups(model="renting")] == [5]


def test_two_replicas_that_were_given_one_number_both_go_on(project, other, lost):
    with lost():
        project.evaluate()
    other.evaluate()
    notice_the_loss(project)
    project.evaluate()
    assert [each.store.leadership.leads for each in (project, other)] == [False, True]
    assert len(project.store.database.rows("SELECT DISTINCT holder FROM replicas")) == 2


def test_the_id_of_a_lost_alert_is_not_given_to_another(project, lost):
    project.send(*decisions(9, 10, sex="M"))
    with lost():
        project.send(*decisions(1, 10, sex="F"))
        project.evaluate()
        (first,) = project.alerts()
    notice_the_loss(project)
    project.send(*decisions(1, 10, sex="X"))
    project.evaluate()
    (second,) = project.alerts()
    assert second["id"] > first["id"]


def test_acknowledged_requests_are_stored_again_and_the_loss_is_told(project, other, lost):
    project.now = project.store.database.rows("SELECT date_part('epoch', now())")[0][0] + 60
    acknowledge(project, decisions(1, 2, sex="M"))
    with lost():
        acknowledge(project, [*decisions(1, 3, sex="F"), b"{not json"])
        ledger = project.store.ledgers.by_model(project.now)["hiring"]
    notice_the_loss(project)
    for _ in range(2):
        project.store.failovers.mend(project.now)
    assert project.sizes("sex") == {"M": 2, "F": 3}
    assert project.store.ledgers.by_model(project.now)["hiring"] == ledger
    (notice,) = other.workspace.status(None, project.now)["notices"]
    assert notice.startswith("The database lost what was written between")
    assert other.workspace.status(None, project.now + 8 * DAY)["notices"] == []


def test_requests_outlast_a_long_outage_and_are_then_let_go(project, lost):
    with lost():
        acknowledge(project, decisions(1, 3, sex="F"))
    notice_the_loss(project)
    project.now += DAY
    acknowledge(project, decisions(1, 2, sex="M"))
    project.store.failovers.mend(project.now)
    assert project.sizes("sex") == {"M": 2, "F": 3}

    with lost():
        acknowledge(project, decisions(1, 4, sex="X"))
        project.store.failovers.mend(project.now + DAY)
    notice_the_loss(project)
    project.store.failovers.mend(project.now)
    assert project.store.ledgers.by_model(project.now)["hiring"] == Ledger(9, counted=5, lost=4)


def test_requests_that_are_too_many_to_keep_count_as_lost(project, lost, monkeypatch):
    monkeypatch.setattr(failovers, "_ROWS_KEPT", 25)
    with lost():
        acknowledge(project, decisions(1, 30, sex="F"))
        acknowledge(project, decisions(5, 10, sex="F") + decisions(5, 10, sex="M"))
    notice_the_loss(project)
    project.store.failovers.mend(project.now)
    assert project.store.ledgers.by_model(NOW)["hiring"] == Ledger(50, counted=20, lost=30)
    assert {verdict["status"] for verdict in verdicts_of(project)} == {"unknown"}


@pytest.mark.parametrize("is_kept", [True, False])
def test_finished_counts_are_taken_again_or_are_lost_until_they_are_sent_again(
    project, lost, monkeypatch, is_kept
):
    def push():
        rows = [{"attributes": {"sex": "F"}, "decision": 1, "n": 40}]
        buckets = [{"start": NOW // HOUR * HOUR, "rows": rows}]
        body = {"version": 1, "model": "hiring", "source": "dw", "until": NOW, "buckets": buckets}
        read = read_push(json.dumps(body).encode(), project.workspace.config.models, NOW)
        repairing.take_counts(project.workspace, read, "test")

    def counted_and_lost():
        ledger = project.store.ledgers.by_model(NOW)["hiring"]
        return ledger.counted, ledger.lost

    monkeypatch.setattr(failovers, "_ROWS_KEPT", 10 if is_kept else 0)
    with lost():
        push()
    notice_the_loss(project)
    project.store.failovers.mend(project.now)
    assert counted_and_lost() == ((40, 0) if is_kept else (0, 40))
    push()
    assert counted_and_lost() == (40, 0)


def test_a_lost_erasure_is_made_again(project, lost):
    acknowledge(project, [{"id": name, "decision": 1, "sex": "F"} for name in "ab"])
    with lost():
        acknowledge(project, [{"id": "c", "decision": 1, "sex": "F"}])
        project.workspace.erase("hiring", ["a", "c"], None, project.now + 1)
    notice_the_loss(project)
    project.store.failovers.mend(project.now)
    assert project.store.database.rows("SELECT id FROM decisions") == [("b",)]


def test_a_partition_is_not_caught_up_by_offsets_that_were_lost(project, lost):
    partition, health = ("t", 0), project.store.health
    project.store.intake.commit(Batch(offsets=[OffsetMove(partition, None, Checkpoint(1))]), NOW)
    with lost():
        move = OffsetMove(partition, Checkpoint(1), Checkpoint(9))
        project.store.intake.commit(Batch(offsets=[move]), NOW)
    notice_the_loss(project)
    health.record_caught_up(NOW, {partition: 9})
    assert health.caught_up_at(["t"]) is None


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_an_idle_topic_is_read_again_from_where_the_store_has_it(
    project, cluster, lost, owned, start
):
    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events", start=start))
    project.evaluate()
    with lost():
        reading = owned(Reading(project)).start().catch_up()
        cluster.send("events", decisions(1, 5, sex="F"))
        reading.catch_up()
        assert project.sizes("sex") == {"F": 5}
    eventually(lambda: project.store.database.lost_periods)
    reading.catch_up()
    assert project.sizes("sex") == {"F": 5}
