"""Sealing and retention, also under a wrong clock."""

import pytest

from fairgauge.store.decisions import expiry
from support.project import DAY, HIRING, HOUR, NOW, decisions
from support.stores import sql

pytestmark = pytest.mark.each_store
DRIFT = {"max_change": 0.1, "window": "1d"}


def held(project):
    """How many decisions are counted, and how many ids are stored."""
    counted = "SELECT CAST(coalesce(sum(unlabelled_positive + tp), 0) AS BIGINT) FROM counts"
    return sql(project, counted)[0][0], len(sql(project, "SELECT id FROM decisions"))


def fixed(first_day, last_day):
    return {"baseline": {"from": NOW + first_day * DAY, "to": NOW + last_day * DAY}}


def test_a_sealed_bucket_keeps_its_counts_and_refuses_a_replay(project, monkeypatch):
    monkeypatch.setattr(expiry, "_ROWS_AT_ONCE", 2)
    project.configure({"label_wait": "10d"})
    old = decisions(5, 5, time=NOW - 500 * DAY)
    project.send(*old[:4], {"id": "stray", "label": 1})
    project.expire(9 * DAY)
    project.send(old[4])
    project.expire(9 * DAY)
    assert project.store.health.totals()["hiring", "unmatched"] == 1
    project.send({"id": old[0]["id"], "label": 1}, old[1])
    project.expire(DAY + 1)

    for table in ("decisions", "labels", "id_keys"):
        assert sql(project, f"SELECT * FROM {table}") == []
    receipt = project.send(*old)
    assert [rejection.reason[:7] for rejection in receipt.rejections] == ["expired"] * 5
    assert [(group["size"], group["tp"]) for group in project.groups()] == [(5, 1)]


def test_retention_removes_old_counts_for_good(project):
    project.configure(retention="30d")
    old = decisions(2, 2, time=NOW - 29 * DAY)
    project.send(*old, *decisions(0, 3), b"bad")
    project.expire(DAY + HOUR)
    project.send(old[0], {"id": old[1]["id"], "label": 1})
    assert [(group["size"], group["tp"]) for group in project.groups()] == [(3, 0)]
    project.expire(31 * DAY)
    assert (project.groups(), project.store.health.rejected(9)) == ([], [])


def test_a_bucket_takes_decisions_until_label_wait_after_its_end(project):
    project.configure({"bucket": "1d", "label_wait": "1h"})
    project.send(*decisions(1, 1))
    project.expire(2 * HOUR)
    assert project.send(*decisions(1, 1)).accepted == 1
    project.expire(11 * HOUR)  # Half an hour past midnight.
    assert project.send(*decisions(1, 1, time=NOW)).accepted == 1
    project.expire(HOUR + 1)
    assert (project.send(*decisions(1, 1, time=NOW)).accepted, held(project)) == (0, (3, 0))


@pytest.mark.parametrize("service", ["runs on", "restarts", "first starts"])
@pytest.mark.parametrize(("bucket", "label_wait"), [("1h", "10d"), ("1d", "5m")])
def test_a_clock_that_is_far_ahead_for_a_minute_loses_nothing(project, service, bucket, label_wait):
    project.configure({"bucket": bucket, "label_wait": label_wait}, retention="30d")
    project.send(*decisions(2, 2), {"id": "early", "label": 1}, b"bad")
    if service != "first starts":
        project.expire()
    project.step_clock(60 * DAY)
    for _ in range(6):
        if service != "runs on":
            project.restart()
        project.expire(5)
        project.expire(5)
    project.step_clock(-60 * DAY)
    project.expire(60)
    assert project.send({"id": "early", "decision": 1}).accepted == 1
    assert [(group["size"], group["tp"]) for group in project.groups()] == [(3, 1)]
    assert (held(project), len(project.store.health.rejected(9))) == ((3, 3), 1)
    project.expire(32 * DAY)
    assert held(project) == (0, 0)


@pytest.mark.parametrize("noticed", [True, False])
def test_what_arrives_while_the_clock_is_far_behind_gets_its_whole_wait(project, noticed):
    project.configure({"label_wait": "10d"})
    project.expire()
    project.step_clock(-60 * DAY)
    for _ in range(3 * noticed):
        project.expire(HOUR)
    project.send(*decisions(1, 1, time=NOW - 100 * DAY), {"id": "early", "label": 1})
    project.step_clock(60 * DAY)
    for _ in range(9):
        project.expire(DAY)
    assert held(project) == (1, 2)
    project.expire(DAY + 2)
    assert held(project) == (1, 0)


