"""`estimate_labels` says nothing of a model version that it did not learn from."""

import json

import numpy as np
import pytest

from support.project import DAY, NOW, run

RULE = {"metric": "tpr", "max_difference": 0.15, "reference": {"sex": "M"}}
RULE |= {"estimate_labels": {"window": "20d", "delay": "30d"}}
LEARNT, RECENT = 40, 2


@pytest.fixture
def send(project):
    random = np.random.default_rng(0)
    project.policy(RULE)

    def send(days_ago, version, size, sexes="FM", most=1, **fields):
        events = []
        for sex in sexes:
            for score in (most * random.random(size)).round(3).tolist():
                event = {"id": str(random.random()), "time": NOW - days_ago * DAY, "score": score}
                event |= {"sex": sex, "model_version": version, **fields}
                if days_ago == LEARNT:
                    event["label"] = int(random.random() < score)
                events.append(event)
        assert not project.send(*events).rejections

    return send


def judged(project):
    project.evaluate()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    return {" ".join((v["segment"] | v["group"]).values()): v for v in verdicts}


def statuses(project):
    return {name: verdict["status"] for name, verdict in judged(project).items()}


def test_strays_do_not_trip_it_and_a_real_share_does(project, send):
    send(LEARNT, "1", 600)
    send(RECENT, "1", 600)
    send(RECENT, "2", 12)
    assert statuses(project) == {"F": "ok", "M": "ok"}
    send(RECENT, "2", 88)
    women = judged(project)["F"]
    assert women["status"] == "unknown"
    assert women["reason"].startswith("100 of 700 decisions have model_version 2, which")


@pytest.mark.parametrize(("version", "status"), [("1", "breach"), ("2", "unknown"), (None,) * 2])
def test_not_even_a_breach_is_believed(project, send, version, status):
    send(LEARNT, "1", 600)
    send(RECENT, version, 600, "F", most=0.55)
    send(RECENT, version, 600, "M")
    assert statuses(project)["F"] == (status or "unknown")
    assert project.states() == (["firing"] if status == "breach" else [])


@pytest.mark.parametrize(("size", "status"), [(300, "ok"), (20, "unknown")])
def test_a_small_canary_is_not_enough_to_learn_from(project, send, size, status):
    send(LEARNT, "1", 600 - size)
    send(LEARNT, "2", size)
    send(RECENT, "2", 600)
    assert statuses(project) == {"F": status, "M": status}


def test_it_holds_for_one_small_group_and_for_one_segment(project, send):
    project.configure({"expect_decisions_every": "never"})  # X has shrunk to a quarter.
    project.policy(RULE | {"each": ["race"]})
    for race in "ab":
        send(LEARNT, "1", 400, "FMX", race=race)
        send(RECENT, "1", 1200, race=race)
        send(RECENT, "1" if race == "a" else "2", 100, "X", race=race)
    assert [name for name, status in statuses(project).items() if status != "ok"] == ["b X"]


def test_it_holds_for_groups_by_probability(project, send):
    project.configure({"attributes": {"race": {"probabilities": {"A": "a", "B": "b"}}}})
    project.policy(RULE | {"by": ["race"], "reference": {"race": "A"}})
    for share in (0.05, 0.95):
        send(LEARNT, "1", 300, a=share, b=1 - share)
        send(RECENT, "2", 300, a=share, b=1 - share)
    assert judged(project)["B"]["reason"].startswith("1,200 of 1,200 decisions have model_version")


def test_reports_and_bundles_say_the_same(project, send):
    send(LEARNT, "1", 600)
    send(RECENT, "2", 600)
    bundle = project.folder / "bundle"
    project.run("report", "--from", "2026-02-24", "--to", "2026-03-02", "--bundle", bundle)
    verdicts = json.loads((bundle / "findings.json").read_text())["verdicts"]
    assert ["did not learn from" in verdict["reason"] for verdict in verdicts] == [True, True]
    assert run("verify", bundle).status == 0
