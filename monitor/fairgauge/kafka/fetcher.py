"""Runs the Kafka client, and reads its messages, in a process of its own.

That is half of the work on an event, and Python's global lock would make the store wait for it.
The process stores nothing: it answers calls, for one connection.
"""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from fairgauge.base.times import stamp_seconds
from fairgauge.config.model import Model
from fairgauge.config.service import Kafka
from fairgauge.counts.events import Batch, Checkpoint, Loss, Rejection
from fairgauge.kafka.consumer import Consumer, Edge, Extent, Layout, Partition
from fairgauge.kafka.cursor import Cursor, Step
from fairgauge.kafka.options import connector, consumer_settings
from fairgauge.read.events.topics import topic_readers
from fairgauge.read.formats.registry import RegistryUnavailableError

log = logging.getLogger(__name__)

_LOGGERS = ("", "kafka", "librdkafka", "httpx", "httpcore")
_EDGES: tuple[Edge, ...] = "first", "committed", "end"
_BEAT_SECONDS = 0.5
_LEAST_SILENCE_SECONDS = 3


P = ParamSpec("P")
R = TypeVar("R")


class ClientError(Exception):
    """The connection is of no more use."""


class Fetched(NamedTuple):
    """What one poll brought from one partition."""

    batch: Batch
    after: Checkpoint
    recreated: bool = False


def source_of(partition: Partition) -> str:
    return "kafka:{}[{}]".format(*partition)


