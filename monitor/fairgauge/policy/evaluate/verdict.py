"""What a rule says of one group, with the estimates behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from fairgauge.base.groups import matches
from fairgauge.counts.statistics import NO_OUTCOMES, Statistics
from fairgauge.measure.intervals import Interval, ratio_interval, sum_interval
from fairgauge.measure.protocol import Z_95, Estimate, Metric
from fairgauge.policy.evaluate.search.searched import Searched
from fairgauge.policy.evaluate.sides import Side, ways_to_fail
from fairgauge.policy.measurement.matched_pairs import PairTally
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.regressed import Regression
from fairgauge.policy.measurement.rollouts import Rollout
from fairgauge.policy.measurement.shortfall import shortfall_growth
from fairgauge.policy.spec.rules import Exemption, Policy, Rule

Status = Literal["ok", "watch", "unknown", "breach"]
STATUSES: tuple[Status, ...] = ("ok", "watch", "unknown", "breach")
"""The statuses in the order in which one outranks another when verdicts combine."""
WORST_FIRST: tuple[Status, ...] = ("breach", "watch", "unknown", "ok")
"""The statuses in the order in which they are listed."""
Compared = Literal["ratio", "difference", "standardized_difference", "change", "value"]
"""The name of the figure that a limit is about."""


def compared_under(rule: Rule, metric: Metric, limit: str | None) -> Compared:
    """The figure that one of a rule's limits is about. `limit` is its key, if the rule has any."""
    if rule.has_baseline:
        return "change"
    if limit == "max_difference":
        return "difference"
    if limit == "max_standardized_difference":
        return "standardized_difference"
    if limit == "min_ratio" or (limit is None and rule.has_reference):
        return "ratio" if metric.has_ratio else "difference"
    return "value"


def allowed_range(
    rule: Rule, compared: Compared, metric: Metric
) -> tuple[float | None, float | None]:
    """The least and the greatest figure that a rule allows; None where it sets no bound."""
    if compared == "value":
        least, most = (None if bound is None else float(bound) for bound in (rule.min, rule.max))
        return least, most
    limit = rule.limits.get("min_ratio" if compared == "ratio" else f"max_{compared}")
    if limit is None:
        return None, None
    if compared == "ratio":
        low, high = float(limit), float(1 / limit)
    else:
        low, high = -float(limit), float(limit)
    if metric.is_distance or rule.limits_shortfall:
        return None, high
    ways = ways_to_fail(rule, metric)
    if len(ways) == 1 and not (rule.is_drift and rule.has_reference):
        return (None, high) if ways == (1,) else (low, None)
    return low, high


def exception_for(rule: Rule, subject: Mapping[str, str], now: float) -> Exemption | None:
    """The rule's exception that covers a segment and group at a time."""
    in_force = (exception for exception in rule.exceptions if now < exception.until)
    return next((exception for exception in in_force if matches(subject, exception.group)), None)


@dataclass(frozen=True, slots=True)
class Reading:
    """A group's estimate over one period. The reference is there only if the two compare."""

    start: int
    end: int
    estimate: Estimate
    outcomes: Statistics = NO_OUTCOMES
    reference: dict[str, str] | None = None
    """Empty for `overall`."""
    reference_estimate: Estimate | None = None
    baseline: "Reading | None" = None
    middle_half: tuple[float, float] | None = None
    unadjusted: "Reading | None" = None
    """Under `control_for` or `--adjust-for`, the same reading without it."""
    estimates: Mapping[str, "Reading"] = field(default_factory=dict)
    """For groups by probability, the same reading under each estimator."""
    effective_size: float | None = None
    """Where rows are not people of a known group: how many of those would say as much."""
    pairs: PairTally | None = None
    """Under `--pair`, how the pairs with the reference went."""
    regression: Regression | None = None
    limits_shortfall: bool = False
    """Whether its `change` is the growth of a shortfall, and not how far the gap has moved."""

    @property
    def pair(self) -> Pair:
        """A group that has no reference is paired with itself."""
        return Pair(self.estimate, self.reference_estimate or self.estimate)

    @property
    def value(self) -> float | None:
        return _value(self.estimate)

    @property
    def reference_value(self) -> float | None:
        return _value(self.reference_estimate) if self.reference_estimate else None

    @property
    def ratio(self) -> float | None:
        """The value over the reference's. None where only that is 0; two zeros are equal."""
        group, reference = self.estimate, self.reference_estimate
        if reference is None or not reference.size or (group.total and not reference.total):
            return None
        if min(group.total, reference.total) < 0:
            return None
        # Whole numbers until the one division, which rounds correctly.
        top, bottom = group.total * reference.size, reference.total * group.size
        return top / bottom if bottom else 1.0

    @property
    def difference(self) -> float | None:
        group, reference = self.estimate, self.reference_estimate
        if reference is None or not (group.size and reference.size):
            return None
        gap = group.total * reference.size - reference.total * group.size
        return float(gap / (group.size * reference.size))

    @property
    def standardized(self) -> "Reading":
        """The reading of a mean, in everyone's standard deviations."""
        group = self.estimate.standardized()
        reference = self.reference_estimate.standardized() if self.reference_estimate else None
        return Reading(self.start, self.end, group, self.outcomes, self.reference, reference)

    @property
    def standardized_difference(self) -> float | None:
        return self.standardized.difference if self.reference_estimate else None

    @property
    def change(self) -> float | None:
        """How far the gap, or else the value, has moved from the baseline."""
        if self.baseline is None:
            return None
        if self.limits_shortfall and self.reference_estimate:
            return float(shortfall_growth(float(self.baseline._level), float(self._level)))
        return float(self._level - self.baseline._level)

    @property
    def _level(self) -> Fraction:
        """The exact gap or, without a reference, the exact value."""
        level = _exact_value(self.estimate)
        return level - _exact_value(self.reference_estimate) if self.reference_estimate else level


