"""Verdicts as sentences for people and as JSON for programs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from fairgauge.base.times import ALL_TIME, DAY, duration_in_words, format_duration, format_time
from fairgauge.counts.statistics import NEGATIVE
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import Rate, RateMetric
from fairgauge.measure.values import ValueMetric
from fairgauge.policy.evaluate.disadvantage import higher, worse_off
from fairgauge.policy.evaluate.reasons import name_group
from fairgauge.policy.evaluate.records import InDoubt, ReadingRecord, VerdictRecord
from fairgauge.policy.evaluate.verdict import Compared, Reading, Verdict
from fairgauge.policy.measurement.summaries import defined, describe_counts
from fairgauge.policy.spec.rules import LIMITS, FixedPeriod, Rule

NOT_ASSURED = "within the limit, too few people to be sure"


def format_limit(limit: Fraction | float) -> str:
    """Two places, or as many as were written."""
    places = 2 if abs(float(limit)) < 100 else 0
    return np.format_float_positional(float(limit), min_digits=places).removesuffix(".")


def places_for(*numbers: float | None) -> int:
    """The decimals that show two digits of the smallest of some numbers."""
    sizes = [abs(number) for number in numbers if number]
    return int(np.clip(1 - np.floor(np.log10(min(sizes, default=1))), 0, 9))


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def limits_in_words(limits: Mapping[str, Fraction | float]) -> str:
    return (
        ", ".join(f"{LIMITS[k].bound} {format_limit(n)}" for k, n in limits.items()) or "no limit"
    )


def format_figure(figure: float, rule: Rule, places: int = 2) -> str:
    """Rounded, but never so far that it reads as 0 or as a limit that it is not on."""
    marks = [0.0, *(abs(float(limit)) for limit in rule.limits.values())]
    if rule.min_ratio:
        marks.append(float(1 / rule.min_ratio))
    while places < 9 and any(
        abs(figure) != mark and round(abs(figure), places) == round(mark, places) for mark in marks
    ):
        places += 1
    return f"{figure:,.{places}f}"


def format_moment(seconds: float) -> str:
    text = format_time(seconds)
    return text[:10] if seconds % DAY == 0 else f"{text[:10]} {text[11:-1].removesuffix(':00')} UTC"


def _label(group: dict[str, str]) -> str:
    return " / ".join(group.values())


def _subject(verdict: Verdict) -> str:
    return group_in_words(verdict.group) if verdict.group else f"model {verdict.model}"


def _reference(reading: Reading) -> str:
    return f"the {_label(reading.reference)} group" if reading.reference else "everyone"


def _counts(metric: Metric, *estimates: Estimate | None) -> str:
    given = [each for each in estimates if each]
    if all(isinstance(each, Rate) for each in given):
        return " against ".join(f"{each.total:,} of {each.size:,}" for each in given)
    about = "about " * any(each.is_correlated for each in given)
    return about + " and ".join(f"{each.size:,}" for each in given) + f" {metric.unit}"


def _places(metric: Metric, *numbers: float | None) -> int:
    """A mean may be of any size, and the other metrics lie from 0 to 1."""
    return max(places_for(*numbers), 2 * (places_for(*numbers) > 0)) if metric.is_mean else 2


def _with_unit(metric: Metric, amount: str) -> str:
    unit = metric.value_unit if isinstance(metric, ValueMetric) else None
    return f"{amount} {unit}" if unit else amount


def _when(verdict: Verdict, recent: bool) -> str:
    reading = verdict.shown
    if verdict.whole_period:
        dates = f" between {format_moment(reading.start)} and {format_moment(reading.end)}"
        return "" if (reading.start, reading.end) == ALL_TIME else dates
    length = duration_in_words(reading.end - reading.start).removeprefix("1 ")
    if recent and not verdict.rule.delay:
        return f" in the last {length}"
    return f" in the {length} to {format_moment(reading.end)}"


def _baseline(rule: Rule, reading: Reading) -> str:
    if isinstance(rule.baseline, FixedPeriod):
        return f"between {format_moment(reading.start)} and {format_moment(reading.end)}"
    return f"in the {duration_in_words(reading.end - reading.start)} before the window"


def _drift(verdict: Verdict, when: str) -> str:
    now, before, rule = verdict.shown, verdict.shown.baseline, verdict.rule
    assert before is not None
    assert now.change is not None
    places = _places(verdict.metric, now.change)
    change, then = format_figure(abs(now.change), rule, places), _baseline(rule, before)
    change = _with_unit(verdict.metric, change)
    if verdict.metric.is_distance:
        old, new = ("{:g} to {:g}".format(*(r.middle_half or (0, 0))) for r in (before, now))
        return (
            f"the scores of {_subject(verdict)} moved by {change} in total variation: their "
            f"middle half was {old} {then} ({before.own.size:,} scores), and {new}{when} "
            f"({now.own.size:,} scores)"
        )
    what = f"the {verdict.metric.title} of {_subject(verdict)}"
    old, new = (f"{reading.value:,.{places + 1}f}" for reading in (before, now))
    if now.other is not None:
        what = f"the gap in {verdict.metric.title} from {_reference(now)} to {_subject(verdict)}"
        old, new = (f"{reading.difference:+,.{places + 1}f}" for reading in (before, now))
    counts = [_counts(verdict.metric, reading.own, reading.other) for reading in (before, now)]
    return f"{what} moved by {change}, from {old} {then} ({counts[0]}) to {new}{when} ({counts[1]})"


def _behind(verdict: Verdict, places: int) -> str:
    """The two groups' own figures."""
    own, other = verdict.shown.pair
    counts = _counts(verdict.metric, own, other)
    if isinstance(own, Rate):
        return counts
    return f"{own.value:,.{places}f} against {other.value:,.{places}f}, from {counts}"


