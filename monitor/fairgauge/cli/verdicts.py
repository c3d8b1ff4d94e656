"""Verdicts in the terminal: as tables, and as an exit status."""

from collections.abc import Sequence

import typer

from fairgauge.base.errors import InputError, quote
from fairgauge.cli.output import plural, print_table, say, warn
from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.wording import NOT_ASSURED
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import blocks, unsure_in_words, who
from fairgauge.report.disadvantages import Gap

_MOST_GAPS = 5


def print_verdicts(findings: Sequence[Finding]) -> None:
    """A table for each rule and metric, with a sentence for each breach and each unknown."""
    for block in blocks(findings):
        print_table(block_table(block))
        for finding in block.findings:
            if finding.status == "breach":
                say(f"  breach: {finding.summary}")
            elif finding.status == "unknown":
                say(f"  unknown: {who(finding)}: {finding.reason}")
        if unsure := [who(f) for f in block.findings if f.is_check and f.is_unsure]:
            say(f"  ok, {NOT_ASSURED}: {'; '.join(unsure)}")
        say()
    if any((counts := count_checks(findings)).values()):
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        say(tally + unsure_in_words(findings))


def print_gaps(
    disadvantages: Sequence[Gap],
    differences: Sequence[Gap],
    explained: Sequence[Gap],
    advice: Sequence[str],
) -> None:
    """Who is worse off; who is higher, where that is not known; and what a control explains."""
    all_gaps = [*disadvantages, *differences, *explained]
    has_several_models = len({gap.model for gap in all_gaps}) > 1

    def print_some(gaps: Sequence[Gap], noun: str, which: str = "") -> None:
        for gap in gaps[:_MOST_GAPS]:
            say(f"{gap.model}: {gap.summary}" if has_several_models else gap.summary)
        if more := len(gaps[_MOST_GAPS:]):
            say(f"{plural(more, noun)}{which}: see the tables.")

    print_some(disadvantages, "more group", " at a disadvantage")
    print_some(differences, "more gap")
    for sentence in advice:
        say(sentence)
    print_some(explained, "more gap", " that a control explains")
    if all_gaps:
        say()


def failing_statuses(fail_on: Sequence[str] | None, fail_on_breach: bool) -> set[str]:
    named = {word.strip().lower() for text in fail_on or () for word in text.split(",")}
    for word in sorted(named - {"breach", "watch", "unknown"}):
        raise InputError(f"--fail-on takes breach, watch and unknown, and not {quote(word)}")
    return named | ({"breach"} if fail_on_breach else set())


def exit_if_failing(
    findings: Sequence[Finding],
    failing: set[str],
    unjudged_models: Sequence[str] = (),
    omissions: Sequence[str] = (),
) -> None:
    """What was not checked at all counts as unknown, as do an audit's `omissions` of rows."""
    if not failing:
        return
    counts = count_checks(findings)
    doubts = [f"model {name} has no limit in force" for name in unjudged_models]
    if unknown := counts["unknown"]:
        doubts.insert(0, f"{unknown:,} of {sum(counts.values()):,} checks could not be judged")
    if not (doubts or any(counts.values())):
        doubts.append("no limit was checked")
    doubts += omissions
    if doubts:
        hint = " `--fail-on breach,unknown` fails on that." * ("unknown" not in failing)
        warn(f"Warning: {'; '.join(doubts)}.{hint}")
    if any(count for status, count in counts.items() if status in failing) or (
        doubts and "unknown" in failing
    ):
        raise typer.Exit(1)
