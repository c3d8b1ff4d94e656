"""Tells an event that repeats a retracted decision from one that corrects it. No SQL here.

A fingerprint has a checksum for each part, since a row is assembled from several events.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import to_numpy
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, Cell, fold
from fairgauge.config.model import value_number
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.events import actual_part, cells_of_events, value_of, value_part
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.store.decisions.change import NULL, Decisions, as_bits, value_columns, value_numbers

_LATE_PARTS = ("label", "actual")
_ANY = zlib.crc32(OVERFLOW.encode())


class Fingerprint(msgspec.Struct, array_like=True, omit_defaults=True):
    parts: dict[str, int]
    times: dict[str, int] = {}
    """Of the parts that a later event may replace."""
    revision: str | None = None

    def corrects(self, held: "Fingerprint") -> bool:
        """Whether this event says something else than a row held.

        A label that the row lacked corrects nothing, and nor does a part that was out of date.
        """
        revision, held_revision = _number(self.revision), _number(held.revision)
        is_decision = "decision" in self.parts
        if revision != held_revision and (is_decision or self.revision is not None):
            return revision > held_revision
        for part, checksum in self.parts.items():
            if part not in held.parts:
                is_news = is_decision and not part.startswith(_LATE_PARTS)
            else:
                is_current = self.times.get(part, 0) >= held.times.get(part, 0)
                is_news = is_current and held.parts[part] not in (checksum, _ANY)
            if is_news:
                return True
        return False

    def joined(self, later: "Fingerprint") -> "Fingerprint":
        revision = max(self.revision, later.revision, key=_number)
        return Fingerprint(self.parts | later.parts, self.times | later.times, revision)


def _number(revision: str | None) -> Decimal:
    return Decimal("-inf" if revision is None else revision)


def _fingerprint(
    parts: Mapping[str, Any], times: Mapping[str, int], cell: Cell, revision: object
) -> Fingerprint:
    texts = {part: str(value) for part, value in parts.items() if value not in (None, NULL)}
    texts |= {f".{name}": fold(value) for name, value in cell}
    return Fingerprint(
        {part: zlib.crc32(text.encode(errors="replace")) for part, text in texts.items()},
        {part: time for part, time in times.items() if part in texts and time != NULL},
        None if revision is None else str(revision),
    )


def _attribute_times(cell: Cell, time: int) -> dict[str, int]:
    return {f".{name}": time for name, _ in cell if name != MODEL_VERSION}


def _records(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    listed = [column.tolist() for column in columns.values()]
    return (dict(zip(columns, values, strict=True)) for values in zip(*listed, strict=True))


def _or_null(codes: Any, nothing: int) -> Any:
    return np.where(codes == nothing, NULL, codes.astype(np.int64))


def of_rows(rows: Decisions, pairs_of: Callable[[int], Cell]) -> list[Fingerprint]:
    parts = {name: rows[name] for name in ("bucket", "score", "subject", PROBABILITIES)}
    parts |= {name: _or_null(rows[name], MISSING) for name in ("decision", "label")}
    times = {"label": rows["label_time"], PROBABILITIES: rows["attributes_time"]}
    for number in value_numbers(rows):
        value, actual, actual_time, *_ = (rows[name] for name in value_columns(number))
        parts |= {f"value{number}": value, f"actual{number}": actual}
        times[f"actual{number}"] = actual_time
    found, notes = (
        [],
        {name: rows[name] for name in ("cell", "attributes_time", "older_attributes")},
    )
    for held, held_times, note, standings in zip(
        _records(parts), _records(times), _records(notes), rows["revisions"].tolist(), strict=True
    ):
        cell = () if note["cell"] == NULL else pairs_of(note["cell"])
        held_times |= _attribute_times(cell, note["attributes_time"])
        for name, older in msgspec.json.decode(note["older_attributes"] or "{}").items():
            held_times[f".{name}"] = older[0] if isinstance(older, list) else older
        by_part = msgspec.json.decode(standings or "{}")
        revision, *_ = by_part.get("decision") or by_part.get("stand-in") or [None]
        found.append(_fingerprint(held, held_times, cell, revision))
    return found


def of_events(events: pa.RecordBatch, bucket: int) -> list[Fingerprint]:
    decisions, time = to_numpy(events["decision"], MISSING), to_numpy(events["time"])
    is_dated = (decisions != MISSING) & to_numpy(events["timed"])
    parts = {
        "bucket": np.where(is_dated, time // (bucket * 10**6) * bucket, NULL),
        "decision": _or_null(decisions, MISSING),
        "label": _or_null(to_numpy(events["label"], MISSING), MISSING),
        "score": as_bits(to_numpy(events["score"], np.nan)),
    }
    times, names = (
        {"label": to_numpy(events["label_time"]), PROBABILITIES: time},
        events.schema.names,
    )
    for name in ("subject", PROBABILITIES):
        if name in names:
            parts[name] = np.array(events[name].to_pylist(), object)
    for name in filter(None, map(value_of, names)):
        for kind, column in (("value", value_part(name)), ("actual", actual_part(name))):
            if column in names:
                parts[f"{kind}{value_number(name)}"] = as_bits(to_numpy(events[column], np.nan))
        times[f"actual{value_number(name)}"] = times["label"]
    found = []
    for offered, offered_times, cell, revision in zip(
        _records(parts),
        _records(times),
        cells_of_events(events),
        events["revision"].to_pylist(),
        strict=True,
    ):
        if offered["decision"] == UNDECIDED:
            # A value stands in for whichever decision its row has, and may have a time of its own.
            offered["decision"] = NULL
            offered["bucket"] = offered["bucket"] if cell else NULL
        offered_times |= _attribute_times(cell, offered_times[PROBABILITIES])
        found.append(_fingerprint(offered, offered_times, cell, revision))
    return found
