"""Coverage, false alerts, false passes and power of `audit --adjust-for`.

    python benchmarks/regression.py [--runs N]

Each run is a whole audit of a simulated lender, adjusted for score, DTI and channel. The group's
scores are 0.8 standard deviations lower. Its true gap is averaged over everyone, as the audit's is.
It exits with 1 if an interval covers the truth less than 93% of the time, or if false alerts or
false passes are past 5%, each by more than chance allows.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit

import fairgauge
from fairgauge.base.arrays import Floats

LEAST_COVERAGE, MOST_WRONG = 0.93, 0.05
_POPULATION = 400_000


class Case(NamedTuple):
    """A lender. `shape` gives what a score, in standard deviations, adds to the outcome."""

    name: str
    rows: int
    group_rows: int
    harm: float
    """A true figure past the limit: a ratio of rates, or a standardized gap in prices."""
    base: float | None = None
    """The log odds of an approval at the mean. None is a price."""
    shape: Callable[[Floats], Floats] = lambda score: score
    branches: int = 3
    spread: float = 1
    """How many times as wide the group's noise is, for a price."""
    is_skewed: bool = False

    @property
    def limit(self) -> float:
        return 0.2 if self.base is None else 0.8

    @property
    def no_gap(self) -> float:
        return 0 if self.base is None else 1


STRAIGHT = [
    Case("approvals", 2000, 400, 0.65, base=0.8),
    Case("approvals, a group of 40", 1000, 40, 0.5, base=0.8),
    Case("a rate of 5%", 4000, 600, 0.4, base=-3.4),
    Case("approvals, 40 branches", 2000, 400, 0.65, base=0.8, branches=40),
    Case("prices", 2000, 400, 0.35),
    Case("prices, a group of 40 with twice the spread", 1000, 40, 1.0, spread=2),
    Case("skewed prices", 1000, 100, 0.5, is_skewed=True),
]
CURVED = [
    Case("approvals with a cut-off", 8000, 1600, 0.74, 0, lambda s: np.where(s < -0.6, -3, 1.5)),
    Case("approvals that level off", 8000, 1600, 0.74, 0.5, lambda s: 2 * np.minimum(s, 0)),
    Case("approvals that peak", 8000, 1600, 0.74, 1.5, lambda s: -((s + 0.8) ** 2)),
    Case("prices that climb at low scores", 8000, 1600, 0.26, None, lambda s: 6 * (s < -1.8)),
    Case("prices in a U", 8000, 1600, 0.26, None, lambda s: 2 * (s - 0.2) ** 2),
    Case("prices under a cap", 8000, 1600, 0.26, None, lambda s: -2 * np.minimum(s, -0.5) ** 2),
]


def applicants(case: Case, random: Generator, rows: int) -> pd.DataFrame:
    is_member = np.arange(rows) < rows * case.group_rows / case.rows
    score, dti = random.normal(0, 1, (2, rows)) + np.outer([-0.8, 0.3], is_member)
    branch = random.integers(case.branches, size=rows)
    noise = random.exponential(1, rows) - 1 if case.is_skewed else random.normal(0, 1, rows)
    return pd.DataFrame(
        {
            "group": np.where(is_member, "B", "A"),
            "fico": 700 + 50 * score,
            "dti": 35 + 8 * dti,
            "channel": np.char.add("c", branch.astype(str)),
            "merit": case.shape(score) - 0.5 * dti + 0.3 * (branch % 3 - 1),
            "noise": noise * np.where(is_member, case.spread, 1),
        }
    )


def prices(rows: pd.DataFrame, effect: float) -> Any:
    """They are about 0, as a spread over par is, so that only their standardized gap is judged."""
    return rows.merit + rows.noise + effect * (rows.group == "B")


def effect_for(case: Case, figure: float) -> float:
    """The coefficient that gives a true ratio, or a true standardized gap."""
    everyone = applicants(case, np.random.default_rng(0), _POPULATION)

    def truth(effect: float) -> float:
        if case.base is None:
            return float(effect / prices(everyone, effect).std())
        index = case.base + everyone.merit
        return float(expit(index + effect).mean() / expit(index).mean())

    return float(brentq(lambda effect: truth(effect) - figure, -8, 8))


def verdicts(case: Case, figure: float, runs: int) -> pd.DataFrame:
    """The group's verdict in each run."""
    random, effect, found = (
        np.random.default_rng([1, round(100 * figure)]),
        effect_for(case, figure),
        [],
    )
    for _ in range(runs):
        rows = applicants(case, random, case.rows)
        if case.base is None:
            rows["price"] = prices(rows, effect)
            options: dict[str, Any] = {"value": "price", "favourable": "lower"}
        else:
            chance = expit(case.base + rows.merit + effect * (rows.group == "B"))
            rows["approved"] = (random.random(len(rows)) < chance).astype(int)
            options = {"decision": "approved", "favourable": "positive"}
        result = fairgauge.audit(rows, "group", adjust_for=["fico", "dti", "channel"], **options)
        found.append(result.verdicts[result.verdicts.group == "B"].iloc[0])
    return pd.DataFrame(found).assign(truth=figure)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    by_chance, failed = 2 * np.sqrt(MOST_WRONG / runs), False

    print("| Lender | Rows | Coverage | False alerts on the limit | Harm | Power | `ok` if alike |")
    for case in STRAIGHT:
        on_limit, harmed = (verdicts(case, figure, runs) for figure in (case.limit, case.harm))
        alike = verdicts(case, case.no_gap, runs // 4)
        ranged = pd.concat([on_limit, harmed, alike]).dropna(subset="interval_low")
        is_missed = (ranged.interval_low > ranged.truth) | (ranged.interval_high < ranged.truth)
        coverage, false_alerts = 1 - is_missed.mean(), (on_limit.status == "breach").mean()
        failed |= coverage < LEAST_COVERAGE - by_chance or false_alerts > MOST_WRONG + by_chance
        print(
            f"| {case.name} | {case.group_rows:,} of {case.rows:,} | {coverage:.1%} | "
            f"{false_alerts:.1%} | {case.harm} | {(harmed.status == 'breach').mean():.0%} | "
            f"{(alike.status == 'ok').mean():.0%} |",
            flush=True,
        )

    wrongs = "False `ok`", "False alerts if alike", "False alerts on the limit"
    print(f"\n| Lender | {' | '.join(f'{wrong} | With one fit' for wrong in wrongs)} |")
    for case in CURVED:
        cells = []
        for figure, wrong, first_fit in (
            (case.harm, "ok", ", within the limit, and"),
            (case.no_gap, "breach", ", past the limit, and"),
            (case.limit, "breach", ", past the limit, and"),
        ):
            found = verdicts(case, figure, runs // 4)
            is_wrong = found.status == wrong
            was_caught = found.reason.fillna("").str.contains(first_fit)
            cells += [f"{is_wrong.mean():.0%}", f"{(is_wrong | was_caught).mean():.0%}"]
            failed |= is_wrong.mean() > MOST_WRONG + 2 * by_chance
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
