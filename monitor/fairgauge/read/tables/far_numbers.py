"""Finds numbers that repeat far from the rest of their column, as codes for "none" do."""

import math
import re
from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints

_KEPT_AT_EACH_END = 32
_MOST_CODES_AT_AN_END = 6
_LIKE_A_CODE = re.compile(r"-[1-9]|-?(([1-9])\2{2,}|9+[6-9]|88|77)|-?9+\.9+")
_NEVER_CODES = (0, 1)
"""Many people owe nothing, and a probability stops at 1."""

# How far from the rest a number must lie. A round number at the top of a price list, or a cap on a
# long tail, stays within these.
_SPREADS_FOR_A_CODE = 3
_SIZES_FOR_A_CODE = 5
_SIZES_FOR_ANY_NUMBER = 20
_VALUES_FOR_A_SPREAD = 10
_VALUES_FOR_A_STEP = 5


class FarNumber(NamedTuple):
    """A number that repeats far from the others in its column, and the range of those."""

    number: float
    rows: int
    lowest_other: float
    highest_other: float

    def in_words(self, column: str) -> str:
        return (
            f"column {column} holds {self.number:.15g} in {self.rows:,} rows, far from its other "
            f"numbers, which lie from {self.lowest_other:.15g} to {self.highest_other:.15g}"
        )


class Extremes:
    """A column's lowest and highest numbers, each with its count of rows. Parts can be added."""

    def __init__(self) -> None:
        self.rows = 0
        self.rows_by_number: Counter[float] = Counter()

    def see(self, numbers: Floats, rows: Ints) -> None:
        """See some numbers, each of which is in so many rows."""
        is_wanted = np.isfinite(numbers)
        self.rows += int(rows.sum(where=is_wanted))
        if len(kept := sorted(self.rows_by_number)) == 2 * _KEPT_AT_EACH_END:
            low, high = kept[_KEPT_AT_EACH_END - 1 : _KEPT_AT_EACH_END + 1]
            is_wanted &= (numbers <= low) | (numbers >= high)
        distinct, sizes = sizes_by_number(numbers[is_wanted], rows[is_wanted])
        for end in (slice(_KEPT_AT_EACH_END), slice(_top_from(len(distinct)), None)):
            self.rows_by_number.update(
                dict(zip(distinct[end].tolist(), sizes[end].tolist(), strict=True))
            )
        self._forget_the_middle()

    def add(self, other: "Extremes") -> None:
        self.rows += other.rows
        self.rows_by_number.update(other.rows_by_number)
        self._forget_the_middle()

    def _forget_the_middle(self) -> None:
        numbers = sorted(self.rows_by_number)
        for number in numbers[_KEPT_AT_EACH_END : _top_from(len(numbers))]:
            del self.rows_by_number[number]

    def surrounds(self, number: float) -> bool:
        """Whether the column has numbers on both sides of this one."""
        return bool(self.rows) and min(self.rows_by_number) < number < max(self.rows_by_number)

    def far_numbers(self) -> list[FarNumber]:
        """The far numbers, by whichever way of setting a few aside at each end finds most."""
        numbers, most = sorted(self.rows_by_number), list[FarNumber]()
        for below, above in product(range(_MOST_CODES_AT_AN_END + 1), repeat=2):
            if below + above >= len(numbers):
                continue
            end = len(numbers) - above
            rest, aside = numbers[below:end], numbers[:below] + numbers[end:]
            if not all(self._is_far(number, rest, aside) for number in aside):
                continue
            repeated = [
                FarNumber(number, self.rows_by_number[number], rest[0], rest[-1])
                for number in aside
                if self.rows_by_number[number] >= (2 if _is_like_a_code(number) else 3)
            ]
            most = max(most, repeated, key=len)
        return most

    def _is_far(self, number: float, rest: list[float], aside: list[float]) -> bool:
        gap = max(rest[0] - number, number - rest[-1])
        spread = rest[-1] - rest[0]
        size = max(spread, abs(rest[0]), abs(rest[-1]))
        if number in _NEVER_CODES or not size:
            return False
        if not _is_like_a_code(number):
            rows_aside = sum(self.rows_by_number[other] for other in aside)
            is_minority = (
                max(len(aside) + 1, _VALUES_FOR_A_STEP) <= len(rest) and 2 * rows_aside < self.rows
            )
            return is_minority and gap > _SIZES_FOR_ANY_NUMBER * size
        if number < 0 <= rest[0] and len(rest) >= _VALUES_FOR_A_STEP:
            # -1 under ages or scores is a code. On a scale of -1, 0, 1, 2 it is the next step.
            return not math.isclose(gap, rest[1] - rest[0])
        if len(rest) >= _VALUES_FOR_A_SPREAD:
            return gap > _SPREADS_FOR_A_CODE * spread
        return gap > _SIZES_FOR_A_CODE * size


def sizes_by_number(numbers: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """The distinct numbers in order, and the sum of `rows` for each."""
    distinct, indexes = np.unique(numbers, return_inverse=True)
    sizes = np.zeros(len(distinct), np.int64)
    np.add.at(sizes, indexes, rows)
    return distinct, sizes


def _top_from(count: int) -> int:
    """The index of the first of `count` sorted numbers that is kept as one of the highest."""
    return max(_KEPT_AT_EACH_END, count - _KEPT_AT_EACH_END)


def _is_like_a_code(number: float) -> bool:
    """Such as -1, 99, 1111, 9998 or 99.99."""
    return bool(_LIKE_A_CODE.fullmatch(f"{number:.15g}"))
