"""Reads Kafka into the store. The store's offsets are the truth; the group's only mirror them."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

from fairgauge.base.errors import StoreError
from fairgauge.config.model import Model
from fairgauge.config.service import Kafka
from fairgauge.counts.events import Batch, Checkpoint, OffsetMove, StaleOffsetError
from fairgauge.kafka.consumer import Extent, Layout, Partition
from fairgauge.kafka.cursor import Cursor, Seen, is_in_topic
from fairgauge.kafka.fetcher import ClientError, Fetched, Fetcher, Worker, source_of
from fairgauge.kafka.options import connector
from fairgauge.store.decisions.intake import Intake

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_STORE_RETRY_SECONDS = 1.0
_PROBE_SECONDS = 2.0
_LARGEST_BATCH = 60_000
_LONGEST_RETRY_SECONDS = 10.0
# Long enough to outlast the death of one broker, to which the questions may have gone.
_LONGEST_SILENCE_SECONDS = 15.0
_COMPLAIN_EVERY_SECONDS = 60.0
# A partition whose leader has not yet said where `start` is. Its row keeps the verdicts waiting.
_UNSTARTED = Checkpoint(-1)


@dataclass
class ReaderState:
    """Written by the reader's thread, read by any."""

    beat: float = field(default_factory=time.monotonic)
    """When the loop last came round, whether or not the broker answered."""
    connected: bool = False
    caught_up: tuple[float, dict[Partition, int]] | None = None
    """Everything that these partitions held at this time, up to these ends, has been stored."""
    started_at: dict[Partition, Checkpoint] = field(default_factory=dict)
    """Where this reader first started partitions, in case the store loses that."""
    lag: Mapping[Partition, int] = field(default_factory=dict)
    progress: Mapping[Partition, float] = field(default_factory=dict)
    """When each partition last advanced or had nothing to read. This outlasts a connection."""
    seen: defaultdict[Partition, Seen] = field(default_factory=lambda: defaultdict(Seen))
    readable: Mapping[str, bool] = field(default_factory=dict)
    """Whether each topic exists and this user may see it."""
    elsewhere: Mapping[Partition, float] = field(default_factory=dict)
    """The partitions that the group has given to other members, and since when by `monotonic`."""


class _TopicsChangedError(Exception):
    """A topic came, went or was replaced. Neither client follows that reliably, so start anew."""


class KafkaReader:
    def __init__(self, kafka: Kafka, models: Mapping[str, Model], intake: Intake) -> None:
        connector(kafka)  # It refuses wrong options.
        self._kafka, self._models, self._intake = kafka, models, intake
        self.state = ReaderState()

    def run(self, stop: threading.Event) -> None:
        """Read until stopped. After any failure, connect again and resume from the store."""
        pause = 0.5
        while not stop.is_set():
            self.state.beat = time.monotonic()
            try:
                self._connect_and_read(stop)
            except _TopicsChangedError:
                pause = 0.5
                log.info("the topics have changed; connecting again")
            except Exception as error:
                pause = 0.5 if self.state.connected else min(2 * pause, _LONGEST_RETRY_SECONDS)
                kind = f"{type(error).__name__}: " * (not isinstance(error, ClientError | OSError))
                details = {"error": f"{kind}{error}", "retry_in": pause}
                log.warning("cannot read from Kafka", extra=details)
            self.state.connected, self.state.lag, self.state.elsewhere = False, {}, {}
            stop.wait(pause)

    def _connect_and_read(self, stop: threading.Event) -> None:
        session = _Session(self._kafka, self._models, self._intake, self.state)
        with closing(session.fetcher), session.writer:
            session.join()
            while not stop.is_set():
                self.state.beat = time.monotonic()
                session.step()


