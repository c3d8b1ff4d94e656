"""Slack's incoming webhooks."""

import html
import re
from collections import Counter
from typing import Any

from fairgauge.notify.receivers.base import Notification, ReceiverKind, news, shorten, summary
from fairgauge.policy.alerts.alert import Alert, Resolution

_HEADER_LENGTH = 150
_SECTION_LENGTH = 3000
_BLOCKS = 50
_NOT_RECOVERED: dict[Resolution | None, str] = {
    "limit_changed": "closed by a change of rule",
    "corrected": "corrected",
    "retired": "retired",
    "withdrawn": "withdrawn",
    "manual": "closed by hand",
}


def _escaped(text: str, length: int) -> str:
    """Escaped, so that a group named <!channel> pings nobody, and never cut inside an escape."""
    return re.sub(r"&[a-z]*(?=\.\.\.$)", "", shorten(html.escape(text, quote=False), length))


def _plain(text: str, length: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, length), "emoji": False}


def _state(alert: Alert) -> str:
    """In a title, "resolved" reads as good news, so only a recovery is called that."""
    return _NOT_RECOVERED.get(alert.resolution, news(alert))


def _line(alert: Alert, notification: Notification) -> str:
    url, text = notification.url_of(alert), summary(alert, notification.now)
    state = (alert.resolution or "").replace(
        "_", " "
    ) or f"{news(alert)}, {alert.labels['severity']}"
    number = f"#{alert.id} " if alert.id else ""
    return f"{number}{alert.key.rule} on {alert.key.model} ({state})\n{url}\n{text}"


def _body(notification: Notification) -> dict[str, Any]:
    states = Counter(map(_state, notification.alerts))
    title = "fairgauge: " + ", ".join(f"{n} {state}" for state, n in sorted(states.items()))
    first, *others = notification.alerts
    url = notification.external_url if others else notification.url_of(first)
    link = html.escape(url, quote=False).replace("|", "%7C")
    return {
        "text": _escaped(f"{title}. {summary(first, notification.now)}", _SECTION_LENGTH),
        "mrkdwn": False,
        "blocks": [
            {"type": "header", "text": _plain(title, _HEADER_LENGTH)},
            *(
                {
                    "type": "section",
                    "text": _plain(_line(alert, notification), _SECTION_LENGTH),
                }
                for alert in notification.alerts
            ),
            {"type": "section", "text": {"type": "mrkdwn", "text": f"<{link}|Open fairgauge>"}},
        ],
    }


KIND = ReceiverKind(_body, most_alerts=_BLOCKS - 2, final={400, 403, 404, 410}, seconds_between=1)
