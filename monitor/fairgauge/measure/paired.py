"""Two groups' figures on the same pairs, and the test of whether they differ at all.

Source: for decisions the test is the exact form of McNemar (1947), "Note on the sampling error of
the difference between correlated proportions or percentages", and for values it is the paired t.
The two pairs that are added where few differ follow Bonett and Price (2012), "Adjusted Wald
confidence interval for a difference of binomial proportions based on paired data". The allowance
for skew is fairgauge's own step.

Of 100 CVs, 9 pass only under the second name, and 1 only under the first:

>>> first, second = np.repeat([[0.0, 1, 1, 0], [1, 0, 1, 0]], [9, 1, 40, 50], axis=1)
>>> group, reference = paired(first, second, sd=0.5, is_rate=True)
>>> group.total / group.size, reference.total / reference.size, round(group.z, 2)
(0.41, 0.49, -2.3)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Z_95
from fairgauge.measure.tails import t_95, z_of_signs, z_of_t

SMALL_EFFECT = 0.2
"""In standard deviations. A smaller gap that chance explains is no sign of a difference."""
_ROUNDING = 1e-12
_FEW_PAIRS = 30
_SKEW_BY_CHANCE = 24
"""The squared skew of normal numbers seldom passes this, over their count."""
_MOST_WIDENING = 0.25
_SKEW_ALLOWANCE = 6
"""An interval widens by this many times the squared skew, over the pairs. Theory asks for about 1
of the true skew, of which a small sample shows only a part."""


@dataclass(frozen=True)
class Paired(Correlated):
    """One side's figure, in pairs. Its noises are the pairs' difference and their level."""

    z: Any
    """The evidence that this side is the higher, against there being no difference at all."""
    stands_out: Any
    """Whether it is higher by enough to count as past a limit of no difference."""

    @staticmethod
    def z_score(terms: Sequence[tuple[float | Floats, Any]], bound: float) -> Floats:
        if (higher := _held_to_no_difference(terms, bound)) is None:
            return Mean.z_score(terms, bound)
        return np.asarray(higher.z)

    @staticmethod
    def exceeds(terms: Sequence[tuple[Fraction, Any]], bound: Fraction) -> Bools:
        if (higher := _held_to_no_difference(terms, bound)) is None:
            return Mean.exceeds(terms, bound)
        return np.asarray(higher.stands_out)

    @classmethod
    def stacked(cls, singles: Sequence["Paired"], shape: tuple[int, ...]) -> "Paired":
        """Single estimates as one of arrays."""
        arrays = {
            name: np.array([getattr(single, name) for single in singles], np.asarray(kind).dtype)
            for name, kind in vars(_NOBODY).items()
        }
        noise = arrays.pop("noise").reshape(*shape, 2)
        return cls(noise=noise, **{name: array.reshape(shape) for name, array in arrays.items()})


_NOBODY = Paired(0.0, 0, 0.0, 0.0, 0.0, 0, np.zeros(2), 0, 0.0, False)


def _held_to_no_difference(terms: Sequence[tuple[Any, Paired]], bound: Any) -> Paired | None:
    """The side that must not be the higher, if that is all that the limit says."""
    if bound or len(terms) != 2 or terms[0][0] != -terms[1][0]:
        return None
    return terms[0][1] if terms[0][0] > 0 else terms[1][1]


def differences(first: Floats, second: Floats) -> Floats:
    """The first less the second. What only the rounding of a mean of several rows left is 0."""
    gaps = first - second
    return np.where(np.abs(gaps) > _ROUNDING * np.abs(first), gaps, 0)


class _Test(NamedTuple):
    """What the pairs' differences say of their mean."""

    z: float
    error: float
    """The standard error that gives the 95% interval when it is taken for a normal one."""


def _test(gaps: Floats, usual_step: float) -> _Test:
    """`usual_step` stands in for the size of a difference where no pair has one."""
    count, steps = len(gaps), np.abs(gaps[gaps != 0])
    mean, squares = float(gaps.mean()), float(steps @ steps)
    spread = float(((gaps - mean) ** 2).sum())
    stretch = t_95(max(count - 1, 1)) / Z_95
    if 2 * len(steps) <= count or np.ptp(steps) <= 1e-9 * steps.max():
        # The evidence is a count of the pairs that go each way, for which a t is too sure.
        step = squares / steps.sum() if len(steps) else usual_step
        up, down = (np.maximum(way * gaps, 0).sum() / (step or 1) for way in (1, -1))
        return _Test(z_of_signs(up, down), stretch * math.sqrt(spread + 2 * step**2) / count)
    skew = float((((gaps - mean) / math.sqrt(spread / count)) ** 3).mean())
    beyond_chance = max(skew**2 - _SKEW_BY_CHANCE / count, 0)
    widening = min(_SKEW_ALLOWANCE * beyond_chance / count, _MOST_WIDENING)
    error = math.sqrt(spread / (count - 1) / count) * (1 + widening)
    z = z_of_t(mean / error, count - 1)
    if len(steps) < _FEW_PAIRS:
        # Even with all on one side, a few pairs are no rarer than so many heads in a row.
        z = math.copysign(min(abs(z), z_of_signs(len(steps), 0)), z)
    return _Test(z, stretch * error)


def paired(
    first: Floats, second: Floats, sd: float, is_rate: bool, allows_for_chance: bool = True
) -> tuple[Paired, Paired]:
    """The single estimates of two sides, from the number that each has in each pair.

    `sd` is everyone's standard deviation.
    """
    if not (count := len(first)):
        return _NOBODY, _NOBODY
    gaps, levels = differences(first, second), (first + second) / 2
    z, error = _test(gaps, 1 if is_rate else sd)
    gap, centred = float(gaps.mean()), gaps - gaps.mean()
    levels = levels - levels.mean()
    spread = float(centred @ centred)
    along = float(levels @ centred) / math.sqrt(spread) if spread else 0.0
    across = max(float(levels @ levels) - along**2, 0) + (0.5 if is_rate else 0)
    to_error = t_95(max(count - 1, 1)) / Z_95 / math.sqrt(count * max(count - 1, 1))
    of_level = np.array([along, math.sqrt(across)]) * to_error
    stands_out = bool(gap)
    if allows_for_chance:
        stands_out = abs(z) > Z_95 or abs(gap) > SMALL_EFFECT * sd

    def side(total: float, way: int) -> Paired:
        noise, is_higher = of_level + np.array([way * error / 2, 0]), way * gap > 0
        return Paired(
            total, count, 0.0, 0.0, sd, 0, noise, count, way * z, is_higher and stands_out
        )

    total = float(second.sum())
    return side(float(first.sum()) if gap else total, 1), side(total, -1)
