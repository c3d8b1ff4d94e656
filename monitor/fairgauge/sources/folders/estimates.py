"""The losses to book for a file that is not loaded. What it does not show, its neighbours do."""

import heapq
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY, HOUR
from fairgauge.read.object_stores import ListedFile
from fairgauge.sources.folders import names
from fairgauge.sources.folders.copies import ChangedError
from fairgauge.sources.folders.ledger import Load
from fairgauge.sources.folders.opening import Opener
from fairgauge.sources.folders.tally import Tally, tally_of
from fairgauge.store.lookups import Lookups

_NEIGHBOURS = 50
_BYTES_IN_A_ROW = 50
_MOST_TIMES = 72
"""Losses at more times than this are summed by day."""


class LostRows(NamedTuple):
    """Some of a file's rows, for one model and time."""

    model: str
    part: str
    time: float
    number: int


class Estimate(NamedTuple):
    """What one file has lost."""

    rows: int
    is_exact: bool
    lost: list[LostRows]


class Estimates:
    """Sizes up the files that one poll could not load, after it has loaded the others."""

    def __init__(self, opener: Opener, lookups: Lookups, now: float) -> None:
        self._opener, self._settings, self._lookups, self._now = (
            opener,
            opener.settings,
            lookups,
            now,
        )

    @cached_property
    def _neighbours(self) -> dict[str, Load]:
        """The files that were loaded last, the latest first."""
        loads = ((name, load) for name, load in self._opener.ledger.loads() if load.rows)
        return dict(heapq.nlargest(_NEIGHBOURS, loads, key=lambda pair: pair[1].seen_at))

    def is_stray(self, name: str, tally: Tally | None) -> bool:
        """Whether a file was never meant to hold events, as a note or a manifest."""
        if names.kind_of(name) != "unsure" or (tally and tally.holds_events):
            return False
        return names.describes_data(name) or not self._is_of_a_series(name)

    def _is_of_a_series(self, name: str) -> bool:
        """Whether it is named like a file that was loaded."""
        pattern = names.pattern_of(name)
        return bool(self._opener.ledger[name].load) or any(
            pattern == names.pattern_of(other) for other in self._neighbours
        )

    def of(self, file: ListedFile, tally: Tally | None, seen_at: float) -> Estimate:
        written_at = self._written_at(file, seen_at)
        is_exact = bool(tally and tally.holds_events)
        rows = tally.rows if tally and is_exact else self._likely_rows(file, tally)
        if self._settings.source.subjects:  # Their decisions are counted, in `(unknown)`.
            return Estimate(rows, is_exact, [])
        by_model = (
            tally.by_model if tally and is_exact else {None: Counter[int | None]({None: rows})}
        )
        lost = Counter[tuple[str, str, float]]()
        for named, by_time in by_model.items():
            for model in self._models_of(named):
                parts = (tally and is_exact and tally.parts[model]) or self._usual_parts(model)
                times = self._times(by_time, file, written_at)
                if parts != ["decision"]:
                    decided = self._decision_times(model, tally if is_exact else None, written_at)
                    times = _spread(by_time.total(), decided) if decided else times
                lost.update(
                    {(model, part, at): n for part in parts for at, n in _fewer(times).items()}
                )
        return Estimate(rows, is_exact, [LostRows(*key, n) for key, n in lost.items() if n])

    def _models_of(self, named: str | None) -> list[str]:
        models = self._settings.models
        if named is not None:
            return [named] if named in models else []
        fed = {model for load in self._neighbours.values() for model in load.models}
        return [*self._settings.defaults] or sorted(fed & models.keys()) or [*models]

    def _likely_rows(self, file: ListedFile, tally: Tally | None) -> int:
        """A cut file is smaller than it should be, so it is taken for at least a usual one."""
        name = file.name
        alike = [
            load for n, load in self._neighbours.items() if names.ending(n) == names.ending(name)
        ]
        bytes_in_a_row = min((load.size / load.rows for load in alike), default=_BYTES_IN_A_ROW)
        by_size = tally.rows if tally else math.ceil(file.size / bytes_in_a_row)
        is_a_table = tally is not None and tally.rows > 0 and tally.columns > 1
        if not self._neighbours:
            usual = max(map(self._lookups.usual_day, self._models_of(None)))
        elif (
            not is_a_table or self._is_of_a_series(name) or names.day_in(name) or names.job_of(name)
        ):
            usual = round(statistics.median(load.rows for load in self._neighbours.values()))
        else:
            usual = 0  # It is some other table.
        return max(by_size, usual, 1)

    def _written_at(self, file: ListedFile, seen_at: float) -> float:
        """When a file came. Its own time is believed only if it was there from the start."""
        ledger = self._opener.ledger
        first_poll = min(seen_at, self._first_seen_at)
        is_from_the_start = seen_at - first_poll < 1 and not ledger[file.name].load
        is_plausible = self._first_decision_at <= file.modified <= seen_at
        return file.modified if is_from_the_start and is_plausible else seen_at

    @cached_property
    def _first_seen_at(self) -> float:
        return min((load.seen_at for _, load in self._opener.ledger.loads()), default=math.inf)

    @cached_property
    def _first_decision_at(self) -> float:
        spans = (load.span for _, load in self._opener.ledger.loads())
        return min((span.first for span in spans if span), default=math.inf)

    def _times(
        self, by_time: Mapping[int | None, int], file: ListedFile, written_at: float
    ) -> Counter[float]:
        """Rows by their times. Those without one are of the day in its name, or of when it came."""
        times = Counter[float]()
        for at, number in by_time.items():
            if at is not None:
                times[min(at, self._now)] += number
            elif (day := names.day_in(file.name)) is None or written_at < day + DAY:
                times[written_at] += number
            else:
                times += _spread(number, [day + hour for hour in range(0, DAY, HOUR)])
        return times

    def _usual_parts(self, model: str) -> list[str]:
        """What the source's files bring: decisions, unless all the latest had only outcomes."""
        if self._outcomes_neighbour is None:
            return ["decision"]
        return self._outcomes_neighbour[0].parts[model] or ["decision"]

    def _decision_times(self, model: str, tally: Tally | None, written_at: float) -> list[float]:
        """The times of some decisions whose outcomes a file held, or is likely to have held."""
        if tally and (buckets := self._lookups.buckets_of(model, tally.some_ids)):
            return [*buckets]
        if self._outcomes_neighbour is None:
            return []
        other, its_time = self._outcomes_neighbour
        buckets = self._lookups.buckets_of(model, other.some_ids)
        # The same decisions as the neighbour's are in doubt too: the delay need not be steady.
        later = [min(bucket + max(written_at - its_time, 0), self._now) for bucket in buckets]
        return [*buckets, *later]

    @cached_property
    def _outcomes_neighbour(self) -> tuple[Tally, float] | None:
        """The tally of the latest file and when it came, if the source brings no decisions."""
        if any(load.span for load in self._neighbours.values()):
            return None
        for name in self._present_neighbours():
            try:
                with self._opener.copies([name]) as (copy,):
                    tally = tally_of(self._opener.named(copy), self._settings)
            except (InputError, ChangedError):
                continue
            return (tally, self._neighbours[name].seen_at) if tally else None
        return None

    def _present_neighbours(self) -> Iterator[str]:
        ledger = self._opener.ledger
        return (n for n in self._neighbours if n in self._opener.files and n not in ledger.faulty)


def _spread(number: int, times: list[float]) -> Counter[float]:
    """A number in whole shares, as evenly as can be over some times."""
    shares = Counter[float]()
    for turn, at in enumerate(times):
        shares[at] += number * (turn + 1) // len(times) - number * turn // len(times)
    return shares


def _fewer(times: Counter[float]) -> Counter[float]:
    """The same rows. If their times are many, each day's are all at its last."""
    if len(times) <= _MOST_TIMES:
        return times
    last_of_day, by_day = {at // DAY: at for at in sorted(times)}, Counter[float]()
    for at, number in times.items():
        by_day[last_of_day[at // DAY]] += number
    return by_day
