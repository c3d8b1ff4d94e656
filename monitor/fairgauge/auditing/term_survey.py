"""A pass over the columns of `--adjust-for`, which settles whether each holds numbers or text."""

from collections.abc import Callable, Sequence

import numpy as np

from fairgauge.auditing.selection import Rows
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.base.limits import MAX_REGRESSION_ROWS, MAX_TERM_CATEGORIES
from fairgauge.read.columns import read_each, standard_numbers, take
from fairgauge.read.missing import as_number
from fairgauge.read.raw import RawBatch
from fairgauge.read.values import is_nothing, read_id

_FEW_NUMBERS = 20
"""Beside text, up to so many numbers are categories too, as 36 to 49 are beside "50%-60%"."""
_LEAST_ROWS_A_CATEGORY = 2


def category_reader(name: str) -> Callable[[object], str | None]:
    """Reads a value as its category, or as None if it is blank."""

    def read(value: object) -> str | None:
        return None if is_nothing(value) or not read_id(value, name) else fold(spell(value))

    return read


class TermSurvey:
    """The different numbers and words in part of a table, up to a limit. Parts can be added."""

    def __init__(self, names: Sequence[str]) -> None:
        self.rows = 0
        self._numbers = {name: set[float]() for name in names}
        self._words = {name: set[str]() for name in names}

    def see(self, raw: RawBatch) -> None:
        self.rows += int(raw.sizes.sum())
        is_read = np.ones(len(raw), bool)
        is_read[list(raw.unread)] = False
        for name, seen in self._numbers.items():
            numbers, words = standard_numbers(raw[name]), self._words[name]
            if len(seen) <= _FEW_NUMBERS:
                seen.update(np.unique(numbers[is_read & np.isfinite(numbers)]).tolist())
            if len(words) > MAX_TERM_CATEGORIES:
                continue
            rest = take(raw[name], np.flatnonzero(is_read & np.isnan(numbers)))
            texts, codes, _ = read_each(rest, category_reader(name))
            for text in filter(None, (texts[code] for code in np.unique(codes).tolist())):
                if (number := as_number(text)) is None:
                    words.add(text)
                elif len(seen) <= _FEW_NUMBERS:
                    seen.add(number)

    def add(self, other: "TermSurvey") -> None:
        self.rows += other.rows
        for name in self._numbers:
            self._numbers[name] |= other._numbers[name]
            self._words[name] |= other._words[name]

    def categories(self, name: str) -> int:
        """How many a column has, or 0 if it holds numbers. Refuses as many as an id would have."""
        numbers, words = self._numbers[name], self._words[name]
        most = min(MAX_TERM_CATEGORIES, max(self.rows // _LEAST_ROWS_A_CATEGORY, _FEW_NUMBERS))
        if len(words) > most:
            raise InputError(
                f"--adjust-for {name}: it holds more than {most:,} different texts, such as "
                f"{quote(min(words))}, as an id or a date would. Each would be a category; leave "
                "it out, or group them in the file"
            )
        if not words or len(numbers) > _FEW_NUMBERS:
            return 0
        return len(words) + len(numbers)


def survey_terms(names: Sequence[str], rows: Rows) -> TermSurvey:
    survey = TermSurvey(names)
    for raw in rows:
        survey.see(raw)
        if survey.rows > MAX_REGRESSION_ROWS:
            break
    return survey
