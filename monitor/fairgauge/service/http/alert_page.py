"""An alert's own page. Its words are in report/templates."""

from dataclasses import replace

from fairgauge.base.times import parse_time
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.explain.explanation import cause_in_words, searched_period
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.blocks import Block
from fairgauge.report.canvas import Chart
from fairgauge.report.pages import render
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import rule_trend
from fairgauge.service.http.access import Caller
from fairgauge.workspace.needed_counts import Needs
from fairgauge.workspace.trend_counts import add_trend, trend_times
from fairgauge.workspace.view import WorkspaceView

_WINDOWS_AFTER = 4


def alert_page(view: WorkspaceView, alert: Alert, caller: Caller, now: float) -> str:
    key, explanation = alert.key, view.explanation(alert, now)
    policy = view.policy_version(key.policy, alert.finding.version)
    rule = policy.rule_named(key.rule) if policy and key.model in view.models else None
    began = None if explanation["or_earlier"] else explanation["began"]
    return render(
        "alert.html",
        alert=view.with_history([alert])[0],
        explanation=explanation,
        others=[*map(cause_in_words, explanation["causes"][1:])],
        chart=_chart(view, alert, policy, rule, began, now) if policy and rule else None,
        origin=view.provenance(key.policy, alert.finding.version, key.rule),
        was_repaired=rule is not None and view.was_repaired(alert, rule, now),
        who=caller,
    )


def _as_breached(policy: Policy, breach: Finding) -> Policy:
    """The policy with a rule that gives the breach's figure: its span, against its reference.

    A long span is drawn window by window, since it is their staying past the limit that added up.
    """
    window = breach.window if breach.has_long_span else breach.span

    def changed(rule: Rule) -> Rule:
        changes: dict[str, object] = {"window": window}
        if breach.reference:
            changes["reference"] = breach.reference
        if breach.reference or breach.by in rule.groupings:
            changes["by"] = (breach.by,)
        return rule.model_copy(update=changes)

    rules = tuple(changed(rule) if rule.name == breach.rule else rule for rule in policy.rules)
    return policy.model_copy(update={"rules": rules})


def _chart(
    view: WorkspaceView, alert: Alert, policy: Policy, rule: Rule, began: str | None, now: float
) -> Chart | None:
    """The trend of the figure that an alert fired on, from before its gap opened."""
    name, extent = alert.key.model, view.extent(alert.key.model)
    if alert.breach is None or extent is None:
        return None
    breach, model = from_record(alert.breach), view.models[name]
    fired = alert.fired_at or alert.started_at
    searched_from, _ = searched_period(rule, model, breach, now)
    start = max(searched_from + rule.window + rule.delay, extent[0])
    after_closing = (alert.resolved_at or now) + rule.window / 4
    end = min(now, after_closing, fired + _WINDOWS_AFTER * rule.window)
    if end <= start:
        return None
    versions = [
        (since, _as_breached(version, breach) if version else None)
        for since, version in view.versions_over_time(policy)
    ]
    as_fired, times = _as_breached(policy, breach), trend_times(rule, model.bucket, start, end)
    needs = Needs(model, is_whole=True)
    add_trend(needs, breach, versions, as_fired, times, now)
    counts = view.counts(name, needs, (start, end), now)
    trend = rule_trend(Block([breach]), versions, as_fired, model, counts, times)
    marks = [*trend.switches, (fired, "alert fired")]
    if breach.has_long_span and breach.period:
        marks.append((breach.period[0] + rule.delay, "evidence from"))
    if began:
        marks.append((parse_time(began) + rule.delay, "gap began"))
    return trend_chart(replace(trend, switches=marks))
