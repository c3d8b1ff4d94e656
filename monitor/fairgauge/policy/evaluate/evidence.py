"""Whether chance could explain a group's being past a limit. The method is in docs/method.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import YEAR
from fairgauge.measure.protocol import Estimate
from fairgauge.policy.evaluate.comparison import SUREST_Z, Comparison
from fairgauge.policy.evaluate.sides import Side
from fairgauge.policy.measurement.periods import LONG_SPAN_WINDOWS, Periods, has_long_spans
from fairgauge.policy.spec.rules import Rule

SUSPECT_Z = 2.0
"""No alert recovers while any span is this far past the limit."""
_RECOVERED_Z = -1.0
_WHOLE_PERIOD_LEVEL = 0.05
# A span that slides along gives about this many independent chances per length of the span.
_CHANCES_PER_SPAN = 8
_LEAST_TESTS_OF_A_GROUP = 4
_EVERY_PAIR_UP_TO = 64
_REFERENCES_TRIED = 8
_TESTS_AT_ONCE = 100_000
# SciPy has this too, but importing it would add a third of a second to every audit.
_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def critical_z(comparisons: Sequence[Comparison]) -> Floats | None:
    """The z that a breach of one rule must pass, by time. None if chance is not allowed for."""
    if not comparisons:
        return None
    rule = comparisons[0].rule
    if not rule.limits or rule.evidence != "significant":
        return None
    if comparisons[0].table.periods.whole:
        return _z_once(comparisons)
    return _z_for_a_year(comparisons)


def _z_for_a_year(comparisons: Sequence[Comparison]) -> Floats:
    """The z that spreads the rule's yearly budget of false alerts over all that it tests."""
    rule, chances = comparisons[0].rule, np.zeros(len(comparisons[0].table.periods.starts))
    for comparison in comparisons:
        groups = comparison.table.by_time(comparison.eligible.sum(axis=1))
        tests_of_a_group = np.maximum(_LEAST_TESTS_OF_A_GROUP, groups - 1)
        tests = (groups * tests_of_a_group).sum(axis=1) * len(rule.limits)
        spans = comparison.table.periods.spans
        if has_long_spans(rule, comparison.measurement.model):
            spans = spans + [spans[0] * windows for windows in LONG_SPAN_WINDOWS]
        chances += tests * comparison.metric.tests_per_estimate * _chances_a_year(spans)
    return _z_within_budget(rule, chances)


def critical_z_of_search(rule: Rule, searches: Sequence[tuple[Periods, Ints]]) -> Floats:
    """The same z for a search. Each model gives its periods, and by time how many it tests."""
    if searches[0][0].whole:
        tests = sum(subgroups for _, subgroups in searches) * len(rule.limits)
        return np.asarray(-_quantile(_WHOLE_PERIOD_LEVEL / np.maximum(tests, 1)))
    chances = np.sum([tests * _chances_a_year(edges.spans) for edges, tests in searches], axis=0)
    return _z_within_budget(rule, chances * _LEAST_TESTS_OF_A_GROUP * len(rule.limits))


def z_to_watch_in_search(tests: Ints) -> Floats:
    """The z that chance passes in at most every other search, if all subgroups are on the limit."""
    return np.asarray(-_quantile(0.5 / np.maximum(tests, 1)))


def _chances_a_year(spans: Sequence[int]) -> float:
    return sum(_CHANCES_PER_SPAN * YEAR / span for span in spans)


def _z_within_budget(rule: Rule, chances: Floats) -> Floats:
    level = np.clip(rule.false_alerts_per_year / np.maximum(chances, 1), 1e-300, 0.5)
    critical: Floats = np.maximum(-_quantile(level), SUSPECT_Z)
    return critical


def _z_once(comparisons: Sequence[Comparison]) -> Floats:
    """The z of a one-sided 5%, split over the ordered pairs and the bounds."""
    rule, tests = comparisons[0].rule, 0
    bounds = len(rule.limits.keys() & {"min", "max"})
    for comparison in comparisons:
        groups = comparison.eligible.sum(axis=1)
        pairs = groups * (2 if comparison.overall else groups - 1)
        tests += (pairs * (len(rule.limits) - bounds) + groups * bounds).sum()
    return np.array([-_quantile(_WHOLE_PERIOD_LEVEL / max(tests, 1))])


@dataclass(frozen=True)
class Evidence:
    """What the tests found, by row and column."""

    carried: Bools
    """Whether a test shows a breach. The last four arrays then say which test it was."""
    suspect: Bools
    """Whether any test is past SUSPECT_Z."""
    z: Floats
    span: Ints
    reference: Ints
    side: Ints


