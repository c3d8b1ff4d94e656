"""The counting rules: how the parts of a decision meet in its row. No SQL here.

There are two rules. The first decision stands, and so do the first subject and each value's first
number. The latest label wins, and so do each actual's and each attribute's latest: see `latest.py`.
Repairs and revisions come before both: see `superseding.py`.

A decision under an id that has one in another bucket is another decision, so nothing of its event
is taken.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints, combinations, first_rows
from fairgauge.base.arrow import from_texts, is_valid, to_codes, to_numpy
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, Cell, fold
from fairgauge.config.model import value_number
from fairgauge.counts.decisions import MISSING, UNDECIDED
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
from fairgauge.store.decisions.latest import Writes, take_latest
from fairgauge.store.decisions.superseding import Superseding

# The time of an attribute that came from a subject record: any event's own is later.
_FILLED = -(2**62)
NOT_NOW = -1
# By attribute: its time and when it was sent, or its time alone.
_OLDER = msgspec.json.Decoder(dict[str, int | tuple[int, int]])


class CellIndex(Protocol):
    def admit(self, attribute: str, value: str) -> str: ...
    def id_of(self, pairs: Cell) -> int: ...
    def pairs_of(self, cell: int) -> Cell: ...


def first_offers(rows: Ints, offered: Bools) -> Ints:
    """The index of each row's first offer, in the order of arrival."""
    offers = np.flatnonzero(offered)
    return offers[first_rows(rows[offers], rows.max(initial=0) + 1)]


def buckets_of(events: pa.RecordBatch, length: int) -> Ints:
    """The bucket of each event's decision, or NULL."""
    buckets = to_numpy(events["time"]) // (length * 10**6) * length
    return np.where(is_valid(events["decision"]), buckets, NULL)


def _has_any(events: pa.RecordBatch, columns: list[str]) -> Bools:
    found = np.zeros(len(events), bool)
    for column in columns:
        found |= is_valid(events[column])
    return found


