"""Which replica evaluates and notifies, and the snapshot that it leaves for the others.

The lead is a lease on the database's clock. A session lock would stay with a frozen replica.

During a rolling update the replicas differ, and only one with the newest configuration may lead.
Settings, and sets of policy versions, are each numbered in the order in which the store first saw
them. The settings count first, since an old replica may well read the new policy files.
"""

import time
import uuid
from collections.abc import Callable
from typing import NamedTuple

from fairgauge.store.backends.database import Connection, Database

LEASE_SECONDS = 10
RETURN_SECONDS = 900
"""How long an older replica waits for a newer one to come back. Kubernetes restarts a crashing
container after at most five minutes."""

_NEWER = (
    "SELECT 1 FROM replicas AS other, replicas AS me "
    "WHERE me.id = :replica AND (other.settings, other.policies) > (me.settings, me.policies)"
)
_REGISTERED = "SELECT 1 FROM replicas WHERE id = :replica AND holder = :holder"


class Configuration(NamedTuple):
    """Digests of what a replica would act on as the leader."""

    settings: str | None = None
    policies: str | None = None
    """None, as when the files were refused, is older than anything."""


class Leadership:
    """One replica's view of who leads. With SQLite it is alone, and always does."""

    def __init__(self, database: Database) -> None:
        self._database, self._me = database, uuid.uuid4().hex
        self._alone = not database.backend.shared
        self._until = 0.0
        self._configuration, self._replica = Configuration(), 0
        self._losses_met = 0
        self._absent_since: dict[int, float] = {}
        self.monotonic: Callable[[], float] = time.monotonic

    @property
    def leads(self) -> bool:
        """Whether this replica believes that it leads. `holds` asks the store."""
        return self._alone or time.monotonic() < self._until

    def claim(self, configuration: Configuration | None = None) -> None:
        """Renew the lease or take one that has run out, or else leave it to a newer replica."""
        if self._alone:
            return
        with self._database.write() as connection:
            asked, now = time.monotonic(), connection.sql.now
            # A lease that was written while the database's clock was ahead must still run out.
            for table in ("leader", "replicas"):
                end = f"{now} + {LEASE_SECONDS}"
                connection.execute(f"UPDATE {table} SET until = {end} WHERE until > {end}")
            self._register(connection, configuration or self._configuration)
            self._forget_absent(connection)
            if self._finds(f"{_NEWER} AND other.until > {now}"):
                self._release(connection)
                return
            taken = connection.execute(
                f"INSERT INTO leader (id, holder, until) VALUES (1, ?, {now} + {LEASE_SECONDS}) "
                "ON CONFLICT (id) DO UPDATE SET holder = excluded.holder, until = excluded.until "
                f"WHERE leader.holder = excluded.holder OR leader.until < {now}",
                (self._me,),
            ).rowcount
        self._until = asked + LEASE_SECONDS if taken else 0.0

    def _register(self, connection: Connection, configuration: Configuration) -> None:
        """Renew this replica's row.

        Replicas are numbered as they start. One whose policy files change starts anew.
        """
        # After a lost commit, its number may be another's, or be given out again.
        losses = len(self._database.lost_periods)
        is_lost = losses > self._losses_met and not self._finds(_REGISTERED)
        self._losses_met = losses
        if not self._replica or is_lost or configuration != self._configuration:
            query = "INSERT INTO replicas (holder) VALUES (?) RETURNING id"
            ((self._replica,),) = connection.execute(query, (self._me,)).fetchall()
            self._configuration = configuration
        connection.execute("DELETE FROM replicas WHERE holder = ?", (self._me,))
        connection.execute(
            "INSERT INTO replicas (id, holder, settings, policies, until) "
            f"VALUES (?, ?, ?, ?, {connection.sql.now} + {LEASE_SECONDS})",
            (
                self._replica,
                self._me,
                *(_configuration_number(connection, digest) for digest in configuration),
            ),
        )

    def _forget_absent(self, connection: Connection) -> None:
        """Delete the replicas that have been away for long enough.

        Absence is timed here, so that an outage of the database does not count towards it.
        """
        query = f"SELECT id, until FROM replicas WHERE until <= {connection.sql.now}"
        absent, tick = self._database.rows(query), self.monotonic()
        self._absent_since = {other: self._absent_since.get(other, tick) for other, _ in absent}
        for other, until in absent:
            # A replica that started after this one may be restarting. One that started before it
            # is being replaced by it, which is also how a deliberate rollback looks.
            if other > self._replica:
                wait = RETURN_SECONDS
            else:
                has_resigned = until == 0
                wait = 0 if has_resigned else LEASE_SECONDS
            if tick - self._absent_since[other] >= wait:
                connection.execute("DELETE FROM replicas WHERE id = ?", (other,))

    def _finds(self, query: str) -> bool:
        return bool(self._database.rows(query, {"replica": self._replica, "holder": self._me}))

    def holds(self) -> bool:
        """Whether this replica leads by the store's own account. Call it inside a transaction."""
        now = self._database.sql.now
        return self._alone or self._finds(
            f"SELECT 1 FROM leader WHERE holder = :holder AND until > {now} "
            f"AND NOT EXISTS ({_NEWER} AND other.until > {now})"
        )

    def is_outdated(self) -> bool:
        """Whether a replica with a newer configuration is running, or may yet come back.

        An outdated replica leads while the newer one is away, but removes nothing.
        """
        return not self._alone and self._finds(_NEWER)

    def is_only_replica(self) -> bool:
        """Whether no other replica runs.

        One that has died counts for as long as a consumer group may still wait for it.
        """
        return self._alone or not self._finds(
            "SELECT 1 FROM replicas WHERE holder <> :holder "
            f"AND until > {self._database.sql.now} - {LEASE_SECONDS}"
        )

    def may_remove(self) -> bool:
        return self.holds() and not self.is_outdated()

    def resign(self) -> None:
        if self._replica:
            with self._database.write() as connection:
                self._release(connection)
                connection.execute("UPDATE replicas SET until = 0 WHERE holder = ?", (self._me,))

    def _release(self, connection: Connection) -> None:
        self._until = 0.0
        connection.execute("UPDATE leader SET until = 0 WHERE holder = ?", (self._me,))

    def publish(self, text: str) -> None:
        """Leave the leader's snapshot for the other replicas."""
        self._database.change("UPDATE leader SET snapshot = ? WHERE holder = ?", (text, self._me))

    def published(self) -> str | None:
        return next((text for (text,) in self._database.rows("SELECT snapshot FROM leader")), None)


def _configuration_number(connection: Connection, digest: str | None) -> int:
    """A configuration's place in the order in which the store first saw them."""
    if digest is None:
        return 0
    find = "SELECT id FROM configurations WHERE digest = ?"
    add = "INSERT INTO configurations (digest) VALUES (?) RETURNING id"
    row = connection.execute(find, (digest,)).fetchone()
    return int((row or connection.execute(add, (digest,)).fetchone())[0])
