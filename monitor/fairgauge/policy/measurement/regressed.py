"""The kind of comparison that a regression makes: groups as if they had the same terms."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.counts.rows import CountedRows
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.design import Term
from fairgauge.measure.mean import Mean
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.regression import PredictedRate
from fairgauge.policy.measurement.by_rows import ByRows, row_numbers, row_slots
from fairgauge.policy.measurement.pairs import Pair, Pairs, Parts
from fairgauge.policy.measurement.refusals import Refusal
from fairgauge.policy.measurement.segment_fit import SegmentFit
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


class RegressedPairs(Pairs):
    """The comparison of `--adjust-for`: each group's predictions, averaged over everyone.

    An audit has one time and one period, so a table's row is a segment.
    """

    is_adjusted = True

    def __init__(self, whole: Estimate, terms: Sequence[str], fits: Sequence[SegmentFit]) -> None:
        self._whole, self.terms, self.fits = whole, tuple(terms), fits
        everyone = whole[:, 0, -1]
        self._is_rate = not isinstance(everyone, Mean)
        self._sd = everyone.sd if isinstance(everyone, Mean) else np.zeros(len(fits))

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        row, _, group, other = np.broadcast_arrays(row, period, group, other)
        return self._pair(row, group, other, with_splines=False)

    def with_splines(self, row: Ints, group: Ints, other: Ints) -> Pair:
        """The figures of the second fit, which are NaN where it found none."""
        return self._pair(row, group, other, with_splines=True)

    def _pair(self, row: Ints, group: Ints, other: Ints, with_splines: bool) -> Pair:
        values, sizes = np.zeros((2, 2, *row.shape))
        noise = np.zeros((2, *row.shape, 2))
        for place in np.ndindex(row.shape):
            segment, both = self.fits[row[place]], (slice(None), *place)
            if segment.fit and (levels := segment.levels(group[place], other[place])):
                averages = segment.fit.with_splines if with_splines else segment.fit.averages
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
        return self._pair(row, column, column, with_splines=False).group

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
        return Regression(
            coefficient,
            error,
            math.exp(coefficient) if self._is_rate else None,
            int(segment.sizes.sum()),
            None if math.isnan(first) else (first, second),
        )


@dataclass(frozen=True)
class WithTerms(ByRows):
    """The rows of `--adjust-for`, as a measurement is given them."""

    rows: CountedRows
    terms: Sequence[Term]
    _fits: dict[Hashable, list[SegmentFit]] = field(default_factory=dict, init=False)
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

    def _fit_segments(self, rule: Rule, table: CountTable, metric: Metric) -> Iterator[SegmentFit]:
        columns, width = self.rows.columns, len(table.groups) + 1
        outcome = row_numbers(columns, metric)
        slot = row_slots(self.rows.cells, rule, table)[columns.cell]
        rows = np.flatnonzero(np.isfinite(outcome))
        rows = rows[np.argsort(slot[rows], kind="stable")]
        rows = rows.repeat(columns.n[rows])
        starts = slot[rows].searchsorted(np.arange(len(table.segments) + 1) * width)
        for of_segment in np.split(rows, starts)[1:-1]:
            terms = [term.of_rows(of_segment) for term in self.terms]
            column = slot[of_segment] % width
            yield SegmentFit(column, outcome[of_segment], terms, metric, rule.min_group_size)


def regression_refusals(rule: Rule) -> Iterator[Refusal]:
    """Why a rule cannot be adjusted by a regression."""
    metric = METRICS["positive"][rule.metrics[0]]
    if metric.of_everyone or not metric.is_linear:
        yield Refusal("metric", f"{rule.metric} is of a whole group, and one row has none")
    if not rule.needs_reference or rule.limits.keys() & {"min", "max"}:
        yield Refusal("by", "a bound on a group's own figure compares it with nobody")
    if rule.reference == "overall":
        yield Refusal("reference", "a regression compares two groups, and everyone is not another")
    if rule.control_for:
        yield Refusal("control_for", "it has a `control_for` of its own")
