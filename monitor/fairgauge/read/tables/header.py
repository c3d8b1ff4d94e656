"""Finds the header of a table, under any title, and matches its columns to the wanted names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold
from fairgauge.read.faults import RowWidthError, TotalRowError
from fairgauge.read.tables.named_file import TableName

HEADER_LINES = 100
TOTAL_WORD = r"(grand |sub)?(totals?|sum)\b"
_TOTAL = re.compile(rf"\W*{TOTAL_WORD}", re.IGNORECASE)


@lru_cache(4096)
def loose(name: str) -> str:
    """The form in which column names match: "Decided At" is decided_at."""
    return re.sub(r"[\s_-]+", "_", fold(name.lstrip("\ufeff")))


def for_column(texts: Sequence[str], *names: str) -> list[str]:
    """The values of an option that apply to the column of these names: `V` or `COLUMN=V`."""
    return [text for text in texts if not _is_about(text, names)] + only_for_column(texts, *names)


def only_for_column(texts: Sequence[str], *names: str) -> list[str]:
    """The values of an option that are written `COLUMN=V` with one of these names."""
    return [text.partition("=")[2] for text in texts if _is_about(text, names)]


def _is_about(text: str, names: Sequence[str]) -> bool:
    column, equals, _ = text.partition("=")
    return bool(equals) and loose(column) in map(loose, names)


def match_columns(
    path: TableName, columns: Sequence[str], wanted: Collection[str]
) -> dict[str, int]:
    """The index of each wanted name that is there. An exact match beats a loose one."""
    by_loose: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        by_loose.setdefault(loose(column), []).append(index)
    indexes = {}
    for name in wanted:
        similar = by_loose.get(loose(name), [])
        matching = [index for index in similar if columns[index].strip() == name] or similar
        if len(matching) > 1:
            raise InputError(f"{path}: {len(matching)} columns are named {quote(name)}; rename one")
        if matching:
            indexes[name] = matching[0]
    return indexes


@dataclass(frozen=True)
class Header:
    """The row of a text file or sheet that names its columns."""

    line: int
    columns: list[str]
    indexes: dict[str, int]
    """The column of each wanted name that is there."""
    least_cells: int
    """A row with fewer cells lacks a column that is not optional."""
    merit: tuple[int, int]
    """How many wanted names it has, and how many cells: the best header has most."""

    def record(self, cells: list[str]) -> dict[str, str] | InputError | None:
        """A row's wanted cells; None for an empty row or the header again."""
        width = len(self.columns)
        text = " ".join(cells)
        if not text.strip() or cells == self.columns:
            return None
        # A spreadsheet's total has a number for every numeric column, and nothing for the others.
        if _TOTAL.match(text) and _is_total(cells):
            return TotalRowError("the row is a total, not a decision")
        if len(cells) != width:
            if len(cells) < self.least_cells or "".join(cells[width:]).strip():
                return RowWidthError(f"the row has {len(cells)} values and the header {width}")
            cells = cells + [""] * (width - len(cells))
        return {name: cells[index] for name, index in self.indexes.items()}


def _is_total(cells: list[str]) -> bool:
    first, *rest = [cell for cell in cells if cell.strip()]
    only_numbers = not any(re.search(r"[^\W\deE]", cell) for cell in rest)
    return bool(_TOTAL.fullmatch(first.strip(" :"))) and only_numbers and len(rest) < len(cells) - 1


def find_header(
    path: TableName,
    rows: Sequence[tuple[int, list[str]]],
    wanted: Collection[str],
    optional: Collection[str],
) -> Header:
    """The first row that holds the most wanted names; of those, the widest."""
    names = {loose(name) for name in wanted}

    def merit(row: tuple[int, list[str]]) -> tuple[int, int]:
        cells = [cell for cell in row[1] if cell.strip()]
        return len(names.intersection(map(loose, cells))), len(cells)

    best = max(rows, key=merit, default=(0, []))
    if not merit(best)[0]:
        # No name is known. A header may leave a cell or two empty; a title leaves most.
        best = next((row for row in rows if 2 * merit(row)[1] > merit(best)[1]), best)
    line, columns = best
    if not merit(best)[1]:
        raise InputError(f"{path}: the file is empty")
    indexes = match_columns(path, columns, wanted)
    needed = [index + 1 for name, index in indexes.items() if name not in optional]
    return Header(line, columns, indexes, max(needed, default=0), merit(best))
