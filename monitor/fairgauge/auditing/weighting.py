"""Reads the column of `--weight`, and adds up the weights of counted and of lost rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairgauge.auditing.fates import Fates
from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.weights import WeightSums
from fairgauge.policy.spec.rules import Rule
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
from fairgauge.report.counted import CountedRun

LEAST_WEIGHT, MOST_WEIGHT = 1e-50, 1e50
"""Within these, no sum of squared weights times squared values leaves the range of a float."""
_LARGE_ENOUGH_TO_JUDGE: int = Rule.model_fields["min_group_size"].default


def read_weights(column: str, raw: RawBatch, faults: Faults) -> Floats:
    """Each row's weight. A row without a usable one is rejected, and has 0."""
    weights, errors = read_values(column, raw[column], -np.inf, np.inf)
    faults.reject("weight", errors)
    is_coded, is_zero = _whys_left_out(column)
    for rows, error in (
        (is_given(raw[codes_column(column)]), LeftOutError(is_coded)),
        (weights == 0, LeftOutError(is_zero)),
        (np.isnan(weights), MissingValueError(f"no {column}")),
        (weights < 0, OutOfRangeError(f"{column} is negative")),
    ):
        faults.reject("weight", in_rows(rows, error))
    is_usable = (weights >= LEAST_WEIGHT) & (weights <= MOST_WEIGHT)
    outside = OutOfRangeError(f"{column} is outside {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}")
    faults.reject("weight's size", in_rows(~is_usable, outside))
    return np.where(is_usable, weights, 0)


def _whys_left_out(column: str) -> tuple[str, str]:
    return f"{column} is given as missing", f"{column} is 0, so the row stands for nobody"


def refuse_weightless_groups(run: CountedRun, groupings: Sequence[GroupKey]) -> None:
    """Refuse weights that leave out a whole group, which would then have no verdict at all."""
    if run.weight is None:
        return
    left_out = Counter[tuple[str, str]]()
    for entry in run.ledger.entries:
        if entry.fate == "left_out" and entry.reason.startswith(_whys_left_out(run.weight)):
            left_out.update(entry.by_group)
    counted = {pair for cell in run.counts.cells for pair in cell}
    compared = {name for by in groupings for name in by}
    for (name, value), rows in left_out.items():
        is_gone = name in compared and is_known([value]) and (name, value) not in counted
        if is_gone and rows >= _LARGE_ENOUGH_TO_JUDGE:
            raise InputError(
                f"--weight {run.weight}: none of the {rows:,} rows of {name} {quote(value)} has a "
                "weight above 0, so that group cannot be judged. Give it weights, or name the "
                "other groups with --where"
            )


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
