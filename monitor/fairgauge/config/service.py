"""The service configuration, `fairgauge.yaml`."""

import base64
import binascii
import ipaddress
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.documents import (
    Duration,
    KeyedError,
    KeyPath,
    Name,
    Names,
    OneOrMany,
    Seconds,
    Section,
    refuse_repeats,
)
from fairgauge.config.model import Fields, Model
from fairgauge.config.sources import Source

Severity = Literal["info", "warning", "error", "critical"]
SQLITE_PREFIX = "sqlite:///"
_UNUSED_SECRET = "none" * 4
"""Long enough for a token, and valid as base64."""


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise InputError("must be a URL that starts with http:// or https://")
    return url


def _trimmed(secret: SecretStr) -> SecretStr:
    return SecretStr(secret.get_secret_value().strip())


def _secret_url(url: SecretStr) -> SecretStr:
    _http_url(url.get_secret_value())
    return url


Secret = Annotated[SecretStr, AfterValidator(_trimmed)]


def checked_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,1024}", token.get_secret_value().strip()):
        raise InputError(
            "must be 16 or more characters, with no spaces: try `openssl rand -hex 24`"
        )
    return _trimmed(token)


def checked_store(url: str) -> str:
    path = url.removeprefix(SQLITE_PREFIX)
    is_file = url.startswith(SQLITE_PREFIX) and path not in ("", ":memory:")
    if not is_file and not url.startswith(("postgresql://", "postgres://")):
        raise InputError("must be like sqlite:///fairgauge.db or postgresql://user@host/database")
    return url.strip()


Right = Literal["read", "write", "act"]


class Token(Section):
    """A named secret that may read, write or act on some models."""

    name: Name
    """It goes on the record of whatever is done with the token."""
    token: Annotated[SecretStr, AfterValidator(checked_token)] | None = None
    token_file: Name | None = None
    models: Annotated[Names, Field(min_length=1)]
    """The models that it may see and touch, or "*" for all."""
    may: Annotated[tuple[Right, ...], Field(min_length=1), OneOrMany()]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.token is None) == (self.token_file is None):
            raise KeyedError("token", "give either this or token_file")
        return self


class Access(Section):
    """The tokens that requests must bring."""

    tokens: tuple[Token, ...] = ()
    write_token: Annotated[SecretStr, AfterValidator(checked_token)] | None = None
    write_token_file: Name | None = None
    read_token: Annotated[SecretStr, AfterValidator(checked_token)] | None = None
    read_token_file: Name | None = None
    allow_unauthenticated: bool = False
    """Listen beyond loopback with no tokens."""

    @property
    def has_tokens(self) -> bool:
        return bool(self.tokens or self.has_pair)

    @property
    def has_pair(self) -> bool:
        """Whether it has the read token and the write token, which cover every model."""
        return bool(self.model_fields_set - {"allow_unauthenticated", "tokens"})

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        for key in ("write_token", "read_token"):
            if self.has_pair and len({key, f"{key}_file"} & self.model_fields_set) != 1:
                raise KeyedError(key, f"give either this or {key}_file")
        if self.has_tokens and self.allow_unauthenticated:
            raise KeyedError("allow_unauthenticated", "has no effect beside tokens; remove it")
        return self


class Tls(Section):
    """The certificate and the key with which the service speaks HTTPS."""

    cert_file: Name
    key_file: Name


class Topic(Section):
    """A Kafka topic of events."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
    model: Names = ()
    """The model of events that name none. With several, such an event goes to each."""
    fields: Fields = Fields()
    """Where this topic differs from its models' `fields`."""
    format: Literal["json", "avro"] = "json"


