"""A period's record, and the findings that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairgauge.base.times import Period, format_optional_time, format_time, round_outward
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.grouping import describe_groups
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.evaluator import (
    Circumstances,
    Evaluator,
    all_verdicts,
    assess_once,
)
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord
from fairgauge.policy.evaluate.wording import describe
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.audit import Described


@dataclass(frozen=True)
class PolicyStage:
    """The part of the period in which one version of a policy applied."""

    file: PolicyFile
    start: float
    end: float
    recorded_from: float | None
    """From when the service really had it in force. Before that it is applied with hindsight."""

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
            "sha256": self.file.sha256,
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
                    period = round_outward(stage.start, stage.end, model.bucket)
                    yield from assess_once(policy, rule, name, model, counts[name], period, given)

    @cached_property
    def verdicts(self) -> list[VerdictRecord]:
        return [describe(verdict, recent=False) for verdict in all_verdicts(self._assessments())]

    @cached_property
    def groups(self) -> list[Described]:
        return [
            {"model": name, "by": [attribute], **group}
            for name, model in self.models.items()
            for attribute in model.attributes
            for group in describe_groups(self.in_period(name), [attribute], model, True)
        ]

    def describe(self) -> Described:
        """As `--format json` gives it."""
        return {
            "from": format_time(self.period[0]),
            "to": format_time(self.period[1]),
            "made_at": format_time(self.made_at),
            "hindsight": True,
            "policies": [stage.describe() for stage in self.stages],
            "groups": self.groups,
            "verdicts": self.verdicts,
            "alerts": self.alerts,
            "feed": self.feed,
        }
