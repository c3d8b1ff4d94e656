"""Chooses which of a table's rows to fetch at each poll.

Each poll fetches the end of the table. Now and then the rest is counted by range, and the ranges
that differ are fetched. Every `reconcile_every` all rows are fetched and compared.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fairgauge.config.sources import SqlSource
from fairgauge.counts.events import Batch
from fairgauge.sources.sql.cursors import Bound, is_ordered, number_of, time_spelt_like
from fairgauge.sources.sql.hashing import Hashes
from fairgauge.sources.sql.layout_change import follow_layout
from fairgauge.sources.sql.left_out import LeftOut
from fairgauge.sources.sql.marks import Marks
from fairgauge.sources.sql.paging import take_in_pages
from fairgauge.sources.sql.ranges import NULL_CURSORS, Exactly, Range, Ranges, Selection
from fairgauge.sources.sql.seen_rows import State
from fairgauge.sources.sql.shape import Shape
from fairgauge.sources.sql.taking import NO_PRINTS, Taking

LAST_ROWS = 1000
"""Each poll fetches so many of the last rows, so that a few wild cursors cannot hide the rest."""
RECOUNTS = 96
"""How often the ranges are counted between two reconciliations."""
SMALL_TABLE = 20_000
"""So few rows are all compared in place of a recount, which would save little."""
LONG_END = 20_000
"""An overlap of more rows is fetched only if there is a sign that it has changed."""
_MOST_EDGES = 900
"""Each is a parameter of one statement."""
_MOST_SETTLED = 1_000_000
_LONG_POLL = 5
"""Seconds. A shorter poll is never followed at once by another."""

Steps = Iterator[None]


@dataclass
class Memory:
    """What a poller knows beside its marks. Losing it costs only some fetching."""

    settled: Hashes = field(default_factory=lambda: NO_PRINTS)
    """The prints of the rows that the last poll fetched from the table's end."""
    has_long_end: bool = True
    long_end: tuple[Range, Bound | None, int] | None = None
    """If those rows were many: their range, their highest cursor and their number."""
    ties: tuple[Bound, int] | None = None
    """The cursor at which that poll started, and how many rows had it."""
    null_cursors: tuple[int, str | None] | None = None
    """How many rows had no cursor, and the marks' token then."""
    surplus: dict[Range, int] = field(default_factory=dict)
    """How many more rows than expected a range had when it was last fetched."""
    recounted_at: float = 0.0


