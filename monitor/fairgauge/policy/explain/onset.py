"""Finds when a gap opened."""

from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.policy.explain.gap import Gap
from fairgauge.policy.measurement.measurement import Measurement

LEAST_PEOPLE = 10
# The largest of many splits' z passes this by chance in about one steady history of fifty.
_CLEAR_Z = 3.3
_REFERENCE_MOVED_Z = 2.5
_MOST_SPLITS = 700
# A split whose z squared is within this of the best is about as likely.
_AS_LIKELY = 8
_REPLACED = 0.9


class Onset(NamedTuple):
    at: int
    version: str | None = None
    """A model version that took over from all the others at that very time."""


def _splits(gap: Gap, period: Period) -> Ints:
    start, end = period
    step = -((start - end) // (_MOST_SPLITS * gap.bucket)) * gap.bucket
    return np.arange(start + step, end, step)


def first_compared(gap: Gap, period: Period) -> int:
    """From when a period holds both the group and its reference. Before that there is no gap."""
    edges = np.append(period[0], _splits(gap, period))
    ends = np.append(period[1], edges)
    earlier = gap.figures(np.full_like(ends, period[0]), ends)[1].size.sum(axis=0)[1:]
    lacks_one = ((earlier == 0) & (gap.weights != 0)).any(axis=1)
    return int(edges[lacks_one].max(initial=period[0]))


def find_onset(gap: Gap, period: Period) -> Onset | None:
    """The likeliest single change. None if the gap is no wider than at the period's start."""
    start, end = period
    splits = _splits(gap, period)
    starts = np.concatenate([[start], np.full_like(splits, start), splits])
    ends = np.concatenate([[end], splits, np.full_like(splits, end)])
    present, figures = gap.figures(starts, ends)
    if not (present and len(splits)):
        return None
    whole = figures.at(0, 0)
    before, after = (figures.at(0, 1 + n * len(splits) + np.arange(len(splits))) for n in (0, 1))
    variance = whole.variance * whole.size * (over(1, before.size) + over(1, after.size))
    if gap.is_adjusted:  # A period in which the groups share few strata says less than its size.
        variance = np.maximum(variance, before.variance + after.variance)
    moved, weights = (after.value - before.value) * gap.weights, np.abs(gap.weights)
    enough = np.all(np.minimum(before.size, after.size) >= LEAST_PEOPLE * weights, axis=1)
    z = over(moved.sum(axis=1), np.sqrt(variance @ weights)) * enough
    if z.max() < _CLEAR_Z:
        return None
    own, other = (over(moved, np.sqrt(variance)) * np.c_[enough]).T
    if not gap.is_adjusted and abs(other[z.argmax()]) < _REFERENCE_MOVED_Z:
        z = own  # The reference's noise would only blur the time.
    return _new_version(gap, starts, ends, splits, z) or Onset(_first_after(splits, z, after.size))


def _first_after(splits: Ints, z: Floats, after: Floats) -> int:
    """Across a pause in the feed all splits are alike, and the gap shows only at its end."""
    return int(splits[np.flatnonzero(after[:, 0] == after[z.argmax(), 0])[-1]])


def _new_version(gap: Gap, starts: Ints, ends: Ints, splits: Ints, z: Floats) -> Onset | None:
    if MODEL_VERSION in (*gap.group, *gap.segment):
        return None
    traffic = Measurement.without_rule(gap.measurement.model)
    figures = traffic.figures(gap.counts, [MODEL_VERSION], starts, ends)
    versions, sizes = figures.groups, figures.people
    before, after = np.split(over(sizes, sizes.sum(axis=1, keepdims=True))[1:], 2)
    split, version = np.unravel_index((after - before).argmax(), after.shape)
    replaced = after[split, version] - before[split, version] > _REPLACED
    if replaced and z[split] > 0 and z[split] ** 2 > z.max() ** 2 - _AS_LIKELY:
        return Onset(int(splits[split]), versions[version][0])
    return None
