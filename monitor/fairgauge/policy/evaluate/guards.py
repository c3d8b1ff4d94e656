"""Signs that a feed is damaged. While a guard is tripped, nothing is `ok` and nothing recovers.

GUARDS, at the end, is the whole list. docs/policies.md describes each for users.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import OVERFLOW, UNKNOWN, fold, is_known, matches
from fairgauge.base.times import format_duration, format_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import attribute_part
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.counts.sums import sum_series
from fairgauge.measure.label_feed import arrivals_stopped, real_labels_stopped
from fairgauge.measure.rates import Rate
from fairgauge.measure.turnover import lost_groups
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.periods import SPAN_DIVISORS, label_stretches
from fairgauge.policy.evaluate.table import CountTable, people_by
from fairgauge.policy.spec.rules import Rule

LEAST_REJECTED = 10
"""Fewer lost events than this are strays, however little traffic there is."""


@dataclass(frozen=True)
class Inspection:
    """What the guards are shown of one grouping of one rule, for one model."""

    rule: Rule
    model: Model
    counts: Counts
    comparisons: Sequence[Comparison]
    times: Floats
    caught_up_at: float
    open_alerts: Sequence[Alert]

    @property
    def table(self) -> CountTable:
        return self.comparisons[0].table

    @property
    def window(self) -> tuple[Ints, Ints]:
        return self.table.periods.starts[:, 0], self.table.periods.ends[:, 0]


class Trip(NamedTuple):
    where: Bools
    """By time and segment. A single column stands for every segment."""
    reason: Callable[[int, int], str]
    """For a time's and a segment's index."""


Guard = Callable[[Inspection], Iterator[Trip]]


@dataclass(frozen=True)
class Trips:
    """The guards that have tripped at some time."""

    trips: list[Trip]
    shape: tuple[int, int]

    @property
    def tripped(self) -> Bools:
        """By time and segment."""
        tripped = np.zeros(self.shape, bool)
        for trip in self.trips:
            tripped |= trip.where
        return tripped

    def reasons(self, time: int, segment: int) -> list[str]:
        found = [
            trip.reason(time, segment)
            for trip in self.trips
            if trip.where[time, min(segment, trip.where.shape[1] - 1)]
        ]
        return list(dict.fromkeys(found))


def inspect(seen: Inspection, guards: Sequence[Guard]) -> Trips:
    trips = [trip for guard in guards for trip in guard(seen) if np.count_nonzero(trip.where)]
    return Trips(trips, (len(seen.times), len(seen.table.segments)))


def lag(seen: Inspection) -> Iterator[Trip]:
    behind = seen.times - seen.caught_up_at > seen.rule.max_lag
    limit = f"max_lag is {format_duration(seen.rule.max_lag)}"
    yield Trip(behind[:, None], lambda *_: f"the Kafka reader is behind or cut off ({limit})")


def late_counts(seen: Inspection) -> Iterator[Trip]:
    if sources := seen.counts.signs.sources:
        name = min(sources, key=sources.__getitem__)
        behind = np.minimum(seen.times, seen.window[1]) - sources[name] > seen.rule.max_lag
        why = (
            f"the counts from {name} reach only to {format_time(sources[name])} "
            f"(max_lag is {format_duration(seen.rule.max_lag)})"
        )
        yield Trip(behind[:, None], lambda *_: why)


def unknown_share(seen: Inspection) -> Iterator[Trip]:
    share, most = seen.table.unknown_share, float(seen.rule.max_unknown_share)
    why = f"of the decisions are in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
    yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def rejected_share(seen: Inspection) -> Iterator[Trip]:
    """A lost event's group and segment are not known, so the share is of the whole model's."""
    rule, table, losses = seen.rule, seen.table, seen.counts.signs.lost
    if not losses:
        return
    parts = ["decision", *map(attribute_part, (*table.by, *rule.each, *rule.where))]
    parts += [*map(attribute_part, rule.control_for), *seen.comparisons[0].metric.parts]
    parts += [PROBABILITIES] * bool(table.mixture) + ["score"] * bool(table.scores)
    if not (parts := [part for part in parts if part in losses]):
        return
    decisions = np.column_stack([seen.counts.buckets, seen.counts.statistics.total()])

    def trip(part: str, period: int) -> Trip:
        edges = table.periods.starts[:, period], table.periods.ends[:, period]
        lost, sent = sum_series(losses[part], *edges), sum_series(decisions, *edges)
        sent = sent + lost if part == "decision" else np.maximum(sent, lost)
        many = (lost >= LEAST_REJECTED) & (Rate(lost, sent).value > float(rule.max_rejected_share))
        return Trip(
            many[:, None],
            lambda time, _: reasons.rejected(rule, part, lost[time], sent[time], bool(period)),
        )

    yield from (trip(part, period) for part in parts for period in (0, -1)[: 1 + rule.is_drift])


def missing_values(seen: Inspection) -> Iterator[Trip]:
    """It goes by the counts, so it sees one small group's loss, and applies to audits too."""
    table, rule, comparison = seen.table, seen.rule, seen.comparisons[0]
    coverage = comparison.metric.completeness(comparison.outcomes, table.statistics)
    if coverage is None:
        return
    have, among, what = coverage
    lack = among - have
    many = (lack >= LEAST_REJECTED) & (Rate(lack, among).value > float(rule.max_rejected_share))

    def trip(period: int) -> Trip:
        def reason(time: int, segment: int) -> str:
            row = table.row(time, segment)
            column = int(np.where(many[row, period], lack[row, period], -1).argmax())
            lost, sent = (each.item(row, period, column) for each in (lack, among))
            return reasons.incomplete(rule, table.group(column), what, lost, sent, bool(period))

        return Trip(table.by_time(many[:, period].sum(axis=1) > 0), reason)

    yield from map(trip, (0, -1)[: 1 + rule.is_drift])


