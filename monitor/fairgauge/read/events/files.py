"""A file as batches of events."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import Model
from fairgauge.counts.events import FILE_SOURCE, Batch
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import top_names
from fairgauge.read.tables.coding import other_coding
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.model_numbers import check_model_numbers, shared_codes
from fairgauge.read.tables.survey import Spellings, gather_values
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused

BATCH_ROWS = 100_000


class SettingError(InputError):
    """A file that could be loaded if its model's settings were different."""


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
        optional = [name for s in specs for name in (*s.outcome_paths, s.fields.label_time)]
        scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, scratch.close)
        self.table = table = Table(path, self._reader.paths, options, optional, scratch)
        try:
            self.has_ids = self._check_columns()
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None

        routed = any(table.has(path) for s in specs for path in (s.fields.model, s.fields.subject))
        specs = specs if routed else self._models.values()
        times = {name for spec in specs for name in (spec.fields.time, spec.fields.label_time)}
        numbers = {path for spec in specs for path in spec.number_paths}
        for spec in specs:
            binned = [name for name, attribute in spec.attributes.items() if attribute.bins]
            numbers |= {path for name in binned for path in attribute_paths(name, spec)}
        refuse_unused(options, [table], times, numbers)
        self._spellings = Spellings(table, times, numbers, options, shared_codes(specs))
        self._survey()
        if any(map(table.has, numbers)):
            rows = map(self._spellings.standardize, table.batches())
            try:
                check_model_numbers(models if routed else self._models, rows, options.real)
            except InputError as error:
                raise SettingError(f"{path}: {error}") from None

    def _lacks(self, what: str, path: str) -> str:
        return f"no column {quote(path)} for {what}; {suggest(path, self.table.columns)}"

    def _check_columns(self) -> bool:
        """Refuse a file that lacks what it needs, and return whether it has ids."""
        has = self.table.has
        if self._subjects:
            paths = [spec.fields.subject for spec in self._models.values()]
            if not any(map(has, paths)):
                raise InputError(self._lacks("the subject", paths[0]))
            return True
        if self._model is None:
            if not any(has(spec.fields.model) for spec in self._models.values()):
                raise InputError(f"no column names the model; use --model: {[*self._models]}")
            return any(all(map(has, spec.fields.id)) for spec in self._models.values())
        model = self._models[self._model]
        fields, mapping = model.fields, f"\nColumns are mapped in models.{self._model}.fields."
        decides = any(map(has, model.deciding_paths))
        absent = [a for a in model.attributes if not any(map(has, attribute_paths(a, model)))]
        if any(map(has, model.probability_paths.values())):
            if (probable := model.probable_attribute) not in absent:
                self.notices.append(
                    f"Where a row has {probable} itself, that wins over its probabilities. If it "
                    f"is only a guess, point attributes.{probable}.field at another column."
                )
            absent = [name for name in absent if name != probable]
            for group, path in model.probability_paths.items():
                if not has(path):
                    raise SettingError(self._lacks(f"the probability of {group}", path))
        no_id = [path for path in fields.id if not has(path)]
        if not decides:
            lack = self._lacks("the decision", model.deciding_paths[0])
            for name, path in model.value_paths.items():
                lack = self._lacks(f"the value {name}", path)
            if no_id or not (
                any(map(has, model.outcome_paths)) or len(absent) < len(model.attributes)
            ):
                raise SettingError(f"{lack}{mapping}")
            self.notices.append("The file has no decisions: its rows join them by id.")
            return True
        if model.rank and not has(model.rank.field):
            raise SettingError(self._lacks("the rank", model.rank.field))
        valued = [name for name, path in model.value_paths.items() if has(path)]
        if model.classes and not (has(fields.decision) or valued):
            raise SettingError(self._lacks("the decision", fields.decision) + mapping)
        if not (has(fields.decision) or valued or model.rank) and model.threshold is None:
            raise SettingError(f"scores but no decisions; set models.{self._model}.threshold")
        if not has(fields.time) and self._time is None:
            lack = self._lacks("the time", fields.time)
            raise SettingError(f"{lack}{mapping} Or give every row one time with --time.")
        for path in no_id:
            # Loaded without their ids, decisions could never be joined or told from a second load.
            if get_close_matches(loose(path), map(loose, self.table.columns), cutoff=0.8):
                raise SettingError(self._lacks("the id", path) + mapping)
            self.notices.append(f"No column {quote(path)}: later labels cannot join these rows.")
        for name in () if has(fields.subject) else absent:
            lack = self._lacks(f"{name}, so it is (unknown)", attribute_paths(name, model)[-1])
            self.notices.append(f"There is {lack}")
        if not has(fields.label) and "label" in fields.model_fields_set:
            self.notices.append(f"There is {self._lacks('the label', fields.label)}")
        for name, path in model.value_paths.items():
            if name not in valued:
                self.notices.append(f"There is {self._lacks(f'the value {name}', path)}")
        return not no_id

    def _survey(self) -> None:
        model = self._models[self._model] if self._model else None
        paths = {"decision": model.fields.decision, "label": model.fields.label} if model else {}
        if model and model.classes:
            paths.clear()
        elif model and model.rank:
            del paths["decision"]
        seen = {key: set[object]() for key in paths}
        for batch in self.table.batches():
            self._spellings.see(batch)
            for key, values in seen.items():
                gather_values(values, batch[paths[key]])
        self._spellings.settle()
        for key, values in seen.items():
            if problem := other_coding(key, values, getattr(model, f"{key}_values")):
                raise SettingError(
                    f"{self.table.path}: {problem}; say what they mean in "
                    f"models.{self._model}.{key}_values, such as {{positive: [a], negative: [b]}}"
                )

    def _arrivals(
        self, clock: Callable[[], float], first_loaded_at: float
    ) -> Iterator[tuple[Arrivals, Origin]]:
        done = 0
        models, digest = (self._model,) if self._model else (), self.table.digest
        read = {loose(name) for name in top_names(self._reader.paths)}
        has_other_columns = any(loose(name) not in read for name in self.table.columns)
        pieces = (
            whole.take(np.arange(first, min(first + BATCH_ROWS // 4, len(whole))))
            for whole in self.table.batches()
            for first in range(0, len(whole), BATCH_ROWS // 4)
        )
        for raw in map(self._spellings.standardize, pieces):
            name = (self.table.path.name + raw.part).encode(errors="replace").decode()
            numbers = None if self.has_ids else np.arange(len(raw)) + done + 1
            done += len(raw)
            # Every load counts as the first, or it would look newer than later corrections.
            sent = np.full(len(raw), first_loaded_at)
            yield (
                Arrivals(raw, np.zeros(len(raw), np.int64), sent, numbers),
                Origin(
                    [FILE_SOURCE + name],
                    clock(),
                    models,
                    digest,
                    self._time is None,
                    self._subjects,
                    has_other_columns,
                    stated_time=self._time,
                ),
            )

    def batches(self, clock: Callable[[], float], first_loaded_at: float) -> Iterator[Batch]:
        batch = Batch()
        for arrivals, origin in self._arrivals(clock, first_loaded_at):
            batch.extend(self._reader.read(arrivals, origin))
            if batch.size >= BATCH_ROWS:
                yield batch
                batch = Batch()
        if batch.size:
            yield batch
