"""The series that describe the feeds and the notifications, as the store has them."""

from collections.abc import Iterator

from fairgauge.notify.gauges import Sample
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.store.alerts.outbox import Backlog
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
    idle = {destination.name: Backlog() for destination in destinations(config.receivers)}
    for name, backlog in (idle | store.outbox.backlogs()).items():
        yield "notifications_waiting", (name,), backlog.waiting
        yield "notifications_failed", (name,), backlog.failed
        yield "notification_oldest_waiting_timestamp_seconds", (name,), backlog.oldest_waiting
