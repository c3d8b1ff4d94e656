"""The charts of an experiment and of a diagnosis."""

from collections.abc import Sequence
from typing import Any

from fairgauge.measure.metrics import title
from fairgauge.report.audit import Described
from fairgauge.report.canvas import GREY, INK, LINES, Chart, drawing, label, legend

_STAGES = {
    "baseline": "plain model",
    "before": "before training",
    "during": "in training",
    "after": "after training",
}


def frontier_chart(results: Described) -> Chart:
    gap = f"{results['goal']}_difference"
    trials = {trial["id"]: trial for trial in results["trials"]}
    heading = f"Accuracy against the gap in {title(results['goal'])}"
    with drawing(f"{heading}, by {' and '.join(results['attribute'])}", 4.6) as (chart, first):
        grid = chart.figure.add_gridspec(1, 2)
        first.set_subplotspec(grid[0])
        second = chart.figure.add_subplot(grid[1], sharex=first, sharey=first)
        handles: dict[str, Any] = {}
        panels = (
            (first, "validation", "Validation rows, which choose"),
            (second, "test", "Test rows, which only report"),
        )
        for axes, part, words in panels:

            def draw(some: Sequence[Described], name: str, **style: Any) -> None:
                figures = [t[part] for t in some if t[part][gap] is not None]  # noqa: B023
                if figures:
                    points = [f[gap] for f in figures], [f["accuracy"] for f in figures]
                    handles[name] = axes.plot(*points, label=name, clip_on=False, **style)[0]  # noqa: B023

            line = [trials[name] for name in results["frontier"]]
            draw(line, "frontier on validation", color=GREY, linewidth=1)
            for (stage, name), mark in zip(_STAGES.items(), [LINES[5], *LINES], strict=False):
                style = {"marker": mark["marker"], "color": mark["color"], "ls": "none", "ms": 5}
                own = [trial for trial in trials.values() if trial["stage"] == stage]
                draw([t for t in own if not t["needs_attribute"]], name, alpha=0.75, **style)
                aware = [trial for trial in own if trial["needs_attribute"]]
                draw(aware, f"{name}, needs the attribute", mfc="none", **style)
            if chosen := trials.get(results["chosen"]):
                ring = {"marker": "o", "ms": 14, "mfc": "none", "color": "#b3261e", "ls": "none"}
                draw([chosen], label(f"chosen: {chosen['id']}", 60), mew=1.6, **ring)
                figures = chosen[part]
                if part == "test" and figures[gap] is not None:
                    ranges, thin = figures["intervals"], {"color": "#b3261e", "lw": 0.8}
                    axes.vlines(figures[gap], *ranges["accuracy"], **thin)
                    handles["range"] = axes.hlines(
                        figures["accuracy"], *ranges[gap], label="its 95% ranges", **thin
                    )
            axes.set_title(words, fontweight="normal")
            axes.set_xlabel("gap (smaller is better)")
            axes.grid(color="#eceef0", linewidth=0.5)
        first.set_xlim(left=0)
        first.set_ylabel("accuracy")
        if handles:
            legend(first, list(handles.values()))
        else:
            words = "The groups are too small to measure the gap."
            first.text(0.5, 0.5, words, ha="center", transform=first.transAxes)
    return chart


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
