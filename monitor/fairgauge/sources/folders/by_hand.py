"""Opens a source's file for `ingest --source`, just as its poller would."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.sources import FolderSource
from fairgauge.sources.folders import changes
from fairgauge.sources.folders.copies import ChangedError, Copy
from fairgauge.sources.folders.folder_file import FolderFile
from fairgauge.sources.folders.ledger import Ledger
from fairgauge.sources.folders.listing import open_folder
from fairgauge.sources.folders.opening import Opener, Unit
from fairgauge.sources.folders.reruns import Reruns
from fairgauge.sources.folders.settings import Settings, in_words_of_a_source
from fairgauge.workspace.workspace import Workspace


@contextmanager
def file_of_source(workspace: Workspace, source_name: str, name: str) -> Iterator[FolderFile]:
    """One file, by its path below the folder. A rerun job's part brings the others along.

    The ledger is only read. The poller sees for itself that the file has been loaded.
    """
    sources = {
        each.key: each for each in workspace.config.sources if isinstance(each, FolderSource)
    }
    if (source := sources.get(source_name.casefold())) is None:
        raise InputError(
            f"no folder source is named {quote(source_name)}; {suggest(source_name, sources)}"
        )
    folder = open_folder(source, workspace.path.parent)
    files, errors = folder.listing()
    if errors:
        raise errors[0]
    if name not in files:
        raise InputError(
            f"{folder.url_of(name)}: there is no such file; give its path below the folder"
        )
    ledger = Ledger(workspace.store.source_marks, source.key)
    changes.note_gone(files, ledger, time.time())
    opener = Opener(folder, files, Settings(source, workspace.config.models), ledger, workspace)
    units = filter(None, Reruns(opener, [name]).units())
    unit = next(unit for unit in units if name in unit.names)
    try:
        with opener.copies(unit.names) as copies:
            yield _opened(opener, copies, unit)
    except ChangedError:
        raise InputError(f"{folder.url_of(name)}: changed while it was read; try again") from None


def _opened(opener: Opener, copies: list[Copy], unit: Unit) -> FolderFile:
    try:
        return opener.open(copies, unit.replaces)
    except InputError as error:
        raise InputError(in_words_of_a_source(str(error))) from None
