"""A file, a folder of parts, a query or a data frame, as raw batches."""

import hashlib
import os
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar
from urllib.parse import unquote

import numpy as np

from fairgauge.base.arrow import from_codes
from fairgauge.base.errors import InputError, quote
from fairgauge.read.missing import as_number
from fairgauge.read.raw import RawBatch, Record, top_names
from fairgauge.read.tables.ahead import ahead
from fairgauge.read.tables.arrow_frames import ArrowColumns, ArrowFrame
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.managed import refuse_managed_table, without_uncommitted
from fairgauge.read.tables.merging import merged
from fairgauge.read.tables.named_file import NamedFile, TableName
from fairgauge.read.tables.part_names import is_hidden_folder, is_passed_over
from fairgauge.read.tables.query import Query, QueryColumns
from fairgauge.read.tables.text import CsvFile, JsonFile
from fairgauge.read.tables.typed import FRAME, Frame, ParquetFile
from fairgauge.read.tables.workbook import Workbook

_T = TypeVar("_T")


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot always say about itself."""

    encoding: str = "utf-8-sig"
    sheet: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    real: tuple[str, ...] = ()
    """Numbers that look like codes and are none, each as `V` or `COLUMN=V`."""
    are_shared: bool = False
    """Whether they are for all of a folder's files, so that one may have no use for them."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes . or ,")
        for text in self.real:
            if as_number(text.rpartition("=")[2]) is None:
                raise InputError(f"--real takes a number, or COLUMN=NUMBER, not {quote(text)}")
        try:
            b"\0\0\0\0".decode(self.encoding)
        except (LookupError, UnicodeError):
            raise InputError(
                f"{quote(self.encoding)} is not an encoding; try utf-8, cp1252 or utf-16"
            ) from None


class TableSource(Protocol):
    """One file or data frame of a table."""

    columns: list[str]
    """Its columns' names, as it spells them."""
    done: float
    """The share of it that `batches` has read."""

    def batches(self) -> Iterator[RawBatch]: ...


class Table(ColumnNames):
    """The wanted columns of some data. Its rows can be read any number of times."""

    is_spread = False
    """Whether its rows are on other machines."""

    def __init__(
        self,
        data: Any,
        paths: Collection[str],
        options: FileOptions | None = None,
        optional: Collection[str] = (),
        scratch: IO[bytes] | None = None,
        *,
        merges_rows: bool = False,
    ) -> None:
        """`paths` are columns or dotted paths, and a row may stop short of the `optional` ones.

        Given an empty `scratch` file, text is parsed and a query is run only once, and the columns
        are kept there.
        With `merges_rows`, the rows of it that are alike are kept as one, which has `repeats`.
        """
        self._data, self._options, self._paths, self.done = data, options, paths, 0.0
        self.path: TableName
        self._sources: dict[TableName, TableSource]
        if isinstance(data, str | os.PathLike | NamedFile):
            self.path, options = NamedFile.of(data), options or FileOptions()
            self._sources = {f: _open(f, paths, options, optional) for f in _files(self.path)}
        elif isinstance(data, Query):
            self.path, self._sources = data, {data: QueryColumns(data, paths)}
        elif isinstance(data, ArrowFrame):
            self.path, self._sources = FRAME, {FRAME: ArrowColumns(data, paths)}
        elif hasattr(data, "iloc") and hasattr(data, "columns"):
            self.path, self._sources = FRAME, {FRAME: Frame(data, paths)}
        else:
            kind = type(data).__name__
            raise InputError(
                "the data must be a path, or a frame of pandas, Polars, Arrow, DuckDB or Spark, "
                f"not {kind}"
            )
        first = next(iter(self._sources.values()))
        self.delimiter = first.delimiter if isinstance(first, CsvFile) else None
        self._scratch = scratch if isinstance(first, CsvFile | JsonFile | QueryColumns) else None
        self._merges_rows = merges_rows
        self._kept: int | None = None
        """How many batches the scratch file holds, once it holds them all."""
        if isinstance(first, JsonFile):
            for _ in self.batches():  # The whole file is its header.
                pass
            if not any(source.columns for source in self._sources.values()):
                raise InputError(f"{self.path}: the file holds no JSON objects")
        headers = [[*s.columns, *self._partition(file)] for file, s in self._sources.items()]
        super().__init__(dict.fromkeys(name for header in headers for name in header), self.path)
        self.found = {n for h in headers for n in match_columns(self.path, h, top_names(paths))}
        """The wanted names that it has, as they were asked for."""

    def has(self, path: str) -> bool:
        """Whether a path is among the wanted ones, and the table has it."""
        return not self.found.isdisjoint(top_names([path]))

    def with_columns(self, paths: Collection[str]) -> "Table":
        """The same data, opened again for other columns, of which a row may stop short."""
        return Table(self._data, paths, self._options, optional=paths)

    def is_a(self, *kinds: type) -> bool:
        return any(isinstance(source, kinds) for source in self._sources.values())

    def batches(self) -> Iterator[RawBatch]:
        if self._scratch is None:
            yield from ahead(self._read())
            return
        self._scratch.seek(0)
        if self._kept is None:
            count = 0
            for batch in ahead(merged(self._read()) if self._merges_rows else self._read()):
                pickle.dump(batch, self._scratch, pickle.HIGHEST_PROTOCOL)
                count += 1
                yield batch
            self._kept = count
        else:
            for number in range(1, self._kept + 1):
                self.done = number / self._kept
                yield pickle.load(self._scratch)

    def each(self, work: Callable[[Any], _T], together: str | None = None) -> list[_T]:
        """The work's result for each piece. Rows that share a value of `together` share a piece.

        Here the whole table is one piece. A table that is spread over machines has many.
        """
        return [work(self)]

    def rows(self) -> Iterator[tuple[int, Record | InputError]]:
        """Each row with its line. One that cannot be read is the error that says why."""
        for batch in ahead(self._read()):
            yield from zip(batch.positions.tolist(), batch.records(), strict=True)

    @cached_property
    def digest(self) -> str:
        """A hash of the table's content. Ids are made from it, so it must never change."""
        return self._digest({f: f.local for f in self._sources if isinstance(f, NamedFile)})

    def digest_of_twin(self, local: Path) -> str:
        """The digest of another file that has this lone file's columns and folders."""
        return self._digest({self.path: local})

    def _digest(self, contents: Mapping[TableName, Path]) -> str:
        digests = []
        for file, local in contents.items():
            with local.open("rb") as data:
                of_file = hashlib.file_digest(data, "sha256").hexdigest()
            digests.append(f"{of_file}{self._partition(file)}")
        whole = hashlib.sha256("".join(sorted(digests)).encode(errors="replace")).hexdigest()
        is_lone_file = self.path in self._sources and not self._partition(self.path)
        return (of_file if is_lone_file else whole)[:20]

    def _read(self) -> Iterator[RawBatch]:
        for number, (file, source) in enumerate(self._sources.items()):
            partition = self._partition(file)
            indexes, values = match_columns(file, [*partition], self._paths), [*partition.values()]
            part = "" if file == self.path else f"/{file.name}"
            for batch in filter(len, source.batches()):
                for path, index in indexes.items():
                    constant = from_codes([values[index]], np.zeros(len(batch), int))
                    batch.columns.setdefault(path, constant)
                self.done = (number + source.done) / len(self._sources)
                yield replace(batch, part=part)

    def _partition(self, file: TableName) -> dict[str, str | None]:
        """The columns that a file's folders name, unless the file has them itself."""
        in_file = {name.strip().casefold() for name in self._sources[file].columns}
        in_folders = folder_columns(file.folders if isinstance(file, NamedFile) else ())
        return {name: value for name, value in in_folders.items() if name.casefold() not in in_file}


