"""Why a verdict is `unknown`, in words that name the cause and the setting behind it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, UNKNOWN
from fairgauge.base.limits import MAX_MODEL_VERSIONS
from fairgauge.base.times import duration_in_words
from fairgauge.config.model import SCORE
from fairgauge.counts.losses import Cause
from fairgauge.measure.protocol import Metric
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate import regression_words
from fairgauge.policy.evaluate.comparison import NOBODY, Comparison, under
from fairgauge.policy.evaluate.wording import name_group, name_version
from fairgauge.policy.measurement.matched_pairs import MatchedPairs
from fairgauge.policy.measurement.pairs import LEAST_SHARED
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule

BASELINE_OPEN = "the window does not yet reach past the baseline"
_WITHOUT_LABELS = {
    "labels": "decisions",
    "positive labels": "expected positive outcomes",
    "negative labels": "expected negative outcomes",
    "labelled positive decisions": "positive decisions",
    "labelled negative decisions": "negative decisions",
}
_CAUSES: dict[Cause, str] = {
    "reused": "came under the id of a decision at another time (if ids repeat, add the time to "
    "`fields.id`, retract the period and load it again with --replace)",
    "conflict": "contradict what is stored under their id (send the right ones with `--replace`)",
    "null": "have attributes, and null for their decision or score",
    "stranger": "have attributes and a key that is not read, but no decision (if it was renamed, "
    "map it under `fields`)",
    "bare": "have attributes, and after a day still no decision",
    "refused": "were in bodies of counts that were refused (send those buckets again)",
    "partial": "were held back, from a run that saw only part of their bucket (run it on all of "
    "the input, with `--replace` if it then adds nothing)",
    "overlap": "were held back, as counts for a bucket that holds events (send them with `adds` if "
    "they are other decisions, and otherwise send that bucket empty)",
    "kept_out": "were retracted, and came again unchanged with corrected counts for their period "
    "(send them with `replace` if they are right, and otherwise retract their buckets again)",
}
_PARTICULARS = re.compile(r"\d[\d,.]*|(?<=the reference \()[^)]*")


def kind_of_reason(reason: str, subject: Mapping[str, str]) -> str:
    """A reason without its numbers, its reference and the names of the group that it is about.

    Groups that are `unknown` for the same cause then have the same text.
    """
    for name, value in subject.items():
        reason = reason.replace(f"{name} {value}", name)
    return _PARTICULARS.sub("", reason)


def no_decisions(rule: Rule) -> str:
    """Why a rule's window is empty. Under a `delay`, it can be so while decisions flow."""
    if rule.delay:
        delay = duration_in_words(rule.delay)
        return f"no decisions in the window, which leaves out the last {delay} (`delay`)"
    return "no decisions in the window"


def unit_in_words(metric: Metric, rule: Rule) -> str:
    """What a metric's size counts. Where labels are estimated, no decision need have one."""
    return _WITHOUT_LABELS.get(metric.unit, metric.unit) if rule.estimate_labels else metric.unit


def _unit(comparison: Comparison) -> str:
    return unit_in_words(comparison.metric, comparison.rule)


def of_group(comparison: Comparison, row: int, column: int, judged: bool) -> list[str]:
    """What keeps a group from being judged, apart from the guards."""
    if not comparison.judgeable[row, column]:
        return [unfit(comparison, row, column)]
    return [] if judged or comparison.comparable[row] else [no_reference(comparison, row)]


