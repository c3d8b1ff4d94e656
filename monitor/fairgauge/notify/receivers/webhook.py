"""Alertmanager's version 4 payload, signed as Standard Webhooks describes."""

import base64
import hmac
from typing import Any

from fairgauge.notify.receivers.base import Notification, ReceiverKind, common_fields, news


def _shared(mappings: list[dict[str, str]]) -> dict[str, str]:
    return {k: v for k, v in mappings[0].items() if all(each.get(k) == v for each in mappings)}


def _body(notification: Notification) -> dict[str, Any]:
    alerts: list[dict[str, Any]] = [
        common_fields(alert, notification, "0001-01-01T00:00:00Z")
        | {"status": "firing" if news(alert) == "firing" else "resolved"}
        | {"fingerprint": alert.fingerprint}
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
