"""Runs contenders, checks their answers and prints the results."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from fairgauge.counts.statistics import OUTCOMES
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.store.backends.database import Connection
from stream import ATTRIBUTES, MODEL, RULE, Event, Tally
from support.project import Project
from support.servers import Process, Service

PEERS = Path(__file__).parents[1] / "peers"
FAIRGAUGE = sys.executable, "-m", "fairgauge"
ROUNDS = 3


def peers_python() -> str:
    """The Python of the peers' environment, which `make benchmark-speed` sets up."""
    return os.environ["FAIRGAUGE_PEERS_PYTHON"]


def show(work: str, figure: str) -> None:
    print(f"{work}: {figure}", flush=True)


def compare(work: str, rate: float, other: str, other_rate: float) -> None:
    ratio = rate / other_rate
    figure = f"{rate:,.0f} events/s, {ratio:.2f} times {other} ({other_rate:,.0f})"
    show(work, figure)


def in_turns(*contenders: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """Each contender's median over some rounds, taken in turns since a machine's speed wanders."""
    by_round = [[contender() for contender in contenders] for _ in range(rounds)]
    return [median(figures) for figures in zip(*by_round, strict=True)]


def require(what: str, answer: object, right: object) -> None:
    if answer != right:
        sys.exit(f"{what} did not get the right answer")


class Run(NamedTuple):
    """A finished process: its time, its peak memory, and the JSON that it printed."""

    seconds: float
    megabytes: float
    answer: Any


def run(*command: object) -> Run:
    """Run a whole process that prints JSON as its last line, or as all of its output."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    between = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); print(time.perf_counter() - start, "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    arguments = [sys.executable, "-c", between, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stderr.split()[-2:])
    start = re.search(r"^\{", done.stdout, re.MULTILINE)
    return Run(seconds, peak * 1024 / 1e6, start and json.loads(done.stdout[start.start() :]))


def megabytes(server: Process, kind: str = "VmHWM") -> float:
    """The memory of a process and its children: the peak so far or, with VmRSS, the present."""
    texts = [
        Path(f"/proc/{pid}/status").read_text() for pid in (server.process.pid, *server.children())
    ]
    return sum(int(n) for text in texts for n in re.findall(rf"{kind}:\s*(\d+)", text)) * 1024 / 1e6


@contextmanager
def new_project(store: str = "sqlite:///fairgauge.db", **settings: Any) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), store)
        project.now = time.time()
        project.configure(MODEL, **{"evaluate_every": "15s", **settings})
        project.policy(RULE)
        try:
            yield project
        finally:
            project.restart()


@contextmanager
def running(server: Process) -> Iterator[Process]:
    try:
        yield server.start()
    finally:
        server.kill()


@contextmanager
def until_stopped(server: Process) -> Iterator[Process]:
    """Like `running`, for a server whose data or lease is used again afterwards."""
    try:
        yield server.start()
    finally:
        server.stop()


def serving(project: Project) -> Any:
    return running(Service(project))


def chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    items = iter(items)
    while chunk := list(islice(items, size)):
        yield chunk


def fill(project: Project, records: Iterable[Event]) -> None:
    """Put events in a store, untimed."""
    reader, now = RecordReader(project.workspace.config.models), time.time()
    for chunk in chunks(records, 250_000):
        batch = reader.read_requests([Posted(chunk, "fill", now)])
        require("Filling the store", project.store.intake.commit(batch, now).rejections, [])


def stored_tally(project: Project) -> Tally:
    tally: Tally = Counter()
    for group in project.groups(*ATTRIBUTES):
        cell = [group["group"][name] for name in ATTRIBUTES]
        for decision, size, zeros, ones in (
            (0, group["size"] - group["selected"], group["tn"], group["fn"]),
            (1, group["selected"], group["fp"], group["tp"]),
        ):
            for label, n in ((0, zeros), (1, ones), (None, size - zeros - ones)):
                tally[*cell, decision, label] = n
    return +tally


def listed_tally(rows: list[list[Any]]) -> Tally:
    """The tally of rows that each hold a key and a count."""
    tally: Tally = Counter()
    for *key, n in rows:
        tally[tuple(key)] += n
    return +tally


def derive_volumes(connection: Connection) -> None:
    """Write the volumes that intake would keep, for counts that went straight into the store."""
    day, hour = "bucket / 86400 * 86400", "bucket % 86400 / 3600"
    connection.execute(
        f"REPLACE INTO volumes SELECT model, {day}, cell, sum({' + '.join(OUTCOMES)}), "
        f"sum(DISTINCT 1 << ({hour})), min(bucket) FROM counts GROUP BY 1, 2, 3"
    )
    connection.execute(
        "INSERT INTO volume_days (model, day) SELECT DISTINCT model, day FROM volumes WHERE true "
        "ON CONFLICT DO UPDATE SET revision = revision + 1"
    )
