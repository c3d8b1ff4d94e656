"""Histories with a planted cause, and what the explanation of their alert then says."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import ValueColumns
from fairgauge.policy.alerts.backtest import backtest
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.explain.explanation import Explanation, explain, searched_period
from fairgauge.policy.explain.sampling import MOST_ROWS
from history_in_memory import HistoryInMemory
from simulation import BASE_RATE, DECISIONS_AN_HOUR, HOUR, SHARES, START, Scenario

WEEK = 168 * HOUR
CHANGE = START + 4 * WEEK
_SHARES = {
    "age": [0.3, 0.4, 0.3],
    "channel": [0.5, 0.35, 0.15],
    "group": SHARES,
    "model_version": [1, 0],
    "region": [0.4, 0.3, 0.2, 0.1],
}
_CELLS = [
    tuple(zip(_SHARES, map(str, values), strict=True))
    for values in product(*(range(len(shares)) for shares in _SHARES.values()))
]
# Segments differ from the start, so a change that is the same everywhere is not so on every scale.
_BY_AGE = np.array([0.8, 1.0, 1.2])
People = dict[str, Ints]
Plant = Callable[[np.random.Generator, People, Bools, Bools], Floats]
"""Gives a factor on each person's level, from who comes after the change and who is hurt by it."""


def _in_a_region(random: np.random.Generator, people: People, after: Bools, hurt: Bools) -> Floats:
    return np.where(hurt & (people["region"] == 0), 0.1, 1)


def _moved(random: np.random.Generator, people: People, after: Bools, hurt: Bools) -> Floats:
    people["channel"][hurt & (random.random(len(hurt)) < 0.65)] = 2
    return np.where(people["channel"] == 2, 0.3, 1)


def _canary(random: np.random.Generator, people: People, after: Bools, hurt: Bools) -> Floats:
    people["model_version"][after & (random.random(len(hurt)) < 0.5)] = 1
    return np.where(hurt & (people["model_version"] == 1), 0.2, 1)


def _release(random: np.random.Generator, people: People, after: Bools, hurt: Bools) -> Floats:
    people["model_version"][after] = 1
    return np.where(hurt, 0.55, 1)


def _everywhere(random: np.random.Generator, people: People, after: Bools, hurt: Bools) -> Floats:
    return np.where(hurt, 0.55, 1)


PLANTED: dict[str, tuple[Plant, tuple[str, str, str] | None]] = {
    "the gap opens in one region": (_in_a_region, ("region", "0", "rate")),
    "the group moves into a worse channel": (_moved, ("channel", "2", "mix")),
    "a new version takes half the traffic": (_canary, ("model_version", "1", "rate")),
    "a new version takes all of it": (_release, ("model_version", "1", "rate")),
    "the change is the same everywhere": (_everywhere, None),
}
_MODEL = {
    "attributes": ["age", "channel", "group", "region"],
    "values": {"price": {"favourable": "higher"}},
}
_RULE = {"min_ratio": 0.8, "reference": {"group": "0"}}
KINDS = {
    "a rate": Scenario(_RULE, np.array([BASE_RATE]), model=_MODEL),
    "a mean": Scenario(_RULE | {"metric": "mean", "of": "price"}, np.ones(1), model=_MODEL),
}
SAMPLES = {"everything": MOST_ROWS, "12,000 rows": 12_000, "4,000 rows": 4_000}


def _history(plant: Plant, random: np.random.Generator, has_rhythm: bool = False) -> Counts:
    """Four steady weeks, and two after a change that hurts the group with a quarter of people."""
    hours = np.arange(START, CHANGE + 2 * WEEK, HOUR)
    bucket = hours.repeat(random.poisson(DECISIONS_AN_HOUR, len(hours)))
    people = {name: random.choice(len(p), len(bucket), p=p) for name, p in _SHARES.items()}
    if has_rhythm:  # The young, who do worse, come in the evening and on two days of the week.
        is_their_time = (bucket // HOUR % 24 >= 18) | (bucket // (24 * HOUR) % 7 >= 5)
        people["age"][is_their_time & (random.random(len(bucket)) < 0.7)] = 0
    after = bucket >= CHANGE
    level = plant(random, people, after, after & (people["group"] == 1)) * _BY_AGE[people["age"]]
    price = ValueColumns(level * random.lognormal(0, 0.5, len(level)), level * np.nan)
    return Counts.from_columns(
        _CELLS,
        cell=np.ravel_multi_index([*people.values()], [*map(len, _SHARES.values())]),
        bucket=bucket,
        decision=random.random(len(level)) < BASE_RATE * level,
        values={value_number("price"): price},
    )


class Trial(NamedTuple):
    """The explanation of one alert, at two times."""

    at_once: Explanation
    """As the notification has it."""
    later: Explanation
    """As the alert's page has it a day later."""


def _alerts(
    scenario: Scenario, histories: Iterable[Counts]
) -> Iterator[tuple[float, Callable[..., Explanation]]]:
    """When the hurt group's alert fired, if within two weeks, and what explains it as of a time."""
    file, model = scenario.policy(), scenario.models["m"]
    (rule,) = file.policy.rules

    def explained(counts: Counts, breach: Finding, time: float, **bound: int) -> Explanation:
        period = searched_period(rule, model, breach, time)
        return explain(rule, model, HistoryInMemory(counts), breach, period, **bound)

    for counts in histories:
        alerts = backtest([file], scenario.models, {"m": counts}, CHANGE, CHANGE + 2 * WEEK)
        hurt_group_alerts = (alert for alert in alerts if alert.key.group == (("group", "1"),))
        if (alert := next(hurt_group_alerts, None)) and (verdict := alert.breach):
            yield alert.started_at, partial(explained, counts, from_record(verdict))


def trials(scenario: Scenario, plant: Plant, count: int, seed: int) -> Iterator[Trial]:
    """A trial for each history in which the hurt group's alert fired."""
    random = np.random.default_rng(seed)
    for fired, explained in _alerts(scenario, (_history(plant, random) for _ in range(count))):
        yield Trial(explained(fired), explained(fired + 24 * HOUR))


def from_samples(
    scenario: Scenario, plant: Plant, count: int, seed: int
) -> Iterator[list[Explanation]]:
    """Each alert's explanation a week later, from a sample of each of the `SAMPLES`.

    Who comes depends on the hour and the weekday, which a careless sample would take for a cause.
    """
    random = np.random.default_rng(seed)
    histories = (_history(plant, random, has_rhythm=True) for _ in range(count))
    for fired, explained in _alerts(scenario, histories):
        yield [explained(fired + WEEK, most_rows=rows) for rows in SAMPLES.values()]


def first_cause(explanation: Explanation) -> tuple[str, str, str] | None:
    return next(((c["attribute"], c["value"], c["kind"]) for c in explanation.causes), None)