def _value(estimate: Estimate) -> float | None:
    return float(estimate.total / estimate.size) if estimate.size else None


def _exact_value(estimate: Estimate) -> Fraction:
    return Fraction(estimate.total) / int(estimate.size)


@dataclass(frozen=True, slots=True)
class Verdict:
    """One group's status under one rule and metric. People are shown its `Finding`."""

    policy: Policy
    rule: Rule
    model: str
    metric: Metric
    segment: dict[str, str]
    by: tuple[str, ...]
    group: dict[str, str]
    status: Status
    reasons: tuple[str, ...]
    """Why it is `unknown`: what its own counts lack, and then each guard that has tripped."""
    window: Reading
    """The whole window, against the rule's reference."""
    shown: Reading
    """The span and reference that carried a breach; otherwise the whole window."""
    limit: str | None = None
    """The key of the limit that was passed, or else of the rule's first."""
    z: float | None = None
    critical_z: float | None = None
    whole_period: bool = False
    """Whether a whole file or a report's period was judged, and not the rule's window."""
    design_effect: float | None = None
    """For a ranking or rescoring: its variances over those of independent rows."""
    assured: bool | None = None
    """For an `ok`: whether the 95% intervals are within the limits too."""
    tied: Sequence[dict[str, str]] = ()
    """The groups that are as large as the reference, if that was picked for being the largest."""
    excepted: bool = False
    """Whether one of the rule's exceptions covers the group at the time of the evaluation."""
    searched: Searched | None = None
    """For the verdicts of a search: how far it went."""
    rollout: Rollout | None = None
    """Under `baseline: previous_version`: what the segment's version is held against."""
    pair: str | None = None
    """The column whose id the rows of a pair share."""
    adjust_for: tuple[str, ...] = ()
    """The columns that a regression has adjusted its figures for."""
    weight: str | None = None
    """The column of the rows' weights, if they have any."""

    @property
    def reason(self) -> str | None:
        return "; ".join(self.reasons) if self.status == "unknown" else None

    @property
    def compared(self) -> Compared:
        """The figure that the limit, and so the interval, is about."""
        return compared_under(self.rule, self.metric, self.limit)

    @property
    def figure(self) -> float | None:
        figure: float | None = getattr(self.shown, self.compared)
        return figure

    @property
    def interval(self) -> Interval | None:
        """The 95% interval of `figure`, taken by itself. None where there is no method."""
        reading, compared, z = self.shown, self.compared, Z_95 * (self.design_effect or 1) ** 0.5
        if compared == "standardized_difference" and reading.reference_estimate:
            reading = reading.standardized
        group, reference = reading.pair
        if compared == "value":
            return sum_interval([(1, group)], z) if group.size else None
        if not (reading.baseline if compared == "change" else reading.reference_estimate):
            return None
        is_among_everyone = (
            reading.reference == {} and self.metric.is_linear and not group.is_correlated
        )
        is_among_everyone &= not self.rule.is_of_search  # The rest does not hold the subgroup.
        is_everyone = is_among_everyone and group.size == reference.size
        is_dependent = reading.reference_estimate is not None and (
            self.metric.of_everyone or reading.reference == self.group
        )
        if is_dependent or is_everyone or self.metric.is_distance:
            return None
        if compared == "ratio":
            return _ratio_interval(reading.pair, is_among_everyone, z)
        weight = Fraction(-1 if reading.reference_estimate else 0)
        gap = Side(compared, Fraction(1), weight, Fraction(0))
        before = reading.baseline.pair if reading.baseline else None

        def from_baseline(baseline: Pair | None) -> Interval:
            terms = gap.independent_terms(reading.pair, baseline, is_among_everyone)
            return sum_interval([(float(weight), estimate) for weight, estimate in terms], z)

        if reading.limits_shortfall and reading.reference_estimate:
            is_above = (reading.difference or (reading.baseline or reading).difference or 0) > 0
            return _shortfall_interval(from_baseline(None), from_baseline(before), is_above)
        return from_baseline(before)


def _shortfall_interval(gap: Interval, moved: Interval, is_above: bool) -> Interval:
    """A shortfall grows by the lesser of how far its side is behind, and how far the gap moved.

    The high end is that of either side, since chance may have decided which is behind.
    """
    upward = min(gap[0], moved[0]), min(gap[1], moved[1])
    downward = min(-gap[1], -moved[1]), min(-gap[0], -moved[0])
    return (upward if is_above else downward)[0], max(upward[1], downward[1])


def _ratio_interval(pair: Pair, is_among_everyone: bool, z: float) -> Interval | None:
    """Against everyone, the group is set against the rest, and that ratio is converted."""
    group, reference = pair
    if min(group.total, reference.total) < 0:
        return None
    if not is_among_everyone:
        return ratio_interval(group, reference, z)
    share = float(group.size / reference.size)
    low, high = (
        1 / (share + (1 - share) / ratio) if ratio else 0.0
        for ratio in ratio_interval(group, reference.without(group), z)
    )
    return low, high
