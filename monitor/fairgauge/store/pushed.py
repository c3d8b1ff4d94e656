"""Keeps finished counts. Those of one source, model and bucket replace what it sent before."""

from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np

from fairgauge.base.groups import Cell
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair
from fairgauge.counts.families import COLUMNS, KEYS, Family
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.pushed import Push, PushedBucket, RefusedPush
from fairgauge.counts.statistics import NEGATIVE, POSITIVE
from fairgauge.counts.sums import merge_rows
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.cells import NO_CELL, Cells
from fairgauge.store.decisions.change import NULL
from fairgauge.store.decisions.losses import SumKey, add_lost
from fairgauge.store.decisions.rows import Rows
from fairgauge.store.definitions import model_id
from fairgauge.store.health import add_to_totals
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.repairs import hourly, record_repair
from fairgauge.store.settings_used import add_by_settings
from fairgauge.store.volumes import add_counts_source

_OWN = "model = ? AND bucket = ? AND source = ?"


class _Body(msgspec.Struct):
    """As the table `pushed` holds it. The cells go by their ids."""

    rows: dict[Family, list[list[int]]] = {}
    lost: dict[str, int] = {}
    lost_by_cell: list[tuple[str, int, int]] = []
    counted_under: int = NULL

    @property
    def counted(self) -> int:
        return sum(sum(row[2:]) for row in self.rows.get("outcomes", ()))

    @property
    def size(self) -> int:
        """The decisions that it speaks of."""
        return self.counted + self.lost.get("decision", 0)

    def lost_sums(self, bucket: int) -> Counter[SumKey]:
        sums = Counter({SumKey(bucket, p, "rejected", NO_CELL): n for p, n in self.lost.items()})
        for part, cell, n in self.lost_by_cell:
            sums[SumKey(bucket, part, "rejected", cell)] += n
            sums[SumKey(bucket, part, "rejected", NO_CELL)] -= n
        return sums

    def by_settings(self, sign: int) -> list[tuple[int, ...]]:
        rows = self.rows.get("outcomes", []) if self.counted_under != NULL else []
        return [(*row[:2], self.counted_under, sign * sum(row[2:])) for row in rows]


class Pushed:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def replace(self, push: Push, bucket: PushedBucket, author: str, now: float) -> bool:
        """One bucket, in a transaction of its own. Returns whether that changed anything."""
        with self._database.write("rows") as connection:
            now, stored = not_before_confirmed(connection, now), model_id(connection, push.model)
            assert stored is not None, "the model's definition must be recorded first"
            (cells := Cells(stored, model := self._models[push.model])).refresh(connection)
            key = stored, bucket.start, push.source
            row = connection.execute(f"SELECT body FROM pushed WHERE {_OWN}", key).fetchone()
            old, new = (
                msgspec.json.decode(row[0], type=_Body) if row else _Body(),
                _body(bucket, cells),
            )
            for source in (push.source, ""):
                _set_hole(connection, stored, bucket.start, source, {})
            # What the source sent before is replaced, and so has become a repeat.
            counted, lost_rows = new.counted - old.counted, new.size - new.counted
            lost_rows -= old.size - old.counted
            add_to_ledger(connection, stored, Ledger(new.size, counted, old.size, 0, lost_rows))
            if row and old == new:
                return False
            connection.execute(f"DELETE FROM pushed WHERE {_OWN}", key)
            connection.execute("INSERT INTO pushed VALUES (?, ?, ?, ?)", (*key, to_json(new)))
            change, lost = _difference(new, old), new.lost_sums(bucket.start)
            lost.subtract(old.lost_sums(bucket.start))
            Rows(connection, stored).add_counts(change, [bucket.start], now)
            end = bucket.start + model.bucket
            add_counts_source(connection, stored, push.source, change, end, now)
            add_lost(connection, stored, lost)
            add_by_settings(connection, stored, old.by_settings(-1))
            add_by_settings(connection, stored, new.by_settings(1))
            add_to_totals(connection, push.model, {"accepted": _added(change)}, now)
            connection.execute("UPDATE models SET last_event_at = ? WHERE id = ?", (now, stored))
            if gone := _taken_back(change):
                repair = Repair(
                    "counts", hourly("counts", push.source, now), author, "", push.source
                )
                period = bucket.start, end
                record_repair(connection, repair, push.model, gone, period, now, [change])
        return True

    def refuse(self, refused: RefusedPush) -> None:
        """Keep what each bucket would have added as a hole, until its source sends a good body."""
        with self._database.write("rows") as connection:
            stored = model_id(connection, refused.model)
            assert stored is not None, "the model's definition must be recorded first"
            (cells := Cells(stored, self._models[refused.model])).refresh(connection)
            usual = _usual_size(connection, stored, refused.source)
            for start, by_cell, is_whole in refused.holes:
                hole = Counter[int]()
                for cell, n in by_cell.items():
                    hole[cells.id_of_lost(cell)] += n
                if not is_whole:
                    hole[NO_CELL] += max(usual, 1, hole.total()) - hole.total()
                size, key = hole.total(), (stored, start, refused.source)
                if row := connection.execute(
                    f"SELECT body FROM pushed WHERE {_OWN}", key
                ).fetchone():
                    held = msgspec.json.decode(row[0], type=_Body).size
                    hole = Counter({NO_CELL: size - held})
                add_to_ledger(connection, stored, Ledger(arrived=size, repeats=size))
                _set_hole(connection, *key, +hole)

    def reach(self, push: Push) -> None:
        """Call it once the buckets are in. The time only rises: an old body may come again."""
        with self._database.write() as connection:
            connection.execute(
                "INSERT INTO sources VALUES (?, ?, ?) ON CONFLICT (model, source) DO UPDATE SET "
                "until = CASE WHEN sources.until > excluded.until "
                "THEN sources.until ELSE excluded.until END",
                (model_id(connection, push.model), push.source, push.until),
            )


