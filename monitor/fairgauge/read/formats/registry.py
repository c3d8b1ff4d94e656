"""Avro and JSON as Schema Registry's serializers frame them."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote as quote_path
from uuid import UUID

import httpx
import msgspec

from fairgauge.base.errors import InputError, quote
from fairgauge.base.limits import MAX_DOCUMENT_BYTES, MAX_EVENT_BYTES
from fairgauge.read.formats.avro import ByteReader, Read, compile_schema

_HEADER = "__value_schema_id"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}
_MOST_REFERENCES = 100
_SCHEMAS_KEPT = 1000
# A registry's replica may learn of a new schema a moment after the producer does.
_FAULT_KEPT_SECONDS = 10
_TIMEOUT_SECONDS = 5
# A subject outside the default context is written `:.context:name`.
_CONTEXT = re.compile(r":\.[^:]*:")
_NOT_FOUND = (40401, 40402, 40403)
_BAD_SCHEMA = (
    msgspec.DecodeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


class RegistryUnavailableError(Exception):
    """The registry is down or refuses access. The message may be valid: try it again."""


def strip_framing(value: bytes | None) -> bytes | None:
    """The JSON in a framed message. No JSON starts with 0 or 1 as a byte, so plain JSON stays."""
    if value and value[0] < 2 and len(value) > (size := _FRAME_BYTES[value[:1]]):
        return value[size:]
    return value


def _unframe(value: bytes, headers: Sequence[tuple[str, bytes | None]]) -> tuple[str, bytes]:
    """The schema's path in the registry, and the payload."""
    frame = dict(headers).get(_HEADER)
    if frame is None:
        size = _FRAME_BYTES.get(value[:1], 0)
        frame, value = value[:size], value[size:]
        fault = "the message has no Schema Registry framing; is the topic's format really avro?"
    else:
        fault = f"the {_HEADER} header holds no schema id"
    if len(frame) != _FRAME_BYTES.get(frame[:1]):
        raise InputError(fault)
    if frame[0]:
        return f"schemas/guids/{UUID(bytes=frame[1:])}", value
    return f"schemas/ids/{int.from_bytes(frame[1:], signed=True)}", value


class _Reference(msgspec.Struct):
    """A schema that another refers to."""

    subject: str
    version: int


class _Registered(msgspec.Struct, rename="camel"):
    """The registry's answer about one schema."""

    schema: str
    subject: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _SchemaFault(NamedTuple):
    """Why a schema cannot be used, and until when the registry is not asked again."""

    reason: str
    until: float


