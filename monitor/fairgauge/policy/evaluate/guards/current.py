"""Is it current? The guards on finished counts that are late, and on labels that have stopped."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.times import format_duration, format_time
from fairgauge.counts.sums import sum_series
from fairgauge.measure.label_feed import arrivals_stopped, real_labels_stopped
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.measurement.periods import SPAN_DIVISORS, label_stretches


def late_counts(inspection: Inspection) -> Iterator[Trip]:
    """Trip while a source of finished counts is more than `max_lag` behind."""
    if sources := inspection.counts.feed_health.sources:
        name = min(sources, key=sources.__getitem__)
        behind = (
            np.minimum(inspection.times, inspection.window[1]) - sources[name]
            > inspection.rule.max_lag
        )
        why = (
            f"the counts from {name} reach only to {format_time(sources[name])} "
            f"(max_lag is {format_duration(inspection.rule.max_lag)})"
        )
        yield Trip(behind[:, None], lambda *_: why)


def silent_labels(inspection: Inspection) -> Iterator[Trip]:
    """Trip while `unlabelled` fills in labels, and real ones have all but stopped."""
    unlabelled = inspection.model.unlabelled
    if unlabelled is None or not inspection.rule.reads_labels:
        return
    feed_health, periods = inspection.counts.feed_health, inspection.table.periods
    start, end = inspection.window
    assumed = sum_series(feed_health.assumed_labels, start, end)
    stretches = label_stretches(periods, inspection.model.bucket, feed_health.assumed_before)
    stopped = real_labels_stopped(feed_health, periods.before, stretches)
    stopped |= sum_series(feed_health.real_labels, start, end) == 0
    # Silence after the last of the window's decisions has had its wait changes none of its labels.
    awaited_until = np.minimum(inspection.times, end + unlabelled.after)
    stopped |= arrivals_stopped(feed_health, awaited_until, (end - start) / SPAN_DIVISORS[-1])
    why = "real labels have all but stopped, and `unlabelled` has filled in"
    yield Trip((stopped & (assumed > 0))[:, None], lambda time, _: f"{why} {assumed[time]:,}")
