"""Words what one evaluation says about the subject of an alert.

`time` is an index among the times of the assessments, and `now` is that time itself. `live` says
that it is the present.
"""

from collections.abc import Sequence

import numpy as np

from fairgauge.policy.alerts.alert import AlertKey, Statement
from fairgauge.policy.alerts.places import Place, place_of
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.judgement import UNKNOWN
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.records import to_record
from fairgauge.policy.evaluate.verdict import Verdict
from fairgauge.policy.evaluate.wording import format_figure, format_limit, name_group

_REASONS_KEPT = 20


def breach_statement(place: Place, time: int, now: float, live: bool) -> Statement:
    """A group's worst finding, whatever its status, with those of the rule's other metrics."""
    findings = place.findings(time, live)
    worst = min(findings, key=urgency)
    assert worst.limit is not None
    return Statement(
        worst.version,
        worst.summary,
        figure_in_words(worst),
        format_limit(worst.limits[worst.limit]),
        [*map(to_record, findings)],
        now,
    )


def figure_in_words(finding: Finding) -> str:
    """The figure that a limit is about, or an empty text if it could not be worked out."""
    if finding.figure is not None:
        return format_figure(finding.figure, finding.limits, 4)
    return "" if finding.status == "unknown" else "no finite ratio"


def present_statement(
    key: AlertKey, groupings: Sequence[Assessment], time: int, now: float, live: bool
) -> Statement:
    """How an open alert's subject stands, even if its group has left the window."""
    version, rule = groupings[0].policy.version, _name_rule(groupings)
    if key.kind == "unknown":
        text = f"{rule} cannot judge {_name_subject(key)}: {_why_blind(groupings, time)}."
        return Statement(version, text, at=now)
    if place := place_of(key, groupings):
        row = place.assessment.table.row(time, place.segment)
        if place.assessment.comparisons[0].present[row, place.group]:
            return breach_statement(place, time, now, live)
    whom = name_group(key.subject) or f"model {key.model}"
    why = groupings[0].failure or reasons.no_decisions(groupings[0].rule)
    if groupings[0].rule.compares_versions and not groupings[0].failure:
        why = "its version is no longer held against another, so what the alert found stands"
    return Statement(version, f"{rule} cannot judge {whom}: {why}.", at=now)


def blind_statement(
    key: AlertKey, groupings: Sequence[Assessment], lasted: str, time: int, now: float, live: bool
) -> Statement:
    """What an `unknown` alert opens or fires on. `lasted` is in words, such as " for 1 day"."""
    verdicts = (verdict for assessment in groupings for verdict in assessment.verdicts(time))
    unknown = [verdict for verdict in verdicts if verdict.status == "unknown"]
    largest = sorted(unknown, key=_decisions, reverse=True)[:_REASONS_KEPT]
    why = _why_blind(groupings, time)
    return Statement(
        groupings[0].policy.version,
        f"{_name_rule(groupings)} has been unable to judge {_name_subject(key)}{lasted}: {why}.",
        verdicts=[to_record(finding_of(verdict, live)) for verdict in largest],
        at=now,
    )


def judging_statement(key: AlertKey, groupings: Sequence[Assessment], now: float) -> Statement:
    """What an `unknown` alert recovers on."""
    text = f"{_name_rule(groupings)} can judge {_name_subject(key)} again."
    return Statement(groupings[0].policy.version, text, at=now)


def _name_rule(groupings: Sequence[Assessment]) -> str:
    policy, rule = groupings[0].policy, groupings[0].rule
    return f"Rule {rule.name} of policy {policy.name} {policy.version}"


def _name_subject(key: AlertKey) -> str:
    """What an `unknown` alert cannot judge."""
    return f"model {key.model} by {' and '.join(key.by)}" if key.by else f"model {key.model}"


def _decisions(verdict: Verdict) -> int:
    return int(verdict.window.outcomes.total())


def _why_blind(groupings: Sequence[Assessment], time: int) -> str:
    for assessment in groupings:
        if why := assessment.why_guarded(time):
            return "; ".join(why)
    if not all((assessment.statuses[time] == UNKNOWN).all() for assessment in groupings):
        return reasons.lost_reference({})
    # The largest group's reason is the one least likely to be merely "too few".
    largest = [verdict for assessment in groupings for verdict in _largest_group(assessment, time)]
    return max(largest, key=_decisions).reason or ""


def _largest_group(assessment: Assessment, time: int) -> list[Verdict]:
    """The verdicts of the group with the most decisions, or those that say why there is none."""
    table = assessment.table
    has_verdict = assessment.comparisons[0].present & table.known_rows[:, None]
    people = table.by_time(table.people[:, 0] * has_verdict)[time]
    if not people.any():
        return assessment.verdicts(time)
    segment, group = np.unravel_index(people.argmax(), people.shape)
    return assessment.group_verdicts(time, int(segment), int(group))
