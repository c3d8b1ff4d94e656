"""The stretches of a period in which a model was not watched, and why."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.times import DAY, Period, format_time, parse_time
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import RepairRecord
from fairgauge.report.period_records import UnwatchedRecord, WhyEmptied, WhyUnwatched

_Span = tuple[float, float]


class _Stretch(NamedTuple):
    """A span of time with one reason for not being watched."""

    start: float
    end: float
    why: WhyUnwatched


def emptied_buckets(
    counts: Counts, ever_filled: Iterable[int], repairs: Sequence[RepairRecord]
) -> dict[int, WhyEmptied]:
    """Why each bucket in which a model did decide holds no decision."""
    empty = np.setdiff1d(np.fromiter(ever_filled, np.int64), _filled_buckets(counts))

    def emptied_by(*kinds: str) -> list[int]:
        is_covered = np.zeros(len(empty), bool)
        for repair in repairs:
            if repair["kind"] in kinds and repair["decisions"]:
                start, end = parse_time(repair["from"]), parse_time(repair["to"])
                is_covered |= (start <= empty) & (empty < end)
        return list(empty[is_covered].tolist())

    lost = counts.feed_health.lost.get("decision", np.zeros((0, 2), np.int64))
    # The surest cause comes first: the period of an erasure, say, may span buckets that it left be.
    causes: dict[WhyEmptied, list[int]] = {
        "retracted": emptied_by("retract"),
        "expired": counts.feed_health.deleted_buckets[:, 0].tolist(),
        "erased": emptied_by("erase"),
        "repaired": emptied_by("replace", "replay", "revision", "counts"),
        "lost": lost[lost[:, 1] > 0, 0].tolist(),
    }
    why_by_bucket: dict[int, WhyEmptied] = {}
    for why, buckets in causes.items():
        for bucket in buckets:
            why_by_bucket.setdefault(bucket, why)
    return why_by_bucket


def unwatched(
    model: str,
    period: Period,
    limited: Iterable[_Span],
    counts: Counts,
    bucket: int,
    emptied: Mapping[int, WhyEmptied],
) -> list[UnwatchedRecord]:
    """A model's stretches without a limit, and then those without decisions.

    `limited` holds the times in which a rule set it a limit. `emptied` is from `emptied_buckets`.
    """
    stretches = [_Stretch(*span, "no rule") for span in _uncovered(period, limited)]
    # A night without decisions is no empty feed.
    shortest = min(DAY, period[1] - period[0])
    filled = ((start, start + bucket) for start in _filled_buckets(counts))
    emptied_in_order = sorted(emptied.items())
    for start, end in _uncovered(period, filled):
        if end - start < shortest:
            continue
        first, last = (bisect_left(emptied_in_order, (at,)) for at in (start - start % bucket, end))
        explained = _runs(emptied_in_order[first:last], bucket, shortest)
        silent = _uncovered((start, end), ((run.start, run.end) for run in explained))
        stretches += sorted(
            [_Stretch(max(run.start, start), min(run.end, end), run.why) for run in explained]
            + [_Stretch(*span, "no decisions") for span in silent if span[1] - span[0] >= shortest]
        )
    return [
        {"model": model, "why": why, "from": format_time(start), "to": format_time(end)}
        for start, end, why in stretches
    ]


def _filled_buckets(counts: Counts) -> list[int]:
    return list(np.unique(counts.buckets[counts.statistics.total() > 0]).tolist())


def _runs(emptied: Iterable[tuple[int, WhyEmptied]], bucket: int, pause: float) -> list[_Stretch]:
    """Join the buckets that have the same cause and less than a pause between them."""
    runs: list[_Stretch] = []
    for start, why in emptied:
        if runs and runs[-1].why == why and start - runs[-1].end < pause:
            runs[-1] = runs[-1]._replace(end=start + bucket)
        else:
            runs.append(_Stretch(start, start + bucket, why))
    return runs


def _uncovered(whole: _Span, covered: Iterable[_Span]) -> Iterator[_Span]:
    """The parts of a span that lie in none of some others."""
    reached, last = whole
    for start, end in (*sorted(covered), (last, last)):
        if min(start, last) > reached:
            yield reached, min(start, last)
        reached = max(reached, end)
