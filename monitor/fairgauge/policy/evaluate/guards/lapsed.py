"""The streams that have stopped or thinned over a run of evaluations, and the words for that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.times import HOUR, format_duration
from fairgauge.counts.cells import GroupKey
from fairgauge.measure.flow.followed import Followed
from fairgauge.measure.flow.lapses import ExpectedFlow, Lapse, accept_lapses, find_lapses
from fairgauge.policy.evaluate.wording import format_moment

_ACCEPT = "or close this rule's unknown alert if that is meant"
_LOOKS_IN_A_WINDOW, _LOOKS_AT_A_PERIOD = 8, 50
_MOST_LAPSED = 0.1
"""Of a report's period. A shorter outage leaves enough of it to judge."""


class Look(NamedTuple):
    """A moment at which streams are looked at, some seconds before the time that is judged."""

    back: float
    words: str = ""
    """That moment, as a reason names it."""
    only_thin: bool = False
    """Whether a silence of that moment is overlooked."""


_NOW = Look(0)


def looks(delay: float, window: float, doubted_for: float) -> tuple[Look, ...]:
    """The moments to look at. The present comes last, so that its lapse is the one given.

    What a thin stream did deliver may be one-sided, and it stays in the window after the stream is
    back. So the window's earlier moments count too, as far back as the rule has been in doubt.
    """
    steps = (window * step / _LOOKS_IN_A_WINDOW for step in range(_LOOKS_IN_A_WINDOW - 1, 0, -1))
    moments = [
        Look(delay + step, "earlier in the window", only_thin=True)
        for step in steps
        if step <= doubted_for
    ]
    if delay:
        moments.append(Look(delay, "at the window's end"))
    return (*moments, _NOW)


class Sighting(NamedTuple):
    """A lapse as it was seen at one moment."""

    lapse: Lapse
    since: float
    earlier: str = ""
    """When it was seen, in words, if that is not the time that is judged."""


@dataclass
class Lapsed:
    """One stream, and the times at which it has stopped or thinned."""

    name: GroupKey
    is_model: bool
    every: float | None
    """The model's `expect_decisions_every`."""
    where: Bools
    """The times at which it has lapsed."""
    established: Bools
    """The times at which it has lapsed and had history enough to be missed for good."""
    sightings: dict[int, Sighting]
    """What was seen, by the index of each such time."""

    def reason(self, time: int, subject: str) -> str:
        lapse, since, earlier = self.sightings[time]
        when = f"{earlier}, {subject} had had" if earlier else f"{subject} has had"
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
    subjects: Followed,
    times: Floats,
    moments: Sequence[Look],
    expected: ExpectedFlow,
    accepted: list[float],
) -> list[Lapsed]:
    """The streams that have lapsed at any of the times.

    `accepted` holds, in order, the times at which someone accepted the lapses of that moment.
    """
    streams, by_stream = subjects.streams, dict[int, Lapsed]()
    is_model = streams.families is None
    accepted_by = np.searchsorted(accepted, times, side="right")
    for count in range(accepted_by.max() + 1):
        if count:
            streams = accept_lapses(streams, accepted[count - 1], expected)
        indexes = np.flatnonzero(accepted_by == count)
        for look in moments:
            for lapse in find_lapses(streams, times[indexes] - look.back, expected):
                if lapse.stream >= len(subjects.names) or (look.only_thin and lapse.share is None):
                    continue
                if lapse.stream not in by_stream:
                    name, never = subjects.names[lapse.stream], np.zeros(len(times), bool)
                    by_stream[lapse.stream] = Lapsed(
                        name, is_model, expected.every, never, never.copy(), {}
                    )
                lapsed, when = by_stream[lapse.stream], indexes[lapse.times]
                lapsed.where[when] = True
                lapsed.established[when] |= lapse.is_established
                for time, since in zip(when.tolist(), lapse.since.tolist(), strict=True):
                    lapsed.sightings[time] = Sighting(lapse, since, look.words)
    return [*by_stream.values()]


def follow_period(
    subjects: Followed, start: float, end: float, expected: ExpectedFlow, accepted: list[float]
) -> list[Lapsed]:
    """The streams lapsed at the end of a period that is judged whole, or for much of it."""
    times = np.linspace(min(start, end), end, _LOOKS_AT_A_PERIOD + 1)[1:]
    times[:-1] -= times[:-1] % HOUR
    lapsed_streams = []
    for lapsed in follow(subjects, times, [_NOW], expected, accepted):
        # A young stream that came back may only have shown its first usual pause.
        if lapsed.where[-1] or lapsed.established.mean() > _MOST_LAPSED:
            last = max(lapsed.sightings)
            sighting = lapsed.sightings[last]
            if not lapsed.where[-1]:
                sighting = sighting._replace(earlier=f"by {format_moment(times[last])}")
            is_established = lapsed.established[[last]]
            lapsed_streams.append(
                replace(
                    lapsed,
                    where=np.ones(1, bool),
                    established=is_established,
                    sightings={0: sighting},
                )
            )
    return lapsed_streams
