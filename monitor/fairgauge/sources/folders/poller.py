"""The poller of one folder."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping

from fairgauge.base.times import HOUR
from fairgauge.config.sources import FolderSource
from fairgauge.counts.file_rows import Span
from fairgauge.read.object_stores import ListedFile
from fairgauge.sources.folders import changes, names
from fairgauge.sources.folders.commits import Commits
from fairgauge.sources.folders.faults import Faults, store_checksum
from fairgauge.sources.folders.jobs import Jobs, StreamLogs
from fairgauge.sources.folders.ledger import Entry, FaultKind, Ledger, Sighting
from fairgauge.sources.folders.listing import Listing, open_folder
from fairgauge.sources.folders.loading import Loading
from fairgauge.sources.folders.opening import Opener
from fairgauge.sources.folders.remarks import figures, remarks
from fairgauge.sources.folders.reruns import Reruns
from fairgauge.sources.folders.settings import Settings
from fairgauge.sources.folders.small_files import SmallFiles
from fairgauge.sources.folders.waiting import Moment, Waiting
from fairgauge.sources.poller import Progress
from fairgauge.workspace.workspace import Workspace

LONGEST_WAIT = HOUR
"""Seconds after which a file that cannot be fetched, or whose job has not ended, counts as lost.

Until then the source is behind. It is still tried at each poll, and its loss ends when it loads.
"""
_SHORTEST_TURN, _TURN_IN_LISTINGS = 20, 5
"""A poll loads for so many seconds, or so many times as long as it took to find what is ready."""
_REST_IN_POLLS, _LONGEST_REST = 3, 60
"""After a slow poll that found nothing, the next waits so many times as long, or so many seconds.

