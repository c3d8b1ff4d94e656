"""Draws a trend."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.times import to_datetime
from fairgauge.report.canvas import BAND, GREY, LINES, Chart, drawing, label, legend
from fairgauge.report.trends import Trend

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_OUTCOME_STYLE: dict[str, Any] = {"linewidth": 5, "alpha": 0.3, "solid_capstyle": "round"}
_MARKERS_A_LINE = 12


def trend_chart(trend: Trend) -> Chart:
    times = [to_datetime(time) for time in trend.times]
    with drawing(trend.title, 3.0 + 0.12 * len(trend.lines)) as (chart, axes):
        handles = _draw_lines(axes, trend, times)
        if trend.bounds is not None and np.isfinite(trend.bounds).any():
            handles.append(_draw_limits(axes, trend.bounds, times))
        if not any(np.isfinite(figures).any() for figures in trend.lines.values()):
            text = "Too few decisions or labels to draw"
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=GREY)
        axes.set_ylabel(trend.axis.replace(", ", ",\n"))  # One line would run into the title.
        if times:
            # Matplotlib would name only the last tick's month, which for March is April.
            axes.xaxis.get_offset_text().set_visible(False)
            dates = dict.fromkeys(str(time.date()) for time in (times[0], times[-1]))
            axes.set_xlabel(f"{' to '.join(dates)}, UTC")
            margin = (times[-1] - times[0]) / 100 or timedelta(hours=1)
            first, last = times[0] - margin, times[-1] + margin
            axes.set_xlim(first, last)
            for time, text in trend.switches:
                # A label outside the axes would squeeze them, as for decisions that are gone.
                if first <= to_datetime(time) <= last:
                    _mark(axes, to_datetime(time), text)
        if handles:
            legend(axes, handles)
    return chart


def _draw_lines(axes: "Axes", trend: Trend, times: Any) -> list["Artist"]:
    """Draw each group's line, and return what the legend must show."""
    handles: list[Artist] = []
    is_regular = np.arange(len(times))[::-1] % max(1, len(times) // _MARKERS_A_LINE) == 0
    for (name, figures), style in zip(trend.lines.items(), LINES, strict=False):
        # A figure between two gaps has no line, so it needs a marker.
        has_figure = np.isfinite(figures)
        is_alone = has_figure & ~np.r_[False, has_figure[:-1]] & ~np.r_[has_figure[1:], False]
        marked = [*(is_alone | is_regular)]
        options: dict[str, Any] = {"markevery": marked, "ms": 4, "lw": 1.4, **style}
        handles += axes.plot(times, figures, label=label(name), **options)
        if name in trend.outcomes:
            axes.plot(times, trend.outcomes[name], color=style["color"], **_OUTCOME_STYLE)
    if trend.outcomes:
        handles += axes.plot([], [], color=GREY, label="outcome, once labelled", **_OUTCOME_STYLE)
    return handles


def _draw_limits(axes: "Axes", bounds: Floats, times: Any) -> "Artist":
    """Shade what the limit of each time allows. An open side reaches to the chart's edge."""
    for bound in bounds.T:
        axes.step(times, bound, where="post", color=GREY, linestyle="--", linewidth=1)
    bottom, top = axes.get_ylim()
    low, high = np.where(np.isnan(bounds), [bottom, top], bounds).T
    has_limit = np.isfinite(bounds).any(axis=1).tolist()
    band = axes.fill_between(
        times, low, high, has_limit, step="post", color=BAND, zorder=0, label="within the limit"
    )
    axes.set_ylim(bottom, top)
    return band


def _mark(axes: "Axes", moment: Any, text: str) -> None:
    axes.axvline(moment, color=GREY, linewidth=1)
    axes.annotate(
        label(text, 24),
        (moment, 1),
        xycoords=("data", "axes fraction"),
        ha="right",
        va="top",
        rotation=90,
        size=8,
    )