def _gap_in_means(verdict: Verdict, when: str) -> str:
    reading, metric, gap = verdict.shown, verdict.metric, verdict.shown.difference or 0
    places = _places(metric, gap or reading.value)
    size = _with_unit(metric, format_figure(abs(gap), verdict.rule, places))
    size = f"{size} {'higher' if gap > 0 else 'lower'} than" if gap else "equal to"
    text = (
        f"the {metric.title} of {_subject(verdict)} was {size} that of {_reference(reading)}{when} "
        f"({_behind(verdict, places)})"
    )
    if verdict.compared == "difference" or verdict.figure is None:
        return text
    unit = "times as much" if verdict.compared == "ratio" else "standard deviations"
    return f"{text}, which is {format_figure(abs(verdict.figure), verdict.rule)} {unit}"


def _without_control(verdict: Verdict) -> str:
    """A control can itself be a proxy for the group, so the plain figure is always given too."""
    plain, metric = verdict.shown.unadjusted, verdict.metric
    if plain is None or plain.reference == verdict.group:
        return ""
    if verdict.compared == "change":
        noun, figure = "change", plain.change or 0
    elif verdict.compared == "ratio" and plain.ratio is not None:
        return f". Without that control, the ratio was {plain.ratio:,.2f}"
    else:
        noun, figure = "gap", plain.difference or 0
    amount = _with_unit(metric, f"{figure:+,.{_places(metric, figure)}f}")
    return f". Without that control, the {noun} was {amount}"


def _noun(compared: Compared) -> str:
    return compared.replace("difference", "gap").replace("_", " ")


def _how_estimated(verdict: Verdict) -> str:
    text, reading, rule = "", verdict.shown, verdict.rule
    if rule.estimate_labels:
        text += ". This is an estimate from scores, and not from these people's own outcomes"
    for name, other in reading.estimates.items():
        if name == rule.estimator:
            continue
        text += f". Groups are estimated from probabilities, by the {rule.estimator} estimator"
        compared = verdict.compared if other.other else "value"
        if reading.reference != verdict.group and (figure := getattr(other, compared)) is not None:
            in_units = compared in ("value", "difference", "change")
            places = _places(verdict.metric, figure) if in_units else 2
            text += f"; the {name} one gives a {_noun(compared)} of {figure:,.{places}f}"
    return text


def _finding(verdict: Verdict, when: str) -> str:
    reading, rule, metric = verdict.shown, verdict.rule, verdict.metric
    subject, figure = _subject(verdict), verdict.figure
    if verdict.compared == "change":
        return _drift(verdict, when)
    if verdict.compared == "value" or reading.other is None or reading.reference == verdict.group:
        value = format_figure(reading.value or 0, rule, _places(metric, (reading.value or 0) / 10))
        value = _with_unit(metric, value)
        role = " (the reference)" if verdict.group and reading.reference == verdict.group else ""
        counts = _counts(metric, reading.own)
        return f"the {metric.title} of {subject} was {value}{role}{when} ({counts})"
    if metric.is_mean:
        return _gap_in_means(verdict, when)
    reference, counts = _reference(reading), f"{when} ({_behind(verdict, 3)})"
    if verdict.compared == "ratio" and figure is not None:
        times = format_figure(figure, rule)
        if metric.classes or metric.name not in ("selection_rate", "favourable_rate"):
            return f"the {metric.title} of {subject} was {times} times that of {reference}{counts}"
        cleared = isinstance(metric, RateMetric) and metric.hits == NEGATIVE
        verb = "was flagged" if metric.lower_is_better else "was selected"
        verb = "got the favourable decision" if cleared else verb
        return f"{subject} {verb} at {times} times the rate of {reference}{counts}"
    gap = reading.difference or 0
    size = f"{format_figure(abs(gap), rule)} {'above' if gap > 0 else 'below'}"
    zero = ", which was 0" if verdict.compared == "ratio" else ""
    return (
        f"the {metric.title} of {subject} was {size if gap else 'equal to'} that of "
        f"{reference}{zero}{counts}"
    )


