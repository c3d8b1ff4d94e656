"""Polls a folder: lists it, waits for its files to be whole, and loads each as `ingest` would."""
