"""Sends events from a model server, without ever holding up a prediction.

This file is also the whole of the `fairgauge-client` distribution, in which it is the package
`fairgauge_client`. So it needs only httpx and msgspec, and nothing else of fairgauge.
"""

import atexit
import logging
import os
import random
import re
import ssl
import threading
import time
import uuid
import weakref
from collections import ChainMap, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NotRequired, Self, TypedDict

import httpx
import msgspec

if __name__ == "fairgauge.client":
    from fairgauge.base.errors import InputError
else:
    from builtins import ValueError as InputError  # type: ignore[assignment]

__all__ = ["Client"]
log = logging.getLogger("fairgauge.client")

RETRIED = (408, 429, 502, 503, 504)
"""The HTTP statuses that say the service is busy or away, and not that it refuses."""
# Under the 1 MiB that proxies commonly allow.
BATCH_BYTES = 900_000
BATCH_EVENTS = 5000
MAX_EVENT_BYTES = 2**20
"""The service's limit."""
_QUEUE_BYTES = 64 * 2**20
_LINGER_SECONDS = 0.2
_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 3600
_SECONDS_AT_EXIT = 2
_SECONDS_BETWEEN_WARNINGS = 60
_SECONDS_BETWEEN_REPORTS = 5
_SECONDS_FOR_LAST_REPORT = 1
_REPORTS = 400
"""How many reports of dropped events are sent at once. So many of the longest fit a request."""
_LONGEST_REPORT = 500
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
"""OpenSSL's codes for a certificate that leads to no trusted authority."""
_LABEL_KEYS = {"model", "id", "time", "label", "label_time"}
_WORDS = re.compile(r"[ -~]+|[\w .,'’/&()-]+")  # noqa: RUF001


class _AuthoritiesError(InputError):
    """The file of trusted authorities cannot be used. The message holds no secret."""


class RejectedEvent(msgspec.Struct):
    """One event of a batch that the service rejected in whole or in part, and why."""

    index: int
    reason: str


class Answer(msgspec.Struct):
    """What `POST /v1/events` says of a batch."""

    accepted: int
    duplicates: int
    rejected: list[RejectedEvent]
    conflicts: int = 0
    kept_out: dict[str, int] = {}
    """Events that were `erased` or `retracted`."""


class _TooLargeError(Exception):
    """A proxy takes no batch of this size."""


class Endpoint:
    """The address of one service, and its token. No message here repeats the URL or the token."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            address = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError, TypeError):
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("the URL must start with http:// or https://")
        if address.userinfo:
            raise InputError("the URL must hold no user or password; give a token instead")
        self._address, self._prefix = address, address.path.rstrip("/").removesuffix("/v1/events")
        self._headers = {}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError("the token must be one line of ASCII text")
            self._headers["authorization"] = f"Bearer {token}"

    def post(self, http: httpx.Client, events: list[bytes]) -> httpx.Response:
        return self.request(http, "/v1/events", b"\n".join(events), {}, 30, "application/x-ndjson")

    def request(
        self,
        http: httpx.Client,
        path: str,
        body: bytes,
        query: Mapping[str, Any],
        seconds: float,
        content_type: str = "application/json",
    ) -> httpx.Response:
        url = self._address.copy_with(path=self._prefix + path)
        if path != "/v1/events":  # The address may be that route's, with parameters only it takes.
            for name in ("model", "replace", "reason"):
                url = url.copy_remove_param(name)
        url = url.copy_merge_params(query)
        headers = self._headers | {"content-type": content_type}
        return http.post(url, content=body, headers=headers, timeout=seconds)


def open_http() -> httpx.Client:
    """An HTTP client that trusts the authorities in SSL_CERT_FILE, or else the usual ones."""
    try:
        return httpx.Client()
    except OSError as error:
        why = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise _AuthoritiesError(f"the file in SSL_CERT_FILE cannot be used: {why}") from None


def tls_fault(error: BaseException | None) -> str | None:
    """Why a connection failed, if TLS is the cause and waiting will not mend it."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        fault = f"the service's certificate is not trusted ({error.verify_message})"
        if error.verify_code in _UNKNOWN_AUTHORITY:
            fault += "; to trust its authority, name that authority's PEM file in SSL_CERT_FILE"
        return fault
    if error is not None and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "the service does not answer with TLS; check the URL's https:// and its port"
    return None


def read_answer(response: httpx.Response) -> Answer | None:
    """The service's answer to a batch. None if it was not judged, or something else answered."""
    try:
        judged = response.status_code in (200, 422)
        return msgspec.json.decode(response.content, type=Answer) if judged else None
    except (msgspec.DecodeError, UnicodeError):
        return None


