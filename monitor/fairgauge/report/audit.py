"""The judgement of a file: its groups, its verdicts and Aequitas' named parities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fairgauge.base.times import ALL_TIME, DAY
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS
from fairgauge.measure.auc import AUC, aucs_of
from fairgauge.policy.evaluate.describing import describe
from fairgauge.policy.evaluate.evaluator import all_verdicts, assess_once
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import VerdictRecord, from_record
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.evaluate.wording import tie_in_words
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import defined, summarize_groups
from fairgauge.policy.spec.rules import FixedPeriod, Policy, Rule
from fairgauge.report.counted import CountedRun
from fairgauge.report.differences import Difference, differences, options_to_add
from fairgauge.report.disadvantages import Disadvantage, disadvantages
from fairgauge.report.gate import Gate

Described = dict[str, Any]

UNSUPERVISED = ("ppr", "selection_rate")
SUPERVISED = ("precision", "fdr", "for", "fpr", "fnr", "tpr", "tnr", "npv")
_GATED = ("selection_rate", "tpr", "fpr")
_OF_CLASSES = ("tpr", "fpr", "precision")
PARITIES = {
    "statistical": ("ppr",),
    "impact": ("selection_rate",),
    "type_1": ("fdr", "fpr"),
    "type_2": ("for", "fnr"),
    "equalized_odds": ("tpr", "fpr"),
    "supervised": ("fdr", "fpr", "for", "fnr"),
    "unsupervised": UNSUPERVISED,
}
PARITY_TITLES = {
    "statistical": "Share of positives",
    "impact": "Selection rate",
    "type_1": "False positives",
    "type_2": "False negatives",
    "equalized_odds": "Equalized odds",
    "supervised": "All errors",
    "unsupervised": "All selection",
}


def judge_whole(policy: Policy, name: str, model: Model, counts: Counts) -> list[VerdictRecord]:
    """Every rule but drift, which needs two periods."""
    assessments = (
        assessment
        for rule in policy.rules
        if not rule.is_drift
        for assessment in assess_once(policy, rule, name, model, counts)
    )
    return [describe(verdict) for verdict in all_verdicts(assessments)]


def _with_learning(counts: Counts, learning: Counts) -> tuple[Counts, FixedPeriod]:
    """The labelled file is given a period of its own, after all the audited time."""
    start, moved = ALL_TIME[1] // DAY * DAY + DAY, learning + Counts()
    for family in KEYS:
        moved.rows(family)[:, 0] = start
    return counts + moved, FixedPeriod.model_construct(start=start, end=start + DAY)


def _without_ratio(rule: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in rule.items() if key != "min_ratio"}


def _without_limits(policy: Policy) -> Policy:
    rules = [
        rule if rule.is_drift else rule.model_copy(update=dict.fromkeys(rule.limits))
        for rule in policy.rules
    ]
    return policy.model_copy(update={"rules": rules})


def _subject(verdict: VerdictRecord) -> tuple[Any, ...]:
    """What a verdict is about."""
    whose = *verdict["segment"].items(), *verdict["group"].items()
    return verdict["model"], verdict["rule"], from_record(verdict).metric_key, *whose


def largest_groups(
    counts: Counts, by: Sequence[str], model: Model, least: int = 1
) -> list[dict[str, str]]:
    largest = Measurement.without_rule(model).figures(counts, by).largest(least)
    return [dict(zip(by, key, strict=True)) for key in largest]


def ad_hoc_policy(rules: Sequence[Mapping[str, Any]]) -> Policy:
    usual = {"model": "*", "window": "1d"}
    parsed = tuple(Rule.model_validate({"name": rule["metric"], **usual, **rule}) for rule in rules)
    return Policy.model_construct(schema_version="1", name="default", version="band", rules=parsed)


@dataclass(frozen=True)
class Band:
    """The limit that applies when no policy is given, and the reference for parities."""

    reference: str | dict[str, str]
    settings: Mapping[str, Any]
    """Keys of a rule, such as `min_ratio`."""
    standardized: float = 0.2
    """The `max_standardized_difference` of means. By convention, 0.2 is a small effect."""
    control_for: Sequence[str] = ()


@dataclass(frozen=True)
class Findings:
    source: str
    runs: Sequence[CountedRun]
    groupings: Sequence[GroupKey]
    favourable: Favourable
    labelled: bool
    band: Band
    policies: Sequence[Policy]
    notices: Sequence[str]
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    gate: Gate | None = None

    @property
    def recorded_groupings(self) -> list[GroupKey]:
        return [by for by in self.groupings if self.definition.probable_attribute not in by]

    @property
    def _judges_errors(self) -> bool:
        return self.labelled or self.runs[0].learning is not None

    @property
    def definition(self) -> Model:
        """The runs differ only in how they decide."""
        return self.runs[0].definition

    @cached_property
    def has_decisions(self) -> bool:
        return any(run.has_decisions for run in self.runs)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The rates of decisions of yes or no."""
        return (
            UNSUPERVISED + (SUPERVISED if self._judges_errors else ()) if self.has_decisions else ()
        )

    @cached_property
    def groups(self) -> list[Described]:
        return [
            {"model": run.model, "by": list(by), **group}
            for run in self.runs
            for by in self.groupings
            for group in self._describe_groups(run, by)
        ]

    def measurement(self, run: CountedRun) -> Measurement:
        """How a run's groups are measured where no rule is."""
        estimator = self.band.settings.get("estimator", "linear")
        return Measurement.without_rule(run.definition, estimator)

    def _describe_groups(self, run: CountedRun, by: GroupKey) -> list[Described]:
        summaries = summarize_groups(self.measurement(run), run.counts, by)
        groups: list[Described] = [summary.as_json(intervals=True) for summary in summaries]
        if run.by_score_order and any("auc" in group.get("scores", ()) for group in groups):
            in_order, histograms = run.by_score_order.by_group(by, AUC.reads)
            aucs = dict(zip(in_order, aucs_of(histograms).tolist(), strict=True))
            for group in groups:
                group["scores"]["auc"] = defined(aucs[tuple(group["group"].values())])
        return groups

    @cached_property
    def verdicts(self) -> list[VerdictRecord]:
        """Under the given policies, or else under the band. A gate takes the band's place."""
        judged = self._under(self.policies)
        if self.gate is None:
            return judged if self.policies else [*self._banded([*self._band_rules()])]
        challengers = [verdict for verdict in judged if verdict["model"] != self.gate.champion]
        return [*self._gated(self.gate, judged), *challengers]

    def _under(self, policies: Sequence[Policy]) -> list[VerdictRecord]:
        return [v for run in self.runs for policy in policies for v in self._judge(policy, run)]

    def _gated(self, gate: Gate, judged: list[VerdictRecord]) -> Iterator[VerdictRecord]:
        """A breach hides a tripped guard, so the gaps are judged without their limits as well."""
        if self.policies:
            unlimited = self._under([*map(_without_limits, self.policies)])
        else:
            rules = [rule for rule in self._band_rules() if rule["metric"] in _GATED]
            judged = [*self._banded(rules)]
            unlimited = [*self._banded([_without_ratio(rule) for rule in rules])]
        doubted = {_subject(v): v for v in gate.verdicts(unlimited) if v["status"] == "unknown"}
        for verdict in gate.verdicts(judged):
            yield doubted.get(_subject(verdict), verdict) if verdict["status"] == "ok" else verdict

    @cached_property
    def findings(self) -> list[Finding]:
        return [*map(from_record, self.verdicts)]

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

    @property
    def scope(self) -> str:
        """The source, and which of its rows."""
        kept = (f"{name} is {' or '.join(values)}" for name, values in self.where.items())
        return self.source + f", only where {' and '.join(kept)}" * bool(self.where)

    def _band_rules(self) -> Iterator[Described]:
        band, model = self.band, self.definition
        unlimited = _without_ratio(band.settings)
        control = {"control_for": list(band.control_for)} if band.control_for else {}
        by_ratio = {**band.settings, **control}
        rates = (
            ("selection_rate", *_OF_CLASSES * self.labelled) if model.classes else self.metrics[1:]
        )
        if len(model.favourable_classes) > 1:  # No single class then says who is worse off.
            rates = ("favourable_rate", *rates)
        for metric in (*rates, *["exposure"] * bool(model.rank)):
            is_estimated = metric in SUPERVISED and self.runs[0].learning is not None
            yield {"metric": metric, **(band.settings if is_estimated else by_ratio)}
        for name, value in model.values.items():
            gap = {"of": name, "max_standardized_difference": band.standardized}
            signed = any(name in run.signed for run in self.runs)
            yield {"metric": "mean", **gap, **(unlimited | control if signed else by_ratio)}
            if value.actual:
                yield {"metric": "mean_error", **gap, **unlimited, **control}
                yield {"metric": "mean_absolute_error", "of": name, **by_ratio}
        if self.has_decisions:
            # Groups of different sizes always differ in ppr, so it is reported and never a breach.
            yield {"metric": "ppr", **unlimited}

    @cached_property
    def plain(self) -> list[VerdictRecord]:
        """The band as plain arithmetic on groups of any size, which is how Aequitas applies it."""
        settings = {**self.band.settings, "evidence": "observed", "min_group_size": 1}
        return [*self._banded([{"metric": metric, **settings} for metric in self.metrics])]

    @cached_property
    def parities(self) -> list[Described]:
        statuses: dict[Any, dict[str, str]] = {}
        for verdict in self.plain:
            key = verdict["model"], tuple(verdict["group"].items())
            statuses.setdefault(key, {})[verdict["metric"]] = verdict["status"]
        return [
            {"model": model, "by": list(dict(group)), "group": dict(group)}
            | {
                name: max((found.get(metric, "unknown") for metric in metrics), key=STATUSES.index)
                for name, metrics in PARITIES.items()
            }
            for (model, group), found in statuses.items()
            if group
        ]

    def _judge(self, policy: Policy, run: CountedRun) -> list[VerdictRecord]:
        return [verdict for rule in policy.rules for verdict in self._judge_rule(policy, rule, run)]

    def _judge_rule(self, policy: Policy, rule: Rule, run: CountedRun) -> list[VerdictRecord]:
        counts = run.counts
        if rule.metric == AUC.name and run.by_score_order:
            counts = run.by_score_order
        elif run.learning is not None and rule.can_estimate_labels:
            counts, learning_period = _with_learning(counts, run.learning)
            rule = rule.model_copy(update={"estimate_labels": learning_period})
        policy = policy.model_copy(update={"rules": [rule]})
        return judge_whole(policy, run.model, run.definition, counts)

    def _banded(self, wanted: Sequence[Described]) -> Iterator[VerdictRecord]:
        for run in self.runs:
            shared = {"by": list(self.groupings), "reference": self._reference(run.counts)}
            rules = [
                shared | own
                for own in wanted
                if (own["metric"], self.band.reference) != ("ppr", "overall")
            ]
            yield from self._judge(ad_hoc_policy(rules), run)

    def _reference(self, counts: Counts) -> str | dict[str, str]:
        """Where only some attributes have a named reference, the others take their largest."""
        if isinstance(self.band.reference, str):
            return self.band.reference
        largest: dict[str, str] = {}
        for name in {name for by in self.groupings for name in by}:
            largest |= next(iter(largest_groups(counts, [name], self.definition)), {})
        return largest | self.band.reference

    @cached_property
    def ties(self) -> list[str]:
        """A notice wherever the band's reference is one of several equally large groups."""
        reference, picked = self.band.reference, self.groupings
        if isinstance(reference, dict):
            picked = [(name,) for by in picked for name in by if name not in reference]
        elif reference != "largest":
            picked = []
        least = self.band.settings.get(
            "min_group_size", Rule.model_fields["min_group_size"].default
        )
        largest = (
            largest_groups(each.counts, by, self.definition, least)
            for each in self.runs
            for by in picked
        )
        return [*dict.fromkeys(f"{tie_in_words(tied)}." for tied in largest if len(tied) > 1)]

    def describe(self) -> Described:
        """As `--format json` gives it."""
        return {
            "source": self.source,
            "where": self.where,
            "complete": not self.shortfalls,
            "disadvantages": [gap.as_json() for gap in self.disadvantages],
            "differences": [gap.as_json() for gap in self.differences],
            "models": [
                {
                    "model": run.model,
                    "rows": run.ledger.counted + run.ledger.lost,
                    "rejected": run.ledger.rows("rejected"),
                    "rejected_by_reason": run.ledger.by_reason("rejected"),
                    "unreadable_by_reason": run.ledger.by_reason("part_lost", "not_compared"),
                    "ledger": run.ledger.describe(),
                    "labelled_ledger": run.learning_ledger and run.learning_ledger.describe(),
                    "threshold": run.threshold,
                    "cut": run.cut_note,
                }
                for run in self.runs
            ],
            "notices": [*self.notices, *self.ties],
            "groups": self.groups,
            "verdicts": self.verdicts,
            "parities": self.parities,
        }

    @property
    def shortfalls(self) -> list[str]:
        """A clause for each way in which rows that were asked for are not in the comparisons."""
        found: dict[str, list[str]] = {}
        for run in self.runs:
            clauses = [*run.ledger.shortfalls()]
            if run.learning_ledger:
                clauses += run.learning_ledger.shortfalls("rows of the labelled file")
            for clause in clauses:
                found.setdefault(clause, []).append(run.model)
        return [
            clause if len(models) == len(self.runs) else f"for {' and '.join(models)}, {clause}"
            for clause, models in found.items()
        ]

    @property
    def reading_notes(self) -> list[str]:
        """What was read, what was left out, and how scores were cut."""
        notes = [f"The audit is of {self.scope}."] * bool(self.where)
        for run in self.runs:
            name = f"{run.model}: " if len(self.runs) > 1 else ""
            counted = f"{run.ledger.counted:,} of {run.ledger.in_file:,} rows counted."
            notes.append(f"{name}{counted} {run.cut_note or ''}")
            notes += [name + entry for entry in run.ledger.entries_in_words()]
            if run.learning_ledger:
                entries = run.learning_ledger.entries_in_words()
                notes += [f"{name}In the labelled file, {entry}" for entry in entries]
        return [*(note.strip() for note in notes), *self.notices, *self.ties]
