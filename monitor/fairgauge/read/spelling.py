"""Dates and numbers as spreadsheets write them.

One value can be ambiguous (03/04/2026, 1,234) where its column is not, so a column is shown all
its values first and then asked to settle.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from dateutil import parser

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import spell
from fairgauge.base.times import is_compact_time
from fairgauge.read.columns import STANDARD_NUMBER
from fairgauge.read.missing import as_number
from fairgauge.read.values import is_nothing

Rewrite = Callable[[str | float], object]
"""Gives a value in the standard spelling, or as it was if it is no date or number."""

_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_STANDARD_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?|\d+(\.\d+)?", re.ASCII)
_STANDARD_NUMBER = re.compile(STANDARD_NUMBER, re.ASCII)
_STANDARD_AND_SURE = r"-?(\d+(\.(\d\d?|\d{4,}))?|(0|\d{4,})\.\d+|\d+(\.\d+)?[eE][-+]?\d+)"
"""The standard numbers whose point cannot be one that groups thousands."""
_DECORATION = re.compile(r"[\s'\u2019$€£]")
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
_PLAIN = {
    ",": re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?"),
    ".": re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?"),
}
_OTHER = {",": ".", ".": ","}
_CURRENCY = re.compile("[$€£]")
_DIGIT_FORMATS = {
    10: ("%Y%m%d%H", "%y%m%d%H%M"),
    12: ("%d%m%Y%H%M", "%m%d%Y%H%M", "%y%m%d%H%M%S"),
    14: ("%d%m%Y%H%M%S", "%m%d%Y%H%M%S"),
}
"""By their length: ways to write a time in digits alone that could be taken for epoch times."""
_PADDED = ("%d", "%m")
"""A time that starts with one of these loses its first 0 when it is kept as a number."""
_LIKELY_EPOCH_SECONDS = range(10**9, 2 * 10**9)
_LIKELY_YEARS = range(1990, 2070)
_DIGIT_TIMES_TRIED = 100


class _Example(NamedTuple):
    """A number that a message may quote, and its absolute size."""

    size: float
    text: str
    """The value and where it is."""


_NO_EXAMPLE = _Example(0.0, "")


class DateSpelling:
    """Learns how a file writes its dates: `see` its values, then `settle`. Parts can be added."""

    def __init__(self, date_format: str | None) -> None:
        self._format = date_format
        self._examples: dict[str, str] = {}
        """A date that starts with the `day`, one with the `month`, and a doubtful one by mark."""
        if date_format is not None and "%" not in date_format:
            raise InputError("--date-format takes a pattern such as %d/%m/%Y or %m/%d/%Y")
        self.standard = _STANDARD_TIME.pattern
        """The form of the texts that need not be seen."""
        self.needs_rewriting = date_format is not None
        self._digit_times: dict[str, str] = {}

    def see_numbers(self, numbers: Floats, where: Callable[[int], str]) -> None:
        """See the values that are plain numbers at once. The column's other rows are NaN."""
        if len(self._digit_times) < _DIGIT_TIMES_TRIED:
            rows = np.flatnonzero((numbers > 0) & np.isfinite(numbers))
            for row in rows[:_DIGIT_TIMES_TRIED].tolist():
                self._digit_times.setdefault(f"{numbers[row]:.0f}", where(row))

    def see(self, text: str, where: Callable[[], str]) -> None:
        self.needs_rewriting |= not is_nothing(text)
        if text.isascii() and text.isdecimal() and len(self._digit_times) < _DIGIT_TIMES_TRIED:
            self._digit_times.setdefault(text[:20], where())
        if (order := date_order(text)) and order not in self._examples:
            self._examples[order] = f"{quote(text)} ({where()})"

    def add(self, other: "DateSpelling") -> None:
        self.needs_rewriting |= other.needs_rewriting
        self._examples = other._examples | self._examples
        if len(self._digit_times) < _DIGIT_TIMES_TRIED:
            for text, where in other._digit_times.items():
                self._digit_times.setdefault(text, where)

    def settle(self) -> Rewrite:
        """The function that rewrites the dates. Raises if their order is ambiguous."""
        examples = self._examples
        ask = "give the format with --date-format, such as %d/%m/%Y or %m/%d/%Y"
        if self._format is not None:
            day_first = self._format.find("%d") < self._format.find("%m")
        elif formats := digit_formats(self._digit_times):
            text = next(iter(formats.values()))
            where = self._digit_times[text]
            raise InputError(
                f"{quote(text)} ({where}) looks like a date in digits, and not like an epoch time; "
                f"give the format with --date-format, such as {' or '.join(formats)}"
            )
        elif "day" in examples and "month" in examples:
            raise InputError(
                f"{examples['day']} starts with the day but {examples['month']} does not; {ask}"
            )
        elif not examples.keys() & {"day", "month"} and (
            example := examples.get("/", examples.get("-"))
        ):
            raise InputError(f"{example} could start with the day or with the month; {ask}")
        else:
            day_first = "month" not in examples  # Dates with dots always start with the day.
        return partial(_rewrite_date, self._format, day_first)


