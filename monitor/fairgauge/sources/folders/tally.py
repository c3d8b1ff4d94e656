"""What can still be told of a file that cannot be loaded: how many rows, whose, and of when."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.base.times import HOUR
from fairgauge.config.model import Model
from fairgauge.counts.events import actual_part
from fairgauge.counts.file_rows import Span
from fairgauge.read.columns import NO_TIME, distinct, read_ids, read_times
from fairgauge.read.events.records import model_names
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.sources.folders.settings import Settings

_IDS_FROM_A_BATCH = 200


@dataclass
class Tally:
    """A file's rows, as far as they can be counted without being understood."""

    holds_events: bool
    """Whether it has columns that the models read."""
    parts: dict[str, list[str]]
    """What each model would have got from its rows, named as in `Loss`."""
    columns: int
    rows: int = 0
    by_model: defaultdict[str | None, Counter[int | None]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """Rows by the model that they name, and by the last second with a row in their hour."""
    span: Span | None = None
    some_ids: list[str] = field(default_factory=list)


def tally_of(file: NamedFile, settings: Settings) -> Tally | None:
    """A file's tally, or None if not even its rows can be told apart."""
    for options in (settings.options, replace(settings.options, encoding="latin-1")):
        with suppress(Exception):  # Whatever stopped its load may well stop this.
            return _tally(file, settings, options)
    return None


def _tally(file: NamedFile, settings: Settings, options: FileOptions) -> Tally:
    models = settings.models
    fields = models[(*settings.defaults, *models)[0]].fields
    telling = {
        p for m in models.values() for p in (*m.deciding_paths, *m.outcome_paths, *m.fields.id)
    }
    paths = [*telling, fields.time, fields.model, fields.subject]
    table = Table(file, paths, options, paths)
    spellings = _spellings(table, fields.time, options)
    holds_events = len(table.found) > 1 and any(map(table.has, telling))
    parts = {name: _parts_in(table, model) for name, model in models.items()}
    tally = Tally(holds_events, parts, len(table.columns))
    every_time = [np.zeros(0, np.int64)]
    for raw in table.batches():
        times = read_times("time", (spellings.standardize(raw) if spellings else raw)[fields.time])[
            0
        ]
        every_time.append(times[times != NO_TIME])
        _add_rows(tally, raw, times, fields.model)
        if len(fields.id) == 1:
            ids = read_ids("id", raw[fields.id[0]])[0].to_pylist()
            tally.some_ids += filter(None, ids[:: max(len(ids) // _IDS_FROM_A_BATCH, 1)])
    if len(stated := np.hstack(every_time)):
        tally.span = Span.of(stated)
    return tally


def _spellings(table: Table, time_path: str, options: FileOptions) -> Spellings | None:
    """What writes its times the standard way, unless they are the very thing that is in doubt."""
    spellings = Spellings(table, {time_path}, set(), options)
    try:
        for raw in table.batches():
            spellings.see(raw)
        spellings.settle()
    except InputError:
        return None
    return spellings


def _parts_in(table: Table, model: Model) -> list[str]:
    outcomes = zip(
        ["label", *map(actual_part, model.actual_paths)], model.outcome_paths, strict=True
    )
    late_parts = [part for part, path in outcomes if table.has(path)]
    return ["decision"] if any(map(table.has, model.deciding_paths)) else late_parts


def _add_rows(tally: Tally, raw: RawBatch, times: Ints, model_path: str) -> None:
    tally.rows += len(raw)
    values, codes = distinct(raw[model_path])
    for code in np.unique(codes).tolist():
        of_model = times[codes == code]
        seconds = np.sort(of_model[of_model != NO_TIME]) // 10**6
        _, numbers = np.unique(seconds // HOUR, return_counts=True)
        by_time = Counter[int | None]({None: len(of_model) - len(seconds)})
        by_time.update(
            dict(zip(seconds[numbers.cumsum() - 1].tolist(), numbers.tolist(), strict=True))
        )
        for model in model_names(values[code]) or [None]:
            tally.by_model[model] += by_time
