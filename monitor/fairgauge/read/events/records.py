"""Finds each row's model and reads it into a batch, for Kafka, HTTP and files alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import from_numpy, to_numpy
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import Cell
from fairgauge.base.limits import MAX_VALUE_LENGTH
from fairgauge.config.model import Model
from fairgauge.counts.events import (
    FILE_KEY,
    Batch,
    Events,
    Loss,
    Rejection,
    SharedRows,
    SubjectRecord,
)
from fairgauge.counts.probabilities import PROBABILITIES, SUBJECT_PROBABILITIES
from fairgauge.read.columns import NO_TIME, as_list, is_given, read_each, read_ids, take
from fairgauge.read.events.loss_reports import LOST_KEY, read_reports
from fairgauge.read.events.model_reader import (
    Arrivals,
    LostPart,
    ModelReader,
    Origin,
    past_times,
)
from fairgauge.read.faults import Errors, Faults, MissingValueError, in_rows
from fairgauge.read.parts import Parts, cells_of
from fairgauge.read.raw import RawBatch

RECORDS_AT_ONCE = 5000
"""Enough to spread the fixed cost of a batch, and few enough to stay in the processor's cache."""
_NO_MODEL = -1
_suggest = lru_cache(256)(suggest)
Audience = tuple[str, ...]
"""The models that a row is for."""


def model_names(value: object) -> Audience:
    """The names in a row's `model`, which is one name or a list of them."""
    listed = value if isinstance(value, list) else [value]
    names = (str(name).strip() for name in listed if name is not None)
    return tuple(dict.fromkeys(filter(None, names)))


class UnconfiguredError(InputError):
    """A row names a model that the configuration lacks."""

    def __init__(self, model: str, message: str) -> None:
        super().__init__(message)
        self.model = model


class Posted(NamedTuple):
    """The records of one request. A record's position is its index."""

    records: Sequence[Any]
    source: str
    now: float
    models: tuple[str, ...] = ()
    """Each of these gets the records that name no model."""


class _ReadRows(NamedTuple):
    """Some rows that were read together, with their faults and whose rows they are.

    Rejections and losses carry the ids and subjects, so that an erasure can find them.
    """

    arrivals: Arrivals
    faults: Faults
    lost: list[LostPart]
    subjects: pa.Array
    model: str = ""
    ids: pa.Array | None = None
    """None for rows of no model, and for a file that has no ids."""

    def id_of(self, row: int) -> str:
        return "" if self.ids is None else self.ids[row].as_py() or ""

    def subject_of(self, row: int) -> str:
        return self.subjects[row].as_py() or ""


