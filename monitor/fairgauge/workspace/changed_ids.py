"""Finds decisions that are stored under the ids that an earlier `fields.id` gave them.

Read again with today's setting, each would count a second time.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from fairgauge.base.times import DAY
from fairgauge.config.model import Fields, Model
from fairgauge.counts.events import Batch, Repair
from fairgauge.counts.file_plan import IdColumns, Intent, OverlapError
from fairgauge.counts.file_rows import FileRows
from fairgauge.store.decisions.assembly import buckets_of
from fairgauge.store.decisions.change import NULL
from fairgauge.store.decisions.taking_out import Wanted
from fairgauge.workspace import loading
from fairgauge.workspace.workspace import Workspace

Readings = tuple[Batch, Mapping[IdColumns, Batch]]
"""The same rows as they are read today, and with each earlier id."""
_ByRow = dict[tuple[str, int], dict[str, int]]
"""Decisions' ids and buckets, by source and position. One of KServe's messages holds several."""
_IDS_AT_ONCE = 8000


class _Renaming(NamedTuple):
    """A decision's id under an earlier `fields.id`, and the ids that its row gives today."""

    old_id: str
    bucket: int
    new_ids: Mapping[str, int]
    """Each with its bucket."""


def earlier_ids(workspace: Workspace) -> dict[IdColumns, float]:
    """Each `fields.id` that a model has given up, with the latest time of a decision under it."""
    held, given_up = dict[str, IdColumns](), dict[IdColumns, float]()
    for at, model, definition in workspace.store.definitions.history():
        stated = definition.get("fields", {})
        columns = Fields.model_validate({key: stated[key] for key in stated.keys() & {"id"}}).id
        if held.get(model, columns) != columns:
            given_up[held[model]] = at + DAY  # Clocks differ, and replicas change one by one.
        held[model] = columns
    for name, spec in workspace.config.models.items():
        if held.get(name, spec.fields.id) != spec.fields.id:  # The store has not heard of it yet.
            given_up[held[name]] = math.inf
    return given_up


class OldIds:
    """What one load or replay does about the decisions that it brings again under other ids."""

    def __init__(
        self, workspace: Workspace, repair: Repair, still_going: Callable[[], object] = lambda: None
    ) -> None:
        """`still_going` is called after each step: see `Repairs.making`."""
        self._models, self._store = workspace.config.models, workspace.store
        self._repair, self._still_going = repair, still_going
        self._removals_of = cache(workspace.store.removals.of_model)
        self.taken_out = 0

    def take_out(self, model: str, wanted: Wanted) -> None:
        """Take decisions out of the store, in short steps that leave the intake its turn."""
        waiting = iter(wanted.items())
        while step := dict(islice(waiting, _IDS_AT_ONCE)):
            self.taken_out += self._store.taking_out.take(model, step, self._repair, time.time())
            self._still_going()
            time.sleep(loading.PAUSE_SECONDS)

    def settle(self, readings: Iterable[Readings], intent: Intent) -> None:
        """Before rows are loaded: take their decisions out from under the old ids, or refuse."""
        for today, earlier in readings:
            new_ids = _decisions(today, self._models)
            for columns, batch in earlier.items():
                for model, old_ids in _decisions(batch, self._models).items():
                    self._settle(model, columns, _renamings(old_ids, new_ids[model]), intent)

    def _settle(
        self, model: str, columns: IdColumns, renamings: Sequence[_Renaming], intent: Intent
    ) -> None:
        self._carry_erasures(model, renamings)
        wanted: defaultdict[str, set[int]] = defaultdict(set)
        for renaming in renamings:
            wanted[renaming.old_id].add(renaming.bucket)
        if intent == "replace":
            self.take_out(model, wanted)
        elif intent == "load" and (stored := self._store.taking_out.stored(model, wanted)):
            again = {
                new_id: [bucket]
                for renaming in renamings
                if renaming.old_id in stored
                for new_id, bucket in renaming.new_ids.items()
            }
            if again.keys() - self._store.taking_out.stored(model, again):
                raise OverlapError(_question(model, columns))

    def carry_erasures_of_rows(self, model: str, old: FileRows, new: FileRows) -> None:
        """Keep out the erased rows of a file without ids, once they are numbered anew."""
        if self._removals_of(model).ids:
            pairs = zip(old.ids(), new.ids(), strict=True)
            self._carry_erasures(model, [_Renaming(then, 0, {now: 0}) for then, now in pairs])

    def _carry_erasures(self, model: str, renamings: Sequence[_Renaming]) -> None:
        """A decision that was erased by its old id stays out under its new one."""
        removals = self._removals_of(model)
        times = removals.ids_erased_at([renaming.old_id for renaming in renamings]).tolist()
        erased = {
            removals.key_of(new_id): at
            for renaming, at in zip(renamings, times, strict=True)
            if renaming.bucket * 10**6 <= at
            for new_id in renaming.new_ids
        }
        if erased:
            self._store.removals.add_erased_ids(model, erased)


def _decisions(batch: Batch, models: Mapping[str, Model]) -> defaultdict[str, _ByRow]:
    """A batch's decisions, by model and row."""
    by_model: defaultdict[str, _ByRow] = defaultdict(dict)
    for model, events in batch.events:
        buckets = buckets_of(events, models[model].bucket).tolist()
        places = events.select(["source", "position", "id"]).to_pydict().values()
        for source, position, id_, bucket in zip(*places, buckets, strict=True):
            if bucket != NULL:
                by_model[model].setdefault((source, position), {})[id_] = bucket
    return by_model


def _renamings(old: _ByRow, new: _ByRow) -> list[_Renaming]:
    return [
        _Renaming(old_id, bucket, new[row])
        for row in old.keys() & new.keys()
        for old_id, bucket in old[row].items()
        if old_id not in new[row]
    ]


def _question(model: str, columns: IdColumns) -> str:
    return (
        f"some of these decisions of model {model} are stored under ids from "
        f"{', '.join(columns)}, and `fields.id` has changed since, so they would count twice. "
        "Nothing was loaded. Use --replace to take the old ones out first, with their labels, or "
        "--add if they are other decisions."
    )
