"""Reads a Kafka topic from where the last run stopped.

Spark's connector reads the messages. Where to start and to end is settled here first, with the
connector's own client, since the connector does not notice a topic that was replaced.
"""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import stamp_seconds
from fairgauge.config.service import Config
from fairgauge.counts.events import Checkpoint
from fairgauge.kafka.consumer import Extent
from fairgauge.kafka.cursor import Cursor, SeenEnds, Step
from fairgauge.read.events.topics import Message

TOPIC = "kafka:"
_SETTINGS = "spark.fairgauge.kafka."
_TRANSACTION_SECONDS = 5.0
"""How long a run waits for the transactions that were open when it started."""
_LONGEST_SILENCE_SECONDS = 60.0
_LAST_OFFSETS = 8
"""So many are read to mark a partition's end: the very last may be transactions' markers."""
_MOST_PROBES = 100


class Probe(NamedTuple):
    """The end of each partition at some time, open transactions included."""

    at: float
    ends: dict[int, int]


class TopicProgress(msgspec.Struct, frozen=True):
    """How far a topic has been read. A state's record stores it under these names."""

    checkpoints: dict[int, Checkpoint] = {}
    probes: list[Probe] = []
    """The probes whose ends have not been reached yet, oldest first."""
    reached: float | None = None
    """Everything that the topic held at this time has been read."""


class ReadingGap(NamedTuple):
    """A place where reading could not go on from a checkpoint."""

    reason: str
    unread: int
    """How many offsets are known to be lost."""
    time: float
    """The time of the oldest message that is left."""


class NewMessages(NamedTuple):
    """A topic's messages since the last run, and the progress once they are read."""

    frame: DataFrame
    progress: TopicProgress
    gaps: list[ReadingGap]


def new_messages(
    session: SparkSession, config: Config, source: str, before: TopicProgress | None, now: float
) -> NewMessages:
    topic, before = source.removeprefix(TOPIC), before or TopicProgress()
    options = _options(session, config, topic)
    starts, checkpoints, gaps = {}, {}, []
    probes = before.probes
    with closing(_JavaKafkaClient(session, topic, options)) as client:
        at_start = client.extents()
        for number, extent in _after_transactions(client, at_start).items():
            # A partition that was added holds only new events, so none of them may be skipped.
            stored = before.checkpoints.get(number) or Checkpoint(
                0 if before.checkpoints else extent.first
            )
            step = next(client.follow(number, stored, extent))
            starts[number] = step.broken.offset if step.broken else stored.offset
            checkpoints[number] = _end_of(client, number, step.after, extent)
            if step.broken:
                gaps.append(_gap(f"{source}[{number}]", step, now))
                if step.broken.recreated:
                    probes = []

    reached, waiting = before.reached, list[Probe]()
    for probe in [*probes, Probe(now, {n: extent.end for n, extent in at_start.items()})]:
        if all(checkpoints.get(n, Checkpoint(0)).offset >= end for n, end in probe.ends.items()):
            reached, waiting = probe.at, []
        else:
            waiting.append(probe)
    # The ends are fixed, so that every pass over the frame reads the same messages.
    ends = {number: checkpoint.offset for number, checkpoint in checkpoints.items()}
    frame = session.read.format("kafka").load(
        **{f"kafka.{key}": value for key, value in options.items()},
        assign=json.dumps({topic: [*starts]}),
        startingOffsets=json.dumps({topic: starts}),
        endingOffsets=json.dumps({topic: ends}),
        includeHeaders="true",
    )
    return NewMessages(frame, TopicProgress(checkpoints, waiting[-_MOST_PROBES:], reached), gaps)


def _options(session: SparkSession, config: Config, topic: str) -> dict[str, str]:
    """The settings of Java's client."""
    topics = [listed.name for listed in config.kafka.topics] if config.kafka else []
    if config.kafka is None or topic not in topics:
        raise InputError(f"{quote(topic)} is not in kafka.topics; {suggest(topic, topics)}")
    settings = session.sparkContext.getConf().getAll()
    return {
        **{key.removeprefix(_SETTINGS): v for key, v in settings if key.startswith(_SETTINGS)},
        "bootstrap.servers": ",".join(config.kafka.bootstrap_servers),
        "isolation.level": "read_committed",
    }


def _after_transactions(
    client: "_JavaKafkaClient", at_start: dict[int, Extent]
) -> dict[int, Extent]:
    """The extents after a short wait. On a busy topic some transaction is nearly always open."""
    extents, deadline = at_start, time.monotonic() + _TRANSACTION_SECONDS
    while time.monotonic() < deadline and any(
        extents[number].committed < extent.end for number, extent in at_start.items()
    ):
        time.sleep(0.2)
        extents = client.extents()
    return extents


