"""The counting rules: how the parts of a decision meet in its row. No SQL here.

There are two rules. The first decision stands, and so do the first subject and each value's first
number. The latest label wins, and so do each actual's and each attribute's latest. Revisions and
repairs come before both: see `superseding.py`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.base.arrays import Bools, Ints, combinations, first_rows
from fairgauge.base.arrow import from_texts, is_valid, to_codes, to_numpy
from fairgauge.base.groups import MODEL_VERSION, Cell, fold
from fairgauge.base.limits import MAX_MODEL_CLASSES
from fairgauge.config.model import value_number
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, UNDECIDED
from fairgauge.counts.events import Repair, actual_part, attribute_of, value_of, value_part
from fairgauge.counts.probabilities import LIKELIEST, PROBABILITIES, SUBJECT_PROBABILITIES
from fairgauge.counts.score_bins import NO_SCORE, same_bin, score_bins
from fairgauge.store.decisions.change import (
    EMPTY,
    NULL,
    Change,
    Decisions,
    as_bits,
    from_bits,
    with_value,
)
from fairgauge.store.decisions.superseding import Superseding

# The time of an attribute that came from a subject record: any event's own is later.
_FILLED = -(2**62)
_LABEL_RANKS = np.arange(FIRST_CLASS + MAX_MODEL_CLASSES)
_OLDER = msgspec.json.Decoder(dict[str, int])


class CellIndex(Protocol):
    def admit(self, attribute: str, value: str) -> str: ...
    def id_of(self, pairs: Cell) -> int: ...
    def pairs_of(self, cell: int) -> Cell: ...


def first_offers(rows: Ints, offered: Bools) -> Ints:
    """The index of each row's first offer, in the order of arrival."""
    offers = np.flatnonzero(offered)
    return offers[first_rows(rows[offers], rows.max(initial=0) + 1)]


def take_latest(
    rows: Ints, times: Ints, values: Ints, held_times: Ints, held_values: Ints, ranks: Ints
) -> Bools:
    """Offer values to rows, and return which offers changed their row's value as they arrived.

    The latest value wins, and at equal times the one with the higher entry in `ranks`.
    """
    offers = np.flatnonzero(values != MISSING)
    changed, rows = np.zeros(len(values), bool), rows[offers]
    # Most offers have no rival, and need no sorting.
    alone = (np.bincount(rows)[rows] == 1) & (held_values[rows] == MISSING)
    taken, to, offers, rows = offers[alone], rows[alone], offers[~alone], rows[~alone]
    held_times[to], held_values[to], changed[taken] = times[taken], values[taken], True
    if not len(offers):
        return changed
    holders = rows[held_values[rows] != MISSING]
    # What the rows hold already takes part as the earliest offers.
    rows = np.concatenate([holders, rows])
    times = np.concatenate([held_times[holders], times[offers]])
    values = np.concatenate([held_values[holders], values[offers]])
    by_merit, by_arrival = np.lexsort((ranks[values], times, rows)), rows.argsort(kind="stable")
    # Both orders go row by row, so the running maximum is the best that a row has had so far.
    best = by_merit[np.maximum.accumulate(by_merit.argsort(kind="stable")[by_arrival])]
    is_news = np.ones(len(rows), bool)
    rows, values = rows[best], values[best]
    is_news[by_arrival[1:]] = (rows[1:] != rows[:-1]) | (values[1:] != values[:-1])
    held_times[rows], held_values[rows] = times[best], values
    changed[offers] = is_news[len(holders) :]
    return changed


def buckets_of(events: pa.RecordBatch, length: int) -> Ints:
    """The bucket of each event's decision, or NULL."""
    buckets = to_numpy(events["time"]) // (length * 10**6) * length
    return np.where(is_valid(events["decision"]), buckets, NULL)


