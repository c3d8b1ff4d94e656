"""A file as batches of events."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from fairgauge.ingest.header import loose
from fairgauge.ingest.model_reader import Arrivals, Origin, getter
from fairgauge.ingest.records import RECORDS_AT_ONCE, RecordReader
from fairgauge.ingest.survey import (
    VALUES_KEPT,
    FileOptions,
    Spellings,
    refuse_other_coding,
    rewrite,
    sound_rows,
)
from fairgauge.ingest.tables import open_table
from fairgauge.schema.errors import InputError, quote, suggest
from fairgauge.schema.events import FILE_SOURCE, Batch
from fairgauge.schema.model import Model

BATCH_ROWS = 100_000


def attribute_paths(name: str, model: Model) -> list[str]:
    field = model.attributes[name].field
    return [field] if field else [name, f"attributes.{name}"]


def _paths(model: Model) -> list[str]:
    fields = model.fields.model_dump()
    attributes = [path for name in model.attributes for path in attribute_paths(name, model)]
    return [*fields.pop("id"), *fields.values(), *attributes]


class EventFile:
    """Opening it reads the file through once, and raises if it cannot be loaded as it is."""

    def __init__(
        self,
        path: Path,
        models: Mapping[str, Model],
        model: str | None,
        time: float | None,
        options: FileOptions,
        subjects: bool = False,
    ) -> None:
        self._subjects = subjects
        self._model = model or (next(iter(models)) if len(models) == 1 else None)
        only = None if subjects else self._model
        self._models = {only: models[only]} if only else models
        self._reader, self._time = RecordReader(models), time
        self.notices: list[str] = []
        # A subject record serves every model and a row may name any, so all their columns are read.
        specs = models.values()
        paths = [path for spec in specs for path in _paths(spec)]
        self.table = table = open_table(
            path,
            dict.fromkeys([*paths, *(path.partition(".")[0] for path in paths)]),
            optional=[name for s in specs for name in (s.fields.label, s.fields.label_time)],
            encoding=options.encoding,
            sheet=options.sheet,
        )
        try:
            self._has_ids = self._check_columns()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

        routed = any(self._has(path) for s in specs for path in (s.fields.model, s.fields.subject))
        specs = specs if routed else self._models.values()
        times = {name for spec in specs for name in (spec.fields.time, spec.fields.label_time)}
        numbers = {spec.fields.score for spec in specs}
        for spec in specs:
            binned = [name for name, attribute in spec.attributes.items() if attribute.bins]
            numbers |= {path for name in binned for path in attribute_paths(name, spec)}
        found = set(table.found)
        self._survey(Spellings(times & found, numbers & found, options, table.delimiter))

    def _has(self, path: str) -> bool:
        return path in self.table.found or path.partition(".")[0] in self.table.found

    def _lacks(self, what: str, path: str) -> str:
        return f"no column {quote(path)} for {what}; {suggest(path, self.table.columns)}"

    def _check_columns(self) -> bool:
        """Refuse a file that lacks what it needs, and return whether it has ids."""
        if self._subjects:
            paths = [spec.fields.subject for spec in self._models.values()]
            if not any(map(self._has, paths)):
                raise InputError(self._lacks("the subject", paths[0]))
            return True
        if self._model is None:
            if not any(self._has(spec.fields.model) for spec in self._models.values()):
                raise InputError(f"no column names the model; use --model: {[*self._models]}")
            return any(all(map(self._has, spec.fields.id)) for spec in self._models.values())
        model = self._models[self._model]
        fields, mapping = model.fields, f"\nColumns are mapped in models.{self._model}.fields."
        decides = self._has(fields.decision) or self._has(fields.score)
        absent = [a for a in model.attributes if not any(map(self._has, attribute_paths(a, model)))]
        no_id = [path for path in fields.id if not self._has(path)]
        if not decides:
            lack = self._lacks("the decision", fields.decision)
            if no_id or not (self._has(fields.label) or len(absent) < len(model.attributes)):
                raise InputError(f"{lack}{mapping}")
            self.notices.append("The file has no decisions: its rows join them by id.")
            return True
        if not self._has(fields.decision) and model.threshold is None:
            raise InputError(f"scores but no decisions; set models.{self._model}.threshold")
        if not self._has(fields.time) and self._time is None:
            lack = self._lacks("the time", fields.time)
            raise InputError(f"{lack}{mapping} Or give every row one time with --time.")
        for path in no_id:
            # Loaded without their ids, decisions could never be joined or told from a second load.
            if get_close_matches(loose(path), map(loose, self.table.columns), cutoff=0.8):
                raise InputError(self._lacks("the id", path) + mapping)
            self.notices.append(f"No column {quote(path)}: later labels cannot join these rows.")
        for name in () if self._has(fields.subject) else absent:
            lack = self._lacks(f"{name}, so it is (unknown)", attribute_paths(name, model)[0])
            self.notices.append(f"There is {lack}")
        if not self._has(fields.label) and "label" in fields.model_fields_set:
            self.notices.append(f"There is {self._lacks('the label', fields.label)}")
        return not no_id

    def _survey(self, spellings: Spellings) -> None:
        model = self._models[self._model] if self._model else None
        coded = {key: getattr(model.fields, key) for key in ("decision", "label") if model}
        seen = [
            (key, getter(path), set[object]()) for key, path in coded.items() if self._has(path)
        ]
        for rows in sound_rows(self.table.rows()):
            spellings.see(rows)
            for _, get, values in seen:
                for _, record in rows:
                    if len(values) < VALUES_KEPT and type(value := get(record)) not in (dict, list):
                        values.add(value)
        try:
            self._rewrites = spellings.settle()
            for key, _, values in seen:
                mend = (
                    f"say what they mean in models.{self._model}.{key}_values, "
                    "such as {positive: [a], negative: [b]}"
                )
                refuse_other_coding(key, values, getattr(model, f"{key}_values"), mend)
        except InputError as error:
            raise InputError(f"{self.table.path}: {error}") from None

    def _pieces(self) -> Iterator[tuple[range, list[tuple[int, Any]]]]:
        """Some rows at a time, with the numbers that stand in for ids where a file has none."""
        rows, done = self.table.rows(), 0
        while some := list(islice(rows, RECORDS_AT_ONCE)):
            yield range(done + 1, done + len(some) + 1), some
            done += len(some)

    @cached_property
    def digest(self) -> str:
        with self.table.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]

    def batches(self, clock: Callable[[], float], first_loaded_at: float) -> Iterator[Batch]:
        prefix = None if self._has_ids else f"{self.digest}:"
        source = FILE_SOURCE + self.table.path.name.encode(errors="replace").decode()
        # Rows without a time get the same one at every load, or each load would look newer than
        # the corrections that came after the first.
        fallback = first_loaded_at if self._time is None else self._time
        batch, needs_time = Batch(), self._time is None
        for numbers, some in self._pieces():
            positions, records = zip(*some, strict=True)
            for record in records if self._rewrites else ():
                if type(record) is dict:
                    rewrite(record, self._rewrites)
            origin = Origin(
                source, clock(), self._model, prefix, True, needs_time, self._subjects, self.digest
            )
            self._reader.add(
                batch, Arrivals(records, positions, [fallback] * len(some), numbers), origin
            )
            if batch.size >= BATCH_ROWS:
                yield batch
                batch = Batch()
        if batch.size:
            yield batch
