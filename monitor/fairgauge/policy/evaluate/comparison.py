"""One metric over a table: who can be judged, and against whom."""

from fractions import Fraction
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import matches
from fairgauge.measure.estimators import ESTIMATORS, Estimator
from fairgauge.measure.protocol import Doubt, Estimate, Metric
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.sides import sides
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.matched_pairs import MatchedPairs
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.pairs import Pair, PairsWithinStrata
from fairgauge.policy.measurement.regressed import RegressedPairs
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import REST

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
    """A copy in which each array or estimate, whose first axis is the row, has only these rows."""
    part = object.__new__(type(whole))
    for name, value in vars(whole).items():
        vars(part)[name] = value[rows] if isinstance(value, np.ndarray | Estimate) else value
    return part


class Comparison:
    """The groups of a table as one metric sees them, each with its reference.

    Arrays are by row and column, or by row, period and column, as the table's are.
    """

    def __init__(
        self, measurement: Measurement, table: CountTable, metric: Metric, dependence: Dependence
    ) -> None:
        self.measurement, self.table, self.metric = measurement, table, metric
        self.rule = rule = measurement.rule
        self.sides, self.overall = sides(rule, metric), rule.reference in ("overall", REST)
        self.repeats, self.design_effect = dependence
        self.outcomes = metric.outcomes(table.outcomes, table.statistics)
        estimate, self.pairing, self.doubts = measurement.measure(table, metric, self.repeats)
        self.sizes = estimate.size
        self.effective_sizes = estimate.effective / self.repeats[:, :, None]
        self.now, self.before = measurement.baseline.now_and_before(
            metric, table.statistics, estimate
        )
        self.large: Bools = self.effective_sizes + _ROUNDING >= max(1, rule.min_group_size)

        people, sound = self._people_seen(), self._sound()
        self.present: Bools = table.known & (people > 0)
        parts = people if table.weights is None else table.population[:, 0]
        self.is_minor: Bools = under(Rate(parts, parts[:, -1:]), rule.min_group_share)
        self.eligible: Bools = self.present & ~self.is_minor & self._throughout(self.large)
        self._candidates = self.eligible
        if self.now.is_correlated and rule.reference != "largest":
            # An estimate that cannot be believed must not become the best for being wild.
            self._candidates = self.eligible & self._throughout(sound)
        is_tested_drift = rule.is_drift and rule.evidence == "significant"
        self.reference = self.pick_reference(surest=is_tested_drift or rule.compares_versions)
        if self.pairing.is_adjusted:
            sound &= self._shares_enough_with_reference()

        self.judgeable: Bools = self.eligible & self._throughout(sound)
        # The last column, everyone, is never judged but may serve as the reference.
        valid = self.judgeable.copy()
        valid[:, -1] = self._throughout(self.large & sound)[:, -1]
        self.usable: Bools = valid[:, None] & (self.large & sound)[:, : len(table.periods.spans)]
        self.comparable: Bools = (
            (self.reference != NOBODY)
            & self.usable[np.arange(len(people)), 0, self.reference]
            & (self.judgeable.sum(axis=1) > (0 if rule.reference == REST else 1))
        )

    def _people_seen(self) -> Ints:
        """The decisions that make a group present, by row and column."""
        # A group that has vanished still has a share of everyone, and that is a drift to be found.
        if self.metric.of_everyone and not self.metric.has_reference:
            return np.asarray(self.table.people[:, [0, -1]].sum(axis=1))
        people = self.table.people
        if self.table.rollouts:  # So is a group that only the previous version has served.
            return np.asarray((people[:, 0] + people[:, -1]) * (people[:, 0, -1:] > 0))
        return people[:, 0]

    def _sound(self) -> Bools:
        """Whether a figure has its labels, and is in no doubt, by row, period and column."""
        sound, labels = np.ones_like(self.large), self.measurement.labels
        for have, among, _ in labels.coverage(self.metric, self.outcomes, self.table.statistics):
            sound &= ~under(Rate(have, among), self.rule.min_label_coverage)
        for doubt in self.doubts:
            sound &= ~doubt.where
        return sound

    def _shares_enough_with_reference(self) -> Bools:
        row, period, column = np.indices(self.sizes.shape, sparse=True)
        reference = self.reference[row]
        share_enough = self.pairing.share_enough(row, period, column, reference)
        return np.asarray(share_enough | (reference == NOBODY))

    def _throughout(self, holds: Bools) -> Bools:
        """Whether something holds in the window, and in any baseline, by row and column."""
        both: Bools = holds[:, 0] & holds[:, self.measurement.baseline.periods[-1]]
        return both

    def part(self, measurement: Measurement, table: CountTable, rows: slice) -> Self:
        """The comparison of one of the tables that were stacked."""
        part = some_rows(self, rows)
        part.measurement, part.table, part.outcomes = measurement, table, self.outcomes[rows]
        part.pairing = some_rows(self.pairing, rows)
        part.doubts = [Doubt(where[rows], why) for where, why in self.doubts]
        return part

    def of_metric(self, metric: Metric) -> "Comparison":
        """The same comparison of another metric that reads the same sums."""
        return Comparison(self.measurement, self.table, metric, self._dependence)

    @cached_property
    def by_estimator(self) -> dict[Estimator, "Comparison"]:
        """The same comparison under each estimator, if the groups are estimated."""
        if not self.table.has_estimated_groups:
            return {}
        comparisons = {}
        for estimator in ESTIMATORS:
            comparisons[estimator] = self
            if estimator != self.rule.estimator:
                other = self.measurement.changed(estimator=estimator)
                comparisons[estimator] = Comparison(
                    other, self.table, self.metric, self._dependence
                )
        return comparisons

    @property
    def _dependence(self) -> Dependence:
        return Dependence(self.repeats, self.design_effect)

    @property
    def strata(self) -> PairsWithinStrata | None:
        """The strata of `control_for`, for the guards and the reasons that speak of them."""
        return self.pairing if isinstance(self.pairing, PairsWithinStrata) else None

    @property
    def matched(self) -> MatchedPairs | None:
        """The pairs of `--pair`, for the guards, reasons and readings that speak of them."""
        return self.pairing if isinstance(self.pairing, MatchedPairs) else None

    @property
    def regressed(self) -> RegressedPairs | None:
        """The same for the regressions of `--adjust-for`."""
        return self.pairing if isinstance(self.pairing, RegressedPairs) else None

    @property
    def contains_group(self) -> bool:
        """Whether a test must take the group's own people out of the reference.

        Where it cannot, it takes the two for independent, which understates the evidence.
        """
        is_everyone = self.rule.reference == "overall"
        return is_everyone and self.metric.is_linear and not self.now.is_correlated

    def dependence(self, row: Any, span: Any) -> Any:
        """The design effect of a test on a span. With a baseline, the larger of the two."""
        if self.design_effect is None:
            return 1
        if self.before is None:
            return self.design_effect[row, span]
        return np.maximum(self.design_effect[row, span], self.design_effect[row, -1])

    @property
    def wanted(self) -> dict[str, str]:
        """The values that the rule names for this grouping's reference."""
        named = self.rule.reference if isinstance(self.rule.reference, dict) else {}
        return {name: value for name, value in named.items() if name in self.table.by}

    @property
    def named(self) -> Bools:
        """Whether it is a group that has the `wanted` values, by column."""
        table, wanted = self.table, self.wanted
        columns = range(len(table.groups))
        return np.array([*(not wanted or matches(table.group(n), wanted) for n in columns), False])

    @property
    def chance_picks_reference(self) -> bool:
        """Whether chance decides who the reference is, so that any group may be the true one."""
        rule = self.rule
        return rule.reference != "largest" and not (
            self.overall or self.wanted or rule.has_baseline
        )

    @property
    def picks_lowest(self) -> bool:
        reference = self.rule.reference
        return reference == "lowest" or (reference != "highest" and self.metric.lower_is_better)

    def pick_reference(self, surest: bool) -> Ints:
        """Each row's reference. The surest has the best value at its least flattering bound."""
        if not self.rule.has_reference or self.overall:
            return np.full(len(self.eligible), len(self.table.groups) if self.overall else NOBODY)
        candidates = self._candidates & self.named
        if self.rule.reference == "largest":
            merit = self.table.population[:, 0].astype(float)
        else:
            merit = np.zeros(self.eligible.shape)
            # Drift keeps one reference for both periods, chosen on the two together.
            for period in self.measurement.baseline.periods:
                standing = self.pairing.standings(period)
                low, high = standing.bounds(SUREST_Z) if surest else (standing.value,) * 2
                merit += -high if self.picks_lowest else low
            if self.pairing.is_adjusted:
                widespread = candidates & self.pairing.widespread
                candidates = np.where(widespread.any(axis=1, keepdims=True), widespread, candidates)
        merit = np.where(candidates & ~np.isnan(merit), merit, -np.inf)
        tied = candidates & (merit == merit.max(axis=1, keepdims=True))
        chosen = np.where(tied, self.measurement.tie_breaker(self.sizes[:, 0]), -1).argmax(axis=1)
        return np.where(candidates.any(axis=1), chosen, NOBODY)

    def tied_with_reference(self, row: int) -> list[dict[str, str]]:
        """The other groups that are just as large, under `reference: largest`."""
        if self.rule.reference != "largest":
            return []
        people, reference = self.table.population[row, 0], self.reference[row]
        tied = np.flatnonzero(self.eligible[row] & (people == people[reference])).tolist()
        return [self.table.group(column) for column in tied if column != reference]

    def pairs(self, row: Ints, span: Ints, group: Ints, other: Ints) -> tuple[Pair, Pair | None]:
        """The estimates of some groups and their references: now, and in any baseline."""
        if not self.pairing.is_adjusted:
            return self.unadjusted_pairs(row, span, group, other)
        if self.before is None:
            return self.pairing.pair(row, span, group, other), None
        return self.pairing.with_baseline(row, span, group, other)

    def unadjusted_pairs(
        self, row: Ints, span: Ints, group: Ints, other: Ints
    ) -> tuple[Pair, Pair | None]:
        """The same pairs, with each group's own figure."""

        def pair(estimate: Estimate) -> Pair:
            of_group = estimate[row, span, group]
            return Pair(of_group, self.pairing.other_side(of_group, estimate[row, span, other]))

        return pair(self.now), None if self.before is None else pair(self.before)

    def window_pairs(self, row: Ints, group: Ints) -> tuple[Pair, Pair | None]:
        """The pairs of the whole window, against the rule's own reference."""
        return self.pairs(row, np.zeros_like(row), group, self.reference[row])
