"""Who is at a disadvantage, by how much and in how many people: what a report says first.

The widest gap is often to a tiny group. So among findings that are equally grave, those lead that
concern most people, and a gap to a small group is also given against the largest group.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TypedDict

from fairgauge.config.model import Favourable, Model
from fairgauge.policy.evaluate.finding import Finding, WorseOff
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.records import WorseOffRecord, worse_off_record
from fairgauge.policy.evaluate.sentences import further_gap, gap_sentence, largest_other_group
from fairgauge.policy.evaluate.verdict import Status

_OUTCOMES = ("selection_rate", "favourable_rate", "mean", "exposure")
"""The metrics of what people got. The others are of the model's errors."""
_AMONG_ONE_DECISION = ("precision", "fdr", "npv", "for")
_WRONGLY_FAVOURED = {"positive": ("fpr", "tnr"), "negative": ("fnr", "tpr")}
_MOST_FURTHER_GAPS = 2


class _Harm(IntEnum):
    """How surely a metric's gap hurts the side that is behind. The surest comes first."""

    SURE = 0
    DOUBTFUL = 1
    """A wrong decision, but the one that people want."""
    INDIRECT = 2
    """Errors among those who got one decision, which say less of whom they hurt."""


class LeadingGapRecord(TypedDict):
    """The keys that a disadvantage and a difference share, as JSON."""

    model: str
    segment: dict[str, str]
    policy: str
    version: str
    rule: str
    metric: str
    status: Status


class DisadvantageRecord(LeadingGapRecord, WorseOffRecord):
    """A `Disadvantage` as JSON."""

    summary: str


@dataclass(frozen=True)
class LeadingGap:
    """A finding that a report leads with, and what it says of it."""

    finding: Finding
    summary: str

    @property
    def model(self) -> str:
        return self.finding.model

    def sentence(self, *, names_model: bool) -> str:
        return f"{self.model}: {self.summary}" if names_model else self.summary

    def _shared_keys(self) -> LeadingGapRecord:
        finding = self.finding
        return {
            "model": finding.model,
            "segment": finding.segment,
            "policy": finding.policy,
            "version": finding.version,
            "rule": finding.rule,
            "metric": finding.metric,
            "status": finding.status,
        }


class Disadvantage(LeadingGap):
    """A group that some breaches or watches are against. Its finding is the main one of them."""

    def as_json(self) -> DisadvantageRecord:
        worse = worse_off_record(_worse_off(self.finding))
        return {**self._shared_keys(), **worse, "summary": self.summary}


def disadvantages(findings: Sequence[Finding], favourable: Favourable) -> list[Disadvantage]:
    """Each group that a breach or a watch is against. The gravest come first."""
    return _disadvantages(findings, lambda _: favourable)


def disadvantages_by_model(
    findings: Sequence[Finding], models: Mapping[str, Model]
) -> list[Disadvantage]:
    """The disadvantages under several models, each of which has its own favourable decision."""
    configured = [finding for finding in findings if finding.model in models]
    return _disadvantages(configured, lambda name: models[name].favourable_side)


def explained_gaps(findings: Iterable[Finding]) -> list[LeadingGap]:
    """Each pair of groups whose gap is past a limit only without its control, once a value."""
    explained = (finding for finding in findings if finding.explained_by_control)
    return [LeadingGap(finding, gap_sentence(finding)) for finding in one_for_each_pair(explained)]


def breaches_against_nobody(findings: Iterable[Finding]) -> list[LeadingGap]:
    """The breaches that are neither a disadvantage nor a difference, such as a class's rate."""
    breaches = (
        finding
        for finding in findings
        if finding.status == "breach"
        and not finding.worse_off
        and (finding.direction_known or finding.higher is None)
    )
    return [LeadingGap(gap, gap.summary) for gap in sorted(breaches, key=most_people_first)]


def has_several_models(findings: Iterable[Finding]) -> bool:
    """Whether a gap must name its model, even if no other model has one."""
    return len({finding.model for finding in findings}) > 1


def most_people_first(finding: Finding) -> tuple[int, ...]:
    """A key that sorts by gravity, and then by the people on the smaller side of the gap."""
    return *_gravity(finding), -min(finding.size, finding.reference_size or finding.size)


def one_for_each_pair(findings: Iterable[Finding]) -> list[Finding]:
    """The main finding of each pair of groups, for their decisions and for each value."""
    main: dict[Hashable, Finding] = {}
    for finding in sorted(findings, key=most_people_first):
        pair = frozenset(tuple(side.items()) for side in (finding.group, finding.reference or {}))
        main.setdefault((finding.model, finding.of, pair, *finding.segment.items()), finding)
    return list(main.values())


