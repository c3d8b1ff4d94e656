"""Verdicts in the terminal: as tables, and as an exit status."""

from collections import defaultdict
from collections.abc import Sequence

import typer

from fairgauge.base.errors import InputError, quote
from fairgauge.cli.output import plural, print_table, say, warn
from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.wording import NOT_ASSURED
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import blocks, unsure_in_words, who
from fairgauge.report.disadvantages import LeadingGap
from fairgauge.report.row_details import detail_tables

_MOST_GAPS = 5


def print_verdicts(findings: Sequence[Finding]) -> None:
    """A table for each rule and metric, with a sentence for each breach and each reason."""
    for block in blocks(findings):
        print_table(block_table(block))
        unjudged = defaultdict[str | None, list[str]](list)
        for finding in block.findings:
            if finding.status == "breach":
                say(f"  breach: {finding.summary}")
            elif finding.is_of_whole_search and finding.status == "ok":
                say(f"  ok: {finding.summary}")
            elif finding.status == "unknown":
                unjudged[finding.reason].append(who(finding))
        for reason, names in unjudged.items():
            say(f"  unknown: {'; '.join(names)}: {reason}")
        if unsure := [who(f) for f in block.findings if f.is_unsure and not f.is_of_whole_search]:
            say(f"  ok, {NOT_ASSURED}: {'; '.join(unsure)}")
        for details in detail_tables(block):
            say()
            print_table(details)
        say()
    print_tally(findings)


def print_tally(findings: Sequence[Finding]) -> None:
    """How many checks have each status, if any were made."""
    counts = count_checks(findings)
    if any(counts.values()):
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        say(tally + unsure_in_words(findings))


def print_gaps(
    disadvantages: Sequence[LeadingGap],
    differences: Sequence[LeadingGap],
    explained: Sequence[LeadingGap],
    advice: Sequence[str],
    *,
    names_models: bool,
    rest: str = "the tables",
) -> None:
    """Who is worse off; who is higher, where that is not known; and what a control explains.

    `rest` is where to find the gaps that there is no room for.
    """
    all_gaps = [*disadvantages, *differences, *explained]

    def print_some(gaps: Sequence[LeadingGap], noun: str, which: str = "") -> None:
        for gap in gaps[:_MOST_GAPS]:
            say(gap.sentence(names_model=names_models))
        if more := len(gaps[_MOST_GAPS:]):
            say(f"{plural(more, noun)}{which}: see {rest}.")

    print_some(disadvantages, "more group", " at a disadvantage")
    print_some(differences, "more gap")
    for sentence in advice:
        say(sentence)
    print_some(explained, "more gap", " that a control explains")
    if all_gaps:
        say()


def failing_statuses(fail_on: Sequence[str] | None, fail_on_breach: bool) -> set[str]:
    """The statuses that `--fail-on` and `--fail-on-breach` name."""
    named = {word.strip().lower() for text in fail_on or () for word in text.split(",")}
    if wrong := named - {"breach", "watch", "unknown"}:
        raise InputError(f"--fail-on takes breach, watch and unknown, and not {quote(min(wrong))}")
    if fail_on_breach:
        named.add("breach")
    return named


def exit_if_failing(
    findings: Sequence[Finding],
    failing: set[str],
    unjudged_models: Sequence[str] = (),
    omissions: Sequence[str] = (),
) -> None:
    """Exit with 1 if a check has a failing status.

    What was not checked at all counts as unknown, as do an audit's `omissions` of rows.
    """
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
        hint = "" if "unknown" in failing else " `--fail-on breach,unknown` fails on that."
        warn(f"Warning: {'; '.join(doubts)}.{hint}")
    statuses = {status for status, count in counts.items() if count}
    if doubts:
        statuses.add("unknown")
    if statuses & failing:
        raise typer.Exit(1)
