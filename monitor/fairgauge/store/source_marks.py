"""How far each table and folder has been read. These marks commit with the rows."""

from collections.abc import Sequence

from fairgauge.counts.events import MarksMove, StaleOffsetError
from fairgauge.store.backends.database import Connection, Tables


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
