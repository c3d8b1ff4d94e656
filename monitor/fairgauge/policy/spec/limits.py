"""Limits that no figure can break. They give `ok` for ever, and are nearly always percentages.

They are refused where a policy is proposed and not where it is parsed, since stores and bundles
hold versions that have them.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.config.model import SCORE, Model
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.spec.rules import Rule
from fairgauge.policy.spec.versions import PolicyFile

_SHARES = 0.0, 1.0


def unbreakable_gap(limit: Fraction | float) -> str | None:
    """Why a limit on a gap in rates, or on its change, is none; None if it can be broken."""
    return _too_wide(float(limit), "rate", _SHARES)


def refuse_unbreakable_limits(file: PolicyFile) -> None:
    """Those that no model could break."""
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
