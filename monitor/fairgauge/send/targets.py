"""The places that `fairgauge send` delivers to: a running service, or a topic."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import httpx
from kafka.errors import KafkaError, MessageSizeTooLargeError

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.client import Endpoint, open_http, read_answer
from fairgauge.config.service import Kafka
from fairgauge.kafka.kafka_python import explaining_failure, settings_for
from fairgauge.kafka.options import check_login, consumer_settings, fetch_token
from fairgauge.retrying import FailedAttempt, until_answered
from fairgauge.send.earlier_copies import AskedOfService, EarlierCopies, RememberedHere
from fairgauge.send.outcome import Outcome
from fairgauge.send.outgoing import Row
from kafka import KafkaAdminClient, KafkaProducer

_JSON_LINES = "application/x-ndjson"
_SECONDS = 30


def _unless_denied(response: httpx.Response) -> httpx.Response:
    if (status := response.status_code) in (401, 403):
        raise InputError(
            f"the service refuses access (HTTP {status}); give a token that may write, "
            "with --token-file or in FAIRGAUGE_TOKEN"
        )
    if status == 421:
        raise InputError(
            "the service does not answer to this host's name (HTTP 421); in its "
            "configuration, set external_url to that address, or set tokens"
        )
    return response


class HttpTarget:
    """The `Target` for a running service. Each request is retried for `patience` seconds."""

    def __init__(
        self, url: str, token: str | None, patience: float, warn: Callable[[str], None]
    ) -> None:
        self._endpoint, self._patience, self._warn = Endpoint(url, token), patience, warn
        self._http = open_http()
        self.earlier_copies: EarlierCopies = AskedOfService(self._post)

    def close(self) -> None:
        self._http.close()

    def deliver(self, rows: list[Row], outcome: Outcome) -> list[Row]:
        response = self._post("/v1/events", b"\n".join(row.event for row in rows), _JSON_LINES)
        status = response.status_code
        if status == 413 and len(rows) > 1:
            half = len(rows) // 2
            return self.deliver(rows[:half], outcome) + self.deliver(rows[half:], outcome)
        if status == 413:
            outcome.reject(rows[0].line, "the event is too large for the service or its proxy")
            return rows
        answer = read_answer(response)
        if answer is None or not all(0 <= refused.index < len(rows) for refused in answer.rejected):
            raise InputError(f"the answer (HTTP {status}) is not a receipt; check --url")
        outcome.conflicts += answer.conflicts
        # A row for several models may be taken by one, and kept out of another.
        taken = answer.accepted + answer.duplicates + sum(answer.kept_out.values())
        rejected = max(len(rows) - taken, 0)
        outcome.counts.update(answer.kept_out)
        reasons = {rows[refused.index].line: refused.reason for refused in answer.rejected}
        outcome.counts.update(
            accepted=answer.accepted,
            duplicates=answer.duplicates,
            rejected=rejected,
            parts_rejected=max(len(reasons) - rejected, 0),
        )
        for row in rows:
            if row.line in reasons:
                outcome.note(row.line, reasons[row.line])
            elif row.lost:
                outcome.keep_in_part(row.line, row.lost)
        return []

    def _post(self, path: str, body: bytes, kind: str = "application/json") -> httpx.Response:
        deadline = time.monotonic() + self._patience

        def before_waiting(attempt: FailedAttempt) -> None:
            if time.monotonic() + attempt.wait > deadline:
                raise InputError(f"{attempt.fault}, and --wait allows no more time")
            if attempt.number == 1:
                self._warn(f"Waiting up to {self._patience:g} s: {attempt.fault}.")

        response = until_answered(
            lambda: self._endpoint.request(self._http, path, body, {}, _SECONDS, kind),
            before_waiting,
        )
        return _unless_denied(response)


class TopicTarget:
    """The `Target` for a Kafka topic. A row counts as accepted once the brokers have it."""

    def __init__(self, topic: str, kafka: Kafka, patience: float) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
            raise InputError(f"{quote(topic)} is not a topic's name")
        if any(
            configured.name == topic and configured.format != "json" for configured in kafka.topics
        ):
            raise InputError(f"topic {quote(topic)} is not read as JSON, which is what is sent")
        settings = settings_for(KafkaProducer, consumer_settings(kafka))
        milliseconds = max(round(patience * 1000), 1000)
        request = min(settings.get("request_timeout_ms", 30_000), milliseconds)
        settings |= {
            "linger_ms": 5,
            "batch_size": 2**18,
            "request_timeout_ms": request,
            "delivery_timeout_ms": milliseconds + 1000,
            "max_block_ms": min(milliseconds, 10_000),
        }
        self.earlier_copies: EarlierCopies = RememberedHere(kafka.bootstrap_servers, topic)
        self._topic, self._seconds = topic, milliseconds / 1000 + 5
        check_login(settings)
        try:
            fetch_token(settings)
            # Some brokers take rows for a misspelt topic, where nobody would read them.
            with explaining_failure():
                admin = KafkaAdminClient(**settings_for(KafkaAdminClient, settings))
            with closing(admin):
                existing = admin.list_topics()
            if topic in existing:
                self._producer = KafkaProducer(**settings)
        except ConnectionError as error:
            raise InputError(f"cannot connect to Kafka: {error}") from None
        except (KafkaError, OSError, ValueError, AssertionError) as error:
            # Its words are left out, because they may quote the settings.
            raise InputError(
                f"cannot connect to Kafka ({type(error).__name__}); check the servers, "
                "and kafka.options if they need SASL or TLS"
            ) from None
        if topic not in existing:
            raise InputError(f"this user sees no topic {quote(topic)}; {suggest(topic, existing)}")

    def close(self) -> None:
        self._producer.close(timeout=1)

    def deliver(self, rows: list[Row], outcome: Outcome) -> list[Row]:
        too_large = []
        try:
            # One key for one id keeps its rows in the file's order.
            futures = [self._send(row) for row in rows]
            self._producer.flush(self._seconds)
            for row, future in zip(rows, futures, strict=True):
                if future is None or isinstance(future.exception, MessageSizeTooLargeError):
                    outcome.reject(row.line, "the event is too large for the topic")
                    too_large.append(row)
                    continue
                future.get(self._seconds)
                outcome.counts["accepted"] += 1
                if row.lost:
                    outcome.keep_in_part(row.line, row.lost)
        except KafkaError as error:
            raise InputError(
                f"cannot write to topic {quote(self._topic)} ({type(error).__name__}); check that "
                "it exists, that the brokers are up and that this user may write to it"
            ) from None
        return too_large

    def _send(self, row: Row) -> Any:
        """The future of a row's delivery, or None if the row is too large to send."""
        try:
            return self._producer.send(self._topic, row.event, key=row.key)
        except MessageSizeTooLargeError:
            return None
