"""Reads a file or data frame as people: their features, groups and outcomes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, is_known, join_values, spell
from fairgauge.config.model import GroupNames, Model
from fairgauge.mitigate.encoding import as_text, numbers
from fairgauge.mitigate.features import (
    NumberFormat,
    read_categories,
    read_numbers,
    where,
    why_no_feature,
)
from fairgauge.mitigate.settings import DataOptions
from fairgauge.mitigate.source import WholeTable
from fairgauge.read.tables.arguments import attribute_columns, attribute_spec
from fairgauge.read.tables.header import loose
from fairgauge.read.values import attribute_reader

Roles = Mapping[str, str]
"""The column that holds each attribute, or each of the label, decision, score and split."""

NOT_KNOWN = -1
_MOST_REASONS = 5
_MOST_UNREAD = 0.1
_MOST_GROUPS = 50


@dataclass(frozen=True)
class People:
    """A table's rows as people: their features, their groups, and any outcomes."""

    source: str
    features: pd.DataFrame
    groups: pd.DataFrame
    """A column of group names for each attribute."""
    attribute_features: Mapping[str, str]
    """The attributes that are features too, and under which name."""
    notes: list[str]
    labels: Ints | None
    decisions: Ints | None
    scores: Floats | None
    split: pd.Series | None

    def grouped(self, by: Sequence[str]) -> tuple[list[str], Ints]:
        """The known groups, largest first, and each row's position among them or NOT_KNOWN."""
        positions, cells = pd.MultiIndex.from_frame(self.groups[list(by)]).factorize()
        sizes = np.bincount(positions)
        named = [n for n, cell in enumerate(cells) if is_known(cell)]
        if len(named) > _MOST_GROUPS:
            raise InputError(
                f"{self.source}: {' and '.join(by)} has {len(named):,} groups, and at most "
                f"{_MOST_GROUPS} can be compared; group numbers with --bins"
            )
        named.sort(key=lambda n: (-sizes[n], cells[n]))
        ranks = np.full(len(cells), NOT_KNOWN)
        ranks[named] = np.arange(len(named))
        names = [join_values(cells[n]) if len(by) > 1 else cells[n][0] for n in named]
        return names, ranks[positions]


def read_people(data: Any, options: DataOptions) -> People:
    """Read a file or a data frame. A column is an attribute, has a role, or may be a feature."""
    fields = options.model.fields
    usual = {"label": fields.label, "decision": fields.decision, "score": fields.score}
    roles = {role: name or usual.get(role) for role, name in options.roles.items()}
    paths = {name: attribute_columns(name, options.model) for name in options.attributes}
    wanted = [*filter(None, roles.values()), *chain.from_iterable(paths.values())]
    table = WholeTable(data, wanted, options.file_options)
    form = NumberFormat(
        options.file_options.decimal, table.delimiter, {*map(fold, options.missing)}
    )
    if strangers := options.bins.keys() - paths.keys():
        name = min(strangers)
        raise InputError(f"--bins: {quote(name)} is not an attribute here; {suggest(name, paths)}")

    sources = {name: table.require(*candidates) for name, candidates in paths.items()}
    played = _role_columns(table, roles, sources, options)

    notes = [f"{n:,} left out: {why}." for why, n in table.unread.most_common(_MOST_REASONS)]
    if rest := sum(n for _, n in table.unread.most_common()[_MOST_REASONS:]):
        notes.append(f"{rest:,} left out for other reasons.")
    try:
        groups = {
            n: _groups(as_text(table.columns[c]), n, options, form) for n, c in sources.items()
        }
        by_role = {role: as_text(table.columns[name]) for role, name in played.items()}
        outcomes, faults = _outcomes(by_role, options)
        scores = read_numbers(by_role["score"], form, surely=True) if "score" in by_role else None
        features, left_out = _features(table, sources, played, options, form)
    except InputError as error:
        raise InputError(f"{table.path}: {str(error).removeprefix(f'{table.path}: ')}") from None

    for kind, words in (("f", "numbers"), ("O", "categories")):
        if names := [name for name, column in features.items() if column.dtype.kind == kind]:
            notes.append(f"Features read as {words}: {', '.join(names)}.")
    if left_out:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out.items())
        notes.append(f"Not features, unless named with --keep: {listed}.")
    attribute_features = {
        name: f for name, source in sources.items() for f in features if table.find(f) == source
    }
    return People(
        source=table.path.name,
        features=pd.DataFrame(features),
        groups=pd.DataFrame(groups),
        attribute_features=attribute_features,
        notes=notes + faults,
        labels=outcomes.get("label"),
        decisions=outcomes.get("decision"),
        scores=scores,
        split=by_role.get("split"),
    )


