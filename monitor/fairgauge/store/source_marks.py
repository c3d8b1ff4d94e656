"""How far each table and folder has been read. These marks commit with the rows."""

import uuid
from collections.abc import Collection, Mapping, Sequence

from fairgauge.counts.events import MarksMove, StaleOffsetError
from fairgauge.store.backends.database import Connection, Tables

_REMOVED_AT = "(removed at)"
"""The store's own mark of a source that is not configured: since when, in seconds."""


class SourceMarks(Tables):
    """The part of the store that holds the pollers' marks: named bytes that only they can read.

    Each change gives a source a new random token. A poller may rely on the marks that it remembers
    for just as long as the stored token is the one that it last saw.
    """

    def token(self, source: str) -> str | None:
        """The token of a source's latest change, or None if it has no marks."""
        rows = self._database.rows("SELECT token FROM source_tokens WHERE source = ?", (source,))
        return rows[0][0] if rows else None

    def names(self, source: str, prefix: str) -> list[str]:
        """The names of a source's marks that start with a prefix, in order."""
        query = "SELECT name FROM source_marks WHERE source = ? AND name >= ? AND name < ?"
        rows = self._database.rows(query, (source, prefix, prefix + "\U0010ffff"))
        return sorted(name for (name,) in rows)

    def read(self, source: str, prefix: str = "") -> tuple[str | None, dict[str, bytes]]:
        """A source's token, and those of its marks whose names start with a prefix."""
        query = "SELECT name, mark FROM source_marks WHERE source = ? AND name >= ? AND name < ?"
        with self._database.read():
            rows = self._database.rows(query, (source, prefix, prefix + "\U0010ffff"))
            return self.token(source), {name: bytes(mark) for name, mark in rows}

    def forget_removed(self, configured: Collection[str], now: float, kept_for: float) -> None:
        """Delete the marks of the sources that have not been configured for some seconds.

        They hold hashes of people's rows, and no poller is left to drop those.
        """
        with self._database.write("rows") as connection:
            for (source,) in self._database.rows("SELECT source FROM source_tokens"):
                chosen = "FROM source_marks WHERE source = ?"
                if source in configured:
                    connection.execute(f"DELETE {chosen} AND name = ?", (source, _REMOVED_AT))
                elif not (marks := self.read(source, _REMOVED_AT)[1]):
                    values = source, _REMOVED_AT, str(now).encode()
                    connection.execute("INSERT INTO source_marks VALUES (?, ?, ?)", values)
                elif now - float(marks[_REMOVED_AT]) >= kept_for:
                    connection.execute(f"DELETE {chosen}", (source,))
                    connection.execute("DELETE FROM source_tokens WHERE source = ?", (source,))


def new_move(source: str, token: str | None, marks: Mapping[str, bytes | None]) -> MarksMove:
    """A change to the marks that have a token, with the new token that it gives them."""
    return MarksMove(source, token, uuid.uuid4().hex, marks)


def move_marks(connection: Connection, moves: Sequence[MarksMove]) -> None:
    """Change marks by compare and set, which fences off a poller that has lost the lead."""
    for move in moves:
        if move.before is None:
            insert = "INSERT INTO source_tokens VALUES (?, ?) ON CONFLICT DO NOTHING"
            moved = connection.execute(insert, (move.source, move.after))
        else:
            update = "UPDATE source_tokens SET token = ? WHERE source = ? AND token = ?"
            moved = connection.execute(update, (move.after, move.source, move.before))
        if not moved.rowcount:
            raise StaleOffsetError(f"another reader has advanced the source {move.source}")
        connection.executemany(
            "INSERT INTO source_marks VALUES (?, ?, ?) "
            "ON CONFLICT (source, name) DO UPDATE SET mark = excluded.mark",
            [(move.source, name, mark) for name, mark in move.marks.items() if mark is not None],
        )
        connection.executemany(
            "DELETE FROM source_marks WHERE source = ? AND name = ?",
            [(move.source, name) for name, mark in move.marks.items() if mark is None],
        )
