"""Explains stored alerts, and lists what else changed when their gap opened."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fairgauge.base.groups import MODEL_VERSION, UNKNOWN
from fairgauge.base.times import (
    Period,
    format_optional_time,
    format_time,
    parse_duration,
    parse_time,
)
from fairgauge.counts.counts import Counts
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.policy.alerts.alert import Alert, AlertKey, KeptExplanation
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.explain.explanation import Explanation, explain, searched_period, unexplained
from fairgauge.policy.measurement.refusals import TableTooLargeError
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.repairs import repair_in_words
from fairgauge.workspace.history import (
    DefinitionChange,
    PolicyChange,
    Turn,
    definition_changes,
    policy_changes,
)
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# In a flood of alerts, the rest are sent without a cause rather than late, and explained later.
_SECONDS_A_ROUND = 1.5
_TRIES = 16
"""In the window after an alert fires, while no cause stands out."""
_NEAR_SHARE = 4
"""A change is near if it lies within the rule's window divided by this."""
_LEAST_LOST = 10
_CANNOT_JUDGE = "The alert is that a rule cannot judge. It says why."
_REPAIRED = "No explanation was kept, and the decisions of that time have been repaired since."


class Explainer:
    """It remembers the counts that it reads, so it is for one moment."""

    def __init__(self, workspace: Workspace, now: float) -> None:
        self._workspace, self._now = workspace, now
        self._read: dict[Any, Counts] = {}

    def those_due(
        self, alerts: Iterable[Alert], policies: Sequence[Policy]
    ) -> dict[AlertKey, KeptExplanation]:
        """Explanations for open alerts to keep, first for those that fire now."""
        found, deadline = {}, time.monotonic() + _SECONDS_A_ROUND
        in_force = {(p.name, p.version, rule.name): rule for p in policies for rule in p.rules}
        fired = [alert for alert in alerts if alert.fired_at is not None and alert.breach]
        for alert in sorted(
            fired, key=lambda each: (bool(each.explanation), -(each.fired_at or 0))
        ):
            if time.monotonic() >= deadline:
                break
            if not self._is_due(alert):
                continue
            version = alert.key.policy, alert.finding.version, alert.key.rule
            try:
                found[alert.key] = self._to_keep(
                    alert, in_force.get(version) or self.rule_of(alert)
                )
            except Exception:
                log.exception("an alert could not be explained", extra={"rule": alert.key.rule})
                found[alert.key] = self._without_counts(alert, "It could not be explained.")
        return found

    def _is_due(self, alert: Alert) -> bool:
        """An alert fires on little evidence, so a cause may stand out only in the next window."""
        if (kept := alert.explanation) is None:
            return True
        assert alert.breach is not None
        window = parse_duration(alert.breach["window"])
        is_early = kept.made_at < (alert.fired_at or 0) + window
        return not kept.causes and is_early and self._now >= kept.made_at + window / _TRIES

    def _to_keep(self, alert: Alert, rule: Rule | None) -> KeptExplanation:
        """What the counts show, unless they have changed or the alert already knows as much."""
        kept = alert.explanation
        if rule is None or alert.breach is None:
            why = "Its model is no longer configured." if alert.breach else _CANNOT_JUDGE
            return self._without_counts(alert, why)
        if self.was_repaired(alert, rule):
            return self._without_counts(alert, _REPAIRED)
        found, counts = self._explain(alert, rule)
        has_start = found.began is not None and not found.is_older
        knows_as_much = (kept or alert.began) and not has_start
        if knows_as_much or (kept and alert.began and not found.causes):
            return self._without_counts(alert, found.summary)
        near = _near(found.began if found.began and has_start else alert.started_at, rule)
        return KeptExplanation(self._now, *found, [*_feed_changes(counts, near)])

    def _without_counts(self, alert: Alert, otherwise: str) -> KeptExplanation:
        """What the alert already holds. One from a store of format 3 has a start and a cause."""
        if alert.explanation:
            return replace(alert.explanation, made_at=self._now)
        summary = otherwise
        if alert.began is not None:
            summary = f"It began around {format_moment(alert.began)}. {alert.cause or ''}".strip()
        return KeptExplanation(self._now, alert.began, False, [], summary)

    def _searched(self, alert: Alert, rule: Rule) -> Period:
        assert alert.breach is not None
        model = self._workspace.config.models[alert.key.model]
        return searched_period(
            rule, model, from_record(alert.breach), alert.resolved_at or self._now
        )

    def was_repaired(self, alert: Alert, rule: Rule) -> bool:
        """Whether the decisions that would explain an alert have changed since it fired."""
        if alert.breach is None or alert.fired_at == self._now:
            return False
        period = self._searched(alert, rule)
        repairs = self._workspace.store.repairs.touching(period, alert.fired_at or alert.started_at)
        return any(repair["model"] == alert.key.model for repair in repairs)

    def rule_of(self, alert: Alert) -> Rule | None:
        """As it was when the alert fired."""
        file = self._workspace.store.policies.version(alert.key.policy, alert.finding.version)
        rules = (
            file.policy.rules if file and alert.key.model in self._workspace.config.models else ()
        )
        return next((rule for rule in rules if rule.name == alert.key.rule), None)

    def _explain(self, alert: Alert, rule: Rule) -> tuple[Explanation, Counts]:
        name, verdict = alert.key.model, alert.breach
        start, end = period = self._searched(alert, rule)
        assert verdict is not None
        if (key := (name, alert.key[:2], alert.finding.version, period)) not in self._read:
            for_model = rule.model_copy(update={"model": (name,)})
            first = start + rule.window + rule.delay
            read = self._workspace.counts([for_model], first, end + rule.delay, self._now, [name])
            self._read[key] = read[name]
        model, counts = self._workspace.config.models[name], self._read[key]
        try:
            return explain(rule, model, counts, from_record(verdict), period), counts
        except TableTooLargeError:
            return unexplained("Its rule has too many groups to be explained."), Counts()

    def describe(self, alert: Alert, turns: Sequence[Turn]) -> dict[str, Any]:
        """As `/v1/alerts/{id}/explanation` gives it, to someone who may know of these turns."""
        rule = self.rule_of(alert)
        kept = alert.explanation or self._to_keep(alert, rule)
        at = alert.started_at if kept.began is None or kept.or_earlier else kept.began
        entries: list[DefinitionChange | PolicyChange] = [*policy_changes(turns)]
        entries += definition_changes(self._workspace.store)
        changes = [*kept.feed_changes, *self._recorded_changes(alert, entries, _near(at, rule))]
        # A stricter limit can start an alert long after the gap opened.
        before_start = _near(alert.started_at, rule)[0], int(alert.started_at) + 1
        earlier = self._recorded_changes(alert, entries, before_start)
        changes += [change for change in earlier if change not in changes]
        return {
            "id": alert.id,
            "began": format_optional_time(kept.began),
            "or_earlier": kept.or_earlier,
            "causes": kept.causes,
            "changes": sorted(changes, key=lambda change: change["at"]),
            "summary": kept.summary,
        }

    def _recorded_changes(
        self, alert: Alert, entries: Iterable[DefinitionChange | PolicyChange], near: Period
    ) -> Iterator[dict[str, str]]:
        """The changes to the policy and the model, and the repairs. Their record is never lost."""
        store, key = self._workspace.store, alert.key
        for entry in entries:
            if not near[0] <= entry.at < near[1]:
                continue
            if isinstance(entry, DefinitionChange):
                if entry.model == key.model and entry.lines:
                    text = f"The model changed: {'; '.join(entry.lines)}"
                    yield _change(entry.at, "definition", text)
            elif entry.name == key.policy and entry.before and entry.after:
                what = "; ".join(entry.lines_of(key.rule)) or "this rule is as it was"
                text = f"Policy {key.policy} {entry.after.version} took effect: {what}"
                yield _change(entry.at, "policy", text)
        for repair in store.repairs.touching(near):
            # A repair that was made after the alert fired played no part in that.
            at = parse_time(repair["at"])
            if repair["model"] == key.model and at <= (alert.fired_at or alert.started_at):
                yield _change(at, "feed", repair_in_words(repair))


def _near(at: float, rule: Rule | None) -> Period:
    reach = rule.window // _NEAR_SHARE if rule else 0
    return int(at - reach), int(at + reach) + 1


def _change(at: float, kind: str, text: str) -> dict[str, str]:
    return {"at": format_time(at), "kind": kind, "text": text}


def _feed_changes(counts: Counts, near: Period) -> Iterator[dict[str, str]]:
    for part, rows in counts.feed_health.lost.items():
        rows = rows[(rows[:, 0] >= near[0]) & (rows[:, 0] < near[1])]
        if (lost := rows[:, 1].sum()) >= _LEAST_LOST:
            what = "were rejected" if part == "decision" else f"lost their {part}"
            yield _change(rows.item(0, 0), "feed", f"{lost:,} decisions {what}")
    for attribute, value, at in _newcomers(counts, near):
        kind = "definition" if attribute == MODEL_VERSION else "feed"
        yield _change(at, kind, f"The first decision with {attribute} {value}")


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
