"""Alerts, and the log of what happened to each."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import msgspec

from fairgauge.base.times import ALL_TIME, Period, format_time
from fairgauge.policy.alerts.alert import Alert, AlertKey, AlertState, Statement, describe_alert
from fairgauge.policy.evaluate.records import AlertRecord, LogRecord
from fairgauge.store.backends.database import Tables, to_json

_DECODE_ALERT = msgspec.json.Decoder(Alert).decode
_DECODE_FINDING = msgspec.json.Decoder(Statement).decode


class LogEntry(NamedTuple):
    """One line of an alert's history."""

    at: float
    event: str
    """A state, `exception`, `notified`, `not_notified`, or what someone did."""
    author: str | None
    text: str
    finding: Statement | None = None


class Alerts(Tables):
    """The part of the store that holds alerts and their logs."""

    def open(self) -> dict[AlertKey, Alert]:
        return {alert.key: alert for alert in self._select("resolved_at IS NULL")}

    def open_at(self, time: float) -> list[Alert]:
        """The alerts that were open at a past time, without what has happened to them since."""
        alerts = self._select(
            "started_at <= ? AND (resolved_at IS NULL OR resolved_at > ?)", time, time
        )
        return [alert.as_it_stood(time) for alert in alerts]

    def get(self, alert_id: int) -> Alert | None:
        return next(iter(self._select("listed = 1 AND id = ?", alert_id)), None)

    def listed(
        self, state: str | None = None, period: Period = ALL_TIME, limit: int | None = None
    ) -> list[Alert]:
        """The latest alerts that were open at some time in the period, oldest first."""
        conditions = {None: "true", "open": "resolved_at IS NULL"}
        conditions |= {name: f"state = '{name}'" for name in get_args(AlertState)}
        return self._select(
            f"listed = 1 AND {conditions[state]} "
            "AND (resolved_at IS NULL OR resolved_at >= ?) "
            "AND started_at < ? ORDER BY id DESC LIMIT ?",
            *period,
            limit or 2**62,
        )[::-1]

    def last_closings(self, keys: Collection[AlertKey], until: float) -> dict[AlertKey, float]:
        """When some alerts last closed so that they spent their evidence, up to a time."""
        with self._database.read() as connection:
            wanted = connection.sql.values("?", "t")
            closed = self._select(
                f"fingerprint IN ({wanted}) AND resolved_at <= ? ORDER BY resolved_at",
                to_json([key.fingerprint for key in keys]),
                until,
            )
        return {alert.key: alert.resolved_at or 0 for alert in closed if alert.spends_its_evidence}

    def _select(self, condition: str, *values: float | str) -> list[Alert]:
        rows = self._database.rows(f"SELECT id, body FROM alerts WHERE {condition}", values)
        return [replace(_DECODE_ALERT(body), id=alert_id) for alert_id, body in rows]

    def save(self, alert: Alert) -> Alert:
        """Store an alert as it now is, and return it with its id."""
        with self._database.write() as connection:
            values = alert.listed, alert.state, alert.resolved_at, to_json(alert)
            if alert.id is None:
                ((alert_id,),) = connection.execute(
                    "INSERT INTO alerts (listed, state, resolved_at, body, fingerprint, "
                    "started_at) VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
                    (*values, alert.key.fingerprint, alert.started_at),
                ).fetchall()
            else:
                update = "UPDATE alerts SET listed = ?, state = ?, resolved_at = ?, body = ?"
                alert_id = alert.id
                connection.execute(f"{update} WHERE id = ?", (*values, alert_id))
            if alert.state == "resolved" and not alert.listed:
                connection.execute("DELETE FROM alerts WHERE id = ?", (alert_id,))
        return replace(alert, id=alert_id)

    def log(self, alert: Alert, entry: LogEntry) -> None:
        self._database.change(
            "INSERT INTO alert_log (alert, at, event, author, text, finding) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (alert.id, *entry[:-1], to_json(entry.finding) if entry.finding else None),
        )

    def with_history(self, alerts: Sequence[Alert]) -> list[AlertRecord]:
        """The alerts as they are published, each with its log."""
        logs: defaultdict[int | None, list[LogRecord]] = defaultdict(list)
        with self._database.read() as connection:
            for alert, at, event, author, text, stored in connection.execute(
                "SELECT alert, at, event, author, text, finding FROM alert_log "
                f"WHERE alert IN ({connection.sql.values('?', 'i')}) ORDER BY id",
                (to_json([alert.id for alert in alerts]),),
            ):
                entry = LogRecord(at=format_time(at), event=event, by=author, text=text)
                if stored:
                    finding = _DECODE_FINDING(stored)
                    entry |= {"version": finding.version, "verdicts": finding.verdicts}
                logs[alert].append(entry)
        return [{**describe_alert(alert), "history": logs[alert.id]} for alert in alerts]
