"""Is it complete? The guards on what was sent and is not in the comparison."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import OVERFLOW, UNKNOWN, is_known
from fairgauge.counts.events import attribute_part
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.counts.sums import sum_series
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import NOBODY, Comparison
from fairgauge.policy.evaluate.guards.trips import Absence, GroupTrip, Inspection, Trip
from fairgauge.policy.evaluate.lost_table import LostTable
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.spec.rules import Rule

LEAST_REJECTED = 10
"""Fewer lost events than this are strays, unless their share is far past the limit."""
_FAR_PAST = 10
"""So many times the limit."""
_MOST_ABSENCES = 20
"""A feed whose columns have slipped could make a verdict of every junk value."""


def _ten_past_limit(rule: Rule, lost: Ints, sent: Ints) -> Bools:
    return (lost >= LEAST_REJECTED) & (Rate(lost, sent).value > float(rule.max_rejected_share))


def too_many(rule: Rule, lost: Ints, sent: Ints) -> Bools:
    """Whether `lost` of `sent` are more than the rule's `max_rejected_share` allows."""
    far_past = Rate(lost, sent).value > float(_FAR_PAST * rule.max_rejected_share)
    return _ten_past_limit(rule, lost, sent) | far_past


def _parts_read(seen: Inspection) -> list[str]:
    rule, table = seen.rule, seen.table
    names = (*table.by, *rule.each, *rule.where, *rule.control_for)
    parts = ["decision", *map(attribute_part, names), *seen.comparisons[0].metric.parts]
    if table.has_estimated_groups:
        parts.append(PROBABILITIES)
    if table.learning:
        parts.append("score")
    return parts


def _periods(rule: Rule) -> tuple[int, ...]:
    """The indexes of the window and of any baseline."""
    return (0, -1) if rule.is_drift else (0,)


def _sent(part: str, counted: Ints, lost: Ints) -> Ints:
    """A decision that lost another part than itself is among the counted ones."""
    return counted + lost if part == "decision" else np.maximum(counted, lost)


class _ModelLosses:
    """By time: all of a model's decisions that lost one part, in the window or in the baseline."""

    def __init__(self, seen: Inspection, part: str, period: int) -> None:
        self._seen, self.part, self.period = seen, part, period
        feed_health, periods = seen.counts.feed_health, seen.table.periods
        edges = periods.starts[:, period], periods.ends[:, period]
        decisions = np.column_stack([seen.counts.buckets, seen.counts.statistics.total()])
        self.lost = sum_series(feed_health.lost[part], *edges)
        self.sent = _sent(part, sum_series(decisions, *edges), self.lost)
        causes = feed_health.loss_breakdown.by_cause.get(part, {})
        self._by_cause = {cause: sum_series(series, *edges) for cause, series in causes.items()}

    def reason(self, time: int, _segment: int = 0) -> str:
        numbers = self.lost[time], self.sent[time]
        return reasons.rejected(self.part, *numbers, bool(self.period)) + self._advice(time)

    def reason_of(self, whose: dict[str, str], lost: int, sent: int, time: int) -> str:
        """For a group or a segment. Where the model's own reason comes first, it has the advice."""
        what = reasons.rejected(self.part, lost, sent, bool(self.period), whose)
        if too_many(self._seen.rule, self.lost[time, None], self.sent[time, None]).item():
            return what
        return what + self._advice(time, "in the whole model, ")

    def _advice(self, time: int, scope: str = "") -> str:
        by_cause = {cause: numbers.item(time) for cause, numbers in self._by_cause.items()}
        unlisted = sum(n for cause, n in by_cause.items() if cause != "refused")
        are_listed = not self._seen.is_audit and unlisted < self.lost[time]
        limit = reasons.limit_on_losses(self._seen.rule, are_listed)
        return limit + reasons.causes_of_loss(by_cause, scope)


def _model_losses(seen: Inspection, parts: Collection[str]) -> list[_ModelLosses]:
    """For those of some parts that the rule reads."""
    read = [part for part in _parts_read(seen) if part in parts] if parts else []
    return [_ModelLosses(seen, part, period) for part in read for period in _periods(seen.rule)]


def lost_in_model(
    seen: Inspection, is_too_many: Callable[[Rule, Ints, Ints], Bools] = too_many
) -> Iterator[Trip]:
    """All of the model's losses, whether or not it is known whose they were."""
    for losses in _model_losses(seen, seen.counts.feed_health.lost):
        yield Trip(is_too_many(seen.rule, losses.lost, losses.sent)[:, None], losses.reason)


