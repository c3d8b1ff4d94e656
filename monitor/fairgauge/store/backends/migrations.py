"""The store's format. A released step never changes: a new format is a new step at the end.

Each back end says what the words with a dollar sign stand for. Times are epoch
seconds, except on `decisions`, `labels` and `subjects`, where they order events: microseconds.
"""

from string import Template

DAY_OF_BUCKET = "CASE WHEN bucket < 0 THEN bucket - 86399 ELSE bucket END / 86400 * 86400"
"""The SQL for the day on which a bucket starts. Its division rounds towards zero."""

_INITIAL = """
CREATE TABLE models (
    id $key,
    name $text NOT NULL UNIQUE,
    last_event_at $real,
    waiting $integer NOT NULL DEFAULT 0  -- rows of `decisions` that have no decision yet
);
CREATE TABLE model_definitions (
    id $key,
    model $integer NOT NULL,
    at $real NOT NULL,
    definition $text NOT NULL
);
CREATE TABLE group_values (
    id $key,
    model $integer NOT NULL,
    attribute $text NOT NULL,
    shown $text NOT NULL
);
CREATE TABLE cells (
    id $key,
    model $integer NOT NULL,
    pairs $text NOT NULL,  -- JSON: sorted [attribute, value] pairs, without unknown values
    digest $text NOT NULL,
    UNIQUE (model, digest)
);

CREATE TABLE decisions (
    number $integer NOT NULL PRIMARY KEY,
    model $integer NOT NULL,
    id $text NOT NULL,
    bucket $integer,  -- null until the decision itself arrives
    decision $integer,
    score_bin $integer,
    cell $integer,
    attributes_time $integer,
    older_attributes $text,  -- JSON: the time of each attribute older than attributes_time
    waiting_since $integer,  -- seconds; null once the decision has arrived
    subject $text
);
CREATE INDEX decisions_by_bucket ON decisions (model, bucket) WHERE bucket IS NOT NULL;
CREATE INDEX decisions_waiting ON decisions (model, waiting_since) WHERE waiting_since IS NOT NULL;
CREATE INDEX decisions_by_subject ON decisions (model, subject) WHERE subject IS NOT NULL;
-- The index of ids. As a table it can be written in its own order: see `rows.id_keys`.
CREATE TABLE id_keys (
    id_key $integer NOT NULL,
    number $integer NOT NULL,
    PRIMARY KEY (id_key, number)
) $clustered;
-- Labels arrive in no order. In a narrow table, many share each page that has to be rewritten.
CREATE TABLE labels (
    number $integer NOT NULL PRIMARY KEY,
    label $integer NOT NULL,
    label_time $integer NOT NULL
);
CREATE TABLE subjects (
    model $integer NOT NULL,
    subject $text NOT NULL,
    attribute $text NOT NULL,
    since $integer NOT NULL,
    shown $text NOT NULL,
    PRIMARY KEY (model, subject, attribute)
) $clustered;

CREATE TABLE buckets (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    last_arrival $real NOT NULL,
    sealed $integer NOT NULL DEFAULT 0,  -- 1: takes no decisions; 2: and its rows are gone
    revision $integer NOT NULL DEFAULT 1,  -- rises whenever its counts change
    PRIMARY KEY (model, bucket)
) $clustered;
CREATE INDEX buckets_with_rows ON buckets (model, sealed, last_arrival) WHERE sealed < 2;
CREATE TABLE counts (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    tn $integer NOT NULL,
    fn $integer NOT NULL,
    unlabelled_negative $integer NOT NULL,
    fp $integer NOT NULL,
    tp $integer NOT NULL,
    unlabelled_positive $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell)
) $clustered;
CREATE TABLE scores (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    bin $integer NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell, bin)
) $clustered;

CREATE TABLE offsets (
    topic $text NOT NULL,
    part $integer NOT NULL,
    next $integer NOT NULL,
    mark $integer,
    caught_up_at $real,  -- everything that it held at this time has been counted
    PRIMARY KEY (topic, part)
) $clustered;
CREATE TABLE rejected (
    id $key,
    at $real NOT NULL,
    source $text NOT NULL,
    position $integer NOT NULL,
    reason $text NOT NULL,
    partial $integer NOT NULL,
    digest $text NOT NULL,  -- of the reason
    UNIQUE (source, position, digest)
);
CREATE TABLE totals (
    model $text NOT NULL,  -- empty for rejected events
    result $text NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, result)
) $clustered;
CREATE TABLE hourly_totals (
    hour $integer NOT NULL,
    model $text NOT NULL,
    result $text NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (hour, model, result)
) $clustered;
CREATE TABLE leader (id $key, holder $text NOT NULL, until $real, snapshot $text);
CREATE TABLE monitored (  -- unbroken runs of evaluations
    id $key,
    first $real NOT NULL,
    last $real NOT NULL
);

CREATE TABLE policy_versions (
    policy $text NOT NULL,
    version $text NOT NULL,
    source $text NOT NULL,
    text $text NOT NULL,
    sha256 $text NOT NULL,
    PRIMARY KEY (policy, version)
);
CREATE TABLE policy_switches (
    id $key,
    at $real NOT NULL,
    policy $text NOT NULL,
    version $text  -- null: withdrawn
);

CREATE TABLE alerts (
    id $rising_key,
    fingerprint $text NOT NULL,
    listed $integer NOT NULL,
    state $text NOT NULL,
    started_at $real NOT NULL,
    resolved_at $real,
    body $text NOT NULL
);
CREATE UNIQUE INDEX alerts_open ON alerts (fingerprint) WHERE resolved_at IS NULL;
CREATE TABLE alert_log (
    id $key,
    alert $integer NOT NULL,
    at $real NOT NULL,
    event $text NOT NULL,
    author $text,
    text $text NOT NULL,
    finding $text
);
CREATE INDEX alert_log_by_alert ON alert_log (alert);
CREATE TABLE outbox (
    id $rising_key,
    uid $text NOT NULL,
    destination $text NOT NULL,
    alerts $text NOT NULL,
    created_at $real NOT NULL,
    due_at $real NOT NULL DEFAULT 0,
    attempts $integer NOT NULL DEFAULT 0,
    holds_all $integer NOT NULL DEFAULT 0,  -- nothing else goes to the destination before due_at
    failed $integer NOT NULL DEFAULT 0,
    error $text
);
CREATE INDEX outbox_waiting ON outbox (destination, id) WHERE failed = 0;
"""

