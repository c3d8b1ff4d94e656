"""The short form of `status`: the problems, worst first, with each reason said once.

Its length follows the number of rules in trouble, and not the number of groups.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fairgauge.cli.output import plural, say
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.reasons import kind_of_reason
from fairgauge.policy.evaluate.wording import NOT_ASSURED
from fairgauge.report.blocks import who

# Each is for one rule and model, so that a flood under one rule hides nothing of another.
_MOST_BREACHES = 50
_MOST_WATCHES = 3
_MOST_NAMES = 3

_MOST_REASONS = 30
_MOST_RULES = 10
"""The rules and models that are named under one reason."""


class _Rule(NamedTuple):
    """One rule, as it applies to one model."""

    model: str
    policy: str
    name: str

    def __str__(self) -> str:
        return f"{self.model}, {self.name}"


def print_problems(findings: Sequence[Finding]) -> None:
    """Print what needs attention. The findings must be in their order."""
    breaches = [finding for finding in findings if finding.status == "breach"]
    watches = [finding for finding in findings if finding.status == "watch"]
    # A rule without a limit makes no checks, but may still say why it has no figures.
    unknowns = [finding for finding in findings if finding.status == "unknown"]
    unsure = [finding for finding in findings if finding.is_unsure]
    _print_section("Past a limit", _outside(breaches, _MOST_BREACHES))
    _print_section("Past a limit, but perhaps by chance", _outside(watches, _MOST_WATCHES))
    _print_section("Cannot be judged", _unjudged(unknowns))
    _print_section("Not assured", _unassured(unsure))


def _print_section(heading: str, lines: Sequence[str]) -> None:
    if lines:
        say(heading, *(f"  {line}" for line in lines), "")


def _rule_of(finding: Finding) -> _Rule:
    return _Rule(finding.model, finding.policy, finding.rule)


def _by_rule(findings: Sequence[Finding]) -> dict[_Rule, list[Finding]]:
    by_rule = defaultdict[_Rule, list[Finding]](list)
    for finding in findings:
        by_rule[_rule_of(finding)].append(finding)
    return by_rule


def _outside(findings: Sequence[Finding], most: int) -> list[str]:
    """A sentence for each of a rule's worst findings, and then a count of its others."""
    lines, counts = [], Counter[_Rule]()
    for finding in findings:
        rule = _rule_of(finding)
        counts[rule] += 1
        if counts[rule] <= most:
            handling = f"{finding.severity}, excepted" if finding.excepted else finding.severity
            lines.append(f"{finding.status}: {rule} ({handling}): {finding.summary}")
    return lines + [
        f"And {count - most:,} more under {rule}." for rule, count in counts.items() if count > most
    ]


def _unjudged(findings: Sequence[Finding]) -> list[str]:
    """Each reason once, in the figures of its first finding, and under it whom it concerns."""
    wordings = defaultdict[str, list[str]](list)
    by_kind = defaultdict[str, list[Finding]](list)
    for finding in findings:
        for reason in finding.phrasing.reasons:
            kind = kind_of_reason(reason, finding.segment | finding.group)
            wordings[kind].append(reason)
            by_kind[kind].append(finding)
    lines = []
    for kind in [*by_kind][:_MOST_REASONS]:
        first, *others = dict.fromkeys(wordings[kind])
        lines.append(f"unknown, for example: {first}" if others else f"unknown: {first}")
        lines += [f"  {line}" for line in _concerned(by_kind[kind])]
    if len(by_kind) > _MOST_REASONS:
        lines.append(f"And {plural(len(by_kind) - _MOST_REASONS, 'more reason')}.")
    return lines


def _concerned(findings: Sequence[Finding]) -> list[str]:
    """A line for each rule, with its first groups."""
    lines = [f"{rule}: {_names(of_rule)}" for rule, of_rule in _by_rule(findings).items()]
    if more := len(lines[_MOST_RULES:]):
        return [*lines[:_MOST_RULES], f"and under {plural(more, 'more rule')}"]
    return lines


def _unassured(findings: Sequence[Finding]) -> list[str]:
    return [
        f"{rule}: ok, {NOT_ASSURED}: {_names(of_rule)}"
        for rule, of_rule in _by_rule(findings).items()
    ]


def _names(findings: Sequence[Finding]) -> str:
    """The first few of some findings' groups. Several metrics of one group name it once."""
    names = [*dict.fromkeys(map(who, findings))]
    if more := len(names[_MOST_NAMES:]):
        return f"{'; '.join(names[:_MOST_NAMES])}; and {more:,} more"
    return "; ".join(names)