def date_order(text: str) -> str | None:
    """Whether a date starts with the `day` or the `month`. Where either fits, it is their mark.

    It is None if the order makes no difference.
    """
    if match := _DAY_AND_MONTH.match(text):
        first, second = int(match[1]), int(match[3])
        if first != second and min(first, second) <= 12:
            return "day" if first > 12 else "month" if second > 12 else match[2]
    return None


@lru_cache(4096)
def _rewrite_date(date_format: str | None, day_first: bool, value: str | float) -> object:
    if date_format is not None:
        written = spell(value)
        if written.isdecimal() and len(written) % 2 and date_format.startswith(_PADDED):
            written = f"0{written}"
        if time := _in_format(written, date_format):
            return time.isoformat()
    if not isinstance(text := value, str):
        return value
    if _STANDARD_TIME.fullmatch(text) or len(text) > 64:
        return text
    numeric = _DAY_AND_MONTH.match(text)
    # dateutil swaps a day and month that do not fit, and fills in what is missing.
    if numeric and int(numeric[3 if day_first else 1]) > 12:
        return text
    try:
        one, other = (
            parser.parse(text, default=blank, dayfirst=bool(numeric) and day_first, tzinfos=_zone)
            for blank in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
        )
        return one.isoformat() if one == other else text
    except (ValueError, OverflowError):
        return text


def _in_format(text: str, date_format: str) -> datetime | None:
    try:
        return datetime.strptime(text, date_format)  # noqa: DTZ007
    except (ValueError, re.error):
        return None


def digit_formats(texts: Collection[str]) -> dict[str, str]:
    """The formats that fit most of these times, which `parse_time` would put in unlikely years.

    Each comes with an example.
    """
    doubtful = [t for t in texts if int(t) not in _LIKELY_EPOCH_SECONDS and not is_compact_time(t)]
    fitting: defaultdict[str, list[str]] = defaultdict(list)
    for text in doubtful:
        width = len(text) + len(text) % 2  # As a number, a time has lost the 0 of a day such as 01.
        for date_format in _DIGIT_FORMATS.get(width, ()):
            time = _in_format(text.zfill(width), date_format)
            if time is not None and time.year in _LIKELY_YEARS:
                fitting[date_format].append(text)
    return {
        form: examples[0] for form, examples in fitting.items() if 2 * len(examples) > len(texts)
    }


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a zone's abbreviation has several meanings")
    return offset or 0


