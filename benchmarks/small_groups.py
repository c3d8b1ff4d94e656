"""How often `rules check` is wrong about small groups, going by the verdicts that then come.

Run it with `python benchmarks/small_groups.py`. docs/method.md has its figures.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import DAY, format_time, parse_time
from fairgauge.config.model import EXPOSURE, Model, value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, UNDECIDED, ValueColumns
from fairgauge.counts.probabilities import CERTAIN, LIKELIEST
from fairgauge.policy.evaluate.evaluator import Circumstances, Evaluator
from fairgauge.policy.evaluate.judgement import UNKNOWN
from fairgauge.policy.evaluate.sizing.small_groups import foresee, lengthened
from fairgauge.policy.evaluate.sizing.traffic import Traffic, period_to_read
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Policy, Rule

_START = int(parse_time("2026-01-05T00:00:00Z"))
_LOOKS = 26
_NAMES = [f"{number:02}" for number in range(12)]
Columns = dict[str, Any]


def _decided(random: Generator, size: int) -> Columns:
    score = random.integers(1, 20, size) / 20
    return {"score": score, "decision": score >= 0.5, "label": random.random(size) < score}


def _partly_labelled(share: float) -> Callable[[Generator, int], Columns]:
    def columns(random: Generator, size: int) -> Columns:
        drawn = _decided(random, size)
        return drawn | {"label": np.where(random.random(size) < share, drawn["label"], MISSING)}

    return columns


def _priced(random: Generator, size: int) -> Columns:
    """Only a third of the people get a price."""
    price = np.where(random.random(size) < 1 / 3, random.lognormal(size=size), np.nan)
    return {
        "decision": UNDECIDED,
        "values": {value_number("price"): ValueColumns(price, price * np.nan)},
    }


def _classed(random: Generator, size: int) -> Columns:
    decision, label = FIRST_CLASS + random.choice(3, (2, size), p=[0.5, 0.3, 0.2])
    return {"decision": decision, "label": label}


def _ranked(random: Generator, size: int) -> Columns:
    rank = random.integers(1, 21, size)
    exposure = ValueColumns(1 / np.log2(1 + rank), np.full(size, np.nan))
    return {"decision": rank <= 8, "values": {value_number(EXPOSURE): exposure}}


@dataclass(frozen=True)
class Case:
    """A rule and its traffic. The first group is large, and the others lie near the least size."""

    rule: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    columns: Callable[[Generator, int], Columns] = _decided
    people: float = 1
    """How many people it takes to add one to the size that the rule counts."""
    volume: Callable[[Ints], Floats | Bools] = np.ones_like
    """Each day's volume, as a multiple of the usual."""
    history: int = 91
    branches: int = 1
    groups: int = len(_NAMES)


_PROBABLE = {"group": {"probabilities": {name: f"p{name}" for name in _NAMES[:5]}}}
_FIRST_MONTH = {"from": format_time(_START), "to": format_time(_START + 28 * DAY)}
_DRIFT = {"min_ratio": None, "max_change": 0.05}
_LARGEST = {"reference": "largest"}
CASES = {
    "A rate": Case(),
    "With 10 days of history": Case(history=10),
    "With `min_group_size: 1`": Case({"min_group_size": 1}, people=1 / 30),
    "Weekdays only, in a 3-day window": Case(
        {"window": "3d", "evidence": "observed"}, volume=lambda day: (day % 7 < 5) * 1.4
    ),
    "One batch every 30 days": Case(volume=lambda day: (day % 30 == 0) * 30.0),
    "A small reference": Case({"reference": {"group": "01"}}),
    "Segments": Case({"each": ["branch"]}, people=3, branches=3),
    "A control with 5 strata": Case({"control_for": ["branch"], **_LARGEST}, branches=5),
    "A control with 300 strata": Case({"control_for": ["branch"], **_LARGEST}, branches=300),
    "`equalized_odds`, with a delay": Case({"metric": "equalized_odds", "delay": "14d"}, people=2),
    "`precision`, with 60% labelled": Case(
        {"metric": "precision", "min_label_coverage": 0.3}, {}, _partly_labelled(0.6), people=3
    ),
    "`tpr`, with 93% labelled": Case(
        {"metric": "tpr", **_LARGEST}, {}, _partly_labelled(0.93), people=2
    ),
    "`auc`": Case({"metric": "auc"}, people=2),
    "A value that a third have": Case(
        {"metric": "mean", "of": "price"},
        {"values": {"price": {"favourable": "lower", "among": "some"}}},
        _priced,
        people=3,
    ),
    "`precision` of three classes": Case(
        {"metric": "precision"},
        {"classes": ["a", "b", "c"], "favourable": "a", "threshold": None},
        _classed,
        people=5,
    ),
    "`exposure`": Case(
        {"metric": "exposure"}, {"rank": {"field": "rank", "top": 8}, "threshold": None}, _ranked
    ),
    "Groups by probability": Case({}, {"attributes": _PROBABLE}, people=3, groups=5),
    "Estimated labels": Case(
        {"metric": "fpr", "estimate_labels": {"window": "60d", "delay": "14d"}}, people=2
    ),
    "Drift from a rolling baseline": Case({"baseline": "28d", **_DRIFT}),
    "Drift from a fixed baseline": Case({"baseline": _FIRST_MONTH, **_DRIFT}),
    "The traffic then halves": Case(volume=lambda day: np.where(day < 91, 1, 0.5)),
    "The traffic then doubles": Case(volume=lambda day: np.where(day < 91, 1, 2.0)),
}


