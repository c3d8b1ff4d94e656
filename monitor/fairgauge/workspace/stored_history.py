"""Reads from the store what an explanation asks of a model's counts."""

from collections.abc import Collection, Hashable, Iterable

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import UNKNOWN
from fairgauge.base.times import Period
from fairgauge.config.model import Model
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.store.first_seen import Value
from fairgauge.store.store import Store
from fairgauge.workspace.needed_counts import Needs, kept_apart, read_sums


class StoredHistory:
    """One model's `History`, as the store holds it `now`.

    It remembers its answers, since alerts that fire together ask much the same.
    """

    def __init__(self, store: Store, name: str, model: Model, now: float) -> None:
        self._store, self._name, self._model, self._now = store, name, model, now
        self._counts_read: dict[Hashable, Counts] = {}
        self._newcomers_read: dict[Hashable, dict[Value, int]] = {}

    def first_bucket(self, period: Period) -> int | None:
        return self._store.counts.first_filled_bucket(self._name, period)

    def buckets(self, period: Period) -> Ints:
        return self._store.counts.buckets_ever_filled(self._name, period)

    def rows_in(self, families: Collection[Family], buckets: Ints) -> Ints:
        return self._store.counts.rows_in(self._name, families, buckets)

    def read(
        self,
        splits: Collection[Attributes],
        families: Collection[Family],
        periods: Collection[Period],
    ) -> Counts:
        key = frozenset(splits), frozenset(families), frozenset(periods)
        if key not in self._counts_read:
            needs = Needs(self._model)
            for attributes in splits:
                needs.add(attributes, families, periods)
            self._counts_read[key] = read_sums(self._store, self._name, needs, self._now)
        return self._counts_read[key]

    def newcomers(self, summed: Iterable[str], period: Period, since: int) -> dict[Value, int]:
        """The values of any attribute that occur in a period, and had not occurred `since`.

        Each comes with its first bucket. A rule reads the attributes that are `summed`, so derived
        sums answer for those and for the model's versions.
        """
        attributes = kept_apart(self._model, summed)
        key = attributes, period, since
        if key not in self._newcomers_read:
            # Where the history starts, every value is there for the first time.
            if (first := self.first_bucket((since, period[1]))) is None:
                return {}
            period = max(period[0], first + 1), period[1]
            others = self._model.attributes.keys() - attributes
            found = self._store.first_seen.newcomers(self._name, others, period, since)
            self._newcomers_read[key] = found | self._newcomers_in_sums(attributes, period, since)
        return self._newcomers_read[key]

    def _newcomers_in_sums(
        self, attributes: Attributes, period: Period, since: int
    ) -> dict[Value, int]:
        needs = Needs(self._model)
        needs.add(attributes, ["outcomes"], [(since, period[0])])
        needs.add(attributes, ["outcomes"], [period], self._model.bucket)
        counts = read_sums(self._store, self._name, needs, self._now).split_by(attributes)
        buckets, cells = counts.outcomes[counts.statistics.total() > 0, :2].T
        first_of_cell = np.full(len(counts.cells), period[1])
        np.minimum.at(first_of_cell, cells, buckets)
        first: dict[Value, int] = {}
        for cell, bucket in zip(counts.cells, first_of_cell.tolist(), strict=True):
            first |= {value: min(bucket, first.get(value, bucket)) for value in cell}
        return {
            (attribute, value): bucket
            for (attribute, value), bucket in first.items()
            if period[0] <= bucket < period[1] and value != UNKNOWN and attribute != LIKELIEST
        }
