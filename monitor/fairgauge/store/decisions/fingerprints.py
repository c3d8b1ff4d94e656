"""Tells an event that repeats a retracted decision from one that corrects it. No SQL here.

A fingerprint has a checksum for each part, since a row is assembled from several events. A row's
`given_up` holds those of the values that it had before, which a retry may bring just as well.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import to_numpy
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, Cell, fold
from fairgauge.config.model import value_number
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.events import actual_part, cells_of_events, value_part
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.store.decisions.assembly import value_names
from fairgauge.store.decisions.change import (
    NULL,
    Change,
    Decisions,
    as_bits,
    exist,
    value_columns,
    value_numbers,
)

_LATE_PARTS = ("label", "actual")
_MOST_GIVEN_UP = 64
_Columns = dict[str, NDArray[Any]]
_PairsOf = Callable[[int], Cell]


class Fingerprint(msgspec.Struct, array_like=True, omit_defaults=True):
    """What an event says or a row holds, as checksums."""

    parts: dict[str, int]
    """The checksum of each part."""
    times: dict[str, int] = {}
    """The times of the parts that a later event may replace."""
    revision: str | None = None
    is_repaired: bool = False
    """A repair may have given the row a lower revision than it had."""
    given_up: list[int] = []

    def corrects(self, held: "Fingerprint", beside: Collection[int] = ()) -> bool:
        """Whether this event says something that a row never held.

        A label that the row lacked corrects nothing. Nor does a part that was out of date, or
        whose held value comes `beside` it: among the checksums of its id in the same request.
        """
        revision, held_revision = _number(self.revision), _number(held.revision)
        is_decision = "decision" in self.parts
        if revision < held_revision and (is_decision or self.revision is not None):
            return False
        if revision > held_revision and not held.is_repaired:
            return True
        for part, checksum in self.parts.items():
            if checksum in held.given_up:
                continue
            if part not in held.parts:
                is_news = is_decision and not part.startswith(_LATE_PARTS)
            else:
                is_known = held.parts[part] in (checksum, _checksum(part, OVERFLOW), *beside)
                is_news = not is_known and self.times.get(part, 0) >= held.times.get(part, 0)
            if is_news:
                return True
        return False

    def joined(self, later: "Fingerprint") -> "Fingerprint":
        """The fingerprint of a row that both this event and a later one have been sent for."""
        parts, revision = self.parts | later.parts, max(self.revision, later.revision, key=_number)
        given_up = [*self.given_up, *(set(self.parts.values()) - set(parts.values()))]
        return Fingerprint(parts, self.times | later.times, revision, given_up=given_up)


def _number(revision: str | None) -> Decimal:
    return Decimal("-inf" if revision is None else revision)


def _checksum(part: str, value: object) -> int:
    return zlib.crc32(f"{part} {value}".encode(errors="replace"))


def _checksums(parts: Mapping[str, Any], cell: Cell) -> dict[str, int]:
    """The checksum of each part that has a value. An attribute's part is its name after a dot."""
    values = {**parts, **{f".{name}": fold(value) for name, value in cell}}
    return {part: _checksum(part, v) for part, v in values.items() if v not in (None, NULL)}


def _times(times: Mapping[str, int], cell: Cell, of_attributes: int) -> dict[str, int]:
    """The time of each part that has one. The cell's attributes all get `of_attributes`."""
    attributes = {f".{name}": of_attributes for name, _ in cell if name != MODEL_VERSION}
    return {part: time for part, time in {**times, **attributes}.items() if time != NULL}


def _by_row(columns: _Columns) -> Iterator[dict[str, Any]]:
    """Columns as rows, each with its values by the columns' names."""
    listed = [column.tolist() for column in columns.values()]
    return (dict(zip(columns, values, strict=True)) for values in zip(*listed, strict=True))


def _codes(codes: NDArray[Any]) -> Ints:
    """Codes with NULL in place of MISSING."""
    return np.where(codes == MISSING, NULL, codes.astype(np.int64))


def _parts_of(rows: Decisions) -> _Columns:
    """The columns of the rows' parts, all but the attributes."""
    parts = {name: rows[name] for name in ("bucket", "score", "subject", PROBABILITIES)}
    parts |= {name: _codes(rows[name]) for name in ("decision", "label")}
    for number in value_numbers(rows):
        value, actual, *_ = value_columns(number)
        parts |= {f"value{number}": rows[value], f"actual{number}": rows[actual]}
    return parts


