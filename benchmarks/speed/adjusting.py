"""An audit that adjusts a million rows for ten terms. See docs/speed.md."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import harness

_RACES = {"White": 0.6, "Black": 0.15, "Hispanic": 0.15, "Asian": 0.08, "Native": 0.02}
_LOG_ODDS, _SURCHARGE = -0.7, 0.25
_OUTCOMES = {
    "a decision": (["--decision=approved", "--favourable=positive"], _LOG_ODDS),
    "a price": (["--value=apr", "--favourable=lower"], _SURCHARGE),
}


def _write(path: Path, rows: int, categorical: int) -> list[str]:
    """Write a lender's file, some of whose ten terms have five categories, and name the terms."""
    random = np.random.default_rng(0)
    race = random.choice([*_RACES], rows, p=[*_RACES.values()])
    numbers = random.normal(0, 1, (10, rows)) - 0.2 * (race == "Black")
    numbers[:categorical] = numbers[:categorical].round().clip(-2, 2)
    terms = {f"term{n}": column.round(4) for n, column in enumerate(numbers)}
    for name in [*terms][:categorical]:
        terms[name] = pd.Categorical.from_codes(terms[name].astype(int) + 2, [*"ABCDE"])
    merit = 0.4 * numbers.sum(axis=0)
    approved = 1 + merit + _LOG_ODDS * (race == "Black") > random.logistic(0, 1, rows)
    apr = 7 - merit / 4 + _SURCHARGE * (race == "Black") + random.normal(0, 0.3, rows)
    outcomes = {"race": race, "approved": approved.astype(int), "apr": apr.round(4)}
    pd.DataFrame(outcomes | terms).to_csv(path, index=False)
    return [*terms]


def ten_terms(scale: float) -> None:
    rows = int(1_000_000 * scale)
    for categorical in (0, 5, 10):
        with tempfile.TemporaryDirectory() as folder:
            terms = _write(path := Path(folder, "loans.csv"), rows, categorical)
            for outcome, (options, truth) in _OUTCOMES.items():
                command = *harness.FAIRGAUGE, "audit", path, "-a", "race", "--format=json", *options
                plain = harness.run(*command)
                adjusted = harness.run(*command, f"--adjust-for={','.join(terms)}")
                fit = next(
                    verdict["regression"]
                    for verdict in adjusted.answer["verdicts"]
                    if verdict["group"] == {"race": "Black"}
                )
                is_near = abs(fit["coefficient"] - truth) < 4 * fit["standard_error"]
                harness.require("The regression", is_near, True)
                harness.show(
                    f"{outcome} in {rows:,} rows, adjusted for {10 - categorical} numbers and "
                    f"{categorical} columns of text",
                    f"{adjusted.seconds:.1f} s and {adjusted.megabytes:,.0f} MB, "
                    f"{adjusted.seconds / plain.seconds:.0f} times the time of a plain audit",
                )
