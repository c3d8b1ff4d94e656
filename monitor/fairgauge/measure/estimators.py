"""The names of the two ways to estimate a group's figure from probabilities."""

from typing import Literal

Estimator = Literal["linear", "weighted"]
ESTIMATORS: tuple[Estimator, ...] = ("linear", "weighted")
