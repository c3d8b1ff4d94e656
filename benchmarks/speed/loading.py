"""`ingest` and HTTP, beside a bare loop and a bare route."""

import asyncio
import http.client
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import harness
from fairgauge.read.events.files import BATCH_ROWS
from harness import compare, new_project, require, serving, stored_tally
from stream import Stream
from support.ports import free_port
from support.servers import Process

REQUEST_EVENTS = 10_000
CLIENTS = 32


def _bare_loop(path: Path, stream: Stream, batch: int) -> float:
    database = path.with_name(f"bare-{time.time_ns()}.db")
    bare = harness.run(sys.executable, harness.PEERS / "bare_loop.py", path, database, batch)
    require("The bare loop", harness.listed_tally(bare.answer["counts"]), stream.tally())
    return stream.events / bare.seconds


def post(port: int, body: bytes) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/events", body)
    require("A request", json.load(connection.getresponse()).get("rejected"), [])
    connection.close()


def in_batches(scale: float) -> None:
    """Time `ingest` and large requests, each beside a bare loop with as many events to a commit."""
    stream = Stream(int(1_000_000 * scale))
    bodies = [
        b"\n".join(messages) + b"\n"
        for messages in harness.chunks(stream.messages(), REQUEST_EVENTS)
    ]
    peaks = []

    def from_the_file() -> float:
        with new_project() as project:
            ours = harness.run(*harness.FAIRGAUGE, "ingest", path, "-c", project.config)
            require("ingest", stored_tally(project), stream.tally())
        peaks.append(ours.megabytes)
        return stream.events / ours.seconds

    def over_http() -> float:
        with new_project() as project, serving(project):
            start = time.perf_counter()
            for body in bodies:
                post(project.port, body)
            rate = stream.events / (time.perf_counter() - start)
            require("HTTP", stored_tally(project), stream.tally())
        return rate

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        path.write_bytes(b"".join(bodies))
        for work, contender, batch in (
            ("ingest, whole process", from_the_file, BATCH_ROWS),
            (f"HTTP, {REQUEST_EVENTS:,} events a request", over_http, REQUEST_EVENTS),
        ):
            rate, bare = harness.in_turns(contender, partial(_bare_loop, path, stream, batch))
            compare(work, rate, "a bare loop", bare)
    harness.show("Peak memory of ingest", f"{max(peaks):.0f} MB")


async def _client(port: int, messages: Iterator[bytes]) -> None:
    """Post as lightly as a client can, since it shares the machine with what it measures."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = b"POST /v1/events HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b"
    for message in messages:
        writer.write(head % (len(message), message))
        require("A request", (await reader.readuntil(b"]}"))[9:12], b"200")
    writer.close()


async def _post_singly(port: int, messages: list[bytes]) -> float:
    left, start = iter(messages), time.perf_counter()
    await asyncio.gather(*(_client(port, left) for _ in range(CLIENTS)))
    return time.perf_counter() - start


def one_by_one(scale: float) -> None:
    """Time single events in short turns with a bare route, since the machine's speed wanders."""
    stream, port = Stream(int(40_000 * scale)), free_port()
    command = sys.executable, harness.PEERS / "bare_route.py", port
    with (
        new_project() as project,
        serving(project),
        harness.running(Process(command, project.folder / "bare.log", port)) as route,
    ):
        seconds = dict.fromkeys((project.port, port), 0.0)
        for messages in harness.chunks(stream.messages(), 3000):
            for server_port in seconds:
                seconds[server_port] += asyncio.run(_post_singly(server_port, messages))
        require("HTTP", stored_tally(project), stream.tally())
        require("The bare route", route.get("/count").json(), stream.events)
    ours, bare = (stream.events / total for total in seconds.values())
    compare(f"HTTP, single events from {CLIENTS} clients", ours, "a bare route", bare)
