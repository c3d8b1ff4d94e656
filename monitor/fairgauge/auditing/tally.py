"""Reads some of an audit's rows as the service would, and adds them up."""

from collections import defaultdict

import numpy as np

from fairgauge.auditing.plan import AuditOptions, Run
from fairgauge.auditing.rankings import NO_RANKING, RankedRows, ranking_buckets
from fairgauge.auditing.selection import Rows
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.arrow import to_numpy
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.read.columns import NO_TIME, is_given, read_times
from fairgauge.read.counting import Total, count_batch
from fairgauge.read.faults import Faults, MissingValueError, Reasons, in_rows
from fairgauge.read.parts import PartReader, Parts
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.ahead import side_by_side

_NO_DAY = MissingValueError("no readable time, so the row is not in the chart over time")


class Tally:
    """Those of a table's pieces add up to the table's."""

    def __init__(self, model: Model) -> None:
        self.rows = self.rankings = self.ties = 0
        self.sums: defaultdict[str, Total] = defaultdict(Total)
        """The `whole`, and for charts `by_step`, `by_day` and the `histogram`."""
        self.rejected, self.dropped, self.survey = Reasons(), Reasons(), ValueSurvey(model)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.rankings += other.rankings
        self.ties += other.ties
        for name, own in other.sums.items():
            self.sums[name].add(own.total())
        self.rejected.extend(other.rejected)
        self.dropped.extend(other.dropped)
        self.survey.add(other.survey)


def tally_rows(model: Model, run: Run, options: AuditOptions, labelled: bool, rows: Rows) -> Tally:
    tally, reader = Tally(model), PartReader(run.name, model, configured=False)
    if options.per and run.cut and run.score:
        rows = ranked = RankedRows(rows, options.per, run.score)
        tally.rankings, tally.ties = ranked.sizes(int(run.cut.amount))
    absent = "the rank is missing" if run.rank else "no decision"
    absent = "the score is missing" if run.cut else absent

    def read(raw: RawBatch) -> tuple[Parts, Faults, Ints]:
        (faults := Faults(len(raw))).reject("row", raw.unread)
        buckets = ranking_buckets(raw, options.per) if options.per else np.zeros(len(raw), np.int64)
        faults.reject("per", in_rows(buckets == NO_RANKING, MissingValueError(f"no {options.per}")))
        parts = reader.read(raw, faults)
        faults.reject("decision", in_rows(~is_given(parts["decision"]), MissingValueError(absent)))
        return parts, faults, buckets

    sums = tally.sums
    for raw, (parts, faults, buckets) in side_by_side(read, rows):
        tally.rows, kept = tally.rows + len(raw), faults.kept()
        values = [part for part in parts if part.startswith(("values.", "actuals."))]
        numbers = values + ["score"] * options.judges_scores
        sums["whole"].add(count_batch(parts, kept, buckets, numbers))
        tally.survey.see(parts, kept)
        if run.score and options.keep_scores:
            scored, own = kept & is_given(parts["score"]), to_numpy(parts["score"])
            sums["by_step"].add(count_batch(parts, scored, _steps(own)))
            if labelled and not model.classes:
                sums["histogram"].add(count_batch(parts, scored, np.zeros_like(buckets), ["score"]))
        if options.time:
            times, _ = read_times("time", raw[options.time])
            faults.drop("time", in_rows(times == NO_TIME, _NO_DAY))
            days = times // (DAY * 10**6) * DAY
            sums["by_day"].add(count_batch(parts, kept & (times != NO_TIME), days, values))
        for row, fault in sorted(faults.rejected.items()):
            tally.rejected.add(fault.kind, fault.error, raw.line(row))
        for row in sorted(faults.dropped.keys() - faults.rejected.keys()):
            for fault in faults.dropped[row]:
                tally.dropped.add(fault.kind, fault.error, raw.line(row))
    return tally


def _steps(scores: Floats) -> Ints:
    """The scores in hundredths, rounded down to two digits."""
    scores = scores.clip(-1e15, 1e15)
    unit = 10 ** (np.floor(np.log10(np.maximum(np.abs(scores), 0.5))) - 1)
    return np.asarray(np.rint(np.floor(scores / unit + 1e-9) * unit * 100), np.int64)
