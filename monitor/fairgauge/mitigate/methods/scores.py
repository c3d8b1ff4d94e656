"""Scores from a model that has not seen the rows it scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.mitigate.encoding import kind_of, numbers
from fairgauge.mitigate.methods.base import PlainModel
from fairgauge.mitigate.methods.estimators import chance, encoder_for, fresh
from fairgauge.mitigate.methods.inputs import TrainingRows

FOLDS = 3


def folds(rows: TrainingRows, random_state: int | None) -> Iterator[tuple[Ints, Ints]]:
    """The positions of the training rows and of the held-out rows, for each fold."""
    if np.bincount(rows.y).min() < FOLDS:
        raise InputError(f"cross-fitting needs {FOLDS} positive and {FOLDS} negative labels")
    yield from StratifiedKFold(FOLDS, shuffle=True, random_state=random_state).split(rows.X, rows.y)


def held_out_scores(estimator: Any, rows: TrainingRows, random_state: int | None) -> Floats:
    """Each row's score from a model that was trained on the other folds.

    A model is too sure of its own training rows, so a cut-off found on them would miss.
    """
    model = fresh(estimator, random_state)
    inputs, scores = encoder_for(model, rows.X).transform(rows.X), np.empty(len(rows.y))
    for training, held_out in folds(rows, random_state):
        fitted = clone(model).fit(inputs.take(training, axis=0), rows.y[training])
        scores[held_out] = chance(fitted, inputs.take(held_out, axis=0))
    return scores


class Scorer:
    """A source of scores: a classifier that it trains, or a column if `estimator` is a name."""

    def __init__(self, estimator: Any, random_state: int | None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, rows: TrainingRows) -> Floats:
        """Train, and return scores of these rows that are safe to calibrate on."""
        if isinstance(self.estimator, str):
            return self.score(rows.X)
        scores = held_out_scores(self.estimator, rows, self.random_state)
        self.model = PlainModel(self.estimator, random_state=self.random_state).fit(rows.X, rows.y)
        return scores

    def score(self, X: pd.DataFrame) -> Floats:
        if isinstance(self.estimator, str):
            return _score_column(X, self.estimator)
        return self.model.predict_proba(X)[:, 1]


def _score_column(frame: pd.DataFrame, name: str) -> Floats:
    if name not in frame.columns:
        raise InputError(f"there is no column {quote(name)}: {suggest(name, map(str, frame))}")
    if kind_of(frame[name]) == "number":
        scores = numbers(frame[name])
        if ((scores >= 0) & (scores <= 1)).all():
            return scores
    raise InputError(f"the column {quote(name)} must hold a score from 0 to 1 in every row")
