"""The metrics that are one count of outcomes over another, and Wilson's interval for them.

Source: the rates and most of their names are those of Saleiro and others (2018), "Aequitas: A Bias
and Fairness Audit Toolkit". The interval is from Wilson (1927), "Probable inference, the law of
succession, and statistical inference".

Of 100 people with a positive label, 80 were selected:

>>> counts = {"tp": 80, "fn": 20, "fp": 10, "tn": 90}
>>> outcomes = Statistics(OUTCOMES, np.array([counts.get(name, 0) for name in OUTCOMES]))
>>> metrics = {metric.name: metric for metric in rates("positive")}
>>> tpr = metrics["tpr"].estimate(outcomes, outcomes)
>>> np.round([tpr.value, *tpr.bounds()], 3).tolist()
[0.8, 0.711, 0.867]
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, split_pair
from fairgauge.counts.families import ALL_CLASSES, Source
from fairgauge.counts.statistics import (
    DECIDED,
    LABELLED,
    NEGATIVE,
    OUTCOMES,
    POSITIVE,
    SIDES,
    Statistics,
)
from fairgauge.measure import contrast
from fairgauge.measure.protocol import Z_95, Coverage, Estimate, Metric

# For the other rates, the best figure is the same whichever decision people want.
_OF_WHAT_PEOPLE_GET = ("selection_rate", "favourable_rate", "ppr")


@dataclass(frozen=True)
class Rate(Estimate):
    """The estimate of a rate: `total` hits among `size` people."""

    @property
    def squares(self) -> Floats:
        """The sum of the squared deviations from the rate."""
        squares: Floats = self.total * ((self.size - self.total) / np.maximum(self.size, 1))
        return squares

    def mirrored(self, where: Bools) -> "Rate":
        return Rate(np.where(where, self.size - self.total, self.total), self.size)

    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        """Wilson's interval, which is from 0 to 1 where there is no data."""
        hits, size = self.total, self.size
        spread = z * np.sqrt(hits * ((size - hits) / np.maximum(size, 1)) + z * z / 4)
        low, high = hits + z * z / 2 - spread, hits + z * z / 2 + spread
        scale = size + z * z
        return np.where(hits > 0, low / scale, 0.0), np.where(hits < size, high / scale, 1.0)

    z_score = staticmethod(contrast.z_score)
    exceeds = staticmethod(contrast.exceeds)


@dataclass(frozen=True, kw_only=True)
class RateMetric(Metric):
    """The share that the outcomes in `hits` have of the outcomes in `among`."""

    hits: tuple[str, ...]
    among: tuple[str, ...]
    is_count = True

    def estimate(self, sums: Statistics, everyone: Statistics) -> Rate:
        hits = sums.total(self.hits)
        size = (everyone if self.of_everyone else sums).total(self.among)
        return Rate(hits, np.broadcast_to(size, hits.shape))

    @property
    def _reads_decisions(self) -> bool:
        return self.hits != OUTCOMES

    def completeness(self, outcomes: Statistics, sums: Statistics) -> Coverage | None:
        if not (self._reads_decisions and outcomes.total(["undecided"]).any()):
            return None
        return Coverage(outcomes.total(DECIDED), outcomes.total(), "decision")

    def misfit(self, model: Model, of: str | None) -> str | None:
        if self._reads_decisions and model.rank and model.rank.top is None:
            return "has ranks but no decisions; give its `rank` a `top`, or use `exposure`"
        return None

    def titled(self, of: str | None, classes: Sequence[str]) -> str:
        if not classes:
            return self.title
        if (self.hits, self.among) == (POSITIVE, DECIDED):
            return f"rate of class {' or '.join(classes)}"
        return f"{self.title} for class {' or '.join(classes)}"

    def for_model(self, model: Model, of: str | None, classes: Sequence[str]) -> list[Metric]:
        (metric,) = super().for_model(model, of, classes)
        assert isinstance(metric, RateMetric)
        if model.classes and self._reads_decisions:
            return [metric._of_classes(model, codes) for codes in self._class_sets(model, classes)]
        if metric.unstated and self.name == "favourable_rate":
            return [replace(metric, title=_named("selection_rate", "positive").title)]
        return [metric]

    def _class_sets(self, model: Model, classes: Sequence[str]) -> list[set[int]]:
        """The codes of each set of classes that a rule sets against the rest."""
        if classes:
            return [_codes(model, classes)]
        if self.hits == LABELLED:
            # Whether a decision has a label does not depend on the class that is asked about.
            return [set()]
        if self.name == "favourable_rate" and model.favourable_classes:
            return [_codes(model, model.favourable_classes)]
        return [{code} for code in sorted(_codes(model, model.classes))]

    def _of_classes(self, model: Model, codes: set[int]) -> "ClassRate":
        """The same rate, with these classes as the positive decision and label."""
        names = tuple(model.classes[code - FIRST_CLASS] for code in sorted(codes))
        metric = replace(self, classes=names, title=self.titled(None, names))
        if wanted := _codes(model, model.favourable_classes):
            if codes.isdisjoint(wanted):
                metric = metric._of_unwanted_classes()
            # A group may be referred more often because it is denied less. So only a rate that
            # divides the favourable classes from all the others says whom a gap is against.
            if codes not in (wanted, _codes(model, model.classes) - wanted):
                metric = replace(metric, says_who_is_worse_off=False)
        return ClassRate(**vars(metric), codes=tuple(sorted(codes)))

    def _of_unwanted_classes(self) -> Self:
        """The same count, where people would rather not be in its classes."""
        name = "selection_rate" if self.name == "favourable_rate" else self.name
        of_flags = _named(name, "negative")
        return replace(
            self, lower_is_better=of_flags.lower_is_better, errs_in_favour=of_flags.errs_in_favour
        )

    def other_reading(self) -> Metric:
        if self.name not in _OF_WHAT_PEOPLE_GET:
            return self
        if self.name == "favourable_rate" and not self.classes:
            return replace(self, hits=NEGATIVE)
        return replace(self, lower_is_better=not self.lower_is_better)


