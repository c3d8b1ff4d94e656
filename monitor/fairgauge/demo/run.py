"""The whole product on a simulated hiring model, with seconds standing in for hours."""

import itertools
import json
import os
import socket
import sys
import tempfile
import threading
import time
import webbrowser
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import httpx
import numpy as np

from fairgauge.demo.applicants import HiringModel, applicants
from fairgauge.service.http.server import open_service

_USUAL_PORT = 8470
_PER_SECOND = 500
_HISTORY_SECONDS = 60
_LABEL_SECONDS = 3
_SHIFT_AT, _MEND_AT, _CYCLE = 6, 50, 120
_GIVE_UP_AT = 45

_CONFIG = """\
listen: 127.0.0.1:{port}
rules: policy.yaml
evaluate_every: 1s
retention: 1h
models:
  hiring:
    threshold: 0.5
    attributes:
      sex: {{aliases: {{F: Female, M: Male}}}}
      age: {{bins: [30, 45]}}
    bucket: 1s
    label_wait: 2m
receivers:
  - {{name: demo, kind: webhook, url: "{hook}"}}
"""
_POLICY = """\
schema: 1
policy: hiring-fairness
version: "2026.1"
reason: The demo's policy. Its windows are seconds long, where real ones would be days.
rules:
  - {name: four-fifths, model: hiring, metric: favourable_rate, by: [sex, age], window: 16s,
     min_ratio: 0.8, severity: critical}
  - {name: equal-opportunity, model: hiring, metric: tpr, by: [sex], window: 16s, delay: 5s,
     max_difference: 0.1}
  - {name: accuracy-floor, model: hiring, metric: accuracy, window: 16s, delay: 5s, min: 0.7}
"""


@contextmanager
def _webhook(received: SimpleQueue[dict[str, Any]]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            for alert in json.loads(self.rfile.read(int(self.headers["content-length"])))["alerts"]:
                received.put(alert)
            self.send_response(204)
            self.end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook"
        finally:
            server.shutdown()


def _usual_or_any_port() -> int:
    try:
        socket.create_server(("127.0.0.1", _USUAL_PORT)).close()
    except OSError:
        return 0
    return _USUAL_PORT


class _Traffic:
    """Posts a second's decisions, and the labels of earlier ones, as a model server would."""

    def __init__(self, client: httpx.Client) -> None:
        self._client, self._random = client, np.random.default_rng(7)
        self._model = HiringModel(self._random)
        self._ids = itertools.count(1)
        self._labels: deque[list[dict[str, Any]]] = deque([[]] * _LABEL_SECONDS)

    def send(self, at: float, shifted: bool) -> None:
        people = applicants(self._random, _PER_SECOND, shifted)
        ids = [f"a-{next(self._ids)}" for _ in range(_PER_SECOND)]
        columns = ids, self._model.scores(people).tolist(), people.female, people.age.tolist()
        decisions = [
            {"id": id_, "time": at, "score": score, "sex": "F" if female else "M", "age": age}
            for id_, score, female, age in zip(*columns, strict=True)
        ]
        labels = zip(ids, people.suitable.tolist(), strict=True)
        self._labels.append([{"id": id_, "label": label} for id_, label in labels])
        self._client.post("/v1/events", json=decisions + self._labels.popleft()).raise_for_status()


def _reading(client: httpx.Client) -> str:
    verdicts = client.get("/v1/status").json()["verdicts"]
    status = next(v["status"] for v in verdicts if v["group"] == {"sex": "Female"})
    groups = client.get("/v1/groups", params={"by": "sex", "from": time.time() - 4}).json()[
        "groups"
    ]
    women, men = (group["selection_rate"] for group in groups)
    ratio = women / men
    bar = "#" * round(20 * min(ratio, 1))
    return f"women {women:.0%}  men {men:.0%}  ratio {ratio:.2f} {bar:<20}  four-fifths: {status}"


def run_demo(port: int | None, stop_after_alert: bool, say: Callable[[str], None]) -> bool:
    """Run until interrupted, or until the four-fifths alert. Returns whether that arrived."""
    received: SimpleQueue[dict[str, Any]] = SimpleQueue()
    with tempfile.TemporaryDirectory(prefix="fairgauge-") as folder, _webhook(received) as hook:
        config = Path(folder, "fairgauge.yaml")
        chosen = _usual_or_any_port() if port is None else port
        config.write_text(_CONFIG.format(port=chosen, hook=hook))
        config.with_name("policy.yaml").write_text(_POLICY)
        with open_service(config) as service:
            serving = threading.Thread(target=service.run)
            serving.start()
            try:
                with httpx.Client(base_url=service.url, trust_env=False, timeout=30) as client:
                    return _play(client, config, received, stop_after_alert, say)
            finally:
                service.stop()
                serving.join()


def _play(
    client: httpx.Client,
    config: Path,
    received: SimpleQueue[dict[str, Any]],
    stop_after_alert: bool,
    say: Callable[[str], None],
) -> bool:
    say("Training a hiring model on 5,000 generated applicants. It never sees their sex.")
    traffic, start = _Traffic(client), time.time()
    for second in range(-_HISTORY_SECONDS, 0):
        traffic.send(start + second, shifted=False)
    url = str(client.base_url).rstrip("/")
    addresses = (
        f"  {url}/  (the status page)\n  {url}/v1/status\n  {url}/v1/alerts\n  {url}/metrics\n"
        f"  fairgauge status --config {config}"
    )
    say(f"Streaming {_PER_SECOND} decisions a second, with labels {_LABEL_SECONDS} s late. See:")
    say(f"{addresses}\n\nShare selected in the last 5 seconds:")
    # Without a screen, `webbrowser` would start a text browser over this output.
    has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if has_screen and sys.stdout.isatty() and not stop_after_alert:
        threading.Thread(
            target=webbrowser.open, args=(f"{url}/?model=hiring",), daemon=True
        ).start()
    alerted = False
    for tick in itertools.count():
        phase = tick % _CYCLE
        if phase == _SHIFT_AT:
            say("\nThe applicants change: many women now return from a career break.\n")
        if phase == _MEND_AT:
            say("\nThe applicants are as they were at first, so the alerts will recover.\n")
        traffic.send(time.time(), _SHIFT_AT <= phase < _MEND_AT)
        if not alerted:
            say(f"{tick:3} s  {_reading(client)}")
        time.sleep(1 - time.time() % 1)
        while not received.empty():
            alert = received.get()
            name, text = alert["labels"]["alertname"], alert["annotations"]["summary"]
            say(f"\nThe webhook received an alert: {name} is {alert['status']}.\n  {text}")
            if not alerted and name == "four-fifths":
                alerted = True
                if not stop_after_alert:
                    say(f"\nThe demo goes on until you press Ctrl-C. See:\n{addresses}")
        if stop_after_alert and (alerted or tick > _GIVE_UP_AT):
            break
    return alerted
