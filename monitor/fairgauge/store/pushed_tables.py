"""Reads and amends the tables of finished counts: `pushed`, with each bucket, and `sources`."""

from typing import NamedTuple

from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.sent_bucket import Retracted, SentBucket

IN_BUCKET = "FROM pushed WHERE model = ? AND bucket = ?"


class StoredSource(NamedTuple):
    """A row of the table `sources`."""

    name: str
    until: float | None
    """The time up to which it has counted. None once it has finished."""
    finished_at: float | None


def source_rows(connection: Connection, model_id: int | None, name: str) -> list[StoredSource]:
    """A source's rows. Only a store of format 3 has several, and then the furthest comes first."""
    query = "SELECT source, until, finished_at FROM sources WHERE model = ? ORDER BY source"
    sources = [StoredSource(*row) for row in connection.execute(query, (model_id,))]
    matching = [source for source in sources if source.name.casefold() == name.casefold()]
    return sorted(matching, key=lambda spelling: -(spelling.until or spelling.finished_at or 0))


def stored_name(connection: Connection, model_id: int, name: str) -> str:
    """A source's name as the store spells it. Names that differ only in case are one source."""
    spellings = source_rows(connection, model_id, name)
    return spellings[0].name if spellings else name


def sent_by(
    connection: Connection, model_id: int, bucket: int, source: str
) -> dict[str, SentBucket]:
    """What a source has sent for a bucket, by the spelling of its name."""
    names = connection.execute(f"SELECT source {IN_BUCKET}", (model_id, bucket)).fetchall()
    query = f"SELECT body {IN_BUCKET} AND source = ?"
    return {
        name: SentBucket.decode(connection.execute(query, (model_id, bucket, name)).fetchone()[0])
        for (name,) in sorted(names)
        if name.casefold() == source.casefold()
    }


def barring_sources(connection: Connection, model_id: int, buckets: list[int]) -> dict[int, str]:
    """The buckets whose finished counts may hold any event's decision, each with its source."""
    query = (
        "SELECT bucket, source FROM pushed WHERE model = ? AND bars_events = 1 "
        f"AND bucket IN ({connection.sql.values('?', 'i')})"
    )
    return dict(connection.execute(query, (model_id, to_json(buckets))).fetchall())


def forget_pushed(
    connection: Connection, model_id: int, bucket: int, cells: list[int] | None
) -> None:
    """Take out of what the sources sent for a bucket the retracted cells, or all."""
    rows = connection.execute(f"SELECT source, body {IN_BUCKET}", (model_id, bucket)).fetchall()
    for source, text in rows:
        gone, rest = SentBucket.decode(text).split(cells)
        if gone.size:
            retracted = Retracted(None if cells is None else gone.cells(), gone.decisions_digest())
            rest.history.retracted.append(retracted)
        connection.execute(
            "UPDATE pushed SET body = ?, bars_events = bars_events * ? "
            "WHERE model = ? AND bucket = ? AND source = ?",
            (to_json(rest), int(rest.counted > 0), model_id, bucket, source),
        )
