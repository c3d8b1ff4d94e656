"""Exact sums of numbers and of their squares, kept as whole numbers.

Sums of floats depend on their order, do not cancel when a number is taken out again, and lose the
spread of numbers like 1e9 +- 1. So a number is rounded to 14 decimals and cut into pieces of seven
digits, and so is its square. Each piece has a sum of its own, which holds 900 billion of them.
"""

from typing import Literal, get_args

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints

Series = Literal["value", "error", "absolute_error"]
"""What is added up for each value. An error is the value less its actual."""
SCORE_NUMBER = 0
"""Stands for the score where a value has its `value_number`."""

_PIECE, _SCALE, _PIECES = 10**7, 10**14, 4
SUMS = ("n", *(f"sum_{k}" for k in range(_PIECES)), *(f"squares_{k}" for k in range(2 * _PIECES)))
"""The pieces come least significant first."""
_PLACES = np.array([_PIECE**k for k in range(2 * _PIECES)], object)
# Where the spread is a smaller part of the squares than this, floats would lose its digits.
_LEAST_SPREAD = 1e-5


def series_key(number: int, series: Series) -> int:
    return 3 * number + get_args(Series).index(series)


def is_error_series(keys: Ints) -> Bools:
    """Which keys are of series that need an actual or a label."""
    return np.asarray(keys % 3 != 0)


def pieces(numbers: Floats, n: Ints) -> list[Ints | None]:
    """The columns of SUMS, for numbers that each count `n` times. None is all zeros."""
    fraction, whole = np.modf(np.abs(numbers))
    digits = _halves(np.rint(fraction * _SCALE).astype(np.int64))
    if whole.any():
        digits += _halves(whole.astype(np.int64))
    squares, carry, last = [], np.zeros_like(n), len(digits) - 1
    for place in range(2 * last + 1):
        for first in range(max(0, place - last), min(place, last) + 1):
            carry = carry + digits[first] * digits[place - first]
        piece, carry = _halves(carry)
        squares.append(piece * n)
    signed, unused = np.where(numbers < 0, -n, n), [None] * (_PIECES - len(digits))
    return [n, *(piece * signed for piece in digits), *unused, *squares, carry * n, *unused * 2]


def _halves(numbers: Ints) -> list[Ints]:
    """The low seven digits of some numbers, and the rest."""
    high = numbers // _PIECE
    return [numbers - high * _PIECE, high]


def moments(sums: Ints) -> tuple[Ints, Floats, Floats]:
    """The count, the total and the sum of squared deviations, from SUMS on the last axis."""
    n, first, second = sums[..., 0], sums[..., 1 : 1 + _PIECES], sums[..., 1 + _PIECES :]
    total, squares = _joined(first) / _SCALE, _joined(second) / float(_SCALE**2)
    spread = np.where(n > 1, squares - total**2 / np.maximum(n, 1), 0)
    if (close := (n > 1) & (spread < _LEAST_SPREAD * squares)).any():
        size, exact = n[close].astype(object), first[close].astype(object) @ _PLACES[:_PIECES]
        spread[close] = (size * (second[close].astype(object) @ _PLACES) - exact**2) / (
            size * _SCALE**2
        )
    return n, total, spread


def _joined(sums: Ints) -> Floats:
    """The numbers that some pieces stand for, as floats."""
    joined = np.zeros(sums.shape[:-1])
    for place in reversed(range(sums.shape[-1])):
        joined = joined * _PIECE + sums[..., place]
    return joined
