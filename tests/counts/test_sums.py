"""Sums of rows by their keys."""

from collections import defaultdict

import numpy as np
import pytest

from fairgauge.base.arrays import combinations
from fairgauge.counts.sums import sum_by_key


@pytest.mark.parametrize("size", [1, 2, 30, 2000])
@pytest.mark.parametrize("steps", [(1, 1, 1), (3600, 1, 70), (2**59, 40, 2**40), (0, 500, 500)])
def test_keys_of_any_spread_are_numbered_and_summed_as_a_dictionary_would(size, steps):
    random = np.random.default_rng(size)
    keys = [random.integers(-6, 7, size) * step for step in steps]
    numbers = random.integers(-1, 2, size)
    rows, sums = [*zip(*(key.tolist() for key in keys), strict=True)], defaultdict(int)
    for row, number in zip(rows, numbers.tolist(), strict=True):
        sums[row] += number

    right = [[*row, 0, total] for row, total in sorted(sums.items()) if total]
    assert sum_by_key(keys, [None, numbers]).tolist() == right
    examples, index = combinations(keys, size)
    assert examples.tolist() == [*map(rows.index, sums)]
    assert [rows[example] for example in examples[index]] == rows
