"""Finds an alert's subject among assessments."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fairgauge.base.arrays import Bools
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.judgement import UNKNOWN, Signal

_GROWN_UP = 20
"""A version with this many times `min_group_size` in decisions should be possible to judge."""


class Place(NamedTuple):
    """The position of a breach alert's group in an assessment."""

    assessment: Assessment
    segment: int
    group: int

    def signal(self, time: int) -> Signal:
        return Signal(self.assessment.signals.item(time, self.segment, self.group))

    def findings(self, time: int, live: bool) -> list[Finding]:
        """The group's finding for each metric. `live` says that the time is the present."""
        verdicts = self.assessment.group_verdicts(time, self.segment, self.group)
        return [finding_of(verdict, live) for verdict in verdicts]


def place_of(key: AlertKey, groupings: Iterable[Assessment]) -> Place | None:
    """The place of an alert's group, if one of these assessments of its rule and model holds it."""
    segment, group = dict(key.segment), dict(key.group)
    for assessment in groupings:
        table = assessment.table
        if (tuple(segment), tuple(group)) == (assessment.rule.each, table.by):
            row = table.segment_index.get(tuple(segment.values()))
            column = table.group_index.get(tuple(group.values()))
            return None if row is None or column is None else Place(assessment, row, column)
    return None


class AssessmentIndex:
    """Assessments by the policy, rule and model that they are of."""

    def __init__(self, assessments: Iterable[Assessment] = ()) -> None:
        self._by_rule_and_model: defaultdict[tuple[str, ...], list[Assessment]] = defaultdict(list)
        for assessment in assessments:
            key = assessment.policy.name, assessment.rule.name, assessment.model
            self._by_rule_and_model[key].append(assessment)

    def groupings(self, key: AlertKey) -> list[Assessment]:
        """The assessment of an alert's grouping, or every one for a rule's `unknown` alert."""
        assessments = self._by_rule_and_model.get(key.rule_and_model, [])
        if key.kind == "unknown" and not key.group:
            return [assessment for assessment in assessments if not assessment.is_of_finds]
        return [assessment for assessment in assessments if assessment.table.by == key.by]


def is_blind(assessment: Assessment, guarded: Bools) -> Bools:
    """Whether, at each time, an assessment judges nobody, is under a guard, or lacks a group."""
    if assessment.table.rollouts and not assessment.failure:
        return _is_blind_to_a_version(assessment, guarded)
    judges_nobody = (assessment.statuses == UNKNOWN).all(axis=(1, 2))
    blind: Bools = judges_nobody | guarded.any(axis=1) | assessment.misses_a_group
    return blind


def _is_blind_to_a_version(assessment: Assessment, guarded: Bools) -> Bools:
    """The same of new versions. A young one is not yet expected to be judged, nor a promoted one
    whose forerunner has all but left the window.
    """
    table, enough = assessment.table, _GROWN_UP * max(1, assessment.rule.min_group_size)
    is_grown = table.by_time(table.people[:, [0, -1], -1].min(axis=1) >= enough)
    judges_nobody = (assessment.statuses == UNKNOWN).all(axis=2)
    blind: Bools = (is_grown & (judges_nobody | guarded)).any(axis=1)
    return blind | (assessment.misses_a_group & is_grown.any(axis=1))