def _name_as_topic(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class Kafka(Section):
    """The Kafka cluster and the topics that events are read from."""

    bootstrap_servers: Annotated[Names, Field(min_length=1)]
    group_id: Name = "fairgauge"
    topics: Annotated[
        tuple[Annotated[Topic, BeforeValidator(_name_as_topic, Topic | str)], ...],
        Field(min_length=1),
        OneOrMany(),
    ]
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin when the store has never read a topic."""
    client: Literal["kafka-python", "librdkafka"] = "kafka-python"
    """librdkafka reads faster, and needs the extra of that name."""
    options: Annotated[dict[str, Any], Field(repr=False)] = {}
    """kafka-python's own settings: SASL, TLS, timeouts. With librdkafka, also its dotted ones."""
    schema_registry: Annotated[Secret, AfterValidator(_secret_url)] | None = None
    """The Schema Registry's URL, for topics in Avro."""

    @model_validator(mode="after")
    def _has_registry(self) -> Self:
        if self.schema_registry is None and any(topic.format == "avro" for topic in self.topics):
            raise KeyedError("schema_registry", "is missing; a topic in Avro needs it")
        return self


class Receiver(Section):
    """A place that alerts are sent to."""

    name: Name
    kind: Literal["webhook", "alertmanager", "slack", "pagerduty"]
    url: Annotated[tuple[Annotated[Secret, AfterValidator(_secret_url)], ...], OneOrMany()] = ()
    """For Alertmanager, one per replica. PagerDuty's defaults to its Events API."""
    secret: Secret | None = None
    """For a webhook: a Standard Webhooks signing key, `whsec_...`."""
    routing_key: Secret | None = None
    """For PagerDuty: the integration key."""
    severities: Annotated[tuple[Severity, ...], OneOrMany()] = ()
    """Only alerts of these severities. By default, all."""
    rules: Names = ()
    """Only alerts of these rules. By default, all."""
    timeout: Annotated[Duration, Field(gt=0, le=60)] = 10

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if not self.url and self.kind != "pagerduty":
            raise KeyedError("url", "is missing; add it")
        if len(self.url) > 1 and self.kind != "alertmanager":
            raise KeyedError("url", "takes one URL; add a receiver for each")
        if self.kind == "pagerduty" and not self.routing_key:
            raise KeyedError("routing_key", "is missing; add the service's integration key")
        if self.kind != "pagerduty" and self.routing_key is not None:
            raise KeyedError("routing_key", "is only for kind pagerduty; remove it")
        if self.secret is not None and self.kind != "webhook":
            raise KeyedError("secret", "is only for kind webhook; remove it")
        if self.secret is not None and not self.signing_key:
            raise KeyedError(
                "secret", "must be whsec_ and a base64 key: whsec_$(openssl rand -base64 32)"
            )
        return self

    @property
    def signing_key(self) -> bytes:
        """The decoded `secret`; empty if there is none or it is malformed."""
        text = self.secret.get_secret_value().removeprefix("whsec_") if self.secret else ""
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except (binascii.Error, ValueError):
            return b""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def unused_secret(path: KeyPath) -> str | None:
    """A valid value for a secret's key, so that people without the secret can read the store."""
    keys = [part for part in path if isinstance(part, str)]
    if keys[:1] in (["receivers"], ["kafka"]) and keys[-1] in ("url", "schema_registry"):
        return "http://unset.invalid"
    if keys[:2] in (["sources", "sql"], ["sources", "folder"], ["sources", "options"]):
        return _UNUSED_SECRET
    is_key = keys[:1] == ["access"] or (
        keys[:1] == ["receivers"] and keys[-1] in ("secret", "routing_key")
    )
    is_connection = keys[:2] in (["kafka", "options"], ["kafka", "bootstrap_servers"])
    return _UNUSED_SECRET if is_key or is_connection else None


def is_unset_secret(value: object) -> bool:
    """Whether a source's URL or option only stands in for a variable that is not set."""
    return isinstance(value, str) and _UNUSED_SECRET in value


class Config(Section):
    """The whole of fairgauge.yaml."""

    listen: str = "127.0.0.1:8470"
    external_url: Annotated[str, AfterValidator(_http_url)] | None = None
    """The address that links in notifications point to. By default, `listen`."""
    access: Access = Access()
    tls: Tls | None = None
    store: Annotated[str, AfterValidator(checked_store), Field(repr=False)] = (
        SQLITE_PREFIX + "fairgauge.db"
    )
    rules: Name | None = None
    """A policy file, or a folder of them."""
    evaluate_every: Annotated[Duration, Field(ge=0.05)] = 15
    """Also how often the rules are read again."""
    retention: Annotated[Seconds, Field(gt=0)] | None = None
    """How long counts, closed alerts and rejected events are kept. By default, for ever."""
    max_series_per_rule: Annotated[int, Field(ge=100, le=10**9)] = 2000
    """The most series about groups and alerts that /metrics holds for one rule and model."""
    kafka: Kafka | None = None
    sources: tuple[Source, ...] = ()
    models: Annotated[dict[Name, Model], Field(min_length=1)]
    receivers: tuple[Receiver, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        host, _, port = self.listen.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise KeyedError("listen", "must be a host and a port, such as 127.0.0.1:8470")
        if not (
            is_loopback(self.address[0])
            or self.access.has_tokens
            or self.access.allow_unauthenticated
        ):
            raise KeyedError(
                "listen",
                "is open beyond this machine; set access.read_token and access.write_token, "
                "or say access.allow_unauthenticated: true",
            )
        if "*" in self.models:
            raise KeyedError(("models", "*"), "means every model in a rule; choose another name")
        refuse_repeats(("access", "tokens"), [token.name for token in self.access.tokens])
        for index, token in enumerate(self.access.tokens):
            named = [name for name in token.models if name != "*"]
            self._require_models(("access", "tokens", index, "models"), named)
        topics = self.kafka.topics if self.kafka else ()
        for index, topic in enumerate(topics):
            self._require_models(("kafka", "topics", index, "model"), topic.model)
        refuse_repeats(("kafka", "topics"), [topic.name for topic in topics])
        for index, source in enumerate(self.sources):
            self._require_models(("sources", index, "model"), source.model)
        refuse_repeats(("sources",), [source.key for source in self.sources])
        refuse_repeats(("receivers",), [receiver.name for receiver in self.receivers])
        return self

    def _require_models(self, path: KeyPath, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.models:
                fix = suggest(name, self.models)
                raise KeyedError(path, f"{quote(name)} is not a model; {fix}")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def longest_pause(self) -> float:
        """Longer than this without an evaluation is a gap in monitoring."""
        return 3 * self.evaluate_every + 60

    def model(self, name: str | None) -> tuple[str, Model]:
        """The named model, or the only one."""
        if name is None and len(self.models) == 1:
            return next(iter(self.models.items()))
        if name is None:
            raise InputError(f"name a model; {suggest('', self.models)}")
        if name not in self.models:
            raise InputError(f"{quote(name)} is not a model; {suggest(name, self.models)}")
        return name, self.models[name]