class RecordReader:
    """Reads rows for any of some models, and subject records, which serve them all."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._readers = {name: ModelReader(name, model) for name, model in models.items()}
        self._names, fields = tuple(models), [model.fields for model in models.values()]
        self.paths = [*dict.fromkeys(p for reader in self._readers.values() for p in reader.paths)]
        self.paths += [LOST_KEY, FILE_KEY]
        """All that any model reads."""
        self._subject_paths = {f.subject for f in fields}
        self._decision_paths = {
            path
            for m in models.values()
            for path in (m.fields.id[0], *m.deciding_paths, *m.outcome_paths)
        }

    def read_requests(self, requests: Sequence[Posted], refused: bool = False) -> Batch:
        """The events of some requests. Small ones are far cheaper to read together."""
        batch = Batch()
        for models, alike in groupby(sorted(requests, key=_models_of), _models_of):
            posts = list(alike)
            nows = np.array([post.now for post in posts])
            names = [post.source for post in posts]
            origin = Origin(names, nows.max(), models, refused=refused)
            records = [record for post in posts for record in post.records]
            positions = [index for post in posts for index in range(len(post.records))]
            sources = np.repeat(np.arange(len(posts)), [len(post.records) for post in posts])
            for first in range(0, len(records), RECORDS_AT_ONCE):
                piece = slice(first, first + RECORDS_AT_ONCE)
                raw = RawBatch.from_records(records[piece], positions[piece], self.paths)
                batch.extend(self.read(Arrivals(raw, sources[piece], nows[sources[piece]]), origin))
        return batch

    def read(self, arrivals: Arrivals, origin: Origin) -> Batch:
        """Each row's event, its rejection, or both."""
        raw, batch, faults = arrivals.raw, Batch(), Faults(len(arrivals.raw))
        defaults = self._defaults(origin.models)
        faults.reject("row", raw.unread)
        is_subject = (origin.subjects or self._is_subject_record(raw)) & faults.kept()
        is_subject[[*read_reports(raw)]] = False
        audiences, named, errors = self._named_models(raw, defaults)
        strangers = {row: error for row, error in errors.items() if not is_subject[row]}
        faults.reject("model", strangers)
        if strangers:
            batch.unconfigured += _count_names(strangers, raw)
        named[~faults.kept()] = _NO_MODEL
        unnamed = (named == _NO_MODEL) & ~is_subject & faults.kept()
        # An event for a model that is not configured is no model's loss.
        unread = () if origin.subjects else raw.unread
        lost = [LostPart(row, model) for row in unread for model in defaults or [None]]
        if not defaults and unnamed.any():
            error = MissingValueError(f"no model is named; {_suggest('', self._names)}")
            faults.reject("model", nameless := in_rows(unnamed, error))
            lost += [LostPart(row, None) for row in nameless]
        batch.arrived += Counter(part.model for part in lost).items()
        results = (
            [_ReadRows(arrivals, faults, lost, self._subjects(raw))] if faults.rejected else []
        )

        if defaults:
            named[unnamed] = audiences.index(defaults)
        named[is_subject] = _NO_MODEL
        results += self._add_all_events(batch, arrivals, origin, audiences, named)
        if is_subject.any():
            rows, faults = arrivals.take(np.flatnonzero(is_subject)), Faults(int(is_subject.sum()))
            batch.subjects += self._read_subjects(rows, origin, faults)
            if faults.rejected or faults.dropped:
                results.append(_ReadRows(rows, faults, [], self._subjects(rows.raw)))
        _add_faults(batch, results, origin)
        return batch

    def rows_by_model(self, raw: RawBatch, models: Audience) -> dict[str, Bools]:
        """The rows that `read` offers to each model. `models` are as in its origin."""
        defaults = self._defaults(models)
        audiences, named, strangers = self._named_models(raw, defaults)
        named[named == _NO_MODEL] = audiences.index(defaults)
        named[[*strangers]] = named[self._is_subject_record(raw)] = _NO_MODEL
        rows: dict[str, Bools] = {}
        for index in set(named.tolist()) - {_NO_MODEL}:
            for name in audiences[index]:
                rows[name] = (named == index) | rows.get(name, False)
        return rows

    def _defaults(self, models: Audience) -> Audience:
        """The models of the rows that name none."""
        return tuple(dict.fromkeys(models)) or (self._names if len(self._names) == 1 else ())

    def _add_all_events(
        self,
        batch: Batch,
        arrivals: Arrivals,
        origin: Origin,
        audiences: list[Audience],
        audience_of: Ints,
    ) -> Iterator[_ReadRows]:
        """Read each row for the models of its audience, of which it has the index."""
        is_for = defaultdict[str, Bools](lambda: np.zeros(len(audience_of), bool))
        has_no_decision: dict[Audience, Bools] = {}
        for index in sorted(set(audience_of.tolist()) - {_NO_MODEL}):
            audience, chosen = audiences[index], audience_of == index
            if len(audience) == 1:
                is_for[audience[0]] |= chosen
                continue
            readers, raw = [self._readers[name] for name in audience], arrivals.raw
            is_late = chosen & ~np.any([reader.holds_a_decision(raw) for reader in readers], axis=0)
            has_no_decision[audience] = is_late
            # Where models have their own columns, a label may be plainly for only some of them.
            could_join = np.array([reader.could_join(raw) for reader in readers])
            for_others = is_late & ~could_join & could_join.any(axis=0)
            for name, left_out in zip(audience, for_others, strict=True):
                is_for[name] |= chosen & ~left_out
        for name, chosen in is_for.items():
            if chosen.any():
                rows = arrivals.take(np.flatnonzero(chosen))
                shared = {a: late[chosen] for a, late in has_no_decision.items() if name in a}
                yield self._add_events(batch, name, rows, origin, shared)

    def _add_events(
        self,
        batch: Batch,
        model: str,
        rows: Arrivals,
        origin: Origin,
        shared: Mapping[Audience, Bools],
    ) -> _ReadRows:
        """Read the rows of one model, and add their events to the batch.

        `shared` marks the rows that have no decision and are for several models.
        """
        faults = Faults(len(rows.raw))
        batch.arrived.append((model, len(rows.raw)))
        faults.reject("row", _known_to_be_lost(rows.raw, origin))
        reading = self._readers[model].read(rows, origin, faults)
        if len(reading.events.columns):
            batch.events.append(reading.events)
        for audience, chosen in shared.items():
            shared_ids = reading.ids.filter(from_numpy(chosen)).drop_null().to_pylist()
            batch.shared.append(SharedRows(model, audience, shared_ids))
        ids = reading.ids if rows.numbers is None else None
        return _ReadRows(rows, faults, reading.lost, reading.subjects, model, ids)

    def _subjects(self, raw: RawBatch) -> pa.Array:
        """The subject of each row that is for no one model, wherever any model would find it."""
        return read_ids("subject", raw.first_of(sorted(self._subject_paths)))[0]

    def _is_subject_record(self, raw: RawBatch) -> Bools:
        """Which rows have a subject, and nothing that any model takes for part of a decision."""
        is_record = np.zeros(len(raw), bool)
        for path in self._subject_paths & raw.columns.keys():
            is_record |= is_given(raw[path])
        for path in self._decision_paths & raw.columns.keys():
            if is_record.any():
                rows = np.flatnonzero(is_record)
                is_record[rows] = [value in (None, "") for value in as_list(take(raw[path], rows))]
        return is_record

    def _named_models(
        self, raw: RawBatch, defaults: Audience
    ) -> tuple[list[Audience], Ints, Errors]:
        """Some audiences, the index of the one that each row names, and the unknown names."""
        named, errors, index = np.full(len(raw), _NO_MODEL), Errors(), {defaults: 0}
        paths = dict.fromkeys(self._readers[name].fields.model for name in defaults or self._names)
        for path in filter(raw.columns.__contains__, paths):
            audiences, codes, strangers = read_each(raw[path], self._audience)
            indexes = [index.setdefault(a, len(index)) if a else _NO_MODEL for a in audiences]
            named = np.where(named == _NO_MODEL, np.array(indexes)[codes], named)
            errors |= strangers
        errors = {row: error for row, error in errors.items() if named[row] == _NO_MODEL}
        return [*index], named, errors

    def _audience(self, value: object) -> Audience:
        """The models that a row names, by one name or by a list."""
        names = model_names(value)
        for name in names:
            if name not in self._readers:
                fix = _suggest(name[:MAX_VALUE_LENGTH], self._names)
                shown = name if isinstance(value, list) else value
                raise UnconfiguredError(name, f"model {quote(shown)} is not configured; {fix}")
        return names

    def _read_subjects(
        self, arrivals: Arrivals, origin: Origin, faults: Faults
    ) -> Iterator[SubjectRecord]:
        """The subject records, with their attributes as each of the models reads them."""
        raw, readers = arrivals.raw, self._readers
        subjects, times = np.full(len(raw), None), arrivals.fallback_micros(origin)
        paths = dict.fromkeys((r.fields.subject, r.fields.time) for r in readers.values())
        for subject_path, time_path in paths:
            ids, errors = read_ids("subject", raw[subject_path])
            stated_times, time_errors = past_times("time", raw, time_path, origin)
            sought = ~subjects.astype(bool)
            for field, failed in (("subject", errors), ("time", time_errors)):
                faults.reject(field, {row: error for row, error in failed.items() if sought[row]})
            times = np.where(
                sought & is_given(ids) & (stated_times != NO_TIME), stated_times, times
            )
            subjects = np.where(sought, np.array(ids.to_pylist(), object), subjects)
        error = MissingValueError("no subject; name its column in fields.subject")
        faults.reject("subject", in_rows(~subjects.astype(bool), error))
        cells = {
            n: _subject_cells(r.parts.attributes(raw, faults), raw) for n, r in readers.items()
        }
        sent, files = arrivals.sent_micros(), read_ids(FILE_KEY, raw[FILE_KEY])[0].to_pylist()
        for row, source in enumerate(arrivals.sources.tolist()):
            by_model = {name: by_row[row] for name, by_row in cells.items() if by_row[row]}
            if not by_model:
                reason = _dropped(faults, row) or "a subject record with no known attribute"
                faults.reject("attributes", {row: InputError(reason)})
            if row not in faults.rejected:
                sending = origin.sources[source], sent.item(row), files[row]
                yield SubjectRecord(subjects[row], times.item(row), by_model, *sending)


