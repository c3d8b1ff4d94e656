"""Tells what a refused body of finished counts held, as far as it can be read."""

import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.base.groups import Cell
from fairgauge.base.limits import MAX_SECONDS_AHEAD, MAX_VALUE_LENGTH
from fairgauge.base.times import parse_time
from fairgauge.config.model import Model
from fairgauge.counts.pushed import Hole, RefusedPush
from fairgauge.read.formats.decoding import quote_constants
from fairgauge.read.raw import Record
from fairgauge.read.values import attribute_reader

_MOST_BUCKETS = 10_000
_MOST_IN_A_ROW = 10**10
_SCALAR = rb'"%b"\s*:\s*("[^"\\]{0,%d}"|[\d.]{1,30})'


def read_refused(content: bytes) -> Record:
    """The body as it is stated. Of one that is no JSON, the model, the source and the starts."""
    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        return msgspec.json.decode(quote_constants(content), type=Record)

    def stated(key: bytes, most: int) -> list[str]:
        matches = islice(re.finditer(_SCALAR % (key, MAX_VALUE_LENGTH), content), most)
        return [match[1].strip(b'"').decode(errors="replace") for match in matches]

    names = {key: name for key in ("model", "source") for name in stated(key.encode(), 1)}
    buckets = [{"start": start} for start in stated(b"start", _MOST_BUCKETS)]
    return names | {"buckets": buckets or None}


def holes_in(body: Record, name: str, model: Model, now: float) -> RefusedPush:
    """The buckets that a refused body was meant to fill.

    A bucket whose start cannot be read is put where the body reaches to, or at the present.
    """
    source = body.get("source")
    if not (isinstance(source, str) and source.isprintable() and len(source) <= MAX_VALUE_LENGTH):
        source = ""
    fallback, holes = _time(body.get("until"), now, now), dict[int, Hole]()
    buckets = _objects(body.get("buckets"))[:_MOST_BUCKETS]
    if not buckets and body.get("buckets") != []:
        buckets = [{}]
    for bucket in buckets:
        start = int(_time(bucket.get("start"), fallback, now) // model.bucket) * model.bucket
        decisions, is_whole = _decisions(bucket, model)
        if earlier := holes.get(start):
            decisions.update(earlier.decisions)
            is_whole = is_whole and earlier.is_whole
        holes[start] = Hole(start, dict(decisions), is_whole)
    # A time that cannot be read says nothing about which bodies are older.
    as_of = _time(body.get("counted_at"), 0, now) or _time(body.get("until"), 0, now)
    return RefusedPush(name, source, [*holes.values()], min(as_of, now) or None)


def _objects(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _time(value: object, otherwise: float, now: float) -> float:
    with suppress(InputError):
        if value is not None and (time := parse_time(value)) <= now + MAX_SECONDS_AHEAD:
            return time
    return otherwise


def _number(value: Any) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (number := round(float(value))) <= _MOST_IN_A_ROW:
            return number
    return None


def _decisions(bucket: Record, model: Model) -> tuple[Counter[Cell], bool]:
    """A bucket's decisions by cell, and whether every row said how many it stands for."""
    sized = [(_cell(row, model), _number(row.get("n"))) for row in _objects(bucket.get("rows"))]
    # Each row of these sums is a cell's index, and then its numbers of decisions by outcome.
    with suppress(KeyError, TypeError):
        sized += [((), _number(sum(row[1:]))) for row in bucket["sums"]["outcomes"]]
    decisions = Counter[Cell]()
    for cell, n in sized:
        decisions[cell] += 1 if n is None else n
    is_empty = bucket.get("rows") == []
    return decisions, is_empty or (bool(sized) and all(n is not None for _, n in sized))


def _cell(row: Record, model: Model) -> Cell:
    """The attributes of a row that can be read."""
    stated, pairs = row.get("attributes"), []
    if not isinstance(stated, dict):
        return ()
    for name in sorted(model.attributes.keys() & stated):
        read = attribute_reader(name, model.attributes[name])
        with suppress(InputError):
            if stated[name] is not None and (group := read(stated[name])):
                pairs.append((name, group))
    return tuple(pairs)
