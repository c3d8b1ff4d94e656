"""Whether one model is a less discriminatory alternative to the champion, on one part of the rows.

docs/corrections.md states the conditions.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import is_known
from fairgauge.measure.intervals import paired_interval
from fairgauge.measure.protocol import Z_95
from fairgauge.mitigate.choice import NOTICEABLE
from fairgauge.mitigate.experiment_records import GroupChange, Objection, Setback
from fairgauge.mitigate.paired_rates import PairedRates
from fairgauge.policy.evaluate.finding import Group
from fairgauge.policy.spec.rules import Rule

Z_ONE_SIDED = 1.6448536269514722
"""Chance goes this far one way in 1 case of 20."""
_LEAST_SIZE: int = Rule.model_fields["min_group_size"].default
_ROUNDING = 1e-12
_AMONG_LABEL = {"selection_rate": None, "tpr": 1, "fpr": 0}
"""The label of the people among whom each metric counts the decisions."""


class Grouping(NamedTuple):
    """The groups of one attribute or intersection, and each row's number, or -1 if not known."""

    groups: list[Group]
    numbers: Ints

    @classmethod
    def of(cls, attributes: pd.DataFrame, by: Sequence[str]) -> "Grouping":
        numbers, keys = pd.MultiIndex.from_frame(attributes[list(by)]).factorize(sort=True)
        known = np.array([is_known(key) for key in keys])
        groups = [dict(zip(by, key, strict=True)) for key in keys]
        return cls(groups, np.where(known[numbers], numbers, -1))


class WidestPair(NamedTuple):
    """The two groups between which the champion's gap is widest."""

    metric: str
    ahead: Group
    behind: Group


@dataclass(frozen=True)
class Arena:
    """Some held-out rows, with the champion's decisions on them."""

    groupings: Sequence[Grouping]
    """The first is the one whose gap is to be closed."""
    labels: Ints
    champion: Ints
    favourable: int
    """The decision that people want."""
    goal: str

    @property
    def goal_metrics(self) -> tuple[str, ...]:
        return ("tpr", "fpr") if self.goal == "equalized_odds" else (self.goal,)

    def rates(self, decisions: Ints, grouping: Grouping, metric: str) -> PairedRates:
        """The rates of favourable decisions, among the people whom a metric is about."""
        numbers = grouping.numbers
        if (label := _AMONG_LABEL[metric]) is not None:
            numbers = np.where(self.labels == label, numbers, -1)
        before, after = self.champion == self.favourable, decisions == self.favourable
        return PairedRates.of(numbers, before, after, _LEAST_SIZE)

    def widest_pair(self) -> WidestPair | None:
        """None if fewer than two groups are large enough, or the champion treats all alike."""
        grouping, widest, pair = self.groupings[0], 0.0, None
        for metric in self.goal_metrics:
            rates = self.rates(self.champion, grouping, metric)
            if len(rates.groups) > 1 and (gap := float(np.ptp(rates.before))) > widest:
                ends = rates.groups[[rates.before.argmax(), rates.before.argmin()]]
                widest, pair = gap, WidestPair(metric, *(grouping.groups[end] for end in ends))
        return pair

    def too_small(self) -> Iterator[Group]:
        """The groups that have too few rows here to be compared in some metric."""
        for grouping in self.groupings:
            compared = [self.rates(self.champion, grouping, m).groups for m in self.goal_metrics]
            for number, group in enumerate(grouping.groups):
                if is_known(group.values()) and not all(number in each for each in compared):
                    yield group


