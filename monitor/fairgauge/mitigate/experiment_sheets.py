"""The tables of an experiment."""

from collections.abc import Sequence

from fairgauge.measure.metrics import title
from fairgauge.mitigate.alternatives_display import champion_sheets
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
    """Every table of an experiment that has rows."""
    best = best_of_each_method(results["trials"], results["goal"])
    how = (
        "most accurate that passes, or else the nearest" if results["policies"] else "smallest gap"
    )
    by_id = {trial["id"]: trial for trial in results["trials"]}
    frontier = [by_id[name] for name in results["frontier"]]
    unbeaten = "no trial beats these on both accuracy and the gap"
    sheets = [
        *champion_sheets(results),
        _cost(results),
        _trials(results, best, "The best trial of each method", f"the {how}"),
        _trials(results, frontier, "The frontier", unbeaten),
    ]
    return [sheet for sheet in sheets if sheet is not None and sheet.rows]


def _trials(
    results: ExperimentRecord, trials: Sequence[FinishedTrial], heading: str, picked: str
) -> DisplayTable:
    """A table of some trials. `picked` says how the validation rows picked them."""
    goal = results["goal"]
    other_metrics = [metric for metric in ("selection_rate", "tpr", "fpr") if metric != goal]
    parts: Sequence[JudgedPart] = ("validation", "test") if results["policies"] else ()
    columns = word_columns("Trial", "Needs attribute", *(part.capitalize() for part in parts))
    columns += figure_columns("Accuracy", *(f"Gap in {title(m)}" for m in (goal, *other_metrics)))
    rows = [
        [
            f"{trial['id']} (chosen)" if trial["id"] == results["chosen"] else trial["id"],
            "yes" if trial["needs_attribute"] else "no",
            *(Badge(trial[part]["status"] or "unknown") for part in parts),
            accuracy_cell(trial["test"]),
            gap_cell(trial["test"], goal),
            *(number(gap_in(trial["test"], metric)) for metric in other_metrics),
        ]
        for trial in trials
    ]
    note = f"On the validation rows, {picked}. The figures are from the test rows, with 95% ranges."
    return DisplayTable(columns, [*map(DisplayRow, rows)], heading, note)


def _cost(results: ExperimentRecord) -> DisplayTable | None:
    """Each gap under the baseline and under the chosen trial, if that is another."""
    cost, baseline, chosen = results["cost"], results["baseline"], results["chosen"]
    if not (cost and baseline and chosen) or baseline == chosen:
        return None
    rows = [
        [
            " and ".join(gap["by"]),
            title(gap["metric"]),
            "wider" if gap["wider"] else "",
            ranged(gap["before"], gap["before_interval"]),
            ranged(gap["after"], gap["after_interval"]),
        ]
        for gap in cost["gaps"]
    ]
    columns = word_columns("Attribute", "Gap in", "") + figure_columns(baseline, chosen)
    note = "From the highest group to the lowest, on the test rows, with 95% ranges."
    return DisplayTable(columns, [*map(DisplayRow, rows)], "What the choice does to each gap", note)
