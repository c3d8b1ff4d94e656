"""Sums over many buckets, kept up to date by reading only the buckets that change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.counts.sums import merge_rows

Stamp = tuple[int, ...]
"""A bucket, then whatever changes whenever its rows do."""
Rows = NDArray[np.integer]
Read = Callable[[list[int]], Ints]
"""Gives these buckets' rows, each after its bucket."""


class _Stretch(NamedTuple):
    """The buckets between two neighbouring edges."""

    first: int
    stamps: frozenset[Stamp]
    totals: Ints
    """With a last column for how many rows went into each."""


@dataclass(frozen=True)
class RunningSums:
    """Rows have `width` columns: `keys` that name them, and then values to add up."""

    keys: int
    width: int
    buckets: Mapping[Stamp, Rows] = field(default_factory=dict)
    stretches: Mapping[int, _Stretch] = field(default_factory=dict)

    def updated(self, stamps: Ints, edges: Sequence[int], read: Read) -> "RunningSums":
        """The sums of exactly these buckets."""
        stamps = stamps[np.argsort(stamps[:, 0])]
        wanted: list[Stamp] = list(zip(*stamps.T.tolist(), strict=True))
        buckets = {**self.buckets, **_read([s for s in wanted if s not in self.buckets], read)}
        nothing = _Stretch(0, frozenset(), np.zeros((0, self.width + 1), np.int64))
        cuts, stretches = stamps[:, 0].searchsorted(edges).tolist(), {}
        for index, (start, end) in enumerate(pairwise([0, *cuts, len(wanted)])):
            if start < end:
                old, own = self.stretches.get(index, nothing), frozenset(wanted[start:end])
                came = self._signed([buckets[stamp] for stamp in own - old.stamps], 1)
                went = self._signed([buckets[stamp] for stamp in old.stamps - own], -1)
                totals = merge_rows(np.concatenate([old.totals, came, went]), self.keys)
                stretches[index] = _Stretch(wanted[start][0], own, totals)
        return replace(self, buckets={s: buckets[s] for s in wanted}, stretches=stretches)

    def rows(self) -> Ints:
        """The sums between each two edges, each after the first bucket there."""
        dated = [np.insert(s.totals[:, :-1], 0, s.first, axis=1) for s in self.stretches.values()]
        return np.concatenate([np.zeros((0, self.width + 1), np.int64), *dated])

    def _signed(self, parts: list[Rows], sign: int) -> Ints:
        rows = np.ones((sum(map(len, parts)), self.width + 1), np.int64)
        if parts:
            rows[:, :-1] = np.concatenate(parts)
        rows[:, self.keys :] *= sign
        return rows


def _read(stamps: list[Stamp], read: Read) -> dict[Stamp, Rows]:
    """Each one's rows, in the narrowest type that holds them. The stamps are in order."""
    if not stamps:
        return {}
    buckets = [stamp[0] for stamp in stamps]
    rows = read(buckets)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    narrow = np.min_scalar_type(-1 - np.abs(rows[:, 1:]).max(initial=0))
    parts = np.split(rows[:, 1:], rows[:, 0].searchsorted(buckets))[1:]
    return {stamp: part.astype(narrow) for stamp, part in zip(stamps, parts, strict=True)}
