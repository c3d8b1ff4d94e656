"""Is it complete? The guards on what was sent and is not in the comparison."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.groups import OVERFLOW, UNKNOWN
from fairgauge.counts.events import attribute_part
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.counts.sums import sum_series
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip

LEAST_REJECTED = 10
"""Fewer lost events than this are strays, however little traffic there is."""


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


def unknown_share(seen: Inspection) -> Iterator[Trip]:
    share, most = seen.table.unknown_share, float(seen.rule.max_unknown_share)
    why = f"of the decisions are in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
    yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def unknown_strata(seen: Inspection) -> Iterator[Trip]:
    if strata := seen.comparisons[0].strata:
        share, most = seen.table.by_time(strata.unnamed_share), float(seen.rule.max_unknown_share)
        control = " or ".join(seen.rule.control_for)
        why = f"have their {control} in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
        yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def lost_baseline(seen: Inspection) -> Iterator[Trip]:
    if seen.rule.is_drift:
        periods = seen.table.periods
        edges = periods.starts[:, -1], periods.ends[:, -1]
        deleted = sum_series(seen.counts.signs.deleted_buckets, *edges)
        why = "part of the baseline is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))
