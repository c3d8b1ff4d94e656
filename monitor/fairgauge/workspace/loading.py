"""Commits a file's batches, each while the next is being read."""

import time
from collections.abc import Iterator

from fairgauge.counts.events import Batch, Receipt
from fairgauge.read.tables.ahead import ahead
from fairgauge.store.decisions.intake import Intake

_PAUSE_SECONDS = 0.11
"""A running service that waits for SQLite's lock tries every 0.1 s, and must get its turn."""


def commit_all(batches: Iterator[Batch], intake: Intake) -> Iterator[Receipt]:
    for number, batch in enumerate(ahead(batches)):
        time.sleep(_PAUSE_SECONDS if number else 0)
        yield intake.commit(batch, time.time())
