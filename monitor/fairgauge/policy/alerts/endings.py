"""Which resolution an alert ends with, and the words for it. `corrections.py` adds repairs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from types import MappingProxyType

import numpy as np

from fairgauge.base.groups import fold
from fairgauge.config.model import Model
from fairgauge.policy.alerts.alert import Alert, AlertKey, Statement, next_state
from fairgauge.policy.alerts.places import AssessmentIndex, Place, is_blind, place_of
from fairgauge.policy.alerts.retirement import (
    VersionsInService,
    version_census,
    why_unjudged_rollout_ended,
)
from fairgauge.policy.alerts.statements import (
    breach_statement,
    judging_statement,
    present_statement,
)
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.evaluate.records import Approval
from fairgauge.policy.spec.check import metric_problems
from fairgauge.policy.spec.diff import diff_policies
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import judge_alike

# What to put in place of the keys that end no alert and may be there for another team's models.
_UNTOLD = {"model": ("*",), "exceptions": (), "receivers": None}


def passes(alert: Alert, signal: int) -> bool:
    """Whether a signal ends a breach alert. A pending one needs only not to be in breach."""
    return next_state(alert, signal, alert.started_at, 0) == "resolved"


def as_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _rule_in(policy: Policy | None, name: str) -> Rule | None:
    return policy.rule_named(name) if policy else None


def _with_rules(policy: Policy, rules: Iterable[Rule | None]) -> Policy:
    return policy.model_copy(update={"rules": tuple(rule for rule in rules if rule is not None)})


class Endings:
    """What the end of an alert depends on, besides the assessments of the rules in force.

    Assess `further_policies` at the same times as those, and hand the result to `take`.
    """

    def __init__(
        self,
        history: Sequence[Policy] = (),
        in_force: Sequence[Policy] = (),
        open_alerts: Iterable[Alert] = (),
        models: Mapping[str, Model] = MappingProxyType({}),
        live: bool = True,
    ) -> None:
        """`history` is every version that has been in force, in order."""
        self._history, self._models, self._live = [*history, *in_force], models, live
        self._in_force = {policy.name: policy for policy in in_force}
        self._versions = {(policy.name, policy.version): policy for policy in self._history}
        self._changed: dict[tuple[str, str, str], Rule | None] = {}
        changed: defaultdict[tuple[str, str], dict[str, Rule]] = defaultdict(dict)
        for alert in open_alerts:
            version = alert.key.policy, alert.finding.version
            rule = _rule_in(self._versions.get(version), alert.key.rule)
            if rule and (self._changed_rule(alert) or not self.is_covered(alert.key)):
                changed[version][rule.name] = rule
        self._earlier = [
            _with_rules(self._versions[version], map(self._where_it_fits, rules.values()))
            for version, rules in changed.items()
        ]
        self._censuses = [
            _with_rules(policy, map(version_census, policy.rules)) for policy in in_force
        ]
        self._by_earlier: dict[str, AssessmentIndex] = {}
        self._in_service: dict[tuple[str, str, str], VersionsInService] = {}
        self._changes: dict[tuple[str, str, str], list[tuple[Policy, str]]] = {}

    def _where_it_fits(self, rule: Rule) -> Rule | None:
        """An earlier rule for the models that still have what it measures."""
        models = self._models
        names = [
            name
            for name in rule.models(models)
            if not any(metric_problems(rule, name, models[name]))
        ]
        return rule.model_copy(update={"model": tuple(names)}) if names else None

    @property
    def further_policies(self) -> list[Policy]:
        """The changed rules as they were when open alerts fired, and the censuses of versions."""
        return [policy for policy in self._earlier + self._censuses if policy.rules]

    def take(
        self,
        assessments: Iterable[Assessment],
        versions_of: Callable[[str], Collection[str]] = lambda model: (),
    ) -> list[Assessment]:
        """Keep the assessments of `further_policies`, and return the rest.

        `versions_of` gives every version of a model that has ever made a decision.
        """
        earlier, censuses = set(map(id, self._earlier)), set(map(id, self._censuses))
        by_version, rest = defaultdict(list), []
        for assessment in assessments:
            policy, model = assessment.policy, assessment.model
            if id(policy) in earlier:
                by_version[policy.version].append(assessment)
            elif id(policy) in censuses:
                in_service = VersionsInService(assessment, versions_of(model))
                self._in_service[policy.name, assessment.rule.name, model] = in_service
            else:
                rest.append(assessment)
        self._by_earlier = {version: AssessmentIndex(by_version[version]) for version in by_version}
        return rest

    def _changed_rule(self, alert: Alert) -> Rule | None:
        """The rule as it was when the alert fired, unless the one in force judges alike."""
        policy, version, name = key = alert.key.policy, alert.finding.version, alert.key.rule
        if key not in self._changed:
            then = _rule_in(self._versions.get((policy, version)), name)
            now = _rule_in(self._in_force.get(policy), name)
            self._changed[key] = None if judge_alike(then, now) else then
        return self._changed[key]

    def _as_fired(self, alert: Alert) -> list[Assessment]:
        """The present assessments under the rule that an alert fired on, if that has changed."""
        index = self._by_earlier.get(alert.finding.version)
        return index.groupings(alert.key) if index else []

    def place_as_fired(self, alert: Alert, in_force: Place | None) -> Place | None:
        """The place of an alert's group under the rule that it fired on."""
        return place_of(alert.key, self._as_fired(alert)) if self._changed_rule(alert) else in_force

    def why_retired(self, key: AlertKey, assessment: Assessment, time: int) -> str | None:
        """Why an alert's versions are gone, or None. The assessment is any of its rule's."""
        if (in_service := self._in_service.get(key.rule_and_model)) is None:
            return None
        rolled_back = in_service.why_rollout_ended(key, assessment, time)
        return rolled_back or in_service.why_retired(key, assessment.rule, time)

    def retired(self, alert: Alert, assessment: Assessment, time: int, now: float) -> Alert | None:
        """The alert closed as `retired`, or None. The assessment is any of its rule's."""
        why = self.why_retired(alert.key, assessment, time)
        return _retired(alert, assessment, why, now) if why else None

    def of_breach(
        self, alert: Alert, place: Place, signal: int, time: int, now: float
    ) -> Alert | None:
        """The alert as one evaluation closes it, or None if it stays open."""
        if retired := self.retired(alert, place.assessment, time, now):
            return retired
        if signal == Signal.BREACHED:
            return None
        in_service = self._in_service.get(alert.key.rule_and_model)
        if in_service and (why := in_service.why_reference_retired(alert, time)):
            return _retired(alert, place.assessment, why, now)
        if (rule := self._changed_rule(alert)) is None:
            return self._passed(alert, place, time, now) if passes(alert, signal) else None
        fired_on = self.place_as_fired(alert, place)
        signal_as_fired = fired_on.signal(time) if fired_on else Signal.UNKNOWN
        is_left_out = signal_as_fired != Signal.UNKNOWN and _is_left_out(alert, rule, place, time)
        if not (passes(alert, signal) or is_left_out):
            return None
        if fired_on and passes(alert, signal_as_fired):
            return self._passed(alert, fired_on, time, now)
        limit = breach_statement(place, time, now, self._live).limit
        return self._limit_changed(alert, time, now, limit)

    def of_absent(
        self, alert: Alert, assessment: Assessment, time: int, now: float
    ) -> Alert | None:
        """The alert of a group that is in no table, if that closes it. See also `of_breach`.

        The assessment is any of its rule's.
        """
        if retired := self.retired(alert, assessment, time, now):
            return retired
        rule, fired_on = self._changed_rule(alert), self.place_as_fired(alert, None)
        if not (rule and fired_on and _filters_otherwise(assessment, rule, time)):
            return None
        if (signal := fired_on.signal(time)) == Signal.UNKNOWN:
            return None
        if passes(alert, signal):
            return self._passed(alert, fired_on, time, now)
        return self._limit_changed(alert, time, now)

    def _passed(self, alert: Alert, place: Place, time: int, now: float) -> Alert:
        """The alert closed by the rule that it fired on. A pending one ends at a `watch` too."""
        outcome = breach_statement(place, time, now, self._live)
        if all(verdict["status"] != "watch" for verdict in outcome.verdicts):
            return alert.closed(now, "recovered", outcome)
        text = (
            "Not recovered: the breach did not last long enough to fire, but the group is still "
            f"past the limit. {outcome.summary}"
        )
        return alert.closed(now, "withdrawn", replace(outcome, summary=text))

    def of_blindness(
        self, alert: Alert, groupings: Sequence[Assessment], time: int, now: float
    ) -> Alert:
        """An `unknown` alert closed, since the rule in force has no more cause for it."""
        if retired := self.retired(alert, groupings[0], time, now):
            return retired
        if (why := why_unjudged_rollout_ended(groupings, time)) is not None:
            return _retired(alert, groupings[0], why, now)
        as_fired = self._as_fired(alert) if self._changed_rule(alert) else []
        if as_fired and all(_is_blind_at(assessment, time) for assessment in as_fired):
            return self._limit_changed(alert, time, now)
        return alert.closed(now, "recovered", judging_statement(alert.key, groupings, now))

    def _limit_changed(self, alert: Alert, time: int, now: float, limit: str = "") -> Alert:
        changes = self._changes_since(alert)
        sentences = [
            f"Policy {policy.name} {policy.version} changed the rule ({what}). {_approval(policy)}"
            for policy, what in changes
        ]
        outcome = self._unchanged(
            alert, ["Not recovered: the rule changed.", *sentences], time, now
        )
        closed = alert.closed(now, "limit_changed", replace(outcome, limit=limit))
        return replace(closed, closed_under=_approval_record(changes[-1][0]))

    def _changes_since(self, alert: Alert) -> list[tuple[Policy, str]]:
        """The versions that have changed how its rule judges since it fired, each with how."""
        policy, version, name = key = alert.key.policy, alert.finding.version, alert.key.rule
        if key not in self._changes:
            versions = [earlier for earlier in self._history if earlier.name == policy]
            start = max(n for n, earlier in enumerate(versions) if earlier.version == version)
            self._changes[key] = [
                (after, _rule_changes(before, after, name))
                for before, after in pairwise(versions[start:])
                if not judge_alike(_rule_in(before, name), _rule_in(after, name))
            ]
        return self._changes[key]

    def is_covered(self, key: AlertKey) -> bool:
        """Whether a rule in force could raise such an alert."""
        rule = _rule_in(self._in_force.get(key.policy), key.rule)
        return rule is not None and _could_raise(rule, key, self._models)

    def withdrawn(self, alert: Alert, now: float) -> Alert:
        """The alert closed, since no rule in force could raise it."""
        key, policy = alert.key, self._in_force.get(alert.key.policy)
        approval = None
        if key.model not in self._models:
            why = f"Model {key.model} is no longer configured."
        elif policy is None:
            why = f"The files of policy {key.policy} were removed, which records no approver."
        else:
            before = self._versions.get((key.policy, alert.finding.version), policy)
            what = "removed the rule"
            if (rule := _rule_in(policy, key.rule)) and rule.models([key.model]):
                what = f"changed the rule ({_rule_changes(before, policy, key.rule)})"
            elif rule:  # Whatever else changed in it concerns only other models.
                what = "changed the rule (its models)"
            why = f"Policy {policy.name} {policy.version} {what}. {_approval(policy)}"
            approval = _approval_record(policy)
        lead = f"Not recovered: rule {key.rule} of policy {key.policy} no longer covers this alert."
        closed = alert.closed(now, "withdrawn", self._unchanged(alert, [lead, why], 0, now))
        return replace(closed, closed_under=approval)

    def _unchanged(self, alert: Alert, sentences: list[str], time: int, now: float) -> Statement:
        """An outcome in these sentences, with the present figure by the rule that it fired on."""
        policy = self._in_force.get(alert.key.policy)
        version = policy.version if policy else alert.finding.version
        groupings = self._as_fired(alert)
        if alert.key.kind == "unknown":
            groupings = [assessment for assessment in groupings if _is_blind_at(assessment, time)]
        if not groupings:
            return Statement(version, " ".join(sentences), at=now)
        figure = present_statement(alert.key, groupings, time, now, self._live)
        text = " ".join([*sentences, "By the rule that it fired on:", figure.summary])
        return replace(figure, version=version, summary=text)


