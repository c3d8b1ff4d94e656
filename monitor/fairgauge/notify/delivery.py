"""Delivers one destination's outbox: at least once, and in order for each alert."""

import logging
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import httpx

from fairgauge.notify.receivers.base import Notification, news
from fairgauge.notify.receivers.destinations import Destination
from fairgauge.notify.receivers.send import Failure, send
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.store.alerts.history import LogEntry
from fairgauge.store.alerts.outbox import Queued, new_uid
from fairgauge.store.store import Store

log = logging.getLogger(__name__)

_LONGEST_BACK_OFF = 300
_GONE = 410


class _Pause(NamedTuple):
    """A time to wait. It also ends when the clock is set back to before its start."""

    start: float = -math.inf
    seconds: float = 0

    def lasts(self, now: float) -> bool:
        return self.start <= now < self.start + self.seconds


class Delivery:
    """The sender of one destination's messages.

    A message that fails goes back to the outbox with a later due time, so its retries outlast a
    restart.
    """

    def __init__(
        self, destination: Destination, store: Store, external_url: str, clock: Callable[[], float]
    ) -> None:
        self.destination, self._store = destination, store
        self._external_url, self._clock = external_url, clock
        self._client = httpx.Client()
        self._send_pause = self._renew_pause = _Pause()
        self.is_gone = False
        """Whether the receiver has answered that it no longer exists."""
        self._keys: dict[str, set[AlertKey]] = {}
        """The alerts in each waiting message, so that one that is held is read only once."""

    def close(self) -> None:
        self._client.close()

    def deliver(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Send what is due. Blocks while the receiver does, and holds no lock meanwhile."""

        def must_wait() -> bool:
            return stopping() or self.is_gone or self._send_pause.lasts(self._clock())

        if must_wait():
            return
        outbox = self._store.outbox
        messages = outbox.waiting(self.destination.name, self._clock())
        self._keys = {
            queued.uid: self._keys[queued.uid] for queued in messages if queued.uid in self._keys
        }
        held: set[AlertKey] = set()
        for message in messages:
            if must_wait():
                return
            if message.uid not in self._keys:
                self._keys[message.uid] = {alert.key for alert in outbox.alerts(message)}
            keys = self._keys[message.uid]
            if not message.due or keys <= held:
                held |= keys
            elif keys & held:
                # Only the held alerts must wait. The others go out in the next round.
                alerts = outbox.alerts(message)
                free = [alert for alert in alerts if alert.key not in held]
                outbox.split(message, [free, [alert for alert in alerts if alert.key in held]])
                held |= keys
            elif failure := self._attempt(message):
                if not failure.concerns_message:
                    break
                held |= keys
        self._renew()

    def _attempt(self, message: Queued) -> Failure | None:
        """Send a message once. Returns the failure if it has to be sent again."""
        if not (alerts := self._store.outbox.alerts(message)):
            return None
        failure = self.send(message.uid, alerts)
        if failure is None or failure.status in self.destination.kind.final:
            self._finish(message, alerts, failure)
            return None
        self._postpone(message, failure)
        return failure

    def send(self, uid: str, alerts: Sequence[Alert]) -> Failure | None:
        """Send some alerts at once, without the outbox."""
        to = self.destination
        notification = Notification(uid, to.receiver, alerts, self._external_url, self._clock())
        failure = send(self._client, to, notification)
        self._send_pause = _Pause(self._clock(), to.kind.seconds_between)
        return failure

    def _finish(self, message: Queued, alerts: list[Alert], failure: Failure | None) -> None:
        """Take a delivered or refused message out of the queue, and log that on its alerts."""
        name, store = self.destination.name, self._store
        with store.write():
            if failure is None:
                is_stored = store.outbox.delivered(message)
            else:
                is_stored = store.outbox.give_up(message, failure.error)
            # If a failover lost the message, its alerts' ids may be other alerts' by now.
            if is_stored:
                event, why = ("not_notified", f": {failure.error}") if failure else ("notified", "")
                for alert in alerts:
                    text = f"{name} ({news(alert)}){why}"
                    store.alerts.log(alert, LogEntry(self._clock(), event, None, text))
        if failure is None:
            log.info("notified", extra={"receiver": name, "alerts": len(alerts)})
        elif failure.status == _GONE:
            self.is_gone = True
            log.error("receiver is gone; its messages wait for a reload", extra={"receiver": name})
        else:
            log.error("notification refused", extra={"receiver": name, "error": failure.error})

    def _postpone(self, message: Queued, failure: Failure) -> None:
        back_off = min(2 ** min(message.attempts, 10), _LONGEST_BACK_OFF) * random.uniform(0.8, 1)
        wait = max(back_off, failure.retry_after)
        holds_all = not failure.concerns_message
        self._store.outbox.postpone(message, self._clock(), wait, holds_all, failure.error)
        details = {"receiver": self.destination.name, "error": failure.error}
        log.warning("notification will be retried", extra=details | {"retry_in": round(wait, 1)})

    def _renew(self) -> None:
        """Repeat the firing alerts to a receiver that would otherwise let them lapse."""
        name, kind = self.destination.name, self.destination.kind
        if kind.renew_every is None or self._renew_pause.lasts(self._clock()):
            return
        self._renew_pause = _Pause(self._clock(), kind.renew_every)
        firing = [alert for alert in self._store.alerts.open().values() if name in alert.told]
        for first in range(0, len(firing), kind.most_alerts):
            if failure := self.send(new_uid(), firing[first : first + kind.most_alerts]):
                wait = max(kind.renew_every / 6, failure.retry_after)
                self._renew_pause = _Pause(self._clock(), wait)
                log.warning("cannot renew alerts", extra={"receiver": name, "error": failure.error})
                return