class NumberSpelling:
    """Learns how a column writes its numbers: `see` them, then `settle`. Parts can be added."""

    def __init__(self, decimal: str | None, delimiter: str | None) -> None:
        self._decimal, self._delimiter = decimal, delimiter
        self._sure: set[str] = set()
        """The marks that some value has shown to be decimal."""
        self._doubtful: dict[str, str] = {}
        """For each mark: an example in which it could be either kind."""
        self._doubtful_money: str | None = None
        self._currencies: dict[str, str] = {}
        self._largest_plain = self._largest_percentage = _NO_EXAMPLE
        self._largest_whole = self._largest_doubtful = 0.0
        self.needs_rewriting = decimal == ","

    @property
    def standard(self) -> str:
        """The form of the texts that need not be seen, since they could show nothing new."""
        if "." not in self._sure:
            return r"\d+"
        # A later 0,5 would put 2.000 in doubt again, so one such number must have been seen.
        return STANDARD_NUMBER if "." in self._doubtful else _STANDARD_AND_SURE

    def see_numbers(self, numbers: Floats, where: Callable[[int], str]) -> None:
        """See the values that are plain numbers at once. The column's other rows are NaN."""
        sizes = np.nan_to_num(np.abs(numbers), posinf=0)
        if len(sizes) and sizes.max() > self._largest_whole:
            row = int(sizes.argmax())
            self._largest_whole = sizes.item(row)
            example = _Example(sizes.item(row), f"'{numbers[row]:.15g}' ({where(row)})")
            self._largest_plain = max(self._largest_plain, example)

    def see(self, text: str, where: Callable[[], str]) -> None:
        self.needs_rewriting |= not (_STANDARD_NUMBER.fullmatch(text) or is_nothing(text))
        bare = _bare(text)
        digits = bare.removesuffix("%")
        marks = _possible_marks(digits)
        if not (marks or digits.lstrip("+-").isdecimal()):
            return

        def example() -> str:
            return f"{quote(text)} ({where()})"

        currency = _CURRENCY.search(text)
        if currency and currency[0] not in self._currencies:
            self._currencies[currency[0]] = example()
        # In doubt the mark is taken for a decimal one, which gives the smaller size.
        size = abs(as_number(_rewrite_number(text, "," if "," in digits else ".")) or 0.0)
        if bare.endswith("%"):
            if size > self._largest_percentage.size:
                self._largest_percentage = _Example(size, example())
        elif size > self._largest_plain.size:
            self._largest_plain = _Example(size, example())
        if not marks:
            self._largest_whole = max(self._largest_whole, size)
        if len(marks) == 1:
            self._sure.update(marks)
        elif marks:
            mark = "," if "," in digits else "."
            if mark not in self._doubtful:
                self._doubtful[mark] = example()
            if mark == ".":
                self._largest_doubtful = max(self._largest_doubtful, size)
            if mark == "." and currency and self._doubtful_money is None:
                self._doubtful_money = example()

    def add(self, other: "NumberSpelling") -> None:
        self.needs_rewriting |= other.needs_rewriting
        self._sure |= other._sure
        self._doubtful = other._doubtful | self._doubtful
        self._doubtful_money = self._doubtful_money or other._doubtful_money
        self._currencies = other._currencies | self._currencies
        self._largest_plain = max(self._largest_plain, other._largest_plain)
        self._largest_percentage = max(self._largest_percentage, other._largest_percentage)
        self._largest_whole = max(self._largest_whole, other._largest_whole)
        self._largest_doubtful = max(self._largest_doubtful, other._largest_doubtful)

    def settle(self) -> Rewrite:
        """The function that rewrites the numbers. Raises if a mark or the unit is ambiguous."""
        self._refuse_two_units()
        mark = self._decimal
        if mark is None and (example := self._ambiguous_example()):
            raise InputError(
                f"{example} could hold a decimal mark or a thousands separator; "
                "say which mark is decimal with --decimal . or --decimal ,"
            )
        if mark is None:
            mark = "," if self._sure == {","} else "."
        return lambda value: _rewrite_number(value, mark) if isinstance(value, str) else value

    def _ambiguous_example(self) -> str | None:
        if self._sure == {","}:
            return None
        if self._sure == {"."}:
            return self._doubtful_money  # Money seldom has three decimals.
        if "," in self._doubtful:
            return self._doubtful[","]
        # 1.234 is an ordinary number, except as money, in the files of people who write 0,5,
        # and beside whole numbers such as 800, which would be far larger or just smaller.
        whole = self._largest_whole
        beside_wholes = whole >= 100 or whole >= max(10, 2 * self._largest_doubtful)
        if self._delimiter == ";" or self._sure or self._currencies or beside_wholes:
            return self._doubtful.get(".")
        return None

    def _refuse_two_units(self) -> None:
        if len(self._currencies) > 1:
            one, other, *_ = self._currencies.values()
            raise InputError(f"{one} and {other} are in two currencies; convert them to one")
        plain, percentage = self._largest_plain, self._largest_percentage
        if percentage.text and plain.size > max(1, 3 * percentage.size):
            raise InputError(
                f"{percentage.text} is read as {percentage.size:.15g}, but {plain.text} has no % "
                "sign; write the sign in every row of the column, or in none"
            )


def _bare(text: str) -> str:
    """A number's text without spaces, apostrophes or currency signs."""
    return _DECORATION.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")


def decimal_marks(text: str) -> list[str]:
    """The decimal marks under which a text is a number, with any sign of money or per cent."""
    return _possible_marks(_bare(text).removesuffix("%"))


def _possible_marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [m for m in ".," if _PLAIN[m].fullmatch(text) or _GROUPED[_OTHER[m]].fullmatch(text)]


def _rewrite_number(text: str, usual: str) -> object:
    """A number in the standard spelling. `usual` is the decimal mark where both would fit."""
    if text.isascii() and (text.isdecimal() or (usual == "." and _PLAIN["."].fullmatch(text))):
        return text
    bare = _bare(text)
    number = bare.removesuffix("%")
    marks = _possible_marks(number)
    if marks:
        mark = usual if usual in marks else marks[0]
        number = number.replace(_OTHER[mark], "").replace(mark, ".")
    elif not number.lstrip("+-").isdecimal():
        return text if bare else ""
    return f"{number}e-2" if bare.endswith("%") else number
