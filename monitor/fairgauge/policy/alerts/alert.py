"""An alert, and what one evaluation does to it."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypedDict

from fairgauge.base.groups import Cell, join_pairs, join_values
from fairgauge.base.times import format_optional_time, format_time
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.evaluate.records import AlertRecord, Approval, VerdictRecord
from fairgauge.policy.explain.causes import Cause

AlertState = Literal["pending", "firing", "resolved"]
Resolution = Literal["recovered", "limit_changed", "corrected", "retired", "withdrawn", "manual"]
FRESH_FOR = 300
"""Seconds for which a statement may pass for the present."""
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
    """An `unknown` alert has a grouping's attributes here, with empty values."""

    @property
    def rule_name(self) -> tuple[str, str]:
        """The names of its policy and its rule."""
        return self.policy, self.rule

    @property
    def rule_and_model(self) -> tuple[str, str, str]:
        return self.policy, self.rule, self.model

    @property
    def by(self) -> tuple[str, ...]:
        """The attributes of its grouping."""
        return tuple(name for name, _ in self.group)

    @property
    def subject(self) -> dict[str, str]:
        """The values of its segment and its group."""
        return dict(self.segment + self.group)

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
            "by": ",".join(self.by),
            "group": join_values(self.named_group.values()),
        }
        if self.segment:
            labels["segment"] = join_pairs(dict(self.segment))
        if self.kind == "unknown":
            labels["kind"] = self.kind
        return labels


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


class NearbyChange(TypedDict):
    """Something else that changed around the time when an alert's gap opened."""

    at: str
    kind: str
    text: str


@dataclass(frozen=True)
class KeptExplanation:
    """Why an alert fired, as the counts showed it before any repair or retention changed them."""

    made_at: float
    began: int | None
    or_earlier: bool
    causes: list[Cause]
    summary: str
    feed_changes: list[NearbyChange] = field(default_factory=list)


@dataclass(frozen=True)
class Silence:
    """Someone's request that an alert notify nobody for a while."""

    until: float
    by: str
    reason: str


@dataclass(frozen=True)
class Whereabouts:
    """The address at which an installation is reached, and the place of its store."""

    address: str
    store: str


@dataclass(frozen=True)
class Alert:
    """One alert, from its opening to its end. The store holds it as JSON, under these names."""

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
    """The receivers that have been sent its firing, and so will be sent its end."""
    id: int | None = None
    began: int | None = None
    """When the gap opened, as the counts showed when it fired, if they showed a change."""
    cause: str | None = None
    """The leading cause of the gap, in a sentence."""
    acknowledged_by: str | None = None
    assigned_to: str | None = None
    silence: Silence | None = None
    present: Statement | None = None
    """While it is open: a later statement, without verdicts, for messages to give."""
    explanation: KeptExplanation | None = None
    repair_step: int = 0
    """The number of the last step of a repair that the counts behind `finding` held."""
    repairs: tuple[int, ...] = ()
    """The ids of the repairs that its outcome names."""
    was_unfounded: bool = False
    """Whether it closed because repairs took away the evidence of the long span it fired on."""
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
        """What receivers know it by: the same whenever this installation alerts on its subject."""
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
        """The verdict that it fired on. Of several in breach, the one that its summary gives."""
        breaches = [verdict for verdict in self.finding.verdicts if verdict["status"] == "breach"]
        summarized = (verdict for verdict in breaches if verdict["summary"] == self.finding.summary)
        return next(summarized, breaches[0]) if breaches else None

    @property
    def state(self) -> AlertState:
        if self.resolved_at is not None:
            return "resolved"
        return "pending" if self.fired_at is None else "firing"

    @property
    def listed(self) -> bool:
        """Whether people are shown it. An `unknown` alert is not until `unknown_for` has passed."""
        return self.key.kind == "breach" or self.fired_at is not None

    @property
    def spends_its_evidence(self) -> bool:
        """Whether it has closed so that no long span may reach back past that.

        One that merely lapsed while it was pending has told nobody, so its evidence stands. So
        does what is left of an unfounded one's, since retracted decisions may yet be sent again.
        """
        was_raised = self.fired_at is not None or self.resolution == "manual"
        return self.resolved_at is not None and was_raised and not self.was_unfounded

    @property
    def latest(self) -> Statement:
        return self.outcome or self.present or self.finding

    @property
    def latest_at(self) -> float:
        return self.latest.at or self.resolved_at or self.fired_at or self.started_at

    @property
    def references(self) -> dict[str, dict[str, str]]:
        """The group that it was compared with, for each metric whose gap was in breach.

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
        """The alert at a time when it was open. Who had it then is left to its log."""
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
        "by": list(key.by),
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