def rejected_share(seen: Inspection) -> Iterator[Trip]:
    """`lost_in_model` as the bundles of formats 2 and 3 were judged."""
    return lost_in_model(seen, _ten_past_limit)


def lost_in_groups(seen: Inspection) -> Iterator[Trip | GroupTrip | Absence]:
    """The losses whose segment or group could be read. A small one's hide in the model's share."""
    breakdown = seen.counts.feed_health.loss_breakdown
    if not (of_model := _model_losses(seen, breakdown.by_cell)):
        return
    lost_table = LostTable(breakdown, seen.rule, seen.model, seen.table)
    for losses in of_model if lost_table.subjects else ():
        by_subject = lost_table.by_subject(losses.part, losses.period)
        yield from _thinned(seen, losses, lost_table.by_column(by_subject))
        if (losses.part, losses.period) == ("decision", 0):
            yield from _wholly_lost(seen, losses, lost_table, by_subject)


def _thinned(seen: Inspection, of_model: _ModelLosses, lost: Ints) -> Iterator[Trip | GroupTrip]:
    """The segments and groups that lost too much. `lost` is by row and column."""
    rule, table = seen.rule, seen.table
    sent = _sent(of_model.part, table.people[:, of_model.period], lost)
    many = too_many(rule, lost, sent)

    def reason(row: int, column: int) -> str:
        time, index = divmod(row, len(table.segments))
        segment = dict(zip(rule.each, table.segments[index], strict=True))
        whose = table.group(column) | segment
        whose |= {name: " or ".join(values) for name, values in rule.where.items()}
        return of_model.reason_of(whose, lost.item(row, column), sent.item(row, column), time)

    def segment_reason(time: int, segment: int) -> str:
        return reason(table.row(time, segment), len(table.groups))

    if rule.each or rule.where:
        yield Trip(table.by_time(many[:, -1]), segment_reason)
    if table.by:
        yield GroupTrip(many & table.known & _could_be_judged(rule, sent, sent[:, -1:]), reason)


def _could_be_judged(rule: Rule, size: Ints, everyone: Ints) -> Bools:
    is_minor = Rate(size, everyone).value < float(rule.min_group_share)
    return (size >= max(1, rule.min_group_size)) & ~is_minor


def _wholly_lost(
    seen: Inspection, of_model: _ModelLosses, lost_table: LostTable, lost: Ints
) -> Iterator[Absence]:
    """The groups of which the window holds nobody. `lost` is by time and subject."""
    rule, table = seen.rule, seen.table
    enough = min(LEAST_REJECTED, max(1, rule.min_group_size))
    gone = (lost_table.counted() == 0) & (lost >= enough) & too_many(rule, lost, lost)
    gone &= np.array([is_known((*segment, *group)) for segment, group in lost_table.subjects])

    def reason(subject: int, whose: dict[str, str], time: int) -> str:
        number = lost.item(time, subject)
        return of_model.reason_of(whose, number, number, time)

    largest_first = np.argsort(-(lost * gone).max(axis=0), kind="stable")
    for subject in largest_first[:_MOST_ABSENCES].tolist():
        segment, group = (
            dict(zip(names, values, strict=True))
            for names, values in zip(
                (rule.each, table.by), lost_table.subjects[subject], strict=True
            )
        )
        if segment or group:
            yield Absence(
                gone[:, subject], partial(reason, subject, group | segment), segment, group
            )


def overflow(seen: Inspection) -> Iterator[Trip | Absence]:
    """People past an attribute's `max_values` are in no comparison, so they count as lost."""
    rule, table = seen.rule, seen.table
    columns = [column for column, group in enumerate(table.groups) if OVERFLOW in group]
    if not columns:
        return
    people = table.by_time(table.people[:, 0])
    mixed, everyone = people[..., columns].sum(axis=-1), people[..., -1]
    names = [n for n in table.by if any(table.group(column)[n] == OVERFLOW for column in columns)]

    def reason(time: int, segment: int) -> str:
        return reasons.overflow(rule, names, mixed[time, segment], everyone[time, segment])

    many = too_many(rule, mixed, everyone)
    yield Trip(many, reason)
    # However small its share, it may hide a group that is large enough to be judged.
    hidden = _could_be_judged(rule, mixed, everyone) & (mixed >= LEAST_REJECTED)
    hidden &= too_many(rule, mixed, mixed) & ~many
    for index in np.flatnonzero(hidden.any(axis=0))[:_MOST_ABSENCES].tolist():
        segment = dict(zip(rule.each, table.segments[index], strict=True))
        why = partial(reason, segment=index)
        yield Absence(hidden[:, index], why, segment, table.group(columns[0]))


