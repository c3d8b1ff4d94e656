"""Fairlearn's reductions, which retrain an ordinary classifier on reweighted labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from fairlearn import reductions
from lightgbm import LGBMClassifier
from sklearn.base import clone

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.mitigate.methods import estimators
from fairgauge.mitigate.methods.base import MetaClassifier
from fairgauge.mitigate.methods.draws import Draws, new_salt
from fairgauge.mitigate.methods.gaps import Gap, Gaps
from fairgauge.mitigate.methods.inputs import TrainingRows, check_count, check_range

_MOMENTS = {
    "selection_rate": reductions.DemographicParity,
    "tpr": reductions.TruePositiveRateParity,
    "fpr": reductions.FalsePositiveRateParity,
    "equalized_odds": reductions.EqualizedOdds,
}


def _train(model: Any, inputs: Any, y: Ints, weights: Floats) -> tuple[Any, Ints]:
    """A fitted model, and its decisions on the rows that trained it."""
    if type(model) is not LGBMClassifier or model.boosting_type != "gbdt" or model.objective:
        return estimators.fit_weighted(model, inputs, y, weights), model.predict(inputs)
    decisions = np.empty(len(y), np.int64)

    def keep(scores: Floats, _: object) -> list[Any]:
        decisions[:] = scores > 0.5
        return []

    def after_each_tree(state: Any) -> None:
        # LightGBM has these scores at hand, and predicting them costs half as much as training.
        if state.iteration + 1 == state.end_iteration:
            state.model.eval_train(keep)

    return model.fit(inputs, y, sample_weight=weights, callbacks=[after_each_tree]), decisions


@dataclass
class _Learner:
    """What Fairlearn trains. Its copies share `train`, which holds the features."""

    train: Callable[[bytes, bytes], tuple[Any, Ints]]

    def fit(self, X: object, y: Any, sample_weight: Any) -> Self:
        labels, weights = (np.asarray(array, float).tobytes() for array in (y, sample_weight))
        self.model, self.decisions = self.train(labels, weights)
        return self

    def predict(self, X: object) -> Ints:
        return self.decisions


@dataclass(eq=False, repr=False, kw_only=True)
class _Reduction(MetaClassifier):
    """A reduction. It keeps only the classifiers, as Fairlearn's objects hold the training data."""

    stage = "during"

    metric: Gap = "selection_rate"

    def _search(self, learner: _Learner, X: Floats, y: Ints, groups: Ints) -> None:
        raise NotImplementedError

    def _fit(self, rows: TrainingRows) -> None:
        # Fairlearn constrains every row's group, however small or unknown.
        used = np.isin(rows.codes, [code for code, _ in Gaps(rows, self.metric).cells])
        estimator = estimators.fresh(self.estimator, self.random_state)
        self.encoder_ = estimators.encoder_for(estimator, rows.X)
        inputs = self.encoder_.transform(rows.X[used])

        @lru_cache(8)  # Fairlearn comes back to weights that it has tried.
        def train(y: bytes, weights: bytes) -> tuple[Any, Ints]:
            labels = np.frombuffer(y).astype(int)
            return _train(clone(estimator), inputs, labels, np.frombuffer(weights).copy())

        self._search(_Learner(train), np.zeros((used.sum(), 1)), rows.y[used], rows.codes[used])


def _model(predictor: Any) -> Any:
    """The classifier in a predictor. Where the weights leave one label, Fairlearn makes its own."""
    return predictor.model if isinstance(predictor, _Learner) else predictor


@dataclass(eq=False, repr=False, kw_only=True)
class ExponentiatedGradient(_Reduction):
    """A mixture of classifiers that aims to keep every two groups within `max_difference`.

    The score is the chance of a positive decision, and a random draw decides. It comes from the
    row's features, so the same row always gets the same decision.
    """

    max_difference: float = 0.01
    max_iter: int = 20

    def _search(self, learner: _Learner, X: Floats, y: Ints, groups: Ints) -> None:
        check_range("max_difference", self.max_difference)
        check_count("max_iter", self.max_iter, 1)
        # Fairlearn bounds a group's distance from everyone, and two may lie on opposite sides.
        moment = _MOMENTS[self.metric](difference_bound=self.max_difference / 2)
        search = reductions.ExponentiatedGradient(learner, moment, max_iter=self.max_iter)
        search.fit(X, y, sensitive_features=groups)
        self.n_iter_ = search.last_iter_ + 1
        weights = search.weights_[search.weights_ > 0]
        self.predictors_ = [*map(_model, search.predictors_[weights.index])]
        self.weights_, self.salt_ = weights.to_numpy(), new_salt(self.random_state)

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        inputs = self.encoder_.transform(X)
        votes = [predictor.predict(inputs) for predictor in self.predictors_]
        return np.asarray(np.average(votes, axis=0, weights=self.weights_))

    def _decide(self, X: pd.DataFrame, groups: Any, scores: Floats) -> Bools:
        return Draws(self.encoder_.matrix(X), self.salt_).draw() < scores


@dataclass(eq=False, repr=False, kw_only=True)
class GridSearch(_Reduction):
    """The best of `grid_size` classifiers, each trained with multipliers up to `grid_limit`.

    `constraint_weight` is the share of the gap, against the error, in choosing it. The grid is one
    line, along which each group is pushed in proportion to its distance from everyone.
    """

    constraint_weight: float = 0.5
    grid_size: int = 15
    grid_limit: float = 1.0

    def _grid(self, learner: _Learner, X: Floats, y: Ints, groups: Ints) -> pd.DataFrame:
        """The multipliers to try. Fairlearn's grid has an axis per group: too coarse past two."""
        moment = _MOMENTS[self.metric]()
        moment.load_data(X, y, sensitive_features=groups)
        excess = moment.gamma(learner.fit(X, y, np.ones(len(y))).predict).clip(lower=0)
        line = excess * moment.prob_group_event[excess.index.droplevel("sign")].to_numpy()
        steps = np.linspace(0, self.grid_limit, self.grid_size) / (line.sum() or 1)
        return pd.DataFrame(np.outer(line, steps), index=line.index)

    def _search(self, learner: _Learner, X: Floats, y: Ints, groups: Ints) -> None:
        check_range("constraint_weight", self.constraint_weight)
        check_count("grid_size", self.grid_size, 2)
        check_range("grid_limit", self.grid_limit, 1e-9, np.inf)
        estimators.check_scoring(estimators.fresh(self.estimator, None))
        moment, weight = _MOMENTS[self.metric](), self.constraint_weight
        grid = self._grid(learner, X, y, groups)
        search = reductions.GridSearch(learner, moment, constraint_weight=weight, grid=grid)
        search.fit(X, y, sensitive_features=groups)
        self.estimator_ = _model(search.predictors_[search.best_idx_])

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return estimators.chance(self.estimator_, self.encoder_.transform(X))
