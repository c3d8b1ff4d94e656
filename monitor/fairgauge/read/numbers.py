"""Reads whole columns of scores, values and ranks. NaN is "none"."""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.read.columns import Column, read_rest, standard_numbers
from fairgauge.read.faults import Errors, OutOfRangeError
from fairgauge.read.values import is_nothing, read_number, read_score


def read_scores(column: Column) -> tuple[Floats, Errors]:
    scores = standard_numbers(column)
    return read_rest(column, scores, np.isfinite(scores), read_score, np.nan)


def read_values(name: str, column: Column, low: float, high: float) -> tuple[Floats, Errors]:
    numbers, errors = _read_numbers(name, column)
    outside = (numbers < low) | (numbers > high)
    return _refused(name, numbers, outside, f"is outside its range, {low:g} to {high:g}", errors)


def read_ranks(name: str, column: Column) -> tuple[Floats, Errors]:
    numbers, errors = _read_numbers(name, column)
    wrong = (numbers < 1) | (numbers % 1 > 0)
    return _refused(name, numbers, wrong, "is not a rank: a whole number, from 1", errors)


def _read_numbers(name: str, column: Column) -> tuple[Floats, Errors]:
    def read(value: Any) -> float | None:
        return None if is_nothing(value) else read_number(name, _without_flag(value))

    numbers = standard_numbers(column)
    return read_rest(column, numbers, np.isfinite(numbers), read, np.nan)


def _without_flag(value: object) -> object:
    """Python takes false for the number 0, but a feed that sends it has no number."""
    return str(value).lower() if isinstance(value, bool) else value


def _refused(
    name: str, numbers: Floats, wrong: Bools, why: str, errors: Errors
) -> tuple[Floats, Errors]:
    for row in np.flatnonzero(wrong).tolist():
        errors[row] = OutOfRangeError(f"{name} {numbers[row]:.15g} {why}")
    return np.where(wrong, np.nan, numbers), errors
