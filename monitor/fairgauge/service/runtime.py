"""The running service: its threads, its jobs, and whether they are alive."""

import logging
import math
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import get_args

from fairgauge.base.errors import InputError, StoreError
from fairgauge.config.service import Right
from fairgauge.kafka.consumer import Partition
from fairgauge.kafka.reader import KafkaReader
from fairgauge.notify.delivery import Delivery
from fairgauge.notify.gauges import Sample, exposition, of_models
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.read.events.records import RecordReader
from fairgauge.service.denials import Denials
from fairgauge.service.jobs.monitor import Monitor, Snapshot
from fairgauge.service.jobs.polling import Polling
from fairgauge.service.jobs.scheduler import Scheduler
from fairgauge.service.jobs.turns import PollTurns
from fairgauge.sources.pollers import make_poller
from fairgauge.store.leadership import LEASE_SECONDS
from fairgauge.version import __version__
from fairgauge.workspace.derived_sums import keep_sums
from fairgauge.workspace.loading import PAUSE_SECONDS
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_DELIVER_EVERY = 0.25
_EXPIRE_EVERY = 60
_KEEP_SUMS_EVERY = 10
_PROGRESS_EVERY = 5
_FOLLOW_EVERY = 5
_WATCH_POLLS_EVERY = 1
_POLL_GRACE = 1
"""Seconds that a stop waits for the polls under way. A source may never answer."""
# Longer than every timeout inside one turn of the reader's loop added together.
_READER_PATIENCE = 120
_SHARED_GROUP_PATIENCE = 10
"""Seconds, in which the group notices a replica that has left or a partition that was added."""


