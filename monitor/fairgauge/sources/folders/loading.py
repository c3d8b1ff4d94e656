"""Loads one poll's files, each by the same steps as `ingest`."""

import math
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import pyarrow.compute as pc
from msgspec.structs import replace

from fairgauge.base.errors import InputError, StoreError
from fairgauge.counts.events import FILE_SOURCE, Batch, Rejection, StaleOffsetError
from fairgauge.counts.file_plan import LoadPlan, NewFile, OverlapError
from fairgauge.sources.folders import names
from fairgauge.sources.folders.commits import Commits, command_for
from fairgauge.sources.folders.copies import ChangedError, Copy, FetchError
from fairgauge.sources.folders.cut_lines import CutLines
from fairgauge.sources.folders.faults import Failure, Faults
from fairgauge.sources.folders.folder_file import FolderFile
from fairgauge.sources.folders.ledger import Entry, FaultKind, Load, LossKey
from fairgauge.sources.folders.opening import Opener, Unit
from fairgauge.sources.folders.settings import in_words_of_a_source
from fairgauge.sources.folders.tally import tally_of
from fairgauge.sources.folders.twin_jobs import sum_of
from fairgauge.sources.folders.waiting import PATIENCE, Waiting
from fairgauge.workspace.authorship import new_repair
from fairgauge.workspace.changed_ids import OldIds
from fairgauge.workspace.ingesting import begin_load, finish_load
from fairgauge.workspace.workspace import Workspace

_LONGEST_IN_VAIN = 20
"""Seconds of failed fetches. Waiting for a timeout on each of many files would take days."""
_TELLING_BYTES = 1000
"""Any two nights' files may share a shorter start, such as their header."""
_MOST_MODELS = 100
"""A column that has slipped could make a model's name of every value."""


@dataclass
class _Rows:
    """What a load notes about a file's rows as they pass."""

    digest: str
    number: int = 0
    last_position: int = 0
    first_id: int = 0
    models: set[str] = field(default_factory=set)
    has_losses: bool = False
    losses_by_line: list[LossKey] = field(default_factory=list)
    """The losses of the rows whose id could not be read. Nothing else will ever end them."""

    def see(self, batch: Batch) -> None:
        if batch.events and not self.number:
            self.first_id = zlib.crc32(batch.events[0].columns["id"][0].as_py().encode())
        positions = [pc.max(events["position"]).as_py() for _, events in batch.events]
        positions += [rejection.position for rejection in batch.rejections]
        self.last_position = max(self.last_position, *positions, 0)
        by_model = Counter[str | None]()
        for model, rows in batch.arrived:
            by_model[model] += rows
        self.number += max(by_model.values(), default=0) + len(batch.subjects)
        self.models |= {name for name, _ in (*batch.arrived, *batch.unconfigured) if name}
        self.has_losses |= bool(batch.losses)
        self.losses_by_line += [
            (loss.model, loss.id, loss.part)
            for loss in batch.losses
            if loss.id and loss.id.startswith(f"{self.digest}:")
        ]


