"""Picks the subgroups to report: the strongest, then any that stands without its people."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.policy.evaluate.evidence import SUSPECT_Z
from fairgauge.policy.evaluate.search.scan import Scan, Scores

MOST_FINDS = 10
"""At one time, besides those of open alerts. Each takes another pass over all the subgroups."""
_COST_OF_A_CONDITION = 3.0
"""In z squared. Of subgroups with nearly the same people, the one with the shortest name wins."""
_BEHIND_Z = 2.5
"""People who are this far behind the rest, and past the limit, count as harmed too."""
_LUCK = 12.0
"""In z squared: how much stronger than a harmed group one of its pieces may be by chance."""


class Choice(NamedTuple):
    """A subgroup's index, and the indexes of the times at which it is reported."""

    subgroup: int
    times: Ints


class Chooser:
    """Chooses at all the times of a scan. Times that lead to the same choice go on together."""

    def __init__(self, scan: Scan, critical: Floats, may_wait: bool) -> None:
        """With `may_wait`, a group whose piece has passed the bar is chosen before it does so."""
        self._scan, self._subgroups = scan, scan.subgroups
        self._critical, self._may_wait = critical[:, None], may_wait
        self._is_breach = scan.whole.strongest > self._critical

    def choices(self, taken_out: Bools) -> Iterator[Choice]:
        """The subgroups that stand without the people of some cells."""
        times = np.flatnonzero(self._is_breach.any(axis=1))
        if len(times):
            yield from self._choose(times, taken_out, self._scan.without(taken_out, times), 0)

    def _choose(
        self, times: Ints, taken_out: Bools, scores: Scores, found: int
    ) -> Iterator[Choice]:
        z = scores.strongest
        stands = (z > self._critical[times]) & self._is_breach[times]
        if found == MOST_FINDS or not stands.any():
            return
        merit = z**2 - _COST_OF_A_CONDITION * self._subgroups.condition_counts
        best = np.where(stands.any(axis=1), np.where(stands, merit, -np.inf).argmax(axis=1), -1)
        for subgroup in np.unique(best[best >= 0]).tolist():
            then = best == subgroup
            yield from self._widen(Choice(subgroup, times[then]), taken_out, scores.at(then), found)

    def _widen(
        self, choice: Choice, taken_out: Bools, scores: Scores, found: int
    ) -> Iterator[Choice]:
        """Report a subgroup, or a wider one where it is only a piece of that. Then go on."""
        subgroup, times = choice
        named = self._subgroups.subgroup(subgroup)
        also_out = taken_out | self._subgroups.cells_of(dict(named.segment + named.group))
        others = self._scan.without(also_out, times)
        whole = self._whole_of(choice, scores, others)
        for wider in np.unique(whole).tolist():
            then = whole == wider
            if wider == subgroup:
                yield Choice(subgroup, times[then])
                yield from self._choose(times[then], also_out, others.at(then), found + 1)
            else:
                yield from self._widen(
                    Choice(wider, times[then]), taken_out, scores.at(then), found
                )

    def _whole_of(self, choice: Choice, scores: Scores, others: Scores) -> Ints:
        """By time: the wider subgroup whose other people are harmed too, or else the same one.

        `others` are the scores without the chosen subgroup's people.
        """
        subgroup, times = choice
        wider = self._subgroups.wider(subgroup)
        if not len(wider):
            return np.full(len(times), subgroup)
        span = scores.past_limit[:, :, subgroup].argmax(axis=1)
        in_span = np.arange(len(times))[:, None], span[:, None], wider
        past_limit, behind = others.past_limit[in_span], others.behind[in_span]
        z = np.maximum(scores.strongest, 0)
        is_breach = self._is_breach[times][:, wider]

        could_be_luck = z[:, [subgroup]] ** 2 - z[:, wider] ** 2 < _LUCK
        # Equal harm shows most where the base rate is highest, so there a piece is stronger.
        group = self._subgroups.subgroup(subgroup).group
        is_same_group = np.array([self._subgroups.subgroup(n).group == group for n in wider])
        is_whole = could_be_luck & (is_breach | self._may_wait)
        is_whole |= is_same_group & is_breach & (past_limit > SUSPECT_Z)
        is_whole &= (past_limit > 0) & (behind > _BEHIND_Z)
        likeliest = wider[np.where(is_whole, behind, -np.inf).argmax(axis=1)]
        return np.where(is_whole.any(axis=1), likeliest, subgroup)
