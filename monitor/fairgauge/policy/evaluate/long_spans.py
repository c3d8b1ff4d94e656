"""Slow evidence: tests a `watch` over several windows. The method is in docs/method.md.

It comes after the evaluator, and asks only about the groups that the window leaves undecided. While
there are none, no older counts are read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, combinations
from fairgauge.base.times import Period
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.evaluator import Circumstances, assess_once
from fairgauge.policy.evaluate.evidence import Tests, clearly_inside, is_past, weigh_long_spans
from fairgauge.policy.evaluate.guards.questions import IS_IT_COMPLETE, IS_IT_CURRENT
from fairgauge.policy.evaluate.judgement import WATCH, Judgement, LongBreach
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import has_long_spans, long_periods
from fairgauge.policy.measurement.refusals import MAX_TABLE_COUNTS
from fairgauge.policy.measurement.table import CountTable

# Long spans are tested in tables of about this many counts per period, which bounds the memory.
_COUNTS_AT_ONCE = 500_000
_ABSENT = -1
_FEED_GUARDS = Circumstances(guards=(*IS_IT_COMPLETE, *IS_IT_CURRENT))


class _Asked(NamedTuple):
    """Some groups at some times, as indexes in an assessment."""

    time: Ints
    segment: Ints
    group: Ints
    earliest: Floats
    """No span of that group may start before this."""

    def only(self, kept: Bools) -> "_Asked":
        return _Asked._make(column[kept] for column in self)


_Significant = dict[int, list[tuple[Judgement, LongBreach]]]
"""One group's significant tests by time, the plainest first."""


