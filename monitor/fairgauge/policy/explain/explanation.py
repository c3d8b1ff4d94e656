"""An alert's explanation, as figures and in words."""

from typing import NamedTuple

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period, parse_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.records import VerdictRecord, classes_of
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.explain.causes import Cause, find_causes
from fairgauge.policy.explain.gap import Gap
from fairgauge.policy.explain.onset import find_onset
from fairgauge.policy.spec.rules import Rule

_WINDOWS_BACK = 3


class Explanation(NamedTuple):
    began: int | None
    is_older: bool
    """No change was found, so the gap is at least as old as `began`."""
    causes: list[Cause]
    summary: str


def unexplained(why: str) -> Explanation:
    return Explanation(None, False, [], why)


def searched_period(rule: Rule, model: Model, verdict: VerdictRecord, until: float) -> Period:
    """From three windows before the breach's own, to at most one after it."""
    end = int(parse_time(verdict["to"]))
    latest = int(-((rule.delay - until) // model.bucket) * model.bucket)
    return end - (1 + _WINDOWS_BACK) * rule.window, max(end, min(end + rule.window, latest))


def explain(
    rule: Rule, model: Model, counts: Counts, verdict: VerdictRecord, period: Period
) -> Explanation:
    """For the verdict that an alert fired on."""
    metric = rule.for_classes(classes_of(verdict)).metric_named(verdict["metric"], model)
    if metric.of_everyone or not metric.is_linear:
        return unexplained(f"Only rates and means are explained, and not the {metric.title}.")
    buckets = counts.buckets[(counts.buckets >= period[0]) & (counts.buckets < period[1])]
    if not len(buckets):
        return unexplained("The counts of that time are no longer stored.")
    stated = verdict["reference"] if verdict["compared"] != "value" else None
    reference = {} if isinstance(stated, str) else stated
    subject = verdict["segment"], verdict["group"], reference
    gap = Gap(
        rule, model, metric, counts, *subject, _sign(verdict), verdict.get("design_effect", 1)
    )
    period = int(buckets.min()), period[1]
    if (onset := find_onset(gap, period)) is None:
        since = format_moment(period[0])
        text = f"No change stands out from chance: the gap has been there since {since} at least."
        return Explanation(period[0], True, [], text)
    causes = find_causes(gap, period, onset)
    where = cause_in_words(causes[0]) if causes else "No segment or model version stands out."
    return Explanation(
        onset.at, False, causes, f"It began around {format_moment(onset.at)}. {where}"
    )


def _sign(verdict: VerdictRecord) -> int:
    figure, high = verdict["difference"], verdict["allowed"][1]
    if verdict["compared"] == "change":
        figure = verdict["change"]
    elif verdict["compared"] == "value":
        figure = -1 if high is None else (verdict["value"] or 0) - high
    return 1 if (figure or 0) > 0 else -1


def cause_in_words(cause: Cause) -> str:
    is_version = cause["attribute"] == MODEL_VERSION
    segment = f"{'model version' if is_version else cause['attribute']} {cause['value']}"
    what = f"the gap grew within {segment}"
    if cause["kind"] == "mix":
        what = f"people moved into {segment}, where the figure differs"
    return f"About {round(cause['share'], 1):.0%} of the change is that {what}."
