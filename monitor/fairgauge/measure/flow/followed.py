"""The streams that a model's volumes are divided into: itself, its sources, segments and groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.groups import MODEL_VERSION, UNKNOWN, is_known
from fairgauge.base.times import DAY
from fairgauge.counts.cells import LEFT_OUT, Filter, GroupKey
from fairgauge.counts.volumes import DAY_START, DECISIONS, STREAM, Volumes
from fairgauge.measure.flow.lapses import ESTABLISHED
from fairgauge.measure.flow.streams import Streams

_RECENT = 28 * DAY
_STARTS_FOR_A_HABIT = 3


class Followed(NamedTuple):
    """Some streams of decisions, with their names."""

    streams: Streams
    names: Sequence[GroupKey]
    """One for each stream. Any stream past the last name is there only as the others' peer."""


def whole_model(volumes: Volumes, bucket: int) -> Followed:
    together = np.zeros(len(volumes.cells), np.int64)
    return Followed(Streams.from_rows(volumes.by_cell, together, bucket), [()])


def sources(volumes: Volumes, bucket: int) -> Followed:
    apart = np.arange(len(volumes.sources))
    streams = Streams.from_rows(volumes.by_source, apart, bucket, np.zeros_like(apart))
    return Followed(streams, [(name,) for name in volumes.sources])


def segments(volumes: Volumes, bucket: int, segmented_by: GroupKey, where: Filter) -> Followed:
    """A stream for each of a rule's segments, which is held against all the rest of the model."""
    keys, of_cell = volumes.grouper.groups(segmented_by, where)
    named = sum(map(is_known, keys))  # They come first.
    of_cell = np.where(of_cell == LEFT_OUT, named, np.minimum(of_cell, named))
    one_family = np.zeros(named + 1, np.int64)
    streams = Streams.from_rows(volumes.by_cell, of_cell, bucket, one_family)
    return Followed(streams, keys[:named])


def groups(
    volumes: Volumes, bucket: int, segmented_by: GroupKey, by: GroupKey, where: Filter
) -> Followed:
    """A stream for each group, which is held against the other named groups of its segment.

    People in no named group are nobody's peers, since their attributes may be on their way.
    """
    keys, of_cell = volumes.grouper.groups((*segmented_by, *by), where)
    keys = [*filter(is_known, keys)]  # They come first.
    family_of: dict[GroupKey, int] = {}
    families = [family_of.setdefault(key[: len(segmented_by)], len(family_of)) for key in keys]
    of_cell = np.where(of_cell < len(keys), of_cell, LEFT_OUT)
    streams = Streams.from_rows(volumes.by_cell, of_cell, bucket, np.array(families, np.int64))
    return Followed(streams, keys)


def is_passing(volumes: Volumes, attribute: str) -> bool:
    """Whether an attribute's values are meant to end, as model versions and job openings are.

    That is so where values that began late, and on several days, make half of the recent decisions.
    It goes by beginnings, because no loss of data can make those.
    """
    if attribute == MODEL_VERSION:
        return True
    values, of_cell = volumes.grouper.groups((attribute,), {})
    if not len(rows := volumes.by_cell):
        return False
    value, days = of_cell[rows[:, STREAM]], rows[:, DAY_START]
    began = np.full(len(values), days[-1])
    np.minimum.at(began, value, days)
    is_late = (began > days[0] + ESTABLISHED) & np.array([key != (UNKNOWN,) for key in values])
    if len(np.unique(began[is_late])) < _STARTS_FOR_A_HABIT:
        return False
    recent = rows[:, DECISIONS] * (days > days[-1] - _RECENT)
    return bool(2 * recent[is_late[value]].sum() >= recent.sum())
