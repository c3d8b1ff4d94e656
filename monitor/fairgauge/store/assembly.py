"""The counting rules: how parts meet in a row, and how rows move the counts. No SQL here."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from fairgauge.schema.counts import OUTCOMES, outcome
from fairgauge.schema.events import FILE_SOURCE, Event, Loss, Receipt, Rejection, attribute_part
from fairgauge.schema.groups import MODEL_VERSION, Cell, fold
from fairgauge.schema.score_bins import same_bin
from fairgauge.schema.times import format_time

# The time of an attribute that came from a subject record: any event's own is later.
_FILLED = -(2**62)
_OLDER = msgspec.json.Decoder(dict[str, int])


class Row(msgspec.Struct, array_like=True, gc=False):
    """What is known of one decision. The fields are the columns of `decisions` and `labels`."""

    id: str
    waiting_since: int | None = None
    bucket: int | None = None
    decision: int | None = None
    score_bin: int | None = None
    cell: int | None = None
    attributes_time: int | None = None
    older_attributes: str | None = None
    subject: str | None = None
    # The store gives a new row these two as it writes it.
    number: int = 0
    model: int = 0
    label: int | None = None
    label_time: int | None = None


LABEL_FIELDS = ("label", "label_time")
OTHER_FIELDS = tuple(name for name in Row.__struct_fields__ if name not in LABEL_FIELDS)
_OTHER = attrgetter(*OTHER_FIELDS)


class CellIndex(Protocol):
    def admit(self, pairs: Cell) -> Cell: ...
    def id_of(self, pairs: Cell) -> int: ...
    def id_as_admitted(self, pairs: Cell) -> int: ...
    def pairs_of(self, cell: int) -> Cell: ...


@dataclass
class Changes:
    """What the store has to write."""

    new: list[Row] = field(default_factory=list)
    amended: list[Row] = field(default_factory=list)
    """Stored rows in which something other than the label has changed."""
    labelled: list[Row] = field(default_factory=list)
    """Rows, new or stored, whose label has to be written."""
    removed: list[Row] = field(default_factory=list)
    decided_in: set[int] = field(default_factory=set)
    """The buckets that got a new decision."""
    outcomes: defaultdict[tuple[int, int], list[int]] = field(
        default_factory=lambda: defaultdict(lambda: [0] * len(OUTCOMES))
    )
    """By bucket and cell."""
    scores: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    """By bucket, cell and score bin."""
    waiting: int = 0
    """The change in the number of rows without a decision."""

    def count_outcomes(self, rows: Iterable[Row], sign: int) -> None:
        found = _tally(rows, "bucket", "cell", "decision", "label")
        for (bucket, cell, decision, label), n in found:
            if decision is None:
                self.waiting += sign * n
            else:
                self.outcomes[bucket, cell][outcome(decision, label)] += sign * n

    def count_scores(self, rows: Iterable[Row], sign: int) -> None:
        for key, n in _tally(rows, "bucket", "cell", "score_bin"):
            if key[2] is not None:
                self.scores[key] += sign * n


def _tally(rows: Iterable[Row], *fields: str) -> Iterable[tuple[Any, int]]:
    return Counter(map(attrgetter(*fields), rows)).items()


def removal(rows: list[Row]) -> Changes:
    changes = Changes(removed=rows)
    changes.count_outcomes(rows, -1)
    changes.count_scores(rows, -1)
    return changes


def buckets_of(events: Iterable[Event], length: int) -> set[int]:
    """The buckets that the events' decisions fall in."""
    micros = length * 1_000_000
    return {event.time // micros * length for event in events if event.decision is not None}


class Assembly:
    """Applies one model's events to the rows that they name."""

    def __init__(self, stored: Iterable[Row], cells: CellIndex, bucket: int, now: float) -> None:
        self._rows = {row.id: row for row in stored}
        self._cells, self._bucket, self._now = cells, bucket, int(now)
        self._stored_count = len(self._rows)
        # Each stored row's old contribution leaves the counts now; `settle` enters the new one.
        self._changes = Changes()
        self._changes.count_outcomes(self._rows.values(), -1)
        self._labelled: dict[str, Row] = {}
        self._before: dict[str, Row] = {}
        """Copies of the stored rows in which more than the label may have changed."""
        self.too_late: list[Loss] = []
        """Decisions for sealed buckets. Those in files are left out: files get loaded again."""

    def apply(self, events: Iterable[Event], sealed: Container[int]) -> Receipt:
        rows, now, receipt = self._rows, self._now, Receipt()
        length, micros = self._bucket, self._bucket * 1_000_000
        for event in events:
            bucket = None
            if event.decision is not None:
                bucket = event.time // micros * length
                if bucket in sealed:
                    receipt.rejections.append(_expired(event, bucket))
                    if not event.source.startswith(FILE_SOURCE):
                        self.too_late.append(Loss(event.model, bucket, id=event.id))
                    continue
            if (row := rows.get(id_ := event.id)) is None:
                row = rows[id_] = Row(id_, now)
            elif event.attributes or event.subject is not None or bucket is not None:
                self._remember(row)
            changed = False
            if event.attributes:
                changed = self._take_attributes(row, event.attributes, event.time)
            if event.subject is not None and row.subject is None:
                row.subject, changed = event.subject, True
            if bucket is not None:
                if row.decision is None:
                    self._take_decision(row, event, bucket)
                    changed = True
                else:
                    receipt.conflicts += self._conflicts(row, event, bucket)
            if event.label is not None:
                changed |= self._take_label(row, event)
            if changed:
                receipt.accepted += 1
            else:
                receipt.duplicates += 1
        return receipt

    def _remember(self, row: Row) -> None:
        if row.number and row.id not in self._before:
            self._before[row.id] = replace(row)

    def bucket_at(self, time: float) -> int:
        return int(time // self._bucket) * self._bucket

    def bucket_of(self, id_: str, otherwise: int) -> int:
        row = self._rows.get(id_)
        return otherwise if row is None or row.bucket is None else row.bucket

    def holds(self, id_: str, part: str) -> bool:
        """Whether the id's row has a part, named as in `Loss`."""
        if (row := self._rows.get(id_)) is None:
            return False
        own = {"decision": row.decision, "label": row.label, "score": row.score_bin}
        if part in own:
            return own[part] is not None
        pairs = () if row.cell is None else self._cells.pairs_of(row.cell)
        return any(attribute_part(name) == part for name, _ in pairs)

    def subjects(self) -> set[str]:
        return {row.subject for row in self._rows.values() if row.subject is not None}

    def fill(self, known: Mapping[str, Cell]) -> None:
        """A subject's attributes fill what its decisions lack, and replace nothing."""
        for row in self._rows.values() if known else ():
            pairs = known.get(row.subject or "")
            if pairs and row.decision is not None and row.cell is not None:
                has = dict(self._cells.pairs_of(row.cell))
                if lacking := tuple(pair for pair in pairs if pair[0] not in has):
                    self._remember(row)
                    self._take_attributes(row, lacking, _FILLED)

    def _take_decision(self, row: Row, event: Event, bucket: int) -> None:
        row.bucket, row.decision, row.score_bin = bucket, event.decision, event.score_bin
        row.waiting_since = None
        self._changes.decided_in.add(bucket)
        if event.version is not None or row.cell is None:
            cells = self._cells
            pairs = () if row.cell is None else cells.pairs_of(row.cell)
            if event.version is not None:
                pairs += cells.admit(((MODEL_VERSION, event.version),))
            row.cell = cells.id_of(pairs)

    def _conflicts(self, row: Row, event: Event, bucket: int) -> bool:
        """Whether a repeated decision differs from the first, which stands."""
        assert row.cell is not None
        version = dict(self._cells.pairs_of(row.cell)).get(MODEL_VERSION, "")
        return (
            row.decision != event.decision
            or not same_bin(row.score_bin, event.score_bin)
            or (event.timed and row.bucket != bucket)
            or fold(version) != fold(event.version or "")
        )

    def _take_attributes(self, row: Row, pairs: Cell, at: int) -> bool:
        """Each attribute keeps its latest value; at equal times, the greater."""
        cells = self._cells
        if row.cell is None:
            row.cell, row.attributes_time = cells.id_as_admitted(pairs), at
            return True
        values = dict(cells.pairs_of(row.cell))
        times: dict[str, int] = {}
        if row.attributes_time is not None:
            times = {name: row.attributes_time for name in values if name != MODEL_VERSION}
            times |= _OLDER.decode(row.older_attributes or "{}")
        changed = False
        for name, value in cells.admit(pairs):
            if values.get(name) == value:
                times[name] = max(times[name], at)
            elif name not in values or (at, fold(value)) > (
                times[name],
                fold(values[name]),
            ):
                values[name], times[name], changed = value, at, True
        row.attributes_time = latest = max(times.values())
        older = {name: time for name, time in sorted(times.items()) if time < latest}
        row.older_attributes = msgspec.json.encode(older).decode() if older else None
        if changed:
            row.cell = cells.id_of(tuple(values.items()))
        return changed

    def _take_label(self, row: Row, event: Event) -> bool:
        """The latest label wins; at equal times, the greater."""
        if row.label is not None and (event.label_time, event.label) <= (row.label_time, row.label):
            return False
        changed = row.label != event.label
        row.label, row.label_time = event.label, event.label_time
        self._labelled[row.id] = row
        return changed

    def settle(self) -> Changes:
        changes, rows = self._changes, self._rows
        changes.new = list(islice(rows.values(), self._stored_count, None))
        changes.labelled = list(self._labelled.values())
        before = [old for id_, old in self._before.items() if _OTHER(old) != _OTHER(rows[id_])]
        changes.amended = [rows[old.id] for old in before]
        changes.count_outcomes(rows.values(), 1)
        changes.count_scores(before, -1)
        changes.count_scores(changes.new + changes.amended, 1)
        return changes


def _expired(event: Event, bucket: int) -> Rejection:
    reason = f"expired: the bucket of {format_time(bucket)} is sealed and takes no more decisions"
    return Rejection(event.source, event.position, reason)
