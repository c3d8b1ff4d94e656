"""The tables of an experiment."""

from collections.abc import Sequence

from fairgauge.measure.metrics import title
from fairgauge.mitigate.choice import best_of_each_method
from fairgauge.mitigate.experiment_records import (
    ExperimentRecord,
    FinishedTrial,
    JudgedPart,
    TrialFigures,
    gap_in,
    gap_interval,
)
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


def accuracy_cell(figures: TrialFigures) -> DisplayCell:
    return ranged(figures["accuracy"], figures["intervals"]["accuracy"])


def gap_cell(figures: TrialFigures, metric: str) -> DisplayCell:
    return ranged(gap_in(figures, metric), gap_interval(figures, metric))


def experiment_sheets(results: ExperimentRecord) -> list[DisplayTable]:
    goal, by_id = results["goal"], {trial["id"]: trial for trial in results["trials"]}
    others = [metric for metric in ("selection_rate", "tpr", "fpr") if metric != goal]
    judged = bool(results["policies"])

    def sheet(heading: str, note: str, trials: Sequence[FinishedTrial]) -> DisplayTable:
        parts: Sequence[JudgedPart] = ("validation", "test") if judged else ()
        columns = word_columns("Trial", "Needs attribute", *(part.capitalize() for part in parts))
        columns += figure_columns("Accuracy", *(f"Gap in {title(m)}" for m in (goal, *others)))
        rows = [
            [
                f"{trial['id']} (chosen)" if trial["id"] == results["chosen"] else trial["id"],
                "yes" if trial["needs_attribute"] else "no",
                *(Badge(trial[part]["status"] or "unknown") for part in parts),
                accuracy_cell(trial["test"]),
                gap_cell(trial["test"], goal),
                *(number(gap_in(trial["test"], metric)) for metric in others),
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
    baseline, chosen = results["baseline"], results["chosen"]
    if results["cost"] and baseline and chosen and baseline != chosen:
        rows = [
            [
                " and ".join(gap["by"]),
                title(gap["metric"]),
                "wider" if gap["wider"] else "",
                ranged(gap["before"], gap["before_interval"]),
                ranged(gap["after"], gap["after_interval"]),
            ]
            for gap in results["cost"]["gaps"]
        ]
        columns = word_columns("Attribute", "Gap in", "")
        columns += figure_columns(baseline, chosen)
        note = "From the highest group to the lowest, on the test rows, with 95% ranges."
        heading = "What the choice does to each gap"
        sheets.insert(0, DisplayTable(columns, [*map(DisplayRow, rows)], heading, note))
    return [sheet for sheet in sheets if sheet.rows]
