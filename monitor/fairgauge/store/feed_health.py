"""Reads what the guards need of a feed besides its counts, and keeps when labels arrived."""

from collections.abc import Sequence

from fairgauge.base.times import HOUR, YEAR, Period
from fairgauge.counts.feed_health import FeedHealth, as_series
from fairgauge.counts.losses import sum_losses
from fairgauge.store.backends.database import Connection, Tables
from fairgauge.store.definitions import model_id
from fairgauge.store.ledger import lost_sums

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

    def read(
        self,
        model: str,
        period: Period,
        baselines: Sequence[Period],
        with_arrivals: bool,
        now: float,
    ) -> FeedHealth:
        """A period's losses, the baselines' deleted buckets, and if asked when labels arrived."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            lost, breakdown = sum_losses(lost_sums(connection, stored_id, period, now))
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
            query = "SELECT at, n FROM signs WHERE model = ? AND at >= ? AND name = ?"
            asked = stored_id, period[0] - YEAR, _LABELS_ARRIVED
            arrived = self._database.rows(query, asked) if with_arrivals else []
            query = "SELECT source, until FROM sources WHERE model = ? AND until IS NOT NULL"
            sources = dict(self._database.rows(query, (stored_id,)))
        series = as_series(sorted(deleted)), as_series(sorted(arrived))
        return FeedHealth(lost, *series, sources=sources, loss_breakdown=breakdown)
