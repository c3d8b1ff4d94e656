"""The files of a state, on any file system that Hadoop reaches.

`events/NAME` is a generation: Parquet files that are written once. `runs/N` holds the record, which
names the generations in use. Each change of the state takes effect when its record appears, under
the next number. What no record names is deleted then, so a kill at any point loses nothing.
"""

import re
import uuid
from contextlib import closing
from typing import Any
from urllib.parse import quote as quote_url
from urllib.parse import unquote

import msgspec
from pyspark.sql import SparkSession

from fairgauge.base.errors import InputError
from fairgauge.spark.listing import as_pattern
from fairgauge.spark.state_record import FORMAT, StateRecord, format_of, read_record

_GENERATION = re.compile("kept-[0-9a-f]{32}")
_NUMBER = re.compile("[1-9][0-9]*")
_RECORD, _UNFINISHED = "record.json", "_record.json"


class StateFolder:
    """The folder of a state, reached through Hadoop's file system in the driver's Java."""

    def __init__(self, session: SparkSession, folder: str) -> None:
        context: Any = session.sparkContext
        self.name, self._java_path = folder, context._jvm.org.apache.hadoop.fs.Path
        self._files = self._java_path(folder).getFileSystem(context._jsc.hadoopConfiguration())
        self._root = self._files.makeQualified(self._java_path(folder)).toString()
        self._number = 0

    def path_of(self, generation: str) -> str:
        return f"{self._root}/events/{generation}"

    def holds(self, uri: str) -> bool:
        """Whether a file is one of the state's."""
        return unquote(uri).startswith((f"{self._root}/events/", f"{self._root}/runs/"))

    def pattern_of(self, generation: str) -> str:
        """A generation's path for reading, which Spark takes for a pattern."""
        return as_pattern(quote_url(self.path_of(generation)))

    def new_generation(self) -> str:
        return f"kept-{uuid.uuid4().hex}"

    def read(self, bucket: int) -> StateRecord | None:
        """The latest record, or None if the state is new."""
        self._number, record_file = self._latest()
        if record_file is None:
            # A first run that was killed while it wrote its first record has left `runs/1`.
            if self._list("events") or self._list("runs").keys() - {"1"}:
                raise InputError(
                    f"{self.name}: has a folder `events` or `runs`, but no record of a run; "
                    "give --state an empty folder"
                )
            return None
        with closing(self._files.open(self._path(record_file))) as stream:
            text = bytes(stream.readAllBytes())
        try:
            if format_of(text) <= FORMAT:
                return read_record(text, bucket)
        except (msgspec.MsgspecError, ValueError):
            raise InputError(
                f"{self.name}/{record_file}: is damaged, or not the record of a state"
            ) from None
        raise InputError(f"{self.name}: written by a newer fairgauge")

    def commit(self, record: StateRecord) -> None:
        """Write the record, and then delete the earlier ones and the generations out of use."""
        unused = [
            f"events/{name}"
            for name in self._list("events").keys() - record.generations_in_use
            if _GENERATION.fullmatch(name)
            or (_NUMBER.fullmatch(name) and int(name) <= record.numbered)
        ]
        if self._latest()[0] != self._number:
            raise InputError(f"{self.name}: another run is using this state; run one at a time")
        self._number += 1
        folder = f"runs/{self._number}"
        self._write(f"{folder}/{_UNFINISHED}", msgspec.json.encode(record))
        self._rename(f"{folder}/{_UNFINISHED}", f"{folder}/{_RECORD}")
        # Without this, the release that wrote format 1 would take the state for empty.
        self._write(f"{folder}/_SUCCESS", b"")
        earlier = [f"runs/{number}" for number in self._numbers() if number < self._number]
        for name in unused + earlier:
            self._delete(name)

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in self._list("runs") if _NUMBER.fullmatch(name))

    def _latest(self) -> tuple[int, str | None]:
        """The number and the file of the latest record. Spark wrote those of format 1."""
        for number in reversed(self._numbers()):
            for name, size in sorted(self._list(f"runs/{number}").items(), reverse=True):
                if size and not name.startswith(("_", ".")):
                    return number, f"runs/{number}/{name}"
        return 0, None

    def _path(self, name: str) -> Any:
        return self._java_path(f"{self._root}/{name}")

    def _list(self, name: str) -> dict[str, int]:
        """The names in a folder, with their sizes."""
        if not self._files.exists(path := self._path(name)):
            return {}
        return {
            status.getPath().getName(): status.getLen() for status in self._files.listStatus(path)
        }

    def _write(self, name: str, content: bytes) -> None:
        with closing(self._files.create(self._path(name), True)) as stream:
            stream.write(bytearray(content))

    def _rename(self, name: str, new_name: str) -> None:
        if not self._files.rename(self._path(name), self._path(new_name)):
            raise InputError(f"{self.name}/{new_name}: cannot be written")

    def _delete(self, name: str) -> None:
        if not self._files.delete(path := self._path(name), True) and self._files.exists(path):
            raise InputError(f"{self.name}/{name}: cannot be deleted")
