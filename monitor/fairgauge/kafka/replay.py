"""Reads part of a topic again. It joins no group and moves no offset, so the service reads on."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from kafka.errors import KafkaError

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import Model
from fairgauge.config.service import Kafka
from fairgauge.counts.events import Batch
from fairgauge.kafka.fetcher import source_of
from fairgauge.kafka.kafka_python import KafkaPython
from fairgauge.kafka.options import check_login, consumer_settings, fetch_token
from fairgauge.read.events.topics import topic_readers
from fairgauge.read.formats.registry import RegistryUnavailableError

_PATIENCE_SECONDS = 60
_EVENTS_AT_ONCE = 8000


def read_again(
    kafka: Kafka, models: Mapping[str, Model], topic: str, start: float
) -> Iterator[Batch]:
    """From the first message stamped at `start` or later, to what is now the end."""
    readers = topic_readers(kafka, models)
    if topic not in readers:
        raise InputError(f"{quote(topic)} is not in kafka.topics; {suggest(topic, readers)}")
    settings = consumer_settings(kafka) | {"group_id": None}
    check_login(settings)
    try:
        fetch_token(settings)
        with closing(KafkaPython(settings)) as consumer:
            layout = consumer.layouts([topic])[topic]
            if layout.fault:
                raise ConnectionError(layout.fault)
            ends = consumer.offsets([(topic, number) for number in layout.leaders], "committed")
            left = {p: at for p, at in consumer.read_since([*ends], start).items() if at < ends[p]}
            batch, moved_at = Batch(), time.monotonic()
            while left:
                polled = consumer.poll(0.5)
                for fault in polled.faults.values():
                    raise ConnectionError(fault)
                for partition, offset in [*left.items()]:
                    own = [
                        m for m in polled.messages.get(partition, ()) if m.offset < ends[partition]
                    ]
                    batch.extend(readers[topic].read(own, source_of(partition), time.time()))
                    left[partition] = polled.positions.get(partition, offset)
                    moved_at = time.monotonic() if left[partition] > offset else moved_at
                    if left[partition] >= ends[partition]:
                        consumer.pause([partition])
                        del left[partition]
                if time.monotonic() - moved_at > _PATIENCE_SECONDS:
                    raise ConnectionError("the brokers have stopped answering")
                if batch.size >= _EVENTS_AT_ONCE or not left:
                    yield batch
                    batch, moved_at = Batch(), time.monotonic()
    except (ConnectionError, RegistryUnavailableError, KafkaError) as error:
        cause = type(error).__name__ if isinstance(error, KafkaError) else error
        raise InputError(f"cannot read topic {topic}: {cause}. It is safe to try again") from None
