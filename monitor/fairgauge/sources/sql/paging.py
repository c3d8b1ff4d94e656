"""Takes a range of a table's rows page by page, so that no transaction lasts long."""

import time
from collections.abc import Iterator

from fairgauge.sources.sql.cursors import Bound
from fairgauge.sources.sql.hashing import Hashes
from fairgauge.sources.sql.ranges import Range, Ranges
from fairgauge.sources.sql.taking import NO_PRINTS, Taking

PAGE_ROWS = 210_000
_SLOW_SEEK = 0.1
"""If finding a page's end takes this share of the page's time, every statement scans the table.
Pages then grow, or a load would cost the square of the table's size."""
_SHORTEST_SLOW_SEEK = 0.2
"""In seconds."""


def take_in_pages(
    ranges: Ranges, taking: Taking, rows: Range, edges: list[Bound], settled: Hashes = NO_PRINTS
) -> Iterator[Hashes | None]:
    """Yield what `Taking.page` does, and None between two pages. `edges` gets the pages' ends."""
    size, after = PAGE_ROWS, rows.after
    while True:
        started_at = time.monotonic()
        end = ranges.nth_cursor(Range(after, rows.until), size - 1)
        seek_seconds = time.monotonic() - started_at
        # A driver that rounds the cursor can give the same end again.
        is_last = end is None or end == after
        yield from taking.page(Range(after, rows.until if is_last else end), settled, is_last)
        if is_last:
            return
        edges.append(after := end)
        if seek_seconds > max(_SHORTEST_SLOW_SEEK, _SLOW_SEEK * (time.monotonic() - started_at)):
            size *= 4
        yield None
