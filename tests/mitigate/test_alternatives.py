"""An experiment lists the less discriminatory alternatives to the model in use."""

import numpy as np
import pandas as pd
import pytest

from fairgauge import InputError
from fairgauge.mitigate import Method, experiment
from fairgauge.mitigate.alternatives import shortlist
from fairgauge.mitigate.contest import Arena, Grouping
from support.project import policy_text, run

SIZE = 2000
PEOPLE = pd.DataFrame({"race": np.repeat([*"ABC"], SIZE), "sex": np.resize([*"FM"], 3 * SIZE)})
PLACE = np.tile(np.arange(SIZE), 3) / SIZE


def selecting(*rates, women=0.0):
    return (np.repeat(rates, SIZE) + women * np.resize([1, -1], 3 * SIZE) > PLACE).astype(int)


def judged(validation, test=None, favourable=1, tolerance=0.1, goal="selection_rate"):
    def turned(decisions):
        return decisions if favourable else 1 - decisions

    groupings = [Grouping.of(PEOPLE, by) for by in (["race"], ["sex"])]
    labels, champion = turned(selecting(0.6, 0.55, 0.5)), turned(selecting(0.6, 0.55, 0.4))
    arena = Arena(groupings, labels, champion, favourable, goal)
    decisions = {"validation": validation, "test": validation if test is None else test}
    arenas = dict.fromkeys(decisions, arena)
    found = shortlist(["new"], lambda _, part: turned(decisions[part]), arenas, tolerance)
    return found.objections.get("new") or found.listed["new"]["on_test"]


@pytest.mark.parametrize("favourable", [1, 0])
@pytest.mark.parametrize(
    ("decisions", "outcome"),
    [
        (selecting(0.6, 0.55, 0.5), "confirmed"),
        (selecting(0.56, 0.55, 0.5), "confirmed"),  # Only the lead is given up.
        (selecting(0.6, 0.55, 0.4), "gap_not_smaller"),
        (selecting(0.5, 0.55, 0.8), "gap_not_smaller"),
        (selecting(0.9, 0.9, 0.9), "less_accurate"),
        (selecting(0.55, 0.55, 0.4), "levels_down"),
        (selecting(0.52, 0.5, 0.5), "another_group_worse_off"),  # B's own rate falls.
        (selecting(0.66, 0.55, 0.55), "another_group_worse_off"),  # B falls further behind.
        (selecting(0.6, 0.55, 0.5, women=-0.05), "another_group_worse_off"),
    ],
)
def test_an_alternative_meets_every_condition(decisions, outcome, favourable):
    assert judged(decisions, favourable=favourable) == outcome


def test_the_test_rows_report_and_never_choose():
    better, same = selecting(0.6, 0.55, 0.5), selecting(0.6, 0.55, 0.4)
    assert judged(better, test=same) == "not_upheld"
    assert judged(same, test=better) == "gap_not_smaller"


@pytest.mark.parametrize("goal", ["tpr", "equalized_odds"])
def test_the_gap_is_that_of_the_goal(goal):
    assert judged(selecting(0.6, 0.55, 0.5), goal=goal) == "confirmed"


def applicants(size=4000):
    """The champion marks women down by a feature that says nothing of repayment."""
    rng = np.random.default_rng(0)
    is_woman, income = rng.random(size) < 0.5, rng.normal(size=size)
    return pd.DataFrame(
        {
            "sex": np.where(is_woman, "F", "M"),
            "income": income,
            "label": (income + rng.normal(size=size) > 0).astype(int),
            "current": np.where(income + 0.3 - 0.6 * is_woman > 0, "approve", "deny"),
        }
    )


def tried(output, data, **options):
    usual = {"label": "label", "attribute": "sex", "size": "test", "progress": False}
    usual |= {"methods": "logistic-regression", "favourable": "positive"}
    return experiment(data, output=output, **usual | options)


