"""One topic's messages as events."""

import logging
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.base.times import stamp_seconds
from fairgauge.config.model import Model, with_fields
from fairgauge.config.service import Kafka, Topic
from fairgauge.counts.events import Batch
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RECORDS_AT_ONCE, RecordReader
from fairgauge.read.formats.decoding import decode, decode_all
from fairgauge.read.formats.kserve import is_kserve, kserve_records
from fairgauge.read.formats.registry import RegistryDecoder, RegistryUnavailableError, strip_framing
from fairgauge.read.raw import RawBatch

log = logging.getLogger(__name__)


class Message(Protocol):
    """A Kafka message, as any of the clients gives it."""

    offset: int
    timestamp: int
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    leader_epoch: int | None
    """It rises with each new leader of the partition. None or negative if the broker has none."""


class TopicReader:
    """Reads one topic's messages, with the topic's `fields` over those of its models."""

    def __init__(
        self, topic: Topic, models: Mapping[str, Model], registry: RegistryDecoder | None
    ) -> None:
        self._topic, self._registry = topic, registry if topic.format == "avro" else None
        self._models = with_fields(models, topic.fields)
        self._records = RecordReader(self._models)

    def read(self, messages: Sequence[Message], source: str, now: float) -> Batch:
        """The events in some messages. It raises nothing but RegistryUnavailableError."""
        batch, origin = Batch(), Origin([source], now, tuple(self._topic.model or ()))
        failures: list[Exception] = []
        for first in range(0, len(messages), RECORDS_AT_ONCE):
            piece = messages[first : first + RECORDS_AT_ONCE]
            batch.extend(self._read_apart(piece, origin, failures))
        if failures:
            details = {"source": source, "messages": len(failures)}
            log.error(
                "rejected messages after an unexpected error", exc_info=failures[0], extra=details
            )
        return batch

    def _read_apart(
        self, messages: Sequence[Message], origin: Origin, failures: list[Exception]
    ) -> Batch:
        """After an unexpected error, read each half alone, until it costs only its own message.

        Kafka would deliver that message again and again, and nothing after it would be counted.
        """
        try:
            return self._read(*self._decode(messages), origin)
        except RegistryUnavailableError:
            raise
        except Exception as error:
            if len(messages) == 1:
                failures.append(error)
                reason = f"reading it raised {type(error).__name__}; the service's log has details"
                return self._read(messages, [InputError(reason)], origin)
        batch = self._read_apart(messages[: len(messages) // 2], origin, failures)
        batch.extend(self._read_apart(messages[len(messages) // 2 :], origin, failures))
        return batch

    def _decode(self, messages: Sequence[Message]) -> tuple[Sequence[Message], list[Any]]:
        """The records, and the message that each came in. One of KServe's can hold many."""
        if not self._registry and not any(map(attrgetter("headers"), messages)):
            return messages, decode_all([message.value for message in messages], _decode_json)
        pairs = [(message, record) for message in messages for record in self._unwrap(message)]
        return [message for message, _ in pairs], [record for _, record in pairs]

    def _unwrap(self, message: Message) -> list[Any]:
        if self._registry:
            return [self._registry.decode(message.value, message.headers, self._topic.name)]
        headers = {
            name.lower().replace("_", "-", 1): (value or b"").decode(errors="replace")
            for name, value in message.headers
        }
        if is_kserve(headers):
            return kserve_records(headers, message.value, self._models)
        return [_decode_json(message.value)]

    def _read(self, messages: Sequence[Message], records: list[Any], origin: Origin) -> Batch:
        raw = RawBatch.from_records(records, [m.offset for m in messages], self._records.paths)
        stamps = [message.timestamp for message in messages]
        sent_at = {stamp: _sent_at(stamp, origin.now) for stamp in set(stamps)}
        times = np.array([*map(sent_at.__getitem__, stamps)], float)
        return self._records.read(Arrivals(raw, np.zeros(len(raw), np.int64), times), origin)


def _sent_at(stamp: int | None, now: float) -> float:
    """The time a message was sent. A producer may write any stamp, so an absurd one means now."""
    seconds = stamp_seconds(stamp or 0)
    return now if seconds is None or seconds > now + MAX_SECONDS_AHEAD else seconds


def _decode_json(value: bytes | None) -> Any:
    return decode(strip_framing(value))


def topic_readers(kafka: Kafka, models: Mapping[str, Model]) -> dict[str, TopicReader]:
    url = kafka.schema_registry
    registry = RegistryDecoder(url.get_secret_value()) if url else None
    return {topic.name: TopicReader(topic, models, registry) for topic in kafka.topics}