class Runtime:
    """All that runs under one configuration: jobs, Kafka's reader, pollers and deliveries."""

    def __init__(self, workspace: Workspace, url: str) -> None:
        self.workspace, self.url = workspace, url
        config, store = workspace.config, workspace.store
        self.denials = Denials()
        self.records = RecordReader(config.models)
        try:
            self.reader = (
                KafkaReader(config.kafka, config.models, store.intake) if config.kafka else None
            )
        except InputError as error:
            raise InputError(f"{workspace.path}: {error}") from None
        self._pollings = [*self._make_pollings()]
        workspace.active_policies.load()
        self.monitor = Monitor(workspace)
        self.deliveries = [
            Delivery(destination, store, config.external_url or url, time.time)
            for destination in destinations(config.receivers)
        ]
        self._stop = threading.Event()
        self._reading: threading.Thread | None = None
        self._taken_by_strangers: set[Partition] = set()
        self._alone_since = math.inf
        self.scheduler = Scheduler()
        self.snapshot: Snapshot | None = None
        self._fairness_text = b""
        self.config_error: str | None = None
        """Why the configuration on disk is being refused."""
        self._evaluation_beat, self._store_failed_at = time.monotonic(), -math.inf

    def _make_pollings(self) -> Iterator[Polling]:
        workspace, turns = self.workspace, PollTurns()
        for source in workspace.config.sources:
            try:
                make = partial(make_poller, source, workspace)
                yield Polling(source, make, workspace.store, self._stands_down, turns)
            except InputError as error:
                raise InputError(f"{workspace.path}: source {source.name}: {error}") from None

    def start(self, is_reload: bool = False) -> None:
        config, every = self.workspace.config, self.scheduler.every
        # This also claims the lead and records the models' definitions. A service that was already
        # running must not end because its store is away just now.
        with suppress(StoreError) if is_reload else nullcontext():
            self._evaluate()
            self.workspace.store.topic_ids.record(config.kafka.topics if config.kafka else ())
        waits = [model.label_wait for model in config.models.values()]
        shortest_wait = min(*waits, config.retention or math.inf)
        every(config.evaluate_every, "evaluation", self._evaluate)
        every(min(_EXPIRE_EVERY, shortest_wait / 2), "expiry", self._expire, at_once=True)
        every(_KEEP_SUMS_EVERY, "keeping the derived sums", self._keep_sums, at_once=True)
        every(LEASE_SECONDS / 5, "claiming the lead", self._claim)
        every(_PROGRESS_EVERY, "recording progress", self._record_progress)
        if (database := self.workspace.store.database).backend.shared:
            every(_FOLLOW_EVERY, "following the primary", database.follow_primary)
            every(1, "mending lost commits", self._mend)
        for delivery in self.deliveries:
            every(_DELIVER_EVERY, "delivery", partial(delivery.deliver, self._stands_down))
        for polling in self._pollings:
            polling.start()
        if self._pollings:
            every(_WATCH_POLLS_EVERY, "watching the polls", self._watch_polls)
        if self.reader:
            self._reading = threading.Thread(
                target=self.reader.run, args=(self._stop,), name="kafka", daemon=True
            )
            self._reading.start()

    def stop(self) -> None:
        """Let running work finish. Whatever has not committed is simply done after a restart."""
        self._stop.set()
        deadline = time.monotonic() + _POLL_GRACE
        self.scheduler.shutdown()
        for polling in self._pollings:
            polling.stop(deadline)
        if self._reading:
            self._reading.join(5)
        for delivery in self.deliveries:
            delivery.close()
        with suppress(StoreError):
            self.workspace.store.leadership.resign()

    def _stands_down(self) -> bool:
        """Whether this replica must leave the leader's work alone."""
        return self._stop.is_set() or not self.workspace.store.leadership.leads

    def _claim(self) -> None:
        self.monitor.upkeep.claim(time.time())

    def _watch_polls(self) -> None:
        for polling in self._pollings:
            polling.watch()

    def _mend(self) -> None:
        self.workspace.store.failovers.mend(time.time())

    def _evaluate(self) -> None:
        try:
            self._record_progress()
            snapshot = self.monitor.evaluate(time.time())
            # Written out once, so that a scrape takes no longer for many models.
            self._fairness_text = exposition(snapshot.fairness if snapshot else ())
            self.snapshot = snapshot
        finally:
            self._evaluation_beat = time.monotonic()

    def _record_progress(self) -> None:
        """Store how far Kafka is read.

        This also runs between evaluations, for the verdicts that the API and the commands compute.
        """
        if self.reader is None:
            return
        if caught_up := self.reader.state.caught_up:
            self.workspace.store.health.record_caught_up(*caught_up)
        self._notice_strangers(self.reader.state.elsewhere)

    def _notice_strangers(self, elsewhere: Mapping[Partition, float]) -> None:
        """Partitions that the group gave to another store's reader will never be caught up here."""
        store, now = self.workspace.store, time.monotonic()
        is_alone = bool(elsewhere) and store.leadership.is_only_replica()
        self._alone_since = min(self._alone_since, now) if is_alone else math.inf
        taken = {
            partition
            for partition, since in elsewhere.items()
            if now - max(since, self._alone_since) >= _SHARED_GROUP_PATIENCE
        }
        if taken:
            store.health.forget_caught_up(taken)
        if taken - self._taken_by_strangers:
            log.error(
                "another reader in kafka.group_id holds partitions; give each store its own group",
                extra={"partitions": len(taken)},
            )
        self._taken_by_strangers = taken

    def _expire(self) -> None:
        # The pause lets waiting writers have the lock.
        while not self._stands_down() and self.monitor.upkeep.expire(time.time()):
            self._stop.wait(0.05)

    def _keep_sums(self) -> None:
        leadership = self.workspace.store.leadership
        while not self._stands_down() and keep_sums(
            self.workspace, time.time(), may_drop=not leadership.is_outdated()
        ):
            self._stop.wait(PAUSE_SECONDS)

    def faults(self) -> list[str]:
        """What is wrong with the service. Anyone may ask, so the causes are left to the log."""
        faults = self.faults_for_a_restart()
        if self.workspace.store.database.fault() is not None:
            faults.append("the store takes no writes")
        return faults

    def faults_for_a_restart(self) -> list[str]:
        """What only a restart can fix. A store, broker or receiver that is down is not among it."""
        faults: list[str] = []
        if self._stop.is_set():  # Its successor is starting.
            return faults
        if self.workspace.store.database.fault():
            self._store_failed_at = time.monotonic()

        def is_overdue(beat: float, patience: float) -> bool:
            """Time spent waiting for the store does not count."""
            return time.monotonic() - max(beat, self._store_failed_at) > patience

        overdue = is_overdue(self._evaluation_beat, self.workspace.config.longest_pause)
        if not self.scheduler.running or overdue:
            faults.append("the scheduler has stopped evaluating")
        if self.reader and self._reading:
            stuck = is_overdue(self.reader.state.beat, _READER_PATIENCE)
            if stuck or not self._reading.is_alive():
                faults.append("the Kafka reader has stopped")
        return faults

    def is_fresh(self) -> bool:
        """Whether an evaluation has completed recently."""
        # A snapshot from the future was taken under a wrong clock.
        pause = self.workspace.config.longest_pause
        return bool(self.snapshot and abs(time.time() - self.snapshot.at) <= pause)

    def metrics(self, models: Collection[str] | None = None) -> bytes:
        """The text of /metrics, for some models or all."""
        # Old verdicts would look as fresh as new ones.
        if models is not None:
            fairness = self.snapshot.fairness if self.snapshot and self.is_fresh() else []
            return exposition(of_models([*self._health(), *fairness], models))
        return exposition(self._health()) + (self._fairness_text if self.is_fresh() else b"")

    def _health(self) -> Iterator[Sample]:
        yield "build_info", (__version__,), 1
        yield "leader", (), self.workspace.store.leadership.leads
        yield "rules_reload_success", (), self.workspace.active_policies.error is None
        yield "config_reload_success", (), self.config_error is None
        yield "store_writable", (), self.workspace.store.database.fault() is None
        for right in get_args(Right):
            yield "denied_requests_total", (right,), self.denials.counts[right]
        if snapshot := self.snapshot:
            yield from snapshot.health
            yield "last_evaluation_timestamp_seconds", (), snapshot.at
            yield "evaluation_duration_seconds", (), snapshot.seconds
        if self.reader:
            state = self.reader.state
            yield "kafka_connected", (), state.connected
            for (topic, partition), lag in state.lag.items():
                yield "consumer_lag_messages", (topic, str(partition)), lag
            for (topic, partition), at in state.progress.items():
                yield "kafka_progress_timestamp_seconds", (topic, str(partition)), at
            for topic, readable in state.readable.items():
                yield "kafka_topic_readable", (topic,), readable
