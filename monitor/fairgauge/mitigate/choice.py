"""Chooses among trials. Nothing here that chooses may read a test figure."""

import math
from collections.abc import Iterable, Sequence

from fairgauge.base.arrays import Bools
from fairgauge.measure.intervals import paired_interval
from fairgauge.mitigate.experiment_records import (
    Cost,
    FinishedTrial,
    GapChange,
    TrialFigures,
    WidestGap,
    gap_in,
)

NOTICEABLE = 0.01
"""A gap that grows by less is not called wider."""


def _accuracy(trial: FinishedTrial) -> float:
    return trial["validation"]["accuracy"]


def most_accurate(trials: Iterable[FinishedTrial]) -> FinishedTrial | None:
    """The most accurate trial. Of equals, one that needs no attribute, and then the first."""
    return max(trials, key=lambda t: (_accuracy(t), not t["needs_attribute"]), default=None)


def passing(trials: Iterable[FinishedTrial]) -> list[FinishedTrial]:
    """The trials that are `ok`: `watch` is past a limit, and `unknown` may be."""
    return [trial for trial in trials if trial["validation"]["status"] == "ok"]


def nearest(trials: Iterable[FinishedTrial]) -> FinishedTrial:
    """The trial that is least far past the policy's limits. Of equals, the most accurate."""
    return min(trials, key=lambda trial: (trial["validation"]["excess"], -_accuracy(trial)))


def frontier(trials: Iterable[FinishedTrial], goal: str) -> list[FinishedTrial]:
    """The trials that no other beats on both accuracy and the gap, the most accurate first."""
    measured = [(t, gap) for t in trials if (gap := gap_in(t["validation"], goal)) is not None]
    measured.sort(key=lambda pair: (-_accuracy(pair[0]), pair[1]))
    best, smallest_gap = [], math.inf
    for trial, gap in measured:
        if gap < smallest_gap:
            best.append(trial)
            smallest_gap = gap
    return best


def narrower_at_like_accuracy(
    trials: Iterable[FinishedTrial], than: TrialFigures, goal: str, tolerance: float = NOTICEABLE
) -> FinishedTrial | None:
    """The trial with the smallest gap, of those near the accuracy of some validation figures.

    Its gap must be smaller by a point or more. One that needs no attribute goes first.
    """
    if (gap := gap_in(than, goal)) is None:
        return None
    narrower = [
        (trial["needs_attribute"], own_gap, trial)
        for trial in trials
        if (own_gap := gap_in(trial["validation"], goal)) is not None
        and own_gap <= gap - NOTICEABLE
        and _accuracy(trial) >= than["accuracy"] - tolerance
    ]
    return min(narrower, key=lambda entry: entry[:2])[2] if narrower else None


def best_of_each_method(trials: Sequence[FinishedTrial], goal: str) -> list[FinishedTrial]:
    """Each method's best trial: by the policy, or without one by the smallest gap.

    Under a policy it is the most accurate that passes, or else the nearest.
    """
    best = []
    for method in dict.fromkeys(trial["method"] for trial in trials):
        of_method = [trial for trial in trials if trial["method"] == method]
        accurate = most_accurate(passing(of_method) or of_method)
        assert accurate is not None
        if passing(of_method) or accurate["stage"] == "baseline":
            best.append(accurate)
        elif accurate["validation"]["status"]:
            best.append(nearest(of_method))
        else:
            best.append((frontier(of_method, goal) or [accurate])[-1])
    return best


def cost(
    chosen: FinishedTrial, baseline: FinishedTrial, right: Bools, baseline_right: Bools
) -> Cost:
    """What the choice gives up on the test rows, given which of them each model gets right."""
    lost, won = int((baseline_right & ~right).sum()), int((right & ~baseline_right).sum())
    return Cost(
        accuracy=(lost - won) / len(right),
        interval=list(paired_interval(lost, won, len(right))),
        gaps=gap_changes(baseline["test"], chosen["test"]),
    )


def gap_changes(before: TrialFigures, after: TrialFigures) -> list[GapChange]:
    """Each gap under one model and under another."""
    return [_change(*gaps) for gaps in zip(before["gaps"], after["gaps"], strict=True)]


def _change(before: WidestGap, after: WidestGap) -> GapChange:
    wider = ranges_overlap = False
    if before["difference"] is not None and after["difference"] is not None:
        wider = after["difference"] - before["difference"] >= NOTICEABLE
    if (one := before["interval"]) and (other := after["interval"]):
        ranges_overlap = one[0] <= other[1] and other[0] <= one[1]
    return GapChange(
        by=after["by"],
        metric=after["metric"],
        before=before["difference"],
        before_interval=before["interval"],
        after=after["difference"],
        after_interval=after["interval"],
        wider=wider,
        ranges_overlap=ranges_overlap,
    )
