"""SQLite and PostgreSQL behind one interface, and the format of what they hold.

Start with `database.py`, which has the transactions, the locks and the `Backend` protocol.
`sqlite.py` and `postgres.py` implement that, and `migrations.py` lists every table.
"""
