"""`POST /v1/counts`."""

import json
import re

import pytest

from fairgauge.base.errors import InputError
from fairgauge.read.pushed import read_push
from fairgauge.workspace import repairing
from support import logs
from support.project import HOUR, NOW

START = int(NOW // HOUR) * HOUR
ROWS = [
    {"attributes": {"sex": sex}, "decision": decision, "n": 500}
    for sex in "FM"
    for decision in (0, 1)
]


def push(project, rows=ROWS, bucket=None, **keys):
    buckets = [{"start": START, "rows": rows} | (bucket or {})]
    body = {"version": 1, "model": "hiring", "source": "dw", "until": NOW, "buckets": buckets}
    read = read_push(json.dumps(body | keys).encode(), project.workspace.config.models, NOW)
    return repairing.take_counts(project.workspace, read, "test")


@pytest.mark.each_store
def test_a_sources_bucket_replaces_what_it_sent_before(project):
    assert [push(project, adds=True)["changed"] for _ in range(2)] == [1, 0]
    push(project, source="other", adds=True)
    project.send({"id": 1, "decision": 1, "sex": "f"})
    push(project, [row | {"label": 1} for row in ROWS], adds=True)
    assert (project.sizes("sex"), project.run("repairs").out) == (
        {"F": 2001, "M": 2000},
        "No repairs.\n",
    )
    push(project, ROWS[:3], adds=True)
    assert "when dw sent its counts again" in project.run("repairs").out
    repairing.retract(project.workspace, "hiring", START, NOW, {"sex": ["M"]}, "a", "b", False, NOW)
    push(project, adds=True, until=NOW + 1)
    assert project.sizes("sex") == {"F": 2001, "M": 1000}


@pytest.mark.parametrize("kind", logs.KINDS)
def test_a_row_counts_as_so_many_events(project, kind):
    project.configure(models=dict.fromkeys(("hiring", "events"), logs.KINDS[kind]))
    event, row = {
        "scored": (
            {"score": 0.7, "apr": 5.5, "paid": 5},
            {"score": 0.7, "values": {"apr": 5.5}, "actuals": {"apr": 5}},
        ),
        "classed": ({"decision": "b"}, {"decision": "b"}),
        "ranked": ({"rank": 3}, {"rank": 3}),
        "probable": (
            {"decision": 1, "w": 0.2, "b": 0.8},
            {"decision": 1, "probabilities": {"W": 20, "B": 80}},
        ),
    }[kind]
    project.send(*(event | {"id": n, "model": "events", "sex": "f"} for n in range(3)))
    push(project, [row | {"attributes": {"sex": "f"}, "n": 3}])
    assert logs.stored_sums(project, "hiring") == logs.stored_sums(project, "events")


def test_the_guards_see_rejections_and_how_far_counts_reach(project):
    project.policy({"min_ratio": 0.8, "max_lag": "1h"})

    def reason(after=0):
        project.evaluate(after)
        return project.workspace.status(None, project.now)["verdicts"][0]["reason"]

    push(project, bucket={"rejected": {"decision": 100}})
    assert "100 of the model's 2,100 decisions were rejected" in reason()
    push(project)
    assert reason() is None
    assert "the counts from dw reach only to" in reason(2 * HOUR)
    push(project, until="done")
    assert reason() is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version: must be 1"),
        ({"model": "hirng"}, "did you mean 'hiring'"),
        ({"until": NOW + 2 * HOUR}, "1 hour ahead"),
        ({"definition": "other"}, "other settings"),
        ({"bucket": {"start": START + 60}}, "does not start a bucket of 1h"),
        ({"rows": [{"decision": 1, "n": -1}]}, "rows[0].n"),
        ({"rows": [{"decision": "maybe", "n": 1}]}, "rows[0]: decision 'maybe'"),
        ({"rows": [{"decision": 1, "n": 1, "attributes": {"gender": "F"}}]}, "no 'gender'"),
        ({"rows": [{"decision": 1, "n": 1, "sex": "F"}]}, "'sex' cannot be read"),
        ({"bucket": {"rejected": {"rows": 1}}}, "not a part"),
        (
            {"bucket": {"cells": [{}], "sums": {"outcomes": [[0, -1, 0, 0, 0, 0, 0, 0]]}}},
            "cannot be sums",
        ),
        (
            {"bucket": {"cells": [{}], "sums": {"outcomes": [[1, 1, 0, 0, 0, 0, 0, 0]]}}},
            "cannot be sums",
        ),
        (
            {"bucket": {"cells": [{}], "sums": {"scores": [[0, 5000, 1, 0, 0, 0, 0, 0, 0]]}}},
            "cannot be sums",
        ),
        ({"bucket": {"cells": [{}], "sums": {"classes": [[0, 200, 1]]}}}, "cannot be sums"),
    ],
)
def test_a_body_that_does_not_fit_the_model_is_refused_whole(project, change, words):
    with pytest.raises(InputError, match=re.escape(words)):
        push(project, **change)
    assert project.groups() == []
