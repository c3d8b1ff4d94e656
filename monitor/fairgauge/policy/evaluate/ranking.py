"""Counts and orders verdicts as arrays, so that only those that are shown have to be built."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.groups import Cell
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.judgement import UNKNOWN, Judgement
from fairgauge.policy.evaluate.verdict import STATUSES, WORST_FIRST, Status, Verdict

NO_GROUP = -1
_RANK = np.array([WORST_FIRST.index(status) for status in STATUSES])


class Ranking:
    """The verdicts of some assessments at their first time, each known by an index.

    The arrays hold one item for each verdict. `assessment`, `metric`, `segment` and `group` are
    indexes, and `status` is an index in STATUSES.
    """

    def __init__(self, assessments: Sequence[Assessment]) -> None:
        self.assessments = assessments
        self._groupless: list[list[Verdict]] = []
        parts = [part for n, each in enumerate(assessments) for part in self._entries(n, each)]
        columns: Ints = np.concatenate([np.zeros((5, 0), np.int64), *parts], axis=1)
        self.assessment, self.metric, self.segment, self.group, self.status = columns

    def _entries(self, index: int, assessment: Assessment) -> list[Ints]:
        """A verdict with no group in the table is built at once. `segment` is its index."""
        table = assessment.table
        count = len(table.segments)
        filled = table.people[:count, 0, -1] > 0
        judged = filled & table.known_rows[:count]
        present = assessment.comparisons[0].present[:count] & judged[:, None]
        segment, group = present.nonzero()
        parts = [
            _columns(index, metric, segment, group, judgement.status[segment, group])
            for metric, judgement in enumerate(assessment.judgements)
        ]
        blank = (filled & ~present.any(axis=1)).nonzero()[0].tolist()
        groupless = assessment.of_segments(0, blank) if blank or not len(segment) else []
        groupless += assessment.of_absent(0)
        self._groupless.append(groupless)
        if groupless:
            of = np.array([assessment.metrics.index(each.metric) for each in groupless])
            parts.append(_columns(index, of, np.arange(len(of)), NO_GROUP, UNKNOWN))
        return parts

    def __len__(self) -> int:
        return len(self.status)

    def verdict(self, index: int) -> Verdict:
        assessment, segment, group = self.position(index)
        if group == NO_GROUP:
            return self._groupless[assessment][segment]
        own = self.assessments[assessment]
        return own.verdict(own.judgements[self.metric[index]], 0, segment, group)

    def position(self, index: int) -> tuple[int, int, int]:
        """A verdict's assessment, segment and group."""
        return self.assessment.item(index), self.segment.item(index), self.group.item(index)

    def subjects(self, indexes: Ints) -> Iterator[tuple[Cell, Cell]]:
        """The segments and groups of verdicts that have one, as an alert's key holds them."""
        for position, segment, group in map(self.position, indexes.tolist()):
            assessment = self.assessments[position]
            table = assessment.table
            yield (
                tuple(zip(assessment.rule.each, table.segments[segment], strict=True)),
                tuple(zip(table.by, table.groups[group], strict=True)),
            )

    def counts(self, indexes: Ints) -> dict[Status, int]:
        """How many of these verdicts have each status."""
        counts = np.bincount(_RANK[self.status[indexes]], minlength=len(WORST_FIRST))
        return dict(zip(WORST_FIRST, counts.tolist(), strict=True))

    @cached_property
    def worst_first(self) -> Ints:
        """The indexes by status, then by how far past the limit, then by the group's size."""
        distance, people = np.zeros(len(self)), np.full(len(self), np.inf)
        for position, assessment in enumerate(self.assessments):
            own = (self.assessment == position) & (self.group != NO_GROUP)
            people[own] = assessment.table.people[self.segment[own], 0, self.group[own]]
            for metric, judgement in enumerate(assessment.judgements):
                judged = own & (self.metric == metric) & (self.status != UNKNOWN)
                distance[judged] = _distance(judgement, self.segment[judged], self.group[judged])
        return np.lexsort((-people, -distance, _RANK[self.status]))


def _columns(*columns: int | Ints) -> Ints:
    joined = np.empty((len(columns), np.size(columns[2])), np.int64)
    for index, column in enumerate(columns):
        joined[index] = column
    return joined


def _distance(judgement: Judgement, row: Ints, group: Ints) -> Floats:
    """How far the whole window's figures lie past the rule's limits; negative inside them."""
    comparison = judgement.comparison
    pairs = comparison.window_pairs(row, group)
    furthest = np.full(len(row), -np.inf)
    for side in comparison.sides:
        terms = [float(weight) * estimate.value for weight, estimate in side.terms(*pairs)]
        past = np.sum(terms, axis=0) - float(side.bound)
        if side.key == "min_ratio":
            # Of two rates, 0.01 against 0.1 is further from a ratio's limit than 0.5 against 0.9.
            past /= np.maximum(-np.min(terms, axis=0), 1e-9)
        furthest = np.fmax(furthest, past)
    return furthest
