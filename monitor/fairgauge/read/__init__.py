"""The one reader: any source becomes a raw column batch, and that a typed one.

Start with raw.py, whose `RawBatch` holds rows as their source spells them, and parts.py, which
types them. values.py says what one value means, columns.py reads a whole column at once, and
faults.py keeps what was wrong. Raw batches come from tables/ (files and frames) and formats/
(messages); events/ turns them into events for the store. documents.py reads settings and policies,
and pushed.py finished counts.
"""
