"""Finished counts, as a source that does its own counting sends them."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

from fairgauge.base.groups import Cell
from fairgauge.counts.counts import Counts

VERSION = 1
"""The version of the body of `POST /v1/counts`."""
HeldCause = Literal["partial", "overlap"]
"""Why a bucket is held back: its source saw only part of it, or it already holds events."""


class PushedBucket(NamedTuple):
    """One bucket of a body of finished counts."""

    start: int
    counts: Counts
    lost: dict[str, int]
    """How many decisions lost each part, as `Loss` names it."""
    lost_by_cell: tuple[tuple[str, Cell, int], ...] = ()
    """The part, cell and number of those of `lost` whose attributes are known."""
    withdrawn: int = 0
    """Decisions that the source saw in this bucket and took out, as when a revision moves them."""
    partial: bool = False
    """Whether the source may have seen only part of it."""
    sample: tuple[int, ...] = ()
    """The least hashes of the ids that the source saw in it, in order."""
    undated: int = 0
    """Lost decisions that are here only because the source ran now, and move with its next run."""


class Push(NamedTuple):
    """One body of finished counts."""

    model: str
    source: str
    until: float | None
    """The time that the source's counts now reach to, or None if it has finished for good."""
    buckets: list[PushedBucket]
    counted_at: float | None = None
    """When the source read its input. If it is given, it orders bodies in place of `until`."""
    adds: bool = False
    """Whether these are other decisions than the events in the same buckets."""
    replace: bool = False
    """Whether it is a repair, which may shrink a bucket or bring back what was retracted."""
    reason: str | None = None
    by: str | None = None
    revises: bool = False
    """Whether its decisions may be revisions of some that its source sent in earlier buckets."""

    def as_of(self, arrival: float) -> float:
        """The time that puts this body in order among its source's."""
        if self.counted_at is not None:
            return self.counted_at
        return arrival if self.until is None else self.until


class HeldBucket(TypedDict):
    """A bucket that was held back, as the answer lists it."""

    start: str
    cause: HeldCause
    decisions: int
    stored: int
    """The decisions that its source had sent before, or for an overlap the events."""


class PushAnswer(TypedDict):
    """The answer of `POST /v1/counts`."""

    buckets: int
    changed: int
    older: NotRequired[int]
    retracted: NotRequired[int]
    warning: NotRequired[str]
    held: NotRequired[list[HeldBucket]]
    error: NotRequired[str]


class Hole(NamedTuple):
    """One bucket of a body that was refused."""

    start: int
    decisions: dict[Cell, int]
    is_whole: bool
    """Whether those are all that it held. If not, it is taken to be of its source's usual size."""


class RefusedPush(NamedTuple):
    """A body of finished counts that was refused, as far as it could be read."""

    model: str
    source: str
    """Empty if it could not be read."""
    holes: list[Hole]
    as_of: float | None = None
    """As for `Push`, if it could be read. No older body fills the holes."""
