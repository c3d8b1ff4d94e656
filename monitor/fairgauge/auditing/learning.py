"""The labelled file of `--estimate-labels`, from which an audit learns what its scores mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

from fairgauge.auditing.group_names import as_spelt_in
from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.table_plan import TablePlan, plan_table
from fairgauge.base.errors import InputError, quote
from fairgauge.report.counted import CountedRun, LearningCounts


def plan_labelled_table(data: Any, options: AuditOptions, scratch: IO[bytes]) -> TablePlan:
    """The labelled file is read as the audited one is, with its controls, but for no charts."""
    plan = plan_table(data, options, scratch)
    if options.label:
        plan.table.require(options.label)
    lacks = f"--estimate-labels: {plan.table.path} has no"
    if plan.label is None:
        raise InputError(f"{lacks} labels; name their column with --label")
    if options.definition.classes or any(run.rank or not run.score for run in plan.runs):
        raise InputError(f"{lacks} scores for a yes or a no; name their column with --score")
    return replace(plan, keeps_scores=False, judges_auc=False)


def attach_learning_counts(run: CountedRun, labelled_runs: Sequence[CountedRun]) -> None:
    """Give a run the counts of the same way of deciding in the labelled file."""
    labelled = next((other for other in labelled_runs if other.model == run.model), None)
    if labelled is None:
        raise InputError(f"--estimate-labels: that file has no decisions of {quote(run.model)}")
    run.learning = LearningCounts(as_spelt_in(labelled.counts, run.counts), labelled.ledger)
    run.notices.append(
        f"Error rates are estimates, from what the scores of {run.model} meant in "
        f"{labelled.ledger.counted:,} of the labelled file's {labelled.ledger.in_file:,} rows. "
        "They are wrong if that has changed."
    )
