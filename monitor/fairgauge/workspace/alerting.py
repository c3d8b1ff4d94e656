"""Stores alerts' changes together with the notifications that they cause."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fairgauge.base.errors import InputError, NotFoundError
from fairgauge.base.times import DAY, parse_duration, parse_time
from fairgauge.config.service import Config
from fairgauge.notify.ordering import worst_alerts_first
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.policy.alerts.alert import (
    BARE_ACKNOWLEDGEMENT,
    FRESH_FOR,
    Alert,
    KeptExplanation,
    Silence,
    Statement,
)
from fairgauge.policy.alerts.endings import as_sentence
from fairgauge.policy.alerts.lifecycle import OpenAlerts, advance, rules_by_name, withdraw
from fairgauge.policy.alerts.places import AssessmentIndex
from fairgauge.policy.alerts.statements import present_statement
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.explain.explanation import cause_in_words
from fairgauge.policy.spec.rules import Rule
from fairgauge.store.alerts.history import LogEntry
from fairgauge.store.store import Store
from fairgauge.workspace.authorship import checked_text
from fairgauge.workspace.installation import Installation
from fairgauge.workspace.rounds import Round
from fairgauge.workspace.usual_volume import accept_present_volume

log = logging.getLogger(__name__)
LONGEST_SILENCE = 90 * DAY
_PRESENT_EVERY = 60
"""Seconds between the figures that an open alert keeps, for its page and for renewed leases."""


class Alerting:
    """Makes every change to stored alerts, for an evaluation or for a person."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store, self._installation = store, Installation(config, store)
        self._destinations = {
            destination.name: destination for destination in destinations(config.receivers)
        }

    def update(self, round_: Round) -> list[Alert]:
        """Apply one evaluation, in one transaction, and return the alerts that are then open."""
        store, now = self._store, round_.now
        with store.write():
            before = {key: self._taken_over(alert) for key, alert in store.alerts.open().items()}
            alerts = dict(before)
            # A replica with an older configuration cannot tell what the newer one still covers.
            outdated = store.leadership.is_outdated()
            changes = [] if outdated else withdraw(alerts, round_.endings, now)
            changes += self._moved(alerts, before, round_)
            saved = [self._record(change, before.get(change.key), now) for change in changes]
            alerts |= {alert.key: alert for alert in saved if alert.state != "resolved"}
            news = [(alert, alert.told) for alert in saved if alert.state == "resolved"]
            rules, index = rules_by_name(round_.policies), AssessmentIndex(round_.assessments)
            for key, stored in alerts.items():
                alert, receivers = self._to_tell(stored, rules.get(key.rule_name), now)
                alert = _explained(alert, round_.explanations.get(key))
                alert = _refreshed(alert, index, now, is_being_sent=bool(receivers))
                if alert is not stored:
                    alerts[key] = store.alerts.save(alert)
                news.append((alert, receivers))
            self._queue(news, now, to_unknown=outdated)
        for alert in saved:
            if alert.listed:
                details = {"alert": alert.id, "summary": alert.latest.summary}
                log.info("alert %s", alert.state, extra=details | {"labels": alert.labels})
        return list(alerts.values())

    def _taken_over(self, stored: Alert) -> Alert:
        alert = self._installation.taking_over(stored)
        return stored if alert is stored else self._store.alerts.save(alert)

    def _moved(self, alerts: OpenAlerts, before: OpenAlerts, round_: Round) -> Iterator[Alert]:
        """The round's changes. An alert that may not close yet is put back among the open ones."""
        is_behind = self._store.clock.is_behind(round_.now)
        times = np.array([round_.now])
        for alert in advance(alerts, round_.assessments, times, True, round_.endings):
            key = alert.key
            if alert.state != "resolved":
                is_new = key not in before or before[key].finding is not alert.finding
                yield replace(alert, repair_step=round_.repair_step) if is_new else alert
            elif (ended := _settled(alert, round_)) and (not is_behind or _needs_no_clock(ended)):
                yield ended
            else:
                alerts[key] = before[key]
        for key, unfounded in round_.unfounded.items():
            is_still_open = key in alerts and alerts[key].id == unfounded.id
            if is_still_open and (not is_behind or _needs_no_clock(unfounded)):
                yield _with_ending(alerts.pop(key), unfounded)

    def _to_tell(
        self, alert: Alert, rule: Rule | None, now: float
    ) -> tuple[Alert, tuple[str, ...]]:
        """An open alert as it is to be stored, and the receivers that must hear of it now."""
        if alert.silence and alert.silence.until <= now:
            alert = replace(alert, silence=None)
            self._store.alerts.log(alert, LogEntry(now, "silence_ended", None, "It has run out."))
        if alert.muted and alert.told:
            # The receivers are asked to let go, and so hear of it afresh when it ends.
            return replace(alert, told=()), alert.told
        if rule and (new := self._not_notified(alert, rule)):
            return self._installation.telling(alert, new), new
        return alert, ()

    def _not_notified(self, alert: Alert, rule: Rule) -> tuple[str, ...]:
        if alert.state != "firing" or alert.muted:
            return ()
        return tuple(
            name
            for name, destination in self._destinations.items()
            if name not in alert.told
            and rule.is_sent_to(destination.receiver, alert.labels["severity"])
        )

    def _record(
        self, alert: Alert, before: Alert | None, now: float, author: str | None = None
    ) -> Alert:
        """Save an alert, and log any change of its state or its exception."""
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
        """Queue one message to each destination for the alerts that changed together.

        `to_unknown` also queues for destinations that only a newer configuration has.
        """
        by_destination = defaultdict(list)
        for alert, names in news:
            for name in names if to_unknown else self._destinations.keys() & names:
                by_destination[name].append(alert)
        for name, alerts in by_destination.items():
            destination = self._destinations.get(name)
            most = destination.kind.most_alerts if destination else 1
            in_order = worst_alerts_first(alerts)
            for first in range(0, len(in_order), most):
                self._store.outbox.add(name, in_order[first : first + most], now)

    def note(self, alert_id: int, author: str, text: str, now: float) -> None:
        with self._store.write():
            entry = LogEntry(now, "note", checked_text("name", author), checked_text("note", text))
            self._store.alerts.log(self.find(alert_id), entry)

    def acknowledge(self, alert_id: int, author: str, reason: str, now: float) -> None:
        entry = _entry(now, "acknowledged", author, reason.strip() or BARE_ACKNOWLEDGEMENT)
        self._act(alert_id, entry, acknowledged_by=entry.author)

    def assign(self, alert_id: int, author: str, to: str, reason: str, now: float) -> None:
        to = checked_text("assignee", to)
        self._act(alert_id, _entry(now, "assigned", author, f"To {to}. {reason}"), assigned_to=to)

    def silence(self, alert_id: int, author: str, until: float, reason: str, now: float) -> None:
        """Silence an alert. Its receivers hear at the next evaluation, and again at the end."""
        if not now < until <= now + LONGEST_SILENCE:
            raise InputError(
                "a silence must end in the future, within 90 days; for longer, add an exception "
                "to the rule"
            )
        silence = Silence(until, checked_text("name", author), checked_text("reason", reason))
        text = f"Until {format_moment(until)}. {silence.reason}"
        self._act(alert_id, _entry(now, "silenced", author, text), silence=silence)

    def _act(self, alert_id: int, entry: LogEntry, **fields: Any) -> None:
        """Change some fields of an open alert, and log who did."""
        with self._store.write():
            alert = self._store.alerts.save(replace(self._find_open(alert_id), **fields))
            self._store.alerts.log(alert, entry)

    def _find_open(self, alert_id: int) -> Alert:
        if (alert := self.find(alert_id)).state == "resolved":
            raise InputError(f"alert {alert_id} is already closed ({alert.resolution})")
        return alert

    def close(self, alert_id: int, author: str, reason: str, now: float) -> None:
        author, reason = checked_text("name", author), checked_text("reason", reason)
        with self._store.write():
            alert = self._installation.taking_over(self._find_open(alert_id))
            running = self._store.policies.running().get(alert.key.policy)
            version = running.policy.version if running else alert.finding.version
            outcome = Statement(version, f"Closed by {author}: {reason}", at=now)
            if abs(now - alert.latest_at) <= FRESH_FOR:
                text = f"{as_sentence(outcome.summary)} {alert.latest.summary}"
                outcome = Statement(version, text, alert.latest.value, alert.latest.limit, at=now)
            closed = replace(alert.closed(now, "manual", outcome), closed_by=author)
            self._queue([(self._record(closed, alert, now, author), alert.told)], now)
            if alert.key.kind == "unknown":
                accept_present_volume(self._store, alert.key, now)

    def find(self, alert_id: int) -> Alert:
        return find_alert(self._store, alert_id)


