"""Sums of counts by group and period."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairgauge.measure.metrics import EVERYONE, LABELLED, METRICS, POSITIVE
from fairgauge.schema.counts import FN, FP, TN, TP, Counts, Ints, outcome
from fairgauge.schema.groups import UNKNOWN, Cell, fold, is_known
from fairgauge.schema.model import Favourable, Model
from fairgauge.schema.times import ALL_TIME

Values = tuple[str, ...]
Filter = Mapping[str, Sequence[str]]


def index_cells(counts: Counts, names: Sequence[str], where: Filter) -> tuple[list[Values], Ints]:
    """The distinct values of some attributes, and each cell's place among them.

    A cell that `where` leaves out has the place -1. The result is shared: do not change it.
    """
    key = tuple(names), tuple((name, tuple(values)) for name, values in where.items())
    if key not in counts.indexes:
        counts.indexes[key] = _index(counts.cells, names, where)
    return counts.indexes[key]


def _index(cells: Sequence[Cell], names: Sequence[str], where: Filter) -> tuple[list[Values], Ints]:
    wanted = {name: {fold(value) for value in values} for name, values in where.items()}
    keys = [
        tuple([cell.get(name, UNKNOWN) for name in names])
        if not wanted or all(fold(cell.get(n, UNKNOWN)) in values for n, values in wanted.items())
        else None
        for cell in map(dict, cells)
    ]
    distinct = sorted({key for key in keys if key is not None}, key=_reading_order)
    places: dict[Values | None, int] = {key: place for place, key in enumerate(distinct)}
    return distinct, np.array([places.get(key, -1) for key in keys], np.int64)


def _reading_order(values: Values) -> tuple[object, ...]:
    # "<25" sorts before "25-40", which puts the usual bins in their natural order.
    return not is_known(values), [(not value.startswith("<"), fold(value)) for value in values]


def sum_periods(
    buckets: Ints, places: Ints, values: Ints, place_count: int, starts: Ints, ends: Ints
) -> Ints:
    """Sum rows of values by place, over each of many periods, which may overlap.

    The result has the axes of `starts`, then the place, then the columns of `values`.
    """
    edges = np.unique(np.concatenate([starts.ravel(), ends.ravel()]))
    kept = (places >= 0) & (buckets >= edges[0]) & (buckets < edges[-1])
    slots = np.searchsorted(edges, buckets[kept], side="right") * place_count + places[kept]
    columns = [np.bincount(slots, column, len(edges) * place_count) for column in values[kept].T]
    shape = (len(edges), place_count, values.shape[1])
    before = np.stack(columns, axis=-1).astype(np.int64).reshape(shape).cumsum(axis=0)
    sums: Ints = before[np.searchsorted(edges, ends)] - before[np.searchsorted(edges, starts)]
    return sums


def sum_series(series: Ints, starts: Ints, ends: Ints) -> Ints:
    """Sum rows of time and number over each of many periods. The result has their shape."""
    together = np.zeros(len(series), np.int64)
    return sum_periods(series[:, 0], together, series[:, 1:], 1, starts, ends)[..., 0, 0]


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
