"""Finds decisions that are stored under the ids that an earlier `fields.id` gave them.

Read again with today's setting, each would count a second time.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from fairgauge.base.times import DAY
from fairgauge.config.model import Fields, Model
from fairgauge.counts.events import Batch, Repair
from fairgauge.counts.file_plan import IdColumns, Intent, OverlapError
from fairgauge.counts.removals import Removals
from fairgauge.store.decisions.assembly import buckets_of
from fairgauge.store.decisions.change import NULL
from fairgauge.store.decisions.taking_out import Wanted
from fairgauge.workspace.loading import with_pauses
from fairgauge.workspace.workspace import Workspace

Readings = tuple[Batch, Mapping[IdColumns, Batch]]
"""The same rows as they are read today, and with each earlier id."""
_IDS_AT_ONCE = 8000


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


def take_out(workspace: Workspace, model: str, wanted: Wanted, repair: Repair) -> int:
    """In short steps, which leave the intake its turn."""

    def steps() -> Iterator[int]:
        waiting = iter(wanted.items())
        with workspace.store.repairs.making(repair) as still_going:
            while some := dict(islice(waiting, _IDS_AT_ONCE)):
                yield workspace.store.taking_out.take(model, some, repair, time.time())
                still_going()

    return sum(with_pauses(steps())) if wanted else 0


def settle_old_ids(
    workspace: Workspace, readings: Iterable[Readings], intent: Intent, repair: Repair
) -> int:
    """Before rows are loaded: take their decisions out from under old ids, or refuse.

    Returns how many were taken out. Whoever was erased under an old id is so under the new one too.
    """
    models, store, taken = workspace.config.models, workspace.store, 0
    removals = {name: store.removals.of_model(name) for name in models}
    for today, earlier in readings:
        new_ids = _decisions(today, models)
        for columns, batch in earlier.items():
            for model, by_row in _decisions(batch, models).items():
                pairs = [
                    (old_id, bucket, new_ids[model].get(row, {}))
                    for row, old_ids in by_row.items()
                    for old_id, bucket in old_ids.items()
                    if row in new_ids[model] and old_id not in new_ids[model][row]
                ]
                if erased := _erased_under_new_ids(removals[model], pairs):
                    store.removals.add_erased_ids(model, erased)
                wanted: defaultdict[str, set[int]] = defaultdict(set)
                for old_id, bucket, _ in pairs:
                    wanted[old_id].add(bucket)
                if intent == "replace":
                    taken += take_out(workspace, model, wanted, repair)
                elif intent == "load" and (stored := store.taking_out.stored(model, wanted)):
                    again = {
                        i: [b] for old, _, ids in pairs if old in stored for i, b in ids.items()
                    }
                    if again.keys() - store.taking_out.stored(model, again):
                        raise OverlapError(_question(model, columns))
    return taken


_Row = tuple[str, int]
"""A source and a position. One message of KServe's can hold several decisions."""


def _decisions(
    batch: Batch, models: Mapping[str, Model]
) -> defaultdict[str, dict[_Row, dict[str, int]]]:
    """By model and row: the ids of its decisions, with their buckets."""
    found: defaultdict[str, dict[_Row, dict[str, int]]] = defaultdict(dict)
    for model, events in batch.events:
        buckets = buckets_of(events, models[model].bucket).tolist()
        places = events.select(["source", "position", "id"]).to_pydict().values()
        for source, position, id_, bucket in zip(*places, buckets, strict=True):
            if bucket != NULL:
                found[model].setdefault((source, position), {})[id_] = bucket
    return found


def _erased_under_new_ids(
    removals: Removals, pairs: Sequence[tuple[str, int, Mapping[str, int]]]
) -> dict[int, int]:
    times = removals.ids_erased_at([old_id for old_id, _, _ in pairs]).tolist()
    return {
        removals.key_of(new_id): at
        for (_, bucket, new_ids), at in zip(pairs, times, strict=True)
        if bucket * 10**6 <= at
        for new_id in new_ids
    }


def _question(model: str, columns: IdColumns) -> str:
    return (
        f"some of these decisions of model {model} are stored under ids from "
        f"{', '.join(columns)}, and `fields.id` has changed since, so they would count twice. "
        "Nothing was loaded. Use --replace to take the old ones out first, with their labels, or "
        "--add if they are other decisions."
    )
