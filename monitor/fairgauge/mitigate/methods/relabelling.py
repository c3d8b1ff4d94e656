"""Changing the training labels that a model doubts most, towards equal base rates."""

from dataclasses import dataclass, replace

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.mitigate.methods.base import DataCorrection
from fairgauge.mitigate.methods.inputs import TrainingData, TrainingRows, check_range
from fairgauge.mitigate.methods.scores import held_out_scores


def _candidates(rows: TrainingRows, doubt: Floats, strength: float) -> Ints:
    """The flips that would take each group to everyone's base rate, most doubted first."""
    chosen, overall = [], rows.prevalence
    for members in rows.members_by_group():
        surplus = strength * (rows.y[members].sum() - overall * len(members))
        spare = members[rows.y[members] == (surplus > 0)]
        chosen.append(spare[np.argsort(-doubt[spare], kind="stable")[: round(abs(surplus))]])
    flips: Ints = np.concatenate(chosen)
    return flips[np.argsort(-doubt[flips], kind="stable")]


def _flipped(rows: TrainingRows, flips: Ints) -> TrainingData:
    labels = rows.y.copy()
    labels[flips] ^= 1
    return replace(rows, y=labels).data()


@dataclass(eq=False, repr=False, kw_only=True)
class Massaging(DataCorrection):
    """Flips as many labels as equal base rates take (Kamiran and Calders).

    A group under everyone's base rate has its highest-scored negatives promoted, and one over it
    its lowest-scored positives demoted. `strength` under 1 goes part of the way.
    """

    strength: float = 1.0

    def _correct(self, rows: TrainingRows) -> TrainingData:
        check_range("strength", self.strength)
        doubt = np.abs(rows.y - held_out_scores(self.estimator, rows, self.random_state))
        return _flipped(rows, _candidates(rows, doubt, self.strength))


@dataclass(eq=False, repr=False, kw_only=True)
class LabelFlipping(DataCorrection):
    """Flips only labels that look wrong, and only where that brings base rates together.

    A label looks wrong when a model that has not seen it gives the other label a probability over
    `min_doubt`. At most `max_share` of all labels change.
    """

    max_share: float = 0.1
    min_doubt: float = 0.5

    def _correct(self, rows: TrainingRows) -> TrainingData:
        check_range("max_share", self.max_share)
        check_range("min_doubt", self.min_doubt)
        doubt = np.abs(rows.y - held_out_scores(self.estimator, rows, self.random_state))
        flips = _candidates(rows, doubt, 1)[: int(self.max_share * len(doubt))]
        return _flipped(rows, flips[doubt[flips] > self.min_doubt])
