"""Reads Kafka into the store over one connection: polls, commits, and probes the brokers."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from fairgauge.base.errors import StoreError
from fairgauge.config.model import Model
from fairgauge.config.service import Kafka
from fairgauge.counts.events import Batch, Checkpoint, OffsetMove, StaleOffsetError
from fairgauge.kafka.consumer import Extent, Layout, Partition
from fairgauge.kafka.cursor import Cursor, is_in_topic
from fairgauge.kafka.fetcher import Fetched, Fetcher, Worker, source_of
from fairgauge.kafka.state import ReaderState
from fairgauge.store.decisions.intake import Intake

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_STORE_RETRY_SECONDS = 1.0
_PROBE_SECONDS = 2.0
_LARGEST_BATCH = 60_000
# Long enough to outlast the death of one broker, to which the questions may have gone.
_LONGEST_SILENCE_SECONDS = 15.0
_COMPLAIN_EVERY_SECONDS = 60.0
# A partition whose leader has not yet said where `start` is. Its row keeps the verdicts waiting.
_UNSTARTED = Checkpoint(-1)


class TopicsChangedError(Exception):
    """A topic came, went or was replaced. Neither client follows that reliably, so start anew."""


class Session:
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
        """Connect, and subscribe to the topics that can be read."""
        # A rebalance waits this long for a slow member, so a longer one is stuck.
        self._longest_join = self.fetcher.call(Worker.connect) + 30
        self._layouts = self.fetcher.call(Worker.layouts)
        self._joined_at = self._answered_at = time.monotonic()
        if readable := _readable_ids(self._layouts):
            self.fetcher.call(Worker.subscribe, list(readable))
        self._joined = not readable

    def _on_rebalance(self, joined: bool) -> None:
        self._joined, self._must_reset = joined, True

    def step(self) -> None:
        """Poll once, hand what came to the writer, and probe the brokers if that is due."""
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
        """Wait until everything that has been read is in the store."""
        self._submit()  # This waits for the batch being written, and starts on the last.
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
        """Add what a poll brought to the next batch, and stop reading partitions with faults."""
        for partition, (batch, after, recreated) in fetched.items():
            before, self._checkpoints[partition] = self._checkpoints[partition], after
            self._verified.add(partition)
            ends = self._state.seen_ends[partition]
            self._state.seen_ends[partition] = ends._replace(matched_end=ends.end)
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
        """Log a fault, at most once a minute for each source and reason."""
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
        seen_ends = self._state.seen_ends
        ids = {topic: layout.id for topic, layout in self._layouts.items()}
        if waiting := extents.keys() - self._checkpoints.keys():
            cursors = {p: Cursor(stored[p], ids[p[0]], extents[p], seen_ends[p]) for p in waiting}
            self._checkpoints |= {p: stored[p] for p in waiting}
            self.fetcher.call(Worker.follow, cursors)
        # A partition that cannot be read goes on growing, and all of that may yet be lost.
        for p, extent in extents.items():
            if p in self._verified or is_in_topic(stored[p], ids[p[0]]):
                seen_ends[p] = seen_ends[p]._replace(end=extent.end)
        offsets = {p: stored[p].offset for p in self._assigned if p in stored}
        self._measure(asked_at, offsets, extents)
        # For the lag tools that operators already have. Nothing depends on it.
        if self._verified:
            self.fetcher.call(
                Worker.mirror, {p: stored[p].offset for p in self._verified if p in stored}
            )

    def _describe_topics(self) -> bool:
        """Ask for the topics' layouts, and return whether a broker answered."""
        state = self._state
        try:
            layouts = self.fetcher.call(Worker.layouts)
        except ConnectionError:
            state.connected = False
            if time.monotonic() - self._answered_at > _LONGEST_SILENCE_SECONDS:
                raise
            return False
        state.readable = {topic: not layout.fault for topic, layout in layouts.items()}
        if _readable_ids(layouts) != _readable_ids(self._layouts):
            raise TopicsChangedError
        for topic, layout in layouts.items():
            if layout.fault:
                self._complain(f"kafka:{topic}", layout.fault)
        self._layouts, self._answered_at = layouts, time.monotonic()
        # A replica that was given no partition is standing by, not cut off.
        state.connected = self._joined
        existing = {
            (topic, number) for topic, layout in layouts.items() for number in layout.leaders
        }
        others = existing.difference(self._assigned) if self._joined else ()
        state.elsewhere = {p: state.elsewhere.get(p, self._answered_at) for p in others}
        return True

    def _register_partitions(self) -> dict[Partition, Checkpoint]:
        """Give every partition a checkpoint, whoever holds it, so that verdicts wait for it."""
        stored = self._intake.checkpoints()
        known_topics = {topic for topic, _ in stored}
        existing = [(t, number) for t, layout in self._layouts.items() for number in layout.leaders]
        # A partition added to a known topic holds only new events: none may be skipped.
        wanted = {
            p: stored.get(p, Checkpoint(0) if p[0] in known_topics else _UNSTARTED)
            for p in existing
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
        """Update the lag, the progress and `caught_up`, from the `offsets` in the store."""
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


def _readable_ids(layouts: Mapping[str, Layout]) -> dict[str, int]:
    """The id of each topic that can be read."""
    return {topic: layout.id for topic, layout in layouts.items() if not layout.fault}
