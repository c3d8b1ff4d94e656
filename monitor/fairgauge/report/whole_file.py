"""Judges all of a file's counts at once, whatever the rules' windows."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgauge.base.times import ALL_TIME, DAY
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS
from fairgauge.measure.auc import AUC
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import Circumstances, assess_once
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.measurement.refusals import can_estimate_labels
from fairgauge.policy.spec.rules import FixedPeriod, Policy, Rule
from fairgauge.report.counted import CountedRun


def ad_hoc_policy(rules: Sequence[Mapping[str, Any]]) -> Policy:
    """A policy that no file holds, from its rules' keys. Each rule is named for its metric."""
    usual = {"model": "*", "window": "1d"}
    parsed = tuple(Rule.model_validate({"name": rule["metric"], **usual, **rule}) for rule in rules)
    return Policy.model_construct(schema_version="1", name="default", version="band", rules=parsed)


def judge_whole(policy: Policy, name: str, model: Model, counts: Counts) -> list[Finding]:
    """The findings of every rule but those with a baseline, which a file does not have."""
    return findings_of(
        assessment
        for rule in policy.rules
        if not rule.has_baseline
        for assessment in assess_once(policy, rule, name, model, counts)
    )


def judge_run(run: CountedRun, policies: Sequence[Policy]) -> list[Finding]:
    """The findings of some policies on one run of an audit."""
    return [
        finding
        for policy in policies
        for rule in policy.rules
        for finding in judge_rule(run, policy, rule)
    ]


def judge_rule(run: CountedRun, policy: Policy, rule: Rule) -> list[Finding]:
    """The findings of one rule, from those of the run's counts that serve its metric."""
    counts = run.counts
    if rule.metric == AUC.name and run.by_score_order:
        counts = run.by_score_order
    elif run.learning and can_estimate_labels(rule):
        counts, learning_period = _with_learning(counts, run.learning.counts)
        rule = rule.model_copy(update={"estimate_labels": learning_period})
    circumstances = Circumstances(bind=run.bind)
    return findings_of(
        assess_once(policy, rule, run.model, run.definition, counts, circumstances=circumstances)
    )


def _with_learning(counts: Counts, learning: Counts) -> tuple[Counts, FixedPeriod]:
    """Add the labelled file's counts in a period of their own, after all the audited time."""
    start, moved = ALL_TIME[1] // DAY * DAY + DAY, learning + Counts()
    for family in KEYS:
        moved.rows(family)[:, 0] = start
    return counts + moved, FixedPeriod.model_construct(start=start, end=start + DAY)