def _gravity(finding: Finding) -> tuple[int, int, bool]:
    """The start of the one order of findings, which the number of people never overrules."""
    place = urgency(finding)
    return place.status, place.severity, place.excepted


def _worse_off(finding: Finding) -> WorseOff:
    assert finding.worse_off is not None
    return finding.worse_off


def _disadvantages(
    findings: Sequence[Finding], favourable_of: Callable[[str], Favourable]
) -> list[Disadvantage]:
    def harm(finding: Finding) -> _Harm:
        if finding.metric in _AMONG_ONE_DECISION:
            return _Harm.INDIRECT
        is_doubtful = finding.metric in _WRONGLY_FAVOURED[favourable_of(finding.model)]
        return _Harm.DOUBTFUL if is_doubtful else _Harm.SURE

    def most_telling_first(finding: Finding) -> tuple[int, ...]:
        # A rate of right decisions mirrors one of errors, which is the plainer to read.
        is_mirror = finding.metric in ("tpr", "tnr")
        return *_gravity(finding), harm(finding), is_mirror, *most_people_first(finding)

    def gravest_first(disadvantage: Disadvantage) -> tuple[int, ...]:
        finding, worse = disadvantage.finding, _worse_off(disadvantage.finding)
        people = worse.size if worse.people is None else worse.people
        # A subgroup that was found is often why a wider group is behind.
        return *_gravity(finding), not finding.found, not worse.group, harm(finding), -people

    against = defaultdict[Hashable, list[Finding]](list)
    for finding in findings:
        if finding.is_outside and finding.worse_off:
            worse_group = finding.worse_off.group
            against[finding.model, *finding.segment.items(), *worse_group.items()].append(finding)

    peers, chosen = _Peers(findings), []
    for gaps in against.values():
        main, *others = sorted(gaps, key=most_telling_first)
        further = _further_gaps(main, [gap for gap in others if harm(gap) == _Harm.SURE])
        sentences = [gap_sentence(main)]
        if peer := peers.largest_other(main):
            sentences.append(largest_other_group(peer))
        sentences += [further_gap(gap, peers.largest_other(gap)) for gap in further]
        chosen.append(Disadvantage(main, " ".join(sentences)))
    return sorted(chosen, key=gravest_first)


def _further_gaps(main: Finding, others: Sequence[Finding]) -> list[Finding]:
    """The first breach that answers each other question: what a group got, and how it was wronged.

    They continue the main gap's sentence, and so must be about the same people and period.
    """

    def question(finding: Finding) -> Hashable:
        return finding.metric in _OUTCOMES, finding.of

    def scope(finding: Finding) -> object:
        return finding.period, finding.controls, finding.phrasing.where

    if not _is_between_groups(main):
        return []
    answers = {question(main): main}
    for finding in others:
        is_alike = _is_between_groups(finding) and scope(finding) == scope(main)
        if is_alike and finding.status == "breach":
            answers.setdefault(question(finding), finding)
    return list(answers.values())[1 : 1 + _MOST_FURTHER_GAPS]


def _is_between_groups(finding: Finding) -> bool:
    """Whether it sets one group's figure against another's, as a gate or a drift does not."""
    return finding.compared not in ("change", "value")


class _Peers:
    """The judged groups of each comparison, the largest first."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._by_comparison = defaultdict[Hashable, list[Finding]](list)
        for finding in sorted(findings, key=lambda finding: -finding.size):
            if finding.status != "unknown" and finding.value is not None:
                self._by_comparison[self._comparison(finding)].append(finding)

    @staticmethod
    def _comparison(finding: Finding) -> Hashable:
        rule = finding.model, finding.policy, finding.version, finding.rule, finding.metric_key
        return rule, finding.by, finding.period, *finding.segment.items()

    def largest_other(self, gap: Finding) -> Finding | None:
        """The largest group besides a gap's worse side, if that fares better and is not named."""
        worse = _worse_off(gap)
        # A like-for-like figure holds only beside its own reference's.
        is_adjusted = gap.controls or gap.pair
        if is_adjusted or gap.found or not (worse.group and _is_between_groups(gap)):
            return None
        peers = self._by_comparison[self._comparison(gap)]
        largest = next((peer for peer in peers if peer.group != worse.group), None)
        if largest is None or largest.group == worse.than:
            return None
        behind, ahead = gap.value or 0, gap.reference_value or 0
        if worse.group != gap.group:
            behind, ahead = ahead, behind
        fares_better = ((largest.value or 0) - behind) * (ahead - behind) > 0
        return largest if fares_better else None