def _subject_cells(parts: Parts, raw: RawBatch) -> list[Cell]:
    """Each row's attributes. Any probabilities go with them, under a name that none can have."""
    cells, index = cells_of(parts, len(raw))
    texts = parts[PROBABILITIES].to_pylist() if PROBABILITIES in parts else [None] * len(raw)
    return [
        (*cells[n], (SUBJECT_PROBABILITIES, text)) if text else cells[n]
        for n, text in zip(index.tolist(), texts, strict=True)
    ]


def _add_faults(batch: Batch, results: Sequence[_ReadRows], origin: Origin) -> None:
    """Add the rejections and losses of some rows to the batch, which has all their events."""
    for rows in results:
        if rows.faults.rejected or rows.faults.dropped:
            batch.rejections += _rejections(rows, origin)
        if rows.lost:
            batch.losses += _losses(rows, origin, batch.events)
    # A report of many lost rows has arrived as one.
    batch.arrived += [
        (loss.model, loss.number - 1) for loss in batch.losses if loss.whole_row and loss.number > 1
    ]
    batch.rejections.sort(key=attrgetter("position"))


def _count_names(errors: Errors, raw: RawBatch) -> list[tuple[str, int]]:
    """How many rows gave each name that no model has."""
    reports, names = read_reports(raw), Counter[str]()
    for row, error in errors.items():
        assert isinstance(error, UnconfiguredError)
        names[error.model] += reports[row].number if row in reports else 1
    return [*names.items()]


