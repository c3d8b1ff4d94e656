"""Finds the groups that cannot count on a verdict, with the cause and the window that would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import DAY, HOUR, YEAR
from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Coverage, Metric
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.sizing.arrived_labels import ArrivedLabels
from fairgauge.policy.evaluate.sizing.forecast import Forecast
from fairgauge.policy.evaluate.sizing.past_windows import have_verdicts
from fairgauge.policy.evaluate.sizing.traffic import Traffic, shortest_period
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule

LONGEST_ADVISED = 5 * YEAR
_ROUND_LENGTHS = (
    *(60 * minutes for minutes in (1, 5, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 4, 8, 12)),
    *(DAY * days for days in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 545)),
    *range(2 * YEAR, LONGEST_ADVISED + 1, YEAR),
)
# The standard errors by which a group must clear the least size: to have any chance, to go without
# mention, and to be promised a verdict. The last is the higher, so advice that is taken is not
# given again the next day.
_EVER_Z, _USUALLY_Z, _SURELY_Z = -3.0, 1.0, 1.65

Cause = Literal["size", "strata", "labels", "baseline", "share", "reference", "other"]


@dataclass(frozen=True)
class SmallGroup:
    """A group that cannot count on a verdict from a rule."""

    subject: dict[str, str]
    """Its segment's values and its own."""
    is_never_judged: bool
    cause: Cause
    reason: str
    """The evaluator's own words, for the cause `other`."""
    metric: Metric
    """The first of the rule's metrics that this holds for."""
    holds_for_every_metric: bool
    size: float
    """In an average window, or for the cause `baseline` in the baseline."""
    effective_size: float
    enough: int | None
    """The length that the window and any rolling baseline must have. None if none is sure to do."""


class Outlook(NamedTuple):
    """What a rule can judge of one model, if its traffic goes on as it was."""

    groups: int
    small_groups: list[SmallGroup]
    missing_labels: Coverage | None = None
    """Set if the latest decisions as a whole have too few labels. No group is then looked at."""


def lengthened(rule: Rule, length: int) -> Rule:
    """The rule with a window, and any rolling baseline, of at least a length."""
    keys = {"window": max(rule.window, length)}
    if rule.rolling_baseline:
        keys["baseline"] = max(rule.rolling_baseline, length)
    return rule.model_copy(update=keys)


def foresee(
    measurement: Measurement, counts: Counts, traffic: Traffic, retention: int | None = None
) -> Outlook:
    """Find a rule's small groups. Raises `TableTooLargeError` as the evaluator would."""
    # A verdict rests on the whole window. The other spans only say which verdict it is.
    measurement = measurement.changed(evidence="observed")
    rule, labels = measurement.rule, ArrivedLabels(measurement, counts, traffic)
    if missing := labels.missing_lately():
        return Outlook(0, [], missing)
    lengths = _lengths_to_try(rule, measurement.model.bucket, retention)
    groups, small_groups = 0, list[SmallGroup]()
    for by in rule.groupings:
        forecast = Forecast(measurement, counts, traffic, labels, by)
        groups += int(forecast.present.sum())
        small_groups += _small_groups(forecast, lengths)
    return Outlook(groups, small_groups)


def _lengths_to_try(rule: Rule, bucket: int, retention: int | None) -> list[int]:
    """Round lengths in whole buckets, and the longest window that the retention allows."""
    lengths = {-(-length // bucket) * bucket for length in _ROUND_LENGTHS}
    if retention and retention < LONGEST_ADVISED:
        lengths.add((retention - rule.delay - rule.rolling_baseline) // bucket * bucket)
    return sorted(length for length in lengths if length > shortest_period(rule))


def _small_groups(forecast: Forecast, lengths: Sequence[int]) -> Iterator[SmallGroup]:
    """One grouping's small groups. The arrays are by metric, segment and column."""
    rule, table, past = forecast.rule, forecast.table, forecast.past(forecast.rule)
    at_best, usually = forecast.compare(rule, _EVER_Z), forecast.compare(rule, _USUALLY_Z)
    unsure = ~forecast.can_count_on_verdicts(usually, rule, _USUALLY_Z)
    never = unsure & ~have_verdicts(at_best) & (past.judged == 0)
    only_in_past = np.zeros_like(never)
    # Windows that mostly overlap are no better a witness than one.
    if past.count and forecast.traffic.length >= 2 * rule.window:
        unsure &= past.judged < past.count
        # Thin strata, or a group that has dwindled, show only in real windows.
        only_in_past = ~unsure & past.often_missed & ~past.judged_last
    lacking = (unsure | only_in_past) & forecast.present
    enough = _enough(forecast, lacking.any(axis=0), lengths)

    for row, column in np.argwhere(lacking.any(axis=0)).tolist():
        is_never = bool(never[:, row, column].any())
        by_metric = (never if is_never else lacking)[:, row, column]
        metric, reason = int(by_metric.argmax()), ""
        comparison = (at_best if is_never else usually)[metric]
        cause: Cause = "other"
        if only_in_past[metric, row, column]:
            reason = past.last_reason(metric, row, column)
        elif (cause := _cause(comparison, row, column, forecast.has_real_baseline)) == "other":
            if past.judged_last[metric, row, column]:
                continue  # Whatever was wrong is over.
            reason = reasons.unfit(comparison, row, column)
        size, effective_size = forecast.usual_sizes(comparison, row, column, cause == "baseline")
        yield SmallGroup(
            subject=dict(zip(rule.each, table.segments[row], strict=True)) | table.group(column),
            is_never_judged=is_never,
            cause=cause,
            reason=reason,
            metric=comparison.metric,
            holds_for_every_metric=bool(by_metric.all()),
            size=size,
            effective_size=effective_size,
            enough=enough.item(row, column) or None,
        )


def _enough(forecast: Forecast, asked: Bools, lengths: Sequence[int]) -> Ints:
    """The first length that does for each group asked, or 0, by segment and column."""
    enough = np.zeros(asked.shape, np.int64)
    for length in lengths:
        waiting = asked & (enough == 0)
        if not waiting.any():
            break
        rule = lengthened(forecast.rule, length)
        surely = forecast.compare(rule, _SURELY_Z)
        foreseen = waiting & forecast.can_count_on_verdicts(surely, rule, _SURELY_Z).all(axis=0)
        if foreseen.any():
            enough[foreseen & ~forecast.past(rule).often_missed.any(axis=0)] = length
    return enough


def _cause(comparison: Comparison, row: int, column: int, has_real_baseline: bool) -> Cause:
    """What keeps a group from a verdict. What no window mends comes first."""
    fills_window, fills_baseline = comparison.large[row, [0, -1], column]
    if comparison.is_minor[row, column]:
        return "share"
    if not fills_baseline and (has_real_baseline or fills_window):
        return "baseline"
    is_in_doubt = any(doubt.where[row, 0, column] for doubt in comparison.doubts)
    if is_in_doubt and comparison.now.is_correlated:
        return "other"  # The size is then an estimate, and in doubt too.
    if not fills_window:
        return "size"
    if comparison.judgeable[row, column]:
        is_compared = comparison.comparable[row] or not comparison.rule.needs_reference
        return "labels" if is_compared else "reference"
    if comparison.strata:
        periods = [*comparison.measurement.baseline.periods]
        if not comparison.strata.share_enough(
            row, periods, column, comparison.reference[row]
        ).all():
            return "strata"
    return "other"
