"""A poller's copy of its marks, and the commits that move them."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from fairgauge.counts.events import Batch, StaleOffsetError
from fairgauge.sources.sql.position import POSITION, Position
from fairgauge.sources.sql.seen_rows import RUNS, SeenRows
from fairgauge.store.source_marks import new_move
from fairgauge.store.store import Store
from fairgauge.workspace.loading import PAUSE_SECONDS


class Marks:
    """One source's position and seen rows. They hold for as long as the store has their `token`."""

    def __init__(self, store: Store, source: str) -> None:
        self._store, self._source, self._committed_at = store, source, 0.0
        self.token, stored = store.source_marks.read(source, POSITION)
        self._stored_position = stored.get(POSITION)
        self.position = Position.decode(stored[POSITION]) if stored else Position()
        self.cursor_is_personal = True

    @cached_property
    def seen(self) -> SeenRows:
        return SeenRows(self._stored_runs())

    def close(self) -> None:
        if "seen" in vars(self):
            self.seen.close()

    def _stored_runs(self) -> Iterator[tuple[str, bytes]]:
        for name in self._store.source_marks.names(self._source, RUNS):
            token, marks = self._store.source_marks.read(self._source, name)
            if token != self.token:
                raise StaleOffsetError(f"another reader has advanced the source {self._source}")
            yield name, marks[name]

    def commit(self, batch: Batch, runs: Mapping[str, bytes | None], now: float) -> None:
        """Store a batch with the position and some runs, unless nothing has changed."""
        position = self.position.encode(self.cursor_is_personal)
        if not (batch.size or runs) and position == self._stored_position:
            return
        move = new_move(self._source, self.token, {**runs, POSITION: position})
        batch.marks.append(move)
        time.sleep(max(0.0, self._committed_at + PAUSE_SECONDS - time.monotonic()))
        started_at = time.monotonic()
        self._store.intake.commit(batch, now)
        self.token, self._stored_position = move.after, position
        if time.monotonic() - started_at > PAUSE_SECONDS:
            self._committed_at = time.monotonic()  # Other writers may be waiting for their turn.

    def save_runs(self, clock: Callable[[], float]) -> Iterator[None]:
        """Store the runs that have changed, yielding after each."""
        for runs in self.seen.changed_marks():
            self.commit(Batch(), runs, clock())
            yield
