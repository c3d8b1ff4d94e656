"""The evaluator. It judges any number of looks at once; the live service asks for one."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairgauge.policy import reasons
from fairgauge.policy.alerts import Alert
from fairgauge.policy.comparison import Comparison, metric_of
from fairgauge.policy.evidence import critical_z, one_look_z
from fairgauge.policy.guards import GUARDS, Guard, Inspection, Trips, inspect
from fairgauge.policy.judgement import Judgement
from fairgauge.policy.periods import Periods, periods
from fairgauge.policy.spec import Policy, Rule
from fairgauge.policy.table import Table, TableTooLargeError, table_key, tabulate
from fairgauge.policy.verdict import Rate, Reading, Verdict
from fairgauge.schema.counts import Bools, Counts, Floats, Ints
from fairgauge.schema.groups import is_known
from fairgauge.schema.model import Model
from fairgauge.schema.times import ALL_TIME, Period


@dataclass(frozen=True)
class Assessment:
    """One grouping of one rule, for one model, over all looks."""

    policy: Policy
    rule: Rule
    model: str
    table: Table
    judgements: list[Judgement]
    trips: Trips
    failure: str | None = None
    """Why it could not be evaluated. The table is then empty."""

    @property
    def comparisons(self) -> list[Comparison]:
        return [judgement.comparison for judgement in self.judgements]

    @property
    def guarded(self) -> Bools:
        """By look and segment: whether a guard has tripped where there is someone to judge."""
        judged = np.logical_or.reduce([each.judged.any(axis=1) for each in self.judgements])
        guarded: Bools = self.trips.tripped & self.table.by_time(judged)
        return guarded

    @property
    def statuses(self) -> Ints:
        """The worst of the metrics' statuses, by look, segment and group."""
        return self._worst([judgement.status for judgement in self.judgements])

    @cached_property
    def signals(self) -> Ints:
        """What each look means for each alert, on the same axes."""
        return self._worst([judgement.signal for judgement in self.judgements])

    def _worst(self, by_metric: list[Ints]) -> Ints:
        shape = len(self.table.periods.starts), len(self.table.segments), len(self.table.groups)
        worst: Ints = np.maximum.reduce(by_metric)[:, :-1].reshape(shape)
        return worst

    def segment(self, index: int) -> dict[str, str]:
        return dict(zip(self.rule.each, self.table.segments[index], strict=True))

    def group_verdicts(self, look: int, segment: int, group: int) -> list[Verdict]:
        """One per metric."""
        row, named = self.table.row(look, segment), self.segment(segment)
        return [
            each.verdict(self.policy, self.model, named, row, group) for each in self.judgements
        ]

    def verdicts(self, look: int = 0, segments: Iterable[int] | None = None) -> list[Verdict]:
        """Every group's verdicts. Where there is no group to judge, an `unknown` says why."""
        comparison, verdicts = self.judgements[0].comparison, []
        for index in range(len(self.table.segments)) if segments is None else segments:
            row, segment = self.table.row(look, index), self.segment(index)
            if not comparison.people[row, 0, -1]:
                continue
            groups = np.flatnonzero(comparison.present[row]).tolist()
            if not is_known(segment.values()):
                verdicts += self._nobody(look, segment, [reasons.unnamed_segment(segment)])
            elif not groups:
                verdicts += self._nobody(look, segment, [reasons.ONLY_UNKNOWN])
            else:
                verdicts += [v for group in groups for v in self.group_verdicts(look, index, group)]
        if verdicts:
            return verdicts
        edges = self.table.periods
        is_open = edges.starts[look, 0] < edges.ends[look, 0]
        empty = reasons.NO_DECISIONS if is_open else reasons.BASELINE_OPEN
        return self._nobody(look, {}, [self.failure or empty, *self.trips.reasons(look, 0)])

    def _nobody(self, look: int, segment: dict[str, str], why: list[str]) -> list[Verdict]:
        edges, reason = self.table.periods, "; ".join(why)
        empty = Reading(int(edges.starts[look, 0]), int(edges.ends[look, 0]), Rate(0, 0))
        limit = next(iter(self.rule.limits), None)
        return [
            Verdict(
                self.policy, self.rule, self.model, judgement.comparison.metric, segment,
                self.table.by, {}, "unknown", reason, empty, empty, limit,
                one_look=edges.whole,
            )
            for judgement in self.judgements
        ]  # fmt: skip


@dataclass(frozen=True)
class Circumstances:
    """What the guards are told besides the counts, and which of them apply."""

    caught_up_at: float = math.inf
    """The last moment up to which everything in Kafka is known to be counted."""
    open_alerts: Sequence[Alert] = ()
    guards: Sequence[Guard] = GUARDS


