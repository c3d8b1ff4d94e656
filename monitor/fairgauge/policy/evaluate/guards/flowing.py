"""Is it current? The guards on a model, source, segment or group whose decisions stop or thin."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import MODEL_VERSION, fold
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.volumes import Volumes
from fairgauge.measure.flow import followed
from fairgauge.measure.flow.followed import Followed
from fairgauge.measure.flow.lapses import ExpectedFlow
from fairgauge.policy.evaluate.guards.lapsed import Lapsed, follow, follow_period, looks
from fairgauge.policy.evaluate.guards.trips import Absence, GroupTrip, Inspection, Trip
from fairgauge.policy.evaluate.wording import name_group

THIN = 1 / 10
"""Under this share of its usual volume, a model, source or segment is thin."""
THIN_GROUP = 1 / 3
"""The share for a group, which can keep over a tenth while it loses one kind of decision."""
_NOT_LAPSED = -1
_T = TypeVar("_T")


def model_flows(inspection: Inspection) -> Iterator[Trip]:
    """Trip while the whole model has stopped or thinned."""
    if volumes := _volumes(inspection):
        model = _remembered(volumes, "model", followed.whole_model, inspection.model.bucket)
        for lapsed in _lapsed(inspection, volumes, "model", model, THIN):
            yield _for_every_segment(lapsed, "the model")


def sources_flow(inspection: Inspection) -> Iterator[Trip]:
    """Trip while one source has stopped or thinned, and the others flow.

    A young source may have been a trial or a backfill, so only an established one is missed.
    """
    volumes = _volumes(inspection)
    if volumes and len(volumes.sources) > 1:
        sources = _remembered(volumes, "sources", followed.sources, inspection.model.bucket)
        for lapsed in _lapsed(inspection, volumes, "sources", sources, THIN):
            trip = _for_every_segment(lapsed, f"source {lapsed.name[0]}")
            yield trip._replace(where=lapsed.established[:, None])


def segments_flow(inspection: Inspection) -> Iterator[Trip | Absence]:
    """Trip on a value of `each` or `where` that has stopped or thinned."""
    if not (volumes := _volumes(inspection)):
        return
    segmented_by, where, table = (
        _lasting(inspection, volumes),
        _filter(inspection),
        inspection.table,
    )
    if not (segmented_by or where):
        return
    key = "segments", segmented_by, repr(where)
    segments = _remembered(
        volumes, key, followed.segments, inspection.model.bucket, segmented_by, where
    )
    lapsed_streams = _lapsed(inspection, volumes, key, segments, THIN, (*segmented_by, *where))
    if not lapsed_streams:
        return
    place = {_folded(lapsed.name): index for index, lapsed in enumerate(lapsed_streams)}
    in_table = _projected(table.segments, inspection.rule.each, segmented_by)
    of_segment = np.array([place.get(name, _NOT_LAPSED) for name in in_table], np.int64)
    filtered = {name: " or ".join(values) for name, values in where.items()}

    def reason(index: int, time: int) -> str:
        segment = dict(zip(segmented_by, lapsed_streams[index].name, strict=True))
        return lapsed_streams[index].reason(time, name_group(filtered | segment))

    yield Trip(
        _by_time(lapsed_streams)[:, of_segment], lambda t, segment: reason(of_segment[segment], t)
    )
    people = table.by_time(table.people[:, 0, -1])
    for index, is_absent in _absent(lapsed_streams, of_segment, people):
        segment = dict(zip(segmented_by, lapsed_streams[index].name, strict=True))
        yield Absence(is_absent, partial(reason, index), segment, {})


def groups_flow(inspection: Inspection) -> Iterator[GroupTrip | Absence]:
    """Trip on a group that has stopped or thinned, while the others of its segment flow."""
    table, by = (
        inspection.table,
        tuple(name for name in inspection.table.by if name != MODEL_VERSION),
    )
    volumes = _volumes(inspection)
    if not (by and volumes):
        return
    segmented_by, where = _lasting(inspection, volumes), _filter(inspection)
    key = "groups", segmented_by, by, repr(where)
    groups = _remembered(
        volumes, key, followed.groups, inspection.model.bucket, segmented_by, by, where
    )
    lapsed_streams = _lapsed(inspection, volumes, key, groups, THIN_GROUP, (*segmented_by, *by))
    if not lapsed_streams:
        return
    place = {_folded(lapsed.name): index for index, lapsed in enumerate(lapsed_streams)}
    columns = _projected(table.groups, table.by, by)
    of_group = np.full((len(table.segments), len(columns) + 1), _NOT_LAPSED)
    for index, segment in enumerate(_projected(table.segments, inspection.rule.each, segmented_by)):
        of_group[index, :-1] = [place.get(segment + group, _NOT_LAPSED) for group in columns]

    def reason(index: int, time: int) -> str:
        group = dict(zip((*segmented_by, *by), lapsed_streams[index].name, strict=True))
        return lapsed_streams[index].reason(time, name_group(group))

    def reason_in_table(row: int, column: int) -> str:
        time, segment = divmod(row, len(table.segments))
        return reason(of_group[segment, column], time)

    where_lapsed = _by_time(lapsed_streams)[:, of_group].reshape(-1, of_group.shape[1])
    yield GroupTrip(where_lapsed, reason_in_table)
    for index, is_absent in _absent(lapsed_streams, of_group, table.by_time(table.people[:, 0])):
        name = lapsed_streams[index].name
        in_segment = dict(zip(segmented_by, name[: len(segmented_by)], strict=True))
        group = dict(zip(by, name[len(segmented_by) :], strict=True))
        yield Absence(is_absent, partial(reason, index), in_segment, group)


def _volumes(inspection: Inspection) -> Volumes | None:
    """The model's volumes, or None if it is not expected to go on."""
    return (
        None if inspection.model.expect_decisions_every == math.inf else inspection.counts.volumes
    )


