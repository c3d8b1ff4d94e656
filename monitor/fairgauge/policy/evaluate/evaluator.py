"""The evaluator. It judges any number of times at once; the live service asks for one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.times import ALL_TIME, Period
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.evidence import critical_z
from fairgauge.policy.evaluate.guards.questions import GUARDS
from fairgauge.policy.evaluate.guards.trips import Guard, Inspection, Trips, inspect
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.evaluate.search.assessing import assess_search
from fairgauge.policy.evaluate.verdict import Verdict
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, periods_by_model
from fairgauge.policy.measurement.refusals import RefusedError, TableTooLargeError
from fairgauge.policy.measurement.table import CountTable, stack
from fairgauge.policy.spec.rules import Policy, Rule

# A table with more groups and segments than this gains nothing from being stacked with others.
_SMALL_TABLE = 500


@dataclass(frozen=True)
class Circumstances:
    """What an evaluation is given besides the rules and the counts."""

    open_alerts: Sequence[Alert] = ()
    guards: Sequence[Guard] = GUARDS
    bind: Callable[[Rule, Model], Measurement] = Measurement.bind
    """What makes the figures. The evaluator knows nothing of how."""


_USUAL = Circumstances()


def evaluate(
    policies: Sequence[Policy],
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    now: float,
    circumstances: Circumstances = _USUAL,
) -> list[Assessment]:
    """Judge every rule at one time."""
    evaluator = Evaluator(models, counts, np.array([now]), circumstances)
    return [
        assessment
        for policy in policies
        for rule in policy.rules
        for assessment in evaluator.assess(policy, rule)
    ]


def assess_once(
    policy: Policy,
    rule: Rule,
    name: str,
    model: Model,
    counts: Counts,
    period: Period = ALL_TIME,
    circumstances: Circumstances = _USUAL,
    delay: int = 0,
) -> list[Assessment]:
    """Judge a whole file or period at once, whatever the rule's window. Not for drift.

    It is judged as of `delay` seconds after its end.
    """
    start, end = np.array(period)[:, None]
    edges = Periods(start[None], end[None], [period[1] - period[0]], start, whole=True, delay=delay)
    evaluator = Evaluator({name: model}, {name: counts}, (end + delay).astype(float), circumstances)
    return evaluator.assess(policy, rule, {name: edges})


def all_verdicts(assessments: Iterable[Assessment]) -> list[Verdict]:
    return [verdict for assessment in assessments for verdict in assessment.verdicts()]


@dataclass(frozen=True)
class Evaluator:
    """Judges rules at some times. Rules that need the same table share it."""

    models: Mapping[str, Model]
    counts: Mapping[str, Counts]
    times: Floats
    circumstances: Circumstances = _USUAL
    _tables: dict[Hashable, CountTable] = field(default_factory=dict)

    def assess(
        self,
        policy: Policy,
        rule: Rule,
        edges: Mapping[str, Periods] | None = None,
        critical: Floats | None = None,
    ) -> list[Assessment]:
        """Judge a rule for each model and grouping. What fails is `unknown`; the rest goes on.

        `critical` is the z of a breach by time, for a rule that shares the budget of a search.
        """
        edges = edges or periods_by_model(rule, self.models, self.times)
        if rule.search:
            return assess_search(self, policy, rule, edges)
        return _RuleEvaluation(self, policy, rule, edges).assessments(critical)

    def of_counts(self, counts: Mapping[str, Counts]) -> "Evaluator":
        return replace(self, counts=counts, _tables={})

    def failed(
        self, policy: Policy, rule: Rule, name: str, periods: Periods, error: Exception
    ) -> Assessment:
        """The `unknown` of a whole rule for one model."""
        return _RuleEvaluation(self, policy, rule, {name: periods}).failed(_Target(name, ()), error)

    def table(
        self, name: str, measurement: Measurement, by: GroupKey, periods: Periods
    ) -> CountTable:
        key = name, measurement.table_key(by, periods)
        if key not in self._tables:
            self._tables[key] = measurement.tabulate(self.counts[name], by, periods)
        return self._tables[key]


class _Target(NamedTuple):
    """What one assessment is of."""

    model: str
    by: GroupKey


_Stack = dict[_Target, CountTable]
"""Tables that have the same groups and metrics."""


class _RuleEvaluation:
    """The steps of judging one rule: tabulate, compare, judge and guard.

    Most of the work on a small table is NumPy's cost for each call. So the tables of models that
    have the same groups are stacked, judged as one, and then taken apart again.
    """

    def __init__(
        self, evaluator: Evaluator, policy: Policy, rule: Rule, edges: Mapping[str, Periods]
    ) -> None:
        self._evaluator, self._policy, self._rule, self._edges = evaluator, policy, rule, edges
        self._measurements: dict[str, Measurement] = {}
        self._done: dict[_Target, Assessment] = {}

    def assessments(self, critical: Floats | None) -> list[Assessment]:
        targets = [_Target(name, by) for name in self._edges for by in self._rule.groupings]
        compared = []
        for tables in self._stacks(targets):
            with self._isolated(*tables):
                name = next(iter(tables)).model
                table = stack([*tables.values()])
                compared.append((tables, self._compare(name, self._measurements[name], table)))
        if critical is None:
            # The budget of false alerts is the rule's, so it is spread over all its models.
            critical = critical_z([each for _, comparisons in compared for each in comparisons])
        for tables, comparisons in compared:
            with self._isolated(*tables):
                self._judge(tables, comparisons, critical)
        return [self._done[target] for target in targets]

    @contextmanager
    def _isolated(self, *targets: _Target) -> Iterator[None]:
        """An error makes these targets `unknown`, and no others."""
        try:
            yield
        except Exception as error:
            for target in targets:
                self._done[target] = self.failed(target, error)

    def _stacks(self, targets: Sequence[_Target]) -> Iterable[_Stack]:
        evaluator, stacks = self._evaluator, defaultdict[Hashable, _Stack](dict)
        for target in targets:
            name, by = target
            with self._isolated(target):
                if name not in self._measurements:
                    bind = evaluator.circumstances.bind
                    self._measurements[name] = bind(self._rule, evaluator.models[name])
                table = evaluator.table(name, self._measurements[name], by, self._edges[name])
                stacks[self._stack_key(target, table)][target] = table
        return stacks.values()

    def _stack_key(self, target: _Target, table: CountTable) -> Hashable:
        measurement = self._measurements[target.model]
        is_large = len(self._evaluator.times) > 1 or table.people_before.size > _SMALL_TABLE
        if is_large or not measurement.is_plain(target.by):
            return target
        columns = table.by, (*table.groups,), table.statistics.names
        return table.periods.key, columns, *measurement.metrics

    def _compare(self, name: str, measurement: Measurement, table: CountTable) -> list[Comparison]:
        counts = self._evaluator.counts[name]
        return [
            Comparison(measurement, table, metric, measurement.dependence(counts, table, metric))
            for metric in measurement.metrics
        ]

    def _judge(
        self, tables: _Stack, comparisons: Sequence[Comparison], critical: Floats | None
    ) -> None:
        if critical is not None:
            critical = critical.repeat(len(comparisons[0].table.segments))
        stacked, first_row = [Judgement(comparison, critical) for comparison in comparisons], 0
        for target, table in tables.items():
            rows = slice(first_row, first_row + len(table.people))
            first_row, measurement = rows.stop, self._measurements[target.model]
            with self._isolated(target):
                judgements = [judgement.part(measurement, table, rows) for judgement in stacked]
                self._done[target] = self._guard(target, judgements)

    def _guard(self, target: _Target, judgements: list[Judgement]) -> Assessment:
        evaluator, policy, rule, name = self._evaluator, self._policy, self._rule, target.model
        circumstances, subject = evaluator.circumstances, (policy.name, rule.name, name)
        inspection = Inspection(
            rule,
            name,
            evaluator.models[name],
            self._measurements[name].split(evaluator.counts[name], target.by),
            judgements,
            evaluator.times,
            [alert for alert in circumstances.open_alerts if alert.key[:3] == subject],
        )
        trips = inspect(inspection, circumstances.guards)
        trips.apply(judgements)
        return Assessment(policy, rule, name, inspection.table, judgements, trips, evaluator.times)

    def failed(self, target: _Target, error: Exception) -> Assessment:
        """An assessment with an empty table, and the error as its reason."""
        name, by = target
        if isinstance(error, TableTooLargeError):
            why = str(error)
        elif isinstance(error, RefusedError):
            why = f"the rule cannot be measured: {error.refusals[0].in_words(name)}"
        else:
            why = f"the rule could not be evaluated ({type(error).__name__}: {error})"
        measurement = self._measurements.get(name) or Measurement.of_nothing(
            self._rule, self._evaluator.models[name]
        )
        table = measurement.tabulate(Counts(), by, self._edges[name])
        judgements = [Judgement(each, None) for each in self._compare(name, measurement, table)]
        times = self._evaluator.times
        no_trips = Trips((len(times), 0))
        return Assessment(self._policy, self._rule, name, table, judgements, no_trips, times, why)
