"""Finds the segments that a gap's growth lies in."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from fairgauge.base.arrays import Bools, Ints, over
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.policy.explain.gap import Gap, GapFigures
from fairgauge.policy.explain.onset import LEAST_PEOPLE, Onset
from fairgauge.policy.measurement.refusals import TableTooLargeError

_FALSE_CAUSES = 0.025
"""The chance of naming a cause where there is none, which is split over all the tests."""
_GREW_Z = 2
_LEAST_SHARE = 0.05
# The periods are the whole search, before the onset, after it, and the first half of before.
_BEFORE_AND_AFTER, _EARLY = slice(1, 3), 3
_BEFORE, _AFTER = 0, 1
_GROUP, _REFERENCE = 0, 1


class Cause(TypedDict):
    """A segment in which the gap grew (`rate`), or into which people moved (`mix`)."""

    attribute: str
    value: str
    kind: Literal["rate", "mix"]
    share: float


class _Test(NamedTuple):
    """The evidence for one kind of cause, and the share of the growth that it would explain."""

    kind: Literal["rate", "mix"]
    z: float
    share: float


class _Suspect(NamedTuple):
    """A segment, with one test of it."""

    attribute: str
    value: str
    test: _Test


def edges_compared(gap: Gap, period: Period, onset: Onset) -> Ints:
    """The edges of all the periods that `find_causes` sums."""
    return np.unique(_periods(period, onset.at, gap.bucket))


def find_causes(gap: Gap, period: Period, onset: Onset) -> list[Cause]:
    """The causes that stand out from chance, largest first."""
    suspects = [*_suspects(gap, period, onset)]
    least_z = -NormalDist().inv_cdf(_FALSE_CAUSES / max(len(suspects), 1))
    causes = [s for s in suspects if s.test.z > least_z and s.test.share >= _LEAST_SHARE]
    if onset.version is not None:
        causes = [cause for cause in causes if cause.attribute != MODEL_VERSION]
        causes.append(_Suspect(MODEL_VERSION, onset.version, _Test("rate", np.inf, 1)))
    causes.sort(key=lambda cause: (-min(cause.test.share, 1), -cause.test.z))
    return [
        {"attribute": attribute, "value": value, "kind": test.kind, "share": min(test.share, 1.0)}
        for attribute, value, test in causes
    ]


def _suspects(gap: Gap, period: Period, onset: Onset) -> Iterator[_Suspect]:
    """Test each value of each attribute that the rule does not already hold fixed."""
    edges = _periods(period, onset.at, gap.bucket)
    _, everyone = gap.figures(*edges)
    whole, has_history = everyone.at(0, _BEFORE_AND_AFTER), everyone.size[0, _EARLY].sum() > 0
    for attribute in gap.other_attributes:
        try:
            values, figures = gap.figures(*edges, attribute)
        except TableTooLargeError:
            continue
        if len(values) < 2:
            continue
        for index, value in enumerate(values):
            # If the onset is put a little late, a new segment has some people before it.
            is_new = has_history and not figures.size[index, _EARLY].any()
            for test in _tests(gap, whole, figures.at(index, _BEFORE_AND_AFTER), is_new):
                yield _Suspect(attribute, value, test)


def _periods(period: Period, onset: int, bucket: int) -> tuple[Ints, Ints]:
    start, end = period
    halfway = start + (onset - start) // bucket // 2 * bucket
    return np.array([start, start, onset, start]), np.array([end, onset, end, halfway])


def _tests(gap: Gap, whole: GapFigures, inside: GapFigures, is_new: bool) -> Iterator[_Test]:
    """The tests that a segment has the people for. Arrays are by before or after, and side."""
    outside, is_unread = whole.without(inside), gap.weights == 0
    inside_has, outside_has = (
        (figures.size >= LEAST_PEOPLE) | is_unread for figures in (inside, outside)
    )
    if is_new:
        inside_has[_BEFORE] = False
    is_new = not inside_has[_BEFORE, _GROUP]
    has_reference = inside_has[_AFTER, _REFERENCE] or not is_new
    if inside_has[_AFTER, _GROUP] and outside_has[_AFTER].all() and has_reference:
        filled = _or_else(inside, inside_has, whole), _or_else(outside, outside_has, whole)
        yield _rate(gap, whole, *filled)
        if is_new:
            return
    both_have = inside_has & outside_has
    if both_have.any(axis=0)[~is_unread].any():
        yield _mix(gap, whole, inside, outside, both_have)


def _or_else(segment: GapFigures, has_people: Bools, whole: GapFigures) -> GapFigures:
    """A segment's figures, with everyone's where it has next to nobody, as before it was new."""
    return GapFigures(*np.where(has_people, segment, whole))._replace(size=segment.size)


def _growth(gap: Gap, figures: GapFigures, as_ratio: bool = False) -> tuple[float, float]:
    """How far the gap has grown, like for like, and the variance of that."""
    level, variance = figures.value - figures.expected, figures.variance
    if as_ratio:
        least = np.sqrt(variance) / 2 + 1e-300
        value = np.maximum(figures.value, least)
        expected = np.maximum(figures.expected, least) if gap.is_adjusted else 1
        level, variance = np.log(value / expected), variance / value**2
    grown = (level[_AFTER] - level[_BEFORE]) @ gap.weights
    return float(grown), float(variance.sum(axis=0) @ gap.weights**2)


def _has_ratio(gap: Gap, whole: GapFigures) -> bool:
    return gap.metric.has_ratio and bool((whole.value > 0).all())


def _rate(gap: Gap, whole: GapFigures, inside: GapFigures, outside: GapFigures) -> _Test:
    """Test whether the gap grew more inside a segment than outside it.

    That must hold as a ratio and as a difference, since either may be the same everywhere.
    """

    def z_score(as_ratio: bool) -> float:
        growth, variance = _growth(gap, inside, as_ratio)
        other_growth, other_variance = _growth(gap, outside, as_ratio)
        return float(over(growth - other_growth, (variance + other_variance) ** 0.5))

    z = z_score(as_ratio=False)
    if _has_ratio(gap, whole):
        z = min(z, z_score(as_ratio=True))
    growth, variance = _growth(gap, inside)
    if growth <= _GREW_Z * variance**0.5:
        z = 0
    weight = inside.size[_AFTER, _GROUP] / whole.size[_AFTER, _GROUP]
    share = over(weight * (growth - _growth(gap, outside)[0]), _growth(gap, whole)[0])
    return _Test("rate", z, float(share))


def _mix(
    gap: Gap, whole: GapFigures, inside: GapFigures, outside: GapFigures, has_people: Bools
) -> _Test:
    """Test what the move between a segment and the rest would have done at the earlier figures."""
    shares = over(inside.size, whole.size)
    moved = shares[_AFTER] - shares[_BEFORE]
    moved_variance = gap.design_effect * over(shares * (1 - shares), whole.size).sum(axis=0)
    distances = (inside.value - inside.expected) - (outside.value - outside.expected)
    apart, apart_variance = (
        np.where(has_people[_BEFORE], by_period[_BEFORE], by_period[_AFTER] * has_people[_AFTER])
        for by_period in (distances, inside.variance + outside.variance)
    )
    effects = moved * apart * gap.weights
    variances = moved**2 * apart_variance + (apart**2 + apart_variance) * moved_variance
    variances *= gap.weights**2
    scales = [np.ones(2)]
    if _has_ratio(gap, whole):
        scales.append(1 / whole.value[_BEFORE])
    z = min(float(over(effects @ scale, np.sqrt(variances @ scale**2))) for scale in scales)
    # Leaving one segment is entering another, and it is the one entered that is named.
    if moved[effects.argmax()] <= 0:
        z = 0
    return _Test("mix", z, float(over(effects.sum(), _growth(gap, whole)[0])))
