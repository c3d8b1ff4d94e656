"""Whether the guards bear with the calendars that real feeds keep, and how soon they see a stop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.volumes import Volumes, by_day
from fairgauge.policy.alerts.backtest import assess_in_runs
from simulation import BASE_RATE, DECISIONS_AN_HOUR, HOUR, HOURS_A_YEAR, SHARES, START, Scenario

DAY, WEEK = 24, 168
LEARNING = 26 * WEEK
"""Hours that a feed has run before its false alarms are counted."""
CELLS = [(("group", f"{n:02}"),) for n in range(len(SHARES))]
EIGHT_PERCENT = 3
PARTITIONS = [f"kafka:decisions[{n}]" for n in range(4)]
MODELS = {"m": Model.model_validate({"attributes": ["group"], "favourable": "positive"})}
FIXED_HOLIDAYS = ("01-01", "05-01", "07-04", "11-11", "12-24", "12-25", "12-26")
Random = np.random.Generator


@dataclass(frozen=True)
class Calendar:
    """What a feed is expected to bring, by hour from START."""

    busy: Floats
    groups: Floats
    """Shares of `busy`, by hour and group."""
    partitions: Floats
    """Weights, by hour and partition."""
    delivered: Ints
    """The hour by whose start that hour's decisions have arrived."""
    window: str = "7d"


def _dates(hours: int) -> np.ndarray:
    return (np.datetime64(START, "s") + np.arange(hours) * HOUR).astype("datetime64[D]")


def _day_of_month(hours: int) -> Ints:
    dates = _dates(hours)
    return (dates - dates.astype("datetime64[M]")).astype(int) + 1


def _holidays(hours: int) -> np.ndarray:
    """Seven fixed days a year, a Monday in September, and a weekend of four days in April."""
    holidays = []
    for year in np.unique(_dates(hours).astype("datetime64[Y]")):
        holidays += [np.datetime64(f"{year}-{day}") for day in FIXED_HOLIDAYS]
        friday = np.busday_offset(f"{year}-04", 1, roll="forward", weekmask="Fri")
        holidays += [
            friday,
            friday + 3,
            np.busday_offset(f"{year}-09", 0, "forward", weekmask="Mon"),
        ]
    return np.array(holidays)


def round_the_clock(hours: int, random: Random) -> Calendar:
    hour = np.arange(hours)
    busy = DECISIONS_AN_HOUR * (1 + 0.9 * np.sin(2 * np.pi * hour / DAY))
    busy *= np.where(np.is_busday(_dates(hours)), 1, 0.4)
    partitions = np.ones((hours, len(PARTITIONS)))
    return Calendar(busy, np.tile(SHARES, (hours, 1)), partitions, hour + 1)


def _open(hours: int, random: Random, on_day: Bools, first: int, last: int) -> Calendar:
    of_day = np.arange(hours) % DAY
    is_open = on_day & (first <= of_day) & (of_day < last)
    busy = DECISIONS_AN_HOUR * DAY / (last - first) * is_open
    return replace(round_the_clock(hours, random), busy=busy)


def office_hours(hours: int, random: Random) -> Calendar:
    return _open(hours, random, np.is_busday(_dates(hours), holidays=_holidays(hours)), 9, 17)


def shop_hours(hours: int, random: Random) -> Calendar:
    """Open on every day but 1 January and 25 December."""
    month, day = _dates(hours).astype("datetime64[M]").astype(int) % 12 + 1, _day_of_month(hours)
    is_closed = (month == 1) & (day == 1) | (month == 12) & (day == 25)
    return _open(hours, random, ~is_closed, 8, 20)


def monthly_file(hours: int, random: Random) -> Calendar:
    """Each month's decisions arrive together, between the 2nd and the 6th of the next."""
    months = _dates(hours).astype("datetime64[M]")
    month = (months - months[0]).astype(int)
    due = ((months + 1).astype("datetime64[D]") - np.datetime64(START, "s")).astype(int) // HOUR
    delivered = due + random.integers(DAY, 6 * DAY, month[-1] + 1)[month]
    return replace(office_hours(hours, random), delivered=delivered, window="90d")


