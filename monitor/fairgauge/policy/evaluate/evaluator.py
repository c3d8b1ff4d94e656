"""The evaluator. It judges any number of times at once; the live service asks for one."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.times import ALL_TIME, Period
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.dependence import design_effects
from fairgauge.policy.evaluate.estimation import times_judged
from fairgauge.policy.evaluate.evidence import critical_z
from fairgauge.policy.evaluate.guards.questions import GUARDS
from fairgauge.policy.evaluate.guards.trips import Guard, Inspection, Trips, inspect
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.evaluate.periods import Periods, periods_by_model
from fairgauge.policy.evaluate.table import (
    CountTable,
    TableTooLargeError,
    stack,
    table_key,
    tabulate,
)
from fairgauge.policy.evaluate.verdict import Verdict
from fairgauge.policy.spec.rules import Policy, Rule

# A table with more groups and segments than this gains nothing from being stacked with others.
_SMALL_TABLE = 500
_Target = tuple[str, GroupKey]
"""A model's name and a grouping."""


@dataclass(frozen=True)
class Circumstances:
    """What an evaluation is given besides the rules and the counts."""

    caught_up_at: float = math.inf
    """The last moment up to which everything in Kafka is known to be counted."""
    open_alerts: Sequence[Alert] = ()
    guards: Sequence[Guard] = GUARDS
    ties_by_size: bool = False
    """See `Comparison`."""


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
    return [each for p in policies for rule in p.rules for each in evaluator.assess(p, rule)]


def assess_once(
    policy: Policy,
    rule: Rule,
    name: str,
    model: Model,
    counts: Counts,
    period: Period = ALL_TIME,
    circumstances: Circumstances = _USUAL,
) -> list[Assessment]:
    """Judge a whole file or period at once, whatever the rule's window. Not for drift."""
    start, end = np.array(period)[:, None]
    edges = Periods(start[None], end[None], [period[1] - period[0]], start, whole=True)
    evaluator = Evaluator({name: model}, {name: counts}, end.astype(float), circumstances)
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
        self, policy: Policy, rule: Rule, edges: Mapping[str, Periods] | None = None
    ) -> list[Assessment]:
        """One for each model and grouping. What fails becomes `unknown`, and the rest goes on."""
        edges = edges or periods_by_model(rule, self.models, self.times)
        targets = [(name, by) for name in edges for by in rule.groupings]
        done: dict[_Target, Assessment] = {}
        metrics = {name: rule.metrics_for(self.models[name]) for name in edges}

        @contextmanager
        def isolated(*some: _Target) -> Iterator[None]:
            try:
                yield
            except Exception as error:
                for name, by in some:
                    done[name, by] = self._failed(policy, rule, name, by, edges[name], error)

        # Most of the work on a small table is NumPy's cost for each call. So the tables of models
        # that have the same groups are stacked, judged as one, and then taken apart again.
        stacks: defaultdict[Hashable, dict[_Target, CountTable]] = defaultdict(dict)
        for name, by in targets:
            with isolated((name, by)):
                wanted = metrics[name][0].reads, by, edges[name]
                if (key := (name, table_key(rule, *wanted))) not in self._tables:
                    self._tables[key] = tabulate(
                        self.counts[name], rule, self.models[name], *wanted
                    )
                table = self._tables[key]
                stacks[self._stack_key(name, table), *metrics[name]][name, by] = table
        compared = []
        for tables in stacks.values():
            with isolated(*tables):
                name, _ = next(iter(tables))
                compared.append((tables, self._compare(rule, name, stack([*tables.values()]))))
        critical = critical_z([each for _, comparisons in compared for each in comparisons])
        for tables, comparisons in compared:
            with isolated(*tables):
                segments, end = len(comparisons[0].table.segments), 0
                by_row = None if critical is None else critical.repeat(segments)
                judgements = [Judgement(comparison, by_row) for comparison in comparisons]
                for (name, by), table in tables.items():
                    rows = slice(end, end := end + len(table.people))
                    with isolated((name, by)):
                        own = [judgement.part(table, rows) for judgement in judgements]
                        done[name, by] = self._guard(policy, rule, name, own)
        return [done[target] for target in targets]

    def _stack_key(self, name: str, table: CountTable) -> Hashable:
        is_large = len(self.times) > 1 or table.people_before.size > _SMALL_TABLE
        model, has_more = self.models[name], table.by_stratum or table.mixture or table.scores
        if is_large or has_more or model.rank or model.rescored_every:
            return name, table.by
        return table.periods.key, table.by, (*table.groups,), table.statistics.names

    def _compare(self, rule: Rule, name: str, table: CountTable) -> list[Comparison]:
        model, counts, found = self.models[name], self.counts[name], []
        ties_by_size, repeats = self.circumstances.ties_by_size, times_judged(counts, model, table)
        for metric in rule.metrics_for(model):
            effects = design_effects(counts, rule, table, metric) if model.rank else None
            found.append(Comparison(rule, table, metric, ties_by_size, effects, repeats))
        return found

    def _guard(
        self, policy: Policy, rule: Rule, name: str, judgements: list[Judgement]
    ) -> Assessment:
        given = self.circumstances
        alerts = [a for a in given.open_alerts if a.key[:3] == (policy.name, rule.name, name)]
        model, counts = self.models[name], self.counts[name]
        seen = Inspection(
            rule, name, model, counts, judgements, self.times, given.caught_up_at, alerts
        )
        trips = inspect(seen, given.guards)
        trips.apply(judgements)
        return Assessment(policy, rule, name, seen.table, judgements, trips)

    def _failed(
        self, policy: Policy, rule: Rule, name: str, by: GroupKey, edges: Periods, error: Exception
    ) -> Assessment:
        why = f"the rule could not be evaluated ({type(error).__name__}: {error})"
        why = str(error) if isinstance(error, TableTooLargeError) else why
        model = self.models[name]
        table = tabulate(Counts(), rule, model, rule.metrics_for(model)[0].reads, by, edges)
        judgements = [Judgement(each, None) for each in self._compare(rule, name, table)]
        no_trips = Trips((len(self.times), 0))
        return Assessment(policy, rule, name, table, judgements, no_trips, why)