class LongSpans:
    """The long spans of one assessment. A breach that it confirms becomes that group's verdict."""

    def __init__(self, assessment: Assessment, past: Past) -> None:
        self._assessment, self._past = assessment, past
        self._measurement = assessment.comparisons[0].measurement
        by = assessment.table.by
        self._rule = assessment.rule.model_copy(update={"by": (by,) if by else ()})
        """The rule with only this assessment's grouping."""
        self._undecided = self._undecided_by_metric()
        self._significant: defaultdict[tuple[int, int], _Significant] = defaultdict(dict)
        self._inspections: dict[Period, Assessment] = {}

    def _undecided_by_metric(self) -> list[Bools]:
        """Whether the window is past a limit without a breach or a doubt, by row and column."""
        assessment = self._assessment
        if assessment.failure or not has_long_spans(assessment.rule, self._measurement.model):
            return []
        by_metric = []
        for judgement in assessment.judgements:
            undecided = (judgement.status == WATCH) & ~judgement.tripped
            if judgement.evidence and undecided.any():
                # Beside a lucky reference, a `watch` can be good enough to recover on.
                asked = undecided & ~judgement.evidence.suspect
                undecided &= ~clearly_inside(judgement.comparison, asked)
            by_metric.append(undecided)
        return by_metric if any(undecided.any() for undecided in by_metric) else []

    def test(self, leave_out: Collection[AlertKey] = ()) -> None:
        """Test every undecided group at every time, but for the groups of some alerts."""
        if not self._undecided:
            return
        assessment = self._assessment
        asked = self._asked(np.any(self._undecided, axis=0))
        if not len(asked.time):
            return
        examples, of_key = combinations([asked.segment, asked.group], len(asked.time))
        keys = [assessment.alert_key(asked.segment.item(n), asked.group.item(n)) for n in examples]
        closings = self._past.last_closings(keys)
        closed_at = np.array([closings[key] for key in keys])[of_key]
        is_wanted = np.array([key not in leave_out for key in keys])[of_key]
        self._test(asked._replace(earliest=np.maximum(asked.earliest, closed_at)).only(is_wanted))

    def start_afresh(self, segment: int, group: int, closed_at: float) -> None:
        """Test one group again, since its alert has closed at one of the assessment's times."""
        self._significant.pop((segment, group), None)
        if self._undecided:
            table, undecided = self._assessment.table, np.zeros_like(self._undecided[0])
            rows = slice(segment, None, len(table.segments))
            undecided[rows, group] = np.any([each[rows, group] for each in self._undecided], axis=0)
            asked = self._asked(undecided)
            self._test(asked._replace(earliest=np.maximum(asked.earliest, closed_at)))

    @property
    def suspects(self) -> list[tuple[int, int]]:
        """The segment and group of each that has a significant long span at some time."""
        return [*self._significant]

    def confirm(self, time: int, segment: int, group: int) -> bool:
        """Whether a long span shows a breach, on a feed that the guards have no doubt about."""
        confirmed = False
        for judgement, breach in self._significant.get((segment, group), {}).get(time, ()):
            row = self._assessment.table.row(time, segment)
            is_open = (row, group) not in judgement.long_breaches
            if is_open and not self._is_in_doubt(judgement, breach):
                judgement.add_long_breach(row, group, breach)
                confirmed = True
        return confirmed

    def confirm_all(self) -> None:
        for (segment, group), by_time in self._significant.items():
            for time in by_time:
                self.confirm(time, segment, group)

    def _asked(self, undecided: Bools) -> _Asked:
        """Those of some groups, given by row and column, that have a past before their window."""
        assessment = self._assessment
        time, segment, group = np.nonzero(assessment.table.by_time(undecided))
        subject = assessment.policy, assessment.rule, assessment.model
        earliest = self._past.earliest_starts(*subject, assessment.times)[time]
        has_past = earliest < assessment.table.periods.starts[time, 0]
        return _Asked(time, segment, group, earliest).only(has_past)

    def _test(self, asked: _Asked) -> None:
        """The groups and times that have the same spans share one time of a table: their case."""
        assessment, rule = self._assessment, self._assessment.rule
        window_ends = assessment.table.periods.ends[asked.time, 0]
        spans = long_periods(rule, self._measurement.model, window_ends, asked.earliest)
        is_long = spans.ends[:, 0] - spans.starts[:, 0] > rule.window
        if not is_long.any():
            return
        asked, spans = asked.only(is_long), spans.of_times(np.flatnonzero(is_long))
        examples, case = combinations([spans.starts[:, -1], spans.ends[:, -1]], len(asked.time))
        spans = spans.of_times(examples)
        counts = self._past.counts(self._rule, assessment.model, spans)
        measurement = self._for_segments(np.unique(asked.segment).tolist())
        size = measurement.table_size(counts, assessment.table.by)
        if size > MAX_TABLE_COUNTS:
            return
        at_once = max(1, _COUNTS_AT_ONCE // max(size, 1))
        for first in range(0, len(examples), at_once):
            batch, in_batch = slice(first, first + at_once), case // at_once == first // at_once
            table = measurement.tabulate(counts, assessment.table.by, spans.of_times(batch))
            self._weigh(measurement, table, asked.only(in_batch), case[in_batch] - first)

    def _for_segments(self, segments: Sequence[int]) -> Measurement:
        """The measurement of only some segments. They are judged apart, so their figures stay."""
        rule, table = self._assessment.rule, self._assessment.table
        values = zip(*(table.segments[segment] for segment in segments), strict=True)
        where = {name: (*sorted({*kept}),) for name, kept in zip(rule.each, values, strict=True)}
        narrowed = rule.model_copy(update={"where": rule.where | where})
        return replace(self._measurement, rule=narrowed)

    def _weigh(
        self, measurement: Measurement, table: CountTable, asked: _Asked, case: Ints
    ) -> None:
        """Keep the significant tests of one table. `case` is the table's time for each group."""
        window = self._assessment.table
        # The two tables are made from different counts, so their rows and columns differ.
        segment = _indexes(window.segments, table.segment_index)[asked.segment]
        column = _indexes(window.groups, table.group_index)[asked.group]
        row = case * len(table.segments) + segment
        window_row = asked.time * len(window.segments) + asked.segment
        independent = Dependence(np.ones(table.people.shape[:2]), None)
        for judgement, undecided in zip(self._assessment.judgements, self._undecided, strict=True):
            kept = undecided[window_row, asked.group] & (segment != _ABSENT) & (column != _ABSENT)
            if judgement.critical is None or not kept.any():
                continue
            subjects = np.zeros(table.people[:, 0].shape, bool)
            subjects[row[kept], column[kept]] = True
            comparison = Comparison(measurement, table, judgement.comparison.metric, independent)
            lowest_bar = judgement.critical[window_row[kept]].min()
            tests = weigh_long_spans(comparison, lowest_bar, subjects)
            # A test stands for its group at each of the times that share its case.
            width = len(table.groups) + 1
            test, whom = _matches(tests.row * width + tests.group, (row * width + column)[kept])
            tests = Tests._make(each[test] for each in tests)
            self._keep(judgement, comparison, tests, window_row[kept][whom])

    def _keep(
        self, judgement: Judgement, comparison: Comparison, tests: Tests, window_row: Ints
    ) -> None:
        """Keep the tests that pass their time's bar, and whose pair is past the limit then too."""
        in_window, table = judgement.comparison, self._assessment.table
        assert judgement.critical is not None
        column = np.append(_indexes(comparison.table.groups, table.group_index), len(table.groups))
        group, other = column[tests.group], column[tests.reference]
        z = tests.z / np.sqrt(in_window.dependence(window_row, 0))
        kept = z > judgement.critical[window_row]
        for index, side in enumerate(in_window.sides):
            if side.on_reference:
                kept &= (tests.side != index) | (other != _ABSENT)
            left = np.flatnonzero(kept & (tests.side == index))
            kept[left] = is_past(in_window, side, window_row[left], 0, group[left], other[left])
        for n in np.flatnonzero(kept).tolist():
            row, span, of_group, of_other, side_index = (each.item(n) for each in tests[:-1])
            reference = of_other if in_window.sides[side_index].on_reference else None
            breach = LongBreach(comparison, row, span, of_group, reference, side_index, z.item(n))
            time, segment = divmod(window_row.item(n), len(table.segments))
            self._significant[segment, group.item(n)].setdefault(time, []).append(
                (judgement, breach)
            )

    def _is_in_doubt(self, judgement: Judgement, breach: LongBreach) -> bool:
        """Whether a guard trips on the span, as it would on a report's period."""
        table = breach.comparison.table
        whole = self._inspected(table.period(breach.row, breach.span))
        segment = whole.table.segment_index.get(table.segments[breach.row % len(table.segments)])
        if whole.failure or segment is None or whole.trips.segments_tripped[0, segment]:
            return True
        metric = self._assessment.judgements.index(judgement)
        columns = [*_columns_compared(breach, whole.table)]
        return any(
            trip.where[segment, columns].any()
            for trip in whole.trips.of_groups
            if trip.metric in (None, metric)
        )

    def _inspected(self, span: Period) -> Assessment:
        """The assessment of a span as a whole. Only its guards' trips are read."""
        if span not in self._inspections:
            policy, name = self._assessment.policy, self._assessment.model
            counts = self._past.counts_for_guards(self._rule, name, span)
            untested = self._rule.model_copy(update={"evidence": "observed"})
            model, delay = self._measurement.model, self._rule.delay
            (self._inspections[span],) = assess_once(
                policy, untested, name, model, counts, span, _FEED_GUARDS, delay
            )
        return self._inspections[span]


def _indexes(keys: Sequence[GroupKey], index_of: Mapping[GroupKey, int]) -> Ints:
    """The place of each of one table's segments or groups in another table, or _ABSENT."""
    return np.array([index_of.get(key, _ABSENT) for key in keys], np.int64)


def _matches(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The indexes of every pair of equal items of two arrays, in the order of the first."""
    order = second.argsort()
    low, high = (second.searchsorted(first, side, order) for side in ("left", "right"))
    of_first = np.arange(len(first)).repeat(high - low)
    among_equals = np.arange(len(of_first)) - of_first.searchsorted(of_first)
    return of_first, order[low[of_first] + among_equals]


def _columns_compared(breach: LongBreach, other_table: CountTable) -> Iterator[int]:
    """The columns that a test's group and reference have in another table."""
    groups = breach.comparison.table.groups
    keys = [groups[breach.group]]
    if breach.reference is not None:
        keys += groups if breach.reference == len(groups) else [groups[breach.reference]]
    return (other_table.group_index[key] for key in keys if key in other_table.group_index)
