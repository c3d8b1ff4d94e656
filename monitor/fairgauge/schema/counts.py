"""The integer counts from which every answer is computed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fairgauge.schema.groups import Cell

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

OUTCOMES = ("tn", "fn", "unlabelled_negative", "fp", "tp", "unlabelled_positive")
TN, FN, UNLABELLED_NEGATIVE, FP, TP, UNLABELLED_POSITIVE = range(6)


def outcome(decision: int, label: int | None) -> int:
    """The index in OUTCOMES of a decision and its label."""
    return 3 * decision + (2 if label is None else label)


def _no_rows(width: int) -> Ints:
    return np.zeros((0, width), np.int64)


def _no_series() -> Ints:
    return _no_rows(2)


@dataclass(frozen=True)
class Signs:
    """What is known of a model's feed besides its counts. Arrays have rows of time and number."""

    lost: dict[str, Ints] = field(default_factory=dict)
    """For each part, as `Loss` names it: how many of a bucket's decisions lost it."""
    deleted_buckets: Ints = field(default_factory=_no_series)
    """A 1 for each bucket whose counts `retention` has removed."""
    labels_arrived: Ints = field(default_factory=_no_series)
    """By the hour in which they were stored, in order."""
    real_labels: Ints = field(default_factory=_no_series)
    """By bucket, among the decisions that `unlabelled` applies to."""
    assumed_labels: Ints = field(default_factory=_no_series)
    """By bucket, those that `unlabelled` filled in."""
    assumed_before: int = 0
    """The edge before which it applies."""


@dataclass(frozen=True)
class Counts:
    """One model's counts. A row starts with its bucket's first second and an index in `cells`."""

    cells: list[Cell] = field(default_factory=list)
    outcomes: Ints = field(default_factory=lambda: _no_rows(8))
    """Rows of bucket, cell and the six OUTCOMES."""
    scores: Ints = field(default_factory=lambda: _no_rows(4))
    """Rows of bucket, cell, score bin and count."""
    signs: Signs = field(default_factory=Signs)
    indexes: dict[object, tuple[list[tuple[str, ...]], Ints]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )
    """The ways in which the cells have been grouped so far, since many rules ask for the same."""
