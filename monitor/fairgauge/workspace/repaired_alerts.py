"""Tells the alerts that repairs have ended from those whose group has recovered."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fairgauge.base.times import Period
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import RepairRecord
from fairgauge.measure.unlabelled import assume_labels
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.alerts.corrections import (
    MovedFigures,
    RepairChange,
    is_their_doing,
    merge_steps,
    segments_read,
    undone,
)
from fairgauge.policy.alerts.endings import as_sentence, passes
from fairgauge.policy.alerts.places import Place, place_of
from fairgauge.policy.alerts.statements import figure_in_words
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.evaluator import Circumstances, evaluate
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.measurement.periods import learning_reach, reach
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.repairs import repair_in_words
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_REPAIRS_NAMED = 10
_MOST_PASSES = 8
"""Evaluations of one rule in a round. Alerts of one segment need one each only if repairs were
made between their firings, and the rest then wait for the next round."""
_Recovery = tuple[Alert, Place]
"""An alert closed as `recovered`, and its group's place under the rule that it fired on."""


class RepairedAlerts:
    """Works out what part repairs played in the end of one round's alerts.

    It must read the store as the round's assessments did.
    """

    def __init__(self, workspace: Workspace, now: float) -> None:
        self._workspace, self._now = workspace, now
        self._repairs = workspace.store.repairs

    def settle(self, recoveries: Iterable[_Recovery]) -> dict[AlertKey, Alert]:
        """The alerts as they are to be closed. One that is left out must stay open for now."""
        by_rule: defaultdict[tuple[Any, ...], list[_Recovery]] = defaultdict(list)
        for alert, place in recoveries:
            # A search has a plain rule for each set of attributes among its finds.
            version, judged = place.assessment.policy.version, place.assessment.rule
            key = *alert.key.rule_and_model, version, judged.each, judged.by
            by_rule[key].append((alert, place))
        settled: dict[AlertKey, Alert] = {}
        for (_, rule, model, *_), of_rule in by_rule.items():
            try:
                settled |= {alert.key: alert for alert in self._of_one_rule(model, of_rule)}
            except Exception:
                log.exception("cannot tell why alerts end", extra={"rule": rule, "model": model})
        return settled

    def _of_one_rule(self, name: str, recoveries: Sequence[_Recovery]) -> Iterator[Alert]:
        model, alerts = self._workspace.config.models[name], [alert for alert, _ in recoveries]
        steps = self._repairs.steps(name, min(alert.repair_step for alert in alerts))
        changes = [
            change._replace(counts=assume_labels(change.counts, model, self._now))
            for change in merge_steps(steps, alerts)
        ]
        under_way = self._repairs.under_way(self._now) if changes else set()
        figures: dict[GroupKey, MovedFigures] = {}
        repaired = []
        for alert, place in recoveries:
            if (by := place.assessment.table.by) not in figures:
                figures[by] = MovedFigures(place.assessment, changes)
            if not (repairs := figures[by].repairs_of(alert, place)):
                yield self._with_unmeasured(alert, place)
            elif under_way.isdisjoint(repairs):
                repaired.append((replace(alert, repairs=tuple(repairs)), place))
        if repaired:
            yield from self._weighed(repaired, changes)

    def _weighed(self, waiting: list[_Recovery], changes: list[RepairChange]) -> Iterator[Alert]:
        """Judge the rule as it would be without the repairs, for many alerts at once."""
        assessment, now = waiting[0][1].assessment, self._now
        rule, name = assessment.rule, assessment.model
        counts = self._workspace.counts([_for_one_model(assessment).rules[0]], now, now, now)[name]
        records = self._repairs.records({id_ for alert, _ in waiting for id_ in alert.repairs})
        for _ in range(_MOST_PASSES):
            since = {
                segment: alert.repair_step
                for alert, _ in waiting
                for segment in segments_read(alert)
            }
            without = self._assess(assessment, counts - undone(changes, rule, since))
            later = []
            for alert, place in waiting:
                if all(since[segment] == alert.repair_step for segment in segments_read(alert)):
                    repairs = [records[id_] for id_ in alert.repairs]
                    yield self._ended(alert, place, place_of(alert.key, without), repairs)
                else:
                    later.append((alert, place))
            if not (waiting := later):
                break

    def _assess(self, like: Assessment, counts: Counts) -> list[Assessment]:
        """Judge the same rule on other counts, without guards: only the figures are asked for."""
        models, policy = self._workspace.config.models, _for_one_model(like)
        return evaluate([policy], models, {like.model: counts}, self._now, Circumstances(guards=()))

    def _ended(
        self, alert: Alert, place: Place, without: Place | None, repairs: list[RepairRecord]
    ) -> Alert:
        """The alert with its resolution. `without` is its group's place without the repairs."""
        assert alert.outcome is not None
        figure, named = alert.outcome.summary, repairs_in_words(repairs)
        if without is None or is_their_doing(
            alert, place.findings(0, live=True), without.findings(0, live=True)
        ):
            text = (
                f"The record of decisions was changed. {named} {figure}{self._otherwise(without)}"
            )
            return replace(
                alert, resolution="corrected", outcome=replace(alert.outcome, summary=text)
            )
        if passes(replace(alert, resolved_at=None), without.signal(0)):
            return replace(alert, repairs=())
        text = f"{figure} Repairs brought it the last small part of the way. {named}"
        return replace(alert, outcome=replace(alert.outcome, summary=text))

    def _otherwise(self, without: Place | None) -> str:
        """A sentence on what the figure would be without the repairs, if there would be one."""
        if without is None:
            return ""
        worst = min(without.findings(0, live=True), key=urgency)
        if not (figure := figure_in_words(worst)):
            return ""
        noun = worst.compared.replace("_", " ").replace("difference", "gap")
        return f" Without that, the {noun} would be {figure}."

    def _with_unmeasured(self, alert: Alert, place: Place) -> Alert:
        """Name the repairs of its window from a store of format 3, which kept no changes."""
        if alert.finding.at is not None or alert.outcome is None:
            return alert
        window = place.assessment.table.period(place.segment, 0)
        if not (repairs := self._repairs.unmeasured(alert.key.model, window, alert.started_at)):
            return alert
        named = repairs_in_words(repairs)
        text = f"{alert.outcome.summary} Repairs may have played a part. {named}"
        ids = tuple(repair["id"] for repair in repairs)
        return replace(alert, outcome=replace(alert.outcome, summary=text), repairs=ids)

    def forget_unneeded(
        self, open_alerts: Collection[Alert], judged: Sequence[Policy], step: int
    ) -> None:
        """Drop the changes that can bear on no open alert, and add up the rest.

        `judged` has their rules' versions, and `step` is the last that the round has seen.
        """
        models, now = self._workspace.config.models, self._now
        for name in self._repairs.models_with_steps():
            alerts = [
                alert
                for alert in open_alerts
                if (alert.key.model, alert.key.kind) == (name, "breach")
            ]
            alerted, needed = {alert.key.rule_name for alert in alerts}, list[Period]()
            for policy in judged:
                for rule in policy.rules:
                    if name in models and (policy.name, rule.name) in alerted:
                        # Up to a time whose window takes in whatever has been decided by now.
                        times = rule, models[name], now, now + rule.delay + rule.window
                        needed += reach(*times) + learning_reach(*times)
            oldest = min((alert.repair_step for alert in alerts), default=0)
            self._repairs.forget_steps(name, oldest, needed)
            self._repairs.join_steps(name, [step, *(alert.repair_step for alert in alerts)])


def _for_one_model(assessment: Assessment) -> Policy:
    rule = assessment.rule.model_copy(update={"model": (assessment.model,)})
    return assessment.policy.model_copy(update={"rules": (rule,)})


def repairs_in_words(repairs: list[RepairRecord]) -> str:
    """Spell out the largest of some repairs, in the order in which they were made."""
    by_size = sorted(repairs, key=lambda repair: -repair["decisions"])
    named = sorted(by_size[:_REPAIRS_NAMED], key=lambda repair: repair["id"])
    sentences = [as_sentence(repair_in_words(repair)) for repair in named]
    if rest := Counter(repair["kind"] for repair in by_size[_REPAIRS_NAMED:]):
        kinds = ", ".join(f"{count:,} of the kind {kind}" for kind, count in rest.items())
        sentences.append(f"Smaller repairs bore on it too: {kinds}.")
    return " ".join(sentences)
