"""Verdicts and alerts as they are published and stored. docs/interface.md explains the keys.

The store and bundles hold these keys, so one may be added but none may be renamed or removed.
"""

from typing import NotRequired, TypedDict

from fairgauge.policy.evaluate.verdict import Compared, Status

_FromTo = TypedDict("_FromTo", {"from": str | None, "to": str | None})

_OfClass = TypedDict("_OfClass", {"class": str | list[str]}, total=False)


class ReadingRecord(_FromTo):
    value: float | None
    count: int | None
    size: int
    reference: dict[str, str] | str | None
    reference_value: float | None
    reference_count: int | None
    reference_size: int | None
    ratio: float | None
    difference: float | None
    counts: dict[str, int]
    middle_half: NotRequired[tuple[float, float] | None]


class Subject(TypedDict):
    """What a verdict or an alert is about."""

    policy: str
    version: str
    rule: str
    model: str
    segment: dict[str, str]
    by: list[str]
    group: dict[str, str]


class Unadjusted(TypedDict):
    value: float | None
    reference_value: float | None
    ratio: float | None
    difference: float | None


class ByEstimator(TypedDict):
    value: float | None
    reference_value: float | None
    ratio: float | None


class WorseOff(TypedDict):
    """Of a group and its reference, the one that the gap is against. `{}` is everyone."""

    group: dict[str, str]
    than: dict[str, str]
    ratio: float | None
    """Its figure over the other's."""
    size: int
    people: int | None
    """For a rate: how many of its people would fare better at the other's rate."""


class InDoubt(TypedDict):
    """The figure whose 95% interval reaches past its limit, where that is not `compared`."""

    compared: Compared
    interval: list[float | None]


class VerdictRecord(Subject, ReadingRecord, _OfClass):
    metric: str
    status: Status
    reason: str | None
    summary: str
    change: float | None
    baseline: ReadingRecord | None
    compared: Compared
    allowed: list[float | None]
    interval: list[float | None] | None
    limits: dict[str, float]
    evidence: str
    z: float | None
    critical_z: float | None
    window: str | None
    span: str | None
    assured: NotRequired[bool | None]
    in_doubt: NotRequired[InDoubt]
    direction_known: NotRequired[bool]
    higher: NotRequired[dict[str, str] | str | None]
    worse_off: NotRequired[WorseOff | None]
    champion: NotRequired[str]
    of: NotRequired[str]
    standardized_difference: NotRequired[float | None]
    control_for: NotRequired[list[str]]
    unadjusted: NotRequired[Unadjusted]
    design_effect: NotRequired[float]
    effective_size: NotRequired[float]
    estimated: NotRequired[bool]
    estimator: NotRequired[str]
    estimates: NotRequired[dict[str, ByEstimator]]


def classes_of(verdict: VerdictRecord) -> tuple[str, ...]:
    """The classes that a verdict sets against the rest."""
    classes = verdict.get("class", ())
    return (classes,) if isinstance(classes, str) else tuple(classes)


class LogRecord(TypedDict):
    at: str
    event: str
    by: str | None
    text: str
    version: NotRequired[str]
    verdicts: NotRequired[list[VerdictRecord]]


class Approval(TypedDict):
    """A version of a policy, with who approved it and why."""

    version: str
    approved_by: str | None
    reason: str


class AlertRecord(Subject):
    id: int | None
    kind: str
    state: str
    severity: str
    started_at: str
    fired_at: str | None
    resolved_at: str | None
    resolution: str | None
    exception: str | None
    began: str | None
    cause: str | None
    acknowledged_by: str | None
    assigned_to: str | None
    silenced_until: str | None
    summary: str
    closing_summary: str | None
    closed_by: str | None
    closed_under: Approval | None
    repairs: list[int]
    present_summary: str | None
    present_at: str | None
    labels: dict[str, str]
    verdicts: list[VerdictRecord]
    history: NotRequired[list[LogRecord]]
