"""What an adjusted audit shows besides its verdicts: the regression's own figures."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from fairgauge.base.groups import join_values
from fairgauge.measure.protocol import Z_95
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.wording import group_label, places_for
from fairgauge.report.blocks import Block, who
from fairgauge.report.tables import (
    NO_FIGURE,
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    ranged,
    word_columns,
)

NOT_ESTABLISHED = (
    "A regression does not show a cause. A gap that remains may come from something that it was "
    "not given, and one that goes may only have passed to a term that is itself a stand-in for the "
    "group, or that was set unfairly."
)


def regression_columns(findings: Sequence[Finding]) -> dict[Hashable, dict[str, object]]:
    """The flat figures of each group's regressions, by its model and its attributes' values."""
    columns = defaultdict[Hashable, dict[str, object]](dict)
    for finding in findings:
        if (regression := finding.regression) and not (finding.segment or finding.phrasing.where):
            metric = None if finding.metric == "mean" else finding.metric
            name = "_".join(filter(None, (finding.of, *finding.classes, metric, "adjusted")))
            figures = {
                "status": finding.status,
                "value": finding.value,
                "reference": join_values((finding.reference or {}).values()),
                "reference_value": finding.reference_value,
                "ratio": finding.ratio,
                "difference": finding.difference,
                "coefficient": regression.coefficient,
                "standard_error": regression.standard_error,
                "odds_ratio": regression.odds_ratio,
            }
            of_group = columns[finding.model, *finding.group.items()]
            of_group |= {f"{name}_{key}": figure for key, figure in figures.items()}
    return columns


def regression_tables(block: Block) -> list[DisplayTable]:
    """The table of each group's coefficient, if any has one."""
    if not (rows := [_row(finding) for finding in block.findings if finding.regression]):
        return []
    headings = ["Coefficient", "Standard error", "Odds ratio (95% range)", "With splines", "Rows"]
    method = "Logit with robust errors; the coefficient is the gap in log odds."
    if block.first.is_mean:
        del headings[2]
        method = "Least squares with robust errors; the coefficient is the adjusted gap."
    splines = (
        "With splines: the adjusted figures again, from a second fit in which each number's effect "
        "may curve."
    )
    columns = word_columns("Group", "Against") + figure_columns(*headings)
    return [DisplayTable(columns, rows, "The regression", notes=[f"{method} {splines}"])]


def _row(finding: Finding) -> DisplayRow:
    assert finding.regression is not None
    coefficient, error, odds_ratio, rows, with_splines = finding.regression
    places = min(max(places_for(error), 1), 6) if finding.is_mean else 3
    cells: list[DisplayCell] = [who(finding), group_label(finding.reference or {})]
    cells += [f"{figure:z,.{places}f}" for figure in (coefficient, error)]
    if odds_ratio is not None:
        reach = math.exp(Z_95 * error)
        cells.append(ranged(odds_ratio, (odds_ratio / reach, odds_ratio * reach), 2))
    curved = " vs ".join(f"{figure:z,.{places}f}" for figure in with_splines or ())
    return DisplayRow([*cells, curved or NO_FIGURE, f"{rows:,}"])
