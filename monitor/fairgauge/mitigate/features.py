"""Reads one column as a feature: numbers however they are written, or categories."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from fairgauge.ingest.header import loose
from fairgauge.ingest.spelling import Numbers
from fairgauge.ingest.values import is_nothing
from fairgauge.schema.counts import Floats, Ints
from fairgauge.schema.errors import InputError, quote
from fairgauge.schema.groups import fold, spell

_NO_NUMBER = frozenset({"?", "-", "\u2013", "\u2014", ".", "none", "unknown"})
_TRUTH = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"0\d+")
_DATE = re.compile(r"\d{4}[/-]\d\d?[/-]\d\d?|\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?![\d.-])")
_MOSTLY = 0.9
_FEW_VALUES = 50


@dataclass(frozen=True)
class Column:
    """A column by its distinct values, since most recur."""

    name: str
    values: list[str]
    """As text. Missing is empty."""
    positions: Ints
    """Each row's position in `values`."""
    lines: Ints

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.positions, minlength=len(self.values))

    def where(self, position: int) -> str:
        return f"column {self.name}, line {self.lines[np.argmax(self.positions == position)]}"


@dataclass(frozen=True)
class NumberFormat:
    decimal: str | None
    delimiter: str | None
    missing: Collection[str]
    """Folded values that mean "not known", beside the usual ones."""

    def is_missing(self, text: str) -> bool:
        return is_nothing(text) or (bool(self.missing) and fold(text) in self.missing)


def _float(text: object) -> float | None:
    try:
        return None if "_" in str(text) else float(str(text))
    except ValueError:
        return None


def read_numbers(column: Column, dialect: NumberFormat, *, surely: bool = False) -> Floats | None:
    """NaN where missing or infinite. None if the column holds text, unless it `surely` does not."""
    texts = {
        position: text
        for position, text in enumerate(column.values)
        if not dialect.is_missing(text) and text.lower() not in _NO_NUMBER
    }
    if not surely and any(map(_CODE.fullmatch, texts.values())):
        return None
    rewrite: Callable[[str], object] = Numbers(".", None).settle()
    numbers = {position: _TRUTH.get(text.lower(), _float(text)) for position, text in texts.items()}
    if None in numbers.values() or dialect.delimiter == ";" or dialect.decimal == ",":
        unread = [p for p, n in numbers.items() if n is None and _float(rewrite(texts[p])) is None]
        sizes = column.sizes
        if not surely and sizes[unread].sum() > (1 - _MOSTLY) * sizes[list(texts)].sum():
            return None
        for position in unread:
            fix = "" if surely else f", or --categorical {column.name} if these are categories"
            raise InputError(
                f"{quote(texts[position])} ({column.where(position)}) is not a number, and the "
                f"others are; give it as --missing if it means not known{fix}"
            )
        spelling = Numbers(dialect.decimal, dialect.delimiter)
        for position, text in texts.items():
            spelling.see(text, partial(column.where, position))
        rewrite = spelling.settle()
        numbers = {p: _TRUTH.get(text.lower(), _float(rewrite(text))) for p, text in texts.items()}
    values = np.array(
        [numbers.get(position) for position in range(len(column.values))], dtype=float
    )
    return np.where(np.isfinite(values), values, np.nan)[column.positions]


def read_categories(column: Column, dialect: NumberFormat) -> pd.Series:
    """Values match as groups do, and each is spelt as most of its rows spell it."""
    sizes: Counter[str] = Counter()
    for text, size in zip(column.values, column.sizes.tolist(), strict=True):
        sizes[spell(text)] += size
    commonest = {fold(text): text for text in sorted(sizes, key=lambda text: (sizes[text], text))}
    names = [None if dialect.is_missing(t) else commonest[fold(spell(t))] for t in column.values]
    return pd.Series(np.array(names, dtype=object)[column.positions], dtype=object)


def why_no_feature(name: str, feature: pd.Series) -> str | None:
    """Why nothing that holds for new people can be learnt from a column."""
    known = feature.dropna()
    distinct = known.unique()
    if feature.nunique(dropna=False) < 2:
        return "the same in every row"
    if feature.dtype.kind == "f":
        is_counter = np.ptp(distinct) == len(distinct) - 1 and not (distinct % 1).any()
        is_named = loose(name).endswith("_id")
        is_id = len(distinct) == len(known) > _FEW_VALUES and (is_counter or is_named)
        return "an id" if is_id else None
    if all(map(_DATE.match, distinct)):
        return "dates"
    if len(distinct) > max(_FEW_VALUES, _MOSTLY * len(known)):
        return "different in nearly every row"
    return None
