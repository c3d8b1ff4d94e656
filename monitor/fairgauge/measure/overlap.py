"""How much of a group has people like it in another group, going by a regression's terms.

Source: the common support of a propensity score, after Rosenbaum and Rubin (1983), "The central
role of the propensity score in observational studies for causal effects". Here the score is linear,
and each row gets it from a fit without that row, so that many terms do not part groups by chance.

Half of the first group has a score above all of the second's:

>>> scores = np.concatenate([np.arange(100.0) + 49.5, np.arange(100.0)])
>>> round(Overlap(np.repeat([0, 1], 100), scores[:, None]).share(0, 1), 1)
0.5
"""

import numpy as np

from fairgauge.base.arrays import Floats, Ints

_SAMPLE = 2000
_STRAYS = 0.005
"""So small a share of the other group does not stand for it."""
_ROUNDING = 1e-8


class Overlap:
    """A sample of each group's terms."""

    def __init__(self, group: Ints, terms: Floats) -> None:
        # Rows are picked in an order of their terms, so that the file's order does not matter.
        order = np.lexsort((terms @ np.sqrt(2 + np.arange(terms.shape[1])), group))
        self._samples = [
            terms[rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]]
            for rows in np.split(order, np.cumsum(np.bincount(group))[:-1])
        ]
        self._shares: dict[tuple[int, int], float] = {}

    def share(self, group: int, other: int) -> float:
        """The share of a group that is no more typical of it than some of the other group are."""
        if (group, other) not in self._shares:
            self._shares[group, other] = _share(self._samples[group], self._samples[other])
        return self._shares[group, other]


def _share(of_group: Floats, of_other: Floats) -> float:
    is_member = np.arange(len(of_group) + len(of_other)) < len(of_group)
    terms = np.column_stack([np.ones(len(is_member)), np.concatenate([of_group, of_other])])
    sizes, directions = np.linalg.eigh(terms.T @ terms)
    is_real = sizes > 1e-11 * sizes.max()
    basis = terms @ (directions[:, is_real] / np.sqrt(sizes[is_real]))
    residual, leverage = is_member - basis @ (is_member @ basis), (basis**2).sum(axis=1)
    is_alone = leverage > 1 - 1e-6  # The only row of its category is like nobody.
    score = is_member - np.where(is_alone, 0, residual) / np.where(is_alone, 1, 1 - leverage)
    edge = np.quantile(score[~is_member], 1 - _STRAYS, method="higher")
    return float(np.mean(score[is_member] <= edge + _ROUNDING))
