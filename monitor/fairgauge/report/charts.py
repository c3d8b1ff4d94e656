"""The chart of one rule's gaps: each group's figure and range, over what the limit allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.verdict import WORST_FIRST, Compared
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized
from fairgauge.report.blocks import (
    Block,
    has_other_span,
    short_name,
    shown_interval,
    shown_status,
    span_text,
)
from fairgauge.report.canvas import BAND, GREY, MARKS, Chart, drawing, label, legend

MOST_ROWS = 60
AXIS_WORDS = {
    "ratio": "ratio to the reference",
    "difference": "gap to the reference",
    "standardized_difference": "gap to the reference, in standard deviations",
    "change": "change from the baseline",
    "value": "value",
}
_MOST_UNSORTED = 16
_LARGEST_RATIO = 4.0
_NO_GAP: dict[Compared, float | None] = {"ratio": 1, "value": None}
"""Where the axis has equal groups, if not at 0."""
_LEGEND_ORDER = (*WORST_FIRST, "unsure", "reference", "reported", "unadjusted", "band")
_UNADJUSTED = {
    "marker": "D",
    "color": GREY,
    "mfc": "white",
    "ms": 5,
    "ls": "",
    "label": "without the control",
}

Handles = dict[str, Any]
"""What the legend shows, by its key in `_LEGEND_ORDER`."""


class _Axis(NamedTuple):
    """The ends of the horizontal axis, which include a margin."""

    left: float
    right: float
    margin: float


def disparity_chart(block: Block) -> Chart:
    """Each group's figure with its 95% interval, over the band that the limit allows."""
    findings = _on_one_axis(block.findings)
    if len(findings) > _MOST_UNSORTED:
        # A group that has a figure says more in a chart than one that has none.
        findings = sorted(worst_first(findings), key=lambda f: f.status == "unknown")[:MOST_ROWS]
    heading = capitalized(block.subtitle)
    if more := block.left_out + len(block.findings) - len(findings):
        heading += f" ({more:,} more groups not shown)"
    axis = _axis(findings)
    with drawing(heading, 1.45 + 0.21 * len(findings)) as (chart, axes):
        handles = _draw_limit(axes, findings[0], axis)
        for row, finding in enumerate(findings):
            handles |= _draw_finding(axes, row, finding, axis)
        axes.set_yticks(range(len(findings)), [*map(_row_name, findings)])
        axes.set(xlim=(axis.left, axis.right), ylim=(len(findings) - 0.4, -0.6))
        axes.set_xlabel(_axis_name(findings))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", color="#eceef0", linewidth=0.5)
        if handles:
            legend(axes, [handles[key] for key in _LEGEND_ORDER if key in handles])
    return chart


def _on_one_axis(findings: Sequence[Finding]) -> list[Finding]:
    """The findings, all with the figure that the worst of them is about.

    Under several limits, one that keeps them all can be drawn against any, though without a
    range. One that is past another limit would look as if it passed, and is left out.
    """
    worst, drawn = worst_first(findings)[0], []
    for finding in findings:
        if finding.compared == worst.compared:
            drawn.append(finding)
        elif not finding.is_outside:
            turned = replace(finding, compared=worst.compared, allowed=worst.allowed, interval=None)
            if turned.figure is not None or turned.status == "unknown":
                drawn.append(turned)
    return drawn


def _unadjusted(finding: Finding) -> float | None:
    """The figure that the chart shows, as it is without any control."""
    if finding.unadjusted is None or finding.is_own_reference or finding.champion:
        return None
    return finding.unadjusted.figure(finding.compared)


def _axis(findings: Sequence[Finding]) -> _Axis:
    """Room for the limit, every figure and every range, but not for an enormous ratio."""
    first = findings[0]
    points = [*first.allowed, _NO_GAP.get(first.compared, 0)]
    for finding in findings:
        if finding.status != "unknown":
            points += [finding.figure, _unadjusted(finding), *(shown_interval(finding) or ())]
    finite = [point for point in points if point is not None] or [0, 1]
    left, right = min(finite), max(finite)
    if first.compared == "ratio":
        right = min(right, max(_LARGEST_RATIO, first.allowed[1] or 0))
    margin = (right - left) * 0.06 or 0.1
    return _Axis(left - margin, right + margin, margin)


def _draw_limit(axes: Any, finding: Finding, axis: _Axis) -> Handles:
    handles = {}
    low, high = finding.allowed
    if low is not None or high is not None:
        band = (axis.left if low is None else low), (axis.right if high is None else high)
        handles["band"] = axes.axvspan(*band, color=BAND, label="within the limit")
    for bound in (low, high):
        if bound is not None:
            axes.axvline(bound, color=GREY, linestyle="--", linewidth=1)
    if (centre := _NO_GAP.get(finding.compared, 0)) is not None:
        axes.axvline(centre, color=GREY, linewidth=0.6)
    return handles


def _draw_finding(axes: Any, row: int, finding: Finding, axis: _Axis) -> Handles:
    status, figure, right = shown_status(finding), finding.figure, axis.right
    if status == "unknown":
        start = axis.left + axis.margin / 4
        axes.text(start, row, "not judged", color=GREY, va="center", fontsize=8)
        return {}
    if finding.is_unsure:
        status = "unsure"
    marker, colour, size = MARKS[status]
    if interval := shown_interval(finding):
        low, high = interval
        ends = (axis.left if low is None else low), (right if high is None else high)
        axes.hlines(row, *ends, colour, lw=1.3)
    position = right if figure is None else min(figure, right)
    style = {"marker": marker, "color": colour, "markersize": size, "linestyle": "none"}
    name = NOT_ASSURED if status == "unsure" else status
    handles = {status: axes.plot(position, row, label=name, clip_on=False, zorder=3, **style)[0]}
    if (plain := _unadjusted(finding)) is not None:
        handles["unadjusted"] = axes.plot(min(plain, right), row, **_UNADJUSTED)[0]
    if figure is None or figure > right:
        text = "no finite ratio" if figure is None else f"{figure:.1f}"
        axes.text(right - axis.margin / 2, row, text, ha="right", va="bottom", fontsize=7)
    return handles


def _row_name(finding: Finding) -> str:
    asides = []
    if finding.is_own_reference:
        asides.append("ref.")
    if finding.is_favoured:
        asides.append("favoured")
    if finding.estimator:
        asides.append("estimated")
    if has_other_span(finding):
        asides.append(f"last {span_text(finding)}")
    name = label(short_name(finding), 52)
    return f"{name} ({', '.join(asides)})" if asides else name


def _axis_name(findings: Sequence[Finding]) -> str:
    first = findings[0]
    if first.champion:
        return f"growth of the shortfall, from that under {label(first.champion)}"
    name = AXIS_WORDS[first.compared]
    if any(finding.rollout for finding in findings):
        name = "change from the previous version"
    if any(finding.shortfall for finding in findings):
        name = "growth of the shortfall under the new version"
    if any(finding.found for finding in findings):
        name = name.replace("the reference", "the rest of the segment")
    elif first.controls:
        name = f"like-for-like {name}"
    if all(finding.is_estimate for finding in findings):
        name = f"estimated {name}"
    return f"{name}, with its 95% range"