@dataclass
class Poll:
    """One poll of one source. Its steps yield whenever the caller may stop."""

    source: SqlSource
    shape: Shape
    ranges: Ranges
    taking: Taking
    left_out: LeftOut
    marks: Marks
    memory: Memory
    clock: Callable[[], float]
    deleted_kept_for: float
    """For how many seconds a deleted row is remembered."""
    caught_up_at: float | None = None

    def steps(self) -> Steps:
        position, interval = self.marks.position, self.source.reconcile_every
        recount_interval = interval / RECOUNTS
        if position.layout != self.shape.layout:
            yield from follow_layout(self.shape.layout, self.marks, self._knows_ids, self.clock)
            self.memory.ties = self.memory.null_cursors = self.memory.long_end = None
        if position.needs_rereading:
            self.taking.is_midway = True
            yield
            yield from self._reconcile()
        elif not position.is_loaded:
            yield from self._load()
        else:
            yield from self._catch_up()
            if len(self.marks.seen) <= SMALL_TABLE:
                interval = recount_interval
            # A clock that was set back must not put these off.
            if abs(self.clock() - position.reconciled_at) >= interval:
                yield from self._reconcile()
            elif abs(self.clock() - self.memory.recounted_at) >= recount_interval:
                yield from self._recount()
        self.taking.is_midway = False
        if self._is_behind():
            yield from self._catch_up()
        yield from self._look_again()
        self._save()

    def has_loose_ends(self) -> bool:
        """Whether rows that were read earlier need another look before the counts are whole."""
        position = self.marks.position
        return position.conventions.has_changed or bool(self._mended() - position.mended)

    def _mended(self) -> set[str]:
        return self.left_out.retractions() if self.shape.has_decisions else set()

    def _look_again(self) -> Steps:
        position = self.marks.position
        while position.conventions.has_changed:
            position.conventions.has_changed, position.needs_rereading = False, True
            self.taking.is_midway = True
            yield
            yield from self._reconcile()
        mended = self._mended()
        if new := mended - position.mended:
            self.taking.is_midway = True
            yield
            yield from self._lose_left_out(new)
        position.mended, self.taking.is_midway = mended, False

    def _lose_left_out(self, retractions: set[str]) -> Steps:
        position = self.marks.position
        pages: list[Selection] = [*map(Range, [None, *position.edges], [*position.edges, None])]
        for rows in [NULL_CURSORS, *pages]:
            for columns in self.ranges.fetch(rows):
                raw, now = self.taking.raw_rows(columns), self.clock()
                self.marks.commit(self.left_out.losses(raw, retractions, position, now), {}, now)
                yield

    def _is_behind(self) -> bool:
        """Whether this poll has gone on for so long that another would be due."""
        since = self.caught_up_at
        return since is not None and self.clock() - since >= max(self.source.every, _LONG_POLL)

    def _save(self) -> None:
        self.marks.commit(Batch(), {}, self.clock())

    def _knows_ids(self, model: str) -> bool:
        first_rows = Range(None, self.ranges.nth_cursor(Range(), LAST_ROWS))
        return self.taking.knows_ids(model, first_rows)

    def _load(self) -> Steps:
        """Read the table for the first time, from where an earlier try has got to."""
        position, started_at = self.marks.position, self.clock()
        self._extend_trail(started_at)
        yield from self._take_null_cursors()
        is_resumed = bool(position.edges)
        for _ in self._pages(Range(position.edges[-1] if is_resumed else None), position.edges):
            yield
        position.is_loaded, position.reconciled_at = True, started_at
        self._save()
        if is_resumed:
            yield from self._recount()
        self.memory.recounted_at = self.caught_up_at = started_at

    def _reconcile(self) -> Steps:
        """Compare every row. New rows are taken meanwhile, unless the layout has changed."""
        position, seen, started_at = self.marks.position, self.marks.seen, self.clock()
        self._extend_trail(started_at)
        seen.start_comparing()
        self.memory.null_cursors = None
        yield from self._take_null_cursors()
        edges: list[Bound] = []
        for is_between_pages in self._pages(Range(), edges):
            yield
            if is_between_pages and self._is_behind() and not self.taking.is_midway:
                yield from self._catch_up()
        missing = State.LEFT_OUT if position.has_other_rows else State.DELETED
        figures = seen.finish_comparing(missing, started_at - self.deleted_kept_for)
        yield from self.marks.save_runs(self.clock)
        position.figures |= figures | {"changed_in_place": self.taking.changed_in_place}
        position.edges, position.reconciled_at = edges, started_at
        position.is_loaded, position.needs_rereading, position.has_other_rows = True, False, False
        self._save()
        self.memory.surplus, self.memory.recounted_at = {}, started_at
        self.caught_up_at = max(started_at, self.caught_up_at or 0.0)

    def _catch_up(self) -> Steps:
        """Fetch the table's end: all that may have been written within the overlap."""
        position, started_at = self.marks.position, self.clock()
        self.taking.notice_if_emptied()
        had_trail, top = bool(position.trail), self._extend_trail(started_at)
        start = position.trail[0][1] if had_trail else None
        if start is not None:
            yield from self._take_ties(start)
        trail = position.trail
        passed = [n for n, (at, _) in enumerate(trail) if at <= started_at - self.source.overlap]
        next_start = max(passed, default=0)
        yield from self._take_end(Range(start), top, is_last_look=next_start > 0)
        yield from self._take_null_cursors()
        del trail[:next_start]
        self._save()
        self.caught_up_at, self.taking.is_midway = started_at, False
        yield

    def _take_end(self, rows: Range, top: Bound | None, is_last_look: bool) -> Steps:
        """Fetch the overlap. A long one, as after a bulk insert, is first counted."""
        memory, sign = self.memory, None
        if memory.has_long_end:
            sign = rows, top, self.ranges.count(rows)
            if sign == memory.long_end and not is_last_look:
                return
        settled = [NO_PRINTS]
        for prints in take_in_pages(self.ranges, self.taking, rows, [], memory.settled):
            if prints is not None and sum(map(len, settled)) < _MOST_SETTLED:
                settled.append(prints)
            yield
        memory.settled, memory.long_end = np.concatenate(settled), sign
        memory.has_long_end = len(memory.settled) > LONG_END

    def _extend_trail(self, now: float) -> Bound | None:
        """Note a cursor that the rows written from now on lie above. Returns the highest cursor."""
        position, overlap = self.marks.position, self.source.overlap
        trail, top = position.trail, self.ranges.nth_cursor(Range(), 0, from_the_top=True)
        # Where the cursor is a time, stamps ahead of the clock say nothing of those to come.
        settled_rows = Range(None, time_spelt_like(top, now - overlap))
        bound = self.ranges.nth_cursor(settled_rows, LAST_ROWS, from_the_top=True)
        start = trail[0][1] if trail else None
        if start is not None and (top is None or _is_known_below(top, start)):
            # The table was restored, or begins again.
            position.trail, position.reconciled_at = [(now, bound)], 0.0
        elif not trail or (bound != trail[-1][1] and abs(now - trail[-1][0]) >= overlap / 10):
            trail.append((now, bound))
        return top

    def _take_ties(self, cursor: Bound) -> Steps:
        """Fetch the rows with one cursor if their number has changed. There may be very many."""
        ties = cursor, self.ranges.count(Exactly(cursor))
        if ties != self.memory.ties:
            yield from self._page(Exactly(cursor))
            self.memory.ties = ties

    def _take_null_cursors(self) -> Steps:
        """Fetch the rows without a cursor, unless they are as many and nothing has happened."""
        count = self.marks.position.figures["null_cursor"] = self.ranges.count(NULL_CURSORS)
        # As one of them gets a cursor, another may take its place.
        if count and (count, self.marks.token) != self.memory.null_cursors:
            yield from self._page(NULL_CURSORS)
        self.memory.null_cursors = count, self.marks.token

    def _recount(self) -> Steps:
        """Count the rows before the table's end by range, and fetch the ranges that differ."""
        position, surplus = self.marks.position, self.memory.surplus
        self.memory.recounted_at, self.memory.ties = self.clock(), None
        if not position.trail or (end := position.trail[0][1]) is None:
            return
        # An edge at each recount keeps the newest range short, and that is where late rows fall.
        earlier = [e for e in position.edges if e != end and not _is_known_below(end, e)]
        position.edges = [*earlier, end][-_MOST_EDGES:]
        ranges = [*map(Range, [None, *position.edges], position.edges)]
        counts, expected = self.ranges.counts(position.edges), self._expected(position.edges)
        differing = [
            n for n, r in enumerate(ranges) if counts[n] - expected[n] != surplus.get(r, 0)
        ]
        for index in differing:
            for _ in self._pages(ranges[index], []):
                yield
        if differing:
            expected = self._expected(position.edges)
        self.memory.surplus = {r: counts[n] - expected[n] for n, r in enumerate(ranges)}

    def _expected(self, edges: list[Bound]) -> list[int]:
        """How many rows each range should have. Where the cursor is text, nobody can tell."""
        numbers, counts = np.array([*map(number_of, edges)]), np.zeros(len(edges) + 1, np.int64)
        if is_ordered(numbers).all():
            for cursors in self.marks.seen.cursors_of_present_rows():
                indexes = numbers.searchsorted(cursors[is_ordered(cursors)])
                counts += np.bincount(indexes, minlength=len(counts))
        return list(counts.tolist())

    def _page(self, rows: Selection) -> Steps:
        self.memory.settled = NO_PRINTS
        for _ in self.taking.page(rows):
            yield

    def _pages(self, rows: Range, edges: list[Bound]) -> Iterator[bool]:
        """Take a range, yielding whether it is between two pages."""
        self.memory.settled = NO_PRINTS
        for prints in take_in_pages(self.ranges, self.taking, rows, edges):
            yield prints is None
            self.memory.settled = NO_PRINTS


def _is_known_below(low: Bound, high: Bound) -> bool:
    """Whether one cursor is below another. Of text that is no time, only the database knows."""
    numbers = np.array([number_of(low), number_of(high)])
    return bool(is_ordered(numbers).all() and numbers[0] < numbers[1])
