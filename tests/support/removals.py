"""Erases and retracts by a project's clock, and looks for what is left."""

import json

from fairgauge.counts.ledger import Ledger
from fairgauge.workspace import repairing
from support.project import DAY, NOW
from support.stores import sql

THEN = NOW - DAY
"""When the decisions that get erased or retracted were made."""


def people(prefix, size, chosen, **fields):
    """Decisions with subjects, of which the first `chosen` are positive."""
    return [
        {
            "id": f"{prefix}{n}",
            "subject": f"p-{prefix}{n}",
            "time": THEN,
            "decision": int(n < chosen),
        }
        | fields
        for n in range(size)
    ]


def erase(project, *, subject=None, id_=None, model=None):
    project.now += 10
    erased = project.workspace.erase(model, id_, subject, project.now, "dpo", "Asked to.")
    project.now += 10
    return erased


def retract(project, model="hiring", start=THEN, end=THEN + 1, **where):
    project.now += 10
    how = where, "ops", "A load test.", False, project.now
    done = repairing.retract(project.workspace, model, start, end, *how)
    project.now += 10
    return done["decisions"]


def backlog(project, *events, sent=NOW, repair=None):
    """Commit now what was sent earlier."""
    now, project.now = project.now, sent
    batch = project.batch(events, "kafka:events[0]")
    project.now = now
    return project.store.intake.commit(batch, now, repair)


def as_file(project, name, events):
    path = project.folder / name
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def ledger(project, model="hiring"):
    """It must balance."""
    found = Ledger(*project.store.ledgers.by_model(project.now)[model])
    assert found.arrived == found.counted + found.repeats + found.waiting + found.lost
    return found


def stored_ids(project):
    return [id_ for (id_,) in sql(project, "SELECT id FROM decisions ORDER BY id")]


def left_of(project, *markers):
    """The markers that are in some byte of a SQLite store's files, or in some row on PostgreSQL."""
    if project.store_url.startswith("sqlite"):
        held = b"".join(path.read_bytes() for path in project.folder.glob("fairgauge.db*"))
    else:
        tables = sql(project, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        held = repr([sql(project, f"SELECT * FROM {table}") for (table,) in tables]).encode()
    return [marker for marker in markers if marker.encode() in held]
