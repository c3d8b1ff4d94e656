"""Tests of a policy: counts and the verdicts that its author expects, run by the real evaluator."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, matches
from fairgauge.base.times import DAY, format_duration
from fairgauge.config.documents import KeyedError, Name, Seconds, Section
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.counts import MISSING, Counts
from fairgauge.counts.score_bins import NO_SCORE, score_bin
from fairgauge.policy.evaluate.evaluator import Evaluator, all_verdicts
from fairgauge.policy.evaluate.periods import reach
from fairgauge.policy.evaluate.reasons import name_group
from fairgauge.policy.evaluate.verdict import Status, Verdict
from fairgauge.policy.evaluate.wording import summary
from fairgauge.policy.spec.rules import FixedPeriod, Group, Policy, Rule

Count = Annotated[int, Field(ge=0, le=10**12)]


class GroupCounts(Section):
    """The names are those of /v1/groups."""

    group: Group = {}
    size: Count | None = None
    """All decisions. By default, those that the other keys account for."""
    selected: Count | None = None
    """Positive decisions. By default, tp + fp."""
    tp: Count = 0
    fp: Count = 0
    tn: Count = 0
    fn: Count = 0
    scores: dict[FiniteFloat, Count] = {}
    """How many decisions had each score."""
    age: Seconds | None = None
    """How long before the window's end they were made. By default, at its start."""

    @property
    def outcomes(self) -> dict[tuple[int, int], int]:
        """By decision and label."""
        selected = self.tp + self.fp if self.selected is None else self.selected
        least = max(selected + self.tn + self.fn, sum(self.scores.values()))
        negative = (least if self.size is None else self.size) - selected
        labelled = {(0, 0): self.tn, (0, 1): self.fn, (1, 0): self.fp, (1, 1): self.tp}
        unlabelled = negative - self.tn - self.fn, selected - self.tp - self.fp
        return labelled | {(0, MISSING): unlabelled[0], (1, MISSING): unlabelled[1]}

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.outcomes[1, MISSING] < 0:
            raise KeyedError("selected", "must be at least tp + fp")
        if self.outcomes[0, MISSING] < 0:
            raise KeyedError("size", "must be at least selected + tn + fn")
        return self


class Expectation(Section):
    group: Group = {}
    """The group's values, with those of its segment if the rule has `each`."""
    metric: Name | None = None
    status: Status
    reason: str | None = None
    """Words that the reason of an `unknown` must hold."""


class Case(Section):
    name: Name
    rule: Name
    counts: tuple[GroupCounts, ...]
    baseline: tuple[GroupCounts, ...] = ()
    expect: Annotated[tuple[Expectation, ...], Field(min_length=1)]


class PolicyTests(Section):
    policy: Name
    """The policy file, from this file's folder."""
    favourable: Favourable = "positive"
    bucket: Annotated[Seconds, Field(gt=0)] = 3600
    tests: Annotated[tuple[Case, ...], Field(min_length=1)]


def run_case(case: Case, tests: PolicyTests, policy: Policy) -> list[str]:
    """What went otherwise than expected; empty if the test passes."""
    rules = {rule.name: rule for rule in policy.rules}
    if case.rule not in rules:
        raise InputError(f"{quote(case.rule)} is not a rule; {suggest(case.rule, rules)}")
    rule = rules[case.rule]
    if case.baseline and not rule.is_drift:
        raise InputError(f"rule {rule.name} has no baseline; remove it from the test")
    name = next((name for name in rule.model if name != "*"), "model")
    model = Model.model_construct(favourable=tests.favourable, bucket=tests.bucket)
    after = rule.baseline.end if isinstance(rule.baseline, FixedPeriod) else 20_000 * DAY
    now = math.ceil(after / model.bucket) * model.bucket + rule.window + rule.delay
    evaluator = Evaluator({name: model}, {name: _counts(case, rule, model, now)}, np.array([now]))
    verdicts = all_verdicts(evaluator.assess(policy, rule))
    return [failure for wanted in case.expect for failure in _compare(wanted, verdicts)]


def _counts(case: Case, rule: Rule, model: Model, now: float) -> Counts:
    periods, bucket = reach(rule, model, now, now), model.bucket
    start, end = periods[0]
    rows = [(row, periods[-1][0]) for row in case.baseline]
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
    lines = []
    for cell, (row, time) in enumerate(rows):
        lines += [(time, cell, *outcome, NO_SCORE, n) for outcome, n in row.outcomes.items()]
        lines += [(time, cell, MISSING, MISSING, score_bin(s), n) for s, n in row.scores.items()]
    names = "bucket", "cell", "decision", "label", "score_bin", "n"
    return Counts.from_columns(cells, **dict(zip(names, np.reshape(lines, (-1, 6)).T, strict=True)))


def _compare(wanted: Expectation, verdicts: list[Verdict]) -> list[str]:
    who = name_group(wanted.group) or "everyone"
    found = [
        verdict
        for verdict in verdicts
        if (values := verdict.segment | verdict.group).keys() == wanted.group.keys()
        and matches(values, wanted.group)
        and wanted.metric in (None, verdict.metric.name)
    ]
    if not found:
        judged = dict.fromkeys(name_group(v.segment | v.group) or "everyone" for v in verdicts)
        return [f"{who}: there is no such verdict, only for: {'; '.join(judged)}"]
    because = f" because of {quote(wanted.reason)}" if wanted.reason else ""
    return [
        f"{who}: expected {wanted.status}{because}, got {verdict.status}. {summary(verdict)}"
        for verdict in found
        if verdict.status != wanted.status or (wanted.reason or "") not in (verdict.reason or "")
    ]