def weigh(comparison: Comparison, critical: Floats) -> Evidence:
    """Test every span of every group against the limits. `critical` is by row."""
    shape, sides = comparison.judgeable.shape, comparison.sides
    floor = min(SUSPECT_Z, critical.min(initial=SUSPECT_Z))
    by_side = [_suspects(comparison, side, floor) for side in sides]
    z = np.concatenate([_z(comparison, s, *tests) for s, tests in zip(sides, by_side, strict=True)])
    side = np.repeat(np.arange(len(sides)), [len(tests[0]) for tests in by_side])
    row, span, group, other = (np.concatenate(axis) for axis in zip(*by_side, strict=True))

    evidence = Evidence(
        np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape),
        np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.int64),
    )  # fmt: skip
    if not len(z):
        return evidence
    evidence.suspect[row[z > SUSPECT_Z], group[z > SUSPECT_Z]] = True
    # Of the tests that pass, show the plainest: the longest span, then the rule's own reference.
    passed = np.flatnonzero(z > critical[row])
    stand_in = other != comparison.reference[row]
    ranked = passed[np.lexsort((-z[passed], stand_in[passed], span[passed]))]
    best = ranked[np.unique(row[ranked] * shape[1] + group[ranked], return_index=True)[1]]
    where = row[best], group[best]
    evidence.carried[where] = True
    evidence.z[where], evidence.span[where] = z[best], span[best]
    evidence.reference[where], evidence.side[where] = other[best], side[best]
    return evidence


class Tests(NamedTuple):
    """Some tests, by their indexes in a comparison, and the z of each."""

    row: Ints
    span: Ints
    group: Ints
    reference: Ints
    side: Ints
    z: Floats


def weigh_long_spans(comparison: Comparison, critical: float, asked: Bools) -> Tests:
    """The significant tests of some groups in a table of long spans. `asked` is by row and column.

    A pair must be past the same side in every shorter span too. Otherwise old harm would count
    against a group that has since been put right. The shortest span comes first, and then the
    rule's own reference.
    """
    table, by_side = comparison.table, []
    is_longer = np.diff(table.periods.starts, prepend=table.periods.ends[:, :1]) < 0
    wanted = asked[:, None] & is_longer.repeat(len(table.segments), axis=0)[:, :, None]
    for index, side in enumerate(comparison.sides):
        row, span, group, other = _suspects(comparison, side, critical, wanted)
        z = _z(comparison, side, row, span, group, other)
        kept = z > critical
        for shorter in range(len(table.periods.spans) - 1):
            left = np.flatnonzero(kept & (span > shorter))
            kept[left] = is_past(comparison, side, row[left], shorter, group[left], other[left])
        by_side.append(
            [each[kept] for each in (row, span, group, other, np.full_like(row, index), z)]
        )
    tests = Tests._make(map(np.concatenate, zip(*by_side, strict=True)))
    stand_in = tests.reference != comparison.reference[tests.row]
    ranked = np.lexsort((-tests.z, stand_in, tests.span))
    return Tests._make(column[ranked] for column in tests)


def is_past(
    comparison: Comparison, side: Side, row: Ints, span: int, group: Ints, other: Ints
) -> Bools:
    """Whether some pairs can be judged in one span, and their estimate there is past a side."""
    spans = np.full_like(row, span)
    past: Bools = comparison.usable[row, spans, group]
    if side.on_reference:
        past &= comparison.usable[row, spans, other]
        past &= comparison.pairing.share_enough(row, spans, group, other)
    if past.any():
        terms = side.terms(*comparison.pairs(row[past], spans[past], group[past], other[past]))
        past[np.flatnonzero(past)] = terms[0][1].exceeds(terms, side.bound)
    return past


def clearly_inside(comparison: Comparison, asked: Bools) -> Bools:
    """Whether the whole window is a standard error inside every limit, for the groups asked."""
    inside = asked.copy()
    # In an adjusted comparison, the surest group need have nothing in common with the others.
    reference = comparison.reference
    if not comparison.pairing.is_adjusted:
        reference = comparison.pick_reference(surest=True)
    for side in comparison.sides:
        row, group = np.nonzero(inside)
        if side.on_reference:
            if _searches_pairs(comparison) and not _faces_reference(comparison, side):
                continue
            row, group = row[group != reference[row]], group[group != reference[row]]
        z = _z(comparison, side, row, np.zeros_like(row), group, reference[row])
        inside[row, group] = z <= _RECOVERED_Z
    return inside


