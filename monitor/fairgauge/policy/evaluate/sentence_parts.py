"""The phrases that sentences about a finding share: who, where, when, and its figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairgauge.base.times import Period, duration_in_words
from fairgauge.policy.evaluate.verdict import Compared
from fairgauge.policy.evaluate.wording import (
    capitalized,
    format_moment,
    group_in_words,
    group_label,
    in_a_list,
    name_group,
    places_for,
)

if TYPE_CHECKING:  # A finding asks this module for its summary.
    from fairgauge.policy.evaluate.finding import Figures, Finding, Group

_MORE_PLACES = 3
"""How many decimals may be added so that two figures give the gap that is shown beside them."""
FROM_SCORES = "this is an estimate from scores, and not from these people's own outcomes"


def joined(sentences: Sequence[str]) -> str:
    return " ".join(f"{capitalized(sentence)}." for sentence in sentences)


# Who, where and when.


def subject_of(finding: Finding) -> str:
    return group_in_words(finding.group) if finding.group else f"model {finding.model}"


def second_group(group: Group | None) -> str:
    """The second group of a sentence, whose attributes have been named with the first."""
    return f"the {group_label(group)} group" if group else "everyone"


def side_of_gap(finding: Finding, group: Group | None) -> str:
    """A side of a finding's gap. A subgroup that was found is set against the rest."""
    if finding.found and not group:
        return "the rest of that segment" if finding.segment else "everyone else"
    return second_group(group)


def scope_of(finding: Finding) -> str:
    parts = [f"{name} {' or '.join(values)}" for name, values in finding.phrasing.where.items()]
    if finding.segment:
        parts.append(name_group(finding.segment))
    return f"for {', '.join(parts)}, " if parts else ""


def among_the_alike(finding: Finding) -> str:
    if finding.adjust_for:
        return f"after adjusting for {in_a_list(finding.adjust_for)}"
    return f"among people with the same {' and '.join(finding.control_for)}"


def like_for_like(finding: Finding) -> str:
    if not finding.controls or finding.is_own_reference:
        return ""
    return f"{among_the_alike(finding)}, "


def between_moments(period: Period) -> str:
    return f"between {format_moment(period[0])} and {format_moment(period[1])}"


def period_as_opening(finding: Finding) -> str:
    if finding.period is None:
        return ""
    return f"from {format_moment(finding.period[0])} to {format_moment(finding.period[1])}, "


def when_of(finding: Finding) -> str:
    if finding.period is None:
        return ""
    if finding.span is None or finding.has_long_span:
        return f" {between_moments(finding.period)}"
    length = duration_in_words(finding.span).removeprefix("1 ")
    if finding.phrasing.is_recent:
        return f" in the last {length}"
    return f" in the {length} to {format_moment(finding.period[1])}"


# Figures.


def noun_for(compared: Compared) -> str:
    return compared.replace("difference", "gap").replace("_", " ")


def places_of(finding: Finding, number: float | None) -> int:
    """The decimals for a figure. A mean may be of any size; other metrics lie from 0 to 1."""
    if not finding.is_mean:
        return 2
    places = places_for(number)
    return max(places, 2) if places else 0


def with_unit(finding: Finding, amount: str) -> str:
    unit = finding.phrasing.value_unit
    return f"{amount} {unit}" if unit else amount


def _decimals(text: str) -> int:
    return len(text.partition(".")[2])


def _places_that_add_up(first: float, second: float, shown: str, as_ratio: bool, least: int) -> int:
    """The fewest decimals at which two figures subtract, or divide, to the one that is shown."""
    for places in range(least, least + _MORE_PLACES):
        top, bottom = round(first, places), round(second, places)
        if as_ratio and not bottom:
            continue
        result = top / bottom if as_ratio else abs(top - bottom)
        if f"{result:,.{_decimals(shown)}f}" == shown:
            return places
    return least + _MORE_PLACES


def sizes_behind(finding: Finding, figures: Figures, with_reference: bool = True) -> str:
    """How many people some figures rest on."""
    if finding.pairs:
        return f"{figures.size:,} pairs"
    sides = [(figures.count, figures.size)]
    if with_reference and figures.reference_size is not None:
        sides.append((figures.reference_count, figures.reference_size))
    if figures.count is not None:
        return " against ".join(f"{count:,} of {size:,}" for count, size in sides)
    sizes = " and ".join(f"{size:,}" for _, size in sides)
    return f"{'about ' if finding.is_estimate else ''}{sizes} {finding.phrasing.unit}"


def both_sides(finding: Finding, shown: str, as_ratio: bool, places: int) -> str:
    """The two figures behind a gap or a ratio that reads as `shown`, in brackets."""
    if finding.count is not None:
        return f"({sizes_behind(finding, finding)})"
    value, reference = finding.value or 0, finding.reference_value or 0
    places = _places_that_add_up(value, reference, shown, as_ratio, places)
    sizes = sizes_behind(finding, finding)
    return f"({value:,.{places}f} against {reference:,.{places}f}, from {sizes})"


def _is_share(finding: Finding) -> bool:
    """Whether its values are shares of people, which read best as percentages."""
    return not finding.is_mean and finding.metric != "auc"


def two_values(
    finding: Finding, first: float | None, second: float | None, gap: float | None = None
) -> tuple[str, str]:
    """Two values of a finding's metric, with the digits that show their gap, or another `gap`."""
    first, second = first or 0, second or 0
    gap = gap or first - second
    if _is_share(finding):
        places = max(1, places_for(100 * gap) - 1)
        return f"{first:.{places}%}", f"{second:.{places}%}"
    places = places_for(first / 100, gap) if finding.is_mean else 3
    return (
        with_unit(finding, f"{first:,.{places}f}"),
        with_unit(finding, f"{second:,.{places}f}"),
    )


def what_is_estimated(finding: Finding) -> list[str]:
    sentences = [FROM_SCORES] if finding.estimated else []
    if finding.estimator:
        sentences.append("the groups are estimated from probabilities, and were not recorded")
    return sentences
