"""The outcome of judging one grouping of one rule for one model, and its verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import Cell, is_known
from fairgauge.measure.mixes import mixes_differ
from fairgauge.measure.protocol import Metric
from fairgauge.measure.rates import Rate
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.guards.trips import Trips
from fairgauge.policy.evaluate.judgement import UNKNOWN, Judgement
from fairgauge.policy.evaluate.search.searched import Searched
from fairgauge.policy.evaluate.verdict import STATUSES, Reading, Verdict, exception_for
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.rollouts import Rollout
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import REST, Policy, Rule


@dataclass(frozen=True)
class Assessment:
    """One rule, model and grouping, judged as arrays at all the times that were asked for.

    Wherever a method takes a `time`, that is an index in `times`.
    """

    policy: Policy
    rule: Rule
    model: str
    table: CountTable
    judgements: list[Judgement]
    """One for each of the rule's metrics."""
    trips: Trips
    times: Floats
    failure: str | None = None
    """Why it could not be evaluated. The table is then empty."""
    searched: Callable[[int], Searched] | None = None
    """For a search: how far it went at a time. Only the groups that it chose are `present`."""

    @property
    def is_of_finds(self) -> bool:
        """Whether it holds subgroups that a search found, and so does not speak for the rule."""
        return self.rule.reference == REST

    @property
    def comparisons(self) -> list[Comparison]:
        return [judgement.comparison for judgement in self.judgements]

    @property
    def metrics(self) -> list[Metric]:
        return [comparison.metric for comparison in self.comparisons]

    @property
    def guarded(self) -> Bools:
        """Whether a guard has tripped where there is someone to judge, by time and segment."""
        guarded = self.trips.segments_tripped
        if self.trips.of_segments:
            judged = reduce(np.logical_or, [judgement.judged for judgement in self.judgements])
            guarded &= self.table.by_time(judged.sum(axis=1) > 0)
        for trip in self.trips.of_groups:
            guarded |= self.table.by_time((trip.where & self._has_verdict).sum(axis=1) > 0)
        return guarded

    @property
    def _has_verdict(self) -> Bools:
        """Whether a group gets a verdict, by row and column."""
        return self.comparisons[0].present & self.table.known_rows[:, None]

    @cached_property
    def is_waiting(self) -> Bools:
        """Whether it is about new versions and has none to judge, by time."""
        table = self.table
        if table.rollouts is None or self.failure:
            return np.zeros(len(self.times), bool)
        return np.asarray(~table.by_time(table.people[:, 0, -1]).any(axis=1))

    @property
    def misses_a_group(self) -> Bools:
        """Whether a group that should be there is not, by time."""
        return reduce(
            np.logical_or,
            (absence.where for absence in self.trips.absences),
            np.zeros(self.trips.shape[0], bool),
        )

    def why_guarded(self, time: int) -> list[str]:
        """The reasons of the first segment under a guard, or else of the first absent group."""
        guarded = np.flatnonzero(self.guarded[time])
        if not len(guarded):
            absent = next((absence for absence in self.trips.absences if absence.where[time]), None)
            return [absent.reason(time)] if absent else []
        segment = guarded.item(0)
        row, why = self.table.row(time, segment), self.trips.reasons(time, segment)
        for trip in self.trips.of_groups:
            columns = np.flatnonzero(trip.where[row] & self._has_verdict[row])
            if len(columns):
                why.append(trip.reason(row, columns.item(0)))
        return why

    @property
    def statuses(self) -> Ints:
        """The worst of the metrics' statuses, by time, segment and group."""
        return self._worst([judgement.status for judgement in self.judgements])

    @cached_property
    def signals(self) -> Ints:
        """What each time means for each alert, on the same axes."""
        return self._worst([judgement.signal for judgement in self.judgements])

    def _worst(self, by_metric: list[Ints]) -> Ints:
        return self.table.by_time(reduce(np.maximum, by_metric)[:, :-1])

    def segment(self, index: int) -> dict[str, str]:
        return dict(zip(self.rule.each, self.table.segments[index], strict=True))

    def alert_key(self, segment: int, group: int) -> AlertKey:
        """The key of a group's breach alert."""
        subject = (*self.segment(segment).items(),), (*self.table.group(group).items(),)
        return AlertKey(self.policy.name, self.rule.name, self.model, "breach", *subject)

    def verdicts(self, time: int = 0) -> list[Verdict]:
        """Every group's verdicts, and those of the groups that should be there and are not."""
        every_segment = range(len(self.table.segments))
        return self.of_segments(time, every_segment) + self.of_absent(time)

    def of_segments(self, time: int, segments: Iterable[int]) -> list[Verdict]:
        """Some segments' verdicts. Where there is no group to judge, an `unknown` says why."""
        table, verdicts = self.table, []
        for index in segments:
            row, segment = table.row(time, index), self.segment(index)
            if not table.people[row, 0, -1]:
                continue
            groups = np.flatnonzero(self.comparisons[0].present[row]).tolist()
            if self.searched and not groups:
                continue
            if not is_known(segment.values()):
                verdicts += self._unknowns(time, segment, [reasons.unnamed_segment(segment)])
            elif not groups:
                why = f"every decision is in {reasons.unnamed_groups(table, row)}"
                verdicts += self._unknowns(time, segment, [why])
            else:
                verdicts += [v for group in groups for v in self.group_verdicts(time, index, group)]
        is_search_of_someone = self.searched and table.by_time(table.people[:, 0, -1])[time].any()
        if verdicts or self.is_of_finds or is_search_of_someone or self.is_waiting[time]:
            return verdicts
        is_open = table.periods.starts[time, 0] < table.periods.ends[time, 0]
        empty = reasons.no_decisions(self.rule) if is_open else reasons.BASELINE_OPEN
        return self._unknowns(time, {}, [self.failure or empty, *self.trips.reasons(time, 0)])

    def of_absent(self, time: int) -> list[Verdict]:
        """An `unknown` for each group or segment that is missed, with every guard's reason."""
        why: defaultdict[tuple[Cell, Cell], list[str]] = defaultdict(list)
        for absence in self.trips.absences:
            if absence.where[time]:
                subject = tuple(absence.segment.items()), tuple(absence.group.items())
                why[subject].append(absence.reason(time))
        verdicts = []
        for (segment, group), causes in why.items():
            unknowns = self._unknowns(time, dict(segment), causes, group)
            verdicts += self._with_figures(unknowns, time, segment, group)
        return verdicts

    def _with_figures(
        self, verdicts: list[Verdict], time: int, segment: Cell, group: Cell
    ) -> list[Verdict]:
        """A missed group's verdicts with its figures: one such as `(overflow)` may have people."""
        table = self.table
        index = table.segment_index.get(tuple(value for _, value in segment))
        column = table.group_index.get(tuple(value for _, value in group))
        if index is None or column is None or not table.people[table.row(time, index), 0, column]:
            return verdicts
        row = table.row(time, index)
        readings = [_reading(judgement, row, 0, column, None) for judgement in self.judgements]
        return [
            replace(verdict, window=reading, shown=reading)
            for verdict, reading in zip(verdicts, readings, strict=True)
        ]

    def _unknowns(
        self, time: int, segment: dict[str, str], why: list[str], group: Cell = ()
    ) -> list[Verdict]:
        """An `unknown` without figures for each metric."""
        edges, nobody = self.table.periods, np.zeros(1, np.int64)
        period = edges.starts.item(time, 0), edges.ends.item(time, 0)
        empty = Reading(*period, Rate(nobody, nobody).item(0))
        return [
            Verdict(
                self.policy, self.rule, self.model, comparison.metric, segment, self.table.by,
                dict(group), "unknown", tuple(why), empty, empty,
                next(iter(self.rule.limits), None), whole_period=edges.whole,
                adjust_for=comparison.pairing.terms, weight=self.table.weight,
            )
            for comparison in self.comparisons
        ]  # fmt: skip

    def group_verdicts(self, time: int, segment: int, group: int) -> list[Verdict]:
        """A group's verdicts, one for each metric."""
        return [self.verdict(judgement, time, segment, group) for judgement in self.judgements]

    def verdict(self, judgement: Judgement, time: int, segment: int, group: int) -> Verdict:
        comparison, evidence, table = judgement.comparison, judgement.evidence, self.table
        row, sides = table.row(time, segment), comparison.sides
        status, why = STATUSES[judgement.status[row, group]], []
        if status == "unknown":
            why += reasons.of_group(comparison, row, group, judgement.judged[row, group])
            metric = self.judgements.index(judgement)
            why += self.trips.group_reasons(comparison, metric, row, group)
        compares = comparison.judgeable[row, group] and comparison.comparable[row]
        reference = comparison.reference.item(row) if compares else None
        shown = window = _reading(judgement, row, 0, group, reference)
        side, z, span = judgement.passed.item(row, group), None, 0
        if evidence and evidence.carried[row, group] and status != "unknown":
            side, z = evidence.side.item(row, group), evidence.z.item(row, group)
            span, other = evidence.span.item(row, group), evidence.reference.item(row, group)
            if span or sides[side].on_reference:
                shown = _reading(
                    judgement, row, span, group, other if sides[side].on_reference else None
                )
        elif long := judgement.long_breaches.get((row, group)):
            side, z = long.side, long.z
            shown = _read(long.comparison, long.row, long.span, long.group, long.reference)
        effects = comparison.design_effect
        return Verdict(
            self.policy, self.rule, self.model, comparison.metric, self.segment(segment), table.by,
            table.group(group), status, tuple(why), window, shown,
            limit=sides[max(side, 0)].key if sides else None,
            z=z,
            critical_z=None if judgement.critical is None else judgement.critical.item(row),
            whole_period=table.periods.whole,
            design_effect=None if effects is None else float(comparison.dependence(row, span)),
            assured=judgement.assured.item(row, group) if status == "ok" else None,
            tied=comparison.tied_with_reference(row) if compares else (),
            excepted=self.is_excepted(time, segment, group),
            searched=self.searched(time) if self.searched else None,
            rollout=_rollout(comparison, row),
            pair=comparison.matched.column if comparison.matched else None,
            adjust_for=comparison.pairing.terms,
            weight=table.weight,
        )  # fmt: skip

    def is_excepted(self, time: int, segment: int, group: int) -> bool:
        """Whether one of the rule's exceptions covers a group."""
        if not self.rule.exceptions:
            return False
        subject = self.segment(segment) | self.table.group(group)
        return exception_for(self.rule, subject, self.times.item(time)) is not None


