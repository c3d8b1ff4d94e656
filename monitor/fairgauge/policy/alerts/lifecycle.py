"""Moves alerts through a run of evaluations: one in the live service, thousands in a backtest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.times import duration_in_words
from fairgauge.policy.alerts.alert import Alert, AlertKey, Statement, next_state
from fairgauge.policy.alerts.endings import Endings
from fairgauge.policy.alerts.places import Place, is_blind, place_of
from fairgauge.policy.alerts.statements import blind_statement, breach_statement
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.guards.groups import reference_is_lost
from fairgauge.policy.evaluate.guards.versions import cannot_recover
from fairgauge.policy.evaluate.judgement import BREACH, Signal
from fairgauge.policy.evaluate.long_spans import LongSpans
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.evaluate.verdict import exception_for
from fairgauge.policy.spec.rules import Policy, Rule

OpenAlerts = dict[AlertKey, Alert]


class _Run(NamedTuple):
    """A run of evaluations, and the open alerts that it moves."""

    alerts: OpenAlerts
    times: Floats
    live: bool
    endings: Endings
    past: Past | None


def advance(
    alerts: OpenAlerts,
    assessments: Sequence[Assessment],
    times: Floats,
    live: bool,
    endings: Endings | None = None,
    past: Past | None = None,
) -> list[Alert]:
    """Update the open alerts in place, and return each change as the alert that it left.

    Given a `past`, long spans are tested on the way, since each closing moves their start. The
    assessments of a single time have had theirs added.
    """
    run, changes = _Run(alerts, times, live, endings or Endings(live=live), past), list[Alert]()
    breach_keys = defaultdict(list)
    for key in alerts:
        if key.kind == "breach":
            breach_keys[key.rule_and_model].append(key)
    for rule_key, of_model in groupby(assessments, _rule_key):
        groupings = list(of_model)
        if groupings[0].rule.limits:
            changes += _follow_rule(run, rule_key, groupings, breach_keys[rule_key.rule_and_model])
    return changes


def _rule_key(assessment: Assessment) -> AlertKey:
    """The key of an assessment's rule and model, with no segment or group."""
    return AlertKey(assessment.policy.name, assessment.rule.name, assessment.model)


def _follow_rule(
    run: _Run, rule_key: AlertKey, groupings: list[Assessment], open_keys: Iterable[AlertKey]
) -> Iterator[Alert]:
    """Follow the alerts of one rule and model. `open_keys` are those of its open breach alerts."""
    places = {key: place_of(key, groupings) for key in open_keys}
    yield from _follow_absent(run, [key for key in places if not places[key]], groupings[0])
    blind, speaking_for_rule = [], []
    for assessment in groupings:
        guarded = assessment.guarded
        long_spans = LongSpans(assessment, run.past) if run.past else None
        if long_spans:
            long_spans.test(leave_out={key for key in places if _is_firing(run.alerts.get(key))})
        for segment, groups in _concerned(assessment, places.values(), long_spans).items():
            yield from _follow_groups(run, assessment, segment, groups, guarded, long_spans)
        if not assessment.is_of_finds:
            speaking_for_rule.append(assessment)
            blind.append(is_blind(assessment, guarded))
    if groupings[0].rule.unknown_for != np.inf:
        yield from _follow_blindness(run, rule_key, speaking_for_rule, blind)


def _is_firing(alert: Alert | None) -> bool:
    return alert is not None and alert.state == "firing"


def _concerned(
    assessment: Assessment, alerted: Iterable[Place | None], long_spans: LongSpans | None
) -> dict[int, dict[AlertKey, int]]:
    """The groups that breach at some time or have an open alert: their columns, by segment."""
    is_concerned = (assessment.statuses == BREACH).any(axis=0)
    if long_spans:
        for suspect in long_spans.suspects:
            is_concerned[suspect] = True
    for place in alerted:
        if place and place.assessment is assessment:
            is_concerned[place.segment, place.group] = True
    by_segment: dict[int, dict[AlertKey, int]] = {}
    for segment, group in np.argwhere(is_concerned).tolist():
        by_segment.setdefault(segment, {})[assessment.alert_key(segment, group)] = group
    return by_segment


def _follow_absent(run: _Run, keys: Iterable[AlertKey], assessment: Assessment) -> Iterator[Alert]:
    """An alert whose group is in no table can end only with its version or by a new filter."""
    for key in keys:
        for time, now in enumerate(run.times.tolist()):
            if ended := run.endings.of_absent(run.alerts[key], assessment, time, now):
                del run.alerts[key]
                yield ended
                break


