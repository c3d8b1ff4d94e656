"""Evaluating 100 models, scraping them, and a year's backtest."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import msgspec
import numpy as np

import harness
from fairgauge.base.times import DAY, YEAR, format_time
from harness import new_project, require, show
from loading import post
from stream import ATTRIBUTES, CELLS, MODEL, Event, Stream
from support.project import HOUR, Project

_ALL = {"model": "*", "window": "30d", "evidence": None, "min_label_coverage": 0.4}
_SINGLE = {**_ALL, "by": list(ATTRIBUTES)}
RULES = [
    {**_ALL, "name": "four-fifths", "by": [*ATTRIBUTES, list(ATTRIBUTES)], "min_ratio": 0.8},
    {**_SINGLE, "name": "opportunity", "metric": "tpr", "max_difference": 0.05},
    {**_SINGLE, "name": "false-alarms", "metric": "fpr", "max_difference": 0.05},
    {**_SINGLE, "name": "precision", "metric": "precision", "min_ratio": 0.8},
    {**_ALL, "name": "accuracy", "metric": "accuracy", "by": None, "min": 0.4},
]
_ids = count()


def _add_history(project: Project, models: list[str], days: int) -> None:
    """Write counts for every cell in every hour of the last days straight into the store."""
    project.policy(*RULES)
    first = [
        {"model": m, "id": f"c{n}", "time": project.now, "score": 1, **cell}
        for m in models
        for n, cell in enumerate(CELLS)
    ]
    harness.fill(project, first)
    now = int(project.now) // HOUR * HOUR
    with project.store.write() as connection:
        hours = connection.sql.values(":hours", "i")
        wanted = [*range(now - days * DAY, now, HOUR)]
        outcomes = ", ".join(["5 + abs(random() % 9)"] * 6)
        for statement in (
            f"INSERT INTO buckets (model, bucket, last_arrival) "
            f"SELECT id, value, {now} FROM models, ({hours})",
            f"INSERT INTO counts SELECT model, value, id, {outcomes}, 0 "
            f"FROM cells, ({hours}) ORDER BY 1, 2, 3",
        ):
            connection.execute(statement, {"hours": str(wanted)})
        harness.derive_volumes(connection)
    project.restart()


def _traffic(models: list[str], now: float) -> Iterator[Event]:
    """The events between two evaluations, which change every cell of this hour and 24 others."""
    random = np.random.default_rng(next(_ids))
    for model in models:
        times = [now] * len(CELLS) + (now - random.random(24) * 29 * DAY).tolist()
        for cell, at in zip(CELLS * 2, times, strict=False):
            n = next(_ids)
            yield {
                "model": model,
                "id": n,
                "time": at,
                "score": random.random(),
                "label": n % 2,
                **cell,
            }


def _evaluation(project: Project, models: list[str]) -> float:
    harness.fill(project, _traffic(models, project.now))
    start = time.perf_counter()
    snapshot = project.evaluate()
    seconds = time.perf_counter() - start
    sizes = {(s[1][0], s[2]) for s in snapshot.fairness if s[0] == "group_decisions"}
    with project.store.read() as connection:
        (right,) = connection.execute(
            "SELECT sum(tn + fn + fp + tp + unlabelled_negative + unlabelled_positive) FROM counts "
            "WHERE model = (SELECT id FROM models WHERE name = ?) AND bucket > ?",
            (models[0], project.now - 30 * DAY),
        ).fetchone()
    require("The evaluation", max(n for model, n in sizes if model == models[0]), right)
    return seconds


def steady(scale: float) -> None:
    models = [f"model-{n}" for n in range(max(1, int(100 * scale)))]
    configured = dict.fromkeys(models, MODEL)
    with new_project(models=configured) as project, new_project(models=configured) as older:
        _add_history(project, models, 30)
        _add_history(older, models, 120)
        turns = [partial(_evaluation, project, models), partial(_evaluation, older, models)]
        cold, _ = (turn() for turn in turns)
        short, long = harness.in_turns(*turns, rounds=9)
        project.restart()
        figure = f"{short:.2f} s; the first after a start, {cold:.1f} s"
        show(f"Evaluating {len(models)} models", figure)
        figure = f"{long:.2f} s, {long / short:.2f} times as long"
        show("With four times the history", figure)
        _scrapes(project, models)
    if other := os.environ.get("FAIRGAUGE_OTHER_CHECKOUT"):
        beside(Path(other), len(models))


def beside(other: Path, models: int) -> None:
    """Time this checkout and another, such as the last release, each in a process of its own."""
    with _rounds(Path(__file__).parents[2], models) as ours, _rounds(other, models) as theirs:
        ours(), theirs()  # The first after a start reads every bucket.
        new, old = harness.in_turns(ours, theirs, rounds=9)
    figure = f"{new:.2f} s, {new / old:.2f} times as long as {other} ({old:.2f} s)"
    show(f"Evaluating {models} models", figure)


@contextmanager
def _rounds(checkout: Path, models: int) -> Iterator[Callable[[], float]]:
    command = (
        sys.executable,
        Path(__file__).with_name("evaluation_rounds.py"),
        checkout,
        str(models),
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, **pipes) as process:

        def one_round() -> float:
            process.stdin.write("\n")
            return float(process.stdout.readline())

        yield one_round


def _scrapes(project: Project, models: list[str]) -> None:
    """Time scrapes over two evaluations, while requests keep the intake busy."""
    stop = threading.Event()

    def send() -> None:
        while not stop.is_set():
            post(project.port, msgspec.json.encode(list(_traffic(models, time.time()))))

    with harness.serving(project) as service:
        service.get("/readyz").raise_for_status()
        sender, seconds, until = threading.Thread(target=send), [], time.monotonic() + 35
        sender.start()
        while time.monotonic() < until:
            start = time.perf_counter()
            text = service.get("/metrics").content
            seconds.append(time.perf_counter() - start)
            require("A scrape", b"fairgauge_verdict{" in text, True)
            time.sleep(0.3)
        stop.set()
        sender.join()
        peak = harness.megabytes(service)
    lines = text.count(b"\n")
    figure = f"{median(seconds):.2f} s, at worst {max(seconds):.2f} s"
    show(f"A scrape of {lines:,} lines during intake", figure)
    show("Peak memory of that service", f"{peak:.0f} MB")


def backtest(scale: float) -> None:
    with new_project() as project:
        harness.fill(project, Stream(0, held=int(876_000 * scale), seconds=YEAR).held())
        period = "--from", format_time(project.now - YEAR), "--to", format_time(project.now)
        command = *harness.FAIRGAUGE, "rules", "backtest", *period, "-c", project.config
        whole = harness.run(*command).seconds
    show("A year's hourly backtest of one rule over 56 groups, whole process", f"{whole:.1f} s")
