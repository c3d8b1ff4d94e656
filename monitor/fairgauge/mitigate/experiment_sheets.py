"""The tables of an experiment."""

from collections.abc import Sequence

from fairgauge.measure.metrics import title
from fairgauge.mitigate.choice import best_of_each_method
from fairgauge.mitigate.sheets import ResultTable, ranged
from fairgauge.report.audit import Described
from fairgauge.report.blocks import number


def figure(figures: Described, key: str) -> str:
    return ranged(figures[key], figures["intervals"][key])


def experiment_sheets(results: Described) -> list[ResultTable]:
    goal, by_id = results["goal"], {trial["id"]: trial for trial in results["trials"]}
    others = [metric for metric in ("selection_rate", "tpr", "fpr") if metric != goal]
    judged = bool(results["policies"])

    def sheet(heading: str, note: str, trials: Sequence[Described]) -> ResultTable:
        headings = ["Trial", "Needs attribute", *["Validation", "Test"] * judged, "Accuracy"]
        headings += [f"Gap in {title(metric)}" for metric in (goal, *others)]
        rows = [
            [
                trial["id"] + " (chosen)" * (trial["id"] == results["chosen"]),
                "yes" if trial["needs_attribute"] else "no",
                *[trial["validation"]["status"], trial["test"]["status"]] * judged,
                figure(trial["test"], "accuracy"),
                figure(trial["test"], f"{goal}_difference"),
                *(number(trial["test"][f"{metric}_difference"]) for metric in others),
            ]
            for trial in trials
        ]
        note += " The figures are from the test rows, with 95% ranges."
        return ResultTable(heading, note, headings, rows, 2 + 2 * judged, statuses=(2, 3) * judged)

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
        headings = ["Attribute", "Gap in", "", results["baseline"], results["chosen"]]
        note = "From the highest group to the lowest, on the test rows, with 95% ranges."
        sheets.insert(0, ResultTable("What the choice does to each gap", note, headings, rows, 3))
    return [sheet for sheet in sheets if sheet.rows]
