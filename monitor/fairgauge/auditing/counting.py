"""From an audit's plan to the counts of each way of deciding."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fairgauge.auditing.accounting import Accounts, sizes_by_cell
from fairgauge.auditing.cuts import Threshold, find_edge
from fairgauge.auditing.number_checks import check_numbers
from fairgauge.auditing.plan import Plan, Run
from fairgauge.auditing.rankings import rankings_note
from fairgauge.auditing.score_order import ScoreOrder
from fairgauge.auditing.selection import Rows, Selection, select
from fairgauge.auditing.subjects import LatestRows, kept_note, repeats_warning
from fairgauge.auditing.tally import RunReader, Tally
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import MODEL_VERSION, Cell, spell
from fairgauge.config.model import Fields, GroupNames, Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.auc import AUC, is_blurred
from fairgauge.read.tables.survey import gather_values
from fairgauge.read.values import is_nothing
from fairgauge.report.counted import CountedRun, Cut


def count_table(plan: Plan, cut_as: Mapping[str, CountedRun] | None = None) -> Iterator[CountedRun]:
    """`cut_as` has, by name, the runs of another table at whose scores this one's are to be cut."""
    for model, rows in select(plan).items():
        notice = None
        if subject := plan.subject:
            sizes = rows.each(partial(_subject_sizes, subject), subject)
            people, all_rows = np.sum(sizes, axis=0).tolist()
            notice = repeats_warning(subject, people, all_rows)
            if plan.keeps_latest:
                notice = kept_note(subject, plan.order_by, people, all_rows)
                rows = replace(rows, latest=(subject, plan.order_by))
        check_numbers(plan, rows)
        set_aside = rows.set_aside(plan.attributes) if rows.is_partial else None
        for run in plan.runs:
            name = (f"{model} {run.name}" if len(plan.runs) > 1 else model or run.name).strip()
            edge = _edge(run, rows, (cut_as or {}).get(name))
            counted = _count_run(name, rows, run, plan, edge, set_aside)
            counted.notices += [notice] if notice else []
            yield counted


def _subject_sizes(subject: str, rows: Rows) -> tuple[int, int]:
    return LatestRows(rows, subject, None).sizes()


def _edge(run: Run, rows: Selection, other: CountedRun | None) -> Threshold | None:
    if run.cut is None or run.rank:
        return None
    if other is not None and other.definition.threshold is not None:
        return Threshold(other.definition.threshold, "")
    return find_edge(run.cut, rows, run.score or "")


def _count_run(
    name: str,
    rows: Selection,
    run: Run,
    plan: Plan,
    edge: Threshold | None,
    set_aside: tuple[int, Accounts] | None,
) -> CountedRun:
    options = plan.options
    together = options.per if run.cut else None
    threshold = edge.lowest_positive if edge else None if run.rank else options.model.threshold
    model = _model(rows, run, plan).model_copy(update={"threshold": threshold})
    survey = ValueSurvey(model)
    if model.values:
        for piece_survey in rows.each(RunReader(model, run, options).survey_values, together):
            survey.add(piece_survey)
    reader, tally = RunReader(survey.model_to_read_by, run, options), Tally()
    for piece_tally in rows.each(reader.tally, together):
        tally.add(piece_tally)

    names = _group_names(counts := tally.sums["whole"].total(), model)
    in_file, accounts = tally.rows, tally.accounts
    if set_aside:
        in_file = set_aside[0]
        accounts.add(set_aside[1])
    accounts.rename(partial(_renamed_cell, names))
    counts = accounts.with_signs(_renamed(counts, names))
    accounts.note_overflow(counts, model)
    ledger = accounts.ledger(in_file, counts, _compared(plan))
    result = CountedRun(name, counts, survey.model_to_judge_by, ledger)
    result.notices, result.signed = survey.notices, survey.signed
    _describe_cut(result, run, edge, tally, options.per)
    _keep_for_charts(result, tally, names, options.time)
    if run.score and (options.judges_auc or _is_blurred(result.histogram)):
        count = partial(reader.count_in_order, ScoreOrder(rows, run.score))
        in_order = _renamed(sum(rows.each(count, together), Counts()), names)
        result.by_score_order = replace(in_order, signs=counts.signs)
    return result


