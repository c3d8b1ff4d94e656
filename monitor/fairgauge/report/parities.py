"""The table of Aequitas' named parities, which an audit shows only when it is asked for."""

from fairgauge.base.errors import InputError
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.report.audit import PARITIES, PARITY_TITLES, Findings
from fairgauge.report.tables import Badge, DisplayRow, DisplayTable, word_columns

_EXPLANATION = (
    "As Aequitas defines them: plain arithmetic on groups of any size, with no allowance for "
    "chance. They are not among the audit's checks. The share of positives (statistical parity) "
    "fails wherever groups differ in size. False positives and false negatives are types I and II."
)


def parity_table(findings: Findings) -> DisplayTable:
    """Each group's status under each parity that the audit has the figures for."""
    if not findings.has_decisions:
        raise InputError("--parities needs decisions of yes or no")
    names = [name for name, metrics in PARITIES.items() if set(metrics) <= set(findings.metrics)]
    rows = []
    for parity in findings.parities:
        group = name_group(parity["group"])
        if len(findings.runs) > 1:
            group = f"{parity['model']}: {group}"
        rows.append(DisplayRow([group, *(Badge(parity[name]) for name in names)]))
    columns = word_columns("Group", *(PARITY_TITLES[name] for name in names))
    return DisplayTable(columns, rows, "Named parities", _EXPLANATION)
