"""Gathers a period's record from the store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from fairgauge.base.errors import InputError
from fairgauge.base.times import Period, format_time, parse_time, round_outward
from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.report.period import PeriodReport, PolicyStage
from fairgauge.workspace.view import WorkspaceView
from fairgauge.workspace.workspace import Workspace

_RESULTS = ("accepted", "duplicate", "rejected", "part_rejected")
_REASONS_SHOWN = 10
_USUAL_LAG = 3600
"""The last decisions of any period arrive a little after its end, which is no hindsight."""


def _pieces(workspace: Workspace, start: float, end: float) -> Iterator[PolicyStage]:
    """What the service recorded; before its first record, what hindsight gives."""
    policies, active_policies = workspace.store.policies, workspace.active_policies
    switches = [switch.at for switch in policies.history()]
    dates = [file.starts for file in active_policies.files or ()]
    dates += [first.file.starts for first in policies.first_switches().values() if first.file]
    edges = sorted({start, end, *(time for time in switches + dates if start < time < end)})
    for first, last in pairwise(edges):
        recorded = bool(switches) and switches[0] <= first
        files = policies.running(first) if recorded else active_policies.with_hindsight(first)
        for file in files.values():
            yield PolicyStage(file, first, last, first if recorded else None)


def _stages(workspace: Workspace, start: float, end: float) -> list[PolicyStage]:
    stages: list[PolicyStage] = []
    for piece in sorted(_pieces(workspace, start, end), key=lambda each: each.file.policy.name):
        last = stages[-1] if stages else None
        if last and last.end == piece.start and last.file.policy == piece.file.policy:
            since = piece.recorded_from if last.recorded_from is None else last.recorded_from
            stages[-1] = replace(last, end=piece.end, recorded_from=since)
        else:
            stages.append(piece)
    return stages


def _extracts(view: WorkspaceView, stages: Sequence[PolicyStage]) -> Iterator[PolicyStage]:
    """The stages that concern the view's models, each with only their part of its file."""
    for stage in stages:
        if (file := view.extract(stage.file)) is stage.file:
            yield stage
        elif file:
            yield replace(stage, file=file, extract_of=stage.file.sha256)


def _as_it_stood(alert: AlertRecord, end: float) -> AlertRecord:
    """Its history stays whole, since what was done about it later is worth knowing too."""

    def is_later(time: str | None) -> bool:
        return time is not None and parse_time(time) >= end

    then = alert.copy()
    if is_later(alert["present_at"]):
        then["present_at"] = then["present_summary"] = None
    if is_later(alert["resolved_at"]):
        then["closed_by"], then["closed_under"], then["repairs"] = None, None, []
        then["state"] = "firing" if alert["fired_at"] else "pending"
        then["resolved_at"] = then["resolution"] = then["closing_summary"] = None
    if is_later(alert["fired_at"]):
        then["state"], then["fired_at"] = "pending", None
    later = {entry["event"] for entry in alert["history"] if is_later(entry["at"])}
    if "acknowledged" in later:
        earlier = (e for e in reversed(alert["history"]) if not is_later(e["at"]))
        then["acknowledged_by"] = next(
            (e["by"] for e in earlier if e["event"] == "acknowledged"), None
        )
    if "assigned" in later:
        then["assigned_to"] = None
    if "silenced" in later:
        then["silenced_until"] = None
    return then


def _whole_buckets(period: Period, bucket: int) -> Period:
    """Without the bucket that a period ends in, which goes on filling afterwards."""
    return round_outward(*period, bucket)[0], period[1] // bucket * bucket


def gather(
    workspace: Workspace, start: float, end: float, names: Sequence[str], now: float
) -> PeriodReport:
    config, store = workspace.config, workspace.store
    if start >= min(end, now):
        raise InputError("--from must be in the past, and before --to")
    models = dict(map(config.model, names)) or config.models
    period: Period = round_outward(start, min(end, now), 1)
    with store.read():
        has_all = not names or {*config.models, *store.definitions.latest()} <= {*models}
        view = WorkspaceView(workspace, None if has_all else models)
        stages = [*_extracts(view, _stages(workspace, *period))]
        rules = [rule for stage in stages for rule in stage.file.policy.rules]
        slack = max(model.bucket for model in models.values())
        counts = workspace.counts(rules, period[0], period[1] + slack, now, whole=models)
        listed = workspace.alerts(period=period, models=models)["alerts"]
        alerts = [_as_it_stood(alert, period[1]) for alert in listed]
        # A change to a baseline, or to a window that an alert read, bears on the period too.
        read = (int(counts[name].buckets.min(initial=period[0])) for name in models)
        reach = (
            min(period[0] - max((r.window + r.delay for r in rules), default=0), *read),
            period[1],
        )
        feed = {
            "events": dict.fromkeys(_RESULTS, 0) | view.totals_in(period),
            "reasons": [
                {"reason": reason, "count": count}
                for reason, count in view.rejection_reasons(period, _REASONS_SHOWN)
            ],
            "repairs": [r for r in view.repairs(reach) if r["model"] in models],
            "arrived_later": [
                name
                for name, model in models.items()
                if store.counts.arrived_after(
                    name, _whole_buckets(period, model.bucket), period[1] + _USUAL_LAG
                )
            ],
            "gaps": [
                {"from": format_time(first), "to": format_time(last)}
                for first, last in store.health.unmonitored(period, config.longest_pause)
            ],
        }
    return PeriodReport(
        period, now, models, {name: counts[name] for name in models}, stages, alerts, feed
    )
