"""Finds the streams that have been silent or thin for longer than is usual for them.

Source: fairgauge's own method. It builds on the likelihood ratio of a Poisson count. docs/method.md
gives the reasons for the constants, and what they do to false alarms and delays.

A model made 100 decisions a day for four weeks, and then none. A day's pause passes; three do not:

>>> decisions = np.array([[100] * 28 + [0]])
>>> arrived = np.arange(29)[None] * DAY
>>> model = Streams(DAY, 0, decisions, np.sign(decisions), arrived)
>>> expected = ExpectedFlow(thin_share=0.1, window=7 * DAY)
>>> (lapse,) = find_lapses(model, np.array([29.0, 31.0]) * DAY, expected)
>>> lapse.times.tolist(), (lapse.since / DAY).tolist()
([1], [28.0])
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import DAY, HOUR
from fairgauge.measure.flow import pauses
from fairgauge.measure.flow.streams import Streams, last_true

ESTABLISHED = 7 * DAY
"""A stream with this much history has shown its weekends, so its own pauses set its limit."""
# A thin stream is back once it has this many decisions more than the thin share. Strays are fewer.
_CLEARLY_BACK = 10
# The log-likelihood ratio that a shortfall must reach: chance gives it about once in ten million.
_BEYOND_CHANCE = 16
# Past days count as thin a little sooner, so that a weekend that hovers at the share is a habit.
_LEARNING_MARGIN = 1.5
_DAYS_AT_A_GLANCE = 14


@dataclass(frozen=True)
class ExpectedFlow:
    """How steadily some streams are expected to flow."""

    thin_share: float
    """Under this share of its usual volume, a stream is thin."""
    window: int
    """The rule's window. A stream without history may pause for half of it."""
    every: float | None = None
    """The model's `expect_decisions_every`."""
    least_in_window: int = 0
    """A stream that usually has fewer decisions in a window is not followed."""
    newest: float = math.inf
    """No decision is later than this."""

    @property
    def shortest_limit(self) -> float:
        """The longest pause that any stream is allowed, whatever its history."""
        return min(DAY, self.window / 2) if self.every is None else self.every


class Lapse(NamedTuple):
    """One stream's stop or fall, as it stands at some of the times of one day."""

    stream: int
    times: Ints
    """The indexes of those times."""
    since: Floats
    """For each of those times: when the stream was last seen, or last had its volume."""
    share: float | None
    """How much it has of its usual volume. None if it is silent."""
    is_established: bool
    """Whether it had history enough for its own pauses to set its limit."""
    fell_at: float
    """The stream's days from here on are those of its new level."""


def find_lapses(streams: Streams, times: Floats, expected: ExpectedFlow) -> Iterator[Lapse]:
    """The lapses at some times, each judged by the history that was known on its day."""
    days = np.ceil(times / streams.day).astype(np.int64) - 1
    unclear = days[~_all_flow(streams, times, days, expected)] if len(times) > 1 else days
    for day in np.unique(unclear).tolist():
        history, indexes = streams.remembered_on(day), np.flatnonzero(days == day)
        if not history.decisions.size:
            continue
        doubted = _in_doubt(history, times[indexes], expected)
        if len(doubted):
            for lapse in _Falls(history, doubted, times[indexes], expected).lapses():
                yield lapse._replace(times=indexes[lapse.times])


def allowed_silence(model: Streams, now: float, expected: ExpectedFlow) -> float | None:
    """How long after its newest decision a model may be silent. None if it has made none."""
    history = model.remembered_on(math.ceil(now / model.day) - 1)
    if not history.decisions.size:
        return None
    return _Falls(history, np.array([0]), np.array([now]), expected).allowed_silence(0)


def accept_lapses(streams: Streams, at: float, expected: ExpectedFlow) -> Streams:
    """The streams, of which those that have lapsed at a time start afresh from when they fell.

    A whole model's silence is no level to start from, so it goes on being missed.
    """
    lapses = find_lapses(streams, np.array([at]), expected)
    if streams.families is None:
        lapses = (lapse for lapse in lapses if lapse.share is not None)
    return streams.forgetting({lapse.stream: lapse.fell_at for lapse in lapses})


