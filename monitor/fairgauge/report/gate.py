"""The release gate: whether any group loses ground under a candidate, on the champion's rows."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from fairgauge.base.groups import Cell
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.finding import Finding, Group, Shortfall
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.shortfall import shortfall_change
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.counted import CountedRun
from fairgauge.report.whole_file import judge_rule

_GATED_RATES = ("favourable_rate", "selection_rate", "tpr", "fpr", "exposure")
_GATED_MEANS = ("mean", "mean_absolute_error")
_PLACES = 12  # Past this many, a difference of two gaps is only the rounding of floats.


class GatedValues(NamedTuple):
    """The two values of a gate that is on numbers, such as the old price and the new one."""

    champion: str
    candidate: str


def gates_rule(rule: Rule, values: GatedValues | None) -> bool:
    """Whether a gate holds a rule's gaps. A share of everyone has none that is against a group."""
    has_gaps = rule.needs_reference and not METRICS["positive"][rule.metrics[0]].of_everyone
    return has_gaps and (values is None or rule.of == values.candidate)


class Contender(NamedTuple):
    """The champion or a candidate."""

    name: str
    run: CountedRun
    value: str | None = None
    """In a gate on values, the one that is this contender's. The run has them both."""


@dataclass(frozen=True)
class Gate:
    """Some candidates, each held to how the champion treats every pair of groups."""

    champion: Contender
    candidates: Sequence[Contender]
    max_change: float

    def judge_by_band(self, band: Policy) -> list[Finding]:
        """The gate's findings on the band's main metrics. The band's own limits do not apply."""
        metrics = _GATED_MEANS if self.champion.value else _GATED_RATES
        rules = [rule for rule in band.rules if rule.metric in metrics]
        return self._judge([band.model_copy(update={"rules": rules})])

    def judge_by_policies(self, policies: Sequence[Policy]) -> list[Finding]:
        """The gate's findings on the policies' metrics, then the policies' on the candidates."""
        findings = self._judge(policies)
        for candidate in self.candidates:
            for policy in policies:
                for rule in policy.rules:
                    if rule.of is None or rule.of != self.champion.value:
                        findings += judge_rule(candidate.run, policy, rule)
        return findings

    def _judge(self, policies: Sequence[Policy]) -> list[Finding]:
        findings: list[Finding] = []
        for candidate in self.candidates:
            values = None
            if self.champion.value and candidate.value:
                values = GatedValues(self.champion.value, candidate.value)
            for policy in policies:
                for rule in policy.rules:
                    if gates_rule(rule, values):
                        findings += self._judge_rule(candidate, policy, rule)
        return findings

    def _judge_rule(self, candidate: Contender, policy: Policy, rule: Rule) -> Iterator[Finding]:
        """A finding for each group that either model has: that of its worst pair.

        A reference such as `best` may be another group under each model. Both are then tried, and
        each is the reference under both models, so that a pair is always the same two groups.
        """
        choices = _ways_to_pick_reference(rule, candidate.run)
        for by in rule.groupings:
            of_grouping = rule.model_copy(update={"by": (by,), "reference": choices[0]})
            after, before = (_Standings(c, policy, of_grouping) for c in (candidate, self.champion))
            for subject in dict.fromkeys([*after.under(choices[0]), *before.under(choices[0])]):
                picked = [
                    standings.under(way).get(subject)
                    for way in choices
                    for standings in (after, before)
                ]
                findings = [
                    self._compare(
                        candidate, after.against(other, subject), before.against(other, subject)
                    )
                    for other in _references(dict(subject.group), picked)
                ]
                yield max(findings, key=lambda f: (STATUSES.index(f.status), f.change or 0))

    def _compare(
        self, candidate: Contender, after: "_Standing | None", before: "_Standing | None"
    ) -> Finding:
        if after is None:
            assert before is not None
            absence = before.finding.reason or "it has nobody in this group"
            return self._unknown(_without_figures(before.finding, candidate), None, absence)
        new = after.finding
        if before is None:
            return self._unknown(new, None, new.reason or f"{self.champion.name} has no such group")
        old = before.finding
        if new.status == "unknown" or old.status == "unknown":
            return self._unknown(
                new, old, new.reason or f"under {self.champion.name}, {old.reason}"
            )

        change = shortfall_change(
            old.difference or 0, new.difference or 0, _lower_is_better(new, old)
        )
        is_breach = bool(change.exceeds(self.max_change))
        if not is_breach and (reason := self._doubt(after, before)):
            return self._unknown(new, old, reason)
        side = new.group if change.is_of_group else new.reference or {}
        return replace(
            self._of_the_gate(new, old),
            status="breach" if is_breach else "ok",
            assured=None if is_breach else True,  # A gate has no interval.
            change=round(float(change.growth), _PLACES),
            shortfall=Shortfall(side, float(change.before), float(change.after)),
        )

    def _doubt(self, after: "_Standing", before: "_Standing") -> str | None:
        """Why a pair that lost no ground has not passed."""
        if after.doubt:
            return after.doubt
        if before.doubt:
            return f"under {self.champion.name}, {before.doubt}"
        # A model could pass by leaving out the rows on which it does badly.
        new, old = (_rows_decided(standing.finding) for standing in (after, before))
        if new != old:
            return f"it decided {new:,} of this group's rows and {self.champion.name} {old:,}"
        return None

    def _unknown(self, new: Finding, old: Finding | None, reason: str) -> Finding:
        unjudged = self._of_the_gate(new, old)
        return replace(unjudged, status="unknown", reason=reason, higher=None, worse_off=None)

    def _of_the_gate(self, new: Finding, old: Finding | None) -> Finding:
        """The candidate's finding, under the gate's limit in place of the rule's."""
        return replace(
            new,
            policy="release",
            version="gate",
            champion=self.champion.name,
            baseline=old.figures if old else None,
            compared="change",
            limit="max_change",
            limits={"max_change": self.max_change},
            allowed=(None, self.max_change),
            assured=None,
            interval=None,
            in_doubt=None,
            explained_by_control=None,
        )


