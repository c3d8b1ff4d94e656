"""Alertmanager's API. It holds an alert as a lease, which has to be renewed."""

from urllib.parse import urlsplit

from fairgauge.base.times import format_time
from fairgauge.notify.receivers.base import Notification, PostedAlert, ReceiverKind, posted_alert

_PATH = "/api/v2/alerts"
_RENEW_SECONDS = 60
_LEASE_SECONDS = 4 * _RENEW_SECONDS


def _body(notification: Notification) -> list[PostedAlert]:
    lease_end = format_time(notification.now + _LEASE_SECONDS)
    return [posted_alert(alert, notification, lease_end) for alert in notification.alerts]


def _url(configured: str) -> str:
    url = urlsplit(configured)
    return url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()


# After a 400 the valid alerts of the batch were stored, and the others never will be.
KIND = ReceiverKind(_body, most_alerts=500, final={400}, url=_url, renew_every=_RENEW_SECONDS)
