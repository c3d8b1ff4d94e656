"""Turns a file's rows into the JSON events that `fairgauge send` delivers."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_EVENT_BYTES, MAX_VALUE_LENGTH
from fairgauge.base.times import to_datetime
from fairgauge.config.model import Attribute, Fields, Model
from fairgauge.counts.events import FILE_KEY, Batch
from fairgauge.read.events.column_check import SettingError
from fairgauge.read.events.files import EventFile
from fairgauge.read.events.loss_reports import LossReport
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import model_names
from fairgauge.read.raw import Record
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.query import Query
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.read.values import is_nothing
from fairgauge.send.outcome import Outcome
from fairgauge.send.reports import as_report, nearest_times

_USUAL = tuple(name for name, field in Fields.model_fields.items() if field.default)
_OTHER_COLUMNS = "fairgauge_other_columns"
"""The key that stands for columns that are not sent, one of which may be the decision."""
_ANY_MODEL = "NAME"
_NO_CONFIG = "With no configuration, only the usual column names and values are known"


class Row(NamedTuple):
    """One row of the file, as the message that is sent for it."""

    line: int
    key: bytes
    event: bytes
    lost: str | None
    """What the service will leave out of it, as far as is known here."""
    is_report: bool = False
    """It only tells the service that its row was lost."""


def _assumed_model(path: Path | NamedFile | Query, options: FileOptions) -> Model:
    """The usual fields, with every other column as a possible attribute."""
    table = Table(path, _USUAL, options)
    others = [name.strip() for name in table.columns if name.strip() and loose(name) not in _USUAL]
    attributes = {name: Attribute.model_construct(field=name) for name in others}
    return Model.model_construct(threshold=0.5, attributes=attributes)


def _ids_by_line(batch: Batch) -> dict[int, dict[str, str]]:
    """For each line, the models that can read its event, each with the id that it reads."""
    ids = defaultdict[int, dict[str, str]](dict)
    for model, columns in batch.events:
        lines = columns["position"].to_pylist()
        for line, id_ in zip(lines, columns["id"].to_pylist(), strict=True):
            ids[line][model] = id_
    return ids


def _as_field(names: Sequence[str]) -> str | list[str]:
    """Some models, as an event names them."""
    return names[0] if len(names) == 1 else [*names]


class OutgoingFile(EventFile):
    """A file as JSON events, from which the service reads what `ingest` would from the file."""

    def __init__(
        self,
        path: Path | NamedFile | Query,
        models: Mapping[str, Model] | None,
        defaults: Sequence[str],
        time: float | None,
        options: FileOptions,
    ) -> None:
        self._configured, self._named = models is not None, tuple(dict.fromkeys(defaults))
        if models is None:
            models = dict.fromkeys(defaults or [_ANY_MODEL], _assumed_model(path, options))
        try:
            super().__init__(path, models, defaults, time, options)
        except SettingError as error:
            if self._configured:
                raise
            raise InputError(f"{error}\n{_NO_CONFIG}: give the service's with --config.") from None
        if not self._configured:
            self.notices.append(f"{_NO_CONFIG}; other columns are sent as they are written.")
        if not self.has_ids and any(len(spec.fields.id) > 1 for spec in self._models.values()):
            raise InputError(f"{path}: an id of several columns cannot be made up; add the columns")

    def _known_models(self, names: set[str]) -> tuple[str, ...]:
        if self._configured:
            return super()._known_models(names)
        # Only the service knows which there are, and which gets the rows that name none.
        stated = names if self._named else names - {_ANY_MODEL}
        return tuple(sorted(name for name in stated if 0 < len(name) <= MAX_VALUE_LENGTH))[:1000]

    def rows(self, outcome: Outcome, head: str | None = None) -> Iterator[Row]:
        """The rows to send. In place of one that `ingest` would reject goes a report of it."""
        for arrivals, origin in self._arrivals(time.time, lambda _: time.time()):
            yield from self._rows_of(arrivals, origin, outcome, head)

    def _rows_of(
        self, arrivals: Arrivals, origin: Origin, outcome: Outcome, head: str | None
    ) -> Iterator[Row]:
        raw, numbers = arrivals.raw, arrivals.numbers
        time_path = next(iter(self._models.values())).fields.time
        file = f"{origin.file_digest} {head}" if head else origin.file_digest
        # The rows are read as the service will read them, if its configuration is known.
        batch = self._reader.read(arrivals, origin) if self._configured else Batch()
        faults = {rejection.position: rejection for rejection in batch.rejections}
        ids = _ids_by_line(batch)
        times: list[float | None] = []
        for row, record in enumerate(raw.records()):
            line = raw.positions.item(row)
            fault = faults.get(line)
            made_up_id = None if numbers is None else f"{origin.file_digest}:{numbers[row]}"
            try:
                if isinstance(record, InputError):
                    raise record
                if fault and not fault.partial and line not in ids:
                    raise InputError(fault.reason)
                if self._configured:
                    key = self._complete(record, ids.get(line, {}))
                    if origin.has_other_columns and self._deciding_paths.isdisjoint(record):
                        record[_OTHER_COLUMNS] = True
                else:
                    key = self._complete_unconfigured(record, made_up_id)
                record.setdefault(FILE_KEY, file)
                if len(event := msgspec.json.encode(record)) > MAX_EVENT_BYTES:
                    raise InputError(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
            except InputError as error:
                outcome.reject(line, str(error))
                readable = {} if isinstance(record, InputError) else record
                if not self._is_subject_record(readable):
                    times = times or nearest_times(raw, time_path, origin)
                    id_ = origin.id_of_lost(arrivals, row)
                    report = LossReport(str(error), 1, id_, times[row] or self._time)
                    event = as_report(self._with_model({FILE_KEY: file} | readable), report)
                    yield Row(line, id_.encode(errors="replace"), event, None, is_report=True)
            else:
                # Only the service knows whether a model that objects to a shared row decided it.
                lost = fault.reason if fault and not batch.shared else None
                yield Row(line, key.encode(), event, lost)

    @cached_property
    def _deciding_paths(self) -> set[str]:
        return {path for spec in self._every_model.values() for path in spec.deciding_paths}

    def _is_subject_record(self, record: Record) -> bool:
        """Whether a record only describes a subject, so that its loss is no model's."""
        filled = {path for path, value in record.items() if not is_nothing(value)}
        specs = self._every_model.values()
        parts = {p for s in specs for p in (*s.fields.id, *s.deciding_paths, *s.outcome_paths)}
        return filled.isdisjoint(parts) and any(spec.fields.subject in filled for spec in specs)

    def _with_model(self, record: Record) -> Record:
        """The record, for the models of `--model` unless it names its own."""
        names = self._defaults if self._configured else self._named
        paths = {self._every_model[name].fields.model for name in names}
        if all(is_nothing(record.get(path)) for path in paths):
            return record | {path: _as_field(names) for path in paths}
        return record

    def _complete(self, record: Record, ids: Mapping[str, str]) -> str:
        """Add what only the file and the command say, and return the message's key.

        `ids` has the record's id for each model that can read it.
        """
        for name in ids or [next(iter(self._models))]:
            fields = self._every_model[name].fields
            if self._time is not None and is_nothing(record.get(fields.time)):
                record[fields.time] = to_datetime(self._time).isoformat()
            if ids and not self.has_ids:
                record[fields.id[0]] = ids[name]
        if not ids:  # It is a subject record.
            return str(record.get(fields.subject))
        paths = [self._every_model[name].fields.model for name in (*self._defaults, *ids)]
        stated = (model_names(record.get(path)) for path in paths)
        named = next((names for names in stated if not ids.keys().isdisjoint(names)), ())
        for name in (names := named or self._defaults or [*ids]):
            record[self._every_model[name].fields.model] = _as_field(names)
        return next(iter(ids.values()))

    def _complete_unconfigured(self, record: Record, made_up_id: str | None) -> str:
        """Complete a record without a configuration, and return the message's key.

        Only the rules that hold for files and not for messages are checked. The service does the
        rest.
        """
        decides = any(not is_nothing(record.get(name)) for name in ("decision", "score"))
        blank = not decides and ("decision" in record or "score" in record)
        if (blank and is_nothing(record.get("label"))) or (made_up_id and not decides):
            raise InputError("the decision or score is empty")
        if is_nothing(record.get("time")):
            if self._time is not None:
                record["time"] = to_datetime(self._time).isoformat()
            elif decides:
                raise InputError("no time in 'time'; --time gives such rows one")
        if made_up_id:
            record["id"] = made_up_id
        if self._named and record.get("model") in (None, ""):
            record["model"] = _as_field(self._named)
        for name in list(record):
            record.setdefault(loose(name), record[name])
        return str(record.get("id"))
