"""Reads some of an audit's rows as the service would, and adds them up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fairgauge.auditing.accounting import Accounts
from fairgauge.auditing.controls import Control
from fairgauge.auditing.fates import Fates
from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.rankings import NO_RANKING, RankedRows, ranking_buckets
from fairgauge.auditing.runs import Run
from fairgauge.auditing.score_order import ScoreOrder
from fairgauge.auditing.selection import Rows
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.auditing.weighting import read_weights, sum_weights
from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.arrow import from_numpy, to_numpy
from fairgauge.base.groups import NOTHING
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.rows import CountedRows
from fairgauge.counts.weights import WeightSums
from fairgauge.read.columns import NO_TIME, is_given, read_times
from fairgauge.read.counting import Total, count_batch, decision_columns
from fairgauge.read.faults import Errors, Faults, MissingValueError, in_rows
from fairgauge.read.missing import without_codes
from fairgauge.read.parts import PartReader, Parts
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.ahead import side_by_side

ColumnReader = Callable[[RawBatch, Faults], pa.Array]
"""Reads a column that is kept for each row, and notes the faults in it."""


class PieceCounts:
    """The counts of one piece of a table, and the account of its other rows. Pieces add up."""

    def __init__(self) -> None:
        self.rows = self.untimed = 0
        self.rankings = self.ties = 0
        """Under `--per`: how many rankings there are, and how many rows ties add to their tops."""
        self.whole = Total()
        self.by_step, self.by_day, self.histogram = Total(), Total(), Total()
        """These three are for charts, and become the same fields of a `CountedRun`."""
        self.accounts = Accounts()
        self.weights = WeightSums()
        self.kept_rows: list[CountedRows] = []

    def add(self, other: "PieceCounts") -> None:
        self.rows += other.rows
        self.untimed += other.untimed
        self.rankings += other.rankings
        self.ties += other.ties
        self.whole.add(other.whole.total())
        self.by_step.add(other.by_step.total())
        self.by_day.add(other.by_day.total())
        self.histogram.add(other.histogram.total())
        self.accounts.add(other.accounts)
        self.weights.add(other.weights)
        self.kept_rows += other.kept_rows


@dataclass(frozen=True)
class _ReadRows:
    """Some rows as they were sent and as they were read."""

    raw: RawBatch
    parts: Parts
    fates: Fates
    buckets: Ints
    times: Ints
    weights: Floats | None
    extra: Mapping[str, pa.Array]

    def kept_rows(self, numbers: Sequence[str]) -> CountedRows:
        """The rows that are counted, once their fates have been entered."""
        kept = self.fates.kept
        cells, columns = decision_columns(self.parts, kept, self.buckets, numbers, self.raw.sizes)
        extra = {name: column.filter(from_numpy(kept)) for name, column in self.extra.items()}
        return CountedRows(cells, columns, extra)

    def counts(self, counted: Bools, buckets: Ints, numbers: Sequence[str] = ()) -> Counts:
        """The counts of some of the rows, with the sums of the parts in `numbers`."""
        return count_batch(self.parts, counted, buckets, numbers, self.raw.sizes)


@dataclass(frozen=True)
class RunReader:
    """The passes over one piece of a table, for one way of deciding."""

    model: Model
    run: Run
    options: AuditOptions
    controls: Sequence[Control]
    keeps_scores: bool
    """Whether scores are summed for the charts."""
    extra: Mapping[str, ColumnReader] = field(default_factory=dict)
    """With any of these, every counted row is kept, together with what they read of it."""

    def survey_values(self, rows: Rows) -> ValueSurvey:
        survey = ValueSurvey(self.model)
        for batch in self._batches(self._ranked(rows)):
            survey.see(batch.raw, batch.parts, batch.fates.kept)
        return survey

    def count(self, rows: Rows) -> PieceCounts:
        piece, rows = PieceCounts(), self._ranked(rows)
        if isinstance(rows, RankedRows) and self.run.cut:
            piece.rankings, piece.ties = rows.sizes(int(self.run.cut.amount))
        for batch in self._batches(rows):
            batch.fates.enter(piece.accounts)
            parts, kept = batch.parts, batch.fates.kept
            piece.rows += int(batch.raw.sizes.sum())
            values = [part for part in parts if part.startswith(("values.", "actuals."))]
            numbers = [*values, "score"] if self.options.judges_scores else values
            piece.whole.add(batch.counts(kept, batch.buckets, numbers))
            if batch.weights is not None:
                piece.weights.add(
                    sum_weights(batch.weights, batch.raw, parts, numbers, batch.fates)
                )
            if self.extra:
                piece.kept_rows.append(batch.kept_rows(numbers))
            if self.run.score and self.keeps_scores:
                self._count_scores(piece, batch)
            if self.options.time:
                days, timed = batch.times // (DAY * 10**6) * DAY, batch.times != NO_TIME
                piece.untimed += int(batch.raw.sizes.sum(where=kept & ~timed))
                piece.by_day.add(batch.counts(kept & timed, days, values))
        return piece

    def _count_scores(self, piece: PieceCounts, batch: _ReadRows) -> None:
        parts = batch.parts
        scored = batch.fates.kept & is_given(parts["score"])
        piece.by_step.add(batch.counts(scored, _steps(to_numpy(parts["score"]))))
        if self.model.fields.label and not self.model.classes:
            one_bucket = np.zeros_like(batch.buckets)
            piece.histogram.add(batch.counts(scored, one_bucket, ["score"]))

    def count_in_order(self, order: ScoreOrder, rows: Rows) -> Counts:
        """The counts again, with each score's place among the others instead of the score."""
        total = Total()
        for batch in self._batches(self._ranked(rows)):
            batch.fates.enter(Accounts())
            scores = order.stand_ins(to_numpy(batch.parts["score"], np.nan))
            parts = batch.parts | {"score": from_numpy(scores, np.isfinite(scores))}
            total.add(
                replace(batch, parts=parts).counts(batch.fates.kept, batch.buckets, ["score"])
            )
        return total.total()

    def _ranked(self, rows: Rows) -> Rows:
        per, run = self.options.per, self.run
        return RankedRows(rows, per, run.score) if per and run.cut and run.score else rows

    def _batches(self, rows: Rows) -> Iterator[_ReadRows]:
        reader = PartReader(self.run.name, self.model, configured=False)
        return (batch for _, batch in side_by_side(lambda raw: self._read(reader, raw), rows))

    def _read(self, reader: PartReader, raw: RawBatch) -> _ReadRows:
        run, options, faults = self.run, self.options, Faults(len(raw))
        faults.reject("row", raw.unread)
        if run.score and not run.cut:  # Where a score decides nothing, NA is no worse than a blank.
            scores = without_codes(raw[run.score], [*NOTHING])
            raw = replace(raw, columns=raw.columns | {run.score: scores})
        weights = read_weights(options.weight, raw, faults) if options.weight else None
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
        extra = {name: read(raw, faults) for name, read in self.extra.items()}
        fates = Fates(raw, parts, faults, self.model, run, self.controls)
        return _ReadRows(raw, parts, fates, buckets, times, weights, extra)

    def _absent(self) -> str:
        """The words for a row that has no decision."""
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