def folder_columns(folders: Iterable[str]) -> dict[str, str | None]:
    """The columns that Spark and Hive write as folders, such as `day=2026-01-05`."""
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, is_pair, value in (folder.partition("=") for folder in folders)
        if is_pair
    }


def refuse_unused(
    options: FileOptions,
    tables: Collection[Table],
    times: Collection[str],
    numbers: Collection[str],
) -> None:
    """Refuse an option that says nothing about any of the tables, or the columns read in them."""
    if options.are_shared:
        return
    has_times = any(table.has(path) for table in tables for path in times)
    has_numbers = any(table.has(path) for table in tables for path in numbers)
    if options.sheet is not None and not any(table.is_a(Workbook) for table in tables):
        raise InputError("--sheet is for a workbook, and this is none")
    is_text = any(table.is_a(CsvFile, JsonFile) for table in tables)
    if options.encoding != FileOptions.encoding and not is_text:
        raise InputError("--encoding is for CSV and JSON files, and this is neither")
    if options.date_format is not None and not has_times:
        raise InputError("--date-format has no effect, since no column of times is read")
    if options.decimal is not None and not has_numbers:
        raise InputError("--decimal has no effect, since no column of numbers is read")
    if options.real and not has_numbers:
        raise InputError("--real has no effect, since no column of numbers is read")


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open(
    path: NamedFile, paths: Collection[str], options: FileOptions, optional: Collection[str]
) -> TableSource:
    ending = ending_of(path.local)
    if ending in (".parquet", ".pq"):
        return ParquetFile(path, paths)
    if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
        return Workbook(path, paths, options.sheet)
    if ending in (".jsonl", ".ndjson", ".json"):
        return JsonFile(path, paths, options.encoding)
    return CsvFile(path, paths, options.encoding, optional)


def _files(named: NamedFile) -> list[NamedFile]:
    """The file itself, or a folder's parts without the markers and checksums beside them."""
    if (path := named.local).is_file():
        return [named]
    if not path.is_dir():
        raise InputError(f"{named}: {'not a regular file' if path.exists() else 'no such file'}")
    for parent in path.absolute().parents:
        refuse_managed_table(parent)
    files: list[Path] = []
    for folder, inner, names in os.walk(path, onerror=_refuse_folder):
        refuse_managed_table(Path(folder))
        inner[:] = [name for name in inner if not is_hidden_folder(name)]
        in_folder = [Path(folder, name) for name in names if not is_passed_over(name)]
        files += in_folder
        if len(endings := {*map(ending_of, files[:1] + in_folder)}) > 1:
            listed = ", ".join(map(quote, sorted(endings)))
            raise InputError(f"{named}: a folder's parts must be of one kind, not {listed}")
    files = without_uncommitted(files)
    if not (files := sorted(file for file in files if file.is_file() and file.stat().st_size)):
        raise InputError(f"{named}: the folder holds no files")
    return [*map(named.part, files)]


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be read: {error.strerror}")
