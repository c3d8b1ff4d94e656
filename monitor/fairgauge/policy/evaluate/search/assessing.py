"""Judges a rule that has a `search`.

Its first assessment for a model holds the one verdict of the search itself. Each of the others is
of a plain rule (`Rule.for_subgroup`), in which only the subgroups that were chosen have verdicts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.evidence import critical_z_of_search, z_to_watch_in_search
from fairgauge.policy.evaluate.guards.trips import Absence, Inspection, Trip
from fairgauge.policy.evaluate.judgement import BREACH, UNKNOWN, WATCH
from fairgauge.policy.evaluate.search import doubts
from fairgauge.policy.evaluate.search.choosing import Chooser
from fairgauge.policy.evaluate.search.scan import Scan
from fairgauge.policy.evaluate.search.searched import LeftToRule, Searched
from fairgauge.policy.evaluate.sides import ways_to_fail
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.measurement.subgroups import Subgroup
from fairgauge.policy.spec.rules import LIMITS, Policy, Rule

if TYPE_CHECKING:  # The evaluator hands such rules to this module.
    from fairgauge.policy.evaluate.evaluator import Evaluator

_SAME_FIGURES = ("of", "where", "each", "baseline", "estimate_labels")
"""The keys in which a plain rule must agree with a search, to report a group in its place."""
_OF_DECISIONS = {"selection_rate", "favourable_rate"}


def assess_search(
    evaluator: Evaluator, policy: Policy, rule: Rule, edges: Mapping[str, Periods]
) -> list[Assessment]:
    """Search each model. One that fails is `unknown`, and the others go on."""
    searches, by_model = {}, {}
    for name, periods in edges.items():
        try:
            searches[name] = _ModelSearch(evaluator, policy, rule, name, periods)
        except Exception as error:
            by_model[name] = [evaluator.failed(policy, rule, name, periods, error)]
    # The budget of false alerts is the rule's, so it is spread over all its models.
    tests = [(edges[name], search.tests) for name, search in searches.items()]
    for name, search in searches.items():
        try:
            by_model[name] = search.assessments(critical_z_of_search(rule, tests))
        except Exception as error:
            by_model[name] = [evaluator.failed(policy, rule, name, edges[name], error)]
    return [assessment for name in edges for assessment in by_model[name]]


class _ModelSearch:
    """One rule's search of one model, at all the evaluator's times."""

    def __init__(
        self, evaluator: Evaluator, policy: Policy, rule: Rule, name: str, periods: Periods
    ) -> None:
        assert rule.search is not None
        self._policy, self._rule, self._name, self._periods = policy, rule, name, periods
        self._search, self._model = rule.search, evaluator.models[name]
        measurement = evaluator.circumstances.bind(rule, self._model)
        self._counts = measurement.split(evaluator.counts[name], ())
        self._evaluator = evaluator.of_counts({name: self._counts})
        self._by = measurement.recorded_attributes(rule.grouped)
        subgroups = measurement.subgroups(self._counts)
        self._of_attributes = [self._of_attribute(each) for each in (*self._by, *rule.within)]
        self._scan = Scan(measurement, subgroups, periods, self._dependence())
        ways = sum(len(ways_to_fail(rule, metric)) for metric in measurement.metrics)
        self.tests = self._scan.whole.judged.sum(axis=1) * ways
        """How many tests it makes of each limit and span, by time."""
        self._left_to_rules = defaultdict[int, list[LeftToRule]](list)
        self._neighbours_assessed: dict[str, list[Assessment]] = {}

    def _assess(self, rule: Rule, critical: Floats | None = None) -> list[Assessment]:
        return self._evaluator.assess(self._policy, rule, {self._name: self._periods}, critical)

    def _of_attribute(self, name: str) -> Assessment:
        """One attribute's groups without limits. Only their guards and dependence are read."""
        rule = self._rule.for_subgroup((), (name,))
        control = rule.control_for if name in self._by else self._rule.control_for
        keys = {**dict.fromkeys(LIMITS), "control_for": control}
        return self._assess(rule.model_copy(update=keys))[0]

    def _dependence(self) -> Dependence:
        """By time and span: the greatest that any attribute's groups show."""
        repeats, effect = np.ones((2, *self._periods.starts.shape))
        for assessment in self._of_attributes:
            for comparison in assessment.comparisons if assessment.table.segments else ():
                repeats = np.maximum(repeats, comparison.repeats)
                if comparison.design_effect is not None:
                    effect = np.maximum(effect, comparison.design_effect)
        return Dependence(repeats, effect)

    def assessments(self, critical: Floats) -> list[Assessment]:
        reported = self._reported(critical)
        by_attributes = defaultdict[tuple[GroupKey, GroupKey], dict[Subgroup, Bools]](dict)
        for subgroup, when in sorted(reported.items()):
            by_attributes[(*dict(subgroup.segment),), (*dict(subgroup.group),)][subgroup] = when
        finds = [
            self._of_finds(self._rule.for_subgroup(*attributes), alike, critical)
            for attributes, alike in by_attributes.items()
        ]
        has_find = np.any([np.zeros(len(critical), bool), *reported.values()], axis=0)
        return [self._of_the_search(critical, has_find), *finds]

    @cached_property
    def _alerted(self) -> list[Subgroup]:
        """The subgroups of the rule's open alerts, which are judged until those end."""
        subject = self._policy.name, self._rule.name, self._name, "breach"
        keys = (alert.key for alert in self._evaluator.circumstances.open_alerts)
        return [
            Subgroup(key.segment, key.group)
            for key in keys
            if key[:4] == subject
            and self._rule.could_find(dict(key.segment), key.by)
            and {*key.by} <= {*self._by}
        ]

    def _reported(self, critical: Floats) -> dict[Subgroup, Bools]:
        """The subgroups that get a verdict, each with the times at which it does."""
        subgroups, times = self._scan.subgroups, len(critical)
        reported = {subgroup: np.ones(times, bool) for subgroup in self._alerted}
        taken_out = np.zeros(len(self._counts.cells), bool)
        for segment, group in self._alerted:
            taken_out |= subgroups.cells_of(dict(segment + group))
        # Where nothing breaches, a subgroup that is likely past the limit still forbids an `ok`.
        scores, to_watch = self._scan.whole, z_to_watch_in_search(self.tests)
        only_watches = np.asarray((scores.strongest <= critical[:, None]).all(axis=1))
        only_watches &= (scores.past_limit[:, 0] > to_watch[:, None]).any(axis=1)
        bar = np.where(only_watches, to_watch, critical)
        chooser = Chooser(self._scan, bar, may_wait=not self._periods.whole)
        for index, chosen in chooser.choices(taken_out):
            subgroup = subgroups.subgroup(index)
            for neighbour, reports_it in self._neighbours(subgroup, only_watches):
                for time in chosen[reports_it[chosen]].tolist():
                    left = LeftToRule(group=dict(subgroup.group), rule=neighbour.name)
                    self._left_to_rules[time].append(left)
                chosen = chosen[~reports_it[chosen]]
            if len(chosen):
                reported.setdefault(subgroup, np.zeros(times, bool))[chosen] = True
        return reported

    def _neighbours(self, subgroup: Subgroup, only_watches: Bools) -> Iterator[tuple[Rule, Bools]]:
        """The policy's plain rules on a subgroup's figure, each with when it reports that group."""
        by = tuple(name for name, _ in subgroup.group)
        for rule in self._policy.rules:
            if subgroup.segment or by not in rule.groupings or not self._is_neighbour(rule):
                continue
            if rule.name not in self._neighbours_assessed:
                read = tuple(each for each in rule.groupings if {*each} <= {*self._by})
                narrowed = rule.model_copy(update={"by": read})
                self._neighbours_assessed[rule.name] = self._assess(narrowed)
            for assessment in self._neighbours_assessed[rule.name]:
                column = assessment.table.group_index.get((*dict(subgroup.group).values(),))
                if assessment.table.by == by and column is not None:
                    yield rule, _is_reported(assessment, column, self._rule, only_watches)

    def _is_neighbour(self, other: Rule) -> bool:
        rule = self._rule
        return (
            bool(other.limits and other.needs_reference and other.models([self._name]))
            and (other.metric == rule.metric or {other.metric, rule.metric} <= _OF_DECISIONS)
            and other.classes in ((), rule.classes)
            and all(getattr(other, key) == getattr(rule, key) for key in _SAME_FIGURES)
            and {*other.control_for} <= {*rule.attributes}
            and (self._periods.whole or (other.window, other.delay) == (rule.window, rule.delay))
        )

    def _of_finds(
        self, rule: Rule, finds: Mapping[Subgroup, Bools], critical: Floats
    ) -> Assessment:
        """The assessment of some subgroups that have conditions on the same attributes."""
        (assessment,) = self._assess(rule, critical)
        table, absences = assessment.table, []
        shown = np.zeros(table.people[:, 0].shape, bool)
        for (segment, group), when in finds.items():
            index = table.segment_index.get((*dict(segment).values(),))
            column = table.group_index.get((*dict(group).values(),))
            is_there = np.zeros_like(when)
            if index is not None and column is not None:
                is_there = table.by_time(table.people[:, 0, column])[:, index] > 0
                table.by_time(shown)[:, index, column] = when
            why = partial(_why_absent, assessment)
            absences.append(Absence(when & ~is_there, why, dict(segment), dict(group)))
        for judgement in assessment.judgements:
            judgement.comparison.present &= shown
            judgement.status = np.where(shown, judgement.status, UNKNOWN)
        trips = replace(assessment.trips, absences=absences)
        return replace(assessment, trips=trips, searched=self._searched)

    def _of_the_search(self, critical: Floats, has_find: Bools) -> Assessment:
        """The rule's own verdict. Beside a find it is given only if it is `unknown`."""
        keys = {"search": None, "by": (), "control_for": (), "evidence": "observed"}
        (everyone,) = self._assess(self._rule.model_copy(update=keys))
        if everyone.table.segments:
            tripped = [trip for trip in self._doubts(everyone, critical) if trip.where.any()]
            everyone.trips.of_segments.extend(tripped)
            everyone.trips.apply(everyone.judgements)
            is_told = ~has_find | (everyone.statuses[:, 0, 0] == UNKNOWN)
            for judgement in everyone.judgements:
                judgement.comparison.present &= is_told[:, None]
                judgement.assured &= self._scan.whole.are_inside[:, None]
        return replace(everyone, rule=self._rule, searched=self._searched)

    def _doubts(self, everyone: Assessment, critical: Floats) -> Iterator[Trip]:
        scan, times = self._scan, self._evaluator.times
        subject = self._rule, self._name, self._model
        inspection = Inspection(*subject, self._counts, everyone.judgements, times, ())
        yield doubts.too_few_people(scan)
        yield from doubts.of_attributes(self._of_attributes, everyone)
        yield from doubts.lost_in_subgroups(scan, inspection)
        yield from doubts.incomplete_subgroups(scan)
        yield from doubts.assumed_direction(scan, inspection, critical)

    def _searched(self, time: int) -> Searched:
        judged = int(self._scan.whole.at(np.array([time])).judged.sum())
        return Searched(
            by=self._by,
            within=[*self._search.within],
            depth=self._search.depth,
            subgroups=judged,
            too_small=int((self._scan.outcomes[time].total() > 0).sum()) - judged,
            passed_over=[name for name in self._rule.grouped if name not in self._by],
            left_to_rules=self._left_to_rules.get(time, []),
        )


def _is_reported(assessment: Assessment, column: int, search: Rule, only_watches: Bools) -> Bools:
    """By time: whether a plain rule has a group on the same side as a search, and as gravely."""
    is_reported = np.zeros(len(assessment.times), bool)
    for judgement in assessment.judgements:
        is_outside = judgement.status == BREACH
        is_outside |= (judgement.status == WATCH) & only_watches[:, None]
        is_reference = judgement.comparison.reference == column
        for way in ways_to_fail(search, judgement.comparison.metric):
            gap = judgement.difference * way
            is_reported |= is_outside[:, column] & (gap[:, column] > 0)
            # A reference that is behind shows as the breach of those who are ahead of it.
            is_reported |= is_reference & (is_outside & (gap < 0)).any(axis=1)
    return is_reported


def _why_absent(assessment: Assessment, _time: int) -> str:
    return assessment.failure or reasons.no_decisions(assessment.rule)
