"""Reads revisions with all their digits, since ids and times in nanoseconds outgrow a float."""

import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

from fairgauge.base.arrow import from_numpy, from_texts
from fairgauge.base.errors import InputError
from fairgauge.base.times import parse_time
from fairgauge.read.columns import Column, read_each
from fairgauge.read.faults import Errors
from fairgauge.read.values import is_nothing, read_number

_FRACTION_OF_A_SECOND = re.compile(r"(?<=:\d\d)[.,](\d{1,18})")


def read_revisions(column: Column) -> tuple[pa.Array, Errors]:
    """A column's revisions, each the text of a `Decimal`. A time is its epoch seconds."""
    texts, codes, errors = read_each(column, _read_revision)
    return from_texts(texts).take(from_numpy(codes)), errors


def _read_revision(value: Any) -> str | None:
    if is_nothing(value):
        return None
    text = str(value).strip()
    try:
        read_number("revision", text)
        return str(Decimal(text))
    except InputError:
        return str(_seconds(text))


def _seconds(text: str) -> Decimal:
    try:
        whole = parse_time(_FRACTION_OF_A_SECOND.sub("", text, count=1))
    except InputError:
        raise InputError("the revision is neither a number nor a time") from None
    fraction = _FRACTION_OF_A_SECOND.search(text)
    return round(whole) + Decimal(f"0.{fraction[1]}" if fraction else 0)
