"""Gets what was deleted out of a SQLite store's files. PostgreSQL's are the server's own.

SQLite overwrites a row that it deletes. But its log holds old pages, and a page that was split can
keep stale copies of rows in its unused space, which only rewriting the file removes.
"""

from fairgauge.base.errors import InputError, StoreError
from fairgauge.store.backends.database import Connection, Database

REWRITTEN_UP_TO = 64 * 2**20
"""The most bytes that an erasure rewrites. That holds up the intake, so a larger file waits for
`fairgauge store vacuum`.
"""


def _is_small(connection: Connection) -> bool:
    query = (
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    return bool(connection.execute(query).fetchone()[0] <= REWRITTEN_UP_TO)


def _rewrite(connection: Connection) -> None:
    # The copy that it makes on the way may be larger than the memory.
    connection.execute("PRAGMA temp_store = FILE")
    try:
        connection.execute("VACUUM")
    finally:
        connection.execute("PRAGMA temp_store = MEMORY")


def _empty_log(database: Database, connection: Connection) -> None:
    is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise StoreError(
            f"{database.backend.name}: the rows are deleted, but a long read, such as a backup, "
            "keeps them in the store's log; try again when that has ended"
        )


def scrub(database: Database, has_deleted: bool = True) -> None:
    """Empty the log, and rewrite a small file if rows were deleted. Call it after the commit."""
    if not database.backend.shared:
        with database.write() as connection:
            connection.commit()
            if has_deleted and _is_small(connection):
                _rewrite(connection)
            _empty_log(database, connection)


def vacuum(database: Database) -> None:
    """Rewrite the file, whatever its size."""
    if database.backend.shared:
        raise InputError("for PostgreSQL, run VACUUM (FULL, ANALYZE) in the store's database")
    with database.write() as connection:
        connection.commit()
        _rewrite(connection)
        _empty_log(database, connection)


def left_in_files(database: Database) -> str | None:
    """What an erasure could not get out of the files, in a sentence."""
    if database.backend.shared:
        return "PostgreSQL keeps deleted rows in its files until VACUUM (FULL, ANALYZE)."
    with database.read() as connection:
        if _is_small(connection):
            return None
    return "Unused space in the store's file can hold a stale copy until `fairgauge store vacuum`."