def unfit(comparison: Comparison, row: int, column: int) -> str:
    """Why a group's own counts cannot be judged."""
    rule, metric = comparison.rule, comparison.metric
    periods = {0: "", -1: " in the baseline"} if rule.is_drift else {0: ""}
    if (rollouts := comparison.table.rollouts) and (rollout := rollouts.of_row(row)):
        periods[-1] = f" under {name_version(rollout.previous_version)}"
    for period, where in periods.items():
        place = row, period, column
        sums = comparison.outcomes[place], comparison.table.statistics[place]
        for have, among, words in comparison.measurement.labels.coverage(metric, *sums):
            if under(Rate(have, among), rule.min_label_coverage):
                return (
                    f"label coverage{where} is too low: {have:,} of {among:,} {words} "
                    f"(min_label_coverage is {float(rule.min_label_coverage):g})"
                )
    for period, where in periods.items():
        size = comparison.sizes[row, period, column]
        # Where the size is itself an estimate, a doubt says more than the size does.
        has_people = comparison.table.people[row, period, column] > 0
        doubt = _first_doubt(comparison, row, period, column)
        if doubt and has_people and comparison.now.is_correlated:
            return doubt + where
        if not size:
            return f"no {_unit(comparison)}{where}, so the {metric.title} is undefined"
        if not comparison.large[row, period, column]:
            worth = _worth(comparison, row, period, column)
            return (
                f"too few {_unit(comparison)}{where}: {size:,}{worth} "
                f"(min_group_size is {rule.min_group_size:,})"
            )
    for period, where in periods.items():
        if doubt := _first_doubt(comparison, row, period, column):
            return doubt + where
        pair, strata = (row, period, column, comparison.reference[row]), comparison.strata
        if (matched := comparison.matched) and comparison.eligible[row, column]:
            return _few_pairs(comparison, matched, row, column)
        if comparison.regressed and comparison.eligible[row, column]:
            return regression_words.not_compared(comparison, row, column)
        if strata and comparison.eligible[row, column] and not strata.share_enough(*pair):
            return _unshared(comparison, *pair, *strata.shared(*pair)) + where
    people = comparison.table.population[row, 0]
    share = f"{people[column]:,} of {people[-1]:,} decisions"
    if comparison.table.weight:
        share = f"{people[column] / people[-1]:.2%} of the weight"
    return f"too small a share: {share} (min_group_share is {float(rule.min_group_share):g})"


def _first_doubt(comparison: Comparison, row: int, period: int, column: int) -> str | None:
    doubts = (doubt.why for doubt in comparison.doubts if doubt.where[row, period, column])
    return next(doubts, None)


def _worth(comparison: Comparison, row: int, period: int, column: int) -> str:
    """A clause for a size that says less than so many independent people would."""
    effective = comparison.effective_sizes[row, period, column]
    if effective > comparison.sizes[row, period, column] - (1e-6 if comparison.table.weight else 1):
        return ""
    rescored = comparison.repeats[row, period] > 1
    why = "the same people are judged again and again" if rescored else "their group is estimated"
    if comparison.table.weight:
        why = "a few of them have much of the weight"
    return f", which say as much as {int(effective):,} would, since {why}"


def _few_pairs(comparison: Comparison, pairing: MatchedPairs, row: int, column: int) -> str:
    other = comparison.reference.item(row)
    both = name_group(comparison.table.group(column))
    if other != column:
        both += f" and {name_group(comparison.table.group(other))}, alike in any other attribute"
    return (
        f"too few pairs: {pairing.tally(row, column, other).pairs:,} values of {pairing.column} "
        f"have {both} (min_group_size is {comparison.rule.min_group_size:,})"
    )


