"""The metric `score_distribution`: how far a histogram of scores has moved from the baseline.

The figure is the total variation distance over ten bands of scores. Two samples of one distribution
lie about 1.2 / sqrt(n) apart, so the distance is shrunk by the part of Pearson's chi-square that
chance could explain.

Source: fairgauge's own method. It builds on Bergsma (2013), "A bias correction for Cramer's V and
Tschuprow's T", which shrinks another distance by the chi-square's mean.

A fifth of the scores moves from the low band to the high one. Among 2,000 scores nearly all of that
stands, and among 20 it could be chance:

>>> baseline = np.array([5000, 5000])
>>> distance_between(np.array([600, 1400]), baseline).value.round(3).item()
0.199
>>> distance_between(np.array([6, 14]), baseline).value.item()
0.0
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.counts.families import Source
from fairgauge.counts.score_bins import bin_edges
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Z_95, Estimate, Metric
from fairgauge.measure.rates import Rate

# Bins are merged into this many bands, since over many thin bins noise looks like change.
_BANDS = 10
# By degrees of freedom: the chi-square that chance passes one time in twenty.
_CHI_SQUARE_95 = np.array([0, 3.841, 5.991, 7.815, 9.488, 11.070, 12.592, 14.067, 15.507, 16.919])


@dataclass(frozen=True)
class Distance(Estimate):
    """A period's distance from the baseline, less what chance could explain, among `size` scores.

    The plain distance is the difference of two rates: each period's share of the scores in the
    bands that grew. Breaches and bounds go by those rates, so the correction makes neither surer.
    """

    in_grown_bands: Any
    baseline_in_grown_bands: Any
    baseline_size: Any
    unbiased: Any
    """The distance less only what chance adds on average."""

    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        """Newcombe's interval for the plain distance, widened down to the corrected one."""
        now, before = self.plain_rates()
        (now_low, now_high), (before_low, before_high) = now.bounds(z), before.bounds(z)
        plain = now.value - before.value
        low = plain - np.hypot(now.value - now_low, before_high - before.value)
        high = plain + np.hypot(now_high - now.value, before.value - before_low)
        return np.clip(low, 0, self.value), high

    def plain_rates(self) -> tuple[Rate, Rate]:
        """The share of the scores in the bands that grew: in the period, and in the baseline."""
        now = Rate(self.in_grown_bands, self.size)
        return now, Rate(self.baseline_in_grown_bands, self.baseline_size)

    @staticmethod
    def z_score(terms: Sequence[tuple[float | Floats, "Distance"]], bound: float) -> Floats:
        """Past the limit, the plain distance's z; inside the limit, the unbiased one's.

        A breach allows for chance by its bar instead. A small group's plain distance is never
        clearly inside a limit, so by that its alert could not recover.
        """
        distance = terms[0][1]  # The other term is the baseline, which lies at no distance.
        now, before = distance.plain_rates()
        plain_z = Rate.z_score([(1, now), (-1, before)], bound)
        # The bands that grew hold about half of the scores, and no share varies more than that.
        standard_error = np.sqrt((1 / now.size + 1 / before.size) / 4)
        unbiased_z = (distance.unbiased - bound) / standard_error
        return np.where(distance.value > bound, plain_z, unbiased_z)


def _in_bands(now: Ints, before: Ints) -> tuple[Ints, Ints]:
    """Two histograms, with their bins merged into the deciles of the two mixed in equal parts."""
    mixed = (_shares(now) + _shares(before)) / 2
    middle = mixed.cumsum(axis=-1) - mixed / 2
    band = np.minimum((middle * _BANDS + 1e-9).astype(np.int64), _BANDS - 1)
    shape = now.shape[:-1]
    histograms = np.arange(np.prod(shape, dtype=int)).reshape(*shape, 1)
    slots = (band + _BANDS * histograms).ravel()

    def merged(histogram: Ints) -> Ints:
        sums = np.bincount(slots, histogram.ravel(), _BANDS * histograms.size)
        return sums.astype(np.int64).reshape(*shape, _BANDS)

    return merged(now), merged(before)


def _shares(histogram: Ints) -> Floats:
    return np.asarray(histogram / np.maximum(histogram.sum(axis=-1, keepdims=True), 1))


def distance_between(histogram: Ints, baseline: Ints) -> Distance:
    """The distance of histograms from their baselines. The last axis is the bin, in order."""
    now, before = _in_bands(*np.broadcast_arrays(histogram, baseline))
    size, baseline_size = now.sum(axis=-1), before.sum(axis=-1)
    growth, pooled = _shares(now) - _shares(before), _shares(now + before)
    has_grown = growth > 1e-12
    plain = (growth * has_grown).sum(axis=-1)
    harmonic_size = over(size * 1.0 * baseline_size, size + baseline_size)
    chi_square = over(growth**2, pooled).sum(axis=-1) * harmonic_size
    freedom = np.maximum((pooled > 0).sum(axis=-1) - 1, 0)

    def beyond(chance: Floats) -> Floats:
        return np.asarray(plain * np.sqrt(over(np.maximum(chi_square - chance, 0), chi_square)))

    return Distance(
        total=beyond(_CHI_SQUARE_95[freedom]) * size,
        size=size,
        in_grown_bands=(now * has_grown).sum(axis=-1),
        baseline_in_grown_bands=(before * has_grown).sum(axis=-1),
        baseline_size=baseline_size,
        unbiased=beyond(freedom),
    )


class ScoreDistribution(Metric):
    """The distance of a group's scores from its scores in the baseline."""

    is_distance, is_linear = True, False
    # The bands that grew are chosen by the data, from every way of splitting them in two.
    tests_per_estimate = 2 ** (_BANDS - 1)

    @property
    def reads(self) -> Source:
        return Source("scores", ("n",))

    def estimate(self, sums: Statistics, everyone: Statistics) -> Rate:
        """One period alone has moved nowhere, so only the size says anything."""
        size = sums.total()
        return Rate(np.zeros_like(size), size)

    def against_baseline(self, sums: Statistics, both: Estimate) -> tuple[Estimate, Estimate]:
        """Each span's distance from the baseline, and the baseline's own, which is exactly 0."""
        distance = distance_between(sums.values[:, :-1], sums.values[:, -1:])
        zero = np.zeros(distance.size.shape)
        return distance, Mean.with_error(zero, distance.baseline_size, zero)

    def middle_half(self, sums: Statistics) -> tuple[float, float] | None:
        """The edges of the bins that hold the middle half of the scores."""
        if not sums.total():
            return None
        running = sums.values.cumsum()
        first, last = running.searchsorted([running[-1] / 4, 3 * running[-1] / 4])
        return bin_edges(sums.names[first][0])[0], bin_edges(sums.names[last][0])[1]


SCORE_DISTRIBUTION = ScoreDistribution(
    "score_distribution",
    "score distribution",
    "scores",
    says_who_is_worse_off=False,
    has_reference=False,
)
