"""Dates and numbers as spreadsheets write them.

One value can be ambiguous (03/04/2026, 1,234) where its column is not, so a column is shown all
its values first and then asked to settle.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from fairgauge.base.errors import InputError, quote
from fairgauge.read.columns import STANDARD_NUMBER
from fairgauge.read.values import is_nothing

Rewrite = Callable[[str], object]
"""Gives a value in the standard spelling, or as it was if it is no date or number."""

_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_STANDARD_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?|\d+(\.\d+)?", re.ASCII)
_STANDARD_NUMBER = re.compile(STANDARD_NUMBER, re.ASCII)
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


class Dates:
    def __init__(self, date_format: str | None) -> None:
        self._format = date_format
        self._examples: dict[str, str] = {}
        if date_format is not None and "%" not in date_format:
            raise InputError("--date-format takes a pattern such as %d/%m/%Y or %m/%d/%Y")
        self.standard = _STANDARD_TIME.pattern
        """The form of the texts that need not be seen."""
        self.needs_rewriting = date_format is not None

    def see(self, text: str, where: Callable[[], str]) -> None:
        self.needs_rewriting |= not is_nothing(text)
        if match := _DAY_AND_MONTH.match(text):
            first, second = int(match[1]), int(match[3])
            if first != second and min(first, second) <= 12:
                kind = "day" if first > 12 else "month" if second > 12 else match[2]
                if kind not in self._examples:
                    self._examples[kind] = f"{quote(text)} ({where()})"

    def settle(self) -> Rewrite:
        seen = self._examples
        ask = "give the format with --date-format, such as %d/%m/%Y or %m/%d/%Y"
        if self._format is not None:
            day_first = self._format.find("%d") < self._format.find("%m")
        elif "day" in seen and "month" in seen:
            raise InputError(
                f"{seen['day']} starts with the day but {seen['month']} does not; {ask}"
            )
        elif not seen.keys() & {"day", "month"} and (example := seen.get("/", seen.get("-"))):
            raise InputError(f"{example} could start with the day or with the month; {ask}")
        else:
            day_first = "month" not in seen  # Dates with dots always start with the day.
        return lru_cache(4096)(lambda text: self._rewrite(text, day_first))

    def _rewrite(self, text: str, day_first: bool) -> object:
        if self._format is not None:
            try:
                return datetime.strptime(text.strip(), self._format).isoformat()  # noqa: DTZ007
            except (ValueError, re.error):
                pass
        if _STANDARD_TIME.fullmatch(text) or len(text) > 64:
            return text
        numeric = _DAY_AND_MONTH.match(text)
        # dateutil swaps a day and month that do not fit, and fills in what is missing.
        if numeric and int(numeric[3 if day_first else 1]) > 12:
            return text
        try:
            one, other = (
                parser.parse(
                    text, default=blank, dayfirst=bool(numeric) and day_first, tzinfos=_zone
                )
                for blank in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
            )
            return one.isoformat() if one == other else text
        except (ValueError, OverflowError):
            return text


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a zone's abbreviation has several meanings")
    return offset or 0


class Numbers:
    def __init__(self, decimal: str | None, delimiter: str | None) -> None:
        self._decimal, self._delimiter = decimal, delimiter
        self._sure: set[str] = set()
        self._doubtful: dict[str, str] = {}
        self.needs_rewriting = decimal == ","

    @property
    def standard(self) -> str:
        """The form of the texts that need not be seen. At first a point may group thousands."""
        return STANDARD_NUMBER if "." in self._sure else r"\d+"

    def see(self, text: str, where: Callable[[], str]) -> None:
        self.needs_rewriting |= not (_STANDARD_NUMBER.fullmatch(text) or is_nothing(text))
        if "," in text or ("." in text and "." not in self._sure):
            marks = _possible_marks(_bare(text).removesuffix("%"))
            if len(marks) == 1:
                self._sure.update(marks)
            elif marks and (mark := "," if "," in text else ".") not in self._doubtful:
                self._doubtful[mark] = f"{quote(text)} ({where()})"

    def settle(self) -> Rewrite:
        mark = self._decimal
        if mark is None and len(self._sure) == 1:
            mark = next(iter(self._sure))
        if mark is None:
            # 1.234 is an ordinary number, except in the files of people who write 0,5.
            doubted = ",." if self._delimiter == ";" or self._sure else ","
            for example in filter(None, map(self._doubtful.get, doubted)):
                raise InputError(
                    f"{example} could hold a decimal mark or a thousands separator; "
                    "say which mark is decimal with --decimal . or --decimal ,"
                )
        return lambda text: _rewrite_number(text, mark or ".")


def _bare(text: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")


def _possible_marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [m for m in ".," if _PLAIN[m].fullmatch(text) or _GROUPED[_OTHER[m]].fullmatch(text)]


def _rewrite_number(text: str, usual: str) -> object:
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
