"""Chooses the times of a rule's chart, and asks for the sums of just the windows that it draws."""

from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.times import DAY, merged_periods
from fairgauge.measure.unlabelled import silence_ends
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.measurement.periods import guards_reach, learning_reach, reach
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.trends import Versions, chart_times
from fairgauge.workspace.needed_counts import Needs


def trend_times(rule: Rule, bucket: int, start: float, end: float) -> Floats:
    """The times of a chart. In a long one the windows end at midnight, but for the last.

    Sums by day then answer for them.
    """
    times = chart_times(start, end, bucket)
    if len(times) < 2 or DAY % bucket or not (days := round((times[1] - times[0]) / DAY)):
        return times
    latest = (times[-1] - rule.delay - 1) // DAY * DAY + rule.delay
    return np.append(np.arange(latest, start, -days * DAY)[::-1], times[-1])


def add_trend(
    needs: Needs, sample: Finding, versions: Versions, policy: Policy, times: Floats, now: float
) -> None:
    """Ask for what `rule_trend` reads to draw the rule of a finding under `policy`, as known `now`.

    Another version is read only for its own time, since no sums may be kept by its attributes.
    """
    drawn = [(policy, times)]
    for (since, version), (until, _) in pairwise([*versions, (np.inf, None)]):
        if version and version != policy:
            drawn.append((version, times[(since <= times) & (times < until)]))
    for version, during in drawn:
        if (
            len(during)
            and (rule := version.rule_named(sample.rule))
            and rule.models([sample.model])
        ):
            # A chart tests no shorter spans, and sets estimates against the labels that have come.
            for learning in dict.fromkeys([rule.estimate_labels, None]):
                changes = {"evidence": "observed", "estimate_labels": learning}
                _add_at(needs, rule.model_copy(update=changes), during, now)


def _add_at(needs: Needs, rule: Rule, times: Floats, now: float) -> None:
    """Ask for what a rule reads at some times, and at none between them."""
    model, judged, guarded, baselines = needs.model, [], [], []
    for time in times.tolist():
        judged += reach(rule, model, time, time)
        if rule.is_drift:
            baselines.append(judged[-1])
        judged += learning_reach(rule, model, time, time)
        guarded += guards_reach(rule, model, time, time, silence_ends(model, now))
    needs.add_rule(rule, judged, guarded)
    needs.baselines += merged_periods(baselines)
