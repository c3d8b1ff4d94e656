"""The formats in which messages come: JSON, Avro and KServe's.

Start with decoding.py, which is JSON. Each decoder gives a record or, as a value, the `InputError`
that says why there is none, so that one bad message never stops the others.
"""
