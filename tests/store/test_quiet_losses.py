"""Rows that look like repeats or seem only to wait, and are lost decisions."""

import pytest

from support.project import DAY, HOUR, NOW, decisions


@pytest.fixture
def fair(project):
    project.policy({"min_ratio": 0.8})
    for sex in "FM":
        project.send(*decisions(100, 200, sex=sex, time=NOW - 3 * HOUR))
    project.workspace.active_policies.reload()
    return project


def lost_and_statuses(project):
    status = project.workspace.status(None, project.now)
    return status["ledgers"]["hiring"]["lost"], {v["status"] for v in status["verdicts"]}


def test_each_decision_under_one_placeholder_id_is_lost_once(fair):
    refusal = {"id": "undefined", "decision": 0, "sex": "F"}
    fair.send(refusal | {"time": NOW - 3 * HOUR})
    for _ in range(2):
        fair.send(*(refusal | {"time": NOW - HOUR + second} for second in range(80)))
        assert lost_and_statuses(fair) == (80, {"unknown"})


def test_a_row_of_nulls_is_a_lost_decision_until_it_comes_intact(fair):
    nulls = {"time": NOW - HOUR, "decision": None, "label": None, "sex": None}
    rows = [nulls | {"id": f"n{n}"} for n in range(80)]
    fair.send(*rows)
    assert lost_and_statuses(fair) == (80, {"unknown"})
    fair.send(*(row | {"decision": 1, "sex": "FM"[n % 2]} for n, row in enumerate(rows)))
    fair.send(*rows)
    assert lost_and_statuses(fair) == (0, {"ok"})


def test_a_label_that_is_not_known_yet_is_no_loss(fair):
    fair.send(*({"id": f"n{n}", "time": NOW - HOUR, "label": None} for n in range(80)))
    assert lost_and_statuses(fair) == (0, {"ok"})


def send_attributes_ahead(project, days, wait_of_refused_women):
    """Each day's decisions follow at once, but refused women's after some days, or never (None)."""
    project.policy({"min_ratio": 0.4})
    project.workspace.active_policies.reload()
    due = {}
    for day in range(days):
        project.now = NOW + day * DAY
        events = decisions(60, 100, sex="F") + decisions(60, 100, sex="M")
        project.send(*({"id": event["id"], "sex": event["sex"]} for event in events))
        for event in events:
            is_refused_woman = event["sex"] == "F" and not event["decision"]
            if (wait := wait_of_refused_women(day) if is_refused_woman else 0) is not None:
                due.setdefault(day + wait, []).append(event | {"sex": None})
        project.send(*due.pop(day))


@pytest.mark.each_store
def test_decisions_that_stop_following_their_attributes_are_lost(project):
    send_attributes_ahead(project, 45, lambda day: 0 if day < 5 else None)
    assert lost_and_statuses(project) == (38 * 40, {"unknown"})


@pytest.mark.parametrize(
    "wait", [lambda day: None, lambda day: 0 if day < 3 else 4], ids=["never", "days later"]
)
def test_they_only_wait_where_some_habitually_come_late_or_never(project, wait):
    send_attributes_ahead(project, 12, wait)
    assert lost_and_statuses(project) == (0, {"ok"})


def test_retention_does_not_make_such_a_feed_look_as_if_it_had_been_complete(project):
    project.configure(retention="15d")
    send_attributes_ahead(project, 30, lambda day: None)
    project.expire(HOUR)
    assert lost_and_statuses(project)[1] == {"ok"}
