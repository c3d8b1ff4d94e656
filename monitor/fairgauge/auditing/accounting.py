"""Keeps count, by reason and by cell, of the rows that are not simply counted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairgauge.base.groups import OVERFLOW, Cell
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.counts.losses import LostSum, sum_losses
from fairgauge.report.row_ledger import Entry, Fate, RowLedger


class Reason(NamedTuple):
    """What became of some rows, and why."""

    fate: Fate
    kind: str
    """Faults that differ only in their values are of one kind, which its first example words."""


class Accounts:
    """The rows of part of a table that are not simply counted. Parts can be added."""

    def __init__(self) -> None:
        self.rows: defaultdict[Reason, Counter[Cell]] = defaultdict(Counter)
        self.words: dict[Reason, str] = {}
        self.in_part = Counter[Cell]()
        """The counted rows that lost a part. One row can be under several reasons."""
        self.lost_parts = Counter[tuple[str, Cell]]()
        """The losses that the guards read, by the part as `Loss` names it and by cell."""

    def note(self, reason: Reason, words: str, cell: Cell, rows: int = 1) -> None:
        self.words.setdefault(reason, words)
        self.rows[reason][cell] += rows

    def add(self, other: "Accounts") -> None:
        for reason, cells in other.rows.items():
            self.words.setdefault(reason, other.words[reason])
            self.rows[reason].update(cells)
        self.in_part.update(other.in_part)
        self.lost_parts.update(other.lost_parts)

    def rename(self, new_name: Callable[[Cell], Cell]) -> None:
        """Give each cell the name that it has in the counts."""
        for cells in (*self.rows.values(), self.in_part):
            before = dict(cells)
            cells.clear()
            for cell, rows in before.items():
                cells[new_name(cell)] += rows
        lost_parts, self.lost_parts = self.lost_parts, Counter()
        for (part, cell), rows in lost_parts.items():
            self.lost_parts[part, new_name(cell)] += rows

    def note_overflow(self, counts: Counts, model: Model) -> None:
        """Enter the rows in `(overflow)`, which are known only once all have been counted."""
        not_compared = self._cells("not_compared")
        for cell, size in sizes_by_cell(counts).items():
            name = next((name for name, value in cell if value == OVERFLOW), None)
            if name is not None and size > not_compared[cell]:
                most = model.attributes[name].max_values
                words = f"{name} has more than {most:,} values, so the rarest are {OVERFLOW}"
                self.note(Reason("not_compared", words), words, cell, size - not_compared[cell])
                del self.in_part[cell]

    def with_losses(self, counts: Counts) -> Counts:
        """The counts, with the losses where the guards read them."""
        sums = (LostSum(0, part, cell, rows) for (part, cell), rows in self.lost_parts.items())
        lost, breakdown = sum_losses(sums)
        return replace(counts, feed_health=FeedHealth(lost, loss_breakdown=breakdown))

    def ledger(self, in_file: int, counts: Counts, attributes: Sequence[str]) -> RowLedger:
        counted = sum(sizes_by_cell(counts).values()) - self._cells("not_compared").total()
        entries = [*self._entries(attributes)]
        ledger = RowLedger(in_file, counted, self.in_part.total(), entries)
        unexplained = in_file - counted - ledger.lost - ledger.rows("superseded", "left_out")
        if unexplained:  # Lost is the default, so that no new path can drop rows in silence.
            entries.append(Entry("rejected", "for a reason that is not known", unexplained, {}))
        return ledger

    def _cells(self, fate: Fate) -> Counter[Cell]:
        """How many rows of each cell met one fate."""
        rows = Counter[Cell]()
        for reason, cells in self.rows.items():
            if reason.fate == fate:
                rows.update(cells)
        return rows

    def _entries(self, attributes: Sequence[str]) -> Iterator[Entry]:
        for reason, cells in self.rows.items():
            groups = Counter[tuple[str, str]]()
            for cell, rows in cells.items():
                for name, value in cell:
                    if name in attributes:
                        groups[name, value] += rows
            by_size = dict(sorted(groups.items(), key=lambda item: (-item[1], item[0])))
            yield Entry(reason.fate, self.words[reason], cells.total(), by_size)


def sizes_by_cell(counts: Counts) -> Counter[Cell]:
    """How many rows each cell has."""
    sizes = Counter[Cell]()
    totals = counts.statistics.total().tolist()
    for cell, size in zip(counts.outcomes[:, 1].tolist(), totals, strict=True):
        sizes[counts.cells[cell]] += size
    return sizes
