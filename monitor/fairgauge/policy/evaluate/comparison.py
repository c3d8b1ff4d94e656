"""One metric over a table: who can be judged, and against whom."""

from fractions import Fraction
from typing import Self, TypeVar

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import matches
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import Rate, label_coverage
from fairgauge.policy.evaluate.sides import Pair, sides
from fairgauge.policy.evaluate.table import CountTable
from fairgauge.policy.spec.rules import Rule

SUREST_Z = 3.0
NOBODY = -1
_T = TypeVar("_T")


def under(rate: Rate, share: Fraction) -> Bools:
    """Whether a rate is under a share; False without data.

    Division rounds correctly, so a rate exactly on the share gives the very same float.
    """
    return rate.value < float(share)


def some_rows(whole: _T, rows: slice) -> _T:
    """A copy in which each array, whose first axis must be the row, has only these rows."""
    part = object.__new__(type(whole))
    fields = vars(whole).items()
    vars(part).update({name: v[rows] if type(v) is np.ndarray else v for name, v in fields})
    return part


class Comparison:
    """Arrays are by row and column, or by row, period and column, as the table's are.

    With `ties_by_size`, a tie for `largest` goes to the group with the larger denominator, as it
    did in the findings of format 1 bundles.
    """

    def __init__(
        self, rule: Rule, table: CountTable, metric: Metric, ties_by_size: bool = False
    ) -> None:
        self.rule, self.table, self.metric = rule, table, metric
        self.sides, self.overall = sides(rule, metric), rule.reference == "overall"
        self._ties_by_size = ties_by_size or rule.reference != "largest"

        statistics, spans = table.statistics[metric.reads], len(table.periods.spans)
        self.now = metric.estimate(statistics, statistics[:, :, -1:])
        self.sizes, self.before = self.now.size, None
        if rule.is_drift:
            self.now, self.before = metric.against_baseline(statistics)

        # A group that has vanished still has a share of everyone, and that is a drift to be found.
        seen_in = [0, -1] if metric.of_everyone and not metric.has_reference else [0]
        seen = table.people[:, seen_in].sum(axis=1)
        self.present: Bools = table.known & (seen > 0)
        minor = under(Rate(seen, seen[:, -1:]), rule.min_group_share)
        self.large: Bools = self.sizes >= max(1, rule.min_group_size)
        covered = np.ones_like(self.large)
        for side in metric.needs_labels_on:
            covered &= ~under(label_coverage(table.outcomes, side), rule.min_label_coverage)

        self.eligible: Bools = self.present & ~minor & self._throughout(self.large)
        self.judgeable: Bools = self.eligible & self._throughout(covered)
        # The last column, everyone, is never judged but may serve as the reference.
        valid = self.judgeable.copy()
        valid[:, -1] = self._throughout(self.large & covered)[:, -1]
        self.usable: Bools = valid[:, None] & (self.large & covered)[:, :spans]

        self.reference = self.pick_reference(rule.is_drift and rule.evidence == "significant")
        self.comparable: Bools = (
            (self.reference != NOBODY)
            & self.usable[np.arange(len(seen)), 0, self.reference]
            & (self.judgeable.sum(axis=1) > 1)
        )

    def part(self, table: CountTable, rows: slice) -> Self:
        """The comparison of one of the tables that were stacked."""
        part = some_rows(self, rows)
        part.table, part.now, part.before = table, self.now[rows], self.before and self.before[rows]
        return part

    def _throughout(self, holds: Bools) -> Bools:
        """In the whole window, and in the baseline if there is one."""
        both: Bools = holds[:, 0] & holds[:, -1 if self.rule.is_drift else 0]
        return both

    @property
    def wanted(self) -> dict[str, str]:
        """The values that the rule names for this grouping's reference."""
        named = self.rule.reference if isinstance(self.rule.reference, dict) else {}
        return {name: value for name, value in named.items() if name in self.table.by}

    @property
    def named(self) -> Bools:
        """By column: whether it is a group that has those values."""
        table, wanted = self.table, self.wanted
        columns = range(len(table.groups))
        return np.array([*(not wanted or matches(table.group(n), wanted) for n in columns), False])

    @property
    def picks_lowest(self) -> bool:
        reference = self.rule.reference
        return reference == "lowest" or (reference != "highest" and self.metric.lower_is_better)

    def pick_reference(self, surest: bool) -> Ints:
        """Each row's reference. The surest has the best value at its least flattering bound."""
        if not self.rule.has_reference or self.overall:
            return np.full(len(self.eligible), len(self.table.groups) if self.overall else NOBODY)
        merit = np.zeros(self.eligible.shape)
        # Drift keeps one reference for both periods, chosen on the two together.
        for whole in (each[:, 0] for each in (self.now, self.before) if each):
            low, high = whole.bounds(SUREST_Z) if surest else (whole.value,) * 2
            merit += -high if self.picks_lowest else low
        if self.rule.reference == "largest":
            merit = self.table.people[:, 0].astype(float)
        candidates = self.eligible & self.named
        merit = np.where(candidates, merit, -np.inf)
        tied = candidates & (merit == merit.max(axis=1, keepdims=True))
        # Of equally large groups the first is taken, so that every metric has the same reference.
        chosen = np.where(tied, self.sizes[:, 0] * self._ties_by_size, -1).argmax(axis=1)
        return np.where(candidates.any(axis=1), chosen, NOBODY)

    def tied_with_reference(self, row: int) -> list[dict[str, str]]:
        """Under `reference: largest`, the other groups that are just as large."""
        if self.rule.reference != "largest":
            return []
        people, reference = self.table.people[row, 0], self.reference[row]
        tied = np.flatnonzero(self.eligible[row] & (people == people[reference])).tolist()
        return [self.table.group(column) for column in tied if column != reference]

    def pairs(self, row: Ints, span: Ints, group: Ints, other: Ints) -> tuple[Pair, Pair | None]:
        """The estimates of some groups and their references: now, and in any baseline."""

        def pair(estimate: Estimate) -> Pair:
            return Pair(estimate[row, span, group], estimate[row, span, other])

        return pair(self.now), pair(self.before) if self.before else None

    def window_pairs(self, row: Ints, group: Ints) -> tuple[Pair, Pair | None]:
        """The same for the whole window, against the rule's own reference."""
        return self.pairs(row, np.zeros_like(row), group, self.reference[row])
