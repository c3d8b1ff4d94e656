"""Loads many small new files with ids in one go, with the same result as one by one.

It takes only files of which every row is good. Any other is left to be loaded by itself.
"""

import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby, islice, pairwise
from pathlib import Path

import numpy as np

from fairgauge.base.errors import StoreError
from fairgauge.counts.events import Batch
from fairgauge.counts.file_plan import NewFile, OverlapError
from fairgauge.counts.file_rows import Span
from fairgauge.read.columns import NO_TIME
from fairgauge.read.object_stores import is_url
from fairgauge.sources.folders import names
from fairgauge.sources.folders.bundles import (
    LARGEST_MEMBER,
    Bundle,
    Member,
    member_of,
    write_joined,
)
from fairgauge.sources.folders.commits import Commits
from fairgauge.sources.folders.copies import ChangedError, Copy, FetchError, take_copy
from fairgauge.sources.folders.ledger import Entry, Load
from fairgauge.sources.folders.opening import Opener, Unit
from fairgauge.sources.folders.waiting import Waiting
from fairgauge.workspace.workspace import Workspace

_FEWEST_FILES, _MOST_FILES = 4, 200
_FETCHES_AT_ONCE = 8
"""From an object store, where a fetch is mostly waiting."""
_LONGEST_FETCHING = 20
"""Seconds. A poller that is silent for much longer is taken to hang."""
_EARLIEST_TIME = 10**15
"""In 2001, as microseconds. A date in digits that was taken for an epoch time lies before it."""


