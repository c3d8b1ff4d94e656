"""Whether there are enough people to be sure of an `ok`."""

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.measure.intervals import upper_ends
from fairgauge.measure.protocol import Z_95
from fairgauge.policy.evaluate.comparison import Comparison

_ROUNDING = 1e-12


def intervals_inside(comparison: Comparison, asked: Bools) -> Bools:
    """Whether the 95% intervals of the groups `asked` keep every limit, by row and column."""
    inside = asked.copy()
    for side in comparison.sides:
        row, group = np.nonzero(inside)
        other = _compared_with(comparison, row, group)
        if side.on_reference:
            row, group, other = (index[other != group] for index in (row, group, other))
        window = np.zeros_like(row)
        now, before = comparison.pairs(row, window, group, other)
        z = Z_95 * np.sqrt(comparison.dependence(row, window))
        sums = (
            side.independent_terms(now, baseline, comparison.contains_group)
            for baseline in side.baselines(before)
        )
        highest = np.min([upper_ends(terms, z) for terms in sums], axis=0)
        inside[row, group] = highest <= float(side.bound) + _ROUNDING
        if not side.bound:
            inside[row, group] |= comparison.pairing.are_identical(row, group, other)
    return inside


def _compared_with(comparison: Comparison, row: Ints, group: Ints) -> Ints:
    """The reference. A small group that came first by luck is held to the surest group instead."""
    reference: Ints = comparison.reference[row]
    # In an adjusted comparison, the surest group need have nothing in common with the others.
    if comparison.pairing.is_adjusted or not comparison.chance_picks_reference:
        return reference
    return np.where(group == reference, comparison.pick_reference(surest=True)[row], reference)
