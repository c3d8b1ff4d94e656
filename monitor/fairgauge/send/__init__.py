"""Sends a file's rows to a service or a topic."""
