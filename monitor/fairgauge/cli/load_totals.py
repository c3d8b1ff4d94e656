"""What became of the events that a command loaded."""

from collections import Counter

from fairgauge.cli.output import plural, print_json, say
from fairgauge.config.sources import TABLE_ORIGIN
from fairgauge.counts.events import FILE_SOURCE, Receipt, Rejection
from fairgauge.read.faults import Reasons

_REASONS_SHOWN = 8


class LoadTotals:
    """The receipts of one load or replay, added up. `counts` is what `--format json` prints."""

    def __init__(self, is_repair: bool) -> None:
        self.counts = Counter(accepted=0, duplicates=0, conflicts=0, rejected=0, parts_rejected=0)
        if is_repair:
            self.counts["replaced"] = 0
        self.reasons = Reasons()
        self._has_rejected_lines = False

    def add(self, receipt: Receipt) -> None:
        counts = self.counts
        counts["accepted"] += receipt.accepted
        counts["duplicates"] += receipt.duplicates
        counts["conflicts"] += receipt.conflicts
        # These keys are in the JSON only where there is something to say.
        if receipt.replaced:
            counts["replaced"] += receipt.replaced
        counts.update(receipt.kept_out)
        if receipt.taken_out:
            counts["taken_out"] += receipt.taken_out
        for rejection in receipt.rejections:
            counts["parts_rejected" if rejection.partial else "rejected"] += 1
            self._has_rejected_lines |= rejection.source.startswith(FILE_SOURCE)
            self.reasons.add(rejection.kind, rejection.reason, _place(rejection))

    def show(self, source: str, format_: str) -> None:
        counts = self.counts
        if format_ == "json":
            print_json(counts)
            return
        repeats, rejected = plural(counts["duplicates"], "duplicate"), counts["rejected"]
        say(f"{source}: {counts['accepted']:,} accepted, {repeats}, {rejected:,} rejected.")
        for reason, count in self.reasons.counts.most_common(_REASONS_SHOWN):
            say(f"  {plural(count, 'row')}: {reason}")
        if self._has_rejected_lines:
            say("  `fairgauge rejected` lists them.")
        if counts["taken_out"]:
            replaced = plural(counts["taken_out"], "stored decision")
            say(f"Took out {replaced} that it replaces. That is on the record.")
        if counts["replaced"]:
            say(f"{counts['replaced']:,} of them replaced something. That is on the record.")


def _place(rejection: Rejection) -> str:
    """The place of a rejected event: a row of a table, an offset of a topic, or a file's line."""
    if rejection.source.startswith(TABLE_ORIGIN):
        return f"row {rejection.position} of those read"
    if not rejection.source.startswith(FILE_SOURCE):
        return f"offset {rejection.position} of {rejection.source}"
    part = rejection.source.partition("/")[2]
    return f"line {rejection.position} of {part}" if part else f"line {rejection.position}"
