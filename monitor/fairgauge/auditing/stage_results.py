"""What the cells of a funnel's columns say of each person, and how far that person got."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import fold, spell
from fairgauge.read.columns import distinct, is_given
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import codes_column
from fairgauge.read.values import is_nothing

NO_WORD, A_DATE, A_CODE = "", "(a date)", "(a code of --missing)"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|(19|20)\d\d[01]\d[0-3]\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([t ].*)?"
)
# What databases write where a date must be given and there is none.
_NO_DATE = re.compile(r"nat|(0000|0001|1753|1899|1900|1970|9999)-.*|.*/(0001|1900|1970|9999)\b.*")


class Result(IntEnum):
    """What one cell says."""

    PASSED = 0
    FAILED = 1
    BLANK = 2
    CODED = 3
    """One of the codes of `--missing`."""
    UNREADABLE = 4


def word_of(value: object) -> str:
    """A cell's folded text. All dates are one word."""
    if is_nothing(value):
        return NO_WORD
    word = fold(spell(value))
    if _NO_DATE.fullmatch(word):
        return NO_WORD
    return A_DATE if isinstance(value, date) or _DATE.fullmatch(word) else word


def words_in(raw: RawBatch, column: str) -> tuple[list[str], Ints]:
    """A column's distinct words, and each row's index among them."""
    values, codes = distinct(raw[column])
    indexes = {A_CODE: 0}
    of_values = np.array([indexes.setdefault(word_of(v), len(indexes)) for v in values], np.int64)
    return [*indexes], np.where(is_given(raw[codes_column(column)]), 0, of_values[codes])


@dataclass(frozen=True)
class Stage:
    """One column of a funnel, and how it is read."""

    column: str
    passes: Mapping[str, bool]
    """Whether each word that has a meaning is a pass."""
    blank_fails: bool = False
    """Set where the column marks only those who passed."""
    failure_proves_arrival: bool = False
    """Set where those who never got here are not written as failing."""

    def results(self, words: Sequence[str]) -> Ints:
        known = {word: Result.PASSED if ok else Result.FAILED for word, ok in self.passes.items()}
        known |= {NO_WORD: Result.BLANK, A_CODE: Result.CODED}
        return np.array([known.get(word, Result.UNREADABLE) for word in words], np.int64)


class Journeys(NamedTuple):
    """How far some people got. Arrays are by person, or by person and stage."""

    passed: Ints
    """How many stages each got through, which is also the index of the one that stopped them."""
    ending: Ints
    """The `Result` at that stage, or `PASSED` after the last."""
    went_on: Bools
    """Where a stage has no pass, though a later one shows that the person got through it."""


def follow(results: Ints, stages: Sequence[Stage]) -> Journeys:
    """Follow people through the stages, given the `Result` of each at each."""
    people, count = np.arange(len(results)), len(stages)
    is_pass, is_failure = results == Result.PASSED, results == Result.FAILED
    passed = (is_pass * np.arange(1, count + 1)).max(axis=1, initial=0)
    # Someone who skipped a stage may fail the next, and then has no later pass to show for it.
    still_in = np.ones(len(results), bool)
    for index, stage in enumerate(stages):
        is_ahead = index >= passed
        if stage.failure_proves_arrival:
            passed = np.where(still_in & is_ahead & is_failure[:, index], index, passed)
        still_in &= ~is_ahead | (results[:, index] == Result.BLANK)

    stopped_at = np.minimum(passed, count - 1)
    ending = results[people, stopped_at]
    blank_fails = np.array([stage.blank_fails for stage in stages])[stopped_at]
    ending = np.where((ending == Result.BLANK) & blank_fails, Result.FAILED, ending)
    return Journeys(passed, ending, ~is_pass & (np.arange(count) < passed[:, None]))