def monthly_run(hours: int, random: Random) -> Calendar:
    """All of a month's decisions are made in one night."""
    runs = (_day_of_month(hours) == 1) & (np.arange(hours) % DAY == 2)
    return replace(round_the_clock(hours, random), busy=20_000.0 * runs, window="90d")


def seasonal_fall(hours: int, random: Random) -> Calendar:
    """A fall by half for everyone in one quarter, and for the 8% group alone in another."""
    calendar, quarter = round_the_clock(hours, random), np.arange(hours) // (13 * WEEK) % 4
    calendar.busy[quarter == 2] /= 2
    calendar.groups[quarter == 3, EIGHT_PERCENT] /= 2
    return calendar


def visiting_group(hours: int, random: Random) -> Calendar:
    """The 8% group is there in half of the weeks, at random."""
    calendar, week = round_the_clock(hours, random), np.arange(hours) // WEEK
    calendar.groups[:, EIGHT_PERCENT] *= (random.random(week[-1] + 1) < 0.5)[week]
    return calendar


def quiet_partitions(hours: int, random: Random) -> Calendar:
    """Partitions with two decisions a day, with weekdays only, and with two days a month."""
    calendar = round_the_clock(hours, random)
    calendar.partitions[:, 1] = 0.002
    calendar.partitions[:, 2] = np.is_busday(_dates(hours))
    calendar.partitions[:, 3] = _day_of_month(hours) <= 2
    return calendar


ORDINARY: dict[str, Callable[[int, Random], Calendar]] = {
    "office hours, with 10 holidays": office_hours,
    "a shop's hours, with 2 holidays": shop_hours,
    "a monthly file": monthly_file,
    "a monthly run": monthly_run,
    "a seasonal fall by half": seasonal_fall,
    "a group that comes and goes": visiting_group,
    "partitions that are quiet by design": quiet_partitions,
}


@dataclass(frozen=True)
class Traffic:
    """Decisions by hour and group, and by hour and partition."""

    calendar: Calendar
    by_group: Ints
    approved: Ints
    by_partition: Ints

    @classmethod
    def drawn(cls, calendar: Calendar, random: Random) -> "Traffic":
        people = random.poisson(calendar.busy[:, None] * calendar.groups)
        shares = calendar.partitions / calendar.partitions.sum(axis=1, keepdims=True)
        by_partition = random.multinomial(people.sum(axis=1), shares)
        return cls(calendar, people, random.binomial(people, BASE_RATE), by_partition)

    def _counts(self, hours: Ints) -> Counts:
        """The counts and volumes of these hours alone."""
        buckets, arrived = START + hours * HOUR, START + self.calendar.delivered[hours] * HOUR

        def volumes(decisions: Ints) -> Ints:
            hour, stream = np.nonzero(decisions[hours])
            return by_day(buckets[hour], stream, decisions[hours][hour, stream], arrived[hour])

        hour, cell = np.nonzero(self.by_group[hours])
        keys = {"bucket": buckets[hour], "cell": cell}
        approved, people = self.approved[hours][hour, cell], self.by_group[hours][hour, cell]
        counts = Counts.from_columns(CELLS, **keys, decision=1, n=approved)
        counts += Counts.from_columns(CELLS, **keys, decision=0, n=people - approved)
        daily = Volumes(CELLS, volumes(self.by_group), PARTITIONS, volumes(self.by_partition))
        return replace(counts, volumes=daily)

    def tripped(self, first: int) -> Bools:
        """Whether a guard doubts anyone at the end of each hour, from the first on."""
        rule = {"min_ratio": 0.5, "evidence": "observed", "window": self.calendar.window}
        policy = Scenario(rule, SHARES).policy().policy
        delivered, end = self.calendar.delivered, len(self.by_group)
        ends = np.arange(first, end) + 1
        # What comes late must not be seen early, so each delivery starts a run of its own.
        late = np.unique(delivered[delivered > np.arange(end) + 1])
        doubts = []
        for start, stop in pairwise(
            [first + 1, *late[(late > first + 1) & (late <= end)], end + 1]
        ):
            arrived = np.flatnonzero(delivered <= start) if len(late) else np.arange(end)
            arrived = arrived[arrived > start - 2 * HOURS_A_YEAR]
            times = START + HOUR * ends[(start <= ends) & (ends < stop)].astype(float)
            counts = {"m": self._counts(arrived)}
            for _, (judged,) in assess_in_runs(policy, policy.rules[0], MODELS, counts, times):
                assert judged.failure is None, judged.failure
                is_doubted = judged.trips.segments_tripped.any(axis=1) | judged.misses_a_group
                doubts.append(is_doubted | judged.guarded.any(axis=1))
        return np.concatenate(doubts)


