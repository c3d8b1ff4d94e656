"""Books as lost the rows that a retraction keeps out of a period that is being corrected.

An update brings a retracted row back. The rows that needed none stay out, and without this the
corrected rows would pass for the whole period.
"""

from collections.abc import Collection, Mapping

import numpy as np

from fairgauge.config.model import Model
from fairgauge.config.sources import SqlSource
from fairgauge.counts.events import Batch, Loss, Rejection, cells_of_events
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader
from fairgauge.read.raw import RawBatch
from fairgauge.sources.sql.position import Position
from fairgauge.store.decisions.mended_periods import MendedPeriods

_REASON = (
    "retracted, and not corrected when other decisions of its period were; take it in with "
    "`ingest --sql ... --replace`, or retract the period again"
)


class LeftOut:
    """Finds such rows among one source's."""

    def __init__(
        self,
        source: SqlSource,
        models: Mapping[str, Model],
        fed: Collection[str],
        periods: MendedPeriods,
    ) -> None:
        """`fed` are the models whose decisions the table may hold."""
        self._source, self._models, self._fed, self._periods = source, models, fed, periods
        self._reader = RecordReader(models)

    def retractions(self) -> set[str]:
        """The names of the retractions whose periods are being corrected."""
        return self._periods.retractions(self._fed)

    def losses(
        self, raw: RawBatch, retractions: Collection[str], position: Position, now: float
    ) -> Batch:
        """The losses among some rows, each under its id so that it counts once.

        The position moves on, since it numbers the rows in `fairgauge rejected`.
        """
        source, batch, sent = self._source.origin, Batch(), round(now * 1e6)
        arrivals = Arrivals(raw, np.zeros(len(raw), np.int64), np.full(len(raw), now))
        origin = Origin([source], now, self._source.model, needs_time=True)
        for model, offered in self._reader.read(arrivals, origin).events:
            events = self._periods.lacking(model, retractions, offered, self._models[model].bucket)
            columns = events.select(["id", "time", "subject"]).to_pydict().values()
            for id_, time, subject, cell in zip(*columns, cells_of_events(events), strict=True):
                batch.losses.append(
                    Loss(model, time / 1e6, id=id_, cell=cell, subject=subject, sent=sent)
                )
                whose = {"model": model, "id": id_, "subject": subject or "", "sent": sent}
                position.rows_taken += 1
                batch.rejections.append(Rejection(source, position.rows_taken, _REASON, **whose))
            if len(events):
                batch.arrived.append((model, len(events)))
        return batch
