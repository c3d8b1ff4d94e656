"""Reads a file or data frame as people: their features, groups and outcomes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fairgauge.ingest.arguments import attribute_columns, attribute_spec, open_data
from fairgauge.ingest.coding import Coding
from fairgauge.ingest.header import loose, match_columns
from fairgauge.ingest.scan import FrameTable
from fairgauge.ingest.survey import FileOptions
from fairgauge.ingest.tables import Table
from fairgauge.ingest.values import attribute_reader
from fairgauge.mitigate.encoding import numbers as numbers_of
from fairgauge.mitigate.encoding import texts
from fairgauge.mitigate.features import (
    Column,
    NumberFormat,
    read_categories,
    read_numbers,
    why_no_feature,
)
from fairgauge.schema.counts import Bools, Floats, Ints
from fairgauge.schema.errors import InputError, quote, suggest
from fairgauge.schema.groups import UNKNOWN, fold, is_known, join_values, spell
from fairgauge.schema.model import Attribute, GroupNames, Model

NOT_KNOWN = -1
_ROWS_AT_ONCE = 50_000
_MOST_REASONS = 5
_MOST_UNREAD = 0.1
_MOST_GROUPS = 50


@dataclass(frozen=True)
class DataOptions:
    """The options that say what each column is."""

    attributes: Sequence[str]
    """Read as groups, and no feature unless in `keep` or `segments`."""
    roles: Mapping[str, str | None]
    """The columns of `label`, `decision`, `score` and `split`. None: its usual one, if there."""
    drop: Sequence[str]
    keep: Sequence[str]
    categorical: Sequence[str]
    bins: Mapping[str, Sequence[object]]
    missing: Sequence[str]
    positive: Sequence[str]
    negative: Sequence[str]
    model: Model
    options: FileOptions
    segments: Sequence[str] = ()
    needed: Sequence[str] | None = None
    """Exactly these are the features, because a trained model takes them."""


@dataclass(frozen=True)
class People:
    source: str
    numbers: Ints
    """Each one's position among the rows that were read, from 1."""
    features: pd.DataFrame
    groups: pd.DataFrame
    """A column of group names for each attribute."""
    attribute_features: Mapping[str, str]
    """The attributes that are features too, and under which name."""
    labels: Ints | None = None
    decisions: Ints | None = None
    scores: Floats | None = None
    split: Column | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints | Bools) -> "People":
        def some(values: Any) -> Any:
            return None if values is None else values[rows]

        return replace(
            self,
            numbers=self.numbers[rows],
            features=self.features.iloc[rows].reset_index(drop=True),
            groups=self.groups.iloc[rows].reset_index(drop=True),
            labels=some(self.labels),
            decisions=some(self.decisions),
            scores=some(self.scores),
            split=self.split
            and replace(
                self.split, positions=self.split.positions[rows], lines=self.split.lines[rows]
            ),
        )

    def grouped(self, by: Sequence[str]) -> tuple[list[str], Ints]:
        """The known groups, largest first, and each row's position among them or NOT_KNOWN."""
        positions, cells = pd.MultiIndex.from_frame(self.groups[list(by)]).factorize()
        sizes = np.bincount(positions)
        known = [n for n, cell in enumerate(cells) if is_known(cell)]
        if len(known) > _MOST_GROUPS:
            raise InputError(
                f"{self.source}: {' and '.join(by)} has {len(known):,} groups, and at most "
                f"{_MOST_GROUPS} can be compared; group numbers with --bins"
            )
        known.sort(key=lambda n: (-sizes[n], cells[n]))
        ranks = np.full(len(cells), NOT_KNOWN)
        ranks[known] = np.arange(len(known))
        names = [join_values(cells[n]) if len(by) > 1 else cells[n][0] for n in known]
        return names, ranks[positions]


