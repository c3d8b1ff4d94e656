"""A verdict as people and programs are told it: who, how far past which limit, and how grave.

Everything after the evaluator works on findings. `describing.py` makes one from a verdict, and
`records.py` turns it into JSON and back.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from fairgauge.base.times import Period
from fairgauge.config.service import Severity
from fairgauge.measure.metrics import METRICS, title
from fairgauge.policy.evaluate import sentences
from fairgauge.policy.evaluate.search.searched import Searched
from fairgauge.policy.evaluate.verdict import WORST_FIRST, Compared, Status
from fairgauge.policy.measurement.matched_pairs import PairTally
from fairgauge.policy.measurement.regressed import Regression
from fairgauge.policy.measurement.rollouts import Rollout

Group = dict[str, str]
"""A value for each of some attributes. `{}` is everyone."""
Range = tuple[float | None, float | None]
"""The low end and the high end. None is an open end."""


class MetricKey(NamedTuple):
    """What tells one metric from another. Titles are only for people to read."""

    name: str
    of: str | None = None
    classes: tuple[str, ...] = ()


class WorseOff(NamedTuple):
    """The side that a gap is against: the finding's group, or its reference."""

    group: Group
    than: Group
    ratio: float | None
    """The worse-off side's figure over the other's."""
    size: int
    people: int | None
    """For a rate: how many of its people would fare better at the other's rate."""


class Alternative(NamedTuple):
    """The same comparison, measured another way: without the control, or by another estimator."""

    value: float | None
    reference_value: float | None
    ratio: float | None
    difference: float | None = None
    standardized_difference: float | None = None
    change: float | None = None

    def figure(self, compared: Compared) -> float | None:
        figure: float | None = getattr(self, compared)
        return figure


class InDoubt(NamedTuple):
    """The figure whose 95% interval reaches past its limit, where that is not the one shown."""

    compared: Compared
    interval: Range


class Shortfall(NamedTuple):
    """How far one side of a pair is behind the other, or 0, under two models or versions."""

    group: Group
    before: float
    """Under the champion, or the previous version."""
    after: float


