"""What one evaluation says about the subject of an alert."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.policy.alerts.alert import AlertKey, Statement
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import describe, finding_of
from fairgauge.policy.evaluate.judgement import UNKNOWN, Signal
from fairgauge.policy.evaluate.verdict import STATUSES, Verdict
from fairgauge.policy.evaluate.wording import format_figure, format_limit, name_group

_REASONS_KEPT = 20


class Place(NamedTuple):
    """Where a breach alert's group is in an assessment."""

    assessment: Assessment
    segment: int
    group: int

    def signal(self, time: int) -> Signal:
        return Signal(self.assessment.signals.item(time, self.segment, self.group))

    def verdicts(self, time: int) -> list[Verdict]:
        return self.assessment.group_verdicts(time, self.segment, self.group)


def place_of(key: AlertKey, groupings: Iterable[Assessment]) -> Place | None:
    """None if none of these assessments of the alert's rule and model holds its group."""
    segments, groups = dict(key.segment), dict(key.group)
    for assessment in groupings:
        table = assessment.table
        if (tuple(segments), tuple(groups)) == (assessment.rule.each, table.by):
            segment = table.segment_index.get(tuple(segments.values()))
            group = table.group_index.get(tuple(groups.values()))
            return None if segment is None or group is None else Place(assessment, segment, group)
    return None


class AssessmentIndex:
    """Assessments by the policy, rule and model that they are of."""

    def __init__(self, assessments: Iterable[Assessment] = ()) -> None:
        self._found: defaultdict[tuple[str, ...], list[Assessment]] = defaultdict(list)
        for each in assessments:
            self._found[each.policy.name, each.rule.name, each.model].append(each)

    def groupings(self, key: AlertKey) -> list[Assessment]:
        """Those that an alert is about: of its grouping, or all for a rule's `unknown` alert."""
        found = self._found.get(key[:3], [])
        if key.kind == "unknown" and not key.group:
            return found
        return [each for each in found if each.table.by == tuple(dict(key.group))]


def is_blind(assessment: Assessment, guarded: Bools) -> Bools:
    """By time: whether it judges nobody, is under a guard, or lacks a group."""
    judges_nobody = (assessment.statuses == UNKNOWN).all(axis=(1, 2))
    blind: Bools = judges_nobody | guarded.any(axis=1) | assessment.misses_a_group
    return blind


def breach_statement(place: Place, time: int, now: float, live: bool) -> Statement:
    """A group's figure, whatever its status. `live` says that `now` is the present."""
    verdicts = place.verdicts(time)
    worst = max(verdicts, key=lambda verdict: STATUSES.index(verdict.status))
    assert worst.limit is not None
    if worst.figure is not None:
        value = format_figure(worst.figure, worst.rule.limits, 4)
    else:
        value = "" if worst.status == "unknown" else "no finite ratio"
    return Statement(
        place.assessment.policy.version,
        finding_of(worst, live).summary,
        value,
        format_limit(worst.rule.limits[worst.limit]),
        [describe(verdict, live) for verdict in verdicts],
        now,
    )


def present_statement(
    key: AlertKey, groupings: Sequence[Assessment], time: int, now: float, live: bool
) -> Statement:
    """How an open alert's subject stands, even if its group has left the window."""
    version = groupings[0].policy.version
    if key.kind == "unknown":
        text = f"{_rule(groupings)} cannot judge {_subject(key)}: {_why_blind(groupings, time)}."
        return Statement(version, text, at=now)
    if place := place_of(key, groupings):
        row = place.assessment.table.row(time, place.segment)
        if place.assessment.comparisons[0].present[row, place.group]:
            return breach_statement(place, time, now, live)
    whose = name_group(dict(key.segment + key.group)) or f"model {key.model}"
    why = groupings[0].failure or reasons.NO_DECISIONS
    return Statement(version, f"{_rule(groupings)} cannot judge {whose}: {why}.", at=now)


def blind_statement(
    key: AlertKey, groupings: Sequence[Assessment], lasted: str, time: int, now: float, live: bool
) -> Statement:
    """What an `unknown` alert opens or fires on. `lasted` is in words, such as " for 1 day"."""
    verdicts = [verdict for assessment in groupings for verdict in assessment.verdicts(time)]
    verdicts = [verdict for verdict in verdicts if verdict.status == "unknown"]
    verdicts.sort(key=_size, reverse=True)
    why = _why_blind(groupings, time)
    return Statement(
        groupings[0].policy.version,
        f"{_rule(groupings)} has been unable to judge {_subject(key)}{lasted}: {why}.",
        verdicts=[describe(verdict, live) for verdict in verdicts[:_REASONS_KEPT]],
        at=now,
    )


def judging_statement(key: AlertKey, groupings: Sequence[Assessment], now: float) -> Statement:
    """What an `unknown` alert recovers on."""
    text = f"{_rule(groupings)} can judge {_subject(key)} again."
    return Statement(groupings[0].policy.version, text, at=now)


def _rule(groupings: Sequence[Assessment]) -> str:
    policy, rule = groupings[0].policy, groupings[0].rule
    return f"Rule {rule.name} of policy {policy.name} {policy.version}"


def _subject(key: AlertKey) -> str:
    return f"model {key.model}" + (f" by {' and '.join(dict(key.group))}" if key.group else "")


def _size(verdict: Verdict) -> int:
    return int(verdict.window.outcomes.total())


def _why_blind(groupings: Sequence[Assessment], time: int) -> str:
    for assessment in groupings:
        if why := assessment.why_guarded(time):
            return "; ".join(why)
    if not all((each.statuses[time] == UNKNOWN).all() for each in groupings):
        return reasons.lost_reference({})
    # The largest group's reason is the one least likely to be merely "too few".
    largest = [verdict for each in groupings for verdict in _largest_group(each, time)]
    return max(largest, key=_size).reason or ""


def _largest_group(assessment: Assessment, time: int) -> list[Verdict]:
    table = assessment.table
    judged = assessment.comparisons[0].present & table.known_rows[:, None]
    people = table.by_time(table.people[:, 0] * judged)[time]
    if not people.any():
        return assessment.verdicts(time)
    segment, group = np.unravel_index(people.argmax(), people.shape)
    return assessment.group_verdicts(time, int(segment), int(group))
