"""Polls tables and folders into the store."""
