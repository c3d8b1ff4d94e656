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
"""A share of lost events is far past the limit at so many times the limit."""
_MOST_ABSENCES = 20
"""A feed whose columns have slipped could make a verdict of every junk value."""


def enough_past_limit(rule: Rule, lost: Ints, sent: Ints) -> Bools:
    """Whether the lost are past the rule's limit, and too many to be strays."""
    return (lost >= LEAST_REJECTED) & (Rate(lost, sent).value > float(rule.max_rejected_share))


def too_many(rule: Rule, lost: Ints, sent: Ints) -> Bools:
    """Whether `lost` of `sent` are more than the rule's `max_rejected_share` allows."""
    far_past = Rate(lost, sent).value > float(_FAR_PAST * rule.max_rejected_share)
    return enough_past_limit(rule, lost, sent) | far_past


def parts_read(inspection: Inspection) -> list[str]:
    """The parts of a decision that the rule reads, named as in `Loss`."""
    rule, table = inspection.rule, inspection.table
    names = (*table.by, *rule.each, *rule.where, *rule.control_for)
    parts = ["decision", *map(attribute_part, names), *inspection.comparisons[0].metric.parts]
    if table.has_estimated_groups:
        parts.append(PROBABILITIES)
    if table.learning:
        parts.append("score")
    return parts


def _periods(rule: Rule) -> tuple[int, ...]:
    """The indexes of the window and of any baseline."""
    return (0, -1) if rule.has_baseline else (0,)


def _sent(part: str, counted: Ints, lost: Ints) -> Ints:
    """How many were sent. A decision that lost a part other than itself is among the counted."""
    return counted + lost if part == "decision" else np.maximum(counted, lost)


class _ModelLosses:
    """All of a model's decisions that lost one part in the window or the baseline, by time."""

    def __init__(self, inspection: Inspection, part: str, period: int) -> None:
        self._inspection, self.part, self.period = inspection, part, period
        feed_health, periods = inspection.counts.feed_health, inspection.table.periods
        edges = periods.starts[:, period], periods.ends[:, period]
        decisions = np.column_stack(
            [inspection.counts.buckets, inspection.counts.statistics.total()]
        )
        self.lost = sum_series(feed_health.lost[part], *edges)
        self.sent = _sent(part, sum_series(decisions, *edges), self.lost)
        causes = feed_health.loss_breakdown.by_cause.get(part, {})
        self._by_cause = {cause: sum_series(series, *edges) for cause, series in causes.items()}

    def reason(self, time: int, _segment: int = 0) -> str:
        numbers = self.lost[time], self.sent[time]
        return reasons.rejected(self.part, *numbers, bool(self.period)) + self._advice(time)

    def reason_of(self, whose: dict[str, str], lost: int, sent: int, time: int) -> str:
        """A group's or segment's reason. Where the model's comes first, that has the advice."""
        words = reasons.rejected(self.part, lost, sent, bool(self.period), whose)
        if too_many(self._inspection.rule, self.lost[time, None], self.sent[time, None]).item():
            return words
        return words + self._advice(time, "in the whole model, ")

    def _advice(self, time: int, scope: str = "") -> str:
        by_cause = {cause: numbers.item(time) for cause, numbers in self._by_cause.items()}
        unlisted = sum(n for cause, n in by_cause.items() if cause != "refused")
        are_listed = not self._inspection.is_audit and unlisted < self.lost[time]
        limit = reasons.limit_on_losses(self._inspection.rule, are_listed)
        return limit + reasons.causes_of_loss(by_cause, scope)


def _model_losses(inspection: Inspection, parts: Collection[str]) -> list[_ModelLosses]:
    """The model's losses of those of some parts that the rule reads, in each of its periods."""
    if not parts:
        return []
    read = [part for part in parts_read(inspection) if part in parts]
    return [
        _ModelLosses(inspection, part, period)
        for part in read
        for period in _periods(inspection.rule)
    ]


def lost_in_model(
    inspection: Inspection, is_too_many: Callable[[Rule, Ints, Ints], Bools] = too_many
) -> Iterator[Trip]:
    """Trip on all of the model's losses, whether or not it is known whose they were."""
    for losses in _model_losses(inspection, inspection.counts.feed_health.lost):
        if losses.period and inspection.rule.compares_versions:
            continue  # Both versions are in the one window.
        yield Trip(is_too_many(inspection.rule, losses.lost, losses.sent)[:, None], losses.reason)


