"""What a rule says of one group, with the counts behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from fairgauge.counts.statistics import NO_OUTCOMES, Statistics
from fairgauge.measure.intervals import Interval, ratio_interval, sum_interval
from fairgauge.measure.protocol import Z_95, Estimate, Metric
from fairgauge.policy.evaluate.sides import Side
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.spec.rules import Policy, Rule

Status = Literal["ok", "watch", "unknown", "breach"]
STATUSES: tuple[Status, ...] = ("ok", "watch", "unknown", "breach")
"""In the order in which one outranks another when verdicts combine."""
WORST_FIRST: tuple[Status, ...] = ("breach", "watch", "unknown", "ok")
"""The order in which they are listed."""
Compared = Literal["ratio", "difference", "standardized_difference", "change", "value"]


@dataclass(frozen=True, slots=True)
class Reading:
    """A group's figures over one period. The reference is there only if the two compare."""

    start: int
    end: int
    own: Estimate
    outcomes: Statistics = NO_OUTCOMES
    reference: dict[str, str] | None = None
    """Empty for `overall`."""
    other: Estimate | None = None
    baseline: "Reading | None" = None
    middle_half: tuple[float, float] | None = None
    unadjusted: "Reading | None" = None
    """Under `control_for`, the same without it."""
    estimates: Mapping[str, "Reading"] = field(default_factory=dict)
    """For groups by probability, the same under each estimator."""
    effective_size: float | None = None
    """Where rows are not people of a known group: how many of those would say as much."""

    @property
    def value(self) -> float | None:
        return float(self.own.total / self.own.size) if self.own.size else None

    @property
    def ratio(self) -> float | None:
        """None when the reference's value is 0 and the group's is not; two zeros are equal."""
        if self.other is None or not self.other.size or (self.own.total and not self.other.total):
            return None
        if min(self.own.total, self.other.total) < 0:
            return None
        # Whole numbers until the one division, which rounds correctly.
        own, other = self.own.total * self.other.size, self.other.total * self.own.size
        return own / other if other else 1.0

    @property
    def difference(self) -> float | None:
        if self.other is None or not (self.own.size and self.other.size):
            return None
        own, other = self.own.total * self.other.size, self.other.total * self.own.size
        return float((own - other) / (self.own.size * self.other.size))

    @property
    def standardized(self) -> "Reading":
        own, other = (each and each.standardized() for each in (self.own, self.other))
        assert own is not None
        return Reading(self.start, self.end, own, self.outcomes, self.reference, other)

    @property
    def standardized_difference(self) -> float | None:
        return self.standardized.difference if self.other else None

    @property
    def change(self) -> float | None:
        """How far the gap, or else the value, has moved from the baseline."""
        return None if self.baseline is None else float(self._level - self.baseline._level)

    @property
    def _level(self) -> Fraction:
        own, other = (Fraction(e.total) / int(e.size) if e else 0 for e in (self.own, self.other))
        return Fraction(own - other)

    @property
    def pair(self) -> Pair:
        return Pair(self.own, self.other or self.own)


@dataclass(frozen=True, slots=True)
class Verdict:
    policy: Policy
    rule: Rule
    model: str
    metric: Metric
    segment: dict[str, str]
    by: tuple[str, ...]
    group: dict[str, str]
    status: Status
    reason: str | None
    window: Reading
    """The whole window, against the rule's reference."""
    shown: Reading
    """The span and reference that carried a breach; otherwise the whole window."""
    limit: str | None = None
    """The key of the limit that was passed, or else of the rule's first."""
    z: float | None = None
    critical_z: float | None = None
    whole_period: bool = False
    """It is of a whole file or a report's period, not of the rule's window."""
    design_effect: float | None = None
    """For a ranking or rescoring: its variances over those of independent rows."""
    assured: bool | None = None
    """For an `ok`: whether the 95% intervals are within the limits too."""
    tied: Sequence[dict[str, str]] = ()
    """The groups that are as large as the reference, if that was picked for being the largest."""

    @property
    def compared(self) -> Compared:
        """The figure that the limit, and so the interval, is about."""
        if self.rule.is_drift:
            return "change"
        if self.limit == "max_difference":
            return "difference"
        if self.limit == "max_standardized_difference":
            return "standardized_difference"
        if self.limit == "min_ratio" or (self.limit is None and self.rule.has_reference):
            return "ratio" if self.metric.has_ratio else "difference"
        return "value"

    @property
    def figure(self) -> float | None:
        figure: float | None = getattr(self.shown, self.compared)
        return figure

    @property
    def interval(self) -> Interval | None:
        """95% for `figure`, taken by itself. None where there is no method."""
        reading, compared, z = self.shown, self.compared, Z_95 * (self.design_effect or 1) ** 0.5
        if compared == "standardized_difference" and reading.other:
            reading = reading.standardized
        own, other = reading.pair
        if compared == "value":
            return sum_interval([(1, own)], z) if own.size else None
        if not (reading.baseline if compared == "change" else reading.other):
            return None
        overall = reading.reference == {} and self.metric.is_linear and not own.is_correlated
        dependent = reading.other and (self.metric.of_everyone or reading.reference == self.group)
        if dependent or self.metric.is_distance or (overall and own.size == other.size):
            return None
        if compared != "ratio":
            gap = Side(compared, Fraction(1), Fraction(-1 if reading.other else 0), Fraction(0))
            before = reading.baseline.pair if reading.baseline else None
            terms = gap.independent_terms(reading.pair, before, overall)
            return sum_interval([(float(weight), estimate) for weight, estimate in terms], z)
        if min(own.total, other.total) < 0:
            return None
        if not overall:
            return ratio_interval(own, other, z)
        share = float(own.size / other.size)
        low, high = (
            1 / (share + (1 - share) / ratio) if ratio else 0.0
            for ratio in ratio_interval(own, other.without(own), z)
        )
        return low, high
