"""Finished counts, as a source that does its own counting sends them."""

from typing import NamedTuple

from fairgauge.counts.counts import Counts

VERSION = 1
"""Of the body of `POST /v1/counts`."""


class PushedBucket(NamedTuple):
    start: int
    counts: Counts
    lost: dict[str, int]
    """By part, as `Loss` names it."""


class Push(NamedTuple):
    model: str
    source: str
    until: float | None
    """The time that the source's counts now reach to, or None if it has finished for good."""
    buckets: list[PushedBucket]
