"""The rows of one model of a funnel: those who reached its stage, with whether they passed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairgauge.auditing.accounting import Reason
from fairgauge.auditing.runs import PASSED_STAGE
from fairgauge.auditing.stage_results import Journeys, Result, Stage, follow, words_in
from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_numpy
from fairgauge.base.errors import InputError, quote
from fairgauge.read.faults import Errors, MissingValueError, in_rows
from fairgauge.read.raw import RawBatch


@dataclass(frozen=True)
class Stretch:
    """Some consecutive stages of a funnel, which are judged as one decision."""

    stages: Sequence[Stage]
    """All of the funnel's."""
    span: range

    def decided(self, raw: RawBatch) -> RawBatch:
        """The rows that entered the stretch, with whether each got through it.

        One that has no result is marked as unreadable, so that it is lost and never a rejection.
        """
        journeys = self._journeys(raw)
        is_through = journeys.passed >= self.span.stop
        decisions = from_numpy(is_through.astype(np.int8))
        unread = self._without_result(raw, journeys) | raw.unread
        is_wanted = ~(self._never_entered(raw, journeys) | self._ended(raw, journeys, Result.CODED))
        raw = replace(raw, columns=raw.columns | {PASSED_STAGE: decisions}, unread=unread)
        return raw.take(np.flatnonzero(is_wanted))

    def remarks(self, raw: RawBatch) -> Iterator[tuple[Reason, RawBatch]]:
        """For the ledger: the rows that are left out, and those that pass without a mark."""
        journeys, first = self._journeys(raw), self.stages[self.span.start].column
        which = first if len(self.span) == 1 else "a stage that they reached"
        flagged = {
            Reason("left_out", f"they did not reach {first}"): self._never_entered(raw, journeys),
            Reason("left_out", f"{which} has one of the codes that are given as missing"): (
                self._ended(raw, journeys, Result.CODED)
            ),
        }
        if len(self.span) == 1:
            words = f"they have no pass in {first} but went on, so they count as passing it"
            went_on = journeys.went_on[:, self.span.start] & _is_readable(raw)
            flagged[Reason("part_left_out", words)] = went_on
        for reason, flags in flagged.items():
            yield reason, raw.take(np.flatnonzero(flags))

    def _journeys(self, raw: RawBatch) -> Journeys:
        results = []
        for stage in self.stages:
            words, codes = words_in(raw, stage.column)
            results.append(stage.results(words)[codes])
        return follow(np.column_stack(results), self.stages)

    def _never_entered(self, raw: RawBatch, journeys: Journeys) -> Bools:
        """A row that cannot be read may have entered."""
        return (journeys.passed < self.span.start) & _is_readable(raw)

    def _ended(self, raw: RawBatch, journeys: Journeys, result: Result) -> Bools:
        is_inside = (journeys.passed >= self.span.start) & (journeys.passed < self.span.stop)
        is_so: Bools = is_inside & (journeys.ending == result) & _is_readable(raw)
        return is_so

    def _without_result(self, raw: RawBatch, journeys: Journeys) -> Errors:
        which = self.stages[self.span.start].column if len(self.span) == 1 else "a stage"
        waiting = MissingValueError(f"they reached {which} and have no result there")
        errors = in_rows(self._ended(raw, journeys, Result.BLANK), waiting)
        is_unreadable = self._ended(raw, journeys, Result.UNREADABLE)
        for index in np.unique(journeys.passed[is_unreadable]).tolist():
            column = self.stages[index].column
            words, codes = words_in(raw, column)
            for row in np.flatnonzero(is_unreadable & (journeys.passed == index)).tolist():
                errors[row] = InputError(
                    f"{column} {quote(words[codes[row]])} is neither a pass nor a failure "
                    "(--positive, --negative or --missing can say what it is)"
                )
        return errors


def _is_readable(raw: RawBatch) -> Bools:
    is_readable = np.ones(len(raw), bool)
    is_readable[[*raw.unread]] = False
    return is_readable


@dataclass(frozen=True)
class StretchRows:
    """The rows that entered a stretch. Each loop over them reads the others again."""

    rows: Iterable[RawBatch]
    stretch: Stretch

    def __iter__(self) -> Iterator[RawBatch]:
        return map(self.stretch.decided, self.rows)
