"""Tells from an event's `source` which polled table or folder it came from."""

from fairgauge.config.sources import FOLDER_ORIGIN, TABLE_ORIGIN
from fairgauge.counts.events import FILE_SOURCE


def polled_origin(source: str) -> str | None:
    """The `origin` of the polled source of an event, or None if it came another way.

    >>> polled_origin("table:outcomes"), polled_origin("file:folder:drops/2026/part-0.parquet")
    ('table:outcomes', 'folder:drops')
    """
    if source.startswith(TABLE_ORIGIN):
        return source
    if source.startswith(FILE_SOURCE + FOLDER_ORIGIN):
        return source.removeprefix(FILE_SOURCE).partition("/")[0]
    return None