_USUAL = Circumstances()


def assess(
    policy: Policy,
    rule: Rule,
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    times: Floats,
    circumstances: Circumstances = _USUAL,
    tables: dict[Hashable, Table] | None = None,
) -> list[Assessment]:
    """Judge a rule at each of the times.

    Calls on the same counts may share a dict of `tables`, so that each is made once.
    """
    edges = {name: periods(rule, models[name], times) for name in rule.models(models)}
    tables = {} if tables is None else tables
    job = _Job(policy, rule, models, counts, edges, times, circumstances, tables)
    return job.run(partial(critical_z, looks=len(times)))


def assess_once(
    policy: Policy,
    rule: Rule,
    name: str,
    model: Model,
    counts: Counts,
    period: Period = ALL_TIME,
    circumstances: Circumstances = _USUAL,
) -> list[Assessment]:
    """Judge a whole file or period as one look, whatever the rule's window. Not for drift."""
    start, end = np.array(period)[:, None]
    edges = Periods(start[None], end[None], [period[1] - period[0]], start, whole=True)
    times = end.astype(float)
    job = _Job(policy, rule, {name: model}, {name: counts}, {name: edges}, times, circumstances, {})
    return job.run(one_look_z)


@dataclass(frozen=True)
class _Job:
    """One rule to judge."""

    policy: Policy
    rule: Rule
    models: Mapping[str, Model]
    counts: Mapping[str, Counts]
    edges: Mapping[str, Periods]
    times: Floats
    circumstances: Circumstances
    tables: dict[Hashable, Table]

    def run(self, bar: Callable[[Sequence[Comparison]], Floats]) -> list[Assessment]:
        """A grouping that fails becomes `unknown`, so that it cannot stop the others."""
        rule = self.rule
        groupings = [(name, by) for name in self.edges for by in rule.groupings]
        compared, done = {}, {}
        for grouping in groupings:
            try:
                compared[grouping] = self._compare(*grouping)
            except Exception as error:
                done[grouping] = self._failed(*grouping, error)
        critical = None
        if compared and rule.limits and rule.evidence == "significant":
            critical = bar([each for comparisons in compared.values() for each in comparisons])
        for (name, by), comparisons in compared.items():
            try:
                done[name, by] = self._judge(name, comparisons, critical)
            except Exception as error:
                done[name, by] = self._failed(name, by, error)
        return [done[grouping] for grouping in groupings]

    def _compare(self, name: str, by: tuple[str, ...]) -> list[Comparison]:
        rule, favourable = self.rule, self.models[name].favourable
        if (key := (name, table_key(rule, by, self.edges[name]))) not in self.tables:
            self.tables[key] = tabulate(self.counts[name], rule, by, self.edges[name])
        return [Comparison(rule, self.tables[key], metric_of(m, favourable)) for m in rule.metrics]

    def _judge(
        self, name: str, comparisons: list[Comparison], critical: Floats | None
    ) -> Assessment:
        rule, table, told = self.rule, comparisons[0].table, self.circumstances
        alerts = [a for a in told.open_alerts if a.key[:3] == (self.policy.name, rule.name, name)]
        model, counts, segments = self.models[name], self.counts[name], len(table.segments)
        seen = Inspection(rule, model, counts, comparisons, self.times, told.caught_up_at, alerts)
        trips = inspect(seen, told.guards)
        by_row = None if critical is None else critical.repeat(segments)
        tripped = trips.tripped.ravel()
        judgements = [
            Judgement(each, by_row, tripped, lambda row: trips.reasons(*divmod(row, segments)))
            for each in comparisons
        ]
        return Assessment(self.policy, rule, name, table, judgements, trips)

    def _failed(self, name: str, by: tuple[str, ...], error: Exception) -> Assessment:
        why = f"the rule could not be evaluated ({type(error).__name__}: {error})"
        empty = replace(
            self, counts={name: Counts()}, circumstances=Circumstances(guards=()), tables={}
        )
        assessment = empty._judge(name, empty._compare(name, by), None)
        return replace(assessment, failure=str(error) if type(error) is TableTooLargeError else why)


def evaluate(
    policies: Sequence[Policy],
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    now: float,
    circumstances: Circumstances = _USUAL,
) -> list[Assessment]:
    """Judge every rule at one time."""
    tables: dict[Hashable, Table] = {}
    return [
        assessment
        for policy in policies
        for rule in policy.rules
        for assessment in assess(
            policy, rule, models, counts, np.array([now]), circumstances, tables
        )
    ]


def all_verdicts(assessments: Iterable[Assessment]) -> list[Verdict]:
    return [verdict for assessment in assessments for verdict in assessment.verdicts()]
