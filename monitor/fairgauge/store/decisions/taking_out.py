"""Takes decisions out by their ids, because the same people are about to come under other ids."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from fairgauge.base.arrow import from_texts
from fairgauge.config.model import Model
from fairgauge.counts.events import Repair
from fairgauge.counts.ledger import Ledger
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import NULL, Change, Decisions, emptied
from fairgauge.store.decisions.losses import SumKey, add_lost
from fairgauge.store.decisions.rows import Rows, id_keys
from fairgauge.store.decisions.standing_losses import part_and_cause
from fairgauge.store.definitions import model_id
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.repairs import record_repair

Wanted = Mapping[str, Collection[int] | None]
"""Ids, each with the buckets that its decision may be in, or None for any. A decision in another
bucket is somebody else's, whose id happens to be the same."""


def _is_wanted(wanted: Wanted, id_: str, bucket: int) -> bool:
    buckets = wanted[id_]
    return bucket != NULL and (buckets is None or bucket in buckets)


def _stored(connection: Connection, model: int, wanted: Wanted) -> Decisions:
    rows = Rows(connection, model).fetch(from_texts([*wanted]))
    places = zip(rows["id"].tolist(), rows["bucket"].tolist(), strict=True)
    found = np.array([_is_wanted(wanted, *place) for place in places], bool)
    return {name: column[found] for name, column in rows.items()}


class TakingOut:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def stored(self, model: str, wanted: Wanted) -> set[str]:
        """Those of the ids that have such a decision."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            assert stored_id is not None, "the model's definition must be recorded first"
            return set(_stored(connection, stored_id, wanted)["id"].tolist())

    def take(self, model: str, wanted: Wanted, repair: Repair, now: float) -> int:
        """Remove the decisions with their labels and losses, on the record. Returns how many."""
        with self._database.write("rows") as connection:
            stored_id = model_id(connection, model)
            assert stored_id is not None, "the model's definition must be recorded first"
            _clear_losses(connection, stored_id, wanted)
            rows = _stored(connection, stored_id, wanted)
            if not (count := len(buckets := rows["bucket"])):
                return 0
            Rows(connection, stored_id).apply(change := Change(rows, emptied(rows)), now)
            period = int(buckets.min()), int(buckets.max()) + self._models[model].bucket
            record_repair(connection, repair, model, count, period, now, [change.counts()])
            free_slots(connection, stored_id, set(rows["cell"].tolist()))
            return count


def _clear_losses(connection: Connection, model: int, wanted: Wanted) -> None:
    """If the rows are still faulty, they are lost again under their new ids."""
    id_of = dict(zip(id_keys(model, wanted).tolist(), wanted, strict=True))
    found = connection.execute(
        "SELECT id_key, part, bucket, cell, number, whole_row FROM losses "
        f"WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})",
        (model, to_json(sorted(id_of))),
    ).fetchall()
    sums, rows, cleared = Counter[SumKey](), 0, []
    for key, name, bucket, cell, number, whole_row in found:
        if _is_wanted(wanted, id_of[key], bucket):
            sums[SumKey(bucket, *part_and_cause(name), cell)] -= number
            rows += number if whole_row else 0
            cleared.append((model, key, name))
    delete = "DELETE FROM losses WHERE model = ? AND id_key = ? AND part = ?"
    connection.executemany(delete, cleared)
    add_lost(connection, model, sums)
    add_to_ledger(connection, model, Ledger(lost=-rows, repeats=rows))