def _remembered(volumes: Volumes, key: Hashable, make: Callable[..., _T], *arguments: object) -> _T:
    """Something that follows from the volumes, worked out once for all the rules that ask."""
    if key not in volumes.answers:
        volumes.answers[key] = make(volumes, *arguments)
    answer: _T = volumes.answers[key]
    return answer


def _lasting(inspection: Inspection, volumes: Volumes) -> GroupKey:
    """The attributes in `each` whose values are expected to go on."""
    return tuple(
        name
        for name in inspection.rule.each
        if not _remembered(volumes, ("passing", name), followed.is_passing, name)
    )


def _filter(inspection: Inspection) -> dict[str, Sequence[str]]:
    """The rule's `where`, without the model's version, which is meant to end."""
    return {name: values for name, values in inspection.rule.where.items() if name != MODEL_VERSION}


def _lapsed(
    inspection: Inspection,
    volumes: Volumes,
    key: Hashable,
    subjects: Followed,
    thin_share: float,
    attributes: Sequence[str] = (),
) -> list[Lapsed]:
    """The streams that have lapsed at any of the times. `attributes` are those that name them."""
    rule, every = inspection.rule, inspection.model.expect_decisions_every
    least = rule.min_group_size if attributes else 0
    expected = ExpectedFlow(thin_share, rule.window, every, least, volumes.newest)
    whole_from = inspection.window[0].item(0) if inspection.table.periods.whole else None
    doubted_since = [
        alert.started_at for alert in inspection.open_alerts if alert.key.kind == "unknown"
    ]
    moments = looks(
        rule.delay, rule.window, inspection.times.max() - min(doubted_since, default=math.inf)
    )
    question = inspection.times.tobytes(), expected, moments, whole_from
    if volumes.answers.get(("asked", key)) != question:
        accepted = [
            level.at
            for level in volumes.accepted
            if not attributes or not set(attributes).isdisjoint(level.attributes)
        ]
        times = np.minimum(inspection.times, volumes.known_at)
        if whole_from is None:
            lapsed_streams = follow(subjects, times, moments, expected, sorted(accepted))
        else:
            # Under a `delay`, the period ends before the time at which it is judged.
            end = min(times.item(0), inspection.window[1].item(0))
            lapsed_streams = follow_period(subjects, whole_from, end, expected, sorted(accepted))
        volumes.answers["asked", key], volumes.answers["lapsed", key] = question, lapsed_streams
    lapsed: list[Lapsed] = volumes.answers["lapsed", key]
    return lapsed


def _for_every_segment(lapsed: Lapsed, subject: str) -> Trip:
    return Trip(lapsed.where[:, None], lambda time, _: lapsed.reason(time, subject))


def _folded(values: GroupKey) -> GroupKey:
    return tuple(map(fold, values))


def _projected(keys: Sequence[GroupKey], names: GroupKey, kept: GroupKey) -> list[GroupKey]:
    """The keys, whose attributes are `names`, with only the folded values of those `kept`."""
    places = [names.index(name) for name in kept]
    return [tuple(fold(key[place]) for place in places) for key in keys]


def _by_time(lapsed_streams: Sequence[Lapsed]) -> Bools:
    """Whether each stream has lapsed, by time and stream. A last column stands for _NOT_LAPSED."""
    return np.column_stack(
        [*(lapsed.where for lapsed in lapsed_streams), np.zeros_like(lapsed_streams[0].where)]
    )


def _absent(
    lapsed_streams: Sequence[Lapsed], index_of: Ints, people: Ints
) -> Iterator[tuple[int, Bools]]:
    """Each lapsed stream's index, and the times at which it is missed and has nobody to judge.

    `people` has the axis of time and then those of `index_of`, which holds such indexes.
    """
    in_window = np.zeros((len(lapsed_streams) + 1, len(people)), np.int64)
    np.add.at(in_window, index_of.ravel(), people.reshape(len(people), -1).T)
    for index, lapsed in enumerate(lapsed_streams):
        yield index, lapsed.established & (in_window[index] == 0)
