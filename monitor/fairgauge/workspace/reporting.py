"""Gathers a period's report from the store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product

from fairgauge.base.errors import InputError
from fairgauge.base.times import HOUR, Period, format_time, parse_time, round_outward
from fairgauge.config.definition import defined_model
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import RepairRecord
from fairgauge.policy.evaluate.records import AlertRecord, from_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import reach
from fairgauge.policy.measurement.summaries import families_summarized
from fairgauge.policy.spec.diff import describe_rule
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.ll144 import sex_and_race
from fairgauge.report.period import PeriodReport, PolicyStage
from fairgauge.report.period_records import FeedRecord, PolicyChangeRecord, UnwatchedRecord
from fairgauge.report.unwatched import emptied_buckets, unwatched
from fairgauge.store.definitions import ModelChange
from fairgauge.store.health import CLOCK_SLACK
from fairgauge.workspace.derived_sums import FEW_CELLS, most_cells
from fairgauge.workspace.history import PolicyChange
from fairgauge.workspace.lags import without_usual_lags
from fairgauge.workspace.needed_counts import Needs, kept_apart, needs_of, read_with_feed
from fairgauge.workspace.view import WorkspaceView
from fairgauge.workspace.workspace import Workspace

_REASONS_SHOWN = 10
_USUAL_LAG = HOUR
"""The last decisions of any period arrive a little after its end, which is no hindsight."""


def gather(
    workspace: Workspace, start: float, end: float, names: Sequence[str], now: float
) -> PeriodReport:
    """The report for some models, or for all if none is named."""
    config, store = workspace.config, workspace.store
    if start >= min(end, now):
        raise InputError("--from must be in the past, and before --to")
    models = dict(map(config.model, names)) or config.models
    period: Period = round_outward(start, min(end, now), 1)
    with store.read():
        has_all = not names or {*config.models, *store.definitions.latest()} <= {*models}
        view = WorkspaceView(workspace, None if has_all else models)
        stages = [*_extracts(view, _stages(workspace, period))]
        stages = _with_earlier_delays(workspace, stages, period[0])
        rules = [
            rule
            for stage in stages
            for rule in (*stage.file.policy.rules, *stage.rules_with_earlier_delays)
        ]
        slack = max(model.bucket for model in models.values())
        models = _with_removed_values(models, rules, store.definitions.history())
        config = config.model_copy(update={"models": config.models | models})
        times = period[0], period[1] + slack
        needs, counts = needs_of(rules, config.models, times, now, whole=models), {}
        value_counts = store.derived.value_counts()
        for name in models:
            of_model = [rule for rule in rules if rule.models([name])]
            _add_cut_waits(needs[name], of_model, period)
            _add_groups(needs[name], of_model, period, value_counts.get(name, {}))
            counts[name] = read_with_feed(store, config, name, needs[name], times, now)
            if end < now - CLOCK_SLACK:
                counts[name] = without_usual_lags(counts[name])
        alerts = workspace.alerts(period=period, models=models)["alerts"]
        repairs = [
            repair
            for repair in view.repairs(_all_that_is_read(period, rules, counts, alerts))
            if repair["model"] in models
        ]
        return PeriodReport(
            period=period,
            made_at=now,
            models=models,
            counts=counts,
            stages=stages,
            policy_changes=[*map(_describe_change, view.policy_changes(period))],
            alerts=[_as_it_stood(alert, period[1]) for alert in alerts],
            feed=_feed(workspace, view, period, rules, repairs),
            unwatched=[
                stretch
                for name in models
                for stretch in _unwatched(workspace, name, period, stages, counts[name], repairs)
            ],
        )


def _add_cut_waits(needs: Needs, rules: Sequence[Rule], period: Period) -> None:
    """Ask for the older decisions that a rule is judged on after it has shortened its `delay`."""
    for rule, earlier in product(rules, rules):
        if earlier.name == rule.name and earlier.delay > rule.delay:
            start, _ = reach(earlier, needs.model, *period)[0]
            needs.add_rule(rule, [(start, period[1])], (), needs.model.bucket)


def _add_groups(
    needs: Needs, rules: Sequence[Rule], period: Period, value_counts: Mapping[str, int]
) -> None:
    """Ask for the period's sums by each attribute, and those of Local Law 144's tables."""
    model = needs.model
    measurements = (Measurement.try_bind(rule, model) for rule in rules)
    families = families_summarized(model, any(each and each.reads_scores for each in measurements))
    periods = [round_outward(*period, model.bucket)]
    for attribute in model.attributes:
        needs.add([attribute], families, periods)
    with suppress(InputError):
        needs.add(sex_and_race([*model.attributes]), ["outcomes"], periods)
    if most_cells(model, kept_apart(model, model.attributes), value_counts) <= FEW_CELLS:
        needs.keep_together()  # The bundle is then one table, which can be split in any way.


def _with_removed_values(
    models: Mapping[str, Model], rules: Sequence[Rule], history: Sequence[ModelChange]
) -> dict[str, Model]:
    """The models, with the values that some rules read and the configuration has since dropped.

    Their sums are still stored, and dropping a value must not take its breaches out of a report.
    """
    restored = dict(models)
    for change in reversed(history):
        if model := restored.get(change.model):
            read = {rule.of for rule in rules if rule.models([change.model])}
            if removed := read.intersection(change.definition.get("values", ())) - {*model.values}:
                earlier = defined_model(change.definition).values
                values = model.values | {name: earlier[name] for name in earlier if name in removed}
                restored[change.model] = model.model_copy(update={"values": values})
    return restored


def _stages(workspace: Workspace, period: Period) -> list[PolicyStage]:
    """Each version of each policy, with the whole stretch in which it applied."""
    stages: list[PolicyStage] = []
    for piece in sorted(_pieces(workspace, period), key=lambda piece: piece.file.policy.name):
        last = stages[-1] if stages else None
        if last and last.end == piece.start and last.file.policy == piece.file.policy:
            since = piece.recorded_from if last.recorded_from is None else last.recorded_from
            stages[-1] = replace(last, end=piece.end, recorded_from=since)
        else:
            stages.append(piece)
    return stages


def _with_earlier_delays(
    workspace: Workspace, stages: Sequence[PolicyStage], start: int
) -> list[PolicyStage]:
    """The stages, each knowing the delays that it shortened at the period's very start."""
    delays_before = {
        (stage.file.policy.name, rule.name): rule.delay
        for stage in _pieces(workspace, (start - 1, start))
        for rule in stage.file.policy.rules
    }

    def shortened(stage: PolicyStage) -> dict[str, int]:
        policy = stage.file.policy
        return {
            rule.name: delay
            for rule in policy.rules
            if (delay := delays_before.get((policy.name, rule.name), 0)) > rule.delay
        }

    return [
        replace(stage, earlier_delays=shortened(stage)) if stage.start == start else stage
        for stage in stages
    ]


