"""Commits a file's batches, each while the next is being read."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fairgauge.counts.events import Batch, Receipt
from fairgauge.store.decisions.intake import Intake

_PAUSE_SECONDS = 0.11
"""A running service that waits for SQLite's lock tries every 0.1 s, and must get its turn."""


def commit_all(batches: Iterable[Batch], intake: Intake) -> Iterator[Receipt]:
    def commit(batch: Batch, pause: float) -> Receipt:
        time.sleep(pause)
        return intake.commit(batch, time.time())

    writing: Future[Receipt] | None = None
    with ThreadPoolExecutor(1, "file-writer") as writer:
        for batch in batches:
            if writing is not None:
                yield writing.result()
            writing = writer.submit(commit, batch, _PAUSE_SECONDS if writing else 0)
        if writing is not None:
            yield writing.result()
