"""A loop that only decodes and upserts: `bare_loop.py FILE DATABASE EVENTS_PER_COMMIT`.

It checks nothing and takes labels only after their decisions. It is as durable as fairgauge.
"""

import json
import sqlite3
import sys
from collections import Counter
from datetime import datetime
from itertools import islice
from operator import attrgetter
from pathlib import Path

import msgspec


class Attributes(msgspec.Struct, frozen=True, gc=False):
    """A person's groups."""

    sex: str
    race: str
    age: str


class Event(msgspec.Struct, gc=False):
    """A decision or a label."""

    id: str
    time: datetime | None = None
    score: float | None = None
    attributes: Attributes | None = None
    label: int | None = None


database = sqlite3.connect(sys.argv[2])
database.executescript("""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -98304; PRAGMA wal_autocheckpoint = 32000;
    CREATE TABLE decisions (id TEXT PRIMARY KEY, hour, cell, decision, bin, label) WITHOUT ROWID;
    CREATE TABLE counts (hour, cell, decision, label, n, PRIMARY KEY (hour, cell, decision, label));
    CREATE TABLE scores (hour, cell, bin, n, PRIMARY KEY (hour, cell, bin));
""")
ADD = "ON CONFLICT DO UPDATE SET n = n + excluded.n"
LABEL = "UPDATE decisions SET label = ? WHERE id = ? RETURNING hour, cell, decision"
cells: dict[Attributes | None, int] = {}
decode = msgspec.json.Decoder(Event).decode_lines

with Path(sys.argv[1]).open("rb") as file:
    while events := decode(b"".join(islice(file, int(sys.argv[3])))):
        events.sort(key=attrgetter("id"))
        rows = [
            (
                event.id,
                int(event.time.timestamp()) // 3600,
                cells.setdefault(event.attributes, len(cells)),
                int(event.score >= 0.5),
                int(event.score * 20),
            )
            for event in events
            if event.label is None
        ]
        database.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, -1)", rows)
        counts = Counter((hour, cell, decision, -1) for _, hour, cell, decision, _ in rows)
        scores = Counter((hour, cell, bin_) for _, hour, cell, _, bin_ in rows)
        for event in events:
            if event.label is not None:
                row = database.execute(LABEL, (event.label, event.id)).fetchone()
                counts[*row, -1] -= 1
                counts[*row, event.label] += 1
        for table, tally in (("counts VALUES (?, ", counts), ("scores VALUES (", scores)):
            changes = [(*key, n) for key, n in tally.items()]
            database.executemany(f"INSERT INTO {table}?, ?, ?, ?) {ADD}", changes)
        database.commit()

names = [msgspec.structs.astuple(cell) for cell in cells]
counted = database.execute("SELECT cell, decision, nullif(label, -1), n FROM counts")
print(json.dumps({"counts": [[*names[cell], *rest] for cell, *rest in counted]}))
