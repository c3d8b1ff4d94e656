"""An audit's third step, which counts each way of deciding as the plan says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fairgauge.auditing.controls import refuse_continuous_controls, refuse_continuous_segments
from fairgauge.auditing.cuts import Threshold, find_threshold
from fairgauge.auditing.group_names import group_names, renamed, renamed_cell
from fairgauge.auditing.kept_rows import RowKeeper
from fairgauge.auditing.learning import attach_learning_counts
from fairgauge.auditing.number_checks import check_numbers
from fairgauge.auditing.pairing import PairIds, refuse_unpaired
from fairgauge.auditing.plan import AuditPlan
from fairgauge.auditing.rankings import rankings_note
from fairgauge.auditing.recorded_groups import check_recorded_groups
from fairgauge.auditing.run_model import model_of_run
from fairgauge.auditing.run_reader import PieceCounts, RunReader
from fairgauge.auditing.runs import Run
from fairgauge.auditing.score_order import ScoreOrder
from fairgauge.auditing.selection import Rows, Selection, SetAside, select
from fairgauge.auditing.stage_rows import Stretch
from fairgauge.auditing.stage_survey import Paths, count_paths, reading_notices, settle_stages
from fairgauge.auditing.subjects import LatestRows, kept_note, repeats_warning
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.auditing.terms import Terms
from fairgauge.auditing.unused_options import refuse_unused_codings
from fairgauge.auditing.value_survey import ValueSurvey
from fairgauge.auditing.weighting import refuse_weightless_groups, weight_notice
from fairgauge.base.errors import InputError
from fairgauge.config.model import GroupNames
from fairgauge.counts.counts import Counts
from fairgauge.counts.rows import CountedRows
from fairgauge.counts.weights import WeightedCounts, WeightSums
from fairgauge.measure.auc import AUC, is_blurred
from fairgauge.policy.measurement.matched_pairs import InPairs
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.report.counted import CountedRun, Cut


def count_audit(plan: AuditPlan) -> list[CountedRun]:
    """Count every run, and refuse what only the counts show to be doubtful."""
    options, runs = plan.options, [*_count_table(plan.audited, {})]
    _refuse_if_empty(runs, plan.audited)
    labelled_runs: list[CountedRun] = []
    if plan.labelled:
        labelled_runs += _count_table(plan.labelled, cut_as={run.model: run for run in runs})
    refuse_unused_codings(options.coding, [*runs, *labelled_runs])
    for run in runs:
        if plan.labelled:
            attach_learning_counts(run, labelled_runs)
        if isinstance(run.by_rows, InPairs):
            refuse_unpaired(run.by_rows.rows, plan.groupings)
        refuse_weightless_groups(run, plan.groupings)
        refuse_continuous_controls(run, options.control_for, plan.groupings)
        refuse_continuous_segments(run, options.within, plan.groupings)
        for rule in options.policy_rules:
            refuse_continuous_controls(run, rule.control_for, rule.groupings)
        is_chosen = options.recorded_groups is not None or not options.probability
        run.notices += check_recorded_groups(run, is_chosen)
    if options.model_name is not None and len(runs) == 1:
        runs[0].model = options.model_name
    elif options.model_name is not None and not (options.rules or options.config):
        raise InputError("--model has no effect on several models without --rules or --config")
    return runs


def _refuse_if_empty(runs: Sequence[CountedRun], plan: TablePlan) -> None:
    if any(len(run.counts.buckets) for run in runs):
        return
    ledgers = [run.ledger for run in runs]
    whys = [
        f"every row was rejected: {why}"
        for ledger in ledgers
        for why in ledger.by_reason("rejected")
    ]
    whys += [
        f"every row was left out: {why}"
        for ledger in ledgers
        for why in ledger.by_reason("left_out")
    ]
    raise InputError(f"{plan.table.path}: {whys[0] if whys else 'there are no rows'}")


def _count_table(plan: TablePlan, cut_as: Mapping[str, CountedRun]) -> Iterator[CountedRun]:
    """`cut_as` has, by name, the runs of another table at whose scores this one's are to be cut."""
    for model, selected in select(plan).items():
        rows, notice = _by_subject(selected, plan)
        keeper = _row_keeper(plan, rows)
        check_numbers(plan, rows)
        if plan.options.stage:
            yield from _count_funnel(rows, plan, [notice] if notice else [])
            continue
        set_aside = rows.set_aside(plan.attributes) if rows.is_partial else None
        for run in plan.runs:
            name = f"{model} {run.name}".strip() if len(plan.runs) > 1 else model or run.name
            threshold = _threshold(run, rows, cut_as.get(name))
            counted = _count_run(replace(run, name=name), rows, plan, threshold, set_aside, keeper)
            if notice:
                counted.notices.append(notice)
            yield counted


def _row_keeper(plan: TablePlan, rows: Selection) -> RowKeeper | None:
    if plan.options.pair:
        return PairIds(plan.options.pair, rows)
    return Terms(plan, rows) if plan.options.adjust_for else None


def _count_funnel(rows: Selection, plan: TablePlan, notices: list[str]) -> Iterator[CountedRun]:
    """Count each of a funnel's runs among the rows that reached it."""
    paths = sum(rows.each(partial(count_paths, plan.options.stage)), Paths())
    stages = settle_stages(paths, plan.options)
    for run in plan.runs:
        assert run.stages is not None
        reached = replace(rows, stretch=Stretch(stages, run.stages))
        counted = _count_run(run, reached, plan, None, reached.set_aside(plan.attributes))
        counted.notices += [*notices, *reading_notices(stages)]
        yield counted