def rejected_share(inspection: Inspection) -> Iterator[Trip]:
    """Trip as `lost_in_model` did for the bundles of formats 2 and 3."""
    return lost_in_model(inspection, enough_past_limit)


def lost_in_groups(inspection: Inspection) -> Iterator[Trip | GroupTrip | Absence]:
    """Trip on the losses whose segment or group could be read.

    A small group's losses would hide in the model's share.
    """
    breakdown = inspection.counts.feed_health.loss_breakdown
    of_model = _model_losses(inspection, breakdown.by_cell)
    if not of_model:
        return
    lost_table = LostTable(breakdown, inspection.rule, inspection.model, inspection.table)
    if not lost_table.subjects:
        return
    for losses in of_model:
        by_subject = lost_table.by_subject(losses.part, losses.period)
        lost = lost_table.by_column(by_subject)
        if rollouts := inspection.table.rollouts:
            lost = rollouts.of_previous(lost) if losses.period else rollouts.of_new(lost)
        yield from _thinned(inspection, losses, lost)
        if (losses.part, losses.period) == ("decision", 0):
            yield from _wholly_lost(inspection, losses, lost_table, by_subject)


def _thinned(
    inspection: Inspection, of_model: _ModelLosses, lost: Ints
) -> Iterator[Trip | GroupTrip]:
    """The segments and groups that lost too much. `lost` is by row and column."""
    rule, table = inspection.rule, inspection.table
    sent = _sent(of_model.part, table.people[:, of_model.period], lost)
    is_too_many = too_many(rule, lost, sent)

    def reason(row: int, column: int) -> str:
        time, index = divmod(row, len(table.segments))
        segment = dict(zip(rule.each, table.segments[index], strict=True))
        whose = table.group(column) | segment
        whose |= {name: " or ".join(values) for name, values in rule.where.items()}
        return of_model.reason_of(whose, lost.item(row, column), sent.item(row, column), time)

    def segment_reason(time: int, segment: int) -> str:
        return reason(table.row(time, segment), len(table.groups))

    if rule.each or rule.where:
        yield Trip(table.by_time(is_too_many[:, -1]), segment_reason)
    if table.by:
        yield GroupTrip(
            is_too_many & table.known & _could_be_judged(rule, sent, sent[:, -1:]), reason
        )


def _could_be_judged(rule: Rule, size: Ints, everyone: Ints) -> Bools:
    is_minor = Rate(size, everyone).value < float(rule.min_group_share)
    return (size >= max(1, rule.min_group_size)) & ~is_minor


def _wholly_lost(
    inspection: Inspection, of_model: _ModelLosses, lost_table: LostTable, lost: Ints
) -> Iterator[Absence]:
    """The groups of which the window holds nobody. `lost` is by time and subject."""
    rule, table = inspection.rule, inspection.table
    enough = min(LEAST_REJECTED, max(1, rule.min_group_size))
    gone = (lost_table.counted() == 0) & (lost >= enough) & too_many(rule, lost, lost)
    gone &= np.array([is_known((*segment, *group)) for segment, group in lost_table.subjects])

    def reason(subject: int, whose: dict[str, str], time: int) -> str:
        number = lost.item(time, subject)
        return of_model.reason_of(whose, number, number, time)

    largest_first = np.argsort(-(lost * gone).max(axis=0), kind="stable")
    for subject in largest_first[:_MOST_ABSENCES].tolist():
        segment_key, group_key = lost_table.subjects[subject]
        segment = dict(zip(rule.each, segment_key, strict=True))
        group = dict(zip(table.by, group_key, strict=True))
        if segment or group:
            yield Absence(
                gone[:, subject], partial(reason, subject, group | segment), segment, group
            )


