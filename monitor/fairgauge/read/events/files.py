"""A file as batches of events."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.counts.events import FILE_SOURCE, Batch
from fairgauge.read.events.column_check import ColumnCheck
from fairgauge.read.events.event_survey import EventSurvey
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader
from fairgauge.read.raw import top_names
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused

BATCH_ROWS = 100_000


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
        # A subject record serves every model and a row may name any, so all their columns are read.
        specs = models.values()
        optional = [name for s in specs for name in (*s.outcome_paths, s.fields.label_time)]
        scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, scratch.close)
        self.table = table = Table(path, self._reader.paths, options, optional, scratch)
        try:
            check = ColumnCheck(table, self._models, self._model, time, subjects)
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None
        self.has_ids, self.notices = check.has_ids, check.notices

        routed = any(table.has(path) for s in specs for path in (s.fields.model, s.fields.subject))
        survey = EventSurvey(table, models if routed else self._models, self._model, options)
        refuse_unused(options, [table], survey.times, survey.numbers)
        for batch in table.batches():
            survey.see(batch)
        self._spellings = survey.settle()
        if any(map(table.has, survey.numbers)):
            survey.check_numbers(survey.survey_numbers(table.batches()))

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
