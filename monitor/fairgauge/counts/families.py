"""The kinds of sums that are kept, and the names under which the store and bundles hold them."""

from typing import Literal, NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.probabilities import GROUP_COLUMNS
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.value_sums import SUMS

Family = Literal["outcomes", "scores", "classes", "values", "probabilities"]
KEYS: dict[Family, tuple[str, ...]] = {
    "outcomes": ("bucket", "cell"),
    "scores": ("bucket", "cell", "bin"),
    "classes": ("bucket", "cell", "pair"),
    "values": ("bucket", "cell", "series"),
    "probabilities": ("bucket", "cell", "term"),
}
SUMMED: dict[Family, tuple[str, ...]] = {
    "outcomes": OUTCOMES,
    # Scores on their bin's lower edge, such as deciles, have lost nothing by being put in it.
    # The last three columns are the first three again, among the positive decisions.
    "scores": ("n", "label_0", "label_1", "on_edge", "positive", "positive_0", "positive_1"),
    "classes": ("n",),
    "values": SUMS,
    "probabilities": GROUP_COLUMNS,
}
COLUMNS = {family: (*KEYS[family], *SUMMED[family]) for family in KEYS}
TABLES: dict[Family, str] = {
    "outcomes": "counts",
    "scores": "scores",
    "classes": "classes",
    "values": "value_sums",
    "probabilities": "probability_sums",
}


class Source(NamedTuple):
    """Some of a family's sums. Those with a third key are named by that key and their column."""

    family: Family
    columns: tuple[str, ...]
    keys: tuple[int, ...] = ()
    """By default, all that occur."""


ALL_OUTCOMES = Source("outcomes", OUTCOMES)
ALL_SCORES = Source("scores", SUMMED["scores"][:4])
DECIDED_SCORES = Source("scores", tuple(n for n in SUMMED["scores"] if n != "on_edge"))
ALL_CLASSES = Source("classes", SUMMED["classes"])


def no_rows(family: Family) -> Ints:
    """An empty array of a family's columns."""
    return np.zeros((0, len(COLUMNS[family])), np.int64)
