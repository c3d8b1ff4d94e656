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
import pyarrow.json

from fairgauge.base.arrow import TEXT, from_texts
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES, MAX_EVENT_BYTES
from fairgauge.read.faults import OverLimitError
from fairgauge.read.formats.decoding import decode, decode_all, split_body
from fairgauge.read.raw import RawBatch, Record, in_batches, top_names
from fairgauge.read.tables.ahead import ahead
from fairgauge.read.tables.header import HEADER_LINES, TOTAL_WORD, find_header, match_columns

_DELIMITERS = ",;\t|"
_RUN_LENGTH = 2**21
_MOST_COLUMNS = 1000  # Arrow's regular expressions count no further.
_MOST_KEYS = 10_000
_LONGEST_PATTERNED_LINE = 4096
_PLAIN_KEY = re.compile(r"[ !#-\[\]-~]+")
_JSON_VALUES = {
    str: (r'"[^"\\\x00-\x1f]*"', TEXT),
    int: (r"-?[1-9]\d{0,17}|0", pa.int64()),
    float: (r"-?(?:[1-9]\d{0,17}|0)\.\d+(?:e-\d\d?)?", pa.float64()),
    bool: ("true|false", pa.bool_()),
}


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


def _matching(run: str, pattern: str, unless: str = "") -> pa.Buffer | None:
    """The bytes of a run that has this form, and no line near the limit on length."""
    data, step = from_texts([run]).view(pa.large_binary()), MAX_EVENT_BYTES // 2
    fits = (
        all(run.find("\n", at, at + step) >= 0 for at in range(0, len(run), step))
        and pc.match_substring_regex(data, pattern)[0].as_py()
        and not (unless and pc.match_substring_regex(data, unless)[0].as_py())
    )
    return data.buffers()[2] if run and fits else None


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
        above = self._header.line
        for run in self._runs(_RUN_LENGTH):
            while run and above:
                run, above = run.partition("\n")[2], above - 1
            data = _matching(run, rows, unless=special) if others < _MOST_COLUMNS else None
            yield run, data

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

    Lines need not share their keys, so `columns` grows until the whole file has been read. Arrow
    reads the runs in which they do, with one type for each key: it would refuse any other.
    """

    def __init__(self, path: Path, paths: Collection[str], encoding: str) -> None:
        super().__init__(path, paths, encoding)
        self.columns: list[str] = []

    def batches(self) -> Iterator[RawBatch]:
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
                yield self._decoded(items, 0)
                return
        done = 0
        for run, first, regular in ahead(map(_like_its_first_line, self._runs(_RUN_LENGTH))):
            if regular is None:
                yield self._decoded(lines := run.encode().split(b"\n")[:-1], done)
                done += len(lines)
            else:
                options = pyarrow.json.ParseOptions(pa.schema(_form(first)[1]))
                table = pyarrow.json.read_json(
                    pa.BufferReader(regular), pyarrow.json.ReadOptions(False, regular.size), options
                )
                columns = {
                    n: table[key].chunk(0)
                    for n, key in self._find_keys([first]).items()
                    if key in first
                }
                yield RawBatch.from_columns(columns, np.arange(len(table)) + done + 1, self._paths)
                done += len(table)

    def _decoded(self, lines: list[bytes], done: int) -> RawBatch:
        texts = [*map(bytes.strip, lines)]
        numbers = [number for number, text in enumerate(texts, done + 1) if text]
        records = decode_all([*filter(None, texts)])
        return RawBatch.from_records(records, numbers, self._paths, self._find_keys)

    def _find_keys(self, records: Sequence[Record]) -> Mapping[str, str]:
        keys = set[str]().union(*records)
        if len(self.columns) < _MOST_KEYS and not keys <= {*self.columns}:
            self.columns = [*dict.fromkeys(chain(self.columns, *records))]
        names = top_names(self._paths)
        indexes = match_columns(self._path, self.columns, names)
        return {key: key for key in keys} | {name: self.columns[n] for name, n in indexes.items()}


def _like_its_first_line(run: str) -> tuple[str, Any, pa.Buffer | None]:
    """A run, its first record and, if every line has the form of that, its bytes."""
    first = decode(line := run[: run.index("\n")].encode())
    is_small = type(first) is dict and len(line) <= _LONGEST_PATTERNED_LINE
    return run, first, _matching(run, f"^(?:{_form(first)[0]}\n)*$") if is_small else None


def _form(value: Any) -> tuple[str, pa.DataType]:
    """A pattern for the JSON values that have the same keys and types, and their Arrow type."""
    if type(value) is not dict or not value or not all(map(_PLAIN_KEY.fullmatch, value)):
        pattern, kind = _JSON_VALUES.get(type(value), _JSON_VALUES[str])
        return f"(?:{pattern}|null)", kind
    forms = {key: _form(inner) for key, inner in value.items()}
    pairs = ", ?".join(f'"{re.escape(key)}": ?{pattern}' for key, (pattern, _) in forms.items())
    return rf"\{{{pairs}\}}", pa.struct([(key, kind) for key, (_, kind) in forms.items()])
