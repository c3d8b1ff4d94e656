"""The streams that have stopped or thinned over a run of evaluations, and the words for that."""

import math
from dataclasses import dataclass

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.times import format_duration
from fairgauge.counts.cells import GroupKey
from fairgauge.measure.flow.followed import Followed
from fairgauge.measure.flow.lapses import Expectation, Lapse, accept_lapses, find_lapses
from fairgauge.policy.evaluate.wording import format_moment

_ACCEPT = "or close this rule's unknown alert if that is meant"


@dataclass
class Lapsed:
    """One stream, and the times at which it has stopped or thinned."""

    name: GroupKey
    is_model: bool
    every: float | None
    where: Bools
    established: Bools
    """The times at which it has lapsed and had history enough to be missed for good."""
    causes: dict[int, tuple[Lapse, float, bool]]
    """By time: the lapse, since when it lasts, and whether it is one of a delayed window's end."""

    def reason(self, time: int, subject: str) -> str:
        lapse, since, is_delayed = self.causes[time]
        when = "at the window's end, " if is_delayed else ""
        when += f"{subject} {'had' if is_delayed else 'has'} had"
        if lapse.share is not None:
            share = "under 1%" if lapse.share < 0.01 else f"about {lapse.share:.0%}"
            fall = f"{share} of its usual volume since {format_moment(since)}"
            return f"{when} {fall} (check its feed, {_ACCEPT})"
        silence = f"{when} no decision since {format_moment(math.ceil(since))}"
        if not self.is_model:
            return f"{silence}, while others went on (check its feed, {_ACCEPT})"
        if self.every is not None:
            return f"{silence} (expect_decisions_every is {format_duration(self.every)})"
        usual = "its usual pauses" if lapse.is_established else "half the rule's window"
        return f"{silence}, longer than {usual} (check its feed, or set expect_decisions_every)"


def follow(
    subjects: Followed, times: Floats, delay: float, expected: Expectation, accepted: list[float]
) -> list[Lapsed]:
    """`accepted` holds, in order, the times at which someone accepted the lapses of that moment."""
    streams, found = subjects.streams, dict[int, Lapsed]()
    is_model = streams.families is None
    accepted_by = np.searchsorted(accepted, times, side="right")
    for count in range(accepted_by.max() + 1):
        if count:
            streams = accept_lapses(streams, accepted[count - 1], expected)
        indexes = np.flatnonzero(accepted_by == count)
        for back in dict.fromkeys((delay, 0)):
            for lapse in find_lapses(streams, times[indexes] - back, expected):
                if lapse.stream >= len(subjects.names):
                    continue
                if lapse.stream not in found:
                    name, never = subjects.names[lapse.stream], np.zeros(len(times), bool)
                    found[lapse.stream] = Lapsed(
                        name, is_model, expected.every, never, never.copy(), {}
                    )
                lapsed, when = found[lapse.stream], indexes[lapse.times]
                lapsed.where[when] = True
                lapsed.established[when] |= lapse.is_established
                for time, since in zip(when.tolist(), lapse.since.tolist(), strict=True):
                    lapsed.causes[time] = lapse, since, bool(back)
    return [*found.values()]
