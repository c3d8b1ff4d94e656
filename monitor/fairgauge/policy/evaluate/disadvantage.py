"""Which side of a gap is worse off. A verdict is about a group, even if the gap favours it."""

from fairgauge.policy.evaluate.records import WorseOff
from fairgauge.policy.evaluate.verdict import Verdict


def _gap(verdict: Verdict) -> float | None:
    """The group's figure less its reference's, where that is what was judged."""
    if verdict.status == "unknown" or verdict.compared in ("change", "value"):
        return None
    return None if verdict.metric.of_everyone else verdict.shown.difference


def higher(verdict: Verdict) -> dict[str, str] | str | None:
    """Of a group and its reference, the one with the higher figure. That is no judgement."""
    if not (gap := _gap(verdict)):
        return None
    return verdict.group if gap > 0 else verdict.shown.reference or "overall"


def worse_off(verdict: Verdict) -> WorseOff | None:
    """None unless there is a gap, and it is known which way is better."""
    reading, metric = verdict.shown, verdict.metric
    if metric.unstated or not metric.says_who_is_worse_off:
        return None
    if reading.reference is None or not (gap := _gap(verdict)):
        return None
    # A rule with a direction has said for itself which way is worse.
    is_turned = metric.errs_in_favour and verdict.rule.direction != "adverse"
    sides = [(verdict.group, reading.pair[0]), (reading.reference, reading.pair[1])]
    if (gap > 0) != (metric.lower_is_better != is_turned):
        sides.reverse()
    (group, own), (than, other) = sides
    has_ratio = metric.has_ratio and other.total > 0 and own.total >= 0
    return {
        "group": group,
        "than": than,
        "ratio": float(own.total * other.size / (other.total * own.size)) if has_ratio else None,
        "size": own.size,
        "people": round(abs(gap) * own.size) if metric.is_count else None,
    }
