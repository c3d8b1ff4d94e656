"""Gauges, receivers, and the delivery of notifications."""
