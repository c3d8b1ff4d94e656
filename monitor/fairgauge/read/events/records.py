"""Finds each row's model and reads it into a batch, for Kafka, HTTP and files alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import to_numpy
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import Cell, join_values
from fairgauge.base.limits import MAX_VALUE_LENGTH
from fairgauge.config.model import Model
from fairgauge.counts.events import FILE_KEY, Batch, Events, Loss, Rejection, SubjectRecord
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
    model: str | None = None
    """The model of records that name none."""


class _Whose(NamedTuple):
    """The model, ids and subjects of some rows, so that an erasure can find their faults."""

    model: str
    id_parts: list[pa.Array]
    subjects: pa.Array

    def id_of(self, row: int) -> str:
        parts = [ids[row].as_py() for ids in self.id_parts]
        return parts[0] or "" if len(parts) == 1 else join_values(filter(None, parts))

    def subject_of(self, row: int) -> str:
        return self.subjects[row].as_py() or ""


class RecordReader:
    def __init__(self, models: Mapping[str, Model]) -> None:
        self._readers = {name: ModelReader(name, model) for name, model in models.items()}
        self._index = {name: index for index, name in enumerate(models)}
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
        """Small requests are much cheaper to read together than one by one."""
        batch = Batch()
        for model, alike in groupby(sorted(requests, key=_model_of), _model_of):
            posts = list(alike)
            nows = np.array([post.now for post in posts])
            names, models = [post.source for post in posts], (model,) if model else ()
            origin = Origin(names, nows.max(), models, refused=refused)
            records = [record for post in posts for record in post.records]
            positions = [index for post in posts for index in range(len(post.records))]
            sources = np.repeat(np.arange(len(posts)), [len(post.records) for post in posts])
            for first in range(0, len(records), RECORDS_AT_ONCE):
                some = slice(first, first + RECORDS_AT_ONCE)
                raw = RawBatch.from_records(records[some], positions[some], self.paths)
                batch.extend(self.read(Arrivals(raw, sources[some], nows[sources[some]]), origin))
        return batch

    def read(self, arrivals: Arrivals, origin: Origin) -> Batch:
        """Each row's event, its rejection, or both."""
        raw, batch, faults = arrivals.raw, Batch(), Faults(len(arrivals.raw))
        defaults = origin.models or self._names * (len(self._names) == 1)
        faults.reject("row", raw.unread)
        is_subject = (origin.subjects or self._is_subject_record(raw)) & faults.kept()
        is_subject[[*read_reports(raw)]] = False
        named, errors = self._named_models(raw, defaults)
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
        batch.arrived += Counter(each.model for each in lost).items()
        results = [("", arrivals, faults, lost)]

        found = (self._names[n] for n in set(named[~is_subject].tolist()) if n != _NO_MODEL)
        for name in dict.fromkeys([*found, *defaults]):
            own = (named == self._index[name]) & ~is_subject | unnamed & (name in defaults)
            if own.any():
                some, faults = arrivals.take(np.flatnonzero(own)), Faults(int(own.sum()))
                batch.arrived.append((name, len(some.raw)))
                faults.reject("row", _known_to_be_lost(some.raw, origin))
                events, lost = self._readers[name].read(some, origin, faults)
                batch.events += [events] if len(events.columns) else []
                results.append((name, some, faults, lost))
        if is_subject.any():
            some, faults = arrivals.take(np.flatnonzero(is_subject)), Faults(int(is_subject.sum()))
            batch.subjects += self._read_subjects(some, origin, faults)
            results.append(("", some, faults, []))
        for name, some, faults, lost in results:
            if faults.rejected or faults.dropped or lost:
                whose = self._whose(name, some.raw)
                batch.rejections += _rejections(faults, some, origin, whose)
                batch.losses += _losses(lost, some, origin, batch.events, whose) if lost else []
        # A report of many lost rows has arrived as one.
        batch.arrived += [
            (e.model, e.number - 1) for e in batch.losses if e.whole_row and e.number > 1
        ]
        batch.rejections.sort(key=attrgetter("position"))
        return batch

    def _whose(self, model: str, raw: RawBatch) -> _Whose:
        """Rows of no model, such as subject records, have only their subjects read."""
        paths = [self._readers[model].fields.subject] if model else sorted(self._subject_paths)
        subjects, _ = read_ids("subject", raw.first_of(paths))
        id_paths = self._readers[model].fields.id if model else ()
        return _Whose(model, [read_ids("id", raw[path])[0] for path in id_paths], subjects)

    def _is_subject_record(self, raw: RawBatch) -> Bools:
        """It has a subject, and nothing that any model would take for part of a decision."""
        found = np.zeros(len(raw), bool)
        for path in self._subject_paths & raw.columns.keys():
            found |= is_given(raw[path])
        for path in self._decision_paths & raw.columns.keys():
            if found.any():
                rows = np.flatnonzero(found)
                found[rows] = [value in (None, "") for value in as_list(take(raw[path], rows))]
        return found

    def _named_models(self, raw: RawBatch, defaults: Sequence[str]) -> tuple[Ints, Errors]:
        """The index of the model that each row names, and the rows that name an unknown one."""
        named, errors = np.full(len(raw), _NO_MODEL), Errors()
        paths = dict.fromkeys(self._readers[name].fields.model for name in defaults or self._names)
        for path in filter(raw.columns.__contains__, paths):
            indexes, codes, strangers = read_each(raw[path], self._model_index)
            own = np.array([_NO_MODEL if index is None else index for index in indexes])[codes]
            named = np.where(named == _NO_MODEL, own, named)
            errors |= strangers
        return named, {row: error for row, error in errors.items() if named[row] == _NO_MODEL}

    def _model_index(self, value: object) -> int | None:
        if (name := str(value).strip()) and name not in self._index:
            fix = _suggest(name[:MAX_VALUE_LENGTH], self._names)
            raise UnconfiguredError(name, f"model {quote(value)} is not configured; {fix}")
        return self._index.get(name)

    def _read_subjects(
        self, arrivals: Arrivals, origin: Origin, faults: Faults
    ) -> Iterator[SubjectRecord]:
        """They serve every model, each of which reads the attributes in its own way."""
        raw, readers = arrivals.raw, self._readers
        subjects, times = np.full(len(raw), None), arrivals.fallback_micros(origin)
        paths = dict.fromkeys((r.fields.subject, r.fields.time) for r in readers.values())
        for subject_path, time_path in paths:
            ids, errors = read_ids("subject", raw[subject_path])
            own_times, time_errors = past_times("time", raw, time_path, origin)
            sought = ~subjects.astype(bool)
            for field, failed in (("subject", errors), ("time", time_errors)):
                faults.reject(field, {row: error for row, error in failed.items() if sought[row]})
            times = np.where(sought & is_given(ids) & (own_times != NO_TIME), own_times, times)
            subjects = np.where(sought, np.array(ids.to_pylist(), object), subjects)
        error = MissingValueError("no subject; name its column in fields.subject")
        faults.reject("subject", in_rows(~subjects.astype(bool), error))
        cells = {
            n: _subject_cells(r.parts.attributes(raw, faults), raw) for n, r in readers.items()
        }
        sent, files = arrivals.sent_micros(), read_ids(FILE_KEY, raw[FILE_KEY])[0].to_pylist()
        for row, source in enumerate(arrivals.sources.tolist()):
            known = {name: own[row] for name, own in cells.items() if own[row]}
            if not known:
                reason = _dropped(faults, row) or "a subject record with no known attribute"
                faults.reject("attributes", {row: InputError(reason)})
            if row not in faults.rejected:
                sending = origin.sources[source], sent.item(row), files[row]
                yield SubjectRecord(subjects[row], times.item(row), known, *sending)


