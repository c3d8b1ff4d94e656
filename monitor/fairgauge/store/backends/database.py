"""Transactions, the same on every back end.

SQLite runs one writer at a time, across all processes. PostgreSQL lets replicas take events in side
by side, under locks that every writer takes in this order, so that none can deadlock:

1. The rows: shared by batches of events, and exclusive for whatever else changes rows or counts.
2. The keys of a batch's ids and partitions, in order. So one id's decision and label still join.
3. The sums, which every batch adds to. It takes this lock last, for one exchange with the server.
4. The numbering of commits, which every writer takes in the message that commits.

Everything else, such as alerts, has one lock of its own. Readers never wait.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, StoreError
from fairgauge.store.backends.memory import Commit, CommitTrail, Memory
from fairgauge.store.backends.migrations import MIGRATIONS, statements
from fairgauge.store.backends.orphans import mend_orphans

Parameters = Sequence[Any] | Mapping[str, Any]
"""The values of a statement's `?` or `:name` placeholders."""
_FORMAT_WITHOUT_ORPHANS = 4
_PATIENCE_SECONDS = 20
_T = TypeVar("_T")

Scope = Literal["read", "records", "keys", "rows"]
"""What a transaction may change: nothing, all but rows and counts, the rows it locks, or all."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def digest(text: str) -> str:
    """A short stand-in for a text of any length in an index, since PostgreSQL limits entries."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Dialect(Protocol):
    """The SQL that differs between back ends.

    A `kind` is `i` for an integer, `r` for a real and `t` for text.
    """

    greatest: str
    """The function that gives the largest of its arguments."""
    position: str
    """The function that finds one text in another."""
    now: str
    """An expression for the database's clock, in seconds since the epoch."""
    types: dict[str, str]
    """What the words with a dollar sign in the migrations stand for."""

    def values(self, parameter: str, kind: str) -> str:
        """A query for the items of a JSON list, in the column `value`."""

    def looked_up(self, column: str, parameter: str) -> str:
        """A condition that an index answers: the column is among a JSON list's integers."""

    def as_json(self, columns: Iterable[str]) -> str:
        """An aggregate: all rows as one JSON list of lists."""

    def as_json_list(self, column: str) -> str:
        """An aggregate: one column's values, with its nulls, as a JSON list."""

    def as_list(self, column: str) -> str:
        """An aggregate: one column's values in one text, between commas."""

    def as_numbers(self, columns: Sequence[str]) -> str:
        """An aggregate: all rows' integers in one text, between spaces."""


class Connection(Protocol):
    """One connection to the database. Its statements take `?` or `:name` parameters."""

    sql: Dialect
    scope: Scope
    """What the present transaction may change."""
    last_commit: Commit | None
    """The latest commit that it made. None on a back end that cannot lose commits."""

    @property
    def total_changes(self) -> int:
        """A number that rises whenever something is written."""

    def execute(self, statement: str, parameters: Parameters = (), /) -> Any: ...
    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...
    def insert(
        self, into: str, kinds: str, rows: Iterable[Sequence[Any]], conflict: str = ""
    ) -> None:
        """Insert rows, many to a statement. `kinds` has a letter for each column: see `Dialect`.

        `executemany` would give up Python's global lock at every row, and wait to get it back
        whenever another thread is busy.
        """

    def insert_matrix(self, into: str, kinds: str, rows: NDArray[Any], conflict: str = "") -> None:
        """Like `insert`, and quicker, for the rows of an array of integers or of objects."""

    def lock_keys(self, keys: Sequence[int]) -> None:
        """Lock the keys of some ids and partitions. Call it once, before their rows are read."""

    def lock_sums(self) -> None:
        """Lock the sums now, for a write that cannot wait for `at_commit`, such as a new group."""

    def at_commit(self) -> AbstractContextManager[None]:
        """A block whose statements may be put off until the commit, and so give no result."""

    def new_numbers(self, count: int) -> Ints:
        """Draw numbers for new rows of `decisions`. Write those rows before drawing more."""

    def stream(self, query: str) -> Iterator[Sequence[Any]]:
        """A query's rows, without holding them all in memory."""

    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class Backend(Protocol):
    """One kind of database: how to connect to it, begin a transaction and read its format."""

    name: str
    """What messages call it. It holds no password."""
    shared: bool
    """Whether several replicas may serve from it."""
    errors: tuple[type[Exception], ...]
    """The exceptions of its driver, which become StoreError."""
    sql: Dialect
    trail: CommitTrail

    def connect(self, scope: Scope) -> Connection: ...
    def begin(self, connection: Connection, scope: Scope) -> None: ...
    def recall(self, connection: Connection) -> Memory:
        """The memory that a newly begun transaction may trust. Raises if commits were lost."""

    def follow_primary(self) -> None:
        """Cut the connections to any server that the store's address has moved away from."""

    def check_encoding(self, connection: Connection) -> None:
        """Refuses a database that cannot hold every text."""

    def version(self, connection: Connection) -> int:
        """The format, 0 if it is empty. Refuses another program's database."""

    def set_version(self, connection: Connection, version: int) -> None: ...
    def prepare_writer(self, connection: Connection) -> None:
        """Apply the settings that a new connection needs before it writes."""

    def after_copy(self, connection: Connection) -> None:
        """Finish a store whose rows were just copied in, so that new ids follow the old."""


