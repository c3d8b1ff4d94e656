"""Rows that look like repeats, and are lost decisions."""

import pytest

from support.project import HOUR, NOW, decisions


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
