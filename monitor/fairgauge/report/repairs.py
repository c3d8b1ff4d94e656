"""A repair in a sentence."""

from fairgauge.base.times import parse_time
from fairgauge.counts.events import RepairRecord
from fairgauge.policy.evaluate.wording import format_moment

_WHAT_WAS_DONE = {
    "replace": "replaced or added from {source}",
    "replay": "put right or added by reading {source} again",
    "retract": "retracted",
    "erase": "erased",
    "revision": "changed by later revisions",
    "counts": "changed, added or taken back when {source} sent its counts again",
}


def repair_in_words(repair: RepairRecord) -> str:
    at, start, end = (
        format_moment(parse_time(time)) for time in (repair["at"], repair["from"], repair["to"])
    )
    count = repair["decisions"]
    noun, verb = ("decision", "was") if count == 1 else ("decisions", "were")
    text = f"At {at}, {count:,} {noun} of model {repair['model']}"
    if repair["kind"] == "retract" and repair["source"]:
        text += f" ({repair['source']})"  # A retraction keeps its groups there.
    if start != end:
        text += f", made from {start} to {end},"
    text += f" {verb} {_WHAT_WAS_DONE[repair['kind']].format(source=repair['source'])}"
    if repair["by"]:
        text += f", by {repair['by']}"
    return f"{text}. Reason: {repair['reason']}" if repair["reason"] else f"{text}."
