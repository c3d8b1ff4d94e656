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
from typing import NamedTuple

import httpx

from fairgauge.demo.hiring import Hiring
from fairgauge.demo.lending import Lending
from fairgauge.demo.scenario import Event, Scenario
from fairgauge.service.http.server import open_service

_USUAL_PORT = 8470
_PER_SECOND = 500
_HISTORY_SECONDS = 60
_SCENARIOS: dict[str, type[Scenario]] = {"hiring": Hiring, "lending": Lending}
# The story's times, in seconds from the start of each cycle.
_SHIFT_AT, _MEND_AT, _CYCLE = 6, 50, 120
_GIVE_UP_AT = 45

_CONFIG = """\
listen: 127.0.0.1:{port}
rules: policy.yaml
evaluate_every: 1s
retention: 1h
models:
  {scenario.model_name}:{scenario.model_settings}
    threshold: 0.5
    favourable: positive
    bucket: 1s
    label_wait: 2m
receivers:
  - {{name: demo, kind: webhook, url: "{hook}"}}
"""


class _Alert(NamedTuple):
    """What the demo shows of an alert that its webhook received."""

    rule: str
    status: str
    summary: str


@contextmanager
def _webhook(received: SimpleQueue[_Alert]) -> Iterator[str]:
    """Serve a webhook on loopback for the length of the block, and give its URL."""

    class Handler(BaseHTTPRequestHandler):
        """Puts each posted alert in the queue."""

        def do_POST(self) -> None:
            for alert in json.loads(self.rfile.read(int(self.headers["content-length"])))["alerts"]:
                rule, summary = alert["labels"]["alertname"], alert["annotations"]["summary"]
                received.put(_Alert(rule, alert["status"], summary))
            self.send_response(204)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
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
        self._labels: deque[list[Event]] = deque([] for _ in range(scenario.label_seconds))

    def send(self, at: float, shifted: bool) -> None:
        ids = [f"a-{next(self._ids)}" for _ in range(_PER_SECOND)]
        decisions, labels = self._scenario.decide(ids, shifted)
        self._labels.append(labels)
        events = [event | {"time": at} for event in decisions] + self._labels.popleft()
        self._client.post("/v1/events", json=events).raise_for_status()

    def send_history(self) -> None:
        """Fill the rules' windows, so that there are verdicts from the start."""
        now = time.time()
        for second in range(-_HISTORY_SECONDS, 0):
            self.send(now + second, shifted=False)


def run_demo(
    name: str, port: int | None, stop_after_alert: bool, say: Callable[[str], None]
) -> bool:
    """Run until interrupted, or until the scenario's alerts. Returns whether they arrived."""
    scenario = _SCENARIOS[name]()
    received: SimpleQueue[_Alert] = SimpleQueue()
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


def _open_in_browser(url: str) -> None:
    # Without a screen, `webbrowser` would start a text browser over the demo's output.
    has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if has_screen and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _addresses(url: str, config: Path) -> str:
    """The places where the viewer can look at the running service, one on each line."""
    return (
        f"  {url}/  (the status page)\n  {url}/v1/status\n  {url}/v1/alerts\n  {url}/metrics\n"
        f"  fairgauge status --config {config}"
    )


def _play(
    scenario: Scenario,
    client: httpx.Client,
    config: Path,
    received: SimpleQueue[_Alert],
    stop_after_alert: bool,
    say: Callable[[str], None],
) -> bool:
    """Send the traffic and tell the story. Returns whether all the awaited alerts arrived."""
    say(scenario.opening)
    traffic = _Traffic(client, scenario)
    traffic.send_history()
    url = str(client.base_url).rstrip("/")
    addresses = _addresses(url, config)
    late = scenario.label_seconds
    say(f"Streaming {_PER_SECOND} decisions a second, with labels {late} s late. See:")
    say(f"{addresses}\n\n{scenario.heading}")
    if not stop_after_alert:
        _open_in_browser(f"{url}/?model={scenario.model_name}")
    awaited = set(scenario.awaited_rules)
    for second in itertools.count():
        phase = second % _CYCLE
        if phase == _SHIFT_AT:
            say(f"\n{scenario.shift}\n")
        if phase == _MEND_AT:
            say("\nThe applicants are as they were at first, so the alerts will recover.\n")
        traffic.send(time.time(), shifted=_SHIFT_AT <= phase < _MEND_AT)
        if awaited:
            say(f"{second:3} s  {scenario.reading(client)}")
        time.sleep(1 - time.time() % 1)
        while not received.empty():
            rule, status, summary = received.get()
            say(f"\nThe webhook received an alert: {rule} is {status}.\n  {summary}")
            if rule in awaited:
                awaited.remove(rule)
                if not awaited and not stop_after_alert:
                    say(f"\nThe demo goes on until you press Ctrl-C. See:\n{addresses}")
        if stop_after_alert and (not awaited or second > _GIVE_UP_AT):
            break
    return not awaited
