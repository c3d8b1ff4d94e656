"""Explanations: when a gap opened and where. The method is in docs/method.md."""