def _entry(now: float, event: str, author: str, text: str) -> LogEntry:
    return LogEntry(now, event, checked_text("name", author), checked_text("reason", text.strip()))


def find_alert(store: Store, alert_id: int) -> Alert:
    alert = store.alerts.get(alert_id) if 0 < alert_id < 2**63 else None
    if alert is None:
        raise no_such_alert(alert_id)
    return alert


def end_of_silence(until: str | float | None, length: str | None, now: float) -> float:
    if bool(until) == bool(length):
        raise InputError("a silence has an end: give either `until` or `for`")
    return parse_time(until) if until else round(now + parse_duration(length))


def no_such_alert(alert_id: int) -> NotFoundError:
    return NotFoundError(f"there is no alert {alert_id}; `fairgauge alerts list` shows the ids")


def _settled(closed: Alert, round_: Round) -> Alert | None:
    """A closed alert with what the round found out about repairs. None if it must stay open."""
    if closed.resolution != "recovered" or closed.key.kind != "breach":
        return closed
    if (settled := round_.recoveries.get(closed.key)) is None:
        return None
    return _with_ending(closed, settled)


def _with_ending(alert: Alert, ended: Alert) -> Alert:
    """An alert with only the ending that a round gave it: someone may have acted on it since."""
    assert ended.resolved_at is not None and ended.resolution and ended.outcome
    closed = alert.closed(ended.resolved_at, ended.resolution, ended.outcome)
    return replace(closed, repairs=ended.repairs, was_unfounded=ended.was_unfounded)


def _needs_no_clock(closed: Alert) -> bool:
    """Whether an end holds under a clock that is behind.

    Such a clock judges the past, which can show a repair but no breach's end.
    """
    is_corrected = closed.resolution == "corrected" and closed.started_at <= closed.latest_at
    return is_corrected or not closed.listed


def _refreshed(alert: Alert, index: AssessmentIndex, now: float, is_being_sent: bool) -> Alert:
    """An open alert with the present figure, if the one that it holds is old or is to be sent."""
    age = abs(now - alert.latest_at)
    is_due = age >= _PRESENT_EVERY or (is_being_sent and age > 0)
    if not (is_due and alert.listed and (groupings := index.groupings(alert.key))):
        return alert
    present = present_statement(alert.key, groupings, 0, now, live=True)
    return replace(alert, present=replace(present, verdicts=[]))


def _explained(alert: Alert, explanation: KeptExplanation | None) -> Alert:
    if explanation is None:
        return alert
    alert = replace(alert, explanation=explanation)
    if explanation.or_earlier or explanation.began is None:
        return alert
    cause = cause_in_words(explanation.causes[0]) if explanation.causes else None
    return replace(alert, began=explanation.began, cause=cause)