def _unshared(
    comparison: Comparison,
    row: int,
    period: int,
    column: int,
    other: int,
    shared: Ints,
    theirs: Ints,
) -> str:
    """Why a group has too few strata in common with `other`. `shared` and `theirs` are in them."""
    rule, size = comparison.rule, comparison.sizes[row, period, column]
    control = " and ".join(rule.control_for)
    counted = f"{shared:,} of {size:,} {_unit(comparison)}"
    if rule.compares_versions:
        return (
            f"too few people can be compared: {counted} have a {control} at which both versions "
            f"served both groups (it takes {LEAST_SHARED:.0%}, and a min_group_size of "
            f"{rule.min_group_size:,} on each side under each version)"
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
    if segment.get(MODEL_VERSION) == OVERFLOW:
        return f"{OVERFLOW} mixes the versions after the model's first {MAX_MODEL_VERSIONS:,}"
    if OVERFLOW in segment.values():
        return f"{OVERFLOW} mixes many segments; raise the attribute's max_values"
    return "these decisions do not say which segment they belong to"


def unnamed_groups(table: CountTable, row: int) -> str:
    """Which of (unknown) and (overflow) hold some of a row's decisions."""
    groups = [table.groups[column] for column in np.flatnonzero(table.people[row, 0, :-1])]
    return " or ".join(name for name in (UNKNOWN, OVERFLOW) if any(name in g for g in groups))


def rejected(
    part: str,
    lost: int,
    sent: int,
    in_baseline: bool,
    whose: Mapping[str, str] | None = None,
) -> str:
    """How many decisions lost a part. `whose` is a group or a segment, or None for the model."""
    what = "were rejected or lost"
    if part != "decision":
        kind, _, name = part.partition(".")
        name = f"actual {name}" if kind == "actuals" else name or kind
        what = f"had their {name} {'missing or ' if kind == 'values' else ''}rejected"
    among = f"the model's {sent:,} decisions"
    if whose:
        among = f"the {sent:,} decisions of {name_group(whose)}"
    return f"{lost:,} of {among}{_when(in_baseline)} {what}"


def limit_on_losses(rule: Rule, are_listed: bool) -> str:
    """The limit that was passed, in words that follow those of `rejected`."""
    listed = "; see `fairgauge rejected`" if are_listed else ""
    return f" (max_rejected_share is {float(rule.max_rejected_share):g}{listed})"


def causes_of_loss(numbers: Mapping[Cause, int], scope: str) -> str:
    """The losses that the list of rejections does not explain, to follow `limit_on_losses`."""
    return "".join(f"; {scope}{n:,} {_CAUSES[cause]}" for cause, n in numbers.items() if n)


def _when(in_baseline: bool) -> str:
    return " in the baseline" if in_baseline else ""


def overflow(rule: Rule, attributes: Sequence[str], mixed: int, everyone: int) -> str:
    return (
        f"{mixed:,} of {everyone:,} decisions are in {OVERFLOW} and are not judged, since "
        f"{' or '.join(attributes)} has more values than its max_values (raise that, or retract "
        "the wrong values, and count these decisions again)"
    )


def blank_control(
    comparison: Comparison, group: Mapping[str, str], blank: int, size: int, in_baseline: bool
) -> str:
    rule = comparison.rule
    return (
        f"{blank:,} of {size:,} {_unit(comparison)} of {name_group(group)}"
        f"{_when(in_baseline)} are left out, since their {' or '.join(rule.control_for)} is blank "
        f"or past max_values (max_rejected_share is {float(rule.max_rejected_share):g})"
    )


def few_compared(
    comparison: Comparison, row: int, column: int, compared: int, size: int, in_baseline: bool
) -> str:
    table, control = comparison.table, " and ".join(comparison.rule.control_for)
    reference = name_group(table.group(comparison.reference[row])) or "everyone"
    if column == comparison.reference[row]:
        reference = "anyone else"
    return (
        f"only {compared:,} of {size:,} {_unit(comparison)} of "
        f"{name_group(table.group(column))}{_when(in_baseline)} can be compared with {reference} "
        f"at the same {control} (an `ok` needs {LEAST_COMPARED:.0%}; use fewer or wider strata)"
    )


def incomplete(
    rule: Rule, group: Mapping[str, str], what: str, lack: int, among: int, in_baseline: bool
) -> str:
    whose = f" of {name_group(group)}" if group else ""
    is_a_value = what == rule.of and what != SCORE
    fix = "; if only some should, see the value's `among`" if is_a_value else ""
    return (
        f"{lack:,} of {among:,} rows{whose}{_when(in_baseline)} have no {what} "
        f"(max_rejected_share is {float(rule.max_rejected_share):g}{fix})"
    )


def lost_group(group: Mapping[str, str], before: int, now: int) -> str:
    return (
        f"a group may be lost: {name_group(group)} went from {before:,} decisions in the window "
        f"before to {now:,}, while {UNKNOWN}, {OVERFLOW} or a new value grew"
    )


def lost_under_version(group: Mapping[str, str], previous: float, new: float) -> str:
    return (
        f"a group may be lost: {name_group(group)} has {new:.1%} of the new version's decisions "
        f"and {previous:.1%} of the previous one's, while {UNKNOWN}, {OVERFLOW} or another value "
        "has more"
    )


def lost_reference(group: Mapping[str, str]) -> str:
    named = f" ({name_group(group)})" if group else ""
    return f"the reference that an open alert fired against{named} cannot be judged"
