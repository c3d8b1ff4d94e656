"""Finished counts, as a source that does its own counting sends them."""

from typing import NamedTuple

from fairgauge.base.groups import Cell
from fairgauge.counts.counts import Counts

VERSION = 1
"""Of the body of `POST /v1/counts`."""


class PushedBucket(NamedTuple):
    start: int
    counts: Counts
    lost: dict[str, int]
    """By part, as `Loss` names it."""
    lost_by_cell: tuple[tuple[str, Cell, int], ...] = ()
    """The part, cell and number of those of `lost` whose attributes are known."""


class Push(NamedTuple):
    model: str
    source: str
    until: float | None
    """The time that the source's counts now reach to, or None if it has finished for good."""
    buckets: list[PushedBucket]


class Hole(NamedTuple):
    """One bucket of a body that was refused."""

    start: int
    decisions: dict[Cell, int]
    is_whole: bool
    """Whether those are all that it held. If not, it is taken to be of its source's usual size."""


class RefusedPush(NamedTuple):
    model: str
    source: str
    """Empty if it could not be read."""
    holes: list[Hole]
