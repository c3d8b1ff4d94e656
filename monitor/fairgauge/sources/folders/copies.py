"""A private copy of one file, which cannot change between the passes that read it."""

import gzip
import hashlib
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_EVENT_BYTES
from fairgauge.read.object_stores import ListedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.listing import Folder

_BLOCK = 2**20
_LINE_BREAKS = b"\n", b"\r"


class ChangedError(Exception):
    """A file changed while it was copied."""


class FetchError(InputError):
    """A file could not be copied. That says nothing of what it holds."""


@dataclass
class Copy:
    """A file's bytes on this machine."""

    file: ListedFile
    path: Path
    content: str
    """A hash of the bytes, which is also the digest that `ingest` gives such a file."""
    size: int

    def starts_with(self, size: int, content: str) -> bool:
        """Whether its first so many bytes have this hash."""
        return size <= self.size and _hash_of(self.path, size) == content

    @property
    def has_open_line(self) -> bool:
        """Whether it is text whose last line has no line break. A cut in other files shows."""
        is_text = self.path.suffix in names.TEXT_ENDINGS
        # The zeros are the rest of a character in UTF-16.
        return is_text and not self._bytes_at(self.size - 4, 4).rstrip(b"\0").endswith(_LINE_BREAKS)

    def goes_on_after(self, size: int) -> bool:
        """Whether the line that held the last of so many bytes has more."""
        following = self._bytes_at(size, 4).lstrip(b"\0")
        return bool(following) and not following.startswith(_LINE_BREAKS)

    def drop_open_line(self, encoding: str) -> None:
        """Cut it back to its last line break, if it has one."""
        start = max(self.size - 4 * MAX_EVENT_BYTES, 0)
        if (last_break := self._bytes_at(start, self.size).rfind(b"\n")) < 0:
            return
        end, width = start + last_break + 1, len("aa".encode(encoding)) - len("a".encode(encoding))
        self.size = end + -end % width
        os.truncate(self.path, self.size)
        self.content = _hash_of(self.path, self.size)

    def _bytes_at(self, start: int, length: int) -> bytes:
        with self.path.open("rb") as data:
            data.seek(max(start, 0))
            return data.read(length)


def take_copy(folder: Folder, file: ListedFile, path: Path, may_grow: bool = False) -> Copy:
    """Copy a file to `path`, with an ending added that gives its format.

    Raises ChangedError unless it is still the version that was listed, or `may_grow` and has only
    grown while it was copied.
    """
    try:
        folder.fetch(file.name, path)
        has_changed = folder.look_at(file.name).version != file.version
        if has_changed and not may_grow:
            raise ChangedError
        size = path.stat().st_size
        content = _hash_of(path, size)
        if has_changed:
            folder.fetch(file.name, path)
            if _hash_of(path, size) != content:
                raise ChangedError
            os.truncate(path, size)
        path = path.rename(f"{path}{_ending_for(file.name, path)}")
    except InputError as error:
        raise FetchError(str(error)) from None
    except OSError as error:
        raise FetchError(
            f"{folder.url_of(file.name)}: cannot be copied: {error.strerror}"
        ) from None
    return Copy(file, path, content, size)


def _hash_of(path: Path, size: int) -> str:
    so_far = hashlib.sha256()
    with path.open("rb") as data:
        for start in range(0, size, _BLOCK):
            so_far.update(data.read(min(_BLOCK, size - start)))
    return so_far.hexdigest()[:20]


def _ending_for(name: str, path: Path) -> str:
    """A file's own ending, or else that of its first bytes: Hive and Firehose write none."""
    with path.open("rb") as data:
        start = data.read(64)
    gzipped = ".gz" if start.startswith(b"\x1f\x8b") else ""
    if (ending := names.ending(name)) in names.DATA_ENDINGS:
        return ending + gzipped
    if gzipped:
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
            start = unpacked.read(64)
    if start.startswith(b"PAR1"):
        return ".parquet"
    return (".jsonl" if start.lstrip().startswith(b"{") else ".csv") + gzipped
