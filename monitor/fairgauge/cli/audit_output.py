"""An audit in the terminal."""

from fairgauge.cli.output import print_table, say
from fairgauge.cli.verdicts import print_gaps, print_verdicts
from fairgauge.report.audit import AuditReport
from fairgauge.report.disadvantages import (
    breaches_against_nobody,
    explained_gaps,
    has_several_models,
)
from fairgauge.report.group_figures import group_tables
from fairgauge.report.headlines import audit_headline
from fairgauge.report.parities import parity_table


def print_audit(report: AuditReport, *, parities: bool) -> None:
    """Print whom the gaps are against, the tables, and last the headline, which stays in view."""
    # This can be refused, so it is made before anything is printed.
    named_parities = parity_table(report.parities, report.metrics) if parities else None
    say(f"Audit of {report.scope}", "")
    for outcome in report.gate_outcomes:
        say(outcome.summary, "")
    if report.funnel:
        say(*report.funnel.sentences, "")
        for table in report.funnel.tables():
            print_table(table)
            say()
    print_gaps(
        report.disadvantages,
        [*breaches_against_nobody(report.findings), *report.differences],
        explained_gaps(report.findings),
        report.advice,
        names_models=has_several_models(report.findings),
    )
    for table in group_tables(report.groups, report.findings, as_counts=True):
        print_table(table)
        say()
    print_verdicts(report.findings)
    if named_parities:
        say()
        print_table(named_parities)
    say("", *report.reading_notes, audit_headline(report))