# Score bins need no step: the fine ones have numbers of their own, beside the coarse ones. A
# row's score, value or actual is kept as the 64 bits of its float, which no database rounds.
_FORMAT_2 = """
CREATE TABLE signs (  -- what the guards read besides the counts: see `signs.py`
    model $integer NOT NULL,
    at $integer NOT NULL,
    name $text NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, at, name)
) $clustered;
CREATE TABLE losses (  -- the lost parts in `signs` that may yet arrive intact
    model $integer NOT NULL,
    id_key $integer NOT NULL,
    part $text NOT NULL,
    bucket $integer NOT NULL,
    since $integer NOT NULL,
    PRIMARY KEY (model, id_key, part)
) $clustered;
CREATE INDEX losses_by_age ON losses (model, since);
CREATE TABLE files (digest $text NOT NULL PRIMARY KEY, first_loaded_at $real NOT NULL);
CREATE TABLE clock (id $key, confirmed $real NOT NULL, readings $text NOT NULL);
CREATE TABLE configurations (  -- in the order in which replicas first brought them
    id $key,
    digest $text NOT NULL UNIQUE
);
CREATE TABLE replicas (  -- in the order in which they started
    id $rising_key,
    holder $text NOT NULL,
    settings $integer,  -- this and the next are ids of `configurations`
    policies $integer,
    until $real  -- 0: it has stopped
);
ALTER TABLE outbox ADD COLUMN postponed_at $real NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN split_from $integer;

ALTER TABLE decisions ADD COLUMN score $integer;
ALTER TABLE decisions ADD COLUMN probabilities $text;
CREATE TABLE decision_values (
    model $integer NOT NULL,
    number $integer NOT NULL,
    value_number $integer NOT NULL,
    value $integer,
    actual $integer,
    actual_time $integer,
    PRIMARY KEY (model, number, value_number)
) $clustered;
ALTER TABLE counts ADD COLUMN undecided $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN label_0 $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN label_1 $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN on_edge $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN positive $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN positive_0 $integer NOT NULL DEFAULT 0;
ALTER TABLE scores ADD COLUMN positive_1 $integer NOT NULL DEFAULT 0;
-- A row that is still stored can be corrected or erased, so the histogram must hold all of it.
INSERT INTO scores (model, bucket, cell, bin, n, label_0, label_1, positive, positive_0, positive_1)
SELECT model, bucket, cell, score_bin, 0, coalesce(sum(1 - label), 0), coalesce(sum(label), 0),
    sum(decision), coalesce(sum(decision * (1 - label)), 0), coalesce(sum(decision * label), 0)
FROM decisions LEFT JOIN labels ON labels.number = decisions.number
WHERE score_bin IS NOT NULL AND decision IS NOT NULL GROUP BY model, bucket, cell, score_bin
ON CONFLICT (model, bucket, cell, bin)
DO UPDATE SET label_0 = excluded.label_0, label_1 = excluded.label_1, positive = excluded.positive,
    positive_0 = excluded.positive_0, positive_1 = excluded.positive_1;
CREATE TABLE probability_sums (  -- see `counts/probabilities.py`
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    term $integer NOT NULL,
    group_0 $integer NOT NULL,
    group_1 $integer NOT NULL,
    group_2 $integer NOT NULL,
    group_3 $integer NOT NULL,
    group_4 $integer NOT NULL,
    group_5 $integer NOT NULL,
    group_6 $integer NOT NULL,
    group_7 $integer NOT NULL,
    group_8 $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell, term)
) $clustered;
CREATE TABLE classes (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    pair $integer NOT NULL,  -- the decided class and the label: see `counts/decisions.py`
    n $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell, pair)
) $clustered;
CREATE TABLE value_sums (  -- see `counts/value_sums.py`
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    series $integer NOT NULL,
    n $integer NOT NULL,
    sum_0 $integer NOT NULL,
    sum_1 $integer NOT NULL,
    sum_2 $integer NOT NULL,
    sum_3 $integer NOT NULL,
    squares_0 $integer NOT NULL,
    squares_1 $integer NOT NULL,
    squares_2 $integer NOT NULL,
    squares_3 $integer NOT NULL,
    squares_4 $integer NOT NULL,
    squares_5 $integer NOT NULL,
    squares_6 $integer NOT NULL,
    squares_7 $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell, series)
) $clustered;
"""

