"""Turns a frame, with its text, dates and gaps, into the numbers that a model needs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import spell

FeatureKind = Literal["number", "date", "text"]
_KINDS: dict[str, FeatureKind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "date"),
}


def as_frame(X: Any) -> pd.DataFrame:
    """The features as a data frame, from a frame, an array or a list of rows."""
    if not isinstance(X, pd.DataFrame):
        try:
            array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
        except (TypeError, ValueError) as error:
            # Its message would go on to print people's data.
            why = re.sub(r"\n.*(?=\nReshape)|\n.*", "", str(error), count=1, flags=re.S)
            raise InputError(f"the features must be a table, and not sparse. {why}") from None
        # In one array, the numbers of rows that also hold text would become text.
        X = pd.DataFrame(X if isinstance(X, list) else array)
    repeated = X.columns[X.columns.duplicated()].tolist()
    if repeated:
        raise InputError(f"two features are named {quote(repeated[0])}")
    return X


def training_frame(X: Any) -> pd.DataFrame:
    """The features as a data frame, which must not be empty."""
    frame = as_frame(X)
    if frame.empty:
        raise InputError(f"there are no {'features' if len(frame) else 'rows'} to learn from")
    return frame


def require(frame: pd.DataFrame, names: Iterable[Any], what: str = "feature") -> pd.DataFrame:
    """The columns that a model was trained on, in their order."""
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(f"the {what} {quote(absent[0])} was there in training, and is not now")
    return frame[list(names)]


def kind_of(column: pd.Series) -> FeatureKind:
    """Whether a column holds numbers, dates or text. Booleans and categoricals count as text."""
    return _KINDS.get(pd.api.types.infer_dtype(column, skipna=True), "text")


def numbers(column: pd.Series, kind: FeatureKind = "number") -> Floats:
    """Numbers, or dates as epoch seconds. What is missing or infinite is NaN."""
    try:
        if kind == "date":
            since = pd.to_datetime(column, utc=True, format="mixed") - pd.Timestamp(0, tz="UTC")
            column = since.dt.total_seconds()
        elif column.dtype.kind == "M":
            raise TypeError  # pandas would read the dates as numbers.
        values = pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"the feature {quote(column.name)} held {kind}s in training, and now holds other values"
        ) from None
    return np.where(np.isfinite(values), values, np.nan)


def texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's position among the distinct values, and those as text. Missing is empty."""
    try:
        positions, values = pd.factorize(column)
    except TypeError:
        raise InputError(f"the column {quote(column.name)} holds lists or mappings") from None
    return positions % (len(values) + 1), [*map(spell, values.tolist()), ""]


def as_text(column: pd.Series) -> pd.Series:
    """A column with every value spelt as text, and missing ones as empty text."""
    positions, values = texts(column)
    return pd.Series(np.array(values, object)[positions], column.index, object, column.name)


@dataclass(frozen=True)
class _Number:
    """The encoding of a number or date: standardised, with a flag if training had gaps."""

    kind: FeatureKind
    median: float
    mean: float
    spread: float
    has_gaps: bool

    @classmethod
    def learn(cls, column: pd.Series, kind: FeatureKind) -> Self:
        values = numbers(column, kind)
        present = values[~np.isnan(values)]
        if not present.size:
            return cls(kind, 0, 0, 1, False)
        spread = present.std() if np.ptp(present) else 1
        return cls(kind, np.median(present), present.mean(), spread, present.size < values.size)

    @property
    def suffixes(self) -> list[str]:
        return ["", "=(missing)"] if self.has_gaps else [""]

    def write(self, column: pd.Series, out: Floats) -> None:
        values = numbers(column, self.kind)
        gaps = np.isnan(values)
        out[:, 0] = (np.where(gaps, self.median, values) - self.mean) / self.spread
        out[:, 1:] = gaps[:, None]


@dataclass(frozen=True)
class _Text:
    """The encoding of text: a column for each common value, and one for any others."""

    values: list[str]
    has_other: bool

    @classmethod
    def learn(cls, column: pd.Series, most: int) -> Self:
        positions, values = texts(column)
        counts = pd.Series(np.bincount(positions, minlength=len(values))).groupby(values).sum()
        # Ties go by name, so that the order of the rows changes nothing.
        common = counts[counts > 0].sort_values(ascending=False, kind="stable").index
        return cls(list(common[:most]), len(common) > most)

    @property
    def suffixes(self) -> list[str]:
        suffixes = [f"={value or '(missing)'}" for value in self.values]
        return [*suffixes, "=(other)"] if self.has_other else suffixes

    def write(self, column: pd.Series, out: Floats) -> None:
        positions, values = texts(column)
        slots = {value: slot for slot, value in enumerate(self.values)}
        slot = np.array([slots.get(value, len(slots)) for value in values])[positions]
        rows = np.flatnonzero(slot < out.shape[1])
        out[rows, slot[rows]] = 1


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A frame as a dense matrix with no missing values.

    Numbers and dates are standardised; a gap takes the median and sets a flag. Text gets a column
    for each of its `max_categories` commonest values, missing among them, and one for the rest. A
    value never seen counts with the rest, or sets no column if there was no rest.

    After `fit`, `sources_` names the frame's column behind each column of the matrix.
    """

    def __init__(self, *, max_categories: int = 50) -> None:
        self.max_categories = max_categories

    def fit(self, X: Any, y: Any = None) -> Self:
        self.columns_ = {name: self._learn(column) for name, column in training_frame(X).items()}
        self.sources_ = [
            name for name, encoding in self.columns_.items() for _ in encoding.suffixes
        ]
        return self

    def _learn(self, column: pd.Series) -> _Number | _Text:
        if (kind := kind_of(column)) == "text":
            return _Text.learn(column, self.max_categories)
        return _Number.learn(column, kind)

    def transform(self, X: Any) -> Any:
        return self.matrix(X)

    def matrix(self, X: Any) -> Floats:
        """The encoded features. Unlike `transform`, it gives numbers in `Passthrough` too."""
        check_is_fitted(self)
        frame = require(as_frame(X), self.columns_)
        matrix, start = np.zeros((len(frame), len(self.sources_))), 0
        for name, encoding in self.columns_.items():
            end = start + len(encoding.suffixes)
            encoding.write(frame[name], matrix[:, start:end])
            start = end
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        names = [
            f"{name}{suffix}"
            for name, encoding in self.columns_.items()
            for suffix in encoding.suffixes
        ]
        return np.array(names, dtype=object)


class Passthrough(Encoder):
    """Hands on the columns of training as they are, to a model that encodes them itself."""

    def transform(self, X: Any) -> Any:
        return require(as_frame(X), self.columns_)