def read_people(data: Any, asked: DataOptions) -> People:
    fields = asked.model.fields
    usual = {"label": fields.label, "decision": fields.decision, "score": fields.score}
    roles = {role: name or usual.get(role) for role, name in asked.roles.items()}
    paths = {name: attribute_columns(name, asked.model) for name in asked.attributes}
    wanted = [*filter(None, roles.values()), *(path for some in paths.values() for path in some)]
    cells = _Cells(data, wanted, asked.options)
    dialect = NumberFormat(asked.options.decimal, cells.delimiter, {*map(fold, asked.missing)})
    for name in asked.bins.keys() - paths.keys():
        raise InputError(f"--bins: {quote(name)} is not an attribute here; {suggest(name, paths)}")

    sources = {name: cells.require(*candidates) for name, candidates in paths.items()}
    taken = {*map(cells.find, [*asked.keep, *(asked.needed or ())]), *sources.values()}
    played = {role: cells.require(name) for role, name in asked.roles.items() if name}
    for role, column in roles.items():
        if column and (found := cells.find(column)) and found not in {*taken, *played.values()}:
            played.setdefault(role, found)
    for role, name in played.items():
        if name in sources.values() or [*played.values()].count(name) > 1:
            raise InputError(f"column {name} cannot be the {role} and something else too")

    try:
        groups = {
            name: _groups(
                cells.column(source),
                name,
                attribute_spec(name, source, asked.model, asked.bins, asked.missing),
                dialect,
            )
            for name, source in sources.items()
        }
        outcomes = _outcomes(cells, played, asked)
        scores = None
        if "score" in played:
            scores = read_numbers(cells.column(played["score"]), dialect, surely=True)
        features, left_out = _features(cells, sources, played, asked, dialect)
    except InputError as error:
        text = str(error).removeprefix(f"{cells.path}: ")
        raise InputError(f"{cells.path}: {text}") from None

    notes = [f"{n:,} left out: {why}." for why, n in cells.unread.most_common(_MOST_REASONS)]
    if rest := sum(n for _, n in cells.unread.most_common()[_MOST_REASONS:]):
        notes.append(f"{rest:,} left out for other reasons.")
    for kind, words in (("f", "numbers"), ("O", "categories")):
        if names := [name for name, column in features.items() if column.dtype.kind == kind]:
            notes.append(f"Features read as {words}: {', '.join(names)}.")
    if left_out:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out.items())
        notes.append(f"Not features, unless named with --keep: {listed}.")
    return People(
        cells.path.name,
        np.arange(1, len(cells.lines) + 1),
        pd.DataFrame(features),
        pd.DataFrame(groups),
        {name: f for name, source in sources.items() for f in features if cells.find(f) == source},
        outcomes.get("label"),
        outcomes.get("decision"),
        scores,
        cells.column(played["split"]) if "split" in played else None,
        notes + cells.faults,
    )


class _Cells:
    """Every column of a table, with objects in it spread over dotted names."""

    def __init__(self, data: Any, wanted: Sequence[str], options: FileOptions) -> None:
        table = open_data(data, wanted, wanted, options)
        self.path, self.delimiter = table.path, table.delimiter
        self.unread: Counter[str] = Counter()
        self.faults: list[str] = []
        if isinstance(table, FrameTable):
            frame = table.frame.set_axis(table.columns, axis=1).set_axis(range(1, len(data) + 1))
        else:
            names = [name.strip() for name in table.columns if name.strip()]
            parts = list(self._parts(open_data(data, names, names[-1:], options)))
            frame = pd.concat(parts) if parts else pd.DataFrame()
        if not len(frame):
            why = next((f"every row was rejected: {why}" for why in self.unread), None)
            raise InputError(f"{self.path}: {why or 'there are no rows'}")
        match_columns(self.path, list(frame.columns), list(frame.columns))  # Refuses repeats.
        self.lines: Ints = frame.index.to_numpy()
        self._columns = dict(_spread(frame))
        self.names = list(self._columns)

    def _parts(self, table: Table) -> Iterator[pd.DataFrame]:
        rows, examples = table.rows(), dict[str, str]()
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            records = {line: row for line, row in some if isinstance(row, dict)}
            for line, row in some:
                if line not in records:
                    why = str(row) if isinstance(row, InputError) else "not a JSON object"
                    kind = "".join(filter(str.isalpha, why))
                    self.unread[examples.setdefault(kind, f"{why}, as on line {line}")] += 1
            yield pd.DataFrame(list(records.values()), index=list(records), dtype=object)

    def find(self, name: str) -> str | None:
        position = match_columns(self.path, self.names, [name]).get(name)
        return None if position is None else self.names[position]

    def require(self, *candidates: str) -> str:
        for found in filter(None, map(self.find, candidates)):
            return found
        name = candidates[0]
        raise InputError(f"{self.path}: no column {quote(name)}; {suggest(name, self.names)}")

    def raw(self, name: str) -> pd.Series:
        return self._columns[name]

    def column(self, name: str) -> Column:
        try:
            positions, values = texts(self._columns[name])
        except TypeError:
            raise InputError(
                f"column {name} holds lists; leave it out with --drop {name}"
            ) from None
        return Column(name, values, positions, self.lines)