def _pieces(workspace: Workspace, period: Period) -> Iterator[PolicyStage]:
    """The versions between one switch of any policy and the next.

    They are those that the service recorded, and before its first record those of hindsight.
    """
    policies, active_policies = workspace.store.policies, workspace.active_policies
    switches = [switch.at for switch in policies.history()]
    dates = [file.starts for file in active_policies.files or ()]
    dates += [first.file.starts for first in policies.first_switches().values() if first.file]
    edges = sorted({*period, *(at for at in switches + dates if period[0] < at < period[1])})
    for start, end in pairwise(edges):
        is_recorded = bool(switches) and switches[0] <= start
        files = policies.running(start) if is_recorded else active_policies.with_hindsight(start)
        for file in files.values():
            yield PolicyStage(file, start, end, start if is_recorded else None)


def _extracts(view: WorkspaceView, stages: Sequence[PolicyStage]) -> Iterator[PolicyStage]:
    """The stages that concern the view's models, each with only their part of its file."""
    for stage in stages:
        if (file := view.extract(stage.file)) is stage.file:
            yield stage
        elif file:
            yield replace(stage, file=file, extract_of=stage.file.sha256)


def _describe_change(change: PolicyChange) -> PolicyChangeRecord:
    before, after, lines = change.before, change.after, change.lines
    if before and not after:
        lines = [f"{rule.name}: {describe_rule(rule)}" for rule in before.rules]
    return {
        "at": format_time(change.at),
        "policy": change.name,
        "event": change.event,
        "version": after.version if after else None,
        "before": before.version if before else None,
        "approved_by": after.approved_by if after else None,
        "changes": lines,
    }


