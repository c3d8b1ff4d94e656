"""CSV and JSON Lines files, gzipped or not."""

import csv
import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairgauge.base.arrow import TEXT, from_texts
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES, MAX_EVENT_BYTES
from fairgauge.read.faults import OverLimitError
from fairgauge.read.formats.decoding import decode_all, split_body
from fairgauge.read.raw import RawBatch, Record, in_batches, top_names
from fairgauge.read.tables.ahead import ahead
from fairgauge.read.tables.header import HEADER_LINES, TOTAL_WORD, find_header, match_columns

_DELIMITERS = ",;\t|"
_RUN_LENGTH = 2**21
_MOST_COLUMNS = 1000  # Arrow's regular expressions count no further.
_MOST_KEYS = 10_000


class _TextFile:
    def __init__(self, path: Path, paths: Collection[str], encoding: str) -> None:
        self._path, self._paths, self._encoding = path, paths, encoding
        self.done = 0.0

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[str]]]:
        try:
            with self._path.open("rb") as raw:
                data = gzip.GzipFile(fileobj=raw) if self._path.suffix.lower() == ".gz" else raw
                with io.TextIOWrapper(data, self._encoding) as text:
                    yield raw, text
        except UnicodeError:
            raise InputError(
                f"{self._path}: not {self._encoding.removesuffix('-sig')} text; save it as UTF-8, "
                "or name its encoding with --encoding (Windows uses cp1252 or utf-16)"
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self._path}: cannot be read: {error}") from None

    def _runs(self, length: int) -> Iterator[str]:
        """Whole lines, of about this length in all. One that is past the limit is cut short."""
        size = max(self._path.stat().st_size, 1)
        with self._open() as (raw, text):
            while run := text.read(length) + (last := text.readline(MAX_EVENT_BYTES + 1)):
                while last and not last.endswith("\n"):
                    last = text.readline(MAX_EVENT_BYTES)
                self.done = raw.tell() / size
                yield run if run.endswith("\n") else run + "\n"


