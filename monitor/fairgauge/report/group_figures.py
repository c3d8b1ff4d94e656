"""Tables of each group's own figures: its decisions, values, scores, classes and exposure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairgauge.base.groups import is_known
from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.wording import capitalized, name_group, places_for
from fairgauge.policy.measurement.summaries import GroupSummary, NumberSummary
from fairgauge.report.tables import (
    NO_FIGURE,
    Detailed,
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    number,
    possible_part,
    word_columns,
)

_OUTCOMES = {"tp": "True pos.", "fp": "False pos.", "tn": "True neg.", "fn": "False neg."}
_ERROR_RATES = ("tpr", "fpr", "precision", "npv", "accuracy")
_PLAIN = "Each group's plain figures, without any control."
_ESTIMATED = (
    "Groups that are given by probability have estimated figures and sizes. People whose group "
    "was recorded are certain, and the others count by their probabilities."
)

Cells = dict[str, DisplayCell]
"""A group's figures in one table, by heading."""


class ModelGroup(NamedTuple):
    """One group of one model's decisions."""

    model: str
    summary: GroupSummary

    @property
    def is_estimated(self) -> bool:
        """Whether some of its people are in it only by probability."""
        summary = self.summary
        is_probable = summary.estimator is not None and is_known(summary.group.values())
        return is_probable and summary.recorded != summary.counts["size"]

    def as_json(self) -> dict[str, object]:
        by = list(self.summary.group)
        return {"model": self.model, "by": by, **self.summary.as_json(intervals=True)}


def group_tables(
    groups: Sequence[ModelGroup], findings: Sequence[Finding], *, as_counts: bool = False
) -> list[DisplayTable]:
    """A table for each kind of figure that the groups have.

    Decisions are given as rates with their ranges or, where there is less room, `as_counts`.
    """
    has_several_models = len({group.model for group in groups}) > 1
    has_labels = any(group.summary.counts["labelled"] for group in groups)
    is_weighted = any(group.summary.weighting for group in groups)
    # Counts of selected rows would invite a division that the weighted rate does not match.
    decision_cells = _decision_counts if as_counts and not is_weighted else _decision_rates
    by_title = defaultdict[str, list[tuple[ModelGroup, Cells]]](list)
    for group in _side_by_side(groups):
        if group.summary.rates["selection_rate"] is not None:
            by_title["Decisions"].append((group, decision_cells(group.summary, has_labels)))
        for heading, cells in _other_figures(group.summary):
            name = f"{heading}, model {group.model}" if has_several_models else heading
            by_title[name].append((group, cells))
    subtitle = _PLAIN if any(finding.controls for finding in findings) else ""
    if weighting := next((group.summary.weighting for group in groups), None):
        subtitle = f"Rates and means are weighted by {weighting.weight}. Counts are of rows."
    return [_table(name, subtitle, rows) for name, rows in by_title.items()]


def _side_by_side(groups: Sequence[ModelGroup]) -> list[ModelGroup]:
    """The groups in their order, with each one's models together."""
    by_name = defaultdict[tuple[tuple[str, str], ...], list[ModelGroup]](list)
    for group in groups:
        by_name[*group.summary.group.items()].append(group)
    return [group for namesakes in by_name.values() for group in namesakes]


def _table(name: str, subtitle: str, figures: Sequence[tuple[ModelGroup, Cells]]) -> DisplayTable:
    """A row for each group, without the columns in which no group has a figure."""
    has_several_models = len({group.model for group, _ in figures}) > 1
    headings = [
        heading
        for heading in dict.fromkeys(heading for _, cells in figures for heading in cells)
        if any(cells.get(heading, NO_FIGURE) != NO_FIGURE for _, cells in figures)
    ]
    rows = []
    for group, cells in figures:
        label = name_group(group.summary.group)
        if has_several_models:
            label = f"{group.model}: {label}"
        first = Detailed(label, "estimated") if group.is_estimated else label
        rows.append(DisplayRow([first, *(cells.get(heading, NO_FIGURE) for heading in headings)]))
    notes = [_ESTIMATED] if any(group.is_estimated for group, _ in figures) else []
    columns = word_columns("Group") + figure_columns(*headings)
    return DisplayTable(columns, rows, name, subtitle, notes)


def _decision_counts(summary: GroupSummary, has_labels: bool) -> Cells:
    headings = {"size": "People", "selected": "Selected"} | (_OUTCOMES if has_labels else {})
    cells: Cells = {heading: f"{summary.counts[key]:,}" for key, heading in headings.items()}
    return cells | {"Selection rate": number(summary.rates["selection_rate"])}


def _size_cells(summary: GroupSummary) -> Cells:
    size = f"{summary.counts['size']:,}"
    if summary.weighting is None:
        return {"People": size}
    _, share, effective = summary.weighting
    return {"Rows": size, "Effective": f"{effective:,.0f}", "Share of weight": f"{share:.1%}"}


def _decision_rates(summary: GroupSummary, has_labels: bool) -> Cells:
    cells = _size_cells(summary)
    if summary.estimator:
        cells["People"] = Detailed(str(cells["People"]), f"{summary.recorded:,} recorded")
    if has_labels:
        cells["Labelled"] = f"{summary.counts['labelled']:,}"
    for metric in ("selection_rate", *_ERROR_RATES):
        heading = capitalized(title(metric))
        cells[heading] = _rate_with_range(summary.rates[metric], summary.intervals[metric])
    return cells


def _rate_with_range(rate: float | None, interval: Sequence[float] | None) -> DisplayCell:
    if rate is None or interval is None:
        return number(rate)
    low, high = possible_part(rate, interval)
    return Detailed(number(rate), f"{low:.2f} to {high:.2f}")


def _other_figures(summary: GroupSummary) -> Iterator[tuple[str, Cells]]:
    """The title of each further table that a group is in, and its cells there."""
    for name, value in summary.values.items():
        yield f"The value {name}", _number_cells(value)
    if summary.scores:
        yield "Scores", _number_cells(summary.scores)
    people = _size_cells(summary)
    if summary.has_ranks:
        yield "Exposure", people | {"Mean": number(summary.exposure)}
    if summary.classes:
        shares: Cells = {
            f"In {name}": number(of_class.rates["selection_rate"])
            for name, of_class in summary.classes.items()
        }
        yield "The share of each class", people | shares


def _number_cells(summary: NumberSummary) -> Cells:
    actuals = summary.get("actuals")
    return {
        "Of": f"{summary['count']:,}",
        "Mean": _amount(summary["mean"]),
        "Standard deviation": _amount(summary["sd"]),
        "Checked": f"{actuals:,}" if actuals else NO_FIGURE,
        "Mean error": _amount(summary.get("mean_error")),
        "Mean absolute error": _amount(summary.get("mean_absolute_error")),
        "AUC": number(summary.get("auc")),
    }


def _amount(figure: float | None) -> str:
    """A number of any size, with about four digits."""
    return NO_FIGURE if figure is None else f"{figure:,.{places_for(figure / 100)}f}"
