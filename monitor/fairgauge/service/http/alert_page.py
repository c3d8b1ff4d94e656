"""An alert's own page. Its words are in report/templates."""

from dataclasses import replace

from fairgauge.base.times import parse_duration, parse_time
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.records import VerdictRecord, from_record
from fairgauge.policy.explain.explanation import cause_in_words, searched_period
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.blocks import Block
from fairgauge.report.canvas import Chart
from fairgauge.report.pages import render
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import chart_times, find_rule, rule_trend
from fairgauge.service.http.access import Caller
from fairgauge.workspace.view import WorkspaceView

_WINDOWS_AFTER = 4


def alert_page(view: WorkspaceView, alert: Alert, caller: Caller, now: float) -> str:
    key, explanation = alert.key, view.explanation(alert, now)
    policy = view.policy_version(key.policy, alert.finding.version)
    rule = find_rule(policy, key.rule) if key.model in view.models else None
    began = None if explanation["or_earlier"] else explanation["began"]
    return render(
        "alert.html",
        alert=view.with_history([alert])[0],
        explanation=explanation,
        others=[*map(cause_in_words, explanation["causes"][1:])],
        chart=policy and rule and _chart(view, alert, policy, rule, began, now),
        origin=view.provenance(key.policy, alert.finding.version, key.rule),
        was_repaired=rule and view.was_repaired(alert, rule, now),
        who=caller,
    )


def _as_breached(policy: Policy, verdict: VerdictRecord) -> Policy:
    """The chart shows the sentence's figure: over its span, and against its reference."""
    own: dict[str, object] = {"window": parse_duration(verdict["span"])}
    if isinstance(verdict["reference"], dict):
        own |= {"reference": verdict["reference"], "by": (tuple(verdict["by"]),)}
    rules = (r.model_copy(update=own) if r.name == verdict["rule"] else r for r in policy.rules)
    return policy.model_copy(update={"rules": tuple(rules)})


def _chart(
    view: WorkspaceView, alert: Alert, policy: Policy, rule: Rule, began: str | None, now: float
) -> Chart | None:
    if alert.breach is None:
        return None
    name = alert.key.model
    model, fired = view.models[name], alert.fired_at or alert.started_at
    start = (
        searched_period(rule, model, from_record(alert.breach), now)[0] + rule.window + rule.delay
    )
    end = min(
        now, (alert.resolved_at or now) + rule.window / 4, fired + _WINDOWS_AFTER * rule.window
    )
    if (extent := view.extent(name)) is None or end <= max(start, extent[0]):
        return None
    start = max(start, extent[0])
    counts = view.counts(name, [rule], start, end, now)
    versions = [
        (since, version and _as_breached(version, alert.breach))
        for since, version in view.versions_over_time(policy)
    ]
    policy = _as_breached(policy, alert.breach)
    times = chart_times(start, end, model.bucket)
    trend = rule_trend(Block([from_record(alert.breach)]), versions, policy, model, counts, times)
    marks = [
        (fired, "alert fired"),
        *([(parse_time(began) + rule.delay, "gap began")] if began else []),
    ]
    return trend_chart(replace(trend, switches=[*trend.switches, *marks]))
