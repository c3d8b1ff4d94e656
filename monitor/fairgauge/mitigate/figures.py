"""A model's figures on some rows. All come from the evaluator, as an audit's do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import UNKNOWN
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.records import VerdictRecord, from_record, to_record
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.audit import Described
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

    def counts(self, decisions: Ints) -> Counts:
        cell, values = pd.MultiIndex.from_frame(self.attributes).factorize()
        pairs = (zip(self.attributes, each, strict=True) for each in values)
        cells = [tuple(sorted(pair for pair in some if pair[1] != UNKNOWN)) for some in pairs]
        return Counts.from_columns(cells, cell=cell, decision=decisions, label=self.labels)


@dataclass(frozen=True)
class Judge:
    groupings: Sequence[tuple[str, ...]]
    """The first is the one being corrected."""
    policies: Sequence[Policy]
    model: str
    favourable: Favourable | None

    def verdicts(self, counts: Counts) -> list[Any]:
        return [verdict for policy in self.policies for verdict in self._judge(policy, counts)]

    def _judge(self, policy: Policy, counts: Counts) -> list[Any]:
        model = Model(favourable=self.favourable) if self.favourable else Model()
        return [*map(to_record, judge_whole(policy, self.model, model, counts))]

    def figures(self, counts: Counts) -> Described:
        rules: list[Described] = [{"metric": metric, "min_group_size": 1} for metric in _OVERALL]
        rules += [{"metric": metric, "by": list(self.groupings), **_ANY_GAP} for metric in GAPS]
        measured = self._judge(ad_hoc_policy(rules), counts)
        overall = {v["metric"]: v for v in measured if not v["by"]}
        figures: Described = {metric: overall[metric]["value"] for metric in _OVERALL}
        intervals = {metric: overall[metric]["interval"] for metric in _OVERALL}
        gaps = [_widest(measured, by, metric) for by in self.groupings for metric in GAPS]
        own = {gap["metric"]: gap for gap in gaps[: len(GAPS)]}
        odds = own["tpr"], own["fpr"]
        own["equalized_odds"] = max(odds, key=lambda gap: _or_worst(gap["difference"]))
        for metric, gap in own.items():
            figures[f"{metric}_difference"] = gap["difference"]
            intervals[f"{metric}_difference"] = gap["interval"]
        limited = [verdict for verdict in self.verdicts(counts) if verdict["limits"]]
        judged = [verdict for verdict in limited if verdict["status"] != "unknown"]
        return figures | {
            "intervals": intervals,
            "gaps": gaps,
            "status": max((v["status"] for v in limited), key=STATUSES.index, default=None),
            "excess": sum(_excess(v) for v in judged if v["status"] != "ok") if limited else None,
        }


def _or_worst(difference: float | None) -> float:
    return np.inf if difference is None else difference


def _excess(verdict: VerdictRecord) -> float:
    """How far past its limit a figure is, up to 1: a ratio to a rate of 0 has no end.

    A gap counts in its own units. As a share of a tight limit, nearly every trial would be at 1.
    """
    finding = from_record(verdict)
    figure, (low, high) = finding.figure, finding.allowed
    if figure is None:
        return float(finding.is_outside)
    if finding.compared == "ratio":
        past = max((low or 0) / max(figure, 1e-9), figure / (high or np.inf)) - 1
    else:
        past = max(0 if low is None else low - figure, 0 if high is None else figure - high)
    return min(max(past, 0), 1)


def _widest(measured: Sequence[Described], by: tuple[str, ...], metric: str) -> Described:
    """The gap from the lowest group to the highest, among those large enough to judge."""
    own = [v for v in measured if v["metric"] == metric and tuple(v["by"]) == by]
    others = [v for v in own if v["status"] != "unknown" and v["group"] != v["reference"]]
    gap: Described = {"by": list(by), "metric": metric}
    gap |= dict.fromkeys(("difference", "interval", "lowest", "highest"))
    if others:
        lowest = min(others, key=lambda verdict: verdict["difference"])
        low, high = lowest["interval"]
        gap |= {
            "difference": abs(lowest["difference"]),
            "interval": [max(0.0, -high), max(-low, high)],
            "lowest": lowest["group"],
            "highest": lowest["reference"],
        }
    return gap | {"not_judged": [v["group"] for v in own if v["status"] == "unknown"]}
