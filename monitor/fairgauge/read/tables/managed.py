"""Folders whose own log says which of their files count."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.read.tables.part_names import STREAM_LOG

MANAGED_LOGS = "_delta_log", ".hoodie"
_IN_MANAGED_LOG = re.compile(r"(?:^|/)(?:_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json$)")


class _Committed(msgspec.Struct):
    """One line of a stream's log: a file that it has committed."""

    path: str


class ManagedTableError(InputError):
    """A folder is a Delta, Hudi or Iceberg table, which keeps the files of deleted rows."""

    def __init__(self, folder: Path | str) -> None:
        super().__init__(
            f"{folder}: is a Delta, Hudi or Iceberg table; export it as plain Parquet, or count "
            "it with `fairgauge spark`"
        )


def refuse_managed_table(folder: Path) -> None:
    """Refuse a folder that is a Delta, Hudi or Iceberg table."""
    is_iceberg = _is_folder(folder / "metadata") and any(folder.glob("metadata/*.metadata.json"))
    if is_iceberg or any(_is_folder(folder / log) for log in MANAGED_LOGS):
        raise ManagedTableError(folder)


def managed_table_among(names: Iterable[str]) -> str | None:
    """The folder of the first such table that some files' paths show. The top folder is ""."""
    for name in names:
        if found := _IN_MANAGED_LOG.search(name):
            return name[: found.start()]
    return None


def without_uncommitted(files: list[Path]) -> list[Path]:
    """The files, less those that failed tasks of a Spark stream have left among them."""

    @cache
    def committed_in(folder: Path) -> set[str] | None:
        if _is_folder(folder / STREAM_LOG):
            return _committed_names(folder / STREAM_LOG)
        return None if folder == folder.parent else committed_in(folder.parent)

    return [
        file
        for file in files
        if (names := committed_in(file.absolute().parent)) is None or file.name in names
    ]


def _committed_names(log: Path) -> set[str]:
    try:
        return {name for batch in log.glob("[0-9]*") for name in committed_by(batch.read_bytes())}
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{log}: the stream's log cannot be read: {error}") from None


def committed_by(batch: bytes) -> set[str]:
    """The names in one file of a stream's log, which has a version and then a line for each."""
    return {
        unquote(msgspec.json.decode(line, type=_Committed).path.rpartition("/")[2])
        for line in batch.splitlines()[1:]
    }


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path's raises where a user may not look.
