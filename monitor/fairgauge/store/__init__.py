"""Everything that outlives a process, in SQLite or PostgreSQL.

Start with `store.py`, whose `Store` has an attribute for each part. A class here opens its own
transactions; a function that takes a `connection` works inside its caller's.

- `backends/`: transactions, locks and the tables.
- `decisions/`: how a batch of events changes the rows and the counts, and how rows are taken out.
- `pushed.py`, and the files that it names: finished counts, which come without rows.
- `counts.py`, `feed_health.py`, `volume_reader.py`: what the evaluator reads.
- `lost_sums.py`, `really_lost.py`, `loss_reader.py`: what was sent and is not in the counts.
- `ledger.py`, `health.py`: what became of the rows that arrived, and when the monitor ran.
- `removals.py`, `removal_file.py`, `restoring.py`: the record of erasures and retractions.
- `files.py`: the files that were loaded, so that a copy counts nobody twice.
- `alerts/`, `policies.py`, `repairs.py`: what the monitor has found, and what people have changed.
- `leadership.py`, `clock.py`, `failovers.py`: several replicas, wrong clocks and lost commits.

The glossary in docs/architecture.md defines the words, such as bucket, cell, loss and hole.
"""
