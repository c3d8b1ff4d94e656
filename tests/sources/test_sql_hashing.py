"""A stored hash must find its row again: in a later release, and in any other page."""

import pytest

from fairgauge.read.sql.cells import plain_column
from fairgauge.sources.sql.hashing import as_part, hash_column


def hashes(values):
    return hash_column(plain_column(values), 7).tolist()


def test_the_hashes_that_stores_hold_stay_as_they_are():
    column = plain_column(["d-1", 0.7, None])

    assert as_part("label", hash_column(column, 7)).tolist() == [
        434076736024749208,
        916228437151980646,
        0,
    ]


@pytest.mark.parametrize("value", [17, 2**62, 0.1, 1e22, 3.0, True, "", "é", "x" * 3000, None])
@pytest.mark.parametrize("beside", [[], [None] * 200, ["a", 1, 0.5] * 70, [*map(str, range(200))]])
def test_a_value_hashes_alike_whatever_stands_beside_it(value, beside):
    assert hashes([*beside, value])[-1] == hashes([value] * 200)[-1]


def test_values_that_differ_hash_apart_unless_only_their_type_does():
    assert len({*hashes(["ab", "ba", "a", "a\0", "", None, "007", "7", 2**62, 2**62 + 1])}) == 10
    assert len({*hashes([7, "7", 7.0])}) == 1
