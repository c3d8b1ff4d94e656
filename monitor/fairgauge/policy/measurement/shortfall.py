"""Who lost ground between two models: the arithmetic of the release gate and of a canary.

A group's shortfall is how far it is behind the other of its pair, or 0. The size of a gap cannot
stand in for it: a group that goes from 0.2 ahead to 0.2 behind leaves that size as it was.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fairgauge.base.arrays import Bools, Floats

# Two gaps that differ by less than this share of their size differ only by the rounding of floats.
_ROUNDING = 1e-12


class ShortfallChange(NamedTuple):
    """The one side that can have lost ground, in each pair of a group and its reference.

    That is the side which is behind now. Where the two are level, it is the side that was behind.
    """

    is_of_group: Bools
    """Whether that side is the group. Otherwise it is the reference."""
    before: Floats
    after: Floats

    @property
    def growth(self) -> Floats:
        """The ground that the side lost. It is negative where the side caught up."""
        return self.after - self.before

    def exceeds(self, limit: float) -> Bools:
        """Whether a shortfall grew by more than a limit. False where a gap is NaN."""
        return self.growth > limit + _ROUNDING * np.maximum(self.after, 1)


def shortfall_change(
    gap_before: ArrayLike, gap_after: ArrayLike, lower_is_better: bool
) -> ShortfallChange:
    """Compare the gaps of the same pairs under two models. A gap is the group less its reference.

    Which way is better says whose shortfall it is, but never how much it grew.

    >>> change = shortfall_change([0.25, -0.5], [-0.25, -0.25], lower_is_better=False)
    >>> change.is_of_group.tolist(), change.growth.tolist(), change.exceeds(0.02).tolist()
    ([True, True], [0.25, -0.25], [True, False])
    """
    sign = 1.0 if lower_is_better else -1.0
    behind_before, behind_after = (sign * np.asarray(gap, float) for gap in (gap_before, gap_after))
    is_of_group = np.where(behind_after == 0, behind_before, behind_after) >= 0
    side = np.where(is_of_group, 1.0, -1.0)
    before, after = (np.maximum(side * behind, 0) + 0.0 for behind in (behind_before, behind_after))
    return ShortfallChange(is_of_group, before, after)


def shortfall_growth(gap_before: ArrayLike, gap_after: ArrayLike) -> Floats:
    """The ground that was lost in each pair, by whichever side."""
    return shortfall_change(gap_before, gap_after, lower_is_better=False).growth
