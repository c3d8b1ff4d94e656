"""Why a verdict is `unknown`, in words that name the cause and the setting behind it."""

from collections.abc import Mapping

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import OVERFLOW, UNKNOWN
from fairgauge.config.model import SCORE
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.comparison import NOBODY, Comparison, under
from fairgauge.policy.evaluate.estimation import label_coverage
from fairgauge.policy.evaluate.strata import LEAST_SHARED
from fairgauge.policy.spec.rules import Rule

NO_DECISIONS = "no decisions in the window"
BASELINE_OPEN = "the window does not yet reach past the baseline"
ONLY_UNKNOWN = f"every decision is in {UNKNOWN} or {OVERFLOW}"


def name_group(group: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in group.items())


def of_group(comparison: Comparison, row: int, column: int, judged: bool) -> list[str]:
    """What keeps a group from being judged, apart from the guards."""
    if not comparison.judgeable[row, column]:
        return [unfit(comparison, row, column)]
    return [] if judged or comparison.comparable[row] else [no_reference(comparison, row)]


def unfit(comparison: Comparison, row: int, column: int) -> str:
    """Why a group's own counts cannot be judged."""
    rule, metric = comparison.rule, comparison.metric
    periods = {0: "", -1: " in the baseline"} if rule.is_drift else {0: ""}
    for period, where in periods.items():
        place = row, period, column
        own = comparison.outcomes[place], comparison.table.statistics[place]
        for have, among, words in label_coverage(rule, metric, *own):
            if under(Rate(have, among), rule.min_label_coverage):
                return (
                    f"label coverage{where} is too low: {have:,} of {among:,} {words} "
                    f"(min_label_coverage is {float(rule.min_label_coverage):g})"
                )
    for period, where in periods.items():
        size = comparison.sizes[row, period, column]
        # Where the size is itself an estimate, a doubt says more than the size does.
        for doubt in comparison.doubts if comparison.now.is_correlated else ():
            if doubt.where[row, period, column] and comparison.table.people[row, period, column]:
                return doubt.why + where
        if not size:
            return f"no {metric.unit}{where}, so the {metric.title} is undefined"
        if not comparison.large[row, period, column]:
            return (
                f"too few {metric.unit}{where}: {size:,}{_worth(comparison, row, period, column)} "
                f"(min_group_size is {rule.min_group_size:,})"
            )
    for period, where in periods.items():
        for doubt in comparison.doubts:
            if doubt.where[row, period, column]:
                return doubt.why + where
        pair, strata = (row, period, column, comparison.reference[row]), comparison.strata
        if strata and comparison.eligible[row, column] and not strata.share_enough(*pair):
            return _unshared(comparison, *pair, *strata.shared(*pair)) + where
    people = comparison.table.people[row, 0]
    return (
        f"too small a share: {people[column]:,} of {people[-1]:,} decisions "
        f"(min_group_share is {float(rule.min_group_share):g})"
    )


def _worth(comparison: Comparison, row: int, period: int, column: int) -> str:
    effective = comparison.effective_sizes[row, period, column]
    if effective > comparison.sizes[row, period, column] - 1:
        return ""
    rescored = comparison.repeats[row, period] > 1
    why = "the same people are judged again and again" if rescored else "their group is estimated"
    return f", which say as much as {int(effective):,} would, since {why}"


def _unshared(
    comparison: Comparison, row: int, period: int, column: int, other: int, own: Ints, theirs: Ints
) -> str:
    rule, size = comparison.rule, comparison.sizes[row, period, column]
    control, counted = (
        " and ".join(rule.control_for),
        f"{own:,} of {size:,} {comparison.metric.unit}",
    )
    if column == other:
        return f"too few strata can be compared: {counted} have a known {control}"
    return (
        f"too few strata are shared with {name_group(comparison.table.group(other))}: {counted} "
        f"have the {control} of any of theirs, and {theirs:,} of theirs do (it takes "
        f"{LEAST_SHARED:.0%}, and a min_group_size of {rule.min_group_size:,} on each side)"
    )


def no_reference(comparison: Comparison, row: int) -> str:
    """Why a group that could be judged has nothing to be compared with."""
    table, reference = comparison.table, int(comparison.reference[row])
    if reference == NOBODY:
        named = np.flatnonzero(comparison.named & comparison.present[row])
        if not len(named):
            return f"the reference ({name_group(comparison.wanted)}) has no decisions"
        reference = int(named[0])
    if comparison.usable[row, 0, reference]:
        others = np.flatnonzero(comparison.present[row] & ~comparison.judgeable[row])
        if not len(others):
            return "only one group, so there is nothing to compare"
        return f"only one group can be judged; for another, {unfit(comparison, row, others[0])}"
    name = name_group(table.group(reference)) or "overall"
    return f"for the reference ({name}), {unfit(comparison, row, reference)}"


def unnamed_segment(segment: Mapping[str, str]) -> str:
    if OVERFLOW in segment.values():
        return f"{OVERFLOW} mixes many segments; raise the attribute's max_values"
    return "these decisions do not say which segment they belong to"


def rejected(rule: Rule, part: str, lost: int, sent: int, in_baseline: bool) -> str:
    what = "were rejected or lost"
    if part != "decision":
        kind, _, name = part.partition(".")
        name = f"actual {name}" if kind == "actuals" else name or kind
        what = f"had their {name} {'missing or ' * (kind == 'values')}rejected"
    return (
        f"{lost:,} of the model's {sent:,} decisions{' in the baseline' * in_baseline} {what} "
        f"(max_rejected_share is {float(rule.max_rejected_share):g}; see `fairgauge rejected`)"
    )


def incomplete(
    rule: Rule, group: Mapping[str, str], what: str, lack: int, among: int, in_baseline: bool
) -> str:
    whose = f" of {name_group(group)}" if group else ""
    fix = "; if only some should, see the value's `among`" * (what == rule.of != SCORE)
    return (
        f"{lack:,} of {among:,} rows{whose}{' in the baseline' * in_baseline} have no {what} "
        f"(max_rejected_share is {float(rule.max_rejected_share):g}{fix})"
    )


def lost_group(group: Mapping[str, str], before: int, now: int) -> str:
    return (
        f"a group may be lost: {name_group(group)} went from {before:,} decisions in the window "
        f"before to {now:,}, while {UNKNOWN}, {OVERFLOW} or a new value grew"
    )


def lost_reference(group: Mapping[str, str]) -> str:
    named = f" ({name_group(group)})" if group else ""
    return f"the reference that an open alert fired against{named} cannot be judged"
