"""Reads some of an audit's rows as the service would, and adds them up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairgauge.auditing.accounting import Accounts
from fairgauge.auditing.fates import Fates
from fairgauge.auditing.plan import AuditOptions, Run
from fairgauge.auditing.rankings import NO_RANKING, RankedRows, ranking_buckets
from fairgauge.auditing.score_order import ScoreOrder
from fairgauge.auditing.selection import Rows
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.arrow import from_numpy, to_numpy
from fairgauge.base.groups import NOTHING
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.read.columns import NO_TIME, is_given, read_times
from fairgauge.read.counting import Total, count_batch
from fairgauge.read.faults import Errors, Faults, MissingValueError, in_rows
from fairgauge.read.missing import without_codes
from fairgauge.read.parts import PartReader, Parts
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.ahead import side_by_side


class Tally:
    """The counts of part of a table, and the account of its other rows. Parts can be added."""

    def __init__(self) -> None:
        self.rows = self.rankings = self.ties = self.untimed = 0
        self.sums: defaultdict[str, Total] = defaultdict(Total)
        """The `whole`, and for charts `by_step`, `by_day` and the `histogram`."""
        self.accounts = Accounts()

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.rankings += other.rankings
        self.ties += other.ties
        self.untimed += other.untimed
        for name, sums in other.sums.items():
            self.sums[name].add(sums.total())
        self.accounts.add(other.accounts)


@dataclass(frozen=True)
class _Batch:
    raw: RawBatch
    parts: Parts
    fates: Fates
    buckets: Ints
    times: Ints


@dataclass(frozen=True)
class RunReader:
    """The passes over one piece of a table, for one way of deciding."""

    model: Model
    run: Run
    options: AuditOptions

    def survey_values(self, rows: Rows) -> ValueSurvey:
        survey = ValueSurvey(self.model)
        for batch in self._batches(self._ranked(rows)):
            survey.see(batch.raw, batch.parts, batch.fates.kept)
        return survey

    def tally(self, rows: Rows) -> Tally:
        tally, run, options = Tally(), self.run, self.options
        if isinstance(rows := self._ranked(rows), RankedRows) and run.cut:
            tally.rankings, tally.ties = rows.sizes(int(run.cut.amount))
        sums = tally.sums
        for batch in self._batches(rows):
            batch.fates.enter(tally.accounts)
            parts, kept = batch.parts, batch.fates.kept
            tally.rows += len(kept)
            values = [part for part in parts if part.startswith(("values.", "actuals."))]
            numbers = [*values, "score"] if options.judges_scores else values
            sums["whole"].add(count_batch(parts, kept, batch.buckets, numbers))
            if run.score and options.keep_scores:
                scored = kept & is_given(parts["score"])
                sums["by_step"].add(count_batch(parts, scored, _steps(to_numpy(parts["score"]))))
                if self.model.fields.label and not self.model.classes:
                    one_bucket = np.zeros_like(batch.buckets)
                    sums["histogram"].add(count_batch(parts, scored, one_bucket, ["score"]))
            if options.time:
                days, timed = batch.times // (DAY * 10**6) * DAY, batch.times != NO_TIME
                tally.untimed += int((kept & ~timed).sum())
                sums["by_day"].add(count_batch(parts, kept & timed, days, values))
        return tally

    def count_in_order(self, order: ScoreOrder, rows: Rows) -> Counts:
        """The counts again, with each score's place among the others instead of the score."""
        total = Total()
        for batch in self._batches(self._ranked(rows)):
            batch.fates.enter(Accounts())
            scores = order.stand_ins(to_numpy(batch.parts["score"], np.nan))
            parts = batch.parts | {"score": from_numpy(scores, np.isfinite(scores))}
            total.add(count_batch(parts, batch.fates.kept, batch.buckets, ["score"]))
        return total.total()

    def _ranked(self, rows: Rows) -> Rows:
        per, run = self.options.per, self.run
        return RankedRows(rows, per, run.score) if per and run.cut and run.score else rows

    def _batches(self, rows: Rows) -> Iterator[_Batch]:
        reader = PartReader(self.run.name, self.model, configured=False)
        return (batch for _, batch in side_by_side(lambda raw: self._read(reader, raw), rows))

    def _read(self, reader: PartReader, raw: RawBatch) -> _Batch:
        run, options, faults = self.run, self.options, Faults(len(raw))
        faults.reject("row", raw.unread)
        if run.score and not run.cut:  # Where a score decides nothing, NA is no worse than a blank.
            scores = without_codes(raw[run.score], [*NOTHING])
            raw = replace(raw, columns=raw.columns | {run.score: scores})
        buckets = ranking_buckets(raw, options.per) if options.per else np.zeros(len(raw), np.int64)
        faults.reject("per", in_rows(buckets == NO_RANKING, MissingValueError(f"no {options.per}")))
        parts = reader.read(raw, faults)
        decisions = to_numpy(parts["decision"], MISSING)
        absent = MissingValueError(self._absent())
        faults.reject("decision", in_rows(decisions == MISSING, absent))
        if not run.rank and (run.decision or run.cut):  # A value keeps the rest of such a row.
            faults.drop("decision", in_rows(decisions == UNDECIDED, absent))
        if options.judges_scores and run.score and not run.cut:
            no_score = MissingValueError(f"{run.score} is missing")
            unscored = in_rows(~is_given(parts["score"]), no_score)
            faults.drop("score", _without_reason(unscored, "score", faults))
        times, errors = read_times("time", raw[options.time or ""])
        faults.drop("time", errors)
        fates = Fates(raw, parts, faults, self.model, run, options.controls)
        return _Batch(raw, parts, fates, buckets, times)

    def _absent(self) -> str:
        if self.run.cut:
            return "the score is missing"
        return "the rank is missing" if self.run.rank else "no decision"


def _without_reason(errors: Errors, part: str, faults: Faults) -> Errors:
    """The errors of the rows that have not lost this part for another reason."""
    return {
        row: error
        for row, error in errors.items()
        if all(fault.field != part for fault in faults.dropped.get(row, ()))
    }


def _steps(scores: Floats) -> Ints:
    """The scores in hundredths, rounded down to two digits."""
    scores = scores.clip(-1e15, 1e15)
    unit = 10 ** (np.floor(np.log10(np.maximum(np.abs(scores), 0.5))) - 1)
    return np.asarray(np.rint(np.floor(scores / unit + 1e-9) * unit * 100), np.int64)
