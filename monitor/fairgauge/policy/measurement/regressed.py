"""The kind of comparison that a regression makes: groups as if they had the same terms."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.rows import CountedRows
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.design import Term
from fairgauge.measure.mean import Mean
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.regression import Fit, PredictedRate
from fairgauge.policy.measurement.by_rows import ByRows, row_numbers, row_slots
from fairgauge.policy.measurement.pairs import Pair, Pairs, Parts
from fairgauge.policy.measurement.refusals import Refusal
from fairgauge.policy.measurement.segment_fit import Lacking, SegmentFit, lacking_terms
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule


class Regression(NamedTuple):
    """What a regression found of a group and its reference."""

    coefficient: float
    """The gap in log odds for a rate, and in the value's own units for a mean."""
    standard_error: float
    odds_ratio: float | None
    rows: int
    """How many were fitted and averaged over, of all groups."""
    with_splines: tuple[float, float] | None
    """The group's figure and the reference's in the second fit, if that found an answer."""
    among_group: tuple[float, float]
    """The two figures of the first fit, averaged over only the group's own people."""
    among_reference: tuple[float, float]


class Segment(NamedTuple):
    """A segment's regression, and the rows that it is without."""

    fitted: SegmentFit
    lacking: Lacking
    lacking_rarer: Lacking
    """The same among the rows with a rate's rarer outcome, of which a few can be a large share."""


class RegressedPairs(Pairs):
    """The comparison of `--adjust-for`: each group's predictions, averaged over everyone.

    An audit has one time and one period, so a table's row is a segment.
    """

    is_adjusted = True

    def __init__(self, whole: Estimate, terms: Sequence[str], segments: Sequence[Segment]) -> None:
        self._whole, self.terms, self.segments = whole, tuple(terms), segments
        self.fits = [segment.fitted for segment in segments]
        everyone = whole[:, 0, -1]
        self._is_rate = not isinstance(everyone, Mean)
        self._sd = everyone.sd if isinstance(everyone, Mean) else np.zeros(len(segments))

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        row, _, group, other = np.broadcast_arrays(row, period, group, other)
        return self._pair(row, group, other, lambda fit, _: fit.averages)

    def with_splines(self, row: Ints, group: Ints, other: Ints) -> Pair:
        """The figures of the second fit, which are NaN where it found none."""
        return self._pair(row, group, other, lambda fit, _: fit.with_splines)

    def among_group(self, row: Ints, group: Ints, other: Ints) -> Pair:
        """The figures of the first fit, averaged over only the group's own people."""
        return self._pair(row, group, other, lambda fit, level: fit.among[:, level])

    def _pair(
        self, row: Ints, group: Ints, other: Ints, figures: Callable[[Fit, int], Floats]
    ) -> Pair:
        """`figures` has every level's, given the group's level. The errors are the first fit's."""
        values, sizes = np.zeros((2, 2, *row.shape))
        noise = np.zeros((2, *row.shape, 2))
        for place in np.ndindex(row.shape):
            segment, both = self.fits[row[place]], (slice(None), *place)
            if segment.fit and (levels := segment.levels(group.item(place), other.item(place))):
                averages = figures(segment.fit, levels[0])
                values[both], noise[both] = averages[[*levels]], segment.fit.noise(*levels)
                sizes[both] = segment.sizes[[*levels]]
        kind = PredictedRate if self._is_rate else Correlated
        sides = (kind.of(values[n], sizes[n], noise[n], 0, sizes[n], self._sd[row]) for n in (0, 1))
        return Pair(*sides)

    def parts(self, group: int, other: int) -> Parts:
        raise NotImplementedError("only alerts are explained, and regressions are only audited")

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        row, _, group, other = np.broadcast_arrays(row, period, group, other)
        places = zip(row.flat, group.flat, other.flat, strict=True)
        obstacles = [self.fits[segment].obstacle(*both) for segment, *both in places]
        return np.array([obstacle is None for obstacle in obstacles], bool).reshape(row.shape)

    def standings(self, period: int) -> Estimate:
        row, column = np.indices(self._whole.size[:, 0].shape)
        return self.pair(row, np.array(period), column, column).group

    @property
    def widespread(self) -> Bools:
        """The groups that can be compared with the largest one."""
        sizes = self._whole.size[:, 0]
        row, column = np.indices(sizes.shape)
        largest = np.array([fit.largest for fit in self.fits], np.int64)[row]
        return self.share_enough(row, 0, largest, column)

    def regression(self, row: int, group: int, other: int) -> Regression | None:
        segment = self.fits[row]
        if segment.fit is None or not (levels := segment.levels(group, other)):
            return None
        coefficient, error = segment.fit.contrast(*levels)
        first, second = segment.fit.with_splines[[*levels]].tolist()
        among_group, among_reference = segment.fit.among[np.ix_(levels, levels)].T.tolist()
        return Regression(
            coefficient,
            error,
            math.exp(coefficient) if self._is_rate else None,
            int(segment.sizes.sum()),
            None if math.isnan(first) else (first, second),
            tuple(among_group),
            tuple(among_reference),
        )


