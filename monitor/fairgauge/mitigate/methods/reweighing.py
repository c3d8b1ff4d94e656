"""Weights under which label and group are independent (Kamiran and Calders)."""

from dataclasses import dataclass

import numpy as np

from fairgauge.mitigate.methods.base import DataCorrection
from fairgauge.mitigate.methods.inputs import TrainingData, TrainingRows, check_range


@dataclass(eq=False, repr=False, kw_only=True)
class Reweighing(DataCorrection):
    """Weights each row by P(label) / P(label | group), so every group has the same base rate.

    `strength` under 1 goes part of the way. A group with only one label keeps weights of 1.
    """

    strength: float = 1.0

    def _correct(self, rows: TrainingRows) -> TrainingData:
        check_range("strength", self.strength)
        weights, overall = np.ones(len(rows.y)), rows.prevalence
        for members in rows.members_by_group():
            labels = rows.y[members]
            if 0 < (base_rate := labels.mean()) < 1:
                wanted = base_rate + self.strength * (overall - base_rate)
                weights[members] = np.where(
                    labels, wanted / base_rate, (1 - wanted) / (1 - base_rate)
                )
        return rows.data(weights)
