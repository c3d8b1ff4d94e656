"""A service under steady load: how soon an alert arrives, and whether memory grows."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import msgspec
from confluent_kafka import Producer

import from_kafka
import harness
from harness import new_project, require, serving, show
from loading import post
from stream import CELLS, MODEL, RULE, Stream
from support.servers import Hook, eventually

PERIOD = 2
TRIALS = 12


@contextmanager
def _load(producer: Producer, messages: list[bytes], rate: float) -> Iterator[None]:
    stop = threading.Event()

    def send() -> None:
        start = time.monotonic()
        for n, chunk in enumerate(harness.chunks(messages, int(rate / 10))):
            if stop.wait(start + n / 10 - time.monotonic()):
                return
            from_kafka.produce(producer, chunk)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
        require("The load", sender.is_alive(), True)
    finally:
        stop.set()
        sender.join()


def latency(scale: float) -> None:
    """Each trial has a model of its own, which one event takes past its limit."""
    stream = Stream(int(1_000_000 * scale))
    with from_kafka.topic() as address:
        from_kafka.send(address, stream)
        with new_project(kafka=from_kafka.settings(address)) as project, serving(project):
            half = from_kafka.rate(project, stream) / 2
    messages = list(Stream(int(half * TRIALS * (PERIOD + 2) * 2 / 3)).messages())
    names, hook, waits = [f"trial-{n}" for n in range(TRIALS)], Hook(), []
    with from_kafka.topic() as address:
        kafka = from_kafka.settings(address) | {"topics": [{"name": "events", "model": "hiring"}]}
        with new_project(
            kafka=kafka,
            models=dict.fromkeys(["hiring", *names], MODEL),
            evaluate_every=f"{PERIOD}s",
            receivers=[{"name": "ops", "kind": "webhook", "url": hook.url, "rules": ["trial"]}],
        ) as project:
            trial = {"name": "trial", "model": names, "by": None, "max": 0.5, "min_group_size": 1}
            project.policy(RULE, trial)
            producer = Producer({"bootstrap.servers": address, "linger.ms": 20, "log_level": 0})
            with serving(project) as service:
                eventually(lambda: "reading from Kafka" in service.log.read_text())
                with _load(producer, messages, half):
                    # The trials start at different points of the period.
                    for name in names:
                        time.sleep(PERIOD * (1 + 1 / TRIALS) + 0.5)
                        event = msgspec.json.encode({"model": name, "id": 1, "decision": 1})
                        producer.produce("events", event)
                        waits.append(_Wait(hook, name))
                    seconds = [wait.seconds() for wait in waits]
    hook.kill()
    figure = f"{median(seconds):.2f} s, at worst {max(seconds):.2f} s of {TRIALS}"
    work = f"From an event to the webhook, at {half:,.0f} events/s, evaluating every {PERIOD} s"
    show(work, figure)


class _Wait(threading.Thread):
    """Times how long a model's alert takes to reach the webhook."""

    def __init__(self, hook: Hook, model: str) -> None:
        super().__init__()
        self._hook, self._model, self._since = hook, model, time.monotonic()
        self.start()

    def run(self) -> None:
        eventually(lambda: any(a["labels"]["model"] == self._model for a in self._hook.alerts))
        self._took = time.monotonic() - self._since

    def seconds(self) -> float:
        self.join()
        return self._took


def memory(scale: float) -> None:
    """10,000 decisions a second, each with a `race` never seen before, kept for about a minute."""
    seconds, per_second, readings = int(600 * scale), 10_000, []
    model = MODEL | {"bucket": "10s", "label_wait": "30s"}
    with new_project(models={"hiring": model}) as project:
        project.policy(RULE | {"window": "2m"})
        with serving(project) as service:
            start = time.monotonic()
            for second in range(seconds):
                time.sleep(max(0, start + second - time.monotonic()))
                numbers = range(second * per_second, (second + 1) * per_second)
                events = [
                    {"id": n, "score": n % 97 / 97, **CELLS[n % len(CELLS)], "race": f"r{n}"}
                    for n in numbers
                ]
                events += [
                    {"id": n - 5 * per_second, "label": 1} for n in numbers[::2] if second >= 5
                ]
                post(project.port, msgspec.json.encode(events))
                files = sum(path.stat().st_size for path in project.folder.glob("fairgauge.db*"))
                readings.append((harness.megabytes(service, "VmRSS"), files / 1e6))
        require("The soak", project.groups()[0]["size"], seconds * per_second)
    for name, column in (("Memory", 0), ("The store", 1)):
        tenths = harness.chunks(readings, max(1, seconds // 10))
        peaks = ", ".join(f"{max(row[column] for row in tenth):.0f}" for tenth in tenths)
        show(f"{name} in each tenth of a {seconds} s soak", f"{peaks} MB")
