"""Commits batches, each while the next is being read."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from fairgauge.counts.events import Batch, Receipt, Repair
from fairgauge.read.tables.ahead import ahead
from fairgauge.store.decisions.intake import Intake

PAUSE_SECONDS = 0.11
"""A running service that waits for SQLite's lock tries every 0.1 s, and must get its turn."""
_LONGEST_TURN = 0.3
"""Seconds of writing, after which other writers get their turn."""
_T = TypeVar("_T")


def with_pauses(steps: Iterable[_T]) -> Iterator[_T]:
    """Hand on each step, and after each leave other writers their turn."""
    for step in steps:
        yield step
        time.sleep(PAUSE_SECONDS)


def in_turns(steps: Iterable[_T]) -> Iterator[_T]:
    """Hand on each of many short steps, and leave other writers their turn every so often."""
    busy_since = time.monotonic()
    for step in steps:
        yield step
        if time.monotonic() - busy_since > _LONGEST_TURN:
            time.sleep(PAUSE_SECONDS)
            busy_since = time.monotonic()


def commit_all(
    batches: Iterator[Batch], intake: Intake, repair: Repair | None = None
) -> Iterator[Receipt]:
    for number, batch in enumerate(ahead(batches)):
        if number:
            time.sleep(PAUSE_SECONDS)
        yield intake.commit(batch, time.time(), repair)
