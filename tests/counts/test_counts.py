"""Counts from columns, and their sums."""

from collections import Counter

import numpy as np
import pytest

from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.families import ALL_OUTCOMES, Source
from fairgauge.counts.score_bins import NO_SCORE, bin_edges, coarse_bin, score_bin, score_bins

CELLS = [(("sex", "F"),), (("sex", "M"),), ()]
NAMES = {
    (0, 0): "tn", (0, 1): "fn", (0, MISSING): "unlabelled_negative",
    (1, 0): "fp", (1, 1): "tp", (1, MISSING): "unlabelled_positive",
}  # fmt: skip


def batch(seed, size=300):
    random = np.random.default_rng(seed)
    return {
        "bucket": random.choice([0, 3600, 7200], size),
        "cell": random.integers(len(CELLS), size=size),
        "decision": random.choice([0, 1, MISSING], size),
        "label": random.choice([0, 1, MISSING], size),
        "score_bin": random.choice([-3, 1000, 1150, NO_SCORE], size),
    }


def by_name(counts):
    """Every statistic that is not 0, by bucket, group and name."""
    starts = np.array([0, 3600, 7200])
    groups, slots = counts.groups(["sex"])
    return {
        (start, group, name): n
        for source in (ALL_OUTCOMES, Source("scores", ("n",)))
        for sums in [counts.by_slot(source, slots, len(groups), starts, starts + 3600)]
        for period, start in enumerate(starts.tolist())
        for index, (group,) in enumerate(groups)
        for name, n in sums[period, index].as_dict().items()
        if n
    }


@pytest.mark.parametrize("size", [0, 1, 300])
def test_a_batch_is_counted_as_one_would_by_hand(size):
    columns, expected = batch(0, size), Counter()
    for bucket, cell, decision, label, bin_ in zip(*columns.values(), strict=True):
        for name in {NAMES.get((decision, label)), (bin_, "n")} - {None, (NO_SCORE, "n")}:
            expected[bucket, ("F", "M", "(unknown)")[cell], name] += 1
    assert by_name(Counts.from_columns(CELLS, **columns)) == expected


def test_counts_add_and_subtract_however_their_cells_are_numbered():
    first = Counts.from_columns(CELLS, **batch(1))
    second = Counts.from_columns(CELLS[::-1], **batch(2))
    assert by_name(first + second) == Counter(by_name(first)) + Counter(by_name(second))
    assert by_name(first + second - first) == by_name(second)
    assert by_name(Counts() + first) == by_name(first)
    assert not len((first - first).buckets)


def test_a_column_of_scores_gets_the_bins_that_each_would_get_alone():
    random = np.random.default_rng(0)
    edges = np.arange(-200, 201) / 100
    scores = np.concatenate([edges, edges - 1e-11, random.random(500), random.normal(0, 500, 200)])
    assert score_bins(scores).tolist() == [*map(score_bin, scores.tolist())]
    assert score_bins(np.array([np.nan, np.inf, -np.inf])).tolist() == [NO_SCORE] * 3


def test_the_fine_bins_follow_one_another_and_each_lies_in_one_coarse_bin():
    bins = range(score_bin(0), score_bin(1 - 1e-8) + 1)
    edges = [*map(bin_edges, bins)]
    assert (edges[0][0], edges[-1][1]) == (0, 1)
    for bin_, (low, high) in zip(bins, edges, strict=True):
        outer = bin_edges(coarse_bin(bin_))
        assert outer[0] <= low < high <= outer[1]
        assert score_bin(low) == score_bin((low + high) / 2) == bin_
