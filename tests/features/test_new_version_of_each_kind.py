"""`baseline: previous_version` for each kind of model, against figures worked out by hand."""

import json

import pandas as pd
import pytest
from pytest import approx

from support.features import START, WINDOW_END, WINDOW_START, Feature, day
from support.project import DAY, Project

KINDS = [
    *("auc", "mean + control", "class", "exposure", "scores"),
    *("rate + probability + control", "rate + each", "tpr + delay"),
]


@pytest.mark.parametrize("name", KINDS)
def test_the_harmful_version_is_a_breach_by_the_right_figure(name, tmp_path):
    feature, project = Feature(name), Project(tmp_path)
    old = feature.harmless_rows.query(f"{WINDOW_START} <= day < {WINDOW_END}")
    new = feature.rows.query(f"{WINDOW_START + 1} <= day < {WINDOW_END}")
    rule = feature.rule | {"baseline": "previous_version", "max_change": 0.02}
    project.now = START + feature.today * DAY
    project.configure(models={"loans": feature.model})
    project.policy(rule | {"max_difference": None})
    logs = [feature.logged(rows).assign(model_version=v) for v, rows in (("b", old), ("a", new))]
    events = pd.concat(logs, ignore_index=True).reset_index(names="id")
    assert not project.send(*json.loads(events.to_json(orient="records"))).rejections

    verdicts = project.run("status", "--at", day(feature.today), "--format", "json").json[
        "verdicts"
    ]
    project.restart()
    (breach,) = (verdict for verdict in verdicts if verdict["status"] == "breach")
    assert breach["segment"] == feature.segment | {"model_version": "a"}
    assert (breach["group"], breach["previous_version"]) == ({"race": "Black"}, "b")
    # Under a control both versions share one mix of grades, which is a little off each one's own.
    tolerance = {"rel": 0.02} if feature.has("control") else {"abs": 1e-3}
    if feature.kind != "scores":
        for figures, rows in ((breach, new), (breach["baseline"], old)):
            by_hand = feature.pair(feature.judged(rows))
            assert (figures["value"], figures["reference_value"]) == approx(by_hand, **tolerance)
