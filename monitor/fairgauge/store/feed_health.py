"""Reads what the guards need of a feed besides its counts, and keeps when labels arrived."""

from collections.abc import Collection, Hashable, Sequence

from fairgauge.base.arrays import Ints
from fairgauge.base.times import HOUR, YEAR, Period
from fairgauge.counts.cells import Attributes
from fairgauge.counts.feed_health import FeedHealth, as_series
from fairgauge.store.backends.database import Connection, Tables
from fairgauge.store.definitions import model_id
from fairgauge.store.loss_reader import read_losses
from fairgauge.store.matrices import read_matrix

_LABELS_ARRIVED = "labels_arrived"


def record_label_arrivals(connection: Connection, model_id: int, labels: int, now: float) -> None:
    if labels:
        with connection.at_commit():
            connection.execute(
                "INSERT INTO signs (model, name, at, n) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (model, at, name) DO UPDATE SET n = signs.n + excluded.n",
                (model_id, _LABELS_ARRIVED, int(now // HOUR) * HOUR, labels),
            )


def forget_label_arrivals(connection: Connection, model_id: int, period: Period) -> None:
    """Delete a period's rows of the table `signs`.

    Label arrivals stay a year longer, because they show which pauses are usual.
    """
    connection.execute(
        "DELETE FROM signs WHERE model = ? AND at >= ? AND at < ? AND (name <> ? OR at < ?)",
        (model_id, *period, _LABELS_ARRIVED, period[1] - YEAR),
    )


class FeedHealthReader(Tables):
    """The part of the store that tells the guards what a feed has lost and how far it has come."""

    def lost(self, model: str, period: Period, now: float) -> dict[str, Ints]:
        """The decisions of a period that lost each part, as rows of bucket and number."""
        with self._database.read() as connection:
            if (stored_id := model_id(connection, model)) is None:
                return {}
            return read_losses(self._database, stored_id, period, (), now, None).by_part

    def read(
        self,
        model: str,
        period: Period,
        sets: Collection[Attributes],
        now: float,
        baselines: Sequence[Period] = (),
        with_arrivals: bool = False,
        asker: Hashable | None = None,
    ) -> dict[Attributes, FeedHealth]:
        """A period's losses, the baselines' deleted buckets, and if asked when labels arrived.

        The answers differ only in the attributes by which they break the losses down. An `asker`
        asks much the same again, and so has its losses kept.
        """
        with self._database.read() as connection:
            if (stored_id := model_id(connection, model)) is None:
                return dict.fromkeys(sets, FeedHealth())
            losses = read_losses(self._database, stored_id, period, sets, now, asker)
            # Expiry leaves a bucket's own row, so that the bucket stays sealed.
            deleted = {
                (bucket, 1)
                for baseline in baselines
                for (bucket,) in connection.execute(
                    "SELECT bucket FROM buckets WHERE model = ? AND bucket >= ? AND bucket < ? "
                    "AND sealed > 0 AND NOT EXISTS (SELECT 1 FROM counts "
                    "WHERE counts.model = buckets.model AND counts.bucket = buckets.bucket)",
                    (stored_id, *baseline),
                )
            }
            source = "signs WHERE model = ? AND at >= ? AND name = ?"
            asked = [(stored_id, period[0] - YEAR, _LABELS_ARRIVED)] if with_arrivals else []
            arrived = read_matrix(connection, source, ("at", "n"), asked)
            query = "SELECT source, until FROM sources WHERE model = ? AND until IS NOT NULL"
            sources = dict(self._database.rows(query, (stored_id,)))
        series = as_series(sorted(deleted)), arrived[arrived[:, 0].argsort()]
        return {
            attributes: FeedHealth(losses.by_part, *series, sources=sources, loss_breakdown=own)
            for attributes, own in losses.breakdowns.items()
        }
