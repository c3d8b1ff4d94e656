"""The default Kafka client, kafka-python, with the fixes that it needs."""

import logging
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka.admin import OffsetSpec
from kafka.cluster import ClusterMetadata
from kafka.consumer.fetcher import Fetcher
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecordBatch

import kafka
from fairgauge.kafka.consumer import REQUEST_SECONDS, Edge, Layout, Partition, Polled, Stamped, Why
from kafka import KafkaAdminClient, TopicPartition, errors

_REQUEST_MS = REQUEST_SECONDS * 1000
_TOPIC_FAULTS = {
    errors.UnknownTopicOrPartitionError: Why.MISSING,
    errors.TopicAuthorizationFailedError: Why.DENIED,
}


def settings_for(client: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The consumer's settings that another of kafka-python's clients takes."""
    return {name: value for name, value in settings.items() if name in client.DEFAULT_CONFIG}


@contextmanager
def explaining_failure() -> Iterator[None]:
    """A block that makes a client, and raises ConnectionError with the cause if that fails.

    kafka-python only logs the cause, such as a wrong password, and then says that time ran out.
    """
    logger, causes = logging.getLogger("kafka.net.manager"), set[str]()
    level_before, shown = logger.level, logger.getEffectiveLevel()

    def note(record: logging.LogRecord) -> bool:
        causes.update(str(arg) for arg in record.args or () if isinstance(arg, Exception))
        return record.levelno >= shown

    logger.setLevel(min(shown, logging.WARNING))
    logger.addFilter(note)
    try:
        yield
    except errors.KafkaError as error:
        # It drops a refusal that arrives together with the end of the connection.
        advice = "check the servers, and kafka.options if they need SASL or TLS"
        raise ConnectionError("; ".join([*sorted(causes or {str(error)}), advice])) from None
    finally:
        logger.removeFilter(note)
        logger.setLevel(level_before)


class _UnreadableError(Exception):
    """A partition's records cannot be read. The arguments are the partition and the reason."""


class _AnyText(bytearray):
    """Bytes whose slices decode even if they are not valid text."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _AnyText(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _RecordBatch(DefaultRecordBatch):  # type: ignore[misc]
    """A batch that can read past a header name that is not UTF-8, which brokers do store."""

    _buffer: bytearray

    def _read_msg(self) -> Any:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:
            self._buffer = _AnyText(self._buffer)
            return super()._read_msg()


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Works around two faults of kafka-python 3.0, which has no public way to do so."""

    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction can leave a control batch without its record, which the original cannot pass.
        return bool(batch.is_control_batch and any(record.abort for record in batch))

    def take(self, n: int | None = None) -> Any:
        # The original does not say which partition failed, so all of them would have to stop.
        try:
            return super().take(n)
        except Exception as error:
            self.drain()
            reason = f"a record batch cannot be read ({type(error).__name__})"
            raise _UnreadableError(self.topic_partition, reason) from None


_refresh_loop = ClusterMetadata._refresh_loop


async def _lasting_refresh_loop(cluster: Any) -> None:
    """Refresh the metadata for as long as the client lives.

    The original ends for good if a dying broker resets the connection that it asks on. The client
    would then never learn of another broker or leader.
    """
    while not cluster.closed:
        with suppress(OSError):
            await _refresh_loop(cluster)


# Every client has this loop, the producer of `fairgauge send` too.
ClusterMetadata._refresh_loop = _lasting_refresh_loop


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise ConnectionError(str(error)) from None


class KafkaPython(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """The `Consumer` that runs on kafka-python."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        # On the consumer's own connections, a question would wait behind a fetch.
        quick = {"request_timeout_ms": _REQUEST_MS, "reconnect_backoff_max_ms": 1000}
        with explaining_failure():
            self._admin = KafkaAdminClient(**settings_for(KafkaAdminClient, settings) | quick)
        self._consumer = consumer = kafka.KafkaConsumer(**settings)
        consumer._fetcher.PartitionRecords = _PartitionRecords
        memory_records.DefaultRecordBatch = _RecordBatch
        self._isolation = settings["isolation_level"]
        self.longest_poll_gap: float = consumer.config["max_poll_interval_ms"] / 1000

    def layouts(self, topics: list[str]) -> dict[str, Layout]:
        with _as_connection_error():
            return {topic["name"]: _layout(topic) for topic in self._admin.describe_topics(topics)}

    def offsets(self, partitions: list[Partition], edge: Edge) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if edge == "first" else OffsetSpec.LATEST
        isolation = self._isolation if edge == "committed" else "read_uncommitted"
        asked = {TopicPartition(*partition): spec for partition in partitions}
        with _as_connection_error():
            # With no time for retries: the reader asks again soon.
            answers = self._admin.list_partition_offsets(asked, isolation, timeout_ms=1)
        return {(p.topic, p.partition): at.offset for p, at in answers.items()}

    def first_stamped(self, partitions: list[Partition], stamp: int) -> dict[Partition, Stamped]:
        with _as_connection_error():
            answers = self._consumer.offsets_for_times(
                {TopicPartition(*p): stamp for p in partitions}
            )
        return {
            (p.topic, p.partition): Stamped(at.offset, at.timestamp)
            for p, at in answers.items()
            if at
        }

    def assign(self, partitions: list[Partition]) -> None:
        self._consumer.assign(assigned := [TopicPartition(*p) for p in partitions])
        self._hold(assigned)

    def subscribe(self, topics: list[str], on_rebalance: Callable[[bool], None]) -> None:
        self._on_rebalance = on_rebalance
        self._consumer.subscribe(topics, listener=self)

    def on_partitions_revoked(self, revoked: Any) -> None:
        # If a change of partitions began this join and it ends between two polls, kafka-python 3.0
        # forgets it and never joins again. It does not forget a join that was requested.
        self._consumer._coordinator.request_rejoin()
        self._on_rebalance(False)

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._hold(assigned)
        self._on_rebalance(True)

    def _hold(self, assigned: Any) -> None:
        """Keep newly assigned partitions paused until `read_from` says where to start."""
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self._consumer.pause(*assigned)

    def poll(self, seconds: float) -> Polled:
        messages, faults = {}, {}
        try:
            messages = self._consumer.poll(seconds * 1000)
        except errors.LogTruncationError as error:
            faults = dict.fromkeys(error.divergent_offsets, Why.OUT_OF_RANGE)
        except errors.OffsetOutOfRangeError as error:
            faults = dict.fromkeys(error.args[0], Why.OUT_OF_RANGE)
        except errors.TopicAuthorizationFailedError as error:
            faults = {p: Why.DENIED for p in self.assignment() if p[0] in error.args[0]}
        except _UnreadableError as error:
            faults = dict([error.args])
        # The public `position` may wait for a leader, and is slow with many partitions.
        states = self._consumer._subscription.assignment
        positions = {p: state.position.offset for p, state in states.items() if state.position}
        return Polled(messages, positions, faults)

    def assignment(self) -> list[Partition]:
        return list(self._consumer.assignment())

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)
            self._consumer.resume(TopicPartition(*partition))

    def pause(self, partitions: list[Partition]) -> None:
        self._consumer.pause(*(TopicPartition(*partition) for partition in partitions))

    def mirror(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.commit_async(
            {TopicPartition(*p): kafka.OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}
        )

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2_000)
        self._admin.close()


def _layout(topic: Mapping[str, Any]) -> Layout:
    if topic["error_code"]:
        error = errors.for_code(topic["error_code"])
        return Layout({}, fault=_TOPIC_FAULTS.get(error, error.__name__))
    leaders = {
        partition["partition_index"]: partition["leader_id"]
        if partition["leader_id"] >= 0
        else None
        for partition in topic["partitions"]
    }
    return Layout(leaders, uuid.UUID(topic["topic_id"]).int if topic.get("topic_id") else 0)
