"""Reads a column of text, indexed by line, as numbers however written, or as categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold
from fairgauge.read.spelling import NumberSpelling
from fairgauge.read.tables.header import loose
from fairgauge.read.values import is_nothing

_NO_NUMBER = frozenset({"?", "-", "\u2013", "\u2014", ".", "none", "unknown"})
_TRUTH = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"0\d+")
_DATE = re.compile(r"\d{4}[/-]\d\d?[/-]\d\d?|\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?![\d.-])")
_MOSTLY = 0.9
_FEW_VALUES = 50


def where(column: pd.Series, text: str) -> str:
    """The place of a value's first occurrence, for a message."""
    return f"column {column.name}, line {(column == text).idxmax()}"


@dataclass(frozen=True)
class NumberFormat:
    """How a file writes its numbers, and what it writes for a missing value."""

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


def read_numbers(column: pd.Series, form: NumberFormat, *, surely: bool = False) -> Floats | None:
    """A column of text as numbers, with NaN where one is missing or infinite.

    Returns None if the column holds categories, unless it `surely` holds numbers.
    """
    sizes = column.value_counts(sort=False)
    texts = [t for t in sizes.index if not form.is_missing(t) and t.lower() not in _NO_NUMBER]
    if not surely and any(map(_CODE.fullmatch, texts)):
        return None
    rewrite = NumberSpelling(".", None).settle()
    numbers = {text: _TRUTH.get(text.lower(), _float(text)) for text in texts}
    if None in numbers.values() or form.delimiter == ";" or form.decimal == ",":
        unread = [text for text in texts if numbers[text] is None and _float(rewrite(text)) is None]
        if not surely and sizes[unread].sum() > (1 - _MOSTLY) * sizes[texts].sum():
            return None
        if unread:
            text = unread[0]
            fix = "" if surely else f", or --categorical {column.name} if these are categories"
            raise InputError(
                f"{quote(text)} ({where(column, text)}) is not a number, and the others are; "
                f"give it as --missing if it means not known{fix}"
            )
        spelling = NumberSpelling(form.decimal, form.delimiter)
        for text in texts:
            spelling.see(text, partial(where, column, text))
        rewrite = spelling.settle()
        numbers = {text: _TRUTH.get(text.lower(), _float(rewrite(text))) for text in texts}
    values = column.map(numbers).to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def read_categories(column: pd.Series, form: NumberFormat) -> pd.Series:
    """A column as categories. Values match as groups do, and take their commonest spelling."""
    sizes = column.value_counts().to_dict()
    commonest = {fold(text): text for text in sorted(sizes, key=lambda text: (sizes[text], text))}
    names = {text: None if form.is_missing(text) else commonest[fold(text)] for text in sizes}
    return pd.Series([names[text] for text in column.tolist()], dtype=object)


def why_no_feature(name: str, feature: pd.Series) -> str | None:
    """Why nothing that holds for new people can be learnt from a column."""
    present = feature.dropna()
    distinct = present.unique()
    if feature.nunique(dropna=False) < 2:
        return "the same in every row"
    if feature.dtype.kind == "f":
        is_counter = np.ptp(distinct) == len(distinct) - 1 and not (distinct % 1).any()
        is_named = loose(name).endswith("_id")
        is_id = len(distinct) == len(present) > _FEW_VALUES and (is_counter or is_named)
        return "an id" if is_id else None
    if all(map(_DATE.match, distinct)):
        return "dates"
    if len(distinct) > max(_FEW_VALUES, _MOSTLY * len(present)):
        return "different in nearly every row"
    return None
