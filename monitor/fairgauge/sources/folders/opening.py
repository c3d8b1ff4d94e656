"""Fetches a source's files and opens them, alone or as the parts of a job that was run again."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.counts.file_plan import IdColumns, Provenance
from fairgauge.read.object_stores import ListedFile, path_below
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.copies import Copy, take_copy
from fairgauge.sources.folders.folder_file import FolderFile
from fairgauge.sources.folders.ledger import Ledger
from fairgauge.sources.folders.listing import Folder
from fairgauge.sources.folders.settings import Settings
from fairgauge.workspace.changed_ids import earlier_ids
from fairgauge.workspace.workspace import Workspace


class Unit(NamedTuple):
    """The files that are loaded as one table. Nearly always it is one."""

    names: Sequence[str]
    replaces: Sequence[str] = ()
    """For a job that was run again: the parts that it wrote before. They may have these names."""


class Opener:
    """Opens the files of one listing."""

    def __init__(
        self,
        folder: Folder,
        files: Mapping[str, ListedFile],
        settings: Settings,
        ledger: Ledger,
        workspace: Workspace,
    ) -> None:
        self.folder, self.files, self.settings, self.ledger = folder, files, settings, ledger
        self._workspace = workspace

    @cached_property
    def earlier_ids(self) -> dict[IdColumns, float]:
        return earlier_ids(self._workspace)

    @cached_property
    def gone_by_content(self) -> dict[str, list[str]]:
        """The names of the files that are gone, by the hash of their last bytes."""
        by_content: dict[str, list[str]] = {}
        for name in sorted(self.ledger.gone):
            entry = self.ledger[name]
            if last_copy := entry.fault or entry.load:
                by_content.setdefault(last_copy.content, []).append(name)
        return by_content

    @contextmanager
    def copies(
        self, chosen: Sequence[str], may_grow: Callable[[str], bool] = lambda name: False
    ) -> Iterator[list[Copy]]:
        """Copies of some files, which last as long as the block. It raises as `take_copy` does."""
        with tempfile.TemporaryDirectory(prefix="fairgauge-") as scratch:
            # The parts of a table need their folders, whose names may be columns.
            paths = [path_below(Path(scratch), name) for name in chosen]
            yield [
                take_copy(self.folder, self.files[name], path, may_grow(name))
                for name, path in zip(
                    chosen, paths if len(paths) > 1 else [Path(scratch, "copy")], strict=True
                )
            ]

    def named(self, copy: Copy) -> NamedFile:
        name = copy.file.name
        return NamedFile(copy.path, names.printable(name), self.origin_of(name))

    def origin_of(self, name: str) -> str:
        """What the store calls a file or folder of the source."""
        return names.printable(f"{self.settings.source.origin}/{name}")

    def provenance_of(self, name: str) -> Provenance:
        """That of a file which takes the place of no other."""
        job = names.job_of(name)
        return Provenance(self.origin_of(names.folder_of(name)), job and self.origin_of(job))

    def open(self, copies: Sequence[Copy], replaces: Sequence[str] = ()) -> FolderFile:
        """Read some copies through as one table. Raises InputError if they cannot be loaded."""
        first = copies[0].file.name
        if names.kind_of(first) == "unsupported":
            raise InputError(
                f"{names.printable(first)}: files that end in {names.ending(first)} are not read; "
                "write CSV or JSON Lines, plain or gzipped, or Parquet"
            )
        entries = [self.ledger[name] for name in (*(c.file.name for c in copies), *replaces)]
        loads = [entry.load for entry in entries if entry.load]
        earlier = frozenset(load.digest for load in loads)
        provenance = self.provenance_of(first)._replace(earlier=earlier)
        if replaces:
            provenance = provenance._replace(job="", is_rerun=True)
        read_with = {load.id_columns for load in loads if load.id_columns}
        read_with -= {model.fields.id for model in self.settings.models.values()}
        old_ids = self.earlier_ids
        if len(copies) > 1:
            root = copies[0].path.parents[len([*filter(None, first.split("/"))]) - 1]
            table = NamedFile(root, self.settings.source.name, self.settings.source.origin)
            name = names.last_name(names.folder_of(first)) or self.settings.source.name
            return FolderFile(table, name, self.settings, provenance, old_ids, read_with)
        own = self.ledger[first].load
        digest = own.digest if own and own.content == copies[0].content and not replaces else ""
        name = names.last_name(first)
        return FolderFile(
            self.named(copies[0]), name, self.settings, provenance, old_ids, read_with, digest
        )
