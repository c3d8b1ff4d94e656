"""Reads many rows at once: sums as one array, and cells by their ids."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell
from fairgauge.store.backends.database import Connection, Parameters, to_json

_DECODE_CELLS = msgspec.json.Decoder(list[Cell]).decode


def read_matrix(
    connection: Connection, source: str, columns: Sequence[str], parameters: Iterable[Parameters]
) -> Ints:
    """The integers that a query gives, for each set of parameters in turn."""
    return np.array([*map(parse_column, read_columns(connection, source, columns, parameters))]).T


def read_columns(
    connection: Connection, source: str, columns: Sequence[str], parameters: Iterable[Parameters]
) -> list[str]:
    """The same as one text for each column, which is several times faster than row by row."""
    query = f"SELECT {', '.join(map(connection.sql.as_list, columns))} FROM {source}"
    answers = [connection.execute(query, values).fetchone() for values in parameters]
    return [",".join(filter(None, (row[n] for row in answers))) for n in range(len(columns))]


def parse_column(text: str) -> Ints:
    return np.fromstring(text, np.int64, sep=",")


def owned_by(owner: int, rows: Ints) -> Ints:
    """Rows as a table holds them: each after the id of its model or of its derived sums."""
    return np.column_stack([np.full(len(rows), owner), rows])


def read_cells(connection: Connection, ids: list[int]) -> list[Cell]:
    """The cells with some ids, in the same order."""
    source = f"cells WHERE {connection.sql.looked_up('id', '?')}"
    found, pairs = read_columns(connection, source, ("id", "pairs"), [(to_json(ids),)])
    cell_of = dict(zip(parse_column(found).tolist(), _DECODE_CELLS(f"[{pairs}]"), strict=True))
    return [cell_of[cell] for cell in ids]
