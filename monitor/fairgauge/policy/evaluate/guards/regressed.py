"""The guards of a regression: on its overlap, on terms that give the outcome away, on its form."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.policy.evaluate import regression_words as words
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection
from fairgauge.policy.evaluate.judgement import BREACH, OK, Judgement
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.measurement.regressed import RegressedPairs

_MOST_FORETOLD = 0.5


def regressed_rows(inspection: Inspection) -> Iterator[GroupTrip]:
    for metric, judgement in enumerate(inspection.judgements):
        if pairing := judgement.comparison.regressed:
            for guard in (_partial_overlap, _foretold, _splines_disagree):
                yield guard(judgement, pairing)._replace(reaches_compared=False, metric=metric)


def _compared(judgement: Judgement, status: int) -> Bools:
    """The groups with a status, other than the reference."""
    columns = np.arange(judgement.status.shape[1])
    is_reference = columns == judgement.comparison.reference[:, None]
    return np.asarray((judgement.status == status) & ~is_reference)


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


def _splines_disagree(judgement: Judgement, pairing: RegressedPairs) -> GroupTrip:
    """Where a term's effect is curved, a straight line can hide a gap, or make one up."""
    comparison, status = judgement.comparison, judgement.status
    other: Ints = np.broadcast_to(comparison.reference[:, None], status.shape)
    if evidence := judgement.evidence:
        other = np.where(evidence.carried, evidence.reference, other)
    row, column = np.nonzero(_compared(judgement, OK) | (status == BREACH))
    pair = pairing.with_splines(row, column, other[row, column])
    is_past = np.any([side.is_passed(pair, None) for side in comparison.sides], axis=0)
    is_inside = ~is_past & np.isfinite(pair.group.value)
    disagree = np.zeros(status.shape, bool)
    if comparison.sides:
        disagree[row, column] = is_inside == (status[row, column] == BREACH)

    def reason(row: int, column: int) -> str:
        is_breach = status.item(row, column) == BREACH
        return words.splines_disagree(comparison, row, column, other.item(row, column), is_breach)

    return GroupTrip(disagree, reason, voids_breach=True)
