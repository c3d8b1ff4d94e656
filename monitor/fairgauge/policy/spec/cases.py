"""Tests of a policy: counts and the verdicts that its author expects, run by the real evaluator."""

import math
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, ValidationError, model_validator

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, matches
from fairgauge.base.limits import MAX_MAGNITUDE, MAX_PROBABLE_GROUPS
from fairgauge.base.times import DAY, format_duration
from fairgauge.config.documents import KeyedError, Name, Names, Seconds, Section, explain
from fairgauge.config.model import (
    EXPOSURE,
    SCORE,
    Attribute,
    Model,
    Rank,
    Value,
    Wanted,
    value_number,
)
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, UNDECIDED, ValueColumns
from fairgauge.counts.probabilities import LIKELIEST, pack, unpack
from fairgauge.counts.value_sums import SCORE_NUMBER
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.evaluator import Evaluator, all_verdicts
from fairgauge.policy.evaluate.verdict import Status, Verdict
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.policy.measurement.periods import learning_reach, reach
from fairgauge.policy.spec.check import metric_problems
from fairgauge.policy.spec.rules import FixedPeriod, Group, Policy, Rule

Count = Annotated[int, Field(ge=0, le=10**12)]


Amount = Annotated[FiniteFloat, Field(ge=-MAX_MAGNITUDE / 2, le=MAX_MAGNITUDE / 2)]
Spread = Annotated[Amount, Field(ge=0)]
FewerCount = Annotated[int, Field(ge=0, le=10**9)]


class ValueCounts(Section):
    count: FewerCount
    mean: Amount
    sd: Spread = 0
    actuals: FewerCount | None = None
    """How many have their actual. By default all, if there is a `mean_error`."""
    mean_error: Amount | None = None
    error_sd: Spread = 0
    """The errors lie this far to each side of their mean."""

    def rows(self) -> list[tuple[float, float, int]]:
        """Values and actuals that have these figures, each with its number of people."""
        known = (
            0 if self.mean_error is None else self.count if self.actuals is None else self.actuals
        )
        errors = [
            *_around(self.mean_error or 0, self.error_sd, known),
            (math.nan, self.count - known),
        ]
        found, values = [], _around(self.mean, self.sd, self.count)
        ends = [list(accumulate(n for _, n in each)) for each in (values, errors)]
        for first, last in pairwise(sorted({0, *ends[0], *ends[1]})):
            value, error = values[bisect(ends[0], first)][0], errors[bisect(ends[1], first)][0]
            found.append((value, value - error, last - first))
        return found

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if (self.actuals or 0) > self.count:
            raise KeyedError("actuals", "must not be more than `count`")
        return self


def _around(mean: float, sd: float, count: int) -> list[tuple[float, int]]:
    """Half above and half below, and any odd one in the middle."""
    half = count // 2
    reach = sd * math.sqrt((count - 1) / (2 * half)) if half else 0
    return [(mean - reach, half), (mean, count % 2), (mean + reach, half)]


class GroupCounts(Section):
    """The names are those of /v1/groups."""

    group: Group = {}
    probabilities: dict[Name, Annotated[float, Field(ge=0, le=1)]] = {}
    """What each of these people has for the groups of the file's `probable` attribute."""
    size: Count | None = None
    """All decisions. By default, those that the other keys account for."""
    selected: Count | None = None
    """Positive decisions. By default, tp + fp."""
    tp: Count = 0
    fp: Count = 0
    tn: Count = 0
    fn: Count = 0
    scores: dict[FiniteFloat, FewerCount] = {}
    """How many decisions had each score, and no label."""
    labelled_scores: dict[FiniteFloat, tuple[FewerCount, FewerCount]] = {}
    """For each score, how many had the label 0 and how many the label 1."""
    values: dict[Name, ValueCounts] = {}
    classes: dict[Name, Count | dict[Name, Count]] = {}
    """How many were put in each class: a number, or numbers by their label."""
    ranks: dict[Annotated[int, Field(ge=1, le=10**9)], FewerCount] = {}
    """How many had each rank."""
    age: Seconds | None = None
    """How long before the window's end they were made. By default, at its start."""

    @property
    def outcomes(self) -> dict[tuple[int, int], int]:
        """By decision and label."""
        selected = self.tp + self.fp if self.selected is None else self.selected
        least = max(selected + self.tn + self.fn, sum(self.scores.values()))
        if self.size is None and not (self.classes or self.ranks or self.labelled_scores):
            least = max([least, *(value.count for value in self.values.values())])
        negative = (least if self.size is None else self.size) - selected
        labelled = {(0, 0): self.tn, (0, 1): self.fn, (1, 0): self.fp, (1, 1): self.tp}
        unlabelled = negative - self.tn - self.fn, selected - self.tp - self.fp
        return labelled | {(0, MISSING): unlabelled[0], (1, MISSING): unlabelled[1]}

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.probabilities and abs(sum(self.probabilities.values()) - 1) > 1e-6:
            raise KeyedError("probabilities", "must add up to 1")
        if self.outcomes[1, MISSING] < 0:
            raise KeyedError("selected", "must be at least tp + fp")
        if self.outcomes[0, MISSING] < 0:
            raise KeyedError("size", "must be at least selected + tn + fn")
        return self


