"""The metrics that are one count of outcomes over another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.config.model import Favourable
from fairgauge.counts.statistics import LABELLED, OUTCOMES, POSITIVE, SIDES, Statistics
from fairgauge.measure import contrast
from fairgauge.measure.protocol import Z_95, Estimate, Metric


@dataclass(frozen=True)
class Rate(Estimate):
    """`total` hits among `size` people."""

    def mirrored(self, where: Bools) -> "Rate":
        return Rate(np.where(where, self.size - self.total, self.total), self.size)

    def bounds(self, z: float = Z_95) -> tuple[Floats, Floats]:
        """Wilson's interval, which is from 0 to 1 where there is no data."""
        hits, size = self.total, self.size
        spread = z * np.sqrt(hits * ((size - hits) / np.maximum(size, 1)) + z * z / 4)
        low, high = hits + z * z / 2 - spread, hits + z * z / 2 + spread
        scale = size + z * z
        return np.where(hits > 0, low / scale, 0.0), np.where(hits < size, high / scale, 1.0)

    z_score = staticmethod(contrast.z_score)
    exceeds = staticmethod(contrast.exceeds)


def label_coverage(outcomes: Statistics, side: str) -> Rate:
    """The labelled share of the positive or the negative decisions."""
    return Rate(outcomes.total(SIDES[side][:2]), outcomes.total(SIDES[side]))


@dataclass(frozen=True, kw_only=True)
class RateMetric(Metric):
    hits: tuple[str, ...]
    among: tuple[str, ...]
    is_count = True

    def estimate(self, own: Statistics, everyone: Statistics) -> Rate:
        hits = own.total(self.hits)
        size = (everyone if self.of_everyone else own).total(self.among)
        return Rate(hits, np.broadcast_to(size, hits.shape))


def rates(favourable: Favourable) -> list[RateMetric]:
    def rate(name: str, title: str, hits: tuple[str, ...], of: Any, **more: bool) -> RateMetric:
        among, unit, needs_labels_on = of
        return RateMetric(name, title, unit, needs_labels_on, hits=hits, among=among, **more)

    # Each denominator has its outcomes, its words, and the decisions that need their labels.
    everyone = OUTCOMES, "decisions", ()
    labelled = LABELLED, "labels", ("positive", "negative")
    label_1 = ("tp", "fn"), "positive labels", ("positive", "negative")
    label_0 = ("tn", "fp"), "negative labels", ("positive", "negative")
    decided_1 = ("tp", "fp"), "labelled positive decisions", ("positive",)
    decided_0 = ("tn", "fn"), "labelled negative decisions", ("negative",)
    flagged = favourable == "negative"
    return [
        rate("selection_rate", "selection rate", POSITIVE, everyone, lower_is_better=flagged),
        rate("favourable_rate", "favourable rate", SIDES[favourable], everyone),
        rate("tpr", "true positive rate", ("tp",), label_1),
        rate("tnr", "true negative rate", ("tn",), label_0),
        rate("fpr", "false positive rate", ("fp",), label_0, lower_is_better=True),
        rate("fnr", "false negative rate", ("fn",), label_1, lower_is_better=True),
        rate("precision", "precision", ("tp",), decided_1),
        rate("npv", "negative predictive value", ("tn",), decided_0),
        rate("fdr", "false discovery rate", ("fp",), decided_1, lower_is_better=True),
        rate("for", "false omission rate", ("fn",), decided_0, lower_is_better=True),
        rate("accuracy", "accuracy", ("tp", "tn"), labelled),
        rate("prevalence", "prevalence", ("tp", "fn"), labelled),
        rate(
            "ppr", "share of all positive decisions", POSITIVE,
            (POSITIVE, "positive decisions in all", ()), lower_is_better=flagged, of_everyone=True,
        ),
        rate("label_coverage", "label coverage", LABELLED, everyone),
        rate(
            "group_share", "share of all decisions", OUTCOMES, (OUTCOMES, "decisions in all", ()),
            of_everyone=True, has_reference=False,
        ),
    ]  # fmt: skip
