"""`AuditReport`: all that an audit found, which every format then shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypedDict

from fairgauge.config.model import Favourable, Model
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import VerdictRecord, to_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import GroupSummary, defined, summarize_groups
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.band import Band, rates_of
from fairgauge.report.calibration import aucs_by_group
from fairgauge.report.counted import CountedRun
from fairgauge.report.differences import Difference, differences, options_to_add
from fairgauge.report.disadvantages import Disadvantage, disadvantages
from fairgauge.report.funnel import passages
from fairgauge.report.funnel_display import Funnel
from fairgauge.report.gate import Gate
from fairgauge.report.gate_outcome import GateOutcome, gate_outcomes
from fairgauge.report.group_figures import ModelGroup
from fairgauge.report.parities import GroupParities, group_parities
from fairgauge.report.row_ledger import RowLedgerRecord
from fairgauge.report.whole_file import judge_run


class RunRecord(TypedDict):
    """One of the `models` of `--format json`."""

    model: str
    rows: int
    rejected: int
    rejected_by_reason: dict[str, int]
    unreadable_by_reason: dict[str, int]
    ledger: RowLedgerRecord
    labelled_ledger: RowLedgerRecord | None
    threshold: float | None
    cut: str | None


class Overlooked(NamedTuple):
    """A sign that the file needs another kind of audit than it got."""

    caveat: str
    """A short sentence for the headline."""
    notice: str
    """What was seen, and the option that would judge it."""


@dataclass(frozen=True)
class AuditReport:
    """The findings of an audit, with the counts and the limits that they come from."""

    source: str
    where: Mapping[str, Sequence[str]]
    runs: Sequence[CountedRun]
    groupings: Sequence[GroupKey]
    band: Band
    """The limits where there are no policies, and the reference of the parities."""
    policies: Sequence[Policy]
    gate: Gate | None
    findings: Sequence[Finding]
    notices: Sequence[str]
    is_funnel: bool = False
    """Whether the runs are the stages of a funnel, and then `overall`."""
    overlooked: Sequence[Overlooked] = ()

    def overlooking(self, signs: Sequence[Overlooked]) -> Self:
        """The report with some signs, and their notices."""
        return replace(self, overlooked=signs, notices=[*self.notices, *(s.notice for s in signs)])

    @property
    def scope(self) -> str:
        """The source, and which of its rows."""
        if not self.where:
            return self.source
        kept = (f"{name} is {' or '.join(values)}" for name, values in self.where.items())
        return f"{self.source}, only where {' and '.join(kept)}"

    @property
    def definition(self) -> Model:
        """The first run's model. The others differ from it only in how they decide."""
        return self.runs[0].definition

    @property
    def favourable(self) -> Favourable:
        return self.definition.favourable_side

    @property
    def labelled(self) -> bool:
        return self.runs[0].is_labelled

    @cached_property
    def has_decisions(self) -> bool:
        return any(run.has_decisions for run in self.runs)

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The rates that its decisions of yes or no have."""
        return rates_of(self.runs)

    def measurement(self, run: CountedRun) -> Measurement:
        """How a run's groups are measured where no rule is."""
        return Measurement.without_rule(run.definition, self.band.estimator)

    @property
    def recorded_groupings(self) -> list[GroupKey]:
        measurement = self.measurement(self.runs[0])
        return [by for by in self.groupings if not measurement.groups(by).is_estimated]

    @cached_property
    def groups(self) -> list[ModelGroup]:
        return [
            ModelGroup(run.model, summary)
            for run in self.runs
            for by in self.groupings
            for summary in self._summaries(run, by)
        ]

    def _summaries(self, run: CountedRun, by: GroupKey) -> list[GroupSummary]:
        measurement = self.measurement(run)
        summaries = summarize_groups(measurement, run.counts, by)
        with_auc = [s for s in summaries if s.scores is not None and "auc" in s.scores]
        if run.by_score_order and with_auc:
            aucs = aucs_by_group(measurement, run.by_score_order, by)
            for summary in with_auc:
                assert summary.scores is not None
                summary.scores["auc"] = defined(aucs[tuple(summary.group.values())])
        return summaries

    @cached_property
    def verdicts(self) -> list[VerdictRecord]:
        """The findings as they are published."""
        return [*map(to_record, self.findings)]

    @cached_property
    def gate_outcomes(self) -> list[GateOutcome]:
        """Whether each candidate passed, if the audit is a release gate."""
        if self.gate is None:
            return []
        return gate_outcomes(self.gate, self.findings, is_complete=not self.omissions)

    @cached_property
    def funnel(self) -> Funnel | None:
        if not self.is_funnel:
            return None
        measurement = self.measurement(self.runs[0])
        return Funnel(
            passages(self.runs, measurement, self.groupings, self.findings),
            is_adjusted=any(finding.unadjusted for finding in self.findings),
            weight=self.runs[0].weight,
        )

    @cached_property
    def disadvantages(self) -> list[Disadvantage]:
        return disadvantages(self.findings, self.favourable)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(self.findings)

    @property
    def advice(self) -> list[str]:
        """What to state, so that the differences can be held against one side."""
        return options_to_add(self.differences, self.definition)

    @cached_property
    def plain(self) -> list[Finding]:
        """Each rate held to the band as Aequitas does it. Only some formats ask for this."""
        return [
            finding
            for run in self.runs
            for finding in judge_run(
                replace(run, by_rows=None),
                [self.band.plain_policy(run, self.metrics, self.groupings)],
            )
        ]

    @cached_property
    def parities(self) -> list[GroupParities]:
        return group_parities(self.plain)

    @property
    def omissions(self) -> list[str]:
        """A clause for each way in which rows that were asked for are not in the comparisons."""
        models_by_clause = defaultdict[str, list[str]](list)
        for run in self.runs:
            clauses = [*run.ledger.omissions()]
            if run.learning:
                clauses += run.learning.ledger.omissions("rows of the labelled file")
            for clause in clauses:
                models_by_clause[clause].append(run.model)
        return [
            clause if len(models) == len(self.runs) else f"for {' and '.join(models)}, {clause}"
            for clause, models in models_by_clause.items()
        ]

    @property
    def notes_on_rows(self) -> list[str]:
        """What was read, what was left out, and how scores were cut."""
        notes = [f"The audit is of {self.scope}."] if self.where else []
        for run in self.runs:
            name = f"{run.model}: " if len(self.runs) > 1 else ""
            counted = f"{run.ledger.counted:,} of {run.ledger.in_file:,} rows counted."
            notes.append(f"{name}{counted} {run.cut_note or ''}".strip())
            notes += [name + entry for entry in run.ledger.entries_in_words()]
            if run.learning:
                entries = run.learning.ledger.entries_in_words()
                notes += [f"{name}In the labelled file, {entry}" for entry in entries]
        return notes

    @property
    def reading_notes(self) -> list[str]:
        """The notes on rows, and then the notices."""
        return [*self.notes_on_rows, *self.notices]

    def describe(self) -> dict[str, object]:
        """The audit as `--format json` gives it."""
        record: dict[str, object] = {
            "source": self.source,
            "where": self.where,
            "complete": not self.omissions,
        }
        if self.gate:
            record["gate"] = [outcome.as_json() for outcome in self.gate_outcomes]
        if self.funnel:
            record["funnel"] = self.funnel.as_json()
        return record | {
            "disadvantages": [gap.as_json() for gap in self.disadvantages],
            "differences": [gap.as_json() for gap in self.differences],
            "models": [*map(_run_record, self.runs)],
            "notices": self.notices,
            "groups": [group.as_json() for group in self.groups],
            "verdicts": self.verdicts,
            "parities": [parities.as_json() for parities in self.parities],
        }


def _run_record(run: CountedRun) -> RunRecord:
    ledger = run.ledger
    return {
        "model": run.model,
        "rows": ledger.counted + ledger.lost,
        "rejected": ledger.rows("rejected"),
        "rejected_by_reason": ledger.by_reason("rejected"),
        "unreadable_by_reason": ledger.by_reason("part_lost", "not_compared"),
        "ledger": ledger.as_json(),
        "labelled_ledger": run.learning.ledger.as_json() if run.learning else None,
        "threshold": run.threshold,
        "cut": run.cut_note,
    }
