"""Reads one model's rows as events: their parts, and the id and time by which those are joined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.arrow import TEXT, from_codes, from_numpy, from_texts, to_numpy
from fairgauge.base.errors import quote
from fairgauge.base.groups import Cell, join_values
from fairgauge.base.limits import MAX_SECONDS_AHEAD, MAX_VALUE_LENGTH
from fairgauge.config.model import Model
from fairgauge.counts.events import (
    FILE_KEY,
    Events,
    actual_part,
    attribute_of,
    attribute_part,
    value_part,
)
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.counts.undecided import Undecided
from fairgauge.read.columns import NO_TIME, is_given, read_each, read_ids, read_times
from fairgauge.read.faults import Errors, Faults, MissingValueError, OverLimitError, in_rows
from fairgauge.read.parts import PartReader, Parts, cells_of
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.revisions import read_revisions
from fairgauge.read.values import is_nothing, too_far_ahead

_EMPTY_DECISION = "the decision or score is empty"


@dataclass(frozen=True)
class Origin:
    """The source of some rows, and what it says about them."""

    sources: list[str]
    now: float
    models: tuple[str, ...] = ()
    """The models that get the rows that name no model."""
    file_digest: str = ""
    """Empty unless the rows are a file's."""
    needs_time: bool = False
    """Reject a decision that has no time, instead of giving it the fallback."""
    subjects: bool = False
    """Every row is a subject record."""
    has_other_columns: bool = False
    """The rows are a table's, which has a column that nothing reads."""
    refused: bool = False
    """The rows came in a request that was refused, so they are read only to tell what is lost."""
    stated_time: float | None = None
    """From `--time`, for rows that have none of their own."""
    stand_in_id: Callable[[RawBatch, int], str] | None = None
    """What a lost row without an id is known by, where its line would not do."""

    def id_of_lost(self, arrivals: "Arrivals", row: int) -> str:
        """An id for a file's lost row that has none, so that loading it again loses no more."""
        if arrivals.numbers is not None:
            return f"{self.file_digest}:{arrivals.numbers[row]}"
        if self.stand_in_id:
            return self.stand_in_id(arrivals.raw, row)
        return f"{self.file_digest}:{arrivals.raw.line(row)}"


class Arrivals(NamedTuple):
    """Some rows, and what is known of each besides its values."""

    raw: RawBatch
    sources: Ints
    """Indexes in the origin's sources."""
    sent: Floats
    """In seconds: a file's first load, a record's stamp or a request's arrival."""
    numbers: Ints | None = None
    """For a file without ids: a row's id is the file's digest and this."""

    def take(self, rows: Ints) -> "Arrivals":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Arrivals(self.raw.take(rows), self.sources[rows], self.sent[rows], numbers)

    def sent_micros(self) -> Ints:
        return np.rint(self.sent * 1e6).astype(np.int64)

    def fallback_micros(self, origin: Origin) -> Ints:
        """The times of rows that have none of their own."""
        if origin.stated_time is None:
            return self.sent_micros()
        return np.full(len(self.sent), round(origin.stated_time * 1e6))


class LostPart(NamedTuple):
    """A part that a row has lost. It becomes a `Loss` once a time has been found for it."""

    row: int
    model: str | None
    part: str = "decision"
    id: str | None = None
    time: int = NO_TIME
    cell: Cell = ()
    whole_row: bool = True


class ModelReading(NamedTuple):
    """What a model's reader made of some rows."""

    events: Events
    """The rows that were not rejected."""
    lost: list[LostPart]
    ids: pa.Array
    """Every row's, even a rejected one's. So are the `subjects`."""
    subjects: pa.Array


