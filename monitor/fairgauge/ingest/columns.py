"""Reads one field of many records at once, which spares Python most of its work for each record.

`values.py` says what a value means. A shortcut here only skips that for a column in which every
value is already plain, and must give the same result.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple, TypeVar

from fairgauge.ingest.values import read_id, read_score, read_time
from fairgauge.schema.errors import InputError
from fairgauge.schema.limits import MAX_VALUE_LENGTH
from fairgauge.schema.times import ALL_TIME

T = TypeVar("T")
OnFault = Callable[[int, InputError], object]
_EPOCH = datetime.fromtimestamp(0, UTC)


class Lost(NamedTuple):
    """Becomes a `Loss`, once a time has been found for it."""

    place: int
    model: str | None
    part: str = "decision"
    id: str | None = None
    time: float | None = None


class Faults:
    """What is wrong with some records, by their places."""

    def __init__(self) -> None:
        self.fatal: dict[int, str] = {}
        self.dropped: defaultdict[int, list[str]] = defaultdict(list)
        self.dropped_parts: list[tuple[int, str]] = []
        self.lost: list[Lost] = []

    def refuse(self, place: int, reason: InputError | str) -> None:
        """Nothing of the record is kept. The first reason stands."""
        self.fatal.setdefault(place, str(reason))

    def drop(self, place: int, reason: InputError | str, part: str | None = None) -> None:
        """One part is lost, and the rest is kept. A part that rules read is named as in `Loss`."""
        self.dropped[place].append(str(reason))
        if part is not None:
            self.dropped_parts.append((place, part))


class Columns:
    def __init__(self, records: Sequence[dict[Any, Any]]) -> None:
        self._records, self._keys = records, set[Any]().union(*records)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> list[Any]:
        """None where a record lacks the key."""
        if key not in self._keys:
            return [None] * len(self._records)
        return [*map(dict.get, self._records, repeat(key))]


def is_empty(values: list[Any]) -> bool:
    return values[0] is None and values.count(None) == len(values)


def each(read: Callable[[Any], T], values: list[Any], on_fault: OnFault) -> list[T | None]:
    """Null stays null, and so does a value that cannot be read."""
    if is_empty(values):
        return values
    with suppress(InputError):
        return [None if value is None else read(value) for value in values]
    found: list[T | None] = []
    for place, value in enumerate(values):
        try:
            found.append(None if value is None else read(value))
        except InputError as error:
            found.append(None)
            on_fault(place, error)
    return found


def ids(values: list[Any], on_fault: OnFault, key: str = "id") -> list[str | None]:
    with suppress(TypeError):  # They are not all texts.
        whole = "".join(values)
        if "\0" not in whole and "NaN" not in whole and max(map(len, values)) <= MAX_VALUE_LENGTH:
            return [*map(str.strip, values)]
    return each(partial(read_id, key=key), values, on_fault)


def scores(values: list[Any], on_fault: OnFault) -> list[float | None]:
    if {*map(type, values)} <= {float, NoneType} and math.isfinite(sum(filter(None, values))):
        return values
    return each(read_score, values, on_fault)


def times(key: str, values: list[Any], latest: float, on_fault: OnFault) -> list[float | None]:
    if is_empty(values):
        return values
    with suppress(TypeError, ValueError):  # They are not all RFC 3339 with a zone.
        parse = datetime.fromisoformat
        found = [None if v is None else (parse(v) - _EPOCH).total_seconds() for v in values]
        known = [seconds for seconds in found if seconds is not None]
        if ALL_TIME[0] <= min(known) and max(known) <= latest:
            return found
    return each(partial(read_time, key, latest=latest), values, on_fault)
