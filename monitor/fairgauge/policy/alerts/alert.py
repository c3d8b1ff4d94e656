"""An alert, and what one evaluation does to it."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from fairgauge.base.groups import Cell, join_pairs, join_values
from fairgauge.base.times import format_optional_time, format_time
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.evaluate.records import AlertRecord, Approval, VerdictRecord
from fairgauge.policy.explain.causes import Cause

AlertState = Literal["pending", "firing", "resolved"]
Resolution = Literal["recovered", "limit_changed", "corrected", "retired", "withdrawn", "manual"]
FRESH_FOR = 300
"""Seconds for which a finding may pass for the present."""
BARE_ACKNOWLEDGEMENT = "Someone is looking at it."
"""What the log says of an acknowledgement that came with no words of its own."""
INSTANCE_LABEL = "fairgauge_instance"
"""The label that names the installation, by its `external_url`."""


class AlertKey(NamedTuple):
    """What an alert is about. It holds no version, so a new one does not restart the alert."""

    policy: str
    rule: str
    model: str
    kind: Literal["breach", "unknown"] = "breach"
    """`unknown`: the rule has been unable to judge any grouping, or the one in `group`."""
    segment: Cell = ()
    group: Cell = ()
    """For an `unknown` alert, a grouping's attributes with empty values."""

    @property
    def named_group(self) -> dict[str, str]:
        return dict(self.group) if self.kind == "breach" else {}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:16]

    @property
    def labels(self) -> dict[str, str]:
        labels = {
            "alertname": self.rule,
            "policy": self.policy,
            "model": self.model,
            "by": ",".join(name for name, _ in self.group),
            "group": join_values(self.named_group.values()),
        }
        if self.segment:
            labels["segment"] = join_pairs(dict(self.segment))
        return labels | ({"kind": self.kind} if self.kind == "unknown" else {})


@dataclass(frozen=True)
class Statement:
    """What an evaluation said about an alert's subject."""

    version: str
    summary: str
    value: str = ""
    limit: str = ""
    verdicts: list[VerdictRecord] = field(default_factory=list)
    at: float | None = None
    """The evaluation's time. Stores of format 3 did not keep it."""


@dataclass(frozen=True)
class KeptExplanation:
    """Why an alert fired, as the counts showed it before any repair or retention changed them."""

    made_at: float
    began: int | None
    or_earlier: bool
    causes: list[Cause]
    summary: str
    feed_changes: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Silence:
    until: float
    by: str
    reason: str


@dataclass(frozen=True)
class Whereabouts:
    """Where an installation is reached, and where its store lies."""

    address: str
    store: str