class Expectation(Section):
    group: Group = {}
    """The group's values, with those of its segment if the rule has `each`."""
    metric: Name | None = None
    classes: Names = Field((), alias="class")
    """For a rule that judges each class in turn. By default, all of them."""
    status: Status
    reason: str | None = None
    """Words that the reason of an `unknown` must hold."""


class Case(Section):
    name: Name
    rule: Name
    counts: tuple[GroupCounts, ...]
    baseline: tuple[GroupCounts, ...] = ()
    learning: tuple[GroupCounts, ...] = ()
    """For `estimate_labels`: the period to learn from."""
    expect: Annotated[tuple[Expectation, ...], Field(min_length=1)]


class PolicyTests(Section):
    policy: Name
    """The policy file, from this file's folder."""
    favourable: Wanted | None = None
    """As in a model's settings. By default, that of the configured models."""
    bucket: Annotated[Seconds, Field(gt=0)] = 3600
    probable: Name = "race"
    """The attribute that any `probabilities` are of."""
    values: dict[Name, Value] = {}
    """This and the next three are as in a model's settings."""
    classes: Names = ()
    rank: Rank | None = None
    threshold: FiniteFloat | None = None
    tests: Annotated[tuple[Case, ...], Field(min_length=1)]


def run_case(
    case: Case, tests: PolicyTests, policy: Policy, configured: Mapping[str, Model]
) -> list[str]:
    """What went otherwise than expected; empty if the test passes."""
    rules = {rule.name: rule for rule in policy.rules}
    if case.rule not in rules:
        raise InputError(f"{quote(case.rule)} is not a rule; {suggest(case.rule, rules)}")
    rule = rules[case.rule]
    if case.baseline and not rule.is_drift:
        raise InputError(f"rule {rule.name} has no baseline; remove it from the test")
    if case.learning and not rule.estimate_labels:
        raise InputError(
            f"rule {rule.name} has no estimate_labels; remove `learning` from the test"
        )
    name = next((name for name in rule.model if name != "*"), "model")
    model = _with_directions(_model(case, tests), [configured[n] for n in rule.models(configured)])
    for key, problem in metric_problems(rule, name, model):
        raise InputError(f"rule {rule.name}: {key}: {problem}")
    fixed = [p.end for p in (rule.baseline, rule.estimate_labels) if isinstance(p, FixedPeriod)]
    after = max(fixed, default=20_000 * DAY)
    now = math.ceil(after / model.bucket) * model.bucket + rule.window + rule.delay
    evaluator = Evaluator({name: model}, {name: _counts(case, rule, model, now)}, np.array([now]))
    verdicts = all_verdicts(evaluator.assess(policy, rule))
    return [failure for wanted in case.expect for failure in _compare(wanted, verdicts)]


def _model(case: Case, tests: PolicyTests) -> Model:
    """The one that the file describes, with whatever else the counts show it to have."""
    rows, actual = (*case.counts, *case.baseline, *case.learning), {"actual": "actual"}
    values = {name: Value() for row in rows for name in row.values if name != SCORE} | tests.values
    classes = tests.classes or [*dict.fromkeys(name for row in rows for name in row.classes)]
    groups = {group: group for row in rows for group in row.probabilities}
    if len(groups) > MAX_PROBABLE_GROUPS:
        raise InputError(f"probabilities may name at most {MAX_PROBABLE_GROUPS} groups")
    return Model.model_construct(
        attributes={tests.probable: Attribute.model_construct(probabilities=groups)},
        threshold=tests.threshold,
        favourable=tests.favourable,
        bucket=tests.bucket,
        values={name: value.model_copy(update=actual) for name, value in values.items()},
        classes=tuple(classes),
        rank=tests.rank or (Rank() if any(row.ranks for row in rows) else None),
    )