@dataclass(frozen=True)
class Contest:
    """One model's decisions against the champion's."""

    arena: Arena
    decisions: Ints
    pair: WidestPair
    """As the validation rows have it, so that the test rows choose nothing."""

    @cached_property
    def _rates(self) -> Mapping[tuple[int, str], PairedRates]:
        """By the grouping's index and the metric."""
        arena = self.arena
        return {
            (index, metric): arena.rates(self.decisions, grouping, metric)
            for index, grouping in enumerate(arena.groupings)
            for metric in dict.fromkeys((*arena.goal_metrics, "selection_rate"))
        }

    def _place(self, group: Group) -> int | None:
        """Where a side of the widest pair is among the rates, if it is large enough here."""
        rates, groups = self._rates[0, self.pair.metric], self.arena.groupings[0].groups
        return next((p for p, number in enumerate(rates.groups) if groups[number] == group), None)

    @cached_property
    def accuracy_change(self) -> tuple[float, list[float]]:
        """The model's accuracy less the champion's, and its 95% range."""
        right: Bools = self.decisions == self.arena.labels
        champion_right: Bools = self.arena.champion == self.arena.labels
        won, lost = int((right & ~champion_right).sum()), int((champion_right & ~right).sum())
        return (won - lost) / len(right), [*paired_interval(won, lost, len(right))]

    def narrows(self, z: float = 0, by_at_least: float = 0) -> bool:
        """Whether every gap is below the champion's widest, by z standard errors and an amount."""
        rates = self._rates[0, self.pair.metric]
        ahead, behind = self._place(self.pair.ahead), self._place(self.pair.behind)
        if ahead is None or behind is None:
            return False
        changes = (
            rates.narrowing(ahead, behind, against=self._rates[0, metric])
            for metric in self.arena.goal_metrics
        )
        return all((amount > np.maximum(z * e, by_at_least)).all() for amount, e in changes)

    def lifts(self, z: float = 0) -> bool:
        """Whether the own rate of the group that was furthest behind rises."""
        change, behind = self._rates[0, self.pair.metric].own_change, self._place(self.pair.behind)
        return behind is not None and bool(change.amount[behind] > z * change.error[behind])

    @property
    def is_measurable(self) -> bool:
        return None not in (self._place(self.pair.ahead), self._place(self.pair.behind))

    @cached_property
    def setbacks(self) -> list[Setback]:
        """Each loss of over a point, in a shortfall or in an own rate. The surest come first.

        A group that led under the champion may give up its lead. That is how a gap closes.
        """
        found = []
        for (index, metric), rates in self._rates.items():
            if len(rates.groups) < 2:
                continue
            groups = [self.arena.groupings[index].groups[number] for number in rates.groups]
            growth, own = rates.shortfall_growth, rates.own_change
            for place, other in np.argwhere(growth.amount > NOTICEABLE).tolist():
                figures = growth.amount[place, other], growth.error[place, other]
                found.append(_setback(groups[place], groups[other], metric, *figures))
            # Of the other attributes' groups, none has a lead that the correction is meant to end.
            is_aimed_at = groups[0].keys() <= self.pair.ahead.keys()
            led = is_aimed_at & (rates.before >= rates.before.max() - NOTICEABLE)
            for place in np.flatnonzero(~led & (own.amount < -NOTICEABLE)).tolist():
                figures = -own.amount[place], own.error[place]
                found.append(_setback(groups[place], None, metric, *figures))
        return sorted(found, key=lambda setback: -setback["interval"][0])

    def objection(self, tolerance: float, z: float) -> Objection | None:
        """The first condition that the model fails, where a gain must be z standard errors."""
        if not self.narrows(z, NOTICEABLE):
            return "gap_not_smaller"
        if self.accuracy_change[0] < -tolerance - _ROUNDING:
            return "less_accurate"
        if not self.lifts(z):
            return "levels_down"
        if self.setbacks and self.setbacks[0]["interval"][0] > 0:
            return "another_group_worse_off"
        return None

    def group_changes(self) -> list[GroupChange]:
        """Each group's own rate of favourable decisions, under both models."""
        return [
            GroupChange(
                group=self.arena.groupings[index].groups[number],
                metric=metric,
                before=float(before),
                after=float(after),
                interval=_range(amount, error),
            )
            for (index, metric), rates in self._rates.items()
            for number, before, after, amount, error in zip(
                rates.groups, rates.before, rates.after, *rates.own_change, strict=True
            )
        ]


def _range(amount: float, error: float) -> list[float]:
    return [float(amount - Z_95 * error), float(amount + Z_95 * error)]


def _setback(group: Group, to: Group | None, metric: str, loss: float, error: float) -> Setback:
    return Setback(
        group=group, to=to, metric=metric, loss=float(loss), interval=_range(loss, error)
    )
