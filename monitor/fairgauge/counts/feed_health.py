"""What is known of a model's feed besides its counts. The guards read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.losses import LossBreakdown


def as_series(rows: Sequence[Sequence[int]] = ()) -> Ints:
    return np.array(rows, np.int64).reshape(-1, 2)


@dataclass(frozen=True)
class FeedHealth:
    """The arrays have rows of time and number."""

    lost: dict[str, Ints] = field(default_factory=dict)
    """For each part, as `Loss` names it: how many of a bucket's decisions lost it."""
    deleted_buckets: Ints = field(default_factory=as_series)
    """A 1 for each bucket whose counts `retention` has removed."""
    labels_arrived: Ints = field(default_factory=as_series)
    """By the hour in which they were stored, in order."""
    real_labels: Ints = field(default_factory=as_series)
    """By bucket, among the decisions that `unlabelled` applies to."""
    assumed_labels: Ints = field(default_factory=as_series)
    """By bucket, those that `unlabelled` filled in."""
    assumed_before: int = 0
    """The edge before which it applies."""
    sources: dict[str, float] = field(default_factory=dict)
    """For each source that sends finished counts: the time that they reach to."""
    loss_breakdown: LossBreakdown = field(default_factory=LossBreakdown)
    """Of `lost`. `losses.sum_losses` makes the two together."""
