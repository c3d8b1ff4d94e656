"""Rows that have a recorded group beside the probabilities that would estimate it."""

from collections.abc import Iterator

from fairgauge.auditing.accounting import sizes_by_cell
from fairgauge.base.errors import InputError
from fairgauge.base.groups import fold
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.report.counted import CountedRun

_LEAST_TO_TELL_A_GUESS = 30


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
