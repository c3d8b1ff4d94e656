"""A funnel's figures: each group's way through the stages, beside one reference throughout."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.evaluate.finding import Finding, Group, share_past_limit
from fairgauge.policy.evaluate.verdict import WORST_FIRST, Status
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import summarize_groups
from fairgauge.report.counted import CountedRun

OVERALL = "overall"
"""The model that goes from the first stage to the last."""
_OF_PASSING = ("selection_rate", "favourable_rate")


class Step(NamedTuple):
    """One group at one stage, or from first to last. The figures are plain ones."""

    model: str
    reached: int
    passed: int
    rate: float | None
    reference_rate: float | None
    ratio: float | None
    ratio_so_far: float | None
    """The product of the ratios up to this stage."""
    status: Status | None
    """The worst of the group's verdicts on that rate. None if it has no check."""


class PassageRecord(TypedDict):
    """A `Passage` as JSON."""

    by: list[str]
    group: Group
    reference: Group
    stages: list[dict[str, object]]
    overall: dict[str, object]


@dataclass(frozen=True)
class Passage:
    """One group's way through a funnel."""

    group: Group
    reference: Group
    stages: Sequence[Step]
    overall: Step
    checks: Sequence[Finding]
    """The group's checks from first to last."""

    @property
    def main_stage(self) -> Step | None:
        """The stage that adds more to the overall gap than all the others together, if one does."""
        side = -1 if (self.overall.ratio or 0) < 1 else 1
        added = {
            step: max(side * (math.log(step.ratio) if step.ratio else -math.inf), 0)
            for step in self.stages
            if step.ratio is not None
        }
        for step, amount in added.items():
            if amount > sum(added[other] for other in added if other is not step):
                return step
        return None

    @property
    def ratio_limits(self) -> set[float]:
        """The limits on the overall ratio that is shown, which is not a like-for-like one."""
        return {
            end
            for check in self.checks
            if check.compared == "ratio"
            and check.reference == self.reference
            and not check.unadjusted
            for end in check.allowed
            if end is not None and 0 < end < math.inf
        }

    def as_json(self) -> PassageRecord:
        return {
            "by": [*self.group],
            "group": self.group,
            "reference": self.reference,
            "stages": [step._asdict() for step in self.stages],
            "overall": self.overall._asdict(),
        }


class _Passing(NamedTuple):
    """How many of a group reached a stage and passed it."""

    reached: int = 0
    passed: int = 0
    rate: float | None = None


def passages(
    runs: Sequence[CountedRun],
    measurement: Measurement,
    groupings: Sequence[GroupKey],
    findings: Sequence[Finding],
) -> list[Passage]:
    """Each known group's passage. `runs` are the stages and then `overall`.

    The gravest come first, and of those the furthest behind. References come last.
    """
    checks = defaultdict[Hashable, list[Finding]](list)
    for finding in findings:
        if finding.is_check and _is_of_all_who_reached(finding):
            checks[finding.model, *finding.group.items()].append(finding)

    found = []
    for by in groupings:
        by_run = [_passing(run, measurement, by) for run in runs]
        keys = [key for key in by_run[0] if key and is_known(key)]
        if not keys:
            continue
        reference = _reference(findings, by)
        if reference is None:
            largest = max(keys, key=lambda key: by_run[0][key].reached)
            reference = dict(zip(by, largest, strict=True))
        for key in keys:
            group, steps = dict(zip(by, key, strict=True)), list[Step]()
            for run, passing in zip(runs, by_run, strict=True):
                own, other = (passing.get(k, _Passing()) for k in (key, (*reference.values(),)))
                ratio = own.rate / other.rate if own.rate is not None and other.rate else None
                so_far = ratio if run is runs[-1] else _times(steps, ratio)
                statuses = (check.status for check in checks[run.model, *group.items()])
                status = min(statuses, key=WORST_FIRST.index, default=None)
                steps.append(Step(run.model, *own, other.rate, ratio, so_far, status))
            overall_checks = checks[OVERALL, *group.items()]
            found.append(Passage(group, reference, steps[:-1], steps[-1], overall_checks))
    return sorted(found, key=_gravest_first)


