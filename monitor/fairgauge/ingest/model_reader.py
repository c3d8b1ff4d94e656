"""Reads the records of one model as events."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat
from operator import call
from typing import Any, NamedTuple

from fairgauge.ingest import columns
from fairgauge.ingest.columns import Columns, Faults, Lost, each, is_empty
from fairgauge.ingest.values import (
    OverLimitError,
    attribute_reader,
    binary_reader,
    is_nothing,
    read_id,
    read_time,
    read_version,
    too_far_ahead,
)
from fairgauge.schema.errors import InputError, quote
from fairgauge.schema.events import Event, attribute_part
from fairgauge.schema.groups import Cell, join_values
from fairgauge.schema.limits import MAX_SECONDS_AHEAD, MAX_VALUE_LENGTH
from fairgauge.schema.model import Model
from fairgauge.schema.score_bins import score_bin

Record = dict[Any, Any]
Getter = Callable[[Record], Any]
_CELLS_REMEMBERED = 4096


@dataclass(frozen=True, slots=True)
class Origin:
    """Where records come from, and what that says about them."""

    source: str
    now: float
    model: str | None = None
    """The model of records that name none."""
    id_prefix: str | None = None
    """For a file without ids: a row's id is this and its number."""
    from_file: bool = False
    needs_time: bool = False
    """Reject a decision that has no time, instead of giving it the fallback."""
    subjects: bool = False
    """Every record is a subject record."""
    file_digest: str = ""

    @property
    def latest(self) -> float:
        return self.now + MAX_SECONDS_AHEAD


class Arrivals(NamedTuple):
    """Some records, and what is known of each."""

    records: Sequence[Any]
    """One that could not be decoded is the InputError that says why."""
    positions: Sequence[int]
    times: Sequence[float]
    """For records that have none of their own."""
    numbers: Sequence[int] = ()
    """Their places in a file without ids."""

    def only(self, places: Sequence[int]) -> "Arrivals":
        lists: Iterable[Sequence[Any]] = self
        return Arrivals(*([each[n] for n in places] if each else [] for each in lists))


def getter(path: str) -> Getter:
    """Looks up a key, or else a dotted path, in which a number picks from a list."""
    steps = path.split(".")
    if len(steps) == 1:
        return lambda record: record.get(path)

    def walk(record: Record) -> Any:
        if path in record:
            return record[path]
        value: Any = record
        for step in steps:
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            elif isinstance(value, dict):
                value = value.get(step)
            else:
                return None
        return value

    return walk


