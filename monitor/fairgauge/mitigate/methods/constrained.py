"""Boosting under constraints on the gaps, after the FairGBM paper (Cruz and others, 2023)."""

import warnings
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from fairgauge.base.arrays import Floats, Ints
from fairgauge.mitigate.encoding import Encoder
from fairgauge.mitigate.methods.base import Classifier
from fairgauge.mitigate.methods.estimators import LIGHTGBM
from fairgauge.mitigate.methods.gaps import Gap, Gaps
from fairgauge.mitigate.methods.inputs import TrainingRows, check_count, check_range

# Trees follow a multiplier with a lag, so plain ascent overshoots and swings. Acting on the
# present excess as well, as if this many more steps had been taken, damps that.
_LOOK_AHEAD = 10
_NEAR_ENOUGH = 0.05
"""A fit that works ends a little to either side of its limit, which is worth no warning."""


class _Lagrangian:
    """LightGBM's objective. Each call moves the multipliers, then gives the next tree's target.

    The multipliers climb on the real gaps in the decisions. The trees descend on a smooth proxy:
    the cross-entropy towards the decision that a row's group needs more of.
    """

    def __init__(self, y: Ints, gaps: Gaps, max_difference: float, step: float) -> None:
        self.y, self.gaps, self.max_difference = y, gaps, max_difference
        # A multiplier is shared among a cell's rows, so small cells take small steps.
        rivals = np.bincount(gaps.first)[gaps.first]
        self.steps = step / (1 / gaps.sizes[gaps.first] + 1 / gaps.sizes[gaps.second]) / rivals
        self.multipliers = np.zeros(len(gaps.first))

    def __call__(self, logits: Floats, data: lightgbm.Dataset) -> tuple[Floats, Floats]:
        excess = self.gaps.between(self.gaps.rates(logits >= 0)) - self.max_difference
        self.multipliers = np.maximum(0, self.multipliers + self.steps * excess)
        push = self.gaps.per_row(
            np.maximum(0, self.multipliers + _LOOK_AHEAD * self.steps * excess)
        )
        chance, weight = expit(logits), np.abs(push)
        gradient = chance - self.y + weight * (chance - (push < 0))
        return gradient, (1 + weight) * chance * (1 - chance)


@dataclass(eq=False, repr=False, kw_only=True)
class ConstrainedBoosting(Classifier):
    """Boosted trees trained to keep every two groups within `max_difference` on the training rows.

    `multiplier_rate` is the constraints' step, relative to `learning_rate`. `gap_` is the widest
    gap left on those rows: more trees close more of it, and `fit` warns if it is far past the
    limit. `n_jobs` is the number of threads.
    """

    stage = "during"

    metric: Gap = "selection_rate"
    max_difference: float = 0.01
    multiplier_rate: float = 15.0
    n_estimators: int = 150
    learning_rate: float = 0.08
    num_leaves: int = 20
    n_jobs: int = 1

    def _fit(self, rows: TrainingRows) -> None:
        check_range("max_difference", self.max_difference)
        check_range("multiplier_rate", self.multiplier_rate, high=np.inf)
        check_count("n_estimators", self.n_estimators, 1)
        check_range("learning_rate", self.learning_rate, 1e-6)
        check_count("num_leaves", self.num_leaves, 2, 2**17)
        check_count("n_jobs", self.n_jobs, 1, 1024)
        gaps, self.encoder_ = Gaps(rows, self.metric), Encoder().fit(rows.X)
        step = self.multiplier_rate * self.learning_rate
        options = {
            "objective": _Lagrangian(rows.y, gaps, self.max_difference, step),
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "seed": self.random_state,
            "n_jobs": self.n_jobs,
            "feature_pre_filter": False,
        }
        data = lightgbm.Dataset(self.encoder_.transform(rows.X), rows.y)
        self.booster_ = lightgbm.train(LIGHTGBM | options, data, self.n_estimators)
        self.gap_ = gaps.widest(self._score(rows.X, None) >= 0.5)
        if self.gap_ > self.max_difference + _NEAR_ENOUGH:
            warnings.warn(
                f"a gap of {self.gap_:.3f} is left on the training rows, where max_difference is "
                f"{self.max_difference:g}. More trees may close it, unless many rows have the "
                "same features: these can only change their decision all at once",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        matrix = self.encoder_.transform(X)
        return np.asarray(expit(self.booster_.predict(matrix, raw_score=True, n_jobs=self.n_jobs)))
