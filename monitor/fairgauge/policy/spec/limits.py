"""Limits that mean nothing, such as a percentage that no figure can break, and so is `ok` for ever.

They are refused where a policy is proposed and not where it is parsed, since stores and bundles
hold versions that have them.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

from fairgauge.base.errors import InputError
from fairgauge.base.groups import fold, spell
from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.config.model import SCORE, Model
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule
from fairgauge.policy.spec.versions import PolicyFile

_SHARES = 0.0, 1.0


def limit_problems(measurement: Measurement, name: str) -> Iterator[tuple[str, str]]:
    """The keys of a rule's limits that mean nothing for the model `name`, and what is wrong."""
    rule, model = measurement.rule, measurement.model
    yield from unbreakable_limits(rule, model)
    if measurement.metrics[0].classes:
        yield from _class_direction_problems(rule, name, model)
    can_be_negative = (
        rule.of in model.values and -MAX_MAGNITUDE < model.values[rule.of].range[0] < 0
    )
    if rule.min_ratio and rule.metric == "mean" and can_be_negative:
        yield "min_ratio", f"{rule.of} can be negative, so it has no ratio; use `max_difference`"
    if rule.direction == "adverse" and rule.needs_reference and not rule.is_drift:
        for metric in measurement.metrics:
            if rule.reference == ("highest" if metric.lower_is_better else "lowest"):
                yield "reference", f"nobody can do worse than the worst {metric.name}; use `best`"


def _class_direction_problems(rule: Rule, name: str, model: Model) -> Iterator[tuple[str, str]]:
    wanted = {fold(spell(decision)) for decision in model.favourable_classes}
    named = {fold(spell(decision)) for decision in rule.classes}
    if rule.metric == "favourable_rate":
        if wanted and named - wanted:
            fix = "remove the key, or use selection_rate"
            yield "class", f"is not favourable in model {name}; {fix}"
        elif model.favourable_side == "negative":
            fix = "give its `favourable` the classes that people want instead of negative"
            yield "metric", f"model {name} has classes; {fix}"
    if rule.direction == "adverse":
        if not (wanted or named):
            fix = "name the `class`, or give the model `favourable`"
            yield "direction", f"not every class of model {name} can be favourable; {fix}"
        elif named & wanted and named - wanted:
            yield "direction", "`class` mixes favourable classes with others, so no way is adverse"


def unbreakable_gap(limit: Fraction | float) -> str | None:
    """Why a limit on a gap in rates, or on its change, is none; None if it can be broken."""
    return _too_wide(float(limit), "rate", _SHARES)


def refuse_unbreakable_limits(file: PolicyFile) -> None:
    """Refuse the limits that no model could break."""
    problems = [
        f"{file.source}: rules[{index}].{key} (rule {rule.name}): {why}"
        for index, rule in enumerate(file.policy.rules)
        for key, why in unbreakable_limits(rule, None)
    ]
    if problems:
        raise InputError("\n".join(problems))


def unbreakable_limits(rule: Rule, model: Model | None) -> Iterator[tuple[str, str]]:
    """The keys and what is wrong with them. A model adds the `range` of its values."""
    low, high = reach = _reach(rule, model)
    for key in ("max_difference", "max_change"):
        if key in rule.limits and (why := _too_wide(float(rule.limits[key]), rule.title, reach)):
            yield key, why
    # A band such as 0.8 to 1 is a limit, although one of its ends is none.
    can_be_under = rule.min is not None and float(rule.min) > low
    can_be_over = rule.max is not None and float(rule.max) < high
    if can_be_under or can_be_over:
        return
    if rule.min is not None:
        fix = "write 80% as 0.8" if reach == _SHARES else "raise it"
        why = f"lets everything pass, since no {rule.title} is under {low:g}"
        yield "min", f"{float(rule.min):g} {why}; {fix}, or remove it"
    if rule.max is not None:
        limit = float(rule.max)
        fix = _as_share(limit, f"{limit:g}%", high) or "lower it"
        why = f"lets everything pass, since no {rule.title} is over {high:g}"
        yield "max", f"{limit:g} {why}; {fix}"


def _too_wide(limit: float, title: str, reach: tuple[float, float]) -> str | None:
    low, high = reach
    if limit < high - low:
        return None
    points = f"{limit:g} {'point' if limit == 1 else 'points'}"
    fix = _as_share(limit, points, high - low) or "lower it"
    return f"{limit:g} lets everything pass, since every {title} is from {low:g} to {high:g}; {fix}"


def _as_share(limit: float, meant: str, most: float) -> str | None:
    """The advice for a limit that would make sense as a percentage."""
    return f"for {meant}, write {limit / 100:g}" if most <= 2 and 0 < limit / 100 < most else None


def _reach(rule: Rule, model: Model | None) -> tuple[float, float]:
    """The least and the greatest figure that the rule's metric can have."""
    if not METRICS["positive"][rule.metrics[0]].takes_of:
        return _SHARES
    low, high = -math.inf, math.inf
    if model and rule.of in model.values:
        least, most = model.values[rule.of].range
        low = least if least > -MAX_MAGNITUDE else low
        high = most if most < MAX_MAGNITUDE else high
    elif model and rule.of == SCORE and rule.metric != "mean":
        low, high = _SHARES  # Only such scores are set against labels.
    if rule.metric == "mean":
        return low, high
    return (0 if rule.metric == "mean_absolute_error" else low - high), high - low
