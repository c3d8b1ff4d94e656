"""An audit in the terminal."""

from typing import Any

from fairgauge.base.groups import is_known
from fairgauge.cli.output import print_table, say
from fairgauge.cli.verdicts import print_gaps, print_verdicts
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.report.audit import AuditReport
from fairgauge.report.disadvantages import explained_gaps
from fairgauge.report.group_figures import figure_tables
from fairgauge.report.headlines import audit_headline
from fairgauge.report.parities import parity_table
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, number, word_columns

_OUTCOMES = {"tp": "True pos.", "fp": "False pos.", "tn": "True neg.", "fn": "False neg."}


def print_audit(report: AuditReport, *, parities: bool) -> None:
    def who(row: dict[str, Any]) -> str:
        return name_group(row["group"])

    def named(row: dict[str, Any]) -> str:
        return f"{row['model']}: {who(row)}" if len(report.runs) > 1 else who(row)

    def side_by_side(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        order = {name: n for n, name in enumerate(dict.fromkeys(map(who, rows)))}
        return sorted(rows, key=lambda row: order[who(row)])

    named_parities = parity_table(report.parities, report.metrics) if parities else None
    counts = {"size": "People", "selected": "Selected"} | (_OUTCOMES if report.labelled else {})
    rows = [
        DisplayRow(
            [named(group), *(f"{group[key]:,}" for key in counts), number(group["selection_rate"])]
        )
        for group in side_by_side(report.groups)
    ]
    say(f"Audit of {report.scope}", "")
    for outcome in report.gate_outcomes:
        say(outcome.summary, "")
    explained = explained_gaps(report.findings)
    print_gaps(report.disadvantages, report.differences, explained, report.advice)
    if report.has_decisions:
        known = (group for group in report.groups if is_known(group["group"].values()))
        if any(group.get("recorded", group["size"]) != group["size"] for group in known):
            probable = report.definition.probable_attribute
            say(f"Counts by {probable} are estimates from probabilities.")
        columns = [*word_columns("Group"), *figure_columns(*counts.values(), "Selection rate")]
        print_table(DisplayTable(columns, rows))
        say()
    for table in figure_tables(report.groups):
        print_table(table)
        say()
    print_verdicts(report.findings)
    if named_parities:
        say()
        print_table(named_parities)
    say("", *report.reading_notes, audit_headline(report))
