"""How each polled table and folder stands. The leader writes it, and every replica reads it."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from fairgauge.config.sources import PolledSource
from fairgauge.store.backends.database import Tables, digest, to_json
from fairgauge.store.health import CLOCK_SLACK

SERVED_EVERY = 10
"""Seconds between the leader's notes that it is running."""
_PASSWORD = re.compile(r"(?<=://)([^:/@]*):[^@]*@")
_NOT_WHAT_IS_READ = {
    "name",
    "sql",
    "folder",
    "options",
    "unchanged_for",
    "overlap",
    "every",
    "reconcile_every",
}
_LONGEST_TEXT = 2000


class SourceStanding(NamedTuple):
    """What is known of the reading of one source. The defaults are for one never polled."""

    is_loaded: bool = False
    """Whether it has ever caught up since it was pointed at its present place."""
    caught_up_at: float | None = None
    """All that it held at this time is counted, or booked as lost."""
    succeeded_at: float | None = None
    """When a poll last ended without an error."""
    error: str | None = None
    failing_since: float | None = None
    is_served: bool = False
    """Whether a service that polls it is running."""
    figures: Mapping[str, int] = {}
    remarks: Sequence[str] = ()
    is_midway: bool = False
    """Whether it is part-way through a later load, of which a part alone would mislead."""


def _settings_digest(source: PolledSource) -> str:
    """A digest of what is read, which people without the source's secret can work out too."""
    settings = source.model_dump(exclude=_NOT_WHAT_IS_READ, exclude_defaults=True)
    return digest(source.origin + to_json(settings))


def _place_digest(source: PolledSource) -> str:
    """A digest of what is read and from where. A new password in the URL changes neither."""
    url = _PASSWORD.sub(r"\1@", source.location, 1)
    options = to_json(source.model_dump(include={"options"}))  # They may name another server.
    return digest(_settings_digest(source) + _slow_digest(url + options))


@lru_cache(1024)
def _slow_digest(text: str) -> str:
    """A URL can hold other secrets than a password, and a slow hash keeps those."""
    encoded = text.encode(errors="replace")
    return hashlib.scrypt(encoded, salt=b"fairgauge", n=2**13, r=8, p=1, dklen=16).hex()


def _storable(text: str) -> str:
    """A driver's message or a file's name can hold what PostgreSQL's text cannot."""
    return text[:_LONGEST_TEXT].replace("\0", "").encode(errors="replace").decode()


