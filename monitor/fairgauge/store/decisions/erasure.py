"""Takes decisions and people out of the rows and the counts."""

from collections.abc import Collection

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import parse_duration
from fairgauge.counts.events import Repair
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import NULL, Change, Decisions, emptied, exist
from fairgauge.store.decisions.losses import abandon_waiting, erase_losses
from fairgauge.store.decisions.rows import Rows
from fairgauge.store.definitions import Definitions
from fairgauge.store.health import add_to_totals
from fairgauge.store.repairs import record_repair


class Erasure(Tables):
    def erase(
        self,
        model: str | None,
        ids: set[str],
        subjects: Collection[str],
        repair: Repair,
        now: float,
    ) -> dict[str, int]:
        """Remove these decisions, and these subjects' records and decisions, all or none.

        Without a model this covers every model in the store, configured or not.
        """
        erased = {"decisions": 0, "subject_attributes": 0}
        with self._database.write("rows") as connection:
            for stored_id, name in connection.execute("SELECT id, name FROM models").fetchall():
                if model not in (None, name):
                    continue
                table = Rows(connection, stored_id)
                own = ids.union(table.ids_of_subjects(subjects))
                rows = table.fetch(from_texts([*own]))
                table.apply(change := Change(rows, emptied(rows)), now)
                self._account(connection, stored_id, name, own, rows)
                add_to_totals(connection, name, {"erased": (count := int(exist(rows).sum()))}, now)
                erased["decisions"] += count
                if count:
                    self._record(connection, repair, name, count, change, now)
                erased["subject_attributes"] += connection.execute(
                    "DELETE FROM subjects "
                    f"WHERE model = ? AND subject IN ({connection.sql.values('?', 't')})",
                    (stored_id, to_json(list(subjects))),
                ).rowcount
        self._database.scrub()
        return erased

    def _account(
        self, connection: Connection, stored_id: int, model: str, ids: set[str], rows: Decisions
    ) -> None:
        """What was lost or waiting under these ids stays lost, but says nothing of a person."""
        emptied_cells = {*rows["cell"].tolist(), *erase_losses(connection, stored_id, ids)}
        if (rows["waiting_since"] != NULL).any():
            abandon_waiting(connection, stored_id, rows, self._bucket(model), keep_cells=False)
        free_slots(connection, stored_id, emptied_cells - {NULL})

    def _bucket(self, model: str) -> int:
        return round(parse_duration(Definitions(self._database).latest()[model]["bucket"]))

    def _record(
        self,
        connection: Connection,
        repair: Repair,
        model: str,
        count: int,
        change: Change,
        now: float,
    ) -> None:
        """Put it on the record, with no ids. Parts that had no decision yet are in no period."""
        buckets = change.before["bucket"][change.before["bucket"] != NULL]
        period = int(now), int(now)
        if len(buckets):
            period = int(buckets.min()), int(buckets.max()) + self._bucket(model)
        record_repair(connection, repair, model, count, period, now, [change.counts()])
