"""Whether a candidate passed the release gate, which is what the gate's report says first."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.version_sentences import (
    own_change_sentence,
    side_in_words,
    title_in_gate,
)
from fairgauge.policy.evaluate.wording import capitalized, format_limit
from fairgauge.policy.measurement.shortfall import shortfall_change
from fairgauge.report.gate import Gate

Outcome = Literal["passed", "failed", "undecided"]
_MOST_NAMED = 3


class GateRecord(TypedDict):
    """A `GateOutcome` as `--format json` gives it."""

    model: str
    champion: str
    max_change: float
    outcome: Outcome
    summary: str


@dataclass(frozen=True)
class GateOutcome:
    """What the gate made of one candidate."""

    model: str
    champion: str
    max_change: float
    outcome: Outcome
    headline: str
    """Such as "The gate failed."."""
    reasons: Sequence[str]
    """Sentences on whose figures changed, and on what decided the outcome."""

    @property
    def summary(self) -> str:
        return " ".join([self.headline, *self.reasons])

    def as_json(self) -> GateRecord:
        return {
            "model": self.model,
            "champion": self.champion,
            "max_change": self.max_change,
            "outcome": self.outcome,
            "summary": self.summary,
        }


def gate_outcomes(gate: Gate, findings: Sequence[Finding], is_complete: bool) -> list[GateOutcome]:
    """An outcome for each candidate. `is_complete` says that the audit lost no row."""
    return [
        _outcome(gate, name, [f for f in findings if f.model == name], is_complete)
        for name in (candidate.name for candidate in gate.candidates)
    ]


def _outcome(gate: Gate, model: str, findings: Sequence[Finding], is_complete: bool) -> GateOutcome:
    # Equally grave findings keep the rules' order, so what people got comes before errors.
    of_gate = sorted((f for f in findings if f.champion is not None), key=_gravity)
    breaches, doubts = _breaches(gate, of_gate, findings), _doubts(findings, is_complete)
    outcome: Outcome = "failed" if breaches else "undecided" if doubts else "passed"
    state = "is undecided" if outcome == "undecided" else outcome
    whose = f" for {model}" if len(gate.candidates) > 1 else ""
    reasons = [*_largest_change(of_gate), *breaches, *doubts]
    if outcome == "passed":
        reasons.append(_what_passed(gate, of_gate))
    if outcome != "failed":
        reasons += [*_pair_not_compared(gate, of_gate), *_policies_in_doubt(findings)]
    headline = f"The gate {state}{whose}."
    return GateOutcome(model, gate.champion.name, gate.max_change, outcome, headline, reasons)


def _gravity(finding: Finding) -> tuple[int, int]:
    place = urgency(finding)
    return place.status, place.severity


def _largest_change(of_gate: Sequence[Finding]) -> list[str]:
    """A sentence on the group whose own figure moved most, in the gravest comparison with one."""
    comparisons = _judged_by_comparison(of_gate)
    for groups in comparisons:
        moved_most = max(groups, key=lambda finding: abs(finding.own_change or 0))
        if moved_most.own_change:
            return [own_change_sentence(moved_most)]
    return ["No figure that was judged has changed."] if comparisons else []


def _judged_by_comparison(of_gate: Iterable[Finding]) -> list[list[Finding]]:
    """The judged groups of each metric, grouping and segment."""
    by_comparison = defaultdict[Hashable, list[Finding]](list)
    for finding in of_gate:
        if finding.status != "unknown":
            by_comparison[finding.metric_key, finding.by, *finding.segment.items()].append(finding)
    return list(by_comparison.values())


def _what_passed(gate: Gate, of_gate: Sequence[Finding]) -> str:
    is_estimate = all(finding.is_estimate for finding in of_gate)
    return capitalized(
        f"{'by estimate, ' if is_estimate else ''}no shortfall between a group and its reference "
        f"grew by more than {format_limit(gate.max_change)}."
    )


def _pair_not_compared(gate: Gate, of_gate: Sequence[Finding]) -> list[str]:
    """A sentence on two groups that moved apart by more than the limit, if neither is a reference.

    Each group is tried against the highest and the lowest, so the work does not grow by pairs.
    """
    for groups in _judged_by_comparison(of_gate):
        # A like-for-like figure holds only beside its own reference's.
        plain = [f for f in groups if not f.control_for and f.own_change is not None]
        by_value = sorted(plain, key=lambda finding: finding.value or 0)
        pairs = [(by_value[0], higher) for higher in by_value[1:]]
        pairs += [(lower, by_value[-1]) for lower in by_value[1:-1]]
        if not pairs:
            continue
        gaps = [(lower.value or 0) - (higher.value or 0) for lower, higher in pairs]
        moves = [(lower.own_change or 0) - (higher.own_change or 0) for lower, higher in pairs]
        before = [gap - move for gap, move in zip(gaps, moves, strict=True)]
        change = shortfall_change(before, gaps, lower_is_better=False)
        if change.exceeds(gate.max_change).any():
            lower, higher = pairs[int(change.growth.argmax())]
            return [
                f"The gate does not compare {side_in_words(lower.group)} with "
                f"{side_in_words(higher.group)}, but in the {title_in_gate(lower)} the distance "
                f"of the first below the second grew by more than {format_limit(gate.max_change)}. "
                "Make one of them the reference to hold that pair to the limit."
            ]
    return []


def _policies_in_doubt(findings: Sequence[Finding]) -> list[str]:
    policies = [f"{f.policy} {f.version}" for f in findings if f.status == "watch"]
    if not policies:
        return []
    return [
        f"The candidate is past a limit of policy {_listed(policies)}, which chance could explain."
    ]


def _breaches(gate: Gate, of_gate: Sequence[Finding], findings: Sequence[Finding]) -> list[str]:
    """Sentences on who lost ground, and on the policies whose limits the candidate breaks."""
    breached = [finding for finding in of_gate if finding.status == "breach"]
    sentences = _who_lost_ground(gate, breached) if breached else []
    policies = [
        f"{f.policy} {f.version}" for f in findings if f.status == "breach" and f.champion is None
    ]
    if policies:
        sentences.append(f"The candidate is outside the limits of policy {_listed(policies)}.")
    return sentences


def _who_lost_ground(gate: Gate, breached: Sequence[Finding]) -> list[str]:
    """Only the first metric's sides are named: in another, the same pair can be the other way."""
    first = breached[0]
    alike = [finding for finding in breached if finding.metric_key == first.metric_key]
    sides = _listed(
        [side_in_words(finding.shortfall.group) for finding in alike if finding.shortfall]
    )
    claim = (
        f"{sides} lost ground"
        if first.worse_off
        else f"the distance of {sides} below another group grew"
    )
    limit = format_limit(gate.max_change)
    sentences = [
        f"In the {title_in_gate(first)}, {claim} by more than the {limit} that the gate allows."
    ]
    if others := [title_in_gate(f) for f in breached if f.metric_key != first.metric_key]:
        sentences.append(f"The candidate also fails on the {_listed(others)}.")
    return sentences


def _doubts(findings: Sequence[Finding], is_complete: bool) -> list[str]:
    checks, sentences = count_checks(findings), []
    if checks["unknown"]:
        sentences.append(
            f"{checks['unknown']:,} of {sum(checks.values()):,} checks could not be judged."
        )
    elif not any(finding.is_check and finding.champion is not None for finding in findings):
        sentences.append("There was no pair of groups to compare.")
    if not is_complete:
        sentences.append("Some rows could not be read or compared.")
    return sentences


def _listed(names: Sequence[str]) -> str:
    names = [*dict.fromkeys(names)]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