def left_out_of_strata(seen: Inspection) -> Iterator[GroupTrip]:
    """Under `control_for`: people whose control is blank, or is one that the reference lacks."""
    for metric, comparison in enumerate(seen.comparisons):
        for period in _periods(seen.rule) if comparison.strata else ():
            yield from _left_out(comparison, metric, period)


def _left_out(comparison: Comparison, metric: int, period: int) -> Iterator[GroupTrip]:
    rule, table, strata = comparison.rule, comparison.table, comparison.strata
    assert strata is not None
    sizes = comparison.sizes[:, period]
    rows, columns = np.indices(sizes.shape, sparse=True)
    blank = strata.unnamed(period)
    compared = strata.shared(rows, period, columns, comparison.reference[rows])[0]
    # The reference shares every stratum with itself, which compares none of its people.
    is_reference = (columns == comparison.reference[rows]) & (sizes < sizes[:, -1:])
    compared = np.where(is_reference, strata.beside_others(period), compared)

    def why_blank(row: int, column: int) -> str:
        numbers = blank.item(row, column), sizes.item(row, column)
        return reasons.blank_control(comparison, table.group(column), *numbers, bool(period))

    def why_unmatched(row: int, column: int) -> str:
        numbers = compared.item(row, column), sizes.item(row, column)
        return reasons.few_compared(comparison, row, column, *numbers, bool(period))

    yield GroupTrip(comparison.judgeable & too_many(rule, blank, sizes), why_blank, metric=metric)
    few = (Rate(compared, sizes).value < LEAST_COMPARED) & (comparison.reference != NOBODY)[:, None]
    yield GroupTrip(comparison.judgeable & few, why_unmatched, False, metric)


def missing_values(seen: Inspection) -> Iterator[Trip]:
    """It goes by the counts, so it sees one small group's loss, and applies to audits too."""
    table, rule, comparison = seen.table, seen.rule, seen.comparisons[0]
    coverage = comparison.metric.completeness(comparison.outcomes, table.statistics)
    if coverage is None:
        return
    have, among, what = coverage
    lack = among - have
    many = _ten_past_limit(rule, lack, among)

    def trip(period: int) -> Trip:
        def reason(time: int, segment: int) -> str:
            row = table.row(time, segment)
            column = int(np.where(many[row, period], lack[row, period], -1).argmax())
            lost, sent = (each.item(row, period, column) for each in (lack, among))
            return reasons.incomplete(rule, table.group(column), what, lost, sent, bool(period))

        return Trip(table.by_time(many[:, period].sum(axis=1) > 0), reason)

    yield from map(trip, _periods(rule))


def unknown_share(seen: Inspection) -> Iterator[Trip]:
    table, most = seen.table, float(seen.rule.max_unknown_share)

    def reason(time: int, segment: int) -> str:
        where = reasons.unnamed_groups(table, table.row(time, segment))
        share = table.unknown_share[time, segment]
        return f"{share:.1%} of the decisions are in {where} (max_unknown_share is {most:g})"

    yield Trip(table.unknown_share > most, reason)


def unknown_strata(seen: Inspection) -> Iterator[Trip]:
    if strata := seen.comparisons[0].strata:
        share, most = seen.table.by_time(strata.unnamed_share), float(seen.rule.max_unknown_share)
        control = " or ".join(seen.rule.control_for)
        why = f"have their {control} in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
        yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def expired_period(seen: Inspection) -> Iterator[Trip]:
    """A report's period, or its cohort, may reach back past what `retention` keeps."""
    if seen.table.periods.whole:
        deleted = sum_series(seen.counts.feed_health.deleted_buckets, *seen.window)
        why = "part of the period is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))


def lost_baseline(seen: Inspection) -> Iterator[Trip]:
    if seen.rule.is_drift:
        periods = seen.table.periods
        edges = periods.starts[:, -1], periods.ends[:, -1]
        deleted = sum_series(seen.counts.feed_health.deleted_buckets, *edges)
        why = "part of the baseline is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))
