"""Whether two sets of decisions were drawn from the same people, going by their mix of groups.

Source: Pearson's chi-square test, with the cube root for its tail from Wilson and Hilferty (1931),
"The distribution of chi-square".

>>> mixes_differ(np.array([500, 500]), np.array([5000, 5000]))
False
>>> mixes_differ(np.array([600, 400]), np.array([5000, 5000]))
True
"""

import numpy as np

from fairgauge.base.arrays import Ints

_CLEAR_Z = 4.0
"""The question is asked at every look at a rollout, so the bar is high."""
_LEAST_EXPECTED = 5
_LEAST_DISTANCE = 0.02
"""Among millions, mixes that are closer than this differ beyond chance and still mean nothing."""


def mixes_differ(first: Ints, second: Ints, design_effect: float = 1) -> bool:
    """Whether two counts by group are in different proportions, beyond chance."""
    totals = np.array([first.sum(), second.sum()], float)
    if not totals.all():
        return False
    counts = np.array([first, second], float)
    is_rare = counts.sum(axis=0) * totals.min() / totals.sum() < _LEAST_EXPECTED
    counts = np.column_stack([counts[:, ~is_rare], counts[:, is_rare].sum(axis=1)])
    expected = np.outer(totals, counts.sum(axis=0)) / totals.sum()
    is_tested = expected.min(axis=0) >= _LEAST_EXPECTED
    if (freedom := is_tested.sum() - 1) < 1:
        return False
    chi_square = ((counts - expected)[:, is_tested] ** 2 / expected[:, is_tested]).sum()
    spread = 2 / (9 * freedom)
    z = ((chi_square / design_effect / freedom) ** (1 / 3) - 1 + spread) / spread**0.5
    distance = np.abs(counts[0] / totals[0] - counts[1] / totals[1]).sum() / 2
    return bool(z > _CLEAR_Z and distance >= _LEAST_DISTANCE)
