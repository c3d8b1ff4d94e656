"""Counts typed rows that are whole decisions, and so need no joining."""

from collections.abc import Sequence

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, combinations
from fairgauge.base.arrow import from_numpy, to_numpy
from fairgauge.base.errors import InputError
from fairgauge.base.groups import Cell
from fairgauge.config.model import value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, DecisionColumns, ValueColumns
from fairgauge.counts.events import actual_part, value_of, value_part
from fairgauge.counts.probabilities import PROBABILITIES, unpack
from fairgauge.counts.score_bins import NO_SCORE
from fairgauge.read.parts import Parts, cells_of

MAX_COMBINATIONS = 2_000_000


def decision_columns(
    parts: Parts, counted: Bools, buckets: Ints, numbers: Sequence[str], n: Ints
) -> tuple[list[Cell], DecisionColumns]:
    """A batch's cells, and the rows that `count_batch` would count, one by one."""
    rows = np.flatnonzero(counted)

    def codes(part: str) -> Ints:
        return to_numpy(parts[part], MISSING)[rows].astype(np.int64)

    def floats(part: str) -> Floats:
        wanted = part in numbers and part in parts
        return to_numpy(parts[part], np.nan)[rows] if wanted else np.full(len(rows), np.nan)

    cells, cell = cells_of(parts, len(counted))
    probabilities = None
    if PROBABILITIES in parts:
        probabilities = unpack(parts[PROBABILITIES].to_pylist())[rows]
    return cells, DecisionColumns(
        bucket=buckets[rows].astype(np.int64, copy=False),
        cell=cell[rows],
        decision=codes("decision"),
        label=codes("label"),
        score_bin=np.full(len(rows), NO_SCORE),
        n=n[rows].astype(np.int64, copy=False),
        score=floats("score"),
        values={
            value_number(name): ValueColumns(floats(value_part(name)), floats(actual_part(name)))
            for name in filter(None, map(value_of, numbers))
        },
        probabilities=probabilities,
    )


def count_batch(
    parts: Parts, counted: Bools, buckets: Ints, numbers: Sequence[str], n: Ints
) -> Counts:
    """The counts of some rows of a typed batch, with the sums of the parts in `numbers`.

    Each row stands for `n` decisions.
    """
    if numbers or PROBABILITIES in parts:
        cells, columns = decision_columns(parts, counted, buckets, numbers, n)
        return Counts(cells).with_rows(columns.sums())
    decisions, labels = (to_numpy(parts[name], MISSING) for name in ("decision", "label"))
    groups = [to_numpy(part.indices, -1) for part in parts.values() if hasattr(part, "indices")]
    # Rows that are alike are counted as one, which leaves few.
    examples, index = combinations([*groups, decisions, labels, buckets, counted], len(counted))
    sizes = np.zeros(len(examples), np.int64)
    np.add.at(sizes, index, n)
    examples, sizes = examples[counted[examples]], sizes[counted[examples]]
    example_parts = {name: part.take(from_numpy(examples)) for name, part in parts.items()}
    cells, cell = cells_of(example_parts, len(examples))
    decision, label, bucket = (column[examples] for column in (decisions, labels, buckets))
    return Counts.from_columns(
        cells, cell=cell, n=sizes, decision=decision, label=label, bucket=bucket
    )


class Total:
    """Adds up many counts. Joining those of like size keeps that quick when cells are many."""

    def __init__(self) -> None:
        self._parts: list[Counts] = []

    def add(self, counts: Counts) -> None:
        while self._parts and len(self._parts[-1].buckets) <= 2 * len(counts.buckets):
            counts = self._parts.pop() + counts
        self._parts.append(counts)
        if len(counts.buckets) > MAX_COMBINATIONS:
            raise InputError(
                f"the attributes have more than {MAX_COMBINATIONS:,} combinations; "
                "audit fewer at once, or give numbers --bins"
            )

    def total(self) -> Counts:
        return sum(reversed(self._parts), Counts())
