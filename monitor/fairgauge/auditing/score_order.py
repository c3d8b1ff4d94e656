"""Spreads scores over the histogram's bins by their order, which is all that an AUC reads.

The bins are fixed, so scores from 650 to 750 share ten. A file can be read twice, and so can have
bins that each hold about as many of its scores.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from fairgauge.auditing.selection import Selection
from fairgauge.base.arrays import Floats, Ints
from fairgauge.counts.score_bins import bin_edges, score_bin
from fairgauge.read.numbers import read_scores
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.far_numbers import sizes_by_number

_BINS = 300
_STEPS = 2**17
"""The steps between two powers of two. Scores within one step are never told apart."""
_FIRST_BIN = score_bin(1)
_EDGES = np.array([bin_edges(_FIRST_BIN + index) for index in range(_BINS + 1)])

_Steps = tuple[Floats, Ints]
"""The lowest score and the number of scores in each step that has some, in order."""


class ScoreOrder:
    """Bins that each hold about as many of one column's scores."""

    def __init__(self, rows: Selection, column: str) -> None:
        lowest, sizes = _joined(rows.each(partial(_steps_of, column)))
        middles = (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)
        firsts = np.unique((middles * _BINS).astype(np.int64), return_index=True)[1]
        self._starts = lowest[firsts]

    def stand_ins(self, scores: Floats) -> Floats:
        """Numbers in the scores' order, which fall into the fixed bins as the scores do into these.

        A bin's lowest score gets the bin's edge, as a true tie must.
        """
        if not len(self._starts):
            return scores
        bins = np.maximum(self._starts.searchsorted(scores, side="right") - 1, 0)
        on_edge = scores == self._starts[bins]
        stand_ins = np.where(on_edge, _EDGES[bins, 0], _EDGES[bins].mean(axis=1))
        return np.where(np.isfinite(scores), stand_ins, np.nan)


def _steps_of(column: str, rows: Iterable[RawBatch]) -> _Steps:
    steps: _Steps = np.zeros(0), np.zeros(0, np.int64)
    for raw in rows:
        scores = read_scores(raw[column])[0]
        is_scored = np.isfinite(scores)
        steps = _joined([steps, sizes_by_number(scores[is_scored], raw.sizes[is_scored])])
    return steps


def _joined(parts: list[_Steps]) -> _Steps:
    scores, sizes = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = scores.argsort()
    fractions, exponents = np.frexp(scores[order])
    steps = np.ldexp(np.floor(fractions * 2 * _STEPS), exponents)
    firsts = np.unique(steps, return_index=True)[1]
    return scores[order][firsts], np.add.reduceat(sizes[order], firsts)
