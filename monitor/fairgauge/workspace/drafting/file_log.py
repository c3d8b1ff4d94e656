"""A file or a folder of parts, as `init` reads it."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from fairgauge.base.arrays import Ints, combinations
from fairgauge.base.errors import InputError
from fairgauge.read.columns import read_each
from fairgauge.read.object_stores import ListedFile, ObjectFolder, is_url, path_below
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.managed import managed_table_among
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.part_names import is_passed_over
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused
from fairgauge.workspace.drafting.sample import (
    MOST_COMBINATIONS,
    SAMPLE_ROWS,
    Row,
    Tally,
    cell_text,
    flatten,
    rows_of,
)

_MOST_OBJECTS, _MOST_BYTES = 100, 2**28
"""How much of a folder in an object store is fetched."""


class FileLog:
    """The `Log` of some local files. All their rows are read, and few are kept."""

    def __init__(self, path: NamedFile, options: FileOptions) -> None:
        self.name, self._path, self._options = str(path), path, options
        header = Table(path, (), options)
        refuse_unused(options, [header], (), ())
        self._columns = [name.strip() for name in header.columns if name.strip()]
        self._table = Table(path, self._columns, options)

    def head(self) -> list[Row]:
        records = islice(self._table.rows(), SAMPLE_ROWS)
        rows = [flatten(record) for _, record in records if isinstance(record, dict)]
        if not any(rows):
            raise InputError(f"{self.name}: no rows could be read")
        return rows

    def can_tally(self, column: str) -> bool:
        return True

    def tally(self, columns: Sequence[str]) -> Tally:
        tally: Tally = Counter()
        for batch in Table(self._path, columns or self._columns[:1], self._options).batches():
            cells = [_cells(batch, column) for column in columns]
            examples, index = combinations([codes for _, codes in cells], len(batch))
            for row, size in zip(examples.tolist(), np.bincount(index).tolist(), strict=True):
                tally[tuple(texts[codes[row]] for texts, codes in cells)] += size
            if len(tally) > MOST_COMBINATIONS:
                break
        return tally

    def rows_by(
        self, column: str | None, sizes: Mapping[str | None, int]
    ) -> dict[str | None, list[Row]]:
        """The rows come from all over the files, since their columns may have changed."""
        rows: dict[str | None, list[Row]] = {value: [] for value in sizes}
        random = np.random.default_rng(0)  # Every nth row could fall in step with the log.
        paths = [*dict.fromkeys([*self._columns, *filter(None, [column])])]
        for batch in Table(self._path, paths, self._options).batches():
            texts, codes = _cells(batch, column)
            chances = np.array([SAMPLE_ROWS / sizes[t] if t in sizes else 0 for t in texts])
            chosen = np.flatnonzero(random.random(len(batch)) < chances[codes])
            for row in rows_of(batch.take(chosen)):
                rows.setdefault(row.get(column) if column else None, []).append(row)
        return rows

    def standardize(self, batch: RawBatch, numbers: Sequence[str]) -> RawBatch:
        spellings = Spellings(Table(self._path, numbers, self._options), (), numbers, self._options)
        spellings.see(batch)
        spellings.settle()
        return spellings.standardize(batch)


@contextmanager
def recent_copy(
    location: str, open_whole: Callable[[str], AbstractContextManager[object]]
) -> Iterator[tuple[NamedFile, list[str]]]:
    """What the user named, or of a large folder in an object store its newest files.

    It comes with the lines to check about what was left out.
    """
    folder = ObjectFolder(location) if is_url(location) else None
    listed = folder.files() if folder else []
    files = [file for file in listed if not is_passed_over(file.name)]
    newest = _newest(files)
    is_managed = managed_table_among(file.name for file in listed) is not None
    if folder is None or len(newest) == len(files) or is_managed:
        with open_whole(location) as whole:
            assert isinstance(whole, NamedFile)
            yield whole, []
        return
    with tempfile.TemporaryDirectory(prefix="fairgauge-") as scratch:
        for file in newest:
            folder.fetch(file.name, path_below(Path(scratch), file.name))
        caution = (
            f"Only the newest {len(newest):,} of the {len(files):,} files were looked at. Rows of "
            "a model or with a decision that is only in the others will be rejected."
        )
        yield NamedFile(Path(scratch), folder.url, folder.url.rpartition("/")[2]), [caution]


def _newest(files: Sequence[ListedFile]) -> list[ListedFile]:
    newest = sorted(files, key=lambda file: (file.modified, file.name), reverse=True)
    sizes_before = accumulate((file.size for file in newest), initial=0)
    pairs = zip(newest[:_MOST_OBJECTS], sizes_before, strict=False)
    return [file for file, before in pairs if before < _MOST_BYTES]


def _cells(batch: RawBatch, column: str | None) -> tuple[list[str | None], Ints]:
    """A column's distinct cells, and each row's index among them."""
    if column is None:
        return [None], np.zeros(len(batch), np.int64)
    texts, codes, _ = read_each(batch[column], cell_text)
    return texts, codes
