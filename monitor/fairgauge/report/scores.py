"""Charts of scores: their distribution by group, and the gap at each threshold."""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.families import ALL_OUTCOMES
from fairgauge.measure.metrics import title
from fairgauge.policy.measurement.figures import GroupFigures
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.report.canvas import GREY, INK, LINES, Chart, drawing, label, legend
from fairgauge.report.counted import CountedRun

_MOST_ROWS = 60
_MOST_BINS = 20
_LEAST_GROUP = 30
_RATE_BASES = {"selection_rate": None, "tpr": ("tp", "fn"), "fpr": ("fp", "tn")}
"""Each rate is the share of some people whose score is at or above the threshold. These are
their outcomes, and None is everyone."""


def distribution_chart(run: CountedRun, by: GroupKey) -> Chart:
    """One histogram per group, as shares of the group and all on one scale."""
    figures = _by_step(run, by)
    sizes = figures.people.sum(axis=0)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ROWS])
    steps = np.array(run.steps)
    finest = np.diff(steps).min() if len(steps) > 1 else 1
    edges = _bin_edges(steps, finest)
    # The nudge keeps a score that lies on an edge out of the bin below, whatever the rounding.
    shares = [
        np.histogram(steps + finest / 100, edges, weights=figures.people[:, group])[0]
        / sizes[group]
        for group in shown
    ]
    scale = 0.85 / max(share.max() for share in shares)
    heading = f"Scores by {' and '.join(by)}"
    if len(figures.groups) > len(shown):
        heading += f" ({len(shown)} largest of {len(figures.groups):,})"
    height = 1.3 + len(shown) * (0.5 if len(shown) < 12 else 0.24)
    with drawing(heading, height) as (chart, axes):
        for row, share in enumerate(shares):
            axes.stairs(row - share * scale, edges, baseline=row, fill=True, color="#9db8d6")
            axes.axhline(row, color=GREY, linewidth=0.5)
        names = [f"{label(', '.join(figures.groups[group]))} ({sizes[group]:,})" for group in shown]
        axes.set_yticks(np.arange(len(shown)) - 0.3, names)
        axes.set(ylim=(len(shown) - 1, -1), xlim=(edges[0], edges[-1]), xlabel="score")
        axes.tick_params(axis="y", length=0)
        if handles := _draw_cut(axes, run):
            legend(axes, handles)
    return chart


def threshold_chart(run: CountedRun, by: GroupKey) -> Chart:
    """The gap between the highest and the lowest group, if the cut were at each score."""
    figures = _by_step(run, by)
    outcomes = figures.statistics(ALL_OUTCOMES)[:, [is_known(group) for group in figures.groups]]
    heading = f"The widest gap by {' and '.join(by)} at each threshold"
    with drawing(heading, 3.2) as (chart, axes):
        handles = []
        for (metric, base), style in zip(_RATE_BASES.items(), LINES, strict=False):
            at_or_above = outcomes.total(base)[::-1].cumsum(axis=0)[::-1]
            at_or_above = at_or_above[:, at_or_above[0] >= _LEAST_GROUP]
            rates = at_or_above / at_or_above[0]
            if rates.shape[1] > 1:
                every = max(1, len(rates) // 12)
                gaps = np.ptp(rates, axis=1)
                handles += axes.plot(
                    run.steps, gaps, label=title(metric), markevery=every, ms=4, **style
                )
        if not handles:
            text = f"Fewer than two groups have {_LEAST_GROUP} people"
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=GREY)
        axes.set(xlabel="threshold", ylabel="highest group minus lowest", ylim=(0, None))
        handles += _draw_cut(axes, run)
        if handles:
            legend(axes, handles)
    return chart


def _by_step(run: CountedRun, by: GroupKey) -> GroupFigures:
    """The groups' figures, with each of the run's `steps` in the place of a period."""
    if run.by_step is None:
        raise InputError("this chart needs scores; name their column with `score`")
    steps = np.arange(len(run.steps))
    return Measurement.without_rule(run.definition).figures(run.by_step, by, steps, steps + 1)


def _bin_edges(steps: Floats, finest: float) -> Floats:
    """Round edges, with no bin narrower than the finest distance between two scores."""
    from matplotlib.ticker import MaxNLocator

    bins = int(min(_MOST_BINS, round(np.ptp(steps) / finest) + 1))
    locator = MaxNLocator(bins, steps=[1, 2, 5, 10])
    return np.asarray(locator.tick_values(steps[0], steps[-1] + finest))


def _draw_cut(axes: Any, run: CountedRun) -> list[Any]:
    """Mark the run's threshold, if it has one. Gives the mark for the legend."""
    if run.threshold is None:
        return []
    name = f"the cut, {run.threshold:g}"
    return [axes.axvline(run.threshold, color=INK, ls="--", lw=1, label=name)]
