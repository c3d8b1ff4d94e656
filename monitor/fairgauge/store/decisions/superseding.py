"""The first steps of the order of writes: a repair, then the revision. No SQL here.

A part that gives way is emptied, and an offer that is out of date is passed over. `latest.py` then
decides among what is left, or for a decision, a value and a subject the first stands. A row's
`revisions` hold a `_Standing` for each part that has had a revision or a repair.
"""

import zlib
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import to_numpy
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Repair
from fairgauge.store.decisions.latest import Writes

_EXACT_FLOATS = 2**53


class _Standing(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    """The revision and the last repair of one part of one row, as its `revisions` hold them."""

    revision: str | float | None = None
    """The text of a `Decimal`. Before format 4 it was a float."""
    mark: int = 0
    """A checksum of the name of the last repair that wrote the part. A replay's is negative."""
    repaired_at: int = 0
    """In microseconds. Before format 4 it was not kept."""
    overruled: bool = False
    """A `--replace` has changed the part's value, and not only confirmed it."""


_DECODE = msgspec.json.Decoder(dict[str, _Standing]).decode
_UNTOUCHED = _Standing()


class Superseding:
    """The revisions and repairs of one batch's rows, and which offers they let through.

    `stored` is the rows' column `revisions`, which `save` writes back. `rows` has each event's row.
    An event without a revision has the lowest.
    """

    def __init__(
        self,
        stored: NDArray[Any],
        rows: Ints,
        events: pa.RecordBatch,
        repair: Repair | None,
        now: float,
    ) -> None:
        self._stored, self._rows = stored, rows
        self._kind = repair.kind if repair else None
        self._held = [_DECODE(text) if text else {} for text in stored.tolist()]
        self._now = round(now * 1e6)
        mark = 1 + zlib.crc32(repair.name.encode()) if repair else 0
        self._mark = -mark if self._kind == "replay" else mark
        self._stated_times = np.where(to_numpy(events["timed"]), to_numpy(events["time"]), 0)
        offered = events["revision"].to_pylist()
        self._restore_digits(offered)
        held = (standing.revision for parts in self._held for standing in parts.values())
        self._rank_of, self._revision_at = _ranked([*offered, *held])
        self._ranks = np.array([*map(self._rank_of.__getitem__, offered)], np.int64)

    def _restore_digits(self, offered: list[str | None]) -> None:
        """Replace each revision that a float has rounded by the first offer that rounds to it."""
        for row, revision in zip(self._rows.tolist(), offered, strict=True):
            if revision is not None and abs(rounded := float(revision)) > _EXACT_FLOATS:
                for part, standing in self._held[row].items():
                    if standing.revision == rounded:
                        self._update(row, part, revision=revision)

    def _update(self, row: int, part: str, **changes: Any) -> None:
        standing = self._held[row].get(part, _UNTOUCHED)
        self._held[row][part] = msgspec.structs.replace(standing, **changes)

    def _column(self, part: str, field: str) -> NDArray[Any]:
        """One field of a part's `_Standing`, by row."""
        return np.array([getattr(parts.get(part, _UNTOUCHED), field) for parts in self._held])

    def sift(self, part: str, offered: Bools) -> tuple[Bools, Ints]:
        """The offers that count and the rows that give way, for a part whose first value stands."""
        return self._sift(part, offered, self._stated_times, np.zeros(len(offered), bool))

    def sift_latest(
        self, part: str, offered: Bools, offers: Writes, held: Writes
    ) -> tuple[Bools, Ints]:
        """The offers that count and the rows that give way, for a part whose latest value wins."""
        self._date_old_repairs(part, held)
        present = held.take(self._rows)
        # What this very record wrote is no rival to it, even if its time was then misread.
        is_outdated = present.is_later_than(offers) & (present.sent != offers.sent)
        stated_times = np.where(offers.times != offers.sent, offers.times, self._stated_times)
        return self._sift(part, offered, stated_times, is_outdated)

    def _date_old_repairs(self, part: str, held: Writes) -> None:
        """Give a `repaired_at` to the parts that were repaired before format 4.

        Such a repair's only guard was a time one microsecond after its own.
        """
        undated = (self._column(part, "mark") != 0) & (self._column(part, "repaired_at") == 0)
        for row in np.flatnonzero(undated & (held.values != MISSING)).tolist():
            self._update(row, part, repaired_at=held.times.item(row), overruled=True)
            held.times[row] -= 1

    def _sift(
        self, part: str, offered: Bools, stated_times: Ints, is_outdated: Bools
    ) -> tuple[Bools, Ints]:
        """The offers that count and the rows that give way, whose standings are updated.

        `stated_times` has each event's own time, or 0 if it gives none.
        """
        if not offered.any():
            return offered, np.zeros(0, np.int64)
        rows, marks = self._rows, self._column(part, "mark")
        ranks = np.array([self._rank_of[p.get(part, _UNTOUCHED).revision] for p in self._held])
        is_repaired = np.zeros(len(marks), bool)
        if self._kind != "replace":
            # A repair cannot know what happens after it. An event with no time may be a retry.
            repaired_at = self._column(part, "repaired_at")[rows]
            is_news = (repaired_at > 0) & (stated_times > repaired_at)
            offered = offered & ((marks[rows] <= 0) | is_news)
        if self._kind == "replace":
            is_repaired[rows[offered]] = True
        elif self._kind == "replay":
            # It knows nothing of corrections that came by another way.
            offered = offered & (self._ranks >= ranks[rows])
            is_repaired[rows[offered & ~is_outdated]] = True
            is_repaired &= marks <= 0
        is_repaired &= marks != self._mark
        best_ranks = np.where(is_repaired, 0, ranks)
        np.maximum.at(best_ranks, rows[offered], self._ranks[offered])
        giving_way = np.flatnonzero(is_repaired | (best_ranks > ranks))
        for row in giving_way.tolist():
            self._update(row, part, revision=self._revision_at[best_ranks[row]])
            if is_repaired[row]:
                self._update(row, part, mark=self._mark, repaired_at=self._now)
        return offered & (self._ranks == best_ranks[rows]), giving_way

    def note_overruled(self, part: str, rows: Ints) -> None:
        """Note the rows in which this batch has changed a part's value, if it is a `--replace`."""
        if self._kind == "replace":
            for row in rows.tolist():
                self._update(row, part, overruled=True)

    def repaired_before(self, part: str) -> Bools:
        """Which events have a row in which an earlier `--replace` wrote this part."""
        marks = self._column(part, "mark")[self._rows]
        is_repaired: Bools = (marks > 0) & (marks != self._mark)
        return is_repaired

    def was_foreseen(self, part: str, sent: Ints) -> Bools:
        """Which events can be what the repair of their row was made to put right."""
        sent_before = sent <= self._column(part, "repaired_at")[self._rows]
        is_foreseen: Bools = sent_before | self._column(part, "overruled")[self._rows]
        return is_foreseen

    def save(self) -> None:
        """Write the standings back to the rows' column."""
        encode = msgspec.json.encode
        self._stored[:] = [encode(parts).decode() if parts else None for parts in self._held]


def _ranked(
    revisions: Iterable[str | float | None],
) -> tuple[dict[str | float | None, int], list[str | None]]:
    """Each revision's rank, and a revision for each rank. None has the rank 0."""
    exact = {
        revision: Decimal(str(revision)) for revision in set(revisions) if revision is not None
    }
    in_order = sorted(set(exact.values()))
    rank_at = {number: rank for rank, number in enumerate(in_order, 1)}
    rank_of: dict[str | float | None, int] = {
        revision: rank_at[exact[revision]] for revision in exact
    }
    return rank_of | {None: 0}, [None, *map(str, in_order)]
