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

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, StoreError
from fairgauge.store.backends.memory import Commit, CommitTrail, Memory
from fairgauge.store.backends.migrations import MIGRATIONS, statements
from fairgauge.store.backends.orphans import mend_orphans

Parameters = Sequence[Any] | Mapping[str, Any]
_FORMAT_WITHOUT_ORPHANS = 4
_PATIENCE_SECONDS = 20
_T = TypeVar("_T")

Scope = Literal["read", "records", "keys", "rows"]
"""What a transaction may change: nothing, all but rows and counts, the rows it locks, or all."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def digest(text: str) -> str:
    """Stands for a text of any length in an index, whose entries PostgreSQL keeps short."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Dialect(Protocol):
    """The SQL that differs. A kind is `i` for an integer, `r` for a real and `t` for text."""

    greatest: str
    position: str
    now: str
    types: dict[str, str]
    """What the migrations' words stand for."""

    def values(self, parameter: str, kind: str) -> str:
        """A query for the items of a JSON list, in the column `value`."""

    def as_json(self, columns: Iterable[str]) -> str:
        """An aggregate: all rows as one JSON list of lists."""

    def as_numbers(self, columns: Sequence[str]) -> str:
        """An aggregate: all rows' integers in one text, between spaces."""


class Connection(Protocol):
    """Statements take `?` or `:name` parameters."""

    sql: Dialect
    scope: Scope
    """Of the present transaction."""
    last_commit: Commit | None
    """The latest that it made, where commits can be lost."""

    @property
    def total_changes(self) -> int:
        """It rises when something is written."""

    def execute(self, statement: str, parameters: Parameters = (), /) -> Any: ...
    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...
    def insert(
        self, into: str, kinds: str, rows: Iterable[Sequence[Any]], conflict: str = ""
    ) -> None:
        """Many rows to a statement. `executemany` would give up Python's global lock at every
        row, and wait to get it back whenever another thread is busy."""

    def lock_keys(self, keys: Sequence[int]) -> None:
        """Once in a transaction, before anything that they stand for is read."""

    def lock_sums(self) -> None:
        """For what cannot wait for `at_commit`, such as a new group."""

    def at_commit(self) -> AbstractContextManager[None]:
        """Statements in this block may be put off until the commit, so they give no result."""

    def new_numbers(self, count: int) -> Ints:
        """For new rows of `decisions`, which must be written before this is called again."""

    def stream(self, query: str) -> Iterator[Sequence[Any]]: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class Backend(Protocol):
    name: str
    """For messages. It holds no password."""
    shared: bool
    """Whether several replicas may serve from it."""
    errors: tuple[type[Exception], ...]
    sql: Dialect
    trail: CommitTrail

    def connect(self, scope: Scope) -> Connection: ...
    def begin(self, connection: Connection, scope: Scope) -> None: ...
    def recall(self, connection: Connection) -> Memory:
        """What a transaction that has just begun may trust. Raises if commits were lost."""

    def follow_primary(self) -> None:
        """Cut the connections to any server that the store's address has moved away from."""

    def check_encoding(self, connection: Connection) -> None:
        """Refuses a database that cannot hold every text."""

    def version(self, connection: Connection) -> int:
        """The format, 0 if it is empty. Refuses another program's database."""

    def set_version(self, connection: Connection, version: int) -> None: ...
    def prepare_writer(self, connection: Connection) -> None: ...
    def after_copy(self, connection: Connection) -> None: ...


