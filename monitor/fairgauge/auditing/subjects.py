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
        self._by = f"by {time}" if time else "by its place in the file"

    def __iter__(self) -> Iterator[RawBatch]:
        done = 0
        for raw in self._rows:
            yield raw.take(np.flatnonzero(self._kept[done : (done := done + len(raw))]))

    @property
    def note(self) -> str:
        kept, rows = self._kept.sum(), len(self._kept)
        return f"Each {self._subject}'s latest row is kept, {self._by}: {kept:,} of {rows:,}."

    @property
    def warning(self) -> str | None:
        """For an audit that keeps every row."""
        if len(self._kept) <= _ROWS_A_SUBJECT * (people := self._kept.sum()):
            return None
        return (
            f"The same people keep coming back: {len(self._kept):,} rows are of {people:,} "
            f"subjects. The tests take each row for another person, and so find breaches too "
            f"readily. --subject {self._subject} keeps each one's latest row."
        )
