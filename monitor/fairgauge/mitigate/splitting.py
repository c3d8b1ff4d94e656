"""Divides the rows into those that train, those that choose and those that only report."""

import numpy as np

from fairgauge.mitigate.features import Column
from fairgauge.schema.counts import Ints
from fairgauge.schema.errors import InputError, quote
from fairgauge.schema.groups import fold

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


def given_parts(column: Column) -> Ints:
    parts = np.array([_SPELLINGS.get(fold(text), -1) for text in column.values])[column.positions]
    for position in column.positions[parts < 0][:1]:
        raise InputError(
            f"{quote(column.values[position])} ({column.where(position)}) "
            "is not train, validation or test"
        )
    return parts
