"""Reads a table's rows as the service would, and adds them up."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairgauge.auditing.cuts import find_edge
from fairgauge.auditing.plan import Plan, Run
from fairgauge.auditing.rankings import NO_RANKING, RankedRows, ranking_buckets
from fairgauge.auditing.selection import select
from fairgauge.auditing.subjects import LatestRows
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.base.arrays import Bools, Floats, Ints, combinations
from fairgauge.base.arrow import from_numpy, to_numpy
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import MODEL_VERSION, spell
from fairgauge.base.times import DAY
from fairgauge.config.model import Fields, GroupNames, Model, value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, ValueColumns
from fairgauge.counts.events import actual_part, value_of, value_part
from fairgauge.counts.probabilities import PROBABILITIES, unpack
from fairgauge.read.columns import NO_TIME, is_given, read_times
from fairgauge.read.faults import Faults, MissingValueError, Reasons, in_rows
from fairgauge.read.numbers import read_scores
from fairgauge.read.parts import PartReader, Parts, cells_of
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.ahead import side_by_side
from fairgauge.read.tables.survey import gather_values
from fairgauge.read.values import is_nothing
from fairgauge.report.counted import CountedRun, Cut

MAX_COMBINATIONS = 2_000_000
_NO_DAY = MissingValueError("no readable time, so the row is not in the chart over time")


def count_table(plan: Plan) -> Iterator[CountedRun]:
    for model, selection in select(plan).items():
        rows: Iterable[RawBatch] = selection
        notice = None
        if plan.subject:
            latest = LatestRows(selection, plan.subject, plan.order_by)
            rows, notice = (latest, latest.note) if plan.keeps_latest else (rows, latest.warning)
        for run in plan.runs:
            name = f"{model} {run.name}" if len(plan.runs) > 1 else model or run.name
            counted = _count_run(name.strip(), rows, run, plan)
            counted.notices += [notice] if notice else []
            yield counted


def count_batch(parts: Parts, counted: Bools, buckets: Ints, numbers: Sequence[str] = ()) -> Counts:
    """The counts of some rows of a typed batch, with the sums of the parts in `numbers`."""
    decisions, labels = (to_numpy(parts[name], MISSING) for name in ("decision", "label"))
    if numbers or PROBABILITIES in parts:
        rows = np.flatnonzero(counted)

        def floats(part: str) -> Floats:
            wanted = part in numbers and part in parts
            return to_numpy(parts[part], np.nan)[rows] if wanted else np.full(len(rows), np.nan)

        cells, cell = cells_of(parts, len(counted))
        values = {
            value_number(name): ValueColumns(floats(value_part(name)), floats(actual_part(name)))
            for name in filter(None, map(value_of, numbers))
        }
        whole: dict[str, Any] = {
            "cell": cell,
            "decision": decisions,
            "label": labels,
            "bucket": buckets,
        }
        own = {name: column[rows] for name, column in whole.items()}
        if PROBABILITIES in parts:
            own["probabilities"] = unpack(parts[PROBABILITIES].to_pylist())[rows]
        return Counts.from_columns(cells, **own, score=floats("score"), values=values)
    groups = [to_numpy(part.indices, -1) for part in parts.values() if hasattr(part, "indices")]
    # Rows that are alike are counted as one, which leaves few.
    examples, index = combinations([*groups, decisions, labels, buckets, counted], len(counted))
    examples, sizes = examples[counted[examples]], np.bincount(index)[counted[examples]]
    some = {name: part.take(from_numpy(examples)) for name, part in parts.items()}
    cells, cell = cells_of(some, len(examples))
    decision, label, bucket = (column[examples] for column in (decisions, labels, buckets))
    return Counts.from_columns(
        cells, cell=cell, n=sizes, decision=decision, label=label, bucket=bucket
    )


class _Sum:
    """Adds up many counts. Joining those of like size keeps that quick when cells are many."""

    def __init__(self) -> None:
        self._parts: list[Counts] = []

    def add(self, counts: Counts) -> None:
        while self._parts and len(self._parts[-1].buckets) <= 2 * len(counts.buckets):
            counts = self._parts.pop() + counts
        self._parts.append(counts)
        if len(counts.buckets) > MAX_COMBINATIONS:
            raise InputError(
                f"the attributes have more than {MAX_COMBINATIONS:,} combinations; "
                "audit fewer at once, or give numbers --bins"
            )

    def total(self) -> Counts:
        return sum(reversed(self._parts), Counts())


def _count_run(name: str, rows: Iterable[RawBatch], run: Run, plan: Plan) -> CountedRun:
    options, scores = plan.options, (read_scores(raw[run.score or ""])[0] for raw in rows)
    edge = find_edge(run.cut, scores) if run.cut and not run.rank else None
    ranked = (
        RankedRows(rows, options.per, run.score) if options.per and run.cut and run.score else None
    )
    threshold = edge.lowest_positive if edge else None if run.rank else options.model.threshold
    model = _model(rows, run, plan).model_copy(update={"threshold": threshold})
    reader = PartReader(name, model, configured=False)
    absent = (
        "the score is missing" if run.cut else "the rank is missing" if run.rank else "no decision"
    )

    def read(raw: RawBatch) -> tuple[Parts, Faults, Ints]:
        (faults := Faults(len(raw))).reject("row", raw.unread)
        buckets = ranking_buckets(raw, options.per) if options.per else np.zeros(len(raw), np.int64)
        faults.reject("per", in_rows(buckets == NO_RANKING, MissingValueError(f"no {options.per}")))
        parts = reader.read(raw, faults)
        faults.reject("decision", in_rows(~is_given(parts["decision"]), MissingValueError(absent)))
        return parts, faults, buckets

    size, whole, by_step, by_day, histogram = 0, _Sum(), _Sum(), _Sum(), _Sum()
    rejected, dropped, survey = Reasons(), Reasons(), ValueSurvey(model)
    for raw, (parts, faults, buckets) in side_by_side(read, ranked or rows):
        size, kept = size + len(raw), faults.kept()
        values = [part for part in parts if part.startswith(("values.", "actuals."))]
        whole.add(count_batch(parts, kept, buckets, values + ["score"] * options.judges_scores))
        survey.see(parts, kept)
        if run.score and options.keep_scores:
            scored, own = kept & is_given(parts["score"]), to_numpy(parts["score"])
            by_step.add(count_batch(parts, scored, _steps(own)))
            if plan.label and not model.classes:
                histogram.add(count_batch(parts, scored, np.zeros_like(buckets), ["score"]))
        if options.time:
            times, _ = read_times("time", raw[options.time])
            faults.drop("time", in_rows(times == NO_TIME, _NO_DAY))
            days = times // (DAY * 10**6) * DAY
            by_day.add(count_batch(parts, kept & (times != NO_TIME), days, values))
        for row, fault in sorted(faults.rejected.items()):
            rejected.add(fault.kind, fault.error, raw.line(row))
        for row in sorted(faults.dropped.keys() - faults.rejected.keys()):
            for fault in faults.dropped[row]:
                dropped.add(fault.kind, fault.error, raw.line(row))

    names = _group_names(counts := whole.total(), model)
    result = CountedRun(
        name, size, _renamed(counts, names), survey.model, {**rejected.counts}, {**dropped.counts}
    )
    result.notices, result.signed = survey.notices, survey.signed
    if run.rank and run.rank.top:
        note = (
            ranked.note(run.rank.top) if ranked else f"Ranks up to {run.rank.top:,} are positive."
        )
        result.cut, result.cut_note = Cut("top_k", run.rank.top), note
    if run.rank and not options.per:
        result.notices.append(
            "Rows of one ranking are not independent. Name its column with --per, and the tests "
            "measure by how much."
        )
    if len((scored_counts := histogram.total()).scores):
        result.histogram = _renamed(scored_counts, names)
    if edge:
        result.cut, result.threshold, result.cut_note = run.cut, edge.score, edge.note
    if len((stepped := _renamed(by_step.total(), names)).buckets):
        hundredths, stepped.buckets[:] = np.unique(stepped.buckets, return_inverse=True)
        result.steps, result.by_step = (hundredths / 100).tolist(), stepped
    if options.time:
        result.by_day = _renamed(by_day.total(), names)
    return result


def _model(rows: Iterable[RawBatch], run: Run, plan: Plan) -> Model:
    """The model that reads a run's columns. How they are coded takes a look at their values."""
    paths = {key: path for key, path in (("label", plan.label), ("decision", run.decision)) if path}
    values = {key: set[object]() for key in paths}
    if plan.options.model.classes:
        values.clear()
    for raw in rows if values else ():
        for key, path in paths.items():
            gather_values(values[key], raw[path])
    if run.decision and values:
        coding = plan.options.coding
        has_codes = bool(coding.positive or coding.own["decision"])
        _refuse_scores(run.decision, values["decision"], run.is_uncut_score, has_codes)
    meanings = plan.options.coding.values({key: (paths[key], values[key]) for key in values})
    # No table has a column with an empty name, so such a field is not read.
    columns = dict.fromkeys(("decision", "label", MODEL_VERSION), "") | paths
    return Model.model_construct(
        fields=Fields().model_copy(update={**columns, "score": run.score or ""}),
        attributes=dict(plan.attributes),
        decision_values=meanings.get("decision"),
        label_values=meanings.get("label"),
        favourable=plan.options.model.favourable,
        values=plan.options.model.values,
        classes=plan.options.model.classes,
        rank=run.rank,
    )


