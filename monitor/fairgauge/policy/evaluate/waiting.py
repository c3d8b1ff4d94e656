"""The rules on new versions that have none to judge. They give no verdict, and say so instead."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.wording import capitalized, format_moment, name_version
from fairgauge.policy.measurement.rollouts import Succession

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
    stopped: tuple[str, int] | None
    """Of the versions with decisions in the window, the last to have stopped, and when."""

    @property
    def summary(self) -> str:
        return f"Rule {self.rule} compares nothing in model {self.model}. {self.why}"

    @property
    def why(self) -> str:
        if self.stopped is None:
            return self._why_none_is_new
        version, since = name_version(self.stopped[0]), format_moment(self.stopped[1])
        return (
            f"{self._why_none_is_new} {capitalized(version)} is not judged, since it stopped "
            f"deciding by {since}. If it still serves, its decisions come late or its clock is "
            "behind."
        )

    @property
    def _why_none_is_new(self) -> str:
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
            succession = rollouts.successions[0]
            subject = assessment.policy.name, assessment.rule.name, assessment.model
            in_service, has_decisions = tuple(succession.in_service), bool(succession.decisions)
            waiting.append(Waiting(*subject, in_service, has_decisions, _last_stopped(succession)))
    return [*dict.fromkeys(waiting)]


def _last_stopped(succession: Succession) -> tuple[str, int] | None:
    in_window = (each for each in succession.stopped.items() if each[0] in succession.decisions)
    return max(in_window, key=lambda each: each[1], default=None)
