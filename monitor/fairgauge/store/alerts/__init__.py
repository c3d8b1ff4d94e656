"""Alerts, their history, and the notifications that wait."""
