"""The chart that sums findings up: a grid of rules by groupings."""

import math
import textwrap
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from fairgauge.counts.cells import GroupKey
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.report.blocks import Block, blocks, figure_text, shown_status
from fairgauge.report.canvas import BAND, INK, Chart, drawing, label
from fairgauge.report.disadvantages import most_people_first

_MOST_COLUMNS = 4
_CHARACTERS_ACROSS = 88
_FILLS = {"breach": "#f6d5d2", "watch": "#fcefc7", "ok": BAND}
_NEUTRAL_FILL = "#eef0f2"
_FIGURE_FORMS = {
    "ratio": "{}\N{MULTIPLICATION SIGN}",
    "difference": "gap {}",
    "standardized_difference": "{} SD",
    "change": "change {}",
    "value": "{}",
}


class _Panel(NamedTuple):
    """Some groupings side by side, and the blocks that judge any of them."""

    columns: Sequence[GroupKey]
    rows: Sequence[Block]


class _CellText(NamedTuple):
    """What one cell says, on two lines."""

    status: str
    """Chooses the cell's colour."""
    verdict: str
    groups: str


def summary_chart(findings: Sequence[Finding]) -> Chart:
    """The worst status of each rule and grouping, in the gap that concerns most people."""
    limited = blocks([finding for finding in findings if finding.limits] or findings)
    panels = _panels(limited)
    width = max(1, len(panels[0].columns))
    heading = "The main gap of each attribute"
    if all(finding.direction_known for block in limited for finding in block.findings):
        heading += ", and who is worse off"
    height = 0.45 + sum(0.45 + 0.42 * len(panel.rows) for panel in panels)
    with drawing(heading, height) as (chart, whole):
        whole.remove()
        heights = [len(panel.rows) or 1 for panel in panels]
        grid = chart.figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for axes, panel in zip(grid[:, 0], panels, strict=True):
            _draw_panel(axes, panel, width)
            axes.set_yticks(range(len(panel.rows)), [_row_name(b, limited) for b in panel.rows])
    return chart


def _column(finding: Finding) -> GroupKey:
    """Its grouping. All that searches say stands in one column."""
    return ("subgroups",) if finding.search else finding.by


def _panels(shown: Sequence[Block]) -> list[_Panel]:
    """Side by side there is room for four groupings, and more go on panels below."""
    groupings = list(
        dict.fromkeys(_column(finding) for block in shown for finding in block.findings)
    )
    if not groupings:
        return [_Panel([], [])]
    width = math.ceil(len(groupings) / math.ceil(len(groupings) / _MOST_COLUMNS))
    panels = []
    for start in range(0, len(groupings), width):
        columns = groupings[start : start + width]
        rows = [block for block in shown if any(_column(f) in columns for f in block.findings)]
        panels.append(_Panel(columns, rows))
    return panels


def _row_name(block: Block, shown: Sequence[Block]) -> str:
    """A block's metric, under whatever else tells it from the other blocks."""
    first, parts = block.first, []
    if any(other.first.model != first.model for other in shown):
        parts.append(first.model)
    if any(other.first.version != first.version for other in shown):
        parts.append(first.version)
    if first.rule != first.metric:
        parts.append(first.rule)
    metric = label(first.metric_title)
    if first.controls and not first.search:
        metric += ", like for like"
    return f"{label(', '.join(parts))}\n{metric}" if parts else metric


def _draw_panel(axes: Any, panel: _Panel, width: int) -> None:
    for (row, block), (column, by) in product(enumerate(panel.rows), enumerate(panel.columns)):
        if findings := [finding for finding in block.findings if _column(finding) == by]:
            _draw_cell(axes, column, row, _cell_text(findings, _CHARACTERS_ACROSS // width))
    axes.set(xlim=(-0.5, width - 0.5), ylim=(max(len(panel.rows), 1) - 0.5, -0.5))
    headings = [
        textwrap.fill(label(" and ".join(by) or "everyone"), 20, break_long_words=False)
        for by in panel.columns
    ]
    axes.set_xticks(range(len(panel.columns)), headings, fontweight="bold")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)


def _draw_cell(axes: Any, column: int, row: int, text: _CellText) -> None:
    is_breach = text.status == "breach"
    edge = {"edgecolor": INK, "linewidth": 1.2} if is_breach else {}
    axes.barh(row, 0.97, 0.9, column - 0.485, color=_FILLS.get(text.status, _NEUTRAL_FILL), **edge)
    lines = f"{text.verdict}\n{text.groups}".strip()
    weight = "bold" if is_breach else "normal"
    axes.text(column, row, lines, ha="center", va="center", fontsize=8, fontweight=weight)


def _cell_text(findings: Sequence[Finding], room: int) -> _CellText:
    """The words for one rule and grouping, in lines of about `room` characters."""
    judged = worst_first(finding for finding in findings if finding.status != "unknown")
    unknown = len(findings) - len(judged)
    checks = [finding for finding in judged if finding.is_check]
    if unknown and not checks and (findings[0].limits or not judged):
        return _CellText("unknown", "unknown", "")
    shown, status = judged[0], shown_status(judged[0])
    if status == "ok" and unknown:
        verdict = f"{unknown:,} of {unknown + len(checks):,} unknown"
        return _CellText("partly judged", verdict, "the rest ok")

    asides = []
    if shown.is_outside:
        alike = [finding for finding in judged if finding.status == shown.status]
        shown = min(alike, key=most_people_first)
        if len(alike) > 1:
            asides.append(f"{len(alike) - 1:,} more" if room > 24 else f"+{len(alike) - 1:,}")
    elif unsure := [finding for finding in checks if finding.is_unsure]:
        shown, status = unsure[0], "ok, not sure"
    if unknown:
        asides.append(f"{unknown:,} unknown" if room > 24 else f"{unknown:,}?")

    figure, groups = _from_the_worse_side(shown, room)
    verdict = status
    if figure is not None:
        mark = "est. " if shown.is_estimate else ""
        amount = _FIGURE_FORMS[shown.compared].format(figure_text(shown, shown.compared, figure, 2))
        verdict += f"  {mark}{amount}"
    if asides:
        verdict += f"  ({', '.join(asides)})"
    return _CellText(status, verdict, groups)


def _from_the_worse_side(finding: Finding, room: int) -> tuple[float | None, str]:
    """A finding's figure and groups, turned round if it is the reference that is worse off."""
    figure, group, other = finding.figure, finding.group, finding.reference
    if finding.is_favoured and (worse := finding.worse_off) and worse.group:
        group, other = worse.group, worse.than
        if finding.compared == "ratio":
            figure = worse.ratio
        elif finding.shortfall is None:  # Its growth is already that of whoever lost ground.
            figure = -(figure or 0)
    name = ", ".join((finding.segment | group).values())
    everyone = "the rest" if finding.found else "everyone"
    pair = f"{name} vs {', '.join((other or {}).values()) or everyone}"
    has_other = other is not None and other != group and finding.compared != "value"
    return figure, label(pair if has_other and len(pair) <= room else name, room)
