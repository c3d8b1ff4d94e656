"""Scenarios for groups by probability, estimated labels and rescoring, and how each can fail."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

import kinds
from fairgauge.base.arrays import Floats, Ints
from fairgauge.config.model import value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import ValueColumns
from fairgauge.counts.probabilities import CERTAIN, LIKELIEST
from fairgauge.policy.evaluate.evaluator import Evaluator
from fairgauge.policy.evaluate.verdict import Verdict
from simulation import BASE_RATE, HOUR, SHARES, START, WARM_UP_HOURS, People, Scenario, Settings

DAY, WEEK = 24 * HOUR, 168 * HOUR
FIRST = START + WARM_UP_HOURS * HOUR
SHARP, VAGUE = 0.6, 0.1
"""The share of the variance of a group's membership that its probability explains."""
_NAMES = [f"{n:02}" for n in range(len(SHARES))]
_LIKELIEST = [((LIKELIEST, str(n)),) for n in range(len(SHARES))]
_PROBABLE = {
    "attributes": {"group": {"probabilities": {name: f"p{name}" for name in _NAMES}}},
    "values": {"price": {"favourable": "higher"}},
}
_SCORES = np.arange(1, 20) / 20
_FIXED_REFERENCE = {"reference": {"group": "00"}}
Columns = dict[str, Any]
"""Keywords for `Counts.from_columns`."""
DrawColumns = Callable[[Generator, Floats, Floats], Columns]
"""Draws what is counted, from each person's level and probabilities."""


def _decided(random: Generator, level: Floats, chances: Floats) -> Columns:
    label = random.random(len(level)) < 0.3
    return {"decision": random.random(len(level)) < level, "label": label}


def _priced(random: Generator, level: Floats, chances: Floats) -> Columns:
    price = ValueColumns(level * kinds.log_normal(random, len(level)), level * np.nan)
    return {"decision": 1, "values": {value_number("price"): price}}


def _score_shares(tilt: Floats) -> Floats:
    """The share of people with each score. A higher tilt gives higher scores."""
    shares = np.exp(tilt[..., None] * _SCORES - (_SCORES - 0.45) ** 2 / 0.1)
    return shares / shares.sum(axis=-1, keepdims=True)


def true_fpr(tilt: Floats, meaning: float = 1) -> Floats:
    negatives = _score_shares(tilt) * (1 - _SCORES**meaning)
    return negatives @ (_SCORES >= 0.5) / negatives.sum(axis=-1)


def _scored(random: Generator, level: Floats, meaning: Any = 1) -> Columns:
    """Draw scores, tilted by the level. The chance of the label 1 is `score ** meaning`."""
    tilts, index = np.unique(level, return_inverse=True)
    edges = _score_shares(tilts).cumsum(axis=1)[index, :-1]
    score = _SCORES[(random.random((len(level), 1)) > edges).sum(axis=1)]
    label = random.random(len(level)) < score**meaning
    return {"score": score, "decision": score >= 0.5, "label": label}