def _compared(plan: Plan) -> list[str]:
    """The attributes whose groups are set against each other."""
    controls = {control.name for control in plan.options.controls}
    return [name for name in plan.attributes if name not in controls]


def _is_blurred(histogram: Counts | None) -> bool:
    return histogram is not None and bool(is_blurred(histogram.by_group((), AUC.reads)[1]).any())


def _describe_cut(
    result: CountedRun, run: Run, edge: Threshold | None, tally: Tally, per: str | None
) -> None:
    if run.rank and (top := run.rank.top):
        result.cut = Cut("top_k", top)
        result.cut_note = f"Ranks up to {top + run.rank.first - 1:,} are positive."
        if run.cut and per:
            result.cut_note = rankings_note(per, top, tally.rankings, tally.ties)
    if run.rank and not per:
        result.notices.append(
            "Rows of one ranking are not independent. Name its column with --per, and the tests "
            "measure by how much."
        )
    if edge:
        result.cut, result.threshold, result.cut_note = run.cut, edge.score, edge.note


def _keep_for_charts(result: CountedRun, tally: Tally, names: GroupNames, time: str | None) -> None:
    if len((scored_counts := tally.sums["histogram"].total()).scores):
        result.histogram = _renamed(scored_counts, names)
    if len((stepped := _renamed(tally.sums["by_step"].total(), names)).buckets):
        hundredths, stepped.buckets[:] = np.unique(stepped.buckets, return_inverse=True)
        result.steps, result.by_step = (hundredths / 100).tolist(), stepped
    if time:
        result.by_day = _renamed(tally.sums["by_day"].total(), names)
    if tally.untimed:
        result.notices.append(f"Charts over time lack the {tally.untimed:,} rows with no {time}.")


def _values_in(paths: Mapping[str, str], rows: Rows) -> dict[str, set[object]]:
    values = {key: set[object]() for key in paths}
    for raw in rows:
        for key, path in paths.items():
            gather_values(values[key], raw[path])
    return values


def _model(rows: Selection, run: Run, plan: Plan) -> Model:
    """The model that reads a run's columns. How they are coded takes a look at their values."""
    paths = {key: path for key, path in (("label", plan.label), ("decision", run.decision)) if path}
    values: dict[str, set[object]] = {}
    if paths and not plan.options.model.classes:
        found = rows.each(partial(_values_in, paths))
        values = {key: set[object]().union(*(own[key] for own in found)) for key in paths}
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


def _group_names(counts: Counts, model: Model) -> GroupNames:
    """The commonest spellings and values come first, so the order of rows changes nothing."""
    sizes: Counter[tuple[str, str]] = Counter()
    for cell, size in sizes_by_cell(counts).items():
        for pair in cell:
            sizes[pair] += size
    names = GroupNames(model)
    for pair in sorted(sizes, key=lambda pair: (-sizes[pair], pair)):
        if names.find(*pair) is None:
            names.add(*pair)
    return names


def _renamed_cell(names: GroupNames, cell: Cell) -> Cell:
    return tuple((name, names.find(name, value) or value) for name, value in cell)


def _renamed(counts: Counts, names: GroupNames) -> Counts:
    cells = [_renamed_cell(names, cell) for cell in counts.cells]
    return replace(counts, cells=cells) + Counts()  # Adding joins the cells that are now alike.


def as_spelt_in(counts: Counts, other: Counts) -> Counts:
    """With the groups that both have spelt as the other spells them."""
    names = GroupNames(Model())
    for pair in {pair for cell in other.cells for pair in cell}:
        names.add(*pair)
    return _renamed(counts, names)
