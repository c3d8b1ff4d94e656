"""Makes findings, which hold plain figures, from verdicts, which hold estimates and a rule."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypedDict

from fairgauge.base.times import ALL_TIME, Period
from fairgauge.counts.statistics import NEGATIVE
from fairgauge.measure.intervals import Interval
from fairgauge.measure.overrides import RECOMMENDATION
from fairgauge.measure.protocol import Metric
from fairgauge.measure.rates import Rate, RateMetric
from fairgauge.measure.values import ValueMetric
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.finding import (
    Alternative,
    Figures,
    Finding,
    Group,
    InDoubt,
    Phrasing,
    Range,
    Shortfall,
    WorseOff,
    share_past_limit,
)
from fairgauge.policy.evaluate.reasons import unit_in_words
from fairgauge.policy.evaluate.records import VerdictRecord, to_record
from fairgauge.policy.evaluate.verdict import (
    Compared,
    Reading,
    Verdict,
    allowed_range,
    compared_under,
)
from fairgauge.policy.measurement.shortfall import shortfall_change
from fairgauge.policy.measurement.summaries import describe_counts
from fairgauge.policy.spec.rules import REST, FixedPeriod


def findings_of(assessments: Iterable[Assessment], recent: bool = True) -> list[Finding]:
    """A finding for each verdict at the assessments' first time, in the order of the rules."""
    return [
        finding_of(verdict, recent)
        for assessment in assessments
        for verdict in assessment.verdicts()
    ]


def describe(verdict: Verdict, recent: bool = True) -> VerdictRecord:
    """A verdict as `/v1/status` gives it."""
    return to_record(finding_of(verdict, recent))


def finding_of(verdict: Verdict, recent: bool = True) -> Finding:
    """A verdict's finding. `recent` says that the verdict is of the present."""
    rule, metric, shown, interval = verdict.rule, verdict.metric, verdict.shown, verdict.interval
    return Finding(
        policy=verdict.policy.name,
        version=verdict.policy.version,
        rule=rule.name,
        model=verdict.model,
        segment=verdict.segment,
        by=verdict.by,
        group=verdict.group,
        metric=metric.name,
        of=metric.of,
        classes=metric.classes,
        status=verdict.status,
        reason=verdict.reason,
        severity=rule.severity,
        excepted=verdict.excepted,
        assured=verdict.assured,
        in_doubt=_other_limit_in_doubt(verdict),
        **_figures(metric, shown),
        limits={key: float(limit) for key, limit in rule.limits.items()},
        limit=verdict.limit,
        compared=verdict.compared,
        allowed=allowed_range(rule, verdict.compared, metric),
        interval=_open_ended(interval) if interval else None,
        standardized_difference=shown.standardized_difference if metric.is_mean else None,
        change=shown.change,
        baseline=Figures(**_figures(metric, shown.baseline)) if shown.baseline else None,
        evidence=rule.evidence,
        z=verdict.z,
        critical_z=verdict.critical_z,
        window=None if verdict.whole_period else rule.window,
        direction_known=metric.unstated is None,
        higher=_higher(verdict),
        worse_off=_worse_off(verdict),
        control_for=rule.control_for,
        adjust_for=verdict.adjust_for,
        regression=shown.regression,
        unadjusted=_unadjusted(verdict),
        explained_by_control=_explained_by_control(verdict),
        estimated=rule.estimate_labels is not None,
        estimator=rule.estimator if shown.estimates else None,
        estimates={name: _alternative(metric, other) for name, other in shown.estimates.items()},
        design_effect=verdict.design_effect,
        effective_size=shown.effective_size,
        found=rule.reference == REST,
        search=verdict.searched,
        weight=verdict.weight,
        pair=verdict.pair,
        pairs=shown.pairs,
        higher_is_worse=bool(shown.pairs) and not metric.unstated and _higher_is_worse(verdict),
        shortfall=_shortfall(verdict),
        rollout=verdict.rollout,
        phrasing=Phrasing(
            unit=unit_in_words(metric, rule),
            value_unit=metric.value_unit if isinstance(metric, ValueMetric) else None,
            verb=None if verdict.weight else _verb(metric),
            where=_where_in_words(rule.where, metric),
            is_recent=recent and not rule.delay,
            has_fixed_baseline=isinstance(rule.baseline, FixedPeriod),
            reasons=verdict.reasons,
            tied=tuple(verdict.tied),
        ),
    )


class _FigureFields(TypedDict):
    """The fields of `Figures`, which a finding has too."""

    period: Period | None
    value: float | None
    count: int | None
    size: int
    counts: dict[str, int]
    reference: Group | None
    reference_value: float | None
    reference_count: int | None
    reference_size: int | None
    ratio: float | None
    difference: float | None
    middle_half: tuple[float, float] | None


def _figures(metric: Metric, reading: Reading) -> _FigureFields:
    estimate, reference = reading.estimate, reading.reference_estimate
    is_count = metric.is_count and isinstance(estimate, Rate)
    period = reading.start, reading.end
    return {
        "period": None if period == ALL_TIME else period,
        "value": reading.change if metric.is_distance else reading.value,
        "count": estimate.total if is_count else None,
        "size": estimate.size,
        "counts": describe_counts(reading.outcomes),
        "reference": reading.reference,
        "reference_value": reading.reference_value,
        "reference_count": reference.total if reference and is_count else None,
        "reference_size": reference.size if reference else None,
        "ratio": reading.ratio if metric.has_ratio else None,
        "difference": reading.difference,
        "middle_half": reading.middle_half,
    }


