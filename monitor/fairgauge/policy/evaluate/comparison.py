"""One metric over a table: who can be judged, and against whom."""

from fractions import Fraction
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import matches
from fairgauge.measure.mixture import ESTIMATORS, Estimator
from fairgauge.measure.protocol import Doubt, Estimate, Metric
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.estimation import label_coverage, measure
from fairgauge.policy.evaluate.sides import Pair, sides
from fairgauge.policy.evaluate.strata import Strata
from fairgauge.policy.evaluate.table import CountTable
from fairgauge.policy.spec.rules import Rule

SUREST_Z = 3.0
NOBODY = -1
_ROUNDING = 1e-6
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
        self,
        rule: Rule,
        table: CountTable,
        metric: Metric,
        ties_by_size: bool = False,
        design_effect: Floats | None = None,
        repeats: Floats | None = None,
    ) -> None:
        self.rule, self.table, self.metric = rule, table, metric
        self.sides, self.overall = sides(rule, metric), rule.reference == "overall"
        self.repeats = np.ones(table.people.shape[:2]) if repeats is None else repeats
        """By row and period: how often each person was judged."""
        self.design_effect = (
            repeats if design_effect is None else design_effect[:, None] * self.repeats
        )
        """By row and period, where rows are not independent: the factor on the variances."""
        self._ties_by_size = ties_by_size or rule.reference != "largest"

        statistics, spans = table.statistics, len(table.periods.spans)
        self.outcomes = metric.outcomes(table.outcomes, statistics)
        self.now, by_stratum, self.doubts = measure(rule, table, metric)
        self.sizes, self.before = self.now.size, None
        self.effective_sizes = self.now.effective / self.repeats[:, :, None]
        self.strata = Strata(rule, by_stratum, self.now, self.repeats) if by_stratum else None
        if rule.is_drift:
            self.now, self.before = metric.against_baseline(statistics, self.now)

        # A group that has vanished still has a share of everyone, and that is a drift to be found.
        seen_in = [0, -1] if metric.of_everyone and not metric.has_reference else [0]
        seen = table.people[:, seen_in].sum(axis=1)
        self.present: Bools = table.known & (seen > 0)
        minor = under(Rate(seen, seen[:, -1:]), rule.min_group_share)
        self.large: Bools = self.effective_sizes + _ROUNDING >= max(1, rule.min_group_size)
        sound = np.ones_like(self.large)
        for have, among, _ in label_coverage(rule, metric, self.outcomes, statistics):
            sound &= ~under(Rate(have, among), rule.min_label_coverage)
        for doubt in self.doubts:
            sound &= ~doubt.where

        self.eligible: Bools = self.present & ~minor & self._throughout(self.large)
        self._candidates = self.eligible
        if self.now.is_correlated and rule.reference != "largest":
            # An estimate that cannot be believed must not become the best for being wild.
            self._candidates = self.eligible & self._throughout(sound)
        self.reference = self.pick_reference(rule.is_drift and rule.evidence == "significant")
        if self.strata:
            sound &= (
                self.strata.overlaps(self.reference) | (self.reference == NOBODY)[:, None, None]
            )
        self.judgeable: Bools = self.eligible & self._throughout(sound)
        # The last column, everyone, is never judged but may serve as the reference.
        valid = self.judgeable.copy()
        valid[:, -1] = self._throughout(self.large & sound)[:, -1]
        self.usable: Bools = valid[:, None] & (self.large & sound)[:, :spans]
        self.comparable: Bools = (
            (self.reference != NOBODY)
            & self.usable[np.arange(len(seen)), 0, self.reference]
            & (self.judgeable.sum(axis=1) > 1)
        )

    def part(self, table: CountTable, rows: slice) -> Self:
        """The comparison of one of the tables that were stacked."""
        part = some_rows(self, rows)
        part.table, part.now, part.before = table, self.now[rows], self.before and self.before[rows]
        part.outcomes = self.outcomes[rows]
        part.doubts = [Doubt(where[rows], why) for where, why in self.doubts]
        return part

    def of_metric(self, metric: Metric) -> "Comparison":
        """The same comparison of another metric that reads the same sums."""
        other = Comparison(self.rule, self.table, metric, repeats=self.repeats)
        other.design_effect = self.design_effect
        return other

    @property
    def contains_group(self) -> bool:
        """Whether a test must take the group's own people out of the reference.

        Where it cannot, it takes the two for independent, which understates the evidence.
        """
        return self.overall and self.metric.is_linear and not self.now.is_correlated

    @cached_property
    def by_estimator(self) -> dict[Estimator, "Comparison"]:
        """For groups by probability, the same comparison under each estimator."""

        def under(estimator: Estimator) -> Comparison:
            rule = self.rule.model_copy(update={"estimator": estimator})
            return self if rule == self.rule else Comparison(rule, self.table, self.metric)

        return {name: under(name) for name in ESTIMATORS if self.table.mixture}

    def dependence(self, row: Any, span: Any) -> Any:
        """The design effect of a test on a span. With a baseline, the larger of the two."""
        if self.design_effect is None:
            return 1
        own = self.design_effect[row, span]
        return np.maximum(own, self.design_effect[row, -1]) if self.rule.is_drift else own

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
    def chance_picks_reference(self) -> bool:
        """Whether chance decides who the reference is, so that any group may be the true one."""
        rule = self.rule
        return rule.reference not in ("largest", "overall") and not (self.wanted or rule.is_drift)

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
        wholes = [each[:, 0] for each in (self.now, self.before) if each]
        for whole in self.strata.standings(len(wholes)) if self.strata else wholes:
            low, high = whole.bounds(SUREST_Z) if surest else (whole.value,) * 2
            merit += -high if self.picks_lowest else low
        if self.rule.reference == "largest":
            merit = self.table.people[:, 0].astype(float)
        candidates = self._candidates & self.named
        if self.strata and self.rule.reference != "largest":
            widespread = candidates & self.strata.widespread
            candidates = np.where(widespread.any(axis=1, keepdims=True), widespread, candidates)
        merit = np.where(candidates & ~np.isnan(merit), merit, -np.inf)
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
        if not self.strata:
            return self.unadjusted_pairs(row, span, group, other)
        baseline = np.full_like(span, -1)
        before = self.strata.pair(row, baseline, group, other) if self.before else None
        return self.strata.pair(row, span, group, other), before

    def unadjusted_pairs(
        self, row: Ints, span: Ints, group: Ints, other: Ints
    ) -> tuple[Pair, Pair | None]:
        def pair(estimate: Estimate) -> Pair:
            return Pair(estimate[row, span, group], estimate[row, span, other])

        return pair(self.now), pair(self.before) if self.before else None

    def window_pairs(self, row: Ints, group: Ints) -> tuple[Pair, Pair | None]:
        """The same for the whole window, against the rule's own reference."""
        return self.pairs(row, np.zeros_like(row), group, self.reference[row])
