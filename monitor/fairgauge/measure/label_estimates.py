"""Error rates before the labels come, from what scores meant in a period with labels.

Source: fairgauge's own method; see docs/method.md. It builds on the histogram binning of Zadrozny
and Elkan (2001), "Obtaining calibrated probability estimates from decision trees and naive Bayesian
classifiers".

Arrays have the axes row, period, column, side (negative, positive) and score bin, or the first few.

In the learning period, 60 of 100 selected people with a low score had the label 1, and 90 of 100
with a high score. The window has 300 with the low score and 100 with the high one:

>>> from fairgauge.measure.metrics import METRICS
>>> def selected(window, learning):
...     array = np.zeros((1, 2, 1, 2, 2))
...     array[0, :, 0, 1] = window, learning
...     return array
>>> scores = Scores(
...     n=selected([300, 100], [100, 100]),
...     label_0=selected([0, 0], [40, 10]),
...     label_1=selected([0, 0], [60, 90]),
... )
>>> ones = np.ones((1, 2, 1))  # For one recorded group, in both periods.
>>> histograms = Histograms(scores, scores, scores.n.sum(-1), 1, ones[..., None], ones, ones)
>>> LabelEstimate(histograms, METRICS["positive"]["precision"]).estimate().value.round(3).item()
0.675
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
    """Histograms of scores: of all decisions, and of those with each label."""

    n: Floats
    label_0: Floats
    label_1: Floats

    @classmethod
    def of(cls, histogram: Statistics) -> "Scores":
        def by_side(all_column: str, positive_column: str) -> Floats:
            both = histogram.column(all_column).values
            positive = histogram.column(positive_column).values
            return np.stack([both - positive, positive], axis=-2).astype(float)

        labels = (by_side(f"label_{label}", f"positive_{label}") for label in (0, 1))
        return cls(by_side("n", "positive"), *labels)

    @property
    def labelled(self) -> Floats:
        return self.label_0 + self.label_1

    def during(self, periods: slice) -> "Scores":
        return Scores._make(histogram[:, periods] for histogram in self)


@dataclass(frozen=True)
class Histograms:
    """All that labels are estimated from.

    The periods are those that the rule judges, then the one to learn from, and then those to check.
    """

    scores: Scores
    expected: Scores
    """The same scores, but weighted by any probabilities, and so never negative."""
    decisions: Floats
    """The number of decisions, with or without a score."""
    judged_periods: int
    noise: Floats
    """Each column's noise, on one more axis, in units of the noise of a recorded group."""
    blocks: Ints
    """Each column's block, as in `Correlated`."""
    information: Floats
    """The share of a column's people that would say as much if their group were recorded."""
    is_mixed: bool = False
    """Whether the groups are by probability, so that everyone's rows add to each group's noise."""

    def exposed(self, rows: Floats) -> Floats:
        """The rows whose noise reaches each column, given the rows that are in it."""
        return np.maximum(rows, _like_everyone(rows)) if self.is_mixed else rows


def _like_everyone(rows: Floats) -> Floats:
    """Each column's rows, spread over the sides and bins as everyone's are."""
    size = rows.sum(axis=(-2, -1), keepdims=True)
    return rows[:, :, -1:] * over(size, size[:, :, -1:])


def _is_among(outcomes: tuple[str, ...]) -> Floats:
    """A table by label and side, with 1 where that outcome is among those given."""
    return np.array(
        [[side[label] in outcomes for side in SIDES.values()] for label in (0, 1)], float
    )


