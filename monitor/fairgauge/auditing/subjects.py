"""People who are in a file more than once."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import TEXT, to_numpy
from fairgauge.read.columns import read_ids, read_times
from fairgauge.read.raw import RawBatch

_ROWS_A_SUBJECT = 1.5
"""With more than this on average, taking rows for people matters to the tests."""


class LatestRows:
    """Each subject's latest row, by its time and then its place. One without a subject is kept."""

    def __init__(self, rows: Iterable[RawBatch], subject: str, time: str | None) -> None:
        self._rows, self._subject = rows, subject
        subjects, times = [pa.nulls(0, TEXT)], [np.zeros(0, np.int64)]
        for raw in rows:
            subjects.append(read_ids("subject", raw[subject])[0])
            times.append(read_times("time", raw[time or ""])[0])
        codes = to_numpy(pa.concat_arrays(subjects).dictionary_encode().indices, -1)
        order = np.lexsort((np.concatenate(times), codes))
        self._kept = codes < 0
        self._kept[order[np.diff(codes[order], append=-2) != 0]] = True

    def __iter__(self) -> Iterator[RawBatch]:
        done = 0
        for raw in self._rows:
            yield raw.take(np.flatnonzero(self._kept[done : (done := done + len(raw))]))

    def sizes(self) -> tuple[int, int]:
        """How many rows are kept, and how many there are."""
        return int(self._kept.sum()), len(self._kept)


def kept_note(subject: str, time: str | None, people: int, rows: int) -> str:
    order = f"by {time}" if time else "by its place in the file"
    return f"Each {subject}'s latest row is kept, {order}: {people:,} of {rows:,}."


def repeats_warning(subject: str, people: int, rows: int) -> str | None:
    """For an audit that keeps every row."""
    if rows <= _ROWS_A_SUBJECT * people:
        return None
    return (
        f"The same people keep coming back: {rows:,} rows are of {people:,} subjects. The tests "
        "take each row for another person, and so find breaches too readily. "
        f"--subject {subject} keeps each one's latest row."
    )