def _role_columns(
    table: WholeTable, roles: Mapping[str, str | None], sources: Roles, options: DataOptions
) -> Roles:
    """Each role's column: the one that the user named, or else its usual one if that is free."""
    taken = {*map(table.find, [*options.keep, *(options.needed or ())]), *sources.values()}
    played = {role: table.require(name) for role, name in options.roles.items() if name}
    for role, name in roles.items():
        if name and (column := table.find(name)) and column not in {*taken, *played.values()}:
            played.setdefault(role, column)
    for role, column in played.items():
        if column in sources.values() or [*played.values()].count(column) > 1:
            raise InputError(f"column {column} cannot be the {role} and something else too")
    return played


def _groups(column: pd.Series, name: str, options: DataOptions, form: NumberFormat) -> pd.Series:
    """Each row's group, named as in an audit: by the commonest spellings and values."""
    spec = attribute_spec(name, column.name, options.model, options.bins, options.missing)
    if spec.bins:
        form = replace(form, missing={fold(spell(value)) for value in spec.missing_values})
        column = as_text(pd.Series(read_numbers(column, form, surely=True)))
    read = attribute_reader(name, spec)
    names = GroupNames(Model.model_construct(attributes={name: spec}))
    groups, sizes = {}, column.value_counts().to_dict()
    for text in sorted(sizes, key=lambda text: (-sizes[text], text)):
        if group := read(text):
            if names.find(name, group) is None:
                names.add(name, group)
            groups[text] = names.find(name, group)
    return pd.Series([groups.get(text, UNKNOWN) for text in column.tolist()], dtype=object)


def _outcomes(
    by_role: Mapping[str, pd.Series], options: DataOptions
) -> tuple[dict[str, Ints], list[str]]:
    """Labels and decisions as 1, 0 or NOT_KNOWN, and notes on those that cannot be read."""
    columns = {key: by_role[key] for key in ("label", "decision") if key in by_role}
    readers = options.coding.readers({key: (c.name, {*c.unique()}) for key, c in columns.items()})
    outcomes, faults = {}, []
    for key, column in columns.items():
        meanings = {}
        for text in column.unique():
            with suppress(InputError):
                meanings[text] = readers[key](text)
        if count := len(unread := column[~column.isin(meanings)]):
            example = f"{quote(unread.iloc[0])} ({where(column, unread.iloc[0])})"
            if count > _MOST_UNREAD * len(column):
                raise InputError(
                    f"a {key} has two values, and {count:,} rows hold others, such as {example}; "
                    "say what each is with --positive or --negative"
                )
            faults.append(f"{count:,} with a {key} that cannot be read, such as {example}.")
        outcomes[key] = column.map(meanings).astype(float).fillna(NOT_KNOWN).to_numpy(np.int64)
    return outcomes, faults


def _features(
    table: WholeTable, sources: Roles, played: Roles, options: DataOptions, form: NumberFormat
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The features, and why other columns are none."""
    dropped, kept, categorical = (
        {table.require(*attribute_columns(name, options.model)) for name in names}
        for names in (options.drop, options.keep, options.categorical)
    )
    if clashes := kept & {*dropped, *played.values()}:
        name = min(clashes)
        raise InputError(f"column {name} cannot be kept as a feature: it has another use here")

    def read(name: str) -> pd.Series:
        original = table.columns[name]
        is_categorical = name in categorical or isinstance(original.dtype, pd.CategoricalDtype)
        if original.dtype.kind in "iuf" and not is_categorical and not form.missing:
            return pd.Series(numbers(original))
        column = as_text(original)
        values = None if is_categorical else read_numbers(column, form)
        return read_categories(column, form) if values is None else pd.Series(values)

    if options.needed is not None:
        return {name: read(table.require(name)) for name in options.needed}, {}
    fields = options.model.fields.model_dump()
    logged = {*map(loose, fields.pop("id")), *map(loose, filter(None, fields.values()))}
    protected = {source for name, source in sources.items() if name not in options.segments}
    features, left_out = {}, {}
    for name in table.columns:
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
