"""An alert's explanation, as figures and in words."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.config.model import Model
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.wording import capitalized, format_moment
from fairgauge.policy.explain.causes import Cause, edges_compared, find_causes
from fairgauge.policy.explain.gap import Gap
from fairgauge.policy.explain.history import History
from fairgauge.policy.explain.onset import Onset, find_onset, first_compared, stretches_tried
from fairgauge.policy.explain.rollout import rollout_in_words
from fairgauge.policy.explain.sampling import MOST_ROWS, sample_of
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.refusals import RefusedError
from fairgauge.policy.spec.rules import Rule

_WINDOWS_BACK = 3
_STILL_STORED = 0.9
"""The share of the people behind a breach that the counts must hold, to be asked about it."""
_NOT_STORED = "The counts that it fired on are no longer stored."


class Explanation(NamedTuple):
    """The start of a gap and its causes, with the sentences that say so."""

    began: int | None
    is_older: bool
    """No change was found, in the decisions since `began`."""
    causes: list[Cause]
    summary: str


def unexplained(why: str) -> Explanation:
    return Explanation(None, False, [], why)


def searched_period(rule: Rule, model: Model, finding: Finding, until: float) -> Period:
    """The period to search: from three windows before the breach's own, to at most one after.

    A breach's own period is its window, or the long span that carried it.
    """
    start, end = _period_of(finding)
    latest = int(-((rule.delay - until) // model.bucket) * model.bucket)
    first = min(start, end - rule.window) - _WINDOWS_BACK * rule.window
    return first, max(end, min(end + rule.window, latest))


def explain(
    rule: Rule,
    model: Model,
    history: History,
    finding: Finding,
    period: Period,
    most_rows: int = MOST_ROWS,
) -> Explanation:
    """Explain the finding that an alert fired on, by the very measurement that judged it."""
    if rule.search:
        rule = rule.for_subgroup(finding.segment, finding.group)
    try:
        measurement = Measurement.bind(rule, model)
        metric = measurement.metric(finding.metric, finding.classes)
    except RefusedError as error:
        return unexplained(f"Its rule can no longer be measured: {error.refusals[0].in_words()}.")
    if rollout := finding.rollout:
        text = rollout_in_words(measurement, history, finding, most_rows)
        return Explanation(rollout.since, not rollout.is_order_known, [], text)
    if metric.of_everyone or not metric.is_linear:
        return unexplained(f"Only rates and means are explained, and not the {metric.title}.")
    if (first := history.first_bucket(period)) is None:
        return unexplained(_NOT_STORED)
    gap = Gap(
        measurement,
        metric,
        finding.segment,
        finding.group,
        None if finding.compared == "value" else finding.reference,
        _sign(finding),
        finding.design_effect or 1,
    )
    period, judged = (first, period[1]), _period_of(finding)
    read = [*stretches_tried(gap, period), *gap.learnt_from(period)]
    read += [judged, *gap.learnt_from(judged)]
    gap = replace(gap, counts=history.read([gap.attributes], measurement.families, read))
    start, end = np.array(judged)[:, None]
    if gap.figures(start, end)[1].size[..., 0].sum() < _STILL_STORED * finding.size:
        return unexplained(_NOT_STORED)
    # A reader who sees the plain gap move at another time should know why that is not the start.
    scope = f"Like for like in {' and '.join(rule.control_for)}, " if gap.is_adjusted else ""
    if (onset := find_onset(gap, period)) is None:
        since = first_compared(gap, period)
        text = (
            f"{scope}no start stands out from chance in the decisions since "
            f"{format_moment(since)}. The gap may be older."
        )
        return Explanation(since, True, [], capitalized(text))
    by_others = _by_other_attributes(gap, history, period, onset, most_rows)
    causes = find_causes(by_others, period, onset)
    where = cause_in_words(causes[0]) if causes else _no_cause(by_others, gap, period)
    text = f"{scope}it began around {format_moment(onset.at)}. {where}"
    return Explanation(onset.at, False, causes, capitalized(text))


def _by_other_attributes(
    gap: Gap, history: History, period: Period, onset: Onset, most_rows: int
) -> Gap:
    """The gap with the counts that its causes are sought in.

    No sums are kept by attributes that no rule reads, so of long periods only a sample is read.
    """
    families, read = gap.measurement.families, list[Period]()
    sides = [(period[0], onset.at), (onset.at, period[1]), *gap.learnt_from(period)]
    edges = np.union1d(edges_compared(gap, period, onset), sides).tolist()
    for side in sides:
        for start, end in sample_of(history, families, side, gap.bucket, most_rows // len(sides)):
            read += pairwise([start, *(edge for edge in edges if start < edge < end), end])
    splits = [gap.attributes, *(gap.attributes | {name} for name in gap.other_attributes)]
    return replace(gap, counts=history.read(splits, families, read))


def _no_cause(searched: Gap, whole: Gap, period: Period) -> str:
    read, stored = (
        gap.counts.between(*period).statistics.total().sum() for gap in (searched, whole)
    )
    sample = f", in a sample of {read:,} of the {stored:,} decisions" if read < stored else ""
    return f"No segment or model version stands out{sample}."


def _period_of(finding: Finding) -> Period:
    assert finding.period is not None, "only a whole file has none, and it raises no alert"
    return finding.period


def _sign(finding: Finding) -> int:
    """1 if the breach is that the figure is too high, and otherwise -1."""
    figure, high = finding.difference, finding.allowed[1]
    if finding.compared == "change":
        figure = finding.change
    elif finding.compared == "value":
        figure = -1 if high is None else (finding.value or 0) - high
    return 1 if (figure or 0) > 0 else -1


def cause_in_words(cause: Cause) -> str:
    is_version = cause["attribute"] == MODEL_VERSION
    segment = f"{'model version' if is_version else cause['attribute']} {cause['value']}"
    what = f"the gap grew within {segment}"
    if cause["kind"] == "mix":
        what = f"people moved into {segment}, where the figure differs"
    return f"About {round(cause['share'], 1):.0%} of the change is that {what}."
