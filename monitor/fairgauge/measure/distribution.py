"""The metric `score_distribution`: how far a histogram of scores has moved from the baseline."""

import numpy as np

from fairgauge.counts.families import Source
from fairgauge.counts.score_bins import bin_edges
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import Rate

# Bins are merged into this many bands, since over many thin bins noise looks like change.
_BANDS = 10


class ScoreDistribution(Metric):
    is_distance, is_linear = True, False
    # The bands that grew are chosen by the data, from every way of splitting them in two.
    tests_per_estimate = 2 ** (_BANDS - 1)

    @property
    def reads(self) -> Source:
        return Source("scores", ("n",))

    def estimate(self, own: Statistics, everyone: Statistics) -> Rate:
        """One period alone has moved nowhere, so only the size says anything."""
        return Rate(np.zeros_like(size := own.total()), size)

    def against_baseline(self, statistics: Statistics, both: Estimate) -> tuple[Rate, Rate]:
        """Each period's share of the scores that lie in bands whose share grew.

        The difference of the two rates is the total variation distance. The bands are the deciles
        of the two distributions mixed in equal parts.
        """
        histograms = statistics.values
        now, before = np.broadcast_arrays(histograms[:, :-1], histograms[:, -1:])
        sizes = now.sum(axis=-1), before.sum(axis=-1)
        share_now = now / np.maximum(sizes[0], 1)[..., None]
        share_before = before / np.maximum(sizes[1], 1)[..., None]
        mixed = (share_now + share_before) / 2
        middle = mixed.cumsum(axis=-1) - mixed / 2
        band = np.minimum((middle * _BANDS + 1e-9).astype(np.int64), _BANDS - 1)
        slot = band + _BANDS * np.arange(sizes[0].size).reshape(sizes[0].shape)[..., None]
        growth = np.bincount(slot.ravel(), (share_now - share_before).ravel())
        gained = growth[slot] > 1e-12
        return (
            Rate((now * gained).sum(axis=-1), sizes[0]),
            Rate((before * gained).sum(axis=-1), sizes[1]),
        )

    def middle_half(self, own: Statistics) -> tuple[float, float] | None:
        """The edges of the bins that hold the middle half of the scores."""
        if not own.total():
            return None
        running = own.values.cumsum()
        first, last = running.searchsorted([running[-1] / 4, 3 * running[-1] / 4])
        return bin_edges(own.names[first][0])[0], bin_edges(own.names[last][0])[1]


SCORE_DISTRIBUTION = ScoreDistribution(
    "score_distribution",
    "score distribution",
    "scores",
    says_who_is_worse_off=False,
    has_reference=False,
)
