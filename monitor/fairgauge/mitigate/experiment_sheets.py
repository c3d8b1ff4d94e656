"""The tables of an experiment."""

from collections.abc import Sequence

from fairgauge.measure.metrics import title
from fairgauge.mitigate.choice import best_of_each_method
from fairgauge.report.audit import Described
from fairgauge.report.tables import (
    Badge,
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    number,
    ranged,
    word_columns,
)


def figure(figures: Described, key: str) -> DisplayCell:
    return ranged(figures[key], figures["intervals"][key])


def experiment_sheets(results: Described) -> list[DisplayTable]:
    goal, by_id = results["goal"], {trial["id"]: trial for trial in results["trials"]}
    others = [metric for metric in ("selection_rate", "tpr", "fpr") if metric != goal]
    judged = bool(results["policies"])

    def sheet(heading: str, note: str, trials: Sequence[Described]) -> DisplayTable:
        parts = ("validation", "test") if judged else ()
        columns = word_columns("Trial", "Needs attribute", *(part.capitalize() for part in parts))
        columns += figure_columns("Accuracy", *(f"Gap in {title(m)}" for m in (goal, *others)))
        rows = [
            [
                trial["id"] + " (chosen)" * (trial["id"] == results["chosen"]),
                "yes" if trial["needs_attribute"] else "no",
                *(Badge(trial[part]["status"]) for part in parts),
                figure(trial["test"], "accuracy"),
                figure(trial["test"], f"{goal}_difference"),
                *(number(trial["test"][f"{metric}_difference"]) for metric in others),
            ]
            for trial in trials
        ]
        note += " The figures are from the test rows, with 95% ranges."
        return DisplayTable(columns, [*map(DisplayRow, rows)], heading, note)

    best = best_of_each_method(results["trials"], goal)
    how = "most accurate that passes, or else the nearest" if judged else "smallest gap"
    sheets = [
        sheet("The best trial of each method", f"On the validation rows, the {how}.", best),
        sheet(
            "The frontier",
            "On the validation rows, no trial beats these on both accuracy and the gap.",
            [by_id[name] for name in results["frontier"]],
        ),
    ]
    if results["cost"] and results["baseline"] != results["chosen"]:
        rows = [
            [
                " and ".join(gap["by"]),
                title(gap["metric"]),
                "wider" * gap["wider"],
                *(ranged(gap[key], gap[f"{key}_interval"]) for key in ("before", "after")),
            ]
            for gap in results["cost"]["gaps"]
        ]
        columns = word_columns("Attribute", "Gap in", "")
        columns += figure_columns(results["baseline"], results["chosen"])
        note = "From the highest group to the lowest, on the test rows, with 95% ranges."
        heading = "What the choice does to each gap"
        sheets.insert(0, DisplayTable(columns, [*map(DisplayRow, rows)], heading, note))
    return [sheet for sheet in sheets if sheet.rows]