@dataclass(frozen=True)
class WithTerms(ByRows):
    """The rows of `--adjust-for`, as a measurement is given them."""

    rows: CountedRows
    terms: Sequence[Term]
    has_terms: Bools
    """Whether each row has every term."""
    _fits: dict[Hashable, list[Segment]] = field(default_factory=dict, init=False)
    """Rules that differ only in their limits or their reference share these."""

    def concerns(self, rule: Rule) -> bool:
        return not any(regression_refusals(rule))

    def refusals(self, rule: Rule) -> Iterator[Refusal]:
        return regression_refusals(rule)

    def pairs(self, rule: Rule, whole: Estimate, table: CountTable, metric: Metric) -> Pairs:
        key = metric, table.by, rule.each, repr(rule.where), rule.min_group_size
        if key not in self._fits:
            self._fits[key] = [*self._fit_segments(rule, table, metric)]
        return RegressedPairs(whole, [term.name for term in self.terms], self._fits[key])

    def _fit_segments(self, rule: Rule, table: CountTable, metric: Metric) -> Iterator[Segment]:
        columns, width = self.rows.columns, len(table.groups) + 1
        outcome = row_numbers(columns, metric)
        slot = row_slots(self.rows.cells, rule, table)[columns.cell]
        rows = np.flatnonzero(np.isfinite(outcome))
        rows = rows[np.argsort(slot[rows], kind="stable")]
        rows = rows.repeat(columns.n[rows])
        starts = slot[rows].searchsorted(np.arange(len(table.segments) + 1) * width)
        for of_segment in np.split(rows, starts)[1:-1]:
            column, numbers = slot[of_segment] % width, outcome[of_segment]
            has_terms = self.has_terms[of_segment]
            terms = [term.of_rows(of_segment[has_terms]) for term in self.terms]
            is_rarer = np.zeros(len(numbers), bool)
            if not metric.is_mean:
                is_rarer = numbers == (2 * numbers.sum() < len(numbers))
            yield Segment(
                SegmentFit(
                    column[has_terms], numbers[has_terms], terms, metric, rule.min_group_size
                ),
                lacking_terms(column, has_terms, width),
                lacking_terms(column[is_rarer], has_terms[is_rarer], width),
            )


def regression_refusals(rule: Rule) -> Iterator[Refusal]:
    """Why a rule cannot be adjusted by a regression."""
    metric = METRICS["positive"][rule.metrics[0]]
    if metric.of_everyone or not metric.is_linear:
        yield Refusal("metric", f"{rule.metric} is of a whole group, and one row has none")
    if not rule.needs_reference or rule.limits.keys() & {"min", "max"}:
        yield Refusal("by", "a bound on a group's own figure compares it with nobody")
    if rule.reference == "overall":
        yield Refusal("reference", "a regression compares two groups, and everyone is not another")
    if rule.estimate_labels:
        yield Refusal("estimate_labels", "a regression needs each row's own outcome")
    if rule.control_for:
        yield Refusal("control_for", "it has a `control_for` of its own")
