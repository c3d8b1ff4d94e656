"""Polls a table or a query.

Two things are kept apart. `poll.py` chooses which rows to fetch, and may fetch any row any number
of times. `seen_rows.py` remembers a hash of each row that was taken, so that only news reaches the
store. No choice of the first can count a row twice, and fetching all rows makes the counts exact.
"""
