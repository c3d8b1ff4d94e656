"""The bins in which scores are counted. Stored counts depend on their numbers, which never change.

The bins need no setting, because a wrong one could never be put right in old counts. Coarse bins
are 0.05 wide from -1 to 1 and two significant digits wide beyond, which suits deciles, log-odds and
credit scores alike. From 0 to 1, each is split into fine bins: 0.01 wide in the middle, and ever
narrower towards both ends, where the probabilities of rare events lie. Store format 1 had only the
coarse bins, so old buckets still hold them from 0 to 1.
"""

import math

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.statistics import Statistics

NO_SCORE = -(2**31)
"""The bin of no score. Negative scores have negative bins, so -1 would not do."""

_UNIT_BINS = 20
_DECADE_BINS = 90
_LARGEST_SCORE = 1e9
_NUDGE = 1e-9  # 0.35 * 20 is 6.999..., and belongs in bin 7.

_FIRST_FINE_BIN = 1000
_STEPS = (10, 12, 14, 16, 18, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90)
_TAIL = [step / 10**places for places in range(7, 2, -1) for step in _STEPS]
_FINE_EDGES = [
    0.0,
    *_TAIL,
    *(hundredths / 100 for hundredths in range(10, 91)),
    *(round(1 - edge, 7) for edge in reversed(_TAIL)),
    1.0,
]
_FINE_NUDGE = _NUDGE / _UNIT_BINS


def score_bin(score: float) -> int:
    return int(score_bins(np.array([score], float))[0])


def score_bins(scores: Floats) -> Ints:
    """Each score's bin, which holds its lower edge, or NO_SCORE where it is not finite."""
    nudged = scores + _FINE_NUDGE
    bins: Ints = _FIRST_FINE_BIN + np.searchsorted(_FINE_EDGES, nudged, side="right") - 1
    finite = np.isfinite(scores)
    coarse = finite & ((nudged < 0) | (nudged >= 1))
    distinct, index = np.unique(scores[coarse], return_inverse=True)
    bins[coarse] = np.array([*map(_coarse_bin_of, distinct.tolist())], np.int64)[index]
    bins[~finite] = NO_SCORE
    return bins


def on_lower_edge(scores: Floats, bins: Ints) -> Bools:
    """Which scores are the very number that their bin starts with."""
    distinct, index = np.unique(bins, return_inverse=True)
    edges = np.array([bin_edges(bin_)[0] for bin_ in distinct.tolist()])
    return np.asarray(np.abs(scores - edges[index]) <= _FINE_NUDGE)


def _coarse_bin_of(score: float) -> int:
    if -1 <= score < 1:
        return math.floor(score * _UNIT_BINS + _NUDGE)
    size = min(abs(score), _LARGEST_SCORE)
    decade = math.floor(math.log10(size))
    steps = _UNIT_BINS + decade * _DECADE_BINS + size / 10.0 ** (decade - 1) - 10
    return math.floor(math.copysign(steps, score) + _NUDGE)


def coarse_bin(index: int) -> int:
    """The coarse bin that a bin is, or is part of."""
    return index if index < _FIRST_FINE_BIN else _coarse_bin_of(bin_edges(index)[0])


def is_score_bin(bins: Ints) -> Bools:
    """Whether some score would be put in each."""
    coarse = (np.abs(bins) <= _coarse_bin_of(_LARGEST_SCORE)) & ((bins < 0) | (bins >= _UNIT_BINS))
    return coarse | ((bins >= _FIRST_FINE_BIN) & (bins < _FIRST_FINE_BIN + len(_FINE_EDGES) - 1))


def is_unsplit(index: int) -> bool:
    """Whether this is a coarse bin from format 1, whose scores would now go into fine bins."""
    return 0 <= index < _UNIT_BINS


def same_bin(stored: int | None, new: int | None) -> bool:
    """Whether a new score may be the stored one, which can be from format 1."""
    if stored is None or new is None or not is_unsplit(stored):
        return stored == new
    return stored == coarse_bin(new)


def bins_in_order(bins: Ints) -> tuple[int, ...]:
    """The distinct bins from the lowest scores up, with the coarse ones if any may be needed."""
    distinct = set(np.unique(bins).tolist())
    if any(map(is_unsplit, distinct)):
        distinct |= set(map(coarse_bin, distinct))
    return tuple(sorted(distinct, key=bin_edges))


def on_common_bins(histograms: Statistics) -> Statistics:
    """Put each row that has scores from format 1 wholly on the coarse bins, so that it compares."""
    names, values = histograms.names, histograms.values
    if any(unsplit := [is_unsplit(bin_) for bin_, _ in names]):
        rows = values[..., unsplit].any(axis=tuple(range(1, values.ndim)))
        for index, (bin_, column) in enumerate(names):
            if (whole := names.index((coarse_bin(bin_), column))) != index:
                if column != "on_edge":  # A fine bin's edge is not that of the coarse one.
                    values[rows, ..., whole] += values[rows, ..., index]
                values[rows, ..., index] = 0
    return histograms


def on_coarse_bins(histograms: Statistics) -> Statistics:
    coarse = [(coarse_bin(bin_), column) for bin_, column in histograms.names]
    index = {name: n for n, name in enumerate(dict.fromkeys(coarse))}
    values = np.zeros((*histograms.values.shape[:-1], len(index)), np.int64)
    for fine, name in enumerate(coarse):
        values[..., index[name]] += histograms.values[..., fine]
    return Statistics(tuple(index), values)


def bin_edges(index: int) -> tuple[float, float]:
    """The lower and the upper edge of a bin."""
    if index >= _FIRST_FINE_BIN:
        return _FINE_EDGES[index - _FIRST_FINE_BIN], _FINE_EDGES[index - _FIRST_FINE_BIN + 1]
    return _coarse_edge(index), _coarse_edge(index + 1)


def _coarse_edge(index: int) -> float:
    if abs(index) <= _UNIT_BINS:
        return index / _UNIT_BINS
    decade, step = divmod(abs(index) - _UNIT_BINS, _DECADE_BINS)
    return math.copysign((step + 10) * 10**decade / 10, index)
