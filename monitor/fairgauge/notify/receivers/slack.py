"""Slack's incoming webhooks."""

import html
import json
import re
from bisect import bisect_left
from collections import Counter
from typing import NotRequired, TypedDict

from fairgauge.notify.receivers.base import Notification, ReceiverKind, news, shorten, summary
from fairgauge.policy.alerts.alert import Alert, Resolution

_HEADER_LENGTH = 150
_SECTION_LENGTH = 3000
_MESSAGE_LENGTH = 11_000
_MOST_ALERTS = 15
"""So many of the usual length fit in one message uncut."""
_NAME_LENGTH = 100
_LINK_LENGTH = 1000
_SHORTEST_TEXT = 8
_NOT_RECOVERED: dict[Resolution | None, str] = {
    "limit_changed": "closed by a change of rule",
    "corrected": "corrected",
    "retired": "retired",
    "withdrawn": "withdrawn",
    "manual": "closed by hand",
}


class _Text(TypedDict):
    """Slack's text object."""

    type: str
    text: str
    emoji: NotRequired[bool]


class _Block(TypedDict):
    """A header or a section of a message."""

    type: str
    text: _Text


class _Message(TypedDict):
    """The body of a request. `text` is what a phone's notification shows."""

    text: str
    mrkdwn: bool
    blocks: list[_Block]


def _escaped(text: str, length: int) -> str:
    """Text in which a group named <!channel> pings nobody. It is never cut inside an escape."""
    return re.sub(r"&[a-z]*(?=\.\.\.$)", "", shorten(html.escape(text, quote=False), length))


def _plain(text: str, length: int) -> _Text:
    return {"type": "plain_text", "text": _escaped(text, length), "emoji": False}


def _state(alert: Alert) -> str:
    """An alert's state for a title, where "resolved" reads as good news and so means recovered."""
    return _NOT_RECOVERED.get(alert.resolution, news(alert))


def _heading(alert: Alert) -> str:
    state = f"{news(alert)}, {alert.labels['severity']}"
    if alert.resolution:
        state = alert.resolution.replace("_", " ")
    number = f"#{alert.id} " if alert.id else ""
    rule, model = (shorten(name, _NAME_LENGTH) for name in (alert.key.rule, alert.key.model))
    return f"{number}{rule} on {model} ({state})"


def _message(notification: Notification, length: int) -> _Message:
    """The message in which each alert has at most `length` characters."""
    alerts, now = notification.alerts, notification.now
    states = Counter(map(_state, alerts))
    title = "fairgauge: " + ", ".join(f"{n} {state}" for state, n in sorted(states.items()))
    texts = [f"{_heading(a)}\n{notification.url_of(a)}\n{summary(a, now)}" for a in alerts]
    url = notification.external_url if len(alerts) > 1 else notification.url_of(alerts[0])
    link = html.escape(url, quote=False).replace("|", "%7C")
    footer = (
        f"<{link}|Open fairgauge>" if len(json.dumps(link)) <= _LINK_LENGTH else "Open fairgauge"
    )
    if cut := sum(len(html.escape(text, quote=False)) > length for text in texts):
        which = "The text" if len(alerts) == 1 else f"The text of {cut} of {len(alerts)} alerts"
        footer += f" for the rest. {which} is cut short to fit Slack's limit."
    return {
        "text": _escaped(f"{title}. {summary(alerts[0], now)}", length),
        "mrkdwn": False,
        "blocks": [
            {"type": "header", "text": _plain(title, _HEADER_LENGTH)},
            *(_Block(type="section", text=_plain(text, length)) for text in texts),
            {"type": "section", "text": {"type": "mrkdwn", "text": footer}},
        ],
    }


def _body(notification: Notification) -> _Message:
    """The message with every alert. The longest texts are cut, by no more than it takes to fit."""

    def is_too_large(length: int) -> bool:
        # JSON with every other letter escaped is at least as long as any way of counting gives.
        return len(json.dumps(_message(notification, length))) >= _MESSAGE_LENGTH

    lengths = range(_SHORTEST_TEXT, _SECTION_LENGTH + 1)
    fitting = bisect_left(lengths, True, key=is_too_large)
    return _message(notification, lengths[max(fitting - 1, 0)])


KIND = ReceiverKind(_body, most_alerts=_MOST_ALERTS, final={400, 403, 404, 410}, seconds_between=1)
