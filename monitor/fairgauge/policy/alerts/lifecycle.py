"""Moves alerts through a run of evaluations: one in the live service, thousands in a backtest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import fold, matches
from fairgauge.base.times import duration_in_words
from fairgauge.policy.alerts.alert import Alert, AlertKey, Finding, next_state
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.guards.groups import reference_is_lost
from fairgauge.policy.evaluate.judgement import BREACH, UNKNOWN, Signal
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.evaluate.wording import describe, format_figure, format_limit, summary
from fairgauge.policy.spec.rules import Policy, Rule

OpenAlerts = dict[AlertKey, Alert]
_REASONS_KEPT = 20


def advance(
    alerts: OpenAlerts, assessments: Sequence[Assessment], times: Floats, live: bool
) -> list[Alert]:
    """Update the open alerts in place, and return each change as the alert that it left."""
    changes: list[Alert] = []
    open_keys = defaultdict(list)
    for key in alerts:
        open_keys[key[:4]].append(key)
    for _, same_model in groupby(assessments, lambda a: (a.policy.name, a.rule.name, a.model)):
        groupings = list(same_model)
        policy, rule = groupings[0].policy, groupings[0].rule
        if not rule.limits:
            continue
        whole = AlertKey(policy.name, rule.name, groupings[0].model)
        own = open_keys[whole[:4]]
        blind = []
        for assessment in groupings:
            statuses, guarded = assessment.statuses, assessment.guarded
            for segment, groups in _concerned(assessment, statuses, whole, own).items():
                changes += _follow_groups(alerts, assessment, segment, groups, times, live, guarded)
            judges_nobody = (statuses == UNKNOWN).all(axis=(1, 2))
            blind.append(judges_nobody | guarded.any(axis=1) | assessment.misses_a_group)
        if rule.unknown_for != np.inf:
            changes += _follow_blindness(alerts, whole, groupings, blind, times, live)
    return changes


def _concerned(
    assessment: Assessment, statuses: Ints, whole: AlertKey, open_keys: Collection[AlertKey]
) -> dict[int, dict[AlertKey, int]]:
    """By segment, the groups that breach at some time or have an open alert."""
    table, each = assessment.table, assessment.rule.each
    concerned = (statuses == BREACH).any(axis=0)
    if not (open_keys or concerned.any()):
        return {}
    for key in open_keys:
        segments, groups = dict(key.segment), dict(key.group)
        row = table.segment_index.get(tuple(segments.values()))
        column = table.group_index.get(tuple(groups.values()))
        if (tuple(segments), tuple(groups)) == (each, table.by) and None not in (row, column):
            concerned[row, column] = True
    found: dict[int, dict[AlertKey, int]] = {}
    for segment, group in np.argwhere(concerned).tolist():
        key = whole._replace(
            segment=tuple(zip(each, table.segments[segment], strict=True)),
            group=tuple(zip(table.by, table.groups[group], strict=True)),
        )
        found.setdefault(segment, {})[key] = group
    return found


def _follow_groups(
    alerts: OpenAlerts,
    assessment: Assessment,
    segment: int,
    groups: Mapping[AlertKey, int],
    times: Floats,
    live: bool,
    guarded: Bools,
) -> Iterator[Alert]:
    """Follow one segment's alerts, and mark in `guarded` when the reference of one is lost.

    That guard is applied here too, since an alert that opens during a run of evaluations was not
    yet known when they were judged.
    """
    rule, comparisons = assessment.rule, assessment.comparisons

    def reference_lost() -> list[bool]:
        lost = np.zeros(len(times), bool)
        for key in groups.keys() & alerts.keys():
            lost |= reference_is_lost(comparisons, segment, alerts[key])
        return list(lost.tolist())

    lost = reference_lost()
    by_time = assessment.signals[:, segment, list(groups.values())].tolist()
    for time, (signals, now) in enumerate(zip(by_time, times.tolist(), strict=True)):
        changed = False
        if lost[time]:
            guarded[time, segment] = True
            signals = [max(signal, Signal.UNKNOWN) for signal in signals]
        for (key, group), signal in zip(groups.items(), signals, strict=True):
            if signal == Signal.BREACHED or key in alerts:
                find = partial(_breach_finding, assessment, segment, group, live, time)
                if change := _step(alerts, key, rule, signal, now, rule.hold, find):
                    changed = True
                    yield change
        if changed:
            lost = reference_lost()


def _follow_blindness(
    alerts: OpenAlerts,
    whole: AlertKey,
    groupings: list[Assessment],
    blind: list[Bools],
    times: Floats,
    live: bool,
) -> Iterator[Alert]:
    """One alert while a rule can judge none of its groupings, and otherwise one for each."""
    rule, everywhere = groupings[0].rule, np.logical_and.reduce(blind)
    whole = whole._replace(kind="unknown")
    followed = [(whole, groupings, everywhere)]
    for assessment, own in zip(groupings, blind, strict=True) if len(groupings) > 1 else ():
        key = whole._replace(group=tuple((name, "") for name in assessment.table.by))
        followed.append((key, [assessment], own))
    for key, assessments, by_time in followed:
        for time in range(len(times)) if by_time.any() or key in alerts else ():
            # A grouping's wait runs on while the rule's own alert speaks for it.
            hold = np.inf if key.group and everywhere[time] else rule.unknown_for
            signal = Signal.BREACHED if by_time[time] else Signal.RECOVERED
            find = partial(_blind_finding, key, assessments, by_time[time], live, time)
            if change := _step(alerts, key, rule, signal, float(times[time]), hold, find):
                yield change


def _step(
    alerts: OpenAlerts,
    key: AlertKey,
    rule: Rule,
    signal: int,
    now: float,
    hold: float,
    find: Callable[[], Finding],
) -> Alert | None:
    """Apply one evaluation to one alert, and return the alert if that changed it."""
    alert = alerts.get(key)
    state = next_state(alert, signal, now, hold)
    if state == "resolved":
        return alerts.pop(key).closed(now, "recovered", find())
    if state is not None:
        finding, labels = find(), key.labels | {"severity": rule.severity} | rule.labels
        alerts[key] = replace(
            alert or Alert(key, now, finding, labels),
            finding=finding,
            labels=labels,
            fired_at=now if state == "firing" else None,
            exception=_exception(rule, key, now),
        )
        return alerts[key]
    if alert is None or (exception := _exception(rule, key, now)) == alert.exception:
        return None
    # It may be notified only now, so it should speak of the present.
    finding = find() if signal == Signal.BREACHED else alert.finding
    alerts[key] = replace(alert, exception=exception, finding=finding)
    return alerts[key]


def _exception(rule: Rule, key: AlertKey, now: float) -> str | None:
    for exception in rule.exceptions if key.kind == "breach" else ():
        if now < exception.until and matches(dict(key.segment + key.group), exception.group):
            return exception.reason
    return None


def _breach_finding(
    assessment: Assessment, segment: int, group: int, live: bool, time: int
) -> Finding:
    verdicts = assessment.group_verdicts(time, segment, group)
    worst = max(verdicts, key=lambda verdict: STATUSES.index(verdict.status))
    assert worst.limit is not None
    return Finding(
        assessment.policy.version,
        summary(worst, live),
        "no finite ratio" if worst.figure is None else format_figure(worst.figure, worst.rule, 4),
        format_limit(worst.rule.limits[worst.limit]),
        [describe(verdict, live) for verdict in verdicts],
    )


def _blind_finding(
    key: AlertKey, groupings: list[Assessment], blind: bool, live: bool, time: int
) -> Finding:
    policy, rule = groupings[0].policy, groupings[0].rule
    name = f"Rule {rule.name} of policy {policy.name} {policy.version}"
    what = f"model {key.model}" + (f" by {' and '.join(dict(key.group))}" if key.group else "")
    if not blind:
        return Finding(policy.version, f"{name} can judge {what} again.")
    verdicts = [verdict for assessment in groupings for verdict in assessment.verdicts(time)]
    verdicts = [verdict for verdict in verdicts if verdict.status == "unknown"]
    # The largest group's reason is the one least likely to be merely "too few".
    verdicts.sort(key=lambda verdict: -int(verdict.window.outcomes.total()))
    causes = ["; ".join(why) for each in groupings if (why := each.why_guarded(time))]
    if not causes and all((each.statuses[time] == UNKNOWN).all() for each in groupings):
        causes = [verdicts[0].reason or ""]
    cause = causes[0] if causes else reasons.lost_reference({})
    lasted = f" for {duration_in_words(rule.unknown_for)}" if rule.unknown_for else ""
    return Finding(
        policy.version,
        f"{name} has been unable to judge {what}{lasted}: {cause}.",
        verdicts=[describe(verdict, live) for verdict in verdicts[:_REASONS_KEPT]],
    )


def withdraw(
    alerts: OpenAlerts, policies: Sequence[Policy], models: Collection[str], now: float
) -> list[Alert]:
    """Close, and take out of the open alerts, those that no rule in force could raise."""
    versions = {policy.name: policy.version for policy in policies}
    rules = rules_by_name(policies)
    changes = []
    for key in list(alerts):
        rule = rules.get((key.policy, key.rule))
        if rule is None or not _could_raise(rule, key, models):
            alert = alerts.pop(key)
            outcome = Finding(
                versions.get(key.policy, alert.finding.version),
                f"Rule {key.rule} of policy {key.policy} no longer covers this alert.",
            )
            changes.append(alert.closed(now, "withdrawn", outcome))
    return changes


def rules_by_name(policies: Sequence[Policy]) -> Mapping[tuple[str, str], Rule]:
    return {(policy.name, rule.name): rule for policy in policies for rule in policy.rules}


def _could_raise(rule: Rule, key: AlertKey, models: Collection[str]) -> bool:
    if not rule.limits or key.model not in rule.models(models):
        return False
    if key.kind == "unknown":
        one_of_several = len(rule.groupings) > 1 and tuple(dict(key.group)) in rule.groupings
        return rule.unknown_for != np.inf and (one_of_several or not key.group)
    filtered_out = any(
        fold(value) not in map(fold, rule.where[name])
        for name, value in key.segment + key.group
        if name in rule.where
    )
    by, each = tuple(dict(key.group)), tuple(dict(key.segment))
    return by in rule.groupings and each == rule.each and not filtered_out
