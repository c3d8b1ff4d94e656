"""Holds a project's derived sums against its full cells."""

from collections import Counter, defaultdict

from fairgauge.counts.cells import narrowed
from fairgauge.store.definitions import model_id
from fairgauge.store.derived.catalogue import derived_of, full_table
from fairgauge.store.matrices import read_cells, read_matrix
from support.project import DAY


def summed(project, table, attributes, date=lambda at: at):
    """A table's sums by some attributes, worked out row by row."""
    with project.store.read() as connection:
        rows = read_matrix(connection, f"{table.name} WHERE {table.owner}", table.columns, [()])
        cells = read_cells(connection, rows[:, 1].tolist())
    keys = 2 if len(table.columns) == 5 or "tn" in table.columns else 3
    # Of volumes, only the number adds up.
    values = rows[:, keys:3] if table.name.endswith("volumes") else rows[:, keys:]
    sums = defaultdict(int)
    for row, cell, numbers in zip(rows.tolist(), cells, values, strict=True):
        if (at := date(row[0])) is not None:
            sums[at, narrowed(cell, attributes), *row[2:keys]] += numbers
    return {key: numbers.tolist() for key, numbers in sums.items() if numbers.any()}


def stored_derived(project):
    with project.store.read() as connection:
        stored_id = model_id(connection, "hiring")
        return stored_id, derived_of(connection, stored_id)


def check_tables(project):
    """Returns how many rows it has compared, by kind."""
    (stored_id, stored), compared = stored_derived(project), Counter()
    for derived in stored:
        if derived.is_dropped:
            continue
        kind, attributes, by_day = derived.sums

        def date(at, built_from=derived.built_from, step=DAY if by_day else 1):
            return at // step * step if at >= built_from else None

        right = summed(project, full_table(kind, stored_id), attributes, date)
        assert summed(project, derived.table, attributes) == right, derived
        compared[kind] += len(right)
    return compared
