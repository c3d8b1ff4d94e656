"""Kafka to committed counts: beside Quix Streams, on PostgreSQL, and into a large store."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

import harness
from harness import compare, new_project, require, serving, show, stored_tally
from kafka import KafkaAdminClient
from stream import Stream
from support.brokers import Broker
from support.project import Project
from support.servers import Postgres, eventually

PARTITIONS = 6


@contextmanager
def topic() -> Iterator[str]:
    """An Apache Kafka broker with the empty topic `events`. Gives its address."""
    with (
        tempfile.TemporaryDirectory() as folder,
        harness.running(Broker(Path(folder), jvm=["-Xmx1g"])) as broker,
    ):
        address = f"127.0.0.1:{broker.port}"
        shape = {"num_partitions": PARTITIONS, "replication_factor": 1}
        admin = KafkaAdminClient(bootstrap_servers=address)
        admin.create_topics({"events": shape}, wait_for_metadata=True)
        admin.close()
        yield address


def produce(producer: Producer, messages: list[bytes]) -> None:
    for message in messages:
        producer.produce("events", message, message[7:43])  # Keyed by id, as Quix needs.
    require("The producer", producer.flush(60), 0)


def send(address: str, stream: Stream) -> None:
    producer = Producer({"bootstrap.servers": address, "linger.ms": 200, "batch.size": 2**18})
    for messages in harness.chunks(stream.messages(), 50_000):
        produce(producer, messages)


def settings(address: str, client: str = "librdkafka") -> dict[str, Any]:
    group = f"g{time.time_ns()}"
    return {"bootstrap_servers": address, "topics": ["events"], "client": client, "group_id": group}


def committed(project: Project) -> int:
    return sum(checkpoint.offset for checkpoint in project.store.intake.checkpoints().values())


def rate(project: Project, stream: Stream) -> float:
    """Events a second, from the first commit to the last."""
    first = eventually(lambda: committed(project), 120)
    start = time.perf_counter()
    eventually(lambda: committed(project) >= stream.events, 1200)
    seconds = time.perf_counter() - start
    require("fairgauge", stored_tally(project), stream.tally())
    return (stream.events - first) / seconds


def beside_quix(scale: float) -> None:
    stream, peaks = Stream(int(1_000_000 * scale)), {}

    def ours(client: str) -> float:
        with new_project(kafka=settings(address, client)) as project, serving(project) as service:
            events_a_second = rate(project, stream)
            peaks[client] = max(peaks.get(client, 0), harness.megabytes(service))
        return events_a_second

    def quix() -> float:
        with tempfile.TemporaryDirectory() as state:
            script = harness.PEERS / "quix_count.py"
            answer = harness.run(
                harness.peers_python(), script, address, stream.events, state
            ).answer
        require("Quix Streams", harness.listed_tally(answer["counts"]), stream.tally())
        return answer["rate"]

    clients = "kafka-python", "librdkafka"
    with topic() as address:
        send(address, stream)
        peer, *rates = harness.in_turns(quix, *(partial(ours, client) for client in clients))
    for client, events_a_second in zip(clients, rates, strict=True):
        compare(f"Kafka to counts with {client}", events_a_second, "Quix Streams", peer)
        show("Its peak memory", f"{peaks[client]:.0f} MB")


def on_postgres(scale: float) -> None:
    decisions = int(1_000_000 * scale)
    stream = Stream(decisions)
    for replicas in (1, 2):
        with topic() as address, harness.running(Postgres()) as server, ExitStack() as stack:
            send(address, stream)
            url, kafka = server.new_store(), settings(address)
            projects = [stack.enter_context(new_project(url, kafka=kafka)) for _ in range(replicas)]
            services = [stack.enter_context(serving(project)) for project in projects]
            events_a_second = rate(projects[0], stream)
            for service in services:
                eventually(lambda replica=service: replica.metrics("consumer_lag_messages"))
            ((size,),) = server.execute("SELECT pg_database_size(current_database())")
        figure = f"{events_a_second:,.0f} events/s, {size / decisions:.0f} bytes a decision"
        show(f"Kafka to PostgreSQL, replicas: {replicas}", figure)


def large_store(scale: float) -> None:
    """The same number of new events, into a store that ends with 1 or 10 million decisions."""
    rates, new = [], int(500_000 * scale)
    for size in (int(1_000_000 * scale), int(10_000_000 * scale)):
        stream = Stream(new, held=size - new)
        with topic() as address, new_project(kafka=settings(address)) as project:
            harness.fill(project, stream.held())
            project.restart()
            send(address, stream)
            with serving(project) as service:
                rates.append(rate(project, stream))
                peak = harness.megabytes(service)
            project.restart()
            stored = (project.folder / "fairgauge.db").stat().st_size / size
        figure = f"{peak:.0f} MB of memory, {stored:.0f} bytes a decision on disk"
        show(f"A store of {size:,} decisions", figure)
    compare("Kafka into the larger store", rates[1], "the smaller", rates[0])
