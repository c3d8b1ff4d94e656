"""Closing a gap after training with no attribute at prediction time.

Under limits on the gaps, the most accurate rule that cannot see the group cuts the score at one
half, after shifting it by a multiple of the chance of being in each group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from fairgauge.base.arrays import Floats, Ints
from fairgauge.mitigate.encoding import Encoder
from fairgauge.mitigate.methods.base import MetaClassifier
from fairgauge.mitigate.methods.estimators import boosting
from fairgauge.mitigate.methods.gaps import AMONG, Gap, Gaps
from fairgauge.mitigate.methods.inputs import TrainingRows, check_range
from fairgauge.mitigate.methods.scores import Scorer, folds

PROXY_WARNING = (
    "This method reads no attribute when it predicts, but it adjusts scores by its guess at one. "
    "The law may treat that as using the attribute. Take legal advice before you use it."
)

_SOFTNESS = 0.005
"""The width, in score, over which a decision is smoothed for the search."""
_LARGEST_SHIFT = 20
"""Where the features say little of the group, no finite multiple may close the gap."""
_APPROACH = np.append(np.linspace(1, 0, 16) ** 2, np.zeros(6))
"""The share of the excess over the limit that each round allows."""


class _Membership:
    """Each row's chance of being in each cell, from its features and its score."""

    def __init__(
        self,
        gaps: Gaps,
        matrix: Floats,
        rows: TrainingRows,
        training: Ints,
        random_state: int | None,
    ) -> None:
        self.cells = gaps.cells
        # A cell of tpr or fpr is a group and a label, so the group is guessed for either label.
        self.by_label = self.cells[0][1] != "selection_rate"
        codes = np.where(np.isin(rows.codes, [code for code, _ in self.cells]), rows.codes, -1)
        inputs = np.column_stack([matrix[training], rows.y[training] * self.by_label])
        self.model = boosting(n_estimators=60, num_leaves=16, reg_lambda=1)
        self.model.set_params(random_state=random_state).fit(inputs, codes[training])

    def _groups(self, matrix: Floats, label: int) -> dict[int, Floats]:
        """The chance of being in each group, by its code, if the label were this one."""
        chances = self.model.predict_proba(np.column_stack([matrix, np.full(len(matrix), label)]))
        return dict(zip(self.model.classes_, np.transpose(chances), strict=True))

    def chances(self, matrix: Floats, scores: Floats) -> Floats:
        if_negative = self._groups(matrix, 0)
        groups = (if_negative, self._groups(matrix, 1) if self.by_label else if_negative)
        labels = (1 - scores, scores)
        return np.column_stack(
            [
                sum(labels[label] * groups[label].get(code, 0) for label in AMONG[rate])
                for code, rate in self.cells
            ]
        )


def _candidates(scores: Floats, chances: Floats, gaps: Gaps, limit: float) -> Iterator[Floats]:
    """Multiples of each cell's chance to take from the score, for aims that tighten to the limit.

    With expected rates in place of real ones this is a convex problem, solved through its dual.
    Each round corrects the expected rates by how far the real ones were off. The looser aims
    matter where only random draws could meet the limit, as is usual for both error rates at once:
    the solution for the limit itself then ties a whole group at one half, and is of no use.
    """
    expected = np.maximum(chances.mean(axis=0), 1e-9)
    shares = chances / expected
    scale = np.minimum(expected[gaps.first], expected[gaps.second])

    def dual(point: Floats, slack: Floats) -> tuple[float, Floats]:
        margin = (scores - 0.5 - shares @ gaps.per_cell(point * scale)) / _SOFTNESS
        slope = slack - gaps.between(expit(margin) @ shares / len(scores)) * scale
        return _SOFTNESS * np.logaddexp(0, margin).mean() + point @ slack, slope

    yield np.zeros(len(expected))
    if (start := gaps.widest(scores >= 0.5)) <= limit:
        return
    point, error = np.zeros((2, len(scale)))
    bounds = [(0, _LARGEST_SHIFT)] * len(scale)
    for aim in limit + (start - limit) * _APPROACH:
        slack = (aim - error) * scale
        point = minimize(dual, point, (slack,), "L-BFGS-B", True, bounds=bounds, tol=1e-9).x
        multiples = gaps.per_cell(point * scale) / expected
        yield multiples
        decisions = scores - chances @ multiples >= 0.5
        off = gaps.between(gaps.rates(decisions) - decisions @ shares / len(scores))
        error += (off - error) / 2


def _multiples(scores: Floats, chances: Floats, gaps: Gaps, limit: float) -> tuple[Floats, float]:
    """The most accurate candidate within the limit, or else the nearest, and the gap it leaves."""
    tried = []
    for multiples in _candidates(scores, chances, gaps, limit):
        decisions = scores - chances @ multiples >= 0.5
        gap = gaps.widest(decisions)
        expected_errors = (0.5 - scores) @ decisions
        tried.append(((max(gap, limit), expected_errors), multiples, gap))
    _, multiples, gap = min(tried, key=lambda candidate: candidate[0])
    return multiples, gap


@dataclass(eq=False, repr=False, kw_only=True)
class ScoreShift(MetaClassifier):
    """Shifts the score by a multiple of the predicted membership of each group.

    The multiples are those that bring every two groups within `max_difference` on cross-fitted
    scores; `gap_` is the widest gap that they leave there. It can only close a gap as far as the
    features reveal the group. `estimator` is a classifier to train, or the name of a column of
    probabilities. See `warning`.
    """

    stage = "after"
    warning = PROXY_WARNING

    metric: Gap = "selection_rate"
    max_difference: float = 0.01

    def _fit(self, rows: TrainingRows) -> None:
        check_range("max_difference", self.max_difference)
        seed = self.random_state
        gaps, self.encoder_ = Gaps(rows, self.metric), Encoder().fit(rows.X)
        self.scorer_ = Scorer(self.estimator, seed)
        matrix, scores = self.encoder_.transform(rows.X), self.scorer_.fit(rows)
        chances = np.empty((len(scores), len(gaps.cells)))
        for training, held_out in folds(rows, seed):
            membership = _Membership(gaps, matrix, rows, training, seed)
            chances[held_out] = membership.chances(matrix[held_out], scores[held_out])
        self.multiples_, self.gap_ = _multiples(scores, chances, gaps, self.max_difference)
        self.membership_ = _Membership(gaps, matrix, rows, np.arange(len(scores)), seed)

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        scores = self.scorer_.score(X)
        chances = self.membership_.chances(self.encoder_.transform(X), scores)
        return np.clip(scores - chances @ self.multiples_, 0, 1)
