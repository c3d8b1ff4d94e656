"""Reads whole columns of scores, values and ranks. NaN is "none"."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.read.columns import Column, read_rest, standard_numbers
from fairgauge.read.faults import Errors, OutOfRangeError
from fairgauge.read.values import is_nothing, read_number, read_score

_SUM_TOLERANCE = 0.05 + 1e-9


def read_scores(column: Column) -> tuple[Floats, Errors]:
    scores = standard_numbers(column)
    return read_rest(column, scores, np.isfinite(scores), read_score, np.nan)


def read_values(name: str, column: Column, low: float, high: float) -> tuple[Floats, Errors]:
    numbers, errors = _read_numbers(name, column)
    outside = (numbers < low) | (numbers > high)
    return _refused(name, numbers, outside, f"is outside its range, {low:g} to {high:g}", errors)


def read_ranks(name: str, column: Column, first: int) -> tuple[Floats, Errors]:
    """A column's ranks as places from 1, where its best rank is `first`."""
    numbers, errors = _read_numbers(name, column)
    why = f"is not a rank: a whole number, from {first}"
    if first and (numbers == 0).any():
        why += " (`rank.first: 0` counts from 0)"
    ranks, errors = _refused(name, numbers, (numbers < first) | (numbers % 1 > 0), why, errors)
    return ranks + 1 - first, errors


def _read_numbers(name: str, column: Column) -> tuple[Floats, Errors]:
    def read(value: Any) -> float | None:
        return None if is_nothing(value) else read_number(name, _without_flag(value))

    numbers = standard_numbers(column)
    return read_rest(column, numbers, np.isfinite(numbers), read, np.nan)


def _without_flag(value: object) -> object:
    """A boolean as text: Python takes false for 0, but a feed that sends it has no number."""
    return str(value).lower() if isinstance(value, bool) else value


def _refused(
    name: str, numbers: Floats, wrong: Bools, why: str, errors: Errors
) -> tuple[Floats, Errors]:
    """The numbers with NaN in the `wrong` rows, and the errors with one more for each."""
    for row in np.flatnonzero(wrong).tolist():
        errors[row] = OutOfRangeError(f"{name} {numbers[row]:.15g} {why}")
    return np.where(wrong, np.nan, numbers), errors


def read_probabilities(name: str, columns: Mapping[str, Column]) -> tuple[Floats, Errors]:
    """A matrix with a column for each group, whose rows add up to 1 or are NaN.

    An empty cell beside some that are filled counts as 0.
    """
    read = [read_values(path, column, 0, 100) for path, column in columns.items()]
    errors = {row: error for _, failed in reversed(read) for row, error in failed.items()}
    numbers = np.column_stack([column for column, _ in read])
    is_filled, numbers = np.isfinite(numbers).any(axis=1), np.nan_to_num(numbers)
    total = numbers.sum(axis=1)
    fits = np.minimum(np.abs(total - 1), np.abs(total / 100 - 1)) <= _SUM_TOLERANCE
    for row in np.flatnonzero(is_filled & ~fits).tolist():
        why = f"the probabilities of {name} add up to {total[row]:.4g}, and not to 1 or 100"
        errors.setdefault(row, OutOfRangeError(why))
    fits[list(errors)] = False
    return numbers / np.where(fits, total, np.nan)[:, None], errors
