"""The stored decisions: how events change them, and how a change is written."""
