"""Error rates before the labels come, from scores. The method is in docs/method.md.

Arrays have the axes row, period, column, side (negative, positive) and score bin, or the first few.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, over
from fairgauge.counts.statistics import SIDES, Statistics
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.protocol import Doubt
from fairgauge.measure.rates import RateMetric

# Bins are joined into bands of about this many labels, so that each has a share to learn.
_LABELS_A_BAND = 20
_FEWEST_BANDS, _MOST_BANDS = 2, 50
MOST_UNLEARNT = 0.1
"""The share of a group's decisions that may have no score, or one unlike any that was learnt."""
# The self-check looks at many periods all year. It also overlooks what the bands' width explains.
_WRONG_Z, _WRONG_SHARE = 4.0, 0.05


class Scores(NamedTuple):
    n: Floats
    label_0: Floats
    label_1: Floats

    @classmethod
    def of(cls, histogram: Statistics) -> "Scores":
        def sides(everyone: str, positive: str) -> Floats:
            both, own = histogram.column(everyone).values, histogram.column(positive).values
            return np.stack([both - own, own], axis=-2).astype(float)

        labels = (sides(f"label_{n}", f"positive_{n}") for n in (0, 1))
        return cls(sides("n", "positive"), *labels)

    @property
    def labelled(self) -> Floats:
        return self.label_0 + self.label_1

    def during(self, periods: slice) -> "Scores":
        return Scores._make(each[:, periods] for each in self)


@dataclass(frozen=True)
class Histograms:
    """The periods are the rule's own, then the one to learn from, and then those to check."""

    scores: Scores
    expected: Scores
    """The same, but weighted by any probabilities, and so never negative."""
    decisions: Floats
    """With or without a score."""
    own_periods: int
    noise: Floats
    """By column and one more axis: in units of the noise of a known group."""
    blocks: Ints
    information: Floats
    is_mixed: bool = False
    """The groups are by probability, so everyone's rows add to each group's noise."""

    def exposed(self, own: Floats) -> Floats:
        """The rows whose noise reaches each column, from the column's own."""
        return np.maximum(own, _like_everyone(own)) if self.is_mixed else own


def _like_everyone(own: Floats) -> Floats:
    """Each column's rows, spread over the sides and bins as everyone's are."""
    size = own.sum(axis=(-2, -1), keepdims=True)
    return own[:, :, -1:] * over(size, size[:, :, -1:])


