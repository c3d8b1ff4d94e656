"""The labelled file of `--estimate-labels`, from which an audit learns what its scores mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

from fairgauge.auditing.counting import as_spelt_in
from fairgauge.auditing.plan import AuditOptions, Plan, make_plan
from fairgauge.base.errors import InputError, quote
from fairgauge.report.counted import CountedRun


def plan_to_learn(data: Any, options: AuditOptions, scratch: IO[bytes]) -> Plan:
    """For the labelled file of `--estimate-labels`, which is read as the audited one is."""
    options = replace(options, keep_scores=False, judges_auc=False, needs_label=True, controls=())
    plan = make_plan(data, options, scratch, [])
    lacks = f"--estimate-labels: {plan.table.path} has no"
    if plan.label is None:
        raise InputError(f"{lacks} labels; name their column with --label")
    if options.model.classes or any(run.rank or not run.score for run in plan.runs):
        raise InputError(f"{lacks} scores for a yes or a no; name their column with --score")
    return plan


def teach(run: CountedRun, learning: Sequence[CountedRun], notices: list[str]) -> None:
    learnt = next((each for each in learning if each.model == run.model), None)
    if learnt is None:
        raise InputError(f"--estimate-labels: that file has no decisions of {quote(run.model)}")
    run.learning, run.learning_ledger = as_spelt_in(learnt.counts, run.counts), learnt.ledger
    notices.append(
        f"Error rates are estimates, from what the scores of {run.model} meant in "
        f"{learnt.ledger.counted:,} of the labelled file's {learnt.ledger.in_file:,} rows. "
        "They are wrong if that has changed."
    )