class _Session:
    """One connection's worth of reading. A partition with a fault waits while the others go on."""

    def __init__(
        self, kafka: Kafka, models: Mapping[str, Model], intake: Intake, state: ReaderState
    ) -> None:
        self.fetcher = Fetcher(kafka, models, self._on_rebalance)
        self._intake, self._state, self._start = intake, state, kafka.start
        # One batch commits here while the next gathers. A commit rewrites much the same pages of
        # the id index whatever its size, so batches grow while the writer is busy.
        self._batch = Batch()
        self.writer = ThreadPoolExecutor(1, "kafka-writer")
        self._writing: Future[object] | None = None
        self._joined, self._must_reset = False, True
        self._assigned: list[Partition] = []
        # These two hold the partitions being read, and those among them whose checkpoint has been
        # found in the log. The other assigned partitions wait for the next probe.
        self._checkpoints: dict[Partition, Checkpoint] = {}
        self._verified: set[Partition] = set()
        self._probes: deque[tuple[float, dict[Partition, int]]] = deque(maxlen=600)
        self._next_probe = 0.0
        self._offsets: dict[Partition, int] = {}
        self._complaints: dict[tuple[str, str], float] = {}

    def join(self) -> None:
        # A rebalance waits this long for a slow member, so a longer one is stuck.
        self._longest_join = self.fetcher.call(Worker.connect) + 30
        self._layouts = self.fetcher.call(Worker.layouts)
        self._joined_at = self._answered_at = time.monotonic()
        if readable := _ids(self._layouts):
            self.fetcher.call(Worker.subscribe, list(readable))
        self._joined = not readable

    def _on_rebalance(self, joined: bool) -> None:
        self._joined, self._must_reset = joined, True

    def step(self) -> None:
        try:
            if self._must_reset:
                self._reset()
            if time.monotonic() >= self._next_probe:
                began = time.monotonic()
                self._probe()
                # A probe waits for the writer, so it is rarer while there is a backlog to clear.
                # It may also wait for a broker that is away, so reading gets at least as long.
                busy = sum(self._state.lag.values()) > _LARGEST_BATCH
                now = time.monotonic()
                self._next_probe = now + max(_PROBE_SECONDS * (5 if busy else 1), now - began)
            self._gather(*self.fetcher.call(Worker.read, _POLL_SECONDS))
            full = self._batch.size >= _LARGEST_BATCH
            if full or self._writing is None or self._writing.done():
                self._submit()
            if self._joined:
                self._joined_at = time.monotonic()
            elif time.monotonic() - self._joined_at > self._longest_join:
                raise TimeoutError("the consumer group did not form")
        except StaleOffsetError:
            self._must_reset = True
        except StoreError as error:
            # Stay in the group: leaving would make every replica rebalance, and fix nothing.
            log.error("cannot store what Kafka holds; waiting", extra={"error": str(error)})
            self._must_reset = True
            self.fetcher.call(Worker.pause)
            self.fetcher.call(Worker.read, _STORE_RETRY_SECONDS)

    def _submit(self) -> None:
        """Wait for the batch being written, and start on the next. If it failed, both are void."""
        writing, batch, self._writing, self._batch = self._writing, self._batch, None, Batch()
        if writing is not None:
            writing.result()
        if batch.offsets:
            self._writing = self.writer.submit(self._intake.commit, batch, time.time())

    def _await_commit(self) -> None:
        """When this returns, everything that has been read is in the store."""
        self._submit()
        self._submit()

    def _reset(self) -> None:
        """Stop reading, so that the next probe starts every partition where the store has it."""
        self._await_commit()
        self.fetcher.call(Worker.pause)
        self._must_reset, self._next_probe = False, 0.0
        # While the group rebalances, the old assignment is no longer this reader's.
        self._assigned = self.fetcher.call(Worker.assignment) if self._joined else []
        self._checkpoints, self._verified = {}, set()
        self._probes.clear()
        state, now = self._state, time.time()
        state.connected, state.lag = False, {}
        if self._joined:
            state.progress = {p: state.progress.get(p, now) for p in self._assigned}
        if self._assigned:
            log.info("reading from Kafka", extra={"partitions": len(self._assigned)})

    def _gather(self, fetched: Mapping[Partition, Fetched], faults: dict[Partition, str]) -> None:
        for partition, (batch, after, recreated) in fetched.items():
            before, self._checkpoints[partition] = self._checkpoints[partition], after
            self._verified.add(partition)
            seen = self._state.seen[partition]
            self._state.seen[partition] = seen._replace(matched_end=seen.end)
            if after != before or batch.size:
                self._batch.extend(batch)
                self._batch.offsets.append(OffsetMove(partition, before, after))
            if recreated:
                topic = partition[0]
                self._probes.clear()
                self._intake.keep_partitions(topic, len(self._layouts[topic].leaders))
        for partition, reason in faults.items():
            del self._checkpoints[partition]
            self._verified.discard(partition)
            self._complain(source_of(partition), reason)

    def _complain(self, source: str, reason: str) -> None:
        now, recent = time.monotonic(), self._complaints
        if now >= recent.get((source, reason), now):
            self._complaints = {key: until for key, until in recent.items() if until > now}
            self._complaints[source, reason] = now + _COMPLAIN_EVERY_SECONDS
            details = {"source": source, "error": reason}
            log.warning("cannot store what Kafka holds here; the rest goes on", extra=details)

    def _probe(self) -> None:
        """Ask what the topics hold. Then start the partitions that wait, and measure the lag."""
        asked_at = time.time()
        if not self._describe_topics():
            return
        self._await_commit()
        # The store is asked first, or another replica could move a checkpoint past a known end.
        stored = self._register_partitions()
        if any(stored.get(p) != checkpoint for p, checkpoint in self._checkpoints.items()):
            raise StaleOffsetError("the store has lost a commit, or another reader has advanced")
        extents: dict[Partition, Extent] = {}
        for partition, answer in self.fetcher.call(Worker.extents, self._assigned).items():
            if isinstance(answer, str):
                self._complain(source_of(partition), answer)
            elif stored.get(partition, _UNSTARTED) != _UNSTARTED:
                extents[partition] = answer
        seen, ids = self._state.seen, {topic: each.id for topic, each in self._layouts.items()}
        if waiting := extents.keys() - self._checkpoints.keys():
            cursors = {p: Cursor(stored[p], ids[p[0]], extents[p], seen[p]) for p in waiting}
            self._checkpoints |= {p: stored[p] for p in waiting}
            self.fetcher.call(Worker.follow, cursors)
        # A partition that cannot be read goes on growing, and all of that may yet be lost.
        for p, extent in extents.items():
            if p in self._verified or is_in_topic(stored[p], ids[p[0]]):
                seen[p] = seen[p]._replace(end=extent.end)
        offsets = {p: stored[p].offset for p in self._assigned if p in stored}
        self._measure(asked_at, offsets, extents)
        # For the lag tools that operators already have. Nothing depends on it.
        if self._verified:
            self.fetcher.call(
                Worker.mirror, {p: stored[p].offset for p in self._verified if p in stored}
            )

    def _describe_topics(self) -> bool:
        """Gives whether a broker answered."""
        state = self._state
        try:
            layouts = self.fetcher.call(Worker.layouts)
        except ConnectionError:
            state.connected = False
            if time.monotonic() - self._answered_at > _LONGEST_SILENCE_SECONDS:
                raise
            return False
        state.readable = {topic: not layout.fault for topic, layout in layouts.items()}
        if _ids(layouts) != _ids(self._layouts):
            raise _TopicsChangedError
        for topic, layout in layouts.items():
            if layout.fault:
                self._complain(f"kafka:{topic}", layout.fault)
        self._layouts, self._answered_at = layouts, time.monotonic()
        # A replica that was given no partition is standing by, not cut off.
        state.connected = self._joined
        existing = {(topic, number) for topic, each in layouts.items() for number in each.leaders}
        others = existing.difference(self._assigned) if self._joined else ()
        state.elsewhere = {p: state.elsewhere.get(p, self._answered_at) for p in others}
        return True

    def _register_partitions(self) -> dict[Partition, Checkpoint]:
        """Give every partition a checkpoint, whoever holds it, so that verdicts wait for it."""
        stored = self._intake.checkpoints()
        known = {topic for topic, _ in stored}
        existing = [(t, number) for t, layout in self._layouts.items() for number in layout.leaders]
        # A partition added to a known topic holds only new events: none may be skipped.
        wanted = {
            p: stored.get(p, Checkpoint(0) if p[0] in known else _UNSTARTED) for p in existing
        }
        started_at = self._state.started_at
        unstarted = [p for p, checkpoint in wanted.items() if checkpoint == _UNSTARTED]
        for p, extent in self.fetcher.call(Worker.extents, unstarted).items():
            if isinstance(extent, Extent):
                start = extent.committed if self._start == "latest" else extent.first
                wanted[p] = started_at.setdefault(p, Checkpoint(start))
        if moves := [OffsetMove(p, stored.get(p), c) for p, c in wanted.items() - stored.items()]:
            self._intake.commit(Batch(offsets=moves), time.time())
        return stored | wanted

    def _measure(
        self, asked_at: float, offsets: dict[Partition, int], extents: dict[Partition, Extent]
    ) -> None:
        """`offsets` are those in the store."""
        state, before = self._state, self._offsets
        self._offsets = offsets
        state.lag = {p: max(0, extent.committed - offsets[p]) for p, extent in extents.items()}
        # An open transaction also holds back the committed messages behind it, so the mark to
        # reach is the very end.
        ends = {p: extent.end for p, extent in extents.items() if p in self._verified}
        moved = {p for p, offset in offsets.items() if offset != before.get(p, offset)}
        finished = {p for p, end in ends.items() if offsets[p] >= end}
        state.progress = {**state.progress, **dict.fromkeys(moved | finished, asked_at)}
        if self._assigned and len(ends) == len(self._assigned):
            self._probes.append((asked_at, ends))
            while self._probes and all(offsets[p] >= end for p, end in self._probes[0][1].items()):
                state.caught_up = self._probes.popleft()


def _ids(layouts: Mapping[str, Layout]) -> dict[str, int]:
    """Of the topics that can be read."""
    return {topic: layout.id for topic, layout in layouts.items() if not layout.fault}