def _demand(verdict: Verdict) -> str:
    if verdict.limit is None:
        return "sets no limit"
    limit = verdict.rule.limits[verdict.limit]
    if verdict.limit == "min_ratio" and (verdict.shown.difference or 0) > 0:
        return f"allows at most {round(float(1 / limit), 4):g} times"
    return f"{LIMITS[verdict.limit].demand} {format_limit(limit)}"


def _scope(verdict: Verdict) -> str:
    parts = [f"{name} {' or '.join(values)}" for name, values in verdict.rule.where.items()]
    parts += [name_group(verdict.segment)] if verdict.segment else []
    scope = f"for {', '.join(parts)}, " if parts else ""
    alike = f"among people with the same {' and '.join(verdict.rule.control_for)}, "
    return scope + alike * bool(verdict.shown.unadjusted and verdict.status != "unknown")


def tie_in_words(groups: Sequence[Mapping[str, str]]) -> str:
    """For equally large groups, of which the first is the reference."""
    first, second, *more = (" / ".join(group.values()) for group in groups)
    names = f"{first}, {second} and {len(more):,} more" if more else f"{first} and {second}"
    by = " / ".join(groups[0])
    return f"The groups {names} ({by}) are tied as the largest; {first} is the reference"


def group_in_words(group: Mapping[str, str]) -> str:
    return f"the {' / '.join(group.values())} group ({' / '.join(group)})" if group else "everyone"


def _other_side(verdict: Verdict) -> str:
    """Where the gap favours the verdict's own group, the reader hears first who loses by it."""
    worse = worse_off(verdict) if verdict.status in ("breach", "watch") else None
    if worse is None or worse["group"] == verdict.group:
        return ""
    who = group_in_words(worse["group"]) if worse["group"] else "everyone else"
    if not (worse["group"] and worse["ratio"] is not None):
        return f"{who} is worse off: "
    times = format_figure(worse["ratio"], verdict.rule)
    than = f"{verdict.metric.title} of the {_label(verdict.group)} group"
    return f"{who} is worse off, at {times} times the {than}: "


def _other_limit_in_doubt(verdict: Verdict) -> InDoubt | None:
    """A verdict shows one limit's figure, but it may be another's that keeps it unassured."""
    if verdict.assured is not False or len(verdict.rule.limits) < 2:
        return None
    for limit in (verdict.limit, *verdict.rule.limits):
        other = replace(verdict, limit=limit)
        if (interval := other.interval) is None:
            continue
        least, most = allowed(other.rule, other.compared, other.metric)
        if (least is not None and interval[0] < least) or (most is not None and interval[1] > most):
            if other.compared == verdict.compared:
                return None
            return {"compared": other.compared, "interval": [*map(defined, interval)]}
    return None


def summary(verdict: Verdict, recent: bool = True) -> str:
    """One sentence for a compliance officer. `recent` says that the verdict is of the present."""
    if verdict.status == "unknown":
        text = (
            f"the {verdict.metric.title} of {_subject(verdict)} cannot be judged: {verdict.reason}"
        )
    else:
        policy = f"policy {verdict.policy.name} {verdict.policy.version}"
        finding = _other_side(verdict) + _finding(verdict, _when(verdict, recent))
        text = f"{finding}; {policy} {_demand(verdict)}"
        if verdict.status == "watch":
            text += ", but chance could explain this"
        elif verdict.assured is False:
            text += f". This is {NOT_ASSURED}"
            if doubt := _other_limit_in_doubt(verdict):
                text += f" of the {_noun(doubt['compared'])}"
        text += _without_control(verdict) + _how_estimated(verdict)
        if verdict.tied:
            text += f". {tie_in_words([verdict.shown.reference or {}, *verdict.tied])}"
    return f"{capitalized(_scope(verdict) + text)}."


