"""What became of every row of an audited file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

Fate = Literal["superseded", "left_out", "rejected", "not_compared", "part_lost", "part_left_out"]
"""A row that is `rejected` is in no figure. One that is `not_compared` adds to its group's size,
but is missing from a comparison. Both are lost. The last two are of rows that are counted."""

_WORDS: dict[Fate, str] = {
    "rejected": "lost",
    "not_compared": "lost",
    "part_lost": "kept in part",
    "superseded": "superseded",
    "left_out": "left out",
    "part_left_out": "counted without a part",
}
_GROUPS_IN_A_NOTE = 6


class GroupRowsRecord(TypedDict):
    """How many of an entry's rows one group has."""

    group: dict[str, str]
    rows: int


class EntryRecord(TypedDict):
    """An `Entry` as `--format json` gives it."""

    fate: Fate
    reason: str
    rows: int
    groups: list[GroupRowsRecord]


class RowLedgerRecord(TypedDict):
    """A `RowLedger` as `--format json` gives it."""

    rows_in_file: int
    counted: int
    superseded: int
    left_out: int
    lost: int
    counted_in_part: int
    entries: list[EntryRecord]


class Entry(NamedTuple):
    """The rows that met one fate for one reason."""

    fate: Fate
    reason: str
    rows: int
    by_group: Mapping[tuple[str, str], int]
    """The rows by attribute and value, where those could be read. The most come first."""

    def in_words(self) -> str:
        by_attribute: dict[str, list[str]] = {}
        for (name, value), rows in self.by_group.items():
            by_attribute.setdefault(name, []).append(f"{value} ({rows:,})")
        sentences = [f"{self.rows:,} {_WORDS[self.fate]}: {self.reason}."]
        for name, groups in sorted(by_attribute.items()):
            if (more := len(groups) - _GROUPS_IN_A_NOTE) > 0:
                groups[_GROUPS_IN_A_NOTE:] = [f"and {more:,} more"]
            sentences.append(f"By {name}: {', '.join(groups)}.")
        return " ".join(sentences)


@dataclass(frozen=True)
class RowLedger:
    """An account of a file's rows, each of which is counted, superseded, left out or lost."""

    in_file: int
    counted: int
    counted_in_part: int
    """How many of the counted rows lost a part."""
    entries: Sequence[Entry]

    def rows(self, *fates: Fate) -> int:
        return sum(entry.rows for entry in self.entries if entry.fate in fates)

    def by_reason(self, *fates: Fate) -> dict[str, int]:
        return {entry.reason: entry.rows for entry in self.entries if entry.fate in fates}

    @property
    def lost(self) -> int:
        return self.rows("rejected", "not_compared")

    def entries_in_words(self) -> list[str]:
        """A note for each entry, the gravest first."""
        order = [*_WORDS]
        entries = sorted(self.entries, key=lambda e: (order.index(e.fate), -e.rows, e.reason))
        return [entry.in_words() for entry in entries]

    def omissions(self, rows: str = "rows") -> Iterator[str]:
        """A clause for each way in which the audit is not of all the rows that were asked for."""
        wanted = f"of {self.counted + self.lost:,} {rows}"
        if rejected := self.rows("rejected"):
            yield f"{rejected:,} {wanted} could not be read, and are not counted"
        if not_compared := self.rows("not_compared"):
            yield f"{not_compared:,} {wanted} could not be compared"
        if self.counted_in_part:
            yield f"{self.counted_in_part:,} {wanted} have a part that is missing or unreadable"

    def as_json(self) -> RowLedgerRecord:
        return {
            "rows_in_file": self.in_file,
            "counted": self.counted,
            "superseded": self.rows("superseded"),
            "left_out": self.rows("left_out"),
            "lost": self.lost,
            "counted_in_part": self.counted_in_part,
            "entries": [
                {
                    "fate": entry.fate,
                    "reason": entry.reason,
                    "rows": entry.rows,
                    "groups": [
                        {"group": {name: value}, "rows": rows}
                        for (name, value), rows in entry.by_group.items()
                    ],
                }
                for entry in self.entries
            ],
        }
