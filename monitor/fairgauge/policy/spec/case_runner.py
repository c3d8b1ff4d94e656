"""Runs one test of a policy through the real evaluator."""

import math
from collections.abc import Mapping

import numpy as np

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import MODEL_VERSION, matches
from fairgauge.base.times import DAY
from fairgauge.config.model import (
    Model,
)
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.evaluator import Evaluator, all_verdicts
from fairgauge.policy.evaluate.verdict import Verdict
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.policy.spec.case_counts import counts_of_case, model_of_case
from fairgauge.policy.spec.cases import Case, Expectation, PolicyTests
from fairgauge.policy.spec.check import metric_problems
from fairgauge.policy.spec.rules import FixedPeriod, Policy, Rule, Search


def run_case(
    case: Case, tests: PolicyTests, policy: Policy, configured: Mapping[str, Model]
) -> list[str]:
    """What went otherwise than expected; empty if the test passes."""
    rules = {rule.name: rule for rule in policy.rules}
    if case.rule not in rules:
        raise InputError(f"{quote(case.rule)} is not a rule; {suggest(case.rule, rules)}")
    rule = rules[case.rule]
    if case.baseline and not rule.has_baseline:
        raise InputError(f"rule {rule.name} has no baseline; remove it from the test")
    if case.learning and not rule.estimate_labels:
        raise InputError(
            f"rule {rule.name} has no estimate_labels; remove `learning` from the test"
        )
    name = next((name for name in rule.model if name != "*"), "model")
    models = [configured[each] for each in rule.models(configured)]
    if rule.only_for:
        models = [model for model in models if not any(rule.only_for.differences(model))]
    model = model_of_case(case, tests, models)
    if rule.search:
        rule = _searching_those_named(rule, rule.search, case)
    if problems := [*metric_problems(rule, name, model)]:
        key, problem = problems[0]
        raise InputError(f"rule {rule.name}: {key}: {problem}")
    fixed = [p.end for p in (rule.baseline, rule.estimate_labels) if isinstance(p, FixedPeriod)]
    after = max(fixed, default=20_000 * DAY)
    now = math.ceil(after / model.bucket) * model.bucket + rule.window + rule.delay
    counts = counts_of_case(case, rule, model, now)
    evaluator = Evaluator({name: model}, {name: counts}, np.array([now]))
    verdicts = all_verdicts(evaluator.assess(policy, rule))
    return [failure for wanted in case.expect for failure in _compare(wanted, verdicts)]


def _searching_those_named(rule: Rule, search: Search, case: Case) -> Rule:
    """A search of the attributes that a test names, as a plain rule's test is of one grouping."""
    named = {name for row in case.counts for name in row.group}
    by = tuple((name,) for name in rule.grouped if name in named)
    within = tuple(name for name in search.within if name in named)
    narrowed = search.model_copy(update={"within": within})
    return rule.model_copy(update={"by": by or rule.by, "search": narrowed})


def _subject(verdict: Verdict, wanted: Expectation) -> dict[str, str]:
    """A verdict's segment and group. A test need not name the new version."""
    subject = verdict.segment | verdict.group
    if verdict.rule.compares_versions and MODEL_VERSION not in wanted.group:
        subject.pop(MODEL_VERSION, None)
    return subject


def _compare(wanted: Expectation, verdicts: list[Verdict]) -> list[str]:
    who = name_group(wanted.group) or "everyone"
    matching = [
        verdict
        for verdict in verdicts
        if (values := _subject(verdict, wanted)).keys() == wanted.group.keys()
        and matches(values, wanted.group)
        and wanted.metric in (None, verdict.metric.name)
        and set(wanted.classes) <= set(verdict.metric.classes)
    ]
    if not matching:
        judged = dict.fromkeys(name_group(v.segment | v.group) or "everyone" for v in verdicts)
        return [f"{who}: there is no such verdict, only for: {'; '.join(judged)}"]
    because = f" because of {quote(wanted.reason)}" if wanted.reason else ""
    return [
        f"{who}: expected {wanted.status}{because}, got {verdict.status}. "
        f"{finding_of(verdict).summary}"
        for verdict in matching
        if verdict.status != wanted.status or (wanted.reason or "") not in (verdict.reason or "")
    ]
