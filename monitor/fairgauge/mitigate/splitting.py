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
    """60, 20 and 20% of each group's positive and negative rows."""
    return deal(2 * groups + labels, (0, 1, 0, 2, 0), seed)


def given_parts(column: pd.Series) -> Ints:
    parts = {text: _SPELLINGS.get(fold(text)) for text in column.unique()}
    for text in (text for text, part in parts.items() if part is None):
        raise InputError(f"{quote(text)} ({where(column, text)}) is not train, validation or test")
    return np.asarray(column.map(parts), np.int64)
