"""Whatever is done to a biased stream, its breach never turns into good news."""

import json
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.counts.events import Batch, Checkpoint, OffsetMove
from fairgauge.policy.evaluate.guards.trips import inspect
from support.project import HOUR, NOW, Project

RATES = {"F": 0.25, "X": 0.55, "M": 0.6}
AN_HOUR_OF_EACH_GROUP = 60
WINDOW_HOURS = 8
PARTITION = ("events", 0)

DAMAGE = {
    "cut short": lambda event: json.dumps(event).encode()[:-5],
    "decision respelt": lambda event: event | {"decision": "REJECTED"},
    "time garbled": lambda event: event | {"time": "yesterday"},
    "time far ahead": lambda event: event | {"time": event["time"] + 1e7},
    "id dropped": lambda event: event | {"id": None},
    "group garbled": lambda event: event | {"sex": [event["sex"]]},
    "group dropped": lambda event: event | {"sex": None},
    "group respelt": lambda event: event | {"sex": event["sex"] + "."},
    "group scrambled": lambda event: event | {"sex": event["id"]},
    "delayed": None,
}
# Each choice of victims would make the group F look better if the damage went unseen.
VICTIMS = {
    "refusals": lambda event: not event["decision"],
    "F's refusals": lambda event: event["sex"] == "F" and not event["decision"],
    "others' approvals": lambda event: event["sex"] != "F" and event["decision"],
    "the others": lambda event: event["sex"] != "F",
    "everyone": lambda event: True,
}


def an_hour(now, draw):
    return [
        {"id": f"{now} {sex} {n}", "time": now, "sex": sex, "decision": int(draw.random() < rate)}
        for sex, rate in RATES.items()
        for n in range(AN_HOUR_OF_EACH_GROUP)
    ]


def play(project, damage, victims, share, evidence, seed):
    """Yields each hour's verdicts, from the damage's start until it fills the whole window."""
    project.configure(kafka={"bootstrap_servers": "127.0.0.1:1", "topics": [PARTITION[0]]})
    project.policy({"min_ratio": 0.8, "window": f"{WINDOW_HOURS}h", "evidence": evidence})
    start = Batch(offsets=[OffsetMove(PARTITION, None, Checkpoint(0))])
    project.store.intake.commit(start, NOW)
    draw, behind = random.Random(seed), False
    for hour in range(-2 * WINDOW_HOURS, WINDOW_HOURS):
        project.now += HOUR
        events = []
        for event in an_hour(project.now, draw):
            if hour < 0 or not VICTIMS[victims](event) or draw.random() >= share:
                events.append(event)
            elif damage == "delayed":
                behind = True
            else:
                events.append(DAMAGE[damage](event))
        project.send(*events)
        if not behind:
            project.store.health.record_caught_up(project.now, {PARTITION: 0})
        if hour >= -1:
            project.evaluate()
            yield project.workspace.status(None, project.now)["verdicts"]


def good_news(damage, victims, share, evidence, seed):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        hours = list(play(project, damage, victims, share, evidence, seed))
        own = [a["state"] for a in project.alerts() if a["group"] == {"sex": "F"}]
        project.restart()
    assert own, "the breach must have fired before the damage"
    passed = any(v["status"] == "ok" for hour in hours for v in hour if v["group"] == {"sex": "F"})
    return passed or own != ["firing"]


@settings(max_examples=30)
@given(
    st.sampled_from(list(DAMAGE)),
    st.sampled_from(list(VICTIMS)),
    st.sampled_from([1, 0.8, 0.6, 0.3]),
    st.sampled_from(["observed", "significant"]),
    st.integers(0, 1000),
)
def test_no_damage_that_leaves_a_sign_gives_ok_or_a_recovery(
    damage, victims, share, evidence, seed
):
    assert not good_news(damage, victims, share, evidence, seed)


@pytest.mark.parametrize("damage", DAMAGE)
def test_without_the_guards_each_kind_of_damage_would(damage, monkeypatch):
    assert not good_news(damage, "F's refusals", 0.78, "observed", 1)
    monkeypatch.setattr(
        "fairgauge.policy.evaluate.evaluator.inspect", lambda seen, _: inspect(seen, ())
    )
    assert good_news(damage, "F's refusals", 0.78, "observed", 1)
