"""A source's file, or all the new parts of a job that was run again, opened as events."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from fairgauge.counts.file_plan import IdColumns, NewFile, Provenance
from fairgauge.read.columns import read_ids
from fairgauge.read.events.files import EventFile
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.table import folder_columns
from fairgauge.read.tables.text import CsvFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.settings import Settings


class FolderFile(EventFile):
    """An `EventFile` that knows its place in a source's folder."""

    def __init__(
        self,
        file: NamedFile,
        name: str,
        settings: Settings,
        provenance: Provenance,
        old_ids: Iterable[IdColumns],
        read_with: Collection[IdColumns],
        digest: str = "",
    ) -> None:
        """`name` is its last name. `digest` is the one that these very bytes had, if known.

        `read_with` are the ids that the source gave its earlier copies, if those were others.
        """
        source, old_ids = settings.source, [*old_ids, *read_with]
        super().__init__(
            file, settings.models, source.model, None, settings.options, source.subjects, old_ids
        )
        self.read_with, self._name, self._provenance = read_with, names.printable(name), provenance
        self._partitions = folder_columns(file.folders)
        if digest:
            self.table.digest = digest
        elif provenance.job and not self.has_ids:
            # Two small parts can be equal byte for byte, and still hold different people.
            named = f"{self.table.digest} {self._name}".encode()
            self.table.digest = hashlib.sha256(named).hexdigest()[: len(self.table.digest)]

    def describe(self, had_no_ids: Callable[[NewFile], bool]) -> NewFile | None:
        def placed(file: NewFile) -> NewFile:
            return replace(file, name=self._name, provenance=self._provenance)

        file = super().describe(lambda file: had_no_ids(placed(file)))
        return file and placed(file)

    def ends_in_short_id(self) -> bool:
        """Whether its very last value is an id, and shorter than another or than the next one due.

        A cut id is someone else's, and what is written to their row cannot be taken back.
        """
        if not self.table.is_a(CsvFile):
            return False
        own_columns = [name for name in self.table.columns if name not in self._partitions]
        fields = [model.fields for model in self._every_model.values()]
        for path in {path for each in fields for path in (*each.id, each.subject)}:
            if loose(path) == loose(own_columns[-1]):
                longest, before, last = 0, "", ""
                for raw in self.table.batches():
                    ids = [id_ or "" for id_ in read_ids("id", raw[path])[0].to_pylist()]
                    longest, (before, last) = max(longest, *map(len, ids)), [last, *ids][-2:]
                if (next_due := _next_id(before)).startswith(last):
                    longest = max(longest, len(next_due))
                return 0 < len(last) < longest
        return False


def _next_id(id_: str) -> str:
    """The id that a counter would give after this one.

    >>> _next_id("d999"), _next_id("ann")
    ('d1000', 'ann')
    """
    return re.sub(r"[0-9]+$", lambda number: str(int(number[0]) + 1), id_)
