"""What became of the events that a command loaded."""

from collections import Counter

from fairgauge.cli.output import plural, print_json, say
from fairgauge.counts.events import FILE_SOURCE, Receipt
from fairgauge.read.faults import Reasons

_REASONS_SHOWN = 8


class Tally:
    def __init__(self, is_repair: bool) -> None:
        self.counts = Counter(accepted=0, duplicates=0, conflicts=0, rejected=0, parts_rejected=0)
        self.counts.update({"replaced": 0} if is_repair else {})
        self.reasons, self._are_listed = Reasons(), False

    def add(self, receipt: Receipt) -> None:
        counts = self.counts
        counts.update(accepted=receipt.accepted, duplicates=receipt.duplicates)
        counts["conflicts"] += receipt.conflicts
        counts.update({"replaced": receipt.replaced} if receipt.replaced else {})
        counts.update(receipt.kept_out)
        if receipt.taken_out:
            counts["taken_out"] += receipt.taken_out
        for rejection in receipt.rejections:
            counts["parts_rejected" if rejection.partial else "rejected"] += 1
            place = f"offset {rejection.position} of {rejection.source}"
            if rejection.source.startswith(FILE_SOURCE):
                part, self._are_listed = rejection.source.partition("/")[2], True
                place = f"line {rejection.position}" + (part and f" of {part}")
            self.reasons.add(rejection.kind, rejection.reason, place)

    def show(self, source: str, format_: str) -> None:
        counts = self.counts
        if format_ == "json":
            print_json(counts)
            return
        repeats, rejected = plural(counts["duplicates"], "duplicate"), counts["rejected"]
        say(f"{source}: {counts['accepted']:,} accepted, {repeats}, {rejected:,} rejected.")
        for reason, count in self.reasons.counts.most_common(_REASONS_SHOWN):
            say(f"  {plural(count, 'row')}: {reason}")
        if self._are_listed:
            say("  `fairgauge rejected` lists them.")
        if counts["taken_out"]:
            replaced = plural(counts["taken_out"], "stored decision")
            say(f"Took out {replaced} that it replaces. That is on the record.")
        if counts["replaced"]:
            say(f"{counts['replaced']:,} of them replaced something. That is on the record.")
