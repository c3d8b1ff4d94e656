"""Avro's binary encoding.

Avro is read here and not by a library, because a message of ten bytes can claim 2**60 nulls and a
recursive schema can nest without end: each value read has to count against a limit.
"""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from fairgauge.base.errors import InputError, quote
from fairgauge.base.limits import MAX_NESTING
from fairgauge.base.times import to_datetime

_MOST_VALUES = 200_000
_LONGEST_DECIMAL = 64
_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}


class ByteReader:
    """A place in one message, and how much more of it may be read."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at, self.depth, self.values = data, 0, 0, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.at:
            raise InputError("it ends too soon, or a length in it is wrong")
        self.at += size
        return self.data[self.at - size : self.at]

    def long(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise InputError("a number is longer than 64 bits")

    def blob(self) -> bytes:
        return self.take(self.long())

    def text(self) -> str:
        try:
            return self.blob().decode()
        except UnicodeDecodeError:
            raise InputError("a string is not UTF-8 text") from None

    def boolean(self) -> bool:
        if (byte := self.take(1)[0]) > 1:
            raise InputError("a boolean is neither 0 nor 1")
        return bool(byte)

    def single(self) -> float:
        """A 32-bit float in its fewest digits: 0.7 must not fall under a threshold of 0.7."""
        raw = self.take(4)
        number: float = struct.unpack("<f", raw)[0]
        for digits in (6, 7, 8):
            with suppress(OverflowError):
                if struct.pack("<f", short := float(f"{number:.{digits}g}")) == raw:
                    return short
        return number

    def choose(self, options: Sequence[Any]) -> Any:
        if not 0 <= (index := self.long()) < len(options):
            raise InputError("a union or enum has no such choice")
        return options[index]

    def spend(self, values: int) -> None:
        self.values += values
        if self.values > _MOST_VALUES:
            raise InputError(f"it holds more than {_MOST_VALUES:,} values")

    def enter(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"it is nested more than {MAX_NESTING} levels deep")

    def record(self, fields: Sequence[tuple[str, "Read"]]) -> dict[str, Any]:
        self.enter()
        self.spend(len(fields))
        record = {name: read(self) for name, read in fields}
        self.depth -= 1
        return record

    def items(self, read: "Read") -> list[Any]:
        self.enter()
        items: list[Any] = []
        while count := self.long():
            if count < 0:
                self.long()  # The block's size in bytes, for readers that skip it.
            self.spend(abs(count))
            items += [read(self) for _ in range(abs(count))]
        self.depth -= 1
        return items


Read = Callable[[ByteReader], Any]
_PRIMITIVES: dict[str, Read] = {
    "null": lambda cursor: None,
    "boolean": ByteReader.boolean,
    "int": ByteReader.long,
    "long": ByteReader.long,
    "float": ByteReader.single,
    "double": lambda cursor: struct.unpack("<d", cursor.take(8))[0],
    "bytes": ByteReader.blob,
    "string": ByteReader.text,
}


def compile_schema(schema: Any, space: str, named: dict[str, Read]) -> Read:
    """A schema's reader. The types that it defines are added to `named`."""
    if isinstance(schema, str):
        for name in (schema if "." in schema else f"{space}.{schema}", schema):
            if read := _PRIMITIVES.get(name) or named.get(name):
                return read
        raise InputError(f"the type {quote(schema)} is not defined")
    if isinstance(schema, list):
        if any(isinstance(branch, list) for branch in schema):
            raise InputError("a union holds a union")
        branches = [compile_schema(branch, space, named) for branch in schema]
        return lambda cursor: cursor.choose(branches)(cursor)
    kind = schema["type"]
    if kind == "array":
        item = compile_schema(schema["items"], space, named)
        return lambda cursor: cursor.items(item)
    if kind == "map":
        value = compile_schema(schema["values"], space, named)
        return lambda cursor: dict(cursor.items(lambda at: (at.text(), value(at))))
    if kind in ("record", "error", "enum", "fixed"):
        return _define(schema, space, named)
    if not isinstance(kind, str):
        raise InputError("a type's name is not text")
    return _logical(schema, compile_schema(kind, space, named))


def _define(schema: dict[str, Any], space: str, named: dict[str, Read]) -> Read:
    """The reader of a record, an enum or a fixed, which is added to `named`."""
    name = schema["name"]
    if "." not in name and (space := schema.get("namespace", space)):
        name = f"{space}.{name}"
    if schema["type"] == "enum":
        symbols = [str(symbol) for symbol in schema["symbols"]]
        named[name] = lambda cursor: cursor.choose(symbols)
    elif schema["type"] == "fixed":
        size = int(schema["size"])
        named[name] = _logical(schema, lambda cursor: cursor.take(size))
    else:
        # Named before its fields are read, since they may refer to it.
        fields: list[tuple[str, Read]] = []
        named[name] = lambda cursor: cursor.record(fields)
        for field in schema["fields"]:
            read = compile_schema(field["type"], name.rpartition(".")[0], named)
            fields.append((str(field["name"]), read))
    return named[name]


def _logical(schema: dict[str, Any], read: Read) -> Read:
    """A reader that turns times, dates, decimals and UUIDs into the text that JSON would carry."""
    kind, logical = schema["type"], str(schema.get("logicalType"))
    family, _, unit = logical.removeprefix("local-").partition("-")
    if kind == "long" and family == "timestamp" and unit in _PER_SECOND:
        return lambda cursor: _instant(read(cursor), _PER_SECOND[unit])
    if kind == "int" and logical == "date":
        return lambda cursor: _date(read(cursor))
    if kind == "fixed" and logical == "uuid" and schema["size"] == 16:
        return lambda cursor: str(UUID(bytes=read(cursor)))
    if kind in ("bytes", "fixed") and logical == "decimal":
        scale = int(schema.get("scale", 0))
        if not 0 <= scale <= 1000:
            raise InputError("a decimal's scale is out of range")
        return lambda cursor: _decimal(read(cursor), scale)
    return read


def _instant(ticks: int, per_second: int) -> str:
    try:
        instant = to_datetime(0) + timedelta(microseconds=ticks * 10**6 // per_second)
    except OverflowError:
        # Only a field that is used may cost the event, so this is left for its reader to refuse.
        return f"out of range: {ticks}"
    return instant.isoformat()


def _date(days: int) -> str:
    try:
        return (date(1970, 1, 1) + timedelta(days)).isoformat()
    except OverflowError:
        return f"out of range: {days}"


def _decimal(raw: bytes, scale: int) -> str:
    if len(raw) > _LONGEST_DECIMAL:
        raise InputError(f"a decimal is longer than {_LONGEST_DECIMAL} bytes")
    number = int.from_bytes(raw, signed=True)
    whole, part = divmod(abs(number), 10**scale)
    fraction = f".{part:0{scale}}".rstrip("0") if part else ""
    return f"{'-' if number < 0 else ''}{whole}{fraction}"