class CsvFile(_TextFile):
    """Arrow splits runs of regular lines. It can neither say on which line a row starts nor pass
    over a stray quote, so Python's reader splits any run that has another kind of line."""

    def __init__(
        self, path: Path, paths: Collection[str], encoding: str, optional: Collection[str]
    ) -> None:
        super().__init__(path, paths, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_EVENT_BYTES))
        lines = islice(chain.from_iterable(map(io.StringIO, self._runs(4096))), HEADER_LINES)
        top, headers = [line if len(line) <= MAX_EVENT_BYTES else "" for line in lines], {}
        for delimiter in _DELIMITERS:
            reader = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
            try:
                rows = [(reader.line_num, row) for row in reader]
            except csv.Error as error:
                raise InputError(f"{path}, line {reader.line_num}: {error}") from None
            headers[delimiter] = find_header(path, rows, top_names(paths), optional)
        self.delimiter, self._header = max(headers.items(), key=lambda item: item[1].merit)
        self.columns, self._line = self._header.columns, 0

    def batches(self) -> Iterator[RawBatch]:
        runs, self._line = ahead(self._checked_runs()), self._header.line
        for run, regular in runs:
            if regular is None:
                yield from in_batches(self._records(run, (text for text, _ in runs)), self._paths)
            else:
                yield self._split_regular(regular)

    def _checked_runs(self) -> Iterator[tuple[str, pa.Buffer | None]]:
        """The runs below the header, and the bytes of the regular ones.

        In those, each line is one whole row, and none is blank, a total or the header again.
        """
        mark, others = re.escape(self.delimiter), len(self.columns) - 1
        cell = f'(?:[^"{mark}\n]*|"(?:[^"\n]|"")*")'
        rows = f"^(?:{cell}(?:{mark}{cell}){{{others}}}\n)*$"
        first_name = re.escape(next(name for name in self.columns if name.strip()))
        special = rf'(?m)^\W*(\n|(?i:{TOTAL_WORD})|{first_name}"?[{mark}\n])'
        above, step = self._header.line, MAX_EVENT_BYTES // 2
        for run in self._runs(_RUN_LENGTH):
            while run and above:
                run, above = run.partition("\n")[2], above - 1
            data = from_texts([run]).view(pa.large_binary())
            is_regular = (
                others < _MOST_COLUMNS
                and all(run.find("\n", at, at + step) >= 0 for at in range(0, len(run), step))
                and pc.match_substring_regex(data, rows)[0].as_py()
                and not pc.match_substring_regex(data, special)[0].as_py()
            )
            yield run, data.buffers()[2] if run and is_regular else None

    def _split_regular(self, data: pa.Buffer) -> RawBatch:
        names = [str(index) for index in range(len(self.columns))]
        wanted = {name: names[index] for name, index in self._header.indexes.items()}
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=data.size),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), TEXT)),
                include_columns=[*{*wanted.values()}] or names[:1],
                check_utf8=False,
            ),
        )
        lines = np.arange(len(table)) + self._line + 1
        self._line += len(table)
        columns = {name: table[index].chunk(0) for name, index in wanted.items()}
        return RawBatch.from_columns(columns, lines, self._paths)

    def _records(self, run: str, later_runs: Iterator[str]) -> Iterator[tuple[int, Any]]:
        """The rows of a run, and of the next one too if a quoted value goes on into it."""
        waiting, too_long = deque(io.StringIO(run)), False

        def lines() -> Iterator[str]:
            nonlocal too_long
            while waiting:
                self._line += 1
                too_long |= len(line := waiting.popleft()) > MAX_EVENT_BYTES
                yield line if len(line) <= MAX_EVENT_BYTES else "\n"
                if not waiting:  # The reader asks for more only if a quote is still open.
                    waiting.extend(io.StringIO(next(later_runs, "")))

        reader = csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while waiting:
            line = self._line + 1
            try:
                record = self._header.record(next(reader))
            except csv.Error as error:
                if self._line > line:
                    raise InputError(
                        f"{self._path}, line {line}: a quote opens here and is not closed properly"
                    ) from None
                record = InputError(f"a stray quote: {error}")
            if too_long:
                reason = f"the line is longer than {MAX_EVENT_BYTES:,} characters"
                record, too_long = OverLimitError(reason), False
            if record is not None:
                yield line, record


class JsonFile(_TextFile):
    """JSON Lines, or one array small enough to be a request.

    Lines need not share their keys, so `columns` grows until the whole file has been read.
    """

    def __init__(self, path: Path, paths: Collection[str], encoding: str) -> None:
        super().__init__(path, paths, encoding)
        self.columns: list[str] = []

    def batches(self) -> Iterator[RawBatch]:
        for positions, texts in self._texts():
            yield RawBatch.from_records(decode_all(texts), positions, self._paths, self._find_keys)

    def _find_keys(self, records: Sequence[Record]) -> Mapping[str, str]:
        keys = set[str]().union(*records)
        if len(self.columns) < _MOST_KEYS and not keys <= {*self.columns}:
            self.columns = [*dict.fromkeys(chain(self.columns, *records))]
        names = top_names(self._paths)
        indexes = match_columns(self._path, self.columns, names)
        return {key: key for key in keys} | {name: self.columns[n] for name, n in indexes.items()}

    def _texts(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
        with self._open() as (_, text):
            start = text.read(4096)
            # An array, or one object spread over lines, has to be read whole.
            if re.match(r"\s*(\[|\{\s*\n)", start):
                body = (start + text.read(MAX_BODY_BYTES)).encode()
                try:
                    if len(body) > MAX_BODY_BYTES:
                        raise InputError("an array this large must be written as JSON Lines")
                    items = split_body(body)
                except InputError as error:
                    raise InputError(f"{self._path}: {error}") from None
                yield range(1, len(items) + 1), items
                return
        done = 0
        for run in self._runs(_RUN_LENGTH):
            lines = [*map(bytes.strip, run.encode().split(b"\n")[:-1])]
            numbers = [number for number, line in enumerate(lines, done + 1) if line]
            done += len(lines)
            yield numbers, [*filter(None, lines)]
