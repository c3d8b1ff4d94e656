"""The table of a block of verdicts, which the terminal, the pages and the reports all show."""

from collections.abc import Mapping
from typing import Any

from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.verdict import Compared
from fairgauge.report.blocks import (
    Block,
    figure_text,
    interval_in_words,
    is_favoured,
    is_mean,
    is_unsure,
    shown_status,
    who,
    worse_off_in_words,
)
from fairgauge.report.tables import (
    NO_FIGURE,
    Badge,
    DisplayCell,
    DisplayColumn,
    DisplayRow,
    DisplayTable,
    number,
)

_FIGURES: dict[Compared, str] = {
    "ratio": "Ratio",
    "difference": "Gap",
    "standardized_difference": "Standardized",
    "change": "Change",
}
_WORD_HEADINGS = ("Group", "Status", "Worse off", "Against")


def block_table(block: Block) -> DisplayTable:
    """A row for each verdict. A column is there only if the block has something to put in it."""
    headings = _headings(block)
    is_mixed = len({verdict["compared"] for verdict in block.verdicts}) > 1
    return DisplayTable(
        [DisplayColumn(heading, heading not in _WORD_HEADINGS) for heading in headings],
        [_row(verdict, headings, is_mixed) for verdict in block.verdicts],
        block.title,
        block.subtitle,
    )


def _headings(block: Block) -> list[str]:
    verdicts, first = block.verdicts, block.first
    judged = {verdict["compared"] for verdict in verdicts}
    compared = set(judged)
    if "champion" in first:
        compared.add("difference")
    elif compared & {"ratio", "difference", "standardized_difference"}:
        compared.add("difference")
        if METRICS["positive"][first["metric"]].has_ratio:
            compared.add("ratio")
        if is_mean(first):
            compared.add("standardized_difference")
    headings = ["Group", "Status"]
    if any(map(is_favoured, verdicts)):
        headings.append("Worse off")
    if any(v["status"] == "breach" and v["span"] != v["window"] for v in verdicts):
        headings.append("Last")
    headings += ["Value", "Of"]
    if judged != {"value"} and any(verdict["reference"] for verdict in verdicts):
        headings.append("Against")
    headings += [heading for key, heading in _FIGURES.items() if key in compared]
    headings.append("95% range")
    if "unadjusted" in first:
        headings.append("Unadjusted ratio" if "ratio" in judged else "Unadjusted gap")
    return headings + sorted({heading for v in verdicts for heading in _other_estimate(v)})


def _row(verdict: VerdictRecord, headings: list[str], is_mixed: bool) -> DisplayRow:
    by_heading = _cells(verdict) | _other_estimate(verdict)
    ranged = verdict
    if doubt := verdict.get("in_doubt"):
        ranged = verdict | {"compared": doubt["compared"], "interval": doubt["interval"]}
    interval = interval_in_words(ranged)
    if (is_mixed or doubt) and ranged["interval"]:
        interval += f" ({_FIGURES.get(ranged['compared'], 'value').lower()})"
    by_heading["95% range"] = interval
    cells = [by_heading.get(heading, NO_FIGURE) for heading in headings]
    comparison_start = headings.index("Of") + 1
    if verdict["reason"] and all(cell == NO_FIGURE for cell in cells[comparison_start:]):
        del cells[comparison_start:]
    return DisplayRow(cells, verdict["reason"])


def _other_estimate(verdict: VerdictRecord) -> dict[str, DisplayCell]:
    """The cells that show what the other estimator of groups by probability gives."""
    cells: dict[str, DisplayCell] = {}
    for name, figures in verdict.get("estimates", {}).items():
        if name != verdict["estimator"]:
            cells[f"{name.capitalize()} value"] = figure_text(verdict, "value", figures["value"])
            if figures["ratio"] is not None:
                cells[f"{name.capitalize()} ratio"] = number(figures["ratio"])
    return cells


def _cells(verdict: VerdictRecord) -> dict[str, DisplayCell]:
    reference = verdict["reference"]
    if isinstance(reference, dict):
        reference = "(itself)" if reference == verdict["group"] else ", ".join(reference.values())
    plain: Mapping[str, Any] = verdict.get("unadjusted", {})
    return {
        "Group": who(verdict),
        "Status": Badge(shown_status(verdict), is_unsure(verdict)),
        "Worse off": worse_off_in_words(verdict),
        "Last": verdict["span"] or "",
        "Value": figure_text(verdict, "value", verdict["value"]),
        "Of": f"{verdict['size']:,}",
        "Against": reference or NO_FIGURE,
        **{
            heading: figure_text(verdict, key, verdict.get(key))
            for key, heading in _FIGURES.items()
        },
        "Unadjusted ratio": number(plain.get("ratio")),
        "Unadjusted gap": figure_text(verdict, "difference", plain.get("difference")),
    }
