"""Kafka to committed counts: beside others, on PostgreSQL, and into a large store."""

import os
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Producer

import harness
from fairgauge.base.times import DAY
from harness import compare, new_project, require, serving, show, stored_tally
from kafka import KafkaAdminClient
from stream import ATTRIBUTES, MODEL, Stream
from support.brokers import Broker
from support.project import Project
from support.servers import Postgres, Service, eventually

PARTITIONS = 6
HELD = 1000
"""How many decisions a store has before it reads the topic."""
THIS_CHECKOUT = Path(__file__).resolve().parents[2]
Peer = Callable[[str, Stream], float]
"""Another tool, which reads a stream from the broker at an address and gives its rate."""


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


def _events_a_second(progress: Callable[[], int], stream: Stream) -> float:
    """The rate from the first commit to the last. `progress` gives the events committed so far."""
    first = eventually(progress, 120)
    start = time.perf_counter()
    eventually(lambda: progress() >= stream.events, 1200)
    return (stream.events - first) / (time.perf_counter() - start)


def rate(project: Project, stream: Stream) -> float:
    """Events a second, of a service that is reading the stream."""
    events_a_second = _events_a_second(partial(committed, project), stream)
    require("fairgauge", stored_tally(project), stream.tally())
    return events_a_second


class Contender(NamedTuple):
    """A checkout of fairgauge, and how it is set up to read a stream into SQLite."""

    checkout: Path
    client: str
    has_erased: bool = False
    """Whether someone was erased after the events were made, so that each is looked up."""

    def read(self, address: str, stream: Stream) -> tuple[float, float]:
        """Its events a second and its peak memory.

        Until the end only its own commands open the store, which may have another format.
        """
        variables = os.environ | {"PYTHONPATH": str(self.checkout / "monitor")}
        kafka = settings(address, self.client)
        model = MODEL | {"attributes": [*ATTRIBUTES, *stream.further]}
        earlier = Stream(0, HELD, seed=2, further=stream.further)
        with new_project(kafka=kafka, models={"hiring": model}) as project:
            # A service builds its rules' sums only once there are counts, and a load does at once.
            held = project.folder / "held.jsonl"
            held.write_bytes(msgspec.json.Encoder().encode_lines(earlier.held()))
            commands = [["ingest", held]]
            if self.has_erased:
                commands.append(["erase", "--id", "nobody", "--reason", "A benchmark."])
            for command in commands:
                whole = [*harness.FAIRGAUGE, *command, "--config", project.config]
                subprocess.run(whole, env=variables, check=True, stdout=subprocess.DEVNULL)
            if self.checkout == THIS_CHECKOUT:
                has_sums = _number(project, "SELECT count(*) > 0 FROM derived")
                require("Building the rule's sums", has_sums, True)
            service = Service(project)
            service.options["env"] = variables
            with harness.running(service):
                progress = partial(_number, project, "SELECT total(next) FROM offsets")
                figures = _events_a_second(progress, stream), harness.megabytes(service)
            require(str(self.checkout), stored_tally(project), earlier.tally() + stream.tally())
        return figures


def _number(project: Project, query: str) -> int:
    """The answer to a query of a project's SQLite file, whatever its format."""
    with closing(sqlite3.connect(project.folder / "fairgauge.db")) as connection:
        return int(connection.execute(query).fetchone()[0])


def _race(
    work: str, stream: Stream, clients: Sequence[str], peers: Mapping[str, Peer] | None = None
) -> None:
    """Time this checkout with each client, in turns with some peers and any other checkout."""
    ours = [Contender(THIS_CHECKOUT, client) for client in clients]
    theirs = {}
    if other := os.environ.get("FAIRGAUGE_OTHER_CHECKOUT"):
        ours += [contender._replace(has_erased=True) for contender in ours]
        theirs = {client: Contender(Path(other).resolve(), client) for client in clients}
    contenders, peers = [*ours, *theirs.values()], peers or {}
    peaks: dict[Contender, float] = dict.fromkeys(contenders, 0)

    def turn(contender: Contender) -> float:
        events_a_second, peak = contender.read(address, stream)
        peaks[contender] = max(peaks[contender], peak)
        return events_a_second

    with topic() as address:
        send(address, stream)
        turns = [partial(peer, address, stream) for peer in peers.values()]
        turns += [partial(turn, contender) for contender in contenders]
        rates = dict(zip([*peers, *contenders], harness.in_turns(*turns), strict=True))
    for contender in ours:
        title = f"{work} with {contender.client}"
        if contender.has_erased:
            title += ", after an erasure"
        beside = {name: rates[name] for name in peers}
        memory = f"{peaks[contender]:.0f} MB"
        if rival := theirs.get(contender.client):
            beside[str(rival.checkout)] = rates[rival]
            memory += f", beside {peaks[rival]:.0f} MB"
        for name, other_rate in beside.items():
            compare(title, rates[contender], name, other_rate)
        if not beside:
            show(title, f"{rates[contender]:,.0f} events/s")
        show("Its peak memory", memory)


def _quix(address: str, stream: Stream) -> float:
    with tempfile.TemporaryDirectory() as state:
        script = harness.PEERS / "quix_count.py"
        answer = harness.run(harness.peers_python(), script, address, stream.events, state).answer
    require("Quix Streams", harness.listed_tally(answer["counts"]), stream.tally())
    return answer["rate"]


def beside_quix(scale: float) -> None:
    stream = Stream(int(1_000_000 * scale))
    _race("Kafka to counts", stream, ["kafka-python", "librdkafka"], {"Quix Streams": _quix})


def six_attributes(scale: float) -> None:
    """A lender's 11,000 decisions a day, of which nearly each has a cell to itself."""
    decisions, further = int(300_000 * scale), {"state": 50, "channel": 4, "product": 10}
    stream = Stream(decisions, seconds=decisions / 11_000 * DAY, further=further)
    _race("Kafka to counts of six attributes", stream, ["librdkafka"])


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
