"""Reads part of a topic again. It joins no group and moves no offset, so the service reads on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from kafka.errors import KafkaError

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import format_time, stamp_seconds
from fairgauge.config.service import Kafka, Topic
from fairgauge.counts.events import Batch
from fairgauge.kafka.consumer import Consumer, Partition
from fairgauge.kafka.fetcher import source_of
from fairgauge.kafka.options import connector
from fairgauge.read.events.topics import Message, TopicReader
from fairgauge.read.formats.registry import RegistryUnavailableError

_PATIENCE_SECONDS = 60
_EVENTS_AT_ONCE = 8000
_PER_SECOND = (1, 10**3, 10**6, 10**9)
"""The units that producers write their stamps in."""
_LOOK_BACK = 1000
"""So many messages must all be earlier than the start, for the search backwards to end."""
_Ranges = Mapping[Partition, tuple[int, int]]
"""The first offset, and the one after the last."""


def topic_named(kafka: Kafka, name: str) -> Topic:
    topics = {topic.name: topic for topic in kafka.topics}
    if name not in topics:
        raise InputError(f"{quote(name)} is not in kafka.topics; {suggest(name, topics)}")
    return topics[name]


@contextmanager
def open_replay(kafka: Kafka, topic: str, start: float) -> Iterator["Replay"]:
    connect = connector(kafka, joins_group=False)
    try:
        with closing(connect()) as consumer:
            yield Replay(consumer, topic, start)
    except (ConnectionError, RegistryUnavailableError, KafkaError) as error:
        cause = type(error).__name__ if isinstance(error, KafkaError) else error
        raise InputError(f"cannot read topic {topic}: {cause}. It is safe to try again") from None


class Replay:
    """A topic from the first message stamped at `start` or later, to what is now its end."""

    def __init__(self, consumer: Consumer, topic: str, start: float) -> None:
        self._consumer, self._topic, self._start = consumer, topic, start
        layout = consumer.layouts([topic])[topic]
        if layout.fault:
            raise ConnectionError(layout.fault)
        self._partitions = [(topic, number) for number in layout.leaders]
        self._firsts = consumer.offsets(self._partitions, "first")
        self._ends = consumer.offsets(self._partitions, "committed")
        consumer.assign(self._partitions)
        self._starts = self._look_back(self._look_up())
        self.warnings = [*self._warnings()]

    def _look_up(self) -> dict[Partition, int]:
        """The offsets at which the brokers say that the start lies.

        Brokers compare stamps as they were written, so each unit is asked for in turn.
        """
        offsets, sought = dict(self._ends), self._partitions
        for per_second in _PER_SECOND:
            stamp = min(max(int(self._start * per_second), 0), 2**63 - 1)
            stamped = self._consumer.first_stamped(sought, stamp) if sought else {}
            # An earlier message in a finer unit has a greater number too.
            sought = [p for p, (_, written) in stamped.items() if self._is_earlier(written)]
            for partition in stamped.keys() - {*sought}:
                offsets[partition] = min(stamped[partition][0], self._ends[partition])
        return offsets

    def _is_earlier(self, stamp: int | None) -> bool:
        seconds = stamp_seconds(stamp or 0)
        return seconds is not None and seconds < self._start

    def _look_back(self, offsets: Mapping[Partition, int]) -> dict[Partition, int]:
        """Move the starts back over messages that the brokers could not find by their stamps.

        A broker cannot find messages in a coarser unit than earlier ones, or without a stamp.
        """
        starts, edges, size = dict(offsets), dict(offsets), _LOOK_BACK
        while ranges := {
            partition: (max(edge - size, self._firsts[partition]), edge)
            for partition, edge in edges.items()
            if edge > self._firsts[partition]
        }:
            after_earlier: dict[Partition, int] = {}
            has_later = set[Partition]()
            for partition, messages in self._read(ranges):
                if partition in has_later:
                    continue
                for message in messages:
                    if self._is_earlier(message.timestamp):
                        after_earlier[partition] = message.offset + 1
                    elif stamp_seconds(message.timestamp or 0) is not None:
                        has_later.add(partition)
                        break
            edges, size = {}, 2 * size
            for partition, (first, end) in ranges.items():
                start = after_earlier.get(partition, first)
                if start < end and (partition in has_later or starts[partition] == end):
                    starts[partition] = start
                if partition in has_later or partition not in after_earlier:
                    edges[partition] = first
        return starts

    def _warnings(self) -> Iterator[str]:
        from_first = [p for p in self._partitions if self._starts[p] == self._firsts[p]]
        heads = {
            p: (self._firsts[p], min(self._firsts[p] + 100, self._ends[p])) for p in from_first
        }
        times: dict[Partition, float | None] = {}
        for partition, messages in self._read(heads):
            stamps = (stamp_seconds(message.timestamp or 0) for message in messages)
            times[partition] = times.get(partition) or next(filter(None, stamps), None)
        if unstamped := [p for p, first_time in times.items() if first_time is None]:
            yield (
                f"The first messages of {len(unstamped)} of its partitions have no time stamp, so "
                "those are read from their beginning."
            )
        if cut := [p for p in from_first if self._firsts[p] > 0]:
            first_times = [at for p in cut if (at := times.get(p))]
            empty = sum(self._firsts[p] >= self._ends[p] for p in cut)
            facts = (
                [f"It really replays from {format_time(max(first_times))}."] if first_times else []
            )
            if first_times and min(first_times) < max(first_times):
                facts.append(f"Some partitions go back to {format_time(min(first_times))}.")
            if empty:
                facts.append(f"Of its partitions, {empty} have nothing left.")
            yield (
                f"Topic {self._topic} does not retain messages back to {format_time(self._start)}. "
                f"{' '.join(facts)} Decisions before that stay as they were counted."
            )

    def _read(self, ranges: _Ranges) -> Iterator[tuple[Partition, list[Message]]]:
        """Read a range of offsets of each partition."""
        left = {partition: first for partition, (first, end) in ranges.items() if first < end}
        self._consumer.read_from(left)
        waited = 0.0
        while left:
            began, polled = time.monotonic(), self._consumer.poll(0.1)
            waited += time.monotonic() - began
            if polled.faults:
                raise ConnectionError(next(iter(polled.faults.values())))
            for partition, offset in [*left.items()]:
                end = ranges[partition][1]
                if messages := [m for m in polled.messages.get(partition, ()) if m.offset < end]:
                    yield partition, messages
                left[partition] = polled.positions.get(partition, offset)
                if left[partition] > offset:
                    waited = 0
                if left[partition] >= end:
                    self._consumer.pause([partition])
                    del left[partition]
            if waited > _PATIENCE_SECONDS:
                raise ConnectionError("the brokers have stopped answering")

    def batches(self, readers: Sequence[TopicReader]) -> Iterator[list[Batch]]:
        """The same messages, as each of some readers reads them. It may be called again."""
        batches = [Batch() for _ in readers]
        ranges = {p: (self._starts[p], self._ends[p]) for p in self._partitions}
        for partition, messages in self._read(ranges):
            for batch, reader in zip(batches, readers, strict=True):
                batch.extend(reader.read(messages, source_of(partition), time.time()))
            if batches[0].size >= _EVENTS_AT_ONCE:
                yield batches
                batches = [Batch() for _ in readers]
        yield batches
