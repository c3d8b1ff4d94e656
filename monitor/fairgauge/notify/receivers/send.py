"""Makes one attempt at one notification."""

from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import httpx
import msgspec

from fairgauge.notify.receivers.base import Notification
from fairgauge.notify.receivers.destinations import Destination
from fairgauge.version import __version__

_LONGEST_RETRY_AFTER = 86_400


@dataclass(frozen=True)
class Failure:
    """Why an attempt at a notification failed."""

    error: str
    """Safe to log: it holds nothing of the URL or the answer, since either may be a secret."""
    status: int | None = None
    retry_after: float = 0

    @property
    def concerns_message(self) -> bool:
        """Whether the receiver is up, and might take a different message."""
        return self.status in (400, 409, 413, 422)


def send(client: httpx.Client, to: Destination, notification: Notification) -> Failure | None:
    """Post a message, blocking for up to the receiver's timeout at each step. 2xx is success."""
    body = msgspec.json.encode(to.kind.body(notification))
    headers = {"content-type": "application/json", "user-agent": f"fairgauge/{__version__}"}
    headers |= to.kind.headers(notification, body)
    try:
        # Streamed so that the answer's body, of any size, is never read.
        with client.stream(
            "POST", to.kind.url(to.url), content=body, headers=headers, timeout=to.receiver.timeout
        ) as answer:
            if answer.is_success:
                return None
            wait = _retry_after(answer.headers.get("retry-after", ""), notification.now)
            return Failure(f"HTTP {answer.status_code}", answer.status_code, wait)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return Failure(type(error).__name__)


def _retry_after(text: str, now: float) -> float:
    """The seconds that a Retry-After header asks for, or 0 if it cannot be read."""
    try:
        wait = float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return min(max(wait, 0), _LONGEST_RETRY_AFTER)
