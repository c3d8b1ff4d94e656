"""PagerDuty's Events API, version 2. It takes one alert per event."""

from typing import Literal, NotRequired, TypedDict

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


class _Payload(TypedDict):
    """What an incident shows."""

    summary: str
    source: str
    severity: str
    timestamp: str
    custom_details: dict[str, str]


class _Event(TypedDict):
    """The body of a request. Only a trigger has the optional keys."""

    routing_key: str
    dedup_key: str
    event_action: Literal["trigger", "resolve"]
    client: NotRequired[str]
    client_url: NotRequired[str]
    payload: NotRequired[_Payload]


def _body(notification: Notification) -> _Event:
    (alert,) = notification.alerts
    key = notification.receiver.routing_key
    assert key is not None
    # An alert from a store of format 3 opened its incident under the fingerprint.
    incident = alert.incident_keys.get(notification.receiver.name, alert.key.fingerprint)
    routing_key = key.get_secret_value()
    if news(alert) != "firing":
        return {"routing_key": routing_key, "dedup_key": incident, "event_action": "resolve"}
    return {
        "routing_key": routing_key,
        "dedup_key": incident,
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
