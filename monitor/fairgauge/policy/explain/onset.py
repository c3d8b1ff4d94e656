"""Finds when a gap opened."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import DAY, Period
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
    """The time at which a gap opened."""

    at: int
    version: str | None = None
    """A model version that took over from all the others at that very time."""


def _splits(gap: Gap, period: Period) -> Ints:
    """The times that are tried as the start."""
    start, end = period
    step = -((start - end) // (_MOST_SPLITS * gap.bucket)) * gap.bucket
    if step > DAY and DAY % gap.bucket == 0:  # Sums by day then answer.
        start, step = start // DAY * DAY, -(-step // DAY) * DAY
    return np.arange(start + step, end, step)


def stretches_tried(gap: Gap, period: Period) -> list[Period]:
    """The stretches between the times that are tried. No figure of the search divides one."""
    return [*pairwise([period[0], *_splits(gap, period).tolist(), period[1]])]


def first_compared(gap: Gap, period: Period) -> int:
    """The time from which a period holds both the group and its reference, and so a gap."""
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
    segments, figures = gap.figures(starts, ends)
    if not (segments and len(splits)):
        return None
    whole = figures.at(0, 0)
    before, after = (figures.at(0, 1 + n * len(splits) + np.arange(len(splits))) for n in (0, 1))
    variance = whole.variance * whole.size * (over(1, before.size) + over(1, after.size))
    if gap.is_adjusted:  # A period in which the groups share few strata says less than its size.
        variance = np.maximum(variance, before.variance + after.variance)
    moved, is_read = (after.value - before.value) * gap.weights, np.abs(gap.weights)
    enough = np.all(np.minimum(before.size, after.size) >= LEAST_PEOPLE * is_read, axis=1)
    z = np.where(enough, over(moved.sum(axis=1), np.sqrt(variance @ is_read)), 0)
    if z.max() < _CLEAR_Z:
        return None
    group_z, reference_z = np.where(enough, over(moved, np.sqrt(variance)).T, 0)
    if not gap.is_adjusted and abs(reference_z[z.argmax()]) < _REFERENCE_MOVED_Z:
        z = group_z  # The reference's noise would only blur the time.
    return _new_version(gap, starts, ends, splits, z) or Onset(_first_after(splits, z, after.size))


def _first_after(splits: Ints, z: Floats, after: Floats) -> int:
    """The best split. Across a pause in the feed all are alike, and the gap shows at its end."""
    return int(splits[np.flatnonzero(after[:, 0] == after[z.argmax(), 0])[-1]])


def _new_version(gap: Gap, starts: Ints, ends: Ints, splits: Ints, z: Floats) -> Onset | None:
    """The time at which one model version replaced the others, if the gap may have opened then."""
    if MODEL_VERSION in (*gap.group, *gap.segment):
        return None
    traffic = Measurement.without_rule(gap.measurement.model)
    versions = traffic.figures(gap.counts, [MODEL_VERSION], starts, ends)
    shares = over(versions.people, versions.people.sum(axis=1, keepdims=True))
    before, after = np.split(shares[1:], 2)
    split, version = np.unravel_index((after - before).argmax(), after.shape)
    replaced = after[split, version] - before[split, version] > _REPLACED
    if replaced and z[split] > 0 and z[split] ** 2 > z.max() ** 2 - _AS_LIKELY:
        return Onset(int(splits[split]), versions.groups[version][0])
    return None
