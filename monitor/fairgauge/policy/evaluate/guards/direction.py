"""Do we know which way is better? The guard on an `ok` that rests on an assumption about it."""

from collections.abc import Iterator

from fairgauge.base.arrays import Bools
from fairgauge.measure.protocol import Unstated
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection
from fairgauge.policy.evaluate.judgement import BREACH, OK, WATCH, Judgement
from fairgauge.policy.evaluate.unstated import line_to_add, open_question, option_to_add


def assumed_direction(inspection: Inspection) -> Iterator[GroupTrip]:
    """Trip where `favourable` is not stated, and a group does worse under the other reading."""
    for index, judgement in enumerate(inspection.judgements):
        metric = judgement.comparison.metric
        if (
            metric.unstated is None
            or not inspection.rule.limits
            or metric.other_reading() == metric
        ):
            continue
        reversed_comparison = judgement.comparison.of_metric(metric.other_reading())
        status, other = judgement.status, Judgement(reversed_comparison, judgement.critical).status
        depends = ((status == OK) & (other != OK)) | ((status == WATCH) & (other == BREACH))
        yield _trip(depends, direction_reason(inspection, metric.unstated), index)


def _trip(where: Bools, reason: str, metric: int) -> GroupTrip:
    return GroupTrip(where, lambda *_: reason, reaches_compared=False, metric=metric)


def direction_reason(inspection: Inspection, unstated: Unstated) -> str:
    fix = option_to_add(unstated) if inspection.is_audit else line_to_add(unstated, inspection.name)
    return f"whether it passes depends on {open_question(unstated)}, which is not stated; {fix}"
