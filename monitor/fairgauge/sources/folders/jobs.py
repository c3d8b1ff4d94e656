"""Tells from a folder's markers and logs whether the job that writes a file has finished."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY
from fairgauge.read.object_stores import ListedFile
from fairgauge.read.tables.managed import committed_by
from fairgauge.read.tables.part_names import is_in_stream_log, is_passed_over
from fairgauge.sources.folders import names
from fairgauge.sources.folders.listing import Folder

_SUCCESS = "_SUCCESS"
_EMPTY = "it is empty. If there were no rows, write just its header, or put _ before its name"
_WORK_FOLDER = re.compile(r"(?:^|/)(_temporary|\.spark-staging[^/]*|\.hive-staging[^/]*)/")


class Jobs:
    """The signs of unfinished jobs in one listing. `marker` is the source's key."""

    def __init__(self, files: Mapping[str, ListedFile], marker: str) -> None:
        self._files, self._marker = files, marker

    def why_unfinished(self, name: str) -> str | None:
        """What shows that a file's job has yet to finish, if anything does."""
        if not self._files[name].size:
            return _EMPTY
        if self._marker not in ("auto", "none"):
            if self._markers_above(name, self._marker):
                return None
            return f"its folder has no {self._marker}"
        if not names.job_of(name):
            return None
        if (promised := names.parts_promised(name)) > (found := self._parts[names.job_of(name)]):
            return f"only {found:,} of its job's {promised:,} parts are there"
        if self._marker == "none":
            return None
        markers, written = self._markers_above(name, _SUCCESS), self._files[name].modified
        for folder in names.folders_above(name):
            if work := self._work_folders.get(folder):
                is_of_earlier_job = any(written <= marker.modified for marker in markers)
                if not is_of_earlier_job and written > work.modified - DAY:
                    return f"its job's folder {work.name} is still there"
        if not markers and self._success_is_usual:
            return f"its folder has no {_SUCCESS}, as most others have"
        return None

    def has_ended(self, name: str) -> bool:
        """Whether something shows that a file's job will write no more parts."""
        if promised := names.parts_promised(name):
            return promised <= self._parts[names.job_of(name)]
        if self._marker == "none":
            return False
        markers = self._markers_above(name, _SUCCESS if self._marker == "auto" else self._marker)
        # One that was there before the file is an earlier job's, or was copied ahead of the parts.
        return any(marker.placed >= self._files[name].placed for marker in markers)

    def _markers_above(self, name: str, marker: str) -> list[ListedFile]:
        paths = (f"{folder}/{marker}".lstrip("/") for folder in names.folders_above(name))
        return [self._files[path] for path in paths if path in self._files]

    @cached_property
    def _parts(self) -> Counter[str]:
        """The number of files of each job whose names say how many there will be."""
        numbered = (name for name in self._files if "of" in name and names.parts_promised(name))
        return Counter(names.job_of(name) for name in numbered if names.kind_of(name) == "data")

    @cached_property
    def _work_folders(self) -> dict[str, ListedFile]:
        """The folders in which running jobs keep their files, by the folder that they write to."""
        folders: dict[str, ListedFile] = {}
        for name, file in self._files.items():
            if found := _WORK_FOLDER.search(name):
                folders.setdefault(name[: found.start()], file._replace(name=name[: found.end(1)]))
        return folders

    @cached_property
    def _success_is_usual(self) -> bool:
        if not any(name.endswith(_SUCCESS) for name in self._files):
            return False
        examples = {names.folder_of(name): name for name in self._files if not is_passed_over(name)}
        is_marked = [
            bool(self._markers_above(name, _SUCCESS))
            for name in examples.values()
            if names.job_of(name)
        ]
        return any(is_marked) and 2 * sum(is_marked) >= len(is_marked)


class StreamLogs:
    """The files that Spark streams have committed. Each file of a log is fetched once."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._read: dict[ListedFile, set[str]] = {}

    def uncommitted(self, candidates: list[str], files: Mapping[str, ListedFile]) -> set[str]:
        """Those of some files that are in a stream's folder and not in its log."""
        if not candidates:
            return set()
        logs: dict[str, list[ListedFile]] = {}
        for file in filter(lambda file: is_in_stream_log(file.name), files.values()):
            batches = logs.setdefault(names.folder_of(names.folder_of(file.name)), [])
            batches.append(file)
        needed = {stream: _from_last_compaction(batches) for stream, batches in logs.items()}
        self._read = {
            batch: self._read[batch] if batch in self._read else self._names_in(batch)
            for batches in needed.values()
            for batch in batches
        }
        return {
            name
            for name in candidates
            for stream in needed.keys() & names.folders_above(name)
            if not any(names.last_name(name) in self._read[batch] for batch in needed[stream])
        }

    def _names_in(self, batch: ListedFile) -> set[str]:
        with tempfile.TemporaryDirectory(prefix="fairgauge-") as scratch:
            self._folder.fetch(batch.name, copy := Path(scratch, "log"))
            try:
                return committed_by(copy.read_bytes())
            except msgspec.DecodeError as error:
                log = self._folder.url_of(batch.name)
                raise InputError(f"{log}: the stream's log cannot be read: {error}") from None


def _from_last_compaction(batches: list[ListedFile]) -> list[ListedFile]:
    """The files of a log that are needed. One that ends in `.compact` holds all before it."""
    by_number = {
        int(number): batch
        for batch in batches
        if (number := names.last_name(batch.name).removesuffix(".compact")).isdecimal()
    }
    compacted = [number for number, batch in by_number.items() if batch.name.endswith(".compact")]
    return [batch for number, batch in by_number.items() if number >= max(compacted, default=0)]