def _known_to_be_lost(raw: RawBatch, origin: Origin) -> Errors:
    """The errors of the rows that report a loss, or of all if their request was refused."""
    errors = {row: report.error() for row, report in read_reports(raw).items()}
    if origin.refused:
        return dict.fromkeys(range(len(raw)), InputError("its request was refused")) | errors
    return errors


def _models_of(post: Posted) -> tuple[str, ...]:
    return post.models


def _dropped(faults: Faults, row: int) -> str:
    """The reasons for which a row has lost fields, in words."""
    return "; ".join(dict.fromkeys(str(fault.error) for fault in faults.dropped.get(row, ())))


def _rejections(rows: _ReadRows, origin: Origin) -> Iterator[Rejection]:
    arrivals, faults = rows.arrivals, rows.faults
    sent = arrivals.sent_micros()
    for row in sorted({*faults.rejected, *faults.dropped}):
        if (fault := faults.rejected.get(row)) is not None:
            reason, kind = str(fault.error), fault.kind
        else:
            reason = f"{_dropped(faults, row)} (the rest of the event was kept)"
            kind = f"without {[dropped.kind for dropped in faults.dropped[row]]}"
        source, position = origin.sources[arrivals.sources[row]], arrivals.raw.positions.item(row)
        whose = rows.model, rows.id_of(row), rows.subject_of(row)
        is_partial, digest = fault is None, origin.file_digest
        yield Rejection(source, position, reason, is_partial, digest, kind, *whose, sent.item(row))


def _losses(rows: _ReadRows, origin: Origin, read: list[Events]) -> Iterator[Loss]:
    """The rows' losses. One without a time takes its arrival's, or in a file the next row's."""
    arrivals, positions = rows.arrivals, rows.arrivals.raw.positions
    times = np.minimum(arrivals.fallback_micros(origin) / 1e6, origin.now)
    dated = []
    if origin.file_digest:
        dated = [events.columns.filter(events.columns["timed"]) for events in read]
    if any(map(len, dated)):
        lines, micros = (np.hstack([to_numpy(d[c]) for d in dated]) for c in ("position", "time"))
        order = np.argsort(lines)
        times = micros[order].take(np.searchsorted(lines[order], positions), mode="clip") / 1e6
    reports, sent = read_reports(arrivals.raw), arrivals.sent_micros()
    files, _ = read_ids(FILE_KEY, arrivals.raw[FILE_KEY])
    for row, model, part, id_, time, cell, whole_row in rows.lost:
        number = 1
        if report := reports.get(row):
            if report.part and not whole_row:
                continue
            part, number, id_ = report.part or part, report.number, id_ or report.readable_id()
            time = report.readable_time(origin.now) if time == NO_TIME else time
        if id_ is None and origin.file_digest:
            id_ = origin.id_of_lost(arrivals, row)
        seconds = times.item(row) if time == NO_TIME else time / 1e6
        sending = rows.subject_of(row) or None, sent.item(row), files[row].as_py()
        yield Loss(model, seconds, part, id_, number, cell, whole_row, *sending)
