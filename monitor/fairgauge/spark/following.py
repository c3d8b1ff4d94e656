"""Reads each source whole, or only what is new in it since the last run."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.spark.sources import read_source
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
        frame = read_source(self._session, source)
        return frame if self._is_whole else self._new_files(source, frame)

    def _new_files(self, source: str, frame: DataFrame) -> DataFrame:
        stamp = sql.concat_ws(" ", "_metadata.file_size", "_metadata.file_modification_time")
        path, seen = sql.col("_metadata.file_path"), self.progress.setdefault(source, {})
        files = dict(map(tuple, frame.select(path, stamp).distinct().collect()))
        for file in files.keys() & seen.keys():
            if files[file] != seen[file]:
                raise InputError(
                    f"{file}: has changed since it was counted; add new files with revisions "
                    "instead, or count everything afresh with a new --state"
                )
        new = [*files.keys() - seen.keys()]
        seen |= files
        return frame.where(path.isin(new))