def _is_blind_at(assessment: Assessment, time: int) -> bool:
    return bool(is_blind(assessment, assessment.guarded)[time])


def _retired(alert: Alert, assessment: Assessment, why: str, now: float) -> Alert:
    text = f"Not recovered, but retired. {why}"
    return alert.closed(now, "retired", Statement(assessment.policy.version, text, at=now))


def _could_raise(rule: Rule, key: AlertKey, models: Collection[str]) -> bool:
    if not rule.limits or key.model not in rule.models(models):
        return False
    if key.kind == "unknown":
        one_of_several = len(rule.groupings) > 1 and key.by in rule.groupings
        return rule.unknown_for != np.inf and (one_of_several or not key.group)
    filtered_out = any(
        fold(value) not in map(fold, rule.where[name])
        for name, value in key.segment + key.group
        if name in rule.where
    )
    if rule.search:
        return rule.could_find(dict(key.segment), key.by) and not filtered_out
    return key.by in rule.groupings and tuple(dict(key.segment)) == rule.each and not filtered_out


def _filters_otherwise(assessment: Assessment, fired_on: Rule, time: int) -> bool:
    """Whether the rule in force has another `where`. One that keeps nobody may be misspelt."""
    table = assessment.table
    keeps_someone = bool(table.by_time(table.people[:, 0, -1])[time].any())
    return keeps_someone and assessment.rule.where != fired_on.where


