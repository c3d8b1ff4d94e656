"""JSON to records, within the limits on size and nesting."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, islice
from types import GenericAlias
from typing import Any

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_EVENTS, MAX_EVENT_BYTES, MAX_NESTING
from fairgauge.read.faults import OverLimitError

_DECODE = msgspec.json.Decoder().decode
_SPLIT_ARRAY = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ONE_VALUE = msgspec.json.Decoder(msgspec.Raw).decode
# The closing quote is optional, so that an unclosed string is scanned once and not again.
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_NOT_BRACKETS = re.compile(_STRING + rb'|[^"\[\]{}]+', re.DOTALL)
_STRINGS = re.compile(b"(%b)" % _STRING, re.DOTALL)
# Text that ends outside a string, and holds few enough strings to make an object of each.
_STRETCH = re.compile(rb'(?:%b|[^"]++){1,10000}+' % _STRING, re.DOTALL)
_ONE_BRACKET, _NOT_OPENING = bytes.maketrans(b"{", b"["), bytes({*range(256)} - {*b"{[\0"})
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_TOO_MANY = f"a request may hold at most {MAX_BODY_EVENTS:,} events"


class TooLargeError(InputError):
    """A request or a message that is past a limit as a whole."""


def decode(message: bytes | None) -> Any:
    """One message's JSON value or, as a value too, the InputError that says what is wrong."""
    if not message:
        return InputError("the message is null" if message is None else "the message is empty")
    if len(message) > MAX_EVENT_BYTES:
        return OverLimitError(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
    if message.count(b"{") + message.count(b"[") > MAX_NESTING and _depth(message) > MAX_NESTING:
        return OverLimitError(f"the event is nested more than {MAX_NESTING} levels deep")
    try:
        return _DECODE(message)
    except _FAULTS:
        pass
    try:
        return _DECODE(quote_constants(message.removeprefix(BOM_UTF8)))
    except UnicodeDecodeError:
        return InputError("the event is not UTF-8 text")
    except _FAULTS as error:
        return InputError(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}")


def decode_all(messages: Sequence[Any], one: Callable[[Any], Any] = decode) -> list[Any]:
    """Decode many messages: at once if all are valid JSON, and otherwise each with `one`.

    For valid JSON, `one` must give what `decode` gives.
    """
    with suppress(TypeError, ValueError, *_FAULTS):
        # No valid message holds a NUL, so a run of brackets is all that one of them opens.
        opened = b"\0".join(messages).translate(_ONE_BRACKET, _NOT_OPENING)
        if max(map(len, messages)) <= MAX_EVENT_BYTES and b"[" * (MAX_NESTING + 1) not in opened:
            return [*map(_DECODE, messages)]
    return [*map(one, messages)]


def _depth(message: bytes) -> int:
    brackets = _NOT_BRACKETS.sub(b"", message)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def quote_constants(text: bytes) -> bytes:
    """JSON with quotes around NaN and Infinity, which Python writes and JSON lacks."""
    # Text with a NUL is no JSON either way, which leaves that byte free to stand for a string.
    if (b"NaN" not in text and b"Infinity" not in text) or b"\0" in text:
        return text
    return _STRETCH.sub(_quote_stretch, text)


def _quote_stretch(stretch: re.Match[bytes]) -> bytes:
    """Replaces all at once, since a body can hold millions and a call for each takes seconds."""
    parts = _STRINGS.split(stretch[0])
    outside = b"\0".join(parts[::2]).replace(b"NaN", b'"NaN"').replace(b"Infinity", b'"Infinity"')
    parts[::2] = outside.replace(b'-"Infinity"', b'"-Infinity"').split(b"\0")
    return b"".join(parts)


def split_body(body: bytes) -> list[bytes]:
    """The events in one object, an array or JSON Lines, still undecoded."""
    body = body.removeprefix(BOM_UTF8).strip()
    if not body:
        raise InputError("the body is empty: send one JSON object, an array or JSON Lines")
    if body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in body[:2]:
        raise InputError("the body is not UTF-8 text")
    if body.startswith(b"["):
        try:
            return split_array(quote_constants(body), _TOO_MANY)
        except _FAULTS as error:
            if not _first_line_is_whole(body):
                cause = "nested too deeply" if isinstance(error, RecursionError) else error
                raise InputError(f"the array cannot be read: {cause}") from None
    elif b"\n" not in body or (not _first_line_is_whole(body) and _is_one_value(body)):
        return [body]
    lines = [line[0] for line in islice(re.finditer(rb"\S[^\n]*", body), MAX_BODY_EVENTS + 1)]
    if len(lines) > MAX_BODY_EVENTS:
        raise TooLargeError(_TOO_MANY)
    return lines


def split_array(array: bytes, too_many: str) -> list[bytes]:
    """A JSON array's items, still undecoded. Raises TooLargeError past a request's limit."""
    if array.count(b",") >= MAX_BODY_EVENTS:
        _ONE_VALUE(array)
        # A list's length is only known once it is built, which for millions of items takes half a
        # gigabyte. A tuple is given up at the first item too many. Without its closing bracket,
        # a shorter array that is valid ends in another kind of error.
        try:
            _longest_array().decode(memoryview(array)[:-1])
        except msgspec.ValidationError:
            raise TooLargeError(too_many) from None
        except msgspec.DecodeError:
            pass
    return [*map(bytes, _SPLIT_ARRAY(array))]


@cache
def _longest_array() -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(GenericAlias(tuple, (msgspec.Raw,) * MAX_BODY_EVENTS))


def _first_line_is_whole(body: bytes) -> bool:
    return not isinstance(decode(body.partition(b"\n")[0]), InputError)


def _is_one_value(body: bytes) -> bool:
    try:
        _ONE_VALUE(quote_constants(body))
    except _FAULTS:
        return False
    return True
