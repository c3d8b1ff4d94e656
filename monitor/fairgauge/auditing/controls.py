"""The attributes within whose values an audit compares groups."""

import re
from collections import Counter
from collections.abc import Sequence

from fairgauge.auditing.plan import Control
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import OVERFLOW, is_known
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import value_part
from fairgauge.policy.measurement.pairs import LEAST_COMPARED
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.counted import CountedRun

_NUMBER = re.compile(r"[-+$€£ ]*[\d., ]*\d([eE][-+]?\d+)?[%$€£ ]*")
_FEW_VALUES = 20
_MOST_FRACTIONS = 50


def controls_of(names: Sequence[str], rules: Sequence[Rule], model: Model) -> list[Control]:
    """Those of `--control-for` and of the rules. A rule on a value is of the rows that have it."""
    controls = [Control(name, "decision", {}) for name in names]
    for rule in rules:
        part = value_part(rule.of) if rule.of and rule.of in model.values else "decision"
        controls += [Control(name, part, rule.where) for name in rule.control_for]
    return controls


def refuse_continuous_controls(
    run: CountedRun, controls: Sequence[str], groupings: Sequence[GroupKey]
) -> None:
    """Each value of a control is a stratum, so a measurement leaves most people without a match."""
    recorded = [by for by in groupings if run.definition.probable_attribute not in by]
    numeric = {}
    for name in controls:
        values = [value for (value,) in run.counts.by_group([name])[0]]
        known = [value for value in values if is_known([value])]
        numbers = [value for value in known if _NUMBER.fullmatch(value)]
        if (
            len(numbers) > max(_FEW_VALUES, 0.9 * len(known))
            and not run.definition.attributes[name].bins
        ):
            fractions = sum(not value.lstrip("+-").isdecimal() for value in numbers)
            numeric[name] = numbers
            if OVERFLOW in values or fractions > _MOST_FRACTIONS:
                raise _needs_bins(name, numbers)
    if numeric and any(
        _matched_share(run.counts, by, controls) < LEAST_COMPARED for by in recorded
    ):
        raise _needs_bins(*max(numeric.items(), key=lambda item: len(item[1])))


def _needs_bins(name: str, numbers: list[str]) -> InputError:
    return InputError(
        f"the control {name} holds at least {len(numbers):,} different numbers, such as "
        f"{quote(numbers[len(numbers) // 2])}, and people are compared only where they have the "
        f"very same one. Group them with --bins {name}=EDGE,EDGE"
    )


def _matched_share(counts: Counts, by: GroupKey, controls: Sequence[str]) -> float:
    """Of those outside the largest group: the share in strata that it is in too."""
    keys, outcomes = counts.by_group([*by, *controls])
    sizes = {
        (key[: len(by)], key[len(by) :]): size
        for key, size in zip(keys, outcomes.total().tolist(), strict=True)
        if is_known(key)
    }
    by_group = Counter[GroupKey]()
    for (group, _), size in sizes.items():
        by_group[group] += size
    if len(by_group) < 2:
        return 1.0
    ((largest, its_size),) = by_group.most_common(1)
    matched = sum(size for (_, stratum), size in sizes.items() if (largest, stratum) in sizes)
    return (matched - its_size) / (by_group.total() - its_size)
