"""Tests every subgroup of a search against the rest of its segment, all at once."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.families import ALL_OUTCOMES
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Z_95, Estimate, Metric
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.comparison import under
from fairgauge.policy.evaluate.sides import sides
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.measurement.subgroups import Layer, Subgroups


class Scores(NamedTuple):
    """By time, span and subgroup. Where a subgroup cannot be judged they are minus infinity."""

    past_limit: Floats
    """The z by which it is past a limit, in whichever metric and limit that is greatest."""
    behind: Floats
    """The z by which it is worse off than the rest at all, in that metric."""

    @property
    def judged(self) -> Bools:
        """Whether the whole window can be judged, by time and subgroup."""
        return self.past_limit[:, 0] > -np.inf

    @property
    def strongest(self) -> Floats:
        """The greatest z past a limit in any span, by time and subgroup."""
        return np.asarray(self.past_limit.max(axis=1))

    @property
    def are_inside(self) -> Bools:
        """Whether every 95% interval of the window keeps the limits, by time."""
        return np.asarray((self.past_limit[:, 0] <= -Z_95).all(axis=1))

    def at(self, times: Ints | Bools) -> "Scores":
        return Scores(self.past_limit[times], self.behind[times])


class Scan:
    """One model's subgroups in the spans of some times.

    Every subgroup is compared within the strata of its segment, even if there is only one, so that
    a piece of a group and the whole of it are scored alike.
    """

    def __init__(
        self,
        measurement: Measurement,
        subgroups: Subgroups,
        periods: Periods,
        dependence: Dependence,
    ) -> None:
        """`dependence` is by time and span."""
        self.measurement, self.subgroups, self._dependence = measurement, subgroups, dependence
        self.times = np.arange(len(periods.starts))
        edges = periods.starts, periods.ends
        self._sums = self._outcomes = subgroups.of_cells(measurement.source, *edges)
        if measurement.source != ALL_OUTCOMES:
            self._outcomes = subgroups.of_cells(ALL_OUTCOMES, *edges)
        layers = self._layers(self.times, None)
        self.sums, self.outcomes = (
            _joined([layer.of_subgroup[:, 0].sum(axis=2) for layer in of_source])
            for of_source in zip(*layers, strict=True)
        )
        """Each subgroup's sums and outcomes in the window, by time and subgroup."""
        self._with_everyone = layers
        self.whole = self._scores(layers, self.times, measurement.metrics)
        """The scores with nobody taken out."""

    def without(self, cells: Bools, times: Ints) -> Scores:
        """The scores at some times, with some cells taken out of both sides of each comparison.

        A subgroup that is inside the limits with those cells cannot be found, and is not scored.
        """
        whole = self.whole.at(times)
        if not cells.any():
            return whole
        is_outside, layers, first = whole.strongest > 0, [], 0
        is_scored = np.asarray(is_outside.any(axis=0))
        for of_all, of_cells in zip(self._with_everyone, self._layers(times, cells), strict=True):
            last = first + of_all[0].of_subgroup.values.shape[2]
            sums, outcomes = (
                layer.without(part, times, is_scored[first:last])
                for layer, part in zip(of_all, of_cells, strict=True)
            )
            layers.append((sums, outcomes))
            first = last
        scores = np.full((len(whole), *whole.past_limit.shape), -np.inf)
        scores[..., is_scored] = self._scores(layers, times, self.measurement.metrics)
        return Scores._make(np.where(is_outside[:, None], scores, -np.inf))

    def by_metrics(self, metrics: Sequence[Metric]) -> Scores:
        """The scores of other metrics that read the same sums."""
        return self._scores(self._with_everyone, self.times, metrics)

    def _layers(self, times: Ints, cells: Bools | None) -> list[tuple[Layer, Layer]]:
        """Each layer's sums, with its outcomes, of some cells or all."""
        sums = outcomes = [*self.subgroups.layers(self._sums[times], cells)]
        if self._outcomes is not self._sums:
            outcomes = [*self.subgroups.layers(self._outcomes[times], cells)]
        return [*zip(sums, outcomes, strict=True)]

    def _scores(
        self, layers: Sequence[tuple[Layer, Layer]], times: Ints, metrics: Sequence[Metric]
    ) -> Scores:
        repeats, effect = self._dependence
        by_layer = [
            self._of_layer(sums, outcomes, metrics, repeats[times, :, None])
            for sums, outcomes in layers
        ]
        spread = 1 if effect is None else np.sqrt(effect[times, :, None])
        return Scores._make(np.concatenate(z, axis=2) / spread for z in zip(*by_layer, strict=True))

    def _of_layer(
        self, sums: Layer, outcomes: Layer, metrics: Sequence[Metric], repeats: Floats
    ) -> Scores:
        past_limit = behind = np.full(sums.of_subgroup.values.shape[:3], -np.inf)
        pooled_sums, pooled_outcomes = (
            Layer(*(each.sum(axis=3) for each in layer)) for layer in (sums, outcomes)
        )
        for metric in metrics:
            pair = sums.against_the_rest(metric)
            usable = self._can_judge(metric, pair, pooled_sums, pooled_outcomes, repeats)
            gap = _z_score([(1, pair.group), (-1, pair.reference)], 0)
            for side in sides(self.measurement.rule, metric):
                z = _z_score(side.independent_terms(pair, None, False), float(side.bound))
                is_greatest = usable & (z > past_limit)
                past_limit = np.where(is_greatest, z, past_limit)
                behind = np.where(is_greatest, gap if side.on_group > 0 else -gap, behind)
        return Scores(past_limit, behind)

    def _can_judge(
        self, metric: Metric, pair: Pair, sums: Layer, outcomes: Layer, repeats: Floats
    ) -> Bools:
        """What `Comparison` asks of a group and its reference, by time, span and subgroup."""
        rule = self.measurement.rule
        fewer = np.minimum(pair.group.size, pair.reference.size)
        usable: Bools = fewer >= max(1, rule.min_group_size) * repeats
        for of_sums, of_outcomes, estimate in zip(sums, outcomes, pair, strict=True):
            seen = metric.outcomes(of_outcomes, of_sums)
            for have, among, _ in metric.label_coverage(seen, of_sums):
                usable &= ~under(Rate(have, among), rule.min_label_coverage)
            for doubt in metric.doubts(of_sums, estimate, rule.min_ratio is not None):
                usable &= ~doubt.where
        share = Rate(*(each[:, :1].total() for each in outcomes))
        return usable & usable[:, :1] & ~under(share, rule.min_group_share)


def _z_score(terms: Sequence[tuple[float | Floats, Estimate]], bound: float) -> Floats:
    """Averaged over strata, rates are tested as means are."""
    return Mean.z_score(cast("Sequence[tuple[float | Floats, Mean]]", terms), bound)


def _joined(parts: Sequence[Statistics]) -> Statistics:
    return Statistics(parts[0].names, np.concatenate([part.values for part in parts], axis=1))
