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
from fairgauge.read.tables.ahead import side_by_side
from fairgauge.read.tables.header import HEADER_LINES, TOTAL_WORD, find_header, match_columns
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.numbering import number_texts

_DELIMITERS = ",;\t|"
_RUN_LENGTH = 2**21
_PIECE_LENGTH = 2**16
_CUT_LENGTH = MAX_EVENT_BYTES + 1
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
    """A text file, gzipped or not, that is read in runs of whole lines."""

    def __init__(self, path: NamedFile, paths: Collection[str], encoding: str) -> None:
        self._path, self._paths, self._encoding = path, paths, encoding
        self.done = 0.0

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[str]]]:
        try:
            with (local := self._path.local).open("rb") as raw:
                data = gzip.GzipFile(fileobj=raw) if local.suffix.lower() == ".gz" else raw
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
        size = max(self._path.local.stat().st_size, 1)
        with self._open() as (raw, text):
            while run := "".join([*_pieces(text, length), last := text.readline(_CUT_LENGTH)]):
                while last and not last.endswith("\n"):
                    last = text.readline(MAX_EVENT_BYTES)
                self.done = raw.tell() / size
                yield run if run.endswith("\n") else run + "\n"


def _pieces(text: IO[str], length: int) -> Iterator[str]:
    """The next so many characters. Decoding makes several copies, which small pieces keep cheap."""
    for start in range(0, length, _PIECE_LENGTH):
        if not (piece := text.read(min(_PIECE_LENGTH, length - start))):
            return
        yield piece


def _has_short_lines(run: str) -> bool:
    step = MAX_EVENT_BYTES // 2
    return all(run.find("\n", at, at + step) >= 0 for at in range(0, len(run), step))


def _holds(data: pa.Array, pattern: str) -> bool:
    """Whether some text in an array matches a pattern somewhere."""
    return bool(pc.any(pc.match_substring_regex(data.cast(pa.large_binary()), pattern)).as_py())


class CsvFile(_TextFile):
    """A CSV file, whose delimiter and header are found from its first lines.

    Arrow splits runs of regular lines. It can neither say on which line a row starts nor pass over
    a stray quote, so Python's reader splits any run that has another kind of line.
    """

    def __init__(
        self, path: NamedFile, paths: Collection[str], encoding: str, optional: Collection[str]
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
        runs, self._line = side_by_side(self._split_regular, self._body()), self._header.line
        for run, table in runs:
            if table is None:
                yield from in_batches(self._records(run, (text for text, _ in runs)), self._paths)
            else:
                lines = np.arange(len(table)) + self._line + 1
                self._line += len(table)
                columns = {name: table[str(n)].chunk(0) for name, n in self._header.indexes.items()}
                yield RawBatch.from_columns(columns, lines, self._paths)

    def _body(self) -> Iterator[str]:
        """The runs below the header."""
        above = self._header.line
        for run in self._runs(_RUN_LENGTH):
            while run and above:
                run, above = run.partition("\n")[2], above - 1
            if run:
                yield run

    def _split_regular(self, run: str) -> pa.Table | None:
        """A run's wanted columns, or None unless each of its lines is one whole, ordinary row.

        A line that is blank, a total or the header again is not ordinary.
        """
        mark, width, data = re.escape(self.delimiter), len(self.columns), from_texts([run])
        cell = f'(?:[^"{mark}\n]*|"(?:[^"\n]|"")*")'
        if not _has_short_lines(run):
            return None
        if (has_quotes := '"' in run) and not _holds(data, f"^(?:{cell}[{mark}\n])*$"):
            return None
        names, content = [*map(str, range(width))], data.buffers()[2]
        wanted = [*{*map(str, self._header.indexes.values())}] or names[:1]
        try:
            table = pyarrow.csv.read_csv(
                content,
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=content.size
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if has_quotes else False,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[*{names[0], *wanted}],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:  # A row has too few or too many cells.
            return None
        columns = {name: number_texts(table[name].chunk(0)) for name in wanted}
        first = columns.get(names[0], table[names[0]].chunk(0))
        return None if self._has_special_line(data, first) else pa.table(columns)

    def _has_special_line(self, run: pa.Array, first_cells: pa.Array) -> bool:
        """Whether a line is blank, a total or the header again.

        The first cells mostly rule that out, and are far less to search than the whole run.
        """
        mark = re.escape(self.delimiter)
        first_name = re.escape(next(name for name in self.columns if name.strip()))
        if isinstance(first_cells, pa.DictionaryArray):
            first_cells = first_cells.dictionary
        return _holds(first_cells, rf"^\W*($|(?i:{TOTAL_WORD})|{first_name}$)") and _holds(
            run, rf'(?m)^\W*(\n|(?i:{TOTAL_WORD})|{first_name}"?[{mark}\n])'
        )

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

    def __init__(self, path: NamedFile, paths: Collection[str], encoding: str) -> None:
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
        for run, (first, table) in side_by_side(_read_alike, self._runs(_RUN_LENGTH)):
            if table is None:
                yield self._decoded(lines := run.encode().split(b"\n")[:-1], done)
                done += len(lines)
            else:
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


def _read_alike(run: str) -> tuple[Any, pa.Table | None]:
    """A run's first record and, if every line has the form of that, its columns."""
    first = decode(line := run[: run.index("\n")].encode())
    if type(first) is not dict or len(line) > _LONGEST_PATTERNED_LINE or not _has_short_lines(run):
        return first, None
    (pattern, kind), data = _form(first), from_texts([run])
    if not _holds(data, f"^(?:{pattern}\n)*$"):
        return first, None
    content, options = data.buffers()[2], pyarrow.json.ParseOptions(pa.schema(kind))
    whole = pyarrow.json.ReadOptions(False, content.size)
    return first, pyarrow.json.read_json(pa.BufferReader(content), whole, options)


def _form(value: Any) -> tuple[str, pa.DataType]:
    """A pattern for the JSON values that have the same keys and types, and their Arrow type."""
    if type(value) is not dict or not value or not all(map(_PLAIN_KEY.fullmatch, value)):
        pattern, kind = _JSON_VALUES.get(type(value), _JSON_VALUES[str])
        return f"(?:{pattern}|null)", kind
    forms = {key: _form(inner) for key, inner in value.items()}
    pairs = ", ?".join(f'"{re.escape(key)}": ?{pattern}' for key, (pattern, _) in forms.items())
    return rf"\{{{pairs}\}}", pa.struct([(key, kind) for key, (_, kind) in forms.items()])
