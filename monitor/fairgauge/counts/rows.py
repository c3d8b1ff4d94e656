"""An audit's counted rows one by one, for the comparisons that sums cannot answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairgauge.base.groups import Cell
from fairgauge.counts.decisions import DecisionColumns, ValueColumns


@dataclass(frozen=True)
class CountedRows:
    """The rows that are in some counts, as columns. No store holds these."""

    cells: Sequence[Cell]
    columns: DecisionColumns
    """Its `cell` is an index in `cells`, and a row stands for `n` of the table's."""
    extra: Mapping[str, pa.Array]
    """The columns that an option names, each of one type in every batch."""

    def __len__(self) -> int:
        return len(self.columns.n)

    @classmethod
    def joined(
        cls, pieces: Sequence["CountedRows"], new_name: Callable[[Cell], Cell] = tuple
    ) -> "CountedRows":
        """The rows of one piece or more, with any new names for their cells."""
        index: dict[Cell, int] = {}
        parts = []
        for piece in pieces:
            numbers = [index.setdefault(new_name(cell), len(index)) for cell in piece.cells]
            cell = np.array(numbers, np.int64)[piece.columns.cell]
            parts.append(piece.columns._replace(cell=cell))
        extra = {
            name: pa.concat_arrays([piece.extra[name] for piece in pieces])
            for name in pieces[0].extra
        }
        columns = DecisionColumns._make(map(_joined, zip(*parts, strict=True)))
        return cls([*index], columns, extra)


def _joined(parts: Sequence[Any]) -> Any:
    """One field of `DecisionColumns`, from that of each piece."""
    if parts[0] is None:
        return None
    if not isinstance(parts[0], Mapping):
        return np.concatenate(parts)
    return {
        number: ValueColumns._make(map(_joined, zip(*(p[number] for p in parts), strict=True)))
        for number in parts[0]
    }
