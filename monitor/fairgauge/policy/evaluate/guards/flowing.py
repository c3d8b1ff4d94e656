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
THIN_GROUP = 1 / 3
"""Stricter, because a group that keeps only one kind of decision can keep more than a tenth."""
_NOT_LAPSED = -1
_T = TypeVar("_T")


def model_flows(seen: Inspection) -> Iterator[Trip]:
    if volumes := _volumes(seen):
        model = _remembered(volumes, "model", followed.whole_model, seen.model.bucket)
        for lapsed in _lapsed(seen, volumes, "model", model, THIN):
            yield _for_every_segment(lapsed, "the model")


def sources_flow(seen: Inspection) -> Iterator[Trip]:
    """A young source may have been a trial or a backfill, so only an established one is missed."""
    if (volumes := _volumes(seen)) and len(volumes.sources) > 1:
        sources = _remembered(volumes, "sources", followed.sources, seen.model.bucket)
        for lapsed in _lapsed(seen, volumes, "sources", sources, THIN):
            trip = _for_every_segment(lapsed, f"source {lapsed.name[0]}")
            yield trip._replace(where=lapsed.established[:, None])


def segments_flow(seen: Inspection) -> Iterator[Trip | Absence]:
    if not (volumes := _volumes(seen)):
        return
    each, where, table = _lasting(seen, volumes), _filter(seen), seen.table
    if not (each or where):
        return
    key = "segments", each, repr(where)
    segments = _remembered(volumes, key, followed.segments, seen.model.bucket, each, where)
    if not (found := _lapsed(seen, volumes, key, segments, THIN, (*each, *where))):
        return
    place = {_folded(lapsed.name): index for index, lapsed in enumerate(found)}
    in_table = _projected(table.segments, seen.rule.each, each)
    of_segment = np.array([place.get(name, _NOT_LAPSED) for name in in_table], np.int64)
    filtered = {name: " or ".join(values) for name, values in where.items()}

    def reason(index: int, time: int) -> str:
        segment = dict(zip(each, found[index].name, strict=True))
        return found[index].reason(time, name_group(filtered | segment))

    yield Trip(_by_time(found)[:, of_segment], lambda t, segment: reason(of_segment[segment], t))
    people = table.by_time(table.people[:, 0, -1])
    for index, is_absent in _absent(found, of_segment, people):
        segment = dict(zip(each, found[index].name, strict=True))
        yield Absence(is_absent, partial(reason, index), segment, {})


def groups_flow(seen: Inspection) -> Iterator[GroupTrip | Absence]:
    table, by = seen.table, tuple(name for name in seen.table.by if name != MODEL_VERSION)
    if not (by and (volumes := _volumes(seen))):
        return
    each, where = _lasting(seen, volumes), _filter(seen)
    key = "groups", each, by, repr(where)
    groups = _remembered(volumes, key, followed.groups, seen.model.bucket, each, by, where)
    if not (found := _lapsed(seen, volumes, key, groups, THIN_GROUP, (*each, *by))):
        return
    place = {_folded(lapsed.name): index for index, lapsed in enumerate(found)}
    columns = _projected(table.groups, table.by, by)
    of_group = np.full((len(table.segments), len(columns) + 1), _NOT_LAPSED)
    for index, segment in enumerate(_projected(table.segments, seen.rule.each, each)):
        of_group[index, :-1] = [place.get(segment + group, _NOT_LAPSED) for group in columns]

    def reason(index: int, time: int) -> str:
        group = dict(zip((*each, *by), found[index].name, strict=True))
        return found[index].reason(time, name_group(group))

    def reason_in_table(row: int, column: int) -> str:
        time, segment = divmod(row, len(table.segments))
        return reason(of_group[segment, column], time)

    where_lapsed = _by_time(found)[:, of_group].reshape(-1, of_group.shape[1])
    yield GroupTrip(where_lapsed, reason_in_table)
    for index, is_absent in _absent(found, of_group, table.by_time(table.people[:, 0])):
        name = found[index].name
        in_segment = dict(zip(each, name[: len(each)], strict=True))
        group = dict(zip(by, name[len(each) :], strict=True))
        yield Absence(is_absent, partial(reason, index), in_segment, group)