def _subject_cells(parts: Parts, raw: RawBatch) -> list[Cell]:
    """Each row's attributes. Any probabilities go with them, under a name that none can have."""
    cells, index = cells_of(parts, len(raw))
    texts = parts[PROBABILITIES].to_pylist() if PROBABILITIES in parts else [None] * len(raw)
    rows = zip(index.tolist(), texts, strict=True)
    return [cells[n] + ((SUBJECT_PROBABILITIES, text),) * bool(text) for n, text in rows]


def _count_names(errors: Errors, raw: RawBatch) -> list[tuple[str, int]]:
    """How many rows gave each name that no model has."""
    reports, names = read_reports(raw), Counter[str]()
    for row, error in errors.items():
        assert isinstance(error, UnconfiguredError)
        names[error.model] += reports[row].number if row in reports else 1
    return [*names.items()]


def _known_to_be_lost(raw: RawBatch, origin: Origin) -> Errors:
    errors = {row: report.error() for row, report in read_reports(raw).items()}
    if origin.refused:
        return dict.fromkeys(range(len(raw)), InputError("its request was refused")) | errors
    return errors


def _model_of(post: Posted) -> str:
    return post.model or ""


def _dropped(faults: Faults, row: int) -> str:
    return "; ".join(dict.fromkeys(str(fault.error) for fault in faults.dropped.get(row, ())))