class Database:
    """An open store's connections and transactions. It is safe to share between threads."""

    def __init__(self, backend: Backend, only_to_copy: bool = False, migrates: bool = True) -> None:
        """Open and migrate. With `only_to_copy`, even a database that is unfit for use opens.

        Without `migrates` it stays in its `format`, and may lack any later format's tables.
        """
        self.backend, self.sql = backend, backend.sql
        self.lost_periods = backend.trail.lost_periods
        """The periods whose commits this process has found to be lost. The list only grows."""
        self._is_migrated = False
        self._write_error: str | None = None
        self._writing_since: float | None = None
        self._lock = threading.RLock()
        self._readers: SimpleQueue[Connection] = SimpleQueue()
        self._writers: SimpleQueue[Connection] = SimpleQueue()  # At most one, kept for its cache.
        self._this_thread = threading.local()
        try:
            self.format = self._read_format(only_to_copy)
            """The store's format, or 0 for a database that holds nothing yet."""
            if migrates and self.is_behind:
                self._migrate()
            self._is_migrated = not self.is_behind
        except BaseException:
            self.close()
            raise

    @property
    def is_behind(self) -> bool:
        """Whether the store has yet to be migrated."""
        return self.format < len(MIGRATIONS)

    def _read_format(self, only_to_copy: bool) -> int:
        try:
            with self.read() as connection:
                if not only_to_copy:
                    self.backend.check_encoding(connection)
                return self._version(connection)
        except StoreError as error:
            raise InputError(f"cannot open the store: {error}") from None

    def _migrate(self) -> None:
        with self.write("rows") as connection:
            version = self._version(connection)
            # SQLite's `executescript` would commit first, and a step must be all or nothing.
            for statement in statements(version, self.sql.types):
                connection.execute(statement)
            self.backend.set_version(connection, len(MIGRATIONS))
            if 0 < version < _FORMAT_WITHOUT_ORPHANS <= len(MIGRATIONS):
                mend_orphans(connection)
        self.format = len(MIGRATIONS)

    def _version(self, connection: Connection) -> int:
        version = self.backend.version(connection)
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self.backend.name}: written by a newer fairgauge (store format {version}, this "
                f"one reads up to {len(MIGRATIONS)}); upgrade fairgauge"
            )
        return version

    @contextmanager
    def write(self, scope: Scope = "records") -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Inner blocks join the outer one."""
        with self._lock:
            if getattr(self._this_thread, "writing", False):
                yield self._this_thread.connection
            else:
                with self._outermost_write(scope) as connection:
                    yield connection

    @contextmanager
    def _outermost_write(self, scope: Scope) -> Iterator[Connection]:
        self._writing_since = time.monotonic()
        try:
            with self._transaction(scope) as connection:
                # Another replica may have upgraded the store since this one opened it.
                if self.backend.version(connection) > len(MIGRATIONS):
                    raise StoreError(f"{self.backend.name}: written by a newer fairgauge")
                changes = connection.total_changes
                yield connection
            self._this_thread.last_commit = connection.last_commit
            if connection.total_changes > changes:  # A full disk lets an empty transaction commit.
                self._write_error = None
        except StoreError as error:
            self._write_error = str(error)
            raise
        finally:
            self._writing_since = None

    def fault(self) -> str | None:
        """Why nothing can be written just now, going by the latest try. It never blocks."""
        since = self._writing_since
        if since is not None and time.monotonic() - since > _PATIENCE_SECONDS:
            return f"{self.backend.name}: a write has taken over {_PATIENCE_SECONDS} seconds"
        return self._write_error

    def last_commit(self) -> Commit | None:
        """The calling thread's latest commit. None on a back end that cannot lose commits."""
        return getattr(self._this_thread, "last_commit", None)

    def remembered(self, owner: object, make: Callable[[], _T]) -> _T:
        """What `owner` keeps from one transaction for later ones. Call it inside a transaction.

        Every cache of stored data belongs here, because it is made anew after a lost commit, and
        once any model's `generation` has risen.
        """
        this_thread = self._this_thread
        # Caches refer to each other, so a transaction takes them all from one place, even if
        # another thread's older view makes the memory start afresh in the meantime.
        if this_thread.by_owner is None:
            query = "SELECT coalesce(sum(generation), 0) FROM models"
            generation = int(this_thread.connection.execute(query).fetchone()[0])
            this_thread.by_owner = this_thread.memory.of(generation)
        by_owner = this_thread.by_owner
        kept: _T = by_owner[owner] if owner in by_owner else by_owner.setdefault(owner, make())
        return kept

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view. Inside another block it is that block's view."""
        if (outer_connection := getattr(self._this_thread, "connection", None)) is not None:
            yield outer_connection
        else:
            with self._transaction("read") as connection:
                yield connection

    def rows(self, query: str, parameters: Parameters = ()) -> list[Any]:
        """All the rows of a query."""
        with self.read() as connection:
            return list(connection.execute(query, parameters))

    def change(self, statement: str, parameters: Parameters = ()) -> int:
        """Run one statement that writes, and return the number of rows that it changed."""
        with self.write() as connection:
            return int(connection.execute(statement, parameters).rowcount)

    @contextmanager
    def _transaction(self, scope: Scope) -> Iterator[Connection]:
        writing = scope != "read"
        this_thread, pool = vars(self._this_thread), self._writers if writing else self._readers
        outer = dict(this_thread)
        try:
            connection = self._begin(pool, scope)
            try:
                memory = self.backend.recall(connection) if self._is_migrated else Memory()
                this_thread.update(
                    connection=connection, writing=writing, memory=memory, by_owner=None
                )
                yield connection
                connection.commit()
            finally:
                this_thread.clear()
                this_thread.update(outer)
                with suppress(*self.backend.errors):
                    connection.rollback()
                pool.put(connection)
        except self.backend.errors as error:
            cause = str(error).strip().partition("\n")[0]
            raise StoreError(f"{self.backend.name}: {cause}") from None

    def _begin(self, pool: SimpleQueue[Connection], scope: Scope) -> Connection:
        """Begin a transaction on a pooled connection, or on a new one if none is alive."""
        while True:
            try:
                connection, is_new = pool.get_nowait(), False
            except Empty:
                connection, is_new = self.backend.connect(scope), True
            try:
                if is_new and scope != "read":
                    self.backend.prepare_writer(connection)
                self.backend.begin(connection, scope)
                return connection
            except self.backend.errors:
                connection.close()
                if is_new:  # A pooled one may merely have died with a restart of the server.
                    raise

    def follow_primary(self) -> None:
        """Leave a server that the store's address has moved away from.

        Call it every few seconds. It also frees a thread that waits for a frozen server.
        """
        with suppress(*self.backend.errors):  # The next write reports a server that is away.
            self.backend.follow_primary()

    def close(self) -> None:
        with self._lock:
            for pool in (self._readers, self._writers):
                while not pool.empty():
                    pool.get().close()


class Tables:
    """Base class of a part of the store that needs nothing but the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
