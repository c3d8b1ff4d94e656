"""Puts right a last line that was counted, and turns out to have been cut off.

A line without a line break has to count, since many files end so. Only the next copy shows whether
its writer had merely stalled.
"""

from collections.abc import Callable

import pyarrow.compute as pc

from fairgauge.counts.events import Batch, Events
from fairgauge.sources.folders.copies import Copy
from fairgauge.sources.folders.folder_file import FolderFile
from fairgauge.sources.folders.ledger import Load
from fairgauge.workspace.authorship import new_repair
from fairgauge.workspace.workspace import Workspace

_REASON = "the file's last line was cut off when it was first read"


class CutLines:
    """The repairs of one source's cut lines. Each goes on the record, and may be made twice."""

    def __init__(self, workspace: Workspace, source: str, clock: Callable[[], float]) -> None:
        self._store, self._models = workspace.store, workspace.config.models
        self._author, self._clock = f"source {source}", clock

    def mend(self, earlier: Load | None, copy: Copy, file: FolderFile) -> None:
        """Undo what a cut line of the earlier copy did. Call it before the new copy is loaded."""
        if earlier is None or not earlier.open_line:
            return
        if not (
            copy.goes_on_after(earlier.size) and copy.starts_with(earlier.size, earlier.content)
        ):
            return
        if earlier.has_ids:
            self._read_again(earlier.open_line, file)
        else:
            self._take_out(earlier, file)

    def _take_out(self, earlier: Load, file: FolderFile) -> None:
        """A row without an id is known by what it holds, so the whole one is another row."""
        repair = new_repair("replace", self._author, _REASON, file.file.name)
        wanted = {f"{earlier.digest}:{earlier.rows}": None}
        for model in self._models.keys() & earlier.models:
            self._store.taking_out.take(model, wanted, repair, self._clock())
        self._store.files.forget_last_row(earlier.digest, earlier.rows)

    def _read_again(self, line: int, file: FolderFile) -> None:
        """The first decision under an id stands, but gives way to a replay of its own record."""
        sent, whole = self._clock(), Batch()
        for batch in file.batches(self._clock, lambda _: sent):
            for model, events in batch.events:
                row = events.filter(pc.equal(events["position"], line))
                if len(row) and self._store.taking_out.stored(model, {row["id"][0].as_py(): None}):
                    whole.events.append(Events(model, row))
        if whole.events:
            repair = new_repair("replay", self._author, _REASON, file.file.name)
            self._store.intake.commit(whole, self._clock(), repair)
