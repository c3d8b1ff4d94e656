"""Tells, in a bucket of finished counts that is sent again, what is news and what is rewritten.

Labels and actuals that arrive for decisions already counted are news, as they are for events. So
are further decisions in a bucket that is still filling. Every other change rewrites history.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING, split_pair
from fairgauge.counts.families import COLUMNS, KEYS, Family
from fairgauge.counts.probabilities import Term, split_terms
from fairgauge.counts.statistics import LABELLED, OUTCOMES, SIDES
from fairgauge.counts.sums import merge_rows
from fairgauge.counts.value_sums import is_error_series

_CELL, _KEY, _N = 1, 2, 3
"""Places in a row of sums. The outcomes have only the first."""
_UNLABELLED = {outcome: side[-1] for side in SIDES.values() for outcome in side}
_UNLABELLED_PLACES = np.array([OUTCOMES.index(_UNLABELLED.get(name, name)) for name in OUTCOMES])
_SCORE_LABELS = ("label_0", "label_1", "positive_0", "positive_1")


class Rewrite(NamedTuple):
    """The part of a change to a bucket that rewrites history."""

    decisions: int
    """How many changed, as far as sums show it. Where only values did, all of their cell."""
    change: Counts


def _places(family: Family, names: Collection[str]) -> list[int]:
    return [COLUMNS[family].index(name) for name in names]


def _labels_of(pairs: Ints) -> Ints:
    """What the label adds to each key of `classes`, which is 0 if there is none."""
    labels = np.array([split_pair(pair)[1] for pair in pairs.tolist()], np.int64)
    return np.where(labels == MISSING, 0, labels)


def _unlabelled_terms(rows: Ints) -> Ints:
    kinds, keys, places = split_terms(rows[:, _KEY])
    by_outcome, by_class = np.isin(kinds, [Term.OUTCOME, Term.SCORE]), kinds == Term.CLASS
    places[by_outcome] = _UNLABELLED_PLACES[places[by_outcome]]
    keys[by_class] -= _labels_of(keys[by_class])
    rows[:, _KEY] = Term.OUTCOME.code(keys, places) + kinds
    return rows.compress(~(np.isin(kinds, [Term.COUNT, Term.PIECE]) & is_error_series(keys)), 0)


def without_labels(counts: Counts) -> Counts:
    """The sums that the same decisions would have with no label and no actual."""
    rows = {family: counts.rows(family).copy() for family in KEYS}
    for name in LABELLED:
        labelled, unlabelled = _places("outcomes", [name, _UNLABELLED[name]])
        rows["outcomes"][:, unlabelled] += rows["outcomes"][:, labelled]
        rows["outcomes"][:, labelled] = 0
    rows["scores"][:, _places("scores", _SCORE_LABELS)] = 0
    rows["classes"][:, _KEY] -= _labels_of(rows["classes"][:, _KEY])
    rows["values"] = rows["values"][~is_error_series(rows["values"][:, _KEY])]
    rows["probabilities"] = _unlabelled_terms(rows["probabilities"])
    return counts.with_rows({f: merge_rows(rows[f], len(KEYS[f])) for f in KEYS})


def _by_cell(rows: Ints, numbers: Ints) -> Counter[int]:
    """The positive sums of some numbers, by their rows' cell."""
    totals = Counter[int]()
    for cell, number in zip(rows[:, _CELL].tolist(), numbers.tolist(), strict=True):
        totals[cell] += number
    return +totals


def _fall(rows: Ints, places: list[int]) -> Counter[int]:
    """The sum of what these columns have lost, by cell."""
    return _by_cell(rows, np.maximum(-rows[:, places], 0).sum(axis=1))


def _labelled_classes(counts: Counts) -> Ints:
    return counts.classes.compress(_labels_of(counts.classes[:, _KEY]) > 0, axis=0)


def _errors(counts: Counts) -> Ints:
    return counts.values.compress(is_error_series(counts.values[:, _KEY]), axis=0)


def labels_by_cell(counts: Counts) -> Counter[int]:
    """How many decisions have a label or an actual. In a change, how many have gained one."""
    classes, errors = _labelled_classes(counts), _errors(counts)
    labelled = _by_cell(counts.outcomes, counts.statistics.total(LABELLED))
    labelled |= _by_cell(classes, classes[:, _N])
    for series in np.unique(errors[:, _KEY]):
        rows = errors[errors[:, _KEY] == series]
        labelled |= _by_cell(rows, rows[:, _N])
    return labelled


def _labels_taken_back(change: Counts) -> Counter[int]:
    taken = _fall(change.outcomes, _places("outcomes", LABELLED))
    taken |= _fall(change.scores, _places("scores", _SCORE_LABELS[:2]))
    return taken | _fall(_labelled_classes(change), [_N])


def _cells_in(counts: Counts) -> set[int]:
    return {cell for family in KEYS for cell in counts.rows(family)[:, _CELL].tolist()}


def _in_cells(rows: Ints, cells: Collection[int]) -> Bools:
    return np.isin(rows[:, _CELL], [*cells])


def rewrite_in(change: Counts, before: Counts, was_complete: bool) -> Rewrite | None:
    """The part of a change to one bucket that rewrites it, if any.

    The cells of both counts must be given as stored ids.
    """
    decided, labels_gained = without_labels(change), labels_by_cell(change)
    added = _by_cell(decided.outcomes, decided.statistics.total())
    relabelled = _labels_taken_back(change)
    moved = _fall(decided.outcomes, _places("outcomes", OUTCOMES))
    moved |= _fall(decided.scores, [_N]) | _fall(decided.classes, [_N])
    if was_complete:
        moved += added
    # Other values, probabilities or actuals for the same decisions leave every count as it was.
    errors = _errors(change)
    restated = _cells_in(decided) | set(errors[errors[:, _N] <= 0, _CELL].tolist())
    restated |= _cells_in(change) - labels_gained.keys()
    restated -= {*added, *moved, *relabelled}
    sizes = _by_cell(before.outcomes, before.statistics.total())
    rewritten = moved | relabelled
    rewritten.update({cell: sizes[cell] for cell in restated if sizes[cell]})
    if not rewritten:
        return None
    # Labels that came along with a few late decisions must not pass for part of the repair.
    mostly_news = {cell for cell, n in moved.items() if labels_gained[cell] > 2 * n}
    mostly_news -= relabelled.keys()
    rows = {}
    for family in KEYS:
        whole, unlabelled = change.rows(family), decided.rows(family)
        parts = whole[_in_cells(whole, rewritten.keys() - mostly_news)]
        rows[family] = np.concatenate([parts, unlabelled[_in_cells(unlabelled, mostly_news)]])
    # A decision that changes groups leaves one cell and enters another, and is one decision.
    left = _by_cell(decided.outcomes, -decided.statistics.total()).total()
    counted_twice = min(left, added.total()) if was_complete else 0
    return Rewrite(rewritten.total() - counted_twice, change.with_rows(rows))
