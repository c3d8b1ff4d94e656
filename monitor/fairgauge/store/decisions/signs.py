"""Keeps what the guards read besides the counts: what was lost, and when labels arrived."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from fairgauge.base.times import HOUR, YEAR, Period
from fairgauge.counts.events import Loss
from fairgauge.counts.signs import Signs, as_series
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.decisions.assembly import Assembly
from fairgauge.store.decisions.rows import id_keys
from fairgauge.store.definitions import model_id

_LOST = "lost:"
_LABELS_ARRIVED = "labels_arrived"
_Part = tuple[int, str]
"""An id's key and the name of a part."""


def record_label_arrivals(connection: Connection, model: int, labels: int, now: float) -> None:
    _add(connection, model, {(_LABELS_ARRIVED, int(now // HOUR) * HOUR): labels})


def record_losses(
    connection: Connection, model: int, losses: Sequence[Loss], assembly: Assembly, now: float
) -> None:
    """Count the new losses, and take back the earlier ones that this batch has made good.

    A loss with an id stands for as long as that id's row lacks the part, so the order in which the
    damaged and the intact event arrive does not matter.
    """
    change: Counter[tuple[str, int]] = Counter()
    for loss in losses:
        if loss.id is None:
            change[_LOST + loss.part, assembly.bucket_at(loss.time)] += loss.number
    query = "SELECT 1 FROM losses WHERE model = ? LIMIT 1"
    if any(loss.id for loss in losses) or connection.execute(query, (model,)).fetchone():
        key_of = assembly.keys()
        before = _stored(connection, model, sorted(key_of.values()))
        claimed = {
            (key_of[loss.id], loss.part): assembly.bucket_at(loss.time)
            for loss in reversed(losses)
            if loss.id is not None
        }
        after = _standing(claimed | before, key_of, assembly)
        for parts, sign in ((before, -1), (after, 1)):
            for (_, part), bucket in parts.items():
                change[_LOST + part, bucket] += sign
        connection.executemany(
            "DELETE FROM losses WHERE model = ? AND id_key = ? AND part = ?",
            [(model, *part) for part in before.keys() - after.keys()],
        )
        connection.insert(
            "losses (model, id_key, part, bucket, since)",
            "iitii",
            [(model, *part, bucket, int(now)) for part, bucket in after.items() - before.items()],
            "ON CONFLICT (model, id_key, part) DO UPDATE SET bucket = excluded.bucket",
        )
    _add(connection, model, change)


def _stored(connection: Connection, model: int, keys: list[int]) -> dict[_Part, int]:
    found = connection.execute(
        "SELECT id_key, part, bucket FROM losses "
        f"WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})",
        (model, to_json(keys)),
    )
    return {(key, part): bucket for key, part, bucket in found}


def _standing(
    losses: Mapping[_Part, int], key_of: Mapping[str, int], assembly: Assembly
) -> dict[_Part, int]:
    """Those that are still lost, each in its decision's bucket if that is known by now."""
    id_of = {key: id_ for id_, key in key_of.items()} if losses else {}
    return {
        (key, part): assembly.bucket_of(id_of[key], bucket)
        for (key, part), bucket in losses.items()
        if not assembly.holds(id_of[key], part)
    }


def _add(connection: Connection, model: int, change: Mapping[tuple[str, int], int]) -> None:
    with connection.at_commit():
        connection.insert(
            "signs (model, name, at, n)",
            "itii",
            [(model, *key, n) for key, n in change.items() if n],
            "ON CONFLICT (model, at, name) DO UPDATE SET n = signs.n + excluded.n",
        )


def add_losses(connection: Connection, model: int, bucket: int, lost: Mapping[str, int]) -> None:
    """By part. A negative number takes some back."""
    _add(connection, model, {(_LOST + part, bucket): n for part, n in lost.items()})


def make_good(connection: Connection, model: int, found: Mapping[int, int]) -> None:
    """Take back decisions that were lost without an id, for those that a replay found by bucket."""
    named = (
        "SELECT count(*) FROM losses WHERE model = :model AND bucket = :at AND part = 'decision'"
    )
    for bucket, n in found.items():
        with connection.at_commit():
            connection.execute(
                f"UPDATE signs SET n = {connection.sql.greatest}(n - :found, ({named})) "
                "WHERE model = :model AND at = :at AND name = :name",
                {"model": model, "at": bucket, "found": n, "name": _LOST + "decision"},
            )


def forget_bucket_losses(connection: Connection, model: int, bucket: int) -> None:
    connection.execute("DELETE FROM losses WHERE model = ? AND bucket = ?", (model, bucket))
    query = "DELETE FROM signs WHERE model = ? AND at = ? AND name <> ?"
    connection.execute(query, (model, bucket, _LABELS_ARRIVED))


def forget_losses(connection: Connection, model: int, ids: Collection[str]) -> None:
    """Remove the keys of these ids. The losses stay counted, so an erasure clears no guard."""
    connection.execute(
        f"DELETE FROM losses WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})",
        (model, to_json(id_keys(model, ids).tolist())),
    )


def stop_awaiting_losses(connection: Connection, model: int, before: int, limit: int) -> bool:
    """Remove the keys of losses recorded before a time. Returns whether more may be left."""
    old = "FROM losses WHERE model = :model AND since < :before"
    deleted: int = connection.execute(
        f"DELETE {old} AND id_key IN (SELECT id_key {old} LIMIT :limit)",
        {"model": model, "before": before, "limit": limit},
    ).rowcount
    return deleted >= limit


def forget_signs(connection: Connection, model: int, period: Period) -> None:
    """Label arrivals stay a year longer, because they show which pauses are usual."""
    connection.execute(
        "DELETE FROM signs WHERE model = ? AND at >= ? AND at < ? AND (name <> ? OR at < ?)",
        (model, *period, _LABELS_ARRIVED, period[1] - YEAR),
    )


class SignReader(Tables):
    def read(
        self, model: str, period: Period, baselines: Sequence[Period], arrivals: bool
    ) -> Signs:
        """The losses of a period, the baselines' deleted buckets, and if asked label arrivals."""
        with self._database.read() as connection:
            stored = model_id(connection, model)
            lost: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
            for name, at, n in connection.execute(
                "SELECT name, at, n FROM signs "
                "WHERE model = ? AND at >= ? AND at < ? AND name <> ? AND n > 0",
                (stored, *period, _LABELS_ARRIVED),
            ):
                lost[name.removeprefix(_LOST)].append((at, n))
            # Expiry leaves a bucket's own row, so that the bucket stays sealed.
            deleted = {
                (bucket, 1)
                for baseline in baselines
                for (bucket,) in connection.execute(
                    "SELECT bucket FROM buckets WHERE model = ? AND bucket >= ? AND bucket < ? "
                    "AND sealed > 0 AND NOT EXISTS (SELECT 1 FROM counts "
                    "WHERE counts.model = buckets.model AND counts.bucket = buckets.bucket)",
                    (stored, *baseline),
                )
            }
            query = "SELECT at, n FROM signs WHERE model = ? AND at >= ? AND name = ?"
            asked = stored, period[0] - YEAR, _LABELS_ARRIVED
            arrived = self._database.rows(query, asked) if arrivals else []
            query = "SELECT source, until FROM sources WHERE model = ? AND until IS NOT NULL"
            sources = dict(self._database.rows(query, (stored,)))
        by_part = {part: as_series(sorted(rows)) for part, rows in lost.items()}
        return Signs(
            by_part, as_series(sorted(deleted)), as_series(sorted(arrived)), sources=sources
        )