class _GroupMetric(NamedTuple):
    """One metric of one group, by which its findings under the two models are matched."""

    metric: str
    classes: tuple[str, ...]
    segment: Cell
    group: Cell

    @classmethod
    def of(cls, finding: Finding) -> "_GroupMetric":
        segment, group = (tuple(values.items()) for values in (finding.segment, finding.group))
        return cls(finding.metric, finding.classes, segment, group)


class _Standing(NamedTuple):
    """One group's gap to a reference under one model."""

    finding: Finding
    """It is `unknown` only where the gap could not be measured."""
    doubt: str | None
    """Why a guard would allow no `ok`."""


class _Standings:
    """One contender's gaps in one grouping of a rule, to any reference."""

    def __init__(self, contender: Contender, policy: Policy, rule: Rule) -> None:
        keys: dict[str, Any] = dict.fromkeys(rule.limits) | {"evidence": "observed"}
        self._rule = rule.model_copy(update=keys | {"of": contender.value or rule.of})
        self._run, self._policy = contender.run, policy
        self._by_reference: dict[Hashable, dict[_GroupMetric, _Standing]] = {}

    def under(self, reference: str | Group) -> dict[_GroupMetric, _Standing]:
        """Every group's gap under a rule's `reference`."""
        key = reference if isinstance(reference, str) else tuple(reference.items())
        if key not in self._by_reference:
            # A guard turns only an `ok` into `unknown`. So with no limit every guard shows, and
            # with a limit of 0 every gap that can be measured does.
            unlimited = self._judge(reference=reference)
            measured = self._judge(reference=reference, max_difference=Fraction(0))
            self._by_reference[key] = {
                subject: _Standing(
                    finding, unlimited[subject].reason if subject in unlimited else None
                )
                for subject, finding in measured.items()
            }
        return self._by_reference[key]

    def against(self, reference: Group | None, subject: _GroupMetric) -> _Standing | None:
        """One group's gap to another. Without another, its finding says why there is none."""
        standing = self.under(self._rule.reference).get(subject)
        if not reference or (standing and standing.finding.reference == reference):
            return standing
        return self.under(reference).get(subject)

    def _judge(self, **keys: Any) -> dict[_GroupMetric, Finding]:
        findings = judge_rule(self._run, self._policy, self._rule.model_copy(update=keys))
        return {_GroupMetric.of(finding): finding for finding in findings}


def _ways_to_pick_reference(rule: Rule, run: CountedRun) -> list[str | Group]:
    """While it is not stated which way is better, the best group may be at either end."""
    metrics = Measurement.bind(rule, run.definition).metrics
    if rule.reference == "best" and any(metric.unstated for metric in metrics):
        return ["highest", "lowest"]
    return [rule.reference]


def _references(group: Group, picked: Sequence[_Standing | None]) -> Sequence[Group | None]:
    """The references to set a group against, so that no pair of groups is judged twice."""
    references: list[Group] = []
    for standing in picked:
        reference = standing.finding.reference if standing else None
        if reference is not None and reference not in references:
            references.append(reference)
    if group in references:
        return references[: references.index(group)] or [group]
    return references or [None]


def _lower_is_better(*findings: Finding) -> bool:
    """Whether the higher side of a pair is the one that is worse off."""
    return any(f.worse_off is not None and f.worse_off.group == f.higher for f in findings)


def _rows_decided(finding: Finding) -> int:
    return finding.size if finding.is_mean else finding.counts["size"]


def _without_figures(of_champion: Finding, candidate: Contender) -> Finding:
    """The candidate's finding on a group that only the champion has."""
    return replace(
        of_champion,
        model=candidate.name,
        of=candidate.value or of_champion.of,
        value=None,
        count=None,
        size=0,
        counts=dict.fromkeys(of_champion.counts, 0),
        reference=None,
        reference_value=None,
        reference_count=None,
        reference_size=None,
        ratio=None,
        difference=None,
        standardized_difference=None,
        unadjusted=None,
        estimates={},
        effective_size=None,
    )
