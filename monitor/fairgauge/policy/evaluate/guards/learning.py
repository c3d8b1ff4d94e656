"""Is it current? The guard on `estimate_labels` that learnt from another version of the model."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, over
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, UNKNOWN
from fairgauge.counts.cells import LEFT_OUT
from fairgauge.counts.families import ALL_OUTCOMES
from fairgauge.counts.statistics import LABELLED, Statistics
from fairgauge.policy.evaluate.guards.trips import GroupTrip, Inspection
from fairgauge.policy.measurement.totals import cell_slots

MOST_UNLEARNT_SHARE = 0.05
"""So small a share of a group cannot move its estimate by much, whatever the scores mean."""
LEAST_UNLEARNT = 10
"""Fewer decisions than this in a whole segment are strays, however little traffic there is."""
MOST_GROWTH = 4
"""A version was learnt from if its share of the decisions is at most this many times its share
of the labels. What was learnt from a small canary is mostly what the other versions' scores meant.
"""


def unlearnt_version(inspection: Inspection) -> Iterator[GroupTrip]:
    """Trip on decisions of a model version that `estimate_labels` did not learn from.

    Its scores may mean anything, so not even a breach can be believed.
    """
    if inspection.table.learning is None:
        return
    yield from _trip(inspection, 0)
    if inspection.rule.is_drift:
        yield from _trip(inspection, -1)


def _trip(inspection: Inspection, period: int) -> Iterator[GroupTrip]:
    """The trip of one period: the window or the baseline."""
    table, counts, rule = inspection.table, inspection.counts, inspection.rule
    assert table.learning is not None
    version_keys, version_of_cell = counts.groups([MODEL_VERSION], rule.where)
    versions = [version for (version,) in version_keys]
    segment_of_cell = counts.groups(rule.each, rule.where)[1]
    slots = segment_of_cell * len(versions) + version_of_cell
    slots[version_of_cell == LEFT_OUT] = LEFT_OUT
    judged = table.periods.starts[:, period], table.periods.ends[:, period]
    # The period to learn from comes right after those that the rule judges.
    learning, index = table.learning.periods, table.periods.starts.shape[1]
    learnt = learning.starts[:, index], learning.ends[:, index]
    decisions = _sums(inspection, slots, len(versions), judged).total()
    labels = _sums(inspection, slots, len(versions), learnt).total(LABELLED)

    is_unlearnt = _shares(decisions) > MOST_GROWTH * _shares(labels)
    is_unlearnt |= np.array([version == OVERFLOW for version in versions], bool)
    is_unlearnt &= labels.any(axis=1, keepdims=True)  # With no labels, the estimate says so itself.
    is_unlearnt &= (decisions * is_unlearnt).sum(axis=1, keepdims=True) >= LEAST_UNLEARNT
    if not is_unlearnt.any():
        return
    unlearnt_by_version, people = decisions * is_unlearnt, table.people[:, period]
    unlearnt = np.broadcast_to(unlearnt_by_version.sum(axis=1, keepdims=True), people.shape)
    if table.has_estimated_groups:
        people = np.broadcast_to(people[:, -1:], people.shape)
    else:
        by_group = _by_group(inspection, version_of_cell, is_unlearnt, judged)
        unlearnt = np.column_stack([by_group[:, :-1], unlearnt[:, -1]])

    def reason(row: int, column: int) -> str:
        commonest = versions[unlearnt_by_version[row].argmax()]
        version = "no model_version" if commonest == UNKNOWN else f"model_version {commonest}"
        if np.count_nonzero(unlearnt_by_version[row]) > 1:
            version += " or another"
        return (
            f"{unlearnt[row, column]:,} of {people[row, column]:,} decisions"
            f"{' in the baseline' if period else ''} have {version}, which `estimate_labels` did "
            "not learn from; learn from a period in which it made most of the decisions"
        )

    yield GroupTrip(unlearnt > MOST_UNLEARNT_SHARE * people, reason, voids_breach=True)


def _sums(inspection: Inspection, slots: Ints, width: int, edges: tuple[Ints, Ints]) -> Statistics:
    """The outcomes by the table's row and by slot, of which each segment has `width`."""
    segments = len(inspection.table.segments)
    sums = inspection.counts.by_slot(ALL_OUTCOMES, slots, segments * width, *edges)
    shape = len(inspection.times) * segments, width, len(sums.names)
    return Statistics(sums.names, sums.values.reshape(shape))


def _shares(by_version: Ints) -> Floats:
    return over(by_version, by_version.sum(axis=1, keepdims=True))


def _by_group(
    inspection: Inspection, version_of_cell: Ints, is_unlearnt: Bools, edges: tuple[Ints, Ints]
) -> Ints:
    """The decisions of versions that were not learnt from, by row and column."""
    slots, width = (
        cell_slots(inspection.counts, inspection.rule, inspection.table.by),
        len(inspection.table.groups) + 1,
    )
    unlearnt = np.zeros((len(is_unlearnt), width), np.int64)
    for version in np.flatnonzero(is_unlearnt.any(axis=0)):
        version_slots = np.where(version_of_cell == version, slots, LEFT_OUT)
        unlearnt += (
            _sums(inspection, version_slots, width, edges).total() * is_unlearnt[:, [version]]
        )
    return unlearnt
