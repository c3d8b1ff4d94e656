"""A table's news as a batch of events, through the one reader."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.arrow import from_numpy, from_texts, to_numpy
from fairgauge.config.model import Model
from fairgauge.config.sources import SqlSource
from fairgauge.counts.events import SEEN_BEFORE, Batch, Events, Rejection
from fairgauge.read.events.fingerprints import mixed
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader
from fairgauge.read.raw import RawBatch
from fairgauge.sources.sql.cursors import Cursors
from fairgauge.sources.sql.news import News
from fairgauge.sources.sql.position import Position
from fairgauge.sources.sql.seen_rows import Trait, has_trait
from fairgauge.sources.sql.shape import Shape

_HINTS_FOR_FILES = {
    "; --time gives such rows one": "",
    "(for a file, --date-format reads other forms)": (
        "(set the source's `date_format`, if it is a date)"
    ),
}


class NewsReader:
    """Reads one source's news."""

    def __init__(
        self, source: SqlSource, models: Mapping[str, Model], shape: Shape, reader: RecordReader
    ) -> None:
        self._source, self._models, self._shape, self._reader = source, models, shape, reader
        self._names = [*models, ""]
        """By a version's index of its model."""

    def read(
        self, raw: RawBatch, cursors: Cursors, news: News, position: Position, now: float
    ) -> tuple[Batch, Bools]:
        """The batch, and which versions it rejects in whole or part. The position moves on."""
        versions, due = news.versions, np.flatnonzero(news.is_due)
        is_taken = np.bincount(versions.rows[due], minlength=len(raw)) > 0
        raw = replace(raw, positions=position.rows_taken + is_taken.cumsum())
        position.rows_taken += int(is_taken.sum())
        sent = np.full(len(raw), now)
        np.minimum.at(sent, versions.rows[news.sent > 0], news.sent[news.sent > 0])
        batch = self._read_for_their_models(
            raw, versions.rows[due], versions.models[due], sent, now
        )

        is_live = position.is_loaded and not position.needs_rereading
        revises = news.revises
        if is_live and not self._shape.has_decisions:
            # Otherwise an outcome would lose to the label in a decision's row that was revised.
            revises = revises | ~has_trait(versions.entries, Trait.OUTDATED)
        revisions = _revisions(versions.entries["cursor"], versions.rows, revises, position, now)
        is_old = news.is_known | (not is_live)
        positions = np.where(news.is_due, raw.positions[versions.rows], 0)
        version_at = _VersionFinder(positions, versions.models, self._names)
        batch.events = [
            self._with_revisions(events, version_at, revisions, is_old) for events in batch.events
        ]

        is_rejected, rows = np.zeros(len(revises), bool), np.flatnonzero(is_taken)
        first = position.rows_taken - len(rows) + 1
        for model in {rejection.model for rejection in batch.rejections} - {""}:
            rejected = [r.position for r in batch.rejections if r.model == model]
            is_rejected[version_at(model, np.array(rejected))] = True
        batch.rejections = [
            self._located(rejection, cursors.described(rows[rejection.position - first]))
            for rejection in batch.rejections
        ]
        return batch, is_rejected

    def _read_for_their_models(
        self, raw: RawBatch, rows: Ints, models: Ints, sent: Floats, now: float
    ) -> Batch:
        """Read each row for the models to which it is news, which may be only some of its own."""
        origin = Origin([self._source.origin], now, self._source.model, needs_time=True)
        batch, audiences = Batch(), np.zeros(len(raw), np.uint64)
        np.add.at(audiences, rows, mixed((models + 2).astype(np.uint64)))
        for audience in np.unique(audiences[rows]):
            chosen = np.flatnonzero(audiences == audience)
            arrivals = Arrivals(raw.take(chosen), np.zeros(len(chosen), np.int64), sent[chosen])
            names = {self._names[index] for index in models[rows == chosen[0]].tolist()}
            batch.extend(_only_for(names, self._reader.read(arrivals, origin)))
        return batch

    def _with_revisions(
        self, events: Events, version_at: "_VersionFinder", revisions: pa.Array, is_old: Bools
    ) -> Events:
        model, columns = events
        versions = version_at(model, to_numpy(columns["position"]))
        if not self._models[model].fields.revision:
            index = columns.schema.get_field_index("revision")
            columns = columns.set_column(index, "revision", revisions.take(from_numpy(versions)))
        return Events(model, columns.append_column(SEEN_BEFORE, from_numpy(is_old[versions])))

    def _located(self, rejection: Rejection, cursor: str | None) -> Rejection:
        """A rejection that says where in the table its row is."""
        reason = rejection.reason
        for hint, replacement in _HINTS_FOR_FILES.items():
            reason = reason.replace(hint, replacement)
        if cursor:
            reason += f" [at {self._shape.cursor} {cursor}]"
        return rejection._replace(reason=reason)


class _VersionFinder:
    """Finds a version's index from its model and its row's position."""

    def __init__(self, positions: Ints, models: Ints, names: list[str]) -> None:
        self._positions, self._models, self._names = positions, models, names

    def __call__(self, model: str, positions: Ints) -> Ints:
        own = np.flatnonzero(self._models == self._names.index(model))
        own = own[self._positions[own].argsort()]
        return own[self._positions[own].searchsorted(positions)]


def _revisions(
    cursors: Floats, rows: Ints, revises: Bools, position: Position, now: float
) -> pa.Array:
    """The revision of each version that `revises`: the time now, and a little more for each cursor.

    The cursors themselves would not do, since those of two tables need not be comparable.
    """
    chosen = np.flatnonzero(revises)
    chosen = chosen[rows[chosen].argsort(kind="stable")]
    in_order = cursors[chosen]
    steps = np.append(True, in_order[1:] != in_order[:-1])[: len(chosen)].cumsum()
    micros = (max(position.revision, int(now * 1e6)) + steps).tolist()
    position.revision = max([position.revision, *micros[-1:]])
    index = np.zeros(len(revises), np.int64)
    index[chosen] = np.arange(len(chosen)) + 1
    texts = [None, *(f"{n // 10**6}.{n % 10**6:06}" for n in micros)]
    return from_texts(texts).take(from_numpy(index))


def _only_for(models: Collection[str], batch: Batch) -> Batch:
    """A batch without what it holds for other models than these. The name of none is empty."""
    batch.events = [events for events in batch.events if events.model in models]
    batch.losses = [loss for loss in batch.losses if (loss.model or "") in models]
    batch.rejections = [rejection for rejection in batch.rejections if rejection.model in models]
    batch.arrived = [(model, rows) for model, rows in batch.arrived if (model or "") in models]
    return batch
