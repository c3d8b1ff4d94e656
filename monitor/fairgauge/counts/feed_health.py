"""What is known of a model's feed besides its counts. The guards read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.losses import LossBreakdown


def as_series(rows: Sequence[Sequence[int]] = ()) -> Ints:
    """An array of rows of time and number, which keeps that shape when it is empty."""
    return np.array(rows, np.int64).reshape(-1, 2)


UNNAMED_SOURCE = "/"
"""Stands for a source that may be another team's alone. No source's own name has a slash."""


@dataclass(frozen=True)
class Lag:
    """How far Kafka, or a table or folder that may feed a model, has been read."""

    source: str | None
    """The table's or folder's name, or UNNAMED_SOURCE. None for Kafka."""
    caught_up_at: float | None
    """All that it held at this time is counted. None if no such time is known."""
    known_at: float
    """It is not behind for lacking what comes after this time."""
    usual: float = 0
    """The seconds that it gets behind when all is well."""
    polls: Literal["polled", "failing", "unserved"] = "polled"
    is_loaded: bool = True
    """Whether its first load has ended."""
    is_midway: bool = False
    """Whether it is part-way through a later load, of which a part alone would mislead."""
    has_only_outcomes: bool = False
    """Whether it has brought the model labels or actuals, and nothing else."""
    has_brought_rows: bool = False
    """Whether it has brought the model anything from the place that it points at now."""
    has_waiting_files: bool = False


@dataclass(frozen=True)
class FeedHealth:
    """A model's losses, labels and sources over time. The arrays have rows of time and number."""

    lost: dict[str, Ints] = field(default_factory=dict)
    """How many of a bucket's decisions lost each part, as `Loss` names it."""
    deleted_buckets: Ints = field(default_factory=as_series)
    """A 1 for each bucket whose counts `retention` has removed."""
    labels_arrived: Ints = field(default_factory=as_series)
    """The labels that were stored in each hour, in order."""
    real_labels: Ints = field(default_factory=as_series)
    """Each bucket's real labels, among the decisions that `unlabelled` applies to."""
    assumed_labels: Ints = field(default_factory=as_series)
    """The labels that `unlabelled` filled in, by bucket."""
    assumed_before: int = 0
    """The edge before which `unlabelled` applies."""
    sources: dict[str, float] = field(default_factory=dict)
    """The time that each source's finished counts reach to."""
    loss_breakdown: LossBreakdown = field(default_factory=LossBreakdown)
    """Whose the `lost` were, and why. `losses.sum_losses` makes the two together."""
    lags: Sequence[Lag] = ()