def test_expiry_catches_up_a_day_after_long_downtime_however_often_the_service_restarts(project):
    project.configure({"label_wait": "10d"}, retention="30d")
    project.send(*decisions(2, 2))
    project.expire()
    project.restart()
    project.now += 60 * DAY
    for _ in range(4):
        assert held(project) == (2, 2)
        project.expire()
        project.expire(7 * HOUR)
        project.restart()
        project.now += HOUR
    assert held(project) == (0, 0)


def test_a_clock_that_was_wrong_from_the_first_start_is_forgotten_after_a_day(project):
    project.configure({"label_wait": "10d"})
    project.step_clock(60 * DAY)
    project.expire()
    project.step_clock(-60 * DAY)
    project.expire()
    project.expire(DAY + 1)
    project.send(*decisions(1, 1))
    project.expire(11 * DAY)
    assert held(project) == (1, 0)


@pytest.mark.parametrize("downtime", [0, 60 * DAY])
def test_waits_of_seconds_end_on_time_also_after_downtime(project, downtime):
    project.configure({"bucket": "1s", "label_wait": "2s"}, retention="5s")
    project.expire()
    project.restart()
    project.now += downtime
    project.expire()
    project.send(*decisions(1, 1))
    seen = []
    for _ in range(7):
        project.expire(1.01)
        seen.append(held(project))
    assert seen == [(1, 1)] * 2 + [(1, 0)] * 3 + [(0, 0)] * 2


def one_a_day(project, days):
    project.send(*({"id": day, "score": 1, "time": NOW - day * DAY} for day in range(days)))


def days_counted(project):
    """How many days before NOW each bucket with counts lies. Scores must agree."""
    counts, scores = (
        sql(project, f"SELECT bucket FROM {t} ORDER BY 1") for t in ("counts", "scores")
    )
    assert counts == scores
    return sorted((NOW - bucket) // DAY for (bucket,) in counts)


def test_retention_spares_the_baselines_in_force_and_to_come_but_not_their_ids(project):
    project.configure({"bucket": "1d"}, retention="2d")
    project.policy(DRIFT | fixed(-19, -18), file="0.yaml", version="0")
    project.policy(DRIFT | fixed(-15, -14), file="1.yaml", effective_from=NOW - DAY)
    project.policy(DRIFT | fixed(-9, -8), file="2.yaml", version="2", effective_from=NOW + DAY)
    one_a_day(project, 20)
    project.evaluate()
    project.expire()
    assert (days_counted(project), held(project)) == ([0, 1, 2, 8, 9, 14, 15], (7, 3))
    assert len(sql(project, "SELECT bucket FROM buckets")) == 20

    project.step_clock(60 * DAY)  # Version 2 is in force for a minute.
    project.evaluate()
    project.expire(60)
    project.step_clock(-60 * DAY)
    assert days_counted(project) == [0, 1, 2, 8, 9, 14, 15]

    project.evaluate(DAY)
    project.expire()
    assert days_counted(project) == [0, 1, 8, 9]


def test_a_shorter_retention_spares_the_rolling_baseline_of_a_rule_in_force(project):
    project.configure({"bucket": "1d"})
    project.policy(DRIFT | {"baseline": "5d"})
    one_a_day(project, 10)
    project.evaluate()
    project.configure({"bucket": "1d"}, retention="2d")
    project.evaluate()
    project.expire()
    assert days_counted(project) == [0, 1, 2, 3, 4, 5]
    project.expire(DAY)
    assert days_counted(project) == [0, 1, 2, 3, 4]


def test_no_counts_are_deleted_while_the_versions_to_come_cannot_be_read(project):
    project.configure({"bucket": "1d"}, retention="2d")
    project.policy(DRIFT | fixed(-1, 0))
    one_a_day(project, 6)
    project.evaluate()
    project.restart()
    (project.rules / "2.yaml").write_text("rules: [")
    project.evaluate()
    project.expire()
    assert held(project) == (6, 3)
    project.policy(DRIFT | fixed(-5, -4), file="2.yaml", version="2", effective_from=NOW + DAY)
    project.evaluate()
    project.expire()
    assert days_counted(project) == [0, 1, 2, 4, 5]


def test_a_model_that_is_no_longer_configured_expires_by_its_last_definition(project):
    project.configure({"label_wait": "10d"})
    project.send(*decisions(2, 2), {"id": "stray", "label": 1})
    project.configure(models={"renamed": HIRING | {"label_wait": "1h"}}, retention="30d")
    project.expire()
    for days, left in ((9, (2, 3)), (2, (2, 0)), (20, (0, 0))):
        project.expire(days * DAY)
        assert held(project) == left
