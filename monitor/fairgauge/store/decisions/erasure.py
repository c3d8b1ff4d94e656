"""Takes decisions and people out of the rows and the counts."""

from collections.abc import Collection

from fairgauge.base.arrow import from_texts
from fairgauge.store.backends.database import Tables, to_json
from fairgauge.store.decisions.change import Change, emptied, exist
from fairgauge.store.decisions.rows import Rows
from fairgauge.store.decisions.signs import forget_losses
from fairgauge.store.health import add_to_totals


class Erasure(Tables):
    def erase(
        self, model: str | None, ids: set[str], subjects: Collection[str], now: float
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
                table.apply(Change(rows, emptied(rows)), now)
                forget_losses(connection, stored_id, own)
                add_to_totals(connection, name, {"erased": (count := int(exist(rows).sum()))}, now)
                erased["decisions"] += count
                erased["subject_attributes"] += connection.execute(
                    "DELETE FROM subjects "
                    f"WHERE model = ? AND subject IN ({connection.sql.values('?', 't')})",
                    (stored_id, to_json(list(subjects))),
                ).rowcount
        self._database.scrub()
        return erased
