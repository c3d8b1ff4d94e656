"""How each model stands: the one place that sums its verdicts, alerts and feed up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fairgauge.base.times import Period
from fairgauge.notify.ordering import worst_alerts_first
from fairgauge.policy.alerts.alert import Alert, AlertKey, describe_alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import Urgency, urgency, worst_first
from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.policy.evaluate.verdict import WORST_FIRST, Status
from fairgauge.policy.evaluate.waiting import Waiting, waiting_rules
from fairgauge.service.listing import Listing, listings_of
from fairgauge.store.health import Feed
from fairgauge.workspace.workspace import Workspace

STATES = ("breach", "firing", "watch", "unknown", "partial", "idle", "ok")
"""A model's states, worst first. Only the last is good news."""


class Evaluation(NamedTuple):
    """The rules' assessments at one time, and the alerts that were then open."""

    at: float
    assessments: Sequence[Assessment]
    open_alerts: Sequence[Alert]


class Concern(NamedTuple):
    """A breach or a watch, with its open alert if it has one."""

    finding: Finding
    alert: AlertRecord | None


class Unjudged(NamedTuple):
    """A rule's first check that cannot be judged, and how many others cannot."""

    finding: Finding
    others: int


@dataclass(frozen=True)
class Standing:
    """One model's verdicts, open alerts and feed, at the time of an evaluation."""

    name: str
    listings: list[Listing]
    open_alerts: list[Alert]
    feed: Feed
    extent: Period | None = None
    """The period from its first decision to its last."""
    at: float = 0
    newest_decision: float | None = None
    """The decision's own time, whenever it arrived."""
    waiting: Sequence[Waiting] = ()

    @property
    def missed(self) -> Period | None:
        """The model's extent, if all its decisions are too old for the rules to see."""
        reaches = (listing.rule.window + listing.rule.delay for listing in self.listings)
        reach = max(reaches, default=math.inf)
        return self.extent if self.extent and self.extent[1] <= self.at - reach else None

    @cached_property
    def place(self) -> tuple[int, list[Urgency]]:
        """A key that sorts models worst first: by their state, and then by their worst finding."""
        worst = [concern.finding for concern in self.concerns(1)]
        worst = worst or [unjudged.finding for unjudged in self.unjudged(1)]
        return STATES.index(self.state), [*map(urgency, worst)]

    @property
    def _limited(self) -> list[Listing]:
        return [listing for listing in self.listings if listing.rule.limits]

    @cached_property
    def counts(self) -> dict[Status, int]:
        """The model's checks by status."""
        return {s: sum(listing.counts[s] for listing in self.listings) for s in WORST_FIRST}

    @property
    def unsure(self) -> list[Listing]:
        """The listings that have an `ok` which is not assured."""
        return [listing for listing in self._limited if listing.unsure]

    @property
    def state(self) -> str:
        """One of STATES."""
        counts = self.counts
        if counts["breach"]:
            return "breach"
        # An `unknown` alert says no more than the verdicts that agree with it.
        if any(alert.key.kind == "breach" or not counts["unknown"] for alert in self.open_alerts):
            return "firing"
        if counts["watch"]:
            return "watch"
        if counts["unknown"]:
            return "partial" if counts["ok"] else "unknown"
        return "ok" if counts["ok"] else "idle"

    def concerns(self, most: int) -> list[Concern]:
        """The worst breaches and watches."""
        alerts = {alert.key: alert for alert in self.open_alerts}
        outside = (finding for listing in self._limited for finding in listing.worst_outside(most))
        concerns = []
        for finding in worst_first(outside)[:most]:
            segment, group = tuple(finding.segment.items()), tuple(finding.group.items())
            key = AlertKey(finding.policy, finding.rule, self.name, "breach", segment, group)
            alert = describe_alert(alerts[key]) if key in alerts else None
            concerns.append(Concern(finding, alert))
        return concerns

    def unjudged(self, most: int) -> list[Unjudged]:
        """The gravest rules that have a check which cannot be judged."""
        unjudged = [
            Unjudged(listing.worst_unknown(), listing.counts["unknown"] - 1)
            for listing in self._limited
            if listing.counts["unknown"]
        ]
        return sorted(unjudged, key=lambda rule: urgency(rule.finding))[:most]

    def explained(self, most: int) -> list[Finding]:
        """The first gaps that are past a limit only without a control."""
        findings = (finding for listing in self._limited for finding in listing.explained(most))
        return worst_first(findings)[:most]

    def lingering(self, most: int) -> list[AlertRecord]:
        """Open alerts whose group is not past a limit now."""
        if not self.open_alerts:
            return []
        outside = {key for listing in self._limited for key in listing.keys_outside()}
        alerts = [alert for alert in self.open_alerts if alert.key not in outside]
        return [*map(describe_alert, worst_alerts_first(alerts)[:most])]


def evaluate_models(
    workspace: Workspace, names: Sequence[str], now: float, at: float | None = None
) -> Evaluation:
    """Judge some models without moving any alert: now, or as of another time."""
    time, alerts = now if at is None else at, workspace.store.alerts
    # A rule is judged for all its models, since they share its budget of false alerts.
    policies = [
        policy.model_copy(update={"rules": tuple(r for r in policy.rules if r.models(names))})
        for policy in workspace.policies(time, now)
    ]
    open_alerts = alerts.listed("open") if at is None else alerts.open_at(at)
    return Evaluation(time, workspace.assess(policies, time, now), open_alerts)


def standing_of(
    evaluation: Evaluation, name: str, feed: Feed, extent: Period | None, newest: float | None
) -> Standing:
    assessments = [a for a in evaluation.assessments if a.model == name]
    listings, waiting = listings_of(assessments), waiting_rules(assessments)
    alerts = [alert for alert in evaluation.open_alerts if alert.key.model == name and alert.listed]
    alerts.sort(key=lambda alert: alert.id or 0)
    return Standing(name, listings, alerts, feed, extent, evaluation.at, newest, waiting)