def _spread(frame: pd.DataFrame, prefix: str = "") -> Iterator[tuple[str, pd.Series]]:
    for name, column in frame.items():
        if column.dtype == object and isinstance(next(iter(column.dropna()), None), dict):
            inner = [cell if isinstance(cell, dict) else {} for cell in column]
            yield from _spread(pd.DataFrame(inner, dtype=object), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", column


def _groups(column: Column, name: str, spec: Attribute, dialect: NumberFormat) -> pd.Series:
    """As an audit names them: the commonest spelling, and the commonest values."""
    if spec.bins:
        codes = {fold(spell(value)) for value in spec.missing_values}
        numbers = read_numbers(column, replace(dialect, missing=codes), surely=True)
        positions, values = texts(pd.Series(numbers))
        column = Column(name, values, positions, column.lines)
    read = attribute_reader(name, spec)
    names = GroupNames(Model.model_construct(attributes={name: spec}))
    groups, sizes = np.full(len(column.values), UNKNOWN, dtype=object), column.sizes
    for position in sorted(range(len(groups)), key=lambda n: (-sizes[n], column.values[n])):
        if pair := read(column.values[position]):
            if names.find(name, pair[1]) is None:
                names.add(name, pair[1])
            groups[position] = names.find(name, pair[1])
    return pd.Series(groups[column.positions], dtype=object)


def _outcomes(cells: _Cells, played: Mapping[str, str], asked: DataOptions) -> dict[str, Ints]:
    """Labels and decisions as 1, 0 or NOT_KNOWN."""
    columns = {key: cells.column(played[key]) for key in ("label", "decision") if key in played}
    own = {"decision": asked.model.decision_values, "label": asked.model.label_values}
    readers = Coding(asked.positive, asked.negative, own).readers(
        {key: (column.name, set(column.values)) for key, column in columns.items()}
    )
    outcomes = {}
    for key, column in columns.items():
        meanings, unread = np.full(len(column.values), NOT_KNOWN), []
        for position, text in enumerate(column.values):
            try:
                meaning = readers[key](text)
                meanings[position] = NOT_KNOWN if meaning is None else meaning
            except InputError:
                unread.append(position)
        if unread:
            count = column.sizes[unread].sum()
            example = f"{quote(column.values[unread[0]])} ({column.where(unread[0])})"
            if count > _MOST_UNREAD * len(column.positions):
                raise InputError(
                    f"a {key} has two values, and {count:,} rows hold others, such as {example}; "
                    "say what each is with --positive or --negative"
                )
            cells.faults.append(f"{count:,} with a {key} that cannot be read, such as {example}.")
        outcomes[key] = meanings[column.positions]
    return outcomes


def positive_class(classes: Sequence[Any], options: DataOptions, label: str | None) -> int:
    """Which of a model's two classes is positive. If nothing says so, it is the second."""
    values = [*map(spell, classes)]
    own = {"label": options.model.label_values or options.model.decision_values}
    coding = Coding(options.positive, options.negative, own)
    try:
        read = coding.readers({"label": (label or options.model.fields.label, {*values})})["label"]
        return [*map(read, values)].index(1)
    except ValueError:
        if not options.positive:
            return 1
        listed = " and ".join(map(quote, values))
        raise InputError(f"--estimator gives {listed}; name one of them with --positive") from None


def _features(
    cells: _Cells,
    sources: Mapping[str, str],
    played: Mapping[str, str],
    asked: DataOptions,
    dialect: NumberFormat,
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The features, and why other columns are none."""
    dropped, kept, categorical = (
        {cells.require(*attribute_columns(name, asked.model)) for name in names}
        for names in (asked.drop, asked.keep, asked.categorical)
    )
    for name in kept & {*dropped, *played.values()}:
        raise InputError(f"column {name} cannot be kept as a feature: it has another use here")

    def read(name: str) -> pd.Series:
        given = cells.raw(name)
        is_categorical = name in categorical or isinstance(given.dtype, pd.CategoricalDtype)
        if given.dtype.kind in "iuf" and not is_categorical and not dialect.missing:
            return pd.Series(numbers_of(given))
        column = cells.column(name)
        numbers = None if is_categorical else read_numbers(column, dialect)
        return read_categories(column, dialect) if numbers is None else pd.Series(numbers)

    if asked.needed is not None:
        return {name: read(cells.require(name)) for name in asked.needed}, {}
    fields = asked.model.fields.model_dump()
    logged = {*map(loose, fields.pop("id")), *map(loose, fields.values())}
    protected = {source for name, source in sources.items() if name not in asked.segments}
    features, left_out = {}, {}
    for name in cells.names:
        if name in dropped or name in played.values():
            continue
        if name not in kept and (name in protected or loose(name) in logged):
            left_out[name] = "an attribute" if name in protected else "a field of a decision log"
            continue
        feature = read(name)
        if name not in kept and (why := why_no_feature(name, feature)):
            left_out[name] = why
        else:
            features[name] = feature
    if not features:
        listed = "".join(f"; {name} is {why}" for name, why in left_out.items())
        raise InputError(f"no column is left to be a feature{listed}")
    return features, left_out
