"""Requests, Kafka messages and files as events for the store.

Start with records.py, which finds each row's model, and model_reader.py, which reads one model's
rows. topics.py feeds them from Kafka, and files.py from a file.
"""
