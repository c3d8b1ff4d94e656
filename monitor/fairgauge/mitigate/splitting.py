"""Divides the rows into those that train, those that choose and those that only report."""

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold
from fairgauge.mitigate.features import where

PARTS = ("train", "validation", "test")
_SPELLINGS = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "test": 2}


def deal(strata: Ints, pattern: tuple[int, ...], seed: int) -> Ints:
    """Each row's part. Every stratum is shuffled and dealt out by the pattern, however small."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    parts = np.empty(len(strata), np.int64)
    parts[order] = np.resize(pattern, len(strata))
    return parts


def random_parts(groups: Ints, labels: Ints, seed: int) -> Ints:
    """Each row's position in `PARTS`: 60, 20 and 20% of each group's positives and negatives."""
    return deal(2 * groups + labels, (0, 1, 0, 2, 0), seed)


def given_parts(column: pd.Series) -> Ints:
    """Each row's position in `PARTS`, as a column of the user's names it."""
    parts = {}
    for text in column.unique():
        if fold(text) not in _SPELLINGS:
            place = where(column, text)
            raise InputError(f"{quote(text)} ({place}) is not train, validation or test")
        parts[text] = _SPELLINGS[fold(text)]
    return np.asarray(column.map(parts), np.int64)
