"""Asks about what only an audit's counts show: controls that are numbers, and guessed groups."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from fairgauge.auditing.accounting import sizes_by_cell
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import OVERFLOW, fold, is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.policy.evaluate.strata import LEAST_COMPARED
from fairgauge.report.counted import CountedRun

_NUMBER = re.compile(r"[-+$€£ ]*[\d., ]*\d([eE][-+]?\d+)?[%$€£ ]*")
_FEW_VALUES = 20
_MOST_FRACTIONS = 50
_LEAST_TO_TELL_A_GUESS = 30


def refuse_continuous_controls(
    run: CountedRun, controls: Sequence[str], groupings: Sequence[GroupKey]
) -> None:
    """Each value of a control is a stratum, so a measurement leaves most people without a match."""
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
        _matched_share(run.counts, by, controls) < LEAST_COMPARED for by in groupings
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


def check_recorded_groups(run: CountedRun, is_chosen: bool) -> Iterator[str]:
    """A notice of how many rows have each kind of group. It asks about a doubtful column."""
    if (name := run.definition.probable_attribute) is None:
        return
    groups = [fold(group) for group in run.definition.probability_paths]
    recorded = estimated = neither = replaced = like_likeliest = 0
    for cell, size in sizes_by_cell(run.counts).items():
        values = dict(cell)
        if name in values:
            recorded += size
            if LIKELIEST in values:
                replaced += size
                if fold(values[name]) == groups[int(values[LIKELIEST])]:
                    like_likeliest += size
        elif LIKELIEST in values:
            estimated += size
        else:
            neither += size
    is_a_guess = like_likeliest == replaced >= _LEAST_TO_TELL_A_GUESS
    if replaced and (is_a_guess or not estimated) and not is_chosen:
        which = f"{replaced:,} of the {replaced + estimated:,} rows"
        hint = " It is always the likeliest group, as a guess would be." if is_a_guess else ""
        raise InputError(
            f"the column of {name} would replace the probabilities in {which} that have them."
            f"{hint} If it is what people said themselves, add --recorded-groups use. "
            "To go by the probabilities alone, add --recorded-groups ignore"
        )
    yield (
        f"{name} is by probability in {estimated:,} rows, recorded in {recorded:,}, "
        f"and not known in {neither:,}."
    )
