"""Gathers the rows of several files, and commits them with the changes to the ledger."""

import shlex
import time
from collections.abc import Callable, Iterable

from fairgauge.counts.events import FILE_SOURCE, Batch, Loss, Rejection
from fairgauge.read.events.files import BATCH_ROWS
from fairgauge.sources.folders.ledger import Ledger, LossKey
from fairgauge.store.store import Store
from fairgauge.workspace.loading import PAUSE_SECONDS

_LONGEST_GATHERING = 10
"""Seconds. A poller that is silent for much longer is taken to hang."""


class Commits:
    """The batch that commits next. A small commit costs nearly as much as a large one."""

    def __init__(self, store: Store, ledger: Ledger, clock: Callable[[], float]) -> None:
        self._store, self._ledger, self._clock = store, ledger, clock
        self._start_batch()

    def _start_batch(self) -> None:
        self._batch, self._size, self._since = Batch(), 0, time.monotonic()
        self._afterwards: list[Callable[[], None]] = []

    @property
    def has_rows(self) -> bool:
        return self._size > 0

    @property
    def is_full(self) -> bool:
        return self._size >= BATCH_ROWS or time.monotonic() - self._since > _LONGEST_GATHERING

    def add(self, batch: Batch) -> None:
        self._batch.extend(batch)
        self._size += batch.size

    def take_back(self, losses: Iterable[LossKey]) -> None:
        """End some losses that were booked before."""
        now = self._clock()
        self.add(Batch(losses=[Loss(model, now, part, id_, 0) for model, id_, part in losses]))

    def afterwards(self, step: Callable[[], None]) -> None:
        """Have a step run once all that was added is stored."""
        self._afterwards.append(step)

    def commit(self, more_follows: bool = False) -> None:
        """Store the batch and the ledger's changes, if there is anything to store."""
        if self._size or self._ledger.changes:
            self._batch.marks.append(move := self._ledger.move())
            receipts = self._store.intake.commit_together([self._batch], self._clock())
            self._ledger.moved(move)
            self._list_conflicts({name: r.conflicts for name, r in receipts.items() if r.conflicts})
        for step in self._afterwards:
            step()
        if more_follows and self._size:
            time.sleep(PAUSE_SECONDS)
        self._start_batch()

    def _list_conflicts(self, by_file: dict[str, int]) -> None:
        """Name the files whose rows contradict stored ones. The guards have those as lost."""
        rejections = [
            Rejection(origin, 0, _conflict_in_words(origin, number), partial=True)
            for origin, number in by_file.items()
        ]
        if rejections:
            self._store.intake.commit(Batch(rejections=rejections), self._clock())


def command_for(origin: str) -> str:
    """The command that loads by hand the file which the store knows under this name."""
    source, _, name = origin.removeprefix(FILE_SOURCE).partition(":")[2].partition("/")
    return shlex.join(["fairgauge", "ingest", "--source", source, name])


def _conflict_in_words(origin: str, number: int) -> str:
    return (
        f"{number:,} of its rows differ from those stored under the same ids, which stand. If they "
        f"are corrections, run `{command_for(origin)} --replace`"
    )
