"""How attribute values are named and matched."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

UNKNOWN = "(unknown)"
OVERFLOW = "(overflow)"
MODEL_VERSION = "model_version"
"""Counts are kept by model version too, so rules can use it like an attribute."""

NOTHING = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
"""How files and data frames spell a missing number, label or time."""

Cell = tuple[tuple[str, str], ...]
"""The known (attribute, value) pairs of a decision, sorted by attribute."""

_NOT_KNOWN = frozenset({UNKNOWN, OVERFLOW})
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


def fold(text: str) -> str:
    """The form in which values match: without regard to case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def spell(value: object) -> str:
    """A scalar as text. 1, 1.0 and "1.0" are one value: a gap makes pandas write floats."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = unicodedata.normalize("NFC", str(value)).strip()
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def is_known(values: Iterable[str]) -> bool:
    """Whether none of a group's values is (unknown) or (overflow)."""
    return _NOT_KNOWN.isdisjoint(values)


def matches(group: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """Whether the group has every wanted value."""
    return all(name in group and fold(group[name]) == fold(wanted[name]) for name in wanted)


def join_values(values: Iterable[str]) -> str:
    """Values as one label. Commas are escaped, so that different groups never share one."""
    return ",".join(value.replace("\\", "\\\\").replace(",", "\\,") for value in values)


def join_pairs(pairs: Mapping[str, str]) -> str:
    return join_values(f"{name}={value}" for name, value in pairs.items())
