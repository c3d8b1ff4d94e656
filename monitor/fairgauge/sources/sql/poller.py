"""The poller of a table or a query."""

import time
from collections.abc import Callable, Iterator

from fairgauge.config.model import with_fields
from fairgauge.config.sources import SqlSource
from fairgauge.read.sql.database import Session, SqlDatabase
from fairgauge.read.sql.relation import Relation
from fairgauge.sources.poller import Progress
from fairgauge.sources.sql.left_out import LeftOut
from fairgauge.sources.sql.marks import Marks
from fairgauge.sources.sql.poll import Memory, Poll
from fairgauge.sources.sql.ranges import Ranges
from fairgauge.sources.sql.remarks import FIGURES, no_index_remark, remarks_on
from fairgauge.sources.sql.shape import Shape
from fairgauge.sources.sql.taking import Taking
from fairgauge.workspace.workspace import Workspace

LARGE_TABLE = 100_000
"""From so many rows, a cursor without an index is worth a remark."""
_INDEXED_DIALECTS = ("postgresql", "mysql", "mariadb", "sqlite")


class SqlPoller:
    """One source's poller. It connects for each poll, and keeps a copy of its marks."""

    def __init__(
        self, source: SqlSource, workspace: Workspace, clock: Callable[[], float] = time.time
    ) -> None:
        self._source, self._store, self._clock = source, workspace.store, clock
        self._models = with_fields(workspace.config.models, source.fields)
        self._database = SqlDatabase(source.location, workspace.path.parent)
        self._marks: Marks | None = None
        self._memory, self._is_indexed = Memory(), False

    def poll(self) -> Iterator[Progress]:
        with self._database.connect() as session:
            relation = Relation(session, self._source.table, self._source.query)
            shape = Shape(self._source, self._models, relation, self._database.name)
            marks = self._current_marks()
            shape.require_columns_of(marks.position.layout)
            notices = shape.check()
            try:
                yield from self._poll(session, shape, marks, notices)
            except BaseException:
                self.close()  # The marks in memory may be ahead of the store's.
                raise

    def close(self) -> None:
        """Drop the copy of the marks. No connection outlives its poll."""
        if self._marks:
            self._marks.close()
        self._marks, self._memory = None, Memory()

    def _current_marks(self) -> Marks:
        token = self._store.source_marks.token(self._source.key)
        if self._marks is None or self._marks.token != token:
            self.close()
            self._marks = Marks(self._store, self._source.key)
        return self._marks

    def _poll(
        self, session: Session, shape: Shape, marks: Marks, notices: list[str]
    ) -> Iterator[Progress]:
        source = self._source
        marks.cursor_is_personal = shape.cursor_is_personal
        ranges = Ranges(session, shape)
        taking = Taking(source, self._models, shape, ranges, marks, self._clock)
        kept_for = max(model.label_wait for model in self._models.values())
        left_out = LeftOut(source, self._models, shape.fed_models, self._store.mended_periods)
        memory, clock = self._memory, self._clock
        poll = Poll(source, shape, ranges, taking, left_out, marks, memory, clock, kept_for)
        for _ in poll.steps():
            is_midway = taking.is_midway or poll.has_loose_ends()
            caught_up_at = None if is_midway else poll.caught_up_at
            yield Progress(marks.token, caught_up_at, is_midway=is_midway)
        figures = dict.fromkeys(FIGURES, 0) | marks.position.figures
        remarks = (*notices, *remarks_on(figures, shape.cursor))
        if len(marks.seen) > LARGE_TABLE and not self._has_index(session, shape):
            remarks += (no_index_remark(shape.cursor),)
        yield Progress(marks.token, poll.caught_up_at, figures=figures, remarks=remarks)

    def _has_index(self, session: Session, shape: Shape) -> bool:
        """Whether the cursor has an index, or may have one: a view or a query does not say."""
        name = shape.relation.name_parts
        if name and self._database.dialect.name in _INDEXED_DIALECTS and not self._is_indexed:
            indexed = session.indexed_columns(name)
            self._is_indexed = indexed is None or shape.cursor in indexed
            return self._is_indexed
        return True
