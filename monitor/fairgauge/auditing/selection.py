"""Which rows are audited together: those that `--where` keeps, split by any column of models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairgauge.auditing.plan import Plan
from fairgauge.base.arrow import to_codes
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, spell
from fairgauge.config.model import Attribute, Model
from fairgauge.read.parts import GroupReader
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import Table

_MOST_MODELS = 50


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows. Each loop over it is a pass over the table."""

    table: Table
    spellings: Spellings
    conditions: Sequence[tuple[GroupReader, set[str]]] = ()

    def __iter__(self) -> Iterator[RawBatch]:
        for raw in map(self.spellings.standardize, self.table.batches()):
            wanted = np.ones(len(raw), bool)
            for reader, kept in self.conditions:
                groups, codes = to_codes(reader.read(raw)[0])
                wanted &= np.array([fold(group or UNKNOWN) in kept for group in groups])[codes]
            wanted[list(raw.unread)] = True  # Any of them might have been wanted.
            yield raw.take(np.flatnonzero(wanted))

    def groups(self, reader: GroupReader) -> dict[str, str]:
        """Those that occur, by the form in which they match."""
        found: set[str] = set()
        for raw in self:
            groups, codes = to_codes(reader.read(raw)[0])
            found.update(
                groups[code] or UNKNOWN for code in set(np.delete(codes, [*raw.unread]).tolist())
            )
        return {fold(group): group for group in sorted(found, reverse=True)}

    def only(self, reader: GroupReader, groups: set[str]) -> "Selection":
        return replace(self, conditions=[*self.conditions, (reader, groups)])


def select(plan: Plan) -> dict[str, Selection]:
    """By the model's name, which is empty if there is no column of models."""
    table, options = plan.table, plan.options
    specs = [*plan.attributes.items(), *plan.filters.items()]
    numbers = [run.score for run in plan.runs if run.score]
    numbers += options.model.number_paths[1:]  # The first is the score.
    numbers += [path for name, spec in specs if spec.bins for path in _reader(name, spec).paths]
    spellings = Spellings(
        table, [*filter(None, {options.time, plan.order_by})], numbers, options.file
    )
    for raw in table.batches():
        spellings.see(raw)
    spellings.settle()

    chosen = everything = Selection(table, spellings)
    for name, spec in plan.filters.items():
        groups, kept = everything.groups(reader := _reader(name, spec)), set()
        for value in options.where[name]:
            # The version 1.0 is not the version 1, so the exact spelling is tried first.
            if (key := fold(str(value))) not in groups and (
                key := fold(spell(value))
            ) not in groups:
                fix = suggest(str(value), sorted(groups.values()))
                raise InputError(f"no row has {name} {quote(value)}; {fix}")
            kept.add(key)
        chosen = chosen.only(reader, kept)
    if plan.model_column is None:
        return {"": chosen}
    models = everything.groups(reader := _reader("model", Attribute(field=plan.model_column)))
    if len(models) > _MOST_MODELS:
        raise InputError(f"column {plan.model_column} names more than 50 models; use --where")
    return {name: chosen.only(reader, {fold(name)}) for name in sorted(models.values())} or {
        "": chosen
    }


def _reader(name: str, spec: Attribute) -> GroupReader:
    return GroupReader(name, Model.model_construct(attributes={name: spec}))
