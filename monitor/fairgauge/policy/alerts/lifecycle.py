"""Moves alerts through a run of evaluations: one in the live service, thousands in a backtest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.groups import matches
from fairgauge.base.times import duration_in_words
from fairgauge.policy.alerts.alert import Alert, AlertKey, Statement, next_state
from fairgauge.policy.alerts.endings import Endings
from fairgauge.policy.alerts.statements import (
    Place,
    blind_statement,
    breach_statement,
    is_blind,
    place_of,
)
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.guards.groups import reference_is_lost
from fairgauge.policy.evaluate.judgement import BREACH, Signal
from fairgauge.policy.spec.rules import Policy, Rule

OpenAlerts = dict[AlertKey, Alert]


class _Run(NamedTuple):
    """A run of evaluations, and the open alerts that it moves."""

    alerts: OpenAlerts
    times: Floats
    live: bool
    endings: Endings


def advance(
    alerts: OpenAlerts,
    assessments: Sequence[Assessment],
    times: Floats,
    live: bool,
    endings: Endings | None = None,
) -> list[Alert]:
    """Update the open alerts in place, and return each change as the alert that it left."""
    run, changes = _Run(alerts, times, live, endings or Endings(live=live)), list[Alert]()
    open_keys = defaultdict(list)
    for key in alerts:
        open_keys[key[:4]].append(key)
    for _, same_model in groupby(assessments, lambda a: (a.policy.name, a.rule.name, a.model)):
        groupings = list(same_model)
        policy, rule = groupings[0].policy, groupings[0].rule
        if not rule.limits:
            continue
        whole = AlertKey(policy.name, rule.name, groupings[0].model)
        places = {key: place_of(key, groupings) for key in open_keys[whole[:4]]}
        changes += _follow_absent(run, [key for key in places if not places[key]], groupings[0])
        blind = []
        for assessment in groupings:
            guarded = assessment.guarded
            for segment, groups in _concerned(assessment, whole, places.values()).items():
                changes += _follow_groups(run, assessment, segment, groups, guarded)
            blind.append(is_blind(assessment, guarded))
        if rule.unknown_for != np.inf:
            changes += _follow_blindness(run, whole, groupings, blind)
    return changes


def _concerned(
    assessment: Assessment, whole: AlertKey, alerted: Iterable[Place | None]
) -> dict[int, dict[AlertKey, int]]:
    """By segment, the groups that breach at some time or have an open alert."""
    table, each = assessment.table, assessment.rule.each
    concerned = (assessment.statuses == BREACH).any(axis=0)
    for place in alerted:
        if place and place.assessment is assessment:
            concerned[place.segment, place.group] = True
    found: dict[int, dict[AlertKey, int]] = {}
    for segment, group in np.argwhere(concerned).tolist():
        key = whole._replace(
            segment=tuple(zip(each, table.segments[segment], strict=True)),
            group=tuple(zip(table.by, table.groups[group], strict=True)),
        )
        found.setdefault(segment, {})[key] = group
    return found


def _follow_absent(run: _Run, keys: Iterable[AlertKey], assessment: Assessment) -> Iterator[Alert]:
    """An alert whose group is in no table can end only with its version or by a new filter."""
    for key in keys:
        for time, now in enumerate(run.times.tolist()):
            if ended := run.endings.of_absent(run.alerts[key], assessment, time, now):
                del run.alerts[key]
                yield ended
                break


def _follow_groups(
    run: _Run, assessment: Assessment, segment: int, groups: Mapping[AlertKey, int], guarded: Bools
) -> Iterator[Alert]:
    """Follow one segment's alerts, and mark in `guarded` when the reference of one is lost.

    That guard is applied here too, since an alert that opens during a run of evaluations was not
    yet known when they were judged.
    """
    alerts, rule, comparisons = run.alerts, assessment.rule, assessment.comparisons

    def reference_lost() -> list[bool]:
        lost = np.zeros(len(run.times), bool)
        for key in groups:
            if key in alerts:
                lost |= reference_is_lost(comparisons, segment, alerts[key])
        return list(lost.tolist())

    lost = reference_lost()
    by_time = assessment.signals[:, segment, list(groups.values())].tolist()
    for time, (signals, now) in enumerate(zip(by_time, run.times.tolist(), strict=True)):
        changed = False
        if lost[time]:
            guarded[time, segment] = True
            signals = [max(signal, Signal.UNKNOWN) for signal in signals]
        for (key, group), signal in zip(groups.items(), signals, strict=True):
            if signal != Signal.BREACHED and key not in alerts:
                continue
            place, alert = Place(assessment, segment, group), alerts.get(key)
            if change := alert and run.endings.of_breach(alert, place, signal, time, now):
                del alerts[key]
            else:
                find = partial(breach_statement, place, time, now, run.live)
                change = _step(alerts, key, rule, signal, now, rule.hold, find)
            if change:
                changed = True
                yield change
        if changed and time + 1 < len(run.times):
            lost = reference_lost()


def _follow_blindness(
    run: _Run, whole: AlertKey, groupings: list[Assessment], blind: list[Bools]
) -> Iterator[Alert]:
    """One alert while a rule can judge none of its groupings, and otherwise one for each."""
    alerts, rule, everywhere = run.alerts, groupings[0].rule, np.logical_and.reduce(blind)
    whole = whole._replace(kind="unknown")
    lasted = f" for {duration_in_words(rule.unknown_for)}" if rule.unknown_for else ""
    followed = [(whole, groupings, everywhere)]
    if len(groupings) > 1:
        for assessment, by_time in zip(groupings, blind, strict=True):
            key = whole._replace(group=tuple((name, "") for name in assessment.table.by))
            followed.append((key, [assessment], by_time))
    for key, assessments, by_time in followed:
        for time, now in enumerate(run.times.tolist()) if by_time.any() or key in alerts else ():
            if by_time[time] and not run.endings.why_retired(key, rule, time):
                # A grouping's wait runs on while the rule's own alert speaks for it.
                hold = np.inf if key.group and everywhere[time] else rule.unknown_for
                find = partial(blind_statement, key, assessments, lasted, time, now, run.live)
                if change := _step(alerts, key, rule, Signal.BREACHED, now, hold, find):
                    yield change
            elif key in alerts:
                yield run.endings.of_blindness(alerts.pop(key), assessments, time, now)


def _step(
    alerts: OpenAlerts,
    key: AlertKey,
    rule: Rule,
    signal: int,
    now: float,
    hold: float,
    find: Callable[[], Statement],
) -> Alert | None:
    """Apply an evaluation that does not end an alert, and return the alert if that changed it."""
    alert = alerts.get(key)
    if state := next_state(alert, signal, now, hold):
        finding, labels = find(), key.labels | {"severity": rule.severity} | rule.labels
        alerts[key] = replace(
            alert or Alert(key, now, finding, labels),
            finding=finding,
            present=None,
            labels=labels,
            fired_at=now if state == "firing" else None,
            exception=_exception(rule, key, now),
        )
        return alerts[key]
    if alert is None or (exception := _exception(rule, key, now)) == alert.exception:
        return None
    alerts[key] = replace(alert, exception=exception)
    return alerts[key]


def _exception(rule: Rule, key: AlertKey, now: float) -> str | None:
    for exception in rule.exceptions if key.kind == "breach" else ():
        if now < exception.until and matches(dict(key.segment + key.group), exception.group):
            return exception.reason
    return None


def withdraw(alerts: OpenAlerts, endings: Endings, now: float) -> list[Alert]:
    """Close, and take out of the open alerts, those that no rule in force could raise."""
    uncovered = [key for key in alerts if not endings.is_covered(key)]
    return [endings.withdrawn(alerts.pop(key), now) for key in uncovered]


def rules_by_name(policies: Sequence[Policy]) -> Mapping[tuple[str, str], Rule]:
    return {(policy.name, rule.name): rule for policy in policies for rule in policy.rules}
