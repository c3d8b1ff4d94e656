"""Charts of scores: their distribution by group, and the gap at each threshold."""

from typing import Any

import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.metrics import title
from fairgauge.report.canvas import GREY, INK, LINES, Chart, drawing, label, legend
from fairgauge.report.counted import CountedRun

_MOST_ROWS = 60
_LEAST_GROUP = 30


def _by_step(run: CountedRun, by: GroupKey) -> tuple[list[GroupKey], Statistics]:
    """The groups, and their counts by step and group."""
    if run.by_step is None:
        raise InputError("this chart needs scores; name their column with `score`")
    steps = np.arange(len(run.steps))
    return run.by_step.by_period(by, steps, steps + 1)


def _draw_cut(axes: Any, run: CountedRun) -> list[Any]:
    if run.threshold is None:
        return []
    name = f"the cut, {run.threshold:g}"
    return [axes.axvline(run.threshold, color=INK, ls="--", lw=1, label=name)]


def distribution_chart(run: CountedRun, by: GroupKey) -> Chart:
    """One histogram per group, as shares of the group and all on one scale."""
    from matplotlib.ticker import MaxNLocator

    groups, sums = _by_step(run, by)
    people = sums.total()
    shown = np.sort(np.argsort(-people.sum(axis=0), kind="stable")[:_MOST_ROWS])
    steps = np.array(run.steps)
    finest = np.diff(steps).min() if len(steps) > 1 else 1
    bins = int(min(20, round(np.ptp(steps) / finest) + 1))
    edges = np.asarray(
        MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(steps[0], steps[-1] + finest)
    )
    shares = [
        np.histogram(steps + finest / 100, edges, weights=people[:, n])[0] / people[:, n].sum()
        for n in shown
    ]
    scale = 0.85 / max(share.max() for share in shares)
    more = f" ({len(shown)} largest of {len(groups):,})" * (len(groups) > len(shown))
    height = 1.3 + len(shown) * (0.5 if len(shown) < 12 else 0.24)
    with drawing(f"Scores by {' and '.join(by)}{more}", height) as (chart, axes):
        for row, share in enumerate(shares):
            axes.stairs(row - share * scale, edges, baseline=row, fill=True, color="#9db8d6")
            axes.axhline(row, color=GREY, linewidth=0.5)
        names = [f"{label(', '.join(groups[n]))} ({people[:, n].sum():,})" for n in shown]
        axes.set_yticks(np.arange(len(shown)) - 0.3, names)
        axes.set(ylim=(len(shown) - 1, -1), xlim=(edges[0], edges[-1]), xlabel="score")
        axes.tick_params(axis="y", length=0)
        if handles := _draw_cut(axes, run):
            legend(axes, handles)
    return chart


def threshold_chart(run: CountedRun, by: GroupKey) -> Chart:
    """The gap between the highest and the lowest group, if the cut were at each score."""
    groups, sums = _by_step(run, by)
    sums = sums[:, [is_known(group) for group in groups]]
    # Each rate is the share of some people whose score is at or above the threshold.
    people = {"selection_rate": None, "tpr": ("tp", "fn"), "fpr": ("fp", "tn")}
    heading = f"The widest gap by {' and '.join(by)} at each threshold"
    with drawing(heading, 3.2) as (chart, axes):
        handles = []
        for (name, among), style in zip(people.items(), LINES, strict=False):
            at_or_above = sums.total(among)[::-1].cumsum(axis=0)[::-1]
            at_or_above = at_or_above[:, at_or_above[0] >= _LEAST_GROUP]
            rates = at_or_above / at_or_above[0]
            if rates.shape[1] > 1:
                every = max(1, len(rates) // 12)
                gaps = np.ptp(rates, axis=1)
                handles += axes.plot(
                    run.steps, gaps, label=title(name), markevery=every, ms=4, **style
                )
        if not handles:
            text = f"Fewer than two groups have {_LEAST_GROUP} people"
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=GREY)
        axes.set(xlabel="threshold", ylabel="highest group minus lowest", ylim=(0, None))
        if handles := handles + _draw_cut(axes, run):
            legend(axes, handles)
    return chart