class SourceStandings(Tables):
    """The part of the store that knows how far each source is read, and what is wrong with it.

    A standing belongs to the place that its source pointed at. A poller of any other place, such
    as one that has hung through a reload, cannot change it.
    """

    def register(self, sources: Iterable[PolledSource]) -> None:
        """Start afresh with the sources that are new or point elsewhere, and drop all others."""
        self._register(sources, drops_others=True)

    def register_one(self, source: PolledSource) -> None:
        """Start afresh with a source if it is new or points elsewhere, and leave the others."""
        self._register([source], drops_others=False)

    def _register(self, sources: Iterable[PolledSource], drops_others: bool) -> None:
        wanted = {source.key: source for source in sources}
        with self._database.write() as connection:
            stored = dict(self._database.rows("SELECT source, place FROM source_standings"))
            for key, place in [*stored.items()]:
                is_outdated = place != _place_digest(wanted[key]) if key in wanted else drops_others
                if is_outdated:
                    connection.execute("DELETE FROM source_standings WHERE source = ?", (key,))
                    del stored[key]
            for key in wanted.keys() - stored.keys():
                connection.execute(
                    "INSERT INTO source_standings (source, settings, place) VALUES (?, ?, ?)",
                    (key, _settings_digest(wanted[key]), _place_digest(wanted[key])),
                )

    def is_registered(self, source: PolledSource) -> bool:
        """Whether the newest configuration has this very source."""
        query = "SELECT 1 FROM source_standings WHERE source = ? AND place = ?"
        return bool(self._database.rows(query, (source.key, _place_digest(source))))

    def record_service(self, now: float) -> None:
        """Note that the leader is running, and drop the times from a clock that was ahead.

        Such a time would hide a source's lag once it had come.
        """
        with self._database.write() as connection:
            connection.execute(
                "UPDATE source_standings SET served_at = :now "
                f"WHERE served_at IS NULL OR abs(served_at - :now) >= {SERVED_EVERY}",
                {"now": now},
            )
            for column in ("caught_up_at", "succeeded_at"):
                update = f"UPDATE source_standings SET {column} = NULL WHERE {column} > ?"
                connection.execute(update, (now + CLOCK_SLACK,))

    def record_progress(
        self,
        source: PolledSource,
        token: str | None,
        caught_up_at: float | None,
        figures: Mapping[str, int] | None = None,
        remarks: Sequence[str] | None = None,
        is_midway: bool = False,
    ) -> bool:
        """Store what a poller has found, and return whether that was done. None changes nothing.

        It counts only while the store holds the marks of that token, which a lost commit can undo.
        """
        changes: dict[str, object] = {}
        if is_midway:
            changes["is_midway"] = 1
        elif caught_up_at is not None:
            changes |= {"caught_up_at": caught_up_at, "is_loaded": 1, "is_midway": 0}
        if figures is not None:
            changes["figures"] = to_json({state: int(n) for state, n in figures.items()})
        if remarks is not None:
            changes["remarks"] = to_json([*map(_storable, remarks)])
        if not changes:
            return True
        assignments = ", ".join(f"{column} = ?" for column in changes)
        stored_token = "coalesce((SELECT token FROM source_tokens WHERE source = ?), '')"
        values = *changes.values(), source.key, token or ""
        return self._update(source, f"{assignments} WHERE {stored_token} = ? AND", values)

    def record_success(self, source: PolledSource, now: float) -> None:
        self._update(source, "succeeded_at = ?, error = NULL, failing_since = NULL WHERE", [now])

    def record_error(self, source: PolledSource, error: str, now: float) -> None:
        assignments = "error = ?, failing_since = coalesce(failing_since, ?)"
        self._update(source, f"{assignments} WHERE", [_storable(error), now])

    def clear_error(self, source: PolledSource) -> None:
        self._update(source, "error = NULL, failing_since = NULL WHERE", [])

    def _update(self, source: PolledSource, middle: str, values: Sequence[object]) -> bool:
        statement = f"UPDATE source_standings SET {middle} source = ? AND place = ?"
        return bool(self._database.change(statement, (*values, source.key, _place_digest(source))))

    def of(self, sources: Sequence[PolledSource], now: float) -> list[SourceStanding]:
        """The standing of each of some sources. This needs none of their secrets."""
        query = (
            "SELECT source, settings, is_loaded, caught_up_at, succeeded_at, error, failing_since, "
            "served_at, figures, remarks, is_midway FROM source_standings "
            f"WHERE source IN ({self._database.sql.values('?', 't')})"
        )
        keys, standings = to_json([source.key for source in sources]), {}
        for row in self._database.rows(query, (keys,)) if sources else ():
            key, settings, is_loaded, caught_up_at, succeeded_at, error, failing_since = row[:7]
            served_at, figures, remarks, is_midway = row[7:]
            standings[key, settings] = SourceStanding(
                bool(is_loaded),
                _unless_ahead(caught_up_at, now),
                _unless_ahead(succeeded_at, now),
                error,
                failing_since,
                served_at is not None and abs(now - served_at) <= SERVED_EVERY + CLOCK_SLACK,
                msgspec.json.decode(figures),
                msgspec.json.decode(remarks),
                bool(is_midway),
            )
        return [
            standings.get((source.key, _settings_digest(source)), SourceStanding())
            for source in sources
        ]


def _unless_ahead(time: float | None, now: float) -> float | None:
    return None if time is None or time > now + CLOCK_SLACK else time