class ModelReader:
    def __init__(self, name: str, model: Model) -> None:
        self._name, self._threshold, self._fields = name, model.threshold, model.fields
        fields, attributes = model.fields, sorted(model.attributes.items())
        self._read_decision = binary_reader("decision", model.decision_values)
        self._read_label = binary_reader("label", model.label_values)
        self._attributes = [(name, spec.field) for name, spec in attributes]
        self._pair_readers = readers = [attribute_reader(name, spec) for name, spec in attributes]
        self._read_cell = lru_cache(_CELLS_REMEMBERED, typed=True)(
            lambda *values: tuple(filter(None, map(call, readers, values)))
        )
        paths = [*fields.id, *fields.model_dump(exclude={"id"}).values()]
        paths += [field or name for name, field in self._attributes]
        self._deep = [(path, getter(path)) for path in paths if "." in path]

    def lift(self, records: Sequence[Record]) -> None:
        """Copy what dotted paths name to each record's top, where every method here looks."""
        for path, walk in self._deep:
            for record in records:
                if (value := walk(record)) is not None:
                    record[path] = value

    def read(self, arrivals: Arrivals, origin: Origin, faults: Faults) -> list[Event]:
        """The events of the records that `faults` does not then refuse."""
        fields, records = self._fields, arrivals.records
        self.lift(records)
        given = Columns(records)
        if origin.id_prefix is None:
            ids = self._ids(given, faults)
        else:
            ids = [f"{origin.id_prefix}{number}" for number in arrivals.numbers]
        own_times = columns.times("time", given[fields.time], origin.latest, faults.refuse)
        times = _or_else(own_times, arrivals.times)
        if max(times) > origin.latest:
            for place, time in enumerate(times):
                if time > origin.latest:
                    faults.refuse(place, too_far_ahead("time", time))
        decisions, scores = self._decisions(given, faults)
        cells = self.attributes(given, faults)
        labels, label_times = self._labels(given, origin, faults)

        for place in [n for n, decision in enumerate(decisions) if decision is None]:
            if origin.from_file or labels[place] is None:
                known = bool(cells[place]), labels[place] is not None
                self._check_undecided(records[place], place, origin, *known, faults)
        for place, time_or_none in enumerate(own_times) if origin.needs_time else ():
            if time_or_none is None and decisions[place] is not None:
                faults.refuse(place, f"no time in {quote(fields.time)}; --time gives such rows one")
        subjects = columns.ids(given[fields.subject], faults.drop, "subject")
        versions = each(read_version, _where(decisions, given[fields.model_version]), faults.refuse)

        lost = [(place, part) for place, part in faults.dropped_parts if place not in faults.fatal]
        lost += [(n, part) for n in faults.fatal for part in self._parts(records[n], cells[n])]
        faults.lost += [Lost(n, self._name, part, ids[n] or None, own_times[n]) for n, part in lost]

        micros = _micros(times)
        events = map(
            Event,
            repeat(self._name),
            ids,
            repeat(origin.source),
            arrivals.positions,
            micros,
            [time is not None for time in own_times],
            decisions,
            [None if score is None else score_bin(score) for score in scores],
            versions,
            cells,
            labels,
            micros if is_empty(label_times) else _micros(_or_else(label_times, times)),
            [subject or None for subject in subjects] if "" in subjects else subjects,
        )
        if faults.fatal:
            return [event for place, event in enumerate(events) if place not in faults.fatal]
        return list(events)

    def _parts(self, record: Record, attributes: Cell) -> list[str]:
        """What a rejected record would have added. One that shows nothing may be a decision."""
        fields = self._fields
        if any(not is_nothing(record.get(path)) for path in (fields.decision, fields.score)):
            return ["decision"]
        if attributes and (fields.decision in record or fields.score in record):
            return ["decision"]
        parts = [attribute_part(name) for name, _ in attributes]
        return parts + ["label"] * (fields.label in record) or ["decision"]

    def has_decision_part(self, record: Record) -> bool:
        self.lift([record])
        fields = self._fields
        parts = fields.id[0], fields.decision, fields.score, fields.label
        return any(record.get(path) not in (None, "") for path in parts)

    def subject(self, record: Record, origin: Origin) -> tuple[str | None, float | None]:
        """A subject record's subject and time."""
        subject = read_id(record.get(self._fields.subject), "subject")
        return subject, read_time("time", record.get(self._fields.time), origin.latest)

    def _ids(self, given: Columns, faults: Faults) -> list[Any]:
        parts = []
        for path in self._fields.id:
            parts.append(part := columns.ids(given[path], faults.refuse))
            for place in () if all(part) else (n for n, text in enumerate(part) if not text):
                faults.refuse(place, f"no id in {quote(path)}")
        if len(parts) == 1:
            return parts[0]
        return each(_join_id, list(zip(*parts, strict=True)), faults.refuse)

    def _decisions(self, given: Columns, faults: Faults) -> tuple[list[Any], list[float | None]]:
        """The decisions and the scores."""
        decisions = each(self._read_decision, given[self._fields.decision], faults.refuse)

        def unreadable(place: int, error: InputError) -> None:
            if decisions[place] is None or isinstance(error, OverLimitError):
                faults.refuse(place, error)
            else:
                faults.drop(place, error, "score")

        scores = columns.scores(given[self._fields.score], unreadable)
        if (cut := self._threshold) is not None:
            by_score = [None if score is None else 1 if score >= cut else 0 for score in scores]
            return _or_else(decisions, by_score), scores
        for place, score in enumerate(scores):
            if score is not None and decisions[place] is None:
                reason = f"a score but no decision; set a threshold for model {self._name}"
                faults.refuse(place, reason)
        return decisions, scores

    def attributes(self, given: Columns, faults: Faults) -> list[Cell]:
        """Each is under `attributes` or else at the top, unless it has a field of its own."""
        nothing: Record = {}
        nested = [value if type(value) is dict else nothing for value in given["attributes"]]
        found = []
        for name, field in self._attributes:
            values = given[field] if field else [*map(dict.get, nested, repeat(name))]
            for key in () if field else (f"attributes.{name}", name):
                values = _or_else(values, given[key]) if key in given else values
            found.append(values)
        if not found:
            return [()] * len(nested)
        with suppress(InputError, TypeError):  # One cannot be read, or is no single value.
            return [*map(self._read_cell, *found)]

        def unreadable(name: str, place: int, error: InputError) -> None:
            if isinstance(error, OverLimitError):
                faults.refuse(place, error)
            else:
                faults.drop(place, error, attribute_part(name))

        on_faults = [partial(unreadable, name) for name, _ in self._attributes]
        pairs = map(each, self._pair_readers, found, on_faults)
        return [tuple(filter(None, row)) for row in zip(*pairs, strict=True)]

    def _labels(
        self, given: Columns, origin: Origin, faults: Faults
    ) -> tuple[list[int | None], list[float | None]]:
        drop = partial(faults.drop, part="label")
        labels = each(self._read_label, given[self._fields.label], drop)

        def unreadable(place: int, error: InputError) -> None:
            labels[place] = None
            drop(place, error)

        times = _where(labels, given[self._fields.label_time])
        return labels, columns.times("label_time", times, origin.latest, unreadable)

    def _check_undecided(
        self,
        record: Record,
        place: int,
        origin: Origin,
        has_attributes: bool,
        has_label: bool,
        faults: Faults,
    ) -> None:
        """A record without a decision must have something to join to one."""
        fields = self._fields
        if origin.id_prefix is not None:
            faults.refuse(place, "no decision or score, and no id by which one could join it")
        # In a table this is a decision whose score was NaN, not attributes sent ahead of it.
        blank = fields.score in record or fields.decision in record
        if origin.from_file and has_attributes and blank:
            reject = partial(faults.drop, part="decision") if has_label else faults.refuse
            reject(place, "the decision or score is empty")
        # A label that is there but null is a sound event with nothing to add.
        dropped = faults.dropped.get(place, [])
        if not (has_label or has_attributes) and (dropped or fields.label not in record):
            nothing_found = (
                f"no decision, score, label or attribute: looked for {quote(fields.decision)}, "
                f"{quote(fields.score)} and {quote(fields.label)}"
            )
            faults.refuse(place, "; ".join(dropped) or nothing_found)


def _or_else(values: list[Any], others: Sequence[Any]) -> list[Any]:
    if is_empty(values):
        return list(others)
    return [other if value is None else value for value, other in zip(values, others, strict=True)]


def _where(known: list[Any], values: list[Any]) -> list[Any]:
    """The values that belong to something known. The others are not even read."""
    if is_empty(values):
        return values
    return [None if key is None else value for key, value in zip(known, values, strict=True)]


def _micros(times: list[float]) -> list[int]:
    return [round(time * 1e6) for time in times]


def _join_id(parts: tuple[str | None, ...]) -> str:
    if len(joined := join_values(filter(None, parts))) > 2 * MAX_VALUE_LENGTH:
        raise InputError(f"the id's parts are longer than {2 * MAX_VALUE_LENGTH} characters")
    return joined