def _usual_size(connection: Connection, model: int, source: str) -> int:
    """The most decisions in one of a source's latest buckets, or in any source's if it is empty."""
    query = "SELECT body FROM pushed WHERE model = ? AND ? IN (source, '') ORDER BY bucket DESC"
    latest = connection.execute(f"{query} LIMIT 3", (model, source)).fetchall()
    return max((msgspec.json.decode(text, type=_Body).size for (text,) in latest), default=0)


def _set_hole(
    connection: Connection, model: int, bucket: int, source: str, by_cell: Mapping[int, int]
) -> None:
    """Replace a source's hole in a bucket. What it no longer holds was a repeat."""
    key, change = (model, bucket, source), Counter(by_cell)
    if row := connection.execute(f"SELECT by_cell FROM holes WHERE {_OWN}", key).fetchone():
        change.subtract(msgspec.json.decode(row[0], type=dict[int, int]))
        connection.execute(f"DELETE FROM holes WHERE {_OWN}", key)
    if by_cell:
        connection.execute("INSERT INTO holes VALUES (?, ?, ?, ?)", (*key, to_json(dict(by_cell))))
    sums = {SumKey(bucket, "decision", "refused", cell): n for cell, n in change.items()}
    add_lost(connection, model, sums)
    add_to_ledger(connection, model, Ledger(lost=change.total(), repeats=-change.total()))


def _body(bucket: PushedBucket, cells: Cells) -> _Body:
    """The largest groups are admitted first, so that the smallest overflow."""
    counts, sizes = bucket.counts, np.zeros(len(bucket.counts.cells))
    np.add.at(sizes, counts.outcomes[:, 1], counts.statistics.total())
    ids, body = np.zeros(len(sizes), np.int64), _Body({}, bucket.lost, [], cells.counted_under)
    for index in np.argsort(-sizes, kind="stable").tolist():
        cell: Cell = tuple((name, cells.admit(name, value)) for name, value in counts.cells[index])
        ids[index] = cells.id_of(cell)
    for family, keys in KEYS.items():
        if len(rows := counts.rows(family).copy()):
            rows[:, 1] = ids[rows[:, 1]]
            body.rows[family] = merge_rows(rows, len(keys)).tolist()
    body.lost_by_cell = sorted((p, cells.id_of_lost(cell), n) for p, cell, n in bucket.lost_by_cell)
    return body


def _difference(new: _Body, old: _Body) -> Counts:
    found = {}
    for family, keys in KEYS.items():
        added, taken = (
            np.array(body.rows.get(family, ()), np.int64).reshape(-1, len(COLUMNS[family]))
            for body in (new, old)
        )
        taken[:, len(keys) :] *= -1
        found[family] = merge_rows(np.concatenate([added, taken]), len(keys))
    return Counts().with_rows(found)


def _added(change: Counts) -> int:
    return max(int(change.statistics.total().sum()), 0)


def _taken_back(change: Counts) -> int:
    """How many decisions have left their cell or side. New decisions and labels take none back."""
    sides = (change.statistics.total(side) for side in (NEGATIVE, POSITIVE, ["undecided"]))
    return -sum(int(own[own < 0].sum()) for own in sides)


def forget_pushed(connection: Connection, model: int, bucket: int, cells: list[int] | None) -> None:
    """For a retraction, which has removed the counts of these cells, or of all."""
    own = "FROM pushed WHERE model = ? AND bucket = ?"
    found = connection.execute(f"SELECT source, body {own}", (model, bucket)).fetchall()
    connection.execute(f"DELETE {own}", (model, bucket))
    for source, text in found if cells is not None else ():
        body, gone = msgspec.json.decode(text, type=_Body), set(cells or ())
        body.rows = {
            f: [row for row in rows if row[1] not in gone] for f, rows in body.rows.items()
        }
        for part, cell, n in body.lost_by_cell:
            body.lost[part] -= n if cell in gone else 0
        body.lost_by_cell = [each for each in body.lost_by_cell if each[1] not in gone]
        connection.execute(
            "INSERT INTO pushed VALUES (?, ?, ?, ?)", (model, bucket, source, to_json(body))
        )
