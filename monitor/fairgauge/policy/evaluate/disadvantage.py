"""Which side of a gap is worse off. A verdict is about a group, even if the gap favours it."""

from fairgauge.policy.evaluate.records import WorseOff
from fairgauge.policy.evaluate.verdict import Verdict

# These say who the people are or what is known of them, and not how they were treated.
_NEUTRAL = ("prevalence", "label_coverage")


def worse_off(verdict: Verdict) -> WorseOff | None:
    reading, metric = verdict.shown, verdict.metric
    if verdict.status == "unknown" or verdict.compared in ("change", "value"):
        return None
    if metric.of_everyone or metric.name in _NEUTRAL:
        return None
    if reading.reference is None or not (gap := reading.difference):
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
