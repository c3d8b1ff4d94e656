"""Charts of verdicts: the summary, and one rule's gaps."""

import textwrap
from collections.abc import Sequence
from itertools import product
from typing import Any

from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.verdict import WORST_FIRST
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized
from fairgauge.report.blocks import (
    Block,
    blocks,
    figure_text,
    is_favoured,
    is_unsure,
    metric_title,
    most_urgent,
    short_name,
    shown_status,
)
from fairgauge.report.canvas import BAND, GREY, INK, MARKS, Chart, drawing, label, legend

MOST_ROWS = 60
_MOST_UNSORTED = 16
_MOST_COLUMNS = 4
_LARGEST_RATIO = 4.0
AXIS_WORDS = {
    "ratio": "ratio to the reference",
    "difference": "gap to the reference",
    "standardized_difference": "gap to the reference, in standard deviations",
    "change": "change from the baseline",
    "value": "value",
}
_UNADJUSTED = {
    "marker": "D",
    "color": GREY,
    "mfc": "white",
    "ms": 5,
    "ls": "",
    "label": "without the control",
}
_FILLS = {"breach": "#f6d5d2", "watch": "#fcefc7", "ok": BAND}


def _unadjusted(verdict: VerdictRecord) -> float | None:
    """The figure that the chart shows, as it is without `control_for`."""
    plain, compared = verdict.get("unadjusted"), verdict["compared"]
    if plain is None or verdict["status"] == "unknown":
        return None
    if compared == "standardized_difference" and verdict[compared] and verdict["difference"]:
        return (plain["difference"] or 0) * (verdict[compared] or 0) / verdict["difference"]
    return {"ratio": plain["ratio"], "difference": plain["difference"]}.get(compared)


def _mark(axes: Any, x: float, y: float, status: str) -> Any:
    marker, colour, size = MARKS[status]
    style = {"marker": marker, "color": colour, "markersize": size, "linestyle": "none"}
    name = NOT_ASSURED if status == "unsure" else status
    return axes.plot(x, y, label=name, clip_on=False, zorder=3, **style)[0]