class ShownTests(NamedTuple):
    """The indexes of the side, span and reference that some groups' verdicts show."""

    side: Ints
    span: Ints
    reference: Ints


def shown_tests(judgement: Judgement, row: Ints, group: Ints) -> ShownTests:
    """The test that carried each breach, or else the whole window against the rule's reference.

    Those of `long_breaches` are in other tables, and are not given.
    """
    side = np.maximum(judgement.passed[row, group], 0)
    span, reference = np.zeros_like(row), judgement.comparison.reference[row]
    if evidence := judgement.evidence:
        carried = evidence.carried[row, group] & (judgement.status[row, group] != UNKNOWN)
        side = np.where(carried, evidence.side[row, group], side)
        span = np.where(carried, evidence.span[row, group], span)
        reference = np.where(carried, evidence.reference[row, group], reference)
    return ShownTests(side, span, reference)


def _rollout(comparison: Comparison, row: int) -> Rollout | None:
    """What a row's version is held against, under `baseline: previous_version`."""
    table = comparison.table
    if not (table.rollouts and (rollout := table.rollouts.of_row(row))):
        return None
    new, previous = table.people[row, [0, -1], :-1]
    return rollout._replace(mixes_differ=mixes_differ(new, previous, comparison.dependence(row, 0)))


def _reading(judgement: Judgement, row: int, span: int, group: int, other: int | None) -> Reading:
    """A group's reading over a span, against the column `other` if there is one."""
    return _read(judgement.comparison, row, span, group, other, judgement.judged.item(row, group))