def _is_of_all_who_reached(finding: Finding) -> bool:
    """Whether a finding is about the rate that the funnel shows, and of the same people."""
    is_of_a_part = finding.segment or finding.phrasing.where or finding.found
    return finding.metric in _OF_PASSING and not is_of_a_part


def _passing(run: CountedRun, measurement: Measurement, by: GroupKey) -> dict[GroupKey, _Passing]:
    """By each group's values, and for everyone by none."""
    return {
        (*summary.group.values(),): _Passing(
            summary.counts["size"], summary.counts["selected"], summary.rates["selection_rate"]
        )
        for grouping in (by, ())
        for summary in summarize_groups(measurement, run.counts, grouping)
    }


def _reference(findings: Sequence[Finding], by: GroupKey) -> Group | None:
    """The reference of the verdicts from first to last, unless each segment has its own."""
    for finding in findings:
        is_overall = finding.model == OVERALL and finding.by == by
        if is_overall and _is_of_all_who_reached(finding) and finding.reference is not None:
            return finding.reference
    return None


def _times(earlier: Sequence[Step], ratio: float | None) -> float | None:
    before = earlier[-1].ratio_so_far if earlier else 1.0
    if before == 0:
        return 0.0  # Nobody of the group is left to have a ratio.
    return None if before is None or ratio is None else before * ratio


def _gravest_first(passage: Passage) -> tuple[bool, int, float]:
    status, ratio = passage.overall.status, passage.overall.ratio
    gravity = ("breach", "watch", "ok", "unknown", None).index(status)
    return passage.group == passage.reference, gravity, math.inf if ratio is None else ratio


def allowing_for_the_undecided(findings: Sequence[Finding], overall: CountedRun) -> list[Finding]:
    """The findings, with no `ok` from first to last that the rows without a result could undo.

    The guard on lost rows sets them against all who applied. Those who wait at a late stage are
    few beside these, but may be many beside those who got through.
    """
    return [
        replace(finding, status="unknown", reason=reason, assured=None, worse_off=None)
        if finding.model == overall.model and (reason := _undone_by_undecided(finding, overall))
        else finding
        for finding in findings
    ]


def _undone_by_undecided(finding: Finding, overall: CountedRun) -> str | None:
    is_plain_ok = finding.status == "ok" and finding.is_check and finding.metric in _OF_PASSING
    if not is_plain_ok or finding.reference is None or finding.is_own_reference:
        return None
    own, other = _lost(overall, finding.group), _lost(overall, finding.reference)
    if not own + other or finding.compared not in ("ratio", "difference"):
        return None
    rates = _extremes(finding.value or 0, finding.size, own)
    other_rates = _extremes(finding.reference_value or 0, finding.reference_size or 0, other)
    for rate, other_rate in zip(rates, reversed(other_rates), strict=True):
        figure: float | None = rate - other_rate
        if finding.compared == "ratio":
            figure = rate / other_rate if other_rate else None
        if rate != other_rate and share_past_limit(figure, finding.compared, finding.allowed) > 0:
            return (
                f"up to {own:,} of the group and {other:,} of its reference have no result, and "
                "their results could take it past the limit"
            )
    return None


def _lost(run: CountedRun, group: Group) -> int:
    """How many rows of a group are lost, at most. The ledger has them by single attributes."""

    def of_entries() -> Iterator[int]:
        for entry in run.ledger.entries:
            if entry.fate == "rejected":
                listed = {name for name, _ in entry.by_group}
                counts = (entry.by_group.get(p, 0) for p in group.items() if p[0] in listed)
                yield min(counts, default=entry.rows)

    return sum(of_entries())


def _extremes(rate: float, size: int, undecided: int) -> tuple[float, float]:
    """A rate if none of the undecided count toward it, and if all do."""
    everyone = max(size + undecided, 1)
    return rate * size / everyone, (rate * size + undecided) / everyone
