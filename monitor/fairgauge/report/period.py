"""A period's record, and the findings that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairgauge.base.times import Period, format_optional_time, format_time, round_outward
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import (
    Circumstances,
    Evaluator,
    assess_once,
)
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord, to_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import summarize_groups
from fairgauge.policy.spec.diff import diff_policies
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.audit import Described
from fairgauge.report.differences import Difference, differences, lines_to_add, without_assumption
from fairgauge.report.disadvantages import Disadvantage, disadvantages_by_model
from fairgauge.report.unwatched import unwatched


@dataclass(frozen=True)
class PolicyStage:
    """The part of the period in which one version of a policy applied."""

    file: PolicyFile
    start: float
    end: float
    recorded_from: float | None
    """From when the service really had it in force. Before that it is applied with hindsight."""
    extract_of: str | None = None
    """The SHA-256 of the whole file, if `file` is only the part that concerns some models."""

    @property
    def sha256(self) -> str:
        """Of the file that was in force."""
        return self.extract_of or self.file.sha256

    @property
    def has_hindsight(self) -> bool:
        return self.recorded_from is None or self.recorded_from > self.start

    def describe(self) -> Described:
        policy = self.file.policy
        return {
            "policy": policy.name,
            "version": policy.version,
            "from": format_time(self.start),
            "to": format_time(self.end),
            "recorded_from": format_optional_time(self.recorded_from),
            "reason": policy.reason,
            "approved_by": policy.approved_by,
            "sha256": self.sha256,
            "extract": self.extract_of is not None,
        }


@dataclass(frozen=True)
class PeriodReport:
    period: Period
    made_at: float
    models: dict[str, Model]
    counts: dict[str, Counts]
    """The period's, and the earlier ones that rules' windows and baselines read."""
    stages: list[PolicyStage]
    alerts: list[AlertRecord]
    feed: Described
    circumstances: Circumstances = field(default_factory=Circumstances)
    counts_switches_twice: bool = False
    """Bundles up to format 2 gave the bucket of a switch to both versions, and still verify."""

    def _before(self, stage: PolicyStage) -> PolicyStage | None:
        """The version that this one took over from, within the period."""
        own = (each for each in self.stages if each.file.policy.name == stage.file.policy.name)
        return next((each for each in own if each.end == stage.start), None)

    def changes(self, stage: PolicyStage) -> list[str] | None:
        before = self._before(stage)
        return diff_policies(before.file.policy, stage.file.policy) if before else None

    def _judged_period(self, stage: PolicyStage, bucket: int) -> Period:
        """The bucket in which one version gave way to another goes to the earlier one."""
        start, end = round_outward(stage.start, stage.end, bucket)
        is_taken = start < stage.start and self._before(stage) and not self.counts_switches_twice
        return start + bucket if is_taken else start, end

    def in_period(self, name: str) -> Counts:
        return self.counts[name].between(*round_outward(*self.period, self.models[name].bucket))

    def _assessments(self) -> Iterator[Assessment]:
        """Each stage as a whole; drift, which needs its own periods, as of the stage's end."""
        models, counts, given = self.models, self.counts, self.circumstances
        for stage in self.stages:
            policy = stage.file.policy
            for rule in policy.rules:
                if rule.is_drift:
                    evaluator = Evaluator(models, counts, np.array([stage.end]), given)
                    yield from evaluator.assess(policy, rule)
                    continue
                for name in rule.models(self.models):
                    model = self.models[name]
                    start, end = period = self._judged_period(stage, model.bucket)
                    if start < end:
                        yield from assess_once(
                            policy, rule, name, model, counts[name], period, given
                        )

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self._assessments(), recent=False)

    @cached_property
    def verdicts(self) -> list[VerdictRecord]:
        return [*map(to_record, self.findings)]

    @cached_property
    def _with_fired(self) -> list[Finding]:
        """The period's average can hide a short breach, so what alerts fired on counts too."""
        return self.findings + [
            without_assumption(verdict, self.models[verdict["model"]])
            for alert in self.alerts
            for verdict in alert["verdicts"]
            if alert["fired_at"] and verdict["model"] in self.models
        ]

    @cached_property
    def disadvantages(self) -> list[Disadvantage]:
        return disadvantages_by_model(self._with_fired, self.models)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(self._with_fired)

    @property
    def advice(self) -> list[str]:
        """What to state, so that the differences can be held against one side."""
        return lines_to_add(self.differences, self.models)

    @cached_property
    def unwatched(self) -> list[Described]:
        """The stretches in which a model had no limit, or no decisions."""
        found = []
        for name, model in self.models.items():
            limited = [
                (stage.start, stage.end)
                for stage in self.stages
                if any(rule.limits and rule.models([name]) for rule in stage.file.policy.rules)
            ]
            found += unwatched(name, self.period, limited, self.in_period(name), model.bucket)
        return found

    @cached_property
    def groups(self) -> list[Described]:
        return [
            {"model": name, "by": [attribute], **group}
            for name, model in self.models.items()
            for attribute in model.attributes
            for group in (
                summary.as_json(intervals=True)
                for summary in summarize_groups(
                    Measurement.without_rule(model), self.in_period(name), [attribute]
                )
            )
        ]

    def describe(self) -> Described:
        """As `--format json` gives it."""
        return {
            "from": format_time(self.period[0]),
            "to": format_time(self.period[1]),
            "made_at": format_time(self.made_at),
            "hindsight": True,
            "disadvantages": [gap.as_json() for gap in self.disadvantages],
            "differences": [gap.as_json() for gap in self.differences],
            "unwatched": self.unwatched,
            "policies": [s.describe() | {"changes": self.changes(s)} for s in self.stages],
            "groups": self.groups,
            "verdicts": self.verdicts,
            "alerts": self.alerts,
            "feed": self.feed,
        }