def _end_of(
    client: "_JavaKafkaClient", number: int, read: Checkpoint, extent: Extent
) -> Checkpoint:
    """A checkpoint at or past the committed end, with the mark of the last record before it."""
    if read.offset >= extent.committed:
        return read
    near_end = extent.committed - _LAST_OFFSETS
    steps = client.follow(number, read if read.offset >= near_end else Checkpoint(near_end), extent)
    return next(step.after for step in steps if step.after.offset >= extent.committed)


def _gap(source: str, step: Step, now: float) -> ReadingGap:
    assert step.broken
    stamp = stamp_seconds(step.messages[0].timestamp) if step.messages else None
    reason = f"{source}: {step.broken.reason}; reading from offset {step.broken.offset}"
    return ReadingGap(reason, step.broken.lost, min(stamp or now, now))


@dataclass
class _JavaMessage:
    """What a cursor reads of a message."""

    offset: int
    timestamp: int
    value: bytes | None
    leader_epoch: int | None
    headers: Any = ()


class _JavaKafkaClient:
    """Java's Kafka client, for one topic."""

    def __init__(self, session: SparkSession, topic: str, options: Mapping[str, str]) -> None:
        context: Any = session.sparkContext
        self._java, self._kafka = context._jvm.java, context._jvm.org.apache.kafka
        self._topic = topic
        try:
            raw = self._kafka.common.serialization.ByteArrayDeserializer()
        except TypeError:
            raise InputError(
                "Spark lacks its Kafka connector; add spark-sql-kafka-0-10_2.13 with --packages"
            ) from None
        with closing(self._kafka.clients.admin.AdminClient.create(self._map(options))) as admin:
            if not admin.listTopics().names().get().contains(topic):
                raise InputError(f"this user sees no topic {quote(topic)}")
            described = admin.describeTopics([topic]).allTopicNames().get()[topic]
        halves = (
            described.topicId().getMostSignificantBits(),
            described.topicId().getLeastSignificantBits(),
        )
        self._topic_id = (halves[0] % 2**64) << 64 | halves[1] % 2**64
        self._partitions = {
            partition.partition(): self._kafka.common.TopicPartition(topic, partition.partition())
            for partition in described.partitions()
        }
        # Each record costs several calls into Java, so few are asked for.
        settings = {**options, "max.poll.records": "16", "auto.offset.reset": "none"}
        settings |= {"fetch.max.wait.ms": "10", "allow.auto.create.topics": "false"}
        make = self._kafka.clients.consumer.KafkaConsumer
        self._committed = make(self._map(settings), raw, raw)
        self._all = make(self._map(settings | {"isolation.level": "read_uncommitted"}), raw, raw)

    def _map(self, settings: Mapping[str, str]) -> Any:
        return self._java.util.HashMap(dict(settings))

    def extents(self) -> dict[int, Extent]:
        partitions = [*self._partitions.values()]
        edges = (
            self._committed.beginningOffsets(partitions),
            self._committed.endOffsets(partitions),
            self._all.endOffsets(partitions),
        )
        return {
            number: Extent(*(offsets[partition] for offsets in edges))
            for number, partition in self._partitions.items()
        }

    def follow(self, number: int, start: Checkpoint, extent: Extent) -> Iterator[Step]:
        """Read on from a checkpoint. The first step says whether that is still in the log."""
        consumer, partition = self._committed, self._partitions[number]
        cursor = Cursor(start, self._topic_id, extent, SeenEnds())
        consumer.assign([partition])
        deadline = time.monotonic() + _LONGEST_SILENCE_SECONDS
        while time.monotonic() < deadline:
            if cursor.seek is not None:
                consumer.seek(partition, cursor.seek)
                cursor.seek = None
            records = consumer.poll(self._java.time.Duration.ofMillis(50)).records(partition)
            messages: list[Message] = [
                _JavaMessage(record.offset(), record.timestamp(), record.value(), _epoch_of(record))
                for record in records
            ]
            if step := cursor.advance(messages, consumer.position(partition)):
                yield step
        raise InputError(f"{TOPIC}{self._topic}[{number}]: its broker does not answer")

    def close(self) -> None:
        self._committed.close()
        self._all.close()


def _epoch_of(record: Any) -> int | None:
    epoch: int | None = record.leaderEpoch().orElse(None)
    return epoch