def _volumes(seen: Inspection) -> Volumes | None:
    return None if seen.model.expect_decisions_every == math.inf else seen.counts.volumes


def _remembered(volumes: Volumes, key: Hashable, make: Callable[..., _T], *arguments: object) -> _T:
    if key not in volumes.answers:
        volumes.answers[key] = make(volumes, *arguments)
    answer: _T = volumes.answers[key]
    return answer


def _lasting(seen: Inspection, volumes: Volumes) -> GroupKey:
    """The attributes in `each` whose values are expected to go on."""
    return tuple(
        name
        for name in seen.rule.each
        if not _remembered(volumes, ("passing", name), followed.is_passing, name)
    )


def _filter(seen: Inspection) -> dict[str, Sequence[str]]:
    return {name: values for name, values in seen.rule.where.items() if name != MODEL_VERSION}


def _lapsed(
    seen: Inspection,
    volumes: Volumes,
    key: Hashable,
    subjects: Followed,
    thin_share: float,
    attributes: Sequence[str] = (),
) -> list[Lapsed]:
    """The streams that have lapsed at any of the times. `attributes` are those that name them."""
    rule, every = seen.rule, seen.model.expect_decisions_every
    least = rule.min_group_size if attributes else 0
    expected = ExpectedFlow(thin_share, rule.window, every, least, volumes.newest)
    whole_from = seen.window[0].item(0) if seen.table.periods.whole else None
    doubts = [alert.started_at for alert in seen.open_alerts if alert.key.kind == "unknown"]
    moments = looks(rule.delay, rule.window, seen.times.max() - min(doubts, default=math.inf))
    asked = seen.times.tobytes(), expected, moments, whole_from
    if volumes.answers.get(("asked", key)) != asked:
        accepted = [
            level.at
            for level in volumes.accepted
            if not attributes or not set(attributes).isdisjoint(level.attributes)
        ]
        times = np.minimum(seen.times, volumes.known_at)
        if whole_from is None:
            found = follow(subjects, times, moments, expected, sorted(accepted))
        else:
            # Under a `delay`, the period ends before the time at which it is judged.
            end = min(times.item(0), seen.window[1].item(0))
            found = follow_period(subjects, whole_from, end, expected, sorted(accepted))
        volumes.answers["asked", key], volumes.answers["lapsed", key] = asked, found
    lapsed: list[Lapsed] = volumes.answers["lapsed", key]
    return lapsed


def _for_every_segment(lapsed: Lapsed, subject: str) -> Trip:
    return Trip(lapsed.where[:, None], lambda time, _: lapsed.reason(time, subject))


def _folded(values: GroupKey) -> GroupKey:
    return tuple(map(fold, values))


def _projected(keys: Sequence[GroupKey], names: GroupKey, kept: GroupKey) -> list[GroupKey]:
    places = [names.index(name) for name in kept]
    return [tuple(fold(key[place]) for place in places) for key in keys]


def _by_time(found: Sequence[Lapsed]) -> Bools:
    """By time and index in `found`. One more column, which is false, stands for _NOT_LAPSED."""
    return np.column_stack([*(lapsed.where for lapsed in found), np.zeros_like(found[0].where)])


def _absent(found: Sequence[Lapsed], index_of: Ints, people: Ints) -> Iterator[tuple[int, Bools]]:
    """For each of `found`, the times at which it is missed and has nobody in the window.

    `people` has the axis of time and then those of `index_of`, which holds indexes in `found`.
    """
    in_window = np.zeros((len(found) + 1, len(people)), np.int64)
    np.add.at(in_window, index_of.ravel(), people.reshape(len(people), -1).T)
    for index, lapsed in enumerate(found):
        yield index, lapsed.established & (in_window[index] == 0)
