"""Books a file that is not loaded as lost, and ends that loss when the file is mended."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from fairgauge.base.times import HOUR, format_time
from fairgauge.counts.events import FILE_SOURCE, Batch, Loss, Rejection
from fairgauge.counts.file_rows import Span
from fairgauge.read.object_stores import ListedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.commits import Commits
from fairgauge.sources.folders.estimates import Estimate, Estimates, LostRows
from fairgauge.sources.folders.ledger import Entry, Fault, FaultKind, Load, Sighting
from fairgauge.sources.folders.opening import Opener
from fairgauge.sources.folders.tally import Tally
from fairgauge.store.backends.database import digest
from fairgauge.store.lookups import Lookups
from fairgauge.store.store import Store

WRITTEN_OVER = " (written over at "
"""What follows the name in the entry of a bad copy whose place a later period's file has taken."""


class Failure(NamedTuple):
    """A file that this poll did not load."""

    file: ListedFile
    kind: FaultKind
    reason: str
    seen_at: float
    content: str = ""
    tally: Tally | None = None
    has_grown: bool = False
    """Whether it starts with the bytes of the copy that failed before."""


def store_checksum(store: Store, fault: Fault) -> int:
    """A number that changes when someone loads the file by hand."""
    if fault.kind == "doubtful" and fault.span:
        return store.files.checksum_over(fault.span)
    return int(fault.kind == "bad" and store.files.was_loaded(fault.content))


