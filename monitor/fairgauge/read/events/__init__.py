"""Requests, Kafka messages and files as events for the store."""
