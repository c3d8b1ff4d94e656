"""The parts of a period's report as JSON gives them. Bundles hold these keys, so none may go."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from fairgauge.counts.events import RepairRecord
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord
from fairgauge.report.differences import DifferenceRecord
from fairgauge.report.disadvantages import DisadvantageRecord

TimeSpan = TypedDict("TimeSpan", {"from": str, "to": str})

WhyEmptied = Literal["retracted", "expired", "erased", "repaired", "lost"]
"""Why a bucket holds no decision, although some were made in it."""
WhyUnwatched = Literal["no rule", "no decisions"] | WhyEmptied


class UnwatchedRecord(TimeSpan):
    """A stretch of the period in which a model was not watched."""

    model: str
    why: WhyUnwatched


class CohortRecord(TimeSpan):
    """The earlier decisions that a rule with a `delay` is judged on."""

    policy: str
    version: str
    rule: str
    model: str
    delay: str


class StageRecord(TimeSpan):
    """A `PolicyStage`."""

    policy: str
    version: str
    recorded_from: str | None
    reason: str
    approved_by: str | None
    sha256: str
    extract: bool
    changes: list[str] | None
    """What it changed, if the service switched to it from another version within the period."""


class PolicyChangeRecord(TypedDict):
    """The service put a version of a policy in force, or withdrew the policy."""

    at: str
    policy: str
    event: Literal["in force", "rolled back", "withdrawn"]
    version: str | None
    before: str | None
    """The version that was in force until then."""
    approved_by: str | None
    changes: list[str]
    """A line for each change to the rules."""


class EventTotals(TypedDict):
    """The events that arrived, by what became of them. The rejected ones are of any model."""

    accepted: int
    duplicate: int
    rejected: int
    part_rejected: int


class RejectionCount(TypedDict):
    """How many events were rejected for one reason."""

    reason: str
    count: int


class FeedRecord(TypedDict):
    """How the feed and the monitor did in the period."""

    events: EventTotals
    reasons: list[RejectionCount]
    repairs: list[RepairRecord]
    arrived_later: list[str]
    """The models whose judged decisions arrived or changed well after the period's end."""
    gaps: list[TimeSpan]
    """The stretches in which the monitor did not run."""


class ComputedRecord(TypedDict):
    """The parts of a report that `verify` computes again."""

    cohorts: list[CohortRecord]
    groups: Sequence[Mapping[str, object]]
    verdicts: list[VerdictRecord]


class PeriodRecord(TimeSpan, ComputedRecord):
    """A whole report."""

    made_at: str
    hindsight: bool
    disadvantages: list[DisadvantageRecord]
    differences: list[DifferenceRecord]
    unwatched: list[UnwatchedRecord]
    policies: list[StageRecord]
    policy_changes: list[PolicyChangeRecord]
    alerts: list[AlertRecord]
    feed: FeedRecord