class LabelEstimate:
    """What each band of scores meant in the learning period, and the rate that follows from it."""

    def __init__(self, histograms: Histograms, metric: RateMetric) -> None:
        self._histograms, self._metric, judged = histograms, metric, histograms.judged_periods
        self._judged, self._learning = slice(judged), slice(judged, judged + 1)
        self._checked = slice(judged + 1, None)
        self._needs_side = np.array([side in metric.needs_labels_on for side in SIDES])
        learnt, expected = self._during(self._learning)
        information = histograms.information[:, self._learning]
        self._first_bin, self._last_bin = _bands(expected.labelled, information)

        # Least squares can leave a band with next to nobody, so the weighted share makes up half.
        ones, labels = self._in_band(expected.label_1), self._in_band(expected.labelled)
        self._labels = np.maximum(self._in_band(learnt.labelled), labels / 2)
        lacking = self._labels - self._in_band(learnt.labelled)
        ones_learnt = self._in_band(learnt.label_1) + lacking * over(ones, labels)
        self._share_of_ones = over(ones_learnt, self._labels)
        smoothed = (ones + 0.5) / (labels + 1)
        self._label_variance = smoothed * (1 - smoothed)
        self._exposed_labels = histograms.exposed(expected.labelled)

    def _during(self, periods: slice) -> tuple[Scores, Scores]:
        """The `scores` and the `expected` scores of some periods."""
        return self._histograms.scores.during(periods), self._histograms.expected.during(periods)

    def _in_band(self, by_bin: Floats) -> Floats:
        """The sum over each bin's band."""
        running = by_bin.cumsum(axis=-1)
        through = np.take_along_axis(running, self._last_bin, axis=-1)
        return np.asarray(through - np.take_along_axis(running - by_bin, self._first_bin, axis=-1))

    def _learning_variance(self, scores: Floats) -> Floats:
        """The variance that learning gives the number of labels 1 for some scores, by side."""
        weight = over(self._in_band(scores), self._labels)
        return np.asarray((weight**2 * self._exposed_labels * self._label_variance).sum(axis=-1))

    def estimate(self) -> Correlated:
        """The metric in the judged periods, with the errors of sampling and of learning."""
        histograms = self._histograms
        scores = histograms.scores.n[:, self._judged]
        ones, people = (scores * self._share_of_ones).sum(axis=-1), scores.sum(axis=-1)
        hits, among = _is_among(self._metric.hits), _is_among(self._metric.among)
        total, size = ((people - ones) @ table[0] + ones @ table[1] for table in (hits, among))
        value = over(total, size)

        # How far one more person of each side, with the label 0 or 1, moves the value.
        by_zero, by_one = (
            over(hits[label] - value[..., None] * among[label], size[..., None]) for label in (0, 1)
        )
        noise = self._noise(by_zero, by_one)
        effective = size * histograms.information[:, self._judged]
        # What has not been learnt for some of a group's people is undefined, not 0.
        is_learnt = histograms.expected.labelled[:, self._learning].sum(axis=-1) > 0
        size = np.where((~is_learnt & (people > 0.5) & self._needs_side).any(axis=-1), 0, size)
        return Correlated.of(value, size, noise, histograms.blocks[:, self._judged], effective)

    def _noise(self, by_zero: Floats, by_one: Floats) -> Floats:
        """The estimate's noise, given how far a person with each label moves it."""
        histograms = self._histograms
        scores, expected = self._during(self._judged)
        moves = by_zero[..., None] + self._share_of_ones * (by_one - by_zero)[..., None]
        # As for a mean, a small group's own spread is usually too low.
        spreads = (
            (rows * moves**2).sum(axis=(-2, -1))
            for rows in (expected.n, _like_everyone(expected.n))
        )
        sampling = np.maximum(*spreads)
        learning = (self._learning_variance(scores.n) * (by_one - by_zero) ** 2).sum(axis=-1)
        return np.concatenate(
            [
                np.sqrt(sampling)[..., None] * histograms.noise[:, self._judged],
                np.sqrt(learning)[..., None] * histograms.noise[:, self._learning],
            ],
            axis=-1,
        )

    def doubts(self, min_group_size: int, min_label_coverage: float) -> Iterator[Doubt]:
        """The reasons not to judge, each by row, judged period or a single one, and column."""
        learnt = self._histograms.expected.during(self._learning)
        labels, scored = learnt.labelled.sum(axis=-1), learnt.n.sum(axis=-1)
        yield from self._lacks_scores()
        is_sparse = labels < min_label_coverage * scored - 1e-6
        for index, side in enumerate(SIDES):
            if self._needs_side[index]:
                yield Doubt(
                    is_sparse[..., index],
                    f"too few {side} decisions of the learning period have a label, so it says "
                    f"nothing sure of the others (min_label_coverage is {min_label_coverage:g})",
                )
        information = self._histograms.information[:, self._learning]
        yield Doubt(
            labels @ self._needs_side * information < max(min_group_size, 1),
            f"the learning period has too few labels (min_group_size is {min_group_size:,})",
        )
        yield Doubt(
            self._lies_outside(learnt), "too many scores lie outside those of the learning period"
        )
        yield Doubt(
            self._was_wrong(over(labels, scored)),
            "the estimate has been wrong: labels that have come since disagree with what was "
            "learnt, so a score no longer means what it did; learn from a later period",
        )

    def _lacks_scores(self) -> Iterator[Doubt]:
        decisions, scored = self._histograms.decisions, self._histograms.expected.n.sum(axis=-1)
        too_many = (np.abs(decisions - scored) > MOST_UNLEARNT * decisions + 1) & self._needs_side
        for periods, when in ((self._judged, ""), (self._learning, " of the learning period")):
            why = f"too many decisions{when} have no score to estimate a label from"
            yield Doubt(too_many[:, periods].any(axis=-1), why)

    def _lies_outside(self, learnt: Scores) -> Bools:
        """Whether too many scores are beyond the range in which anyone had a label."""
        scores, has_label = self._histograms.expected.n[:, self._judged], learnt.labelled > 0
        of_anyone = has_label[:, :, -1:]
        from_lowest = of_anyone.cumsum(axis=-1) > 0
        up_to_highest = of_anyone[..., ::-1].cumsum(axis=-1)[..., ::-1] > 0
        is_learnt = from_lowest & up_to_highest & has_label.any(axis=-1, keepdims=True)
        unlearnt = (scores * ~is_learnt).sum(axis=-1) @ self._needs_side
        return np.asarray(unlearnt > MOST_UNLEARNT * (scores.sum(axis=-1) @ self._needs_side))

    def _was_wrong(self, usual_coverage: Floats) -> Bools:
        """Whether more labels of one kind have already come than were foreseen in all.

        That holds however many are still to come, so early labels cannot mislead it.
        """
        histograms = self._histograms
        scores, expected = self._during(self._checked)
        size, people = scores.n.sum(axis=-1), expected.n.sum(axis=-1)
        coverage = np.maximum(usual_coverage, over(expected.labelled.sum(axis=-1), people))
        ones = (scores.n * self._share_of_ones).sum(axis=-1)
        checking, learning = (
            (histograms.noise[:, periods] ** 2).sum(axis=-1, keepdims=True)
            for periods in (self._checked, self._learning)
        )
        of_labels = (histograms.exposed(expected.n) * self._label_variance).sum(axis=-1)
        variance = checking * (of_labels + people * coverage * (1 - coverage))
        variance += learning * self._learning_variance(scores.n)
        margin = _WRONG_Z * np.sqrt(variance) + _WRONG_SHARE * np.abs(np.minimum(ones, size - ones))
        excess = np.maximum(
            scores.label_1.sum(axis=-1) - coverage * ones,
            scores.label_0.sum(axis=-1) - coverage * (size - ones),
        )
        wrong = (excess > margin + 1) & self._needs_side & (usual_coverage > 0)
        wrong = wrong.any(axis=(1, 3))[:, None]
        # A small group shows it late, so what is wrong for everyone is wrong for each group.
        return np.asarray(wrong | wrong[..., -1:])


def _bands(labels: Floats, information: Floats) -> tuple[Ints, Ints]:
    """The first and the last bin of each bin's band. Bands have about equally many labels."""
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
