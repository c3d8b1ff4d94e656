"""The whole product on a simulated model, with seconds standing in for hours."""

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

from fairgauge.demo.hiring import Hiring
from fairgauge.demo.lending import Lending
from fairgauge.demo.scenario import Event, Scenario
from fairgauge.service.http.server import open_service

_USUAL_PORT = 8470
_PER_SECOND = 500
_HISTORY_SECONDS = 60
_SCENARIOS: dict[str, type[Scenario]] = {"hiring": Hiring, "lending": Lending}
_SHIFT_AT, _MEND_AT, _CYCLE = 6, 50, 120
_GIVE_UP_AT = 45

_CONFIG = """\
listen: 127.0.0.1:{port}
rules: policy.yaml
evaluate_every: 1s
retention: 1h
models:
  {scenario.name}:{scenario.model}
    threshold: 0.5
    favourable: positive
    bucket: 1s
    label_wait: 2m
receivers:
  - {{name: demo, kind: webhook, url: "{hook}"}}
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

    def __init__(self, client: httpx.Client, scenario: Scenario) -> None:
        self._client, self._scenario, self._ids = client, scenario, itertools.count(1)
        self._labels: deque[list[Event]] = deque([[]] * scenario.label_seconds)

    def send(self, at: float, shifted: bool) -> None:
        ids = [f"a-{next(self._ids)}" for _ in range(_PER_SECOND)]
        decisions, labels = self._scenario.second(ids, shifted)
        self._labels.append(labels)
        events = [event | {"time": at} for event in decisions] + self._labels.popleft()
        self._client.post("/v1/events", json=events).raise_for_status()


def run_demo(
    name: str, port: int | None, stop_after_alert: bool, say: Callable[[str], None]
) -> bool:
    """Run until interrupted, or until the scenario's alerts. Returns whether they arrived."""
    scenario = _SCENARIOS[name]()
    received: SimpleQueue[dict[str, Any]] = SimpleQueue()
    with tempfile.TemporaryDirectory(prefix="fairgauge-") as folder, _webhook(received) as hook:
        config = Path(folder, "fairgauge.yaml")
        chosen = _usual_or_any_port() if port is None else port
        config.write_text(_CONFIG.format(port=chosen, hook=hook, scenario=scenario))
        config.with_name("policy.yaml").write_text(scenario.policy)
        with open_service(config) as service:
            serving = threading.Thread(target=service.run)
            serving.start()
            try:
                with httpx.Client(base_url=service.url, trust_env=False, timeout=30) as client:
                    return _play(scenario, client, config, received, stop_after_alert, say)
            finally:
                service.stop()
                serving.join()


def _play(
    scenario: Scenario,
    client: httpx.Client,
    config: Path,
    received: SimpleQueue[dict[str, Any]],
    stop_after_alert: bool,
    say: Callable[[str], None],
) -> bool:
    say(scenario.opening)
    traffic, start = _Traffic(client, scenario), time.time()
    for second in range(-_HISTORY_SECONDS, 0):
        traffic.send(start + second, shifted=False)
    url = str(client.base_url).rstrip("/")
    addresses = (
        f"  {url}/  (the status page)\n  {url}/v1/status\n  {url}/v1/alerts\n  {url}/metrics\n"
        f"  fairgauge status --config {config}"
    )
    late = scenario.label_seconds
    say(f"Streaming {_PER_SECOND} decisions a second, with labels {late} s late. See:")
    say(f"{addresses}\n\n{scenario.heading}")
    # Without a screen, `webbrowser` would start a text browser over this output.
    has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if has_screen and sys.stdout.isatty() and not stop_after_alert:
        threading.Thread(
            target=webbrowser.open, args=(f"{url}/?model={scenario.name}",), daemon=True
        ).start()
    awaited = set(scenario.awaited)
    for tick in itertools.count():
        phase = tick % _CYCLE
        if phase == _SHIFT_AT:
            say(f"\n{scenario.shift}\n")
        if phase == _MEND_AT:
            say("\nThe applicants are as they were at first, so the alerts will recover.\n")
        traffic.send(time.time(), _SHIFT_AT <= phase < _MEND_AT)
        if awaited:
            say(f"{tick:3} s  {scenario.reading(client)}")
        time.sleep(1 - time.time() % 1)
        while not received.empty():
            alert = received.get()
            name, text = alert["labels"]["alertname"], alert["annotations"]["summary"]
            say(f"\nThe webhook received an alert: {name} is {alert['status']}.\n  {text}")
            if name in awaited:
                awaited.remove(name)
                if not (awaited or stop_after_alert):
                    say(f"\nThe demo goes on until you press Ctrl-C. See:\n{addresses}")
        if stop_after_alert and (not awaited or tick > _GIVE_UP_AT):
            break
    return not awaited
