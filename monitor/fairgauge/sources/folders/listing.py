"""Lists and fetches the files of a source's folder, on this machine or in an object store."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from fairgauge.base.errors import InputError, NotFoundError
from fairgauge.config.sources import FolderSource
from fairgauge.read.object_stores import ListedFile, ObjectFolder, is_url
from fairgauge.read.tables.managed import refuse_managed_table
from fairgauge.read.tables.part_names import STREAM_LOG, is_hidden_folder, is_passed_over
from fairgauge.sources.folders import names

_PARQUET_MARK = b"PAR1"


class Listing(NamedTuple):
    """What a folder holds."""

    files: dict[str, ListedFile]
    """By name. A hidden folder on this machine is not entered, and has a name that ends in `/`."""
    errors: list[InputError]
    """Why some folders in it could not be listed."""


class Folder(Protocol):
    """A source's folder. Each method raises InputError if it cannot do its work just now."""

    def listing(self) -> Listing: ...

    def look_at(self, name: str) -> ListedFile:
        """One file as it is now. Like `fetch`, it raises NotFoundError if there is none."""

    def fetch(self, name: str, target: Path) -> None: ...

    def is_whole(self, file: ListedFile) -> bool:
        """Whether its writer is sure to have finished it. It never raises."""

    def url_of(self, name: str) -> str:
        """What messages call a file, or with "" the folder."""

    def refuse_inside_managed_table(self) -> None: ...

    def volume(self) -> str:
        """The mount point that it is under, if it is on this machine."""


def open_folder(source: FolderSource, beside: Path) -> Folder:
    """A source's folder. A relative path starts at `beside`. This touches neither disk nor net."""
    if is_url(source.folder):
        folder = _StoreFolder(source.folder, source.options)
        folder.require_library()
        return folder
    if source.options:
        raise InputError("options: these are for an object store, and this folder is a path")
    return _LocalFolder(beside / source.folder)


class _StoreFolder(ObjectFolder):
    """A prefix in an object store."""

    def listing(self) -> Listing:
        files = {file.name: file for file in self.files()}
        if "" in files:
            raise InputError(
                f"{self.url}: is an object; name its folder, and the object in `files`"
            )
        return Listing(files, [])

    def is_whole(self, file: ListedFile) -> bool:
        return True

    def volume(self) -> str:
        return ""


class _LocalFolder:
    """A folder on this machine, or on a volume that is mounted here."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def listing(self) -> Listing:
        listing = Listing({}, [])
        with self._errors_in_words(""):
            self._add_files(listing, "", [self._path.resolve(strict=True)])
        return listing

    def _add_files(self, listing: Listing, prefix: str, entered: list[Path]) -> None:
        """Add all below a prefix. `entered` are the real folders that the listing covers."""
        with os.scandir(self._path / prefix) as found:
            entries = list(found)
        for entry in entries:
            name = prefix + entry.name
            if entry.name == "lost+found" or (entry.is_symlink() and _is_among(entry, entered)):
                continue
            try:
                status = entry.stat()
            except OSError:
                if os.path.lexists(entry.path):  # Fetching it will say what is wrong.
                    listing.files[name] = ListedFile(name, 1, "unreadable", 0, time.time())
                continue
            if stat.S_ISREG(status.st_mode):
                listing.files[name] = _listed(name, status)
            elif not stat.S_ISDIR(status.st_mode):
                continue
            elif is_hidden_folder(entry.name) and entry.name != STREAM_LOG:
                listing.files[f"{name}/"] = _listed(f"{name}/", status)
            else:
                if entry.is_symlink():
                    entered.append(Path(entry.path).resolve())
                self._add_inner_files(listing, name, entered)

    def _add_inner_files(self, listing: Listing, name: str, entered: list[Path]) -> None:
        try:
            with self._errors_in_words(name):
                self._add_files(listing, f"{name}/", entered)
        except NotFoundError:
            pass  # It was removed a moment ago.
        except InputError as error:
            listing.errors.append(error)

    def look_at(self, name: str) -> ListedFile:
        with self._errors_in_words(name):
            return _listed(name, (self._path / name).stat())

    def fetch(self, name: str, target: Path) -> None:
        with self._errors_in_words(name):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._path / name, target)

    def is_whole(self, file: ListedFile) -> bool:
        """Only Parquet shows that, by the footer that is written last."""
        if names.ending(file.name) not in names.PARQUET_ENDINGS or file.size <= len(_PARQUET_MARK):
            return False
        try:
            with (self._path / file.name).open("rb") as data:
                data.seek(file.size - len(_PARQUET_MARK))
                return data.read(len(_PARQUET_MARK) + 1) == _PARQUET_MARK
        except OSError:
            return False

    def url_of(self, name: str) -> str:
        return str(self._path / name)

    def refuse_inside_managed_table(self) -> None:
        for parent in self._path.absolute().parents:
            refuse_managed_table(parent)

    def volume(self) -> str:
        path = self._path.resolve()
        return str(next(folder for folder in (path, *path.parents) if os.path.ismount(folder)))

    @contextmanager
    def _errors_in_words(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if name:
                raise NotFoundError(f"{self.url_of(name)}: there is no such file") from None
            raise InputError(f"{self._path}: there is no such folder; is it mounted?") from None
        except OSError as error:
            raise InputError(f"{self.url_of(name)}: cannot be read: {error.strerror}") from None


def _is_among(link: os.DirEntry[str], entered: list[Path]) -> bool:
    """Whether a link leads to what is listed anyway under its own name, or round in a circle."""
    target = Path(os.path.realpath(link.path))
    return any(
        folder.is_relative_to(target)
        or (target.is_relative_to(folder) and not is_passed_over(str(target.relative_to(folder))))
        for folder in entered
    )


def _listed(name: str, status: os.stat_result) -> ListedFile:
    # A writer can put back the time of modification, but not that of the last change.
    version = f"{status.st_size:x} {status.st_mtime_ns:x} {status.st_ctime_ns:x}"
    return ListedFile(name, status.st_size, version, status.st_mtime, status.st_ctime)
