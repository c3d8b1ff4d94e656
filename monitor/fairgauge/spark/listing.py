"""Lists files through Spark itself, so with its file systems and logins, and on Connect too."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as sql

FILE, BLOCK = "fairgauge file", "fairgauge block"
"""Columns: a row's `File.path`, and where in the file its task began to read."""
_GLOB = re.compile(r"[\\{}\[\]*?]")
_FILE_SYSTEM = re.compile(r"[A-Za-z][\w+.-]*:(//[^/]*)?(?=/)")


class File(NamedTuple):
    """A file as Spark lists it."""

    path: str
    """A URI, as in Spark's `_metadata.file_path`."""
    size: int
    modified: int
    """In microseconds since the epoch."""


def list_files(session: SparkSession, source: str) -> list[File] | None:
    """A source's files that are not hidden or empty; of a streaming sink, the committed ones.

    None if there is nothing at that path or pattern.
    """
    if (listing := _load(session, source)) is None:
        return None
    columns = "_metadata.file_path", "length", sql.unix_micros("modificationTime")
    return sorted(File(*row) for row in listing.where("length > 0").select(*columns).collect())


def exists(session: SparkSession, pattern: str) -> bool:
    return _load(session, pattern) is not None


def _load(session: SparkSession, pattern: str) -> DataFrame | None:
    try:
        listing = file_reader(session).format("binaryFile").load(pattern)
        listing.schema  # noqa: B018 - Connect looks for the files only now.
    except AnalysisException as error:
        if error.getCondition() == "PATH_NOT_FOUND":
            return None
        raise
    return listing


def file_reader(session: SparkSession) -> DataFrameReader:
    """A reader that skips no file, whatever the cluster says, and reads no folders as columns."""
    return session.read.options(
        recursiveFileLookup=True, ignoreCorruptFiles=False, ignoreMissingFiles=False
    )


def as_pattern(uri: str) -> str:
    """What Spark must be given to find only this file or folder."""
    return _GLOB.sub(r"\\\g<0>", unquote(uri))


def patterns_of(files: Sequence[File]) -> list[str]:
    return [as_pattern(file.path) for file in files]


def split_path(path: str) -> tuple[str, list[str]]:
    """The file system, such as `s3a://bucket`, and the names below it."""
    match = _FILE_SYSTEM.match(path)
    file_system = match[0] if match else ""
    return file_system, [name for name in path[len(file_system) :].split("/") if name]


def split_pattern(source: str) -> tuple[list[str], list[str]]:
    """The names in a source's path before its first wildcard, and those from there on."""
    names = split_path(source)[1]
    first = next((n for n, name in enumerate(names) if _GLOB.search(name)), len(names))
    return names[:first], names[first:]


def root_depth(source: str, file: File) -> int:
    """How many of the folders above one of a source's files are the source's own path."""
    names = [*map(unquote, split_path(file.path)[1])]
    if {".", ".."} & {*source.split("/")} and file.path.startswith("file:"):
        source = os.path.abspath(source)  # noqa: PTH100 - Spark does not resolve links.
    fixed, _ = split_pattern(source)
    ends = (n + len(fixed) for n in range(len(names)) if names[n : n + len(fixed)] == fixed)
    return min(next(ends, 0), len(names) - 1)


def path_below(depth: int, uri: str) -> list[str]:
    """The names in a file's path below its source's own."""
    return [*map(unquote, split_path(uri)[1][depth:])]