def overflow(inspection: Inspection) -> Iterator[Trip | Absence]:
    """Trip on people past an attribute's `max_values`, who are in no comparison and so are lost."""
    rule, table = inspection.rule, inspection.table
    columns = [column for column, group in enumerate(table.groups) if OVERFLOW in group]
    if not columns:
        return
    people = table.by_time(table.people[:, 0])
    mixed, everyone = people[..., columns].sum(axis=-1), people[..., -1]
    names = [n for n in table.by if any(table.group(column)[n] == OVERFLOW for column in columns)]

    def reason(time: int, segment: int) -> str:
        return reasons.overflow(rule, names, mixed[time, segment], everyone[time, segment])

    is_too_many = too_many(rule, mixed, everyone)
    yield Trip(is_too_many, reason)
    # However small its share, it may hide a group that is large enough to be judged.
    hidden = _could_be_judged(rule, mixed, everyone) & (mixed >= LEAST_REJECTED)
    hidden &= too_many(rule, mixed, mixed) & ~is_too_many
    for index in np.flatnonzero(hidden.any(axis=0))[:_MOST_ABSENCES].tolist():
        segment = dict(zip(rule.each, table.segments[index], strict=True))
        why = partial(reason, segment=index)
        yield Absence(hidden[:, index], why, segment, table.group(columns[0]))


def left_out_of_strata(inspection: Inspection) -> Iterator[GroupTrip]:
    """Trip on people whose `control_for` is blank, or has a value that the reference lacks."""
    for metric, comparison in enumerate(inspection.comparisons):
        if comparison.strata:
            for period in _periods(inspection.rule):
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
    is_too_few = (Rate(compared, sizes).value < LEAST_COMPARED) & (comparison.reference != NOBODY)[
        :, None
    ]
    yield GroupTrip(comparison.judgeable & is_too_few, why_unmatched, False, metric)


def missing_values(inspection: Inspection) -> Iterator[Trip]:
    """Trip on decisions that lack the value, score or decision that the rule reads.

    It goes by the counts, so it sees one small group's loss, and applies to audits too.
    """
    table, rule, comparison = inspection.table, inspection.rule, inspection.comparisons[0]
    coverage = comparison.metric.completeness(comparison.outcomes, table.statistics)
    if coverage is None:
        return
    have, among, words = coverage
    lacking = among - have
    is_too_many = enough_past_limit(rule, lacking, among)

    def trip(period: int) -> Trip:
        def reason(time: int, segment: int) -> str:
            row = table.row(time, segment)
            column = int(np.where(is_too_many[row, period], lacking[row, period], -1).argmax())
            lost, sent = lacking.item(row, period, column), among.item(row, period, column)
            return reasons.incomplete(rule, table.group(column), words, lost, sent, bool(period))

        return Trip(table.by_time(is_too_many[:, period].sum(axis=1) > 0), reason)

    yield from map(trip, _periods(rule))


def unknown_share(inspection: Inspection) -> Iterator[Trip]:
    """Trip where more than `max_unknown_share` are in no named group."""
    table, most = inspection.table, float(inspection.rule.max_unknown_share)

    def reason(time: int, segment: int) -> str:
        where = reasons.unnamed_groups(table, table.row(time, segment))
        share = table.unknown_share[time, segment]
        return f"{share:.1%} of the decisions are in {where} (max_unknown_share is {most:g})"

    yield Trip(table.unknown_share > most, reason)


def unknown_strata(inspection: Inspection) -> Iterator[Trip]:
    """Trip where more than `max_unknown_share` are in no named stratum."""
    if strata := inspection.comparisons[0].strata:
        share, most = (
            inspection.table.by_time(strata.unnamed_share),
            float(inspection.rule.max_unknown_share),
        )
        control = " or ".join(inspection.rule.control_for)
        why = f"have their {control} in {UNKNOWN} or {OVERFLOW} (max_unknown_share is {most:g})"
        yield Trip(share > most, lambda time, segment: f"{share[time, segment]:.1%} {why}")


def expired_period(inspection: Inspection) -> Iterator[Trip]:
    """Trip where a report's period, or its cohort, reaches back past what `retention` keeps."""
    if inspection.table.periods.whole:
        deleted = sum_series(inspection.counts.feed_health.deleted_buckets, *inspection.window)
        why = "part of the period is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))


def lost_baseline(inspection: Inspection) -> Iterator[Trip]:
    """Trip where `retention` has removed part of the baseline."""
    if inspection.rule.is_drift:
        periods = inspection.table.periods
        edges = periods.starts[:, -1], periods.ends[:, -1]
        deleted = sum_series(inspection.counts.feed_health.deleted_buckets, *edges)
        why = "part of the baseline is no longer stored: retention removed {:,} of its buckets"
        yield Trip(deleted[:, None] > 0, lambda time, _: why.format(deleted[time]))
