"""Finds the events in a body that was refused, so that their loss can be counted."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES, MAX_BODY_EVENTS
from fairgauge.read.formats.decoding import decode_all

_BETWEEN_OBJECTS = re.compile(rb"(?<=\})\s*+,?\s*+(?=\{)")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def as_plain_text(body: bytes) -> bytes:
    """The body as UTF-8, if it was compressed or in another form of Unicode."""
    with suppress(zlib.error):
        body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, MAX_BODY_BYTES) or body
    return body.decode(json.detect_encoding(body), errors="replace").encode(errors="replace")


def salvage(body: bytes, is_cut_short: bool) -> list[Any]:
    """A record for each event, or the InputError of one that is unreadable. Never none at all."""
    text = as_plain_text(body).strip().removeprefix(b"[").removesuffix(b"]")
    records = decode_all([*islice(_objects(text), MAX_BODY_EVENTS)])
    # An event that was cut in two has no id, so its loss would stand after it was sent again.
    if is_cut_short and len(records) > 1 and isinstance(records[-1], InputError):
        records.pop()
    return records


def _objects(text: bytes) -> Iterator[bytes]:
    """The text, cut wherever one object follows another outside any list."""
    start = scanned = open_lists = 0
    for gap in _BETWEEN_OBJECTS.finditer(text):
        open_lists += text.count(b"[", scanned, gap.start())
        open_lists -= text.count(b"]", scanned, gap.start())
        scanned = gap.end()
        if open_lists <= 0:
            yield text[start : gap.start()]
            start, open_lists = scanned, 0
    yield text[start:]
