"""One name for each group of an audit, however its rows spell it."""

from collections import Counter
from dataclasses import replace

from fairgauge.auditing.accounting import sizes_by_cell
from fairgauge.base.groups import Cell, fold
from fairgauge.config.model import GroupNames, Model
from fairgauge.counts.counts import Counts


def group_names(counts: Counts, model: Model) -> GroupNames:
    """The commonest spellings and values come first, so the order of rows changes nothing."""
    sizes: Counter[tuple[str, str]] = Counter()
    for cell, size in sizes_by_cell(counts).items():
        for pair in cell:
            sizes[pair] += size
    names = GroupNames(model)
    for pair in sorted(sizes, key=lambda pair: (-sizes[pair], pair)):
        if names.find(*pair) is None:
            names.add(*pair)
    return names


def renamed_cell(names: GroupNames, cell: Cell) -> Cell:
    return tuple((name, names.find(name, value) or value) for name, value in cell)


def renamed(counts: Counts, names: GroupNames) -> Counts:
    return _with_cells(counts, [renamed_cell(names, cell) for cell in counts.cells])


def as_spelt_in(counts: Counts, other: Counts) -> Counts:
    """The counts, with each group that the other counts have too spelt as it is there."""
    spellings = {(name, fold(value)): value for cell in other.cells for name, value in cell}
    cells = [
        tuple((name, spellings.get((name, fold(value)), value)) for name, value in cell)
        for cell in counts.cells
    ]
    return _with_cells(counts, cells)


def _with_cells(counts: Counts, cells: list[Cell]) -> Counts:
    return replace(counts, cells=cells) + Counts()  # Adding joins the cells that are alike.
