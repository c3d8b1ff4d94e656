"""Codes that stand for "there is none", such as 1111 or Exempt in a column of prices."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_numpy
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Model
from fairgauge.read.columns import Column, distinct, is_given, standard_numbers, take


def as_number(value: object) -> float | None:
    """A code as a number, or None if it is a word."""
    with suppress(ValueError):
        if np.isfinite(number := float(spell(value))):
            return number
    return None


def rows_with_codes(column: Column, codes: Sequence[str]) -> Bools:
    """Which rows hold one of the codes. Numbers match by value, and words as groups do."""
    words = {fold(spell(code)) for code in codes}
    code_numbers = {number for number in map(as_number, codes) if number is not None}
    numbers = standard_numbers(column)
    has_code: Bools = np.isin(numbers, [*code_numbers])
    others = np.flatnonzero(np.isnan(numbers) & is_given(column))
    values, indexes = distinct(take(column, others))
    is_code = [
        value is not None and (fold(spell(value)) in words or as_number(value) in code_numbers)
        for value in values
    ]
    has_code[others] = np.array(is_code, bool)[indexes]
    return has_code


def emptied(column: Column, rows: Bools) -> Column:
    """The column with null in these rows."""
    if not rows.any():
        return column
    if isinstance(column, list):
        return [None if is_empty else value for value, is_empty in zip(column, rows, strict=True)]
    return column.take(from_numpy(np.arange(len(rows)), ~rows))


def without_codes(column: Column, codes: Sequence[str]) -> Column:
    return emptied(column, rows_with_codes(column, codes)) if codes else column


def value_codes(model: Model) -> dict[str, tuple[str, ...]]:
    """The `missing` of a model's values, by the path of each value and actual."""
    paths = [*model.value_paths.items(), *model.actual_paths.items()]
    return {path: model.values[name].missing for name, path in paths}
