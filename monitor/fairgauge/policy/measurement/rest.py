"""The comparisons of a search: a subgroup against the rest of its segment.

The reference is the table's last column, everyone, from which the subgroup is taken out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.measure.protocol import Doubt, Estimate
from fairgauge.measure.strata import shared_size
from fairgauge.policy.measurement.labels import Estimates
from fairgauge.policy.measurement.pairs import Pairs, PairsWithinStrata, PlainPairs
from fairgauge.policy.spec.rules import Rule


class _AgainstTheRest(Pairs):
    """What both kinds share."""

    def __init__(self, rule: Rule, estimates: Estimates, repeats: Floats) -> None:
        super().__init__(rule, estimates, repeats)
        self._least_rest = max(1, rule.min_group_size) * repeats[:, :, None]

    @staticmethod
    def other_side(group: Estimate, reference: Estimate) -> Estimate:
        return reference.without(group)

    def doubts(self) -> Iterator[Doubt]:
        is_alone = self._whole.size[..., -1:] - self._whole.size < self._least_rest
        is_alone[..., -1] = False
        yield Doubt(is_alone, "the rest of its segment is under min_group_size")


class PairsWithTheRest(_AgainstTheRest, PlainPairs):
    """A subgroup's own figure, and that of everyone else in its segment."""


class PairsWithTheRestWithinStrata(_AgainstTheRest, PairsWithinStrata):
    """The same, averaged over the strata that the subgroup shares with anyone else."""

    def _sizes(self, row: Any, period: Any, group: Any, other: Any) -> tuple[Ints, Ints]:
        """By stratum. Everyone has no rest, and is paired with itself as any reference is."""
        of_group, of_everyone = (self._by_stratum.size[row, period, n] for n in (group, other))
        is_everyone = np.asarray(group == other)[..., None]
        return of_group, np.where(is_everyone, of_everyone, of_everyone - of_group)

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Any:
        fewer = np.minimum(*self.shared(row, period, group, other))
        return fewer >= self._least_size * self._repeats[row, period]

    def shared(self, row: Any, period: Any, group: Any, other: Any) -> tuple[Ints, Ints]:
        of_group, of_rest = self._sizes(row, period, group, other)
        return shared_size(of_group, of_rest), shared_size(of_rest, of_group)