class RegistryDecoder:
    """Reads Avro messages with their writers' schemas. For use by one thread."""

    def __init__(self, url: str) -> None:
        try:
            address = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("the schema registry's URL must start with http:// or https://")
        self._client = httpx.Client(
            base_url=address.copy_with(userinfo=b""),
            auth=(address.username, address.password) if address.userinfo else None,
            headers={"accept": "application/vnd.schemaregistry.v1+json, application/json"},
            timeout=_TIMEOUT_SECONDS,
        )
        self._readers: dict[str, Read] = {}
        self._faults: dict[str, _SchemaFault] = {}

    def decode(
        self, value: bytes | None, headers: Sequence[tuple[str, bytes | None]], topic: str = ""
    ) -> Any:
        """One message's value or, as a value too, the InputError that says what is wrong.

        Blocks while a new schema is fetched. Raises RegistryUnavailableError if it cannot be.
        """
        if value is None:
            return InputError("the message is null")
        if len(value) > MAX_EVENT_BYTES:
            return InputError(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
        try:
            path, payload = _unframe(value, headers)
            if topic and path.startswith("schemas/ids/"):
                # Each context numbers its own schemas. The subject says which one is meant.
                path += f"?subject={topic}-value"
            read = self._readers.get(path) or self._learn(path)
        except InputError as error:
            return InputError(str(error))
        cursor = ByteReader(payload)
        try:
            record = read(cursor)
            if cursor.at < len(payload):
                raise InputError("bytes are left over after its last field")
        except InputError as error:
            return InputError(f"the message cannot be read as Avro of {_name(path)}: {error}")
        return record

    def close(self) -> None:
        self._client.close()

    def _learn(self, path: str) -> Read:
        fault = self._faults.get(path)
        if fault is None or fault.until <= time.monotonic():
            try:
                _keep(self._readers, path, read := self._load(path, {}, set()))
                return read
            except InputError as error:
                reason = str(error)
            except _BAD_SCHEMA:
                reason = "it is not a valid Avro schema"
            fault = _SchemaFault(f"{_name(path)}: {reason}", time.monotonic() + _FAULT_KEPT_SECONDS)
            _keep(self._faults, path, fault)
        raise InputError(fault.reason)

    def _load(self, path: str, named: dict[str, Read], referred_to: set[str]) -> Read:
        registered = self._fetch(path)
        if registered is None and "?subject=" in path:
            # Subjects need not be named after topics, and some registries then find nothing.
            registered = self._fetch(path.partition("?")[0])
        if registered is None:
            what = "a schema that it refers to" if referred_to else "it"
            raise InputError(f"the registry does not know {what}")
        if registered.schema_type not in (None, "AVRO"):
            raise InputError(f"it is {quote(registered.schema_type)}, not Avro")
        for reference in registered.references or ():
            subject = quote_path(_in_context_of(registered.subject, reference.subject), safe="")
            other = f"subjects/{subject}/versions/{reference.version}?deleted=true"
            if other not in referred_to:
                referred_to.add(other)
                if len(referred_to) > _MOST_REFERENCES:
                    raise InputError(f"it refers to more than {_MOST_REFERENCES} schemas")
                self._load(other, named, referred_to)
        return compile_schema(msgspec.json.decode(registered.schema), "", named)

    def _fetch(self, path: str) -> _Registered | None:
        status, body = self._get(path)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if status == 200:
                return msgspec.json.decode(body, type=_Registered)
            code = msgspec.json.decode(body, type=dict).get("error_code")
            if status == 404 and code in _NOT_FOUND:
                return None
        # A wrong URL gives 404 too, and must not have every message rejected.
        if status in (400, 404, 422):
            alive, types = self._get("schemas/types")
            if alive == 200 and b'"AVRO"' in types:
                return None
        if status in (401, 403):
            raise RegistryUnavailableError(
                f"the schema registry refuses access (HTTP {status}); check the user and password"
            )
        fix = "" if status == 429 or status >= 500 else "; check its URL"
        raise RegistryUnavailableError(f"the schema registry gave no schema (HTTP {status}){fix}")

    def _get(self, path: str) -> tuple[int, bytes]:
        body, deadline = bytearray(), time.monotonic() + _TIMEOUT_SECONDS
        try:
            with self._client.stream("GET", path) as answer:
                for chunk in answer.iter_bytes():
                    body += chunk
                    if len(body) > MAX_DOCUMENT_BYTES:
                        if answer.status_code != 200:
                            break
                        raise InputError(f"it is larger than {MAX_DOCUMENT_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise RegistryUnavailableError("the schema registry answers too slowly")
                return answer.status_code, bytes(body)
        except httpx.InvalidURL:
            raise InputError("it refers to a subject that cannot be looked up") from None
        except (httpx.HTTPError, UnicodeError) as error:
            # Only the kind of failure: its text may quote the URL.
            raise RegistryUnavailableError(
                f"the schema registry cannot be reached ({type(error).__name__})"
            ) from None


def _in_context_of(parent: str | None, subject: str) -> str:
    """A reference that names no context is in that of the schema that holds it."""
    context = _CONTEXT.match(parent or "")
    return context[0] + subject if context and not _CONTEXT.match(subject) else subject


def _name(path: str) -> str:
    return f"schema {path.partition('?')[0].rpartition('/')[2]}"


def _keep(cache: dict[str, Any], key: str, value: object) -> None:
    if len(cache) >= _SCHEMAS_KEPT:
        del cache[next(iter(cache))]
    cache[key] = value
