"""A period's report: what the store held for it, and the findings that follow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from fairgauge.base.times import (
    Period,
    format_duration,
    format_optional_time,
    format_time,
    parse_time,
    round_outward,
)
from fairgauge.config.model import Model
from fairgauge.config.service import Severity
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import (
    Circumstances,
    Evaluator,
    assess_once,
)
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import AlertRecord, to_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import reach
from fairgauge.policy.measurement.summaries import summarize_groups
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.differences import Difference, differences, lines_to_add, without_assumption
from fairgauge.report.disadvantages import Disadvantage, LeadingGap, disadvantages_by_model
from fairgauge.report.group_figures import ModelGroup
from fairgauge.report.period_records import (
    CohortRecord,
    ComputedRecord,
    FeedRecord,
    PeriodRecord,
    PolicyChangeRecord,
    StageRecord,
    UnwatchedRecord,
)
from fairgauge.report.period_rollouts import rollout_findings

_Gap = TypeVar("_Gap", bound=LeadingGap)


@dataclass(frozen=True)
class PolicyStage:
    """The part of the period in which one version of a policy applied."""

    file: PolicyFile
    start: float
    end: float
    recorded_from: float | None
    """When the service first had it in force. Before that it is applied with hindsight."""
    extract_of: str | None = None
    """The SHA-256 of the whole file, if `file` is only the part that concerns some models."""
    earlier_delays: Mapping[str, int] = field(default_factory=dict)
    """By rule, any longer `delay` of a version that gave way at the period's first instant."""

    @property
    def rules_with_earlier_delays(self) -> list[Rule]:
        return [
            rule.model_copy(update={"delay": self.earlier_delays[rule.name]})
            for rule in self.file.policy.rules
            if rule.name in self.earlier_delays
        ]

    @property
    def sha256(self) -> str:
        """The checksum of the whole file that was in force."""
        return self.extract_of or self.file.sha256

    @property
    def has_hindsight(self) -> bool:
        return self.recorded_from is None or self.recorded_from > self.start


class JudgedPeriod(NamedTuple):
    """The decisions of one model that one rule is judged on, all at once."""

    policy: Policy
    rule: Rule
    model: str
    period: Period
    delay: int
    """How long before its stage that period lies."""

    def describe(self) -> CohortRecord:
        return {
            "policy": self.policy.name,
            "version": self.policy.version,
            "rule": self.rule.name,
            "model": self.model,
            "delay": format_duration(self.delay),
            "from": format_time(self.period[0]),
            "to": format_time(self.period[1]),
        }