def note_given_up(change: Change, pairs_of: _PairsOf) -> None:
    """Add to the rows the checksums of the values that this change replaces."""
    if not exist(change.before).any():
        return
    given_up, after = defaultdict[int, list[int]](list), _parts_of(change.after)
    for part, before in _parts_of(change.before).items():
        had = before.astype(bool) if before.dtype == object else before != NULL
        rows = np.flatnonzero(had & (before != after[part]))
        for row, value in zip(rows.tolist(), before[rows].tolist(), strict=True):
            given_up[row].append(_checksum(part, value))

    @cache
    def left_by(old: int, new: int) -> list[int]:
        kept = () if new == NULL else pairs_of(new)
        return [*_checksums({}, tuple(pair for pair in pairs_of(old) if pair not in kept)).values()]

    old_cells, new_cells = change.before["cell"], change.after["cell"]
    for row in np.flatnonzero((old_cells != NULL) & (old_cells != new_cells)).tolist():
        if left := left_by(old_cells.item(row), new_cells.item(row)):
            given_up[row] += left
    stored = change.after["given_up"]
    for row, checksums in given_up.items():
        distinct = dict.fromkeys([*(stored[row] or "").split(), *map(str, checksums)])
        stored[row] = " ".join([*distinct][-_MOST_GIVEN_UP:])


def fingerprints_of_rows(rows: Decisions, pairs_of: _PairsOf) -> list[Fingerprint]:
    times = {"label": rows["label_time"]}
    for number in value_numbers(rows):
        times[f"actual{number}"] = rows[value_columns(number)[2]]
    notes = "cell", "attributes_time", "older_attributes", "revisions", "given_up"
    fingerprints, by_row = [], map(_by_row, (_parts_of(rows), times, {n: rows[n] for n in notes}))
    for parts, part_times, row in zip(*by_row, strict=True):
        cell = () if row["cell"] == NULL else pairs_of(row["cell"])
        if parts[PROBABILITIES]:
            part_times[PROBABILITIES] = row["attributes_time"]
        part_times = _times(part_times, cell, row["attributes_time"])
        for name, older in msgspec.json.decode(row["older_attributes"] or "{}").items():
            part_times[f".{name}"] = older[0] if isinstance(older, list) else older
        standings = msgspec.json.decode(row["revisions"] or "{}")
        revision, *_ = standings.get("decision") or standings.get("stand-in") or [None]
        # A standing's second item, if it has one, is the mark of a repair.
        is_repaired = any(any(standing[1:2]) for standing in standings.values())
        given_up = [*map(int, (row["given_up"] or "").split())]
        revision = None if revision is None else str(revision)
        fingerprints.append(
            Fingerprint(_checksums(parts, cell), part_times, revision, is_repaired, given_up)
        )
    return fingerprints


def fingerprints_of_events(events: pa.RecordBatch, bucket_seconds: int) -> list[Fingerprint]:
    decisions, time = to_numpy(events["decision"], MISSING), to_numpy(events["time"])
    is_dated, names = (decisions != MISSING) & to_numpy(events["timed"]), events.schema.names
    columns: _Columns = {
        "bucket": np.where(is_dated, time // (bucket_seconds * 10**6) * bucket_seconds, NULL),
        "decision": _codes(decisions),
        "label": _codes(to_numpy(events["label"], MISSING)),
        "score": as_bits(to_numpy(events["score"], np.nan)),
    }
    times = {"label": to_numpy(events["label_time"]), PROBABILITIES: time}
    for name in {"subject", PROBABILITIES}.intersection(names):
        columns[name] = np.array(events[name].to_pylist(), object)
    for name in value_names(events):
        for kind, column in (("value", value_part(name)), ("actual", actual_part(name))):
            if column in names:
                columns[f"{kind}{value_number(name)}"] = as_bits(to_numpy(events[column], np.nan))
        times[f"actual{value_number(name)}"] = times["label"]
    fingerprints, cells, revisions = [], cells_of_events(events), events["revision"].to_pylist()
    for parts, part_times, cell, revision in zip(
        _by_row(columns), _by_row(times), cells, revisions, strict=True
    ):
        if parts["decision"] == UNDECIDED:
            # A value stands in for whichever decision its row has, and may have a time of its own.
            parts["decision"], parts["bucket"] = NULL, parts["bucket"] if cell else NULL
        checksums = _checksums(parts, cell)
        part_times = _times(part_times, cell, part_times[PROBABILITIES])
        dated = {part: time for part, time in part_times.items() if part in checksums}
        fingerprints.append(Fingerprint(checksums, dated, revision))
    return fingerprints
