"""Comparing score histograms, whose last axis is the bin."""

import numpy as np

from fairgauge.measure.metrics import Sample
from fairgauge.schema.counts import Ints
from fairgauge.schema.score_bins import bin_edges, coarse_bin, is_unsplit

BANDS = 10
"""Bins are merged into this many bands, since over many thin bins noise looks like change."""


def in_order(bins: Ints) -> Ints:
    """The distinct bins from the lowest scores up, with the coarse ones if any may be needed."""
    found = set(np.unique(bins).tolist())
    if any(map(is_unsplit, found)):
        found |= set(map(coarse_bin, found))
    return np.array(sorted(found, key=bin_edges), np.int64)


def on_common_bins(histograms: Ints, bins: Ints) -> Ints:
    """Put each row that has scores from format 1 wholly on the coarse bins, so that it compares."""
    unsplit = np.array([*map(is_unsplit, bins.tolist())], bool)
    if unsplit.any():
        rows = histograms[..., unsplit].any(axis=tuple(range(1, histograms.ndim)))
        index_of = {bin_: index for index, bin_ in enumerate(bins.tolist())}
        for bin_, index in index_of.items():
            if (whole := index_of[coarse_bin(bin_)]) != index:
                histograms[rows, ..., whole] += histograms[rows, ..., index]
                histograms[rows, ..., index] = 0
    return histograms


def gained_bands(now: Ints, before: Ints) -> tuple[Sample, Sample]:
    """Each period's share of the scores that lie in bands whose share grew.

    The difference of the two rates is the total variation distance. The bands are the deciles of
    the two distributions mixed in equal parts.
    """
    now, before = np.broadcast_arrays(now, before)
    sizes = now.sum(axis=-1), before.sum(axis=-1)
    share_now = now / np.maximum(sizes[0], 1)[..., None]
    share_before = before / np.maximum(sizes[1], 1)[..., None]
    mixed = (share_now + share_before) / 2
    middle = mixed.cumsum(axis=-1) - mixed / 2
    band = np.minimum((middle * BANDS + 1e-9).astype(np.int64), BANDS - 1)
    slot = band + BANDS * np.arange(sizes[0].size).reshape(sizes[0].shape)[..., None]
    growth = np.bincount(slot.ravel(), (share_now - share_before).ravel())
    gained = growth[slot] > 1e-12
    return (
        Sample((now * gained).sum(axis=-1), sizes[0]),
        Sample((before * gained).sum(axis=-1), sizes[1]),
    )


def middle_half(histogram: Ints, bins: Ints) -> tuple[float, float]:
    """The edges of the bins that hold the middle half of the scores."""
    running = histogram.cumsum()
    first, last = bins[np.searchsorted(running, [running[-1] / 4, 3 * running[-1] / 4])]
    return bin_edges(int(first))[0], bin_edges(int(last))[1]
