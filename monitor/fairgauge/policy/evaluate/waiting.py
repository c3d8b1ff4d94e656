"""The rules on new versions that have none to judge. They give no verdict, and say so instead."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.wording import name_version

_VERSIONS_NAMED = 3


class WaitingRecord(TypedDict):
    """`Waiting` as JSON."""

    policy: str
    rule: str
    model: str
    summary: str


class Waiting(NamedTuple):
    """A rule with `baseline: previous_version`, for a model that has no new version."""

    policy: str
    rule: str
    model: str
    in_service: tuple[str, ...]
    has_decisions: bool

    @property
    def summary(self) -> str:
        return f"Rule {self.rule} compares nothing in model {self.model}. {self.why}"

    @property
    def why(self) -> str:
        if not self.has_decisions:
            return "It waits for a second version, and its window holds no decisions."
        if not self.in_service:
            return "It waits for a second version, and its decisions carry no model_version."
        if len(self.in_service) == 1:
            only = name_version(self.in_service[0])
            return f"It waits for a second version, since only {only} is in service."
        names = ", ".join(self.in_service[:_VERSIONS_NAMED])
        if len(self.in_service) > _VERSIONS_NAMED:
            names += " and others"
        return (
            f"It waits for a new version, since none of those in service ({names}) is replacing "
            "another among the decisions that it reads."
        )

    def as_json(self) -> WaitingRecord:
        return WaitingRecord(
            policy=self.policy, rule=self.rule, model=self.model, summary=self.summary
        )


def waiting_rules(assessments: Iterable[Assessment]) -> list[Waiting]:
    """The rules that wait at the assessments' first time, once for each model."""
    waiting = []
    for assessment in assessments:
        if (rollouts := assessment.table.rollouts) and assessment.is_waiting[0]:
            succession, names = (
                rollouts.successions[0],
                (assessment.policy.name, assessment.rule.name),
            )
            in_service = tuple(succession.in_service)
            waiting.append(Waiting(*names, assessment.model, in_service, succession.has_decisions))
    return [*dict.fromkeys(waiting)]
