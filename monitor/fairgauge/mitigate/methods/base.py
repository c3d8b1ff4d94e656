"""What the methods share: their form as scikit-learn classifiers.

Each is a dataclass of its settings. Saved models name these classes and their attributes, so
neither may be renamed, and a new attribute needs a default on the class.
"""

import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import TransformerTags
from sklearn.utils.validation import check_is_fitted

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.errors import InputError
from fairgauge.mitigate.encoding import as_frame, require, training_frame
from fairgauge.mitigate.methods import estimators, inputs
from fairgauge.mitigate.methods.inputs import TrainingData, TrainingRows

MethodStage = Literal["baseline", "before", "during", "after"]


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of every method. Unless `_decide` is overridden, a score of 0.5 is positive."""

    random_state: int | None = None

    stage: ClassVar[MethodStage]
    needs_attribute = False
    """Whether `predict` must be given each row's group."""
    warning = ""
    """What the law may hold against the method. `fit` gives it as a UserWarning."""
    group_columns_ = cast(tuple[Any, ...], ())
    """The names of the columns of `sensitive_features`, if `fit` was given several."""

    # With these, searches and pipelines pass the groups on without being asked to.
    __metadata_request__fit = __metadata_request__score = {"sensitive_features": True}
    __metadata_request__predict = __metadata_request__predict_proba = __metadata_request__fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, rows: TrainingRows) -> None:
        """Learn from the training rows, which have been checked."""
        raise NotImplementedError

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        """Each row's score from 0 to 1. `groups` is None unless the method `needs_attribute`."""
        raise NotImplementedError

    def _decide(self, X: pd.DataFrame, groups: Any, scores: Floats) -> Bools:
        return scores >= 0.5

    def _begin(self, X: Any, y: Any, groups: Any) -> None:
        """Start a fit. The last one is forgotten, so that a failure leaves no mixture of both."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if self.random_state is not None:
            inputs.check_count("random_state", self.random_state, 0, 2**31 - 1)
        if self.warning:
            warnings.warn(self.warning, stacklevel=3)
        inputs.compare_indexes(X=X, y=y, sensitive_features=groups)
        if isinstance(groups, pd.DataFrame) and groups.shape[1] > 1:
            self.group_columns_ = tuple(groups)

    def _finish(self, X: pd.DataFrame, classes: Any) -> Self:
        """Set the attributes by which scikit-learn knows a fitted classifier."""
        self.n_features_in_, self.classes_ = X.shape[1], classes
        if all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = X.columns.to_numpy(dtype=object)
        return self

    def _new_rows(self, X: Any, groups: Any, fitted: Any = "classes_") -> tuple[pd.DataFrame, Any]:
        """The checked features and groups of rows to predict. `fitted` is for `check_is_fitted`."""
        check_is_fitted(self, fitted)
        frame = as_frame(X)
        # A frame's columns are found by name, but an array's could be mixed up unseen.
        expected = getattr(self, "n_features_in_", frame.shape[1])
        if frame is not X and frame.shape[1] != expected:
            wanted = f"{type(self).__name__} is expecting {expected} features as input"
            raise InputError(f"X has {frame.shape[1]} features, but {wanted}")
        if not self.needs_attribute:
            return frame, None
        inputs.compare_indexes(X=X, sensitive_features=groups)
        if self.group_columns_ and isinstance(groups, pd.DataFrame) and groups.shape[1] > 1:
            groups = require(groups, self.group_columns_, "group column")
        return frame, groups

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        self._begin(X, y, sensitive_features)
        rows = TrainingRows.read(X, y, sensitive_features)
        self._fit(rows)
        return self._finish(rows.X, rows.classes)

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        frame, groups = self._new_rows(X, sensitive_features)
        scores = self._score(frame, groups) if len(frame) else np.empty(0)
        return np.column_stack([1 - scores, scores])

    def predict_with_proba(self, X: Any, *, sensitive_features: Any = None) -> tuple[Any, Floats]:
        """What `predict` and `predict_proba` give, for the work of one."""
        frame, groups = self._new_rows(X, sensitive_features)
        scores = self._score(frame, groups) if len(frame) else np.empty(0)
        decisions = np.array(self._decide(frame, groups, scores) if len(frame) else [], int)
        return self.classes_[decisions], np.column_stack([1 - scores, scores])

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Any:
        return self.predict_with_proba(X, sensitive_features=sensitive_features)[0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The accuracy."""
        inputs.compare_indexes(X=X, y=y, sample_weight=sample_weight)
        decisions = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, decisions, sample_weight=sample_weight))


@dataclass(eq=False, repr=False, kw_only=True)
class MetaClassifier(Classifier):
    """A method that wraps an ordinary classifier, by default boosting."""

    estimator: Any = field(default=None, kw_only=False)


class PlainModel(MetaClassifier):
    """An ordinary classifier on encoded features. It corrects nothing."""

    stage = "baseline"

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        self._begin(X, y, None)
        frame = training_frame(X)
        labels, classes = inputs.read_labels(y, len(frame))
        model = estimators.fresh(self.estimator, self.random_state)
        estimators.check_scoring(model)
        self.encoder_ = estimators.encoder_for(model, frame)
        encoded = self.encoder_.transform(frame)
        self.estimator_ = estimators.fit_weighted(model, encoded, labels, sample_weight)
        return self._finish(frame, classes)

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return estimators.chance(self.estimator_, self.encoder_.transform(X))


globals()["Baseline"] = PlainModel  # Models that the first release saved know it by this name.


class DataCorrection(MetaClassifier):
    """A correction that changes the training data, then trains `estimator` on it."""

    stage = "before"

    def _correct(self, rows: TrainingRows) -> TrainingData:
        raise NotImplementedError

    def correct(self, X: Any, y: Any, *, sensitive_features: Any) -> TrainingData:
        """The corrected data alone, to train a model of your own on. It discards an earlier fit."""
        self._begin(X, y, sensitive_features)
        return self._correct(TrainingRows.read(X, y, sensitive_features))

    def _fit(self, rows: TrainingRows) -> None:
        data = self.training_data_ = self._correct(rows)
        self.model_ = PlainModel(self.estimator, random_state=self.random_state)
        self.model_.fit(data.X, data.y == rows.classes[1], sample_weight=data.weights)

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return self.model_.predict_proba(X)[:, 1]

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle. A saved model travels, and people's records must not go with it."""
        return {k: v for k, v in super().__getstate__().items() if k != "training_data_"}


class FeatureCorrection(DataCorrection):
    """A correction that also changes new rows' features, so it can be a step of a pipeline."""

    __metadata_request__transform = {"sensitive_features": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def _transform(self, X: pd.DataFrame, groups: Any) -> pd.DataFrame:
        raise NotImplementedError

    def transform(self, X: Any, *, sensitive_features: Any = None) -> pd.DataFrame:
        """The corrected features of new rows. It works after `correct` as well as after `fit`."""
        return self._transform(*self._new_rows(X, sensitive_features, fitted=None))

    def fit_transform(self, X: Any, y: Any, *, sensitive_features: Any = None) -> pd.DataFrame:
        return self.fit(X, y, sensitive_features=sensitive_features).training_data_.X

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return super()._score(self._transform(X, groups), None)