def _as_it_stood(alert: AlertRecord, end: float) -> AlertRecord:
    """An alert at the period's end, with its whole history: later deeds are worth knowing too."""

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
    later_events = {entry["event"] for entry in alert["history"] if is_later(entry["at"])}
    if "acknowledged" in later_events:
        earlier = (entry for entry in reversed(alert["history"]) if not is_later(entry["at"]))
        then["acknowledged_by"] = next(
            (entry["by"] for entry in earlier if entry["event"] == "acknowledged"), None
        )
    if "assigned" in later_events:
        then["assigned_to"] = None
    if "silenced" in later_events:
        then["silenced_until"] = None
    return then


def _all_that_is_read(
    period: Period,
    rules: Sequence[Rule],
    counts: Mapping[str, Counts],
    alerts: Sequence[AlertRecord],
) -> Period:
    """The period, and before it the baselines, windows and long spans that its alerts read."""
    longest = max((rule.window + rule.delay for rule in rules), default=0)
    oldest = (int(of_model.buckets.min(initial=period[0])) for of_model in counts.values())
    fired_on = (from_record(verdict) for alert in alerts for verdict in alert["verdicts"])
    long_starts = (found.period[0] for found in fired_on if found.has_long_span and found.period)
    return min(period[0] - longest, *oldest, *long_starts), period[1]


def _feed(
    workspace: Workspace,
    view: WorkspaceView,
    period: Period,
    rules: Sequence[Rule],
    repairs: list[RepairRecord],
) -> FeedRecord:
    totals = view.totals_in(period)
    gaps = workspace.store.health.unmonitored(period, workspace.config.longest_pause)
    return {
        "events": {
            "accepted": totals["accepted"],
            "duplicate": totals["duplicate"],
            "rejected": totals["rejected"],
            "part_rejected": totals["part_rejected"],
        },
        "reasons": [
            {"reason": reason, "count": count}
            for reason, count in view.rejection_reasons(period, _REASONS_SHOWN)
        ],
        "repairs": repairs,
        "arrived_later": [
            name
            for name, model in view.models.items()
            if _arrived_later(workspace, name, model, period, rules)
        ],
        "gaps": [{"from": format_time(start), "to": format_time(end)} for start, end in gaps],
    }


def _arrived_later(
    workspace: Workspace, name: str, model: Model, period: Period, rules: Sequence[Rule]
) -> bool:
    """Whether any decision of the period, or of a cohort, arrived well after the period's end."""
    # The bucket that a period ends in goes on filling afterwards, so it is left out.
    start, end = (edge // model.bucket * model.bucket for edge in period)
    delays = {0, *(rule.delay for rule in rules if rule.models([name]))}
    return any(
        workspace.store.counts.arrived_after(
            name, (start - delay, end - delay), period[1] + _USUAL_LAG
        )
        for delay in delays
    )


def _unwatched(
    workspace: Workspace,
    name: str,
    period: Period,
    stages: Sequence[PolicyStage],
    counts: Counts,
    repairs: Sequence[RepairRecord],
) -> list[UnwatchedRecord]:
    bucket = workspace.config.models[name].bucket
    limited = [
        (stage.start, stage.end)
        for stage in stages
        if any(rule.limits and rule.models([name]) for rule in stage.file.policy.rules)
    ]
    whole_buckets = round_outward(*period, bucket)
    counts = counts.between(*whole_buckets)
    emptied = emptied_buckets(
        counts,
        workspace.store.counts.buckets_ever_filled(name, whole_buckets),
        [repair for repair in repairs if repair["model"] == name],
    )
    return unwatched(name, period, limited, counts, bucket, emptied)
