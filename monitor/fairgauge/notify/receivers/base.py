"""What a kind of receiver is given, and what it must say about itself."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairgauge.base.times import format_optional_time, format_time
from fairgauge.config.service import Receiver
from fairgauge.policy.alerts.alert import Alert


@dataclass(frozen=True)
class Notification:
    id: str
    receiver: Receiver
    alerts: Sequence[Alert]
    external_url: str
    now: float

    def url_of(self, alert: Alert) -> str:
        """The alert's own page. A test alert has none."""
        base = self.external_url
        return base if alert.id is None else f"{base.rstrip('/')}/alerts/{alert.id}"


@dataclass(frozen=True)
class ReceiverKind:
    body: Callable[[Notification], Any]
    most_alerts: int
    """In one message."""
    final: Container[int]
    """Statuses after which the same message must not be sent again."""
    headers: Callable[[Notification, bytes], dict[str, str]] = lambda notification, body: {}
    url: Callable[[str], str] = lambda configured: configured
    seconds_between: float = 0
    renew_every: float | None = None
    """For a receiver that forgets an alert unless it keeps hearing of it."""


def news(alert: Alert) -> Literal["firing", "silenced", "resolved"]:
    """What a message says of an alert. One that is silenced is still open."""
    if alert.state == "resolved":
        return "resolved"
    return "silenced" if alert.muted else "firing"


def summary(alert: Alert) -> str:
    if news(alert) == "silenced":
        return f"Not recovered, but silenced {alert.muted}. {alert.latest.summary}"
    if news(alert) == "firing" and alert.cause:
        return f"{alert.latest.summary} {alert.cause}"
    return alert.latest.summary


def annotations(alert: Alert) -> dict[str, str]:
    finding = alert.latest
    texts = {
        "summary": summary(alert),
        "value": finding.value,
        "limit": finding.limit or alert.finding.limit,
        "policy_version": finding.version,
    }
    silenced = "silence" if alert.silence else "exception"
    optional = {
        "resolution": silenced if news(alert) == "silenced" else alert.resolution,
        "alert_id": alert.id and str(alert.id),
        "began": format_optional_time(alert.began),
        "cause": alert.cause,
    }
    return texts | {name: text for name, text in optional.items() if text}


def common_fields(alert: Alert, notification: Notification, open_end: str) -> dict[str, Any]:
    """An alert as both of Alertmanager's formats write it. They silence one by ending it."""
    start = alert.fired_at or alert.started_at
    # Alertmanager refuses an end before the start, which a clock that was set back could give.
    end = max(start, alert.resolved_at or notification.now)
    return {
        "labels": alert.labels,
        "annotations": annotations(alert),
        "startsAt": format_time(start),
        "endsAt": open_end if news(alert) == "firing" else format_time(end),
        "generatorURL": notification.url_of(alert),
    }


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
