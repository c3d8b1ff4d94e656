"""Aequitas' named parities. People are shown their table only when they ask for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.groups import Cell
from fairgauge.policy.evaluate.finding import Finding, Group
from fairgauge.policy.evaluate.verdict import STATUSES, Status
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.report.band import UNSUPERVISED
from fairgauge.report.tables import Badge, DisplayRow, DisplayTable, word_columns


class _Parity(NamedTuple):
    """A column's title, and the rates that must all be within the band."""

    title: str
    rates: tuple[str, ...]


_PARITIES = {
    "statistical": _Parity("Share of positives", ("ppr",)),
    "impact": _Parity("Selection rate", ("selection_rate",)),
    "type_1": _Parity("False positives", ("fdr", "fpr")),
    "type_2": _Parity("False negatives", ("for", "fnr")),
    "equalized_odds": _Parity("Equalized odds", ("tpr", "fpr")),
    "supervised": _Parity("All errors", ("fdr", "fpr", "for", "fnr")),
    "unsupervised": _Parity("All selection", UNSUPERVISED),
}
_EXPLANATION = (
    "As Aequitas defines them: plain arithmetic on groups of any size, with no allowance for "
    "chance. They are not among the audit's checks. The share of positives (statistical parity) "
    "fails wherever groups differ in size. False positives and false negatives are types I and II."
)


class GroupParities(NamedTuple):
    """One group's status under each parity."""

    model: str
    group: Group
    statuses: Mapping[str, Status]
    weight: str | None = None

    def as_json(self) -> dict[str, object]:
        record = {"model": self.model, "by": [*self.group], "group": self.group, **self.statuses}
        return record | ({"weight": self.weight} if self.weight else {})


def group_parities(plain: Iterable[Finding]) -> list[GroupParities]:
    """Each group's parities: the worst of their rates' findings under the plain band."""
    by_group = defaultdict[tuple[str, Cell], dict[str, Status]](dict)
    weight = None
    for finding in plain:
        weight = finding.weight
        if finding.group:
            by_group[finding.model, tuple(finding.group.items())][finding.metric] = finding.status
    parities = []
    for (model, group), by_rate in by_group.items():
        statuses = {
            name: max((by_rate.get(rate, "unknown") for rate in parity.rates), key=STATUSES.index)
            for name, parity in _PARITIES.items()
        }
        parities.append(GroupParities(model, dict(group), statuses, weight))
    return parities


def parity_table(parities: Sequence[GroupParities], rates: Collection[str]) -> DisplayTable:
    """Each group's status under each parity that an audit with these rates has the figures for."""
    if not rates:
        raise InputError("--parities needs decisions of yes or no")
    names = [name for name, parity in _PARITIES.items() if set(parity.rates) <= set(rates)]
    has_several_models = len({row.model for row in parities}) > 1
    rows = []
    is_weighted = any(row.weight for row in parities)
    for model, group, statuses, _ in parities:
        who = f"{model}: {name_group(group)}" if has_several_models else name_group(group)
        rows.append(DisplayRow([who, *(Badge(statuses[name]) for name in names)]))
    columns = word_columns("Group", *(_PARITIES[name].title for name in names))
    title = "Named parities, of weighted rates" if is_weighted else "Named parities"
    return DisplayTable(columns, rows, title, _EXPLANATION)
