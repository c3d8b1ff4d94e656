"""Limits how many polls run at once, since each that is at work holds its rows in memory."""

import threading
import time
from collections.abc import Callable

_LOOK_EVERY = 0.1
_HICCUP = 0.5
"""Seconds for which any step keeps its turn."""
_IDLE = 0.1
"""With less than this share of a processor in use, the silent polls are waiting, not working."""


class Turns:
    """Turns for polls, in the order in which they ask. A poll that hangs stops counting."""

    def __init__(self, number: int, longest_step: float) -> None:
        """A poll that shows no step for `longest_step` seconds loses its turn, but runs on."""
        self._number, self._longest_step = number, longest_step
        self._lock = threading.Lock()
        self._heard_at: dict[object, float] = {}
        self._waiting: list[object] = []
        self._clocks = time.monotonic(), time.process_time()
        self._is_idle = False

    def wait(self, poll: object, gives_up: Callable[[], bool]) -> bool:
        """Wait for a turn, and return whether the poll has got one."""
        with self._lock:
            self._waiting.append(poll)
        try:
            while not self.take(poll):
                if gives_up():
                    return False
                time.sleep(_LOOK_EVERY)
            return True
        finally:
            with self._lock:
                self._waiting.remove(poll)

    def take(self, poll: object) -> bool:
        """Take a turn if one is free, and no poll that has waited longer wants it."""
        with self._lock:
            ahead = self._waiting.index(poll) if poll in self._waiting else len(self._waiting)
            if ahead >= self._number - self._count_at_work():
                return False
            self._heard_at[poll] = time.monotonic()
            return True

    def _count_at_work(self) -> int:
        now, (then, used_then) = time.monotonic(), self._clocks
        if now - then >= _HICCUP:
            self._clocks = now, time.process_time()
            is_recent = now - then < 4 * _HICCUP  # A longer mean says nothing of the present.
            self._is_idle = is_recent and self._clocks[1] - used_then < _IDLE * (now - then)
        patience = _HICCUP if self._is_idle else self._longest_step
        return sum(now - heard_at < patience for heard_at in self._heard_at.values())

    def note_step(self, poll: object) -> None:
        with self._lock:
            if poll in self._heard_at:
                self._heard_at[poll] = time.monotonic()

    def give_back(self, poll: object) -> None:
        with self._lock:
            self._heard_at.pop(poll, None)


class PollTurns:
    """The turns that one service's sources share. No quick poll waits for a load."""

    def __init__(self) -> None:
        self.quick = Turns(4, longest_step=2)
        self.loads = Turns(2, longest_step=30)
        """For first loads."""
        self.backlogs = Turns(2, longest_step=30)
        """For later polls that have turned out to have much to do."""
