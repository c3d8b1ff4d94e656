"""Verdicts as tables."""

from collections.abc import Sequence

from fairgauge.cli.output import print_table, say
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.report.blocks import blocks, status_counts, who


def print_verdicts(verdicts: Sequence[VerdictRecord]) -> None:
    """A table for each rule and metric, with a sentence for each breach and each unknown."""
    for block in blocks(verdicts):
        print_table(block.headings, block.rows, f"{block.title}\n{block.subtitle}")
        for verdict in block.verdicts:
            if verdict["status"] == "breach":
                say(f"  breach: {verdict['summary']}")
            elif verdict["status"] == "unknown":
                say(f"  unknown: {who(verdict)}: {verdict['reason']}")
        say()
    if any((counts := status_counts(verdicts)).values()):
        say(", ".join(f"{count} {status}" for status, count in counts.items()))
