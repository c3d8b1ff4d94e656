"""Turns the configuration's `kafka` section into a client and its settings."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairgauge.base.errors import InputError, suggest
from fairgauge.config.service import Kafka
from fairgauge.kafka import tokens as kafka_tokens
from fairgauge.kafka.consumer import Consumer
from fairgauge.kafka.kafka_python import KafkaPython
from kafka import KafkaConsumer

_DEFAULTS = {
    "client_id": "fairgauge",
    # After a crash, the group waits this long for the dead member before anyone reads again.
    "session_timeout_ms": 10_000,
    "bootstrap_timeout_ms": 5_000,
    # How soon a new topic or partition is noticed.
    "metadata_max_age_ms": 10_000,
    "max_poll_records": 10_000,
    "fetch_max_bytes": 8 * 2**20,
    "allow_auto_create_topics": False,
    "isolation_level": "read_committed",
    "metrics_enabled": False,
    # Without this, librdkafka would count a record that was damaged on the broker's disk.
    "check_crcs": True,
    # The default, 30 seconds, is how long a broker that has come back could go unread.
    "reconnect_backoff_max_ms": 5_000,
    "enable_auto_commit": False,
    # An offset out of range is an error, so that the reader can say what was lost.
    "auto_offset_reset": "none",
}
_FIXED = {
    "bootstrap_servers": "use kafka.bootstrap_servers",
    "group_id": "use kafka.group_id",
    "auto_offset_reset": "use kafka.start",
    "enable_auto_commit": "offsets commit together with the counts",
    "key_deserializer": "keys are not read",
    "value_deserializer": "values are read as JSON",
}
_OBJECTS = ("ssl_context", "sasl_oauth_token_provider")
# The package that each of these mechanisms needs with kafka-python, and the extra that brings it.
_EXTRAS = {"GSSAPI": ("gssapi", "kerberos"), "AWS_MSK_IAM": ("botocore", "msk")}
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": (*_WITH_PASSWORD, "OAUTHBEARER", *_EXTRAS),
    "isolation_level": ("read_committed", "read_uncommitted"),
}


def connector(kafka: Kafka, joins_group: bool = True) -> Callable[[], Consumer]:
    """Check the options, and give a function that connects."""
    settings = consumer_settings(kafka)
    client: Callable[[], Consumer]
    if kafka.client == "kafka-python":
        check_login(settings)
        client = partial(KafkaPython, settings if joins_group else settings | {"group_id": None})
    else:
        try:
            from fairgauge.kafka.librdkafka import Librdkafka, translate
        except ImportError:
            raise InputError(
                "kafka.client: librdkafka needs fairgauge's extra: pip install '.[librdkafka]'"
            ) from None
        translated = translate(settings, kafka.options)
        client = partial(Librdkafka, translated, settings["max_poll_records"])

    def connect() -> Consumer:
        fetch_token(settings)
        return client()

    return connect


def fetch_token(settings: Mapping[str, Any]) -> None:
    """Get any OAuth token before connecting, because the clients hide why there is none."""
    if tokens := settings.get("sasl_oauth_token_provider"):
        tokens.current()


def consumer_settings(kafka: Kafka) -> dict[str, Any]:
    """The arguments of KafkaConsumer. No message here repeats a value: it may be a password."""
    options = {}
    for name, text in kafka.options.items():
        if "." in name and kafka.client == "librdkafka":
            continue
        try:
            options[name] = _convert(name, text)
        except InputError as error:
            raise InputError(f"kafka.options.{name}: {error}") from None
    if options.get("security_protocol", "").startswith("SASL") and "sasl_mechanism" not in options:
        raise InputError("kafka.options.sasl_mechanism: is missing; SASL needs it")
    oauth = {name: options.pop(name) for name in kafka_tokens.OPTIONS if name in options}
    if options.get("sasl_mechanism") == "OAUTHBEARER":
        # librdkafka has ways of its own to get tokens.
        if oauth or "sasl.oauthbearer.method" not in kafka.options:
            options["sasl_oauth_token_provider"] = kafka_tokens.Tokens(oauth)
    elif oauth:
        raise InputError(f"kafka.options.{min(oauth)}: needs sasl_mechanism: OAUTHBEARER")
    servers = [server.strip() for listed in kafka.bootstrap_servers for server in listed.split(",")]
    return _DEFAULTS | options | {"bootstrap_servers": servers, "group_id": kafka.group_id}


def check_login(settings: Mapping[str, Any]) -> None:
    """Say now what kafka-python would otherwise find missing each time that it connects."""
    mechanism = settings.get("sasl_mechanism")
    if mechanism in _WITH_PASSWORD and settings.get("security_protocol", "").startswith("SASL"):
        for name in ("sasl_plain_username", "sasl_plain_password"):
            if name not in settings:
                raise InputError(f"kafka.options.{name}: is missing; {mechanism} needs it")
    if settings.get("security_protocol", "").endswith("SSL"):
        for name in _FILES:
            if settings.get(name) and not Path(settings[name]).is_file():
                raise InputError(f"kafka.options.{name}: names no file")
    if mechanism == "AWS_MSK_IAM" and settings.get("security_protocol") != "SASL_SSL":
        raise InputError("kafka.options.security_protocol: AWS_MSK_IAM needs SASL_SSL")
    if mechanism in _EXTRAS:
        package, extra = _EXTRAS[mechanism]
        try:
            import_module(package)
        except (ImportError, OSError):
            raise InputError(
                f"kafka.options.sasl_mechanism: {mechanism} needs the package {package}, "
                f"from fairgauge's extra: pip install '.[{extra}]'"
            ) from None


def _convert(name: str, text: Any) -> Any:
    """One option's value, as the type that kafka-python's default for it has."""
    defaults = KafkaConsumer.DEFAULT_CONFIG | dict.fromkeys(kafka_tokens.OPTIONS)
    if name in _FIXED:
        raise InputError(f"is set by fairgauge: {_FIXED[name]}")
    if name not in defaults:
        raise InputError(f"is not a setting of kafka-python; {suggest(name, defaults, 3)}")
    kind: Any
    if name == "api_version":
        parts = text if isinstance(text, list) else str(text).split(".")
        kind, text, expected = tuple[int, ...], parts, "a version, such as 2.1"
    elif name in _OBJECTS or not isinstance(defaults[name], str | int | float | None):
        raise InputError("takes a Python object, which a configuration file cannot give")
    elif isinstance(defaults[name], bool):
        kind, expected = bool, "true or false"
    elif isinstance(defaults[name], int | float) or name.endswith("_bytes"):
        kind, expected = int, "a whole number"
    else:
        kind, expected = str, "one piece of text"
    if name in _CHOICES and text not in _CHOICES[name]:
        raise InputError(f"must be one of {', '.join(_CHOICES[name])}")
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError:
        raise InputError(f"must be {expected}") from None
