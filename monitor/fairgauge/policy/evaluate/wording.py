"""Numbers, times, groups and limits as people read them. `sentences.py` puts them together."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from fairgauge.base.groups import UNKNOWN
from fairgauge.base.times import DAY, format_time
from fairgauge.policy.spec.rules import LIMITS

NOT_ASSURED = "within the limit, too few people to be sure"


def format_limit(limit: Fraction | float) -> str:
    """A limit with two decimals, or with as many as were written."""
    places = 2 if abs(float(limit)) < 100 else 0
    return np.format_float_positional(float(limit), min_digits=places).removesuffix(".")


def places_for(*numbers: float | None) -> int:
    """The decimals that show two digits of the smallest of some numbers."""
    sizes = [abs(number) for number in numbers if number]
    return int(np.clip(1 - np.floor(np.log10(min(sizes, default=1))), 0, 9))


def capitalized(text: str) -> str:
    """Text with a capital first letter. Unlike `str.capitalize`, it leaves the others alone."""
    return text[:1].upper() + text[1:]


def in_a_list(names: Sequence[str]) -> str:
    """Names as in "score, dti and ltv"."""
    return " and ".join([", ".join(names[:-1]), names[-1]] if names[1:] else names)


def limits_in_words(limits: Mapping[str, Fraction | float]) -> str:
    bounds = [f"{LIMITS[key].bound} {format_limit(limit)}" for key, limit in limits.items()]
    return ", ".join(bounds) or "no limit"


def format_figure(figure: float, limits: Mapping[str, Fraction | float], places: int = 2) -> str:
    """A figure, rounded, but never so far that it reads as 0 or as a limit that it is not on."""
    marks = [0.0, *(abs(float(limit)) for limit in limits.values())]
    if min_ratio := limits.get("min_ratio"):
        marks.append(float(1 / Fraction(str(min_ratio))))
    while places < 9 and any(
        abs(figure) != mark and round(abs(figure), places) == round(mark, places) for mark in marks
    ):
        places += 1
    return f"{figure:,.{places}f}"


def format_moment(seconds: float) -> str:
    """A time for people: only the date at midnight, and no seconds if they are 0."""
    text = format_time(seconds)
    return text[:10] if seconds % DAY == 0 else f"{text[:10]} {text[11:-1].removesuffix(':00')} UTC"


def name_group(group: Mapping[str, str]) -> str:
    """A group as in "race Black, sex F"."""
    return ", ".join(f"{name} {value}" for name, value in group.items())


def name_version(version: str) -> str:
    """A version of a model, as in "version v2"."""
    return "the unnamed version" if version == UNKNOWN else f"version {version}"


def group_label(group: Mapping[str, str]) -> str:
    """A group as in "Black / F"."""
    return " / ".join(group.values())


def group_in_words(group: Mapping[str, str]) -> str:
    """A group as in "the Black / F group (race / sex)"."""
    return f"the {group_label(group)} group ({' / '.join(group)})" if group else "everyone"


def tie_in_words(groups: Sequence[Mapping[str, str]]) -> str:
    """A sentence about equally large groups, of which the first is the reference."""
    first, second, *more = map(group_label, groups)
    names = f"{first}, {second} and {len(more):,} more" if more else f"{first} and {second}"
    by = " / ".join(groups[0])
    return f"The groups {names} ({by}) are tied as the largest; {first} is the reference"
