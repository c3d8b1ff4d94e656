"""The record of changes to what was already counted."""

from fairgauge.base.times import Period, format_time
from fairgauge.counts.events import Repair, RepairRecord
from fairgauge.store.backends.database import Connection, Tables


def record_repair(
    connection: Connection, repair: Repair, model: str, decisions: int, period: Period, now: float
) -> None:
    """One step's, in that step's transaction, so that a repair which is cut off still shows."""
    greatest = connection.sql.greatest
    with connection.at_commit():
        connection.execute(
            "INSERT INTO repairs (kind, name, author, reason, source, model, started_at, at, "
            "decisions, first, last) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (name, model) DO UPDATE SET at = excluded.at, "
            "decisions = repairs.decisions + excluded.decisions, "
            f"first = -{greatest}(-repairs.first, -excluded.first), "
            f"last = {greatest}(repairs.last, excluded.last)",
            (*repair, model, now, now, decisions, *period),
        )


def hourly(kind: str, source: str, now: float) -> str:
    """The name of a repair that goes on all the time, and so is recorded by the hour."""
    return f"{kind} {int(now // 3600)} {source}"


class Repairs(Tables):
    def touching(self, period: Period, since: float = -1e18) -> list[RepairRecord]:
        """Those that changed some of a period's decisions, with a step since a time."""
        rows = self._database.rows(
            "SELECT id, started_at, kind, model, author, reason, source, decisions, first, last "
            "FROM repairs WHERE last > ? AND first < ? AND at >= ? ORDER BY id",
            (*period, since),
        )
        return [
            {"id": id_, "at": format_time(at), "kind": kind, "model": model, "by": author,
             "reason": reason, "source": source, "decisions": decisions,
             "from": format_time(first), "to": format_time(last)}
            for id_, at, kind, model, author, reason, source, decisions, first, last in rows
        ]  # fmt: skip
