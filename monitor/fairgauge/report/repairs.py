"""A repair in a sentence."""

from fairgauge.base.times import parse_time
from fairgauge.counts.events import RepairRecord
from fairgauge.policy.evaluate.wording import format_moment

_DONE = {
    "replace": "replaced or added from {source}",
    "replay": "put right or added by reading {source} again",
    "retract": "retracted",
    "erase": "erased",
    "revision": "changed by later revisions",
    "counts": "changed, added or taken back when {source} sent its counts again",
}


def repair_in_words(repair: RepairRecord) -> str:
    at, start, end = (
        format_moment(parse_time(t)) for t in (repair["at"], repair["from"], repair["to"])
    )
    count, whose = repair["decisions"], ""
    if repair["kind"] == "retract" and repair["source"]:
        whose = f" ({repair['source']})"
    made = "" if start == end else f", made from {start} to {end},"
    noun, verb = ("decision", "was") if count == 1 else ("decisions", "were")
    done = _DONE[repair["kind"]].format(source=repair["source"])
    text = f"At {at}, {count:,} {noun} of model {repair['model']}{whose}{made} {verb} {done}"
    text += f", by {repair['by']}" if repair["by"] else ""
    return f"{text}. Reason: {repair['reason']}" if repair["reason"] else f"{text}."