class Loading:
    """The loads of one poll. What cannot be loaded is left in `failures` and `unfetched`."""

    def __init__(
        self,
        opener: Opener,
        waiting: Waiting,
        commits: Commits,
        faults: Faults,
        workspace: Workspace,
        clock: Callable[[], float],
    ) -> None:
        self._opener, self._ledger, self._settings = opener, opener.ledger, opener.settings
        self._waiting, self._commits, self._faults = waiting, commits, faults
        self._workspace, self._store, self._clock = workspace, workspace.store, clock
        self._seconds_in_vain = 0.0
        self.failures: list[Failure] = []
        self.unfetched: dict[str, str] = {}
        """The files that could not be copied this time, and why."""

    def load(self, unit: Unit) -> Iterator[None]:
        """Add a unit's rows and entries to the commits. At each yield, more of its rows follow."""
        started = time.monotonic()
        try:
            with self._opener.copies(unit.names, self._is_being_written) as copies:
                if unit.replaces or not self._is_known(copies[0]):
                    yield from self._load_copies(copies, unit.replaces)
        except ChangedError:
            pass  # The next listing shows the change, and the wait goes on.
        except FetchError as error:
            self.unfetched |= dict.fromkeys(unit.names, str(error))
            self._seconds_in_vain += time.monotonic() - started
            if self._seconds_in_vain > _LONGEST_IN_VAIN:
                self._opener.folder.listing()  # It raises if the whole store has gone away.
                self._seconds_in_vain = 0

    def give_up(self, name: str, kind: FaultKind, reason: str) -> None:
        """Take a file that has waited too long for a failure, until it can be loaded."""
        try:
            with self._opener.copies([name]) as (copy,):
                self._fail(copy, kind, reason)
        except (ChangedError, FetchError):
            file, seen_at = self._opener.files[name], self._waiting.seen_at(name)
            self.failures.append(Failure(file, kind, reason, seen_at))

    def _is_being_written(self, name: str) -> bool:
        return not self._waiting.is_settled(name)

    def _is_known(self, copy: Copy) -> bool:
        """Whether a file was only touched or moved. If so, this brings its entry up to date."""
        name = copy.file.name
        if name not in self._ledger and (old_name := self._moved_from(copy)):
            self._ledger.rename(old_name, name)
        entry = self._ledger[name]
        load = entry.load
        if entry.fault or not load or load.content != copy.content:
            return False
        if self._settings.outdates(name, load):
            return False
        self._ledger.put(name, Entry(copy.file.version, replace(load, is_unsettled=False)))
        self._waiting.end(name)
        return True

    def _moved_from(self, copy: Copy) -> str | None:
        """The name that these bytes had before, with the same columns in its folders."""
        name = copy.file.name
        for old_name in self._opener.gone_by_content.get(copy.content, ()):
            entry = self._ledger[old_name]
            if entry.gone_at is None or names.columns_in(old_name) != names.columns_in(name):
                continue
            # Two nights can fail alike, each leaving the same page of error.
            if not entry.fault or self._waiting.seen_at(name) - entry.gone_at < PATIENCE:
                return old_name
        return None

    def _load_copies(self, copies: Sequence[Copy], replaces: Sequence[str]) -> Iterator[None]:
        whole_content = copies[0].content
        source = self._settings.source
        repair = new_repair("replace", f"source {source.name}", None, copies[0].file.name)
        old_ids = OldIds(self._workspace, repair)
        try:
            file = self._open(copies, replaces)
            if len(copies) == 1:
                cut_lines = CutLines(self._workspace, source.name, self._clock)
                cut_lines.mend(self._ledger[copies[0].file.name].load, copies[0], file)
            described = file.describe(self._store.files.has_any_without_ids)
            plan = described and begin_load(
                self._workspace, file, described, "load", old_ids, file.read_with
            )
        except (StoreError, StaleOffsetError):
            raise
        except OSError as error:
            raise FetchError(f"there is no room to read it in: {error.strerror}") from None
        except Exception as error:
            kind, reason = self._in_words(copies[0].file.name, error)
            for copy in copies:
                self._fail(copy, kind, reason)
            return
        seen_at = max(self._waiting.seen_at(copy.file.name) for copy in copies)
        first_loaded_at = cache(partial(self._store.intake.first_loaded_at, now=seen_at))
        rows = _Rows(file.table.digest)
        for batch in file.batches(self._clock, first_loaded_at):
            rows.see(batch)
            batch.rejections = [_reworded(rejection) for rejection in batch.rejections]
            yield
            self._commits.add(batch)
        for copy in copies:
            self._enter(copy, self._load_of(copy, file, described, rows, len(copies)), rows)
        if described and plan:
            self._finish(described, plan, old_ids, replaces)
        if len(copies) == 1 and copies[0].content != whole_content:
            self._enter_open_line(copies[0], whole_content)
        else:
            for copy in copies:
                self._waiting.end(copy.file.name)

    def _open(self, copies: Sequence[Copy], replaces: Sequence[str]) -> FolderFile:
        """Open the copies, without a last line that is better left for later."""
        copy, encoding = copies[0], self._settings.options.encoding
        if len(copies) > 1 or not copy.has_open_line:
            return self._opener.open(copies, replaces)
        if not self._is_being_written(copy.file.name):
            file = self._opener.open(copies, replaces)
            if not file.ends_in_short_id():
                return file
        copy.drop_open_line(encoding)
        return self._opener.open(copies, replaces)

    def _enter_open_line(self, copy: Copy, whole_content: str) -> None:
        """Account for a last line that was left out: it is waited for, or else lost."""
        name = copy.file.name
        load = self._ledger[name].load
        assert load is not None
        if self._is_being_written(name):
            self._ledger.amend(name, load=replace(load, is_unsettled=True))
            self._waiting.begin_again(name)
        else:
            self._faults.book_last_row(copy.file, load, whole_content)
            self._waiting.end(name)

    def _load_of(
        self, copy: Copy, file: FolderFile, described: NewFile | None, rows: _Rows, parts: int
    ) -> Load:
        name = copy.file.name
        number = len(described.times) if described else rows.number
        models = sorted({*rows.models, *(described.models if described else ())})
        models.sort(key=lambda model: model not in self._settings.models)
        load = Load(
            content=copy.content,
            size=copy.size,
            digest=file.table.digest,
            seen_at=self._waiting.seen_at(name),
            rows=math.ceil(number / parts),
            models=tuple(map(names.printable, models[:_MOST_MODELS])),
            stamps="",
            has_ids=file.has_ids,
            id_columns=described.id_columns if described else (),
            span=described.span if described else None,
            first_id=rows.first_id,
            has_losses=rows.has_losses,
            open_line=rows.last_position if parts == 1 and copy.has_open_line else 0,
            is_together=parts > 1,
            sum_of_rows=sum_of(described.prints) if described and not file.has_ids else 0,
        )
        return self._settings.stamped(name, load)

    def _enter(self, copy: Copy, load: Load, rows: _Rows) -> None:
        """Put a load in the ledger, and end the losses of the copy that it takes the place of."""
        name = copy.file.name
        entry = self._ledger[name]
        losses_by_line = rows.losses_by_line if load.has_ids else []
        is_later_copy = bool(entry.load and _is_later_copy(load, entry.load, copy))
        if is_later_copy:
            self._commits.take_back({*self._ledger.row_losses(name)} - {*losses_by_line})
        is_longer = is_later_copy or _has_grown(copy, entry)
        self._faults.end(name, copy.content, load.span, load.seen_at, is_longer)
        self._ledger.put_row_losses(name, losses_by_line)
        self._ledger.put(name, Entry(copy.file.version, load))

    def _finish(
        self, file: NewFile, plan: LoadPlan, old_ids: OldIds, replaces: Sequence[str]
    ) -> None:
        if plan.finishes or len(plan.rows):
            self._commits.afterwards(partial(finish_load, self._workspace, file, plan, old_ids))
        succeeded = plan.kept.copies | plan.kept.replaced if plan.kept else frozenset()
        for name in self._ledger.gone.intersection(replaces):
            if (load := self._ledger[name].load) and load.digest in succeeded:
                self._ledger.amend(name, load=replace(load, is_succeeded=True))

    def _fail(self, copy: Copy, kind: FaultKind, reason: str) -> None:
        name = copy.file.name
        tally = None
        if names.kind_of(name) != "unsupported":
            tally = tally_of(self._opener.named(copy), self._settings)
        seen_at, has_grown = self._waiting.seen_at(name), _has_grown(copy, self._ledger[name])
        file = copy.file._replace(size=copy.size)
        self.failures.append(Failure(file, kind, reason, seen_at, copy.content, tally, has_grown))

    def _in_words(self, name: str, error: Exception) -> tuple[FaultKind, str]:
        """The kind of fault that an error shows, and its reason without the file's name."""
        if isinstance(error, OverlapError):
            command = command_for(FILE_SOURCE + self._opener.origin_of(name))
            return "doubtful", str(error).replace("`ingest ", f"`{command} ")
        if not isinstance(error, InputError):  # A library's own words may quote any of the file.
            return "bad", f"it cannot be read ({type(error).__name__})"
        reason = str(error).removeprefix(names.printable(name)).lstrip(":, ")
        return "bad", names.printable(" ".join(in_words_of_a_source(reason).split()))


def _reworded(rejection: Rejection) -> Rejection:
    if "--" not in rejection.reason:
        return rejection
    return rejection._replace(reason=in_words_of_a_source(rejection.reason))


def _has_grown(copy: Copy, entry: Entry) -> bool:
    """Whether a copy starts with the one that could not be loaded."""
    if entry.fault is None or entry.fault.size < _TELLING_BYTES:
        return False
    return copy.starts_with(entry.fault.size, entry.fault.content)


def _is_later_copy(new: Load, old: Load, copy: Copy) -> bool:
    """Whether a file holds an earlier copy's rows, and not the next period's under its name."""
    if new.span and old.span and new.span.overlaps(old.span):
        return new.span.first <= old.span.core_first
    is_alike = (
        new.first_id == old.first_id or not old.first_id or bool(names.day_in(copy.file.name))
    )
    return is_alike or copy.starts_with(old.size, old.content)
