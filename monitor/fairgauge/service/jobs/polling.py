"""Polls one table or folder in a thread of its own, for as long as this replica leads.

Python cannot end a thread that waits inside a driver or on a mount. So a thread that hangs is left
behind, and another takes over. Should it wake, the token of the source's marks keeps it from
storing anything twice, and it ends.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from fairgauge.base.errors import StoreError
from fairgauge.base.times import HOUR, duration_in_words
from fairgauge.config.sources import PolledSource
from fairgauge.counts.events import StaleOffsetError
from fairgauge.service.jobs.poll_record import PollRecord
from fairgauge.service.jobs.turns import PollTurns, Turns
from fairgauge.sources.poller import Poller
from fairgauge.store.health import CLOCK_SLACK
from fairgauge.store.store import Store

THREAD_NAME = "polling"
SILENT_AFTER = 60.0
"""Seconds that one step may take before the source shows an error."""
PATIENCE = 300.0
"""Seconds after which its thread is left behind. This doubles with each that still hangs."""
_MOST_LEARNT_PATIENCE = 2 * HOUR
_FIRST_RETRY, _LONGEST_RETRY_AT_LEAST, _LONGEST_RETRY = 5, 30, HOUR / 2
_LOOK_EVERY = 0.25
_QUICK_POLL = 1.0
"""Seconds of processor time. A poll that needs more goes on only with a turn for backlogs."""


def retry_wait(every: float, failures: int) -> float:
    """The seconds to wait after so many failed polls in a row.

    >>> [retry_wait(60, failures) for failures in (1, 2, 3, 4, 5, 1000)]
    [5, 10, 20, 40, 60, 60]
    """
    longest = min(max(every, _LONGEST_RETRY_AT_LEAST), _LONGEST_RETRY)
    return min(min(every, _FIRST_RETRY) * (1 << min(failures - 1, 20)), longest)


@dataclass(eq=False)
class _Worker:
    """What a polling thread shares with whoever watches it."""

    poller: Poller | None
    is_dismissed: threading.Event = field(default_factory=threading.Event)
    has_ended: threading.Event = field(default_factory=threading.Event)
    busy_since: float | None = None
    """When the present step began, by the monotonic clock. None between polls."""


class Polling:
    """The polls of one source. Nothing here but its own thread ever waits for the source."""

    def __init__(
        self,
        source: PolledSource,
        make_poller: Callable[[], Poller],
        store: Store,
        stands_down: Callable[[], bool],
        turns: PollTurns,
    ) -> None:
        """Raises what `make_poller` does, so a source that could never be read is refused."""
        self._source, self._make_poller = source, make_poller
        self._store, self._stands_down, self._turns = store, stands_down, turns
        self._record = PollRecord(source, store.source_standings)
        self._worker = _Worker(make_poller())
        self._left_behind: list[_Worker] = []
        self._failures, self._longest_step, self._has_backlog = 0, 0.0, False

    def start(self) -> None:
        threading.Thread(
            target=self._run, args=(self._worker,), name=THREAD_NAME, daemon=True
        ).start()

    def stop(self, deadline: float) -> None:
        """Let a running step finish, but only until a time on the monotonic clock."""
        self._worker.is_dismissed.set()
        if self._worker.busy_since is not None:
            self._worker.has_ended.wait(max(0, deadline - time.monotonic()))

    def watch(self) -> None:
        """Notice a poll that hangs. Call it every second or so."""
        worker = self._worker
        if (since := worker.busy_since) is None or self._stands_down():
            return
        if self._store.database.fault():  # It may well be waiting for the store.
            return
        waited = time.monotonic() - since
        if waited > self._patience():
            worker.is_dismissed.set()
            self._left_behind.append(worker)
            self._worker = _Worker(None)
            self.start()
        if waited > SILENT_AFTER:
            self._record.silence(
                f"it has given no answer for over {duration_in_words(SILENT_AFTER)}; look for a "
                "lock, a slow query, or a server or mount that has frozen"
            )

    def _patience(self) -> float:
        """It grows, so that threads cannot pile up and even a very slow query gets to its end."""
        self._left_behind = [each for each in self._left_behind if not each.has_ended.is_set()]
        learnt = min(2 * self._longest_step, _MOST_LEARNT_PATIENCE)
        return max(PATIENCE * (1 << len(self._left_behind)), learnt)

    def _run(self, worker: _Worker) -> None:
        due, clock_offset = -math.inf, _clock_offset()
        while not worker.is_dismissed.is_set():
            if self._stands_down():
                if due > -math.inf:
                    _close(worker)
                due, pause = -math.inf, _LOOK_EVERY
            else:
                # After a step of the clock, the time that the last poll left says nothing.
                if time.monotonic() >= due or abs(_clock_offset() - clock_offset) > CLOCK_SLACK:
                    clock_offset = _clock_offset()
                    due = self._try_poll(worker)
                pause = min(due - time.monotonic(), _LOOK_EVERY)
            worker.is_dismissed.wait(pause)
        _close(worker)
        worker.has_ended.set()

    def _try_poll(self, worker: _Worker) -> float:
        """Poll once, and return when the next poll is due. It raises nothing."""
        worker.busy_since = time.monotonic()
        try:
            return self._poll(worker)
        except BaseException as error:  # A panic in a library's Rust is no Exception.
            if not worker.is_dismissed.is_set():
                self._failures += 1
                # Once, it is the last step of the previous leader, or of a thread left behind.
                if not isinstance(error, StaleOffsetError) or self._failures > 1:
                    with suppress(StoreError):
                        self._record.failure(error)
            _close(worker)
            return time.monotonic() + retry_wait(self._source.every, max(self._failures, 1))
        finally:
            worker.busy_since = None
            for turns in (self._turns.quick, self._turns.loads, self._turns.backlogs):
                turns.give_back(worker)

    def _poll(self, worker: _Worker) -> float:
        if not self._store.source_standings.is_registered(self._source):
            # A replica with a newer configuration has pointed it elsewhere.
            return time.monotonic() + 1
        if (turns := self._wait_for_turn(worker)) is None:
            return time.monotonic()
        started, every, used_before = time.monotonic(), self._source.every, time.thread_time()
        worker.poller = worker.poller or self._make_poller()
        due, step_started = started + every, started
        for progress in worker.poller.poll():
            self._longest_step = max(self._longest_step, time.monotonic() - step_started)
            if worker.is_dismissed.is_set() or self._stands_down():
                return started
            worker.busy_since = step_started = time.monotonic()
            self._record.step(progress)
            if progress.again_in is not None:
                due = min(due, step_started + progress.again_in)
            turns.note_step(worker)
            has_more = progress.caught_up_at is None
            if (
                turns is self._turns.quick
                and has_more
                and time.thread_time() - used_before > _QUICK_POLL
            ):
                turns.give_back(worker)
                turns, self._has_backlog = self._turns.backlogs, True
                if not turns.take(worker):
                    _close(worker)  # It waits with nothing in memory, and resumes from the store.
                    return started
        if not worker.is_dismissed.is_set():
            self._record.success()
            self._failures, self._has_backlog = 0, False
        # A poll that has taken longer than `every` still leaves the source a pause.
        return max(due, time.monotonic() + min(every / 10, 1))

    def _wait_for_turn(self, worker: _Worker) -> Turns | None:
        """Returns where the next poll has got its turn, or None if it is no longer to run."""
        (standing,) = self._store.source_standings.of([self._source], time.time())
        turns = self._turns.backlogs if self._has_backlog else self._turns.quick
        if not standing.is_loaded:
            turns = self._turns.loads
        worker.busy_since = None
        if not turns.wait(worker, lambda: worker.is_dismissed.is_set() or self._stands_down()):
            return None
        worker.busy_since = time.monotonic()
        return turns


def _close(worker: _Worker) -> None:
    """Give up a poller's connections. If the source is away, even that can fail or hang."""
    worker.busy_since = time.monotonic()
    with suppress(Exception):
        if worker.poller:
            worker.poller.close()
    worker.busy_since = None


def _clock_offset() -> float:
    return time.time() - time.monotonic()


def is_any_polling() -> bool:
    """Whether any source's thread is alive in this process."""
    return any(thread.name == THREAD_NAME for thread in threading.enumerate())
