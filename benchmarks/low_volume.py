"""A small lender, whose 5% group shows its harm only over several windows."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Floats
from kinds import levels
from simulation import BASE_RATE, HOURS_A_YEAR, WARM_UP_HOURS, Episode, Scenario, fairgauge

FIVE_PERCENT = 4
"""The group, as a position in SHARES."""
_DECISIONS_A_MONTH, _HOURS_A_MONTH = 2000, 30 * 24
_RULE = {"min_ratio": 0.8, "window": "30d"}


def _lender(rates: Floats, bucket: str, **keys: object) -> Scenario:
    """It is judged once a `bucket`."""
    an_hour = _DECISIONS_A_MONTH / _HOURS_A_MONTH
    return Scenario(_RULE | keys, rates, model={"bucket": bucket}, decisions_an_hour=an_hour)


def _at_ratio(groups: list[int], ratio: float) -> Floats:
    return levels(groups, ratio * BASE_RATE, BASE_RATE)


def no_harm(bucket: str) -> dict[str, Scenario]:
    one, three = _at_ratio([FIVE_PERCENT], 0.8), _at_ratio([2, 3, FIVE_PERCENT], 0.8)
    return {
        "low volume, the 5% group on the limit": _lender(one, bucket),
        "low volume, three groups on the limit": _lender(three, bucket),
        "the same, a fixed reference": _lender(three, bucket, reference={"group": "00"}),
    }


def _alerts(ratio: float, harm: range, hours: int, seed: int) -> list[Episode]:
    """The 5% group's alerts, if it is at a ratio during some hours and otherwise like the rest."""
    hour = np.arange(-WARM_UP_HOURS, hours)[:, None]
    is_harmed = (harm.start <= hour) & (hour < harm.stop)
    scenario = _lender(np.where(is_harmed, _at_ratio([FIVE_PERCENT], ratio), BASE_RATE), "1d")
    alerts = fairgauge(scenario, scenario.traffic(hours, seed), hours)
    return [alert for alert in alerts if alert.group == FIVE_PERCENT]


def days_to_alert(ratio: float, fair_years: int, trials: int, seed: int) -> Floats:
    """The wait for an alert in each trial, or infinity if it takes over a year.

    The harm begins after the warm-up and `fair_years` more, which dilute the longest spans.
    """
    onset, waits = fair_years * HOURS_A_YEAR, []
    harm = range(onset, onset + HOURS_A_YEAR)
    for trial in range(trials):
        alerts = _alerts(ratio, harm, harm.stop, 1000 * seed + trial)
        waits.append(min((a.start - onset for a in alerts if a.start > onset), default=np.inf))
    return np.array(waits) / 24


def alerts_after_the_fix(trials: int, seed: int) -> Iterator[int]:
    """The alerts that follow a recovery, in each trial that has one.

    The group is at 0.5 for a year, and then like the rest for another.
    """
    fix, end = HOURS_A_YEAR, 2 * HOURS_A_YEAR
    for trial in range(trials):
        alerts = _alerts(0.5, range(fix), end, 1000 * seed + trial)
        if recoveries := [alert.end for alert in alerts if alert.start < fix < alert.end < end]:
            yield sum(alert.start > recoveries[0] for alert in alerts)
