"""The band: the limits that an audit applies when no policy is given."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairgauge.counts.cells import GroupKey
from fairgauge.measure.estimators import Estimator
from fairgauge.policy.evaluate.finding import Group
from fairgauge.policy.evaluate.wording import tie_in_words
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Policy, Rule, Search
from fairgauge.report.counted import CountedRun
from fairgauge.report.whole_file import ad_hoc_policy

UNSUPERVISED = ("ppr", "selection_rate")
SUPERVISED = ("precision", "fdr", "for", "fpr", "fnr", "tpr", "tnr", "npv")
_ERRORS_OF_CLASSES = ("tpr", "fpr", "precision")

_RuleKeys = dict[str, Any]
"""A rule as a policy file would give it."""


def rates_of(runs: Sequence[CountedRun]) -> tuple[str, ...]:
    """The rates that an audit's decisions of yes or no have."""
    if not any(run.has_decisions for run in runs):
        return ()
    if runs[0].is_labelled or runs[0].learning:
        return UNSUPERVISED + SUPERVISED
    return UNSUPERVISED


@dataclass(frozen=True)
class Band:
    """The options that stand for a policy. Its fields have the names of a rule's keys."""

    reference: str | Group = "largest"
    min_ratio: float = 0.8
    max_standardized_difference: float = 0.2
    """For means. By convention, 0.2 is a small effect."""
    control_for: Sequence[str] = ()
    estimator: Estimator = "linear"
    evidence: str = "significant"
    min_group_size: int = Rule.model_fields["min_group_size"].default
    min_group_share: float | None = None
    min_label_coverage: float | None = None
    search: Search | None = None

    def policy(
        self, run: CountedRun, runs: Sequence[CountedRun], groupings: Sequence[GroupKey]
    ) -> Policy:
        """The band for one of an audit's runs. All of them are held to the same metrics."""
        limits = [*self._limits(runs)]
        return self._policy([*limits, *self._searches(limits, runs)], run, groupings)

    def plain_policy(
        self, run: CountedRun, rates: Sequence[str], groupings: Sequence[GroupKey]
    ) -> Policy:
        """The band as Aequitas applies it: plain arithmetic on groups of any size."""
        plain = {"min_ratio": self.min_ratio, "evidence": "observed", "min_group_size": 1}
        return self._policy([{"metric": rate, **plain} for rate in rates], run, groupings)

    def _limits(self, runs: Sequence[CountedRun]) -> Iterator[_RuleKeys]:
        """Each rule's metric and limits."""
        model, rates = runs[0].definition, rates_of(runs)
        control = {"control_for": [*self.control_for]} if self.control_for else {}
        by_ratio = {"min_ratio": self.min_ratio, **control}
        metrics = [rate for rate in rates if rate != "ppr"]
        if model.classes:
            metrics = ["selection_rate", *(_ERRORS_OF_CLASSES if runs[0].is_labelled else ())]
        if len(model.favourable_classes) > 1:  # No single class then says who is worse off.
            metrics.insert(0, "favourable_rate")
        if model.rank:
            metrics.append("exposure")
        for metric in metrics:
            yield {"metric": metric, **by_ratio}
        for name, value in model.values.items():
            gap = {"of": name, "max_standardized_difference": self.max_standardized_difference}
            is_signed = any(name in run.signed for run in runs)
            yield {"metric": "mean", **gap, **(control if is_signed else by_ratio)}
            if value.actual:
                yield {"metric": "mean_error", **gap, **control}
                yield {"metric": "mean_absolute_error", "of": name, **by_ratio}
        if rates:
            # Groups of different sizes always differ in ppr, so it is reported and never a breach.
            yield {"metric": "ppr"}

    def _searches(
        self, limits: Sequence[_RuleKeys], runs: Sequence[CountedRun]
    ) -> Iterator[_RuleKeys]:
        """With a `search`: a rule for the decisions, one for exposure and one for each value."""
        if self.search is None:
            return
        for keys in limits:
            metric = keys["metric"]
            if metric not in ("selection_rate", "exposure", "mean"):
                continue
            name = "search" if metric == "selection_rate" else f"search of {keys.get('of', metric)}"
            if metric == "selection_rate" and runs[0].definition.favourable_classes:
                metric = "favourable_rate"
            yield keys | {
                "name": name,
                "metric": metric,
                "search": self.search,
                "reference": "best",
            }

    def _policy(
        self, limits: Iterable[_RuleKeys], run: CountedRun, groupings: Sequence[GroupKey]
    ) -> Policy:
        shared = {
            "by": [*groupings],
            "reference": self._reference(run, groupings),
            "estimator": self.estimator,
            "evidence": self.evidence,
            "min_group_size": self.min_group_size,
            "min_group_share": self.min_group_share,
            "min_label_coverage": self.min_label_coverage,
        }
        rules = [
            {key: value for key, value in shared.items() if value is not None} | rule
            for rule in limits
        ]
        if self.reference == "overall":  # Everyone's share of the positives is always 1.
            rules = [rule for rule in rules if rule["metric"] != "ppr"]
        return ad_hoc_policy(rules)

    def _reference(self, run: CountedRun, groupings: Sequence[GroupKey]) -> str | Group:
        """The rules' `reference`. If it names only some attributes, the rest take their largest."""
        if isinstance(self.reference, str):
            return self.reference
        reference: Group = {}
        for name in {name for by in groupings for name in by}:
            if largest := _largest_groups(run, [name]):
                reference |= largest[0]
        return reference | self.reference

    def keeping_largest_of(self, run: CountedRun, groupings: Sequence[GroupKey]) -> "Band":
        """The band with one run's largest groups as the reference for all, as a funnel needs."""
        if isinstance(self.reference, str) and self.reference != "largest":
            return self
        reference: Group = {}
        for by in sorted(groupings, key=len, reverse=True):
            reference |= next(iter(_largest_groups(run, by)), {})
        if not isinstance(self.reference, str):
            reference |= self.reference
        return replace(self, reference=reference or "largest")

    def notices_of_ties(
        self, runs: Sequence[CountedRun], groupings: Sequence[GroupKey]
    ) -> list[str]:
        """A notice wherever the reference is one of several equally large groups."""
        if isinstance(self.reference, dict):
            groupings = [(name,) for by in groupings for name in by if name not in self.reference]
        elif self.reference != "largest":
            return []
        largest = (
            _largest_groups(run, by, self.min_group_size) for run in runs for by in groupings
        )
        return [*dict.fromkeys(f"{tie_in_words(tied)}." for tied in largest if len(tied) > 1)]


def _largest_groups(run: CountedRun, by: Sequence[str], least: int = 1) -> list[Group]:
    figures = Measurement.without_rule(run.definition).figures(run.counts, by)
    return [dict(zip(by, key, strict=True)) for key in figures.largest(least)]
