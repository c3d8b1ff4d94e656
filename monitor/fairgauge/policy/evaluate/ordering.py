"""The one order in which findings are listed, worst first.

It goes by status, then severity, then whether the group is excepted, then how far past the limit
it is as a share of the limit, and last by the group's size. What is no check comes after the rest.
`urgency` places a finding. `VerdictIndex` places verdicts that are still in their arrays, so that
of many thousands only those that are shown have to be built.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import Cell
from fairgauge.config.service import Severity
from fairgauge.policy.evaluate.assessment import Assessment, shown_tests
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.finding import Finding, has_bounds, share_past_limit
from fairgauge.policy.evaluate.judgement import OK, UNKNOWN, Judgement, LongBreach
from fairgauge.policy.evaluate.sides import Side
from fairgauge.policy.evaluate.verdict import (
    STATUSES,
    WORST_FIRST,
    Compared,
    Status,
    Verdict,
    allowed_range,
    compared_under,
)
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.shortfall import shortfall_growth

NO_GROUP = -1
GRAVEST_FIRST: tuple[Severity, ...] = get_args(Severity)[::-1]
_STATUS_RANKS = np.array([WORST_FIRST.index(status) for status in STATUSES])
# Arrays and findings reach a figure by different roundings, which must not decide between equals.
_PLACES = 9


class Urgency(NamedTuple):
    """A finding's place in the order. The least comes first."""

    is_no_check: bool
    status: int
    severity: int
    excepted: bool
    inside_limit: float
    minus_people: float
    """A finding without decisions stands for a whole rule, segment or lost group, and leads."""


def urgency(finding: Finding) -> Urgency:
    """The key by which findings sort."""
    return Urgency(
        not finding.is_check,
        WORST_FIRST.index(finding.status),
        GRAVEST_FIRST.index(finding.severity),
        finding.excepted,
        -round(finding.past_limit, _PLACES),
        -(finding.counts["size"] or math.inf),
    )


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=urgency)


class VerdictIndex:
    """The verdicts of some assessments at their first time, each known by an index.

    The arrays hold one item for each verdict. `assessment`, `metric`, `segment` and `group` are
    indexes, and `status` is an index in STATUSES.
    """

    def __init__(self, assessments: Sequence[Assessment]) -> None:
        self.assessments = assessments
        self._groupless: list[list[Verdict]] = []
        parts: list[Ints] = [np.zeros((5, 0), np.int64)]
        for position, assessment in enumerate(assessments):
            parts += self._entries(position, assessment)
        columns: Ints = np.concatenate(parts, axis=1)
        self.assessment, self.metric, self.segment, self.group, self.status = columns

    def _entries(self, position: int, assessment: Assessment) -> list[Ints]:
        """An assessment's columns.

        A verdict with no group in the table is built at once, and `segment` is its index.
        """
        table = assessment.table
        segments = len(table.segments)
        filled = table.people[:segments, 0, -1] > 0
        judged = filled & table.known_rows[:segments]
        present = assessment.comparisons[0].present[:segments] & judged[:, None]
        segment, group = present.nonzero()
        parts = [
            _columns(position, metric, segment, group, judgement.status[segment, group])
            for metric, judgement in enumerate(assessment.judgements)
        ]
        blank = (filled & ~present.any(axis=1)).nonzero()[0].tolist()
        groupless = assessment.of_segments(0, blank) if blank or not len(segment) else []
        groupless += assessment.of_absent(0)
        self._groupless.append(groupless)
        if groupless:
            metrics = np.array([assessment.metrics.index(verdict.metric) for verdict in groupless])
            parts.append(_columns(position, metrics, np.arange(len(metrics)), NO_GROUP, UNKNOWN))
        return parts

    def __len__(self) -> int:
        return len(self.status)

    def verdict(self, index: int) -> Verdict:
        position, segment, group = self.position(index)
        if group == NO_GROUP:
            return self._groupless[position][segment]
        assessment = self.assessments[position]
        return assessment.verdict(assessment.judgements[self.metric[index]], 0, segment, group)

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
        """How many of some verdicts have each status, whether they are checks or not."""
        counts = np.bincount(_STATUS_RANKS[self.status[indexes]], minlength=len(WORST_FIRST))
        return dict(zip(WORST_FIRST, counts.tolist(), strict=True))

    def count_checks(self, indexes: Ints) -> dict[Status, int]:
        """How many checks among some verdicts have each status."""
        return self.counts(indexes[self.is_check[indexes]])

    def _by_judgement(self) -> Iterator[tuple[Assessment, Judgement, Ints]]:
        """Each judgement, with the indexes of its verdicts that have a group."""
        starts = self.assessment.searchsorted(np.arange(len(self.assessments) + 1))
        for position, assessment in enumerate(self.assessments):
            indexes = np.arange(starts[position], starts[position + 1])
            indexes = indexes[self.group[indexes] != NO_GROUP]
            for metric, judgement in enumerate(assessment.judgements):
                yield assessment, judgement, indexes[self.metric[indexes] == metric]

    @cached_property
    def is_check(self) -> Bools:
        """Whether each verdict is a check, as `Finding.is_check` says."""
        has_limits = np.array([bool(a.rule.limits) for a in self.assessments], bool)
        is_check: Bools = has_limits[self.assessment]
        for assessment, judgement, indexes in self._by_judgement():
            if not has_bounds(assessment.rule.limits):
                reference = judgement.comparison.reference[self.segment[indexes]]
                is_reference = self.group[indexes] == reference
                is_check[indexes[is_reference & (self.status[indexes] == OK)]] = False
        return is_check

    @cached_property
    def is_unsure(self) -> Bools:
        """Whether each verdict is a check that passes, but is not assured."""
        is_unsure: Bools = self.is_check & (self.status == OK)
        for _, judgement, indexes in self._by_judgement():
            is_unsure[indexes] &= ~judgement.assured[self.segment[indexes], self.group[indexes]]
        return is_unsure

    @cached_property
    def is_outside_without_control(self) -> Bools:
        """Whether each verdict is an `ok` with a plain figure outside what its rule allows."""
        is_outside = np.zeros(len(self), bool)
        for _, judgement, of_judgement in self._by_judgement():
            indexes = of_judgement[self.status[of_judgement] == OK]
            row, comparison = self.segment[indexes], judgement.comparison
            place = row, np.zeros_like(row), self.group[indexes], comparison.reference[row]
            pairs = comparison.unadjusted_pairs(*place)
            for side in comparison.sides:
                is_outside[indexes] |= _shares_past(comparison, side, *pairs) > 0
        return is_outside

    @cached_property
    def worst_first(self) -> Ints:
        """The indexes in the order of `urgency`."""
        severities = [GRAVEST_FIRST.index(a.rule.severity) for a in self.assessments]
        excepted, people = np.zeros(len(self), bool), np.zeros(len(self))
        past_limit = np.full(len(self), -np.inf)
        for assessment, judgement, indexes in self._by_judgement():
            segment, group = self.segment[indexes], self.group[indexes]
            if assessment.rule.exceptions:
                places = zip(segment.tolist(), group.tolist(), strict=True)
                excepted[indexes] = [assessment.is_excepted(0, *place) for place in places]
            judged = self.status[indexes] != UNKNOWN
            past_limit[indexes[judged]] = _past_limit(judgement, segment[judged], group[judged])
            people[indexes] = _people(judgement, segment, group)
        for index in np.flatnonzero(self.group == NO_GROUP).tolist():
            people[index] = self.verdict(index).shown.outcomes.total()
        keys = (  # The fields of `Urgency`.
            ~self.is_check,
            _STATUS_RANKS[self.status],
            np.array(severities, np.int64)[self.assessment],
            excepted,
            -past_limit.round(_PLACES),
            -np.where(people > 0, people, np.inf),
        )
        return np.lexsort(keys[::-1])


