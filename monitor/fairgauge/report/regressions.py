"""What an adjusted audit shows besides its verdicts: the regression's own figures."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from fairgauge.base.groups import join_values
from fairgauge.measure.protocol import Z_95
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.wording import group_label, places_for
from fairgauge.policy.measurement.regressed import Regression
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
_ROUNDING = 1e-9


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
    fitted = [(finding, finding.regression) for finding in block.findings if finding.regression]
    if not fitted:
        return []
    if block.first.is_mean:
        headings = ["Coefficient (95% range)", "Standard error"]
        method = "Least squares with robust errors; the coefficient is the adjusted gap."
    else:
        headings = ["Coefficient", "Standard error", "Odds ratio (95% range)", "Own people"]
        method = (
            "Logit with robust errors; the coefficient is the gap in the log odds of the "
            f"{block.first.metric_title}. Own people: the group's figure, and what the same people "
            "would get in the reference."
        )
    notes = [
        f"{method} With splines: the adjusted figures again, from a second fit in which each "
        "number's effect may curve."
    ]
    if real_gaps := [
        who(finding)
        for finding, fit in fitted
        if finding.status == "ok" and abs(fit.coefficient) > Z_95 * fit.standard_error + _ROUNDING
    ]:
        notes.append(
            "Within the limit, but with a gap that is statistically significant at 5%: "
            f"{'; '.join(real_gaps)}."
        )
    columns = word_columns("Group", "Against") + figure_columns(*headings, "With splines", "Rows")
    return [DisplayTable(columns, [_row(*each) for each in fitted], "The regression", notes=notes)]


def _row(finding: Finding, fit: Regression) -> DisplayRow:
    places = min(max(places_for(fit.standard_error), 1), 6) if finding.is_mean else 3

    def written(*figures: float) -> str:
        return " vs ".join(f"{figure:z,.{places}f}" for figure in figures) or NO_FIGURE

    low, high = (fit.coefficient + z * fit.standard_error for z in (-Z_95, Z_95))
    cells: list[DisplayCell] = [who(finding), group_label(finding.reference or {})]
    if fit.odds_ratio is None:
        cells += [ranged(fit.coefficient, (low, high), places), written(fit.standard_error)]
    else:
        cells += [written(fit.coefficient), written(fit.standard_error)]
        cells += [ranged(fit.odds_ratio, (math.exp(low), math.exp(high)), 2)]
        cells += [written(*fit.among_group)]
    return DisplayRow([*cells, written(*fit.with_splines or ()), f"{fit.rows:,}"])