def _last_decision(history: Streams, streams: Ints, counted: Bools, times: Floats) -> Floats:
    """The end of the last hour with decisions among the `counted` days, by stream and time."""
    hours, last = history.hours[streams] * counted, history.hours.shape[1] - 1
    begun = np.minimum(np.ceil((times - history.start_of(last)) / HOUR), DAY // HOUR)
    of_last_day = hours[:, -1:] & ((1 << begun.astype(np.int64)) - 1)
    hours[:, -1] = 0
    day_before = last_true(hours > 0)
    before = _end(history, day_before, hours[np.arange(len(streams)), day_before])
    return np.maximum(before[:, None], _end(history, last, of_last_day))


def _end(history: Streams, columns: Ints | int, hours: Ints) -> Floats:
    """The latest time at which a decision of these days may have been made."""
    last_hour = np.frexp(hours)[1] - 1
    return np.where(
        hours > 0, history.start_of(columns) + last_hour * HOUR + history.reach, -np.inf
    )


def _all_flow(streams: Streams, times: Floats, days: Ints, expected: ExpectedFlow) -> Bools:
    """The times at which plainly no stream is `_in_doubt`, going by that day and the one before.

    It looks at all days at once, and so spares a backtest the closer look at most of them.
    """
    followed = streams.decisions.sum(axis=1) >= max(expected.least_in_window, 1)
    decisions, hours = streams.decisions[followed], streams.hours[followed]
    today = np.clip(days - streams.first_day, 1, decisions.shape[1] - 1)
    plenty = expected.thin_share * decisions.max(axis=1, keepdims=True) + _CLEARLY_BACK
    begun = np.clip(np.ceil((times - streams.start_of(today)) / HOUR), 0, DAY // HOUR)
    of_today = hours[:, today] & ((1 << begun.astype(np.int64)) - 1)
    flowed = np.maximum(
        _end(streams, today, of_today), _end(streams, today - 1, hours[:, today - 1])
    )
    is_recent = times - np.minimum(flowed, expected.newest) <= expected.shortest_limit
    flows = (is_recent & (decisions[:, today] >= plenty)).all(axis=0)
    return np.asarray(flows & (today == days - streams.first_day))


def _in_doubt(history: Streams, times: Floats, expected: ExpectedFlow) -> Ints:
    """The streams, but for those that are too small or flow even by their best day's standard.

    Most do flow, and their last days are enough to show it.
    """
    streams = np.flatnonzero(history.decisions.sum(axis=1) >= max(expected.least_in_window, 1))
    best, latest = history.decisions.max(axis=1)[streams], history.latest(_DAYS_AT_A_GLANCE)
    is_thin, is_back = _thin_run(expected.thin_share * best[:, None] - latest.decisions[streams])
    flowed = np.minimum(_last_decision(latest, streams, ~is_thin, times), expected.newest)
    is_overdue = (times - flowed > expected.shortest_limit).any(axis=1)
    is_whole = latest.first_day == history.first_day
    doubted: Ints = streams[is_overdue | ~(is_back | is_whole)]
    return doubted


def _thin_run(shortfalls: Floats) -> tuple[Bools, Bools]:
    """The latest days, back to where the summed shortfall is greatest.

    The search ends where the stream has clearly made up for some of it. The second array says by
    stream whether it did end so.
    """
    streams, days = shortfalls.shape
    summed = np.column_stack([np.zeros(streams), shortfalls[:, ::-1].cumsum(axis=1)])
    is_back = np.maximum.accumulate(summed, axis=1) - summed >= _CLEARLY_BACK
    has_ended = np.logical_or.accumulate(is_back, axis=1)
    length = np.where(has_ended, -np.inf, summed).argmax(axis=1)
    return np.arange(days) >= days - length[:, None], has_ended[:, -1]


class _Past(NamedTuple):
    """A stream before its fall."""

    days: Ints
    """The columns in which it had decisions, from its launch on."""
    is_established: bool


class _Falls:
    """Some streams on one day, each with the run of thin days that it ends in, if any.

    Its arrays have a row for each of those streams.
    """

    def __init__(
        self, history: Streams, streams: Ints, times: Floats, expected: ExpectedFlow
    ) -> None:
        self._history, self._streams, self._times = history, streams, times
        self._expected = expected
        self._decisions = decisions = history.decisions[streams]
        self._levels = history.usual_levels(decisions)
        self._pace = self._peers_pace()
        self._is_thin = self._thin_days()
        self._last_decided = _last_decision(history, streams, np.ones(decisions.shape, bool), times)
        self._flowed = _last_decision(history, streams, ~self._is_thin, times)

    def _peers_pace(self) -> Floats:
        """The share of their usual volume that a stream's peers had each day, as it should have."""
        if self._history.families is None:
            return np.ones(self._decisions.shape)
        peers = self._history.peers(self._streams)
        levels = self._history.usual_levels(peers)[:, None]
        return np.minimum(peers / np.where(levels > 0, levels, np.inf), 1)

    def _thin_days(self) -> Bools:
        pace = self._pace.copy()
        pace[:, -1] = 1  # Today's peers may be yet to arrive.
        has_begun = self._decisions.cumsum(axis=1) > 0
        least = self._expected.thin_share * self._levels[:, None] * pace * has_begun
        return _thin_run(least - self._decisions)[0]

    def _due(self, since: Floats) -> Floats:
        """How many decisions would usually have come since then, by stream and time."""
        history = self._history
        starts = history.start_of(np.arange(self._decisions.shape[1]))
        after = starts >= np.minimum(since.max(axis=1, keepdims=True), starts[-1])
        pace = (self._pace * after).sum(axis=1) / after.sum(axis=1)
        until = self._times
        if history.families is not None:  # Nothing is due of a part while the whole is silent.
            until = np.minimum(until, starts[-1] + history.day)
        days = np.where(np.isfinite(since), until - since, 0).clip(0) / history.day
        due: Floats = (self._levels * pace)[:, None] * days
        return due

    def lapses(self) -> Iterator[Lapse]:
        """The streams' lapses. Learning pauses is slow, so it is left for overdue streams."""
        history, times, shortest = self._history, self._times, self._expected.shortest_limit
        newest = self._expected.newest
        if self._expected.every is None and math.isfinite(newest):
            newest = (newest // history.bucket + 1) * history.bucket
        last_decided = np.minimum(self._last_decided, newest)
        is_quiet = np.isfinite(self._last_decided) & (times - last_decided > shortest)
        is_missed = is_quiet & (self._due(self._last_decided) >= _BEYOND_CHANCE)
        if history.families is not None:
            is_quiet = is_missed
        is_short = self._falls_short() & (times - self._flowed > max(shortest, history.day))

        for row in np.flatnonzero((is_quiet | is_short).any(axis=1)).tolist():
            if (past := self._past(row)) is None:
                continue
            limit = self._silence_limit(row, past)
            if self._is_learnt(past):
                # Pauses are learnt from whole buckets, so this one is measured in the same way.
                is_silent = is_missed[row] & (times - self._last_decided[row] > limit)
            else:
                is_silent = is_quiet[row] & (times - last_decided[row] > limit)
            if is_silent.any():
                since = np.minimum(self._last_decided[row], self._expected.newest)
                yield self._lapse(row, past, is_silent, since, None)
            if (is_thin := is_short[row] & ~is_silent).any():
                is_thin &= times - self._flowed[row] > self._thin_limit(row, past)
                if is_thin.any():
                    share = self._share_of_usual(row, past)
                    yield self._lapse(row, past, is_thin, self._flowed[row], share)

    def _falls_short(self) -> Bools:
        """Whether the thin days had decisions, but fewer than chance could explain."""
        came = (self._decisions * self._is_thin).sum(axis=1, keepdims=True)
        due = np.maximum(self._due(self._flowed), 1)
        likelihood = due - came + came * np.log(np.maximum(came, 1) / due)
        return np.asarray((came > 0) & (came < due) & (likelihood >= _BEYOND_CHANCE))

    def _share_of_usual(self, row: int, past: _Past) -> float:
        """A stream's volume on the thin days over that on earlier ones, at its peers' pace."""
        decisions, pace = self._decisions[row], self._pace[row]
        thin = np.flatnonzero(self._is_thin[row])
        thin = thin[:-1] if pace[thin[:-1]].any() else thin  # Today is not over.
        usual = decisions[past.days].sum() / max(pace[past.days].sum(), 1)
        return float(decisions[thin].sum() / max(usual * pace[thin].sum(), 1))

    def allowed_silence(self, row: int) -> float | None:
        if (past := self._past(row)) is None:
            return None
        limit, history = self._silence_limit(row, past), self._history
        if not self._is_learnt(past):
            return limit
        return max(limit, _BEYOND_CHANCE / self._levels.item(row) * history.day) + history.reach

    def _is_learnt(self, past: _Past) -> bool:
        return past.is_established and self._expected.every is None

    def _lapse(
        self, row: int, past: _Past, when: Bools, since: Floats, share: float | None
    ) -> Lapse:
        fell_at = float(self._history.start_of(past.days[-1] + 1))
        stream, times = self._streams.item(row), np.flatnonzero(when)
        return Lapse(stream, times, since[when], share, past.is_established, fell_at)

    def _past(self, row: int) -> _Past | None:
        """A stream before its fall, or None if it never had enough decisions to be followed."""
        decisions, expected = self._decisions[row], self._expected
        # Trial events, or a few with a wrong clock, may lie months before the launch.
        is_launched = np.logical_or.accumulate(decisions >= expected.thin_share * self._levels[row])
        days = np.flatnonzero((decisions > 0) & is_launched & ~self._is_thin[row])
        if not len(days):
            return None
        days = self._begun(row, days)
        lifetime = (days[-1] - days[0] + 1) * self._history.day
        if decisions[days].sum() * min(1, expected.window / lifetime) < expected.least_in_window:
            return None
        return _Past(days, bool(lifetime > ESTABLISHED))

    def _begun(self, row: int, days: Ints) -> Ints:
        """The days, without today if, with hindsight, its decisions are all still to come."""
        hours = self._history.hours[self._streams[row], days[-1:]]
        first = pauses.active_hours(self._history.start_of(days[-1:]), hours)[0]
        return days[:-1] if len(days) > 1 and first > self._times.min() else days

    def _silence_limit(self, row: int, past: _Past) -> float:
        every, is_model = self._expected.every, self._history.families is None
        if every is not None and is_model:
            return every
        days = np.flatnonzero(self._decisions[row])
        learnt = self._limit(row, days[days >= past.days[0]], past.is_established)
        if every is not None:
            return max(learnt, every)
        return max(learnt, self._history.day if past.is_established else self._expected.window / 2)

    def _thin_limit(self, row: int, past: _Past) -> float:
        least = _LEARNING_MARGIN * self._expected.thin_share * self._levels[row] * self._pace[row]
        full = past.days[self._decisions[row, past.days] >= least[past.days]]
        learnt = self._limit(row, full if len(full) else past.days, past.is_established)
        return learnt if past.is_established else max(learnt, self._expected.window / 2)

    def _limit(self, row: int, days: Ints, is_established: bool) -> float:
        """How long a stream may pause, going by the pauses between its decisions of these days."""
        history, stream = self._history, self._streams[row]
        days = self._begun(row, days)
        hours = pauses.active_hours(history.start_of(days), history.hours[stream, days])
        # With hindsight, the day's later hours are known. A pause must not excuse itself.
        hours = hours[hours <= max(self._times.min(), hours[0])]
        pause = pauses.usual_pause(np.diff(hours) - history.reach, float(np.ptp(hours)))
        ends = _end(history, days, history.hours[stream, days]).astype(np.int64)
        pause = max(pause, pauses.usual_wait(ends, history.arrived[stream, days]))
        if history.families is None or not is_established:
            return pauses.with_slack(pause)
        days_missed = self._pace[row].cumsum()[hours // history.day - history.first_day]
        return max(pauses.with_slack(pause), pauses.irregular_absence(hours, days_missed))