class Fetcher:
    """The service's handle on the child process, for one thread.

    After any error but a ConnectionError from `layouts`, it must be closed.
    """

    def __init__(
        self, kafka: Kafka, models: Mapping[str, Model], on_rebalance: Callable[[bool], None]
    ) -> None:
        # Forking would copy locks that other threads hold.
        context = multiprocessing.get_context("spawn")
        (self._calls, calls), (beats, self._beats) = context.Pipe(), context.Pipe(duplex=False)
        levels = {name: logging.getLogger(name).getEffectiveLevel() for name in _LOGGERS}
        self._process = context.Process(
            target=_serve, args=(calls, beats, kafka, dict(models), levels), daemon=True
        )
        self._process.start()
        calls.close()
        beats.close()
        self._on_rebalance, self._closed = on_rebalance, threading.Event()
        threading.Thread(target=self._beat, name="kafka-beat", daemon=True).start()

    def _beat(self) -> None:
        with self._beats, suppress(OSError):
            while not self._closed.wait(_BEAT_SECONDS):
                self._beats.send(None)

    def call(
        self, method: Callable[Concatenate["Worker", P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Run a worker's method in the child. A rebalance is reported during `Worker.read`."""
        try:
            self._calls.send((method, args, kwargs))
            result, news = self._calls.recv()
        except (EOFError, OSError):
            raise ClientError("the process that runs the client has ended") from None
        for item in news:
            if isinstance(item, logging.LogRecord):
                logging.getLogger(item.name).handle(item)
            else:
                self._on_rebalance(item)
        if isinstance(result, Exception):
            raise result
        return cast(R, result)

    def close(self) -> None:
        try:
            with suppress(ClientError):
                self.call(Worker.close)
        finally:
            self._closed.set()
            self._calls.close()
            self._process.kill()
            self._process.join()
            self._process.close()


class Worker:
    """The child process's side: the client, a cursor for each partition, and the decoding."""

    consumer: Consumer

    def __init__(self, kafka: Kafka, models: Mapping[str, Model]) -> None:
        self._connect, self._readers = connector(kafka), topic_readers(kafka, models)
        self._models = {topic.name: topic.model or (None,) for topic in kafka.topics}
        self._layouts: dict[str, Layout] = {}
        self._cursors: dict[Partition, Cursor] = {}
        self.news: SimpleQueue[Any] = SimpleQueue()
        """Log records and rebalances, from any thread, to go with the next answer."""

    def connect(self) -> float:
        """Connect, and return the seconds that a rebalance waits for a slow member."""
        self.consumer = self._connect()
        return self.consumer.longest_poll_gap

    def layouts(self) -> dict[str, Layout]:
        self._layouts = self.consumer.layouts(list(self._readers))
        return self._layouts

    def extents(self, partitions: list[Partition]) -> dict[Partition, Extent | str]:
        """What each partition holds, or why that is not known. Ask for `layouts` first."""
        # Each leader is asked by itself, so that one that is away hides no other's answer.
        by_leader = defaultdict(list)
        for topic, number in partitions:
            by_leader[self._layouts[topic].leaders.get(number)].append((topic, number))
        extents: dict[Partition, Extent | str] = {}
        extents |= dict.fromkeys(by_leader.pop(None, ()), "the partition has no leader")
        for leader, led_partitions in by_leader.items():
            try:
                edges = [self.consumer.offsets(led_partitions, edge) for edge in _EDGES]
                extents |= {p: Extent(*(offsets[p] for offsets in edges)) for p in led_partitions}
            except ConnectionError as error:
                extents |= dict.fromkeys(
                    led_partitions, f"broker {leader} does not answer: {error}"
                )
        return extents

    def subscribe(self, topics: list[str]) -> None:
        def on_rebalance(joined: bool) -> None:
            self._cursors = {}
            self.news.put(joined)

        self.consumer.subscribe(topics, on_rebalance)

    def follow(self, cursors: Mapping[Partition, Cursor]) -> None:
        """Read these partitions until they have a fault, the group rebalances, or `pause`."""
        self._cursors |= cursors

    def assignment(self) -> list[Partition]:
        return self.consumer.assignment()

    def mirror(self, offsets: Mapping[Partition, int]) -> None:
        self.consumer.mirror(offsets)

    def close(self) -> None:
        self.consumer.close()

    def pause(self) -> None:
        self._drop(list(self._cursors))

    def _drop(self, partitions: list[Partition]) -> None:
        if partitions:
            self.consumer.pause(partitions)
        for partition in partitions:
            del self._cursors[partition]

    def read(self, seconds: float) -> tuple[dict[Partition, Fetched], dict[Partition, str]]:
        """What was read, and why some partitions are no longer followed."""
        if moves := {p: moved.seek for p, moved in self._cursors.items() if moved.seek is not None}:
            self.consumer.read_from(moves)
            for partition in moves:
                self._cursors[partition].seek = None
        polled, arrivals = self.consumer.poll(seconds), {}
        faults = {p: reason for p, reason in polled.faults.items() if p in self._cursors}
        for partition, cursor in self._cursors.items():
            offset = cursor.offset
            step = cursor.advance(polled.messages.get(partition, []), polled.positions[partition])
            if step is None:
                continue
            try:
                arrivals[partition] = self._fetched(partition, step)
            except RegistryUnavailableError as error:
                faults[partition] = str(error)
            except Exception as error:
                # Its words are left out, because they may quote a person's data.
                faults[partition] = f"{type(error).__name__} in the messages from offset {offset}"
        self._drop(list(faults))
        return arrivals, faults

    def _fetched(self, partition: Partition, step: Step) -> Fetched:
        """Decode a step's messages. A break in the log becomes a rejection and losses."""
        topic, source, now = partition[0], source_of(partition), time.time()
        batch = self._readers[topic].read(step.messages, source, now)
        if not (broken := step.broken):
            return Fetched(batch, step.after)
        reason = f"{broken.reason}; reading from offset {broken.offset}"
        log.error(reason, extra={"source": source})
        batch.rejections.insert(0, Rejection(source, broken.at, reason))
        if broken.lost:
            # What was lost is older than the oldest message that is left, and so nearest to that.
            stamp = stamp_seconds(step.messages[0].timestamp or 0) if step.messages else None
            at = min(stamp or now, now)
            for model in self._models[topic]:
                batch.lose(Loss(model, at, number=broken.lost))
        return Fetched(batch, step.after, broken.recreated)


def _serve(
    calls: Any, beats: Any, kafka: Kafka, models: Mapping[str, Model], levels: Mapping[str, int]
) -> None:
    """The child process: answer calls until the service closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The service gets it too, and closes this.
    silence = max(consumer_settings(kafka)["session_timeout_ms"] / 2000, _LEAST_SILENCE_SECONDS)
    threading.Thread(target=_end_with_the_service, args=(beats, silence), daemon=True).start()
    worker = Worker(kafka, models)
    logging.getLogger().handlers = [QueueHandler(worker.news)]
    logging.captureWarnings(True)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    gc.freeze()
    gc.set_threshold(100_000)
    with suppress(EOFError, OSError):
        while True:
            method, args, kwargs = calls.recv()
            try:
                result = method(worker, *args, **kwargs)
            except ConnectionError as error:
                result = ConnectionError(str(error))
            except Exception as error:
                result = ClientError(f"{type(error).__name__}: {error}")
            calls.send((result, [worker.news.get() for _ in range(worker.news.qsize())]))
    os._exit(0)


def _end_with_the_service(beats: Any, silence: float) -> None:
    """Exit when the service's beats stop, so that a dead or frozen one keeps no partition."""
    with suppress(EOFError, OSError):
        while beats.poll(silence):
            beats.recv()
    os._exit(0)