class Faults:
    """The faults of one poll. Each change goes into the ledger and the next commit together."""

    def __init__(
        self, opener: Opener, commits: Commits, store: Store, clock: Callable[[], float]
    ) -> None:
        self._opener, self._ledger, self._commits = opener, opener.ledger, commits
        self._store, self._clock = store, clock
        self._estimates = Estimates(opener, Lookups(store.database), clock())

    def book(self, failure: Failure) -> None:
        """Enter a failure, with its losses in place of those of an earlier try."""
        file, tally = failure.file, failure.tally
        name, span = file.name, tally.span if tally else None
        kind = "stray" if self._estimates.is_stray(name, tally) else failure.kind
        settings = self._opener.settings.digest
        fault = Fault(
            kind, failure.reason, failure.content, file.size, failure.seen_at, settings, span
        )
        before = self._ledger[name].fault
        if before and before.kind == "by_hand" and before.content == fault.content:
            fault = replace(before, settings=settings)
        elif kind != "stray":
            fault = self._with_losses(fault, failure)
        self._put(file, fault)

    def book_vanished(self, name: str, sighting: Sighting) -> None:
        """Enter a file that was removed unread. A part is no loss: failed jobs remove theirs."""
        seen_at, reason = sighting.seen_at, "it was removed before it could be read"
        fault = Fault("vanished", reason, "", sighting.size, seen_at, "")
        if not names.job_of(name):
            file = ListedFile(name, sighting.size, "", seen_at, seen_at)
            fault = self._with_losses(fault, Failure(file, "vanished", reason, seen_at))
        self._ledger.put(name, Entry("", None, fault, gone_at=self._clock()))

    def _put(self, file: ListedFile, fault: Fault) -> None:
        fault = replace(fault, store_checksum=store_checksum(self._store, fault))
        self._ledger.amend(file.name, version=file.version, fault=fault, gone_at=None)

    def _with_losses(self, fault: Fault, failure: Failure) -> Fault:
        name, entry = failure.file.name, self._ledger[failure.file.name]
        estimate = self._estimates.of(failure.file, failure.tally, failure.seen_at)
        if entry.load and entry.load.content == failure.content:  # Only new settings refuse it.
            lost = [rows for rows in estimate.lost if rows.model not in entry.load.models]
            estimate = estimate._replace(lost=lost)
        fault, batch = self._losses_of(name, fault, estimate)
        before = entry.fault
        if before and (before.losses, before.reason) == (fault.losses, fault.reason):
            return fault
        if before and before.losses == fault.losses:
            batch = Batch(rejections=batch.rejections)
        else:
            self.end(name, failure.content, fault.span, failure.seen_at, failure.has_grown)
        self._commits.add(batch)
        return fault

    def _losses_of(self, name: str, fault: Fault, estimate: Estimate) -> tuple[Fault, Batch]:
        """A fault with its losses, and the batch that books them."""
        origin, batch = self._opener.origin_of(name), Batch()
        whose = digest(repr((origin, fault.content, fault.seen_at, estimate.lost)))
        counted_as_rows = set()
        for model, part, at, number in estimate.lost:
            # A row that has lost both its label and its actual is one row in the ledger.
            loss = Loss(model, at, part, f"{FILE_SOURCE}{whose}:{at:.0f}", number)
            if (model, at) in counted_as_rows:
                batch.losses.append(loss._replace(whole_row=False))
            else:
                batch.lose(loss)
                counted_as_rows.add((model, at))
        batch.rejections.append(Rejection(FILE_SOURCE + origin, 0, fault.reason, False, whose))
        losses = tuple((loss.model, loss.id or "", loss.part) for loss in batch.losses)
        rows = estimate.rows if losses else 0
        return replace(fault, losses=losses, rows=rows, is_estimate=not estimate.is_exact), batch

    def book_last_row(self, file: ListedFile, load: Load, content: str) -> None:
        """Enter the loss of a last line that was left out of a load."""
        reason = (
            "its last line has no line break and ends in a short id, so it may be cut off, and was "
            "left out. If it is whole, end the file with a line break"
        )
        settings = self._opener.settings
        fault = Fault("bad", reason, content, file.size, load.seen_at, settings.digest)
        part, at = ("decision", load.span.last) if load.span else ("label", load.seen_at)
        models = [] if settings.source.subjects else settings.models.keys() & load.models
        lost = [LostRows(model, part, at, 1) for model in sorted(models)]
        fault, batch = self._losses_of(file.name, fault, Estimate(1, True, lost))
        self._commits.add(batch)
        self._put(file, fault)

    def end(
        self,
        name: str,
        content: str,
        span: Span | None,
        seen_at: float,
        is_longer_copy: bool,
    ) -> None:
        """Clear a name's fault, since another copy has come.

        The loss ends, unless that copy is of a later period, as when each night's export has the
        same name.
        """
        entry = self._ledger[name]
        if (fault := entry.fault) is None:
            return
        is_same = is_longer_copy or fault.content == content or fault.seen_at == seen_at
        if is_same or names.day_in(name) or _is_mended_by(fault, entry.load, span, seen_at):
            self._commits.take_back(fault.losses)
        elif fault.losses:
            kept_as = f"{name}{WRITTEN_OVER}{format_time(seen_at)})"
            self._ledger.put(kept_as, Entry(entry.version, None, fault, gone_at=self._clock()))
        self._ledger.amend(name, fault=None)

    def review(self) -> None:
        """End the losses of files that were loaded by hand, set aside, or rewritten by a job."""
        for name, fault in self._ledger.faults():
            if fault.kind == "bad" and store_checksum(self._store, fault) > fault.store_checksum:
                self._commits.take_back(fault.losses)
                self._ledger.amend(name, fault=replace(fault, kind="by_hand", losses=(), rows=0))
            elif self._is_dismissed(name) or (
                name in self._ledger.gone and self._was_rerun(name, fault)
            ):
                self._commits.take_back(fault.losses)
                self._ledger.amend(name, fault=None)
                if not self._ledger[name].load:
                    self._ledger.remove(name)

    def _is_dismissed(self, name: str) -> bool:
        """Whether it is said to be unwanted: by `files`, or by a `_` before its name."""
        own_name = name.partition(WRITTEN_OVER)[0]
        folder, slash, last = own_name.rpartition("/")
        is_set_aside = name in self._ledger.gone and f"{folder}{slash}_{last}" in self._opener.files
        return is_set_aside or not self._opener.settings.wants(own_name)

    @cached_property
    def _names_by_folder(self) -> dict[str, list[str]]:
        by_folder = defaultdict[str, list[str]](list)
        for name in self._ledger:
            by_folder[names.folder_of(name)].append(name)
        return by_folder

    def _was_rerun(self, name: str, fault: Fault) -> bool:
        """Whether it was a part, and later parts over its period are all that its folder holds."""
        if not fault.losses or not names.job_of(name):
            return False
        in_folder = self._names_by_folder[names.folder_of(name)]
        present = [self._ledger[n] for n in in_folder if n not in self._ledger.gone]
        loads = [entry.load for entry in present if entry.load and not entry.fault]
        if not loads or min(load.seen_at for load in loads) <= fault.seen_at:
            return False
        old_loads = (
            self._ledger[n].load for n in in_folder if names.job_of(n) == names.job_of(name)
        )
        old_spans = [fault.span, *(load.span for load in old_loads if load)]
        return bool(names.day_in(name)) or any(
            old.overlaps(load.span) for old in old_spans if old for load in loads if load.span
        )


def _is_mended_by(fault: Fault, earlier: Load | None, span: Span | None, seen_at: float) -> bool:
    """Whether a copy with this span is likely to be of the same period as a bad one."""
    if span and fault.span:
        return span.overlaps(fault.span)
    if span and earlier and earlier.span:
        gap, length = span.first - earlier.span.last, earlier.span.last - earlier.span.first
        return gap <= length / 2 or _came_soon(fault, earlier, seen_at)
    if earlier:
        return _came_soon(fault, earlier, seen_at)
    # Decisions that were mostly made after the bad copy came cannot have been in it.
    return span is None or (3 * span.core_first + span.core_last) / 4 <= fault.seen_at + HOUR


def _came_soon(fault: Fault, earlier: Load, seen_at: float) -> bool:
    """Whether a copy came well before the next one was to be expected."""
    return 4 * (seen_at - fault.seen_at) < 3 * (fault.seen_at - earlier.seen_at)
