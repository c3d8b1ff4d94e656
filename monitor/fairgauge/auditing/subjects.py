"""People who are in a file more than once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import TEXT, to_numpy
from fairgauge.base.errors import InputError
from fairgauge.read.columns import NO_TIME, is_given, read_ids, read_times
from fairgauge.read.faults import MissingValueError, in_rows
from fairgauge.read.raw import RawBatch

_ROWS_A_SUBJECT = 1.5
"""With more than this on average, taking rows for people matters to the tests."""


class LatestRows:
    """Each subject's latest row, by its time and then its place. One without a subject is kept.

    A row that cannot be put in order is kept too, but marked as unread, so that it counts as lost.
    """

    def __init__(self, rows: Iterable[RawBatch], subject: str, time: str | None) -> None:
        self._rows, self._subject, self._time = rows, subject, time
        subjects, times = [pa.nulls(0, TEXT)], [np.zeros(0, np.int64)]
        unread, done = list[int](), 0
        self._repeats = self._repeats_without_subject = 0
        """The rows that were merged into others. Those without a subject are all kept."""
        for raw in rows:
            subjects.append(read_ids("subject", raw[subject])[0])
            if raw.repeats is not None:
                self._repeats += int((raw.repeats - 1).sum())
                self._repeats_without_subject += int(
                    (raw.repeats - 1)[~is_given(subjects[-1])].sum()
                )
            batch_times, errors = read_times("time", raw[time or ""])
            if untimed := errors.keys() - raw.unread.keys():
                row = min(untimed)
                raise InputError(
                    f"column {time} says which row of each {subject} is the latest, but on "
                    f"{raw.line(row)} the {errors[row]}"
                )
            times.append(batch_times)
            unread += [done + row for row in raw.unread]
            done += len(raw)
        codes = to_numpy(pa.concat_arrays(subjects).dictionary_encode().indices, -1).copy()
        codes[unread] = -1
        all_times = np.concatenate(times)
        has_others = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
        self._is_untimed = has_others & (all_times == NO_TIME) & (time is not None)
        order = np.lexsort((all_times, codes))
        self._kept = (codes < 0) | self._is_untimed
        self._kept[order[np.diff(codes[order], append=-2) != 0]] = True

    def _with_flags(self, flags: Bools) -> Iterator[tuple[RawBatch, Bools]]:
        done = 0
        for raw in self._rows:
            here = slice(done, done + len(raw))
            done += len(raw)
            why = f"no {self._time}, so it is not known whether this row is the latest"
            unread = in_rows(self._is_untimed[here], MissingValueError(why))
            unread |= read_ids("subject", raw[self._subject])[1]
            yield replace(raw, unread=unread | raw.unread), flags[here]

    def __iter__(self) -> Iterator[RawBatch]:
        for raw, kept in self._with_flags(self._kept):
            yield raw.take(np.flatnonzero(kept))

    def superseded(self) -> Iterator[RawBatch]:
        for raw, superseded in self._with_flags(~self._kept):
            yield raw.take(np.flatnonzero(superseded))

    def sizes(self) -> tuple[int, int]:
        """How many rows are kept, and how many there are."""
        kept = int(self._kept.sum()) + self._repeats_without_subject
        return kept, len(self._kept) + self._repeats


def kept_note(subject: str, time: str | None, people: int, rows: int) -> str:
    order = f"by {time}" if time else "by its place in the file"
    return f"Each {subject}'s latest row is kept, {order}: {people:,} of {rows:,}."


def repeats_warning(subject: str, people: int, rows: int) -> str | None:
    """A warning for an audit that keeps every row, if many rows are of the same people."""
    if rows <= _ROWS_A_SUBJECT * people:
        return None
    return (
        f"The same people keep coming back: {rows:,} rows are of {people:,} subjects. The tests "
        "take each row for another person, and so find breaches too readily. "
        f"--subject {subject} keeps each one's latest row."
    )
