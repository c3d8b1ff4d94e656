"""What an explanation may ask of a model's counts, so that no more is read than it needs."""

from collections.abc import Collection
from typing import Protocol

from fairgauge.base.arrays import Ints
from fairgauge.base.times import Period
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family


class History(Protocol):
    """One model's counts over time."""

    def first_bucket(self, period: Period) -> int | None:
        """The first bucket of a period that holds decisions."""

    def buckets(self, period: Period) -> Ints:
        """The buckets of a period that hold decisions or once did, in order."""

    def rows_in(self, families: Collection[Family], buckets: Ints) -> Ints:
        """How many rows of some families each bucket has, in cells of all the attributes."""

    def read(
        self,
        splits: Collection[Attributes],
        families: Collection[Family],
        periods: Collection[Period],
    ) -> Counts:
        """The counts of some periods and no others, by each of some sets of attributes.

        All that lies between two neighbouring edges may be summed, so only those edges may be used.
        """