def _read(
    comparison: Comparison, row: int, span: int, group: int, other: int | None, judged: bool = True
) -> Reading:
    """The same from a comparison. A group that is not `judged` is given no baseline."""
    table, metric, has_baseline = comparison.table, comparison.metric, comparison.before and judged

    def read(pair: Pair, period: int, baseline: Reading | None = None) -> Reading:
        return Reading(
            *table.period(row, period),
            pair.group.item(0),
            comparison.outcomes[row, period, group],
            None if other is None else table.group(other),
            None if other is None else pair.reference.item(0),
            baseline,
            metric.middle_half(table.statistics[row, period, group]),
            limits_shortfall=comparison.rule.limits_shortfall,
        )

    def with_its_baseline(now: Pair, before: Pair | None) -> Reading:
        return read(now, span, read(before, -1) if before and has_baseline else None)

    index = np.array([[row], [span], [group], [group if other is None else other]])

    def measured_by(way: Comparison) -> Reading:
        plain = with_its_baseline(*way.unadjusted_pairs(*index))
        if way.matched and other not in (None, group):
            tally = way.matched.tally(row, group, other or 0)
            return replace(with_its_baseline(*way.pairs(*index)), pairs=tally)
        if way.regressed and other not in (None, group):
            regression = way.regressed.regression(row, group, other or 0)
            adjusted = with_its_baseline(*way.pairs(*index))
            return replace(adjusted, unadjusted=plain, regression=regression)
        if way.strata and other is not None:
            return replace(with_its_baseline(*way.pairs(*index)), unadjusted=plain)
        return plain

    reading = measured_by(comparison)
    if not (table.has_estimated_groups or table.weight) and comparison.repeats[row, span] == 1:
        return reading
    estimates: dict[str, Reading] = {
        name: measured_by(way) for name, way in comparison.by_estimator.items()
    }
    effective = reading.estimate.effective / comparison.repeats.item(row, span)
    return replace(reading, estimates=estimates, effective_size=effective)
