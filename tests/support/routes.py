"""Every way in which decisions reach fairgauge, and every kind of model, for property tests.

One service holds all of a test's models, so that a case costs no more than its own events.
"""

import itertools
import json
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

import httpx

from fairgauge.base.times import format_time, parse_time
from fairgauge.client import Client
from fairgauge.counts.ledger import Ledger
from fairgauge.service.http.server import open_service
from support.project import HOUR
from support.servers import eventually

FILE_ROUTES = ("ingest", "send", "send to a topic")
EVENT_ROUTES = ("http", "kafka", *FILE_ROUTES, "client")
ROUTES = (*EVENT_ROUTES, "counts")
_BY_SEX = {"favourable": "positive", "attributes": ["sex"]}
_RATIO = {"metric": "favourable_rate", "min_ratio": 0.8}


class Kind(NamedTuple):
    model: dict
    rule: dict
    """What `policy_text` needs besides the model's name."""
    key: str
    """The one that holds the decision, or what stands in for it."""
    good: object
    bad: object
    label: object = 1
    group: Callable = lambda sex: {"sex": sex}

    def event(self, id_, at, sex, is_favoured):
        decision = self.good if is_favoured else self.bad
        return {"id": id_, "time": format_time(at), self.key: decision, **self.group(sex)}


KINDS = {
    "yes-no": Kind(_BY_SEX, _RATIO, "decision", 1, 0),
    "scores": Kind(_BY_SEX | {"threshold": 0.5}, _RATIO, "score", 0.8, 0.2),
    "values": Kind(
        {"attributes": ["sex"], "values": {"limit": {"favourable": "higher"}}},
        {"metric": "mean", "of": "limit", "min_ratio": 0.8},
        "limit",
        900,
        100,
    ),
    "classes": Kind(
        _BY_SEX | {"classes": ["approve", "refer", "deny"], "favourable": "approve"},
        _RATIO,
        "decision",
        "approve",
        "deny",
        label="approve",
    ),
    "ranks": Kind(_BY_SEX | {"rank": {"top": 3}}, _RATIO, "rank", 2, 9),
    "probable": Kind(
        _BY_SEX | {"attributes": {"sex": {"probabilities": {"F": "p_f", "M": "p_m"}}}},
        _RATIO,
        "decision",
        1,
        0,
        group=lambda sex: {"p_f": 0.95, "p_m": 0.05} if sex == "F" else {"p_f": 0.05, "p_m": 0.95},
    ),
}


@contextmanager
def serving(project):
    """The service in this process, on a real socket. Gives an HTTP client with its `runtime`."""
    with open_service(project.config) as service:
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client:
                client.runtime = service.app.runtime
                yield client
        finally:
            service.stop()
            thread.join()


@contextmanager
def open_routes(project, models, cluster=None):
    """Serves these models, by name. The routes through Kafka need a `cluster`."""
    kafka = {}
    if cluster:
        cluster.create(events=2)
        kafka = {"kafka": cluster.settings("events")}
    project.configure(models=models, evaluate_every="1h", **kafka)
    with serving(project) as http:
        yield Routes(project, http, cluster)


class Routes:
    def __init__(self, project, http, cluster):
        self.project, self.http, self._cluster = project, http, cluster
        self._url, self._files = str(http.base_url), itertools.count()

    def deliver(self, route, model, events):
        self.deliver_together(route, {model: events})

    def deliver_together(self, route, by_model):
        """Returns once the store has heard of them all, whatever it made of them."""
        for model, events in by_model.items():
            if events:
                self._send(route, model, events)
        if route in ("kafka", "send to a topic"):
            self._catch_up()

    def _send(self, route, model, events):
        events = [{"model": model, **event} for event in events]
        if route == "http":
            self.http.post("/v1/events", json=events)
        elif route == "kafka":
            self._cluster.send("events", events, key=b"in order")
        elif route in FILE_ROUTES:
            self._send_file(route, model, self.as_file(events))
        elif route == "client":
            with Client(self._url) as client:
                for event in events:
                    client.send(event)
        else:
            for body in as_counts(model, events):
                self.http.post("/v1/counts", json=body)

    def deliver_file(self, route, model, path):
        self._send_file(route, model, path)
        if route == "send to a topic":
            self._catch_up()

    def _send_file(self, route, model, path):
        named = ("--model", model) if model else ()
        if route == "ingest":
            self._run("ingest", path, *named)
        elif route == "send":
            self._run("send", path, *named, "--url", self._url)
        else:
            self._run("send", path, *named, "--topic", self._cluster.name("events"))

    def _run(self, *arguments):
        result = self.project.run(*arguments)
        assert result.status == 0 or "every row was rejected" in result.err, result.err

    def _catch_up(self):
        sent_at, state = time.time(), self.http.runtime.reader.state
        eventually(lambda: state.caught_up and state.caught_up[0] > sent_at)
        self.project.store.health.record_caught_up(*state.caught_up)

    def as_file(self, events):
        path = self.project.folder / f"events-{next(self._files)}.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return path

    def status(self):
        return self.http.get("/v1/status").json()

    def ledger(self, model):
        return Ledger(*self.http.runtime.workspace.store.ledgers.by_model(time.time())[model])


def as_counts(model, events):
    """A body of finished counts for each hour of the events, which must all have times."""
    hours = defaultdict(Counter)
    for event in events:
        row = {key: value for key, value in event.items() if key not in ("model", "id", "time")}
        if "sex" in row:
            row["attributes"] = {"sex": row.pop("sex")}
        if "limit" in row:
            row["values"] = {"limit": row.pop("limit")}
        if "p_f" in row:
            row["probabilities"] = {"F": row.pop("p_f"), "M": row.pop("p_m")}
        hours[parse_time(event["time"]) // HOUR * HOUR][json.dumps(row)] += 1
    head = {"version": 1, "model": model, "source": "warehouse", "until": time.time()}
    return [
        head
        | {
            "buckets": [
                {"start": start, "rows": [json.loads(r) | {"n": n} for r, n in rows.items()]}
            ]
        }
        for start, rows in sorted(hours.items())
    ]