class SmallFiles:
    """The small files of one poll."""

    def __init__(
        self,
        opener: Opener,
        waiting: Waiting,
        commits: Commits,
        workspace: Workspace,
        clock: Callable[[], float],
    ) -> None:
        self._opener, self._ledger, self._settings = opener, opener.ledger, opener.settings
        self._waiting, self._commits = waiting, commits
        self._store, self._clock = workspace.store, clock
        self._is_worth_trying = not self._settings.source.subjects

    def load_among(self, units: Iterable[Unit | None]) -> Iterator[Unit | None]:
        """Load what it can of some units, and yield the others. None marks a step."""
        for is_small, run in groupby(units, self._is_small_and_new):
            if not is_small:
                yield from run
                continue
            while files := [unit.names[0] for unit in islice(run, _MOST_FILES) if unit]:
                if len(files) >= _FEWEST_FILES and self._is_worth_trying:
                    self._load(files)
                    self._is_worth_trying = any(name in self._ledger for name in files)
                    yield None
                yield from (Unit([name]) for name in files if name not in self._ledger)

    def _is_small_and_new(self, unit: Unit | None) -> bool:
        if unit is None or unit.replaces or (name := unit.names[0]) in self._ledger:
            return False
        is_small = self._opener.files[name].size <= LARGEST_MEMBER
        return is_small and self._waiting.is_settled(name) and names.kind_of(name) != "unsupported"

    def _load(self, files: Sequence[str]) -> None:
        if self._opener.earlier_ids:
            return
        by_layout = defaultdict[Hashable, list[Member]](list)
        with tempfile.TemporaryDirectory(prefix="fairgauge-") as scratch:
            for member in self._members(files, Path(scratch)):
                partitions = tuple(names.columns_in(member.copy.file.name).items())
                by_layout[member.copy.path.suffix, member.layout, partitions].append(member)
            for members in by_layout.values():
                self._load_members(members)

    def _members(self, files: Sequence[str], scratch: Path) -> Iterator[Member]:
        folder, deadline = self._opener.folder, time.monotonic() + _LONGEST_FETCHING

        def copy_of(number: int) -> Copy | None:
            if time.monotonic() > deadline:
                return None
            try:
                return take_copy(folder, self._opener.files[files[number]], scratch / f"{number}")
            except (ChangedError, FetchError):
                return None

        with ThreadPoolExecutor(_FETCHES_AT_ONCE, "fetcher") as threads:
            each = threads.map if is_url(self._settings.source.folder) else map
            copies = [*filter(None, each(copy_of, range(len(files))))]
        for copy in copies:
            if copy.content not in self._opener.gone_by_content and (member := member_of(copy)):
                yield member

    def _load_members(self, members: Sequence[Member]) -> None:
        if len(members) < _FEWEST_FILES:
            return
        origins = [self._opener.origin_of(member.copy.file.name) for member in members]
        first = self._opener.named(members[0].copy)
        try:
            bundle = Bundle(
                replace(first, local=write_joined(members)), members, origins, self._settings
            )
            if not bundle.has_ids:
                return
            described = bundle.describe(self._store.files.has_any_without_ids)
            is_plain = bundle.is_plain() and (described is None or _is_plain(described))
        except StoreError:
            raise
        except Exception:  # Some member's own load will meet it too, and give its name.
            is_plain = False
        if not is_plain:
            self._load_members(members[: len(members) // 2])
            self._load_members(members[len(members) // 2 :])
            return
        seen_at: dict[str, float] = {}
        for member, digest in zip(members, bundle.digests, strict=True):
            seen_at.setdefault(digest, self._waiting.seen_at(member.copy.file.name))
        sent = seen_at | self._store.files.first_loads(seen_at)
        batch = Batch()
        for piece in bundle.batches(self._clock, lambda digest: min(sent[digest], seen_at[digest])):
            batch.extend(piece)
        if faulty := {rejection.source for rejection in batch.rejections}:
            pairs = zip(members, bundle.sources, strict=True)
            self._load_members([member for member, source in pairs if source not in faulty])
        elif not (batch.losses or batch.subjects):
            self._enter(members, bundle, described, batch, seen_at)

    def _enter(
        self,
        members: Sequence[Member],
        bundle: Bundle,
        described: NewFile | None,
        batch: Batch,
        seen_at: dict[str, float],
    ) -> None:
        """Put each member on the store's record and in the ledger, and its rows in the commit."""
        files = [
            described and self._described(member, digest, described, slice(*rows))
            for member, digest, rows in zip(
                members, bundle.digests, pairwise(bundle.starts), strict=True
            )
        ]
        try:
            self._store.files.begin_loads(filter(None, files), seen_at, self._clock())
        except OverlapError:
            return
        self._commits.add(batch)
        models = {name for name, _ in batch.arrived if name}
        first_ids = _first_ids(batch)
        for member, file, digest, source in zip(
            members, files, bundle.digests, bundle.sources, strict=True
        ):
            copy, name = member.copy, member.copy.file.name
            load = Load(
                content=copy.content,
                size=copy.size,
                digest=digest,
                seen_at=self._waiting.seen_at(name),
                rows=member.rows,
                models=tuple(sorted(models.union(file.models if file else ()))),
                stamps="",
                has_ids=True,
                id_columns=file.id_columns if file else (),
                span=file.span if file else None,
                first_id=zlib.crc32(first_ids.get(source, "").encode()),
            )
            self._ledger.put(name, Entry(copy.file.version, self._settings.stamped(name, load)))
            self._waiting.end(name)

    def _described(
        self, member: Member, digest: str, whole: NewFile, rows: slice
    ) -> NewFile | None:
        """What `FolderFile.describe` would give for a member that has these rows of the whole."""
        times, name = whole.times[rows], member.copy.file.name
        if not len(stated := times[times != NO_TIME]):
            return None
        return NewFile(
            digest,
            names.printable(names.last_name(name)),
            whole.models,
            Span.of(stated),
            whole.id_columns,
            whole.prints,
            times,
            self._opener.provenance_of(name),
        )


def _is_plain(file: NewFile) -> bool:
    """Whether no file without ids was loaded over its period, and its times are believable."""
    return not len(file.prints) and bool(np.all(file.times[file.times != NO_TIME] > _EARLIEST_TIME))


def _first_ids(batch: Batch) -> dict[str, str]:
    """The id of each source's first event."""
    first_ids: dict[str, str] = {}
    for _, events in reversed(batch.events):
        sources, ids = events["source"].to_pylist(), events["id"].to_pylist()
        first_ids.update(zip(reversed(sources), reversed(ids), strict=True))
    return first_ids