def unknown_strata(seen: Inspection) -> Iterator[Trip]:
    if strata := seen.comparisons[0].strata:
        share, most = seen.table.by_time(strata.unnamed_share), float(seen.rule.max_unknown_share)
        control = " or ".join(seen.rule.control_for)
        why = f"have their {control} in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
        yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def lost_group(seen: Inspection) -> Iterator[Trip]:
    table, enough = seen.table, max(1, seen.rule.min_group_size)
    if not (table.by and table.groups):
        return
    now, before = table.people[:, 0, :-1], table.people_before[:, :-1]
    lost = table.lost_groups(enough)

    def reason(time: int, segment: int) -> str:
        row = table.row(time, segment)
        column = int(np.where(lost[row], before[row], -1).argmax())
        group = dict(zip(table.by, table.groups[column], strict=True))
        return reasons.lost_group(group, before[row, column], now[row, column])

    yield Trip(table.by_time(lost.sum(axis=1) > 0), reason)


def lost_segment(seen: Inspection) -> Iterator[Trip]:
    """The same for the values that `each` and `where` pick, whose people leave the table unseen."""
    yield from map(partial(_lost_value, seen), dict.fromkeys((*seen.rule.each, *seen.rule.where)))


def _lost_value(seen: Inspection, name: str) -> Trip:
    rule, table = seen.rule, seen.table
    values = [value for (value,) in seen.counts.groups([name])[0]]
    now, before = people_by(seen.counts, name, table.periods)
    known = np.array([is_known([value]) for value in values], bool)
    lost = lost_groups(now, before, known, max(1, rule.min_group_size))
    if name in rule.each:
        column_of = {value: column for column, value in enumerate(values)}
        own = [column_of[segment[rule.each.index(name)]] for segment in table.segments]
        columns = np.broadcast_to(np.array(own, np.int64), (len(lost), len(own)))
    else:
        wanted = {fold(value) for value in rule.where[name]}
        lost &= np.array([fold(value) in wanted for value in values], bool)
        columns = lost.argmax(axis=1)[:, None] if values else np.zeros((len(lost), 0), np.int64)

    def reason(time: int, segment: int) -> str:
        column = columns[time, min(segment, columns.shape[1] - 1)]
        return reasons.lost_group({name: values[column]}, before[time, column], now[time, column])

    return Trip(np.take_along_axis(lost, columns, axis=1), reason)


def lost_reference(seen: Inspection) -> Iterator[Trip]:
    table, rule = seen.table, seen.rule
    where = np.zeros((len(seen.times), len(table.segments)), bool)
    alerts: dict[int, list[Alert]] = {}
    for alert in seen.open_alerts:
        key = alert.key
        segment = table.segment_index.get(tuple(value for _, value in key.segment))
        same_grouping = (tuple(dict(key.group)), tuple(dict(key.segment))) == (table.by, rule.each)
        if key.kind == "breach" and same_grouping and segment is not None:
            where[:, segment] |= reference_is_lost(seen.comparisons, segment, alert)
            alerts.setdefault(segment, []).append(alert)

    def reason(time: int, segment: int) -> str:
        lost = (a for a in alerts[segment] if reference_is_lost(seen.comparisons, segment, a)[time])
        return reasons.lost_reference(next(iter(next(lost).references.values())))

    yield Trip(where, reason)


def reference_is_lost(comparisons: Sequence[Comparison], segment: int, alert: Alert) -> Bools:
    """By time: whether a group that the alert fired against cannot be judged."""
    table = comparisons[0].table
    lost = np.zeros(len(table.periods.starts), bool)
    for comparison in comparisons:
        group = alert.references.get(comparison.metric.name)
        # A new version of the rule may need no reference, or name another.
        still_needed = comparison.rule.needs_reference and not comparison.overall
        if group and still_needed and matches(group, comparison.wanted):
            column = table.group_index.get(tuple(group.values()))
            lost |= column is None or ~table.by_time(comparison.judgeable[:, column])[:, segment]
    return lost


def silent_labels(seen: Inspection) -> Iterator[Trip]:
    signs, unlabelled, periods = seen.counts.signs, seen.model.unlabelled, seen.table.periods
    if unlabelled is None or not seen.rule.reads_labels:
        return
    start, end = seen.window
    assumed = sum_series(signs.assumed_labels, start, end)
    stretches = label_stretches(periods, seen.model.bucket, signs.assumed_before)
    stopped = real_labels_stopped(signs, periods.before, stretches)
    stopped |= sum_series(signs.real_labels, start, end) == 0
    # Silence after the last of the window's decisions has had its wait changes none of its labels.
    awaited_until = np.minimum(seen.times, end + unlabelled.after)
    stopped |= arrivals_stopped(signs, awaited_until, (end - start) / SPAN_DIVISORS[-1])
    why = "real labels have all but stopped, and `unlabelled` has filled in"
    yield Trip((stopped & (assumed > 0))[:, None], lambda time, _: f"{why} {assumed[time]:,}")


def lost_baseline(seen: Inspection) -> Iterator[Trip]:
    if seen.rule.is_drift:
        periods = seen.table.periods
        edges = periods.starts[:, -1], periods.ends[:, -1]
        deleted = sum_series(seen.counts.signs.deleted_buckets, *edges)
        why = "part of the baseline is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))


GUARDS: tuple[Guard, ...] = (
    rejected_share,
    lag,
    late_counts,
    unknown_share,
    unknown_strata,
    missing_values,
    lost_group,
    lost_segment,
    lost_reference,
    silent_labels,
    lost_baseline,
)
"""Label coverage is not among them: it is asked of each group, in `Comparison`."""
