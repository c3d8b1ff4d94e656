"""What a kind of receiver is given, and what it must say about itself."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from fairgauge.base.controls import escape_controls
from fairgauge.base.times import format_optional_time, format_time
from fairgauge.config.service import Receiver
from fairgauge.policy.alerts.alert import FRESH_FOR, Alert
from fairgauge.policy.evaluate.wording import format_moment


@dataclass(frozen=True)
class Notification:
    """One message to one receiver, about the alerts that changed together."""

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
    """How to write to one kind of receiver."""

    body: Callable[[Notification], Any]
    most_alerts: int
    """The most that one message may hold."""
    final: Container[int]
    """Statuses after which the same message must not be sent again."""
    headers: Callable[[Notification, bytes], dict[str, str]] = lambda notification, body: {}
    url: Callable[[str], str] = lambda configured: configured
    seconds_between: float = 0
    """The pause between two messages that the receiver asks for."""
    renew_every: float | None = None
    """Seconds between repeats, for a receiver that forgets an alert that it stops hearing of."""


def news(alert: Alert) -> Literal["firing", "silenced", "resolved"]:
    """What a message says of an alert. One that is silenced is still open."""
    if alert.state == "resolved":
        return "resolved"
    return "silenced" if alert.muted else "firing"


def summary(alert: Alert, now: float) -> str:
    """The alert's latest figure. Where that is not of the message's own time, it is dated."""
    return escape_controls(_sentences(alert, now))


def _sentences(alert: Alert, now: float) -> str:
    text = alert.latest.summary
    if now - alert.latest_at > FRESH_FOR:
        text = f"As of {format_moment(int(alert.latest_at))}: {text}"
    if news(alert) == "silenced":
        return f"Not recovered, but silenced {alert.muted}. {text}"
    if news(alert) == "resolved":
        return text
    if alert.present:
        text += f" The alert has been open since {format_moment(int(alert.started_at))}."
    return f"{text} {alert.cause}" if alert.cause else text


def annotations(alert: Alert, now: float) -> dict[str, str]:
    """The texts that go with an alert's labels. One that does not apply is left out."""
    statement, approval = alert.latest, alert.closed_under
    texts = {
        "summary": summary(alert, now),
        "value": statement.value,
        "limit": statement.limit or alert.finding.limit,
        "policy_version": statement.version,
    }
    silenced = "silence" if alert.silence else "exception"
    optional = {
        "resolution": silenced if news(alert) == "silenced" else alert.resolution,
        "alert_id": str(alert.id) if alert.id else None,
        "began": format_optional_time(alert.began),
        "cause": alert.cause,
        "approved_by": approval["approved_by"] if approval else None,
        "reason": approval["reason"] if approval else None,
        "repairs": ",".join(map(str, alert.repairs)),
    }
    return texts | {name: text for name, text in optional.items() if text}


class PostedAlert(TypedDict):
    """An alert as both of Alertmanager's formats write it."""

    labels: dict[str, str]
    annotations: dict[str, str]
    startsAt: str
    endsAt: str
    generatorURL: str


def posted_alert(alert: Alert, notification: Notification, open_end: str) -> PostedAlert:
    """An alert for Alertmanager's formats, which silence one by ending it.

    `open_end` is what stands for the end of an alert that is firing.
    """
    start = alert.fired_at or alert.started_at
    # Alertmanager refuses an end before the start, which a clock that was set back could give.
    end = max(start, alert.resolved_at or notification.now)
    return {
        "labels": alert.labels,
        "annotations": annotations(alert, notification.now),
        "startsAt": format_time(start),
        "endsAt": open_end if news(alert) == "firing" else format_time(end),
        "generatorURL": notification.url_of(alert),
    }


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
