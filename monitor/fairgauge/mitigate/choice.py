"""Chooses among trials. Nothing here that chooses may read a test figure."""

from collections.abc import Iterable, Sequence

from fairgauge.base.arrays import Bools
from fairgauge.measure.intervals import paired_interval
from fairgauge.report.audit import Described

NOTICEABLE = 0.01
"""A gap that grows by less is not called wider."""


def most_accurate(trials: Iterable[Described]) -> Described | None:
    """Of equals, one that needs no attribute, and then the first."""
    return max(
        trials, key=lambda t: (t["validation"]["accuracy"], not t["needs_attribute"]), default=None
    )


def passing(trials: Iterable[Described]) -> list[Described]:
    """`watch` is past a limit and `unknown` may be, so only `ok` passes."""
    return [trial for trial in trials if trial["validation"]["status"] == "ok"]


def nearest(trials: Iterable[Described]) -> Described:
    return min(trials, key=lambda t: (t["validation"]["excess"], -t["validation"]["accuracy"]))


def frontier(trials: Iterable[Described], goal: str) -> list[Described]:
    """The trials that no other beats on both accuracy and the gap, the most accurate first."""
    gap = f"{goal}_difference"
    known = [trial for trial in trials if trial["validation"][gap] is not None]
    best: list[Described] = []
    for trial in sorted(known, key=lambda t: (-t["validation"]["accuracy"], t["validation"][gap])):
        if not best or trial["validation"][gap] < best[-1]["validation"][gap]:
            best.append(trial)
    return best


def best_of_each_method(trials: Sequence[Described], goal: str) -> list[Described]:
    """Under a policy, the best that passes or else the nearest; otherwise the smallest gap."""
    best = []
    for method in dict.fromkeys(trial["method"] for trial in trials):
        own = [trial for trial in trials if trial["method"] == method]
        accurate = most_accurate(passing(own) or own)
        assert accurate is not None
        if passing(own) or accurate["stage"] == "baseline":
            best.append(accurate)
        elif accurate["validation"]["status"]:
            best.append(nearest(own))
        else:
            best.append((frontier(own, goal) or [accurate])[-1])
    return best


def cost(chosen: Described, baseline: Described, right: Bools, baseline_right: Bools) -> Described:
    """What the choice gives up on the test rows, given which of them each model gets right."""
    lost, won = int((baseline_right & ~right).sum()), int((right & ~baseline_right).sum())
    gaps = []
    for before, after in zip(baseline["test"]["gaps"], chosen["test"]["gaps"], strict=True):
        known = None not in (before["difference"], after["difference"])
        gap = {"by": after["by"], "metric": after["metric"]}
        for key, each in (("before", before), ("after", after)):
            gap |= {key: each["difference"], f"{key}_interval": each["interval"]}
        one, other = before["interval"], after["interval"]
        gap["wider"] = known and after["difference"] - before["difference"] >= NOTICEABLE
        gaps.append(gap | {"ranges_overlap": known and one[0] <= other[1] and other[0] <= one[1]})
    return {
        "accuracy": (lost - won) / len(right),
        "interval": list(paired_interval(lost, won, len(right))),
        "gaps": gaps,
    }
