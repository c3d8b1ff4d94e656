"""Policies as people write, version, check and test them."""
