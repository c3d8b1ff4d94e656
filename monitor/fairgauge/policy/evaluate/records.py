"""Findings and alerts as they are published and stored. docs/interface.md explains the keys.

The store and bundles hold these keys, so one may be added but none may be renamed or removed.
"""

from dataclasses import fields
from typing import NotRequired, TypedDict, cast

from fairgauge.base.times import format_duration, format_time, parse_duration, parse_time
from fairgauge.config.service import Severity
from fairgauge.policy.evaluate.finding import (
    Alternative,
    Figures,
    Finding,
    Group,
    InDoubt,
    Range,
    Shortfall,
    WorseOff,
)
from fairgauge.policy.evaluate.search.searched import Searched
from fairgauge.policy.evaluate.verdict import Compared, Status
from fairgauge.policy.measurement.matched_pairs import PairTally
from fairgauge.policy.measurement.rollouts import Rollout

_FromTo = TypedDict("_FromTo", {"from": str | None, "to": str | None})

_OfClass = TypedDict("_OfClass", {"class": str | list[str]}, total=False)


class ReadingRecord(_FromTo):
    """`Figures` as JSON."""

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


class UnadjustedRecord(TypedDict):
    """A finding's figures without its control."""

    value: float | None
    reference_value: float | None
    ratio: float | None
    difference: float | None


class EstimatorRecord(TypedDict):
    """The figures of groups by probability under one estimator."""

    value: float | None
    reference_value: float | None
    ratio: float | None


class WorseOffRecord(TypedDict):
    """`WorseOff` as JSON."""

    group: dict[str, str]
    than: dict[str, str]
    ratio: float | None
    size: int
    people: int | None


class InDoubtRecord(TypedDict):
    """`InDoubt` as JSON."""

    compared: Compared
    interval: list[float | None]


class ShortfallRecord(TypedDict):
    """`Shortfall` as JSON."""

    group: dict[str, str]
    before: float
    after: float


class RolloutRecord(TypedDict):
    """`Rollout` as JSON, without its version."""

    since: str
    order_known: bool
    side_by_side: bool
    mixes_differ: bool


class PairsRecord(TypedDict):
    """How the pairs of a group and its reference went."""

    count: int
    against: int
    in_favour: int
    mean_difference: float | None


class WorstPairRecord(TypedDict):
    """`WorstPair` as JSON."""

    id: str
    value: float
    reference_value: float
    difference: float


class RegressionRecord(TypedDict):
    """`Regression` as JSON."""

    coefficient: float
    standard_error: float
    odds_ratio: float | None
    rows: int
    spline_value: float | None
    spline_reference_value: float | None
    own_value: float
    own_reference_value: float


class VerdictRecord(Subject, ReadingRecord, _OfClass):
    """`Finding` as JSON. A key is not required if only some findings, or releases, have it."""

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
    severity: NotRequired[Severity]
    excepted: NotRequired[bool]
    assured: NotRequired[bool | None]
    in_doubt: NotRequired[InDoubtRecord]
    direction_known: NotRequired[bool]
    higher: NotRequired[dict[str, str] | str | None]
    worse_off: NotRequired[WorseOffRecord | None]
    champion: NotRequired[str]
    previous_version: NotRequired[str]
    rollout: NotRequired[RolloutRecord]
    shortfall: NotRequired[ShortfallRecord]
    own_change: NotRequired[float | None]
    of: NotRequired[str]
    standardized_difference: NotRequired[float | None]
    control_for: NotRequired[list[str]]
    adjust_for: NotRequired[list[str]]
    regression: NotRequired[RegressionRecord]
    unadjusted: NotRequired[UnadjustedRecord]
    explained_by_control: NotRequired[Compared | None]
    design_effect: NotRequired[float]
    effective_size: NotRequired[float]
    found: NotRequired[bool]
    search: NotRequired[Searched]
    pair: NotRequired[str]
    pairs: NotRequired[PairsRecord]
    worst_pairs: NotRequired[list[WorstPairRecord]]
    weight: NotRequired[str]
    estimated: NotRequired[bool]
    estimator: NotRequired[str]
    estimates: NotRequired[dict[str, EstimatorRecord]]


class LogRecord(TypedDict):
    """One entry in an alert's history."""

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
    """An alert as `/v1/alerts` gives it."""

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


