"""Words the answer to a body of finished counts."""

from collections.abc import Sequence

from fairgauge.counts.pushed import HeldBucket, PushAnswer
from fairgauge.store.pushed_update import Taken


def _buckets(number: int) -> str:
    return "1 bucket" if number == 1 else f"{number:,} buckets"


def answer_for(taken: Sequence[Taken]) -> PushAnswer:
    answer = PushAnswer(buckets=len(taken), changed=sum(bucket.changed for bucket in taken))
    warnings = []
    if older := sum(bucket.older for bucket in taken):
        answer["older"] = older
        warnings.append(
            f"{_buckets(older)} changed nothing, because the source has since sent newer counts; "
            'to go back on purpose, send a later `until` with "replace": true (`fairgauge spark '
            "--replace`)"
        )
    if retracted := sum(bucket.retracted for bucket in taken):
        answer["retracted"] = retracted
        warnings.append(
            f"in {_buckets(retracted)}, decisions that were retracted stay out, and count as lost "
            "if others of their period were corrected; to bring them "
            'back, send "replace": true (`fairgauge spark --replace`)'
        )
    if warnings:
        answer["warning"] = ". Also, ".join(warnings)
    if held := [bucket.held for bucket in taken if bucket.held]:
        answer["held"] = held
        answer["error"] = why_held(held)
    return answer


def why_held(held: Sequence[HeldBucket]) -> str:
    sentences = []
    if partial := [bucket for bucket in held if bucket["cause"] == "partial"]:
        first = partial[0]
        sentences.append(
            f"Held back {_buckets(len(partial))} of which this run saw only a part: "
            f"{first['start']} holds {first['stored']:,} decisions, and the run's "
            f"{first['decisions']:,} lack some of those or of their labels. Run it on all of the "
            'input. If its counts are right, send "replace": true (`fairgauge spark --replace`).'
        )
    if overlap := [bucket for bucket in held if bucket["cause"] == "overlap"]:
        first = overlap[0]
        sentences.append(
            f"Held back {_buckets(len(overlap))} that may count people twice: {first['start']} "
            f"already holds {first['stored']:,} decisions from events. If the counts are of other "
            'decisions, send "adds": true (`fairgauge spark --add`). If they are the same, send '
            "those buckets empty, or `fairgauge retract` the period and send the counts again."
        )
    return " ".join([*sentences, "Any other bucket was taken."])
