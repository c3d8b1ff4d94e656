"""What a process remembers from the store, and how it notices that the store has gone back.

A failover or a restore can undo commits, and ids and revisions are then given out again with other
meanings. A pooler hides the change of server. So on PostgreSQL each commit leaves a numbered row
with a random token, and each transaction first looks for the rows that its process last saw.
"""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

COMMITS_KEPT = 10_000
"""How many commits stay listed. A process that has slept through more cannot tell if any was
lost, and only forgets."""
_COMMITS_FOLLOWED = 20_000


class Memory:
    """Holds everything that is kept from one transaction to the next. It is dropped as a whole."""

    def __init__(self) -> None:
        self._latest: tuple[int, dict[object, Any]] = 0, {}

    def of(self, generation: int) -> dict[object, Any]:
        """What each owner keeps. It starts empty for each generation of the store's cells."""
        latest_generation, by_owner = self._latest
        if latest_generation != generation:
            by_owner = {}
            self._latest = generation, by_owner
        return by_owner


@dataclass(eq=False, slots=True)
class Commit:
    """One row of `fairgauge_commits`, as this process knows it."""

    number: int
    token: int
    at: float
    """When it was made, by the database's clock."""
    is_lost: bool = False
    known_since: float = field(default_factory=time.monotonic)


class LostPeriod(NamedTuple):
    """A period of which some commits are gone."""

    since: float
    until: float


class Check(NamedTuple):
    """Commits that a transaction's view must hold. It need not hold any that is known later."""

    commits: list[Commit]
    asked_at: float


class CommitTrail:
    """The commits that one process has made or seen. Safe to share between threads."""

    def __init__(self) -> None:
        self.memory = Memory()
        self.lost_periods: list[LostPeriod] = []
        self._lock = threading.Lock()
        self._followed: deque[Commit] = deque(maxlen=_COMMITS_FOLLOWED)
        # A commit that is still there vouches for all before it, so this holds only the latest.
        # Threads that were on different servers at the same moment leave one each.
        self._to_check: set[Commit] = set()

    def to_check(self) -> Check:
        """The commits that the next transaction must find. Ask before it takes its view."""
        with self._lock:
            return Check([*self._to_check], time.monotonic())

    def add_made(self, commit: Commit) -> None:
        """Note a commit of this process. If it is lost, this very object will say so."""
        with self._lock:
            self._followed.append(commit)
            self._to_check.add(commit)

    def add_seen(self, commit: Commit, check: Check) -> Memory:
        """Note the newest commit of a checked view, and return the memory that goes with it."""
        with self._lock:
            self._to_check.difference_update(check.commits)
            latest = self._followed[-1] if self._followed else None
            if latest is None or latest.token != commit.token or latest.is_lost:
                self._followed.append(latest := commit)
            self._to_check.add(latest)
            return self.memory

    def start_afresh(
        self, check: Check, stored: Mapping[int, Commit], now: float
    ) -> LostPeriod | None:
        """Forget everything, because a check has failed. The `stored` commits go by number.

        Gives the period of those that are newly known to be lost.
        """
        with self._lock:
            self.memory = Memory()
            self._to_check.difference_update(check.commits)
            newest, lost = max(stored, default=0), []
            for commit in self._followed:
                same_number = stored.get(commit.number)
                is_there = same_number is not None and same_number.token == commit.token
                must_be_there = (
                    commit.number > newest - COMMITS_KEPT and commit.known_since < check.asked_at
                )
                if must_be_there and not is_there and not commit.is_lost:
                    commit.is_lost = True
                    lost.append(commit)
            if not lost:
                return None
            first = min(commit.at for commit in lost)
            before = (commit.at for commit in stored.values() if commit.at < first)
            self.lost_periods.append(LostPeriod(max(before, default=first), now))
            return self.lost_periods[-1]
