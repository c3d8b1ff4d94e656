"""The guards of a regression: on its rows, its overlap, its terms and its form."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.protocol import Z_95
from fairgauge.policy.evaluate import regression_words as words
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.guards.complete import too_many
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection
from fairgauge.policy.evaluate.judgement import BREACH, OK, Judgement
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.measurement.regressed import RegressedPairs

_MOST_FORETOLD = 0.5


def regressed_rows(inspection: Inspection) -> Iterator[GroupTrip]:
    for metric, judgement in enumerate(inspection.judgements):
        if pairing := judgement.comparison.regressed:
            yield _lacking_terms(judgement, pairing)._replace(metric=metric)
            for guard in (_partial_overlap, _foretold, _own_people_differ, _splines_disagree):
                yield guard(judgement, pairing)._replace(reaches_compared=False, metric=metric)


def _compared(judgement: Judgement, status: int) -> Bools:
    """The groups with a status, other than the reference."""
    columns = np.arange(judgement.status.shape[1])
    is_reference = columns == judgement.comparison.reference[:, None]
    return np.asarray((judgement.status == status) & ~is_reference)


def _lacking_terms(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """Blanks are seldom at random: a refused application is often one that was never scored."""
    comparison, rule = judgement.comparison, judgement.comparison.rule
    of_all, of_rarer = np.zeros((2, *judgement.status.shape), bool)
    for row, segment in enumerate(pairing.segments):
        of_all[row] = too_many(rule, *segment.lacking)
        of_rarer[row] = too_many(rule, *segment.lacking_rarer)

    def reason(row: int, column: int) -> str:
        return words.lacking_terms(comparison, row, column, of_rarer=not of_all[row, column])

    return GroupTrip(comparison.judgeable & (of_all | of_rarer), reason)


def _partial_overlap(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """An `ok` must not rest on a line that is drawn on past the reference's people."""
    comparison, is_short = judgement.comparison, _compared(judgement, OK)
    for row, column in np.argwhere(is_short).tolist():
        share = pairing.fits[row].overlap(column, comparison.reference.item(row))
        is_short[row, column] = share < LEAST_COMPARED
    return GroupTrip(is_short, lambda row, column: words.partial_overlap(comparison, row, column))


def _foretold(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """A term that is made from the outcome, such as a reason for refusal, explains any gap."""
    shares = [segment.fit.foretold.share if segment.fit else 0 for segment in pairing.fits]
    where = _compared(judgement, OK) & (np.array(shares)[:, None] > _MOST_FORETOLD)
    return GroupTrip(where, lambda row, _: words.foretold(judgement.comparison, row))


def _own_people_differ(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """Where most others are far from the margin, an average over everyone thins a gap out."""
    comparison, is_past = judgement.comparison, _compared(judgement, OK)
    row, column = np.nonzero(is_past)
    pair = pairing.among_group(row, column, comparison.reference[row])
    is_past[row, column] = _is_past_limit(comparison, pair)
    return GroupTrip(is_past, lambda row, column: words.own_people(comparison, row, column))


def _splines_disagree(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """Where a term's effect is curved, a straight line can hide a gap, or make one up."""
    comparison, status = judgement.comparison, judgement.status
    other: Ints = np.broadcast_to(comparison.reference[:, None], status.shape)
    if evidence := judgement.evidence:
        other = np.where(evidence.carried, evidence.reference, other)
    row, column = np.nonzero(_compared(judgement, OK) | (status == BREACH))
    disagree, is_across = np.zeros((2, *status.shape), bool)
    if comparison.sides:
        straight = pairing.pair(row, np.zeros_like(row), column, other[row, column])
        curved = pairing.with_splines(row, column, other[row, column])
        is_inside = ~_is_past_limit(comparison, curved) & np.isfinite(curved.group.value)
        is_breach, z = status[row, column] == BREACH, _z_past_limit(comparison, curved)
        is_across[row, column] = is_inside == is_breach
        # If the first fit is off by more than its error, its range says nothing.
        disagree[row, column] = _are_apart(straight, curved) & (np.abs(z) < Z_95)
        if judgement.critical is not None:
            # Even a slight curve would carry too many groups on the limit past the first test.
            disagree[row, column] |= is_breach & (z <= judgement.critical[row])

    def reason(row: int, column: int) -> str:
        place, is_breach = (row, column), status.item(row, column) == BREACH
        return words.splines_disagree(
            comparison, *place, other.item(place), is_breach, is_across.item(place)
        )

    return GroupTrip(disagree | is_across, reason, voids_breach=True)


def _is_past_limit(comparison: Comparison, pair: Pair) -> Bools:
    return np.asarray(np.any([side.is_passed(pair, None) for side in comparison.sides], axis=0))


def _z_past_limit(comparison: Comparison, pair: Pair) -> Floats:
    """The greatest z by which a pair is past a limit. It is negative within all of them."""
    z_scores = [
        pair.group.z_score(side.independent_terms(pair, None, False), float(side.bound))
        for side in comparison.sides
    ]
    return np.asarray(np.max(z_scores, axis=0))


def _are_apart(first: Pair, second: Pair) -> Bools:
    """Whether two fits' gaps differ by more than a standard error."""
    shift = first.group.value - first.reference.value - second.group.value + second.reference.value
    variance = Correlated.variance_of_sum([(1, first.group), (-1, first.reference)])
    return np.asarray(shift**2 > variance)
