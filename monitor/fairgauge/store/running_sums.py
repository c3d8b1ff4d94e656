"""Sums over many buckets, kept up to date by reading only the buckets that change."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.counts.sums import sum_by_key


@dataclass(frozen=True)
class RunningSums:
    """The sums of one family's rows, with each piece's rows so that it can be taken out again.

    A piece is a bucket, or all those of a day, and is known by its first bucket. A stretch is some
    pieces that are summed together, and is known in the same way. The first `keys` columns of a row
    name it, and the rest add up.
    """

    keys: int
    totals: Ints
    """The summed rows. Each starts with its stretch."""
    stamps: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    """In order, a row for each piece: itself, and then whatever changes when its rows do."""
    stretches: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The stretch of each piece in `stamps`."""
    pieces: dict[int, NDArray[np.integer]] = field(default_factory=dict)
    """Each piece's rows, without their first column, in the narrowest type that holds them."""

    def changed(self, stamps: Ints) -> Ints:
        """The pieces in `stamps` that must be read."""
        return np.delete(stamps[:, 0], self._unchanged(stamps)[1])

    def updated(self, stamps: Ints, stretches: Ints, read: Ints) -> "RunningSums":
        """The sums of exactly the pieces in `stamps`, given the `changed` ones' rows in order."""
        old, new = self._unchanged(stamps)
        pieces = dict(self.pieces)
        for piece in np.delete(self.stamps[:, 0], old).tolist():
            del pieces[piece]
        changed = np.delete(stamps[:, 0], new)
        narrow = np.min_scalar_type(-1 - np.abs(read[:, 1:]).max(initial=0))
        edges = pairwise([*read[:, 0].searchsorted(changed).tolist(), len(read)])
        for piece, (start, end) in zip(changed.tolist(), edges, strict=True):
            pieces[piece] = read[start:end, 1:].astype(narrow)

        # A piece that has changed or is in another stretch leaves the totals, and enters afresh.
        stays = self.stretches[old] == stretches[new]
        after = RunningSums(self.keys, self.totals, stamps, stretches, pieces)
        went, came = self._rows_except(old[stays]), after._rows_except(new[stays])
        went[:, self.keys :] *= -1
        columns = [*np.concatenate([self.totals, went, came]).T]
        totals = sum_by_key(columns[: self.keys], columns[self.keys :])
        return RunningSums(self.keys, totals, stamps, stretches, pieces)

    def _unchanged(self, stamps: Ints) -> tuple[Ints, Ints]:
        """The places, in its own stamps and in these, of the pieces that are the same in both."""
        places = self.stamps[:, 0].searchsorted(stamps[:, 0])
        new = np.flatnonzero(places < len(self.stamps))
        new = new[(self.stamps[places[new]] == stamps[new]).all(axis=1)]
        return places[new], new

    def _rows_except(self, indexes: Ints) -> Ints:
        """The rows of all the other pieces, each with its stretch."""
        parts = [self.pieces[piece] for piece in np.delete(self.stamps[:, 0], indexes).tolist()]
        stretches = np.delete(self.stretches, indexes).repeat([*map(len, parts)])
        return np.column_stack([stretches, np.concatenate([self.totals[:0, 1:], *parts])])