def to_record(finding: Finding) -> VerdictRecord:
    """A finding as `/v1/status` gives it."""
    span, baseline = finding.span, finding.baseline
    record: VerdictRecord = {
        "policy": finding.policy,
        "version": finding.version,
        "rule": finding.rule,
        "model": finding.model,
        "segment": finding.segment,
        "by": list(finding.by),
        "group": finding.group,
        "metric": finding.metric,
        "status": finding.status,
        "severity": finding.severity,
        "excepted": finding.excepted,
        "assured": finding.assured,
        "reason": finding.reason,
        "summary": finding.summary,
        **_figures_record(finding, finding.is_distance),  # type: ignore[typeddict-item]
        "change": finding.change,
        "baseline": _figures_record(baseline, finding.is_distance) if baseline else None,
        "compared": finding.compared,
        "allowed": list(finding.allowed),
        "interval": list(finding.interval) if finding.interval else None,
        "limits": finding.limits,
        "evidence": finding.evidence,
        "z": finding.z,
        "critical_z": finding.critical_z,
        "window": None if finding.window is None else format_duration(finding.window),
        "span": None if span is None else format_duration(span),
        "direction_known": finding.direction_known,
        "higher": _side_record(finding.higher),
        "worse_off": worse_off_record(finding.worse_off) if finding.worse_off else None,
    }
    _add_optional_keys(record, finding)
    return record


def _add_optional_keys(record: VerdictRecord, finding: Finding) -> None:
    if doubt := finding.in_doubt:
        record["in_doubt"] = {"compared": doubt.compared, "interval": list(doubt.interval)}
    if finding.of:
        record["of"] = finding.of
    if classes := finding.classes:
        record["class"] = list(classes) if len(classes) > 1 else classes[0]
    if finding.is_mean:
        record["standardized_difference"] = finding.standardized_difference
    if finding.control_for:
        record["control_for"] = list(finding.control_for)
    if plain := finding.unadjusted:
        record["unadjusted"] = {
            "value": plain.value,
            "reference_value": plain.reference_value,
            "ratio": plain.ratio,
            "difference": plain.difference,
        }
        record["explained_by_control"] = finding.explained_by_control
    if finding.design_effect is not None:
        record["design_effect"] = finding.design_effect
    if finding.effective_size is not None:
        record["effective_size"] = finding.effective_size
    if finding.found:
        record["found"] = True
        if finding.reference is not None:
            record["reference"] = "rest"
        if finding.higher == {}:
            record["higher"] = "rest"
    if finding.search:
        record["search"] = finding.search
    _add_row_details(record, finding)
    if finding.weight:
        record["weight"] = finding.weight
    if finding.estimated:
        record["estimated"] = True
    if finding.estimator:
        record["estimator"] = finding.estimator
        record["estimates"] = {
            name: {"value": e.value, "reference_value": e.reference_value, "ratio": e.ratio}
            for name, e in finding.estimates.items()
        }
    if finding.champion is not None:
        record["champion"] = finding.champion
        record["own_change"] = finding.own_change
    if rollout := finding.rollout:
        record["previous_version"] = rollout.previous_version
        record["own_change"] = finding.own_change
        record["rollout"] = {
            "since": format_time(rollout.since),
            "order_known": rollout.is_order_known,
            "side_by_side": rollout.is_side_by_side,
            "mixes_differ": rollout.mixes_differ,
        }
    if shortfall := finding.shortfall:
        group, before, after = shortfall
        record["shortfall"] = {"group": group, "before": before, "after": after}


def _add_row_details(record: VerdictRecord, finding: Finding) -> None:
    """Only audits have these keys, so no stored record does."""
    if finding.adjust_for:
        record["adjust_for"] = list(finding.adjust_for)
    if regression := finding.regression:
        spline_value, spline_reference_value = regression.with_splines or (None, None)
        record["regression"] = {
            "coefficient": regression.coefficient,
            "standard_error": regression.standard_error,
            "odds_ratio": regression.odds_ratio,
            "rows": regression.rows,
            "spline_value": spline_value,
            "spline_reference_value": spline_reference_value,
            "own_value": regression.among_group[0],
            "own_reference_value": regression.among_group[1],
        }
    if finding.pair:
        record["pair"] = finding.pair
    if tally := finding.pairs:
        record["pairs"] = pairs_record(finding, tally)
        record["worst_pairs"] = [cast(WorstPairRecord, pair._asdict()) for pair in tally.worst]


def pairs_record(finding: Finding, tally: PairTally) -> PairsRecord:
    against, in_favour = tally.lower, tally.higher
    if finding.higher_is_worse:
        against, in_favour = in_favour, against
    return {
        "count": tally.pairs,
        "against": against,
        "in_favour": in_favour,
        "mean_difference": finding.difference,
    }


def _side_record(side: Group | None) -> dict[str, str] | str | None:
    """One side of a gap as JSON, where everyone is "overall"."""
    return "overall" if side == {} else side


def worse_off_record(worse: WorseOff) -> WorseOffRecord:
    group, than, ratio, size, people = worse
    return {"group": group, "than": than, "ratio": ratio, "size": size, "people": people}