def hours_tripped(years: int, seed: int) -> Iterator[tuple[str, float, int]]:
    """Each calendar's tripped hours: a year once it has been learnt, and in all before that."""
    for offset, (name, make) in enumerate(ORDINARY.items()):
        random = np.random.default_rng(seed + offset)
        tripped = Traffic.drawn(make(LEARNING + years * HOURS_A_YEAR, random), random).tripped(0)
        yield name, float(tripped[LEARNING:].sum() / years), int(tripped[:LEARNING].sum())


def _feed_stops(traffic: Traffic, first: int, random: Random) -> None:
    _thin(traffic, first, random, 0)


def _thin(traffic: Traffic, first: int, random: Random, share: float = 0.05) -> None:
    refused = random.binomial((traffic.by_group - traffic.approved)[first:], share)
    for decisions in (traffic.approved, traffic.by_partition):
        decisions[first:] = random.binomial(decisions[first:], share)
    traffic.by_group[first:] = traffic.approved[first:] + refused


def _group_stops(traffic: Traffic, first: int, random: Random) -> None:
    traffic.by_group[first:, EIGHT_PERCENT] = traffic.approved[first:, EIGHT_PERCENT] = 0


def _group_thins(traffic: Traffic, first: int, random: Random) -> None:
    kept = random.binomial(traffic.approved[first:, EIGHT_PERCENT], 0.2 / BASE_RATE)
    traffic.by_group[first:, EIGHT_PERCENT] = traffic.approved[first:, EIGHT_PERCENT] = kept


def _partition_stops(traffic: Traffic, first: int, random: Random) -> None:
    traffic.by_partition[first:, 0] = 0


DAMAGE: dict[str, Callable[[Traffic, int, Random], None]] = {
    "the feed stops": _feed_stops,
    "the feed falls to a twentieth": _thin,
    "the 8% group stops": _group_stops,
    "the 8% group keeps a fifth, all approved": _group_thins,
    "one partition of four stops": _partition_stops,
}
DAMAGED = {"round the clock": round_the_clock, "office hours": office_hours}


def hours_to_notice(trials: int, seed: int) -> Iterator[tuple[str, str, Floats]]:
    """The hours from the first missing decision until a guard trips, by calendar, damage and trial.

    Each trial has a feed of its own, since a feed learns from damage that keeps coming back.
    """
    random = np.random.default_rng(seed)
    for calendar_name, make in DAMAGED.items():
        for name, damage in DAMAGE.items():
            waits = []
            for _ in range(trials):
                calendar = make(hours := 14 * WEEK, random)
                first = int(random.choice(np.flatnonzero(calendar.busy[: hours - 2 * WEEK])[-400:]))
                traffic = Traffic.drawn(calendar, random)
                damage(traffic, first, random)
                tripped = traffic.tripped(first)
                waits.append(tripped.argmax() + 1 if tripped.any() else np.inf)
            yield calendar_name, name, np.array(waits)
