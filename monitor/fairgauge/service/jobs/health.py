"""The series that describe the feeds and the notifications, as the store has them."""

from collections.abc import Iterator

from fairgauge.notify.gauges import Sample
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.store.alerts.outbox import Backlog
from fairgauge.workspace.lags import models_known_fed
from fairgauge.workspace.usual_volume import AllowedSilences
from fairgauge.workspace.workspace import Workspace


def health_samples(workspace: Workspace, silences: AllowedSilences, now: float) -> Iterator[Sample]:
    config, store = workspace.config, workspace.store
    totals, feeds = store.health.totals(), store.health.feeds()
    newest = store.volumes.newest_decisions()
    yield "events_total", ("", "rejected"), totals.get(("", "rejected"), 0)
    yield "subject_records_total", (), totals.get(("", "subject"), 0)
    yield "kafka_caught_up_timestamp_seconds", (), workspace.caught_up_at()
    yield "commits_lost_timestamp_seconds", (), store.failovers.last_noticed()
    yield "rejected_parts_total", (), totals.get(("", "part_rejected"), 0)
    for unconfigured in store.ledgers.unconfigured(config.models, now):
        yield "unconfigured_rows", (unconfigured.model,), unconfigured.rows
    ledgers = store.ledgers.by_model(now)
    for model in config.models:
        for entry, rows in ledgers[model]._asdict().items():
            yield "ledger_rows", (model, entry), rows
        for result in ("accepted", "duplicate", "kept_out"):
            yield "events_total", (model, result), totals.get((model, result), 0)
        yield "conflicts_total", (model,), totals.get((model, "conflict"), 0)
        yield "unmatched_labels_total", (model,), totals.get((model, "unmatched"), 0)
        yield "waiting_parts", (model,), feeds[model].waiting
        yield "last_event_timestamp_seconds", (model,), newest.get(model)
        yield "allowed_silence_seconds", (model,), silences.of(model, now)
    yield from _source_samples(workspace, now)
    idle = {destination.name: Backlog() for destination in destinations(config.receivers)}
    for name, backlog in (idle | store.outbox.backlogs()).items():
        yield "notifications_waiting", (name,), backlog.waiting
        yield "notifications_failed", (name,), backlog.failed
        yield "notification_oldest_waiting_timestamp_seconds", (name,), backlog.oldest_waiting


def _source_samples(workspace: Workspace, now: float) -> Iterator[Sample]:
    config, store = workspace.config, workspace.store
    standings, feeds = (
        store.source_standings.of(config.sources, now),
        store.source_feeds.by_source(),
    )
    for source, standing in zip(config.sources, standings, strict=True):
        name = source.name
        yield "source_info", (name, source.kind), 1
        for model in models_known_fed(source, feeds.get(source.key), config.models):
            yield "source_feeds", (name, model), 1
        if standing.error or standing.succeeded_at:
            yield "source_readable", (name,), 0 if standing.error else 1
        yield "source_caught_up_timestamp_seconds", (name,), standing.caught_up_at
        yield "source_usual_lag_seconds", (name,), source.usual_lag
        yield "source_last_success_timestamp_seconds", (name,), standing.succeeded_at
        for state, number in standing.figures.items():
            yield "source_items", (name, state), number
