"""Alertmanager's version 4 payload, signed as Standard Webhooks describes."""

import base64
import hmac
from typing import Literal, TypedDict

from fairgauge.notify.receivers.base import (
    Notification,
    PostedAlert,
    ReceiverKind,
    news,
    posted_alert,
)

_Status = Literal["firing", "resolved"]
_NO_END = "0001-01-01T00:00:00Z"


class _WebhookAlert(PostedAlert):
    """One of a payload's alerts."""

    status: _Status
    fingerprint: str


class _Payload(TypedDict):
    """The body of a request, with Alertmanager's keys."""

    version: str
    groupKey: str
    truncatedAlerts: int
    status: _Status
    receiver: str
    groupLabels: dict[str, str]
    commonLabels: dict[str, str]
    commonAnnotations: dict[str, str]
    externalURL: str
    alerts: list[_WebhookAlert]


def _shared(mappings: list[dict[str, str]]) -> dict[str, str]:
    """The entries that all of some mappings have."""
    return {
        key: value
        for key, value in mappings[0].items()
        if all(mapping.get(key) == value for mapping in mappings)
    }


def _body(notification: Notification) -> _Payload:
    alerts: list[_WebhookAlert] = [
        {
            **posted_alert(alert, notification, _NO_END),
            "status": "firing" if news(alert) == "firing" else "resolved",
            "fingerprint": alert.fingerprint,
        }
        for alert in notification.alerts
    ]
    return {
        "version": "4",
        "groupKey": "{}:{}",  # How Alertmanager names a group that is split by no label.
        "truncatedAlerts": 0,
        "status": "firing" if any(alert["status"] == "firing" for alert in alerts) else "resolved",
        "receiver": notification.receiver.name,
        "groupLabels": {},
        "commonLabels": _shared([alert["labels"] for alert in alerts]),
        "commonAnnotations": _shared([alert["annotations"] for alert in alerts]),
        "externalURL": notification.external_url,
        "alerts": alerts,
    }


def _headers(notification: Notification, body: bytes) -> dict[str, str]:
    timestamp = str(int(notification.now))
    headers = {"webhook-id": notification.id, "webhook-timestamp": timestamp}
    if key := notification.receiver.signing_key:
        digest = hmac.digest(key, f"{notification.id}.{timestamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(digest).decode()
    return headers


KIND = ReceiverKind(_body, most_alerts=500, final={410}, headers=_headers)
