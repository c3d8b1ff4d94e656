"""What every method is given: features, labels and groups, checked once."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import OVERFLOW, UNKNOWN, fold, join_values
from fairgauge.mitigate.encoding import texts, training_frame

NO_GROUP = -1
"""The code of a row whose group is not known. As in a policy, it is compared with no other."""

MIN_GROUP_SIZE = 30
"""As in a policy: a rate among fewer rows is mostly luck, and closing it would fit the luck."""

_NOT_KNOWN = frozenset({"", "nan", "unknown", UNKNOWN, OVERFLOW})


class TrainingData(NamedTuple):
    """The data as a correction left it. `weights` is None where all rows count alike."""

    X: pd.DataFrame
    y: Any
    sensitive_features: Any
    weights: Floats | None = None


@dataclass(frozen=True)
class TrainingRows:
    """What `fit` was given, checked: features, labels as 0 or 1, and groups as codes."""

    X: pd.DataFrame
    y: Ints
    codes: Ints
    """Each row's position in `groups`, or NO_GROUP."""
    groups: list[str]
    classes: Any
    """The negative and the positive label as they were given."""

    @classmethod
    def read(cls, X: Any, y: Any, sensitive_features: Any) -> Self:
        frame = training_frame(X)
        labels, classes = read_labels(y, len(frame))
        groups = _known_groups(sensitive_features, len(frame))
        codes = group_codes(sensitive_features, len(frame), groups)
        if len(groups) > MIN_GROUP_SIZE > np.bincount(codes[codes != NO_GROUP]).max():
            raise InputError(
                f"sensitive_features holds {len(groups):,} groups, and none has {MIN_GROUP_SIZE} "
                "rows; if it is a number, cut it into bands"
            )
        return cls(frame, labels, codes, groups, classes)

    def members_by_group(self) -> Iterator[Ints]:
        """The positions of each group's rows, in the order of `groups`."""
        return (np.flatnonzero(self.codes == code) for code in range(len(self.groups)))

    @property
    def prevalence(self) -> float:
        """The share of positive labels among the rows whose group is known."""
        return float(self.y[self.codes != NO_GROUP].mean())

    def data(self, weights: Floats | None = None) -> TrainingData:
        """The rows with their labels and groups spelt as the user knows them."""
        names = np.array([*self.groups, UNKNOWN], dtype=object)[self.codes]
        return TrainingData(self.X, self.classes[self.y], names, weights)


def read_labels(y: Any, size: int) -> tuple[Ints, Any]:
    """The labels as 0 and 1, and the two classes. As in scikit-learn, the later one is positive."""
    if y is None or np.asarray(y).shape not in ((size,), (size, 1)):
        raise InputError(f"y should be a 1d array, with one label for each of the {size} rows")
    values = pd.Series(column_or_1d(np.asarray(y), warn=True))
    labels, classes = pd.factorize(values, sort=True)
    if (labels < 0).any() or np.inf in classes:
        raise InputError("a label is missing; leave out the rows that have none")
    if len(classes) < 2:
        raise InputError("training needs both positive and negative labels, and y has one class")
    if len(classes) > 2:
        fault = f"y has {len(classes):,} classes, or is continuous"
        raise InputError(f"{fault}. Only binary classification is supported.")
    if list(classes) == [0, 1]:
        return labels, np.array([0, 1])
    warnings.warn(f"{quote(classes[1])} counts as positive; to choose, give 0 and 1", stacklevel=4)
    return labels, classes.to_numpy()


def compare_indexes(**arguments: Any) -> None:
    """Warn if pandas arguments have unequal indexes: as in scikit-learn, rows go by position."""
    indexes = {k: v.index for k, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (first, one), (second, other) in pairwise(indexes.items()):
        if len(one) == len(other) and not one.equals(other):
            warnings.warn(
                f"the index of {second} differs from that of {first}, and rows are matched by "
                "position: align them with .loc, or pass an array if their order is right",
                stacklevel=4,
            )


def _group_names(sensitive_features: Any, size: int) -> tuple[Ints, list[str | None]]:
    """Each row's position among the distinct groups, and their names: None if not known."""
    if sensitive_features is None:
        raise InputError(
            "this method needs each row's group: pass sensitive_features. In a search or a "
            "pipeline, set enable_metadata_routing=True, and leave `scoring` at its default"
        )
    if np.shape(sensitive_features)[:1] != (size,):
        raise InputError(f"sensitive_features must hold one group for each of the {size} rows")
    columns = [texts(column) for _, column in pd.DataFrame(sensitive_features).items()]
    positions, cells = pd.MultiIndex.from_arrays([rows for rows, _ in columns]).factorize()
    names: list[str | None] = []
    for cell in cells:
        parts = [values[position] for (_, values), position in zip(columns, cell, strict=True)]
        name = parts[0] if len(parts) == 1 else join_values(parts)
        names.append(name if _NOT_KNOWN.isdisjoint(map(fold, parts)) else None)
    return positions, names


def _known_groups(sensitive_features: Any, size: int) -> list[str]:
    """The known groups in order. Several columns are an intersection."""
    names = sorted(filter(None, _group_names(sensitive_features, size)[1]), reverse=True)
    groups = sorted({fold(name): name for name in names}.values())
    if len(groups) < 2:
        held = f"only {quote(groups[0])}" if groups else "none"
        raise InputError(f"a correction needs two groups or more; sensitive_features holds {held}")
    return groups


def group_codes(sensitive_features: Any, size: int, groups: list[str]) -> Ints:
    """Each row's position in `groups`, which are those of training, or NO_GROUP."""
    positions, names = _group_names(sensitive_features, size)
    code_by_name = {fold(name): code for code, name in enumerate(groups)}
    codes = np.array(
        [code_by_name.get(fold(name or ""), NO_GROUP) for name in names], dtype=np.int64
    )
    if any(names) and (codes == NO_GROUP).all():
        # Most likely the wrong column, which would switch the correction off unseen.
        stranger = next(filter(None, names))
        raise InputError(
            f"no group in sensitive_features was there in training, such as {quote(stranger)}: "
            + suggest(stranger, groups)
        )
    return codes[positions]


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not one of the choices. `name` is the subject of the message."""
    if value not in choices:
        raise InputError(f"{name} cannot be {quote(value)}: {suggest(str(value), choices)}")


def check_count(name: str, value: object, low: int, high: float = np.inf) -> None:
    if not isinstance(value, int | np.integer):
        raise InputError(f"{name} must be a whole number, not {quote(value)}")
    check_range(name, value, low, high)


def check_range(name: str, value: Any, low: float = 0, high: float = 1) -> None:
    is_number = isinstance(value, int | float | np.integer | np.floating) and np.isfinite(value)
    if not (is_number and low <= value <= high):
        allowed = f"from {low:g} to {high:.10g}" if np.isfinite(high) else f"of at least {low:g}"
        raise InputError(f"{name} must be a number {allowed}, not {quote(value)}")
