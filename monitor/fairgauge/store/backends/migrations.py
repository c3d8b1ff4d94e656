"""The store's format. A released step never changes: a new format is a new step at the end.

The steps are written for SQLite, and `postgres.py` translates their types. Times are epoch
seconds, except on `decisions`, `labels` and `subjects`, where they order events: microseconds.
"""

_INITIAL = """
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    last_event_at REAL,
    waiting INTEGER NOT NULL DEFAULT 0  -- rows of `decisions` that have no decision yet
);
CREATE TABLE model_definitions (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    at REAL NOT NULL,
    definition TEXT NOT NULL
);
CREATE TABLE group_values (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    attribute TEXT NOT NULL,
    shown TEXT NOT NULL
);
CREATE TABLE cells (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    pairs TEXT NOT NULL,  -- JSON: sorted [attribute, value] pairs, without unknown values
    digest TEXT NOT NULL,
    UNIQUE (model, digest)
);

CREATE TABLE decisions (
    number INTEGER NOT NULL PRIMARY KEY,
    model INTEGER NOT NULL,
    id TEXT NOT NULL,
    bucket INTEGER,  -- null until the decision itself arrives
    decision INTEGER,
    score_bin INTEGER,
    cell INTEGER,
    attributes_time INTEGER,
    older_attributes TEXT,  -- JSON: the time of each attribute older than attributes_time
    waiting_since INTEGER,  -- seconds; null once the decision has arrived
    subject TEXT
);
CREATE INDEX decisions_by_bucket ON decisions (model, bucket) WHERE bucket IS NOT NULL;
CREATE INDEX decisions_waiting ON decisions (model, waiting_since) WHERE waiting_since IS NOT NULL;
CREATE INDEX decisions_by_subject ON decisions (model, subject) WHERE subject IS NOT NULL;
-- The index of ids. As a table it can be written in its own order: see `rows.id_keys`.
CREATE TABLE id_keys (
    id_key INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (id_key, number)
) WITHOUT ROWID;
-- Labels arrive in no order. In a narrow table, many share each page that has to be rewritten.
CREATE TABLE labels (
    number INTEGER NOT NULL PRIMARY KEY,
    label INTEGER NOT NULL,
    label_time INTEGER NOT NULL
);
CREATE TABLE subjects (
    model INTEGER NOT NULL,
    subject TEXT NOT NULL,
    attribute TEXT NOT NULL,
    since INTEGER NOT NULL,
    shown TEXT NOT NULL,
    PRIMARY KEY (model, subject, attribute)
) WITHOUT ROWID;

CREATE TABLE buckets (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    last_arrival REAL NOT NULL,
    sealed INTEGER NOT NULL DEFAULT 0,  -- 1: takes no decisions; 2: and its rows are gone
    revision INTEGER NOT NULL DEFAULT 1,  -- rises whenever its counts change
    PRIMARY KEY (model, bucket)
) WITHOUT ROWID;
CREATE INDEX buckets_with_rows ON buckets (model, sealed, last_arrival) WHERE sealed < 2;
CREATE TABLE counts (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    tn INTEGER NOT NULL,
    fn INTEGER NOT NULL,
    unlabelled_negative INTEGER NOT NULL,
    fp INTEGER NOT NULL,
    tp INTEGER NOT NULL,
    unlabelled_positive INTEGER NOT NULL,
    PRIMARY KEY (model, bucket, cell)
) WITHOUT ROWID;
CREATE TABLE scores (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    bin INTEGER NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (model, bucket, cell, bin)
) WITHOUT ROWID;

CREATE TABLE offsets (
    topic TEXT NOT NULL,
    part INTEGER NOT NULL,
    next INTEGER NOT NULL,
    mark INTEGER,
    caught_up_at REAL,  -- everything that it held at this time has been counted
    PRIMARY KEY (topic, part)
) WITHOUT ROWID;
CREATE TABLE rejected (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    source TEXT NOT NULL,
    position INTEGER NOT NULL,
    reason TEXT NOT NULL,
    partial INTEGER NOT NULL,
    digest TEXT NOT NULL,  -- of the reason
    UNIQUE (source, position, digest)
);
CREATE TABLE totals (
    model TEXT NOT NULL,  -- empty for rejected events
    result TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (model, result)
) WITHOUT ROWID;
CREATE TABLE hourly_totals (
    hour INTEGER NOT NULL,
    model TEXT NOT NULL,
    result TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (hour, model, result)
) WITHOUT ROWID;
CREATE TABLE leader (id INTEGER PRIMARY KEY, holder TEXT NOT NULL, until REAL, snapshot TEXT);
CREATE TABLE monitored (  -- unbroken runs of evaluations
    id INTEGER PRIMARY KEY,
    first REAL NOT NULL,
    last REAL NOT NULL
);

CREATE TABLE policy_versions (
    policy TEXT NOT NULL,
    version TEXT NOT NULL,
    source TEXT NOT NULL,
    text TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (policy, version)
);
CREATE TABLE policy_switches (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    policy TEXT NOT NULL,
    version TEXT  -- null: withdrawn
);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    fingerprint TEXT NOT NULL,
    listed INTEGER NOT NULL,
    state TEXT NOT NULL,
    started_at REAL NOT NULL,
    resolved_at REAL,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX alerts_open ON alerts (fingerprint) WHERE resolved_at IS NULL;
CREATE TABLE alert_log (
    id INTEGER PRIMARY KEY,
    alert INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    author TEXT,
    text TEXT NOT NULL,
    finding TEXT
);
CREATE INDEX alert_log_by_alert ON alert_log (alert);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL,
    destination TEXT NOT NULL,
    alerts TEXT NOT NULL,
    created_at REAL NOT NULL,
    due_at REAL NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    holds_all INTEGER NOT NULL DEFAULT 0,  -- nothing else goes to the destination before due_at
    failed INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE INDEX outbox_waiting ON outbox (destination, id) WHERE failed = 0;
"""

# Score bins need no step: the fine ones have numbers of their own, beside the coarse ones.
_FORMAT_2 = """
CREATE TABLE signs (  -- what the guards read besides the counts: see `signs.py`
    model INTEGER NOT NULL,
    at INTEGER NOT NULL,
    name TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (model, at, name)
) WITHOUT ROWID;
CREATE TABLE losses (  -- the lost parts in `signs` that may yet arrive intact
    model INTEGER NOT NULL,
    id_key INTEGER NOT NULL,
    part TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (model, id_key, part)
) WITHOUT ROWID;
CREATE INDEX losses_by_age ON losses (model, since);
CREATE TABLE files (digest TEXT NOT NULL PRIMARY KEY, first_loaded_at REAL NOT NULL);
CREATE TABLE clock (id INTEGER PRIMARY KEY, confirmed REAL NOT NULL, readings TEXT NOT NULL);
CREATE TABLE configurations (  -- in the order in which replicas first brought them
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE
);
CREATE TABLE replicas (  -- in the order in which they started
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    holder TEXT NOT NULL,
    settings INTEGER,  -- this and the next are ids of `configurations`
    policies INTEGER,
    until REAL  -- 0: it has stopped
);
ALTER TABLE outbox ADD COLUMN postponed_at REAL NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN split_from INTEGER;
"""

MIGRATIONS: list[str] = [_INITIAL, _FORMAT_2]