def _figures_record(figures: Figures, is_distance: bool) -> ReadingRecord:
    record: ReadingRecord = {
        "value": figures.value,
        "count": figures.count,
        "size": figures.size,
        "reference": _side_record(figures.reference),
        "reference_value": figures.reference_value,
        "reference_count": figures.reference_count,
        "reference_size": figures.reference_size,
        "ratio": figures.ratio,
        "difference": figures.difference,
        "from": format_time(figures.period[0]) if figures.period else None,
        "to": format_time(figures.period[1]) if figures.period else None,
        "counts": figures.counts,
    }
    if is_distance:
        record["middle_half"] = figures.middle_half
    return record


def from_record(record: VerdictRecord, severity: Severity = "warning") -> Finding:
    """The finding that an alert or a bundle has kept, from any release. Its summary is as stored.

    `severity` is for a record from before findings had one: give its alert's.
    """
    worse, doubt = record.get("worse_off"), record.get("in_doubt")
    plain, shortfall = record.get("unadjusted"), record.get("shortfall")
    figures = _read_figures(record)
    return Finding(
        **{figure.name: getattr(figures, figure.name) for figure in fields(Figures)},
        policy=record["policy"],
        version=record["version"],
        rule=record["rule"],
        model=record["model"],
        segment=record["segment"],
        by=tuple(record["by"]),
        group=record["group"],
        metric=record["metric"],
        of=record.get("of"),
        classes=_read_classes(record),
        status=record["status"],
        reason=record["reason"],
        severity=record.get("severity", severity),
        excepted=record.get("excepted", False),
        assured=record.get("assured"),
        in_doubt=InDoubt(doubt["compared"], _read_range(doubt["interval"])) if doubt else None,
        limits=record["limits"],
        limit=_read_limit(record),
        compared=record["compared"],
        allowed=_read_range(record["allowed"]),
        interval=_read_range(record["interval"]) if record["interval"] else None,
        standardized_difference=record.get("standardized_difference"),
        change=record["change"],
        baseline=_read_figures(record["baseline"]) if record["baseline"] else None,
        evidence=record["evidence"],
        z=record["z"],
        critical_z=record["critical_z"],
        window=int(parse_duration(record["window"])) if record["window"] else None,
        direction_known=record.get("direction_known", True),
        higher=_read_side(record.get("higher")),
        worse_off=WorseOff(**worse) if worse else None,
        control_for=tuple(record.get("control_for", ())),
        unadjusted=Alternative(**plain) if plain else None,
        explained_by_control=record.get("explained_by_control"),
        estimated=record.get("estimated", False),
        estimator=record.get("estimator"),
        estimates={name: Alternative(**e) for name, e in record.get("estimates", {}).items()},
        design_effect=record.get("design_effect"),
        effective_size=record.get("effective_size"),
        found=record.get("found", False),
        search=record.get("search"),
        weight=record.get("weight"),
        champion=record.get("champion"),
        shortfall=Shortfall(**shortfall) if shortfall else None,
        rollout=_read_rollout(record),
        stored_summary=record["summary"],
    )


def _read_rollout(record: VerdictRecord) -> Rollout | None:
    if (rollout := record.get("rollout")) is None:
        return None
    return Rollout(
        record["previous_version"],
        int(parse_time(rollout["since"])),
        rollout["order_known"],
        rollout["side_by_side"],
        rollout["mixes_differ"],
    )


def _read_figures(record: ReadingRecord) -> Figures:
    start, end, middle_half = record["from"], record["to"], record.get("middle_half")
    return Figures(
        period=(int(parse_time(start)), int(parse_time(end))) if start and end else None,
        value=record["value"],
        count=record["count"],
        size=record["size"],
        counts=record["counts"],
        reference=_read_side(record["reference"]),
        reference_value=record["reference_value"],
        reference_count=record["reference_count"],
        reference_size=record["reference_size"],
        ratio=record["ratio"],
        difference=record["difference"],
        middle_half=(middle_half[0], middle_half[1]) if middle_half else None,
    )


def _read_classes(record: VerdictRecord) -> tuple[str, ...]:
    """The classes that a record sets against the rest."""
    classes = record.get("class", ())
    return (classes,) if isinstance(classes, str) else tuple(classes)


def _read_side(side: dict[str, str] | str | None) -> Group | None:
    return {} if isinstance(side, str) else side


def _read_range(ends: list[float | None]) -> Range:
    low, high = ends
    return low, high


def _read_limit(record: VerdictRecord) -> str | None:
    """The key of the limit that a record is about, which it does not state."""
    limits, compared, value = record["limits"], record["compared"], record["value"]
    if not limits:
        return None
    if compared != "value":
        return "min_ratio" if compared == "ratio" else f"max_{compared}"
    is_over = "max" in limits and value is not None and value > limits["max"]
    return "max" if is_over or "min" not in limits else "min"
