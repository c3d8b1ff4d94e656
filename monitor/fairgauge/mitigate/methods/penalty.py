"""Logistic regression that pays for the gaps it leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from fairgauge.base.arrays import Floats
from fairgauge.mitigate.encoding import Encoder
from fairgauge.mitigate.methods.base import Classifier
from fairgauge.mitigate.methods.gaps import Gap, Gaps
from fairgauge.mitigate.methods.inputs import TrainingRows, check_range

# Groups with equal mean probabilities can still get unequal decisions, so the penalty reads a
# steeper curve, which is nearer to the decision.
_STEEPNESS = 4


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedLogisticRegression(Classifier):
    """Minimises the log loss plus `penalty` times the mean squared gap between two groups.

    `C` is the inverse of the L2 penalty, as in scikit-learn. Nothing in it is random.
    """

    stage = "during"

    metric: Gap = "selection_rate"
    penalty: float = 10.0
    C: float = 1.0

    def _fit(self, rows: TrainingRows) -> None:
        check_range("penalty", self.penalty, high=np.inf)
        check_range("C", self.C, 1e-9, np.inf)
        gaps, self.encoder_ = Gaps(rows, self.metric), Encoder().fit(rows.X)
        matrix, size = self.encoder_.transform(rows.X), len(rows.y)

        def cost(weights: Floats) -> tuple[float, Floats]:
            slopes = weights[1:]
            logits = matrix @ slopes + weights[0]
            decisions = expit(_STEEPNESS * logits)
            apart = gaps.between(gaps.rates(decisions))
            loss = np.mean(np.logaddexp(0, logits) - rows.y * logits)
            loss += self.penalty * np.mean(apart**2) + slopes @ slopes / (2 * self.C * size)
            pull = gaps.per_row(2 * self.penalty * apart / len(apart))
            pull = pull * _STEEPNESS * decisions * (1 - decisions) + (expit(logits) - rows.y) / size
            return loss, np.append(pull.sum(), pull @ matrix + slopes / (self.C * size))

        start = np.zeros(1 + matrix.shape[1])
        best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-8}).x
        self.intercept_, self.coef_ = best[:1], best[None, 1:]

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return np.asarray(expit(self.encoder_.transform(X) @ self.coef_[0] + self.intercept_))
