"""The hashes of the rows that a source has taken: an entry for each version of a row and model.

The entries are kept in runs, each sorted by key and stored as one mark. New entries make a new run,
which is merged with the one before it until it is full. Full runs are worked on in a temporary
file, so that memory does not grow with the table.
"""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Ints
from fairgauge.sources.sql.hashing import Hashes

RUNS = "rows/"
FULL_RUN = 100_000
_ENTRIES_AT_ONCE = 200_000
ENTRY = np.dtype(
    [
        ("key", "<u8"),  # The hash of the model and the id.
        ("content", "<u8"),  # The hash of all else that the model reads: see `WITHOUT_OUTCOMES`.
        ("cursor", "<f8"),  # As in `Cursors`. NaN if it was another column's.
        ("read_at", "<u4"),  # In seconds.
        ("time", "<u2"),  # A hash of the decision's time, or 0 if there is none.
        ("traits", "u1"),
        ("state", "u1"),
    ]
)
Entries = NDArray[Any]
WITHOUT_OUTCOMES = np.uint64(0xFFFFFFFF00000000)
"""The bits of `content` on which the label, its time and the actuals have no bearing."""


class Trait(IntFlag):
    """What is special about a row."""

    NAMELESS = 1
    """It has no id or no model, so an update of it looks like another row."""
    COPY = 2
    """It is for several models, and another entry stands for it in counts of rows."""
    REUSED = 4
    """Its id belongs to an earlier decision."""
    OUTDATED = 8
    """It came after a version with a higher cursor."""
    HAD_OUTCOME = 16
    """It or an earlier version has a label or an actual."""
    MET = 32
    """It has been fetched since the last comparison of all rows began. This is not stored."""
    STAMPED = 64
    """Its cursor is a time. SQLite does not say when a column of times becomes one of numbers."""
    NULLED = 128
    """It has no label or actual, though an earlier version had."""


class State(IntEnum):
    """What is known of whether the table still has a version of a row."""

    PRESENT = 0
    SUPERSEDED = 1
    DELETED = 2
    LEFT_OUT = 3
    """The source has been changed, and no longer selects it."""


def has_trait(entries: Entries, traits: Trait) -> Bools:
    """Which entries have any of some traits."""
    has_one: Bools = entries["traits"] & traits.value != 0
    return has_one


def give_trait(entries: Entries, trait: Trait, chosen: Bools) -> None:
    entries["traits"][chosen] |= trait.value


class Found(NamedTuple):
    """The entries that have some keys, from the oldest to the newest for each key."""

    asker: Ints
    """For each entry, the index of its key among those that were asked for."""
    entries: Entries
    runs: Ints
    places: Ints


class _Run:
    """Entries in the order of their keys, and of their arrival where keys are equal."""

    def __init__(self, number: int, entries: Entries, scratch: Any) -> None:
        self.number, self.size, self._scratch = number, len(entries), scratch
        self._in_memory: Entries | None = entries
        if self.size >= FULL_RUN:
            self._in_memory, self._offset = None, scratch.seek(0, 2)
            scratch.write(entries.tobytes())
            scratch.flush()
        self.stored_checksum = zlib.crc32(_mark_of(entries))
        self.absorbed: list[str] = []
        """The names of the runs that were merged into it, whose marks the store still has."""

    @property
    def name(self) -> str:
        return f"{RUNS}{self.number:012}"

    @property
    def entries(self) -> Entries:
        """They may be written to. A full run's take memory only while they are held."""
        if self._in_memory is not None:
            return self._in_memory
        return np.asarray(np.memmap(self._scratch, ENTRY, "r+", self._offset, (self.size,)))


def _mark_of(entries: Entries) -> bytes:
    stored = entries.copy()
    stored["traits"] &= ~np.uint8(Trait.MET)
    return stored.tobytes()


def _in_order(entries: Entries) -> Entries:
    return entries.take(entries["key"].argsort(kind="stable"))