def _refuse_scores(column: str, values: set[object], named_score: bool, has_codes: bool) -> None:
    """Scores without a cut are an error, unless they are 0 and 1, or codes that were explained."""
    other = sorted({spell(value) for value in values if not is_nothing(value)} - {"0", "1"})
    numbers = [value for value in other if re.fullmatch(r"-?[\d.,]+(e-?\d+)?%?", value)]
    if has_codes and not named_score and all(n.lstrip("-").isdecimal() for n in numbers):
        return
    if len(numbers) > 2 or (named_score and numbers):
        raise InputError(
            f"column {column} holds scores, such as {quote(numbers[0])}; give it as --score, "
            "and cut it with --threshold (a number or median), --top-k or --top-percent. "
            "If they are codes, say what each is with --positive and --negative"
        )


def _steps(scores: Floats) -> Ints:
    """The scores in hundredths, rounded down to two digits."""
    scores = scores.clip(-1e15, 1e15)
    unit = 10 ** (np.floor(np.log10(np.maximum(np.abs(scores), 0.5))) - 1)
    return np.asarray(np.rint(np.floor(scores / unit + 1e-9) * unit * 100), np.int64)


def _group_names(counts: Counts, model: Model) -> GroupNames:
    """The commonest spellings and values come first, so the order of rows changes nothing."""
    sizes: Counter[tuple[str, str]] = Counter()
    by_cell = np.bincount(counts.outcomes[:, 1], counts.statistics.values.sum(axis=1))
    for cell, size in zip(counts.cells, by_cell.tolist(), strict=False):
        for pair in cell:
            sizes[pair] += size
    names = GroupNames(model)
    for pair in sorted(sizes, key=lambda pair: (-sizes[pair], pair)):
        if names.find(*pair) is None:
            names.add(*pair)
    return names


def _renamed(counts: Counts, names: GroupNames) -> Counts:
    cells = [tuple((a, names.find(a, value) or value) for a, value in c) for c in counts.cells]
    return replace(counts, cells=cells) + Counts()  # Adding joins the cells that are now alike.


def as_spelt_in(counts: Counts, other: Counts) -> Counts:
    """With the groups that both have spelt as the other spells them."""
    names = GroupNames(Model())
    for pair in {pair for cell in other.cells for pair in cell}:
        names.add(*pair)
    return _renamed(counts, names)
