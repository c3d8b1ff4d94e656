"""The tables of a diagnosis, for one attribute."""

from collections.abc import Iterator, Sized
from functools import partial
from typing import Literal

from fairgauge.base.groups import spell
from fairgauge.mitigate.charts import bar_chart
from fairgauge.mitigate.diagnosis_records import AttributeDiagnosis, ExplainedModel
from fairgauge.report.tables import (
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    number,
    ranged,
    word_columns,
)

MOST_GAPS = 3
_MOST_FEATURES = 12
_MOST_PAIRS = 5
_MOST_COLUMNS = 6
_RATES: dict[Literal["prevalence", "selection_rate"], str] = {
    "prevalence": "Base rate",
    "selection_rate": "Selection rate",
}


def whose(section: AttributeDiagnosis, group: str = "") -> str:
    """A section's attributes in words, followed by one of their groups if it is given."""
    return f"{' and '.join(section['by'])} {group}".strip()


def gap_name(model: ExplainedModel) -> str:
    return "mean score" if model["explains"] == "score" else "selection rate"


def section_sheets(section: AttributeDiagnosis) -> list[DisplayTable]:
    """Every table of a section that has rows."""
    sheets = [_groups(section), _proxies(section)]
    if model := section["model"]:
        sheets += [*_gaps(section, model), _importance(section, model)]
    return [sheet for sheet in (*sheets, _errors(section)) if sheet.rows]


def _note_of_more(features: Sized) -> str:
    if len(features) <= _MOST_FEATURES:
        return ""
    return f" The first {_MOST_FEATURES} of {len(features):,} features; the JSON has all."


def _groups(section: AttributeDiagnosis) -> DisplayTable:
    groups = section["groups"]
    columns: dict[str, list[DisplayCell]] = {"People": [f"{g['size']:,}" for g in groups]}
    if any(group["labelled"] for group in groups):
        columns["Labelled"] = [f"{group['labelled']:,}" for group in groups]
    for key, heading in _RATES.items():
        if any(group[key] is not None for group in groups):
            columns[heading] = [ranged(group[key], group["intervals"][key]) for group in groups]
    if any(group["mean_score"] is not None for group in groups):
        columns["Mean score"] = [ranged(group["mean_score"], None) for group in groups]
    note = "The base rate is the share of labels that are positive. Ranges are 95%."
    names = [group["group"] for group in groups]
    return DisplayTable(
        [*word_columns("Group"), *figure_columns(*columns)],
        [DisplayRow(cells) for cells in zip(names, *columns.values(), strict=True)],
        f"Groups by {whose(section)}",
        note if "Base rate" in columns else "",
    )


def _proxies(section: AttributeDiagnosis) -> DisplayTable:
    proxies = section["proxies"]
    named = [("(all together)", proxy) for proxy in proxies["together"][:_MOST_COLUMNS]]
    listed = (*proxies["pairs"][:_MOST_PAIRS], *proxies["single"][:_MOST_FEATURES])
    named += [(" + ".join(proxy["features"]), proxy) for proxy in listed]
    rows = [
        [name, proxy["group"], proxy["strength"] or "none", ranged(proxy["auc"], proxy["interval"])]
        for name, proxy in named
    ]
    has_several_groups = len(proxies["together"]) > 1
    bars = [
        (
            f"{name}: {proxy['group']}" if has_several_groups else name,
            proxy["auc"],
            proxy["interval"],
        )
        for name, proxy in named
    ]
    heading = f"What reveals {whose(section)}"
    note = (
        "How well the features tell a group from the rest, on rows held out: 0.5 is chance and 1 "
        "is certainty. A pair is listed if it beats both its features."
    )
    chart = partial(bar_chart, heading, "AUC, with its 95% range", bars, 0.5)
    columns = [*word_columns("Features", "Group", "Proxy"), *figure_columns("AUC")]
    note += _note_of_more(proxies["single"])
    return DisplayTable(columns, [*map(DisplayRow, rows)], heading, note, draw_chart=chart)


def _gaps(section: AttributeDiagnosis, model: ExplainedModel) -> Iterator[DisplayTable]:
    real_gaps = [gap for gap in model["gaps"] if gap["beyond_chance"]]
    for gap in real_gaps[:MOST_GAPS]:
        parts = gap["features"][:_MOST_FEATURES]
        rows = [
            [part["feature"], ranged(part["gap"], part["interval"]), f"{part['share']:z.0%}"]
            for part in parts
        ]
        rest = gap["unexplained"]
        rows.append(["(not explained)", f"{rest:z.3f}", f"{rest / gap['gap']:z.0%}"])
        rows.append(["(the whole gap)", ranged(gap["gap"], gap["interval"]), "100%"])
        heading = (
            f"What drives the gap in {gap_name(model)}: {whose(section, gap['group'])} "
            f"against {gap['reference']}"
        )
        note = (
            "The difference of the groups' mean SHAP values. A negative share narrows the gap. "
            "This is what the model leans on, and is no proof of a cause."
        )
        bars = [(part["feature"], part["gap"], part["interval"]) for part in parts]
        chart = partial(bar_chart, heading, "part of the gap, with its 95% range", bars, 0)
        columns = [*word_columns("Feature"), *figure_columns("Part of the gap", "Share")]
        note += _note_of_more(gap["features"])
        yield DisplayTable(columns, [*map(DisplayRow, rows)], heading, note, draw_chart=chart)


def _importance(section: AttributeDiagnosis, model: ExplainedModel) -> DisplayTable:
    features = model["importance"]
    groups = list(features[0]["groups"])[:_MOST_COLUMNS]
    rows = [
        [feature["feature"], *(number(feature["groups"][group]) for group in groups)]
        for feature in features[:_MOST_FEATURES]
    ]
    note = f"Mean absolute SHAP values, from {model['rows']:,} rows."
    if (fidelity := model["stand_in_fidelity"]) is not None:
        note += (
            f" They are those of a stand-in trained on the logged {model['explains']}s, which "
            f"gives {fidelity:.0%} of their variance on rows held out."
        )
    if len(features[0]["groups"]) > len(groups):
        note += " The largest groups are shown."
    heading = f"What the model leans on, by {whose(section)}"
    columns = [*word_columns("Feature"), *figure_columns(*groups)]
    return DisplayTable(columns, [*map(DisplayRow, rows)], heading, note + _note_of_more(features))


def _feature_value(value: object) -> str:
    if value is None:
        return "(missing)"
    return f"{value:.6g}" if type(value) is float else spell(value)


def _errors(section: AttributeDiagnosis) -> DisplayTable:
    largest = [group["group"] for group in section["groups"][:_MOST_COLUMNS]]
    rows = [
        [
            error["group"],
            f"{error['kind']}, of {error['of']:,}",
            "; ".join(
                f"{name} {_feature_value(value)}" for name, value in error["features"].items()
            ),
            str(error["row"]),
            number(error["score"]),
        ]
        for error in section["errors"]
        if error["group"] in largest
    ]
    note = "Rows count from 1, after the header. A sure error is often a wrong label or input."
    if len(rows) < len(section["errors"]):
        note += " The largest groups are shown."
    columns = word_columns("Group", "Error", "The most important features")
    columns += figure_columns("Row", "Score")
    heading = f"The most confident errors, by {whose(section)}"
    return DisplayTable(columns, [*map(DisplayRow, rows)], heading, note)