class SeenRows:
    """One source's entries. A method that adds or drops some gives the marks to commit."""

    def __init__(self, marks: Iterable[tuple[str, bytes]]) -> None:
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        self._runs = [
            _Run(int(name.removeprefix(RUNS)), np.frombuffer(mark, ENTRY).copy(), self._scratch)
            for name, mark in marks
        ]

    def __len__(self) -> int:
        return sum(run.size for run in self._runs)

    @property
    def has_ids(self) -> bool:
        """Whether any row had an id."""
        return any(not has_trait(run.entries, Trait.NAMELESS).all() for run in self._runs)

    def close(self) -> None:
        self._scratch.close()

    def find(self, keys: Hashes) -> Found:
        """The entries of some keys, which must be in order and differ."""
        nothing = np.zeros(0, np.int64)
        pieces = [Found(nothing, np.zeros(0, ENTRY), nothing, nothing)]
        for index, run in enumerate(self._runs):
            entries = run.entries
            held = np.ascontiguousarray(entries["key"])
            starts = held.searchsorted(keys)
            hits = np.flatnonzero(held.take(starts, mode="clip") == keys)
            sizes = held.searchsorted(keys[hits], "right") - starts[hits]
            places = spans(starts[hits], sizes)
            runs = np.full(len(places), index)
            pieces.append(Found(np.repeat(hits, sizes), entries.take(places), runs, places))
        found = Found(*map(np.concatenate, zip(*pieces, strict=True)))
        order = found.asker.argsort(kind="stable")
        return Found(*(column.take(order) for column in found))

    def write_back(self, found: Found) -> None:
        """Keep what was changed in some entries. It is stored when its run next is."""
        for index in np.unique(found.runs).tolist():
            chosen = found.runs == index
            self._runs[index].entries[found.places[chosen]] = found.entries[chosen]

    def add(self, entries: Entries) -> dict[str, bytes | None]:
        marks: dict[str, bytes | None] = {}
        number = self._runs[-1].number + 1 if self._runs else 0
        while self._runs and self._runs[-1].size < min(FULL_RUN, 2 * len(entries)):
            earlier = self._runs.pop()
            entries, number = np.concatenate([earlier.entries, entries]), earlier.number
            marks[earlier.name] = None
        entries = _in_order(entries)
        self._runs.append(run := _Run(number, entries, self._scratch))
        return marks | {run.name: _mark_of(entries)}

    def changed_marks(self) -> Iterator[dict[str, bytes | None]]:
        """The runs that differ from their marks, one at a time."""
        for run in [*self._runs]:
            mark, absorbed = _mark_of(run.entries), dict.fromkeys(run.absorbed)
            checksum, run.absorbed = zlib.crc32(mark), []
            if not run.size:
                self._runs.remove(run)
                yield absorbed | {run.name: None}
            elif absorbed or checksum != run.stored_checksum:
                run.stored_checksum = checksum
                yield absorbed | {run.name: mark}

    def forget_cursors(self) -> None:
        for run in self._runs:
            run.entries["cursor"] = np.nan

    def cursors_of_present_rows(self) -> Iterator[NDArray[np.float64]]:
        """The cursors of the rows that the table should have, some at a time."""
        for run in self._runs:
            entries = run.entries
            is_row = ~has_trait(entries, Trait.COPY)
            yield entries["cursor"][is_row & (entries["state"] == State.PRESENT.value)]

    def start_comparing(self) -> None:
        """Take no entry as met. All the table's rows are about to be."""
        for run in self._runs:
            run.entries["traits"] &= ~np.uint8(Trait.MET)

    def finish_comparing(self, missing: State, forget_before: float) -> dict[str, int]:
        """Give the ids that were not met the state `missing`, and drop what is of no more use.

        Missing ids that were read before `forget_before` are dropped too. Returns the figures.
        """
        figures = {"deleted": 0, "label_nulled": 0, "set_back": 0}
        slices = len(self) // _ENTRIES_AT_ONCE + 1
        starts = np.array([2**64 * n // slices for n in range(slices)], np.uint64)
        cuts = [[*run.entries["key"].searchsorted(starts), run.size] for run in self._runs]
        is_kept = [np.ones(run.size, bool) for run in self._runs]
        for n in range(slices if self._runs else 0):
            parts = [slice(cut[n], cut[n + 1]) for cut in cuts]
            pieces = [run.entries[part].copy() for run, part in zip(self._runs, parts, strict=True)]
            entries = np.concatenate(pieces)
            kept = _settle(entries, missing, forget_before, figures)
            first = 0
            for run, part, flags in zip(self._runs, parts, is_kept, strict=True):
                end = first + part.stop - part.start
                run.entries["state"][part] = entries["state"][first:end]
                flags[part], first = kept[first:end], end
        if not all(flags.all() for flags in is_kept):
            self._compact(is_kept)
        return figures

    def _compact(self, is_kept: list[Bools]) -> None:
        """Copy the entries that are kept to a new file, and merge the runs that are no longer full.

        Otherwise the file, and the runs that stay in memory, would grow with every update.
        """
        scratch, runs = tempfile.TemporaryFile(), []  # noqa: SIM115
        group: list[tuple[_Run, Entries]] = []
        for run, flags in zip(self._runs, is_kept, strict=True):
            group.append((run, run.entries[flags]))
            if sum(len(kept) for _, kept in group) >= FULL_RUN or run is self._runs[-1]:
                runs.append(_merged(group, scratch))
                group = []
        self._scratch.close()
        self._scratch, self._runs = scratch, runs


def _merged(group: list[tuple[_Run, Entries]], scratch: Any) -> _Run:
    """One run in place of some neighbours, each given with the entries that it keeps."""
    (first, *others), kept = zip(*group, strict=True)
    run = _Run(first.number, _in_order(np.concatenate(kept)), scratch)
    run.stored_checksum, run.absorbed = first.stored_checksum, [other.name for other in others]
    return run


def _settle(entries: Entries, missing: State, before: float, figures: dict[str, int]) -> Bools:
    """Set the states of all the entries of some keys, add to the figures, and say which to keep."""
    _, ids = np.unique(entries["key"], return_inverse=True)
    states, is_met = entries["state"], has_trait(entries, Trait.MET)
    is_standing = np.zeros(len(entries), bool)
    is_standing[standing_entries(ids, entries)] = True
    has_row = (np.bincount(ids, is_met) > 0)[ids]
    states[~is_met & has_row] = State.SUPERSEDED
    states[~has_row & (states < State.DELETED.value)] = missing
    is_kept: Bools = is_met | is_standing & (has_row | (entries["read_at"] >= before))
    is_reported = is_kept & ~has_trait(entries, Trait.COPY | Trait.NAMELESS)
    figures["deleted"] += int((is_reported & (states == State.DELETED.value)).sum())
    figures["set_back"] += int((is_reported & ~is_met & has_row).sum())
    is_nulled = is_standing & is_met & has_trait(entries, Trait.NULLED)
    figures["label_nulled"] += int((is_reported & is_nulled).sum())
    return is_kept


def standing_entries(ids: Ints, entries: Entries) -> Ints:
    """For each id in order, the index of the entry whose version is counted.

    That is its newest which was not outdated when it came. An id's entries must be oldest first.
    """
    is_counted = ~has_trait(entries, Trait.OUTDATED)
    order = np.lexsort((is_counted, ids))
    standing: Ints = order[np.diff(ids[order], append=-1) != 0]
    return standing


def spans(starts: Ints, sizes: Ints) -> Ints:
    """The indexes of several ranges, one after the other."""
    indexes: Ints = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return indexes
