"""Reads the column of `--weight`, and adds up the weights of counted and of lost rows."""

from collections.abc import Sequence

import numpy as np

from fairgauge.auditing.fates import Fates
from fairgauge.base.arrays import Floats
from fairgauge.counts.weights import WeightSums
from fairgauge.read.columns import is_given
from fairgauge.read.counting import decision_columns
from fairgauge.read.faults import (
    Faults,
    LeftOutError,
    MissingValueError,
    OutOfRangeError,
    in_rows,
)
from fairgauge.read.numbers import read_values
from fairgauge.read.parts import Parts
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import codes_column

LEAST_WEIGHT, MOST_WEIGHT = 1e-50, 1e50
"""Within these, no sum of squared weights times squared values leaves the range of a float."""


def read_weights(column: str, raw: RawBatch, faults: Faults) -> Floats:
    """Each row's weight. A row without a usable one is rejected, and has 0."""
    weights, errors = read_values(column, raw[column], -np.inf, np.inf)
    faults.reject("weight", errors)
    for rows, error in (
        (is_given(raw[codes_column(column)]), LeftOutError(f"{column} is given as missing")),
        (weights == 0, LeftOutError(f"{column} is 0, so the row stands for nobody")),
        (np.isnan(weights), MissingValueError(f"no {column}")),
        (weights < 0, OutOfRangeError(f"{column} is negative")),
    ):
        faults.reject("weight", in_rows(rows, error))
    is_usable = (weights >= LEAST_WEIGHT) & (weights <= MOST_WEIGHT)
    outside = OutOfRangeError(f"{column} is outside {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}")
    faults.reject("weight's size", in_rows(~is_usable, outside))
    return np.where(is_usable, weights, 0)


def sum_weights(
    weights: Floats,
    raw: RawBatch,
    parts: Parts,
    numbers: Sequence[str],
    fates: Fates,
) -> WeightSums:
    """The sums of one batch, whose `fates` have been entered."""
    kept = fates.kept
    cells, columns = decision_columns(parts, kept, np.zeros_like(raw.sizes), numbers, raw.sizes)
    sums, sizes = WeightSums.of(cells, columns, weights[kept]), raw.sizes
    for row, part, cell in fates.lost_parts:
        sums.lost[part, cell] += weights.item(row) * sizes.item(row)
    return sums


def weight_notice(column: str) -> str:
    return (
        f"Every rate and mean is weighted by {column}, and every count is of rows. Tests go by the "
        "effective size, so a weight of 20 is not 20 people's evidence: if it counts identical "
        "rows, repeat the rows instead. Weights cannot show who is missing from the sample, and "
        "the tests know of no clusters in it."
    )
