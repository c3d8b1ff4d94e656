"""What is done about commits that the database has lost: see `backends/memory.py`."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fairgauge.base.errors import StoreError
from fairgauge.base.times import DAY, format_time
from fairgauge.counts.events import Batch, Loss, Repair
from fairgauge.counts.families import KEYS
from fairgauge.counts.pushed import Hole, Push, PushedBucket, RefusedPush
from fairgauge.store.backends.database import Database
from fairgauge.store.backends.memory import COMMITS_KEPT, Commit
from fairgauge.store.decisions.erasure import Erasure
from fairgauge.store.decisions.intake import Intake, Receipts
from fairgauge.store.pushed import Pushed
from fairgauge.store.pushed_update import Taken

log = logging.getLogger(__name__)

NOTICE_FOR = 7 * DAY
# A standby is seldom more than seconds behind. Past these, only the numbers of rows are kept.
_SECONDS_KEPT, _ROWS_KEPT, _COMMITS_KEPT_WHOLE = 300, 100_000, 2_000
_Write = Callable[[], object]


@dataclass(slots=True, eq=False)
class _Acknowledged:
    """One commit whose sender was told that it is stored."""

    commit: Commit
    at: float
    rows: int
    """How much memory `again` holds."""
    again: _Write | None
    """Makes the same write again. It is let go after a while, to free its memory."""
    count_as_lost: _Write | None
    """Counts the write's rows as lost, once `again` has been let go."""


class Failovers:
    """The way in for writes whose senders will not try again.

    It makes each write and keeps it for a while, so that `mend` can repeat it if its commit is
    lost.
    """

    def __init__(
        self, database: Database, intake: Intake, pushed: Pushed, erasure: Erasure
    ) -> None:
        self._database, self._intake = database, intake
        self._pushed, self._erasure = pushed, erasure
        self._lock = threading.Lock()
        self._acknowledged: deque[_Acknowledged] = deque(maxlen=COMMITS_KEPT)
        self._whole: deque[_Acknowledged] = deque()
        self._rows_kept = self._periods_recorded = 0

    def commit_together(self, batches: Sequence[Batch], now: float) -> Receipts:
        """Call `Intake.commit_together`, and keep the batches."""
        receipts, arrived = self._intake.commit_together(batches, now), Counter[str | None]()
        for model, number in (arrival for batch in batches for arrival in batch.arrived):
            arrived[model] += number
        again = partial(self.commit_together, batches, now)
        self._keep(
            now, sum(batch.size for batch in batches), again, partial(self._lose, arrived, now)
        )
        return receipts

    def _lose(self, arrived: Counter[str | None], at: float) -> None:
        batch = Batch()
        for model, number in arrived.items():
            batch.lose(Loss(model, at, number=number))
        self.commit_together([batch], at)

    def take_counts(self, push: Push, bucket: PushedBucket, author: str, now: float) -> Taken:
        """Call `Pushed.take`, and keep the bucket."""
        taken = self._pushed.take(push, bucket, author, now)
        again = partial(self.take_counts, push._replace(buckets=[bucket]), bucket, author, now)
        hole = Hole(bucket.start, {(): int(bucket.counts.statistics.total().sum())}, is_whole=True)
        missing = RefusedPush(push.model, push.source, [hole], push.as_of(now))
        rows = sum(len(bucket.counts.rows(family)) for family in KEYS)
        self._keep(now, rows, again, partial(self._pushed.refuse, missing))
        return taken

    def erase(
        self,
        model: str | None,
        ids: Collection[str],
        subjects: Collection[str],
        repair: Repair,
        now: float,
    ) -> dict[str, int]:
        """Call `Erasure.erase`, and keep the request."""
        erased = self._erasure.erase(model, ids, subjects, repair, now)
        again = partial(self.erase, model, ids, subjects, repair, now)
        self._keep(now, len(ids) + len(subjects), again, None)
        return erased

    def _keep(self, now: float, rows: int, again: _Write, count_as_lost: _Write | None) -> None:
        """Keep the means to repeat the commit that this thread has just made."""
        if (commit := self._database.last_commit()) is None:
            return
        kept = _Acknowledged(commit, now, rows, again, count_as_lost)
        with self._lock:
            self._acknowledged.append(kept)
            self._whole.append(kept)
            self._rows_kept += rows
            self._let_go()

    def _let_go(self, before: float = -math.inf) -> None:
        """Free the oldest writes while too many are kept, and all from before a time."""
        while self._whole and (
            self._rows_kept > _ROWS_KEPT
            or len(self._whole) > _COMMITS_KEPT_WHOLE
            or self._whole[0].at < before
        ):
            oldest = self._whole.popleft()
            oldest.again = None
            self._rows_kept -= oldest.rows

    def mend(self, now: float) -> None:
        """Put each loss on record, and make its writes again or else count their rows as lost."""
        for period in self._database.lost_periods[self._periods_recorded :]:
            self._database.change(
                "INSERT INTO lost_commits VALUES (?, ?) ON CONFLICT DO NOTHING", period
            )
            self._periods_recorded += 1
        with self._lock:
            lost = [(kept, kept.again) for kept in self._acknowledged if kept.commit.is_lost]
            # While the database is away, they may be all that there is of those writes.
            if not lost and self._database.fault() is None:
                self._let_go(now - _SECONDS_KEPT)
        for kept, again in lost:
            try:
                if write := again or kept.count_as_lost:
                    write()
            except StoreError:
                raise  # It is tried again, and still before the later ones.
            except Exception:
                log.exception("a lost commit could not be made again")
            with self._lock, suppress(ValueError):  # Newer ones may have pushed it out.
                self._acknowledged.remove(kept)
        if lost:
            made_again = sum(again is not None for _, again in lost)
            details = {"made_again": made_again, "gone": len(lost) - made_again}
            log.warning("the database lost commits that had been acknowledged", extra=details)

    def last_noticed(self) -> float | None:
        """The last time at which any replica found that commits were lost."""
        ((at,),) = self._database.rows("SELECT max(until) FROM lost_commits")
        return None if at is None else float(at)

    def notices(self, at: float) -> Iterator[str]:
        """A notice for each recent loss of commits, however many replicas have noticed it."""
        query = (
            "SELECT since, until FROM lost_commits WHERE until > ? AND since <= ? ORDER BY since"
        )
        periods: list[list[float]] = []
        for since, until in self._database.rows(query, (at - NOTICE_FOR, at)):
            if periods and since <= periods[-1][1]:
                periods[-1][1] = max(periods[-1][1], until)
            else:
                periods.append([since, until])
        for since, until in periods:
            yield (
                f"The database lost what was written between {format_time(int(since))} and "
                f"{format_time(int(until) + 1)}, as can happen in a failover. Topics are read "
                "again by themselves. Send that time's other events and counts again (none is "
                "counted twice), and repeat its erasures, repairs and responses to alerts."
            )
