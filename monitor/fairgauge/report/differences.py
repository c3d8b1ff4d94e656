"""Who is higher: all that a report says of a gap while it is not stated which way is better."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fairgauge.config.model import Model
from fairgauge.config.service import Severity
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Unstated
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import VerdictRecord, from_record
from fairgauge.policy.evaluate.sentences import gap_sentence
from fairgauge.policy.evaluate.unstated import line_to_add, open_question, option_to_add
from fairgauge.report.disadvantages import LeadingGap, LeadingGapRecord, one_for_each_pair


class DifferenceRecord(LeadingGapRecord):
    """A `Difference` as JSON. `{}` is everyone."""

    of: str | None
    higher: dict[str, str]
    lower: dict[str, str]
    summary: str


class Difference(LeadingGap):
    """A gap past its limit, of which it is only known which side is higher."""

    def as_json(self) -> DifferenceRecord:
        finding = self.finding
        higher, lower = finding.group, finding.reference or {}
        if finding.higher != finding.group:
            higher, lower = lower, higher
        return {
            **self._shared_keys(),
            "of": finding.of,
            "higher": higher,
            "lower": lower,
            "summary": self.summary,
        }


def differences(findings: Iterable[Finding]) -> list[Difference]:
    """One gap for each pair of groups that is past a limit, and each value. Breaches come first."""
    undirected = (
        finding
        for finding in findings
        if finding.is_outside and finding.higher is not None and not finding.direction_known
    )
    return [Difference(finding, gap_sentence(finding)) for finding in one_for_each_pair(undirected)]


def without_assumption(
    record: VerdictRecord, model: Model, severity: Severity = "warning"
) -> Finding:
    """A stored finding, which may be from a release that took a higher figure to be better."""
    finding = from_record(record, severity)
    if "direction_known" in record or finding.worse_off is None:
        return finding
    if not (_unstated(finding, model) or finding.classes):
        return finding
    higher = finding.group if (finding.difference or 0) > 0 else finding.reference
    return replace(finding, direction_known=False, higher=higher, worse_off=None)


def options_to_add(gaps: Sequence[Difference], model: Model) -> list[str]:
    """A sentence for each direction that an audit's differences need, and were not given."""
    lacking = dict.fromkeys(_unstated(gap.finding, model) for gap in gaps)
    return [_advice(unstated, option_to_add(unstated)) for unstated in lacking if unstated]


def lines_to_add(gaps: Sequence[Difference], models: Mapping[str, Model]) -> list[str]:
    """A sentence for each direction that some differences need, and their models do not state."""
    lacking = dict.fromkeys((gap.model, _unstated(gap.finding, models[gap.model])) for gap in gaps)
    return [
        _advice(unstated, line_to_add(unstated, name)) for name, unstated in lacking if unstated
    ]


def _unstated(finding: Finding, model: Model) -> Unstated | None:
    """The direction that a finding's metric needs, if the model still lacks it."""
    return METRICS["positive"][finding.metric].for_model(model, finding.of, ())[0].unstated


def _advice(unstated: Unstated, fix: str) -> str:
    return f"It is not stated {open_question(unstated)}, so this says only who is higher; {fix}."
