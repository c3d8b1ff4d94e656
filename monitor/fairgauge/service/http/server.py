"""Runs the service until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from fairgauge.base.errors import InputError
from fairgauge.service.http.reloading import Reloading, text_on_disk
from fairgauge.service.http.uploads import BODY_SECONDS, IDLE_SECONDS
from fairgauge.service.runtime import Runtime
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

KEPT_SECONDS = 75
"""A balancer keeps its connections for 60, and a request that it sends as one closes is lost."""
MOST_KEPT = 512
"""With more connections than this, none is kept that long, so that idle ones use up no files."""


def _listen(path: Path, host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"{path}: listen: cannot listen on {host}:{port} ({error.strerror}); "
            "stop what uses it, or choose another address"
        ) from None
    # Connections inherit this. Without it every answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _IdleProtocol(H11Protocol):
    """Closes a connection that waits too long for a request, or for the rest of its headers.

    Uvicorn's own timer starts only after an answer, and a single byte stops it for good.
    """

    _timer: asyncio.TimerHandle
    _is_kept = False
    """Whether it is between an answer and the next request's first byte."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def data_received(self, data: bytes) -> None:
        was_kept = self._is_kept
        super().data_received(data)
        # A body can end after its answer, and only then is the connection free.
        if was_kept or self._is_free():
            self._restart_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _is_free(self) -> bool:
        is_between_requests = self.cycle is not None and self.conn.their_state is h11.IDLE
        return is_between_requests and not self.conn.trailing_data[0]

    def _restart_timer(self) -> None:
        self._timer.cancel()
        self._is_kept = self._is_free()
        if self._is_kept and len(self.connections) <= MOST_KEPT:
            self._timer = self.loop.call_later(KEPT_SECONDS, self._close, IDLE_SECONDS)
        else:
            self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self._close(BODY_SECONDS)

    def _close(self, patience: float) -> None:
        self.transport.close()
        # Closing waits until the last answer has been read, which may be never.
        self._timer = self.loop.call_later(patience, self.transport.abort)


class Service:
    """The HTTP server, on a socket that is already listening."""

    def __init__(self, app: Reloading, listener: socket.socket) -> None:
        self.app, self.url, self._listener = app, app.runtime.url, listener
        path, tls = app.runtime.workspace.path, app.runtime.workspace.config.tls
        config = uvicorn.Config(
            self.app,
            interface="asgi3",
            log_config=None,
            access_log=False,
            lifespan="off",
            http=_IdleProtocol,
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEPT_SECONDS,
            timeout_graceful_shutdown=10,
            ssl_certfile=path.parent / tls.cert_file if tls else None,
            ssl_keyfile=path.parent / tls.key_file if tls else None,
        )
        try:
            config.load()
        except OSError as error:
            fault = f"cannot load the certificate and key ({error})"
            raise InputError(f"{path}: tls: {fault}") from None
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until `stop` is called."""
        self._server.run([self._listener])

    def stop(self, *signal_details: object) -> None:
        self._server.should_exit = True


@contextmanager
def open_service(path: Path) -> Iterator[Service]:
    """A service whose jobs and Kafka reader run for the length of the block."""
    text = text_on_disk(path)
    with (
        Workspace(path, connects=True) as workspace,
        _listen(path, *workspace.config.address) as listener,
    ):
        host = workspace.config.listen.rpartition(":")[0]
        scheme = "https" if workspace.config.tls else "http"
        runtime = Runtime(workspace, f"{scheme}://{host}:{listener.getsockname()[1]}")
        service = Service(Reloading(runtime, text), listener)
        try:
            service.app.start()
            yield service
        finally:
            service.app.stop()


def serve(path: Path) -> None:
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none.
    if hang_up:
        signal.signal(hang_up, signal.SIG_IGN)
    with open_service(path) as service:
        if hang_up:
            signal.signal(hang_up, service.app.ask)
        # Uvicorn passes the signal on to these once it has drained, so the exit status is 0.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, service.stop)
        gc.freeze()  # What has been loaded stays, so the collector need not walk it again.
        log.info("listening", extra={"url": service.url})
        service.run()
    log.info("stopped")
