"""Sums of counts by group and period."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairgauge.counts.sums import sum_periods as sum_periods
from fairgauge.counts.sums import sum_series as sum_series
from fairgauge.measure.metrics import EVERYONE, LABELLED, METRICS, POSITIVE
from fairgauge.schema.counts import FN, FP, TN, TP, Counts, Ints, outcome
from fairgauge.schema.model import Favourable, Model
from fairgauge.schema.times import ALL_TIME

Values = tuple[str, ...]
Filter = Mapping[str, Sequence[str]]


def index_cells(counts: Counts, names: Sequence[str], where: Filter) -> tuple[list[Values], Ints]:
    """The distinct values of some attributes, and each cell's place among them.

    A cell that `where` leaves out has the place -1. The result is shared: do not change it.
    """
    return counts.groups(names, where)


def sum_groups(
    counts: Counts, by: Sequence[str], where: Filter | None = None
) -> tuple[list[Values], Ints]:
    """All of the counts by group, leaving out groups with nobody in them."""
    groups, places = index_cells(counts, by, where or {})
    rows = counts.outcomes[places[counts.outcomes[:, 1]] >= 0]
    sums = np.zeros((len(groups), 6), np.int64)
    np.add.at(sums, places[rows[:, 1]], rows[:, 2:])
    present = np.flatnonzero(sums.any(axis=1))
    return [groups[place] for place in present], sums[present]


def describe_counts(sums: Ints) -> dict[str, int]:
    """One group's six outcomes under their public names."""
    named = {"size": EVERYONE, "selected": POSITIVE, "labelled": LABELLED}
    named |= {"tp": (TP,), "fp": (FP,), "tn": (TN,), "fn": (FN,)}
    values = sums.tolist()
    return {name: sum(values[part] for part in parts) for name, parts in named.items()}


def describe_groups(
    by: Sequence[str], groups: Sequence[Values], sums: Ints, favourable: Favourable
) -> list[dict[str, Any]]:
    """Groups as `/v1/groups` gives them: counts and every rate, None where it is undefined."""
    everyone = sums.sum(axis=0, keepdims=True)
    rates = {
        name: metric.sample(sums, everyone).rate for name, metric in METRICS[favourable].items()
    }
    return [
        {
            "group": dict(zip(by, group, strict=True)),
            **describe_counts(sums[row]),
            **{name: defined(rate[row]) for name, rate in rates.items()},
        }
        for row, group in enumerate(groups)
    ]


def defined(number: Any) -> float | None:
    """A float that JSON can hold, or None."""
    return float(number) if np.isfinite(number) else None


def silence_ends(model: Model, now: float) -> int:
    """The edge before which `unlabelled` applies: every decision there has waited long enough."""
    if model.unlabelled is None:
        return ALL_TIME[0]
    return int((now - model.unlabelled.after) // model.bucket) * model.bucket


def assume_labels(counts: Counts, model: Model, now: float) -> Counts:
    """Apply the model's `unlabelled`. Nothing is stored, so a real label still replaces it."""
    if model.unlabelled is None:
        return counts
    rows, edge = counts.outcomes.copy(), silence_ends(model, now)
    old = rows[:, 0] < edge
    buckets = rows[old, 0]
    real, assumed = np.zeros((2, len(buckets)), np.int64)
    for decision, side in enumerate(("negative", "positive")):
        if model.unlabelled.among in (side, "all"):
            silent = 2 + outcome(decision, None)
            real += rows[old, 2 + outcome(decision, 0)] + rows[old, 2 + outcome(decision, 1)]
            assumed += rows[old, silent]
            rows[old, 2 + outcome(decision, model.unlabelled.label)] += rows[old, silent]
            rows[old, silent] = 0
    signs = replace(
        counts.signs,
        real_labels=_by_bucket(buckets, real),
        assumed_labels=_by_bucket(buckets, assumed),
        assumed_before=edge,
    )
    return replace(counts, outcomes=rows, signs=signs)


def _by_bucket(buckets: Ints, numbers: Ints) -> Ints:
    distinct, index = np.unique(buckets, return_inverse=True)
    return np.column_stack([distinct, np.bincount(index, numbers).astype(np.int64)])
