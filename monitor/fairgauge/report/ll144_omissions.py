"""Who is missing from Local Law 144's tables of a period, which would otherwise look complete."""

from collections import Counter
from collections.abc import Sequence

from fairgauge.base.times import Period, round_outward
from fairgauge.counts.events import attribute_part
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.report.headlines import count_was
from fairgauge.report.period import PeriodReport
from fairgauge.report.period_summary import unwatched_in_words

_MOST_LISTED = 5


def period_omissions(report: PeriodReport, name: str, attributes: Sequence[str]) -> list[str]:
    """A sentence for each way in which a model's decisions may be missing from its tables.

    `attributes` are those that the tables show.
    """
    health = report.counts[name].feed_health
    period = round_outward(*report.period, report.models[name].bucket)
    sentences = []
    if lost := _lost(health, "decision", period):
        sentence = (
            f"These tables are incomplete: {count_was(lost, 'decision')} rejected or lost in this "
            "period, and the tables have only the others."
        )
        by_attribute = (
            _lost_by_group(report.counts[name].split_by([attribute]).feed_health, attribute, period)
            for attribute in attributes
        )
        sentences.append(" ".join([sentence, *filter(None, by_attribute)]))
    for attribute in attributes:
        if unread := _lost(health, attribute_part(attribute), period):
            sentences.append(
                f"{count_was(unread, 'decision')} sent with an unreadable {attribute}, which "
                "counts as an unknown category."
            )

    # The law's tables need no rule, so a stretch without one takes nothing from them.
    empty = [s for s in report.unwatched if s["model"] == name and s["why"] != "no rule"]
    sentences += [f"The model {unwatched_in_words(stretch)}." for stretch in empty[:_MOST_LISTED]]
    if len(empty) > _MOST_LISTED:
        sentences.append(f"In all, {len(empty):,} stretches of the period have no decisions.")
    if repairs := sum(repair["model"] == name for repair in report.feed["repairs"]):
        changes = "1 repair or erasure" if repairs == 1 else f"{repairs:,} repairs or erasures"
        sentences.append(f"The period's report lists {changes} of this model's decisions.")
    return sentences


def rejected_in_words(report: PeriodReport) -> list[str]:
    """A sentence on the rejected events, if any: not all can be traced to a model and a time."""
    rejected = report.feed["events"]["rejected"]
    if not rejected:
        return []
    return [
        f"Of all that arrived in the period, {count_was(rejected, 'event')} rejected. The "
        "period's report gives the reasons."
    ]


def _lost(health: FeedHealth, part: str, period: Period) -> int:
    """How many of a period's decisions lost a part."""
    if part not in health.lost:
        return 0
    buckets, numbers = health.lost[part].T
    return int(numbers[(period[0] <= buckets) & (buckets < period[1])].sum())


def _lost_by_group(health: FeedHealth, attribute: str, period: Period) -> str | None:
    """A sentence on the groups that lost most decisions, as far as they could be read."""
    breakdown = health.loss_breakdown
    if "decision" not in breakdown.by_cell:
        return None
    lost = Counter[str]()
    for bucket, cell, number in breakdown.by_cell["decision"].tolist():
        group = dict(breakdown.cells[cell]).get(attribute)
        if group is not None and number and period[0] <= bucket < period[1]:
            lost[group] += number
    if not lost:
        return None
    most_first = sorted(lost, key=lambda group: (-lost[group], group))
    listed = [f"{group} ({lost[group]:,})" for group in most_first[:_MOST_LISTED]]
    if len(lost) > _MOST_LISTED:
        listed.append(f"{len(lost) - _MOST_LISTED:,} more groups")
    return f"By {attribute}: {', '.join(listed)}."