_FORMAT_3 = """
ALTER TABLE decisions ADD COLUMN revisions $text;
CREATE TABLE repairs (
    id $rising_key,
    name $text NOT NULL,  -- the same for all the steps of one repair
    model $text NOT NULL,
    kind $text NOT NULL,
    author $text NOT NULL,
    reason $text NOT NULL,
    source $text NOT NULL,
    started_at $real NOT NULL,
    at $real NOT NULL,  -- of its latest step
    decisions $integer NOT NULL,
    first $integer NOT NULL,  -- this and the next span the buckets that it changed
    last $integer NOT NULL,
    UNIQUE (name, model)
);
CREATE TABLE reopened (  -- sealed buckets that take the groups which were retracted from them
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    groups $text NOT NULL
);
CREATE INDEX reopened_by_bucket ON reopened (model, bucket);
CREATE TABLE pushed (  -- what each source last sent, so that it can be taken out again
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    source $text NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (model, bucket, source)
);
CREATE TABLE sources (
    model $integer NOT NULL,
    source $text NOT NULL,
    until $real,  -- null: it has finished
    PRIMARY KEY (model, source)
);
$side_by_side;
"""

_FORMAT_4 = """
CREATE TABLE volumes (  -- see `counts/volumes.py`
    model $integer NOT NULL,
    day $integer NOT NULL,
    cell $integer NOT NULL,
    n $integer NOT NULL,
    hours $integer NOT NULL,
    arrived $integer NOT NULL,
    PRIMARY KEY (model, day, cell)
) $clustered;
CREATE TABLE source_volumes (
    model $integer NOT NULL,
    day $integer NOT NULL,
    source $text NOT NULL,
    n $integer NOT NULL,
    hours $integer NOT NULL,
    arrived $integer NOT NULL,
    PRIMARY KEY (model, day, source)
) $clustered;
CREATE TABLE volume_days (
    model $integer NOT NULL,
    day $integer NOT NULL,
    revision $integer NOT NULL DEFAULT 1,  -- rises whenever its volumes change
    PRIMARY KEY (model, day)
) $clustered;
CREATE TABLE accepted_levels (
    model $integer NOT NULL,
    at $real NOT NULL,
    attributes $text NOT NULL
);
CREATE INDEX accepted_levels_by_model ON accepted_levels (model, at);
INSERT INTO volumes
SELECT model, bucket / 86400 * 86400, cell, sum(n),
    sum(DISTINCT 1 << CAST(bucket / 3600 - bucket / 86400 * 24 AS INTEGER)), min(last_arrival)
FROM (
    SELECT model, bucket, cell, CAST(last_arrival AS BIGINT) AS last_arrival,
        tn + fn + unlabelled_negative + fp + tp + unlabelled_positive + undecided AS n
    FROM counts JOIN buckets USING (model, bucket)
) AS counted WHERE n > 0 AND bucket >= 0 GROUP BY 1, 2, 3;
INSERT INTO volume_days (model, day) SELECT DISTINCT model, day FROM volumes;
ALTER TABLE labels ADD COLUMN label_sent $integer;
ALTER TABLE decisions ADD COLUMN attributes_sent $integer;
ALTER TABLE decision_values ADD COLUMN actual_sent $integer;
ALTER TABLE subjects ADD COLUMN sent $integer;
ALTER TABLE subjects ADD COLUMN repaired_at $integer;
-- Parts that do not say when they were sent are no later than this.
ALTER TABLE models ADD COLUMN undated_until $real;
UPDATE models SET undated_until = (
    SELECT max(at) FROM (
        SELECT last_event_at AS at FROM models UNION ALL SELECT first_loaded_at FROM files
    ) AS arrivals
);
ALTER TABLE models ADD COLUMN newest_decision_at $real;
UPDATE models SET newest_decision_at = last_event_at;
ALTER TABLE repairs ADD COLUMN last_step $integer NOT NULL DEFAULT 0;
ALTER TABLE repairs ADD COLUMN busy_since $real NOT NULL DEFAULT 0;
CREATE INDEX repairs_by_step ON repairs (last_step);
CREATE TABLE repair_steps (  -- what repairs did to the sums, while an open alert may need to know
    number $integer NOT NULL PRIMARY KEY,
    repair $integer NOT NULL,
    model $text NOT NULL,
    first $integer NOT NULL,  -- this and the next span the buckets that it changed
    last $integer NOT NULL,
    change $text NOT NULL  -- JSON: each family's rows
);
CREATE INDEX repair_steps_by_model ON repair_steps (model, last);
CREATE TABLE repairs_under_way (name $text NOT NULL PRIMARY KEY, at $real NOT NULL);

CREATE TABLE ledger (  -- see `counts/ledger.py`
    model $integer NOT NULL PRIMARY KEY,
    arrived $integer NOT NULL,
    counted $integer NOT NULL,
    repeats $integer NOT NULL,
    waiting $integer NOT NULL,
    lost $integer NOT NULL
);
CREATE TABLE lost_sums (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    part $text NOT NULL,
    cause $text NOT NULL,
    cell $integer NOT NULL,  -- 0: no attribute is known
    n $integer NOT NULL,
    waiting_rows $integer NOT NULL,  -- for attributes without a decision: the events still stored
    PRIMARY KEY (model, cause, bucket, part, cell)
) $clustered;
CREATE TABLE lost_days (  -- see `store/lost_sums.py`
    model $integer NOT NULL,
    day $integer NOT NULL,
    cause $text NOT NULL,
    part $text NOT NULL,
    n $integer NOT NULL,
    waiting_rows $integer NOT NULL,
    revision $integer NOT NULL DEFAULT 1,  -- rises whenever its rows of `lost_sums` change
    PRIMARY KEY (model, day, cause, part)
) $clustered;
CREATE INDEX lost_days_waiting ON lost_days (model, cause, day) WHERE waiting_rows > 0;
INSERT INTO lost_sums SELECT model, at, substr(name, 6), 'rejected', 0, n, 0 FROM signs
WHERE substr(name, 1, 5) = 'lost:' AND n > 0;
INSERT INTO lost_days
SELECT model, $day_of_bucket, cause, part, sum(n), 0, 1 FROM lost_sums GROUP BY 1, 2, 3, 4;
-- The opening balance. Rejections had no model, but the decisions that they lost had.
INSERT INTO ledger
SELECT id, counted + repeats + waiting + lost, counted, repeats, waiting, lost FROM (
    SELECT id, repeats, waiting, unmatched + rejected AS lost,
        CASE WHEN accepted > waiting + unmatched THEN accepted - waiting - unmatched ELSE 0 END
        AS counted
    FROM (
        SELECT id, waiting,
            coalesce((SELECT n FROM totals WHERE model = name AND result = 'accepted'), 0)
            AS accepted,
            coalesce((SELECT n FROM totals WHERE model = name AND result = 'duplicate'), 0)
            AS repeats,
            coalesce((SELECT n FROM totals WHERE model = name AND result = 'unmatched'), 0)
            AS unmatched,
            coalesce((SELECT sum(n) FROM lost_sums WHERE model = id AND part = 'decision'), 0)
            AS rejected
        FROM models
    ) AS so_far
) AS balance;
ALTER TABLE losses ADD COLUMN cell $integer NOT NULL DEFAULT 0;
ALTER TABLE losses ADD COLUMN number $integer NOT NULL DEFAULT 1;
ALTER TABLE losses ADD COLUMN whole_row $integer NOT NULL DEFAULT 0;
UPDATE losses SET whole_row = 1 WHERE part = 'decision';
ALTER TABLE decisions ADD COLUMN waiting_rows $integer;
ALTER TABLE decisions ADD COLUMN undecided $integer;
CREATE TABLE joins (  -- decisions, and attributes that came ahead of theirs: `counts/undecided.py`
    model $integer NOT NULL,
    day $integer NOT NULL,
    kind $integer NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, day, kind)
) $clustered;
CREATE TABLE holes (  -- buckets of finished counts that were refused or held back
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    source $text NOT NULL,
    by_cell $text NOT NULL,  -- JSON: the decisions that each cell lacks
    cause $text NOT NULL,
    as_of $real,
    PRIMARY KEY (model, bucket, source, cause)
);
ALTER TABLE sources ADD COLUMN finished_at $real;
CREATE TABLE lineages (  -- a file with its later copies: see `files.py`
    id $integer NOT NULL PRIMARY KEY,
    first $real NOT NULL,  -- this and the next span its decisions
    last $real NOT NULL,
    head $integer NOT NULL,
    kind $text NOT NULL,  -- lineages of one kind are not compared
    body $text NOT NULL
);
CREATE INDEX lineages_by_period ON lineages (last, first, kind);
CREATE INDEX lineages_by_head ON lineages (head);
CREATE INDEX lineages_by_kind ON lineages (kind, last, first);
CREATE TABLE lineage_copies (
    digest $text NOT NULL,
    lineage $integer NOT NULL,
    PRIMARY KEY (digest, lineage)
);
CREATE INDEX lineage_copies_by_lineage ON lineage_copies (lineage);
CREATE TABLE lineage_keys (  -- hashes of a small file's name and rows
    key $integer NOT NULL,
    lineage $integer NOT NULL,
    PRIMARY KEY (key, lineage)
);
CREATE INDEX lineage_keys_by_lineage ON lineage_keys (lineage);
CREATE TABLE first_copies (  -- see `decisions/longer_copies.py`
    name $text NOT NULL PRIMARY KEY,  -- a file's head, or its digest
    digest $text NOT NULL
);
CREATE TABLE lineage_rows (  -- the last three are packed arrays
    lineage $integer NOT NULL,
    kind $text NOT NULL,
    piece $integer NOT NULL,
    prints $text NOT NULL,
    origins $text NOT NULL,
    numbers $text NOT NULL,
    PRIMARY KEY (lineage, kind, piece)
);
CREATE TABLE file_pieces (  -- fingerprints that `send` is uploading
    upload $text NOT NULL,
    first $integer NOT NULL,
    at $real NOT NULL,
    prints $text NOT NULL,
    PRIMARY KEY (upload, first)
);
CREATE TABLE topic_ids (
    topic $text NOT NULL,
    id_columns $text NOT NULL,
    PRIMARY KEY (topic, id_columns)
);
CREATE TABLE shared_ids (  -- see `store/decisions/sharing.py`
    id_key $integer NOT NULL,
    model $integer NOT NULL,
    partners $text NOT NULL,  -- JSON: the names of the models that got the row
    since $integer NOT NULL,
    PRIMARY KEY (id_key, model)
) $clustered;
CREATE INDEX shared_ids_by_age ON shared_ids (model, since);
CREATE TABLE source_tokens (
    source $text NOT NULL PRIMARY KEY,
    token $text NOT NULL
);
CREATE TABLE source_marks (
    source $text NOT NULL,
    name $text NOT NULL,
    mark $bytes NOT NULL,
    PRIMARY KEY (source, name)
);
CREATE TABLE source_standings (  -- see `store/source_standings.py`
    source $text NOT NULL PRIMARY KEY,
    settings $text NOT NULL,
    place $text NOT NULL,
    is_loaded $integer NOT NULL DEFAULT 0,
    is_midway $integer NOT NULL DEFAULT 0,
    caught_up_at $real,
    succeeded_at $real,
    error $text,
    failing_since $real,
    served_at $real,
    figures $text NOT NULL DEFAULT '{}',
    remarks $text NOT NULL DEFAULT '[]'
);
-- See `store/decisions/escaped_ids.py`.
ALTER TABLE models ADD COLUMN has_escaped_names $integer NOT NULL DEFAULT 0;
UPDATE models SET has_escaped_names = 1 WHERE id IN (
    SELECT model FROM decisions
    WHERE id <> replace(id, '\\x', '') OR subject <> replace(subject, '\\x', '')
    UNION SELECT model FROM subjects WHERE subject <> replace(subject, '\\x', '')
);
CREATE TABLE feed_samples (  -- see `store/takeovers.py`
    model $integer NOT NULL,
    day $integer NOT NULL,
    feed $text NOT NULL,
    slot $integer NOT NULL,
    digest $integer NOT NULL,
    heir $text,
    PRIMARY KEY (model, day, feed, slot)
) $clustered;
CREATE INDEX feed_samples_with_heirs ON feed_samples (model, feed, day) WHERE heir IS NOT NULL;
CREATE TABLE source_feeds (  -- see `store/source_feeds.py`
    source $text NOT NULL,
    model $text NOT NULL,
    only_outcomes $integer NOT NULL,
    place $text,
    PRIMARY KEY (source, model)
);
ALTER TABLE pushed ADD COLUMN bars_events $integer NOT NULL DEFAULT 0;
UPDATE pushed SET bars_events = 1 WHERE body <> replace(body, '"outcomes":[[', '') AND NOT EXISTS (
    SELECT 1 FROM decisions WHERE model = pushed.model AND bucket = pushed.bucket
);
CREATE TABLE count_pieces (  -- see `store/count_pieces.py`
    model $text NOT NULL,
    sha256 $text NOT NULL,
    pieces $integer NOT NULL,
    piece $integer NOT NULL,
    at $real NOT NULL,
    size $integer NOT NULL,
    content $text NOT NULL,  -- base64
    PRIMARY KEY (model, sha256, pieces, piece)
);
CREATE TABLE unconfigured (
    name $text NOT NULL PRIMARY KEY,
    n $integer NOT NULL,
    last_at $real NOT NULL
);
ALTER TABLE models ADD COLUMN generation $integer NOT NULL DEFAULT 0;
ALTER TABLE models ADD COLUMN first_stamp $integer;
ALTER TABLE decisions ADD COLUMN counted_under $integer;
CREATE TABLE by_settings (  -- see `settings_used.py`
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    stamp $integer NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, bucket, cell, stamp)
) $clustered;
CREATE TABLE by_settings_totals (
    model $integer NOT NULL,
    bucket $integer NOT NULL,
    stamp $integer NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (model, bucket, stamp)
) $clustered;
CREATE TABLE lost_commits (  -- see `store/failovers.py`
    since $real NOT NULL,
    until $real NOT NULL,
    PRIMARY KEY (since, until)
);

CREATE TABLE removals (  -- erasures and retractions: see `removals.py`. Times are microseconds.
    name $text NOT NULL,
    model $text NOT NULL,  -- empty: every model
    at $integer NOT NULL,
    author $text NOT NULL,
    reason $text NOT NULL,
    source $text NOT NULL,
    is_done $integer NOT NULL,
    version $integer NOT NULL,
    PRIMARY KEY (name, model)
);
CREATE INDEX removals_by_model ON removals (model, version);
CREATE INDEX removals_by_version ON removals (version);
CREATE TABLE secrets (number $integer NOT NULL, secret $text NOT NULL PRIMARY KEY);
CREATE TABLE erased_keys (
    key $integer NOT NULL,
    model $text NOT NULL,
    kind $text NOT NULL,
    at $integer NOT NULL,
    PRIMARY KEY (key, model, kind)
) $clustered;
CREATE TABLE retractions (
    model $text NOT NULL,
    name $text NOT NULL,
    at $integer NOT NULL,
    first $integer NOT NULL,
    last $integer NOT NULL,
    groups $text NOT NULL,
    is_resent $integer NOT NULL DEFAULT 0,
    PRIMARY KEY (model, name)
);
-- Format 3 kept a retraction's groups only in words, so only whole periods can be remembered.
INSERT INTO retractions (model, name, at, first, last, groups)
SELECT model, name, CAST(started_at * 1000000 AS BIGINT), first, last, '{}' FROM repairs
WHERE kind = 'retract' AND source = '';
INSERT INTO removals SELECT name, model, retractions.at, author, reason, source, 1, retractions.at
FROM retractions JOIN repairs USING (name, model);
CREATE TABLE retracted_ids (
    key $integer NOT NULL,
    model $text NOT NULL,
    retraction $text NOT NULL,
    since $integer NOT NULL,  -- seconds
    fingerprint $text,
    subject_digest $integer,
    refusal $text,
    PRIMARY KEY (key, model, retraction)
) $clustered;
CREATE INDEX retracted_by_age ON retracted_ids (model, since);
CREATE INDEX retracted_by_subject ON retracted_ids (subject_digest)
WHERE subject_digest IS NOT NULL;
CREATE INDEX retracted_refused ON retracted_ids (retraction) WHERE refusal IS NOT NULL;
ALTER TABLE decisions ADD COLUMN given_up $text;
CREATE TABLE removals_applied (  -- the version that each source of finished counts has applied
    model $text NOT NULL,
    source $text NOT NULL,
    version $integer NOT NULL,
    PRIMARY KEY (model, source)
);
CREATE TABLE removal_file (mark $text NOT NULL PRIMARY KEY);
CREATE TABLE backups (  -- a row says that this store is one: see `restoring.py`
    made_at $real NOT NULL PRIMARY KEY,
    record $text,  -- the path of the record beside its original
    is_checked $integer NOT NULL
);
CREATE TABLE lost_subjects (  -- see `decisions/personal_traces.py`
    model $integer NOT NULL,
    subject_digest $integer NOT NULL,
    id_digest $integer NOT NULL,  -- 0: no id, and then the next three say where it is counted
    bucket $integer NOT NULL,
    part $text NOT NULL,
    cell $integer NOT NULL,
    n $integer NOT NULL,
    since $integer NOT NULL,
    PRIMARY KEY (model, subject_digest, id_digest, bucket, part, cell)
) $clustered;
CREATE INDEX lost_subjects_by_age ON lost_subjects (model, since);
ALTER TABLE rejected ADD COLUMN model $text NOT NULL DEFAULT '';
ALTER TABLE rejected ADD COLUMN id_digest $integer;
ALTER TABLE rejected ADD COLUMN subject_digest $integer;
-- Long spans start at the last closing.
CREATE INDEX alerts_closed ON alerts (fingerprint, resolved_at);

CREATE TABLE derived (  -- sums by fewer attributes: see `store/derived/`
    id $rising_key,
    model $integer NOT NULL,
    kind $text NOT NULL,
    attributes $text NOT NULL,  -- JSON
    by_day $integer NOT NULL,
    built_from $integer NOT NULL,
    is_dropped $integer NOT NULL DEFAULT 0
);
CREATE INDEX derived_by_model ON derived (model);
CREATE TABLE derived_counts (
    derived $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    tn $integer NOT NULL,
    fn $integer NOT NULL,
    unlabelled_negative $integer NOT NULL,
    fp $integer NOT NULL,
    tp $integer NOT NULL,
    unlabelled_positive $integer NOT NULL,
    undecided $integer NOT NULL,
    PRIMARY KEY (derived, bucket, cell)
) $clustered;
CREATE TABLE derived_scores (
    derived $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    bin $integer NOT NULL,
    n $integer NOT NULL,
    label_0 $integer NOT NULL,
    label_1 $integer NOT NULL,
    on_edge $integer NOT NULL,
    positive $integer NOT NULL,
    positive_0 $integer NOT NULL,
    positive_1 $integer NOT NULL,
    PRIMARY KEY (derived, bucket, cell, bin)
) $clustered;
CREATE TABLE derived_classes (
    derived $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    pair $integer NOT NULL,
    n $integer NOT NULL,
    PRIMARY KEY (derived, bucket, cell, pair)
) $clustered;
CREATE TABLE derived_value_sums (
    derived $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    series $integer NOT NULL,
    n $integer NOT NULL,
    sum_0 $integer NOT NULL,
    sum_1 $integer NOT NULL,
    sum_2 $integer NOT NULL,
    sum_3 $integer NOT NULL,
    squares_0 $integer NOT NULL,
    squares_1 $integer NOT NULL,
    squares_2 $integer NOT NULL,
    squares_3 $integer NOT NULL,
    squares_4 $integer NOT NULL,
    squares_5 $integer NOT NULL,
    squares_6 $integer NOT NULL,
    squares_7 $integer NOT NULL,
    PRIMARY KEY (derived, bucket, cell, series)
) $clustered;
CREATE TABLE derived_probability_sums (
    derived $integer NOT NULL,
    bucket $integer NOT NULL,
    cell $integer NOT NULL,
    term $integer NOT NULL,
    group_0 $integer NOT NULL,
    group_1 $integer NOT NULL,
    group_2 $integer NOT NULL,
    group_3 $integer NOT NULL,
    group_4 $integer NOT NULL,
    group_5 $integer NOT NULL,
    group_6 $integer NOT NULL,
    group_7 $integer NOT NULL,
    group_8 $integer NOT NULL,
    PRIMARY KEY (derived, bucket, cell, term)
) $clustered;
CREATE TABLE derived_volumes (
    derived $integer NOT NULL,
    day $integer NOT NULL,
    cell $integer NOT NULL,
    n $integer NOT NULL,
    hours $integer NOT NULL,
    arrived $integer NOT NULL,
    PRIMARY KEY (derived, day, cell)
) $clustered;
"""

MIGRATIONS: list[str] = [_INITIAL, _FORMAT_2, _FORMAT_3, _FORMAT_4]


def statements(version: int, types: dict[str, str]) -> list[str]:
    """What brings a store of this format up to date. Each statement ends a line."""
    steps = Template("".join(MIGRATIONS[version:]))
    return steps.substitute(types, day_of_bucket=DAY_OF_BUCKET).split(";\n")[:-1]
