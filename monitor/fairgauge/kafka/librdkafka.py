"""The faster Kafka client, from the `librdkafka` extra."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from operator import methodcaller
from typing import Any

import confluent_kafka
import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from fairgauge.base.errors import InputError
from fairgauge.kafka import tokens
from fairgauge.kafka.consumer import REQUEST_SECONDS, Edge, Layout, Partition, Polled, Stamped, Why

log = logging.getLogger("librdkafka")

_SAME_MEANING = (
    "check_crcs client_id client_rack connections_max_idle_ms fetch_max_bytes fetch_min_bytes "
    "group_id group_instance_id heartbeat_interval_ms isolation_level max_partition_fetch_bytes "
    "max_poll_interval_ms reconnect_backoff_max_ms reconnect_backoff_ms retry_backoff_ms "
    "sasl_kerberos_service_name sasl_mechanism security_protocol session_timeout_ms "
    "allow_auto_create_topics enable_auto_commit"
)
# `options` keeps kafka-python's names, so that changing the client is changing one line.
_NAMES = {name: name.replace("_", ".") for name in _SAME_MEANING.split()} | {
    "fetch_max_wait_ms": "fetch.wait.max.ms",
    "metadata_max_age_ms": "topic.metadata.refresh.interval.ms",
    "bootstrap_timeout_ms": "socket.connection.setup.timeout.ms",
    "request_timeout_ms": "socket.timeout.ms",
    "sasl_plain_username": "sasl.username",
    "sasl_plain_password": "sasl.password",
    "ssl_cafile": "ssl.ca.location",
    "ssl_certfile": "ssl.certificate.location",
    "ssl_keyfile": "ssl.key.location",
    "ssl_password": "ssl.key.password",
    "ssl_crlfile": "ssl.crl.location",
    "ssl_ciphers": "ssl.cipher.suites",
}
_APPLIED_HERE = (
    "bootstrap_servers",
    "max_poll_records",
    "ssl_check_hostname",
    *tokens.OPTIONS,
)
_FIXED = {
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    # `read_from` replaces the whole assignment, which cooperative rebalancing forbids.
    "group.protocol": "classic",
    "partition.assignment.strategy": "range,roundrobin",
}
_DEFAULTS = {
    "fetch.queue.backoff.ms": 20,  # The default, a second, would leave the reader idle.
    "queued.min.messages": 30_000,
    "queued.max.messages.kbytes": 8192,
    "fetch.wait.max.ms": 100,  # Other requests wait behind a fetch.
}
_FAULTS = {
    KafkaError.UNKNOWN_TOPIC_OR_PART: Why.MISSING,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: Why.DENIED,
    KafkaError._AUTO_OFFSET_RESET: Why.OUT_OF_RANGE,
    KafkaError._LOG_TRUNCATION: Why.OUT_OF_RANGE,
}
# The client fixes these itself, and the reader says when a topic is missing or denied.
_PASSING = (*_FAULTS, KafkaError._MAX_POLL_EXCEEDED)
# On a name that is not UTF-8, the client sets an error and returns a broken list. Python stops
# checking for that once it has optimized a plain call, but always checks this kind.
_get_headers = methodcaller("headers")


def translate(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """librdkafka's settings, from kafka-python's and from the options that have dotted names."""
    translated = _DEFAULTS | {
        _NAMES[name]: value for name, value in settings.items() if name in _NAMES
    }
    translated |= _FIXED | {"bootstrap.servers": ",".join(settings["bootstrap_servers"])}
    translated["socket.connection.setup.timeout.ms"] = max(1000, settings["bootstrap_timeout_ms"])
    if not settings.get("ssl_check_hostname", True):
        translated["ssl.endpoint.identification.algorithm"] = "none"
    for name, value in options.items():
        if name in (*_FIXED, "bootstrap.servers", "metadata.broker.list", "group.id"):
            raise InputError(f"kafka.options.{name}: is set by fairgauge")
        if "." in name:
            translated[name] = str(value)
        elif name not in _NAMES and name not in _APPLIED_HERE:
            raise InputError(f"kafka.options.{name}: librdkafka has no such setting; remove it")
    _check_mechanism(settings.get("sasl_mechanism"))
    _check(translated)
    if provider := settings.get("sasl_oauth_token_provider"):
        translated["oauth_cb"] = lambda config: (*provider.current(), "", provider.extensions())
    return translated


def _check_mechanism(mechanism: str | None) -> None:
    wrong = f"kafka.options.sasl_mechanism: {mechanism} needs `client: kafka-python`"
    if mechanism == "AWS_MSK_IAM":
        raise InputError(wrong)
    if mechanism == "GSSAPI":
        try:
            _check({"group.id": "check", "builtin.features": "sasl_gssapi"})
        except InputError:
            raise InputError(f"{wrong}, or a librdkafka that was built with Kerberos") from None


def _check(settings: Mapping[str, Any]) -> None:
    """Let librdkafka judge the settings, with no broker to connect to."""
    quiet = {"bootstrap.servers": "", "log_level": 0}
    try:
        confluent_kafka.Consumer({**settings, **quiet}).close()
    except (KafkaException, TypeError, ValueError) as error:
        # Its own words may quote a value, which may be a password.
        named = ", ".join(name for name in settings if name in str(error))
        raise InputError(
            f"kafka.options: librdkafka refuses {named or 'them together'}; check the names, "
            "the values and any files that they name"
        ) from None


class _Message(msgspec.Struct, gc=False):
    """One message, in the shape of `read.events.topics.Message`."""

    offset: int
    timestamp: int
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    leader_epoch: int | None


def _headers(message: Any) -> Sequence[tuple[str, bytes | None]]:
    """A message's headers. If one's name is not UTF-8 there are none: the client gives up."""
    try:
        return _get_headers(message) or ()
    except (SystemError, UnicodeDecodeError):
        return ()


class Librdkafka:
    """The `Consumer` that runs on librdkafka."""

    def __init__(self, settings: Mapping[str, Any], most_at_once: int) -> None:
        self._most_at_once = most_at_once
        self._owned: list[Partition] = []
        self._next: dict[Partition, int] = {}
        self._last_error: KafkaError | None = None
        self.longest_poll_gap = int(settings.get("max.poll.interval.ms", 300_000)) / 1000
        self._isolation = settings["isolation.level"]
        settings = {**settings, "error_cb": self._on_error, "logger": log}
        # The lower level keeps it from warning about each setting that only a consumer needs.
        self._admin: Any = AdminClient({**settings, "log_level": 3})
        self._consumer: Any = confluent_kafka.Consumer(settings)

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _answer(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except KafkaException as failure:
            self._admin.poll(0)
            # A request only times out. The connection's error says why, such as a wrong password.
            cause, self._last_error = self._last_error or failure.args[0], None
            raise ConnectionError(cause.str()) from None

    def layouts(self, topics: list[str]) -> dict[str, Layout]:
        self._admin.poll(0)  # This is when it renews its token.
        asked = self._admin.describe_topics(
            confluent_kafka.TopicCollection(topics), request_timeout=REQUEST_SECONDS
        )
        return {topic: self._layout(future) for topic, future in asked.items()}

    def _layout(self, future: Future[Any]) -> Layout:
        # The client's own errors have negative codes, and those of a broker positive ones.
        if (failure := future.exception()) and (error := failure.args[0]).code() > 0:
            return Layout({}, fault=_FAULTS.get(error.code(), error.name()))
        topic = self._answer(future)
        leaders = {
            partition.id: partition.leader.id if partition.leader else None
            for partition in topic.partitions
        }
        high = topic.topic_id.get_most_significant_bits() % 2**64
        return Layout(leaders, high << 64 | topic.topic_id.get_least_significant_bits() % 2**64)

    def offsets(self, partitions: list[Partition], edge: Edge) -> dict[Partition, int]:
        spec = OffsetSpec.earliest() if edge == "first" else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        isolation = self._isolation if edge == "committed" else "read_uncommitted"
        asked = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=confluent_kafka.IsolationLevel[isolation.upper()],
            request_timeout=REQUEST_SECONDS,
        )
        return {(p.topic, p.partition): self._answer(future).offset for p, future in asked.items()}

    def first_stamped(self, partitions: list[Partition], stamp: int) -> dict[Partition, Stamped]:
        spec = OffsetSpec.for_timestamp(stamp)
        asked = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            request_timeout=REQUEST_SECONDS,
        )
        answers = {(p.topic, p.partition): self._answer(future) for p, future in asked.items()}
        return {p: Stamped(at.offset, at.timestamp) for p, at in answers.items() if at.offset >= 0}

    def assign(self, partitions: list[Partition]) -> None:
        self._owned, self._next = partitions, {}

    def subscribe(self, topics: list[str], on_rebalance: Callable[[bool], None]) -> None:
        def assigned(consumer: Any, partitions: list[TopicPartition]) -> None:
            self._owned, self._next = [(p.topic, p.partition) for p in partitions], {}
            self._assign()
            on_rebalance(True)

        def revoked(consumer: Any, partitions: list[TopicPartition]) -> None:
            self._owned, self._next = [], {}
            on_rebalance(False)

        self._consumer.subscribe(topics, on_assign=assigned, on_revoke=revoked)

    def poll(self, seconds: float) -> Polled:
        messages: defaultdict[Partition, list[Any]] = defaultdict(list)
        ends, faults = {}, {}
        for message in self._consumer.consume(self._most_at_once, seconds):
            partition = message.topic(), message.partition()
            if partition in faults:
                continue  # The client goes on past a batch that it cannot read, and we must not.
            if (error := message.error()) is None:
                content = message.timestamp()[1], message.value(), _headers(message)
                messages[partition].append(
                    _Message(message.offset(), *content, message.leader_epoch())
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[partition] = message.offset()
            elif partition in self._next:
                faults[partition] = _FAULTS.get(error.code(), error.str())
            elif error.code() not in _PASSING:
                raise KafkaException(error)
        if self._last_error and self._last_error.fatal():
            raise KafkaException(self._last_error)
        for partition, offset in self._next.items():
            after = messages[partition][-1].offset + 1 if partition in messages else offset
            self._next[partition] = max(after, ends.get(partition, 0))
        return Polled(messages, dict(self._next), faults)

    def assignment(self) -> list[Partition]:
        return list(self._owned)

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        self._next |= offsets
        self._assign()

    def pause(self, partitions: list[Partition]) -> None:
        self._next = {p: offset for p, offset in self._next.items() if p not in partitions}
        self._assign()

    def _assign(self) -> None:
        # Unlike a seek, this works whether or not fetching has begun.
        self._consumer.assign([TopicPartition(*p, offset) for p, offset in self._next.items()])

    def mirror(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.commit(offsets=[TopicPartition(*p, at) for p, at in offsets.items()])

    def close(self) -> None:
        self._consumer.close()
