"""How often `experiment --champion` lists a model that is no better, and finds one that is.

No model is trained. Each is a cut of a noisy score with a shift for each group, so that its true
rates are known, and its decisions go through the experiment's own shortlist.

    python benchmarks/alternatives.py [RUNS]
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from fairgauge.base.arrays import Ints
from fairgauge.mitigate.alternatives import USUAL_TOLERANCE, shortlist
from fairgauge.mitigate.contest import Arena, Grouping
from fairgauge.mitigate.experiment_records import JudgedPart

RACES, SHARES = np.array([*"ABC"]), (0.5, 0.25, 0.25)
MERIT = np.array([0, 0, -0.15])
MODELS = 20
SIZES = (2_000, 10_000)


class Scorer(NamedTuple):
    """A model that accepts those whose merit, with a shift and some noise, is above 0."""

    shifts: tuple[float, float, float]
    noise: float = 0.3
    for_women: float = 0


CHAMPION = Scorer((0, 0, -0.15))
CLOSES_THE_GAP = Scorer((0, 0, 0.1))
SCENARIOS = {
    "20 with the champion's gap": [CHAMPION] * MODELS,
    "20 that only level down": [Scorer((-0.2, -0.2, -0.15))] * MODELS,
    "20 that close it, and cost women 4 points": [Scorer((0, 0, 0.1), for_women=-0.1)] * MODELS,
    "20 that close it, and cost 2 points of accuracy": [Scorer((0, 0, 0.1), noise=0.52)] * MODELS,
    "1 that closes it, among 19 with the gap": [CLOSES_THE_GAP, *[CHAMPION] * (MODELS - 1)],
}


def draw(rng: Generator, size: int, scorers: list[Scorer]) -> tuple[Arena, list[Ints]]:
    """Some held-out people, with the champion's decisions and each model's."""
    race, is_woman = rng.choice(3, size, p=SHARES), rng.random(size) < 0.5
    merit = MERIT[race] + rng.normal(size=size)
    labels = (merit + 0.8 * rng.normal(size=size) > 0).astype(np.int64)

    def decide(scorer: Scorer) -> Ints:
        shift = np.array(scorer.shifts)[race] + scorer.for_women * is_woman
        return (merit + shift + scorer.noise * rng.normal(size=size) > 0).astype(np.int64)

    groupings = [
        Grouping([{"race": name} for name in RACES], race),
        Grouping([{"sex": "M"}, {"sex": "F"}], is_woman.astype(np.int64)),
    ]
    return Arena(groupings, labels, decide(CHAMPION), 1, "selection_rate"), [*map(decide, scorers)]


def one_run(rng: Generator, size: int, scorers: list[Scorer]) -> tuple[bool, bool]:
    """Whether a model of the first kind is listed, and whether one is confirmed."""
    parts: dict[JudgedPart, tuple[Arena, list[Ints]]] = {
        "validation": draw(rng, size, scorers),
        "test": draw(rng, size, scorers),
    }
    found = shortlist(
        [*map(str, range(len(scorers)))],
        lambda name, part: parts[part][1][int(name)],
        {part: arena for part, (arena, _) in parts.items()},
        USUAL_TOLERANCE,
    )
    listed = [each for name, each in found.listed.items() if scorers[int(name)] == scorers[0]]
    return bool(listed), any(each["on_test"] == "confirmed" for each in listed)


def true_figures(rng: Generator, scorer: Scorer) -> str:
    arena, (decisions,) = draw(rng, 2_000_000, [scorer])
    race, sex = (arena.rates(decisions, by, "selection_rate") for by in arena.groupings)
    accuracy = (decisions == arena.labels).mean() - (arena.champion == arena.labels).mean()
    return (
        f"gap {np.ptp(race.before):.3f} to {np.ptp(race.after):.3f}, accuracy {accuracy:+.3f}, "
        f"women's shortfall {sex.after[0] - sex.after[1]:.3f}"
    )


def main(runs: int) -> None:
    rng, rows = np.random.default_rng(0), {}
    for name, scorers in SCENARIOS.items():
        print(f"{name}: {true_figures(rng, scorers[0])}")
        row: dict[str, str] = {}
        for size in SIZES:
            listed, confirmed = np.mean([one_run(rng, size, scorers) for _ in range(runs)], axis=0)
            row |= {f"{size:,} listed": f"{listed:.1%}", f"{size:,} confirmed": f"{confirmed:.1%}"}
        rows[name] = row
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
