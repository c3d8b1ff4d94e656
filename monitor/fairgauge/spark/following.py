"""Reads each source whole, or only what is new in it since the last run."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.spark.listing import File
from fairgauge.spark.sources import Table, open_source
from fairgauge.spark.topics import TOPIC, Topics

Progress = dict[str, dict[str, Any]]
"""By source: each file's size and time, or each partition's next offset."""


class Follower:
    def __init__(
        self, session: SparkSession, config: Config, done: Mapping[str, Any] | None
    ) -> None:
        """With `done`, only what has come since is read, and `progress` says how far."""
        self._session, self._is_whole = session, done is None
        self.progress: Progress = {source: dict(read) for source, read in (done or {}).items()}
        self.topics = Topics(session, config, self.progress)

    def read(self, source: str | None) -> DataFrame | None:
        if source is None:
            return None
        if source.startswith(TOPIC):
            if self._is_whole:
                raise InputError("Kafka forgets old messages, so reading it needs --state")
            return self.topics.read(source)
        found = open_source(self._session, source)
        if isinstance(found, Table):
            return found.frame
        if not found.files:
            raise InputError(f"{source}: holds no files")
        files = found.files if self._is_whole else self._new_files(source, found.files)
        return found.read(files) if files else found.read(found.files[:1]).limit(0)

    def _new_files(self, source: str, listed: list[File]) -> list[File]:
        seen = self.progress.setdefault(source, {})
        files = {file.path: f"{file.size} {file.modified}" for file in listed}
        for file in files.keys() & seen.keys():
            if files[file] != seen[file]:
                raise InputError(
                    f"{file}: has changed since it was counted; add new files with revisions "
                    "instead, or count everything afresh with a new --state"
                )
        new = [file for file in listed if file.path not in seen]
        seen |= files
        return new