def _columns(*columns: int | Ints) -> Ints:
    """One array from columns of which some are a single number. The third is always an array."""
    joined = np.empty((len(columns), np.size(columns[2])), np.int64)
    for index, column in enumerate(columns):
        joined[index] = column
    return joined


def _people(judgement: Judgement, row: Ints, group: Ints) -> Ints:
    """Some groups' decisions in the spans that their verdicts show."""
    span = shown_tests(judgement, row, group).span
    people = judgement.comparison.outcomes[row, span, group].total()
    for index, long in _long_breaches(judgement, row, group):
        people[index] = long.comparison.outcomes[long.row, long.span, long.group].total()
    return people


def _long_breaches(
    judgement: Judgement, row: Ints, group: Ints
) -> Iterator[tuple[int, LongBreach]]:
    """The breaches over long spans among some groups, each with its index in them."""
    if judgement.long_breaches:
        for index, place in enumerate(zip(row.tolist(), group.tolist(), strict=True)):
            if long := judgement.long_breaches.get(place):
                yield index, long


def _past_limit(judgement: Judgement, row: Ints, group: Ints) -> Floats:
    """`Finding.past_limit` for some groups that were judged."""
    comparison = judgement.comparison
    shown, past_limit = shown_tests(judgement, row, group), np.full(len(row), -np.inf)
    for index, side in enumerate(comparison.sides):
        on_side = shown.side == index
        place = row[on_side], shown.span[on_side], group[on_side], shown.reference[on_side]
        past_limit[on_side] = _shares_past(comparison, side, *comparison.pairs(*place))
    for index, long in _long_breaches(judgement, row, group):
        other = long.group if long.reference is None else long.reference
        pairs = long.comparison.pairs(*np.array([[long.row], [long.span], [long.group], [other]]))
        past_limit[index] = _shares_past(comparison, comparison.sides[long.side], *pairs).item()
    return past_limit


def _shares_past(comparison: Comparison, side: Side, now: Pair, before: Pair | None) -> Floats:
    """How far some pairs' figures are past the limit that a side belongs to."""
    compared = compared_under(comparison.rule, comparison.metric, side.key)
    allowed = allowed_range(comparison.rule, compared, comparison.metric)
    figures = _figures(side, compared, now, before).tolist()
    return np.array([share_past_limit(figure, compared, allowed) for figure in figures], float)


def _figures(side: Side, compared: Compared, now: Pair, before: Pair | None) -> Floats:
    """The figures that a side's limit is about. A ratio to 0 is infinite, and two zeros give 1."""

    def level(pair: Pair) -> Floats:
        value, reference = (side.scaled(estimate).value for estimate in pair)
        return value - reference if side.on_reference else value

    if compared == "ratio":
        value, reference = now.group.value, now.reference.value
        to_zero = np.where(value == 0, 1, np.inf)
        return np.divide(value, reference, out=to_zero, where=reference != 0)
    if side.of_shortfall and before:
        return shortfall_growth(level(before), level(now))
    return level(now) - level(before) if before else level(now)
