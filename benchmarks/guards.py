"""Whether the guards stay quiet through ordinary churn, and how soon they notice damage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from calendars import LEARNING
from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.counts.volumes import Volumes, by_day
from fairgauge.measure.unlabelled import assume_labels
from fairgauge.policy.alerts.backtest import assess_in_runs, evaluation_times
from simulation import (
    BASE_RATE,
    DECISIONS_AN_HOUR,
    HOUR,
    HOURS_A_YEAR,
    SHARES,
    START,
    WARM_UP_HOURS,
    Scenario,
)

WEEK = 168
# The columns after the six steady groups.
VISITORS, UNNAMED, RESPELT = 6, 7, 8
CELLS = [(("group", f"{n:02}"),) if n != UNNAMED else () for n in range(RESPELT + 1)]
EIGHT_PERCENT = 3
UNLABELLED = {"after": "1d", "label": 0}
MODELS = {"m": Model.model_validate({"attributes": {"group": {}}, "unlabelled": UNLABELLED})}
# This rule reads decisions, groups and labels, so every guard that the counts can trip applies.
RULE = {"metric": "prevalence", "max_difference": 0.1, "delay": "1d"}


@dataclass
class Feed:
    """Numbers of events by hour from START. All but `rejected` are also by column of CELLS."""

    approved: Ints
    refused: Ints
    labelled: Ints
    """The approved who then get a positive label. Nobody else gets any."""
    rejected: Ints

    def counts(self) -> Counts:
        hour, cell = np.indices(self.approved.shape).reshape(2, -1)
        keys = {"bucket": START + hour * HOUR, "cell": cell}
        counts = (
            Counts.from_columns(CELLS, **keys, decision=0, n=self.refused.ravel())
            + Counts.from_columns(
                CELLS, **keys, decision=1, n=(self.approved - self.labelled).ravel()
            )
            + Counts.from_columns(CELLS, **keys, decision=1, label=1, n=self.labelled.ravel())
        )
        times = START + np.arange(len(self.rejected)) * HOUR
        arrived = np.column_stack([times, self.labelled.sum(axis=1)])
        feed_health = FeedHealth({"decision": np.column_stack([times, self.rejected])})
        feed_health = replace(feed_health, labels_arrived=arrived[arrived[:, 1] > 0])
        people = (self.approved + self.refused).ravel()
        volumes = Volumes(CELLS, by_day(keys["bucket"], cell, people, keys["bucket"]))
        counts = replace(counts, feed_health=feed_health, volumes=volumes)
        return assume_labels(counts, MODELS["m"], times[-1] + WEEK * HOUR)


def ordinary_feed(hours: int, seed: int) -> Feed:
    """Nights, weekends and holidays, stray bad events, and a small group that comes and goes."""
    random, hour = np.random.default_rng(seed), np.arange(WARM_UP_HOURS + hours)
    week = hour // WEEK
    busy = DECISIONS_AN_HOUR * (1 + 0.9 * np.sin(2 * np.pi * hour / 24))
    busy *= np.where(hour % WEEK < 120, 1, 0.4) * np.where(week % 26 == 25, 0.3, 1)
    shares = np.tile([*SHARES, 0.01, 0.02, 0], (len(hour), 1))
    shares[:, VISITORS] *= (random.random(week[-1] + 1) < 0.5)[week]
    people = random.poisson(busy[:, None] * shares)
    approved = random.binomial(people, BASE_RATE)
    labelled = random.binomial(approved, 0.1)
    return Feed(approved, people - approved, labelled, random.poisson(busy * 0.001))


def _guarded(feed: Feed, hours: int) -> Bools:
    """Whether any guard is tripped, for each hour after the warm-up."""
    policy = Scenario(RULE | {"evidence": "observed"}, SHARES).policy().policy
    (rule,), first = policy.rules, START + WARM_UP_HOURS * HOUR
    times = evaluation_times(rule, MODELS, first, first + hours * HOUR)
    runs = assess_in_runs(policy, rule, MODELS, {"m": feed.counts()}, times)
    return np.concatenate([judged.guarded[:, 0] | judged.misses_a_group for _, (judged,) in runs])


def hours_guarded_a_year(years: int, seed: int) -> float:
    hours = LEARNING + years * HOURS_A_YEAR
    return float(_guarded(ordinary_feed(hours, seed), hours)[LEARNING:].sum() / years)


def _refusals_rejected(feed: Feed, when: Bools) -> None:
    feed.rejected[when] += feed.refused[when, EIGHT_PERCENT]
    feed.refused[when, EIGHT_PERCENT] = 0


def _refusals_unnamed(feed: Feed, when: Bools) -> None:
    feed.refused[when, UNNAMED] += feed.refused[when, EIGHT_PERCENT]
    feed.refused[when, EIGHT_PERCENT] = 0


def _largest_respelt(feed: Feed, when: Bools) -> None:
    for people in (feed.approved, feed.refused, feed.labelled):
        people[when, RESPELT], people[when, 0] = people[when, 0], 0


def _labels_stop(feed: Feed, when: Bools) -> None:
    feed.labelled[when] = 0


DAMAGE: dict[str, Callable[[Feed, Bools], None]] = {
    "the 8% group's refusals are rejected": _refusals_rejected,
    "the 8% group's refusals lose their group": _refusals_unnamed,
    "the largest group is respelt": _largest_respelt,
    "the labels stop": _labels_stop,
}


def hours_to_notice(trials: int, seed: int) -> Iterator[tuple[str, Floats]]:
    """The hours from when damage enters the window until a guard trips, by damage and trial.

    A trial is two weeks of damage, then three without. A day more puts each on another weekday.
    """
    cycle, delay = 5 * WEEK + 24, 24
    hours = trials * cycle
    hour = np.arange(-WARM_UP_HOURS - LEARNING, hours)
    for offset, (name, damage) in enumerate(DAMAGE.items()):
        feed = ordinary_feed(LEARNING + hours, seed + offset)
        damage(feed, (hour >= 0) & (hour % cycle < 2 * WEEK))
        guarded = _guarded(feed, LEARNING + hours)[LEARNING:].reshape(trials, cycle)
        guarded = guarded[:, delay : delay + 2 * WEEK]
        yield name, np.where(guarded.any(axis=1), guarded.argmax(axis=1) + 1, np.inf)
