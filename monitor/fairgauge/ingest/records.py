"""Turns records into events. Kafka, HTTP and files all come through here."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from fairgauge.ingest.columns import Columns, Faults, Lost
from fairgauge.ingest.model_reader import Arrivals, ModelReader, Origin, Record, getter
from fairgauge.schema.errors import InputError, quote, suggest
from fairgauge.schema.events import Batch, Event, Loss, Rejection, SubjectRecord
from fairgauge.schema.limits import MAX_VALUE_LENGTH
from fairgauge.schema.model import Model

RECORDS_AT_ONCE = 1000
"""Each field is a pass over the records, so they should fit in the processor's cache."""


class RecordReader:
    """Finds each record's model and reads it into a batch."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._readers = {name: ModelReader(name, model) for name, model in models.items()}
        paths = {name: model.fields.model for name, model in models.items()}
        subjects = {model.fields.subject for model in models.values()}
        self._any_name = [getter(path) for path in dict.fromkeys(paths.values())]
        self._own_name = {name: [getter(path)] for name, path in paths.items()}
        self._subjects = [getter(path) for path in subjects]
        self._only = next(iter(models)) if len(models) == 1 else None
        self._routing_keys = {
            key for path in (*paths.values(), *subjects) for key in (path, path.partition(".")[0])
        }

    def read_request(self, records: Sequence[Any], origin: Origin) -> Batch:
        """Records that arrived together, now. Each one's position is its index."""
        batch = Batch()
        for first in range(0, len(records), RECORDS_AT_ONCE):
            some = records[first : first + RECORDS_AT_ONCE]
            positions = range(first, first + len(some))
            self.add(batch, Arrivals(some, positions, [origin.now] * len(some)), origin)
        return batch

    def add(self, batch: Batch, arrivals: Arrivals, origin: Origin) -> None:
        """Add each record's event, its rejection, or both."""
        faults, first, first_event = Faults(), len(batch.rejections), len(batch.events)
        found = [(faults, arrivals)]
        for reader, places in self._route(arrivals.records, origin, faults).items():
            some = arrivals if len(places) == len(arrivals.records) else arrivals.only(places)
            own = Faults()
            if reader is None:
                batch.subjects += self._read_subjects(some, origin, own)
            else:
                batch.events += reader.read(some, origin, own)
            found.append((own, some))
        for own, some in found:
            batch.rejections += _rejections(own, some, origin)
            if own.lost:
                batch.losses += _losses(own.lost, some, origin, batch.events[first_event:])
        batch.rejections[first:] = sorted(batch.rejections[first:], key=attrgetter("position"))

    def _route(
        self, records: Sequence[Any], origin: Origin, faults: Faults
    ) -> Mapping[ModelReader | None, Sequence[int]]:
        """The places of each model's records, and under None those of subject records."""
        default = origin.model or self._only
        if (
            default
            and not origin.subjects
            and {*map(type, records)} == {dict}
            and all(map(self._routing_keys.isdisjoint, records))
        ):
            return {self._readers[default]: range(len(records))}
        routes: defaultdict[ModelReader | None, list[int]] = defaultdict(list)
        for place, record in enumerate(records):
            if type(record) is not dict:
                faults.refuse(place, record if isinstance(record, InputError) else _kind(record))
                faults.lost += [] if origin.subjects else [Lost(place, default)]
            elif origin.subjects or self._is_subject_record(record):
                routes[None].append(place)
            else:
                try:
                    routes[self._reader(record, default)].append(place)
                except InputError as error:
                    faults.refuse(place, error)
                    faults.lost += [] if self.is_addressed(record) else [Lost(place, None)]
        return routes

    def _is_subject_record(self, record: Record) -> bool:
        for get in self._subjects:
            if get(record) is not None:
                return not any(
                    reader.has_decision_part(record) for reader in self._readers.values()
                )
        return False

    def _read_subjects(
        self, arrivals: Arrivals, origin: Origin, faults: Faults
    ) -> list[SubjectRecord]:
        """They serve every model, each of which reads the attributes in its own way."""
        readers, records, named = self._readers, arrivals.records, {}
        for reader in readers.values():
            reader.lift(records)
        for place, record in enumerate(records):
            try:
                found = (reader.subject(record, origin) for reader in readers.values())
                subject, time = next((each for each in found if each[0]), (None, None))
                if not subject:
                    raise InputError("no subject; name its column in fields.subject")
                named[place] = subject, arrivals.times[place] if time is None else time
            except InputError as error:
                faults.refuse(place, error)
        given = Columns(records)
        cells = {name: reader.attributes(given, faults) for name, reader in readers.items()}
        subjects = []
        for place, (subject, time) in named.items():
            known = {name: own[place] for name, own in cells.items() if own[place]}
            if not known:
                dropped = _joined(faults.dropped.get(place, []))
                faults.refuse(place, dropped or "a subject record with no known attribute")
            if place not in faults.fatal:
                subjects.append(SubjectRecord(subject, round(time * 1e6), known))
        return subjects

    def is_addressed(self, record: Any) -> bool:
        """Whether the record says for itself where it goes."""
        if type(record) is not dict or self._is_subject_record(record):
            return True
        return any(get(record) not in (None, "") for get in self._any_name)

    def _reader(self, record: Record, default: str | None) -> ModelReader:
        stranger = None
        for get in self._own_name[default] if default else self._any_name:
            if (name := get(record)) is not None and name != "":
                if (reader := self._readers.get(str(name).strip())) is not None:
                    return reader
                stranger = name
        if stranger is not None:
            mend = _mend(str(stranger)[:MAX_VALUE_LENGTH], tuple(self._readers))
            raise InputError(f"model {quote(stranger)} is not configured; {mend}")
        if default is None:
            raise InputError(f"no model is named; {_mend('', tuple(self._readers))}")
        return self._readers[default]


_mend = lru_cache(256)(suggest)


def _kind(record: object) -> str:
    found = "null" if record is None else "a list" if isinstance(record, list) else "a single value"
    return f"an event must be a JSON object, not {found}"


def _joined(reasons: list[str]) -> str:
    return "; ".join(dict.fromkeys(reasons))


def _rejections(faults: Faults, arrivals: Arrivals, origin: Origin) -> list[Rejection]:
    rejections = []
    for place in sorted({*faults.fatal, *faults.dropped}):
        kept = place not in faults.fatal
        reason = faults.fatal.get(place) or (
            f"{_joined(faults.dropped[place])} (the rest of the event was kept)"
        )
        position = arrivals.positions[place]
        rejections.append(Rejection(origin.source, position, reason, kept, origin.file_digest))
    return rejections


def _losses(lost: list[Lost], arrivals: Arrivals, origin: Origin, read: list[Event]) -> list[Loss]:
    """A record with no readable time takes its arrival's, or in a file that of the next row."""
    dated = sorted((e.position, e.time / 1e6) for e in read if origin.from_file and e.timed)
    losses = []
    for place, model, part, id_, time in lost:
        position = arrivals.positions[place]
        if time is None and dated:
            time = dated[min(bisect_left(dated, (position,)), len(dated) - 1)][1]
        elif time is None:
            time = min(arrivals.times[place], origin.now)
        if id_ is None and origin.from_file:
            id_ = f"{origin.file_digest}:line {position}"  # Loading it again loses nothing more.
        losses.append(Loss(model, time, part, id_))
    return losses
