"""One replica and two, with the delay to the database that a real cluster has."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import harness
from harness import compare, new_project, require, serving, stored_tally
from loading import post
from stream import Stream
from support.ports import free_port
from support.servers import Postgres, Process

DELAY = 0.002
"""The seconds that a message to or from the database takes."""
REQUEST_EVENTS = 100


def _rate(server: Postgres, port: int, replicas: int, stream: Stream) -> float:
    """Each replica has a sender that keeps it busy. Requests go to whichever is free."""
    url = server.new_store().replace(f":{server.port}/", f":{port}/")
    bodies = iter(
        [b"\n".join(chunk) for chunk in harness.chunks(stream.messages(), REQUEST_EVENTS)]
    )
    with ExitStack() as stack:
        projects = [stack.enter_context(new_project(url)) for _ in range(replicas)]
        for project in projects:
            stack.enter_context(serving(project))
        start = time.perf_counter()
        with ThreadPoolExecutor(replicas) as pool:
            list(pool.map(lambda project: [post(project.port, body) for body in bodies], projects))
        seconds = time.perf_counter() - start
        require("The replicas", stored_tally(projects[0]), stream.tally())
    return stream.events / seconds


def side_by_side(scale: float) -> None:
    stream, port = Stream(int(15_000 * scale)), free_port()
    with harness.running(Postgres()) as server:
        command = sys.executable, harness.PEERS / "delay.py", port, server.port, DELAY
        with harness.running(Process(command, server.folder / "delay.log", port)):
            one, two = harness.in_turns(*(partial(_rate, server, port, n, stream) for n in (1, 2)))
    compare(f"Two replicas, {2000 * DELAY:g} ms from the database", two, "one", one)