@dataclass(frozen=True, kw_only=True)
class PeriodReport:
    """All that a report says. Its findings and groups are computed from the rest."""

    period: Period
    made_at: float
    models: dict[str, Model]
    counts: dict[str, Counts]
    """The period's counts, and the earlier ones that rules' windows, delays and baselines read."""
    stages: list[PolicyStage]
    policy_changes: list[PolicyChangeRecord]
    alerts: list[AlertRecord]
    feed: FeedRecord
    unwatched: list[UnwatchedRecord]
    circumstances: Circumstances = field(default_factory=Circumstances)

    def changes(self, stage: PolicyStage) -> list[str] | None:
        """What a stage's version changed, if the service switched to it from another."""
        switch = format_time(stage.start), stage.file.policy.name, stage.file.policy.version
        for change in self.policy_changes:
            if change["before"] and (change["at"], change["policy"], change["version"]) == switch:
                return change["changes"]
        # A switch that was only for other models is not listed, and changed nothing for these.
        before = self._stage_before(stage)
        return [] if before and before.recorded_from is not None else None

    def _stage_before(self, stage: PolicyStage) -> PolicyStage | None:
        """The version of the same policy that applied right up to a stage's start."""
        name = stage.file.policy.name
        of_policy = (other for other in self.stages if other.file.policy.name == name)
        return next((other for other in of_policy if other.end == stage.start), None)

    def judged_period(self, stage: PolicyStage, rule: Rule, name: str) -> JudgedPeriod:
        """The stage's own decisions, or under a `delay` those whose wait ended in the stage.

        The bucket in which one version gave way to another goes to the earlier one.
        """
        model = self.models[name]

        def window_end(at: float) -> int:
            if rule.delay:
                return reach(rule, model, at, at)[0][1]
            return math.ceil(at / model.bucket) * model.bucket

        start = round_outward(stage.start, stage.end, model.bucket)[0] - rule.delay
        if self._stage_before(stage):
            start = window_end(stage.start)
        period = start, window_end(stage.end)
        return JudgedPeriod(stage.file.policy, rule, name, period, rule.delay)

    def _judged_periods(self, stage: PolicyStage, rule: Rule) -> list[JudgedPeriod]:
        by_model = (self.judged_period(stage, rule, name) for name in rule.models(self.models))
        extended = (self._with_cut_waits(stage, judged) for judged in by_model)
        return [judged for judged in extended if judged.period[0] < judged.period[1]]

    def _with_cut_waits(self, stage: PolicyStage, judged: JudgedPeriod) -> JudgedPeriod:
        """Add the decisions whose wait a stage ended at once, by shortening the rule's `delay`.

        No other version judges them.
        """
        before = self._stage_before(stage)
        earlier_rules = before.file.policy.rules if before else stage.rules_with_earlier_delays
        until_switch = before or replace(stage, start=stage.start - 1, end=stage.start)
        start, end = judged.period
        for rule in earlier_rules:
            if (
                rule.name == judged.rule.name
                and not rule.has_baseline
                and rule.models([judged.model])
            ):
                start = min(start, self.judged_period(until_switch, rule, judged.model).period[1])
        return judged._replace(period=(start, end))

    @cached_property
    def cohorts(self) -> list[JudgedPeriod]:
        """The earlier decisions that the rules with a `delay` are judged on."""
        return [
            judged
            for stage in self.stages
            for rule in stage.file.policy.rules
            if not rule.has_baseline
            for judged in self._judged_periods(stage, rule)
            if judged.delay
        ]

    def in_period(self, name: str) -> Counts:
        """A model's counts of the period itself."""
        return self.counts[name].between(*round_outward(*self.period, self.models[name].bucket))

    def _findings_of(self, stage: PolicyStage, rule: Rule) -> Iterator[Finding]:
        """Judge a stage as a whole, but drift at its end and each new version in its own time."""
        models, counts, circumstances = self.models, self.counts, self.circumstances
        policy, times = stage.file.policy, (stage.start, stage.end)
        if rule.compares_versions:
            yield from rollout_findings(policy, rule, models, counts, times, circumstances)
        elif rule.is_drift:
            evaluator = Evaluator(models, counts, np.array([stage.end]), circumstances)
            yield from findings_of(evaluator.assess(policy, rule), recent=False)
        else:
            for _, _, name, period, delay in self._judged_periods(stage, rule):
                assessments = assess_once(
                    policy, rule, name, models[name], counts[name], period, circumstances, delay
                )
                yield from findings_of(assessments, recent=False)

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings in the order of the stages and rules, by which `verify` compares them."""
        return [
            finding
            for stage in self.stages
            for rule in stage.file.policy.rules
            for finding in self._findings_of(stage, rule)
        ]

    @cached_property
    def _fired(self) -> list[tuple[AlertRecord, Finding]]:
        """The findings that the period's alerts fired on, each with its alert."""
        fired = []
        for alert in self.alerts:
            if alert["fired_at"] and alert["model"] in self.models:
                model, severity = self.models[alert["model"]], cast(Severity, alert["severity"])
                fired += [
                    (alert, without_assumption(record, model, severity))
                    for record in alert["verdicts"]
                ]
        return fired

    @property
    def fired_on(self) -> list[tuple[float, Finding]]:
        """Those findings, each with when its alert fired."""
        return [
            (parse_time(at), found) for alert, found in self._fired if (at := alert["fired_at"])
        ]

    @property
    def _with_fired(self) -> list[Finding]:
        """The findings and those that alerts fired on, since an average can hide a short breach."""
        return self.findings + [finding for _, finding in self._fired]

    @cached_property
    def disadvantages(self) -> list[Disadvantage]:
        return [*map(self._with_origin, disadvantages_by_model(self._with_fired, self.models))]

    @cached_property
    def differences(self) -> list[Difference]:
        return [*map(self._with_origin, differences(self._with_fired))]

    def _with_origin(self, gap: _Gap) -> _Gap:
        """A gap that says so if its figures are an alert's, and are older or were corrected."""
        alert = next((alert for alert, found in self._fired if found is gap.finding), None)
        if alert is None:
            return gap
        sentences, period = [gap.summary], gap.finding.period
        if period and period[0] < self.period[0]:
            which = "are from" if period[1] <= self.period[0] else "include decisions from"
            sentences.append(
                f"An alert fired on these figures, which {which} before the report's period."
            )
        if alert["resolution"] == "corrected":
            sentences.append("This is what the decisions showed before they were corrected.")
        return replace(gap, summary=" ".join(sentences))

    @property
    def advice(self) -> list[str]:
        """What to state, so that the differences can be held against one side."""
        return lines_to_add(self.differences, self.models)

    @cached_property
    def groups(self) -> list[ModelGroup]:
        return [
            ModelGroup(name, summary)
            for name, model in self.models.items()
            for attribute in model.attributes
            for summary in summarize_groups(
                Measurement.without_rule(model), self.in_period(name), [attribute]
            )
        ]

    def _describe_stage(self, stage: PolicyStage) -> StageRecord:
        policy = stage.file.policy
        return {
            "policy": policy.name,
            "version": policy.version,
            "from": format_time(stage.start),
            "to": format_time(stage.end),
            "recorded_from": format_optional_time(stage.recorded_from),
            "reason": policy.reason,
            "approved_by": policy.approved_by,
            "sha256": stage.sha256,
            "extract": stage.extract_of is not None,
            "changes": self.changes(stage),
        }

    def describe_computed(self) -> ComputedRecord:
        """The parts of the report that follow from its counts and policies alone."""
        return {
            "cohorts": [cohort.describe() for cohort in self.cohorts],
            "groups": [group.as_json() for group in self.groups],
            "verdicts": [*map(to_record, self.findings)],
        }

    def describe(self) -> PeriodRecord:
        """The report as `--format json` gives it."""
        return {
            "from": format_time(self.period[0]),
            "to": format_time(self.period[1]),
            "made_at": format_time(self.made_at),
            "hindsight": True,
            "disadvantages": [gap.as_json() for gap in self.disadvantages],
            "differences": [gap.as_json() for gap in self.differences],
            "unwatched": self.unwatched,
            "policies": [*map(self._describe_stage, self.stages)],
            "policy_changes": self.policy_changes,
            **self.describe_computed(),
            "alerts": self.alerts,
            "feed": self.feed,
        }
