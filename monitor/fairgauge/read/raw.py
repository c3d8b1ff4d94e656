"""The raw column batch, which is what every source is turned into."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import TEXT
from fairgauge.base.errors import InputError
from fairgauge.read.columns import Column, as_column, as_list, coalesce, is_given, take, unwrapped
from fairgauge.read.faults import Errors

Record = dict[str, Any]
"""One row or message as it was decoded, with nothing checked yet."""


def top_names(paths: Iterable[str]) -> list[str]:
    """The columns that could hold some paths: a dotted path is a column, or starts with one."""
    return list(dict.fromkeys(name for path in paths for name in (path, path.partition(".")[0])))


def _keys_as_spelt(records: Sequence[Record]) -> Mapping[str, str]:
    return {key: key for key in set[str]().union(*records)}


@dataclass(frozen=True)
class RawBatch:
    """Some rows as their source spells them, with a column for each wanted path that it has."""

    positions: Ints
    """Lines in a file, offsets in Kafka, or indexes in a request."""
    columns: dict[str, Column]
    unread: Errors = field(default_factory=dict)
    """Rows that could not be decoded."""
    has_key: dict[str, Bools] = field(default_factory=dict)
    """For columns that only some rows have, since a key that is null is not an absent one."""
    part: str = ""
    """In a folder, the file that the rows come from, with a slash before it."""
    has_other_keys: Bools | None = None
    """Which records have a key that is not wanted. None if none has, or if they are a table's."""
    repeats: Ints | None = None
    """If rows that are alike were merged: how many each stands for. It has the first's position."""

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, Column], positions: Ints, paths: Collection[str]
    ) -> "RawBatch":
        """A batch of a table's columns, which may be nested, as an Arrow record batch's are."""
        wanted, has_key = {}, {}
        for path in paths:
            top, *steps = path.split(".")
            if path in columns:
                wanted[path] = as_column(columns[path])
            if steps and top in columns:
                inner = as_column(_follow(columns[top], steps))
                wanted[path] = coalesce([wanted[path], inner]) if path in wanted else inner
                has_key[path] = is_given(wanted[path])
                if top not in paths and top not in has_key and not has_key[path].all():
                    has_key[top] = is_given(columns[top])
        return cls(positions, wanted, {}, has_key)

    @classmethod
    def from_records(
        cls,
        records: Sequence[Any],
        positions: Sequence[int],
        paths: Collection[str],
        find_keys: Callable[[Sequence[Record]], Mapping[str, str]] = _keys_as_spelt,
    ) -> "RawBatch":
        """A batch of records. One that could not be decoded comes as its InputError.

        `find_keys` says under which key the records hold each name.
        """
        unread = {}
        if {*map(type, records)} != {dict}:
            unread = {n: _why_not(r) for n, r in enumerate(records) if type(r) is not dict}
            records = [{} if n in unread else record for n, record in enumerate(records)]
        keys = find_keys(records)
        names = [name for name in top_names(paths) if name in keys]
        columns = {name: [*map(dict.get, records, repeat(keys[name]))] for name in names}
        batch = cls.from_columns(columns, np.array(positions, np.int64), paths)
        batch.unread.update(unread)
        for name in batch.columns.keys() & names:
            if not is_given(batch[name]).all():
                has_key = np.array([keys[name] in record for record in records])
                batch.has_key[name] = has_key | batch.has_key.get(name, False)
        if len(keys) == len(names):
            return batch
        wanted = {keys[name] for name in names}
        only_wanted = np.fromiter(map(wanted.issuperset, records), bool, len(records))
        return replace(batch, has_other_keys=~only_wanted)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def sizes(self) -> Ints:
        """How many of the source's rows each row stands for. Do not write to it."""
        if self.repeats is None:
            return np.broadcast_to(np.int64(1), len(self))
        # An unpickled array has a copy of its dtype, with which `np.add.at` is 30 times slower.
        return np.asarray(self.repeats, np.int64)

    def __getitem__(self, path: str) -> Column:
        return self.columns[path] if path in self.columns else pa.nulls(len(self), TEXT)

    def first_of(self, paths: Sequence[str]) -> Column:
        """Each row's first value at these paths that is not null."""
        present = [self.columns[path] for path in paths if path in self.columns]
        if len(present) > 1:
            return coalesce(present)
        return present[0] if present else pa.nulls(len(self), TEXT)

    def has(self, path: str) -> Bools:
        """Which rows have this key, even if it is null."""
        return self.has_key.get(path, np.full(len(self), path in self.columns))

    def line(self, row: int) -> str:
        """A row's place in words, such as "line 3 of part-1.csv"."""
        line = f"line {self.positions[row]}"
        return f"{line} of {self.part.lstrip('/')}" if self.part else line

    def take(self, rows: Ints) -> "RawBatch":
        """The batch of some rows, whose indexes must be in order."""
        if len(rows) == len(self):
            return self
        kept = np.flatnonzero(np.isin(rows, [*self.unread])).tolist() if self.unread else []
        return RawBatch(
            self.positions[rows],
            {path: take(column, rows) for path, column in self.columns.items()},
            {index: self.unread[rows.item(index)] for index in kept},
            {path: has[rows] for path, has in self.has_key.items()},
            self.part,
            None if self.has_other_keys is None else self.has_other_keys[rows],
            None if self.repeats is None else self.repeats[rows],
        )

    def records(self) -> Iterator[Record | InputError]:
        """The reverse of `from_records`, with paths as keys."""
        columns = [(p, as_list(column), self.has(p).tolist()) for p, column in self.columns.items()]
        for row in range(len(self)):
            yield self.unread.get(row) or {p: values[row] for p, values, has in columns if has[row]}


def in_batches(rows: Iterator[tuple[int, Any]], paths: Collection[str]) -> Iterator[RawBatch]:
    """Records with their positions, some at a time."""
    while numbered := list(islice(rows, 10_000)):
        positions, records = zip(*numbered, strict=True)
        yield RawBatch.from_records(records, positions, paths)


def _follow(column: Column, steps: Sequence[str]) -> Column:
    """The values at a dotted path, in which a number picks from a list."""
    for step in steps:
        column = column if isinstance(column, list) else unwrapped(column)
        kind = None if isinstance(column, list) else column.type
        if isinstance(kind, pa.StructType) and step in kind.names:
            column = pc.struct_field(column, [step])
        elif isinstance(kind, pa.ListType | pa.LargeListType) and step.isdecimal():
            one = pc.list_slice(column, int(step), int(step) + 1, return_fixed_size_list=True)
            column = pc.list_element(one, 0)
        elif kind is None or pa.types.is_nested(kind):
            values = column if isinstance(column, list) else as_list(as_column(column))
            column = [v.get(step) if type(v) is dict else _item(v, step) for v in values]
        else:
            return pa.nulls(len(column), TEXT)
    return column


def _item(value: object, step: str) -> Any:
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    return None


def _why_not(record: object) -> InputError:
    if isinstance(record, InputError):
        return record
    kind = "null" if record is None else "a list" if isinstance(record, list) else "a single value"
    return InputError(f"an event must be a JSON object, not {kind}")
