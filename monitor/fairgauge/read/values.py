"""What single values mean: ids, times, decisions, labels, scores and groups."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import MODEL_VERSION, NOTHING, UNKNOWN, fold, spell
from fairgauge.base.limits import MAX_MODEL_VERSIONS, MAX_VALUE_LENGTH
from fairgauge.base.times import format_time, parse_time
from fairgauge.config.model import Attribute, BinaryCoding
from fairgauge.counts.decisions import FIRST_CLASS
from fairgauge.read.binary import text_of_bytes
from fairgauge.read.faults import AheadError, OverLimitError

VERSION = Attribute(missing=tuple(NOTHING), max_values=MAX_MODEL_VERSIONS)
"""A model's version is read as an attribute is."""

_USUAL = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0}
_LETTERS = {"t": 1, "f": 0}
"""As PostgreSQL writes them. Beside a model's own values they could as well be grades."""
USUAL_WORDS = (*_USUAL, *_LETTERS)
_POSTGRESQL_NULL = "\\N"
_SEVERAL = (dict, list, tuple, bytes)
# What databases and forms write for "unknown". `NA` and `None` are not here, because they can be
# real answers: Namibia, or no religion.
_PLACEHOLDER = re.compile(
    r"[(<\[]?(null|#?n/a|missing|blank|unknown|unspecified|undisclosed)[)>\]]?|<na>|\(none\)|\\n"
    r"|(\w+ )?not[ _](available|provided|known|specified|stated|reported|recorded|disclosed)"
    r"( by .*)?"
)


def is_nothing(value: object) -> bool:
    """Whether a value is null, or one of the ways in which files and data frames spell it."""
    if isinstance(value, str):
        return value.strip().lower() in NOTHING or value == _POSTGRESQL_NULL
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(key: str, value: object) -> str:
    if isinstance(value, _SEVERAL):
        raise InputError(f"{key} must be a single value, not {quote(value)}")
    if len(text := str(value)) > MAX_VALUE_LENGTH:
        raise OverLimitError(f"{key} is longer than {MAX_VALUE_LENGTH} characters")
    if "\0" in text:
        raise InputError(f"{key} holds a NUL character")
    return text


def read_id(value: object, key: str = "id") -> str | None:
    if isinstance(value, bytes):
        value = text_of_bytes(value)
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise InputError(f"{key} {quote(value)} has lost digits as a float; send it as text")
        value = int(value)
    if value is None or value != value or value == "NaN":
        return None
    return _text(key, value).strip() or None


def read_number(key: str, value: Any) -> float:
    if isinstance(value, (str, int, float, Decimal)) and "_" not in _text(key, value):
        try:
            if math.isfinite(number := float(value)):
                return number
        except (ValueError, OverflowError):
            pass
    raise InputError(f"{key} {quote(value)} is not a finite number")


def read_score(value: Any) -> float | None:
    return None if isinstance(value, str) and not value.strip() else read_number("score", value)


def read_time(key: str, value: object) -> int | None:
    """A time in microseconds since the epoch, or None if there is none."""
    try:
        return None if is_nothing(value) else round(parse_time(value) * 1e6)
    except InputError as error:
        raise InputError(f"{key} {error} (for a file, --date-format reads other forms)") from None


def too_far_ahead(key: str, microseconds: int) -> InputError:
    return AheadError(f"{key} {format_time(microseconds / 1e6)} is more than 1 hour ahead")


def binary_reader(
    key: str, coding: BinaryCoding | None, fix: str = ""
) -> Callable[[object], int | None]:
    """Reads a decision or a label as 1, 0, or None for "not known"."""
    meanings, expected = _USUAL | _LETTERS, "1/0, true/false, t/f, yes/no or y/n"
    if coding is not None:
        listed = {fold(spell(v)): 1 for v in coding.positive}
        listed |= {fold(spell(v)): 0 for v in coding.negative}
        # Where the model says that 1 is negative, what 0 or "yes" would mean is anyone's guess.
        agrees = all(_USUAL.get(value, meaning) == meaning for value, meaning in listed.items())
        meanings = _USUAL | listed if agrees else listed
        expected = "one of " + ", ".join(map(quote, (*coding.positive, *coding.negative)))

    def read(value: object) -> int | None:
        _text(key, value)
        meaning = None if value is None else meanings.get(fold(spell(value)))
        if meaning is None and not is_nothing(value):
            raise InputError(f"{key} {quote(value)} is not {expected}{fix}")
        return meaning

    return read


def spell_group(attribute: str, value: object) -> str:
    """A group's value as `spell` gives it, except that the model versions 1 and 1.0 differ."""
    return str(value).strip() if attribute == MODEL_VERSION else spell(value)


def attribute_reader(name: str, spec: Attribute) -> Callable[[object], str | None]:
    """Reads a value as its group, or as None for (unknown)."""
    missing = {"", "nan", UNKNOWN, *(fold(spell(value)) for value in spec.missing_values)}
    aliases = {fold(spell(g)): spell(g) for g in (*spec.aliases.values(), *spec.probabilities)}
    aliases |= {fold(spell(alias)): spell(group) for alias, group in spec.aliases.items()}
    bin_names = spec.bin_names

    def read(value: object) -> str | None:
        _text(name, value)
        group = "" if value is None else spell_group(name, value)
        if (folded := fold(group)) in aliases:
            folded = fold(group := aliases[folded])
        elif _PLACEHOLDER.fullmatch(folded) and "unknown" in missing:
            return None
        if folded in missing:
            return None
        return bin_names[bisect_right(spec.bins, read_number(name, value))] if spec.bins else group

    return read


def class_reader(key: str, classes: Sequence[str]) -> Callable[[object], int | None]:
    """Reads a decision or a label as its class's code, or as None for "not known"."""
    codes = {fold(spell(name)): code for code, name in enumerate(classes, FIRST_CLASS)}

    def read(value: object) -> int | None:
        _text(key, value)
        code = codes.get(fold(spell(value)))
        if code is None and not is_nothing(value):
            expected = ", ".join(map(quote, classes))
            raise InputError(f"{key} {quote(value)} is not one of the classes {expected}")
        return code

    return read
