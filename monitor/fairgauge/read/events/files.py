"""A file as batches of events."""

import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.counts.events import FILE_SOURCE, Batch
from fairgauge.counts.file_plan import IdColumns, LoadPlan, NewFile
from fairgauge.counts.file_rows import Span
from fairgauge.counts.removals import name_digests
from fairgauge.read.columns import NO_TIME, distinct, read_times
from fairgauge.read.events.column_check import EventColumns, check_event_columns
from fairgauge.read.events.event_survey import EventSurvey
from fairgauge.read.events.fingerprints import earlier_copies, fingerprints
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader, model_names
from fairgauge.read.events.row_identity import StandInIds, digest_in_any_order, digest_in_order
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.query import Query
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused
from fairgauge.read.tables.text import CsvFile, JsonFile

BATCH_ROWS = 100_000
_ROWS_IN_A_PIECE = BATCH_ROWS // 4


class EventFile:
    """A file of events. Opening it reads it through, and raises if it cannot be loaded as it is."""

    def __init__(
        self,
        file: Path | NamedFile | Query,
        models: Mapping[str, Model],
        defaults: Sequence[str],
        time: float | None,
        options: FileOptions,
        subjects: bool = False,
        old_ids: Iterable[IdColumns] = (),
    ) -> None:
        """Each of the `defaults` gets the rows that name no model.

        `old_ids` are those that `readings` may be asked for.
        """
        self.file = file if isinstance(file, Query) else NamedFile.of(file)
        self._subjects, self._every_model = subjects, models
        self._plan: LoadPlan | None = None
        self._defaults = tuple(dict.fromkeys(defaults or (models if len(models) == 1 else ())))
        self._models = models
        if self._defaults and not subjects:
            self._models = {name: models[name] for name in self._defaults}
        self._reader, self._time = RecordReader(models), time
        # A subject record serves every model and a row may name any, so all their columns are read.
        specs = models.values()
        optional = [name for s in specs for name in (*s.outcome_paths, s.fields.label_time)]
        scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, scratch.close)
        paths = [*dict.fromkeys(chain(self._reader.paths, *old_ids))]
        self.table = table = Table(self.file, paths, options, optional, scratch)
        self.has_ids, self.notices = self._check_columns()

        routed = any(table.has(path) for s in specs for path in (s.fields.model, s.fields.subject))
        survey = EventSurvey(table, models if routed else self._models, self._defaults, options)
        refuse_unused(options, [table], survey.times, survey.numbers)
        for batch in table.batches():
            survey.see(batch)
        self._spellings = survey.settle()
        if any(map(table.has, survey.numbers)):
            survey.check_numbers(survey.survey_numbers(table.batches()))

    def _check_columns(self) -> EventColumns:
        """Refuse the file unless it suits each of the models that get its rows."""
        checks = []
        for name in self._defaults or [None]:
            whose = f"for model {name}, " if len(self._defaults) > 1 else ""
            try:
                check = check_event_columns(
                    self.table,
                    self._models,
                    name,
                    has_stated_time=self._time is not None,
                    is_of_subjects=self._subjects,
                )
            except InputError as error:
                raise type(error)(f"{self.file}: {whose}{error}") from None
            checks.append((name, check))
        if len({check.has_ids for _, check in checks}) > 1:
            lacking = next(name for name, check in checks if not check.has_ids)
            raise InputError(
                f"{self.file}: it has ids for some of the models, but none for {lacking}; load it "
                "for each model by itself"
            )
        notices = (
            notice if all(notice in other.notices for _, other in checks) else f"{name}: {notice}"
            for name, check in checks
            for notice in check.notices
        )
        return EventColumns(checks[0][1].has_ids, [*dict.fromkeys(notices)])

    @property
    def _has_no_order(self) -> bool:
        """Whether the same rows may come in another order when it is read again."""
        return isinstance(self.file, Query) or self.file.is_pipe

    @cached_property
    def digest(self) -> str:
        """A hash of its content, by which the store knows that it was loaded before."""
        if self._has_no_order and self.has_ids:
            return digest_in_any_order(map(self._whole_fingerprints, self._pieces()))
        if isinstance(self.file, Query):
            return digest_in_order(map(self._whole_fingerprints, self._pieces()))
        return self.table.digest

    def _whole_fingerprints(self, raw: RawBatch) -> Ints:
        """Each row's hash, of all that is read of it."""
        specs = self._every_model.values()
        times = {path for spec in specs for path in (spec.fields.time, spec.fields.label_time)}
        return fingerprints(raw, self._reader.paths, times)

    def _lost_fingerprints(self, raw: RawBatch) -> Ints:
        """Hashes that tell each row from an equal one of another load, which is another loss.

        Only a row with a time that the same query gives again is sure to be the same row.
        """
        of_load, of_query = (name_digests([text])[0] for text in (self.digest, self.file.name))
        is_timed = self._decision_times(raw, None) != NO_TIME
        is_known = is_timed & isinstance(self.file, Query)
        return self._whole_fingerprints(raw) ^ np.where(is_known, of_query, of_load)

    def _pieces(self) -> Iterator[RawBatch]:
        for whole in self.table.batches():
            for first in range(0, len(whole), _ROWS_IN_A_PIECE):
                rows = np.arange(first, min(first + _ROWS_IN_A_PIECE, len(whole)))
                yield self._spellings.standardize(whole.take(rows))

    def describe(self, had_no_ids: Callable[[NewFile], bool]) -> NewFile | None:
        """What tells it from other files, or None if it holds no decision with a time.

        `had_no_ids` says whether a file without ids was loaded over some of its span. Only then
        does a file with ids need fingerprints.
        """
        specs, has = self._models.values(), self.table.has
        if self._subjects or not any(has(path) for spec in specs for path in spec.deciding_paths):
            return None
        times, names = [np.zeros(0, np.int64)], set(self._defaults)
        prints = [np.zeros(0, np.int64)]
        for raw in self._pieces():
            times.append(self._decision_times(raw, self._time))
            for path in {spec.fields.model for spec in specs} & raw.columns.keys():
                names |= {name for value in distinct(raw[path])[0] for name in model_names(value)}
            if not self.has_ids:
                prints.append(self._fingerprints(raw))
        every_time = np.hstack(times)
        if not len(stated := every_time[every_time != NO_TIME]):
            return None
        span, id_columns = Span.of(stated), list[str]()
        if self.has_ids:
            id_columns = [path for s in specs if all(map(has, s.fields.id)) for path in s.fields.id]
        file = NewFile(
            self.digest,
            self.file.name.encode(errors="replace").decode(),
            self._known_models(names),
            span,
            tuple(dict.fromkeys(id_columns)),
            np.hstack(prints),
            every_time,
        )
        if self.has_ids and had_no_ids(file):
            return replace(file, prints=np.hstack([*map(self._fingerprints, self._pieces())]))
        return file

    def _known_models(self, names: set[str]) -> tuple[str, ...]:
        return tuple(sorted(names & self._every_model.keys()))

    def _decision_times(self, raw: RawBatch, otherwise: float | None) -> Ints:
        times = np.full(len(raw), NO_TIME if otherwise is None else round(otherwise * 1e6))
        for path in {spec.fields.time for spec in self._models.values()} & raw.columns.keys():
            stated = read_times("time", raw[path])[0]
            times = np.where(stated == NO_TIME, times, stated)
        return times

    def _fingerprints(self, raw: RawBatch) -> Ints:
        """Each row's hash, without its ids, so that a copy that has gained ids is known as one."""
        specs = self._every_model.values()
        times = {path for spec in specs for path in (spec.fields.time, spec.fields.label_time)}
        ids = {path for spec in specs for path in spec.fields.id}
        ids -= times | {spec.fields.subject for spec in specs}
        prints = fingerprints(raw, set(self._reader.paths) - ids, times)
        # A row without a time is rejected whatever it holds, as is a total that changes every day.
        return np.where(self._decision_times(raw, self._time) == NO_TIME, 0, prints)

    def find_copy(self, digests: Collection[str]) -> tuple[str, int] | None:
        """The longest of some files that this one's text starts with, and its number of rows."""
        if isinstance(self.file, Query):
            return None
        if not (self.table.is_a(CsvFile, JsonFile) and self.file.local.is_file()):
            return None
        if not (copies := [*earlier_copies(self.file.local, digests)]):
            return None
        digest, lines = copies[-1]
        return digest, sum(int((raw.positions <= lines).sum()) for raw in self.table.batches())

    def follow(self, plan: LoadPlan) -> None:
        """Give only the rows that the plan says are due, under the ids that it has for them."""
        self._plan = plan
        if plan.notice:
            self.notices.append(plan.notice)

    def _arrivals(
        self,
        clock: Callable[[], float],
        first_loaded_at: Callable[[str], float],
        numbered: bool = False,
    ) -> Iterator[tuple[Arrivals, Origin]]:
        """The rows to read, in pieces. A file with ids may be `numbered` as if it had none."""
        read = {loose(name) for name in top_names(self._reader.paths)}
        has_other_columns = any(loose(name) not in read for name in self.table.columns)
        stand_ins = StandInIds(self._lost_fingerprints)
        # A pipe may hold a file that was loaded by its name, and is then no newer than that.
        is_pipe = isinstance(self.file, NamedFile) and self.file.is_pipe
        aliases = [self.table.digest] if is_pipe and self.has_ids else []
        for raw, digest, numbers in self._by_first_copy(numbered):
            name = (self.file.name + raw.part).encode(errors="replace").decode()
            # Every load counts as the first, or it would look newer than later corrections.
            sent = np.full(len(raw), min(map(first_loaded_at, [digest, *aliases])))
            yield (
                Arrivals(raw, np.zeros(len(raw), np.int64), sent, numbers),
                Origin(
                    [FILE_SOURCE + name],
                    clock(),
                    self._defaults,
                    digest,
                    self._time is None,
                    self._subjects,
                    has_other_columns,
                    stated_time=self._time,
                    stand_in_id=stand_ins if self._has_no_order else None,
                ),
            )

    def _by_first_copy(self, numbered: bool) -> Iterator[tuple[RawBatch, str, Ints | None]]:
        """Rows, the digest of the copy that first brought them, and their numbers in that copy."""
        end = 0
        for raw in self._pieces():
            start, end = end, end + len(raw)
            if self.has_ids and not numbered:
                yield raw, self.digest, None
            elif self._plan is None:
                yield raw, self.digest, np.arange(start, end) + 1
            else:
                rows, is_due = self._plan.rows[start:end], self._plan.is_due[start:end]
                for origin in np.unique(rows.origins[is_due]).tolist():
                    chosen = np.flatnonzero(is_due & (rows.origins == origin))
                    yield raw.take(chosen), rows.digests[origin], rows.numbers[chosen]

    def batches(
        self, clock: Callable[[], float], first_loaded_at: Callable[[str], float]
    ) -> Iterator[Batch]:
        """The file's events. `first_loaded_at` says when the file of a digest was first loaded."""
        batch = Batch()
        for arrivals, origin in self._arrivals(clock, first_loaded_at):
            batch.extend(self._reader.read(arrivals, origin))
            if batch.size >= BATCH_ROWS:
                yield batch
                batch = Batch()
        if batch.size:
            yield batch

    def readings(
        self, old_ids: Iterable[IdColumns], clock: Callable[[], float]
    ) -> Iterator[tuple[Batch, dict[IdColumns, Batch]]]:
        """Pieces of the file as read today, and as read with each earlier id that it has."""
        readers = {
            columns: RecordReader({n: _with_id(m, columns) for n, m in self._every_model.items()})
            for columns in old_ids
            if all(map(self.table.has, columns))
        }
        if not readers:
            return
        for arrivals, origin in self._arrivals(clock, lambda _: clock()):
            by_column = arrivals._replace(numbers=None)
            earlier = {ids: reader.read(by_column, origin) for ids, reader in readers.items()}
            yield self._reader.read(arrivals, origin), earlier

    def readings_without_ids(
        self, clock: Callable[[], float]
    ) -> Iterator[tuple[Batch, dict[IdColumns, Batch]]]:
        """The same pairs as `readings`, with the ids that the rows had in a copy without any."""
        for arrivals, origin in self._arrivals(clock, lambda _: clock(), numbered=True):
            today = self._reader.read(arrivals._replace(numbers=None), origin)
            yield today, {(): self._reader.read(arrivals, origin)}


def _with_id(model: Model, columns: IdColumns) -> Model:
    return model.model_copy(update={"fields": model.fields.model_copy(update={"id": columns})})
