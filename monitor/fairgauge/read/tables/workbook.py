"""The sheets of Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from xml.etree import ElementTree

import python_calamine

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.read.raw import RawBatch, in_batches, top_names
from fairgauge.read.tables.header import HEADER_LINES, find_header
from fairgauge.read.tables.named_file import NamedFile

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')
_MOST_EMPTY_CELLS = 5_000_000
_MOST_EMPTY_PER_FILLED = 20
_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError)


class Workbook:
    """The named sheet, or the one that has the wanted columns."""

    def __init__(self, path: NamedFile, paths: Collection[str], sheet: str | None) -> None:
        self._paths, self.done = paths, 0.0
        try:
            with python_calamine.load_workbook(path.local) as book:
                if sheet is not None and sheet not in book.sheet_names:
                    fix = suggest(sheet, book.sheet_names)
                    raise InputError(f"{path}: no sheet {quote(sheet)}; {fix}")
                names = book.sheet_names if sheet is None else [sheet]
                if path.local.suffix.lower() in (".xlsx", ".xlsm"):
                    _refuse_stray_cells(path, names)
                sheets = {name: book.get_sheet_by_name(name) for name in names}
        except (python_calamine.CalamineError, OSError, *_DAMAGED) as error:
            raise InputError(f"{path}: not a readable workbook: {error}") from None
        headers = {
            name: find_header(path, list(islice(_rows(rows), HEADER_LINES)), top_names(paths), ())
            for name, rows in sheets.items()
            if rows.height
        }
        if not headers:
            raise InputError(f"{path}: the workbook is empty")
        most = max(len(header.indexes) for header in headers.values())
        fitting = [name for name, header in headers.items() if len(header.indexes) == most]
        if most and len(fitting) > 1:
            raise InputError(f"{path}: several sheets fit; name one with --sheet: {fitting}")
        self._sheet, self._header = sheets[fitting[0]], headers[fitting[0]]
        self.columns = self._header.columns

    def batches(self) -> Iterator[RawBatch]:
        rows = islice(_rows(self._sheet), self._header.line, None)
        records = ((line, self._header.record(cells)) for line, cells in rows)
        for batch in in_batches((row for row in records if row[1] is not None), self._paths):
            self.done = batch.positions[-1] / (self._sheet.total_height + 1)
            yield batch


def _rows(sheet: python_calamine.CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    for line, row in enumerate(sheet.iter_rows(), 1):
        yield line, [str(c).removesuffix(".0") if type(c) is float else str(c) for c in row]


def _refuse_stray_cells(path: NamedFile, names: Collection[str]) -> None:
    """Refuse a sheet with a far cell: it is loaded as one rectangle, which takes gigabytes."""
    with zipfile.ZipFile(path.local) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(name))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            if sheet.get("name") not in names:
                continue
            link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
            filled, lowest, rightmost = 0, (0, b""), (0, b"", 0)
            with archive.open("xl/" + targets[link].lstrip("/").removeprefix("xl/")) as xml:
                text = b""
                while more := xml.read(2**20):
                    # The overlap finds a cell that straddles two reads.
                    cells = _FILLED_CELL.findall(text := text[-200:] + more)
                    filled += len(cells)
                    lowest = max([lowest, *((int(row), column) for column, row in cells)])
                    rightmost = max([rightmost, *((len(c), c, int(row)) for c, row in cells)])
            width = sum((letter - 64) * 26**n for n, letter in enumerate(rightmost[1][::-1]))
            if lowest[0] * width > max(_MOST_EMPTY_CELLS, _MOST_EMPTY_PER_FILLED * filled):
                far = {f"{lowest[1].decode()}{lowest[0]}", f"{rightmost[1].decode()}{rightmost[2]}"}
                raise InputError(
                    f"{path}: sheet {quote(sheet.get('name'))} is nearly all empty, but reaches as "
                    f"far as {' and '.join(sorted(far))}; delete what lies far from the table, or "
                    "name another sheet with --sheet"
                )
