"""The ordinary classifier inside a method: how it is made, fed and weighted."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.mitigate.encoding import Encoder, Passthrough

# Left to itself LightGBM times two ways of counting and takes the faster, so seeds do not repeat.
# It also takes every core, with threads that spin while they wait, so that it all but stops when
# another program is busy. One thread avoids that, and changes no setting of the process.
LIGHTGBM: dict[str, Any] = dict(deterministic=True, force_row_wise=True, n_jobs=1, verbose=-1)  # noqa: C408


def boosting(**options: Any) -> LGBMClassifier:
    """LightGBM's classifier, set to repeat its results and to use one thread."""
    return LGBMClassifier(**LIGHTGBM, **options)


def fresh(estimator: Any, random_state: int | None) -> Any:
    """An unfitted copy of a classifier, by default boosting, seeded where it has no seed."""
    if estimator is None:
        estimator = boosting()
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(
            "estimator must be a scikit-learn classifier, such as LogisticRegression(), "
            f"not {quote(estimator)}"
        )
    copy = clone(estimator)
    unseeded = [
        name
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unseeded, random_state))


def encoder_for(model: Any, X: pd.DataFrame) -> Encoder:
    """A fitted encoder: none for a model that picks its own columns, and else one to numbers."""
    picks_columns = any(isinstance(part, ColumnTransformer) for part in model.get_params().values())
    encoder: Encoder = (Passthrough() if picks_columns else Encoder()).fit(X)
    return encoder


def fit_weighted(model: Any, inputs: Any, y: Ints, weights: Floats | None) -> Any:
    """Fit a model with sample weights, if any. In a pipeline, they go to the last step."""
    if weights is None:
        return model.fit(inputs, y)
    last, prefix = model, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(f"{type(last).__name__} takes no sample_weight, which this method needs")
    # Under metadata routing a pipeline would refuse weights that the user did not request.
    with config_context(enable_metadata_routing=False):
        return model.fit(inputs, y, **{f"{prefix}sample_weight": weights})


def check_scoring(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        raise InputError(f"{type(model).__name__} gives no scores: it has no predict_proba")


def chance(model: Any, inputs: Any) -> Floats:
    """A fitted classifier's probability of a positive label."""
    check_scoring(model)
    # A model that saw one label has one column.
    return np.asarray(model.predict_proba(inputs)[:, : len(model.classes_)] @ model.classes_, float)