def test_the_champion_is_measured_on_the_trials_rows_and_is_no_feature(tmp_path):
    data = applicants()
    data.loc[:49, "current"] = None
    result = tried(tmp_path, data, champion="current", positive="approve")
    assert (result.results["features"], result.alternatives) == (
        ["income"],
        ["logistic-regression-1"],
    )
    rows = pd.read_csv(tmp_path / "trials/logistic-regression-1/predictions.csv")["row"] - 1
    assert rows.min() >= 50
    right = (data["current"][rows] == "approve") == data["label"][rows]
    assert result.results["champion"]["test"]["accuracy"] == pytest.approx(right.mean())
    assert result.summary[0].endswith("The test rows confirm 1 of them.")
    assert "current (champion)" in (tmp_path / "report.html").read_text()


def test_none_found_is_not_said_to_be_none_at_all(tmp_path):
    data = applicants()
    data.assign(current=data["label"]).to_csv(tmp_path / "log.csv", index=False)
    options = "--label label -a sex --champion current --tolerance 0.02 --favourable positive"
    options += " --size test --methods logistic-regression"
    printed = run("experiment", tmp_path / "log.csv", "-o", tmp_path / "out", *options.split())
    said = " ".join(printed.out.split())
    assert "at most 0.02 lower and no other group worse off. That does not show that none" in said
    assert "If current was trained on the validation or test rows" in said


class Column:
    """A model whose decisions are one of the features."""

    def __init__(self, name):
        self.name = name

    def fit(self, features, labels, sensitive_features):
        return self

    def predict(self, features, sensitive_features):
        return features[self.name].to_numpy(int)

    def predict_proba(self, features, sensitive_features):
        return np.eye(2)[self.predict(features, sensitive_features)]


def test_a_plain_model_that_passes_does_not_hide_a_narrower_one(tmp_path):
    plain, narrower = selecting(0.6, 0.6, 0.536), selecting(0.6, 0.6, 0.581)
    data = PEOPLE.assign(label=selecting(0.6, 0.6, 0.556), plain=plain, narrower=narrower)
    data = pd.concat(data.assign(part=part) for part in ("train", "validation", "test"))
    rules = tmp_path / "loose.yaml"
    rules.write_text(policy_text({"model": "*", "min_ratio": 0.8, "by": ["race"]}))
    methods = [
        Method(name, stage, False, lambda *_, name=name: Column(name))
        for name, stage in (("plain", "baseline"), ("narrower", "during"))
    ]
    options = {"attribute": "race", "split": "part", "rules": rules, "methods": methods}
    result = tried(tmp_path / "out", data, **options)
    said = " ".join(result.summary)
    assert result.chosen == result.results["baseline"] == "plain-1"
    assert "no correction is needed" not in said
    assert "narrower-1 has a smaller gap in selection rate at about the same accuracy" in said
    without_policy = tried(tmp_path / "free", data, **options | {"rules": None})
    assert "narrower-1 has a smaller gap" in " ".join(without_policy.summary)


def test_a_narrower_model_that_is_set_aside_is_still_named(tmp_path):
    data = PEOPLE.assign(
        label=selecting(0.578, 0.578, 0.536),
        current=selecting(0.6, 0.6, 0.536),
        lower=selecting(0.555, 0.555, 0.536),
    )
    data = pd.concat(data.assign(part=part) for part in ("train", "validation", "test"))
    methods = [Method("lower", "baseline", False, lambda *_: Column("lower"))]
    result = tried(
        tmp_path, data, attribute="race", split="part", methods=methods, champion="current"
    )
    said = " ".join(result.summary)
    assert result.alternatives == []
    assert "Still, lower-1 has a validation gap of 0.019 against 0.064" in said
    assert "It is set aside for no clear gain for the group that is behind" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"champion": None, "tolerance": 0.01}, "--tolerance goes with --champion"),
        ({"tolerance": 1}, "write one point as 0.01"),
        ({"tolerance": float("nan")}, "write one point as 0.01"),
        ({"favourable": None}, "--champion needs --favourable"),
        ({"keep": "current"}, "cannot be kept as a feature"),
        ({"champion": "label"}, "and something else too"),
        ({"champion": "income"}, "the decisions are"),
        ({"champion": "everyone"}, "the same decision"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_training(tmp_path, options, message):
    data = applicants(600).replace({"approve": "yes", "deny": "no"}).assign(everyone=1)
    with pytest.raises(InputError, match=message):
        tried(tmp_path / "out", data, **{"champion": "current"} | options)
    assert not (tmp_path / "out").exists()
