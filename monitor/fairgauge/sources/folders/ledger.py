"""A folder source's record of its files, kept in the source's marks."""

from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote, unquote

import msgspec

from fairgauge.counts.events import MarksMove
from fairgauge.counts.file_plan import IdColumns
from fairgauge.counts.file_rows import Span
from fairgauge.store.source_marks import SourceMarks, new_move

_FILE, _SIGHTING, _ROW_LOSSES, _VOLUME = "file/", "seen/", "lost/", "volume"

FaultKind = Literal["bad", "doubtful", "unfinished", "unfetched", "vanished", "stray", "by_hand"]
"""`doubtful` rows may be people who are stored already. A `stray` holds no events, and a file that
is `by_hand` was loaded by `ingest`: neither is a loss."""
LossKey = tuple[str | None, str, str]
"""A loss's model, id and part."""


class Load(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The last copy of a file that was loaded."""

    content: str
    """A hash of its bytes."""
    size: int
    digest: str
    """What the store's record of files calls it."""
    seen_at: float
    """When this copy was first listed."""
    rows: int
    models: tuple[str, ...]
    """The models that its rows were for, whether or not they are configured."""
    stamps: str
    """The settings that it was read with: see `Settings.stamps`."""
    has_ids: bool
    id_columns: IdColumns
    span: Span | None
    """None if it has no decisions."""
    first_id: int
    """A checksum of its first row's id."""
    has_losses: bool = False
    open_line: int = 0
    """The number of its last line, if that has no line break and so may be cut off."""
    is_unsettled: bool = False
    """Whether it was still being written, and its last line was left for later."""
    is_together: bool = False
    """Whether it was loaded as one table with other parts, which have the same `digest`."""
    is_succeeded: bool = False
    """Whether it is gone, and the parts of a later run of its job have taken its place."""
    sum_of_rows: int = 0
    """If it has no ids: a hash of its rows in any order."""


class Fault(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Why a file's present copy is not loaded, and what was booked as lost for it."""

    kind: FaultKind
    reason: str
    content: str
    """This and the next two are as in `Load`. It is empty if the file could not be fetched."""
    size: int
    seen_at: float
    settings: str
    """The digest of the settings that it was tried with."""
    span: Span | None = None
    losses: tuple[LossKey, ...] = ()
    rows: int = 0
    is_estimate: bool = False
    store_checksum: int = 0
    """What the store had of it. Once that changes, someone has loaded it by hand."""


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What is known of one name in the folder."""

    version: str
    load: Load | None = None
    fault: Fault | None = None
    gone_at: float | None = None
    """When it was first missing from the listing."""


class Sighting(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A file that is new or has changed, and is waited for."""

    version: str
    seen_at: float
    """When this version was first listed. Files that were found together differ by their turn."""
    waiting_since: float
    """When the first version that is not loaded was."""
    size: int


_encode = msgspec.msgpack.encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode


def _mark_name(prefix: str, name: str) -> str:
    return prefix + quote(name, safe="/= ", errors="surrogateescape")


def _file_name(prefix: str, mark_name: str) -> str:
    return unquote(mark_name.removeprefix(prefix), errors="surrogateescape")


class Ledger:
    """The entries of one source, with the changes that are yet to commit.

    It is right only while the store has its `token`. Entries stay encoded, to keep them small.
    """

    def __init__(self, marks: SourceMarks, source: str) -> None:
        self._marks, self._source = marks, source
        self._changes: dict[str, bytes | None] = {}
        # A change between these reads gives a new token, and the first one is then refused.
        self.token, stored = marks.read(source, _FILE)
        self._entries: dict[str, bytes] = {}
        self.faulty: set[str] = set()
        self.gone: set[str] = set()
        """This and `faulty` are the names of the entries that have `gone_at`, or a fault."""
        while stored:
            mark_name, mark = stored.popitem()
            self._keep(_file_name(_FILE, mark_name), _decode_entry(mark), mark)
        self.sightings = {
            _file_name(_SIGHTING, mark_name): msgspec.msgpack.decode(mark, type=Sighting)
            for mark_name, mark in marks.read(source, _SIGHTING)[1].items()
        }
        self.volume = marks.read(source, _VOLUME)[1].get(_VOLUME, b"")
        """The mount point that the folder was under when it last held files."""

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Entry:
        """A name's entry. That of an unknown name has no version."""
        mark = self._entries.get(name)
        return Entry("") if mark is None else _decode_entry(mark)

    def loads(self) -> Iterator[tuple[str, Load]]:
        for name, mark in self._entries.items():
            if load := _decode_entry(mark).load:
                yield name, load

    def faults(self) -> list[tuple[str, Fault]]:
        return [(name, fault) for name in sorted(self.faulty) if (fault := self[name].fault)]

    def put(self, name: str, entry: Entry) -> None:
        if (mark := _encode(entry)) != self._entries.get(name):
            self._changes[_mark_name(_FILE, name)] = mark
            self._keep(name, entry, mark)

    def amend(self, name: str, **changes: object) -> None:
        self.put(name, msgspec.structs.replace(self[name], **changes))

    def _keep(self, name: str, entry: Entry, mark: bytes) -> None:
        self._entries[name] = mark
        for names, belongs in ((self.faulty, entry.fault), (self.gone, entry.gone_at is not None)):
            if belongs:
                names.add(name)
            else:
                names.discard(name)

    def remove(self, name: str) -> None:
        self.put_row_losses(name, [])
        del self._entries[name]
        self.faulty.discard(name)
        self.gone.discard(name)
        self._changes[_mark_name(_FILE, name)] = None

    def rename(self, old: str, new: str) -> None:
        self.put(new, self[old])
        self.put_row_losses(new, self.row_losses(old))
        self.remove(old)

    def row_losses(self, name: str) -> list[LossKey]:
        """The losses of a file's rows that have no id but their line. They stay in the store."""
        if (load := self[name].load) is None or not load.has_losses:
            return []
        mark_name = _mark_name(_ROW_LOSSES, name)
        marks = (
            self._changes
            if mark_name in self._changes
            else self._marks.read(self._source, mark_name)[1]
        )
        mark = marks.get(mark_name)
        return msgspec.msgpack.decode(mark, type=list[LossKey]) if mark else []

    def put_row_losses(self, name: str, losses: list[LossKey]) -> None:
        """Call it before the entry is changed."""
        if losses or self.row_losses(name):
            self._changes[_mark_name(_ROW_LOSSES, name)] = _encode(losses) if losses else None

    def put_sighting(self, name: str, sighting: Sighting) -> None:
        self.sightings[name] = sighting
        self._changes[_mark_name(_SIGHTING, name)] = _encode(sighting)

    def remove_sighting(self, name: str) -> None:
        if self.sightings.pop(name, None):
            self._changes[_mark_name(_SIGHTING, name)] = None

    def put_volume(self, volume: bytes) -> None:
        if volume != self.volume:
            self.volume = self._changes[_VOLUME] = volume

    @property
    def changes(self) -> int:
        """How many marks are yet to commit."""
        return len(self._changes)

    def move(self) -> MarksMove:
        """The changes, to go into a batch. Call `moved` once that has committed."""
        return new_move(self._source, self.token, self._changes)

    def moved(self, move: MarksMove) -> None:
        self.token, self._changes = move.after, {}