def _with_directions(model: Model, configured: Sequence[Model]) -> Model:
    """Each `favourable` that the file leaves out is that of the rule's models, if they agree."""

    def agreed(settings: Iterable[Any]) -> Any:
        distinct = set(settings)
        return distinct.pop() if len(distinct) == 1 else None

    alike = [each for each in configured if bool(each.classes) == bool(model.classes)]
    favourable = model.favourable or agreed(each.favourable for each in alike)
    if favourable:
        try:
            Model(favourable=favourable, classes=model.classes)
        except ValidationError as error:
            (key, *_), why = explain(error.errors()[0])
            raise InputError(f"{key}: {why}") from None
    values = {}
    for name, value in model.values.items():
        ways = (each.values[name].favourable for each in configured if name in each.values)
        values[name] = value.model_copy(update={"favourable": value.favourable or agreed(ways)})
    return model.model_copy(update={"favourable": favourable, "values": values})


def _counts(case: Case, rule: Rule, model: Model, now: float) -> Counts:
    periods, bucket = reach(rule, model, now, now), model.bucket
    start, end = periods[0]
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
        known: dict[str, Any] = {}
        if row.probabilities:
            (text,) = pack(
                np.array([[row.probabilities.get(g, 0) for g in model.probability_paths]])
            )
            cell, known = ((LIKELIEST, text[0]), *cell), {"probabilities": unpack([text])}
        for columns in _parts(row, model):
            total += Counts.from_columns([cell], cell=[0], bucket=time, **columns, **known)
    return total


def _parts(row: GroupCounts, model: Model) -> Iterator[dict[str, Any]]:
    """One group's counts, as arguments of `Counts.from_columns` for one row each."""

    def value(number: int, own: float, actual: float = math.nan) -> dict[str, Any]:
        return {"values": {number: ValueColumns(np.array([own]), np.array([actual]))}}

    def code(name: str) -> int:
        if name not in model.classes:
            raise InputError(f"{quote(name)} is not a class; {suggest(name, model.classes)}")
        return FIRST_CLASS + model.classes.index(name)

    def decided(score: float, otherwise: int) -> int:
        return otherwise if model.threshold is None else int(score >= model.threshold)

    # With a threshold, the scores are the decisions.
    outcomes = {} if row.scores and model.threshold is not None else row.outcomes
    for (decision, label), n in outcomes.items():
        yield {"decision": decision, "label": label, "n": n}
    for score, n in row.scores.items():
        yield {"decision": decided(score, MISSING), "score": score, "n": n}
    for score, sizes in row.labelled_scores.items():
        for label, n in enumerate(sizes):
            yield {"decision": decided(score, UNDECIDED), "score": score, "label": label, "n": n}
    for name, counts in row.values.items():
        number = value_number(name) if name in model.values else SCORE_NUMBER
        for own, actual, n in counts.rows():
            yield {"decision": MISSING, "n": n, **value(number, own, actual)}
    for name, labels in row.classes.items():
        by_code = (
            {MISSING: labels}
            if isinstance(labels, int)
            else {code(k): n for k, n in labels.items()}
        )
        yield from ({"decision": code(name), "label": k, "n": n} for k, n in by_code.items())
    top = model.rank and model.rank.top
    for rank, n in row.ranks.items():
        exposure = value(value_number(EXPOSURE), 1 / math.log2(1 + rank))
        yield {"decision": int(rank <= top) if top else UNDECIDED, "n": n, **exposure}


def _compare(wanted: Expectation, verdicts: list[Verdict]) -> list[str]:
    who = name_group(wanted.group) or "everyone"
    found = [
        verdict
        for verdict in verdicts
        if (values := verdict.segment | verdict.group).keys() == wanted.group.keys()
        and matches(values, wanted.group)
        and wanted.metric in (None, verdict.metric.name)
        and set(wanted.classes) <= set(verdict.metric.classes)
    ]
    if not found:
        judged = dict.fromkeys(name_group(v.segment | v.group) or "everyone" for v in verdicts)
        return [f"{who}: there is no such verdict, only for: {'; '.join(judged)}"]
    because = f" because of {quote(wanted.reason)}" if wanted.reason else ""
    return [
        f"{who}: expected {wanted.status}{because}, got {verdict.status}. "
        f"{finding_of(verdict).summary}"
        for verdict in found
        if verdict.status != wanted.status or (wanted.reason or "") not in (verdict.reason or "")
    ]
