"""Tables of each group's own figures: its decisions, values, scores, classes and exposure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairgauge.policy.evaluate.wording import name_group, places_for
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, number, word_columns

_HEADINGS = {
    "count": "Of",
    "mean": "Mean",
    "sd": "Standard deviation",
    "actuals": "Checked",
    "mean_error": "Mean error",
    "mean_absolute_error": "Mean absolute error",
    "auc": "AUC",
}


def amount(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{places_for(value / 100)}f}"


def _cells(group: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each table that a group is in, and its cells there."""
    numbers = {f"The value {name}": own for name, own in group.get("values", {}).items()}
    for title, own in (
        numbers | ({"Scores": group["scores"]} if "scores" in group else {})
    ).items():
        yield (
            title,
            {_HEADINGS[k]: f"{n:,}" if type(n) is int else amount(n) for k, n in own.items()},
        )
    people = {"People": f"{group['size']:,}"}
    if "exposure" in group:
        yield "Exposure", people | {"Mean": number(group["exposure"])}
    if classes := group.get("classes"):
        shares = {f"In {name}": number(own["selection_rate"]) for name, own in classes.items()}
        yield "The share of each class", people | shares


def figure_tables(groups: Sequence[Mapping[str, Any]]) -> list[DisplayTable]:
    several = len({group["model"] for group in groups}) > 1
    headings: dict[str, list[str]] = {}
    rows: dict[str, list[DisplayRow]] = {}
    for group in groups:
        for title, cells in _cells(group):
            title += f", model {group['model']}" if several else ""
            headings.setdefault(title, list(cells))
            rows.setdefault(title, []).append(
                DisplayRow([name_group(group["group"]), *cells.values()])
            )
    return [
        DisplayTable(
            [*word_columns("Group"), *figure_columns(*headings[title])], rows[title], title
        )
        for title in rows
    ]
