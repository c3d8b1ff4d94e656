"""A model that the user has trained, behind one way of asking it."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import spell
from fairgauge.mitigate.settings import DataOptions


class Trained:
    """A user's classifier of two classes. Whatever it raises becomes an `InputError`."""

    def __init__(self, estimator: Any, options: DataOptions, label: str | None) -> None:
        """`estimator` is a fitted classifier, or the file that joblib or pickle saved it in."""
        is_path = isinstance(estimator, str | os.PathLike)
        self._model = _load(Path(estimator)) if is_path else estimator
        self.name = type(self._model).__name__
        if not hasattr(self._model, "predict_proba"):
            raise InputError(f"--estimator: a {self.name} gives no scores: it has no predict_proba")
        self.needs_attribute = bool(getattr(self._model, "needs_attribute", False))
        names = getattr(self._model, "feature_names_in_", None)
        self.features = None if names is None else [str(name) for name in names]
        self.classes = list(getattr(self._model, "classes_", (0, 1)))
        if len(self.classes) != 2:
            raise InputError(f"--estimator: it has {len(self.classes)} classes, and must have two")
        self.positive = _positive(self.classes, options, label or options.model.fields.label)
        """The position in `classes` of the one that is explained."""
        self.group_columns = list(getattr(self._model, "group_columns_", ()))

    def scores(self, features: pd.DataFrame, groups: Any) -> Floats:
        """The chance of the positive class."""
        chances = self._ask("predict_proba", features, groups)
        if chances.shape != (len(features), 2) or not np.isfinite(chances).all():
            raise InputError("--estimator: predict_proba must give two finite numbers for each row")
        return np.asarray(chances[:, self.positive], float)

    def decisions(self, features: pd.DataFrame, groups: Any) -> Ints:
        decided = self._ask("predict", features, groups)
        return np.asarray(decided == self.classes[self.positive], np.int64)

    def _ask(self, method: str, features: pd.DataFrame, groups: Any) -> Any:
        # The rows are in the same order, whatever their indexes say.
        groups = groups.set_axis(features.index) if isinstance(groups, pd.DataFrame) else groups
        keywords = {"sensitive_features": groups} if self.needs_attribute else {}
        try:
            with warnings.catch_warnings():
                # It is asked many times, and the diagnosis says once which columns it was given.
                warnings.filterwarnings("ignore", "X has feature names")
                return np.asarray(getattr(self._model, method)(features, **keywords))
        except Exception as error:  # It is the user's code, which may raise anything.
            raise InputError(
                f"--estimator: {self.name} failed on the features "
                f"{', '.join(map(str, features))}: {type(error).__name__}: {error}"
            ) from error


def _positive(classes: list[Any], options: DataOptions, column: str) -> int:
    """Which of a model's two classes is positive. If nothing says so, it is the second."""
    values = [*map(spell, classes)]
    for key in ("label", "decision"):
        with suppress(ValueError):
            read = options.coding.readers({key: (column, {*values})})[key]
            return [read(value) for value in values].index(1)
    if options.coding.positive:
        listed = " and ".join(map(quote, values))
        raise InputError(f"--estimator gives {listed}; name one of them with --positive")
    return 1


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    try:
        return joblib.load(path)
    except ImportError as error:
        raise InputError(f"{path}: the model needs code that is not installed: {error}") from None
    except Exception:  # Unpickling other bytes fails in many ways.
        raise InputError(f"{path}: not a model saved by joblib or pickle") from None
