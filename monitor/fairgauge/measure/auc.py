"""The metric `auc`: how often a positive label has a higher score than a negative one.

Source: the variance is from DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under
two or more correlated receiver operating characteristic curves: a nonparametric approach".

The low bin holds 30 negative labels and 10 positive ones, and the high bin the reverse. A pair in
one bin is a tie, and counts as half:

>>> names = ("low", "label_0"), ("low", "label_1"), ("high", "label_0"), ("high", "label_1")
>>> histogram = Statistics(names, np.array([30, 10, 10, 30]))
>>> auc = AUC.estimate(histogram, histogram)
>>> np.round([auc.value, *auc.bounds()], 3).tolist()
[0.75, 0.655, 0.845]
"""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.families import ALL_SCORES, Source
from fairgauge.counts.score_bins import bin_edges
from fairgauge.counts.statistics import SIDES, Statistics
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Coverage, Doubt, Estimate, Metric
from fairgauge.measure.values import scores_misfit

# Two scores in one bin count as a tie. With more pairs hidden that way, the AUC may be 0.005 off.
_MOST_HIDDEN_PAIRS = 0.08
_LABELS = "label_0", "label_1"


def _shares(histogram: Statistics, column: str) -> tuple[Floats, Ints]:
    """Each bin's share of one column of the histogram, and that column's total."""
    counts = histogram.column(column).values.astype(float)
    total = counts.sum(axis=-1)
    counts /= np.maximum(total, 1)[..., None]
    return counts, np.asarray(total, np.int64)


def _summed_product(*factors: Floats | Ints) -> Floats:
    """The product of some arrays, summed over their last axis without being laid out."""
    return np.asarray(np.einsum(",".join(["...i"] * len(factors)) + "->...", *factors))


def _placements(histogram: Statistics) -> tuple[Floats, list[Floats], list[Ints]]:
    """The AUC, and for the negative and the positive labels DeLong's variance and their number."""
    (negative, negatives), (positive, positives) = (_shares(histogram, name) for name in _LABELS)
    beaten = negative.cumsum(axis=-1) - negative / 2
    beaten_by = 1 - positive.cumsum(axis=-1) + positive / 2
    auc = _summed_product(positive, beaten)
    beaten -= auc[..., None]
    beaten_by -= auc[..., None]
    spreads = [
        _summed_product(negative, beaten_by, beaten_by),
        _summed_product(positive, beaten, beaten),
    ]
    return auc, spreads, [negatives, positives]


class Auc(Metric):
    """The area under the ROC curve, from the histograms of scores by label."""

    is_linear = False

    @property
    def reads(self) -> Source:
        return ALL_SCORES

    def misfit(self, model: Model, of: str | None) -> str | None:
        return scores_misfit(model)

    def label_coverage(self, outcomes: Statistics, sums: Statistics) -> Iterator[Coverage]:
        yield from super().label_coverage(outcomes, sums)
        labelled = sums.column("label_0").total() + sums.column("label_1").total()
        yield Coverage(labelled, sums.column("n").total(), "scores have a label")

    def completeness(self, outcomes: Statistics, sums: Statistics) -> Coverage:
        return Coverage(sums.column("n").total(), outcomes.total(), "score")

    def doubts(self, sums: Statistics, estimate: Estimate, as_ratio: bool) -> Iterator[Doubt]:
        blurred = is_blurred(sums)
        why = "the scores lie too close together for their bins to give an AUC"
        yield Doubt(blurred, f"{why}; {_how_to_spread(sums)}" if blurred.any() else why)

    def estimate(self, sums: Statistics, everyone: Statistics) -> Mean:
        """The AUC. As for a mean, each variance is the larger of the group's and everyone's."""
        (auc, spreads, sizes), (_, pooled, _) = _placements(sums), _placements(everyone)
        variance = np.maximum(spreads, pooled) / np.maximum(sizes, 1)
        return Mean.with_error(auc, np.minimum(*sizes), variance.sum(axis=0))


def is_blurred(histogram: Statistics) -> Bools:
    """Whether the bins hide the order of too many scores."""
    negative, positive = (histogram.column(name) for name in _LABELS)
    rounded = histogram.column("on_edge").values < histogram.column("n").values
    hidden = _summed_product(negative.values * rounded.astype(float), positive.values)
    return np.asarray(hidden > _MOST_HIDDEN_PAIRS * negative.total() * positive.total())


def aucs_of(histograms: Statistics) -> Floats:
    """Each histogram's AUC, or NaN where the bins hide it or a label does not occur."""
    return np.where(is_blurred(histograms), np.nan, AUC.estimate(histograms, histograms).value)


def _how_to_spread(histogram: Statistics) -> str:
    """Advice on scaling scores to where the bins are finest."""
    sizes = histogram.column("n")
    is_used = sizes.values.reshape(-1, len(sizes.names)).any(axis=0)
    edges = np.array([bin_edges(name) for name in sizes.names])[is_used]
    low, high = edges.min(), edges.max()
    return (
        f"bins are finest from 0 to 1, so log (score - {low:g}) / {high - low:g} as well, and add "
        "a model that has it as `fields.score`, with any `threshold` scaled alike"
    )


AUC = Auc("auc", "AUC", "scores with the rarer label", tuple(SIDES))
