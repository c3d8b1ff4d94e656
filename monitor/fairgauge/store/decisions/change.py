"""Some of a model's rows before and after, and what that does to the counts. No SQL here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, ValueColumns
from fairgauge.counts.probabilities import PROBABILITIES, unpack
from fairgauge.counts.score_bins import NO_SCORE
from fairgauge.counts.sums import merge_rows, sum_by_key

Decisions = dict[str, NDArray[Any]]
"""Some ids' rows, as columns by name: `id`, `id_key`, the columns of EMPTY, and the `value_columns`
of any values. Scores, values and actuals are held `as_bits`.
"""

NULL = -(2**63) + 1
"""What stands for SQL's null in a column of integers."""
EMPTY: dict[str, int | None] = {
    **dict.fromkeys(("number", "waiting_since", "bucket", "cell"), NULL),
    **dict.fromkeys(("attributes_time", "label_time", "score"), NULL),
    **dict.fromkeys(("attributes_sent", "label_sent"), NULL),
    **dict.fromkeys(("waiting_rows", "undecided", "counted_under"), NULL),
    **dict.fromkeys(("decision", "label"), MISSING),
    "score_bin": NO_SCORE,
    "older_attributes": None,
    "subject": None,
    "revisions": None,
    "given_up": None,
    PROBABILITIES: None,
}
"""The columns of the tables `decisions` and `labels`, each with what stands for its null. Only
rows from format 1 have a `score_bin`."""
VALUE_COLUMNS = ("value", "actual", "actual_time", "actual_sent")
"""The columns of the table `decision_values`. Their null is NULL."""
_BOOKKEEPING = (
    *("attributes_time", "older_attributes", "label_time", "revisions", "actual_time"),
    *("attributes_sent", "label_sent", "actual_sent"),
    *("waiting_rows", "undecided", "counted_under", "given_up"),
)
"""The columns that only say when and by what a row was written."""


def as_bits(numbers: Floats) -> Ints:
    """Each float's 64 bits, which no database rounds. NaN becomes NULL, and -0.0 becomes 0.0."""
    return np.where(np.isnan(numbers), NULL, (numbers + 0.0).view(np.int64))


def from_bits(bits: Ints) -> Floats:
    return np.where(bits == NULL, np.nan, bits.view(np.float64))


def value_columns(number: int) -> list[str]:
    """The names that `Decisions` gives to the VALUE_COLUMNS of the value with this number."""
    return [f"{name}:{number}" for name in VALUE_COLUMNS]


def value_numbers(rows: Decisions) -> list[int]:
    """The numbers of the values that the rows have columns for."""
    return [int(name.removeprefix("value:")) for name in rows if name.startswith("value:")]


def with_value(rows: Decisions, number: int) -> list[Ints]:
    """A value's columns, which are added to the rows if they lack them."""
    size = len(rows["id"])
    return [rows.setdefault(name, np.full(size, NULL)) for name in value_columns(number)]


def empty_rows(size: int) -> Decisions:
    return {name: np.full(size, null) for name, null in EMPTY.items()}


def emptied(rows: Decisions) -> Decisions:
    """The same ids, with nothing known of them."""
    values = [name for number in value_numbers(rows) for name in value_columns(number)]
    size = len(rows["id"])
    return rows | empty_rows(size) | {name: np.full(size, NULL) for name in values}


def exist(rows: Decisions) -> Bools:
    """Which rows are stored. Every stored row has a decision, or waits for one."""
    is_stored: Bools = (rows["decision"] != MISSING) | (rows["waiting_since"] != NULL)
    return is_stored


def waiting_rows(rows: Decisions) -> Ints:
    """How many events wait for each row's decision. A row from before format 4 has one."""
    stated = np.where(rows["waiting_rows"] == NULL, 1, rows["waiting_rows"])
    return np.where(rows["waiting_since"] == NULL, 0, stated)


def undecided_sums(rows: Decisions, bucket_seconds: int) -> Ints:
    """Sum the attributes that have no decision: rows of bucket, `Undecided`, cell, ids, events."""
    chosen = rows["undecided"] != NULL
    buckets = rows["attributes_time"][chosen] // (bucket_seconds * 10**6) * bucket_seconds
    keys = [buckets, rows["undecided"][chosen], rows["cell"][chosen]]
    return sum_by_key(keys, [np.ones_like(buckets), waiting_rows(rows)[chosen]])


@dataclass(frozen=True)
class Change:
    """The same ids' rows, before and after something was done to them."""

    before: Decisions
    after: Decisions

    def differs_in(self, columns: Iterable[str]) -> Bools:
        differs: Bools = reduce(
            np.logical_or, (self.before[name] != self.after[name] for name in columns)
        )
        return differs

    def of_rows(self, chosen: Bools) -> "Change":
        before, after = (
            {name: column[chosen] for name, column in rows.items()}
            for rows in (self.before, self.after)
        )
        return Change(before, after)

    def counts(self) -> Counts:
        """The change to the counts, with cells given as stored ids.

        Each row's old contribution leaves, and its new one enters.
        """
        names = "bucket", "cell", "decision", "label", "score_bin"
        values = {number: value_columns(number)[:2] for number in value_numbers(self.after)}
        changed = self.differs_in(
            [*names, "score", PROBABILITIES, *chain.from_iterable(values.values())]
        )
        old, new = (changed & (rows["decision"] != MISSING) for rows in (self.before, self.after))

        def old_and_new(name: str) -> Ints:
            return np.concatenate([self.before[name][old], self.after[name][new]])

        return Counts.from_columns(
            [],
            **{name: old_and_new(name) for name in names},
            score=from_bits(old_and_new("score")),
            values={
                number: ValueColumns(from_bits(old_and_new(value)), from_bits(old_and_new(actual)))
                for number, (value, actual) in values.items()
            },
            probabilities=unpack(old_and_new(PROBABILITIES).tolist()),
            n=np.repeat([-1, 1], [old.sum(), new.sum()]),
        )

    def decided_in(self) -> list[int]:
        """The buckets that got a new decision."""
        is_new = self.differs_in(["decision", "bucket"]) & (self.after["decision"] != MISSING)
        return list(np.unique(self.after["bucket"][is_new]).tolist())

    def in_substance(self) -> Bools:
        """The rows that differ in more than when and by what they were written."""
        return self.differs_in(n for n in self.after if n.partition(":")[0] not in _BOOKKEEPING)

    def undecided(self, bucket_seconds: int) -> Ints:
        """The change in `undecided_sums`."""
        old, new = (undecided_sums(rows, bucket_seconds) for rows in (self.before, self.after))
        old[:, 3:] *= -1
        return merge_rows(np.concatenate([old, new]), 3)

    def by_settings(self) -> Ints:
        """The change to the table `by_settings`: rows of bucket, cell, stamp and decisions."""
        old, new = (rows["counted_under"] != NULL for rows in (self.before, self.after))
        keys = [
            np.concatenate([self.before[name][old], self.after[name][new]])
            for name in ("bucket", "cell", "counted_under")
        ]
        return sum_by_key(keys, [np.repeat([-1, 1], [old.sum(), new.sum()])])

    def waiting(self) -> int:
        """The change in the number of ids under which some event waits for a decision."""
        old, new = ((waiting_rows(rows) > 0).sum() for rows in (self.before, self.after))
        return int(new - old)
