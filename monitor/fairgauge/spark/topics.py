"""Reads a Kafka topic from where the last run stopped."""

import json
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.service import Config

TOPIC = "kafka:"


class Topics:
    def __init__(self, session: SparkSession, config: Config, progress: dict[str, Any]) -> None:
        self._session, self._config, self.progress = session, config, progress
        self.unread = 0
        """How many messages Kafka deleted before they were read."""

    def read(self, source: str) -> DataFrame:
        kafka, topic = self._config.kafka, source.removeprefix(TOPIC)
        known = [each.name for each in kafka.topics] if kafka else []
        if kafka is None or topic not in known:
            raise InputError(f"{quote(topic)} is not in kafka.topics; {suggest(topic, known)}")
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
