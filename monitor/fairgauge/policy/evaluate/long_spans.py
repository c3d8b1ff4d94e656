"""Slow evidence: tests a `watch` over several windows. The method is in docs/method.md.

It comes after the evaluator, and asks only about the groups that the window leaves undecided. While
there are none, no older counts are read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, combinations
from fairgauge.base.times import Period
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.evaluator import Circumstances, assess_once
from fairgauge.policy.evaluate.evidence import clearly_inside, weigh_long_spans
from fairgauge.policy.evaluate.guards.questions import IS_IT_COMPLETE, IS_IT_CURRENT
from fairgauge.policy.evaluate.judgement import WATCH, Judgement, LongBreach
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import (
    has_long_spans,
    long_periods,
    round_up_long_start,
)
from fairgauge.policy.measurement.refusals import MAX_TABLE_COUNTS
from fairgauge.policy.measurement.table import CountTable

# Long spans are tested in tables of about this many counts per period, which bounds the memory.
_COUNTS_AT_ONCE = 500_000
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
        self._older_parts: dict[Period, Assessment] = {}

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
        earliest = self._past.earliest_starts(*subject, assessment.times)
        return self._with_room(_Asked(time, segment, group, earliest[time]))

    def _with_room(self, asked: _Asked) -> _Asked:
        """The groups whose spans can start before the window, with that start on its edge."""
        rule, model = self._assessment.rule, self._measurement.model
        asked = asked._replace(earliest=round_up_long_start(rule, model, asked.earliest))
        return asked.only(asked.earliest < self._assessment.table.periods.starts[asked.time, 0])

    def _test(self, asked: _Asked) -> None:
        """Groups that have the same spans share a table's time, which is called a case here."""
        asked, assessment = self._with_room(asked), self._assessment
        if not len(asked.time):
            return
        rule, model, windows = assessment.rule, self._measurement.model, assessment.table.periods
        examples, case = combinations([asked.time, asked.earliest.astype(int)], len(asked.time))
        windows = windows.of_times(asked.time[examples])
        periods = long_periods(rule, model, windows, asked.earliest[examples])
        counts = self._past.counts(self._rule, assessment.model, periods)
        measurement = self._for_segments(np.unique(asked.segment).tolist())
        size = measurement.table_size(counts, assessment.table.by)
        if size > MAX_TABLE_COUNTS:
            return
        at_once = max(1, _COUNTS_AT_ONCE // max(size, 1))
        for first in range(0, len(examples), at_once):
            batch, in_batch = slice(first, first + at_once), case // at_once == first // at_once
            table = measurement.tabulate(counts, assessment.table.by, periods.of_times(batch))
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
        assessment, window = self._assessment, self._assessment.table
        # The two tables are made from different counts, so their rows and columns differ.
        segment = np.array([table.segment_index.get(key, -1) for key in window.segments])
        column = np.array([table.group_index.get(key, -1) for key in window.groups])
        is_found = (segment[asked.segment] >= 0) & (column[asked.group] >= 0)
        asked, case = asked.only(is_found), case[is_found]
        rows, columns = case * len(table.segments) + segment[asked.segment], column[asked.group]
        window_rows = asked.time * len(window.segments) + asked.segment
        window_row = np.zeros(len(table.people), np.int64)
        window_row[rows] = window_rows
        window_column = dict(zip(columns.tolist(), asked.group.tolist(), strict=True))
        for judgement, undecided in zip(assessment.judgements, self._undecided, strict=True):
            subjects = np.zeros(table.people[:, 0].shape, bool)
            subjects[rows, columns] = undecided[window_rows, asked.group]
            if judgement.critical is None or not subjects.any():
                continue
            dependence = _as_in_the_window(judgement.comparison, window_row, table)
            comparison = Comparison(measurement, table, judgement.comparison.metric, dependence)
            tests = weigh_long_spans(comparison, judgement.critical[window_row], subjects)
            for row, span, group, other, side, z in zip(*(t.tolist() for t in tests), strict=True):
                reference = other if comparison.sides[side].on_reference else None
                breach = LongBreach(comparison, row, span, group, reference, side, z)
                time, index = divmod(window_row.item(breach.row), len(window.segments))
                by_time = self._significant[index, window_column[breach.group]]
                by_time.setdefault(time, []).append((judgement, breach))

    def _is_in_doubt(self, judgement: Judgement, breach: LongBreach) -> bool:
        """Whether a guard trips on the span's days before the window, as it would in a report."""
        table = breach.comparison.table
        older = self._older_part(table, breach)
        if older.failure:
            return True
        segment = older.table.segment_index.get(table.segments[breach.row % len(table.segments)])
        if segment is None or older.trips.segments_tripped[0, segment]:
            return True
        metric = self._assessment.judgements.index(judgement)
        columns = [*_columns_compared(breach, older.table)]
        return any(
            trip.where[segment, columns].any()
            for trip in older.trips.of_groups
            if trip.metric in (None, metric)
        )

    def _older_part(self, table: CountTable, breach: LongBreach) -> Assessment:
        """The assessment of a span's days up to the one in which the window starts."""
        assessment, model = self._assessment, self._measurement.model
        rule, name = self._rule, assessment.model
        window_start = np.array(table.period(breach.row, 0)[0])
        end = int(round_up_long_start(rule, model, window_start))
        period = table.period(breach.row, breach.span)[0], end
        if period not in self._older_parts:
            counts = self._past.counts_for_guards(rule, name, period)
            # Only the guards' trips are read, so the tests are spared.
            observed = rule.model_copy(update={"evidence": "observed"})
            (self._older_parts[period],) = assess_once(
                assessment.policy, observed, name, model, counts, period, _FEED_GUARDS, rule.delay
            )
        return self._older_parts[period]


def _as_in_the_window(window: Comparison, window_row: Ints, table: CountTable) -> Dependence:
    """The dependence of a table of long spans: that of rankings is measured in the window."""
    repeats = np.ones(table.people.shape[:2])
    if window.design_effect is None:
        return Dependence(repeats, None)
    return Dependence(repeats, window.design_effect[window_row, :1] * repeats)


def _columns_compared(breach: LongBreach, other_table: CountTable) -> Iterator[int]:
    """The columns that a test's group and reference have in another table."""
    groups = breach.comparison.table.groups
    keys = [groups[breach.group]]
    if breach.reference is not None:
        keys += groups if breach.reference == len(groups) else [groups[breach.reference]]
    return (other_table.group_index[key] for key in keys if key in other_table.group_index)
