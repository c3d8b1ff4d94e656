"""Takes decisions out by their ids, because the same people are about to come under other ids."""

from collections.abc import Collection, Mapping

import numpy as np

from fairgauge.base.arrow import from_texts
from fairgauge.config.model import Model
from fairgauge.counts.events import Repair
from fairgauge.store.backends.database import Connection, Database
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import NULL, Change, Decisions, emptied
from fairgauge.store.decisions.losses import stored_losses, take_back_losses
from fairgauge.store.decisions.rows import DecisionTable, id_keys
from fairgauge.store.definitions import model_id
from fairgauge.store.repairs import record_repair

Wanted = Mapping[str, Collection[int] | None]
"""Ids, each with the buckets that its decision may be in, or None for any. A decision in another
bucket is somebody else's, whose id happens to be the same."""


def _is_wanted(wanted: Wanted, id_: str, bucket: int) -> bool:
    buckets = wanted[id_]
    return bucket != NULL and (buckets is None or bucket in buckets)


def _wanted_rows(connection: Connection, model_id: int, wanted: Wanted) -> Decisions:
    rows = DecisionTable(connection, model_id).fetch(from_texts([*wanted]))
    places = zip(rows["id"].tolist(), rows["bucket"].tolist(), strict=True)
    is_chosen = np.array([_is_wanted(wanted, *place) for place in places], bool)
    return {name: column[is_chosen] for name, column in rows.items()}


class TakingOut:
    """The part of the store that removes decisions whose ids are about to change."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def stored(self, model: str, wanted: Wanted) -> set[str]:
        """The wanted ids that have a stored decision in one of their buckets."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            assert stored_id is not None, "the model's definition must be recorded first"
            return set(_wanted_rows(connection, stored_id, wanted)["id"].tolist())

    def take(self, model: str, wanted: Wanted, repair: Repair, now: float) -> int:
        """Remove the decisions with their labels and losses, on the record. Returns how many."""
        with self._database.write("rows") as connection:
            stored_id = model_id(connection, model)
            assert stored_id is not None, "the model's definition must be recorded first"
            _clear_losses(connection, stored_id, wanted)
            rows = _wanted_rows(connection, stored_id, wanted)
            if not (count := len(buckets := rows["bucket"])):
                return 0
            DecisionTable(connection, stored_id).apply(change := Change(rows, emptied(rows)), now)
            period = int(buckets.min()), int(buckets.max()) + self._models[model].bucket
            record_repair(connection, repair, model, count, period, now, [change.counts()])
            free_slots(connection, stored_id, set(rows["cell"].tolist()))
            return count


def _clear_losses(connection: Connection, model_id: int, wanted: Wanted) -> None:
    """Take back the ids' losses. Rows that are still faulty are lost again under their new ids."""
    id_of = dict(zip(id_keys(model_id, wanted).tolist(), wanted, strict=True))
    losses = [
        loss
        for loss in stored_losses(connection, model_id, id_of)
        if _is_wanted(wanted, id_of[loss.id_key], loss.bucket)
    ]
    take_back_losses(connection, model_id, losses)