def _alternative(metric: Metric, reading: Reading) -> Alternative:
    return Alternative(
        reading.value,
        reading.reference_value,
        reading.ratio if metric.has_ratio else None,
        reading.difference,
        reading.standardized_difference if metric.is_mean else None,
        reading.change,
    )


def _unadjusted(verdict: Verdict) -> Alternative | None:
    if not (verdict.rule.control_for or verdict.adjust_for):
        return None
    return _alternative(verdict.metric, verdict.shown.unadjusted or verdict.shown)


def _open_ended(interval: Interval) -> Range:
    low, high = (float(end) if math.isfinite(end) else None for end in interval)
    return low, high


def _where_in_words(
    where: Mapping[str, tuple[str, ...]], metric: Metric
) -> Mapping[str, tuple[str, ...]]:
    """A rule's `where`, without the recommendation that the title of an override already gives."""
    if metric.recommendation is None:
        return where
    return {name: values for name, values in where.items() if name != RECOMMENDATION}


def _verb(metric: Metric) -> str | None:
    """What happened to the people whom a rate counts, where there is a plain word for it."""
    if metric.classes or metric.name not in ("selection_rate", "favourable_rate"):
        return None
    if isinstance(metric, RateMetric) and metric.hits == NEGATIVE:
        return "got the favourable decision"
    return "was flagged" if metric.lower_is_better else "was selected"


def _judged_gap(verdict: Verdict) -> float | None:
    """The group's figure less its reference's, where that is what was judged."""
    is_of_a_gap = verdict.compared not in ("change", "value") or verdict.rule.limits_shortfall
    if verdict.status == "unknown" or not is_of_a_gap:
        return None
    return None if verdict.metric.of_everyone else verdict.shown.difference


def _higher(verdict: Verdict) -> Group | None:
    """The side with the higher figure. That is no judgement."""
    if not (gap := _judged_gap(verdict)):
        return None
    return verdict.group if gap > 0 else verdict.shown.reference


def _shortfall(verdict: Verdict) -> Shortfall | None:
    """How far one side is behind under each version. Where no way is better, it is the lower."""
    reading, metric = verdict.shown, verdict.metric
    if not (verdict.rule.limits_shortfall and reading.baseline) or _judged_gap(verdict) is None:
        return None
    has_worse_side = metric.says_who_is_worse_off and not metric.unstated
    gaps = reading.baseline.difference or 0, reading.difference or 0
    change = shortfall_change(*gaps, has_worse_side and _higher_is_worse(verdict))
    side = verdict.group if change.is_of_group else reading.reference or {}
    return Shortfall(side, float(change.before), float(change.after))


def _higher_is_worse(verdict: Verdict) -> bool:
    # A rule with a direction has said for itself which way is worse.
    is_turned = verdict.metric.errs_in_favour and verdict.rule.direction != "adverse"
    return verdict.metric.lower_is_better != is_turned


def _worse_off(verdict: Verdict) -> WorseOff | None:
    """The side that a gap is against, if it is known which way is better."""
    reading, metric = verdict.shown, verdict.metric
    if metric.unstated or not metric.says_who_is_worse_off:
        return None
    if reading.reference is None or not (gap := _judged_gap(verdict)):
        return None
    sides = [(verdict.group, reading.pair.group), (reading.reference, reading.pair.reference)]
    if (gap > 0) != _higher_is_worse(verdict):
        sides.reverse()
    (group, worse), (than, better) = sides
    ratio = None
    if metric.has_ratio and better.total > 0 and worse.total >= 0:
        ratio = float(worse.total * better.size / (better.total * worse.size))
    if fit := reading.regression:  # Its gap is everyone's, and these people have their own terms.
        value, reference_value = fit.among_group if group == verdict.group else fit.among_reference
        gap = value - reference_value
    people = round(abs(gap) * worse.size) if metric.is_count and not verdict.weight else None
    return WorseOff(group, than, ratio, worse.size, people)


def _other_limit_in_doubt(verdict: Verdict) -> InDoubt | None:
    """The figure that keeps an `ok` unassured, if that is not the one that the verdict shows."""
    if verdict.assured is not False or len(verdict.rule.limits) < 2:
        return None
    for limit in (verdict.limit, *verdict.rule.limits):
        other = replace(verdict, limit=limit)
        if (interval := other.interval) is None:
            continue
        least, most = allowed_range(other.rule, other.compared, other.metric)
        if (least is not None and interval[0] < least) or (most is not None and interval[1] > most):
            if other.compared == verdict.compared:
                return None
            return InDoubt(other.compared, _open_ended(interval))
    return None


def _explained_by_control(verdict: Verdict) -> Compared | None:
    """The first figure of an `ok` that would be past its limit without the rule's control."""
    rule, metric, plain = verdict.rule, verdict.metric, verdict.shown.unadjusted
    if plain is None or verdict.status != "ok":
        return None
    for limit in rule.limits:
        compared = compared_under(rule, metric, limit)
        figure = getattr(plain, compared)
        if compared == "change" and rule.direction == "adverse" and plain.baseline:
            # Such a rule is only against a gap that grows, whatever its sign.
            growth = abs(plain.difference or 0) - abs(plain.baseline.difference or 0)
            figure = max(growth, 0)
        if share_past_limit(figure, compared, allowed_range(rule, compared, metric)) > 0:
            return compared
    return None
