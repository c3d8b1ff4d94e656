"""The charts of an experiment and of a diagnosis."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from fairgauge.measure.metrics import title
from fairgauge.mitigate.experiment_records import (
    ChampionRecord,
    ExperimentRecord,
    FinishedTrial,
    JudgedPart,
    TrialFigures,
    gap_in,
    gap_interval,
)
from fairgauge.report.canvas import GREY, INK, LINES, Chart, drawing, label, legend

_STAGES = {
    "baseline": "plain model",
    "before": "before training",
    "during": "in training",
    "after": "after training",
}
_PANELS: dict[JudgedPart, str] = {
    "validation": "Validation rows, which choose",
    "test": "Test rows, which only report",
}
_CHOSEN_COLOUR = "#b3261e"


def frontier_chart(results: ExperimentRecord) -> Chart:
    """Every trial's accuracy against its gap, in a panel for each part of the rows."""
    heading = f"Accuracy against the gap in {title(results['goal'])}"
    with drawing(f"{heading}, by {' and '.join(results['attribute'])}", 4.6) as (chart, first):
        grid = chart.figure.add_gridspec(1, 2)
        first.set_subplotspec(grid[0])
        second = chart.figure.add_subplot(grid[1], sharex=first, sharey=first)
        handles = _draw_panel(first, results, "validation") | _draw_panel(second, results, "test")
        first.set_xlim(left=0)
        first.set_ylabel("accuracy")
        if handles:
            legend(first, list(handles.values()))
        else:
            words = "The groups are too small to measure the gap."
            first.text(0.5, 0.5, words, ha="center", transform=first.transAxes)
    return chart


def _draw_panel(axes: Axes, results: ExperimentRecord, part: JudgedPart) -> dict[str, Artist]:
    """Draw the trials on one part of the rows, and return the legend's entries by name."""
    goal, by_id = results["goal"], {trial["id"]: trial for trial in results["trials"]}
    handles: dict[str, Artist] = {}

    def draw(trials: Sequence[FinishedTrial], name: str, **style: Any) -> None:
        points = [
            (gap, trial[part]["accuracy"])
            for trial in trials
            if (gap := gap_in(trial[part], goal)) is not None
        ]
        if points:
            gaps, accuracies = zip(*points, strict=True)
            handles[name] = axes.plot(gaps, accuracies, label=name, clip_on=False, **style)[0]

    frontier = [by_id[name] for name in results["frontier"]]
    draw(frontier, "frontier on validation", color=GREY, linewidth=1)
    for (stage, name), mark in zip(_STAGES.items(), [LINES[5], *LINES], strict=False):
        style = {"marker": mark["marker"], "color": mark["color"], "ls": "none", "ms": 5}
        of_stage = [trial for trial in results["trials"] if trial["stage"] == stage]
        draw([t for t in of_stage if not t["needs_attribute"]], name, alpha=0.75, **style)
        aware = [trial for trial in of_stage if trial["needs_attribute"]]
        draw(aware, f"{name}, needs the attribute", mfc="none", **style)
    if results["chosen"]:
        chosen = by_id[results["chosen"]]
        ring = {"marker": "o", "ms": 14, "mfc": "none", "color": _CHOSEN_COLOUR, "ls": "none"}
        draw([chosen], label(f"chosen: {chosen['id']}", 60), mew=1.6, **ring)
        if part == "test":
            handles |= _draw_ranges(axes, chosen[part], goal)
    if champion := results.get("champion"):
        listed = [by_id[alternative["id"]] for alternative in champion["alternatives"]]
        draw(listed, "alternative", marker="s", ms=11, mfc="none", color=INK, ls="none", mew=0.8)
        handles |= _draw_champion(axes, champion, part, goal)
    axes.set_title(_PANELS[part], fontweight="normal")
    axes.set_xlabel("gap (smaller is better)")
    axes.grid(color="#eceef0", linewidth=0.5)
    return handles


def _draw_champion(
    axes: Axes, champion: ChampionRecord, part: JudgedPart, goal: str
) -> dict[str, Artist]:
    """Draw the champion, and the least accuracy that an alternative may have."""
    accuracy, gap = champion[part]["accuracy"], gap_in(champion[part], goal)
    if gap is None:
        return {}
    name, least = label(f"champion: {champion['column']}", 60), accuracy - champion["tolerance"]
    star = axes.plot(gap, accuracy, "*", ms=14, color=_CHOSEN_COLOUR, label=name, clip_on=False)
    line = axes.hlines(least, 0, gap, _CHOSEN_COLOUR, "--", label="its accuracy less the tolerance")
    return {"champion": star[0], "tolerance": line}


def _draw_ranges(axes: Axes, figures: TrialFigures, goal: str) -> dict[str, Artist]:
    """Draw the 95% ranges of a trial's accuracy and gap as a cross, if it has a gap."""
    gap, gap_range = gap_in(figures, goal), gap_interval(figures, goal)
    accuracy, accuracy_range = figures["accuracy"], figures["intervals"]["accuracy"]
    if gap is None or gap_range is None or accuracy_range is None:
        return {}
    axes.vlines(gap, accuracy_range[0], accuracy_range[1], _CHOSEN_COLOUR, lw=0.8)
    line = axes.hlines(
        accuracy, gap_range[0], gap_range[1], _CHOSEN_COLOUR, label="its 95% ranges", lw=0.8
    )
    return {"range": line}


def bar_chart(
    heading: str, axis: str, bars: Sequence[tuple[str, float, Sequence[float] | None]], start: float
) -> Chart:
    """A bar from `start` for each name and value, with its range."""
    with drawing(heading, 0.95 + 0.23 * len(bars)) as (chart, axes):
        for row, (_, value, interval) in enumerate(bars):
            axes.barh(row, value - start, 0.7, start, color="#9db8d6")
            if interval:
                axes.hlines(row, *interval, INK, lw=1)
        axes.axvline(start, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(bars)), [label(name, 52) for name, _, _ in bars])
        axes.set(ylim=(len(bars) - 0.4, -0.6), xlabel=axis)
        axes.tick_params(axis="y", length=0)
    return chart
