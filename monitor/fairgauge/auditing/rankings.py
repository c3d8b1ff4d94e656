"""The rankings of `--per`: which rows belong together, and their order by score."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.arrow import from_numpy
from fairgauge.base.groups import spell
from fairgauge.config.model import MADE_RANK
from fairgauge.read.columns import read_each
from fairgauge.read.numbers import read_scores
from fairgauge.read.raw import RawBatch
from fairgauge.read.values import is_nothing

NO_RANKING = -1
# The tests see how much rankings differ by how much buckets do, so few rankings share one.
_BUCKETS = 4096


def _names(raw: RawBatch, per: str) -> tuple[list[str | None], Ints]:
    """The names of rankings, and each row's index among them. Letter case tells two apart."""
    return read_each(raw[per], lambda name: None if is_nothing(name) else spell(name))[:2]


def ranking_buckets(raw: RawBatch, per: str) -> Ints:
    """A bucket for each row, which depends only on its ranking's name, or NO_RANKING."""
    names, codes = _names(raw, per)
    buckets = [
        zlib.crc32(n.encode(errors="replace")) % _BUCKETS if n else NO_RANKING for n in names
    ]
    return np.array(buckets, np.int64)[codes]


class RankedRows:
    """Some rows with a column of their ranks. Rows with equal scores share the better rank."""

    def __init__(self, rows: Iterable[RawBatch], per: str, score: str) -> None:
        self._rows, numbers = rows, dict[str, int]()
        rankings, scores = [np.zeros(0, np.int64)], [np.zeros(0)]
        for raw in rows:
            names, codes = _names(raw, per)
            indexes = [numbers.setdefault(n, len(numbers)) if n else NO_RANKING for n in names]
            rankings.append(np.array(indexes, np.int64)[codes])
            scores.append(read_scores(raw[score])[0])
        self._per, self._rankings = per, np.concatenate(rankings)
        self._ranks = _ranks(self._rankings, np.concatenate(scores))

    def __iter__(self) -> Iterator[RawBatch]:
        done = 0
        for raw in self._rows:
            ranks = self._ranks[done : done + len(raw)]
            done += len(raw)
            yield replace(raw, columns=raw.columns | {MADE_RANK: from_numpy(ranks, ranks > 0)})

    def sizes(self, top: int) -> tuple[int, int]:
        """How many rankings there are, and how many rows ties add to their tops."""
        chosen = np.bincount(self._rankings[self._ranks <= top])
        return int(np.count_nonzero(chosen)), int(np.maximum(chosen - top, 0).sum())


def rankings_note(per: str, top: int, rankings: int, extra: int) -> str:
    note = f"The top {top:,} scores of each {per} are positive, in {rankings:,} rankings."
    rows = "1 row" if extra == 1 else f"{extra:,} rows"
    return f"{note} Ties at the cut add {rows}." if extra else note


def _ranks(rankings: Ints, scores: Floats) -> Floats:
    """Each row's rank from 1, or NaN for a row with no score or in no ranking."""
    rows = np.flatnonzero((rankings != NO_RANKING) & np.isfinite(scores))
    rows = rows[np.lexsort((-scores[rows], rankings[rows]))]
    new_ranking = np.diff(rankings[rows], prepend=NO_RANKING) != 0
    new_score = new_ranking | (np.diff(scores[rows], prepend=np.inf) != 0)
    first, best = (
        np.maximum.accumulate(np.arange(len(rows)) * new) for new in (new_ranking, new_score)
    )
    ranks = np.full(len(scores), np.nan)
    ranks[rows] = best - first + 1
    return ranks
