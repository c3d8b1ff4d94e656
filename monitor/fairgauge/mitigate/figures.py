"""A trial's figures on some rows. All come from the evaluator, as an audit's do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import UNKNOWN
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.mitigate.experiment_records import TrialFigures, WidestGap
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.whole_file import ad_hoc_policy, judge_whole

GAPS = ("selection_rate", "tpr", "fpr", "precision", "npv")
_OVERALL = ("accuracy", *GAPS)
# A limit that nothing can pass makes the evaluator give each gap with its interval.
_ANY_GAP = {"reference": "highest", "max_difference": 1, "evidence": "observed"}


@dataclass(frozen=True)
class Part:
    """The training, validation or test rows."""

    features: pd.DataFrame
    attributes: pd.DataFrame
    """Indexed by each row's position among all that were read."""
    labels: Ints
    groups: Any
    """Each row's group as the methods take it."""
    champion: Ints | None = None
    """The decisions of the model in use. No method sees them."""

    def counts(self, decisions: Ints) -> Counts:
        cell, values = pd.MultiIndex.from_frame(self.attributes).factorize()
        rows = (zip(self.attributes, row, strict=True) for row in values)
        cells = [tuple(sorted(pair for pair in pairs if pair[1] != UNKNOWN)) for pairs in rows]
        return Counts.from_columns(cells, cell=cell, decision=decisions, label=self.labels)


@dataclass(frozen=True)
class Judge:
    """Measures the decisions of trials, and holds them to the user's policies."""

    groupings: Sequence[tuple[str, ...]]
    """The first is the one being corrected."""
    policies: Sequence[Policy]
    model_name: str
    model: Model
    """What every trial gives: decisions of yes or no, about recorded groups."""

    def findings(self, counts: Counts) -> list[Finding]:
        return [finding for policy in self.policies for finding in self._judge(policy, counts)]

    def _judge(self, policy: Policy, counts: Counts) -> list[Finding]:
        return judge_whole(policy, self.model_name, self.model, counts)

    def figures(self, counts: Counts) -> TrialFigures:
        rules = [
            *({"metric": metric, "min_group_size": 1} for metric in _OVERALL),
            *({"metric": metric, "by": list(self.groupings), **_ANY_GAP} for metric in GAPS),
        ]
        measured = self._judge(ad_hoc_policy(rules), counts)
        overall = {finding.metric: finding for finding in measured if not finding.by}
        values = {metric: overall[metric].value for metric in _OVERALL}
        intervals = {metric: _interval(overall[metric]) for metric in _OVERALL}

        gaps = [_widest(measured, by, metric) for by in self.groupings for metric in GAPS]
        corrected = {gap["metric"]: gap for gap in gaps[: len(GAPS)]}
        corrected["equalized_odds"] = max(corrected["tpr"], corrected["fpr"], key=_size_or_worst)
        for metric, gap in corrected.items():
            values[f"{metric}_difference"] = gap["difference"]
            intervals[f"{metric}_difference"] = gap["interval"]

        limited = [finding for finding in self.findings(counts) if finding.limits]
        status = max((finding.status for finding in limited), key=STATUSES.index, default=None)
        excess = sum(_excess(f) for f in limited if f.is_outside) if limited else None
        rest = {"intervals": intervals, "gaps": gaps, "status": status, "excess": excess}
        return cast(TrialFigures, {**values, **rest})


def _interval(finding: Finding) -> list[float] | None:
    """A rate's or a difference's interval, which has no open end."""
    return None if finding.interval is None else cast(list[float], list(finding.interval))


def _size_or_worst(gap: WidestGap) -> float:
    return np.inf if gap["difference"] is None else gap["difference"]


def _excess(finding: Finding) -> float:
    """How far past its limit a figure is, up to 1: a ratio to a rate of 0 has no end.

    A gap counts in its own units. As a share of a tight limit, nearly every trial would be at 1.
    """
    figure, (low, high) = finding.figure, finding.allowed
    if figure is None:
        return float(finding.is_outside)
    if finding.compared == "ratio":
        past = max((low or 0) / max(figure, 1e-9), figure / (high or np.inf)) - 1
    else:
        past = max(0 if low is None else low - figure, 0 if high is None else figure - high)
    return min(max(past, 0), 1)


def _widest(measured: Sequence[Finding], by: tuple[str, ...], metric: str) -> WidestGap:
    """The gap from the lowest group to the highest, among those large enough to judge."""
    findings = [finding for finding in measured if finding.metric == metric and finding.by == by]
    gap = WidestGap(
        by=list(by),
        metric=metric,
        difference=None,
        interval=None,
        lowest=None,
        highest=None,
        not_judged=[finding.group for finding in findings if finding.status == "unknown"],
    )
    compared = [f for f in findings if f.status != "unknown" and not f.is_own_reference]
    if compared:
        lowest = min(compared, key=lambda finding: finding.difference or 0)
        interval = _interval(lowest)
        assert lowest.difference is not None and interval is not None
        low, high = interval
        gap["difference"] = abs(lowest.difference)
        gap["interval"] = [max(0.0, -high), max(-low, high)]
        gap["lowest"], gap["highest"] = lowest.group, lowest.reference
    return gap
