"""When a gap opened and where, from the counts alone. The method is in docs/method.md."""
