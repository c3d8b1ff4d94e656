"""What is done about commits that the database has lost: see `backends/memory.py`."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairgauge.base.times import DAY, format_time
from fairgauge.counts.events import Batch, Loss
from fairgauge.store.backends.database import Database
from fairgauge.store.backends.memory import Commit
from fairgauge.store.decisions.intake import Intake, Receipts

log = logging.getLogger(__name__)

NOTICE_FOR = 7 * DAY
# A standby is seldom more than seconds behind. Past these, only the numbers of rows are kept.
_SECONDS_KEPT, _EVENTS_KEPT, _COMMITS_KEPT_WHOLE = 300, 100_000, 2_000
_COMMITS_KEPT = 20_000


@dataclass(slots=True)
class _Acknowledged:
    """The requests that one commit held."""

    commit: Commit
    at: float
    rows: Counter[str | None]
    """By model, as in `Batch.arrived`."""
    batch: Batch | None
    size: int


class Failovers:
    """Commits requests, and keeps them for a while, since their senders will not try again."""

    def __init__(self, database: Database, intake: Intake) -> None:
        self._database, self._intake = database, intake
        self._lock = threading.Lock()
        self._acknowledged: deque[_Acknowledged] = deque(maxlen=_COMMITS_KEPT)
        self._whole: deque[_Acknowledged] = deque()
        self._events_kept = self._periods_recorded = 0

    def commit_together(self, batches: Sequence[Batch], now: float) -> Receipts:
        """As `Intake.commit_together`."""
        receipts = self._intake.commit_together(batches, now)
        if (commit := self._database.last_commit()) is not None:
            whole, rows = Batch(), Counter[str | None]()
            for batch in batches:
                whole.extend(batch)
            for model, number in whole.arrived:
                rows[model] += number
            kept = _Acknowledged(commit, now, rows, whole, whole.size)
            with self._lock:
                self._acknowledged.append(kept)
                self._whole.append(kept)
                self._events_kept += kept.size
                self._let_go()
        return receipts

    def _let_go(self, before: float = -math.inf) -> None:
        """Of the requests that are too many, and of those from before a time."""
        while self._whole and (
            self._events_kept > _EVENTS_KEPT
            or len(self._whole) > _COMMITS_KEPT_WHOLE
            or self._whole[0].at < before
        ):
            oldest = self._whole.popleft()
            oldest.batch = None
            self._events_kept -= oldest.size

    def mend(self, now: float) -> None:
        """Put each loss on record, and store its requests again or else count them as lost."""
        for period in self._database.lost_periods[self._periods_recorded :]:
            self._database.change(
                "INSERT INTO lost_commits VALUES (?, ?) ON CONFLICT DO NOTHING", period
            )
            self._periods_recorded += 1
        with self._lock:
            lost = [(each, each.batch) for each in self._acknowledged if each.commit.is_lost]
            if not lost:
                # While the database is away, they may be all that there is of those events.
                if self._database.fault() is None:
                    self._let_go(now - _SECONDS_KEPT)
                return
        again, gone = [batch for _, batch in lost if batch is not None], Batch()
        for each, batch in lost:
            for model, number in each.rows.items() if batch is None else ():
                gone.lose(Loss(model, each.at, number=number))
        self.commit_together([*again, gone], now)
        with self._lock:
            mended = {each.commit for each, _ in lost}
            others = (each for each in self._acknowledged if each.commit not in mended)
            self._acknowledged = deque(others, _COMMITS_KEPT)
        details = {
            "stored_again": sum(number for batch in again for _, number in batch.arrived),
            "lost": sum(number for _, number in gone.arrived),
        }
        log.warning("the database lost rows that this replica had acknowledged", extra=details)

    def last_noticed(self) -> float | None:
        """When any replica last found that commits were lost."""
        ((at,),) = self._database.rows("SELECT max(until) FROM lost_commits")
        return None if at is None else float(at)

    def notices(self, at: float) -> Iterator[str]:
        """One for each recent loss, however many replicas have noticed it."""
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
