"""Compares a listing with the ledger: which files need reading, and which are gone."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY
from fairgauge.read.object_stores import ListedFile
from fairgauge.read.tables.managed import ManagedTableError, managed_table_among
from fairgauge.read.tables.part_names import is_passed_over
from fairgauge.sources.folders import names
from fairgauge.sources.folders.jobs import StreamLogs
from fairgauge.sources.folders.ledger import Entry, Ledger, Sighting
from fairgauge.sources.folders.listing import Folder
from fairgauge.sources.folders.settings import Settings

GONE_FILES_KEPT_FOR = 35 * DAY
"""A file that comes back within this time is not read again, and a rerun is known as one."""


class Changes(NamedTuple):
    """How a listing differs from the ledger."""

    due: dict[str, ListedFile]
    """The files that are new, have changed, or are to be read again."""
    passed_over: int
    """The number of files that hold no data, without those that their writers have hidden."""


def find_changes(
    folder: Folder,
    files: Mapping[str, ListedFile],
    ledger: Ledger,
    settings: Settings,
    streams: StreamLogs,
    to_read_again: Callable[[str, Entry], bool],
) -> Changes:
    """Raises InputError if the listing shows a Delta, Hudi or Iceberg table."""
    due, unknown = {}, []
    for name, file in files.items():
        if name not in ledger:
            unknown.append(name)
            continue
        entry = ledger[name]
        is_due = entry.version != file.version or to_read_again(name, entry)
        if is_due and _holds_or_promises_rows(file, entry) and settings.wants(name):
            due[name] = file
    if (table := managed_table_among(unknown)) is not None:
        raise ManagedTableError(folder.url_of(table))
    visible = [name for name in unknown if not is_passed_over(name)]
    new = [
        name
        for name in visible
        if (files[name].size or names.promises_rows(name))
        and names.kind_of(name) != "nothing"
        and settings.wants(name)
    ]
    uncommitted = streams.uncommitted(new, files)
    due |= {name: files[name] for name in new if name not in uncommitted}
    return Changes(due, len(visible) - len(new) + len(uncommitted))


def _holds_or_promises_rows(file: ListedFile, entry: Entry) -> bool:
    """Whether a file in the ledger has bytes, or never had any. One that was emptied is gone."""
    return file.size > 0 or (entry.fault is not None and not entry.fault.size and not entry.load)


def require_volume(folder: Folder, files: Collection[str], ledger: Ledger) -> None:
    """Refuse the empty folder that is left where a volume was mounted."""
    volume = os.fsencode(folder.volume())
    if files:
        ledger.put_volume(volume)
    elif len(ledger) > len(ledger.gone) and len(volume) < len(ledger.volume):
        raise InputError(
            f"{folder.url_of('')}: is empty, and nothing is mounted at "
            f"{names.printable(os.fsdecode(ledger.volume))} any more"
        )


def note_gone(files: Mapping[str, ListedFile], ledger: Ledger, now: float) -> None:
    """Mark the entries whose files are gone, emptied or back, and drop those that went long ago."""
    for name in [*ledger]:
        is_there = name in files and (
            files[name].size > 0 or _holds_or_promises_rows(files[name], ledger[name])
        )
        if is_there == (name in ledger.gone):
            ledger.amend(name, gone_at=None if is_there else now)
    # The parts that a refused rerun would replace are needed until someone has answered.
    in_doubt = {names.folder_of(name) for name, f in ledger.faults() if f.kind == "doubtful"}
    for name in [*ledger.gone]:
        entry = ledger[name]
        if not entry.fault and in_doubt.intersection(names.folders_above(name)):
            continue
        assert entry.gone_at is not None
        has_vanished = entry.fault and entry.fault.kind == "vanished"
        is_of_no_use = not (entry.load or has_vanished or (entry.fault and entry.fault.losses))
        is_only_a_remark = has_vanished and entry.fault and not entry.fault.losses
        if is_of_no_use or now - entry.gone_at > (DAY if is_only_a_remark else GONE_FILES_KEPT_FOR):
            ledger.remove(name)


def find_vanished(
    files: Mapping[str, ListedFile], due: Mapping[str, ListedFile], ledger: Ledger
) -> dict[str, Sighting]:
    """The files of data that were waited for, and are neither there nor likely to be renamed."""
    missing = {
        name: sighting
        for name, sighting in ledger.sightings.items()
        if name not in files and name not in ledger and sighting.size
        if names.kind_of(name) == "data"
    }
    if not missing:
        return {}
    arrived = [
        file
        for name, file in due.items()
        if name not in ledger.sightings or ledger.sightings[name].version != file.version
    ]
    sizes, largest_of_series = Counter(file.size for file in arrived), Counter[str]()
    for file in arrived:
        series = names.pattern_of(file.name)
        largest_of_series[series] = max(largest_of_series[series], file.size)
    vanished = {}
    for name, sighting in missing.items():
        # A file that was finished and then renamed has grown. The next of its series is another.
        own_series = names.pattern_of(name)
        others = (size for other, size in largest_of_series.items() if other != own_series)
        if sizes[sighting.size]:
            sizes[sighting.size] -= 1
        elif not any(size > sighting.size for size in others):
            vanished[name] = sighting
    return vanished
