"""Decides, for each row of a batch, whether it is counted, left out on request, or lost."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.auditing.accounting import Accounts, Reason
from fairgauge.auditing.controls import Control
from fairgauge.auditing.runs import Run
from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_numpy, to_codes, to_numpy
from fairgauge.base.groups import UNKNOWN, Cell, fold
from fairgauge.config.model import Model
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.events import actual_part, attribute_part, value_part
from fairgauge.read.columns import is_given
from fairgauge.read.faults import Fault, Faults, LeftOutError, MissingValueError, TotalRowError
from fairgauge.read.parts import Parts, cells_of
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import codes_column
from fairgauge.report.row_ledger import Fate

TERM_PART = "terms."
"""Begins the field of a fault in a column of `--adjust-for`."""


class _SpecialRow(NamedTuple):
    """A row that is not simply counted."""

    number: int
    """Its index in the batch."""
    size: int
    """How many of the table's rows it stands for."""
    cell: Cell
    coded: list[str]
    """The parts in whose place it has one of the codes of `--missing`."""


class Fates:
    """What becomes of each row of one batch, under one way of deciding."""

    def __init__(
        self,
        raw: RawBatch,
        parts: Parts,
        faults: Faults,
        model: Model,
        run: Run,
        controls: Sequence[Control],
    ) -> None:
        self._raw, self._parts, self._faults = raw, parts, faults
        self._columns = _columns_by_part(model, run)
        self._coded = {
            part: is_given(raw[codes_column(column)])
            for part, column in self._columns.items()
            if codes_column(column) in raw.columns
        }
        # A row that has neither a decision, nor a rank, nor any value gives nothing to compare.
        self._is_empty = to_numpy(parts["decision"], MISSING) == UNDECIDED
        for part in parts:
            if part.startswith("values."):
                self._is_empty &= ~is_given(parts[part])
        self._lacks_control: dict[str, Bools] = {}
        for control in controls:
            lacks = _needs(control, parts) & ~is_given(parts[attribute_part(control.name)])
            self._lacks_control[control.name] = lacks | self._lacks_control.get(control.name, False)
        self.kept = faults.kept()
        """The rows that go into the counts, once `enter` has been called."""
        self.lost_parts: list[tuple[int, str, Cell]] = []
        """The index, the part and the cell of each loss that `enter` found."""

    def enter(self, accounts: Accounts) -> None:
        """Enter every row that is not simply counted."""
        flags = [~self.kept, *self._coded.values(), *self._lacks_control.values()]
        is_special = np.any(flags, axis=0)
        is_special[list(self._faults.dropped)] = True
        if not len(rows := np.flatnonzero(is_special)):
            return
        special = {name: part.take(from_numpy(rows)) for name, part in self._parts.items()}
        cells, indexes = cells_of(special, len(rows))
        sizes = self._raw.sizes[rows].tolist()
        for index, size, cell in zip(rows.tolist(), sizes, indexes.tolist(), strict=True):
            coded = [part for part, is_coded in self._coded.items() if is_coded[index]]
            row = _SpecialRow(index, size, cells[cell], coded)
            if index in self._faults.rejected:
                self._enter_rejected(accounts, row, self._faults.rejected[index])
            else:
                self._enter_kept(accounts, row)

    def _enter_rejected(self, accounts: Accounts, row: _SpecialRow, fault: Fault) -> None:
        is_missing = isinstance(fault.error, MissingValueError)
        lacks_decision = is_missing and fault.field in ("decision", "threshold")
        if isinstance(fault.error, TotalRowError):
            self._note_fault(accounts, "left_out", row._replace(cell=()), fault)
        elif isinstance(fault.error, LeftOutError):
            self._note_fault(accounts, "left_out", row, fault)
        elif lacks_decision and "decision" in row.coded:
            self._note_code(accounts, "left_out", row, "decision")
        else:
            self._note_fault(accounts, "rejected", row, fault)
            self._note_loss(accounts, row, "decision")

    def _enter_kept(self, accounts: Accounts, row: _SpecialRow) -> None:
        faults = [
            fault
            for fault in self._faults.dropped.get(row.number, ())
            if not (isinstance(fault.error, MissingValueError) and fault.field in row.coded)
        ]
        unanswered = [f for f in faults if f.field.startswith(("values.", "decision"))]
        if self._is_empty[row.number] and row.coded and not unanswered:
            self._note_code(accounts, "left_out", row, row.coded[0])
            self.kept[row.number] = False
            return
        for part in {fault.field for fault in faults}:
            self._note_loss(accounts, row, part)
        control = next((n for n, lacks in self._lacks_control.items() if lacks[row.number]), None)
        in_terms = [fault for fault in faults if fault.field.startswith(TERM_PART)]
        if self._is_empty[row.number] and unanswered:
            self._note_fault(accounts, "not_compared", row, unanswered[0])
        elif in_terms:
            self._note_fault(accounts, "not_compared", row, in_terms[0])
        elif control is not None:
            blank = MissingValueError(f"no {control}, so the row cannot be compared")
            unreadable = (fault for fault in faults if fault.field == attribute_part(control))
            self._note_fault(accounts, "not_compared", row, next(unreadable, Fault(control, blank)))
        else:
            for fault in faults:
                self._note_fault(accounts, "part_lost", row, fault)
            for part in row.coded:
                self._note_code(accounts, "part_left_out", row, part)
            if faults:
                accounts.in_part[row.cell] += row.size

    def _note_loss(self, accounts: Accounts, row: _SpecialRow, part: str) -> None:
        accounts.lost_parts[part, row.cell] += row.size
        self.lost_parts.append((row.number, part, row.cell))

    def _note_fault(self, accounts: Accounts, fate: Fate, row: _SpecialRow, fault: Fault) -> None:
        words = f"{fault.error}, as on {self._raw.line(row.number)}"
        accounts.note(Reason(fate, fault.kind), words, row.cell, row.size)

    def _note_code(self, accounts: Accounts, fate: Fate, row: _SpecialRow, part: str) -> None:
        words = f"{self._columns[part]} is one of the codes that are given as missing"
        accounts.note(Reason(fate, words), words, row.cell, row.size)


def _columns_by_part(model: Model, run: Run) -> dict[str, str]:
    """The column of each part that can be a code. A score that is cut stands for the decision."""
    columns = {"decision": model.rank.field if model.rank else run.decision}
    columns["decision" if run.cut else "score"] = run.score
    columns |= {value_part(name): path for name, path in model.value_paths.items()}
    columns |= {actual_part(name): path for name, path in model.actual_paths.items()}
    columns["label"] = model.fields.label
    return {part: column for part, column in columns.items() if column}


def _needs(control: Control, parts: Parts) -> Bools:
    """Which rows are in a comparison that is made within this control's values."""
    needs = is_given(parts[control.part])
    for name, values in control.where.items():
        needs = needs & _is_among(parts[attribute_part(name)], values)
    return needs


def _is_among(column: object, values: Iterable[str]) -> Bools:
    groups, codes = to_codes(column)
    wanted = {*map(fold, values)}
    return np.array([fold(group or UNKNOWN) in wanted for group in groups], bool)[codes]