def _codes(model: Model, classes: Sequence[str]) -> set[int]:
    code_of = {fold(spell(name)): code for code, name in enumerate(model.classes, FIRST_CLASS)}
    return {code_of[fold(spell(name))] for name in classes}


@cache
def _named(name: str, favourable: Favourable) -> RateMetric:
    return next(rate for rate in rates(favourable) if rate.name == name)


@dataclass(frozen=True, kw_only=True)
class ClassRate(RateMetric):
    """A rate in which some classes are the positive decision and label, and the rest negative."""

    codes: tuple[int, ...]

    @property
    def reads(self) -> Source:
        return ALL_CLASSES

    def against_the_rest(self, pairs: Statistics) -> Statistics:
        """The outcomes of a yes or a no, from the counts of each decided class and label."""
        outcome_of = np.zeros((len(pairs.names), len(OUTCOMES)), np.int64)
        for index, (pair, _) in enumerate(pairs.names):
            decided, label = split_pair(pair)
            with_label_0, with_label_1, unlabelled = POSITIVE if decided in self.codes else NEGATIVE
            if label == MISSING:
                outcome = unlabelled
            else:
                outcome = with_label_1 if label in self.codes else with_label_0
            outcome_of[index, OUTCOMES.index(outcome)] = 1
        return Statistics(OUTCOMES, pairs.values @ outcome_of)

    def outcomes(self, stored: Statistics, sums: Statistics) -> Statistics:
        outcomes = self.against_the_rest(sums)
        outcomes.values[..., OUTCOMES.index("undecided")] = stored.total() - sums.total()
        return outcomes

    def estimate(self, sums: Statistics, everyone: Statistics) -> Rate:
        return super().estimate(self.against_the_rest(sums), self.against_the_rest(everyone))


class _Denominator(NamedTuple):
    """The people of whom a rate is a share."""

    outcomes: tuple[str, ...]
    words: str
    needs_labels_on: tuple[str, ...] = ()


def rates(favourable: Favourable) -> list[RateMetric]:
    """Every rate, for a model whose favourable decision is the one given."""

    def rate(
        name: str, title: str, hits: tuple[str, ...], of: _Denominator, **traits: Any
    ) -> RateMetric:
        return RateMetric(
            name, title, of.words, of.needs_labels_on, hits=hits, among=of.outcomes, **traits
        )

    everyone = _Denominator(DECIDED, "decisions")
    all_people = _Denominator(OUTCOMES, "decisions in all")
    all_positive = _Denominator(POSITIVE, "positive decisions in all")
    labelled = _Denominator(LABELLED, "labels", ("positive", "negative"))
    label_1 = _Denominator(("tp", "fn"), "positive labels", ("positive", "negative"))
    label_0 = _Denominator(("tn", "fp"), "negative labels", ("positive", "negative"))
    decided_1 = _Denominator(("tp", "fp"), "labelled positive decisions", ("positive",))
    decided_0 = _Denominator(("tn", "fn"), "labelled negative decisions", ("negative",))
    flagged = favourable == "negative"
    # Some rates say who the people are or what is known of them, and not how they were treated.
    neutral = {"says_who_is_worse_off": False}
    return [
        rate("selection_rate", "selection rate", POSITIVE, everyone, lower_is_better=flagged),
        rate("favourable_rate", "favourable rate", SIDES[favourable], everyone),
        rate("tpr", "true positive rate", ("tp",), label_1, errs_in_favour=flagged),
        rate("tnr", "true negative rate", ("tn",), label_0),
        rate("fpr", "false positive rate", ("fp",), label_0, lower_is_better=True),
        rate(
            "fnr", "false negative rate", ("fn",), label_1,
            lower_is_better=True, errs_in_favour=flagged,
        ),
        rate("precision", "precision", ("tp",), decided_1),
        rate("npv", "negative predictive value", ("tn",), decided_0, errs_in_favour=flagged),
        rate("fdr", "false discovery rate", ("fp",), decided_1, lower_is_better=True),
        rate(
            "for", "false omission rate", ("fn",), decided_0,
            lower_is_better=True, errs_in_favour=flagged,
        ),
        rate("accuracy", "accuracy", ("tp", "tn"), labelled),
        rate("prevalence", "prevalence", ("tp", "fn"), labelled, **neutral),
        rate(
            "ppr", "share of all positive decisions", POSITIVE, all_positive,
            lower_is_better=flagged, of_everyone=True,
        ),
        rate("label_coverage", "label coverage", LABELLED, everyone, **neutral),
        rate(
            "group_share", "share of all decisions", OUTCOMES, all_people,
            of_everyone=True, has_reference=False, **neutral,
        ),
    ]  # fmt: skip
