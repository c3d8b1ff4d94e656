"""The order of the alerts in messages, so that the worst is the one that a phone shows."""

from collections import defaultdict
from collections.abc import Iterable

from fairgauge.notify.receivers.base import news
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.evaluate.ordering import GRAVEST_FIRST, Urgency, urgency
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.evaluate.verdict import WORST_FIRST

_NEWS = ("firing", "silenced", "resolved")


def worst_alerts_first(alerts: Iterable[Alert]) -> list[Alert]:
    """The firing alerts in the order of their findings, then the silenced, then the resolved.

    The changes of one subject stay in their order, or an old alert's end would end its successor.
    """
    by_subject = defaultdict[AlertKey, list[Alert]](list)
    for alert in alerts:
        by_subject[alert.key].append(alert)
    in_order = sorted(by_subject.values(), key=lambda changes: _place(changes[-1]))
    return [alert for changes in in_order for alert in changes]


def _place(alert: Alert) -> tuple[int, Urgency]:
    # An alert keeps the severity that it fired with, which is also what its receivers show.
    severity = GRAVEST_FIRST.index(alert.labels["severity"])
    if alert.breach:
        place = urgency(from_record(alert.breach))._replace(severity=severity)
    else:
        place = Urgency(False, WORST_FIRST.index("unknown"), severity, False, 0, 0)
    return _NEWS.index(news(alert)), place._replace(excepted=alert.muted is not None)