class ModelReader:
    """Reads the rows that are for one model."""

    def __init__(self, name: str, model: Model) -> None:
        self._name, self.fields, self.parts = name, model.fields, PartReader(name, model)
        self._attributes = [attribute_part(name) for name in sorted(model.attributes)]
        if model.probable_attribute:
            self._attributes.append(PROBABILITIES)
        self._model = model
        self._outcomes = dict(
            zip(["label", *map(actual_part, model.actual_paths)], model.outcome_paths, strict=True)
        )
        """The parts that come late, with their paths."""
        fields = model.fields
        self.paths = [*fields.id, fields.model, fields.subject, fields.time, fields.label_time]
        self.paths += self.parts.paths
        if fields.revision:
            self.paths.append(fields.revision)

    def read(self, arrivals: Arrivals, origin: Origin, faults: Faults) -> ModelReading:
        """Read some rows. What is wrong with them goes to `faults`."""
        raw, fields = arrivals.raw, self.fields
        ids = self._ids(arrivals, origin, faults)
        stated_times, errors = past_times("time", raw, fields.time, origin)
        faults.reject("time", errors)
        timed = stated_times != NO_TIME
        times = np.where(timed, stated_times, arrivals.fallback_micros(origin))
        faults.reject("time", _ahead("time", times, origin))

        parts = self.parts.read(raw, faults)
        label_times, errors = past_times("label_time", raw, fields.label_time, origin)
        if errors:
            self._drop_outcomes(parts, errors, faults)

        decided = is_given(parts["decision"])
        self._check_undecided(arrivals, origin, parts, ~decided, timed, faults)
        kinds = self._undecided_kinds(raw, origin, parts, ~decided, timed)
        if origin.needs_time:
            reason = f"no time in {quote(fields.time)}; --time gives such rows one"
            faults.reject("time", in_rows(decided & ~timed, MissingValueError(reason)))
        subjects, errors = read_ids("subject", raw[fields.subject])
        faults.drop("subject", errors)

        columns = parts | {
            "id": ids,
            "subject": subjects,
            "source": from_codes(origin.sources, arrivals.sources),
            "position": from_numpy(raw.positions),
            "time": from_numpy(times),
            "sent": from_numpy(arrivals.sent_micros()),
            "file": read_ids(FILE_KEY, raw[FILE_KEY])[0],
            "timed": from_numpy(timed),
            "undecided": from_numpy(kinds, kinds > 0),
            "label_time": from_numpy(np.where(label_times == NO_TIME, times, label_times)),
        }
        columns["revision"] = pa.nulls(len(raw), TEXT)
        if fields.revision:
            columns["revision"], errors = read_revisions(raw[fields.revision])
            faults.reject("revision", errors)
        events = pa.RecordBatch.from_arrays([*columns.values()], [*columns])
        lost = self._located(self._lost_parts(raw, parts, faults), columns, stated_times, faults)
        kept = events.filter(from_numpy(faults.kept())) if faults.rejected else events
        return ModelReading(Events(self._name, kept), lost, ids, subjects)

    def holds_a_decision(self, raw: RawBatch) -> Bools:
        """Which rows have a decision, or have the key of one and no outcome."""
        deciding, outcomes = self._model.deciding_paths, self._model.outcome_paths
        return _fills_any(raw, deciding) | _has_any(raw, deciding) & ~_fills_any(raw, outcomes)

    def could_join(self, raw: RawBatch) -> Bools:
        """Which rows have this model's id, and the key of one of its parts."""
        has_id: Bools = np.all([_is_filled(raw, path) for path in self.fields.id], axis=0)
        return has_id & _has_any(raw, self.parts.paths)

    def _drop_outcomes(self, parts: Parts, errors: Errors, faults: Faults) -> None:
        """Take the label and the actuals out of the rows whose `label_time` cannot be used."""
        for part in self._outcomes:
            is_kept = is_given(parts[part]).copy()
            faults.drop(part, {row: error for row, error in errors.items() if is_kept[row]})
            is_kept[list(errors)] = False
            parts[part] = from_numpy(to_numpy(parts[part]), is_kept)

    def _ids(self, arrivals: Arrivals, origin: Origin, faults: Faults) -> pa.Array:
        if arrivals.numbers is not None:
            return from_texts([f"{origin.file_digest}:{n}" for n in arrivals.numbers.tolist()])
        columns = []
        for path in self.fields.id:
            ids, errors = read_ids("id", arrivals.raw[path])
            missing = in_rows(~is_given(ids), MissingValueError(f"no id in {quote(path)}"))
            faults.reject("id", missing | errors)
            columns.append(ids)
        if len(columns) == 1:
            return columns[0]
        rows = zip(*(ids.to_pylist() for ids in columns), strict=True)
        joined, longest = [join_values(filter(None, row)) for row in rows], 2 * MAX_VALUE_LENGTH
        error = OverLimitError(f"the id's parts are longer than {longest} characters")
        faults.reject("id", {row: error for row, id_ in enumerate(joined) if len(id_) > longest})
        return from_texts([id_ if 0 < len(id_) <= longest else None for id_ in joined])

    def _check_undecided(
        self,
        arrivals: Arrivals,
        origin: Origin,
        parts: Parts,
        undecided: Bools,
        timed: Bools,
        faults: Faults,
    ) -> None:
        """Reject the rows that have no decision, and nothing to join to one either."""
        if not undecided.any():
            return
        raw, model = arrivals.raw, self._model
        labelled = np.any([is_given(parts[part]) for part in self._outcomes], axis=0)
        described = np.any([is_given(parts[part]) for part in self._attributes], axis=0)
        if arrivals.numbers is not None:
            reason = "no decision or score, and no id by which one could join it"
            faults.reject("id", in_rows(undecided, MissingValueError(reason)))
        if origin.file_digest:
            # In a table this is a decision whose score was NaN, not attributes sent ahead of it.
            blank = undecided & described & _has_any(raw, model.deciding_paths)
            error = MissingValueError(_EMPTY_DECISION)
            faults.drop("decision", in_rows(blank & labelled, error))
            faults.reject("decision", in_rows(blank & ~labelled, error))
        elif model.rank:
            blank = undecided & described & raw.has(model.rank.field)
            faults.reject("decision", in_rows(blank, MissingValueError("the rank is empty")))
        empty = undecided & ~labelled & ~described
        for name in model.values:
            empty &= ~is_given(parts[value_part(name)])
        for row, dropped in faults.dropped.items():
            if empty[row]:
                (field, first), reason = dropped[0], "; ".join(str(f.error) for f in dropped)
                faults.reject(field, {row: type(first)(reason)})
        # A label that is there but null is a valid event with nothing to add.
        *others, last = map(quote, (*model.deciding_paths, *model.outcome_paths))
        reason = (
            f"no decision, score, label or attribute: looked for {', '.join(others)} and {last}"
        )
        has_outcome = _has_any(raw, model.outcome_paths)
        faults.reject("row", in_rows(empty & ~has_outcome, MissingValueError(reason)))
        # With a time and a decision that is null too, it is a whole row that has lost its values.
        nulled = empty & has_outcome & timed & _has_any(raw, model.deciding_paths)
        faults.reject("decision", in_rows(nulled, MissingValueError(_EMPTY_DECISION)))

    def _undecided_kinds(
        self, raw: RawBatch, origin: Origin, parts: Parts, undecided: Bools, timed: Bools
    ) -> NDArray[np.int8]:
        """The `Undecided` of each row that has attributes and no decision, and 0 for the others."""
        kinds = np.zeros(len(raw), np.int8)
        if not undecided.any():
            return kinds
        paths = self._model.deciding_paths
        described = undecided & np.any([is_given(parts[p]) for p in self._attributes], axis=0)
        labelled = np.any([is_given(parts[part]) for part in self._outcomes], axis=0)
        # Where a decision is nested, it may have been renamed inside the object that is there.
        has_stranger = _has_any(raw, top_names(paths)) | origin.has_other_columns
        if raw.has_other_keys is not None:
            has_stranger |= raw.has_other_keys
        # A late label may bring attributes and other keys along, but seldom a decision's time.
        could_be_decision = described & (timed | ~labelled)
        kinds[described & ~labelled] = Undecided.BARE
        kinds[could_be_decision & has_stranger] = Undecided.STRANGER
        kinds[could_be_decision & _has_any(raw, paths)] = Undecided.NULL
        return kinds

    def _located(
        self, lost: list[tuple[int, str]], columns: Parts, stated_times: Ints, faults: Faults
    ) -> list[LostPart]:
        """The lost parts of some rows, with what can be read of those rows."""
        if not lost:
            return []
        rows = from_numpy(np.array([row for row, _ in lost]))
        attributes = {
            name: column.take(rows) for name, column in columns.items() if attribute_of(name)
        }
        cells, cell_of = cells_of(attributes, len(lost))
        ids, unaccounted, located = columns["id"].take(rows).to_pylist(), set(faults.rejected), []
        for (row, part), id_, cell in zip(lost, ids, cell_of.tolist(), strict=True):
            place = stated_times.item(row), cells[cell]
            located.append(LostPart(row, self._name, part, id_, *place, row in unaccounted))
            unaccounted.discard(row)
        return located

    def _lost_parts(self, raw: RawBatch, parts: Parts, faults: Faults) -> list[tuple[int, str]]:
        """What the faulty rows would have added. One that shows nothing may be a decision."""
        # A row that is kept without its decision is `Undecided`, and is accounted for as that.
        lost = [
            (row, fault.field)
            for row, dropped in faults.dropped.items()
            for fault in dropped
            if row not in faults.rejected and fault.field not in ("subject", "decision")
        ]
        lost += self._bare_attributes(parts, faults)
        if not faults.rejected:
            return lost
        paths = self._model.deciding_paths
        decides = _fills_any(raw, paths)
        could_decide = _has_any(raw, paths)
        has_outcome = {part: raw.has(path) for part, path in self._outcomes.items()}
        brings_outcome = _fills_any(raw, self._model.outcome_paths)
        has_attribute = {part: is_given(parts[part]) for part in self._attributes}
        for row in faults.rejected:
            attributes = [part for part in has_attribute if has_attribute[part][row]]
            late = [part for part in has_outcome if has_outcome[part][row]]
            is_nulled = could_decide[row] and (attributes or not brings_outcome[row])
            if decides[row] or is_nulled or not (attributes or late):
                lost.append((row, "decision"))
            else:
                lost += [(row, part) for part in attributes + late]
        return lost

    def _bare_attributes(self, parts: Parts, faults: Faults) -> list[tuple[int, str]]:
        """The values that rows with attributes alone may have lost, where values are decisions.

        The attributes may as well have come first, so the loss lasts only until the value arrives.
        """
        awaited = [value_part(name) for name, v in self._model.values.items() if v.among == "all"]
        if not awaited:
            return []
        described = np.any([is_given(parts[part]) for part in self._attributes], axis=0)
        bare = np.flatnonzero(described & ~is_given(parts["decision"]) & faults.kept())
        return [(row, part) for row in bare.tolist() for part in awaited]


def _has_any(raw: RawBatch, paths: list[str]) -> Bools:
    has_any: Bools = np.any([raw.has(path) for path in paths], axis=0)
    return has_any


def _fills_any(raw: RawBatch, paths: list[str]) -> Bools:
    fills_any: Bools = np.any([_is_filled(raw, path) for path in paths], axis=0)
    return fills_any


def _is_filled(raw: RawBatch, path: str) -> Bools:
    filled, codes, _ = read_each(raw[path], lambda value: not is_nothing(value))
    return np.array(filled, bool)[codes]


def past_times(key: str, raw: RawBatch, path: str, origin: Origin) -> tuple[Ints, Errors]:
    """A column's times in microseconds: NO_TIME where one is absent, unreadable or far ahead."""
    times, errors = read_times(key, raw[path])
    if errors := errors | _ahead(key, times, origin):
        times = times.copy()
        times[list(errors)] = NO_TIME
    return times, errors


def _ahead(key: str, times: Ints, origin: Origin) -> Errors:
    rows = np.flatnonzero(times > (origin.now + MAX_SECONDS_AHEAD) * 1e6).tolist()
    return {row: too_far_ahead(key, times.item(row)) for row in rows}
