"""A rule's limits as one-sided conditions on a weighted sum of estimates."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.spec.rules import Rule

_ONE = Fraction(1)
_ZERO = Fraction(0)


@dataclass(frozen=True)
class Side:
    """One way to break a limit: `on_group * group + on_reference * reference > bound`.

    For drift, it is the change of that sum which must not pass the bound.
    """

    key: str
    on_group: Fraction
    on_reference: Fraction
    bound: Fraction
    unsigned: bool = False
    """Take each period's gap without its sign."""
    of_shortfall: bool = False
    """The sum must also be past the bound by itself, for a shortfall to have grown by as much."""

    def baselines(self, before: Pair | None) -> list[Pair | None]:
        """The side is broken if its sum is past the bound from each of these. None is from 0."""
        return [before, None] if self.of_shortfall else [before]

    def is_passed(self, now: Pair, before: Pair | None) -> Bools:
        """Whether the estimates are past the bound at all."""
        sums = (self.terms(now, baseline) for baseline in self.baselines(before))
        return np.asarray(
            np.all([terms[0][1].exceeds(terms, self.bound) for terms in sums], axis=0)
        )

    def scaled(self, estimate: Estimate) -> Estimate:
        """The estimate in the units of the bound."""
        return estimate.standardized() if self.key == "max_standardized_difference" else estimate

    def terms(self, now: Pair, before: Pair | None) -> list[tuple[Fraction, Estimate]]:
        """The weights and the estimates whose sum is held against the bound."""
        terms = []
        for sign, pair in ((1, now), (-1, before)):
            if pair is not None:
                group, reference = map(self.scaled, _larger_first(pair) if self.unsigned else pair)
                terms.append((sign * self.on_group, group))
                if self.on_reference:
                    terms.append((sign * self.on_reference, reference))
        return terms

    def independent_terms(
        self, now: Pair, before: Pair | None, overall: bool
    ) -> list[tuple[float | Floats, Estimate]]:
        """The same sum over estimates that share nobody, as a test needs.

        Everyone's value is a weighted mean of the group's and the rest's.
        """
        terms = [(float(weight), estimate) for weight, estimate in self.terms(now, before)]
        if not (overall and self.on_reference):
            return [*terms]
        split: list[tuple[float | Floats, Estimate]] = []
        for (on_group, group), (on_everyone, everyone) in zip(terms[::2], terms[1::2], strict=True):
            share = group.size / everyone.size
            split.append((on_group + on_everyone * share, group))
            split.append((on_everyone * (1 - share), everyone.without(group)))
        return split


def _larger_first(pair: Pair) -> Pair:
    negative = pair.group.value < pair.reference.value
    return Pair(pair.group.mirrored(negative), pair.reference.mirrored(negative))


def ways_to_fail(rule: Rule, metric: Metric) -> tuple[int, ...]:
    """-1 if a group can fail by being too low, and 1 if by being too high."""
    worse = 1 if metric.lower_is_better else -1
    if rule.direction == "adverse":
        return (worse,)
    # A search looks only for the side that is worse off, if it is known which that is.
    if rule.is_of_search and (metric.unstated is None or metric.other_reading() == metric):
        return (-worse if metric.errs_in_favour else worse,)
    return -1, 1


def sides(rule: Rule, metric: Metric) -> list[Side]:
    """Every way in which a group can break the rule."""
    ways = ways_to_fail(rule, metric)
    breaches = []
    if rule.min_ratio is not None:
        below = Side("min_ratio", -_ONE, rule.min_ratio, _ZERO)
        above = Side("min_ratio", rule.min_ratio, -_ONE, _ZERO)
        breaches += [above if way > 0 else below for way in ways]
    for key in ("max_difference", "max_standardized_difference"):
        if (limit := rule.limits.get(key)) is not None:
            breaches += [Side(key, way * _ONE, -way * _ONE, limit) for way in ways]
    if rule.min is not None:
        breaches.append(Side("min", -_ONE, _ZERO, -rule.min))
    if rule.max is not None:
        breaches.append(Side("max", _ONE, _ZERO, rule.max))
    if (limit := rule.max_change) is not None:
        if metric.is_distance:
            breaches.append(Side("max_change", _ONE, _ZERO, limit))
        elif rule.limits_shortfall:
            breaches += [
                Side("max_change", way * _ONE, -way * _ONE, limit, of_shortfall=True)
                for way in ways
            ]
        elif rule.has_reference and rule.direction == "adverse":
            breaches.append(Side("max_change", _ONE, -_ONE, limit, unsigned=True))
        else:
            weight = _ONE if rule.has_reference else _ZERO
            breaches += [Side("max_change", way * _ONE, -way * weight, limit) for way in ways]
    return breaches
