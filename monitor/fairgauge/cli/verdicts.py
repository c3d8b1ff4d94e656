"""Verdicts in the terminal: as tables, and as an exit status."""

from collections.abc import Sequence

import typer

from fairgauge.base.errors import InputError, quote
from fairgauge.cli.output import plural, print_table, say, warn
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.wording import NOT_ASSURED
from fairgauge.report.audit import Described
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import blocks, is_unsure, status_counts, unsure_in_words, who

_MOST_GAPS = 5


def print_verdicts(verdicts: Sequence[VerdictRecord]) -> None:
    """A table for each rule and metric, with a sentence for each breach and each unknown."""
    for block in blocks(verdicts):
        print_table(block_table(block))
        for verdict in block.verdicts:
            if verdict["status"] == "breach":
                say(f"  breach: {verdict['summary']}")
            elif verdict["status"] == "unknown":
                say(f"  unknown: {who(verdict)}: {verdict['reason']}")
        if unsure := [who(verdict) for verdict in block.verdicts if is_unsure(verdict)]:
            say(f"  ok, {NOT_ASSURED}: {'; '.join(unsure)}")
        say()
    if any((counts := status_counts(verdicts)).values()):
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        say(tally + unsure_in_words(verdicts))


def print_gaps(
    disadvantages: Sequence[Described], differences: Sequence[Described], advice: Sequence[str]
) -> None:
    """Who is worse off; then, where that is not known, who is higher and what to state."""
    several = len({each["model"] for each in (*disadvantages, *differences)}) > 1
    for found, noun, how in (
        (disadvantages, "more group", " at a disadvantage"),
        (differences, "more gap", ""),
    ):
        for each in found[:_MOST_GAPS]:
            say(f"{each['model']}: {each['summary']}" if several else each["summary"])
        if more := len(found[_MOST_GAPS:]):
            say(f"{plural(more, noun)}{how}: see the tables.")
    for sentence in advice:
        say(sentence)
    if disadvantages or differences:
        say()


def failing_statuses(fail_on: Sequence[str] | None, fail_on_breach: bool) -> set[str]:
    named = {word.strip().lower() for text in fail_on or () for word in text.split(",")}
    for word in sorted(named - {"breach", "watch", "unknown"}):
        raise InputError(f"--fail-on takes breach, watch and unknown, and not {quote(word)}")
    return named | ({"breach"} if fail_on_breach else set())


def exit_if_failing(
    verdicts: Sequence[VerdictRecord],
    failing: set[str],
    unjudged_models: Sequence[str] = (),
    shortfalls: Sequence[str] = (),
) -> None:
    """What was not checked at all counts as unknown, as do an audit's `shortfalls` of rows."""
    if not failing:
        return
    counts = status_counts(verdicts)
    doubts = [f"model {name} has no limit in force" for name in unjudged_models]
    if unknown := counts["unknown"]:
        doubts.insert(0, f"{unknown:,} of {sum(counts.values()):,} checks could not be judged")
    if not (doubts or any(counts.values())):
        doubts.append("no limit was checked")
    doubts += shortfalls
    if doubts:
        hint = " `--fail-on breach,unknown` fails on that." * ("unknown" not in failing)
        warn(f"Warning: {'; '.join(doubts)}.{hint}")
    if any(counts[status] for status in failing) or (doubts and "unknown" in failing):
        raise typer.Exit(1)
