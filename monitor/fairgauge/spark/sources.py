"""What the command reads: files, tables and topics, whole or only what is new in them."""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.service import Config

Progress = dict[str, dict[str, Any]]
"""By source: each file's size and time, or each partition's next offset."""
TABLE, TOPIC = "table:", "kafka:"
_DELIMITERS = ",;\t|"


class Sources:
    def __init__(
        self, session: SparkSession, config: Config, done: Mapping[str, Any] | None
    ) -> None:
        """With `done`, only what has come since is read, and `progress` says how far."""
        self._session, self._config, self._is_whole = session, config, done is None
        self.progress: Progress = {source: dict(own) for source, own in (done or {}).items()}
        self.unread = 0
        """How many messages Kafka deleted before they were read."""

    def read(self, source: str | None) -> DataFrame | None:
        if source is None:
            return None
        if source.startswith(TOPIC):
            return self._topic(source)
        is_table = source.startswith(TABLE)
        frame = self._session.table(source.removeprefix(TABLE)) if is_table else self._files(source)
        return frame if self._is_whole else self._new_files(source, frame)

    def _files(self, path: str) -> DataFrame:
        read = self._session.read
        listed = (
            read.format("binaryFile").option("recursiveFileLookup", True).load(path).inputFiles()
        )
        if not listed:
            raise InputError(f"{path}: holds no files")
        ending = PurePosixPath(min(listed).lower().removesuffix(".gz")).suffix
        read = self._session.read
        if ending in (".json", ".jsonl", ".ndjson"):
            return read.option("primitivesAsString", True).json(path)
        if ending not in (".csv", ".tsv", ".txt"):
            return read.parquet(path)
        header = read.text(path).first()
        delimiter = max(_DELIMITERS, key=(header[0] if header else "").count)
        # Each file's header is checked, since Spark would otherwise match columns by their place.
        return self._session.read.csv(
            path, sep=delimiter, header=True, escape='"', enforceSchema=False
        )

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

    def _topic(self, source: str) -> DataFrame:
        kafka, topic = self._config.kafka, source.removeprefix(TOPIC)
        known = [each.name for each in kafka.topics] if kafka else []
        if kafka is None or topic not in known:
            raise InputError(f"{quote(topic)} is not in kafka.topics; {suggest(topic, known)}")
        if self._is_whole:
            raise InputError("Kafka forgets old messages, so reading it needs --state")
        prefix, settings = "spark.fairgauge.kafka.", self._session.sparkContext.getConf().getAll()
        options = {
            f"kafka.{k.removeprefix(prefix)}": v for k, v in settings if k.startswith(prefix)
        }
        options |= {
            "kafka.bootstrap.servers": ",".join(kafka.bootstrap_servers),
            "subscribe": topic,
        }
        options |= {"kafka.isolation.level": "read_committed", "includeHeaders": "true"}
        done, (first, ends) = self.progress.setdefault(source, {}), self._extent(topic, options)
        if any(ends.get(number, -1) < offset for number, offset in done.items()):
            raise InputError(f"topic {topic} was recreated or cut short; use a new --state")
        self.unread += sum(max(first[number] - offset, 0) for number, offset in done.items())
        starts = {number: max(done.get(number, 0), offset) for number, offset in first.items()}
        done |= ends
        # The ends are fixed, so that every pass over the frame reads the same messages.
        options |= {"startingOffsets": json.dumps({topic: starts})}
        options |= {"endingOffsets": json.dumps({topic: ends})}
        return self._session.read.format("kafka").options(**options).load()

    def _extent(self, topic: str, options: Mapping[str, str]) -> list[dict[str, int]]:
        """Each partition's first offset and its end, from the connector's own client."""
        context: Any = self._session.sparkContext
        java = context._jvm
        settings = java.java.util.HashMap()
        for key, value in options.items():
            if key.startswith("kafka."):
                settings.put(key.removeprefix("kafka."), value)
        try:
            raw = java.org.apache.kafka.common.serialization.ByteArrayDeserializer()
        except TypeError:
            raise InputError(
                "Spark lacks its Kafka connector; add spark-sql-kafka-0-10_2.13 with --packages"
            ) from None
        consumer = java.org.apache.kafka.clients.consumer.KafkaConsumer(settings, raw, raw)
        try:
            described = consumer.listTopics().get(topic)
            if not described:
                raise InputError(f"this user sees no topic {quote(topic)}")
            make = java.org.apache.kafka.common.TopicPartition
            partitions = [make(topic, each.partition()) for each in described]
            edges = consumer.beginningOffsets(partitions), consumer.endOffsets(partitions)
            return [{str(p.partition()): offsets[p] for p in partitions} for offsets in edges]
        finally:
            consumer.close()
