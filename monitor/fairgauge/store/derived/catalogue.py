"""Which derived sums a model has, and the table that a question should read."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.counts.cells import Attributes
from fairgauge.counts.families import COLUMNS, TABLES, Family
from fairgauge.counts.volumes import VOLUME_COLUMNS
from fairgauge.store.backends.database import Connection

Kind = Family | Literal["volumes"]
"""What can be summed."""
EVERYTHING, NOTHING = -(2**62), 2**62
"""The values of `built_from` for sums that are complete, and for those that are not to be read."""


class Sums(NamedTuple):
    """What one set of derived sums holds."""

    kind: Kind
    attributes: Attributes
    by_day: bool
    """Otherwise by bucket. A bucket belongs to the day, in UTC, on which it starts."""


class Table(NamedTuple):
    """The rows of one kind that belong to one model, or to one set of derived sums."""

    name: str
    columns: tuple[str, ...]
    """The first is the time, and the second the cell."""
    owner: str
    """The SQL condition that picks out the rows."""


class Derived(NamedTuple):
    """A set of derived sums in the store."""

    id: int
    sums: Sums
    built_from: int
    """They hold every bucket from this one on, and none before it. They grow from the newest."""
    is_dropped: bool
    """Their rows are being deleted."""

    @property
    def table(self) -> Table:
        name, columns, _ = full_table(self.sums.kind, 0)
        return Table(f"derived_{name}", columns, f"derived = {self.id}")


def full_table(kind: Kind, model_id: int) -> Table:
    """The table that keeps all of a model's attributes apart."""
    if kind == "volumes":
        return Table("volumes", ("day", "cell", *VOLUME_COLUMNS[2:]), f"model = {model_id}")
    return Table(TABLES[kind], COLUMNS[kind], f"model = {model_id}")


def derived_of(connection: Connection, model_id: int) -> list[Derived]:
    """A model's derived sums, those with the fewest attributes first."""
    rows = connection.execute(
        "SELECT id, kind, attributes, by_day, built_from, is_dropped FROM derived WHERE model = ?",
        (model_id,),
    )
    found = [
        Derived(
            id_,
            Sums(kind, msgspec.json.decode(attributes, type=Attributes), bool(by_day)),
            built_from,
            bool(is_dropped),
        )
        for id_, kind, attributes, by_day, built_from, is_dropped in rows
    ]
    return sorted(found, key=lambda derived: (len(derived.sums.attributes), derived.id))


def tables_for(
    stored: Sequence[Derived], wanted: Sums, times: Ints
) -> Iterator[tuple[Table, Bools]]:
    """The derived tables that can answer for some buckets or days, each with which of them."""
    is_left = np.ones(len(times), bool)
    for derived in stored:
        kind, attributes, by_day = derived.sums
        if (kind, by_day) != (wanted.kind, wanted.by_day) or not attributes >= wanted.attributes:
            continue
        if (is_held := is_left & (times >= derived.built_from)).any():
            is_left &= ~is_held
            yield derived.table, is_held
