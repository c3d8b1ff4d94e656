"""The ready-made rule on score drift, on groups whose scores have or have not moved.

Run it with `python benchmarks/score_drift.py`. docs/method.md has its figures.
"""

from collections import Counter
from statistics import NormalDist

import numpy as np

from fairgauge.base.times import DAY, parse_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.score_bins import score_bin
from fairgauge.policy.evaluate.evaluator import Evaluator
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.evaluate.verdict import STATUSES
from fairgauge.policy.spec.versions import PolicyFile

SIZES = (30, 100, 300, 1000, 10_000)
DISTANCES = (0, 0.11, 0.2, 0.4)
_GROUPS = 6
_WINDOW, _BASELINE = 8, 88
_START = int(parse_time("2026-01-01T00:00:00Z"))
_BINS = np.array([score_bin(0.105 + 0.01 * step) for step in range(80)])
# A daily bucket keeps the simulation quick, and a window needs eight of them.
_POLICY = PolicyFile.parse(
    f"""
    schema: 1
    policy: drift
    version: "1"
    rules:
      - {{name: scores-shifted, model: risk, metric: score_distribution, by: [group],
         window: {_WINDOW}d, baseline: {_BASELINE}d, max_change: 0.10}}
    """,
    "drift.yaml",
).policy
_MODEL = Model(threshold=0.5, attributes=["group"], bucket="1d", expect_decisions_every="never")


def _histogram_shape(distance: float) -> np.ndarray:
    """Normal scores, moved so that they lie at a total variation distance from the usual ones."""
    scores = NormalDist(2 * NormalDist().inv_cdf((1 + distance) / 2))
    return np.diff([0, *map(scores.cdf, np.linspace(-3.5, 4.5, len(_BINS) - 1)), 1])


def _counts(size: int, distance: float, random: np.random.Generator) -> Counts:
    """Each group has `size` scores in the window, and as many a day in the baseline."""
    days = np.arange(_BASELINE + _WINDOW)
    daily = np.diff(np.arange(len(days) + 1) * size // _WINDOW)
    shapes = np.where((days < _BASELINE)[:, None], _histogram_shape(0), _histogram_shape(distance))
    histograms = random.multinomial(daily, shapes, (_GROUPS, len(days)))
    group, day, bin_ = np.nonzero(histograms)
    return Counts.from_columns(
        [(("group", str(number)),) for number in range(_GROUPS)],
        cell=group,
        bucket=_START + day * DAY,
        decision=0,
        score_bin=_BINS[bin_],
        n=histograms[group, day, bin_],
    )


def shares(size: int, distance: float, trials: int, seed: int) -> dict[str, float]:
    """The share of the groups with each status, with an `assured` one, and that would `recover`."""
    random, tally = np.random.default_rng(seed), Counter[str]()
    now = np.array([float(_START + (_BASELINE + _WINDOW) * DAY)])
    for _ in range(trials):
        evaluator = Evaluator({"risk": _MODEL}, {"risk": _counts(size, distance, random)}, now)
        (assessment,) = evaluator.assess(_POLICY, _POLICY.rules[0])
        (judgement,) = assessment.judgements
        tally.update(STATUSES[status] for status in judgement.status[0, :_GROUPS])
        tally["assured"] += int(judgement.assured[0, :_GROUPS].sum())
        tally["recover"] += int((judgement.signal[0, :_GROUPS] == Signal.RECOVERED).sum())
    return {key: tally[key] / (trials * _GROUPS) for key in (*STATUSES, "assured", "recover")}


def main(trials: int = 200) -> None:
    keys = "watch", "breach", "assured", "recover"
    print("| True distance | Scores in the window |", " | ".join(keys), "|")
    print("|---" * (2 + len(keys)) + "|")
    for distance in DISTANCES:
        for size in SIZES:
            result = shares(size, distance, trials, seed=size)
            print(f"| {distance} | {size:,} |", *(f"{100 * result[key]:.1f} |" for key in keys))


if __name__ == "__main__":
    main()
