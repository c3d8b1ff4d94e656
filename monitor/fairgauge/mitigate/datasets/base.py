"""What the loaders share: their result, and the reading of a publisher's file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Favourable
from fairgauge.mitigate.source import read_frames
from fairgauge.read.tables.table import Table
from fairgauge.read.values import is_nothing


@dataclass(frozen=True, eq=False)
class DataSet:
    """A table, and the usual values of `experiment`'s options of the same names."""

    frame: pd.DataFrame
    label: str
    attribute: str
    favourable: Favourable
    split: str = "split"


def read_columns(
    path: Path, needed: Sequence[str], optional: Sequence[str] = (), text: Collection[str] = ()
) -> pd.DataFrame:
    """The columns as numbers, but for those in `text`. A published file has no bad rows."""
    table, parts = Table(path, [*needed, *optional]), []
    if absent := [name for name in needed if name not in table.found]:
        raise InputError(f"{path}: is not the published file: it has no column {absent[0]}")
    for part, unread in read_frames(table):
        if unread:
            line, why = next(iter(unread.items()))
            raise InputError(f"{path}, line {line}: {why}")
        parts.append(part.apply(lambda c: c if c.name in text else _numbers(path, c)))
    if not parts:
        raise InputError(f"{path}: there are no rows")
    return pd.concat(parts, ignore_index=True)


def _numbers(path: Path, cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    for line, cell in cells[~np.isfinite(numbers)].drop_duplicates().items():
        if not is_nothing(cell):
            raise InputError(f"{path}, line {line}: {cells.name} {quote(cell)} is not a number")
    return numbers


def labels(path: Path, column: pd.Series) -> pd.Series:
    """A column of labels as whole numbers, each of which must be 0 or 1."""
    if not column.isin((0, 1)).all():
        raise InputError(f"{path}: {column.name} must be 0 or 1 in every row")
    return column.astype(np.int64)