class LabelEstimate:
    def __init__(self, histograms: Histograms, metric: RateMetric) -> None:
        self._all, self._metric, own = histograms, metric, histograms.own_periods
        self._own, self._learnt = slice(own), slice(own, own + 1)
        self._checked = slice(own + 1, None)
        self._needed = np.array([side in metric.needs_labels_on for side in SIDES])
        learnt, expected = (each.during(self._learnt) for each in self._both)
        self._first, self._last = _bands(expected.labelled, histograms.information[:, self._learnt])

        # Least squares can leave a band with next to nobody, so the weighted share makes up half.
        ones, labels = self._in_band(expected.label_1), self._in_band(expected.labelled)
        self._labels = np.maximum(self._in_band(learnt.labelled), labels / 2)
        lacking = self._labels - self._in_band(learnt.labelled)
        ones_learnt = self._in_band(learnt.label_1) + lacking * over(ones, labels)
        self._share = over(ones_learnt, self._labels)
        smoothed = (ones + 0.5) / (labels + 1)
        self._variance = smoothed * (1 - smoothed)
        self._exposed_labels = histograms.exposed(expected.labelled)

    @property
    def _both(self) -> tuple[Scores, Scores]:
        return self._all.scores, self._all.expected

    def _in_band(self, by_bin: Floats) -> Floats:
        """For each bin, the sum over its band."""
        running = by_bin.cumsum(axis=-1)
        through = np.take_along_axis(running, self._last, axis=-1)
        return np.asarray(through - np.take_along_axis(running - by_bin, self._first, axis=-1))

    def _learning_variance(self, scores: Floats) -> Floats:
        """By side: that of the number of labels 1 which is estimated for some scores."""
        weight = over(self._in_band(scores), self._labels)
        return np.asarray((weight**2 * self._exposed_labels * self._variance).sum(axis=-1))

    def _in_metric(self, names: tuple[str, ...], label: int) -> Floats:
        """By side, 1 where the outcome with this label is among the names."""
        return np.array([outcomes[label] in names for outcomes in SIDES.values()], float)

    def estimate(self) -> Correlated:
        histograms, metric, share = self._all, self._metric, self._share
        scores, expected = (each.n[:, self._own] for each in self._both)
        ones, everyone = (scores * share).sum(axis=-1), scores.sum(axis=-1)
        hits, among = (
            [self._in_metric(own, n) for n in (0, 1)] for own in (metric.hits, metric.among)
        )
        total, size = ((everyone - ones) @ own[0] + ones @ own[1] for own in (hits, among))
        value = over(total, size)

        # How far one more person of each side, with the label 0 or 1, moves the value.
        zero, one = (over(hits[n] - value[..., None] * among[n], size[..., None]) for n in (0, 1))
        moves = zero[..., None] + share * (one - zero)[..., None]
        # As for a mean, a small group's own spread is usually too low.
        spreads = (
            (own * moves**2).sum(axis=(-2, -1)) for own in (expected, _like_everyone(expected))
        )
        sampling = np.maximum(*spreads)
        learning = (self._learning_variance(scores) * (one - zero) ** 2).sum(axis=-1)
        noise = np.concatenate(
            [
                np.sqrt(sampling)[..., None] * histograms.noise[:, self._own],
                np.sqrt(learning)[..., None] * histograms.noise[:, self._learnt],
            ],
            axis=-1,
        )
        effective = size * histograms.information[:, self._own]
        # What has not been learnt for some of a group's people is undefined, not 0.
        learnt = self._all.expected.labelled[:, self._learnt].sum(axis=-1) > 0
        size = np.where((~learnt & (everyone > 0.5) & self._needed).any(axis=-1), 0, size)
        return Correlated.of(value, size, noise, histograms.blocks[:, self._own], effective)

    def doubts(self, min_group_size: int, min_label_coverage: float) -> Iterator[Doubt]:
        """Each is by row, the rule's own period or a single one, and column."""
        expected, decisions = self._all.expected, self._all.decisions
        learnt, own = expected.during(self._learnt), expected.n[:, self._own]
        labels, scored = learnt.labelled.sum(axis=-1), expected.n.sum(axis=-1)
        unscored = (np.abs(decisions - scored) > MOST_UNLEARNT * decisions + 1) & self._needed
        for periods, where in ((self._own, ""), (self._learnt, " of the learning period")):
            why = f"too many decisions{where} have no score to estimate a label from"
            yield Doubt(unscored[:, periods].any(axis=-1), why)
        for index, side in enumerate(SIDES):
            if self._needed[index]:
                sparse = labels < min_label_coverage * scored[:, self._learnt] - 1e-6
                yield Doubt(
                    sparse[..., index],
                    f"too few {side} decisions of the learning period have a label, so it says "
                    f"nothing sure of the others (min_label_coverage is {min_label_coverage:g})",
                )
        few = labels @ self._needed * self._all.information[:, self._learnt] < max(
            min_group_size, 1
        )
        why = f"the learning period has too few labels (min_group_size is {min_group_size:,})"
        yield Doubt(few, why)
        seen = learnt.labelled[:, :, -1:] > 0
        inside = (seen.cumsum(axis=-1) > 0) & (seen[..., ::-1].cumsum(axis=-1)[..., ::-1] > 0)
        unlearnt = (own * ~(inside & (labels > 0)[..., None])).sum(axis=-1) @ self._needed
        why = "too many scores lie outside those of the learning period"
        yield Doubt(unlearnt > MOST_UNLEARNT * (own.sum(axis=-1) @ self._needed), why)
        yield Doubt(
            self._was_wrong(over(labels, scored[:, self._learnt])),
            "the estimate has been wrong: labels that have come since disagree with what was "
            "learnt, so a score no longer means what it did; learn from a later period",
        )

    def _was_wrong(self, usual_coverage: Floats) -> Bools:
        """Whether more labels of one kind have already come than were foreseen in all.

        That holds however many are still to come, so early labels cannot mislead it.
        """
        histograms = self._all
        scores, expected = (each.during(self._checked) for each in self._both)
        size, people = scores.n.sum(axis=-1), expected.n.sum(axis=-1)
        coverage = np.maximum(usual_coverage, over(expected.labelled.sum(axis=-1), people))
        ones = (scores.n * self._share).sum(axis=-1)
        checking, learning = (
            (histograms.noise[:, periods] ** 2).sum(axis=-1, keepdims=True)
            for periods in (self._checked, self._learnt)
        )
        own = (histograms.exposed(expected.n) * self._variance).sum(axis=-1)
        variance = checking * (own + people * coverage * (1 - coverage))
        variance += learning * self._learning_variance(scores.n)
        margin = _WRONG_Z * np.sqrt(variance) + _WRONG_SHARE * np.abs(np.minimum(ones, size - ones))
        excess = np.maximum(
            scores.label_1.sum(axis=-1) - coverage * ones,
            scores.label_0.sum(axis=-1) - coverage * (size - ones),
        )
        wrong = (excess > margin + 1) & self._needed & (usual_coverage > 0)
        wrong = wrong.any(axis=(1, 3))[:, None]
        # A small group shows it late, so what is wrong for everyone is wrong for each group.
        return np.asarray(wrong | wrong[..., -1:])


def _bands(labels: Floats, information: Floats) -> tuple[Ints, Ints]:
    """For each bin, the first and the last bin of its band."""
    total = labels.sum(axis=-1, keepdims=True)
    count = total * information[..., None, None] // _LABELS_A_BAND
    before = over(labels.cumsum(axis=-1) - labels, total)
    band = np.floor(before * np.clip(count, _FEWEST_BANDS, _MOST_BANDS) + 1e-9)
    band = np.minimum(band, (band * (labels > 0)).max(axis=-1, keepdims=True, initial=0))
    index = np.arange(labels.shape[-1])
    firsts = np.where(np.diff(band, prepend=-1) != 0, index, 0)
    lasts = np.where(np.diff(band, append=-1) != 0, index, len(index))
    last = np.minimum.accumulate(lasts[..., ::-1], axis=-1)[..., ::-1]
    return np.maximum.accumulate(firsts, axis=-1), last
