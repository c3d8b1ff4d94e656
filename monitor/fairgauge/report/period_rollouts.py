"""The findings of a rule on new versions over a period, which may hold many rollouts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import Circumstances, Evaluator
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.measurement.periods import periods
from fairgauge.policy.measurement.rollouts import silence_to_stop, successions
from fairgauge.policy.spec.rules import Policy, Rule

_ENOUGH_LEFT = 0.5
"""The share of a comparison's greatest size that it must still have when it is judged."""


def rollout_findings(
    policy: Policy,
    rule: Rule,
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    period: tuple[float, float],
    circumstances: Circumstances,
) -> Iterator[Finding]:
    """Each new version's findings, once, even if it was rolled back or promoted long before."""
    end = period[1]
    judged_at: dict[tuple[str, str | None], float] = {
        (name, version): time
        for name in rule.models(models)
        for version, time in _times_to_judge(rule, models[name], counts[name], period).items()
    }
    models_at = defaultdict[float, dict[str, Model]](dict, {end: {**models}})
    for (name, _), time in judged_at.items():
        models_at[time][name] = models[name]
    for time in sorted(models_at):
        evaluator = Evaluator(models_at[time], counts, np.array([time]), circumstances)
        for finding in findings_of(evaluator.assess(policy, rule), recent=False):
            if judged_at.get((finding.model, finding.segment.get(MODEL_VERSION)), end) == time:
                yield finding


def _times_to_judge(
    rule: Rule, model: Model, counts: Counts, period: tuple[float, float]
) -> dict[str, float]:
    """The last time at which each new version's comparison had not yet drained from the window.

    Only the numbers of decisions pick it, so it is no search for the worst moment.
    """
    start, end = period
    step = max(1, silence_to_stop(rule) // model.bucket) * model.bucket
    times = np.arange(end, start, -step, dtype=float)[::-1]
    sizes = defaultdict[str, dict[float, int]](dict)
    found = successions(counts, rule, model, periods(rule, model, times))
    for time, succession in zip(times.tolist(), found, strict=True):
        for version, rollout in succession.rollouts.items():
            pair = version, rollout.previous_version
            sizes[version][time] = min(succession.decisions[each] for each in pair)
    return {version: _last_with_enough(by_time) for version, by_time in sizes.items()}


def _last_with_enough(sizes: Mapping[float, int]) -> float:
    enough = _ENOUGH_LEFT * max(sizes.values())
    return max(time for time, size in sizes.items() if size >= enough)
