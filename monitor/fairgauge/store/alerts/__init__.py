"""Alerts and their log, in `history.py`, and the notifications that wait, in `outbox.py`."""