def summary_chart(verdicts: Sequence[VerdictRecord]) -> Chart:
    """For each rule and grouping, the worst status and the figure of the group that has it."""
    limited = blocks([verdict for verdict in verdicts if verdict["limits"]] or verdicts)
    groupings = list(dict.fromkeys(tuple(v["by"]) for block in limited for v in block.verdicts))
    # Side by side there is room for four groupings, and more go on panels below.
    count = -(-len(groupings) // _MOST_COLUMNS) or 1
    width = -(-len(groupings) // count) or 1
    panels = [groupings[n : n + width] for n in range(0, len(groupings), width)] or [[]]
    rows = [
        [b for b in limited if any(tuple(v["by"]) in own for v in b.verdicts)] for own in panels
    ]
    models, versions = {b.first["model"] for b in limited}, {b.first["version"] for b in limited}

    def name(block: Block) -> str:
        first = block.first
        parts = [first["model"]] * (len(models) > 1) + [first["version"]] * (len(versions) > 1)
        parts += [first["rule"]] * (first["rule"] != first["metric"])
        return "\n".join(filter(None, [label(", ".join(parts)), label(metric_title(first))]))

    height = 0.45 + sum(0.45 + 0.42 * len(own) for own in rows)
    heading = "The widest gap of each attribute"
    if all(v.get("direction_known", True) for block in limited for v in block.verdicts):
        heading += ", and who is worse off"
    with drawing(heading, height) as (chart, whole):
        whole.remove()
        heights = [len(own) or 1 for own in rows]
        grid = chart.figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for axes, columns, own in zip(grid[:, 0], panels, rows, strict=True):
            for (row, block), (column, by) in product(enumerate(own), enumerate(columns)):
                if found := most_urgent(v for v in block.verdicts if tuple(v["by"]) == by):
                    _cell(axes, column, row, found, 88 // width)
            axes.set(xlim=(-0.5, width - 0.5), ylim=(max(len(own), 1) - 0.5, -0.5))
            headings = [
                textwrap.fill(label(" and ".join(by) or "everyone"), 20, break_long_words=False)
                for by in columns
            ]
            axes.set_xticks(range(len(columns)), headings, fontweight="bold")
            axes.set_yticks(range(len(own)), [*map(name, own)])
            axes.tick_params(length=0, labeltop=True, labelbottom=False)
            axes.spines[:].set_visible(False)
    return chart


def _cell(axes: Any, column: int, row: int, verdicts: list[VerdictRecord], width: int) -> None:
    worst = verdicts[0]
    status, figure = shown_status(worst), worst[worst["compared"]]
    unknown = sum(verdict["status"] == "unknown" for verdict in verdicts)
    if unknown and status == "ok":
        status = "partly judged"
    unsure = [verdict for verdict in verdicts if is_unsure(verdict)]
    if unsure and status == "ok":
        worst, figure, status = unsure[0], unsure[0][unsure[0]["compared"]], "ok, not sure"
    fill = _FILLS.get(status, "#eef0f2")
    edge = {"edgecolor": INK, "linewidth": 1.2} if status == "breach" else {}
    axes.barh(row, 0.97, 0.9, column - 0.485, color=fill, **edge)
    group = worst["group"]
    if is_favoured(worst) and (worse := worst["worse_off"]) and worse["group"]:
        group = worse["group"]
        figure = worse["ratio"] if worst["compared"] == "ratio" else -(figure or 0)
    shown = figure_text(worst, worst["compared"], figure, 2)
    text = status if figure is None or status == "unknown" else f"{status}  {shown}"
    if status == "partly judged":
        text = f"{unknown:,} of {len(verdicts):,} unknown"
    elif unknown and status != "unknown":
        text += f"  ({unknown} unknown)" if width > 24 else f"  ({unknown}?)"
    whose = ", ".join((worst["segment"] | group).values()) * (status != "unknown")
    whose = "the rest ok" if status == "partly judged" else whose
    weight = "bold" if status == "breach" else "normal"
    lines = "\n".join(filter(None, [text, label(whose, width)]))
    axes.text(column, row, lines, ha="center", va="center", fontsize=8, fontweight=weight)


def disparity_chart(block: Block) -> Chart:
    """Each group's figure with its 95% interval, over the band that the limit allows."""
    compared = most_urgent(block.verdicts)[0]["compared"]
    alike = [verdict for verdict in block.verdicts if verdict["compared"] == compared]
    verdicts = alike if len(alike) <= _MOST_UNSORTED else most_urgent(alike)[:MOST_ROWS]
    more = block.left_out + len(block.verdicts) - len(verdicts)
    heading = capitalized(block.subtitle) + (f" ({more:,} more groups not shown)" * bool(more))
    low, high = verdicts[0]["allowed"]
    centre = {"ratio": 1, "value": None}.get(compared, 0)
    points = [v[compared] for v in verdicts if v["status"] != "unknown"] + [low, high, centre]
    points += map(_unadjusted, verdicts)
    ends = [end for v in verdicts if v["status"] != "unknown" for end in v["interval"] or ()]
    known = [x for x in points + ends if x is not None] or [0, 1]
    left, right = min(known), max(known)
    if compared == "ratio":
        right = min(right, max(_LARGEST_RATIO, high or 0))
    pad = (right - left) * 0.06 or 0.1
    left, right = left - pad, right + pad

    with drawing(heading, 1.45 + 0.21 * len(verdicts)) as (chart, axes):
        handles = {}
        if low is not None or high is not None:
            span = (left if low is None else low), (right if high is None else high)
            handles["band"] = axes.axvspan(*span, color=BAND, label="within the limit")
        for bound in (low, high):
            if bound is not None:
                axes.axvline(bound, color=GREY, linestyle="--", linewidth=1)
        if centre is not None:
            axes.axvline(centre, color=GREY, linewidth=0.6)
        for row, verdict in enumerate(verdicts):
            status, figure = shown_status(verdict), verdict[compared]
            if status == "unknown":
                axes.text(left + pad / 4, row, "not judged", color=GREY, va="center", fontsize=8)
                continue
            if is_unsure(verdict):
                status = "unsure"
            if verdict["interval"]:
                start, end = verdict["interval"]
                axes.hlines(row, start, right if end is None else end, MARKS[status][1], lw=1.3)
            handles[status] = _mark(
                axes, right if figure is None else min(figure, right), row, status
            )
            if (plain := _unadjusted(verdict)) is not None:
                handles["unadjusted"] = axes.plot(min(plain, right), row, **_UNADJUSTED)[0]
            if figure is None or figure > right:
                text = "no finite ratio" if figure is None else f"{figure:.1f}"
                axes.text(right - pad / 2, row, text, ha="right", va="bottom", fontsize=7)
        names = [
            label(short_name(v), 52)
            + " (ref.)" * (bool(v["group"]) and v["reference"] == v["group"])
            + " (favoured)" * is_favoured(v)
            + f" (last {v['span']})" * (v["status"] == "breach" and v["span"] != v["window"])
            for v in verdicts
        ]
        axes.set_yticks(range(len(verdicts)), names)
        axes.set(xlim=(left, right), ylim=(len(verdicts) - 0.4, -0.6))
        axes.set_xlabel(f"{AXIS_WORDS[compared]}, with its 95% range")
        if champion := block.first.get("champion"):
            axes.set_xlabel(f"how much wider the gap is than that of {label(champion)}")
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", color="#eceef0", linewidth=0.5)
        order = (*WORST_FIRST, "unsure", "reported", "unadjusted", "band")
        if handles:
            legend(axes, [handles[key] for key in order if key in handles])
    return chart