class Phrasing(NamedTuple):
    """What people are told beyond the published figures. A stored record holds none of it."""

    unit: str = "decisions"
    """What `size` counts."""
    value_unit: str | None = None
    """What a mean is measured in."""
    verb: str | None = None
    """For a rate that has one, such as "was selected"."""
    where: Mapping[str, tuple[str, ...]] = {}
    """The rule's `where`."""
    is_recent: bool = False
    """Whether the period ends at the present."""
    has_fixed_baseline: bool = False
    reasons: tuple[str, ...] = ()
    """The separate reasons that the verdict's `reason` joins."""
    tied: tuple[Group, ...] = ()
    """The groups that are as large as a reference that was picked for being the largest."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """A group's figures over one period, beside its reference's if the two compare."""

    period: Period | None
    """None for a whole file."""
    value: float | None
    count: int | None
    """The numerator, where the value is a count of people over `size`."""
    size: int
    counts: dict[str, int]
    """The group's decisions by outcome. `size` is all of them."""
    reference: Group | None
    reference_value: float | None
    reference_count: int | None
    reference_size: int | None
    ratio: float | None
    difference: float | None
    middle_half: tuple[float, float] | None = None
    """For a distribution of scores: its quartiles."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding(Figures):
    """What one rule found of one group. docs/interface.md explains the fields, as JSON keys."""

    policy: str
    version: str
    rule: str
    model: str
    segment: Group
    by: tuple[str, ...]
    group: Group
    metric: str
    of: str | None = None
    classes: tuple[str, ...] = ()

    status: Status
    reason: str | None
    severity: Severity = "warning"
    excepted: bool = False
    assured: bool | None = None
    in_doubt: InDoubt | None = None

    limits: dict[str, float]
    limit: str | None
    """The key in `limits` of the one that was passed, or else of the first."""
    compared: Compared
    allowed: Range
    interval: Range | None
    standardized_difference: float | None = None
    change: float | None
    baseline: Figures | None
    evidence: str
    z: float | None
    critical_z: float | None
    window: int | None
    """In seconds. None where a whole file or a report's period is judged."""

    direction_known: bool = True
    higher: Group | None = None
    worse_off: WorseOff | None = None

    control_for: tuple[str, ...] = ()
    adjust_for: tuple[str, ...] = ()
    regression: Regression | None = None
    unadjusted: Alternative | None = None
    explained_by_control: Compared | None = None
    """The figure that is past its limit without the control, of a finding that is `ok` with it."""
    estimated: bool = False
    """Whether the labels are estimated from scores. See also `is_estimate`."""
    estimator: str | None = None
    """Set for groups by probability."""
    estimates: Mapping[str, Alternative] = field(default_factory=dict)
    design_effect: float | None = None
    effective_size: float | None = None
    found: bool = False
    """Whether a search found its group. Its reference, `{}`, is then the rest of its segment."""
    search: Searched | None = None
    weight: str | None = None
    """The column by which its figures are weighted. Its sizes and counts are of rows."""
    pair: str | None = None
    """The column whose id the rows of a pair share."""
    pairs: PairTally | None = None
    higher_is_worse: bool = False
    """Whether a pair in which the group is higher is against it. False while that is not known."""
    champion: str | None = None
    shortfall: Shortfall | None = None
    rollout: Rollout | None = None
    """Under `baseline: previous_version`: what the version in `segment` is held against."""

    phrasing: Phrasing = field(default_factory=Phrasing, compare=False)
    stored_summary: str | None = field(default=None, compare=False)
    """What was said at the time, if it was read from a record."""

    @property
    def summary(self) -> str:
        """The finding in full, with its limit."""
        return self.stored_summary or sentences.summary(self)

    @property
    def metric_key(self) -> MetricKey:
        return MetricKey(self.metric, self.of, self.classes)

    @property
    def metric_title(self) -> str:
        name = self.metric
        if name == "favourable_rate" and not self.direction_known:
            name = "selection_rate"
        words = title(name, self.of, self.classes, self.estimated)
        return f"weighted {words}" if self.weight else words

    @property
    def is_mean(self) -> bool:
        return METRICS["positive"][self.metric].is_mean

    @property
    def is_distance(self) -> bool:
        return METRICS["positive"][self.metric].is_distance

    @property
    def controls(self) -> tuple[str, ...]:
        """What its figures are like for like in, whether by strata or by a regression."""
        return self.control_for or self.adjust_for

    @property
    def is_estimate(self) -> bool:
        """Whether its labels or its groups are estimated, which must be said wherever it shows."""
        return self.estimated or self.estimator is not None

    @property
    def figures(self) -> Figures:
        """The finding's figures alone, to serve as another finding's `baseline`."""
        return Figures(**{figure.name: getattr(self, figure.name) for figure in fields(Figures)})

    @property
    def figure(self) -> float | None:
        """The figure that the limit is about."""
        figure: float | None = getattr(self, self.compared)
        return figure

    @property
    def own_change(self) -> float | None:
        """How far the group's own value has moved from the baseline, whatever its reference did."""
        if self.baseline is None or self.baseline.value is None or self.value is None:
            return None
        return self.value - self.baseline.value

    @property
    def held_against(self) -> str | None:
        """The model or version whose figures are its baseline."""
        return self.rollout.previous_version if self.rollout else self.champion

    @property
    def span(self) -> int | None:
        """The seconds that the figures cover: the window, or the span that carried a breach."""
        if self.window is None or self.period is None:
            return None
        return self.period[1] - self.period[0]

    @property
    def has_long_span(self) -> bool:
        """Whether it is a breach that took more than the window to show."""
        return self.status == "breach" and (self.span or 0) > (self.window or 0)

    @property
    def is_own_reference(self) -> bool:
        return bool(self.group) and self.reference == self.group

    @property
    def is_of_whole_search(self) -> bool:
        """Whether it is a search's own verdict, which has no subgroup."""
        return self.search is not None and not self.found

    @property
    def is_check(self) -> bool:
        """Whether people should count it: it has a limit that it could have failed.

        A reference always passes against itself. If it is `unknown`, that is still news.
        """
        if self.status == "ok" and self.is_own_reference:
            return has_bounds(self.limits)
        return bool(self.limits)

    @property
    def is_outside(self) -> bool:
        """Whether it is past its limit, beyond chance or not."""
        return self.status in ("breach", "watch")

    @property
    def is_favoured(self) -> bool:
        """Whether it is past its limit because its reference is the one that is worse off."""
        return self.is_outside and self.worse_off is not None and self.worse_off.group != self.group

    @property
    def is_unsure(self) -> bool:
        """Whether it is a check that passes, but with a 95% interval that reaches past a limit."""
        return self.assured is False and self.is_check

    @property
    def past_limit(self) -> float:
        """How far its figure is past the limit, as a share of the limit. Negative inside it."""
        if self.status == "unknown":
            return -math.inf
        return share_past_limit(self.figure, self.compared, self.allowed)


def has_bounds(limits: Container[str]) -> bool:
    """Whether some of a rule's limits are on a group's own value, and need no reference."""
    return "min" in limits or "max" in limits


# A limit of 0 has no shares. Dividing by this instead keeps the figures past it in order.
_LEAST_LIMIT = 1e-12


def share_past_limit(figure: float | None, compared: Compared, allowed: Range) -> float:
    """How far a judged figure is past the nearer end of its range, as a share of that end.

    A ratio above 1 is taken from the other side, so that 0.2 and 5 are equally far from 0.8 and
    1.25. Only a ratio can be None, where the reference's value is 0.

    >>> share_past_limit(17, "difference", (-10, 10))
    0.7
    >>> round(share_past_limit(0.2, "ratio", (0.8, 1.25)), 2)
    0.75
    """
    low, high = allowed
    if figure is None:
        figure = math.inf
    below = above = -math.inf
    if low is not None:
        below = (low - figure) / max(abs(low), _LEAST_LIMIT)
    if high is not None:
        scale = figure if compared == "ratio" else abs(high)
        above = 1.0 if math.isinf(figure) else (figure - high) / max(scale, _LEAST_LIMIT)
    return max(below, above)


def count_checks(findings: Iterable[Finding]) -> dict[Status, int]:
    """How many checks have each status, worst first."""
    counts = Counter(finding.status for finding in findings if finding.is_check)
    return {status: counts[status] for status in WORST_FIRST}
