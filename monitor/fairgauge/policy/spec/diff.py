"""What changed between two versions of a policy, in plain words."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from fairgauge.base.times import format_duration, format_duration_or_never
from fairgauge.policy.evaluate.wording import (
    format_limit,
    format_moment,
    limits_in_words,
    name_group,
)
from fairgauge.policy.spec.kinds import ModelKind
from fairgauge.policy.spec.rules import (
    LIMITS,
    Exemption,
    FixedPeriod,
    Policy,
    RollingPeriod,
    Rule,
    Search,
)

# Whether raising a number makes the rule raise more alerts.
_HIGHER_IS_STRICTER = {key: key.startswith("min") for key in LIMITS} | {
    "false_alerts_per_year": True,
    **dict.fromkeys(("min_group_size", "min_group_share", "hold"), False),
    **dict.fromkeys(("max_rejected_share", "max_unknown_share"), False),
}
_STRICTER_CHOICE = {"evidence": "observed", "direction": "both"}
_DURATIONS = ("window", "delay", "baseline", "hold", "max_lag", "unknown_for")


def _groupings(by: Any) -> str:
    return ", ".join(" x ".join(grouping) for grouping in by)


def _show(key: str, value: Any) -> str:
    """The value of one of a rule's keys, in words."""
    if key == "receivers" and value is None:
        return "all"
    if key == "classes" and not value:
        return "each"
    if value is None or value in ((), {}):
        return "none"
    if isinstance(value, Fraction):
        return format_limit(value)
    if isinstance(value, FixedPeriod):
        return f"{format_moment(value.start)} to {format_moment(value.end)}"
    if isinstance(value, RollingPeriod):
        return f"the {format_duration(value.window)} up to {format_duration(value.delay)} ago"
    if isinstance(value, Search):
        within = f" within {' and '.join(value.within)}" if value.within else ""
        return f"subgroups{within} to a depth of {value.depth}"
    if isinstance(value, ModelKind):
        return _show("", value.model_dump(exclude_defaults=True))
    if key in _DURATIONS and not isinstance(value, str):
        return format_duration_or_never(value)
    if key == "by":
        return _groupings(value)
    if isinstance(value, dict):
        return ", ".join(f"{name} {_show('', each)}" for name, each in value.items())
    if isinstance(value, tuple):
        return ", ".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe_rule(rule: Rule) -> str:
    """The gist of a rule: accuracy by sex over 30d, gap of at most 0.05."""
    by = f" by {_groupings(rule.by)}" if rule.by else ""
    each = f" for each {' and '.join(rule.each)}" if rule.each else ""
    if rule.compares_versions:
        each += " against the previous version"
    where = f" where {_show('where', rule.where)}" if rule.where else ""
    if rule.search:
        where += f", searching {_show('search', rule.search)},"
    if rule.control_for:
        where += f", controlling for {' and '.join(rule.control_for)},"
    timing = f"over {format_duration(rule.window)}"
    if rule.delay:
        timing += f" with a delay of {format_duration(rule.delay)}"
    return f"{rule.title}{by}{each}{where} {timing}, {limits_in_words(rule.limits)}"


def _effect(key: str, old: Any, new: Any) -> str:
    """The words that say whether a change makes the rule stricter or looser, if that is clear."""
    if key in _HIGHER_IS_STRICTER:
        if old is None or new is None:
            stricter = old is None
        else:
            stricter = (new > old) == _HIGHER_IS_STRICTER[key]
    elif key == "search" and old and new and old.within == new.within:
        stricter = new.depth > old.depth
    elif key in _STRICTER_CHOICE:
        stricter = new == _STRICTER_CHOICE[key]
    elif key in ("by", "model") and old and new and (set(old) < set(new) or set(new) < set(old)):
        stricter = set(old) < set(new)
    else:
        return ""
    return ", stricter" if stricter else ", looser"


def _exemption(exception: Exemption) -> str:
    group = name_group(exception.group) or "every group"
    return f"{group} until {format_moment(exception.until)} ({exception.reason})"


def _rule_changes(old: Rule, new: Rule) -> Iterator[str]:
    for key, field in Rule.model_fields.items():
        before, after = getattr(old, key), getattr(new, key)
        if key == "exceptions":
            yield from (
                f"exception added: {_exemption(e)}, looser" for e in after if e not in before
            )
            yield from (
                f"exception removed: {_exemption(e)}, stricter" for e in before if e not in after
            )
        elif before != after:
            what = field.alias or key
            if key in LIMITS:
                what = f"{_groupings(new.by) or new.metric} {LIMITS[key].noun}"
            change = f"{_show(key, before)} -> {_show(key, after)}"
            yield f"{what}: {change}{_effect(key, before, after)}"


def diff_policies(old: Policy, new: Policy) -> list[str]:
    """One line for each change to the rules."""
    before, after = ({rule.name: rule for rule in policy.rules} for policy in (old, new))
    lines = []
    for name, rule in (before | after).items():
        if name in before and name in after:
            lines += [f"{name}: {change}" for change in _rule_changes(before[name], rule)]
        else:
            verb, effect = ("added", ", stricter") if name in after else ("removed", ", looser")
            lines.append(f"{name}: {verb} ({describe_rule(rule)}){effect if rule.limits else ''}")
    return lines