def _is_left_out(alert: Alert, fired_on: Rule, place: Place, time: int) -> bool:
    """Whether a new minimum or filter leaves out its group, or the one that it fired against."""
    rule, table = place.assessment.rule, place.assessment.table
    row = table.row(time, place.segment)
    has_people = table.people[row, 0, -1] > 0
    asks_for_more = has_people and (
        rule.min_group_size > fired_on.min_group_size
        or rule.min_group_share > fired_on.min_group_share
    )
    if not (asks_for_more or _filters_otherwise(place.assessment, fired_on, time)):
        return False
    references = alert.references.values()
    columns = [place.group, *(table.group_index.get((*group.values(),)) for group in references)]
    return any(
        column is None or not comparison.eligible[row, column]
        for comparison in place.assessment.comparisons
        for column in columns
    )


def _rule_changes(before: Policy, after: Policy, name: str) -> str:
    """How one rule differs between two versions, in words."""

    def with_only_that_rule(version: Policy) -> Policy:
        rule = version.rule_named(name)
        return _with_rules(after, [rule.model_copy(update=_UNTOLD)] if rule else [])

    old, new = with_only_that_rule(before), with_only_that_rule(after)
    return "; ".join(line.removeprefix(f"{name}: ") for line in diff_policies(old, new))


def _approval(policy: Policy) -> str:
    who = f"Approved by {policy.approved_by}" if policy.approved_by else "It names no approver"
    why = f"Reason: {policy.reason.strip()}" if policy.reason.strip() else "It gives no reason"
    return f"{as_sentence(who)} {as_sentence(why)}"


def _approval_record(policy: Policy) -> Approval:
    return {"version": policy.version, "approved_by": policy.approved_by, "reason": policy.reason}
