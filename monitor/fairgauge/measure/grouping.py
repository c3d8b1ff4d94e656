"""Groups with their counts and rates, as the API and the reports give them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairgauge.base.groups import is_known
from fairgauge.config.model import Favourable
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import LABELLED, POSITIVE, Statistics
from fairgauge.measure.rates import rates


def describe_counts(outcomes: Statistics) -> dict[str, int]:
    """One group's outcomes under their public names."""
    named = outcomes.as_dict()
    return {
        "size": sum(named.values()),
        "selected": sum(named[name] for name in POSITIVE),
        "labelled": sum(named[name] for name in LABELLED),
        **{name: named[name] for name in LABELLED},
    }


def describe_groups(
    counts: Counts, by: Sequence[str], favourable: Favourable, intervals: bool = False
) -> list[dict[str, Any]]:
    """Each group's counts and every rate, which is None where it is undefined."""
    groups, sums = counts.by_group(by)
    described: list[dict[str, Any]] = [
        {"group": dict(zip(by, group, strict=True)), **describe_counts(sums[row])}
        for row, group in enumerate(groups)
    ]
    ranges: list[dict[str, list[float] | None]] = [{} for _ in groups]
    for metric in rates(favourable):
        rate = metric.estimate(sums, sums.sum(axis=0, keepdims=True))
        for row, (value, *ends) in enumerate(
            np.column_stack([rate.value, *rate.bounds()]).tolist()
        ):
            described[row][metric.name] = defined(value)
            ranges[row][metric.name] = None if defined(value) is None else ends
    if intervals:
        return [group | {"intervals": own} for group, own in zip(described, ranges, strict=True)]
    return described


def largest_groups(counts: Counts, by: Sequence[str], least: int = 1) -> list[dict[str, str]]:
    """The named groups that have the most decisions, if that is at least `least`."""
    groups, sums = counts.by_group(by)
    sizes = {group: n for group, n in zip(groups, sums.total(), strict=True) if is_known(group)}
    most = max([least, *sizes.values()])
    return [dict(zip(by, group, strict=True)) for group, n in sizes.items() if n == most]


def defined(number: float) -> float | None:
    """A float that JSON can hold, or None."""
    return float(number) if math.isfinite(number) else None