A listing holds Python's global lock, which evaluation and HTTP need too.
"""


class FolderPoller:
    """Reads a folder's new and changed files into the store: see `Poller`."""

    def __init__(
        self,
        source: FolderSource,
        workspace: Workspace,
        clock: Callable[[], float] = time.time,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source, self._workspace, self._store = source, workspace, workspace.store
        self._clock, self._monotonic = clock, monotonic
        self._settings = Settings(source, workspace.config.models)
        self._folder = open_folder(source, workspace.path.parent)
        self._streams = StreamLogs(self._folder)
        self._is_resumed = False
        self._rests_until = 0.0
        self._backlog: set[str] = set()
        """The files that were ready at the last poll, which had no time for them."""

    def close(self) -> None:
        """It holds no connection of its own. What it knows is checked against the next token."""

    def poll(self) -> Iterator[Progress]:
        while (rest := self._rests_until - time.monotonic()) > 0:
            time.sleep(min(rest, 1))
            yield Progress(self._ledger.token)
        token = self._store.source_marks.token(self._source.key)
        if not self._is_resumed or self._ledger.changes or self._ledger.token != token:
            self._resume()
        listed_at, started = self._clock(), time.monotonic()
        listing = self._folder.listing()
        yield from self._take(listing, listed_at, started)
        if (seconds := time.monotonic() - started) > 1 and self._ledger.token == token:
            self._rests_until = time.monotonic() + min(_REST_IN_POLLS * seconds, _LONGEST_REST)
        if listing.errors:
            raise listing.errors[0]

    def _resume(self) -> None:
        """Start from what the store holds."""
        self._is_resumed, models = False, self._workspace.config.models
        if models.keys() - self._store.definitions.latest().keys():
            self._store.definitions.record(models, self._clock())
        self._folder.refuse_inside_managed_table()
        self._ledger = ledger = Ledger(self._store.source_marks, self._source.key)
        self._waiting = Waiting(ledger, self._source.waits, self._now())
        self._outdated = {n for n, load in ledger.loads() if self._settings.outdates(n, load)}
        self._is_resumed = True

    def _now(self) -> Moment:
        return Moment(self._clock(), self._monotonic())

    def _is_to_be_read_again(self, name: str, entry: Entry) -> bool:
        """Whether a file that has not changed is due all the same."""
        if fault := entry.fault:
            if fault.kind == "doubtful" and fault.store_checksum != store_checksum(
                self._store, fault
            ):
                return True
            return (
                fault.kind in ("unfinished", "unfetched") or fault.settings != self._settings.digest
            )
        if not entry.load:
            return True
        is_outdated = name in self._outdated and self._settings.outdates(name, entry.load)
        return is_outdated or entry.load.is_unsettled

    def _take(self, listing: Listing, listed_at: float, started: float) -> Iterator[Progress]:
        """Load what a listing shows to be ready, and book what cannot be loaded."""
        ledger, waiting, files = self._ledger, self._waiting, listing.files
        found, vanished = self._compare(listing, listed_at)
        commits = Commits(self._store, ledger, self._clock)
        opener = Opener(self._folder, files, self._settings, ledger, self._workspace)
        faults = Faults(opener, commits, self._store, self._clock)
        loading = Loading(opener, waiting, commits, faults, self._workspace, self._clock)
        for name, sighting in vanished.items():  # In the commit that drops their sightings.
            faults.book_vanished(name, sighting)
        jobs = Jobs(files, self._source.marker)
        waiting.set_lengths(found.due, self._folder.is_whole, jobs.has_ended)
        unfinished = {name: why for name in found.due if (why := jobs.why_unfinished(name))}
        ready = waiting.ready_among(name for name in found.due if name not in unfinished)

        turn = max(_SHORTEST_TURN, _TURN_IN_LISTINGS * (time.monotonic() - started))
        is_cut_short = yield from self._load(opener, loading, commits, ready, turn)
        for _ in self._book_failures(loading, faults, unfinished, files):
            yield from self._commit_if_full(commits)

        booked = {
            name for name in ledger.faulty if name in waiting and self._is_booked(name, files)
        }
        left_out = [name for name in found.due if name in waiting and name not in booked]
        is_midway = is_cut_short or self._is_part_of_a_job_left_out(left_out, {*ready, *unfinished})
        if is_midway:
            yield Progress(ledger.token, is_midway=True)
        commits.commit()
        held_up = {
            name: why
            for name in left_out
            if name not in self._backlog
            and (why := self._why_held_up(name, unfinished, loading.unfetched))
        }
        yield Progress(
            ledger.token,
            None if listing.errors or is_midway else waiting.caught_up_at(booked),
            figures=figures(ledger, len(left_out), found.passed_over),
            remarks=remarks(ledger, held_up),
            again_in=0 if is_cut_short else waiting.next_settles_in(),
            is_midway=is_midway,
        )

    def _load(
        self, opener: Opener, loading: Loading, commits: Commits, ready: list[str], seconds: float
    ) -> Generator[Progress, None, bool]:
        """Load the ready files for about so long, and return whether some are left over.

        New files go ahead of those that an earlier poll has left. The order of writes stays theirs.
        """
        ready = sorted(ready, key=self._backlog.__contains__)
        self._backlog, deadline = set(), time.monotonic() + seconds
        small_files = SmallFiles(opener, self._waiting, commits, self._workspace, self._clock)
        unloaded = len(self._waiting)
        for unit in small_files.load_among(Reruns(opener, ready).units()):
            yield from self._commit_if_full(commits)
            for _ in loading.load(unit) if unit else ():
                yield from self._commit_if_full(commits)
            # A poll that has loaded nothing goes on, or the next would stop at the same place.
            if time.monotonic() > deadline and len(self._waiting) < unloaded:
                tried = {*loading.unfetched, *(failure.file.name for failure in loading.failures)}
                self._backlog = {name for name in ready if name in self._waiting} - tried
                break
        return bool(self._backlog)

    def _book_failures(
        self,
        loading: Loading,
        faults: Faults,
        unfinished: dict[str, str],
        files: Mapping[str, ListedFile],
    ) -> Iterator[None]:
        """Book the files that are bad or have waited too long, with a yield after each."""
        held: dict[FaultKind, dict[str, str]] = {
            "unfinished": unfinished,
            "unfetched": loading.unfetched,
        }
        for kind, reasons in held.items():
            for name, reason in reasons.items():
                if self._waiting.waited(name) >= LONGEST_WAIT and not self._is_booked(name, files):
                    loading.give_up(name, kind, reason)
                    yield
        for failure in loading.failures:
            faults.book(failure)
            if failure.kind not in ("unfinished", "unfetched"):
                self._waiting.end(failure.file.name)
            yield
        faults.review()

    def _compare(
        self, listing: Listing, listed_at: float
    ) -> tuple[changes.Changes, dict[str, Sighting]]:
        """Note in the ledger what is new and what is gone. The second result has gone unread."""
        folder, files, ledger, now = self._folder, listing.files, self._ledger, self._now()
        found = changes.find_changes(
            folder, files, ledger, self._settings, self._streams, self._is_to_be_read_again
        )
        changes.require_volume(folder, files, ledger)
        if listing.errors:
            self._waiting.see(found.due, None, now)
            return found, {}
        vanished = changes.find_vanished(files, found.due, ledger)
        self._waiting.see(found.due, listed_at, now)
        changes.note_gone(files, ledger, now.wall)
        return found, vanished

    def _commit_if_full(self, commits: Commits) -> Iterator[Progress]:
        """Commit some of a poll's rows. First say so, since they may be those of just one group."""
        if commits.is_full:
            yield Progress(self._ledger.token, is_midway=commits.has_rows)
            commits.commit(more_follows=True)

    def _is_booked(self, name: str, files: Mapping[str, ListedFile]) -> bool:
        """Whether a file that is still tried counts as lost meanwhile."""
        entry = self._ledger[name]
        is_tried = entry.fault and entry.fault.kind in ("unfinished", "unfetched")
        return bool(is_tried) and entry.version == files[name].version

    def _is_part_of_a_job_left_out(self, left_out: list[str], tried: set[str]) -> bool:
        """Whether some parts of a job are loaded, and others that are there are not.

        Parts over one period are a job's. Those of a stream follow each other, and are whole.
        `tried` are the files that were ready, or whose job shows that it is unfinished.
        """
        companies = {names.company_of(name) for name in left_out} - {""}
        if not companies:
            return False
        since = self._clock() - LONGEST_WAIT - self._source.waits.part
        held_back = {
            names.company_of(name)
            for name in tried.intersection(left_out)
            if self._waiting.is_settled(name)
        }
        last_span: dict[str, Span] = {}
        for name, load in self._ledger.loads():
            if load.seen_at < since or not load.span or name in self._ledger.gone:
                continue
            if (company := names.company_of(name)) in companies:
                other = last_span.get(company)
                is_a_job = names.spark_job_of(name) or (other and other.overlaps(load.span))
                if is_a_job or company in held_back:
                    return True
                last_span[company] = load.span
        return False

    def _why_held_up(
        self, name: str, unfinished: Mapping[str, str], unfetched: Mapping[str, str]
    ) -> str | None:
        """Why a file waits, if that is worth a remark."""
        if name in unfetched:
            return unfetched[name].removeprefix(f"{self._folder.url_of(name)}: ")
        if not self._waiting.is_overdue(name):
            return None
        return unfinished.get(name, "it, or another part of its job, keeps changing")
