"""Which version of a model is replacing which, from how many decisions each made and when.

Source: fairgauge's own method, which builds on each version's share of the traffic; see
docs/method.md. Names play no part in it.

The first version has served alone for two steps when the second takes a twentieth of the traffic:

>>> decisions = np.array([[1000, 0], [1000, 0], [950, 50], [950, 50]])
>>> [(each.version, each.previous, each.start) for each in handovers(decisions, 0, 2)]
[(1, 0, 2)]
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints

LEAST_DECISIONS = 10
"""Fewer decisions of a version are strays, with a wrong name or a wrong clock."""
_STRAYS_AFTER_THE_END = 2
_MISSED = 30
"""A version was absent if at its share it would have made so many decisions, and made strays."""
_LATEST = 200
"""The incumbent is found among so many decisions, up to a version's start."""
_EARLIEST = 1000
"""Versions that begin together are told apart by so many of their first decisions."""
_INCUMBENT_SHARE = 0.5
"""An older version stays the incumbent while it has this share of the busiest one's traffic."""
_AS_BUSY = 0.75
"""Of versions that begin together, one may be the incumbent with this share of the other's."""


class Handover(NamedTuple):
    """A version and the one that it is replacing. Both are columns, and `start` is a step."""

    version: int
    previous: int
    start: int
    is_order_known: bool
    """False if the two were both there from the first step, so that their traffic had to decide."""
    is_side_by_side: bool
    """Whether the previous version went on deciding after the new one's start."""


def handovers(decisions: Ints, window_start: int, pause: int) -> Iterator[Handover]:
    """Each version in the window that is replacing another. `decisions` are by step and version.

    The window is the steps from `window_start` on. A version that comes back after `pause` steps
    starts anew.
    """
    record = _Record(decisions, pause)
    is_in_window = decisions[window_start:].sum(axis=0) >= LEAST_DECISIONS
    for version in np.flatnonzero(is_in_window).tolist():
        start, elders = record.start.item(version), record.elders(version)
        is_order_known = bool(elders.any())
        previous = record.incumbent(start, elders) if is_order_known else record.peer(version)
        if previous is not None and is_in_window[previous]:
            beside = decisions[start + 1 :, previous].sum() >= LEAST_DECISIONS
            # In the latest step, it cannot yet be told whether the previous version goes on.
            beside |= start == len(decisions) - 1 and decisions[start, previous] >= LEAST_DECISIONS
            yield Handover(version, previous, start, is_order_known, bool(beside))


def last_steps(decisions: Ints, is_named: Bools) -> Iterator[tuple[int, int]]:
    """Each version that has fallen silent while others go on, with its last step.

    Decisions without a version could be the silent one's, so it has not stopped if they have grown.
    """
    so_far = decisions.cumsum(axis=0)
    everyone, unnamed = so_far.sum(axis=1), so_far[:, ~is_named].sum(axis=1)
    firsts = (so_far >= 1 + _STRAYS_AFTER_THE_END).argmax(axis=0)
    lasts = (so_far >= so_far[-1] - _STRAYS_AFTER_THE_END).argmax(axis=0)
    for version in np.flatnonzero(so_far[-1] >= LEAST_DECISIONS).tolist():
        first, last = firsts.item(version), lasts.item(version)
        during = everyone[last] - (everyone[first - 1] if first else 0)
        unnamed_during = unnamed[last] - (unnamed[first - 1] if first else 0)
        afterwards = everyone[-1] - everyone[last]
        missed = afterwards * so_far[last, version] / during
        unnamed_gain = unnamed[-1] - unnamed[last] - afterwards * unnamed_during / during
        if missed >= _MISSED and 2 * unnamed_gain < missed:
            yield version, last


class _Record:
    """The versions' decisions over some steps, and when each one's present run began."""

    def __init__(self, decisions: Ints, pause: int) -> None:
        steps = np.arange(len(decisions))
        self._before = np.vstack([np.zeros_like(decisions[:1]), decisions.cumsum(axis=0)])
        """The decisions before each step, and last those of all steps."""
        lately = self._before[1:] - self._before[np.maximum(steps + 1 - pause, 0)]
        is_running = lately >= LEAST_DECISIONS
        begins = is_running & ~np.vstack([np.zeros_like(is_running[:1]), is_running[:-1]])
        latest_start = (begins * steps[:, None]).max(axis=0)
        # One that is too rare ever to count as running starts with its tenth decision.
        self.start: Ints = np.where(
            begins.any(axis=0), latest_start, (self._before[1:] >= LEAST_DECISIONS).argmax(axis=0)
        )
        ran_earlier = is_running & (steps[:, None] < self.start)
        self._away_from = np.maximum((ran_earlier * steps[:, None]).max(axis=0) + 1 - pause, 0)
        self._everyone = self._before.sum(axis=1)

    def _first_decisions(self, start: int) -> Ints:
        """Each version's part in the first decisions from a step on."""
        end = self._everyone.searchsorted(self._everyone[start] + _EARLIEST)
        return np.asarray(self._before[min(end, len(self._before) - 1)] - self._before[start])

    def elders(self, version: int) -> Bools:
        """The versions that were deciding while this one was absent, beyond chance."""
        start = self.start.item(version)
        earlier = self._before[start] - self._before[self._away_from[version]]
        first = self._first_decisions(start)
        are_elders: Bools = (earlier >= LEAST_DECISIONS) & (
            earlier * 1.0 * first[version] >= _MISSED * first
        )
        are_elders[version] = False
        return are_elders

    def incumbent(self, start: int, elders: Bools) -> int:
        """The elder that carried the traffic at a step. Beside a shadow, that is the older one."""

        def since(step: int) -> Ints:
            return np.asarray((self._before[start + 1] - self._before[step]) * elders)

        too_late = bisect_left(range(start + 1), True, key=lambda step: since(step).sum() < _LATEST)
        latest = since(max(too_late - 1, 0))
        busy = np.flatnonzero(latest >= _INCUMBENT_SHARE * latest.max())
        return int(busy[np.lexsort((-latest[busy], self.start[busy]))[0]])

    def peer(self, version: int) -> int | None:
        """The busiest version that began with this one, unless that has clearly less traffic."""
        first = self._first_decisions(self.start.item(version))
        for other in np.argsort(-first, kind="stable").tolist():
            if first[other] < max(_AS_BUSY * first[version], LEAST_DECISIONS):
                return None
            if other != version and not self.elders(other)[version]:
                return int(other)
        return None
