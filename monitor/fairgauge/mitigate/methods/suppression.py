"""Dropping the features that give the group away."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError
from fairgauge.mitigate.encoding import Encoder, kind_of, numbers, require, texts
from fairgauge.mitigate.methods.base import FeatureCorrection
from fairgauge.mitigate.methods.estimators import boosting
from fairgauge.mitigate.methods.gaps import Gaps
from fairgauge.mitigate.methods.inputs import TrainingData, TrainingRows, check_range


class _Suppression(FeatureCorrection):
    """A correction that drops features. `transform` gives a frame without those in `dropped_`."""

    def _proxies(self, X: pd.DataFrame, groups: Ints) -> list[Any]:
        raise NotImplementedError

    def _correct(self, rows: TrainingRows) -> TrainingData:
        groups = Gaps(rows, "selection_rate").cell_of
        self.dropped_ = self._proxies(rows.X[groups >= 0], groups[groups >= 0])
        self.kept_ = [name for name in rows.X.columns if name not in self.dropped_]
        return replace(rows, X=rows.X[self.kept_]).data()

    def _transform(self, X: pd.DataFrame, groups: Any) -> pd.DataFrame:
        return require(X, self.kept_)


def _correlation(column: pd.Series, groups: Ints) -> float:
    """The root of the adjusted R squared of a group's membership, for the group it reveals best.

    Unadjusted, a text with many values would seem to reveal every group.
    """
    members = np.eye(groups.max() + 1)[groups]
    members -= members.mean(axis=0)
    if kind_of(column) == "text":
        positions = texts(column)[0]
        fitted = pd.DataFrame(members).groupby(positions).transform("mean").to_numpy()
        terms = len(np.unique(positions))
    else:
        design = np.column_stack([np.ones(len(column)), Encoder().fit_transform(column.to_frame())])
        slopes, _, rank, _ = np.linalg.lstsq(design, members)
        fitted, terms = design @ slopes, int(rank)
    if terms >= len(column):
        return 0.0
    left = ((members - fitted).var(axis=0) / members.var(axis=0)).min()
    return float(np.sqrt(max(0, 1 - left * (len(column) - 1) / (len(column) - terms))))


@dataclass(eq=False, repr=False, kw_only=True)
class CorrelationSuppression(_Suppression):
    """Drops each feature whose correlation with being in some group is over `max_correlation`.

    For text that is the correlation ratio, which needs no order among the values.
    `correlations_` holds them all.
    """

    max_correlation: float = 0.4

    def _proxies(self, X: pd.DataFrame, groups: Ints) -> list[Any]:
        check_range("max_correlation", self.max_correlation)
        self.correlations_ = {name: _correlation(column, groups) for name, column in X.items()}
        proxies = [name for name in X if self.correlations_[name] > self.max_correlation]
        if proxies and len(proxies) == X.shape[1]:
            raise InputError(
                f"every feature is over max_correlation {self.max_correlation:.2f}; "
                f"the least has {min(self.correlations_.values()):.2f}"
            )
        return proxies


def _auc(model: Any, matrix: Floats, groups: Ints) -> Floats:
    """How well the model tells each group from the rest."""
    chances = model.predict_proba(matrix)
    return np.array([roc_auc_score(groups == code, chances[:, code]) for code in model.classes_])


@dataclass(eq=False, repr=False, kw_only=True)
class ImportanceSuppression(_Suppression):
    """Drops the feature that best predicts the group, until no AUC is over `max_auc`.

    It sees combinations, which a correlation does not. The last feature always stays; `auc_` is
    what the remaining ones reach on held-out rows.
    """

    max_auc: float = 0.75

    def _proxies(self, X: pd.DataFrame, groups: Ints) -> list[Any]:
        check_range("max_auc", self.max_auc, 0.5)
        kinds = [kind_of(column) for _, column in X.items()]
        # Text stays as LightGBM's categories, since the Encoder would pool most postcodes.
        matrix = np.column_stack(
            [
                pd.factorize(column)[0] + 1 if kind == "text" else numbers(column, kind)
                for kind, (_, column) in zip(kinds, X.items(), strict=True)
            ]
        ).astype(float)
        training, held_out_rows = train_test_split(
            np.arange(len(X)), test_size=0.3, stratify=groups, random_state=self.random_state
        )
        kept, dropped = list(range(len(kinds))), list[Any]()
        while True:
            model = boosting(n_estimators=40, learning_rate=0.2, min_data_per_group=5)
            text = [position for position, feature in enumerate(kept) if kinds[feature] == "text"]
            model.fit(matrix[np.ix_(training, kept)], groups[training], categorical_feature=text)
            held_out = matrix[np.ix_(held_out_rows, kept)]
            aucs = _auc(model, held_out, groups[held_out_rows])
            self.auc_ = float(aucs.max())
            if self.auc_ <= self.max_auc or len(kept) == 1:
                return dropped
            aucs_without = []
            for position in range(len(kept)):
                # The rows are in random order, so a roll shuffles the feature.
                shuffled = held_out.copy()
                shuffled[:, position] = np.roll(held_out[:, position], 1)
                aucs_without.append(_auc(model, shuffled, groups[held_out_rows])[aucs.argmax()])
            dropped.append(X.columns[kept.pop(int(np.argmin(aucs_without)))])
