"""The page of Local Law 144's tables, for an audit or for a period of the store."""

from dataclasses import replace

from fairgauge.base.errors import InputError
from fairgauge.policy.evaluate.wording import capitalized, format_moment
from fairgauge.report.audit import AuditReport
from fairgauge.report.ll144 import excluded_share, impact_tables, sex_and_race
from fairgauge.report.ll144_omissions import period_omissions, rejected_in_words
from fairgauge.report.pages import render
from fairgauge.report.period import PeriodReport


def audit_ll144_page(report: AuditReport, now: float) -> str:
    if report.runs[0].weight:
        raise InputError("Local Law 144's tables count people, so they do not go with --weight")
    if any(finding.adjust_for for finding in report.findings):
        raise InputError(
            "Local Law 144's tables are of all rows and adjust for nothing, so they do not go "
            "with --adjust-for"
        )
    attributes = [*dict.fromkeys(name for by in report.groupings for name in by)]
    share = excluded_share(report.band.min_group_share, report.policies, None)
    models = [
        impact_tables(
            run.model,
            run.definition,
            run.counts,
            attributes,
            share,
            is_scored=run.cut is not None and run.cut.kind == "median",
        )
        for run in report.runs
    ]
    return render(
        "ll144.html",
        source=report.scope,
        now=now,
        omissions=[f"{capitalized(clause)}." for clause in report.omissions],
        notes=report.notes_on_rows,
        models=models,
    )


def period_ll144_page(report: PeriodReport, min_group_share: float | None) -> str:
    """A model that the tables cannot be made for gets a note, unless that leaves none."""
    policies = [stage.file.policy for stage in report.stages]
    models, refusals = [], {}
    for name, model in report.models.items():
        share = excluded_share(min_group_share, policies, name)
        counts = report.in_period(name)
        try:
            tables = impact_tables(name, model, counts, [*model.attributes], share)
        except InputError as error:
            refusals[name] = str(error)
            continue
        omissions = period_omissions(report, name, sex_and_race([*model.attributes]))
        models.append(replace(tables, warnings=[*omissions, *tables.warnings]))
    if refusals and not models:
        raise InputError("\n".join(f"model {name}: {why}" for name, why in refusals.items()))
    notes = [f"Model {name} has no tables. {capitalized(why)}." for name, why in refusals.items()]
    notes += rejected_in_words(report)
    source = "decisions from {} up to {}".format(*map(format_moment, report.period))
    return render(
        "ll144.html", source=source, now=report.made_at, omissions=[], notes=notes, models=models
    )