def by_probability(information: float, columns: DrawColumns = _decided, power: float = 1) -> People:
    """People with calibrated probabilities, unless a `power` above 1 makes them too sure."""

    def people(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
        chances = random.gamma((1 / information - 1) * SHARES + np.eye(len(SHARES))[group])
        chances /= chances.sum(axis=1, keepdims=True)
        stated = chances**power / (chances**power).sum(axis=1, keepdims=True)
        return Counts.from_columns(
            _LIKELIEST,
            cell=stated.argmax(axis=1),
            bucket=bucket,
            probabilities=np.rint(stated * CERTAIN).astype(np.int64),
            **columns(random, level, chances),
        )

    return people


def with_scores(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
    return Counts.from_columns(kinds.GROUPS, cell=group, bucket=bucket, **_scored(random, level))


def rescored(people: int, every: int = DAY) -> People:
    """The same people in every round. Each night, one in fifty gets a fresh decision."""

    def draw(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
        rounds = np.unique(bucket[bucket % every == 0])
        person_groups = np.repeat(np.arange(len(SHARES)), np.rint(people * SHARES).astype(int))
        rates = np.array([level[group == n][0] for n in range(len(SHARES))])[person_groups]
        fresh = random.random((len(rounds), len(person_groups))) < 0.02 * every / DAY
        latest = np.maximum.accumulate(fresh * np.arange(len(rounds))[:, None])
        decisions = np.take_along_axis(random.random(fresh.shape) < rates, latest, axis=0)
        keys = {
            "cell": np.tile(person_groups, len(rounds)),
            "bucket": rounds.repeat(len(person_groups)),
        }
        return Counts.from_columns(kinds.GROUPS, **keys, decision=decisions.ravel())

    return draw


def probable(rule: Settings, level: Floats, *how: Any) -> Scenario:
    return Scenario(rule, level, model=_PROBABLE, people=by_probability(*how))


_RATIO, _LOW = {"min_ratio": 0.8}, kinds.levels([1, 2, 3], 0.8, 1)
_PRICE = {"metric": "mean", "of": "price"}
_TILTS = kinds.levels([1, 2, 3], 1, 0)
_ESTIMATED = {
    "metric": "fpr",
    "estimate_labels": {"window": "30d", "delay": "7d"},
    "max_difference": round(float(np.ptp(true_fpr(_TILTS))), 6),
}
_BOTH = SHARP, lambda random, level, _: _scored(random, level)
_MONTHLY = _RATIO | {"window": "30d"}
KNOWN = Scenario(_RATIO, BASE_RATE * _LOW)
INFORMATIVE = probable(_RATIO, BASE_RATE * _LOW, SHARP)
ESTIMATED = Scenario(_ESTIMATED, _TILTS, people=with_scores)
NIGHTLY = Scenario(_MONTHLY, BASE_RATE * _LOW, model={"rescored_every": "1d"}, people=rescored(260))
NO_HARM = {
    "informative probabilities": INFORMATIVE,
    "vague probabilities": probable(_RATIO, BASE_RATE * _LOW, VAGUE),
    "informative probabilities, log-normal prices": probable(_RATIO | _PRICE, _LOW, SHARP, _priced),
    "estimated labels": ESTIMATED,
    "estimated labels and informative probabilities": probable(_ESTIMATED, _TILTS, *_BOTH),
    "260 people, rescored every night": NIGHTLY,
}
MISUSED = {
    "the same without `rescored_every`": replace(NIGHTLY, model={}),
    "the same, rescored four times as often as is said": replace(
        NIGHTLY, people=rescored(260, DAY // 4)
    ),
}
COVERED = {
    "a ratio, informative probabilities": (INFORMATIVE, 0.8),
    "a ratio, vague probabilities": (NO_HARM["vague probabilities"], 0.8),
    "a ratio of false positive rates, informative probabilities": (
        probable(_RATIO | {"metric": "fpr"}, BASE_RATE * _LOW, SHARP),
        0.8,
    ),
    "a ratio of prices, vague probabilities": (
        probable(_RATIO | _PRICE, _LOW, VAGUE, _priced),
        0.8,
    ),
    "a gap, estimated labels": (ESTIMATED, _ESTIMATED["max_difference"]),
    "a gap, estimated labels and informative probabilities": (
        probable(_ESTIMATED, _TILTS, *_BOTH),
        _ESTIMATED["max_difference"],
    ),
}
"""Scenarios, each with the true figure of the 25% group against the largest."""


def verdicts(scenario: Scenario, counts: Counts, times: Any, **changes: Any) -> list[Verdict]:
    """The verdicts on the 25% group against the largest, at each of the times."""
    policy = scenario.policy(**_FIXED_REFERENCE, **changes).policy
    evaluator = Evaluator(scenario.models, {"m": counts}, np.array(times, float))
    (assessment,) = evaluator.assess(policy, policy.rules[0])
    group = assessment.table.group_index["01",]
    return [assessment.group_verdicts(time, 0, group)[0] for time in range(len(times))]


def coverage(scenario: Scenario, truth: float, weeks: int, seed: int) -> float:
    """The percentage of weeks whose 95% interval holds the truth."""
    times = FIRST + WEEK * np.arange(1, weeks + 1)
    judged = verdicts(scenario, scenario.traffic(168 * weeks, seed), times, evidence="observed")
    ranges = [verdict.interval or (np.nan, np.nan) for verdict in judged]
    return 100 * float(np.mean([low <= truth <= high for low, high in ranges]))


def biases(seed: int) -> Iterator[tuple[str, float]]:
    """The ratio that a year's counts give."""

    def by_place(random: Generator, level: Floats, chances: Floats) -> Columns:
        return _decided(random, level * (1 - 0.4 * chances[:, 1]), chances)

    fallen, even = (BASE_RATE * kinds.levels([1], ratio, 1) for ratio in (0.6, 1))
    # The mean probability of being in the 25% group, among its members and among the others.
    members, others = (SHARP + (1 - SHARP) * SHARES[1], (1 - SHARP) * SHARES[1])
    placed = f"{(1 - 0.4 * members) / (1 - 0.4 * others):.2f}"
    for name, scenario in {
        "0.60, calibrated probabilities": probable(_RATIO, fallen, SHARP),
        "0.60, probabilities that are too sure": probable(_RATIO, fallen, SHARP, _decided, 3),
        f"{placed}, the outcome follows the neighbourhood": probable(_RATIO, even, SHARP, by_place),
    }.items():
        counts = scenario.traffic(8760, seed)
        (verdict,) = verdicts(scenario, counts, [FIRST + 365 * DAY], window="365d")
        for estimator, reading in verdict.shown.estimates.items():
            yield f"Ratio by `{estimator}`, where it is {name}", reading.ratio or np.nan


_LEARNT = {"from": "2000-01-01", "to": "2000-01-31"}
_LABEL_DAYS = 30


def _changing(tilt: float, meaning: float, days: int, seed: int) -> tuple[Counts, Counts]:
    """Counts with labels and without, in which the 25% group changes after the warm-up."""
    random = np.random.default_rng(seed)
    size = 2400 * (WARM_UP_HOURS // 24 + days)
    bucket, group = START + np.arange(size) // 100 * HOUR, random.choice(6, size, p=SHARES)
    changed = (bucket >= FIRST) & (group == 1)
    columns = _scored(random, tilt * changed, np.where(changed, meaning, 1))
    columns |= {"cell": group, "bucket": bucket}
    labelled = Counts.from_columns(kinds.GROUPS, **columns)
    bare = Counts.from_columns(kinds.GROUPS, **columns | {"label": -1})
    return labelled, bare


def _as_of(time: float, labelled: Counts, bare: Counts) -> Counts:
    edge = max(time - _LABEL_DAYS * DAY, START + 30 * DAY)
    return labelled.between(0, edge) + bare.between(edge, time)


def errors(tilt: float, meaning: float, trials: int, seed: int) -> tuple[float, float]:
    """The mean errors of the estimate and of the last known figure, a week after the change."""
    truth, rates, now = true_fpr(np.array(tilt), meaning), [], FIRST + WEEK
    for trial in range(trials):
        counts = _as_of(now, *_changing(tilt, meaning, 7, 1000 * seed + trial))
        (estimate,) = verdicts(ESTIMATED, counts, [now], estimate_labels=_LEARNT)
        plain = Scenario({"metric": "fpr", "window": "30d"}, _TILTS)
        (last,) = verdicts(plain, counts, [START + 30 * DAY])
        rates.append([estimate.window.value, last.window.value])
    estimated, last_known = np.abs(np.array(rates) - truth).mean(axis=0)
    return estimated, last_known


def days_to_notice(meaning: float, trials: int, seed: int) -> float:
    """The median days from the first label after the change until the self-check notices."""
    waits = []
    for trial in range(trials):
        counts, wait = _changing(0, meaning, _LABEL_DAYS + 21, 1000 * seed + trial), np.inf
        for day in range(1, 22):
            now = FIRST + (_LABEL_DAYS + day) * DAY
            (verdict,) = verdicts(ESTIMATED, _as_of(now, *counts), [now], estimate_labels=_LEARNT)
            if "has been wrong" in (verdict.reason or ""):
                wait = day
                break
        waits.append(wait)
    return float(np.median(waits))


def share_doubted(weeks: int, seed: int) -> float:
    """The percentage of days on which the self-check blames an estimate that is sound."""
    times = FIRST + DAY * np.arange(1, 7 * weeks + 1)
    judged = verdicts(ESTIMATED, ESTIMATED.traffic(168 * weeks, seed), times)
    return 100 * float(np.mean([verdict.status == "unknown" for verdict in judged]))