def _by_subject(rows: Selection, plan: TablePlan) -> tuple[Selection, str | None]:
    """The rows to count, and any notice on the people who are among them more than once."""
    if not (subject := plan.subject) or plan.options.pair:
        return rows, None
    sizes = rows.each(partial(_subject_sizes, subject), subject)
    people, all_rows = np.sum(sizes, axis=0).tolist()
    if not plan.keeps_latest:
        return rows, repeats_warning(subject, people, all_rows)
    note = kept_note(subject, plan.order_by, people, all_rows)
    return rows.only_latest(subject, plan.order_by), note


def _subject_sizes(subject: str, rows: Rows) -> tuple[int, int]:
    return LatestRows(rows, subject, None).sizes()


def _threshold(run: Run, rows: Selection, cut_as: CountedRun | None) -> Threshold | None:
    if run.cut is None or run.rank:
        return None
    if cut_as is not None and cut_as.definition.threshold is not None:
        return Threshold(cut_as.definition.threshold, "")
    return find_threshold(run.cut, rows, run.score or "")


def _count_run(
    run: Run,
    rows: Selection,
    plan: TablePlan,
    threshold: Threshold | None,
    set_aside: SetAside | None,
    keeper: RowKeeper | None = None,
) -> CountedRun:
    model = model_of_run(run, rows, plan, threshold)
    reader = RunReader(model, run, plan.options, plan.controls, plan.keeps_scores)
    together = plan.options.per if run.cut else None
    survey = ValueSurvey(model)
    if model.values:
        for piece_survey in rows.each(reader.survey_values, together):
            survey.add(piece_survey)
    reader, total = replace(reader, model=survey.model_to_read_by), PieceCounts()
    if keeper:
        reader = replace(reader, extra=keeper.readers)
    for piece in rows.each(reader.count, together):
        total.add(piece)

    as_read, in_file, accounts = total.whole.total(), total.rows, total.accounts
    if set_aside:
        in_file = set_aside.rows_in_file
        accounts.add(set_aside.accounts)
    names = group_names(as_read, model)
    accounts.rename(partial(renamed_cell, names))
    counts = accounts.with_losses(renamed(as_read, names))
    by_rows, row_notices = None, list[str]()
    if keeper and any(map(len, total.kept_rows)):
        kept = CountedRows.joined(total.kept_rows, partial(renamed_cell, names))
        by_rows, row_notices = keeper.compare(kept, accounts)
    accounts.note_overflow(counts, model)
    ledger = accounts.ledger(in_file, counts, _compared_attributes(plan))

    counted = CountedRun(run.name, counts, survey.model_to_judge_by, ledger)
    counted.notices, counted.signed = [*survey.notices, *row_notices], survey.signed
    counted.by_rows = by_rows
    if plan.options.weight:
        _attach_weights(counted, plan.options.weight, total.weights, names)
    _describe_cut(counted, run, threshold, total, plan.options.per)
    _keep_for_charts(counted, total, names, plan.options.time)
    if run.score and (plan.judges_auc or _has_blurred_scores(counted)):
        count = partial(reader.count_in_order, ScoreOrder(rows, run.score))
        in_order = renamed(sum(rows.each(count, together), Counts()), names)
        counted.by_score_order = accounts.with_losses(in_order)
    return counted


def _attach_weights(run: CountedRun, column: str, as_read: WeightSums, names: GroupNames) -> None:
    sums = WeightSums()
    sums.add(as_read, partial(renamed_cell, names))
    run.counts = WeightedCounts.of(run.counts, column, sums)
    run.notices.append(weight_notice(column))


def _compared_attributes(plan: TablePlan) -> list[str]:
    controls = {control.name for control in plan.controls}
    return [name for name in plan.attributes if name not in controls]


def _has_blurred_scores(run: CountedRun) -> bool:
    """Whether the fixed bins of the histogram hide too much of the scores' order for an AUC."""
    if run.histogram is None:
        return False
    everyone = Measurement.without_rule(run.definition).figures(run.histogram, ())
    return bool(is_blurred(everyone.statistics(AUC.reads)).any())


def _describe_cut(
    counted: CountedRun, run: Run, threshold: Threshold | None, total: PieceCounts, per: str | None
) -> None:
    if run.rank and (top := run.rank.top):
        counted.cut = Cut("top_k", top)
        counted.cut_note = f"Ranks up to {top + run.rank.first - 1:,} are positive."
        if run.cut and per:
            counted.cut_note = rankings_note(per, top, total.rankings, total.ties)
    if run.rank and not per:
        counted.notices.append(
            "Rows of one ranking are not independent. Name its column with --per, and the tests "
            "measure by how much."
        )
    if threshold:
        counted.cut, counted.threshold, counted.cut_note = run.cut, threshold.score, threshold.note


def _keep_for_charts(
    counted: CountedRun, total: PieceCounts, names: GroupNames, time: str | None
) -> None:
    histogram, by_step = total.histogram.total(), renamed(total.by_step.total(), names)
    if len(histogram.scores):
        counted.histogram = renamed(histogram, names)
    if len(by_step.buckets):
        hundredths, by_step.buckets[:] = np.unique(by_step.buckets, return_inverse=True)
        counted.steps, counted.by_step = (hundredths / 100).tolist(), by_step
    if time and not counted.weight:
        counted.by_day = renamed(total.by_day.total(), names)
    if total.untimed and counted.by_day:
        counted.notices.append(f"Charts over time lack the {total.untimed:,} rows with no {time}.")
