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

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints, first_rows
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
from fairgauge.store.decisions.row_attributes import CellIndex, RowAttributes
from fairgauge.store.decisions.superseding import Superseding

NOT_NOW = -1
"""In `Assembly.decided_by`: no event of this batch gave the row its decision."""


def first_offers(rows: Ints, offered: Bools) -> Ints:
    """The index of each row's first offer, in the order of arrival."""
    offers = np.flatnonzero(offered)
    return offers[first_rows(rows[offers], rows.max(initial=0) + 1)]


def buckets_of(events: pa.RecordBatch, bucket_seconds: int) -> Ints:
    """The bucket of each event's decision, or NULL."""
    buckets = to_numpy(events["time"]) // (bucket_seconds * 10**6) * bucket_seconds
    return np.where(is_valid(events["decision"]), buckets, NULL)


def value_names(events: pa.RecordBatch) -> list[str]:
    """The values that the events have columns for."""
    return [name for column in events.schema.names if (name := value_of(column))]


def _has_any(events: pa.RecordBatch, columns: list[str]) -> Bools:
    has_one = np.zeros(len(events), bool)
    for column in columns:
        has_one |= is_valid(events[column])
    return has_one


class Assembly:
    """Works out how one model's events change the rows that they name.

    Call `apply` with the events, `fill` with their subjects' records, and `settle` for the
    `Change`. The methods after `settle` answer questions about the result, for the losses.

    A stored part that does not say when it was sent is taken to have been sent `undated_until`.
    """

    def __init__(
        self, stored: Decisions, cells: CellIndex, bucket_seconds: int, undated_until: int = NULL
    ) -> None:
        self._undated_until = undated_until
        self._before = stored
        self._rows = {name: column.copy() for name, column in stored.items()}
        self._cells, self._bucket_seconds, size = cells, bucket_seconds, len(stored["id"])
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
        """The attributes that came ahead and have now met their decision: rows of their time in
        microseconds, their `Undecided` and their row.
        """
        self._superseding: Superseding | None = None
        self._attributes = RowAttributes(stored, cells)

    def apply(
        self, events: pa.RecordBatch, rows: Ints, now: float, repair: Repair | None = None
    ) -> tuple[Bools, Bools]:
        """Offer the events' parts to their rows. `rows` has the index of each event's row.

        Returns which events changed something, and which contradict an earlier one.
        """
        held, names = self._rows, events.schema.names
        held["waiting_since"][rows[held["number"][rows] == NULL]] = int(now)
        self._row_of_event, self._superseding = rows, None
        self._changed, self._conflicts, self.reused = np.zeros((3, len(rows)), bool)
        if repair or events["revision"].null_count < len(events) or held["revisions"].any():
            self._superseding = Superseding(held["revisions"], rows, events, repair, now)
        if repair and repair.kind == "replay":
            self._undated_until = NULL  # Such parts may well be from the records that it reads.
        attribute_columns = [name for name in names if attribute_of(name) and name != MODEL_VERSION]
        has_attributes = _has_any(events, attribute_columns)
        self._take_decisions(events, has_attributes)
        self._take_undecided(events, has_attributes)
        times, label_times = to_numpy(events["time"]), to_numpy(events["label_time"])
        sent = to_numpy(events["sent"], NULL)
        labels = Writes(to_numpy(events["label"], MISSING), label_times, sent)
        held_labels = Writes(held["label"], held["label_time"], held["label_sent"])
        self._take_latest("label", labels, held_labels)
        if PROBABILITIES in names:
            self._take_probabilities(events[PROBABILITIES], times, sent)
        for column in names:
            name = attribute_of(column)
            if name and name != MODEL_VERSION and events[column].null_count < len(events):
                values = np.full(len(rows), MISSING)
                values[~self.reused] = self._attributes.admit(name, events[column], ~self.reused)
                self._take_latest(column, Writes(values, times, sent), self._attributes.held(name))
        if (named := is_valid(events["subject"])).any():
            self._take_subjects(events["subject"], named)
        for name in value_names(events):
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
        """Note that a part of these rows has given way to a revision or a repair. Returns them."""
        self.superseded[rows] = True
        self.renewed["decision" if part == "stand-in" else part][rows] = True
        return rows

    def _note_contradiction(self, part: str, events: Bools) -> None:
        """Note events that are left out, with as much right as what their rows hold."""
        if events.any():
            self._conflicts |= events
            self.contradicts[part] = events | self.contradicts.get(part, False)

    def _barred(self, part: str, offered: Bools) -> Bools:
        """The events that offer a part which an earlier `--replace` has written."""
        if self._superseding is None:
            return np.zeros(len(offered), bool)
        return offered & self._superseding.repaired_before(part)

    def _take_latest(self, part: str, offers: Writes, held: Writes) -> None:
        """Let the events write a part that may change with time."""
        rows, has_part = self._row_of_event, (offers.values != MISSING) & ~self.reused
        if not has_part.any():
            return
        offered, had, old_values = has_part, held.values != MISSING, held.values.copy()
        # While they are compared, parts that do not say when they were sent get a time.
        is_undated = had & (held.sent == NULL)
        held.sent[is_undated] = self._undated_until
        if self._superseding:
            offered, gone = self._superseding.sift_latest(part, has_part, offers, held)
            held.values[self._give_way(part, gone[had[gone]])] = MISSING
        old_times, before = held.times.copy(), held.take(rows)
        sifted = offers._replace(values=np.where(offered, offers.values, MISSING))
        self.renewed[part][rows[offered & sifted.is_later_than(before)]] = True
        self._changed |= take_latest(rows, sifted, held)
        self._conflicts |= sifted.ties_with(before)
        # An offer that won its tie is in the counts, so only those that did not are lost.
        self._note_contradiction(part, sifted.ties_with(held.take(rows)))
        held.sent[is_undated & (held.sent == self._undated_until)] = NULL
        rewritten = had & (held.values != old_values)
        self.corrected |= rewritten & (held.times == old_times)
        if self._superseding:
            self._superseding.note_overruled(part, np.flatnonzero(rewritten))
            barred = self._barred(part, has_part & ~offered) & (offers.values != held.values[rows])
            self._conflicts |= barred
            was_foreseen = self._superseding.was_foreseen(part, offers.sent)
            self._note_contradiction(part, barred & ~was_foreseen)

    def _take_probabilities(self, offered: pa.Array, times: Ints, sent: Ints) -> None:
        """Take the probabilities as one attribute's coded values, at their likeliest's time."""
        held = self._rows[PROBABILITIES]
        both = pa.concat_arrays([from_texts(held.tolist()), offered]).dictionary_encode()
        texts, codes = to_codes(both)
        held_codes, codes = np.split(np.where(is_valid(both.indices), codes, MISSING), [len(held)])
        attributes = self._attributes
        stored = Writes(
            held_codes, attributes.times[LIKELIEST].copy(), attributes.sent[LIKELIEST].copy()
        )
        self._take_latest(PROBABILITIES, Writes(codes, times, sent), stored)
        held[:] = np.array(texts, object)[held_codes]

    def _take_subjects(self, offered: pa.Array, has_subject: Bools) -> None:
        """Give each row its first subject. A new subject undoes what the old one filled."""
        held, rows = self._rows["subject"], self._row_of_event
        offers, gone = self._sift("subject", has_subject, held.astype(bool))
        old_subjects = held[gone]
        held[gone] = None
        first = first_offers(rows, offers & ~held[rows].astype(bool))
        held[rows[first]] = np.array(offered.to_pylist(), object)[first]
        self._changed[first] = True
        self._unfill(gone[held[gone] != old_subjects])

    def _unfill(self, rows: Ints) -> None:
        """Take out what subject records have filled in."""
        for name, filled in self._attributes.unfill(rows).items():
            self.superseded[filled] = True
            if name == LIKELIEST:
                self._rows[PROBABILITIES][filled] = None

    def _value_columns(self, name: str) -> list[Ints]:
        """The rows' columns for one value, which are added if the rows lack them."""
        with_value(self._before, value_number(name))
        return with_value(self._rows, value_number(name))

    def _take_value(self, name: str, events: pa.RecordBatch, times: Ints, sent: Ints) -> None:
        """Take one value, whose first number stands, and its actual, whose latest wins."""
        rows, (values, actuals, *actuals_when) = self._row_of_event, self._value_columns(name)
        numbers = as_bits(to_numpy(events[value_part(name)], np.nan))
        offered, gone = self._sift(value_part(name), numbers != NULL, values != NULL)
        values[gone] = NULL
        first = first_offers(rows, offered & (values[rows] == NULL))
        values[rows[first]], self._changed[first] = numbers[first], True
        differs = (numbers != NULL) & (numbers != values[rows])
        self._note_contradiction(value_part(name), offered & differs)
        self._conflicts |= self._barred(value_part(name), differs)
        if (part := actual_part(name)) in events.schema.names:
            # Each distinct number gets a code, so that actuals can be compared as labels are.
            both = np.append(from_bits(actuals), to_numpy(events[part], np.nan))
            distinct, codes = np.unique(both, return_inverse=True)
            held, codes = np.split(np.where(np.isnan(both), MISSING, codes), [len(actuals)])
            self._take_latest(part, Writes(codes, times, sent), Writes(held, *actuals_when))
            actuals[:] = np.where(held == MISSING, NULL, as_bits(distinct[held]))

    def _take_decisions(self, events: pa.RecordBatch, has_attributes: Bools) -> None:
        """Give each row its first decision, and note the later events that disagree with it."""
        held, rows = self._rows, self._row_of_event
        # A correction that gives no time leaves the decision where it is.
        stays = ~to_numpy(events["timed"]) & (held["bucket"][rows] != NULL)
        buckets = np.where(stays, held["bucket"][rows], buckets_of(events, self._bucket_seconds))
        offered = {
            "decision": to_numpy(events["decision"], MISSING),
            "score": as_bits(to_numpy(events["score"], np.nan)),
            "bucket": buckets,
        }
        decides = offered["decision"] >= 0
        offers, gone = self._sift("decision", decides, held["decision"] >= 0)
        later = self._take_first(events, offered, offers, gone, over=(MISSING, UNDECIDED))
        if later.any():
            elsewhere = later & (held["bucket"][rows] != buckets)
            differs, contradicts = self._differ(events, rows, offered)
            # A label may come with a time of its own, and repeat its decision.
            echoes = is_valid(events["label"]) & ~has_attributes & ~contradicts
            self.reused |= elsewhere & ~echoes
            self._conflicts |= later & (differs | elsewhere)
            self._note_contradiction("decision", later & contradicts & ~elsewhere)

        # A value stands in for its decision only until that arrives.
        stands_in = offered["decision"] == UNDECIDED
        offers, gone = self._sift("stand-in", stands_in, held["decision"] == UNDECIDED)
        later = self._take_first(events, offered, offers, gone, over=(MISSING,))
        if later.any():
            elsewhere = later & (held["bucket"][rows] != buckets)
            self.reused |= elsewhere & has_attributes & self._repeat_every_value(events)
            self._conflicts |= self.reused

        if (barred := self._barred("decision", decides)).any():
            differs, _ = self._differ(events, rows, offered)
            self._conflicts |= barred & differs

    def _take_first(
        self,
        events: pa.RecordBatch,
        offered: Mapping[str, Ints],
        offers: Bools,
        gone: Ints,
        over: tuple[int, ...],
    ) -> Bools:
        """Write each row's first offer of a decision, with its score, bucket and model version.

        A row takes one if its decision is among `over`, or if it is `gone`: it has given way.
        Returns the offers that came too late.
        """
        if not offers.any():
            return offers
        held, rows = self._rows, self._row_of_event
        held["decision"][gone], held["score_bin"][gone] = MISSING, NO_SCORE
        first = first_offers(rows, offers & np.isin(held["decision"][rows], over))
        for name, values in offered.items():
            held[name][rows[first]] = values[first]
        versions = self._attributes.admit(MODEL_VERSION, events[MODEL_VERSION], first)
        self._attributes.codes[MODEL_VERSION][rows[first]] = versions
        held["waiting_since"][rows[first]] = NULL
        self._changed[first] = True
        self.decided_by[rows[first]] = first
        later = offers.copy()
        later[first] = False
        return later

    def _repeat_every_value(self, events: pa.RecordBatch) -> Bools:
        """Which events offer all the values that stand in for their row's decision.

        Any other event brings one more value, which may have a time of its own.
        """
        rows, decider = self._row_of_event, self.decided_by[self._row_of_event]
        has_some, lacks_some = np.zeros((2, len(rows)), bool)
        for name in value_names(events):
            offers = is_valid(events[value_part(name)])
            is_stored = self._value_columns(name)[0][rows] != NULL
            holds = is_stored | ((decider != NOT_NOW) & offers[decider])
            has_some |= holds
            lacks_some |= holds & ~offers
        repeats: Bools = (self._rows["decision"][rows] == UNDECIDED) & has_some & ~lacks_some
        return repeats

    def _take_undecided(self, events: pa.RecordBatch, has_attributes: Bools) -> None:
        """Mark the rows that have attributes and no decision, and note those that now have one."""
        held, rows = self._rows, self._row_of_event
        kinds, times = to_numpy(events["undecided"]), to_numpy(events["time"])
        if not kinds.any() and (held["undecided"] == NULL).all():
            return
        is_decided, had_none = held["decision"] != MISSING, self._before["decision"] == MISSING
        # Attributes are ahead if their row's decision comes later in the batch, or not at all.
        is_earlier = np.arange(len(rows)) < self.decided_by[rows]
        ahead = (kinds > 0) & had_none[rows] & (is_earlier | ~is_decided[rows])
        attributes_time = held["attributes_time"].copy()
        np.maximum.at(held["undecided"], rows[ahead], kinds[ahead].astype(np.int64))
        np.maximum.at(attributes_time, rows[ahead], times[ahead])
        now_decided = np.flatnonzero(is_decided & (held["undecided"] != NULL))
        decider = self.decided_by[now_decided]
        # A row that is sent again whole, once the feed is mended, shows no habit.
        is_later = to_numpy(events["timed"])[decider] & (
            times[decider] > attributes_time[now_decided]
        )
        joined = now_decided[is_later | ~has_attributes[decider]]
        self.joined = np.column_stack([attributes_time[joined], held["undecided"][joined], joined])
        held["undecided"][now_decided] = NULL

    def _differ(
        self, events: pa.RecordBatch, rows: Ints, offered: Mapping[str, Ints]
    ) -> tuple[Bools, Bools]:
        """Which events differ from the decision that their row holds, and which contradict it.

        One that only leaves out the score or the version differs. So does the same score under
        another threshold.
        """
        held = {name: self._rows[name][rows] for name in (*offered, "score_bin")}
        held_bins, new_bins = (score_bins(from_bits(side["score"])) for side in (held, offered))
        held_bins = np.where(held["score"] == NULL, held["score_bin"], held_bins)
        bins = zip(held_bins.tolist(), new_bins.tolist(), strict=True)
        other_score = np.array(
            [old != new and (NO_SCORE in (old, new) or not same_bin(old, new)) for old, new in bins]
        )
        versions, codes = to_codes(events[MODEL_VERSION])
        new_versions = np.array([fold(version or "") for version in versions], object)[codes]
        groups = np.array([*map(fold, self._attributes.groups), ""], object)
        held_versions = groups[self._attributes.codes[MODEL_VERSION][rows]]
        other_version = held_versions != new_versions
        other_decision = held["decision"] != offered["decision"]
        same_score = (held["score"] != NULL) & (held["score"] == offered["score"])
        contradicts = (
            (other_decision & ~same_score)
            | (other_score & (held_bins != NO_SCORE) & (new_bins != NO_SCORE))
            | (other_version & ~np.isin(held_versions, ["", OVERFLOW]) & (new_versions != ""))
        )
        return other_decision | other_score | other_version, contradicts

    def subjects(self) -> set[str]:
        return set(self._rows["subject"].tolist()) - {None}

    def fill(self, by_subject: Mapping[str, Cell], afresh: Collection[str] = ()) -> None:
        """Fill what each decision lacks from its subject's attributes, and replace nothing else.

        For the subjects in `afresh`, what their earlier records filled in is taken out first.
        """
        subjects, probabilities = self._rows["subject"], self._rows[PROBABILITIES]
        if afresh:
            self._unfill(np.flatnonzero([subject in afresh for subject in subjects]))
        if not by_subject:
            return
        for row in np.flatnonzero(self._rows["decision"] != MISSING).tolist():
            for name, value in by_subject.get(subjects[row], ()):
                if name != SUBJECT_PROBABILITIES:
                    self._attributes.fill(row, name, value)
                elif probabilities[row] is None:
                    probabilities[row] = value

    def settle(self) -> Change:
        """Put each row's attributes together again, and return how the rows have changed."""
        self._attributes.write_to(self._rows)
        return Change(self._before, self._rows)

    @cached_property
    def _row_of_id(self) -> dict[str, int]:
        return {id_: row for row, id_ in enumerate(self._rows["id"].tolist())}

    def keys(self) -> dict[str, int]:
        """The `id_key` of each id."""
        return dict(zip(self._rows["id"].tolist(), self._rows["id_key"].tolist(), strict=True))

    def bucket_at(self, time: float) -> int:
        return int(time // self._bucket_seconds) * self._bucket_seconds

    def bucket_of(self, id_: str, otherwise: int) -> int:
        """The bucket of an id's decision, or `otherwise` if it has none."""
        bucket: int = self._rows["bucket"].item(self._row_of_id[id_])
        return otherwise if bucket == NULL else bucket

    def cell_of(self, id_: str) -> Cell:
        cell = self._rows["cell"].item(self._row_of_id[id_])
        return () if cell == NULL else self._cells.pairs_of_each([cell])[0]

    def is_renewed(self, id_: str, part: str) -> bool:
        """Whether a revision, a repair or a later value has settled a part of an id's row."""
        return part in self.renewed and bool(self.renewed[part][self._row_of_id[id_]])

    def forget_undecided(self, ids: Collection[str]) -> None:
        """Stop counting some ids' attributes as undecided: their decisions are already lost."""
        self._rows["undecided"][[self._row_of_id[id_] for id_ in ids]] = NULL

    def holds(self, id_: str, part: str) -> bool:
        """Whether the id's row has a part, named as in `Loss`."""
        if name := attribute_of(part):
            return bool(self._attributes.codes[name][self._row_of_id[id_]] != MISSING)
        row, (kind, _, name) = self._row_of_id[id_], part.partition(".")
        if name:
            value, actual, *_ = self._value_columns(name)
            return bool((value if kind == "values" else actual)[row] != NULL)
        columns = ("score", "score_bin") if part == "score" else (part,)
        return any(self._rows[column][row] != EMPTY[column] for column in columns)