class Database:
    """Safe to share between threads."""

    def __init__(self, backend: Backend, only_to_copy: bool = False) -> None:
        """A database that is unfit for use still opens `only_to_copy` its store out."""
        self.backend, self.sql = backend, backend.sql
        self.lost_periods = backend.trail.lost_periods
        """It grows whenever this process finds that commits were lost."""
        self._is_migrated = False
        self._write_error: str | None = None
        self._writing_since: float | None = None
        self._lock = threading.RLock()
        self._readers: SimpleQueue[Connection] = SimpleQueue()
        self._writers: SimpleQueue[Connection] = SimpleQueue()  # At most one, kept for its cache.
        self._held = threading.local()
        try:
            self._migrate(only_to_copy)
            self._is_migrated = True
        except BaseException:
            self.close()
            raise

    def _migrate(self, only_to_copy: bool) -> None:
        try:
            with self.read() as connection:
                if not only_to_copy:
                    self.backend.check_encoding(connection)
                behind = self._version(connection) < len(MIGRATIONS)
        except StoreError as error:
            raise InputError(f"cannot open the store: {error}") from None
        if behind:
            with self.write("rows") as connection:
                version = self._version(connection)
                # SQLite's `executescript` would commit first, and a step must be all or nothing.
                for statement in statements(version, self.sql.types):
                    connection.execute(statement)
                self.backend.set_version(connection, len(MIGRATIONS))
                if 0 < version < _FORMAT_WITHOUT_ORPHANS <= len(MIGRATIONS):
                    mend_orphans(connection)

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
            if getattr(self._held, "writing", False):
                yield self._held.connection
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
            self._held.last_commit = connection.last_commit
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
        """This thread's. None where commits cannot be lost."""
        return getattr(self._held, "last_commit", None)

    def remembered(self, owner: object, make: Callable[[], _T]) -> _T:
        """The one place for what is kept from a transaction for later ones. Call it inside one.

        It is made anew after a lost commit, and once any model's `generation` has risen.
        """
        held = self._held
        if held.generation is None:
            query = "SELECT coalesce(sum(generation), 0) FROM models"
            held.generation = int(held.connection.execute(query).fetchone()[0])
        memory: Memory = held.memory
        return memory.of(owner, held.generation, make)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view. Inside another block it is that block's view."""
        if (held := getattr(self._held, "connection", None)) is not None:
            yield held
        else:
            with self._transaction("read") as connection:
                yield connection

    def rows(self, query: str, parameters: Parameters = ()) -> list[Any]:
        with self.read() as connection:
            return list(connection.execute(query, parameters))

    def change(self, statement: str, parameters: Parameters = ()) -> int:
        """Returns the number of rows that it changed."""
        with self.write() as connection:
            return int(connection.execute(statement, parameters).rowcount)

    @contextmanager
    def _transaction(self, scope: Scope) -> Iterator[Connection]:
        writing = scope != "read"
        held, pool = vars(self._held), self._writers if writing else self._readers
        outer = dict(held)
        try:
            connection = self._begin(pool, scope)
            try:
                memory = self.backend.recall(connection) if self._is_migrated else Memory()
                held.update(connection=connection, writing=writing, memory=memory, generation=None)
                yield connection
                connection.commit()
            finally:
                held.clear()
                held.update(outer)
                with suppress(*self.backend.errors):
                    connection.rollback()
                pool.put(connection)
        except self.backend.errors as error:
            cause = str(error).strip().partition("\n")[0]
            raise StoreError(f"{self.backend.name}: {cause}") from None

    def _begin(self, pool: SimpleQueue[Connection], scope: Scope) -> Connection:
        while True:
            try:
                connection, fresh = pool.get_nowait(), False
            except Empty:
                connection, fresh = self.backend.connect(scope), True
            try:
                if fresh and scope != "read":
                    self.backend.prepare_writer(connection)
                self.backend.begin(connection, scope)
                return connection
            except self.backend.errors:
                connection.close()
                if fresh:  # A kept one may merely have died with a restart of the server.
                    raise

    def follow_primary(self) -> None:
        """Call it every few seconds. It also frees a thread that waits for a frozen server."""
        with suppress(*self.backend.errors):  # The next write reports a server that is away.
            self.backend.follow_primary()

    def close(self) -> None:
        with self._lock:
            for pool in (self._readers, self._writers):
                while not pool.empty():
                    pool.get().close()


class Tables:
    """Some of the store's tables, and what can be done with them."""

    def __init__(self, database: Database) -> None:
        self._database = database
