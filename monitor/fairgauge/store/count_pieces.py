"""The pieces of a body of counts that was too large for one request, until all have come.

They are kept in the store, since each may reach another replica.
"""

import base64
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.store.backends.database import Connection, Tables

_KEPT_SECONDS = 3600
_OF_UPLOAD = "FROM count_pieces WHERE model = ? AND sha256 = ? AND pieces = ?"


class Upload(NamedTuple):
    """One body that comes in pieces."""

    model: str
    sha256: str
    pieces: int


class CountPieces(Tables):
    """The part of the store that gathers the pieces of large bodies."""

    def add(self, upload: Upload, number: int, piece: bytes, now: float) -> bytes | None:
        """Keep a piece. The last one that was missing returns the body, and all are deleted."""
        with self._database.write() as connection:
            forget_abandoned_pieces(connection, now)
            connection.execute(f"DELETE {_OF_UPLOAD} AND piece = ?", (*upload, number))
            connection.execute(
                "INSERT INTO count_pieces (model, sha256, pieces, piece, at, size, content) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*upload, number, now, len(piece), base64.b64encode(piece).decode()),
            )
            query = f"SELECT count(*), sum(size) {_OF_UPLOAD}"
            arrived, size = connection.execute(query, upload).fetchone()
            if size > MAX_BODY_BYTES:
                raise InputError(f"the pieces are larger than {MAX_BODY_BYTES:,} bytes in all")
            if arrived < upload.pieces:
                return None
            rows = connection.execute(f"SELECT content {_OF_UPLOAD} ORDER BY piece", upload)
            body = b"".join(base64.b64decode(content) for (content,) in rows)
            connection.execute(f"DELETE {_OF_UPLOAD}", upload)
            return body


def forget_abandoned_pieces(connection: Connection, now: float) -> None:
    connection.execute("DELETE FROM count_pieces WHERE at < ?", (now - _KEPT_SECONDS,))


def erase_pieces(connection: Connection, model: str | None) -> bool:
    """Delete one model's pieces, or every model's. Returns whether there were any.

    A piece cannot be searched for one person's text, so all go. A sender that is still at work
    finds its upload incomplete, and sends it again.
    """
    delete = "DELETE FROM count_pieces WHERE model = coalesce(?, model)"
    return bool(connection.execute(delete, (model,)).rowcount)
