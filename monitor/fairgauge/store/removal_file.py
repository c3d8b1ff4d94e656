"""The record of erasures and retractions as a file, which outlives a restore of the store.

A SQLite store keeps one beside itself, and any store can export one. Each line holds one entry.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal

import msgspec

from fairgauge.base.errors import InputError, StoreError
from fairgauge.store.backends.database import Connection
from fairgauge.store.removals import KeyKind, Removal, all_removals, stored_secrets

SUFFIX = ".removals"
_KEYS_A_LINE = 100_000
_MARK_LENGTH = 32


class ErasedKeys(msgspec.Struct, frozen=True):
    """The keys of some erased ids or subjects, each with its time in microseconds."""

    model: str
    kind: KeyKind
    times: dict[int, int]


class RetractedKeys(msgspec.Struct, frozen=True):
    """The keys of some of the ids that one retraction took out."""

    model: str
    retraction: str
    keys: list[int]


class RemovalEntry(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Part of the record. Entries add up, and one that is applied again changes nothing."""

    removals: list[Removal] = []
    erased: list[ErasedKeys] = []
    retracted: list[RetractedKeys] = []
    files: dict[str, float] = {}
    """When files were first loaded, by their digests: that tells an old file from a new one."""


class _Line(msgspec.Struct, frozen=True):
    """One line of the file."""

    format: Literal[1]
    secrets: list[str]
    entry: RemovalEntry
    mark: str
    """A random text. The store holds that of the last line, and the file's end shows it."""


def first_loads(connection: Connection) -> dict[str, float]:
    """The first loads of files that the retraction before the latest has not put on the record."""
    query = "SELECT at FROM retractions ORDER BY at DESC LIMIT 1 OFFSET 1"
    (since,) = connection.execute(query).fetchone() or (0,)
    query = "SELECT digest, first_loaded_at FROM files WHERE first_loaded_at >= ?"
    return dict(connection.execute(query, (since / 1e6,)).fetchall())


def _whole_record(connection: Connection) -> Iterator[RemovalEntry]:
    """The store's record as entries.

    The first entry has all but the retracted ids, so no shorter file lacks an erasure.
    """
    query = "SELECT model, kind, key, at FROM erased_keys ORDER BY model, kind, key"
    erased = [
        ErasedKeys(model, kind, {key: at for _, _, key, at in rows})
        for (model, kind), rows in groupby(connection.stream(query), itemgetter(0, 1))
    ]
    query = "SELECT digest, first_loaded_at FROM files WHERE first_loaded_at * 1000000 <= "
    files = connection.execute(f"{query} (SELECT max(at) FROM retractions)").fetchall()
    yield RemovalEntry(all_removals(connection), erased, files=dict(files))
    query = "SELECT model, retraction, key FROM retracted_ids ORDER BY model, retraction"
    by_line = (
        (index // _KEYS_A_LINE, model, name, key)
        for index, (model, name, key) in enumerate(connection.stream(query))
    )
    for (_, model, name), keys in groupby(by_line, itemgetter(0, 1, 2)):
        yield RemovalEntry(retracted=[RetractedKeys(model, name, [key for *_, key in keys])])


def _write(path: Path, mode: Literal["wb", "ab"], lines: Iterable[_Line]) -> None:
    with path.open(mode) as file:
        for line in lines:
            file.write(msgspec.json.encode(line) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def export_record(connection: Connection, path: Path, mark: str = "") -> None:
    """Replace a file with the whole record, or leave it as it is."""
    stored, draft = stored_secrets(connection), path.with_name(f"{path.name}.part")
    try:
        _write(draft, "wb", (_Line(1, stored, entry, mark) for entry in _whole_record(connection)))
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def read_record(path: Path, may_be_torn: bool = False) -> Iterator[tuple[list[str], RemovalEntry]]:
    """Each entry, with the secrets of its keys. A crash leaves a last line that `may_be_torn`."""
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    line = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=_Line)
                    if any(len(bytes.fromhex(secret)) != 16 for secret in line.secrets):
                        raise ValueError
                except (msgspec.DecodeError, ValueError):
                    if not text.strip() or (may_be_torn and not text.endswith(b"\n")):
                        continue
                    raise InputError(
                        f"{path}: line {number} is damaged, or this is no record of erasures and "
                        "retractions; `fairgauge store export-removals` writes one"
                    ) from None
                yield line.secrets, line.entry
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


class RemovalFile:
    """The record beside a SQLite store. For any other store it has no path, and does nothing."""

    def __init__(self, location: Path | str) -> None:
        self.path = Path(f"{location}{SUFFIX}") if isinstance(location, Path) else None

    def is_in_step(self, connection: Connection) -> bool:
        """Whether the file ends with the last line that this store wrote."""
        if self.path is None:
            return True
        if not self.path.exists():
            return connection.execute("SELECT 1 FROM removals LIMIT 1").fetchone() is None
        row = connection.execute("SELECT mark FROM removal_file").fetchone()
        try:
            with self.path.open("rb") as file:
                file.seek(max(self.path.stat().st_size - 2 * _MARK_LENGTH, 0))
                return row is not None and file.read().endswith(f'"{row[0]}"}}\n'.encode())
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None

    def append(self, connection: Connection, entry: RemovalEntry) -> None:
        """Add a line, last in a transaction. If that fails to commit, the next start applies it."""
        if self.path is None:
            return
        if not self.path.exists():
            self.rewrite(connection)
            return
        # A line that the store lacks must not be hidden behind this one.
        mark = _new_mark(connection) if self.is_in_step(connection) else ""
        try:
            _cut_torn_line(self.path)
            _write(self.path, "ab", [_Line(1, stored_secrets(connection), entry, mark)])
        except OSError as error:
            raise StoreError(f"{self.path}: cannot be written: {error.strerror}") from None

    def rewrite(self, connection: Connection) -> None:
        if self.path is not None:
            export_record(connection, self.path, _new_mark(connection))


def _new_mark(connection: Connection) -> str:
    connection.execute("DELETE FROM removal_file")
    mark = secrets.token_hex(_MARK_LENGTH // 2)
    connection.execute("INSERT INTO removal_file VALUES (?)", (mark,))
    return mark


def _cut_torn_line(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() != b"\n":
            file.truncate(path.read_bytes().rfind(b"\n") + 1)
