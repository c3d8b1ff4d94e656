"""The files that are not yet loaded: how long each has stayed as it is, and which are ready."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from fairgauge.config.sources import FileWaits
from fairgauge.read.object_stores import ListedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.ledger import Ledger, Sighting

PATIENCE = 240
"""Seconds beyond the longest wait, after which a file that keeps changing is read as it is.

The source then stays inside the default `max_lag`."""
_TURN = 2e-6
"""Seconds between the files of one listing. The order of writes goes by microseconds."""


class Moment(NamedTuple):
    """A time by both clocks. Waits go by the monotonic one, which is never set."""

    wall: float
    monotonic: float

    def monotonic_at(self, wall: float) -> float:
        """An earlier time by the monotonic clock. One that lies ahead came from a wrong clock."""
        return self.monotonic - max(self.wall - wall, 0)


@dataclass(slots=True)
class _Wait:
    """One file's wait. Its first two times are by the monotonic clock."""

    unchanged_since: float
    since: float
    absent_at: float | None
    """The last listing at which it held nothing that is not counted, if this poller made one."""
    length: float = 0
    """How long it must stay unchanged, going by the latest listing."""


class Waiting:
    """The waits of a source's files. Their sightings are in the ledger, and outlast a restart."""

    def __init__(self, ledger: Ledger, lengths: FileWaits, now: Moment) -> None:
        self._ledger, self._lengths = ledger, lengths
        self._waits = {
            name: _Wait(now.monotonic_at(seen.seen_at), now.monotonic_at(seen.waiting_since), None)
            for name, seen in ledger.sightings.items()
        }
        self._now = now
        self._listed_at: float | None = None

    def __len__(self) -> int:
        return len(self._waits)

    def __contains__(self, name: str) -> bool:
        return name in self._waits

    def see(self, due: Mapping[str, ListedFile], listed_at: float | None, now: Moment) -> None:
        """Take the files that need reading, from a listing.

        `listed_at` is when the listing began, or None if it is not whole.
        """
        # Only what was there before the source has to be judged by a clock that may be wrong.
        is_first_listing = self._listed_at is None and self._ledger.token is None
        for name in [name for name in self._waits if name not in due]:
            self.end(name)
        changed = []
        for name, file in due.items():
            sighting, entry = self._ledger.sightings.get(name), self._ledger[name]
            if sighting and sighting.version == file.version:
                continue
            if entry.version != file.version:
                changed.append(file)
            elif name not in self._waits:  # It settled long ago, and is only to be read again.
                self._waits[name] = _Wait(-math.inf, now.monotonic, self._listed_at)
        for turn, file in enumerate(names.in_order_of_writing(changed), 1 - len(changed)):
            came_at = min(file.placed, now.wall) if is_first_listing else now.wall
            wait = _Wait(now.monotonic_at(came_at), now.monotonic_at(came_at), self._listed_at)
            self._waits.setdefault(file.name, wait).unchanged_since = wait.unchanged_since
            earlier = self._ledger.sightings.get(file.name)
            since = earlier.waiting_since if earlier else came_at
            self._ledger.put_sighting(
                file.name, Sighting(file.version, now.wall + turn * _TURN, since, file.size)
            )
        self._now, self._listed_at = now, listed_at

    def set_lengths(
        self,
        due: Mapping[str, ListedFile],
        is_whole: Callable[[ListedFile], bool],
        job_has_ended: Callable[[str], bool],
    ) -> None:
        """Decide how long each of the files that were just seen must stay unchanged."""
        for name, file in due.items():
            if (wait := self._waits.get(name)) is None:
                continue
            wait.length = self._lengths.part
            if self.is_settled(name):
                continue
            if not names.company_of(name):
                wait.length = self._lengths.whole if is_whole(file) else self._lengths.usual
            elif job_has_ended(name):
                wait.length = self._lengths.usual

    def end(self, name: str) -> None:
        """Stop waiting for a file."""
        self._waits.pop(name, None)
        self._ledger.remove_sighting(name)

    def begin_again(self, name: str) -> None:
        """Go on waiting for a file that was read while it was being written."""
        wait, sighting = self._waits[name], self._ledger.sightings[name]
        wait.since, wait.absent_at = self._now.monotonic, self._listed_at
        self._ledger.put_sighting(name, replace(sighting, waiting_since=self._now.wall))

    def seen_at(self, name: str) -> float:
        """When a file's present copy was first listed."""
        entry = self._ledger[name]
        first = self._ledger.sightings.get(name) or entry.fault or entry.load
        return min(first.seen_at, self._now.wall) if first else self._now.wall

    def waited(self, name: str) -> float:
        return self._now.monotonic - self._waits[name].since if name in self._waits else 0

    def is_settled(self, name: str) -> bool:
        return name not in self._waits or self._settles_in(name) <= 0

    def _settles_in(self, name: str) -> float:
        wait = self._waits[name]
        return wait.unchanged_since + wait.length - self._now.monotonic

    def is_overdue(self, name: str) -> bool:
        return self.waited(name) >= self._lengths.part + PATIENCE

    def ready_among(self, candidates: Iterable[str]) -> list[str]:
        """The files that may be read now, in the order of writes.

        The parts of a job wait until all of them have settled. Only a Spark job is sure to end,
        so the others' patience runs out.
        """
        companies = defaultdict[str, list[str]](list)
        for name in candidates:
            companies[names.company_of(name) or name].append(name)
        ready = []
        for members in companies.values():
            if all(map(self.is_settled, members)):
                ready += members
            elif not names.spark_job_of(members[0]) and any(map(self.is_overdue, members)):
                ready += [
                    name for name in members if self.is_settled(name) or self.is_overdue(name)
                ]
        return sorted(ready, key=self.seen_at)

    def next_settles_in(self) -> float | None:
        """Seconds from the last listing until another file will have settled, if any is to."""
        return min(
            (left for name in self._waits if (left := self._settles_in(name)) > 0), default=None
        )

    def caught_up_at(self, booked: Collection[str]) -> float | None:
        """The latest listing of which nothing still waits, but for the files `booked` as lost."""
        times = [wait.absent_at for name, wait in self._waits.items() if name not in booked]
        if None in times:
            return None
        return min((time for time in times if time is not None), default=self._listed_at)
