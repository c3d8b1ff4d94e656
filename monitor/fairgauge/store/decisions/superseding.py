"""Revisions and repairs: which stored parts give way to the events of a batch. No SQL here.

A part that gives way is emptied, and an offer that is out of date is passed over. The usual
rules then decide among what is left. A row's `revisions` hold, for each part that has them, its
revision and the mark of the last repair that wrote it.
"""

import math
import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.events import Repair

_DECODE = msgspec.json.Decoder(dict[str, tuple[float | None, int]]).decode
_NONE = None, 0


class Superseding:
    """For one batch. `rows` and `revisions` are by event, and NaN is the lowest revision."""

    def __init__(
        self, stored: NDArray[Any], rows: Ints, revisions: Floats, repair: Repair | None
    ) -> None:
        self._stored, self._rows, self._kind = stored, rows, repair and repair.kind
        self._revisions = np.nan_to_num(revisions, nan=-np.inf)
        self._held = [_DECODE(text) if text else {} for text in stored.tolist()]
        # A replay's marks are negative, so that a later one can tell what it must leave alone.
        mark = 1 + zlib.crc32(repair.name.encode()) if repair else 0
        self._mark = -mark if self._kind == "replay" else mark

    def sift(self, part: str, offered: Bools, stands: Bools | None = None) -> tuple[Bools, Ints]:
        """The offers that count, and the rows whose part gives way to them.

        `stands` says of each event whether the stored part is later than it.
        """
        if not offered.any():
            return offered, np.zeros(0, np.int64)
        rows, held = self._rows, [own.get(part, _NONE) for own in self._held]
        revisions = np.array([-np.inf if revision is None else revision for revision, _ in held])
        marks, due = np.array([mark for _, mark in held]), np.zeros(len(held), bool)
        if self._kind == "replay":
            # It knows nothing of corrections that came by another way.
            offered = offered & (marks[rows] <= 0) & (self._revisions >= revisions[rows])
            due[rows[offered if stands is None else offered & ~stands]] = True
        elif self._kind:
            due[rows[offered]] = True
        due &= marks != self._mark
        best = np.where(due, -np.inf, revisions)
        np.maximum.at(best, rows[offered], self._revisions[offered])
        gone, marks = np.flatnonzero(due | (best > revisions)), np.where(due, self._mark, marks)
        for row, revision, mark in zip(
            gone.tolist(), best[gone].tolist(), marks[gone].tolist(), strict=True
        ):
            self._held[row][part] = revision if math.isfinite(revision) else None, mark
        return offered & (self._revisions == best[rows]), gone

    def repaired_before(self, part: str) -> Bools:
        """By event: whether an earlier `--replace` wrote this part of its row."""
        marks = np.array([held.get(part, _NONE)[1] for held in self._held])[self._rows]
        found: Bools = (marks > 0) & (marks != self._mark)
        return found

    def save(self) -> None:
        encode = msgspec.json.encode
        self._stored[:] = [encode(own).decode() if own else None for own in self._held]
