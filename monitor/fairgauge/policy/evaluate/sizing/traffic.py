"""A stretch of a model's recent decisions, and how much of it a window of any length would hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.times import DAY, Period
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, periods
from fairgauge.policy.spec.rules import Rule

UNDIVIDED: dict[str, tuple[str, ...]] = {"by": (), "each": (), "control_for": ()}
"""The keys with which a rule reads all of its decisions together."""
_WEEK = 7 * DAY
_WINDOWS_READ = 4
_SHORTEST_READ, _LONGEST_READ = 13 * _WEEK, 52 * _WEEK
_MOST_BUCKETS = 10_080
"""A week of minutes, or over a year of hours."""
_STRAY_SHARE = 0.005
"""A test or a wrong clock may leave a few decisions long before a model's real start."""
LONGEST_WEEKEND = 4 * DAY
_LEAST_OUTAGE_SHARE = 0.05
"""A pause of a smaller share of the traffic's length hardly changes an average window."""
_LEAST_MISSED = 20
"""A pause in which fewer decisions were to be expected may be chance."""
_QUIET_SHARE = 0.1
"""The share of windows that are quieter than a quiet one."""


def window_end(rule: Rule, model: Model, now: float) -> int:
    return periods(rule, model, np.array([now])).ends.item(0, 0)


def period_to_read(rule: Rule, model: Model, extent: Period, now: float) -> Period:
    """The recent period that shows a rule's traffic. It is empty if no decision is old enough.

    `extent` holds all the model's decisions. The period ends with them, or with the rule's window.
    """
    judged = rule.window + rule.rolling_baseline
    length = min(
        max(_WINDOWS_READ * judged, _SHORTEST_READ),
        _LONGEST_READ,
        max(judged, _MOST_BUCKETS * model.bucket),
    )
    end = min(extent[1], window_end(rule, model, now))
    return max(extent[0], end - max(length // model.bucket, 1) * model.bucket), end


def step_to_read(rule: Rule, model: Model, period: Period) -> int:
    """The finest time that the sums must tell apart. A long window hardly feels a day's error."""
    is_long = period[1] - period[0] > _SHORTEST_READ and shortest_period(rule) >= 3 * _WEEK
    if is_long and not model.rescored_every and DAY % model.bucket == 0:
        return DAY
    return model.bucket


def _first_after_outages(buckets: Ints, decisions: Ints, bucket: int) -> int:
    """The index of the first of some filled buckets that follows their last outage, or 0.

    An outage is a long pause that is over twice any other, and so is no part of the rhythm.
    """
    first = 0
    while len(pauses := np.diff(buckets[first:]) - bucket):
        longest, length = int(pauses.argmax()), buckets[-1] + bucket - buckets[first]
        others = np.delete(pauses, longest).max(initial=0)
        pause = pauses[longest]
        is_long = pause > max(2 * others, LONGEST_WEEKEND, _LEAST_OUTAGE_SHARE * length)
        if not is_long or decisions[first:].sum() * pause / (length - pause) < _LEAST_MISSED:
            break
        first += longest + 1
    return first


def shortest_period(rule: Rule) -> int:
    """The length of the window, or of a rolling baseline that is shorter."""
    return min(rule.window, rule.rolling_baseline or rule.window)


@dataclass(frozen=True)
class Traffic:
    """The decisions that a rule reads in some period. The future is taken to repeat them."""

    model: Model
    period: Period
    """From the first bucket that holds any, to the end of the last."""
    by_bucket: Ints
    """The decisions in each bucket, followed by the usual pause until the next that has any."""
    outage: Period | None = None
    """A time without decisions right before the period. What came before it is left out."""

    @classmethod
    def of(cls, measurement: Measurement, counts: Counts, period: Period) -> Self | None:
        """The traffic in a period, or None if the rule reads no decision there."""
        model, everyone = measurement.model, measurement.changed(**UNDIVIDED)
        buckets = np.arange(*period, model.bucket)
        decisions = everyone.figures(counts, (), buckets, buckets + model.bucket).people.sum(axis=1)
        kept = decisions > 0
        if not kept.any():
            return None
        buckets, decisions = buckets[kept], decisions[kept]
        first = np.argmax(decisions.cumsum() > _STRAY_SHARE * decisions.sum())
        buckets, decisions = buckets[first:], decisions[first:]
        outage = None
        if resumed := _first_after_outages(buckets, decisions, model.bucket):
            outage = int(buckets[resumed - 1]) + model.bucket, int(buckets[resumed])
            buckets, decisions = buckets[resumed:], decisions[resumed:]
        places = (buckets - buckets[0]) // model.bucket
        # Three monthly files lie within two months, and are the traffic of three.
        pause = int(np.median(np.diff(places))) if len(places) > 1 else 1
        by_bucket = np.zeros(places[-1] + pause, np.int64)
        by_bucket[places] = decisions
        return cls(model, (int(buckets[0]), int(buckets[-1]) + model.bucket), by_bucket, outage)

    @property
    def length(self) -> int:
        return self.period[1] - self.period[0]

    @property
    def longest_pause(self) -> int:
        """The longest time without a decision in the period."""
        return int(np.diff(np.flatnonzero(self.by_bucket)).max(initial=1) - 1) * self.model.bucket

    def latest(self, window: int, delay: int) -> Periods:
        """The window that ends with the traffic, cut to the traffic's length."""
        end, length = np.array([[self.period[1]]]), min(window, self.length)
        return Periods(end - length, end, [length], end[0] - length, delay=delay)

    def usual_share(self, window: int) -> float:
        """The size of an average window, as a multiple of the whole period's."""
        return float(self._shares(window).mean())

    def busiest_share(self, window: int) -> float:
        """The same for the busiest window."""
        return float(self._shares(window).max())

    def quiet_share(self, window: int) -> float:
        """The same for a quiet window, whose last bucket has only just begun to fill."""
        filled = max(window - self.model.bucket, self.model.bucket)
        return float(np.quantile(self._shares(filled), _QUIET_SHARE))

    def _shares(self, window: int) -> Floats:
        """The size of a window that starts at each bucket, as a multiple of the whole period's."""
        buckets = len(self.by_bucket)
        repetitions, rest = divmod(self._buckets_of_new_people(window), buckets)
        running = np.append(0, np.tile(self.by_bucket, 2).cumsum()) / self.by_bucket.sum()
        shares = repetitions + running[rest : rest + buckets] - running[:buckets]
        rounds = buckets / self._buckets_of_new_people(buckets * self.model.bucket)
        return np.asarray(shares * rounds)

    def _buckets_of_new_people(self, length: int) -> int:
        """A length in buckets, cut where a model starts to judge the same people again."""
        return -(-min(length, self.model.rescored_every or length) // self.model.bucket)
