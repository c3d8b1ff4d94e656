"""A metric that is no share of anything needs one module and one entry in the table."""

from dataclasses import dataclass

import numpy as np
import pytest

from fairgauge.counts.families import Source
from fairgauge.counts.score_bins import bin_edges
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Z_95, Estimate, Metric
from fairgauge.notify.gauges import assessment_samples
from fairgauge.policy.alerts.lifecycle import advance
from support.project import NOW
from support.verdicts import assessments, judge, row, statuses


@dataclass(frozen=True)
class Mean(Estimate):
    squares: np.ndarray

    @property
    def variance(self):
        size = np.maximum(self.size, 1)
        return np.maximum(self.squares / size - self.value**2, 1e-12) / size

    def bounds(self, z=Z_95):
        return self.value - z * self.variance**0.5, self.value + z * self.variance**0.5

    @staticmethod
    def z_score(terms, bound):
        excess = sum(weight * mean.value for weight, mean in terms) - bound
        return excess / sum(weight**2 * mean.variance for weight, mean in terms) ** 0.5


class MeanScore(Metric):
    reads = Source("scores", ("n",))

    def estimate(self, own, everyone):
        scores = np.array([bin_edges(bin_)[0] for bin_, _ in own.names])
        return Mean(own.values @ scores, own.total(), own.values @ scores**2)


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    for table in METRICS.values():
        monkeypatch.setitem(table, "mean_score", MeanScore("mean_score", "mean score", "scores"))


RULE = {"metric": "mean_score", "evidence": "significant"}


def people(sex, mean, size, **more):
    """Half score 2 above the mean and half 2 below it, so the standard deviation is 2."""
    return row(0, size, sex=sex, scores={mean - 2: size // 2, mean + 2: size // 2}, **more)


def test_it_gets_a_verdict_with_its_own_test_and_interval():
    found = judge(RULE | {"max_difference": 0.5}, people("F", 4, 400), people("M", 6, 400))
    verdict, error = found["F"], (4 / 400 + 4 / 400) ** 0.5
    assert (verdict["status"], found["M"]["status"]) == ("breach", "ok")
    assert (verdict["value"], verdict["reference_value"], verdict["count"]) == (4, 6, None)
    assert verdict["z"] == pytest.approx((2 - 0.5) / error)
    assert verdict["interval"] == pytest.approx([-2 - Z_95 * error, -2 + Z_95 * error])
    assert verdict["summary"].startswith(
        "The mean score of the F group (sex) was 2.00 below that of the M group in the last 7 days "
        "(4.000 against 6.000, from 400 and 400 scores)"
    )


@pytest.mark.parametrize("reference", ["best", "largest", "overall"])
def test_few_people_give_a_watch_and_too_few_an_unknown(reference):
    rule = RULE | {"min_ratio": 0.9, "reference": reference}
    for size, status in ((20, "unknown"), (30, "watch"), (3000, "breach")):
        assert statuses(rule, people("F", 5, size), people("M", 7, size + 2))["F"] == status


def test_it_drifts_alerts_and_has_gauges():
    rule = RULE | {"baseline": "10d", "max_change": 0.5, "direction": "adverse"}
    before = [people(sex, 6, 400, hours_ago=300) for sex in "FM"]
    found = assessments(rule, *before, people("F", 4, 400), people("M", 6, 400))
    (alert,) = advance({}, found, np.array([NOW]), live=True)
    assert (alert.state, alert.key.named_group) == ("firing", {"sex": "F"})
    gauges = {name: value for name, labels, value in assessment_samples(*found) if "F" in labels}
    assert (gauges["group_rate"], gauges["drift_change"]) == (4, -2)
