"""The attributes within whose values an audit compares groups."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import OVERFLOW, is_known
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.events import value_part
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.counted import CountedRun

_NUMBER = re.compile(r"[-+$€£ ]*[\d., ]*\d([eE][-+]?\d+)?[%$€£ ]*")
_FEW_VALUES = 20
_MOST_FRACTIONS = 50


class Control(NamedTuple):
    """An attribute within whose values some comparison is made."""

    name: str
    part: str
    """The comparison is of the rows that have this part, and that `where` keeps."""
    where: Mapping[str, Sequence[str]]


def controls_of(names: Sequence[str], rules: Sequence[Rule], model: Model) -> list[Control]:
    """The controls of `--control-for` and of the rules."""
    controls = [Control(name, "decision", {}) for name in names]
    for rule in rules:
        part = value_part(rule.of) if rule.of and rule.of in model.values else "decision"
        controls += [Control(name, part, rule.where) for name in rule.control_for]
    return controls


def refuse_continuous_controls(
    run: CountedRun, controls: Sequence[str], groupings: Sequence[GroupKey]
) -> None:
    """Refuse a control such as an income, whose every number would be a stratum by itself."""
    if continuous := _continuous(run, controls, groupings):
        name, numbers = continuous
        raise InputError(f"the control {_needs_bins(name, numbers)}, or use --adjust-for {name}")


def refuse_continuous_segments(
    run: CountedRun, within: Sequence[str], groupings: Sequence[GroupKey]
) -> None:
    """Refuse the same in `--within`, where every number would be a segment."""
    if continuous := _continuous(run, within, groupings):
        raise InputError(f"--within {_needs_bins(*continuous)}")


def _continuous(
    run: CountedRun, controls: Sequence[str], groupings: Sequence[GroupKey]
) -> tuple[str, list[str]] | None:
    """A column with too many different numbers to compare people in each, and those numbers."""
    measurement, numeric = Measurement.without_rule(run.definition), {}
    for name in measurement.recorded_attributes(controls):
        values = [value for (value,) in measurement.figures(run.counts, [name]).groups]
        named = [value for value in values if is_known([value])]
        numbers = [value for value in named if _NUMBER.fullmatch(value)]
        if (
            len(numbers) > max(_FEW_VALUES, 0.9 * len(named))
            and not run.definition.attributes[name].bins
        ):
            fractions = sum(not value.lstrip("+-").isdecimal() for value in numbers)
            numeric[name] = numbers
            if OVERFLOW in values or fractions > _MOST_FRACTIONS:
                return name, numbers
    recorded = [by for by in groupings if not measurement.groups(by).is_estimated]
    if numeric and any(_matched_share(run, by, controls) < LEAST_COMPARED for by in recorded):
        return max(numeric.items(), key=lambda item: len(item[1]))
    return None


def _needs_bins(name: str, numbers: list[str]) -> str:
    return (
        f"{name} holds at least {len(numbers):,} different numbers, such as "
        f"{quote(numbers[len(numbers) // 2])}, and people are compared only where they have the "
        f"very same one. Group them with --bins {name}=EDGE,EDGE"
    )


def _matched_share(run: CountedRun, by: GroupKey, controls: Sequence[str]) -> float:
    """The share of the people outside the largest group who are in a stratum with some of it."""
    figures = Measurement.without_rule(run.definition).figures(run.counts, [*by, *controls])
    sizes = {
        (key[: len(by)], key[len(by) :]): size
        for key, size in zip(figures.groups, figures.people.tolist(), strict=True)
        if is_known(key)
    }
    by_group = Counter[GroupKey]()
    for (group, _), size in sizes.items():
        by_group[group] += size
    if len(by_group) < 2:
        return 1.0
    ((largest, largest_size),) = by_group.most_common(1)
    matched = sum(size for (_, stratum), size in sizes.items() if (largest, stratum) in sizes)
    return (matched - largest_size) / (by_group.total() - largest_size)