class Assembly:
    """Works out how one model's events change the rows that they name."""

    def __init__(self, stored: Decisions, cells: CellIndex, bucket: int) -> None:
        self._before, self._rows = stored, {name: own.copy() for name, own in stored.items()}
        self._cells, self._bucket, size = cells, bucket, len(stored["id"])
        self.superseded: Bools = np.zeros(size, bool)
        """By row: whether some stored part gave way to a revision or a repair."""
        self._superseding: Superseding | None = None
        # While rows change, a cell is taken apart into a value and a time for each attribute.
        # A value is its index in `_groups`.
        self._groups: dict[str, int] = {}
        self._values: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, MISSING))
        self._times: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, NULL))
        ids, cell_of = np.unique(stored["cell"], return_inverse=True)
        pairs = [{} if cell == NULL else dict(cells.pairs_of(cell)) for cell in ids.tolist()]
        for name in set[str]().union(*pairs):
            values = self._values[name] = np.take([self._code(p.get(name)) for p in pairs], cell_of)
            if name != MODEL_VERSION:
                self._times[name] = np.where(values == MISSING, NULL, stored["attributes_time"])
        for row in np.flatnonzero(stored["older_attributes"]).tolist():
            for name, time in _OLDER.decode(stored["older_attributes"][row]).items():
                self._times[name][row] = time

    def apply(
        self, events: pa.RecordBatch, rows: Ints, now: float, repair: Repair | None = None
    ) -> tuple[Bools, Bools]:
        """Returns which events changed something, and which contradict an earlier one."""
        held, names = self._rows, events.schema.names
        held["waiting_since"][rows[held["number"][rows] == NULL]] = int(now)
        self._index_of_event, self._superseding = rows, None
        self._changed, self._conflicts = np.zeros((2, len(rows)), bool)
        if repair or events["revision"].null_count < len(events) or held["revisions"].any():
            revisions = to_numpy(events["revision"], np.nan)
            self._superseding = Superseding(held["revisions"], rows, revisions, repair)
        # A repair's parts are a moment later than those they replace, should these come again.
        times, label_times = (to_numpy(events[n]) + bool(repair) for n in ("time", "label_time"))
        labels = to_numpy(events["label"], MISSING)
        self._latest("label", label_times, labels, held["label_time"], held["label"], _LABEL_RANKS)
        if PROBABILITIES in names:
            self._take_probabilities(events[PROBABILITIES], times)
        for column in names:
            name = attribute_of(column)
            if name and name != MODEL_VERSION and events[column].null_count < len(events):
                values = self._admit(name, events[column])
                ranks = np.argsort(np.argsort(np.array([*map(fold, self._groups)], object)))
                self._latest(column, times, values, self._times[name], self._values[name], ranks)
        if (named := is_valid(events["subject"])).any():
            self._take_subjects(events["subject"], named)
        for name in filter(None, map(value_of, names)):
            self._take_value(name, events, label_times)
        self._take_decisions(events)
        if self._superseding:
            self._superseding.save()
        return self._changed, self._conflicts

    def _sift(
        self, part: str, offered: Bools, had: Bools, stands: Any = None
    ) -> tuple[Bools, Ints]:
        """The offers that count, and the rows that `had` the part and must now be emptied of it."""
        if self._superseding is None:
            return offered, np.zeros(0, np.int64)
        offered, gone = self._superseding.sift(part, offered, stands)
        self.superseded[gone := gone[had[gone]]] = True
        return offered, gone

    def _latest(
        self, part: str, times: Ints, values: Ints, held_times: Ints, held: Ints, ranks: Ints
    ) -> None:
        rows = self._index_of_event
        offered, gone = self._sift(
            part, values != MISSING, held != MISSING, held_times[rows] > times
        )
        values, held[gone] = np.where(offered, values, MISSING), MISSING

        def note_ties() -> None:
            present = held[rows]
            other = np.flatnonzero(offered & (present != MISSING) & (present != values))
            self._conflicts[other] |= held_times[rows[other]] == times[other]

        note_ties()
        self._changed |= take_latest(rows, times, values, held_times, held, ranks)
        note_ties()

    def _take_probabilities(self, offered: pa.Array, times: Ints) -> None:
        """Numbered in order, they take part as an attribute does, at their likeliest's time."""
        held, held_times = self._rows[PROBABILITIES], self._times[LIKELIEST].copy()
        both = pa.concat_arrays([from_texts(held.tolist()), offered]).dictionary_encode()
        texts, codes = to_codes(both)
        held_codes, codes = np.split(np.where(is_valid(both.indices), codes, MISSING), [len(held)])
        ranks = to_numpy(pc.rank(both.dictionary)).astype(np.int64)
        self._latest(PROBABILITIES, times, codes, held_times, held_codes, ranks)
        held[:] = np.array(texts, object)[held_codes]

    def _take_subjects(self, offered: pa.Array, named: Bools) -> None:
        held, rows = self._rows["subject"], self._index_of_event
        named, gone = self._sift("subject", named, held.astype(bool))
        before, held[gone] = held[gone], None
        first = first_offers(rows, named & ~held[rows].astype(bool))
        held[rows[first]], self._changed[first] = np.array(offered.to_pylist(), object)[first], True
        self._unfill(gone[held[gone] != before])

    def _unfill(self, rows: Ints) -> None:
        """Take out what subject records have filled in."""
        for name, times in self._times.items():
            filled = rows[times[rows] == _FILLED]
            self._values[name][filled], times[filled], self.superseded[filled] = MISSING, NULL, True
            if name == LIKELIEST:
                self._rows[PROBABILITIES][filled] = None

    def _value(self, name: str) -> list[Ints]:
        """The rows' columns for one value."""
        with_value(self._before, value_number(name))
        return with_value(self._rows, value_number(name))

    def _take_value(self, name: str, events: pa.RecordBatch, times: Ints) -> None:
        rows, (values, actuals, actual_times) = self._index_of_event, self._value(name)
        numbers = as_bits(to_numpy(events[value_part(name)], np.nan))
        offered, gone = self._sift(value_part(name), numbers != NULL, values != NULL)
        values[gone] = NULL
        first = first_offers(rows, offered & (values[rows] == NULL))
        values[rows[first]], self._changed[first] = numbers[first], True
        self._conflicts |= offered & (numbers != values[rows])
        if (part := actual_part(name)) in events.schema.names:
            # Numbered in order, the numbers take part as labels do.
            both = np.append(from_bits(actuals), to_numpy(events[part], np.nan))
            distinct, codes = np.unique(both, return_inverse=True)
            held, codes = np.split(np.where(np.isnan(both), MISSING, codes), [len(actuals)])
            self._latest(part, times, codes, actual_times, held, np.arange(len(distinct)))
            actuals[:] = np.where(held == MISSING, NULL, as_bits(distinct[held]))

    def _take_decisions(self, events: pa.RecordBatch) -> None:
        held, rows = self._rows, self._index_of_event
        # A correction that gives no time leaves the decision where it is.
        stays = ~to_numpy(events["timed"]) & (held["bucket"][rows] != NULL)
        offered = {
            "decision": to_numpy(events["decision"], MISSING),
            "score": as_bits(to_numpy(events["score"], np.nan)),
            "bucket": np.where(stays, held["bucket"][rows], buckets_of(events, self._bucket)),
        }
        # A value stands in for its decision only until that arrives.
        for part, is_real in (("decision", True), ("stand-in", False)):
            codes = offered["decision"], held["decision"]
            offers, gone = self._sift(part, *(c >= 0 if is_real else c == UNDECIDED for c in codes))
            if not offers.any():
                continue
            held["decision"][gone], held["score_bin"][gone] = MISSING, NO_SCORE
            free = np.isin(held["decision"][rows], (MISSING, UNDECIDED) if is_real else MISSING)
            first = first_offers(rows, offers & free)
            for name, values in offered.items():
                held[name][rows[first]] = values[first]
            versions = self._admit(MODEL_VERSION, events[MODEL_VERSION], first)
            self._values[MODEL_VERSION][rows[first]] = versions
            held["waiting_since"][rows[first]] = NULL
            self._changed[first], offers[first] = True, False
            if is_real and offers.any():
                self._conflicts |= offers & self._differ(events, rows, offered)

    def _differ(self, events: pa.RecordBatch, rows: Ints, offered: Mapping[str, Ints]) -> Bools:
        """Which events differ from the decision that their row holds."""
        held = {name: self._rows[name][rows] for name in (*offered, "score_bin")}
        held_bins, new_bins = (score_bins(from_bits(each["score"])) for each in (held, offered))
        held_bins = np.where(held["score"] == NULL, held["score_bin"], held_bins)
        bins = zip(held_bins.tolist(), new_bins.tolist(), strict=True)
        versions, codes = to_codes(events[MODEL_VERSION])
        held_versions = np.array([*map(fold, self._groups), ""], object)
        found: Bools = (
            (held["decision"] != offered["decision"])
            | [a != b and (NO_SCORE in (a, b) or not same_bin(a, b)) for a, b in bins]
            | (held["bucket"] != offered["bucket"]) & to_numpy(events["timed"])
            | (
                held_versions[self._values[MODEL_VERSION][rows]]
                != np.array([fold(version or "") for version in versions], object)[codes]
            )
        )
        return found

    def _code(self, group: str | None) -> int:
        return MISSING if group is None else self._groups.setdefault(group, len(self._groups))

    def _admit(self, name: str, column: pa.Array, events: Ints | slice = slice(None)) -> Ints:
        """The events' groups. They are admitted as they arrive, so late ones overflow."""
        groups, codes = to_codes(column)
        admitted, codes = np.full(len(groups), MISSING), codes[events]
        for code in codes[first_rows(codes, len(groups))].tolist():
            admitted[code] = self._code(groups[code] and self._cells.admit(name, groups[code]))
        return admitted[codes]

    def subjects(self) -> set[str]:
        return set(self._rows["subject"].tolist()) - {None}

    def fill(self, known: Mapping[str, Cell], afresh: Collection[str] = ()) -> None:
        """A subject's attributes fill what its decisions lack, and replace nothing else.

        What the earlier records of some subjects filled in may be filled `afresh`.
        """
        if afresh:
            self._unfill(np.flatnonzero([each in afresh for each in self._rows["subject"]]))
        for row in np.flatnonzero(self._rows["decision"] != MISSING).tolist() if known else ():
            for name, value in known.get(self._rows["subject"][row], ()):
                if name == SUBJECT_PROBABILITIES:
                    if self._rows[PROBABILITIES][row] is None:
                        self._rows[PROBABILITIES][row] = value
                elif self._values[name][row] == MISSING:
                    self._values[name][row] = self._code(self._cells.admit(name, value))
                    self._times[name][row] = _FILLED

    def settle(self) -> Change:
        """Put each row's attributes together again."""
        held, names = self._rows, sorted(self._times)
        times = np.array([np.full_like(held["cell"], NULL), *(self._times[n] for n in names)])
        held["attributes_time"] = latest = times.max(axis=0)
        is_older = (times[1:] != NULL) & (times[1:] < latest)
        held["older_attributes"][:] = None
        for row in np.flatnonzero(is_older.any(axis=0)).tolist():
            older = {n: self._times[n].item(row) for i, n in enumerate(names) if is_older[i, row]}
            held["older_attributes"][row] = msgspec.json.encode(older).decode()

        rows = np.flatnonzero((latest != NULL) | (held["decision"] != MISSING))
        values, groups = sorted(self._values.items()), list(self._groups)
        examples, cell_of = combinations([codes[rows] for _, codes in values], len(rows))
        cells = [
            tuple((name, groups[codes[row]]) for name, codes in values if codes[row] != MISSING)
            for row in rows[examples].tolist()
        ]
        held["cell"][rows] = np.array([*map(self._cells.id_of, cells)], np.int64)[cell_of]
        return Change(self._before, held)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {id_: row for row, id_ in enumerate(self._rows["id"].tolist())}

    def keys(self) -> dict[str, int]:
        return dict(zip(self._rows["id"].tolist(), self._rows["id_key"].tolist(), strict=True))

    def bucket_at(self, time: float) -> int:
        return int(time // self._bucket) * self._bucket

    def bucket_of(self, id_: str, otherwise: int) -> int:
        bucket: int = self._rows["bucket"].item(self._index[id_])
        return otherwise if bucket == NULL else bucket

    def holds(self, id_: str, part: str) -> bool:
        """Whether the id's row has a part, named as in `Loss`."""
        if name := attribute_of(part):
            return bool(self._values[name][self._index[id_]] != MISSING)
        row, (kind, _, name) = self._index[id_], part.partition(".")
        if name:
            value, actual, _ = self._value(name)
            return bool((value if kind == "values" else actual)[row] != NULL)
        columns = ("score", "score_bin") if part == "score" else (part,)
        return any(self._rows[column][row] != EMPTY[column] for column in columns)
