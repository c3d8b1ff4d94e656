"""Is it complete, by weight? A few rows that are missing may stand for much of a group."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, cast

import numpy as np

from fairgauge.base.arrays import Floats, over
from fairgauge.counts.weights import WeightedCounts
from fairgauge.policy.evaluate.guards.complete import parts_read
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection, Trip
from fairgauge.policy.evaluate.lost_table import LostTable
from fairgauge.policy.evaluate.wording import name_group
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.measurement.table import CountTable

_ROUNDING = 1e-9


def lost_weight(inspection: Inspection) -> Iterator[Trip | GroupTrip]:
    """Trip where the rows that lost a part have more than `max_rejected_share` of the weight."""
    counts, table, rule = inspection.counts, inspection.table, inspection.rule
    if not isinstance(counts, WeightedCounts) or table.weights is None:
        return
    counted = table.weights.total()[:, 0] / counts.lost_unit
    limit = "max_rejected_share", rule.max_rejected_share
    for part in sorted(counts.lost_in_all.keys() & parts_read(inspection)):
        lost = np.zeros(counted.shape)
        if part in counts.lost_by_cell.by_cell:
            by_group = LostTable(counts.lost_by_cell, rule, inspection.model, table)
            lost += by_group.by_column(by_group.by_subject(part, 0))
        # Nobody knows whose the losses without a cell were, so they count for every segment.
        with_cell = counts.lost_by_cell.by_cell.get(part, np.zeros((0, 3)))[:, 2].sum()
        lost[:, -1] += counts.lost_in_all[part] - with_cell
        sent = counted + lost if part == "decision" else counted
        what = "were lost" if part == "decision" else f"lost their {part.rpartition('.')[2]}"
        yield from _past(table, over(lost, sent), what, *limit)


def blank_weight(inspection: Inspection) -> Iterator[Trip | GroupTrip]:
    """Trip where too much of the weight is in no named group, or has no label or actual."""
    table, rule = inspection.table, inspection.rule
    if table.weights is None:
        return
    weights = table.weights.total()[:, 0]
    unnamed = np.zeros(weights.shape)
    unnamed[:, -1] = 1 - over(weights @ table.known, weights[:, -1])
    unnamed *= weights > 0
    yield from _past(
        table, unnamed, "are in no named group", "max_unknown_share", rule.max_unknown_share
    )
    sums = table.sums.whole.weights
    assert sums is not None
    for index, comparison in enumerate(inspection.comparisons):
        metric = comparison.metric
        for have, among, _ in metric.label_coverage(metric.outcomes(table.weights, sums), sums):
            blank = over(among - have, among)[:, 0]
            yield _unlabelled(table, blank, rule.min_label_coverage, index)


def weight_out_of_strata(inspection: Inspection) -> Iterator[Trip | GroupTrip]:
    """Trip where too much of a group's weight has no `control_for`, or none like the reference."""
    table, rule = inspection.table, inspection.rule
    if table.weights is None or table.sums.by_stratum is None:
        return
    control = " or ".join(rule.control_for)
    for comparison in inspection.comparisons:
        whole, by_stratum = (
            cast(Any, sums).estimate(comparison.metric, rule.estimator).weight[:, 0]
            for sums in table.sums
        )
        blank = over(whole - by_stratum.sum(axis=1), whole) * comparison.judgeable
        limit = "max_rejected_share", rule.max_rejected_share
        yield from _past(table, blank, f"have no {control}", *limit)
        is_shared = by_stratum[np.arange(len(whole)), :, comparison.reference] > 0
        unshared = over((by_stratum * ~is_shared[..., None]).sum(axis=1), whole)
        unshared *= comparison.judgeable & comparison.comparable[:, None]
        limit = "the most for an `ok`", Fraction(1 - LEAST_COMPARED)
        yield from _past(table, unshared, f"have a {control} that the reference lacks", *limit)


def _past(
    table: CountTable, share: Floats, what: str, key: str, limit: Fraction
) -> Iterator[Trip | GroupTrip]:
    """The trips on the segments and the groups whose share, by row and column, is too large."""

    def reason(row: int, column: int) -> str:
        whose = f" of {name_group(group)}" if (group := table.group(column)) else ""
        rows = f"rows with {share[row, column]:.1%} of the weight{whose}"
        return f"{rows} {what} ({key} is {float(limit):g})"

    is_past = share > float(limit) + _ROUNDING
    yield Trip(
        table.by_time(is_past[:, -1]),
        lambda time, segment: reason(table.row(time, segment), len(table.groups)),
    )
    yield GroupTrip(is_past & table.known, reason)


def _unlabelled(table: CountTable, blank: Floats, least: Fraction, metric: int) -> GroupTrip:
    """As too few labels by rows do, too few by weight leave no figure to judge."""

    def reason(row: int, column: int) -> str:
        return (
            f"label coverage by weight is too low: {1 - blank[row, column]:.1%} "
            f"(min_label_coverage is {float(least):g})"
        )

    return GroupTrip(1 - blank < float(least) - _ROUNDING, reason, metric=metric, voids_breach=True)
