"""The model and the counts that one test of a policy describes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import MODEL_VERSION, UNKNOWN, fold
from fairgauge.base.limits import MAX_PROBABLE_GROUPS
from fairgauge.base.times import format_duration
from fairgauge.config.documents import explain
from fairgauge.config.model import (
    EXPOSURE,
    SCORE,
    Attribute,
    Model,
    Rank,
    Value,
    value_number,
)
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, UNDECIDED, ValueColumns
from fairgauge.counts.probabilities import LIKELIEST, pack, unpack
from fairgauge.counts.value_sums import SCORE_NUMBER
from fairgauge.policy.measurement.periods import learning_reach, reach
from fairgauge.policy.spec.cases import Case, GroupCounts, PolicyTests
from fairgauge.policy.spec.rules import Rule


def model_of_case(case: Case, tests: PolicyTests, configured: Sequence[Model]) -> Model:
    """The model that the file describes, with whatever else the counts show it to have."""
    rows, actual = (*case.counts, *case.baseline, *case.learning), {"actual": "actual"}
    values = {name: Value() for row in rows for name in row.values if name != SCORE} | tests.values
    classes = tests.classes or [*dict.fromkeys(name for row in rows for name in row.classes)]
    groups = {group: group for row in rows for group in row.probabilities}
    if len(groups) > MAX_PROBABLE_GROUPS:
        raise InputError(f"probabilities may name at most {MAX_PROBABLE_GROUPS} groups")
    model = Model.model_construct(
        attributes={tests.probable: Attribute.model_construct(probabilities=groups)},
        threshold=tests.threshold,
        favourable=tests.favourable,
        bucket=tests.bucket,
        values={name: value.model_copy(update=actual) for name, value in values.items()},
        classes=tuple(classes),
        rank=tests.rank or (Rank() if any(row.ranks for row in rows) else None),
    )
    return _with_directions(model, configured)


def _with_directions(model: Model, configured: Sequence[Model]) -> Model:
    """Each `favourable` that the file leaves out is that of the rule's models, if they agree."""

    def agreed(settings: Iterable[Any]) -> Any:
        distinct = set(settings)
        return distinct.pop() if len(distinct) == 1 else None

    alike = [other for other in configured if bool(other.classes) == bool(model.classes)]
    favourable = model.favourable or agreed(other.favourable for other in alike)
    if favourable:
        try:
            Model(favourable=favourable, classes=model.classes)
        except ValidationError as error:
            (key, *_), why = explain(error.errors()[0])
            raise InputError(f"{key}: {why}") from None
    values = {}
    for name, value in model.values.items():
        ways = (other.values[name].favourable for other in configured if name in other.values)
        values[name] = value.model_copy(update={"favourable": value.favourable or agreed(ways)})
    return model.model_copy(update={"favourable": favourable, "values": values})


def counts_of_case(case: Case, rule: Rule, model: Model, now: float) -> Counts:
    """A test's counts, each put in the period that the rule reads them from at `now`."""
    periods, bucket = reach(rule, model, now, now), model.bucket
    start, end = periods[0]
    if rule.compares_versions:
        case = _with_versions(case)
    rows = [(row, periods[-1][0]) for row in case.baseline]
    for row in case.learning:
        rows.append((row, learning_reach(rule, model, now, now)[len(periods)][0]))
    for row in case.counts:
        if row.age is not None and row.age >= rule.window:
            raise InputError(f"age must be less than the window, {format_duration(rule.window)}")
        rows.append((row, start if row.age is None else end - (row.age // bucket + 1) * bucket))
    spelt: dict[tuple[str, str], str] = {}
    cells = [
        tuple(
            (name, spelt.setdefault((name, fold(value)), value))
            for name, value in sorted(row.group.items())
            if value != UNKNOWN
        )
        for row, _ in rows
    ]
    total = Counts()
    for cell, (row, time) in zip(cells, rows, strict=True):
        probabilities = None
        if row.probabilities:
            by_group = [row.probabilities.get(group, 0) for group in model.probability_paths]
            (packed,) = pack(np.array([by_group]))
            cell, probabilities = ((LIKELIEST, packed[0]), *cell), unpack([packed])
        count = partial(
            Counts.from_columns, [cell], cell=[0], bucket=time, probabilities=probabilities
        )
        total = sum(_counted(row, model, count), total)
    return total


def _with_versions(case: Case) -> Case:
    """The test with its `baseline` as the previous version's, and its `counts` as a later one's."""

    def under(row: GroupCounts, version: str) -> GroupCounts:
        group = {MODEL_VERSION: version} | row.group
        return row.model_copy(update={"group": group, "age": row.age or 0})

    baseline = tuple(under(row, "previous") for row in case.baseline)
    counts = tuple(under(row, "new") for row in case.counts)
    return case.model_copy(update={"baseline": baseline, "counts": counts})


def _counted(row: GroupCounts, model: Model, count: Callable[..., Counts]) -> Iterator[Counts]:
    """One group's counts, in parts. `count` counts some people of that group who are all alike."""

    def values(number: int, value: float, actual: float = math.nan) -> dict[int, ValueColumns]:
        return {number: ValueColumns(np.array([value]), np.array([actual]))}

    def code(name: str) -> int:
        if name not in model.classes:
            raise InputError(f"{quote(name)} is not a class; {suggest(name, model.classes)}")
        return FIRST_CLASS + model.classes.index(name)

    def decided(score: float, otherwise: int) -> int:
        return otherwise if model.threshold is None else int(score >= model.threshold)

    scores_are_decisions = row.scores and model.threshold is not None
    if not scores_are_decisions:
        for (decision, label), people in row.outcomes.items():
            yield count(decision=decision, label=label, n=people)
    for score, people in row.scores.items():
        yield count(decision=decided(score, MISSING), score=score, n=people)
    for score, by_label in row.labelled_scores.items():
        for label, people in enumerate(by_label):
            yield count(decision=decided(score, UNDECIDED), score=score, label=label, n=people)
    for name, figures in row.values.items():
        number = value_number(name) if name in model.values else SCORE_NUMBER
        for value, actual, people in figures.rows():
            yield count(decision=MISSING, values=values(number, value, actual), n=people)
    for name, labels in row.classes.items():
        if isinstance(labels, int):
            yield count(decision=code(name), n=labels)
            continue
        for label_name, people in labels.items():
            yield count(decision=code(name), label=code(label_name), n=people)
    top = model.rank.top if model.rank else None
    for rank, people in row.ranks.items():
        exposure = values(value_number(EXPOSURE), 1 / math.log2(1 + rank))
        yield count(decision=int(rank <= top) if top else UNDECIDED, values=exposure, n=people)
