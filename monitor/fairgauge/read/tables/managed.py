"""Folders whose own log says which of their files count."""

import os
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import msgspec

from fairgauge.base.errors import InputError

_STREAM_LOG = "_spark_metadata"


class _Committed(msgspec.Struct):
    """One line of a stream's log: a file that it has committed."""

    path: str


def refuse_managed_table(folder: Path) -> None:
    """Refuse a Delta, Hudi or Iceberg table, which keeps the files of deleted rows."""
    is_iceberg = _is_folder(folder / "metadata") and any(folder.glob("metadata/*.metadata.json"))
    if is_iceberg or _is_folder(folder / "_delta_log") or _is_folder(folder / ".hoodie"):
        raise InputError(
            f"{folder}: is a Delta, Hudi or Iceberg table; export it as plain Parquet, or count "
            "it with `fairgauge spark`"
        )


def without_uncommitted(files: list[Path]) -> list[Path]:
    """The files, less those that failed tasks of a Spark stream have left among them."""

    @cache
    def committed_in(folder: Path) -> set[str] | None:
        if _is_folder(folder / _STREAM_LOG):
            return _committed_names(folder / _STREAM_LOG)
        return None if folder == folder.parent else committed_in(folder.parent)

    return [
        file
        for file in files
        if (names := committed_in(file.absolute().parent)) is None or file.name in names
    ]


def _committed_names(log: Path) -> set[str]:
    """The names in a stream's log, whose files have a version and then a line for each."""
    try:
        return {
            unquote(msgspec.json.decode(line, type=_Committed).path.rpartition("/")[2])
            for batch in log.glob("[0-9]*")
            for line in batch.read_bytes().splitlines()[1:]
        }
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{log}: the stream's log cannot be read: {error}") from None


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path's raises where a user may not look.
