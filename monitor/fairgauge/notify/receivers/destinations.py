"""Where notifications go. Reports ask this too, so it imports no HTTP client."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fairgauge.config.service import Receiver
from fairgauge.notify.receivers import alertmanager, pagerduty, slack, webhook
from fairgauge.notify.receivers.base import ReceiverKind

KINDS = {
    "webhook": webhook.KIND,
    "alertmanager": alertmanager.KIND,
    "slack": slack.KIND,
    "pagerduty": pagerduty.KIND,
}


@dataclass(frozen=True)
class Destination:
    """One URL of a receiver. Each has its own queue, so a dead replica holds up no other."""

    name: str
    receiver: Receiver
    url: str = field(repr=False)

    @property
    def kind(self) -> ReceiverKind:
        return KINDS[self.receiver.kind]


def destinations(receivers: Iterable[Receiver]) -> list[Destination]:
    """One for each URL. A receiver that has none, such as PagerDuty, uses its kind's default."""
    result = []
    for receiver in receivers:
        urls = [url.get_secret_value() for url in receiver.url] or [""]
        for number, url in enumerate(urls, 1):
            name = receiver.name if number == 1 else f"{receiver.name}#{number}"
            result.append(Destination(name, receiver, url))
    return result
