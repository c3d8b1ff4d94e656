"""Reads the column of `--pair`, sorts rows into their sets, and refuses a file that has none."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.auditing.accounting import Accounts, Reason
from fairgauge.auditing.kept_rows import RowKeeper
from fairgauge.auditing.run_reader import ColumnReader
from fairgauge.auditing.selection import Rows, Selection
from fairgauge.base.arrays import Bools, Ints, combinations
from fairgauge.base.arrow import from_numpy, from_texts, to_numpy
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import NOTHING
from fairgauge.base.limits import MAX_PAIRED_ROWS
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.decisions import UNDECIDED, DecisionColumns
from fairgauge.counts.rows import CountedRows
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.matched_pairs import InPairs
from fairgauge.policy.measurement.matching import PairedRows
from fairgauge.read.columns import is_given, read_ids
from fairgauge.read.faults import Faults, MissingValueError, in_rows
from fairgauge.read.raw import RawBatch

PAIR = "(pair)"
"""The name under which the counted rows keep their ids."""
MOST_RUNS = 100
"""With more rows than this for each id and group, the ids name categories and not cases."""
_UNEQUAL = 3
"""A set is unlike the others at so many times the usual size."""
_NOT_PAIRED = "To compare rows that are only alike in some ways, use --control-for"


class PairIds(RowKeeper):
    """The column of `--pair`."""

    def __init__(self, column: str, rows: Selection) -> None:
        self._column = column
        if (size := sum(rows.each(_size))) > MAX_PAIRED_ROWS:
            raise InputError(
                f"--pair takes at most {MAX_PAIRED_ROWS:,} rows, and these are {size:,}; "
                "audit some of the pairs, or pick them with --where"
            )

    @property
    def readers(self) -> Mapping[str, ColumnReader]:
        return {PAIR: partial(read_pair_ids, self._column)}

    def compare(self, counted: CountedRows, accounts: Accounts) -> tuple[ByRows, list[str]]:
        paired = pair_rows(self._column, counted)
        enter_lone_rows(paired, accounts)
        return InPairs(paired), [pair_notice(paired)]


def read_pair_ids(column: str, raw: RawBatch, faults: Faults) -> pa.Array:
    """Each row's id. A row without one is rejected."""
    ids, errors = read_ids(column, raw[column])
    faults.reject("pair", errors)
    is_nothing = to_numpy(pc.is_in(pc.utf8_lower(ids), from_texts([*NOTHING])))
    faults.reject("pair", in_rows(is_nothing | ~is_given(ids), MissingValueError(f"no {column}")))
    return ids


def _size(rows: Rows) -> int:
    return sum(map(len, rows))


def pair_rows(column: str, counted: CountedRows) -> PairedRows:
    """Rows in their sets. Ids that differ only in case are one, if that leaves fewer rows alone."""
    ids, cells, rows = counted.extra[PAIR], counted.cells, counted.columns

    def paired_by(keys: pa.Array) -> PairedRows:
        codes = to_numpy(pc.rank(keys, tiebreaker="dense")).astype(np.int64) - 1
        # A set goes by the first of its spellings in the alphabet, whatever the rows' order.
        order = to_numpy(pc.sort_indices(ids)).astype(np.int64)
        examples = order[np.unique(codes[order], return_index=True)[1]]
        return PairedRows(column, ids.take(from_numpy(examples)).to_pylist(), codes, cells, rows)

    exact = paired_by(ids)
    if not (alone := _lone_rows(exact).sum()):
        return exact
    folded = paired_by(pc.utf8_lower(ids))
    return folded if _lone_rows(folded).sum() < alone else exact


def _has_answer(rows: DecisionColumns) -> Bools:
    """Whether a row has anything to compare. One that has not is in the ledger for that."""
    values = (np.isfinite(columns.value) for columns in rows.values.values())
    return np.asarray(np.any([rows.decision != UNDECIDED, *values], axis=0))


def _kinds_in(units: Ints, paired: PairedRows) -> Ints:
    """How many different cells have an answer in each row's unit, which is a set or a block."""
    has_group = np.array([*map(bool, paired.cells)], bool)[paired.rows.cell]
    rows = np.flatnonzero(_has_answer(paired.rows) & has_group)
    examples, _ = combinations([units[rows], paired.rows.cell[rows]], len(rows))
    return np.bincount(units[rows][examples], minlength=len(units))[units]


def _lone_rows(paired: PairedRows) -> Bools:
    """The rows whose set has no other group."""
    return _has_answer(paired.rows) & (_kinds_in(paired.set_of_row, paired) < 2)


def enter_lone_rows(paired: PairedRows, accounts: Accounts) -> None:
    if not len(lone := np.flatnonzero(_lone_rows(paired))):
        return
    example = quote(paired.ids[paired.set_of_row[lone].min()])
    words = f"no other group has the same {paired.column}, as for {example}"
    sizes = np.bincount(paired.rows.cell[lone], paired.rows.n[lone])
    for cell in np.flatnonzero(sizes).tolist():
        accounts.note(Reason("not_compared", "alone"), words, paired.cells[cell], int(sizes[cell]))


def refuse_unpaired(paired: PairedRows, groupings: Sequence[GroupKey]) -> None:
    """Refuse ids that no experiment would give: mostly single ones, or those of categories."""
    column, n = paired.column, paired.rows.n
    problem = f"--pair {column}: these rows are not pairs"
    if 2 * (alone := n[_lone_rows(paired)].sum()) > n.sum():
        raise InputError(
            f"{problem}, since for {alone:,} of {n.sum():,} no other group has the same {column}. "
            f"The rows of a pair share an id, and differ in the attribute. {_NOT_PAIRED}"
        )
    sizes = np.bincount(paired.set_of_row, n).astype(np.int64)
    kinds = np.maximum(_kinds_in(paired.set_of_row, paired), 1)
    runs = sizes[paired.set_of_row] / kinds
    is_odd = (runs > MOST_RUNS) | (sizes > _UNEQUAL * np.median(sizes))[paired.set_of_row]
    if 2 * n[is_odd].sum() > n.sum():
        raise InputError(
            f"{problem}, since {column} has {len(sizes):,} values with {sizes.min():,} to "
            f"{sizes.max():,} rows each, as a category would. {_NOT_PAIRED} {column}"
        )
    if not any((_kinds_in(paired.blocks(by), paired) > 1).any() for by in groupings):
        names = ",".join(dict.fromkeys(name for by in groupings for name in by))
        raise InputError(
            f"{problem} in any one attribute, since those of one {column} differ in several at "
            f"once. Audit them together, with --attribute {names}"
        )


def pair_notice(paired: PairedRows) -> str:
    return (
        f"Verdicts compare rows with the same {paired.column}, of which there are "
        f"{len(paired.ids):,}; the groups' own figures are of all their rows. Pairs show what the "
        "attribute does to these cases, if nothing else differs in them. They do not show how real "
        "applicants fare."
    )
