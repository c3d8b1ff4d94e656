"""One measurement serves the verdict and its explanation, whatever is controlled or estimated."""

import numpy as np
import pytest

from fairgauge.base.times import parse_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.evaluator import all_verdicts, evaluate
from fairgauge.policy.explain.explanation import explain
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.refusals import RefusedError
from fairgauge.policy.spec.rules import Policy
from history_in_memory import HistoryInMemory

DAY = 86_400
NOW = int(parse_time("2026-03-01"))
MODEL = Model.model_validate(
    {"attributes": ["channel", "grade", "sex"], "favourable": "positive", "bucket": "1d"}
)
GRADES = ("A", "B", None)
CELLS = [
    (("channel", channel), *([("grade", grade)] if grade else []), ("sex", sex))
    for channel in ("branch", "web")
    for grade in GRADES
    for sex in "FM"
]
CONTROLLED = {"control_for": ["grade"], "reference": {"sex": "M"}, "window": "10d"}
ESTIMATED = CONTROLLED | {"metric": "fpr", "max_difference": 0.05}
ESTIMATED |= {"estimate_labels": {"window": "20d", "delay": "20d"}}


def policy(**keys):
    rule = {"name": "r", "model": "m", "metric": "selection_rate", "by": ["sex"]} | keys
    rule = {key: value for key, value in rule.items() if value is not None}
    return Policy.model_validate({"schema": "1", "policy": "p", "version": "1", "rules": [rule]})


def of_women(counts, model=MODEL, **keys):
    verdicts = all_verdicts(evaluate([policy(**keys)], {"m": model}, {"m": counts}, NOW))
    return next(verdict for verdict in verdicts if verdict.group != {"sex": "M"})


class People:
    """Forty days of applicants. Women are more often in grade B, and grade B more often online."""

    def __init__(self, women_move_from=0, size=80_000):
        self.random = np.random.default_rng(1)
        self.day = np.sort(self.random.integers(40, size=size))
        self.is_woman = self.chance(0.5)
        has_moved = self.is_woman & (self.day >= women_move_from)
        self.grade = self.chance(np.where(has_moved, 0.8, 0.25)).astype(int)
        self.is_online = self.chance(0.2 + 0.6 * self.grade)

    def chance(self, probability):
        return self.random.random(len(self.day)) < probability

    def counts(self, **columns):
        cell = 6 * self.is_online + 2 * self.grade + ~self.is_woman
        return Counts.from_columns(CELLS, cell=cell, bucket=NOW - (40 - self.day) * DAY, **columns)

    def scored(self, harm=0):
        """Grade B has higher scores, which mean less there. Gives the columns, labels and all."""
        tilt = 2 * self.grade + harm * (self.is_woman & (self.day >= 30))
        score = self.random.beta(2 + tilt, 4).round(1)
        label = self.chance(score ** (1 + self.grade)).astype(int)
        return {"score": score, "decision": score >= 0.5, "label": label}

    def without_late_labels(self, columns):
        return self.counts(**columns | {"label": np.where(self.day < 20, columns["label"], -1)})


def test_a_controlled_alert_is_dated_and_explained_like_for_like():
    people = People(women_move_from=17)
    harm = np.where(people.is_woman & (people.day >= 30), 0.6, 1)
    counts = people.counts(decision=people.chance(harm * (0.7 - 0.4 * people.grade)))
    verdict = of_women(counts, **CONTROLLED, min_ratio=0.8)
    assert verdict.status == "breach"
    finding, period = finding_of(verdict), (NOW - 40 * DAY, NOW)
    explanation = explain(verdict.rule, MODEL, HistoryInMemory(counts), finding, period)
    assert (explanation.began, explanation.causes) == (NOW - 10 * DAY, [])
    assert explanation.summary.startswith("Like for like in grade, it began around")


@pytest.mark.parametrize(("harm", "status"), [(0, "ok"), (1, "breach")])
def test_estimated_labels_under_a_control_foresee_the_controlled_verdict(harm, status):
    people = People()
    columns = people.scored(harm)
    foreseen = of_women(people.without_late_labels(columns), **ESTIMATED)
    counted = of_women(people.counts(**columns), **ESTIMATED | {"estimate_labels": None})
    assert foreseen.status == counted.status == status
    assert foreseen.window.difference == pytest.approx(counted.window.difference, abs=0.01)
    assert foreseen.window.unadjusted.difference > foreseen.window.difference + 0.1


def test_a_stratum_that_was_never_learnt_gives_no_ok():
    people = People()
    columns = people.scored()
    people.grade[people.day < 20] = 0
    verdict = of_women(people.without_late_labels(columns), **ESTIMATED)
    assert verdict.status == "unknown"
    assert "each grade is learnt by itself" in verdict.reason


def test_blank_controls_are_counted_among_the_decisions_of_an_estimate():
    people = People()
    columns = people.scored()
    people.grade[people.is_woman & people.chance(0.05)] = GRADES.index(None)
    verdict = of_women(people.without_late_labels(columns), **ESTIMATED)
    assert verdict.status == "unknown"
    assert "since their grade is blank" in verdict.reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"metric": "mean", "of": "price"}, "has no value 'price'"),
        ({"class": ["refer"]}, "has no class 'refer'"),
        ({"metric": "exposure"}, "has no ranks"),
    ],
)
def test_a_rule_that_its_model_has_outgrown_is_refused_and_unknown(keys, words):
    keys |= {"window": "10d", "min_ratio": 0.8}
    with pytest.raises(RefusedError, match=words):
        Measurement.bind(policy(**keys).rules[0], MODEL)
    people = People(size=1000)
    verdict = of_women(people.counts(decision=people.chance(0.5)), **keys)
    assert verdict.status == "unknown"
    assert f"the rule cannot be measured: model m {words}" in verdict.reason
