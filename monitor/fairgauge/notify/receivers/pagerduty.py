"""PagerDuty's Events API, version 2. It takes one alert per event."""

from typing import Any

from fairgauge.base.times import format_time
from fairgauge.notify.receivers.base import (
    Notification,
    ReceiverKind,
    annotations,
    news,
    shorten,
    summary,
)

_EVENTS_API = "https://events.pagerduty.com/v2/enqueue"
_SUMMARY_LENGTH = 1024


def _body(notification: Notification) -> dict[str, Any]:
    (alert,) = notification.alerts
    key = notification.receiver.routing_key
    assert key is not None
    # An alert from a store of format 3 opened its incident under the fingerprint.
    incident = alert.incident_keys.get(notification.receiver.name, alert.key.fingerprint)
    event = {"routing_key": key.get_secret_value(), "dedup_key": incident}
    if news(alert) != "firing":
        return event | {"event_action": "resolve"}
    return {
        **event,
        "event_action": "trigger",
        "client": "fairgauge",
        "client_url": notification.url_of(alert),
        "payload": {
            "summary": shorten(summary(alert, notification.now), _SUMMARY_LENGTH),
            "source": shorten(alert.key.model, 255),
            "severity": alert.labels["severity"],
            "timestamp": format_time(alert.fired_at or alert.started_at),
            "custom_details": alert.labels | annotations(alert, notification.now),
        },
    }


KIND = ReceiverKind(
    _body, most_alerts=1, final={400}, url=lambda configured: configured or _EVENTS_API
)
