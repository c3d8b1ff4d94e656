"""The Kafka clients, and the loop that reads topics into the store.

Start with `reader.py`, which reconnects, and `session.py`, which reads over one connection. The
client runs in a child process (`fetcher.py`) behind the `Consumer` protocol (`consumer.py`), which
`kafka_python.py` and `librdkafka.py` implement. `cursor.py` notices a log that has changed.
"""
