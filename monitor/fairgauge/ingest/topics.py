"""One topic's messages as events."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from fairgauge.ingest.consumer import Message
from fairgauge.ingest.decoding import decode, decode_all
from fairgauge.ingest.kserve import is_kserve, kserve_records
from fairgauge.ingest.model_reader import Arrivals, Origin
from fairgauge.ingest.records import RECORDS_AT_ONCE, RecordReader
from fairgauge.ingest.registry import RegistryDecoder, RegistryUnavailableError, strip_framing
from fairgauge.schema.config import Kafka, Topic
from fairgauge.schema.errors import InputError
from fairgauge.schema.events import Batch, Loss
from fairgauge.schema.limits import MAX_SECONDS_AHEAD
from fairgauge.schema.model import Model
from fairgauge.schema.times import stamp_seconds

log = logging.getLogger(__name__)
_HEADERS = attrgetter("headers")


class TopicReader:
    def __init__(
        self, topic: Topic, models: Mapping[str, Model], registry: RegistryDecoder | None
    ) -> None:
        self._registry = registry if topic.format == "avro" else None
        own = topic.fields.model_dump(exclude_unset=True)
        self._models = {
            name: model.model_copy(update={"fields": model.fields.model_copy(update=own)})
            for name, model in models.items()
        }
        self._records = RecordReader(self._models)
        self._name, self._defaults = topic.name, topic.model or (None,)

    def _unwrap(self, message: Message) -> list[Any]:
        if self._registry:
            return [self._registry.decode(message.value, message.headers, self._name)]
        headers = {
            name.lower().replace("_", "-", 1): (value or b"").decode(errors="replace")
            for name, value in message.headers
        }
        if is_kserve(headers):
            return kserve_records(headers, message.value, self._models)
        return [_decode_json(message.value)]

    def _arrivals(self, messages: Sequence[Message], now: float) -> Arrivals:
        if self._registry or any(map(_HEADERS, messages)):
            unwrapped = [(m, record) for m in messages for record in self._unwrap(m)]
            messages, records = [m for m, _ in unwrapped], [record for _, record in unwrapped]
        else:
            records = decode_all([message.value for message in messages], _decode_json)
        sent = [_sent_at(message, now) for message in messages]
        return Arrivals(records, [message.offset for message in messages], sent)

    def read(self, messages: Sequence[Message], source: str, now: float) -> Batch:
        """Raises only RegistryUnavailableError, if a message's schema cannot be fetched."""
        batch = Batch()
        origins = [Origin(source, now, model) for model in self._defaults]
        failures: list[Exception] = []
        for first in range(0, len(messages), RECORDS_AT_ONCE):
            some = messages[first : first + RECORDS_AT_ONCE]
            batch.extend(self._read_apart(some, origins, failures))
        if failures:
            details = {"source": source, "messages": len(failures)}
            log.error(
                "rejected messages after an unexpected error", exc_info=failures[0], extra=details
            )
        return batch

    def _read_apart(
        self, messages: Sequence[Message], origins: list[Origin], failures: list[Exception]
    ) -> Batch:
        """After an unexpected error, read each message alone, so that it costs only its own.

        Kafka would deliver that message again and again, and nothing after it would be counted.
        """
        now = origins[0].now
        try:
            return self._batch(self._arrivals(messages, now), origins)
        except RegistryUnavailableError:
            raise
        except Exception as error:
            if len(messages) == 1:
                failures.append(error)
                reason = f"reading it raised {type(error).__name__}; the service's log has details"
                (only,) = messages
                lost = Arrivals([InputError(reason)], [only.offset], [_sent_at(only, now)])
                return self._batch(lost, origins)
        batch = Batch()
        for message in messages:
            batch.extend(self._read_apart([message], origins, failures))
        return batch

    def _batch(self, arrivals: Arrivals, origins: list[Origin]) -> Batch:
        batch, reader = Batch(), self._records
        if len(origins) == 1 and arrivals.records:
            reader.add(batch, arrivals, origins[0])
            return batch
        addressed = [*map(reader.is_addressed, arrivals.records)]
        # A message that cannot be decoded is rejected once, but each of the topic's models lost it.
        for record, time in zip(arrivals.records, arrivals.times, strict=True):
            if type(record) is not dict:
                batch.losses += [Loss(other.model, min(time, other.now)) for other in origins[1:]]
        for is_addressed, indexes in groupby(range(len(addressed)), addressed.__getitem__):
            run = arrivals.only(list(indexes))
            for origin in origins[:1] if is_addressed else origins:
                reader.add(batch, run, origin)
        return batch


def _sent_at(message: Message, now: float) -> float:
    """A stamp is whatever its producer wrote. One that cannot be true counts as none."""
    seconds = stamp_seconds(message.timestamp or 0)
    return now if seconds is None or seconds > now + MAX_SECONDS_AHEAD else seconds


def _decode_json(value: bytes | None) -> Any:
    return decode(strip_framing(value))


def topic_readers(kafka: Kafka, models: Mapping[str, Model]) -> dict[str, TopicReader]:
    url = kafka.schema_registry
    registry = RegistryDecoder(url.get_secret_value()) if url else None
    return {topic.name: TopicReader(topic, models, registry) for topic in kafka.topics}
