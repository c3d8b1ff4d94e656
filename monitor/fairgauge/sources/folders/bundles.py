"""Joins small files of one layout into one, since opening a file costs far more than its rows."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.counts.events import FILE_SOURCE
from fairgauge.read.events.files import EventFile
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.formats.decoding import decode
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.copies import Copy
from fairgauge.sources.folders.settings import Settings

LARGEST_MEMBER = 2**16
"""Bytes."""
_MOST_ROWS = 2000


class Member(NamedTuple):
    """A small file, taken apart so that it can be joined to others."""

    copy: Copy
    layout: Hashable
    """Its header, keys or schema. Only files that agree in this are joined."""
    header: bytes
    body: bytes | pa.Table
    rows: int


def member_of(copy: Copy) -> Member | None:
    """A file as a member, or None unless it is plain CSV, JSON Lines or Parquet with few rows."""
    if copy.path.suffix in names.PARQUET_ENDINGS:
        return _parquet_member(copy)
    if copy.path.suffix not in names.TEXT_ENDINGS:
        return None
    content = copy.path.read_bytes()
    first_line, _, rest = content.partition(b"\n")
    if copy.path.suffix in (".csv", ".tsv"):
        if not rest.endswith(b"\n"):  # Its last line may be cut off.
            return None
        return Member(copy, first_line, first_line + b"\n", rest, rest.count(b"\n"))
    if type(record := decode(first_line)) is not dict:
        return None
    body = content.removesuffix(b"\n") + b"\n"
    return Member(copy, frozenset(record), b"", body, body.count(b"\n"))


def _parquet_member(copy: Copy) -> Member | None:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(copy.path, coerce_int96_timestamp_unit="us") as file:
            if not 0 < file.metadata.num_rows <= _MOST_ROWS:
                return None
            table = file.read(use_threads=False)
    except Exception:  # Its own load will say what is wrong.
        return None
    return Member(copy, table.schema.remove_metadata(), b"", table, len(table))


def write_joined(members: Sequence[Member]) -> Path:
    """Write all the members' rows to one file, beside the first one's copy."""
    first = members[0]
    path = first.copy.path.with_stem("joined")
    if isinstance(first.body, bytes):
        path.write_bytes(b"".join([first.header, *(member.body for member in members)]))
    else:
        from pyarrow import parquet

        parquet.write_table(pa.concat_tables([member.body for member in members]), path)
    return path


class Bundle(EventFile):
    """The joined file. Each of its rows keeps its own file's name, line and turn."""

    def __init__(
        self, joined: NamedFile, members: Sequence[Member], origins: list[str], settings: Settings
    ) -> None:
        """`origins` are what the store calls the members."""
        source = settings.source
        super().__init__(joined, settings.models, source.model, None, settings.options)
        self.sources = [FILE_SOURCE + origin for origin in origins]
        self.digests = [self.table.digest_of_twin(member.copy.path) for member in members]
        self.starts = np.array([0, *accumulate(member.rows for member in members)])
        """The index of each member's first row, and at the end the number of all rows."""
        self._first_line = 2 if members[0].header else 1

    def is_plain(self) -> bool:
        """Whether each line is a row, and no file's dates or numbers are read by another's."""
        lines = np.hstack([np.zeros(0, int), *(raw.positions for raw in self.table.batches())])
        has_a_row_a_line = np.array_equal(lines - self._first_line, np.arange(self.starts[-1]))
        return has_a_row_a_line and not self._spellings.rewrites(self._reader.paths)

    def _arrivals(
        self,
        clock: Callable[[], float],
        first_loaded_at: Callable[[str], float],
        numbered: bool = False,
    ) -> Iterator[tuple[Arrivals, Origin]]:
        sent = np.array([*map(first_loaded_at, self.digests)])
        for arrivals, origin in super()._arrivals(clock, lambda _: 0, numbered):
            raw = arrivals.raw
            member = self.starts.searchsorted(raw.positions - self._first_line, "right") - 1
            in_own_files = replace(raw, positions=raw.positions - self.starts[member])
            yield (
                Arrivals(in_own_files, member, sent[member]),
                replace(origin, sources=self.sources),
            )
