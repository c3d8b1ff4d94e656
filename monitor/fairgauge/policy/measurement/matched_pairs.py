"""The kind of comparison that is made inside sets of rows which differ only in the attribute."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.measure.mean import Mean
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.paired import Paired, differences, paired
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.matching import Matching, PairedRows
from fairgauge.policy.measurement.pairs import Pair, Pairs, Parts
from fairgauge.policy.measurement.refusals import Refusal
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule

MOST_LISTED = 10
"""How many of a group's worst pairs are kept."""
ENOUGH_ALIKE = 300
"""If none of so many pairs differs, fewer than 1 in 100 would: that assures "no difference"."""
_NEARLY_ALL = 0.9


class WorstPair(NamedTuple):
    """One set, with the mean of the group's rows in it and of the reference's."""

    id: str
    value: float
    reference_value: float
    difference: float


class PairTally(NamedTuple):
    """How the pairs of a group and its reference went."""

    pairs: int
    lower: int
    """In how many the group's number is under the reference's."""
    higher: int
    scatter: float
    """The mean size of a pair's difference, in everyone's standard deviations."""
    worst: tuple[WorstPair, ...]


def allows_no_difference(limits: Mapping[str, Fraction | float]) -> bool:
    """Whether one of some limits is that two groups must not differ at all."""
    return any(limit == (key == "min_ratio") for key, limit in limits.items())


class MatchedPairs(Pairs):
    """The comparison of `--pair`: two groups' figures in the sets that have both.

    An audit has one time and one period, so a table's row is a segment.
    """

    is_adjusted = True

    def __init__(
        self, rule: Rule, whole: Estimate, rows: PairedRows, table: CountTable, metric: Metric
    ) -> None:
        self._whole, self._rule, self._is_rate = whole, rule, not metric.is_mean
        self.column, self._ids = rows.column, rows.ids
        self.matching = Matching(rows, rule, table, metric)
        everyone = whole[:, 0, -1]
        if isinstance(everyone, Mean):
            self._sd = everyone.sd
        else:
            self._sd = np.sqrt(np.nan_to_num(everyone.value * (1 - everyone.value)))
        self._estimates: dict[tuple[int, int, int], tuple[Paired, Paired]] = {}

    def _single(self, row: int, group: int, other: int) -> tuple[Paired, Paired]:
        if (key := (row, group, other)) not in self._estimates:
            _, own, others = self.matching.matched(*key)
            self._estimates[key] = paired(
                own,
                others,
                sd=self._sd.item(row),
                is_rate=self._is_rate,
                allows_for_chance=self._rule.evidence == "significant",
            )
        return self._estimates[key]

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        row, _, group, other = np.broadcast_arrays(row, period, group, other)
        # NOBODY, as an index, is the column of everyone, which is in no set.
        other = other % self._whole.size.shape[-1]
        keys = zip(*(index.ravel().tolist() for index in (row, group, other)), strict=True)
        singles = [self._single(*key) for key in keys]
        return Pair(*(Paired.stacked([both[n] for both in singles], row.shape) for n in (0, 1)))

    def parts(self, group: int, other: int) -> Parts:
        raise NotImplementedError("only alerts are explained, and pairs are only audited")

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        sets = self.pair(row, period, group, other).group.size
        return np.asarray(sets >= max(2, self._rule.min_group_size))

    def are_identical(self, row: Ints, group: Ints, other: Ints) -> Bools:
        keys = zip(row.tolist(), group.tolist(), other.tolist(), strict=True)
        gaps = (differences(*self.matching.matched(*key)[1:]) for key in keys)
        return np.array([len(each) >= ENOUGH_ALIKE and not each.any() for each in gaps], bool)

    @property
    def widespread(self) -> Bools:
        blocks = self.matching.blocks
        return np.asarray(blocks >= _NEARLY_ALL * blocks.max(axis=1, keepdims=True))

    def tally(self, row: int, group: int, other: int) -> PairTally:
        """The worst pairs lie furthest the way of a gap that stands out, or else either way."""
        sets, values, others = self.matching.matched(row, group, other)
        gaps, sides = differences(values, others), self._single(row, group, other)
        sizes = np.abs(gaps)
        if any(side.stands_out for side in sides):
            sizes = gaps * np.sign(gaps.sum())
        places = np.argsort(-sizes, kind="stable")[:MOST_LISTED]
        worst = tuple(
            WorstPair(self._ids[sets[n]], values.item(n), others.item(n), gaps.item(n))
            for n in places[sizes[places] > 0].tolist()
        )
        scatter = np.abs(gaps).sum() / (len(gaps) * self._sd[row] or 1)
        lower, higher = (int(np.count_nonzero(way * gaps > 0)) for way in (-1, 1))
        return PairTally(len(gaps), lower, higher, float(scatter), worst)


@dataclass(frozen=True)
class InPairs(ByRows):
    """The rows of `--pair`, as a measurement is given them."""

    rows: PairedRows

    def concerns(self, rule: Rule) -> bool:
        return bool(rule.limits) or not any(pair_refusals(rule))

    def refusals(self, rule: Rule) -> Iterator[Refusal]:
        return pair_refusals(rule)

    def pairs(self, rule: Rule, whole: Estimate, table: CountTable, metric: Metric) -> Pairs:
        return MatchedPairs(rule, whole, self.rows, table, metric)


def has_pairs(metric: str) -> bool:
    """Whether each row adds a number of its own to a metric, whatever it was decided."""
    return _why_no_pairs(METRICS["positive"][metric]) is None


def _why_no_pairs(metric: Metric) -> str | None:
    if metric.of_everyone or not metric.is_linear:
        return "is of a whole group, and one pair has none"
    if len(metric.needs_labels_on) == 1:
        return "is among those who got one decision, which the rows of a pair need not share"
    return None


def pair_refusals(rule: Rule) -> Iterator[Refusal]:
    """Why a rule cannot be measured in pairs."""
    if why := _why_no_pairs(METRICS["positive"][rule.metrics[0]]):
        yield Refusal("metric", f"{rule.metric} {why}")
    if not rule.needs_reference or rule.limits.keys() & {"min", "max"}:
        yield Refusal("by", "a bound on a group's own figure compares no pairs")
    if rule.reference == "overall":
        yield Refusal("reference", "a pair has two groups, and everyone is not another")
    if rule.control_for:
        yield Refusal("control_for", "the rows of a pair are alike already; remove `control_for`")
