"""Rows that have a recorded group beside the probabilities that would estimate it."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairgauge.auditing.accounting import sizes_by_cell
from fairgauge.base.errors import InputError
from fairgauge.base.groups import fold
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.report.counted import CountedRun

_LEAST_TO_TELL_A_GUESS = 30


@dataclass
class _RowsByKind:
    """How many rows have each kind of group."""

    recorded: int = 0
    estimated: int = 0
    neither: int = 0
    replaced: int = 0
    """The recorded ones that have probabilities too."""
    like_likeliest: int = 0
    """The replaced ones whose recorded group is their likeliest."""


def check_recorded_groups(run: CountedRun, is_chosen: bool) -> Iterator[str]:
    """Give a notice of how many rows have each kind of group, or ask about a doubtful column.

    `is_chosen` says that the user has said what to do with the recorded groups.
    """
    if (name := run.definition.probable_attribute) is None:
        return
    rows = _rows_by_kind(run, name)
    is_a_guess = rows.like_likeliest == rows.replaced >= _LEAST_TO_TELL_A_GUESS
    if rows.replaced and (is_a_guess or not rows.estimated) and not is_chosen:
        which = f"{rows.replaced:,} of the {rows.replaced + rows.estimated:,} rows"
        hint = " It is always the likeliest group, as a guess would be." if is_a_guess else ""
        raise InputError(
            f"the column of {name} would replace the probabilities in {which} that have them."
            f"{hint} If it is what people said themselves, add --recorded-groups use. "
            "To go by the probabilities alone, add --recorded-groups ignore"
        )
    yield (
        f"{name} is by probability in {rows.estimated:,} rows, recorded in {rows.recorded:,}, "
        f"and not known in {rows.neither:,}."
    )


def _rows_by_kind(run: CountedRun, attribute: str) -> _RowsByKind:
    groups, rows = [fold(group) for group in run.definition.probability_paths], _RowsByKind()
    for cell, size in sizes_by_cell(run.counts).items():
        values = dict(cell)
        if attribute in values:
            rows.recorded += size
            if LIKELIEST in values:
                rows.replaced += size
                if fold(values[attribute]) == groups[int(values[LIKELIEST])]:
                    rows.like_likeliest += size
        elif LIKELIEST in values:
            rows.estimated += size
        else:
            rows.neither += size
    return rows
