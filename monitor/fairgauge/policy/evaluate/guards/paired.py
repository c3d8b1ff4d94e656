"""The guards of a paired audit: on incomplete sets, and on a difference that the mean hides."""

from collections.abc import Iterator

import numpy as np

from fairgauge.measure.tails import z_of_signs
from fairgauge.policy.evaluate.guards.complete import too_many
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection
from fairgauge.policy.evaluate.judgement import OK, Judgement
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.policy.measurement.matched_pairs import MatchedPairs, allows_no_difference

_ONE_WAY_Z = 3.3
"""Pairs that go each way equally often pass this one time in a thousand."""


def paired_rows(inspection: Inspection) -> Iterator[GroupTrip]:
    for metric, judgement in enumerate(inspection.judgements):
        if pairing := judgement.comparison.matched:
            yield _incomplete_sets(judgement, pairing, metric)
            if allows_no_difference(inspection.rule.limits):
                yield _hidden_by_the_mean(judgement, pairing, metric)


def _incomplete_sets(judgement: Judgement, pairing: MatchedPairs, metric: int) -> GroupTrip:
    """A grader that gives no answer under one name must not pass on the answers that it gave."""
    comparison, lacking = judgement.comparison, pairing.matching.lacking
    rule, expected = comparison.rule, lacking + pairing.matching.blocks

    def reason(row: int, column: int) -> str:
        return (
            f"{lacking[row, column]:,} of {expected[row, column]:,} pairs are incomplete, with "
            f"nothing to compare for {name_group(comparison.table.group(column))} "
            f"(max_rejected_share is {float(rule.max_rejected_share):g})"
        )

    return GroupTrip(comparison.judgeable & too_many(rule, lacking, expected), reason, True, metric)


def _hidden_by_the_mean(judgement: Judgement, pairing: MatchedPairs, metric: int) -> GroupTrip:
    """Many small differences one way can be offset by a few large ones the other way.

    That is no breach, since skewed noise does the same where one name has more runs.
    """
    references, is_one_way = judgement.comparison.reference, np.zeros_like(judgement.judged)
    for row, column in np.argwhere(judgement.status == OK).tolist():
        tally = pairing.tally(row, column, references.item(row))
        is_one_way[row, column] = abs(z_of_signs(tally.higher, tally.lower)) > _ONE_WAY_Z

    def reason(row: int, column: int) -> str:
        tally = pairing.tally(row, column, references.item(row))
        return (
            f"the mean shows no difference, but it is lower than the reference in {tally.lower:,} "
            f"pairs and higher in {tally.higher:,}, which chance does not explain; see the worst "
            "pairs, or give a limit on the mean"
        )

    return GroupTrip(is_one_way, reason, False, metric)
