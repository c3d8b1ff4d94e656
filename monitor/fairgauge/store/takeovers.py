"""Tells when a polled source has taken over an older feed, such as a job that ran `ingest`.

A stored row does not say which feed brought it. So a few of each day's new decisions are noted by
feed, and a polled source that brings those same decisions again becomes their *heir*.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import to_numpy
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.events import FILE_SOURCE
from fairgauge.counts.file_plan import LoadPlan, NewFile
from fairgauge.counts.origins import polled_origin
from fairgauge.counts.removals import digests_of
from fairgauge.counts.volumes import DAY_START, DECISIONS, STREAM, merge_days
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.decisions.change import NULL
from fairgauge.store.definitions import recorded_model_id

_SAMPLES_A_DAY = 16
_WEEK = 7 * DAY
_NEARLY_ALL = 0.9
"""With less taken over, what is left of a feed is not thin, and so is not missed."""


def _short(digests: Ints) -> Ints:
    """Enough of the ids' digests to find them among one day's."""
    return digests & 0xFFFF_FFFF


def add_samples(
    connection: Connection, model_id: int, feed: str, buckets: Ints, digests: Ints
) -> None:
    """Offer a feed's new decisions to its days' samples. Each slot keeps its lowest digest."""
    digests = _short(digests)
    places = buckets // DAY * _SAMPLES_A_DAY + digests % _SAMPLES_A_DAY
    places, lowest = np.divmod(np.sort(places << 32 | digests), 1 << 32)
    places, first = np.unique(places, return_index=True)
    samples = zip(places.tolist(), lowest[first].tolist(), strict=True)
    with connection.at_commit():
        connection.insert(
            "feed_samples (model, day, feed, slot, digest)",
            "iitii",
            [
                (model_id, place // _SAMPLES_A_DAY * DAY, feed, place % _SAMPLES_A_DAY, digest)
                for place, digest in samples
            ],
            "ON CONFLICT (model, day, feed, slot) DO UPDATE SET digest = excluded.digest, "
            "heir = NULL WHERE excluded.digest < feed_samples.digest",
        )


def record_heir_of_events(
    connection: Connection, model_id: int, events: pa.RecordBatch, buckets: Ints
) -> None:
    """Note the sampled decisions that a poller brings again, even for a sealed bucket."""
    if len(events) and (heir := polled_origin(events["source"][0].as_py())):
        digests = to_numpy(events["id_digest"])[buckets != NULL]
        _record_heir(connection, model_id, heir, buckets[buckets != NULL], digests)


def record_heir_of_file(
    database: Database, models: Mapping[str, Model], file: NewFile, plan: LoadPlan
) -> None:
    """Do the same for a folder's file without ids, whose stored rows never become events."""
    heir = polled_origin(FILE_SOURCE + file.name)
    if not heir or file.id_columns or plan.is_due.all():
        return
    digests, times = digests_of(plan.rows[~plan.is_due].ids()), file.times[~plan.is_due]
    with database.write() as connection:
        for name in file.models:
            buckets = times // 10**6 // models[name].bucket * models[name].bucket
            _record_heir(connection, recorded_model_id(connection, name), heir, buckets, digests)


def _record_heir(
    connection: Connection, model_id: int, heir: str, buckets: Ints, digests: Ints
) -> None:
    if not len(buckets):
        return
    days = buckets // DAY
    sampled = connection.execute(
        "SELECT day, digest, feed, slot FROM feed_samples WHERE model = ? AND day BETWEEN ? AND ? "
        "AND feed <> ? AND coalesce(heir, '') <> ?",
        (model_id, int(days.min()) * DAY, int(days.max()) * DAY, heir, heir),
    ).fetchall()
    if not sampled:
        return
    keys = np.array([day // DAY << 32 | digest for day, digest, *_ in sampled])
    with connection.at_commit():
        for index in np.flatnonzero(np.isin(keys, days << 32 | _short(digests))).tolist():
            connection.execute(
                "UPDATE feed_samples SET heir = ? "
                "WHERE model = ? AND day = ? AND digest = ? AND feed = ? AND slot = ?",
                (heir, model_id, *sampled[index]),
            )


def erase_samples(connection: Connection, model_id: int, digests: Collection[int]) -> None:
    """Delete the samples of some ids, which are given by their digests."""
    short = _short(np.fromiter(digests, np.int64)).tolist()
    among = connection.sql.values("?", "i")
    delete = f"DELETE FROM feed_samples WHERE model = ? AND digest IN ({among})"
    connection.execute(delete, (model_id, to_json(short)))


def blank_samples(connection: Connection, model_id: int, before: int) -> None:
    """Take the ids' digests out of old samples. Their heirs stay for as long as the volumes."""
    update = "UPDATE feed_samples SET digest = -1 WHERE model = ? AND day < ? AND digest >= 0"
    connection.execute(update, (model_id, before))


class _Takeover(NamedTuple):
    """A feed whose last decisions have nearly all been brought again."""

    last_day: int
    feed: str
    heirs: Counter[str]
    """How many of the sampled decisions each has brought."""


def _takeovers(connection: Connection, model_id: int) -> Iterator[_Takeover]:
    query = (
        "SELECT feed, min(day), max(day) FROM feed_samples "
        "WHERE model = ? AND heir IS NOT NULL GROUP BY feed"
    )
    for feed, first_day, last_day in connection.execute(query, (model_id,)).fetchall():
        # A source that keeps only recent rows may have just the end of its first day.
        since = min(max(first_day + DAY, last_day + DAY - _WEEK), last_day)
        sampled = connection.execute(
            "SELECT heir FROM feed_samples WHERE model = ? AND day BETWEEN ? AND ? AND feed = ?",
            (model_id, since, last_day, feed),
        ).fetchall()
        heirs = Counter(heir for (heir,) in sampled if heir)
        if heirs.total() >= _NEARLY_ALL * len(sampled):
            yield _Takeover(last_day, feed, heirs)


def with_takeovers(
    connection: Connection,
    model_id: int,
    configured: Collection[str],
    feeds: Sequence[str],
    rows: Ints,
) -> tuple[list[str], Ints]:
    """Feeds and their volumes, with the past of each feed that was taken over given to its heirs.

    An heir is thus held to the old feed's habits from its first day, and is missed if it stops.
    """
    names = [*feeds]
    for last_day, feed, heirs in sorted(_takeovers(connection, model_id)):
        if feed in configured or feed not in names:
            continue
        is_own, days = rows[:, STREAM] == names.index(feed), rows[:, DAY_START]
        is_past = is_own & (days <= last_day)
        week_before = rows[is_past & (days > last_day - _WEEK), DECISIONS]
        week_after = rows[is_own & ~is_past & (days <= last_day + _WEEK), DECISIONS]
        # A feed that has gone on ahead of its copy answers for itself.
        if not len(week_before) or week_after.max(initial=0) > week_before.max() / 10:
            continue
        names += [heir for heir in heirs if heir not in names]
        shares = []
        for heir, number in heirs.items():
            share = rows[is_past]
            share[:, STREAM] = names.index(heir)
            share[:, DECISIONS] = np.ceil(share[:, DECISIONS] * number / heirs.total())
            shares.append(share)
        rows = merge_days(np.concatenate([rows[~is_past], *shares]))
    return names, rows