def _rejections(
    faults: Faults, arrivals: Arrivals, origin: Origin, whose: _Whose
) -> Iterator[Rejection]:
    sent = arrivals.sent_micros()
    for row in sorted({*faults.rejected, *faults.dropped}):
        if (fault := faults.rejected.get(row)) is not None:
            reason, kind = str(fault.error), fault.kind
        else:
            reason = f"{_dropped(faults, row)} (the rest of the event was kept)"
            kind = f"without {[each.kind for each in faults.dropped[row]]}"
        source, position = origin.sources[arrivals.sources[row]], arrivals.raw.positions.item(row)
        names = whose.model, whose.id_of(row), whose.subject_of(row)
        is_partial, digest = fault is None, origin.file_digest
        yield Rejection(source, position, reason, is_partial, digest, kind, *names, sent.item(row))


def _losses(
    lost: list[LostPart], arrivals: Arrivals, origin: Origin, read: list[Events], whose: _Whose
) -> Iterator[Loss]:
    """A row with no readable time takes its arrival's, or in a file that of the next row."""
    positions = arrivals.raw.positions
    times = np.minimum(arrivals.fallback_micros(origin) / 1e6, origin.now)
    dated = [each.columns.filter(each.columns["timed"]) for each in read if origin.file_digest]
    if any(map(len, dated)):
        lines, micros = (np.hstack([to_numpy(d[c]) for d in dated]) for c in ("position", "time"))
        order = np.argsort(lines)
        times = micros[order].take(np.searchsorted(lines[order], positions), mode="clip") / 1e6
    reports, sent = read_reports(arrivals.raw), arrivals.sent_micros()
    files, _ = read_ids(FILE_KEY, arrivals.raw[FILE_KEY])
    for row, model, part, id_, time, cell, whole_row in lost:
        number = 1
        if report := reports.get(row):
            if report.part and not whole_row:
                continue
            part, number, id_ = report.part or part, report.number, id_ or report.readable_id()
            time = report.readable_time(origin.now) if time == NO_TIME else time
        if id_ is None and origin.file_digest:
            # With an id, loading the file again loses nothing more.
            place = arrivals.raw.line(row) if arrivals.numbers is None else arrivals.numbers[row]
            id_ = f"{origin.file_digest}:{place}"
        seconds = times.item(row) if time == NO_TIME else time / 1e6
        sending = whose.subject_of(row) or None, sent.item(row), files[row].as_py()
        yield Loss(model, seconds, part, id_, number, cell, whole_row, *sending)
