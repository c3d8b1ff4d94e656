"""Finds the segments that a gap's growth lies in."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import NormalDist
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from fairgauge.base.arrays import Bools, over
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.policy.explain.gap import Figures, Gap
from fairgauge.policy.explain.onset import LEAST_PEOPLE, Onset
from fairgauge.policy.measurement.table import TableTooLargeError

_FALSE_CAUSES = 0.025
"""The chance of naming a cause where there is none, which is split over all the tests."""
_GREW_Z = 2
_LEAST_SHARE = 0.05


class Cause(TypedDict):
    attribute: str
    value: str
    kind: Literal["rate", "mix"]
    share: float


class _Test(NamedTuple):
    kind: Literal["rate", "mix"]
    z: float
    share: float


def find_causes(gap: Gap, period: Period, onset: Onset) -> list[Cause]:
    """Largest first."""
    (start, end), measurement = period, gap.measurement
    early = start + (onset.at - start) // gap.bucket // 2 * gap.bucket
    edges = np.array([start, start, onset.at, start]), np.array([end, onset.at, end, early])
    everyone = gap.figures(*edges)[1]
    whole, has_history = everyone.at(0, slice(1, 3)), everyone.size[0, 3].sum() > 0
    taken = {*gap.group, *gap.segment, *measurement.pairs.strata(measurement.rule)}
    attributes = measurement.recorded_attributes(measurement.model.dimensions)
    tests = []
    for attribute in (name for name in attributes if name not in taken):
        with suppress(TableTooLargeError):
            values, figures = gap.figures(*edges, attribute)
            for index, value in enumerate(values if len(values) > 1 else ()):
                inside = figures.at(index, slice(1, 3))
                # If the onset is put a little late, a new segment has some people before it.
                is_new = has_history and not figures.size[index, 3].any()
                tests += [(attribute, value, test) for test in _tests(gap, whole, inside, is_new)]
    bar = -NormalDist().inv_cdf(_FALSE_CAUSES / max(len(tests), 1))
    found = [each for each in tests if each[2].z > bar and each[2].share >= _LEAST_SHARE]
    if onset.version is not None:
        found = [each for each in found if each[0] != MODEL_VERSION]
        found.append((MODEL_VERSION, onset.version, _Test("rate", np.inf, 1)))
    found.sort(key=lambda each: (-min(each[2].share, 1), -each[2].z))
    return [
        {"attribute": name, "value": value, "kind": test.kind, "share": min(test.share, 1.0)}
        for name, value, test in found
    ]


def _tests(gap: Gap, whole: Figures, inside: Figures, is_new: bool) -> Iterator[_Test]:
    """The figures are by period (before, after) and then the group and its reference."""
    outside = whole.without(inside)
    has, rest_has = (own.size >= LEAST_PEOPLE for own in (inside, outside))
    has, rest_has = (own | (gap.weights == 0) for own in (has, rest_has))
    has[0] &= not is_new
    is_new = not has[0, 0]
    if has[1, 0] and rest_has[1].all() and (has[1, 1] or not is_new):
        yield _rate(gap, whole, _or_else(inside, has, whole), _or_else(outside, rest_has, whole))
        if is_new:
            return
    if (has & rest_has).any(axis=0)[gap.weights != 0].any():
        yield _mix(gap, whole, inside, outside, has & rest_has)


def _or_else(own: Figures, has: Bools, whole: Figures) -> Figures:
    """Where a segment has next to nobody, as before it was new, everyone stands in for it."""
    value = np.where(has, own.value, whole.value)
    return Figures(value, np.where(has, own.variance, whole.variance), own.size)


def _growth(gap: Gap, own: Figures, as_ratio: bool = False) -> tuple[float, float]:
    """How far the gap has grown, and the variance of that."""
    value, variance = own.value, own.variance
    if as_ratio:
        value = np.maximum(value, np.sqrt(variance) / 2 + 1e-300)
        value, variance = np.log(value), variance / value**2
    return float((value[1] - value[0]) @ gap.weights), float(variance.sum(axis=0) @ gap.weights**2)


def _rate(gap: Gap, whole: Figures, inside: Figures, outside: Figures) -> _Test:
    """It must stand out as a ratio and as a difference, since either may be the same everywhere."""
    scales = [False, True] if gap.metric.has_ratio and (whole.value > 0).all() else [False]
    z = []
    for as_ratio in scales:
        (own, variance), (rest, other) = (_growth(gap, f, as_ratio) for f in (inside, outside))
        z.append(float(over(own - rest, (variance + other) ** 0.5)))
    (own, variance), rest = _growth(gap, inside), _growth(gap, outside)[0]
    share = over(inside.size[1, 0] / whole.size[1, 0] * (own - rest), _growth(gap, whole)[0])
    return _Test("rate", min(z) if own > _GREW_Z * variance**0.5 else 0, float(share))


def _mix(gap: Gap, whole: Figures, inside: Figures, outside: Figures, known: Bools) -> _Test:
    """What the move between the segment and the rest would have done at the earlier figures."""
    shares = over(inside.size, whole.size)
    moved = shares[1] - shares[0]
    moved_variance = gap.design_effect * over(shares * (1 - shares), whole.size).sum(axis=0)
    apart, apart_variance = (
        np.where(known[0], own[0], own[1] * known[1])
        for own in (inside.value - outside.value, inside.variance + outside.variance)
    )
    parts = moved * apart * gap.weights
    variances = (
        moved**2 * apart_variance + (apart**2 + apart_variance) * moved_variance
    ) * gap.weights**2
    scales = [np.ones(2)]
    if gap.metric.has_ratio and (whole.value > 0).all():
        scales.append(1 / whole.value[0])
    z = min(float(over(parts @ scale, np.sqrt(variances @ scale**2))) for scale in scales)
    # Leaving one segment is entering another, and it is the one entered that is named.
    entered = moved[parts.argmax()] > 0
    return _Test("mix", z * bool(entered), float(over(parts.sum(), _growth(gap, whole)[0])))
