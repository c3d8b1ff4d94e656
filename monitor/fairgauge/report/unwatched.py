"""The stretches of a period in which a model was not watched."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fairgauge.base.times import DAY, Period, format_time
from fairgauge.counts.counts import Counts


def unwatched(
    model: str, period: Period, limited: Iterable[tuple[float, float]], counts: Counts, bucket: int
) -> list[dict[str, Any]]:
    """`limited` holds the times in which a rule set the model a limit."""
    buckets = np.unique(counts.outcomes[counts.statistics.total() > 0, 0]).tolist()
    # A night without decisions is no empty feed.
    least = min(DAY, period[1] - period[0])
    empty = _uncovered(period, ((start, start + bucket) for start in buckets))
    found = [("no rule", each) for each in _uncovered(period, limited)]
    found += [("no decisions", (start, end)) for start, end in empty if end - start >= least]
    return [
        {"model": model, "why": why, "from": format_time(start), "to": format_time(end)}
        for why, (start, end) in found
    ]


def _uncovered(
    period: Period, covered: Iterable[tuple[float, float]]
) -> Iterator[tuple[float, float]]:
    reached: float = period[0]
    for start, end in (*sorted(covered), (period[1], period[1])):
        if start > reached:
            yield reached, start
        reached = max(reached, end)
