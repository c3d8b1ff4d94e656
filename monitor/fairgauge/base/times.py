"""Instants and durations. Inside fairgauge both are seconds, instants since the UTC epoch."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from fairgauge.base.errors import InputError, quote

Period = tuple[int, int]
"""A half-open stretch of time."""

HOUR = 3600
DAY = 86_400
YEAR = 365 * DAY
_MOST_IN_HOURS = 3 * DAY
"""A reader cannot tell how long more hours than this are."""
# Earlier numbers are years, spreadsheet day numbers or an unset field, not times in 1970-73.
_FIRST_EPOCH_SECOND = 1e8
_FIRST_EPOCH_MILLISECOND = 1e11
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
ALL_TIME: Period = (int(_EARLIEST), int(_LATEST))

_UNITS = {"y": YEAR, "w": 7 * DAY, "d": DAY, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?(ms|[ywdhms]) ?")
_NUMBER = re.compile(r"\d+(\.\d+)?")
# 20260301, 202603010930 and 20260301093000. As epoch times these would be in 1970, 1976 and 2612.
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?(\.0+)?", re.ASCII)


def parse_time(value: object) -> float:
    """Read RFC 3339, a date, 202603010930, or epoch seconds or milliseconds. No zone means UTC."""
    seconds = _seconds(value)
    if seconds is not None and _EARLIEST <= seconds < _LATEST:
        return seconds
    if re.fullmatch(r"\d{5}(\.\d+)?", str(value)):
        raise InputError(
            f"{quote(value)} is not a time; if it is a spreadsheet's day number, format the "
            "column as dates and save it again"
        )
    raise InputError(
        f"{quote(value)} is not a time: write it like 2026-03-01T09:30:00Z or 2026-03-01, "
        "or as epoch seconds or milliseconds"
    )


def is_compact_time(text: str) -> bool:
    """Whether `parse_time` reads these digits as a year, a month and so on."""
    return bool(_COMPACT.fullmatch(text)) and _seconds(text) is not None


def _seconds(value: object) -> float | None:
    if isinstance(value, str | int | float) and (compact := _COMPACT.fullmatch(str(value).strip())):
        value = f"{compact[1]}T{compact[2] or '0000'}"
    if isinstance(value, str):
        text = value.strip()
        if _NUMBER.fullmatch(text):
            return _seconds(float(text))
        try:
            value = datetime.fromisoformat(text.upper())
        except ValueError:
            return None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, int | float) and _FIRST_EPOCH_SECOND <= value < _LATEST * 1000:
        return value / 1000 if value >= _FIRST_EPOCH_MILLISECOND else float(value)
    return None


def stamp_seconds(stamp: int) -> float | None:
    """Read an epoch time in seconds, milliseconds, microseconds or nanoseconds.

    From 1973 to the year 5000 their ranges do not overlap. A smaller number is no time.
    """
    if stamp < _FIRST_EPOCH_SECOND:
        return None
    per_second = 1
    while stamp >= _FIRST_EPOCH_MILLISECOND * per_second:
        per_second *= 1000
    return stamp / per_second


def to_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def format_time(seconds: float) -> str:
    """RFC 3339 in UTC, to the second."""
    return to_datetime(seconds).isoformat(timespec="seconds").replace("+00:00", "Z")


def format_optional_time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds)


def round_outward(start: float, end: float, bucket: int) -> Period:
    """The whole buckets that a half-open period touches."""
    if start >= end:
        raise InputError(f"from ({format_time(start)}) must be before to ({format_time(end)})")
    return int(start // bucket) * bucket, -int(-end // bucket) * bucket


def merged_periods(periods: Iterable[Period]) -> list[Period]:
    """The same time as some periods cover, without overlaps and in order."""
    merged: list[Period] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def parse_duration(value: object) -> float:
    """Read a duration such as 15s, 7d or 1h30m."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    if not text or _DURATION_PART.sub("", text):
        raise InputError(
            f"{quote(value)} is not a duration: write a number and a unit (s, m, h, d, w, y), "
            "such as 15s or 7d"
        )
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(text))
    if seconds > 200 * YEAR:
        raise InputError(f"{quote(value)} is longer than the limit of 200 years")
    return seconds


def _largest_unit(seconds: float) -> tuple[str, str]:
    for unit, size in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds and seconds % size == 0:
            return str(int(seconds // size)), unit
    return f"{seconds:.12g}", "second"


def format_duration(seconds: float) -> str:
    """The form that `parse_duration` reads: 7d."""
    number, unit = _largest_unit(seconds)
    return number + unit[0]


def format_duration_or_never(seconds: float) -> str:
    """A duration as `format_duration` writes it, or `never` for infinity."""
    return "never" if math.isinf(seconds) else format_duration(seconds)


def duration_in_words(seconds: float) -> str:
    """The form for a sentence: 7 days, or 45 days and 15 hours."""
    parts = _readable_parts(seconds)
    return " and ".join(f"{number} {unit}{'' if number == '1' else 's'}" for number, unit in parts)


def duration_in_brief(seconds: float) -> str:
    """The form for a table or a chart: 7d, or 45d15h."""
    return "".join(number + unit[0] for number, unit in _readable_parts(seconds))


def _readable_parts(seconds: float) -> list[tuple[str, str]]:
    rest = seconds % DAY
    if seconds > _MOST_IN_HOURS and rest:
        return [_largest_unit(seconds - rest), _largest_unit(rest)]
    return [_largest_unit(seconds)]
