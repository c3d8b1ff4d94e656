"""Explains stored alerts, and lists what else changed when their gap opened."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypedDict

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import (
    DAY,
    Period,
    format_optional_time,
    format_time,
    parse_duration,
    parse_time,
)
from fairgauge.policy.alerts.alert import Alert, AlertKey, KeptExplanation, NearbyChange
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.explain.causes import Cause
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
from fairgauge.workspace.stored_history import StoredHistory
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# In a flood of alerts, the rest are sent without a cause rather than late, and explained later.
_SECONDS_A_ROUND = 1.5
_TRIES = 16
"""How often an alert is explained in the window after it fires, while no cause stands out."""
_NEAR_SHARE = 4
"""A change is near if it lies within the rule's window divided by this."""
_LEAST_LOST = 10
_NEWCOMERS_NAMED = 5
_LONGEST_LOOK_BACK = 180 * DAY
"""The most time whose decisions are all searched to show that a value is new."""
_CANNOT_JUDGE = "The alert is that a rule cannot judge. It says why."
_REPAIRED = "No explanation was kept, and the decisions of that time have been repaired since."


class ExplanationRecord(TypedDict):
    """An alert's explanation as `/v1/alerts/{id}/explanation` gives it."""

    id: int | None
    began: str | None
    or_earlier: bool
    causes: list[Cause]
    changes: list[NearbyChange]
    summary: str


class Explainer:
    """Explains alerts at one moment. It remembers the counts that it reads."""

    def __init__(self, workspace: Workspace, now: float) -> None:
        self._workspace, self._now = workspace, now
        self._histories: dict[str, StoredHistory] = {}

    def explain_due(
        self, alerts: Iterable[Alert], policies: Sequence[Policy]
    ) -> dict[AlertKey, KeptExplanation]:
        """Explanations for open alerts to keep, first for those that fire now."""
        explanations, deadline = {}, time.monotonic() + _SECONDS_A_ROUND
        in_force = {
            (policy.name, policy.version, rule.name): rule
            for policy in policies
            for rule in policy.rules
        }
        fired = [alert for alert in alerts if alert.fired_at is not None and alert.breach]
        fired.sort(key=lambda alert: (alert.explanation is not None, -(alert.fired_at or 0)))
        for alert in fired:
            if time.monotonic() >= deadline:
                break
            if not self._is_due(alert):
                continue
            rule = in_force.get((alert.key.policy, alert.finding.version, alert.key.rule))
            try:
                explanations[alert.key] = self._to_keep(alert, rule or self.rule_of(alert))
            except Exception:
                log.exception("an alert could not be explained", extra={"rule": alert.key.rule})
                explanations[alert.key] = self._without_counts(alert, "It could not be explained.")
        return explanations

    def _is_due(self, alert: Alert) -> bool:
        """Whether to explain an alert now.

        It fires on little evidence, so a cause may stand out only in the next window.
        """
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
        breach = from_record(alert.breach)
        fresh = self._explain(alert, rule, breach)
        has_start = fresh.began is not None and not fresh.is_older
        knows_as_much = (kept or alert.began) and not has_start
        if knows_as_much or (kept and alert.began and not fresh.causes):
            return self._without_counts(alert, fresh.summary)
        near = _near(fresh.began if fresh.began and has_start else alert.started_at, rule)
        return KeptExplanation(self._now, *fresh, [*self._feed_changes(alert, rule, breach, near)])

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
        """An alert's rule as it was when the alert fired, if its model is still configured."""
        file = self._workspace.store.policies.version(alert.key.policy, alert.finding.version)
        if file is None or alert.key.model not in self._workspace.config.models:
            return None
        return file.policy.rule_named(alert.key.rule)

    def _history(self, name: str) -> StoredHistory:
        if name not in self._histories:
            store, model = self._workspace.store, self._workspace.config.models[name]
            self._histories[name] = StoredHistory(store, name, model, self._now)
        return self._histories[name]

    def _explain(self, alert: Alert, rule: Rule, breach: Finding) -> Explanation:
        model, history = (
            self._workspace.config.models[alert.key.model],
            self._history(alert.key.model),
        )
        try:
            return explain(rule, model, history, breach, self._searched(alert, rule))
        except TableTooLargeError:
            return unexplained("Its rule has too many groups to be explained.")

    def _feed_changes(
        self, alert: Alert, rule: Rule, breach: Finding, near: Period
    ) -> Iterator[NearbyChange]:
        """The losses of a period, and the earliest few values that are new in it."""
        name = alert.key.model
        for part, rows in self._workspace.store.feed_health.lost(name, near, self._now).items():
            if (lost := rows[:, 1].sum()) >= _LEAST_LOST:
                what = "were rejected" if part == "decision" else f"lost their {part}"
                yield _change(rows.item(0, 0), "feed", f"{lost:,} decisions {what}")
        # The gap may open at the very start of the search, and a value must be absent before that.
        since = max(self._searched(alert, rule)[0] - rule.window, near[0] - _LONGEST_LOOK_BACK)
        if rule.window >= DAY:
            since = since // DAY * DAY
        extent = self._workspace.extent(name)
        has_older = extent is not None and extent[0] < since
        scope = f" since at least {format_moment(since)}" if has_older else ""
        newcomers = self._history(name).newcomers(rule.attributes_in(breach.by), near, since)
        in_order = sorted((at, attribute, value) for (attribute, value), at in newcomers.items())
        for at, attribute, value in in_order[:_NEWCOMERS_NAMED]:
            kind = "definition" if attribute == MODEL_VERSION else "feed"
            yield _change(at, kind, f"The first decision with {attribute} {value}{scope}")

    def describe(self, alert: Alert, turns: Sequence[Turn]) -> ExplanationRecord:
        """An alert's explanation, for someone who may know of these turns of the policies."""
        rule = self.rule_of(alert)
        with self._workspace.store.read():  # All its readings must see the same counts.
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
    ) -> Iterator[NearbyChange]:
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
    """The period around a time in which a change may have to do with it."""
    reach = rule.window // _NEAR_SHARE if rule else 0
    return int(at - reach), int(at + reach) + 1


def _change(at: float, kind: str, text: str) -> NearbyChange:
    return {"at": format_time(at), "kind": kind, "text": text}
