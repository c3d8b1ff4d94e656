"""Stores alerts' changes together with the notifications that they cause."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.notify.receivers.send import Destination, destinations
from fairgauge.policy.alerts.alert import Alert, AlertKey, Finding
from fairgauge.policy.alerts.lifecycle import advance, rules_by_name, withdraw
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.store.alerts.history import LogEntry
from fairgauge.store.store import Store

log = logging.getLogger(__name__)
MAX_NOTE_LENGTH = 10_000


def is_routed(alert: Alert, rule: Rule, destination: Destination) -> bool:
    receiver = destination.receiver
    return (
        (rule.receivers is None or receiver.name in rule.receivers)
        and (not receiver.rules or rule.name in receiver.rules)
        and (not receiver.severities or alert.labels["severity"] in receiver.severities)
    )


class Alerting:
    def __init__(self, config: Config, store: Store) -> None:
        self._models, self._store = config.models, store
        self._destinations = {each.name: each for each in destinations(config.receivers)}

    def update(
        self,
        policies: Sequence[Policy],
        assessments: Sequence[Assessment],
        now: float,
        corrected: Mapping[AlertKey, Finding],
    ) -> list[Alert]:
        """Apply one evaluation, in one transaction, and return the alerts that are then open."""
        store, rules = self._store, rules_by_name(policies)
        with store.write():
            before = store.alerts.open()
            alerts = dict(before)
            # A replica with an older configuration cannot tell what the newer one still covers.
            outdated = store.leadership.is_outdated()
            changes = [] if outdated else withdraw(alerts, policies, self._models, now)
            for key in corrected.keys() & alerts.keys():
                changes.append(alerts.pop(key).closed(now, "corrected", corrected[key]))
            moved = advance(alerts, assessments, np.array([now]), live=True)
            if store.clock.is_behind(now):
                # Such a clock judges the past, which cannot show that a breach has ended.
                kept = {alert.key for alert in moved if alert.state == "resolved" and alert.listed}
                alerts |= {key: before[key] for key in kept}
                moved = [alert for alert in moved if alert.key not in kept]
            changes += moved
            saved = [self._record(change, before.get(change.key), now) for change in changes]
            alerts |= {alert.key: alert for alert in saved if alert.state != "resolved"}
            news = [(alert, alert.told) for alert in saved if alert.state == "resolved"]
            for key, alert in alerts.items():
                if alert.exception is not None and alert.told:
                    # The receivers are asked to let go, and so hear of it afresh when it ends.
                    alerts[key] = store.alerts.save(replace(alert, told=()))
                    news.append((alert, alert.told))
                elif new := self._not_notified(alert, rules[key.policy, key.rule]):
                    alerts[key] = store.alerts.save(replace(alert, told=alert.told + new))
                    news.append((alerts[key], new))
            self._queue(news, now, to_unknown=outdated)
        for alert in saved:
            if alert.listed:
                details = {"alert": alert.id, "summary": alert.latest.summary}
                log.info("alert %s", alert.state, extra=details | {"labels": alert.labels})
        return list(alerts.values())

    def _not_notified(self, alert: Alert, rule: Rule) -> tuple[str, ...]:
        if alert.state != "firing" or alert.exception is not None:
            return ()
        return tuple(
            name
            for name, destination in self._destinations.items()
            if name not in alert.told and is_routed(alert, rule, destination)
        )

    def _record(
        self, alert: Alert, before: Alert | None, now: float, author: str | None = None
    ) -> Alert:
        alerts = self._store.alerts
        alert = alerts.save(alert)
        if alert.listed and (before is None or before.state != alert.state):
            alerts.log(
                alert, LogEntry(now, alert.state, author, alert.latest.summary, alert.latest)
            )
        if alert.exception != (before.exception if before else None):
            text = alert.exception or "The exception has ended."
            alerts.log(alert, LogEntry(now, "exception", None, text))
        return alert

    def _queue(
        self, news: list[tuple[Alert, tuple[str, ...]]], now: float, to_unknown: bool = False
    ) -> None:
        """One message to each destination for the alerts that changed together.

        `to_unknown` also queues for destinations that only a newer configuration has.
        """
        by_destination = defaultdict(list)
        for alert, names in news:
            for name in names if to_unknown else self._destinations.keys() & names:
                by_destination[name].append(alert)
        for name, alerts in by_destination.items():
            destination = self._destinations.get(name)
            most = destination.kind.most_alerts if destination else 1
            for first in range(0, len(alerts), most):
                self._store.outbox.add(name, alerts[first : first + most], now)

    def note(self, alert_id: int, author: str, text: str, now: float) -> None:
        with self._store.write():
            entry = LogEntry(now, "note", checked("name", author), checked("note", text))
            self._store.alerts.log(self._find(alert_id), entry)

    def close(self, alert_id: int, author: str, reason: str, now: float) -> None:
        author, reason = checked("name", author), checked("reason", reason)
        with self._store.write():
            alert = self._find(alert_id)
            if alert.state == "resolved":
                raise InputError(f"alert {alert_id} is already closed ({alert.resolution})")
            running = self._store.policies.running().get(alert.key.policy)
            version = running.policy.version if running else alert.finding.version
            closed = alert.closed(now, "manual", Finding(version, f"Closed by {author}: {reason}"))
            self._queue([(self._record(closed, alert, now, author), alert.told)], now)

    def _find(self, alert_id: int) -> Alert:
        alert = self._store.alerts.get(alert_id) if 0 < alert_id < 2**63 else None
        if alert is None:
            raise InputError(f"there is no alert {alert_id}; `fairgauge alerts list` shows the ids")
        return alert


def checked(what: str, text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_NOTE_LENGTH:
        raise InputError(f"the {what} must hold from 1 to {MAX_NOTE_LENGTH:,} characters")
    return text.strip().encode(errors="replace").decode()
