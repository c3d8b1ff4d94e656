"""An audit in the terminal."""

from typing import Any

from fairgauge.base.groups import is_known
from fairgauge.cli.output import print_table, say
from fairgauge.cli.verdicts import print_gaps, print_verdicts
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.report.audit import Findings
from fairgauge.report.disadvantages import explained_gaps
from fairgauge.report.group_figures import figure_tables
from fairgauge.report.headlines import audit_headline
from fairgauge.report.parities import parity_table
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, number, word_columns

_OUTCOMES = {"tp": "True pos.", "fp": "False pos.", "tn": "True neg.", "fn": "False neg."}


def print_audit(findings: Findings, *, parities: bool) -> None:
    def who(row: dict[str, Any]) -> str:
        return name_group(row["group"])

    def named(row: dict[str, Any]) -> str:
        return f"{row['model']}: {who(row)}" if len(findings.runs) > 1 else who(row)

    def side_by_side(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        order = {name: n for n, name in enumerate(dict.fromkeys(map(who, rows)))}
        return sorted(rows, key=lambda row: order[who(row)])

    named_parities = parity_table(findings) if parities else None
    counts = {"size": "People", "selected": "Selected"} | (_OUTCOMES if findings.labelled else {})
    rows = [
        DisplayRow(
            [named(group), *(f"{group[key]:,}" for key in counts), number(group["selection_rate"])]
        )
        for group in side_by_side(findings.groups)
    ]
    say(f"Audit of {findings.scope}", "")
    explained = explained_gaps(findings.findings)
    print_gaps(findings.disadvantages, findings.differences, explained, findings.advice)
    if findings.has_decisions:
        known = (group for group in findings.groups if is_known(group["group"].values()))
        if any(group.get("recorded", group["size"]) != group["size"] for group in known):
            probable = findings.definition.probable_attribute
            say(f"Counts by {probable} are estimates from probabilities.")
        columns = [*word_columns("Group"), *figure_columns(*counts.values(), "Selection rate")]
        print_table(DisplayTable(columns, rows))
        say()
    for table in figure_tables(findings.groups):
        print_table(table)
        say()
    print_verdicts(findings.findings)
    if named_parities:
        say()
        print_table(named_parities)
    say("", *findings.reading_notes, audit_headline(findings))
