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
    revision: str | float | None = None
    """The text of a `Decimal`. Before format 4 it was a float."""
    mark: int = 0
    """That of the last repair that wrote the part. A replay's is negative."""
    repaired_at: int = 0
    """In microseconds. Before format 4 it was not kept."""
    overruled: bool = False
    """A `--replace` has changed the part's value, and not only confirmed it."""


_DECODE = msgspec.json.Decoder(dict[str, _Standing]).decode
_UNTOUCHED = _Standing()


class Superseding:
    """For one batch. `rows` is by event, and an event without a revision has the lowest."""

    def __init__(
        self,
        stored: NDArray[Any],
        rows: Ints,
        events: pa.RecordBatch,
        repair: Repair | None,
        now: float,
    ) -> None:
        self._stored, self._rows, self._kind = stored, rows, repair and repair.kind
        self._held = [_DECODE(text) if text else {} for text in stored.tolist()]
        self._now = round(now * 1e6)
        mark = 1 + zlib.crc32(repair.name.encode()) if repair else 0
        self._mark = -mark if self._kind == "replay" else mark
        self._own_times = np.where(to_numpy(events["timed"]), to_numpy(events["time"]), 0)
        offered = events["revision"].to_pylist()
        self._restore_digits(offered)
        held = (each.revision for parts in self._held for each in parts.values())
        self._rank_of, self._revision_at = _ranked([*offered, *held])
        self._ranks = np.array([*map(self._rank_of.__getitem__, offered)], np.int64)

    def _restore_digits(self, offered: list[str | None]) -> None:
        """A revision that a float has rounded is taken to be the first offer that rounds to it."""
        for row, revision in zip(self._rows.tolist(), offered, strict=True):
            if revision is not None and abs(rounded := float(revision)) > _EXACT_FLOATS:
                for part, standing in self._held[row].items():
                    if standing.revision == rounded:
                        self._update(row, part, revision=revision)

    def _update(self, row: int, part: str, **changes: Any) -> None:
        standing = self._held[row].get(part, _UNTOUCHED)
        self._held[row][part] = msgspec.structs.replace(standing, **changes)

    def _column(self, part: str, field: str) -> NDArray[Any]:
        return np.array([getattr(parts.get(part, _UNTOUCHED), field) for parts in self._held])

    def sift(self, part: str, offered: Bools) -> tuple[Bools, Ints]:
        """The offers that count and the rows that give way, for a part whose first value stands."""
        return self._sift(part, offered, self._own_times, np.zeros(len(offered), bool))

    def sift_latest(
        self, part: str, offered: Bools, offers: Writes, held: Writes
    ) -> tuple[Bools, Ints]:
        """The same for a part that may change with time."""
        self._date_old_repairs(part, held)
        present = held.take(self._rows)
        # What this very record wrote is no rival to it, even if its time was then misread.
        is_outdated = present.is_later_than(offers) & (present.sent != offers.sent)
        own_times = np.where(offers.times != offers.sent, offers.times, self._own_times)
        return self._sift(part, offered, own_times, is_outdated)

    def _date_old_repairs(self, part: str, held: Writes) -> None:
        """Before format 4, a repair's only guard was a time one microsecond after its own."""
        undated = (self._column(part, "mark") != 0) & (self._column(part, "repaired_at") == 0)
        for row in np.flatnonzero(undated & (held.values != MISSING)).tolist():
            self._update(row, part, repaired_at=held.times.item(row), overruled=True)
            held.times[row] -= 1

    def _sift(
        self, part: str, offered: Bools, own_times: Ints, is_outdated: Bools
    ) -> tuple[Bools, Ints]:
        """`own_times` has 0 for an event that gives none."""
        if not offered.any():
            return offered, np.zeros(0, np.int64)
        rows, marks = self._rows, self._column(part, "mark")
        ranks = np.array([self._rank_of[p.get(part, _UNTOUCHED).revision] for p in self._held])
        due = np.zeros(len(marks), bool)
        if self._kind != "replace":
            # A repair cannot know what happens after it. An event with no time may be a retry.
            repaired_at = self._column(part, "repaired_at")[rows]
            is_news = (repaired_at > 0) & (own_times > repaired_at)
            offered = offered & ((marks[rows] <= 0) | is_news)
        if self._kind == "replace":
            due[rows[offered]] = True
        elif self._kind == "replay":
            # It knows nothing of corrections that came by another way.
            offered = offered & (self._ranks >= ranks[rows])
            due[rows[offered & ~is_outdated]] = True
            due &= marks <= 0
        due &= marks != self._mark
        best = np.where(due, 0, ranks)
        np.maximum.at(best, rows[offered], self._ranks[offered])
        gone = np.flatnonzero(due | (best > ranks))
        for row in gone.tolist():
            self._update(row, part, revision=self._revision_at[best[row]])
            if due[row]:
                self._update(row, part, mark=self._mark, repaired_at=self._now)
        return offered & (self._ranks == best[rows]), gone

    def note_overruled(self, part: str, rows: Ints) -> None:
        """These rows held another value before this batch."""
        for row in rows.tolist() if self._kind == "replace" else ():
            self._update(row, part, overruled=True)

    def repaired_before(self, part: str) -> Bools:
        """By event: whether an earlier `--replace` wrote this part of its row."""
        marks = self._column(part, "mark")[self._rows]
        found: Bools = (marks > 0) & (marks != self._mark)
        return found

    def was_foreseen(self, part: str, sent: Ints) -> Bools:
        """By event: whether it can be what the repair of its row was made to put right."""
        sent_before = sent <= self._column(part, "repaired_at")[self._rows]
        found: Bools = sent_before | self._column(part, "overruled")[self._rows]
        return found

    def save(self) -> None:
        encode = msgspec.json.encode
        self._stored[:] = [encode(parts).decode() if parts else None for parts in self._held]


def _ranked(
    revisions: Iterable[str | float | None],
) -> tuple[dict[str | float | None, int], list[str | None]]:
    """Each revision's rank, and a revision for each rank. None has the rank 0."""
    exact = {each: Decimal(str(each)) for each in set(revisions) if each is not None}
    in_order = sorted(set(exact.values()))
    rank_at = {number: rank for rank, number in enumerate(in_order, 1)}
    rank_of: dict[str | float | None, int] = {each: rank_at[exact[each]] for each in exact}
    return rank_of | {None: 0}, [None, *map(str, in_order)]
