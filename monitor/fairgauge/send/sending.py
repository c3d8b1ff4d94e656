"""Sends a file's rows to a target in batches, without those that it has had before."""

from collections.abc import Iterator
from typing import Protocol

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.client import BATCH_BYTES, BATCH_EVENTS
from fairgauge.read.events.loss_reports import LossReport
from fairgauge.send.earlier_copies import EarlierCopies
from fairgauge.send.outcome import Outcome
from fairgauge.send.outgoing import OutgoingFile, Row
from fairgauge.send.reports import as_report


class Target(Protocol):
    """A place that rows are delivered to."""

    earlier_copies: EarlierCopies

    def deliver(self, rows: list[Row], outcome: Outcome) -> list[Row]:
        """Deliver rows and count each in `outcome`. Returns those that were too large.

        Raises InputError if they cannot be delivered.
        """

    def close(self) -> None: ...


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """The rows, in batches that fit in one request."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        if batch and (len(batch) == BATCH_EVENTS or size + len(row.event) >= BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += len(row.event) + 1
    if batch:
        yield batch


def _deliver(batch: list[Row], target: Target, outcome: Outcome) -> None:
    events = [row for row in batch if not row.is_report]
    reports = [row for row in batch if row.is_report]
    too_large = target.deliver(events, outcome) if events else []
    for row in too_large:
        event = as_report(msgspec.json.decode(row.event), LossReport("it is too large to deliver"))
        reports.append(row._replace(event=event))
    if reports:
        target.deliver(reports, Outcome())  # Their rows are already counted as rejected.


def send_file(source: OutgoingFile, target: Target, outcome: Outcome, add: bool) -> None:
    """Send a file and count every row in `outcome`, or raise and say where it stopped."""
    copies = target.earlier_copies
    file = source.describe(copies.has_any_without_ids)
    plan = copies.plan(file, add) if file else None
    if plan:
        source.follow(plan)
        outcome.counts["duplicates"] += int((~plan.is_due).sum())
    head = copies.head(file, plan) if file and plan and not add else None
    for batch in _batches(source.rows(outcome, head)):
        try:
            _deliver(batch, target, outcome)
        except InputError as error:
            raise InputError(
                f"{error}\nRows from line {batch[0].line} on may not have arrived. "
                "Send the file again: no row counts twice."
            ) from None
    if file and plan and plan.finishes:
        copies.finish(file, plan.finishes)
