"""A file's rows as fingerprints, and how they compare with those of a file that was loaded before.

Rows without ids can be told apart only by what they hold, and different people may hold the same.
So shared rows count as the same people only where chance cannot explain them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints

UNMATCHED = -1
ENOUGH_ROWS = 20
"""Fewer rows may agree by chance, as when each holds only a day, a group and a decision."""
_ENOUGH_KINDS = 3
_STRAYS = 0.02
"""The share of a file's rows at each end that may lie in its neighbours' periods."""


class Span(NamedTuple):
    """The period of a file's decisions, in seconds. Both ends are included."""

    first: float
    last: float
    core_first: float
    """The same period without the strays."""
    core_last: float

    @classmethod
    def of(cls, times: Ints) -> "Span":
        """The span of some times, which are in microseconds."""
        edges = np.quantile(times, [0, 1, _STRAYS, 1 - _STRAYS], method="nearest") / 1e6
        return cls(*edges.tolist())

    def joined(self, other: "Span") -> "Span":
        return Span(
            min(self.first, other.first),
            max(self.last, other.last),
            min(self.core_first, other.core_first),
            max(self.core_last, other.core_last),
        )

    def touches(self, other: "Span") -> bool:
        return self.first <= other.last and other.first <= self.last

    def overlaps(self, other: "Span") -> bool:
        """Whether they share over a quarter of the shorter one, which late rows do not."""
        start, end = max(self.core_first, other.core_first), min(self.core_last, other.core_last)
        shorter = min(span.core_last - span.core_first for span in (self, other))
        return 4 * (end - start) >= shorter


@dataclass(frozen=True)
class FileRows:
    """Rows in a file's order, each with its id, which is `digests[origin]:number`."""

    prints: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """A hash of what each row holds."""
    origins: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    numbers: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    digests: tuple[str, ...] = ()
    """The digests of the files that first brought them."""

    @classmethod
    def first_seen_in(cls, digest: str, prints: Ints) -> "FileRows":
        return cls(prints, np.zeros(len(prints), np.int64), np.arange(len(prints)) + 1, (digest,))

    @classmethod
    def joined(cls, parts: Sequence["FileRows"]) -> "FileRows":
        digests = dict.fromkeys(digest for part in parts for digest in part.digests)
        index = {digest: number for number, digest in enumerate(digests)}
        origins = (
            np.array([index[digest] for digest in part.digests], np.int64)[part.origins]
            for part in parts
        )
        return cls(
            np.hstack([part.prints for part in parts]),
            np.hstack([*origins]),
            np.hstack([part.numbers for part in parts]),
            tuple(digests),
        )

    def __len__(self) -> int:
        return len(self.prints)

    def __getitem__(self, which: Ints | Bools | slice) -> "FileRows":
        return FileRows(self.prints[which], self.origins[which], self.numbers[which], self.digests)

    def with_prints(self, prints: Ints) -> "FileRows":
        return replace(self, prints=prints)

    def brought_by(self, digests: set[str]) -> Bools:
        return np.array([digest in digests for digest in self.digests], bool)[self.origins]

    def ids(self) -> list[str]:
        pairs = zip(self.origins.tolist(), self.numbers.tolist(), strict=True)
        return [f"{self.digests[origin]}:{number}" for origin, number in pairs]


Kinship = Literal["same", "doubtful", "other"]
"""Whether the rows that two files share are the same people, and all that should be shared is."""


class Match(NamedTuple):
    """The rows that an earlier file shares with a new one."""

    places: Ints
    """The index in the new file of each of the earlier file's rows, or UNMATCHED."""
    kinship: Kinship

    @property
    def shared(self) -> int:
        return int((self.places != UNMATCHED).sum())

    @property
    def is_seam(self) -> bool:
        """Whether the files share just the earlier one's last rows, as the new one's first."""
        return np.array_equal(self.places[-self.shared :], np.arange(self.shared or 1))


class Matcher:
    """Matches a new file's rows with those of earlier files. Each row is claimed at most once."""

    def __init__(self, prints: Ints) -> None:
        self._order = np.argsort(prints, kind="stable")
        self._kinds, self._starts, self._counts = np.unique(
            prints[self._order], return_index=True, return_counts=True
        )
        self._claimed, self._size = np.zeros(len(self._kinds), np.int64), len(prints)
        self._prints = prints

    def claim(self, match: Match) -> None:
        """Keep a match's rows from being matched again."""
        prints = self._prints[match.places[match.places != UNMATCHED]]
        np.add.at(self._claimed, self._kinds.searchsorted(prints), 1)
        self._size -= len(prints)

    def match(self, earlier: Ints, has_same_name: bool) -> Match:
        """Find an earlier file's rows. The nth of equal rows in one is the nth in the other."""
        if not len(earlier) or not len(self._kinds):
            return Match(np.full(len(earlier), UNMATCHED), "other")
        order = np.argsort(earlier, kind="stable")
        kinds, starts, counts = np.unique(earlier[order], return_index=True, return_counts=True)
        index = np.minimum(self._kinds.searchsorted(kinds), len(self._kinds) - 1)
        left = np.where(self._kinds[index] == kinds, (self._counts - self._claimed)[index], 0)
        kind_of = np.repeat(np.arange(len(kinds)), counts)
        nth = np.arange(len(earlier)) - starts[kind_of]
        is_matched = nth < left[kind_of]
        first_free = (self._starts + self._claimed)[index]
        places = np.full(len(earlier), UNMATCHED)
        places[order[is_matched]] = self._order[(first_free[kind_of] + nth)[is_matched]]
        equal_kinds = int((left == counts).sum())
        return Match(
            places, self._kinship(places, int((left > 0).sum()), equal_kinds, has_same_name)
        )

    def _kinship(self, places: Ints, kinds: int, equal_kinds: int, has_same_name: bool) -> Kinship:
        """Whether the shared rows are the same people.

        `kinds` counts the distinct rows in both, and `equal_kinds` those that are as frequent.
        """
        matched = np.flatnonzero(places != UNMATCHED)
        if not (shared := len(matched)):
            return "other"
        is_unbroken = matched[-1] - matched[0] + 1 == shared
        is_in_order = is_unbroken and bool((np.diff(places[matched]) == 1).all())
        holds_all, adds_nothing = shared == len(places), shared == self._size
        is_many = shared >= ENOUGH_ROWS
        # Two samples of coarse rows share most kinds of row, but seldom their frequencies.
        is_alike = 4 * equal_kinds >= 3 * kinds
        # An export of the last so many days has lost its first rows, and goes on after the rest.
        rolls_on = (
            is_many and is_in_order and matched[-1] == len(places) - 1 and not places[matched[0]]
        )
        fits = holds_all or (adds_nothing and is_unbroken) or rolls_on
        if has_same_name:
            is_sure = is_in_order or (is_alike and (is_many or (holds_all and adds_nothing)))
            return "same" if fits and is_sure else "doubtful"
        is_varied = kinds >= _ENOUGH_KINDS
        is_sure = is_many and ((is_in_order and is_varied) or (is_alike and kinds >= ENOUGH_ROWS))
        if fits and is_sure:
            return "same"
        is_much = 2 * shared >= min(len(places), self._size)
        if is_sure or (is_much and is_many and is_alike):
            return "doubtful"
        return "doubtful" if fits and is_in_order and (is_many or is_varied) else "other"