def _z(
    comparison: Comparison, side: Side, row: Ints, span: Ints, group: Ints, other: Ints
) -> Floats:
    """The z of some tests of one side. They are made in batches, to bound the memory."""
    z, at_once = np.zeros(len(row)), 1 + _TESTS_AT_ONCE // comparison.pairing.work_per_pair
    for first in range(0, len(row), at_once):
        batch = slice(first, first + at_once)
        now, before = comparison.pairs(row[batch], span[batch], group[batch], other[batch])
        # What takes several conditions is as sure as the least sure of them, at the same level.
        sums = (
            side.independent_terms(now, baseline, comparison.contains_group)
            for baseline in side.baselines(before)
        )
        z[batch] = np.min([now.group.z_score(terms, float(side.bound)) for terms in sums], axis=0)
    return np.asarray(z / np.sqrt(comparison.dependence(row, span)))


def _searches_pairs(comparison: Comparison) -> bool:
    """Whether every pair is tried. Adjusted pairs are not, since none can be ruled out cheaply."""
    return comparison.chance_picks_reference and not comparison.pairing.is_adjusted


def _faces_reference(comparison: Comparison, side: Side) -> bool:
    """Whether a side can be broken: nobody is above the highest group, or below the lowest."""
    return (side.on_group > 0) == comparison.picks_lowest


def _suspects(
    comparison: Comparison, side: Side, floor: float, wanted: Bools | bool = True
) -> tuple[Ints, Ints, Ints, Ints]:
    """The (row, span, group, reference) tests whose z may be above the floor.

    `wanted` says which groups to test, by row, span and column.
    """
    subjects = comparison.usable & comparison.table.known
    if side.on_reference:
        subjects &= comparison.comparable[:, None, None]
    if side.on_reference and _searches_pairs(comparison):
        if not _faces_reference(comparison, side):
            return (np.zeros(0, np.int64),) * 4
        return _suspect_pairs(comparison, side, subjects, floor, wanted)
    row, span, group = np.nonzero(subjects & wanted)
    other = comparison.reference[row]
    if comparison.pairing.is_adjusted and comparison.chance_picks_reference:
        surest = comparison.pick_reference(surest=True)[row]
        also = (surest != other) & comparison.pairing.share_enough(row, span, group, surest)
        row, span, group = (np.append(index, index[also]) for index in (row, span, group))
        other = np.append(other, surest[also])
    now, before = comparison.pairs(row, span, group, other)
    kept = Estimate.exceeds(side.terms(now, before), side.bound)
    if side.on_reference:
        kept &= comparison.usable[row, span, other] & (other != group)
        if comparison.contains_group:
            kept &= now.reference.size > now.group.size
    return row[kept], span[kept], group[kept], other[kept]


def _suspect_pairs(
    comparison: Comparison, side: Side, subjects: Bools, floor: float, wanted: Bools | bool
) -> tuple[Ints, Ints, Ints, Ints]:
    """The same tests where any group may be the true reference, so that every pair is one.

    Most can be ruled out cheaply: if two intervals at half the floor reach the limit between them,
    the pair's z is not above the floor. For rates this holds because a deviance is at most twice
    Pearson's statistic.
    """
    z = 0 if comparison.now.is_correlated else floor / 2  # Errors that go together can cancel.
    of_group = _least(comparison, side, side.on_group, subjects & wanted, z)
    of_reference = _least(comparison, side, side.on_reference, subjects, z)
    bound, candidates = float(side.bound), _candidates(comparison, side, subjects)
    of_reference = np.take_along_axis(of_reference, candidates, axis=2)
    row, span, group = np.nonzero(of_group + of_reference.max(axis=2, keepdims=True) > bound)
    index, pick = np.nonzero(of_group[row, span, group][:, None] + of_reference[row, span] > bound)
    row, span = row[index], span[index]
    return row, span, group[index], candidates[row, span, pick]


def _least(
    comparison: Comparison, side: Side, weight: Fraction, subjects: Bools, z: float
) -> Floats:
    """Each weighted estimate at the lower end of its interval."""
    low, high = side.scaled(comparison.now).bounds(z)
    return np.where(subjects, float(weight) * (low if weight > 0 else high), -np.inf)


def _candidates(comparison: Comparison, side: Side, subjects: Bools) -> Ints:
    """The columns to try as the reference, by row and span.

    Pairs grow with the square of the groups. Among many, only the rule's own reference and the
    surest few are tried, since the strongest test is all but always against one of them.
    """
    columns = subjects.shape[2]
    if columns <= _EVERY_PAIR_UP_TO + 1:
        return np.broadcast_to(np.arange(columns), subjects.shape)
    merit = _least(comparison, side, side.on_reference, subjects, SUREST_Z)
    merit[np.arange(len(merit)), :, comparison.reference] = np.inf
    return np.argpartition(-merit, _REFERENCES_TRIED, axis=2)[..., :_REFERENCES_TRIED]
