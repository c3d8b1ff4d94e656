"""Score drift allows for the number of scores: short runs of benchmarks/score_drift.py."""

import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from fairgauge.measure.distribution import distance_between
from score_drift import shares


@pytest.mark.parametrize(("size", "most_watched"), [(30, 0.12), (100, 0.03), (300, 0)])
def test_pure_noise_is_seldom_worth_watching_and_an_alert_can_recover(size, most_watched):
    result = shares(size, 0, trials=15, seed=1)
    assert result["watch"] <= most_watched
    assert result["breach"] == result["unknown"] == 0
    assert result["recover"] > 0.3


@pytest.mark.parametrize("size", [30, 100, 300])
def test_a_small_group_that_has_moved_may_be_ok_but_is_never_assured(size):
    result = shares(size, 0.11, trials=15, seed=2)
    assert result["ok"] > 0.5
    assert result["assured"] == 0


@pytest.mark.parametrize(("size", "distance"), [(100, 0.4), (1000, 0.2)])
def test_a_clear_move_is_mostly_a_breach_and_never_ok(size, distance):
    result = shares(size, distance, trials=10, seed=3)
    assert result["breach"] > 0.6
    assert result["ok"] == result["recover"] == 0


@pytest.mark.parametrize("bands", range(2, 11))
def test_the_distance_shrinks_by_the_chi_square_that_chance_passes_once_in_twenty(bands):
    now, before = np.full((2, bands), 400)
    now[:2] += [120, -120]
    statistic = chi2_contingency([now, before], correction=False).statistic
    expected = 120 / now.sum() * np.sqrt(1 - chi2.ppf(0.95, bands - 1) / statistic)
    assert distance_between(now, before).value == pytest.approx(expected, rel=1e-4)