def pause(attempt: int, response: httpx.Response | None) -> float:
    """The seconds before the next attempt: what Retry-After asks, or else ever longer."""
    text = "" if response is None else response.headers.get("retry-after", "")
    try:
        wait = (
            float(text)
            if text.isdecimal()
            else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        wait = min(0.25 * 2.0 ** min(attempt, 10), _LONGEST_BACKOFF)
    # Spread out, so that many senders do not all come back at once.
    return min(max(wait, 0.1), _LONGEST_RETRY_AFTER) * random.uniform(1, 1.2)


def _as_plain_value(value: Any) -> Any:
    """A value of NumPy, pandas or their like as plain Python, without importing them."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__name__ == "datetime64":
        return value.astype("datetime64[us]").item()
    if type(value).__name__ in ("float16", "float32"):
        return float(str(value))  # Widened, 0.7 would fall under a threshold of 0.7.
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    for method in ("isoformat", "to_dict", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(type(value).__name__)


def _name_of_bytes(value: bytes) -> str:
    """A binary id or subject, as the service reads one in a file. JSON would make it base64."""
    if len(value) == 16 and not _WORDS.fullmatch(value.decode(errors="replace")):
        return str(uuid.UUID(bytes=value))
    return value.decode(errors="backslashreplace")


def _keeping_nan(number: object) -> object:
    """A number, with NaN as text: as null it would pass for attributes sent ahead."""
    return "NaN" if isinstance(number, float) and number != number else number


class _LossReport(TypedDict):
    """What the service is told of some dropped events, under the key `fairgauge_lost`."""

    reason: str
    part: str
    number: int
    time: float | str
    id: NotRequired[str]


class _Drops:
    """The events that were given up, summed into reports for the service. The client locks it.

    A report has an id of its own, so it counts once however often it is sent.
    """

    def __init__(self, defaults: Mapping[str, object]) -> None:
        self._defaults = {key: str(value) for key, value in defaults.items()}
        self._open: dict[bytes, tuple[Mapping[str, object], _LossReport]] = {}
        """The reports that still grow, each with the fields that its events share."""
        self._unanswered: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self._open or self._unanswered)

    def add(self, line: bytes | None, reason: str) -> None:
        """Count a dropped event, which is None if it could not be written as JSON."""
        try:
            event: dict[str, Any] = msgspec.json.decode(line) if line else {**self._defaults}
        except (msgspec.MsgspecError, RecursionError):
            event = {**self._defaults}
        part = "label" if "label" in event and event.keys() <= _LABEL_KEYS else "decision"
        when = event.get("time")
        if not isinstance(when, int | float | str) or len(str(when)) > _LONGEST_REPORT:
            when = time.time()
        hour = when[:13] if isinstance(when, str) else when // 3600
        key, shared = self._report_for(event, part, hour)
        if key not in self._open:
            self._open[key] = shared, _LossReport(reason=reason, part=part, number=0, time=when)
        self._open[key][1]["number"] += 1

    def _report_for(
        self, event: Mapping[str, object], part: str, hour: float | str
    ) -> tuple[bytes, Mapping[str, object]]:
        """The key of the report that an event joins, and the fields that its events share.

        Events of one model, hour and set of attributes share a report. As the room for reports
        runs out, first the attributes are left out, then the hour, and at last the model.
        """
        model = {"model": event.get("model")}
        with_group = model | {"attributes": event.get("attributes")}
        for shared, period, room in ((with_group, hour, 1), (model, hour, 2), (model, None, 3)):
            key = msgspec.json.encode([shared, part, period])
            has_room = len(self._open) < room * _REPORTS and len(key) <= 2 * _LONGEST_REPORT
            if key in self._open or has_room:
                return key, shared
        return part.encode(), self._defaults

    def take(self) -> list[bytes]:
        """The reports to send. They stay the same until `answered`."""
        if not self._unanswered:
            for key in [*self._open][:_REPORTS]:
                shared, report = self._open.pop(key)
                report["id"] = f"lost-{os.urandom(12).hex()}"
                self._unanswered.append(msgspec.json.encode({**shared, "fairgauge_lost": report}))
        return self._unanswered

    def answered(self) -> None:
        self._unanswered = []


class Client:
    """Queues events, and posts them in batches from a thread of its own.

    Only the constructor raises, and only `flush` and `close` wait. Any thread may use it, and a
    forked process starts with an empty queue and counts of its own.
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        token: str | None = None,
        max_queue: int = 100_000,
    ) -> None:
        if max_queue < 1:
            raise InputError("max_queue must be at least 1")
        self._endpoint, self._max_queue = Endpoint(url, token), max_queue
        self._defaults = {} if model is None else {"model": model}
        self._closed = False
        self._reset()
        _clients.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._unsent: list[bytes] = []
        self._thread: threading.Thread | None = None
        self._queued = self._settled = self._bytes = self._flushing = 0
        self._sent = self._rejected = self._dropped = 0
        self._last_drop = ""
        self._drops = _Drops(self._defaults)
        self._report_at = 0.0
        self._batch_bytes = BATCH_BYTES
        self._warned: dict[str, float] = {}

    @property
    def sent(self) -> int:
        """Events that the service kept, or already had."""
        return self._sent

    @property
    def rejected(self) -> int:
        """Events of which the service could keep nothing."""
        return self._rejected

    @property
    def dropped(self) -> int:
        """Events given up: unserialisable, beyond the queue, refused access, or left at close.

        The service is told of them once it can be reached, and counts them as lost.
        """
        return self._dropped

    def decision(
        self,
        id: object,
        *,
        decision: object = None,
        score: object = None,
        attributes: Mapping[str, object] | None = None,
        model_version: object = None,
        time: object = None,
        rank: object = None,
        values: Mapping[str, object] | None = None,
        probabilities: Mapping[str, object] | None = None,
        subject: object = None,
    ) -> None:
        """Queue a decision, a score, a rank or values. Values and probabilities go by field."""
        optional = {
            "decision": decision,
            "score": _keeping_nan(score),
            "rank": _keeping_nan(rank),
            "attributes": attributes,
            "subject": subject,
            "model_version": model_version,
        }
        fields = {"id": id, "time": time} | {
            name: value for name, value in optional.items() if value is not None
        }
        self.send(ChainMap(fields, values or {}, probabilities or {}))  # type: ignore[arg-type]

    def label(self, id: object, label: object, *, time: object = None) -> None:
        """Queue the outcome of a decision."""
        self.send({"id": id, "label": label, "time": time})

    def actual(self, id: object, actuals: Mapping[str, object], *, time: object = None) -> None:
        """Queue the true numbers of a decision's values, by their fields."""
        self.send(ChainMap({"id": id, "time": time}, actuals))  # type: ignore[arg-type]

    def send(self, event: Mapping[str, object]) -> None:
        """Queue any event. One with no `time` is given the present."""
        try:
            whole: dict[str, object] = {**self._defaults, **event}
            if whole.get("time") is None:
                whole["time"] = time.time()
            for key in ("id", "subject"):
                if isinstance(name := whole.get(key), (bytes, bytearray, memoryview)):
                    whole[key] = _name_of_bytes(bytes(name))
            line = msgspec.json.encode(whole, enc_hook=_as_plain_value)
        except Exception as error:  # A caller's own objects can raise anything.
            self._drop([None], f"an event cannot be written as JSON ({type(error).__name__})")
            return
        with self._changed:
            waiting = self._queued - self._settled
            if self._closed:
                self._drop([line], "the client is closed")
            elif len(line) > MAX_EVENT_BYTES:
                self._drop([line], f"an event is larger than {MAX_EVENT_BYTES:,} bytes")
            elif waiting >= self._max_queue or self._bytes + len(line) > _QUEUE_BYTES:
                self._drop([line], "the queue is full")
            else:
                self._queue.append(line)
                self._queued += 1
                self._bytes += len(line)
                if len(self._queue) == BATCH_EVENTS:
                    self._changed.notify_all()
            self._start()

    def flush(self, timeout: float = 10) -> bool:
        """Wait until all events so far are sent, rejected or dropped. False if time ran out."""
        with self._changed:
            target = self._queued
            self._flushing += 1
            self._start()
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: self._settled >= target, timeout)
            finally:
                self._flushing -= 1

    def close(self, timeout: float = 10) -> None:
        """Flush, and count what is still unanswered after `timeout` seconds as dropped."""
        self.flush(timeout)
        with self._changed:
            left = self._queued - self._settled
            self._closed, self._settled = True, self._queued
            self._dropped += left
            self._unsent += self._queue
            self._queue.clear()
            self._changed.notify_all()
        if (
            (left or self._drops)
            and self._thread
            and self._thread is not threading.current_thread()
        ):
            self._thread.join(min(timeout, _SECONDS_FOR_LAST_REPORT))
        if left:
            log.warning("fairgauge dropped %d events that were unsent at close", left)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _drop(self, lines: Sequence[bytes | None], reason: str) -> None:
        """Count events as dropped. The client's thread logs that, since a handler may block."""
        with self._changed:
            self._dropped += len(lines)
            for line in lines:
                self._drops.add(line, reason)
            self._last_drop = reason
            self._start()

    def _start(self) -> None:
        if self._thread is None and not self._closed:
            thread = threading.Thread(target=self._run, name="fairgauge-client", daemon=True)
            try:
                thread.start()
            except RuntimeError:
                return  # No thread is to be had now. The next call tries again.
            self._thread = thread

    def _warn(self, what: str, why: str) -> None:
        """Log a warning, at most once a minute for each `what`."""
        now = time.monotonic()
        if now >= self._warned.get(what, now):
            self._warned[what] = now + _SECONDS_BETWEEN_WARNINGS
            log.warning("fairgauge %s: %s", what, why)

    def _log_drops(self) -> None:
        if reason := self._last_drop:
            self._last_drop = ""
            self._warn("dropped events", reason)

    def _run(self) -> None:
        """The client's thread: post batches and reports of drops until the client is closed."""
        http = None
        while not self._closed:
            self._log_drops()
            if batch := self._take():
                answer = None
                try:
                    http = http or open_http()
                    answer, fault = self._deliver(http, batch)
                except _AuthoritiesError as error:
                    fault = str(error)
                except _TooLargeError:
                    self._put_back(batch)
                    continue
                except Exception as error:  # If the thread ended, so would all sending.
                    fault = type(error).__name__
                self._settle(batch, answer, fault)
            if self._drops and time.monotonic() >= self._report_at:
                http = self._tell_of_drops(http)
        self._log_drops()
        for line in self._unsent:
            with self._changed:
                self._drops.add(line, "it was unsent when the client closed")
        self._unsent = []
        if self._drops:
            http = self._tell_of_drops(http)
        if http:
            http.close()

    def _tell_of_drops(self, http: httpx.Client | None) -> httpx.Client | None:
        """Send the reports, until one request fails. Returns the connection to go on with."""
        with suppress(Exception):  # If the thread ended, so would all sending.
            http = http or open_http()
            for _ in range(5):  # That is all that can be open. Any more have been added since.
                with self._changed:
                    reports = self._drops.take()
                if not (reports and read_answer(self._endpoint.post(http, reports))):
                    break
                with self._changed:
                    self._drops.answered()
        self._report_at = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        return http

    def _take(self) -> list[bytes]:
        """Wait briefly for a full batch, and take from the queue as much as fits one request."""
        queue = self._queue
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or len(queue) >= (1 if self._flushing else BATCH_EVENTS),
                _LINGER_SECONDS,
            )
            batch: list[bytes] = []
            size = 0
            while queue and len(batch) < BATCH_EVENTS:
                size += len(queue[0]) + 1
                if batch and size > self._batch_bytes:
                    break
                batch.append(queue.popleft())
            return batch

    def _put_back(self, batch: list[bytes]) -> None:
        """Queue a batch first again, and make later ones half as large."""
        with self._changed:
            self._batch_bytes = sum(map(len, batch)) // 2
            if self._closed:
                self._unsent += batch  # Counted as dropped by `close`.
            else:
                self._queue.extendleft(reversed(batch))

    def _deliver(self, http: httpx.Client, batch: list[bytes]) -> tuple[Answer | None, str]:
        """Post a batch until it is answered. Returns the answer, or why there is none.

        Sending twice is safe: a repeat changes nothing.
        """
        attempt = 0
        while not self._closed:
            try:
                response = self._endpoint.post(http, batch)
                fault = f"HTTP {response.status_code}"
                if response.status_code == 413 and len(batch) > 1:
                    raise _TooLargeError
                if response.status_code not in RETRIED:
                    return read_answer(response), f"the service's answer was {fault}"
            except httpx.TransportError as error:
                response, fault = None, tls_fault(error) or type(error).__name__
            self._warn("will send again", fault)
            self._log_drops()
            with self._changed:
                self._changed.wait_for(lambda: self._closed, pause(attempt, response))
            attempt += 1
        return None, "the client is closed"

    def _settle(self, batch: list[bytes], answer: Answer | None, fault: str) -> None:
        """Count a batch as sent, rejected or dropped, and wake whoever waits for it."""
        if answer and answer.rejected:
            self._warn("rejected an event, or part of one", answer.rejected[0].reason)
        if answer and answer.conflicts:
            self._warn("may have lost an event", "it differs from one that has the same id")
        if answer and answer.kept_out:
            self._warn("kept an event out", "it was erased or retracted")
        with self._changed:
            if self._closed:
                if answer is None:
                    self._unsent += batch
                return  # Counted as dropped by `close`.
            if answer is None:
                self._drop(batch, fault)
            else:
                taken = answer.accepted + answer.duplicates + sum(answer.kept_out.values())
                kept = min(taken, len(batch))
                self._sent += kept
                self._rejected += len(batch) - kept
            self._settled += len(batch)
            self._bytes -= sum(map(len, batch))
            self._changed.notify_all()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _after_fork() -> None:
    # The thread is gone, its lock may be held, and the parent will send what was queued.
    for client in _clients:
        client._reset()


@atexit.register
def _close_all() -> None:
    for client in list(_clients):
        client.close(_SECONDS_AT_EXIT)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
