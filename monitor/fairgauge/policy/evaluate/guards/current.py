"""Is it current? The guards on feeds that are behind, or have stopped or thinned."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.times import format_duration, format_time
from fairgauge.counts.sums import sum_series
from fairgauge.measure.label_feed import arrivals_stopped, real_labels_stopped
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.measurement.periods import SPAN_DIVISORS, label_stretches


def lag(seen: Inspection) -> Iterator[Trip]:
    behind = seen.times - seen.caught_up_at > seen.rule.max_lag
    limit = f"max_lag is {format_duration(seen.rule.max_lag)}"
    why = f"the Kafka reader is behind or cut off ({limit})"
    if seen.caught_up_at == -np.inf:
        why += "; if that lasts, check that no other store uses its `kafka.group_id`"
    yield Trip(behind[:, None], lambda *_: why)


def late_counts(seen: Inspection) -> Iterator[Trip]:
    if sources := seen.counts.feed_health.sources:
        name = min(sources, key=sources.__getitem__)
        behind = np.minimum(seen.times, seen.window[1]) - sources[name] > seen.rule.max_lag
        why = (
            f"the counts from {name} reach only to {format_time(sources[name])} "
            f"(max_lag is {format_duration(seen.rule.max_lag)})"
        )
        yield Trip(behind[:, None], lambda *_: why)


def silent_labels(seen: Inspection) -> Iterator[Trip]:
    feed_health, unlabelled, periods = (
        seen.counts.feed_health,
        seen.model.unlabelled,
        seen.table.periods,
    )
    if unlabelled is None or not seen.rule.reads_labels:
        return
    start, end = seen.window
    assumed = sum_series(feed_health.assumed_labels, start, end)
    stretches = label_stretches(periods, seen.model.bucket, feed_health.assumed_before)
    stopped = real_labels_stopped(feed_health, periods.before, stretches)
    stopped |= sum_series(feed_health.real_labels, start, end) == 0
    # Silence after the last of the window's decisions has had its wait changes none of its labels.
    awaited_until = np.minimum(seen.times, end + unlabelled.after)
    stopped |= arrivals_stopped(feed_health, awaited_until, (end - start) / SPAN_DIVISORS[-1])
    why = "real labels have all but stopped, and `unlabelled` has filled in"
    yield Trip((stopped & (assumed > 0))[:, None], lambda time, _: f"{why} {assumed[time]:,}")
