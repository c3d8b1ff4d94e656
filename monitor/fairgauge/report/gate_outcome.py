"""Whether a candidate passed the release gate, which is what the gate's report says first."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.sentences import own_change_sentence, side_in_words, title_in_gate
from fairgauge.policy.evaluate.wording import format_limit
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
        reasons.append(f"No group's shortfall grew by more than {format_limit(gate.max_change)}.")
    headline = f"The gate {state}{whose}."
    return GateOutcome(model, gate.champion.name, gate.max_change, outcome, headline, reasons)


def _gravity(finding: Finding) -> tuple[int, int]:
    place = urgency(finding)
    return place.status, place.severity


def _largest_change(of_gate: Sequence[Finding]) -> list[str]:
    """A sentence on the group whose own figure moved most, in the gravest comparison with one."""
    judged = [finding for finding in of_gate if finding.status != "unknown"]
    by_comparison = defaultdict[Hashable, list[Finding]](list)
    for finding in judged:
        by_comparison[finding.metric_key, finding.by, *finding.segment.items()].append(finding)
    for groups in by_comparison.values():
        moved_most = max(groups, key=lambda finding: abs(finding.own_change or 0))
        if moved_most.own_change:
            return [own_change_sentence(moved_most)]
    return ["No figure that was judged has changed."] if judged else []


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
