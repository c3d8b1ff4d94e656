"""An alert's own page. Its words are in report/templates."""

from dataclasses import replace

from fairgauge.base.times import parse_duration, parse_time
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.explain.explanation import cause_in_words, searched_period
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.blocks import Block
from fairgauge.report.canvas import Chart
from fairgauge.report.pages import render
from fairgauge.report.trends import chart_times, rule_trend, trend_chart
from fairgauge.service.http.access import Caller
from fairgauge.workspace.explaining import Explainer
from fairgauge.workspace.history import provenance, versions_over_time
from fairgauge.workspace.workspace import Workspace

_WINDOWS_AFTER = 4


def alert_page(workspace: Workspace, alert: Alert, caller: Caller, now: float) -> str:
    explainer, key = Explainer(workspace, now), alert.key
    explanation, rule = explainer.describe(alert), explainer.rule_of(alert)
    began = None if explanation["or_earlier"] else explanation["began"]
    return render(
        "alert.html",
        alert=workspace.store.alerts.with_history([alert])[0],
        explanation=explanation,
        others=[*map(cause_in_words, explanation["causes"][1:])],
        chart=rule and _chart(workspace, alert, rule, began, now),
        origin=provenance(workspace.store, key.policy, alert.finding.version, key.rule),
        was_repaired=rule and explainer.was_repaired(alert, rule),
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
    workspace: Workspace, alert: Alert, rule: Rule, began: str | None, now: float
) -> Chart | None:
    name, file = (
        alert.key.model,
        workspace.store.policies.version(alert.key.policy, alert.finding.version),
    )
    if alert.breach is None or file is None:
        return None
    model, fired = workspace.config.models[name], alert.fired_at or alert.started_at
    start = searched_period(rule, model, alert.breach, now)[0] + rule.window + rule.delay
    end = min(
        now, (alert.resolved_at or now) + rule.window / 4, fired + _WINDOWS_AFTER * rule.window
    )
    if (extent := workspace.store.counts.extent(name)) is None or end <= max(start, extent[0]):
        return None
    start, own = max(start, extent[0]), rule.model_copy(update={"model": (name,)})
    counts = workspace.counts([own], start, end, now, [name])[name]
    versions = [
        (since, policy and _as_breached(policy, alert.breach))
        for since, policy in versions_over_time(workspace.store, file.policy)
    ]
    policy = _as_breached(file.policy, alert.breach)
    times = chart_times(start, end, model.bucket)
    trend = rule_trend(Block([alert.breach]), versions, policy, model, counts, times)
    marks = [
        (fired, "alert fired"),
        *([(parse_time(began) + rule.delay, "gap began")] if began else []),
    ]
    return trend_chart(replace(trend, switches=[*trend.switches, *marks]))