def _settings(case: Case) -> tuple[Policy, Model]:
    model = {"threshold": 0.5, "favourable": "positive", "attributes": ["group", "branch"]}
    rule = {"name": "r", "model": "m", "metric": "selection_rate", "by": ["group"], "window": "14d"}
    rule_keys, model_keys = (
        {key: value for key, value in keys.items() if value is not None}
        for keys in (rule | {"min_ratio": 0.8} | case.rule, model | {"bucket": "1d"} | case.model)
    )
    policy = {"schema": "1", "policy": "p", "version": "1", "rules": [rule_keys]}
    return Policy.model_validate(policy), Model.model_validate(model_keys)


def _counts(case: Case, rule: Rule, model: Model, days: int, random: Generator) -> Counts:
    """In a window the groups have from a tenth to four times the usual least size of 30."""
    sizes = np.append(300, 3 * 40 ** random.random(case.groups - 1)) * case.people
    daily = case.volume(np.arange(days))[:, None] * sizes * DAY / rule.window
    people = random.poisson(daily)
    day, group = np.divmod(np.arange(people.size).repeat(people.ravel()), case.groups)
    columns = case.columns(random, len(day)) | {"bucket": _START + day * DAY}
    if model.probable_attribute:
        chances = random.gamma(sizes / sizes.sum() + np.eye(case.groups)[group])
        chances /= chances.sum(axis=1, keepdims=True)
        return Counts.from_columns(
            [((LIKELIEST, str(number)),) for number in range(case.groups)],
            cell=chances.argmax(axis=1),
            probabilities=np.rint(chances * CERTAIN).astype(np.int64),
            **columns,
        )
    cells = [
        (("branch", str(branch)), ("group", name))
        for name in _NAMES
        for branch in range(case.branches)
    ]
    cell = group * case.branches + random.integers(case.branches, size=len(day))
    return Counts.from_columns(cells, cell=cell, **columns)


def _judged(
    policy: Policy, rule: Rule, model: Model, counts: Counts, today: int
) -> dict[frozenset[tuple[str, str]], int]:
    """In how many of a year's windows each group has all its verdicts. They start after today."""
    first = today + rule.window + rule.delay + rule.rolling_baseline
    times = first + 14.0 * DAY * np.arange(_LOOKS) + DAY * (np.arange(_LOOKS) % 7)
    evaluator = Evaluator({"m": model}, {"m": counts}, times, Circumstances(guards=()))
    (assessment,) = evaluator.assess(policy, rule)
    assert assessment.failure is None, assessment.failure
    table = assessment.table
    has_verdicts = np.all([each.status != UNKNOWN for each in assessment.judgements], axis=0)
    windows = table.by_time(has_verdicts).sum(axis=0)
    return {
        frozenset((assessment.segment(row) | table.group(column)).items()): windows.item(
            row, column
        )
        for row in range(len(table.segments))
        for column in range(len(table.groups))
    }


def _has_decisions(subject: frozenset[tuple[str, str]], counts: Counts) -> bool:
    """Whether a group has been seen. Nothing can be said of one that has not."""
    by = sorted(dict(subject))
    is_estimated = any(LIKELIEST in dict(cell) for cell in counts.cells)
    return is_estimated or tuple(dict(subject)[name] for name in by) in counts.by_group(by)[0]


def tally(case: Case, trials: int, seed: int, longest: int = 5 * 365) -> Counter[str]:
    """The groups of which each thing was said, and their later windows that had a verdict.

    A window that was advised is tried if it has at most `longest` days.
    """
    policy, model = _settings(case)
    rule, today = policy.rules[0], _START + case.history * DAY
    measurement = Measurement.bind(rule, model)
    random, totals = np.random.default_rng(seed), Counter[str]()
    for _ in range(trials):
        days = case.history + 400 + longest * (2 if rule.rolling_baseline else 1)
        counts = _counts(case, rule, model, days, random)
        known = counts.between(_START, today)
        period = period_to_read(rule, model, (_START, today), today)
        traffic = Traffic.of(measurement, known, period)
        assert traffic is not None
        outlook = foresee(measurement, known, traffic)
        if outlook.missing_labels:
            continue
        named = {frozenset(group.subject.items()): group for group in outlook.small_groups}
        for subject, windows in _judged(policy, rule, model, counts, today).items():
            if not _has_decisions(subject, known):
                continue
            said = "nothing"
            if subject in named:
                said = "never" if named[subject].is_never_judged else "at times"
            totals.update({said: 1, f"{said}, judged": windows})
            totals["overlooked"] += said == "nothing" and not windows
            totals["needless"] += said != "nothing" and windows == _LOOKS
        for length in {group.enough for group in named.values()}:
            if length and length <= longest * DAY:
                later = _judged(policy, lengthened(rule, length), model, counts, today)
                advised = [later[key] for key, group in named.items() if group.enough == length]
                totals.update({"advised": len(advised), "advised, judged": sum(advised)})
    return totals


def share_judged(totals: Counter[str], said: str) -> float:
    """The share of later windows with a verdict, among the groups of which something was said."""
    return totals[f"{said}, judged"] / (totals[said] * _LOOKS) if totals[said] else np.nan


def main(trials: int = 20) -> None:
    kinds = "never", "at times", "nothing", "advised"
    print("| Case | Too small ever | Likely to have none | Not named |", end=" ")
    print("In the advised window | Overlooked | Needless |")
    print("|---" * 7 + "|")
    for seed, (name, case) in enumerate(CASES.items()):
        totals = tally(case, trials, seed)
        shares = (
            f"{share_judged(totals, said):.1%} ({totals[said]})" if totals[said] else ""
            for said in kinds
        )
        cells = name, *shares, str(totals["overlooked"]), str(totals["needless"])
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