def _figures(verdict: Verdict, reading: Reading) -> ReadingRecord:
    own, other = reading.own, reading.other
    metric = verdict.metric
    is_count = metric.is_count and isinstance(own, Rate)
    timeless = (reading.start, reading.end) == ALL_TIME
    figures: ReadingRecord = {
        "value": reading.change if metric.is_distance else reading.value,
        "count": own.total if is_count else None,
        "size": own.size,
        "reference": "overall" if reading.reference == {} else reading.reference,
        "reference_value": other.total / other.size if other and other.size else None,
        "reference_count": other.total if other and is_count else None,
        "reference_size": other.size if other else None,
        "ratio": reading.ratio if metric.has_ratio else None,
        "difference": reading.difference,
        "from": None if timeless else format_time(reading.start),
        "to": None if timeless else format_time(reading.end),
        "counts": describe_counts(reading.outcomes),
    }
    if metric.is_distance:
        figures["middle_half"] = reading.middle_half
    return figures


def allowed(rule: Rule, compared: Compared, metric: Metric) -> list[float | None]:
    """The least and the greatest figure that the rule allows; None where it sets no bound."""
    if compared == "value":
        return [None if bound is None else float(bound) for bound in (rule.min, rule.max)]
    limit = rule.limits.get("min_ratio" if compared == "ratio" else f"max_{compared}")
    if limit is None:
        return [None, None]
    low, high = (
        (float(limit), float(1 / limit)) if compared == "ratio" else (-float(limit), float(limit))
    )
    if metric.is_distance:
        return [None, high]
    if rule.direction == "adverse" and not (rule.is_drift and rule.has_reference):
        return [None, high] if metric.lower_is_better else [low, None]
    return [low, high]


def describe(verdict: Verdict, recent: bool = True) -> VerdictRecord:
    """A verdict as `/v1/status` gives it."""
    rule, shown, interval = verdict.rule, verdict.shown, verdict.interval
    record: VerdictRecord = {
        "policy": verdict.policy.name,
        "version": verdict.policy.version,
        "rule": rule.name,
        "model": verdict.model,
        "segment": verdict.segment,
        "by": list(verdict.by),
        "group": verdict.group,
        "metric": verdict.metric.name,
        "status": verdict.status,
        "assured": verdict.assured,
        "reason": verdict.reason,
        "summary": summary(verdict, recent),
        **_figures(verdict, shown),  # type: ignore[typeddict-item]
        "change": shown.change,
        "baseline": _figures(verdict, shown.baseline) if shown.baseline else None,
        "compared": verdict.compared,
        "allowed": allowed(verdict.rule, verdict.compared, verdict.metric),
        "interval": [*map(defined, interval)] if interval else None,
        "limits": {key: float(limit) for key, limit in rule.limits.items()},
        "evidence": rule.evidence,
        "z": verdict.z,
        "critical_z": verdict.critical_z,
        "window": None if verdict.whole_period else format_duration(rule.window),
        "span": None if verdict.whole_period else format_duration(shown.end - shown.start),
        "direction_known": verdict.metric.unstated is None,
        "higher": higher(verdict),
        "worse_off": worse_off(verdict),
    }
    if doubt := _other_limit_in_doubt(verdict):
        record["in_doubt"] = doubt
    metric = verdict.metric
    if metric.of:
        record["of"] = metric.of
    if metric.classes:
        record["class"] = [*metric.classes] if metric.classes[1:] else metric.classes[0]
    if metric.is_mean:
        record["standardized_difference"] = shown.standardized_difference
    if rule.control_for:
        plain = _figures(verdict, shown.unadjusted or shown)
        record["control_for"] = list(rule.control_for)
        record["unadjusted"] = {
            "value": plain["value"],
            "reference_value": plain["reference_value"],
            "ratio": plain["ratio"],
            "difference": plain["difference"],
        }
    if verdict.design_effect is not None:
        record["design_effect"] = verdict.design_effect
    if shown.effective_size is not None:
        record["effective_size"] = shown.effective_size
    if rule.estimate_labels:
        record["estimated"] = True
    for name, reading in shown.estimates.items():
        own, record["estimator"] = _figures(verdict, reading), rule.estimator
        record.setdefault("estimates", {})[name] = {
            "value": own["value"],
            "reference_value": own["reference_value"],
            "ratio": own["ratio"],
        }
    return record