class Assembly:
    """Works out how one model's events change the rows that they name.

    A stored part that does not say when it was sent is taken to have been sent `undated_until`.
    """

    def __init__(
        self, stored: Decisions, cells: CellIndex, bucket: int, undated_until: int = NULL
    ) -> None:
        self._undated_until = undated_until
        self._before, self._rows = stored, {name: own.copy() for name, own in stored.items()}
        self._cells, self._bucket, size = cells, bucket, len(stored["id"])
        self.superseded: Bools = np.zeros(size, bool)
        """By row: whether some stored part gave way to a revision or a repair."""
        self.corrected: Bools = np.zeros(size, bool)
        """By row: whether some stored part gave way to one of the same time that was sent later."""
        self.renewed: defaultdict[str, Bools] = defaultdict(lambda: np.zeros(size, bool))
        """By part and row: whether a revision, a repair or a later value has settled it."""
        self.contradicts: dict[str, Bools] = {}
        """By part and event: whether it is left out, with as much right as what its row holds."""
        self.reused: Bools = np.zeros(0, bool)
        """By event: whether its id belongs to a decision in another bucket."""
        self.decided_by: Ints = np.full(size, NOT_NOW)
        """By row: the event that gave it its decision."""
        self.joined: Ints = np.zeros((0, 3), np.int64)
        """Of attributes that came ahead and met: the time in microseconds, `Undecided` and row."""
        self._superseding: Superseding | None = None
        # While rows change, a cell is taken apart into a value and a time for each attribute.
        # A value is its index in `_groups`.
        self._groups: dict[str, int] = {}
        self._values: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, MISSING))
        self._times: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, NULL))
        self._sent: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, NULL))
        ids, cell_of = np.unique(stored["cell"], return_inverse=True)
        pairs = [{} if cell == NULL else dict(cells.pairs_of(cell)) for cell in ids.tolist()]
        for name in set[str]().union(*pairs):
            values = self._values[name] = np.take([self._code(p.get(name)) for p in pairs], cell_of)
            if name != MODEL_VERSION:
                self._times[name] = np.where(values == MISSING, NULL, stored["attributes_time"])
                self._sent[name] = np.where(values == MISSING, NULL, stored["attributes_sent"])
        for row in np.flatnonzero(stored["older_attributes"]).tolist():
            for name, when in _OLDER.decode(stored["older_attributes"][row]).items():
                time, sent = (when, NULL) if isinstance(when, int) else when
                self._times[name][row], self._sent[name][row] = time, sent

    def apply(
        self, events: pa.RecordBatch, rows: Ints, now: float, repair: Repair | None = None
    ) -> tuple[Bools, Bools]:
        """Returns which events changed something, and which contradict an earlier one."""
        held, names = self._rows, events.schema.names
        held["waiting_since"][rows[held["number"][rows] == NULL]] = int(now)
        self._index_of_event, self._superseding = rows, None
        self._changed, self._conflicts, self.reused = np.zeros((3, len(rows)), bool)
        if repair or events["revision"].null_count < len(events) or held["revisions"].any():
            self._superseding = Superseding(held["revisions"], rows, events, repair, now)
        if repair and repair.kind == "replay":
            self._undated_until = NULL  # Such parts may well be from the records that it reads.
        described = _has_any(events, [n for n in names if attribute_of(n) and n != MODEL_VERSION])
        self._take_decisions(events, described)
        self._take_undecided(events, described)
        times, label_times = to_numpy(events["time"]), to_numpy(events["label_time"])
        sent = to_numpy(events["sent"], NULL)
        labels = Writes(to_numpy(events["label"], MISSING), label_times, sent)
        self._latest("label", labels, Writes(held["label"], held["label_time"], held["label_sent"]))
        if PROBABILITIES in names:
            self._take_probabilities(events[PROBABILITIES], times, sent)
        for column in names:
            name = attribute_of(column)
            if name and name != MODEL_VERSION and events[column].null_count < len(events):
                values = np.full(len(rows), MISSING)
                values[~self.reused] = self._admit(name, events[column], ~self.reused)
                stored = Writes(self._values[name], self._times[name], self._sent[name])
                self._latest(column, Writes(values, times, sent), stored)
        if (named := is_valid(events["subject"])).any():
            self._take_subjects(events["subject"], named)
        for name in filter(None, map(value_of, names)):
            self._take_value(name, events, label_times, sent)
        if self._superseding:
            self._superseding.save()
        return self._changed, self._conflicts

    def _sift(self, part: str, offered: Bools, had: Bools) -> tuple[Bools, Ints]:
        """The offers that count, and the rows that `had` the part and must now be emptied of it."""
        offered = offered & ~self.reused
        if self._superseding is None:
            return offered, np.zeros(0, np.int64)
        offered, gone = self._superseding.sift(part, offered)
        return offered, self._give_way(part, gone[had[gone]])

    def _give_way(self, part: str, rows: Ints) -> Ints:
        self.superseded[rows] = True
        self.renewed["decision" if part == "stand-in" else part][rows] = True
        return rows

    def _contradict(self, part: str, events: Bools) -> None:
        """Note events that are left out, with as much right as what their rows hold."""
        if events.any():
            self._conflicts |= events
            self.contradicts[part] = events | self.contradicts.get(part, False)

    def _barred(self, part: str, given: Bools) -> Bools:
        """The events that offer a part which an earlier `--replace` has written."""
        if self._superseding is None:
            return np.zeros(len(given), bool)
        return given & self._superseding.repaired_before(part)

    def _latest(self, part: str, offers: Writes, held: Writes) -> None:
        """Let the events write a part that may change with time."""
        rows, given = self._index_of_event, (offers.values != MISSING) & ~self.reused
        if not given.any():
            return
        offered, had, old_values = given, held.values != MISSING, held.values.copy()
        is_undated = had & (held.sent == NULL)
        held.sent[is_undated] = self._undated_until
        if self._superseding:
            offered, gone = self._superseding.sift_latest(part, given, offers, held)
            held.values[self._give_way(part, gone[had[gone]])] = MISSING
        old_times, before = held.times.copy(), held.take(rows)
        sifted = offers._replace(values=np.where(offered, offers.values, MISSING))
        self.renewed[part][rows[offered & sifted.is_later_than(before)]] = True
        self._changed |= take_latest(rows, sifted, held)
        self._conflicts |= sifted.ties_with(before)
        # An offer that won its tie is in the counts, so only those that did not are lost.
        self._contradict(part, sifted.ties_with(held.take(rows)))
        held.sent[is_undated & (held.sent == self._undated_until)] = NULL
        rewritten = had & (held.values != old_values)
        self.corrected |= rewritten & (held.times == old_times)
        if self._superseding:
            self._superseding.note_overruled(part, np.flatnonzero(rewritten))
            barred = self._barred(part, given & ~offered) & (offers.values != held.values[rows])
            self._conflicts |= barred
            self._contradict(part, barred & ~self._superseding.was_foreseen(part, offers.sent))

    def _take_probabilities(self, offered: pa.Array, times: Ints, sent: Ints) -> None:
        """Numbered, they take part as an attribute does, at their likeliest's time."""
        held = self._rows[PROBABILITIES]
        both = pa.concat_arrays([from_texts(held.tolist()), offered]).dictionary_encode()
        texts, codes = to_codes(both)
        held_codes, codes = np.split(np.where(is_valid(both.indices), codes, MISSING), [len(held)])
        stored = Writes(held_codes, self._times[LIKELIEST].copy(), self._sent[LIKELIEST].copy())
        self._latest(PROBABILITIES, Writes(codes, times, sent), stored)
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

    def _take_value(self, name: str, events: pa.RecordBatch, times: Ints, sent: Ints) -> None:
        rows, (values, actuals, *actuals_when) = self._index_of_event, self._value(name)
        numbers = as_bits(to_numpy(events[value_part(name)], np.nan))
        offered, gone = self._sift(value_part(name), numbers != NULL, values != NULL)
        values[gone] = NULL
        first = first_offers(rows, offered & (values[rows] == NULL))
        values[rows[first]], self._changed[first] = numbers[first], True
        differs = (numbers != NULL) & (numbers != values[rows])
        self._contradict(value_part(name), offered & differs)
        self._conflicts |= self._barred(value_part(name), differs)
        if (part := actual_part(name)) in events.schema.names:
            # Numbered, the numbers take part as labels do.
            both = np.append(from_bits(actuals), to_numpy(events[part], np.nan))
            distinct, codes = np.unique(both, return_inverse=True)
            held, codes = np.split(np.where(np.isnan(both), MISSING, codes), [len(actuals)])
            self._latest(part, Writes(codes, times, sent), Writes(held, *actuals_when))
            actuals[:] = np.where(held == MISSING, NULL, as_bits(distinct[held]))

    def _take_decisions(self, events: pa.RecordBatch, described: Bools) -> None:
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
            self.decided_by[rows[first]] = first
            if not offers.any():
                continue
            elsewhere = offers & (held["bucket"][rows] != offered["bucket"])
            if is_real:
                differs, contradicts = self._differ(events, rows, offered)
                # A label may come with a time of its own, and repeat its decision.
                echoes = is_valid(events["label"]) & ~described & ~contradicts
                self.reused |= elsewhere & ~echoes
                self._conflicts |= offers & (differs | elsewhere)
                self._contradict("decision", offers & contradicts & ~elsewhere)
            else:
                self.reused |= elsewhere & described & self._repeat_every_value(events)
                self._conflicts |= self.reused
        if (barred := self._barred("decision", offered["decision"] >= 0)).any():
            self._conflicts |= barred & self._differ(events, rows, offered)[0]

    def _repeat_every_value(self, events: pa.RecordBatch) -> Bools:
        """Which events offer all the values that stand in for their row's decision.

        Any other event brings one more value, which may have a time of its own.
        """
        rows, opener = self._index_of_event, self.decided_by[self._index_of_event]
        has_some, lacks_some = np.zeros((2, len(rows)), bool)
        for name in filter(None, map(value_of, events.schema.names)):
            offers = is_valid(events[value_part(name)])
            holds = (self._value(name)[0][rows] != NULL) | (opener != NOT_NOW) & offers[opener]
            has_some |= holds
            lacks_some |= holds & ~offers
        found: Bools = (self._rows["decision"][rows] == UNDECIDED) & has_some & ~lacks_some
        return found

    def _take_undecided(self, events: pa.RecordBatch, described: Bools) -> None:
        """Mark the rows that have attributes and no decision, and note those that now have one."""
        held, rows = self._rows, self._index_of_event
        kinds, times = to_numpy(events["undecided"]), to_numpy(events["time"])
        if not kinds.any() and (held["undecided"] == NULL).all():
            return
        is_decided, had_none = held["decision"] != MISSING, self._before["decision"] == MISSING
        is_earlier = np.arange(len(rows)) < self.decided_by[rows]
        ahead = (kinds > 0) & had_none[rows] & (is_earlier | ~is_decided[rows])
        since = held["attributes_time"].copy()
        np.maximum.at(held["undecided"], rows[ahead], kinds[ahead].astype(np.int64))
        np.maximum.at(since, rows[ahead], times[ahead])
        met = np.flatnonzero(is_decided & (held["undecided"] != NULL))
        decider = self.decided_by[met]
        # A row that is sent again whole, once the feed is mended, shows no habit.
        is_later = to_numpy(events["timed"])[decider] & (times[decider] > since[met])
        joined = met[is_later | ~described[decider]]
        self.joined = np.column_stack([since[joined], held["undecided"][joined], joined])
        held["undecided"][met] = NULL

    def _differ(
        self, events: pa.RecordBatch, rows: Ints, offered: Mapping[str, Ints]
    ) -> tuple[Bools, Bools]:
        """Which events differ from the decision that their row holds, and which contradict it.

        One that only leaves out the score or the version differs. So does the same score under
        another threshold.
        """
        held = {name: self._rows[name][rows] for name in (*offered, "score_bin")}
        held_bins, new_bins = (score_bins(from_bits(each["score"])) for each in (held, offered))
        held_bins = np.where(held["score"] == NULL, held["score_bin"], held_bins)
        bins = zip(held_bins.tolist(), new_bins.tolist(), strict=True)
        other_score = np.array(
            [a != b and (NO_SCORE in (a, b) or not same_bin(a, b)) for a, b in bins]
        )
        versions, codes = to_codes(events[MODEL_VERSION])
        new_versions = np.array([fold(version or "") for version in versions], object)[codes]
        groups = np.array([*map(fold, self._groups), ""], object)
        held_versions = groups[self._values[MODEL_VERSION][rows]]
        other_version = held_versions != new_versions
        other_decision = held["decision"] != offered["decision"]
        same_score = (held["score"] != NULL) & (held["score"] == offered["score"])
        contradicts = (
            other_decision & ~same_score
            | other_score & (held_bins != NO_SCORE) & (new_bins != NO_SCORE)
            | other_version & ~np.isin(held_versions, ["", OVERFLOW]) & (new_versions != "")
        )
        return other_decision | other_score | other_version, contradicts

    def _code(self, group: str | None) -> int:
        return MISSING if group is None else self._groups.setdefault(group, len(self._groups))

    def _admit(self, name: str, column: pa.Array, events: Ints | Bools) -> Ints:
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
        sent = np.array([np.full_like(held["cell"], NULL), *(self._sent[n] for n in names)])
        held["attributes_time"] = latest = times.max(axis=0)
        held["attributes_sent"] = last_sent = np.where(times == latest, sent, NULL).max(axis=0)
        is_older = (times[1:] != NULL) & ((times[1:] < latest) | (sent[1:] < last_sent))
        held["older_attributes"][:] = None
        for row in np.flatnonzero(is_older.any(axis=0)).tolist():
            older = {n: self._when(n, row) for i, n in enumerate(names) if is_older[i, row]}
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

    def _when(self, name: str, row: int) -> int | tuple[int, int]:
        time, sent = self._times[name].item(row), self._sent[name].item(row)
        return time if sent == NULL else (time, sent)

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

    def cell_of(self, id_: str) -> Cell:
        cell = self._rows["cell"].item(self._index[id_])
        return () if cell == NULL else self._cells.pairs_of(cell)

    def is_renewed(self, id_: str, part: str) -> bool:
        return part in self.renewed and bool(self.renewed[part][self._index[id_]])

    def forget_undecided(self, ids: Collection[str]) -> None:
        """These ids' decisions are already on record as lost."""
        self._rows["undecided"][[self._index[id_] for id_ in ids]] = NULL

    def holds(self, id_: str, part: str) -> bool:
        """Whether the id's row has a part, named as in `Loss`."""
        if name := attribute_of(part):
            return bool(self._values[name][self._index[id_]] != MISSING)
        row, (kind, _, name) = self._index[id_], part.partition(".")
        if name:
            value, actual, *_ = self._value(name)
            return bool((value if kind == "values" else actual)[row] != NULL)
        columns = ("score", "score_bin") if part == "score" else (part,)
        return any(self._rows[column][row] != EMPTY[column] for column in columns)
