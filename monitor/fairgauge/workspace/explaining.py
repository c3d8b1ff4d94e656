"""Explains stored alerts, and lists what else changed when their gap opened."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

from fairgauge.base.groups import MODEL_VERSION, UNKNOWN
from fairgauge.base.times import Period, format_optional_time, format_time, parse_time
from fairgauge.counts.counts import Counts
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.evaluate.table import TableTooLargeError
from fairgauge.policy.explain.explanation import Explanation, explain, searched_period, unexplained
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.repairs import repair_in_words
from fairgauge.workspace.history import history
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# In a flood of alerts, the rest are sent without a cause rather than late.
_SECONDS_BEFORE_NOTIFYING = 1.5
_NEAR_SHARE = 4
"""A change is near if it lies within the rule's window divided by this."""
_LEAST_LOST = 10


class Explainer:
    """It remembers the counts that it reads, so it is for one moment."""

    def __init__(self, workspace: Workspace, now: float) -> None:
        self._workspace, self._now = workspace, now
        self._read: dict[Any, Counts] = {}

    def before_notifying(
        self, alerts: Iterable[Alert], policies: Iterable[Policy]
    ) -> dict[AlertKey, Explanation]:
        found, deadline = {}, time.monotonic() + _SECONDS_BEFORE_NOTIFYING
        rules = {(policy.name, rule.name): rule for policy in policies for rule in policy.rules}
        for alert in alerts:
            try:
                if time.monotonic() < deadline:
                    found[alert.key] = self._explain(alert, rules[alert.key[:2]])[0]
            except Exception:
                log.exception("an alert could not be explained", extra={"rule": alert.key.rule})
        return found

    def rule_of(self, alert: Alert) -> Rule | None:
        """As it was when the alert fired."""
        file = self._workspace.store.policies.version(alert.key.policy, alert.finding.version)
        rules = (
            file.policy.rules if file and alert.key.model in self._workspace.config.models else ()
        )
        return next((rule for rule in rules if rule.name == alert.key.rule), None)

    def _explain(self, alert: Alert, rule: Rule | None) -> tuple[Explanation, Counts]:
        name, verdict = alert.key.model, alert.breach
        if verdict is None:
            return unexplained("The alert is that a rule cannot judge. It says why."), Counts()
        if rule is None:
            return unexplained("Its model is no longer configured."), Counts()
        model = self._workspace.config.models[name]
        start, end = searched_period(rule, model, verdict, alert.resolved_at or self._now)
        if (key := (name, alert.key[:2], start, end)) not in self._read:
            own = rule.model_copy(update={"model": (name,)})
            first = start + rule.window + rule.delay
            read = self._workspace.counts([own], first, end + rule.delay, self._now, [name])
            self._read[key] = read[name]
        try:
            return explain(rule, model, self._read[key], verdict, (start, end)), self._read[key]
        except TableTooLargeError:
            return unexplained("Its rule has too many groups to be explained."), Counts()

    def describe(self, alert: Alert) -> dict[str, Any]:
        """As `/v1/alerts/{id}/explanation` gives it."""
        rule = self.rule_of(alert)
        found, counts = self._explain(alert, rule)
        at = alert.started_at if found.began is None or found.is_older else found.began
        reach = rule.window // _NEAR_SHARE if rule else 0
        changes = [*self._changes(alert, counts, (int(at - reach), int(at + reach) + 1))]
        # A stricter limit can start an alert long after the gap opened.
        near_start = int(alert.started_at - reach), int(alert.started_at) + 1
        changes += [c for c in self._changes(alert, Counts(), near_start) if c not in changes]
        return {
            "id": alert.id,
            "began": format_optional_time(found.began),
            "or_earlier": found.is_older,
            "causes": found.causes,
            "changes": sorted(changes, key=lambda change: change["at"]),
            "summary": found.summary,
        }

    def _changes(self, alert: Alert, counts: Counts, near: Period) -> Iterator[dict[str, str]]:
        store, key = self._workspace.store, alert.key

        def change(at: float, kind: str, text: str) -> dict[str, str]:
            return {"at": format_time(at), "kind": kind, "text": text}

        for entry in history(store):
            if not near[0] <= (at := parse_time(entry["at"])) < near[1]:
                continue
            if entry.get("policy") == key.policy and entry.get("before"):
                own = [line for line in entry["changes"] if line.startswith(f"{key.rule}: ")]
                text = f"Policy {key.policy} {entry['version']} took effect"
                yield change(at, "policy", f"{text}: {'; '.join(own) or 'this rule is as it was'}")
            elif entry.get("model") == key.model and entry["changes"]:
                yield change(at, "definition", f"The model changed: {'; '.join(entry['changes'])}")
        for repair in store.repairs.touching(near):
            if repair["model"] == key.model:
                yield change(parse_time(repair["at"]), "feed", repair_in_words(repair))
        for part, rows in counts.signs.lost.items():
            rows = rows[(rows[:, 0] >= near[0]) & (rows[:, 0] < near[1])]
            if (lost := rows[:, 1].sum()) >= _LEAST_LOST:
                what = "were rejected" if part == "decision" else f"lost their {part}"
                yield change(rows[0, 0], "feed", f"{lost:,} decisions {what}")
        for attribute, value, at in _newcomers(counts, near):
            kind = "definition" if attribute == MODEL_VERSION else "feed"
            yield change(at, kind, f"The first decision with {attribute} {value}")


def _newcomers(counts: Counts, near: Period) -> list[tuple[str, str, int]]:
    """The values that first occur in a period, the earliest few."""
    first: dict[tuple[str, str], int] = {}
    for bucket, cell in sorted(counts.outcomes[counts.statistics.total() > 0, :2].tolist()):
        for pair in counts.cells[cell]:
            first.setdefault(pair, bucket)
    start = max(near[0], int(counts.buckets.min(initial=near[1])) + 1)
    new = [
        (*pair, at) for pair, at in first.items() if start <= at < near[1] and pair[1] != UNKNOWN
    ]
    return [each for each in new if each[0] != LIKELIEST][:5]