@dataclass(frozen=True)
class Alert:
    key: AlertKey
    started_at: float
    finding: Statement
    """What it fired on, or while it is pending, what it opened on."""
    labels: dict[str, str]
    """Frozen once it fires, since receivers know an alert by its labels."""
    fired_at: float | None = None
    resolved_at: float | None = None
    resolution: Resolution | None = None
    outcome: Statement | None = None
    """What stood behind its closing."""
    exception: str | None = None
    """The reason of the policy's exception that keeps it from being notified."""
    told: tuple[str, ...] = ()
    """The receivers that have been sent its firing, and so will be sent its end.

    The store holds it under this name.
    """
    id: int | None = None
    began: int | None = None
    """When the gap opened, as the counts showed when it fired, if they showed a change."""
    cause: str | None = None
    """The leading one, in a sentence."""
    acknowledged_by: str | None = None
    assigned_to: str | None = None
    silence: Silence | None = None
    present: Statement | None = None
    """While it is open: a later finding, without verdicts, for messages to give."""
    explanation: KeptExplanation | None = None
    repair_step: int = 0
    """The number of the last step of a repair that the counts behind `finding` held."""
    repairs: tuple[int, ...] = ()
    """The ids of the repairs that its outcome names."""
    closed_under: Approval | None = None
    """The version of its policy that changed or withdrew its rule."""
    closed_by: str | None = None
    """The person who closed it."""
    told_by: Whereabouts | None = None
    """The installation that sent it to the receivers in `told`."""
    incident_keys: dict[str, str] = field(default_factory=dict)
    """By receiver: what ties its end to its firing. Stores of format 3 hold none."""

    @property
    def fingerprint(self) -> str:
        """For receivers: the same whenever this installation alerts on this subject."""
        if (instance := self.labels.get(INSTANCE_LABEL)) is None:
            return self.key.fingerprint
        return hashlib.sha256(json.dumps([self.key, instance]).encode()).hexdigest()[:16]

    @property
    def muted(self) -> str | None:
        """What keeps it from being notified, in words that follow "silenced"."""
        if self.silence:
            until = format_time(self.silence.until)
            return f"by {self.silence.by} until {until} ({self.silence.reason})"
        return None if self.exception is None else f"by an exception ({self.exception})"

    @property
    def breach(self) -> VerdictRecord | None:
        """The verdict that it fired on."""
        return next((v for v in self.finding.verdicts if v["status"] == "breach"), None)

    @property
    def state(self) -> AlertState:
        if self.resolved_at is not None:
            return "resolved"
        return "pending" if self.fired_at is None else "firing"

    @property
    def listed(self) -> bool:
        """A rule that cannot judge for a while is no alert until `unknown_for` has passed."""
        return self.key.kind == "breach" or self.fired_at is not None

    @property
    def latest(self) -> Statement:
        return self.outcome or self.present or self.finding

    @property
    def latest_at(self) -> float:
        return self.latest.at or self.resolved_at or self.fired_at or self.started_at

    @property
    def references(self) -> dict[str, dict[str, str]]:
        """For each metric in which it was found in breach of a gap: the other group.

        Of several classes in breach, the last one's stands.
        """
        return {
            verdict["metric"]: verdict["reference"]
            for verdict in self.finding.verdicts
            if verdict["status"] == "breach"
            and verdict["compared"] != "value"
            and isinstance(verdict["reference"], dict)
        }

    def as_it_stood(self, time: float) -> "Alert":
        """At a time when it was open. Who had it then is in its log, and is left out here."""
        has_fired = self.fired_at is not None and self.fired_at <= time
        fired_at = self.fired_at if has_fired else None
        return Alert(
            self.key, self.started_at, self.finding, self.labels, fired_at,
            id=self.id, began=self.began, cause=self.cause,
        )  # fmt: skip

    def closed(self, now: float, resolution: Resolution, outcome: Statement) -> "Alert":
        return replace(self, resolved_at=now, resolution=resolution, outcome=outcome, present=None)


def next_state(alert: Alert | None, signal: int, now: float, hold: float) -> AlertState | None:
    """The state that an evaluation moves an alert to, or None if it stays as it is."""
    if signal == Signal.BREACHED:
        if alert is None:
            return "pending" if hold else "firing"
        return "firing" if alert.state == "pending" and now - alert.started_at >= hold else None
    if alert is None or signal == Signal.UNKNOWN:
        return None
    return "resolved" if signal == Signal.RECOVERED or alert.state == "pending" else None


def describe_alert(alert: Alert) -> AlertRecord:
    """An alert as `/v1/alerts` gives it."""
    key = alert.key
    return {
        "id": alert.id,
        "policy": key.policy,
        "version": alert.finding.version,
        "rule": key.rule,
        "model": key.model,
        "kind": key.kind,
        "segment": dict(key.segment),
        "by": [name for name, _ in key.group],
        "group": key.named_group,
        "state": alert.state,
        "severity": alert.labels["severity"],
        "started_at": format_time(alert.started_at),
        "fired_at": format_optional_time(alert.fired_at),
        "resolved_at": format_optional_time(alert.resolved_at),
        "resolution": alert.resolution,
        "exception": alert.exception,
        "began": format_optional_time(alert.began),
        "cause": alert.cause,
        "acknowledged_by": alert.acknowledged_by,
        "assigned_to": alert.assigned_to,
        "silenced_until": format_optional_time(alert.silence.until if alert.silence else None),
        "summary": alert.finding.summary,
        "closing_summary": alert.outcome.summary if alert.outcome else None,
        "closed_by": alert.closed_by,
        "closed_under": alert.closed_under,
        "repairs": list(alert.repairs),
        "present_summary": alert.present.summary if alert.present else None,
        "present_at": format_optional_time(alert.present.at if alert.present else None),
        "labels": alert.labels,
        "verdicts": alert.finding.verdicts,
    }