def _follow_groups(
    run: _Run,
    assessment: Assessment,
    segment: int,
    groups: Mapping[AlertKey, int],
    guarded: Bools,
    long_spans: LongSpans | None,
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

    def unsettled() -> dict[AlertKey, Bools]:
        return {
            key: cannot_recover(comparisons, segment, group, alerts[key])
            for key, group in groups.items()
            if key in alerts and rule.compares_versions
        }

    lost, held = reference_lost(), unsettled()
    by_time = assessment.signals[:, segment, list(groups.values())].tolist()
    for time, (signals, now) in enumerate(zip(by_time, run.times.tolist(), strict=True)):
        changed = False
        if lost[time]:
            guarded[time, segment] = True
            signals = [max(signal, Signal.UNKNOWN) for signal in signals]
        for (key, group), signal in zip(groups.items(), signals, strict=True):
            alert = alerts.get(key)
            if key in held and held[key][time]:
                signal = max(signal, Signal.UNKNOWN)
            may_fire = signal != Signal.RECOVERED and not (lost[time] or _is_firing(alert))
            if may_fire and long_spans and long_spans.confirm(time, segment, group):
                signal = Signal.BREACHED
            if signal != Signal.BREACHED and alert is None:
                continue
            place = Place(assessment, segment, group)
            change = run.endings.of_breach(alert, place, signal, time, now) if alert else None
            if change:
                del alerts[key]
                if long_spans and change.spends_its_evidence:
                    long_spans.start_afresh(segment, group, now)
            else:
                make_statement = partial(breach_statement, place, time, now, run.live)
                change = _step(alerts, key, rule, signal, now, rule.hold, make_statement)
            if change:
                changed = True
                yield change
        if changed and time + 1 < len(run.times):
            lost, held = reference_lost(), unsettled()


def _follow_blindness(
    run: _Run, rule_key: AlertKey, groupings: list[Assessment], blind: list[Bools]
) -> Iterator[Alert]:
    """One alert while a rule can judge none of its groupings, and otherwise one for each."""
    alerts, rule, everywhere = run.alerts, groupings[0].rule, np.logical_and.reduce(blind)
    rule_key = rule_key._replace(kind="unknown")
    lasted = f" for {duration_in_words(rule.unknown_for)}" if rule.unknown_for else ""
    followed = [(rule_key, groupings, everywhere)]
    if len(groupings) > 1:
        for assessment, by_time in zip(groupings, blind, strict=True):
            key = rule_key._replace(group=tuple((name, "") for name in assessment.table.by))
            followed.append((key, [assessment], by_time))
    for key, assessments, by_time in followed:
        if not (by_time.any() or key in alerts):
            continue
        for time, now in enumerate(run.times.tolist()):
            if by_time[time] and not run.endings.why_retired(key, assessments[0], time):
                # A grouping's wait runs on while the rule's own alert speaks for it.
                hold = np.inf if key.group and everywhere[time] else rule.unknown_for
                make_statement = partial(
                    blind_statement, key, assessments, lasted, time, now, run.live
                )
                if change := _step(alerts, key, rule, Signal.BREACHED, now, hold, make_statement):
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
    make_statement: Callable[[], Statement],
) -> Alert | None:
    """Apply an evaluation that does not end an alert, and return the alert if that changed it."""
    alert = alerts.get(key)
    if state := next_state(alert, signal, now, hold):
        statement = make_statement()
        labels = key.labels | {"severity": rule.severity} | rule.labels
        alerts[key] = replace(
            alert or Alert(key, now, statement, labels),
            finding=statement,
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
    """The reason of the exception that covers an alert. None covers an `unknown` one."""
    exception = exception_for(rule, key.subject, now) if key.kind == "breach" else None
    return exception.reason if exception else None


def withdraw(alerts: OpenAlerts, endings: Endings, now: float) -> list[Alert]:
    """Close, and take out of the open alerts, those that no rule in force could raise."""
    uncovered = [key for key in alerts if not endings.is_covered(key)]
    return [endings.withdrawn(alerts.pop(key), now) for key in uncovered]


def rules_by_name(policies: Sequence[Policy]) -> Mapping[tuple[str, str], Rule]:
    return {(policy.name, rule.name): rule for policy in policies for rule in policy.rules}
