"""Real servers on loopback, each started and ended by the test that needs it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from support.ports import free_port

# Making a client loads every certificate, which costs more than most requests. No connection is
# kept, because the tests kill their servers.
_HTTP = httpx.Client(timeout=30, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
# Java lives for minutes here, so starting quickly matters more than running quickly.
QUICK_START = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)


def eventually(check, seconds=60):
    """Retry until `check` returns something true without raising."""
    start = time.monotonic()
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except (AssertionError, OSError, httpx.TransportError):
            if time.monotonic() - start > seconds:
                raise
        # A long wait asks less often, and leaves the processor to what it waits for.
        time.sleep(min(0.05 + (time.monotonic() - start) / 20, 0.5))


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    return pytest.skip(f"{names[0]} is not installed")


class Process:
    seconds_to_start = 60

    def __init__(self, command, log, port):
        self.command, self.log, self.port = [str(part) for part in command], log, port
        self.url = f"http://127.0.0.1:{port}"
        self.process, self.options = None, {}

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        eventually(self._answers, self.seconds_to_start)
        return self

    def _answers(self):
        if self.process.poll() is not None:
            pytest.fail(f"{self.command[0]} ended:\n{self.log.read_text()}")
        socket.create_connection(("127.0.0.1", self.port), 1).close()
        return True

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """End it as an operator would, so that it can tidy up."""
        if self.process:
            self.process.terminate()
            self.process.wait()

    def children(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]

    def get(self, path, **params):
        return _HTTP.get(self.url + path, params=params)


class Service(Process):
    def __init__(self, project):
        command = [sys.executable, "-m", "fairgauge", "serve", "--config", project.config]
        super().__init__(command, project.folder / "service.log", project.port)

    def post(self, events):
        return _HTTP.post(self.url + "/v1/events", json=events)

    def metrics(self, name, **labels):
        return samples(self.get("/metrics").text, name, **labels)

    def verdicts(self):
        return self.get("/v1/status").json()["verdicts"]

    def statuses(self):
        return {verdict["status"] for verdict in self.verdicts()}

    def logged(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


def samples(text, name, **labels):
    from prometheus_client.parser import text_string_to_metric_families

    return [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"fairgauge_{name}" and labels.items() <= sample.labels.items()
    ]


def prometheus(folder, target):
    port, config = free_port(), folder / "prometheus.yml"
    job = {"job_name": "fairgauge", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    command = [program("prometheus"), f"--config.file={config}"]
    command += [f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address=127.0.0.1:{port}"]
    return Process(command, folder / "prometheus.log", port)


def alertmanager(folder):
    port, config = free_port(), folder / "alertmanager.yml"
    config.write_text(json.dumps({"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}))
    command = [program("prometheus-alertmanager", "alertmanager"), f"--config.file={config}"]
    command += [f"--storage.path={folder / 'am'}", f"--web.listen-address=127.0.0.1:{port}"]
    return Process([*command, "--cluster.listen-address="], folder / "alertmanager.log", port)


class Postgres(Process):
    """A server of the tests' own. It refuses to run as root, so root runs it as `postgres`.

    Without `fsync` its commits still outlive a crash of the server, though not one of the machine.
    Given a `folder`, it keeps its data there, and goes on with any that an earlier one left.
    """

    def __init__(self, folder=None, *, fsync=True):
        self._psycopg = pytest.importorskip("psycopg")
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")))
        initdb, port = Path(program("initdb", *debian)).resolve(), free_port()
        self.folder = folder or Path(tempfile.mkdtemp(prefix="fairgauge-postgres-"))
        command = [initdb.with_name("postgres"), "-D", self.folder / "data", "-p", port]
        command += ["-c", f"fsync={fsync}"]
        super().__init__([*command, "-h", "127.0.0.1", "-k", ""], self.folder / "log", port)
        self.url = f"postgresql://test:PASSW0RD@127.0.0.1:{port}/postgres"
        if os.geteuid() == 0:
            shutil.chown(self.folder, "postgres")
            self.options = {"user": "postgres", "cwd": self.folder}
        create = [initdb, "-D", self.folder / "data", "-U", "test", "-A", "trust", "-E", "UTF8"]
        if not (self.folder / "data").exists():
            subprocess.run([*create, "--no-sync"], check=True, capture_output=True, **self.options)

    def _answers(self):
        try:
            return super()._answers() and self.execute("SELECT 1")
        except self._psycopg.OperationalError:
            return False

    def execute(self, statement, url=None):
        with self._psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_store(self):
        schema = f"s{uuid.uuid4().hex}"
        self.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def crash(self):
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def kill(self):
        self.crash()
        shutil.rmtree(self.folder)


def promtool_complaints(metrics):
    command = [program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=metrics, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Hook:
    """An HTTP receiver. `answer` gives each request's status, or its status and headers.

    `body` gives the bytes that follow them.
    """

    def __init__(self):
        self.requests, self.accepted = [], []
        self.answer = lambda request: 200
        self.body = lambda request: b""
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                request = Request(self.path, dict(self.headers), body)
                hook.requests.append(request)
                answer = hook.answer(request)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                if status < 300:
                    hook.accepted.append(request)
                self.send_response(status)
                body = hook.body(request)
                for name, value in {"content-length": str(len(body)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def alerts(self):
        return [alert for request in self.accepted for alert in request.json["alerts"]]

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
