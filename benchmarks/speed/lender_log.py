"""An ordinary lender: its model, its three rules, and a seeded log of its decisions."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.base.times import DAY

DECISIONS_A_DAY = 11_000
WRONGED_RACE, UNFAIR_CHANNEL = "Black", "online"

_AGES = "18-24", "25-34", "35-44", "45-54", "55-64", "65-74", "75+"
_RACES = "White", "Hispanic", "Black", "Asian", "Other", "Native"
_PRODUCTS = "card", "personal", "auto", "mortgage", "student", "equity"
WEIGHTS = {
    "sex": {"Female": 47, "Male": 53},
    "race": dict(zip(_RACES, (58, 18, 13, 6, 3, 2), strict=True)),
    "age": dict(zip(_AGES, (10, 24, 23, 18, 13, 8, 4), strict=True)),
    "state": {f"S{n:02}": 1 / (n + 4) for n in range(1, 51)},
    "channel": {"online": 45, "branch": 25, "broker": 20, "phone": 10},
    "product": dict(zip(_PRODUCTS, (32, 22, 20, 14, 7, 5), strict=True)),
}
"""Each attribute's values, with their relative frequencies."""
ATTRIBUTES = list(WEIGHTS)

MODEL_NAME, THRESHOLD = "loans", 0.5
MODEL = {"threshold": THRESHOLD, "favourable": "positive", "attributes": ATTRIBUTES}
# No counts arrive while the benchmark measures, and that must not turn verdicts `unknown`.
_RULE = {"model": MODEL_NAME, "evidence": None, "max_lag": "2h"}
_RATIO = _RULE | {"by": ["sex", "race", ["sex", "race"]], "min_ratio": 0.8}
_AUC = _RULE | {"metric": "auc", "by": ["race"], "max_difference": 0.05}
RULES = [
    _RATIO | {"name": "month", "window": "30d"},
    _RATIO | {"name": "year", "window": "365d"},
    _AUC | {"name": "ranking", "window": "90d"},
]


@dataclass(frozen=True)
class Log:
    """Scored and labelled decisions, at an even pace. A day has the same ones in any history."""

    today: int
    """The midnight from which days are numbered."""
    decisions_a_day: int

    @property
    def unfair_from(self) -> int:
        """From then on, one race gets lower scores in one channel."""
        return self.today - 42 * DAY

    def between(self, start: float, end: float) -> pa.Table:
        """The decisions from `start` up to `end`, which is not included."""
        midnights = range(int(start) // DAY * DAY, int(end) + 1, DAY)
        table = pa.concat_tables(self._day(midnight) for midnight in midnights)
        seconds = table["time"].cast(pa.int64()).to_numpy()
        return table.filter((seconds >= start) & (seconds < end))

    def _day(self, midnight: int) -> pa.Table:
        size, day = self.decisions_a_day, 100_000 + (midnight - self.today) // DAY
        random = np.random.default_rng(day)
        seconds = midnight + np.sort(random.integers(DAY, size=size))
        columns = {}
        for name, weights in WEIGHTS.items():
            shares = np.array([*weights.values()]) / sum(weights.values())
            columns[name] = pa.array([*weights]).take(random.choice(len(shares), size, p=shares))
        merit = random.normal(0.5, 1.2, size)
        label = random.random(size) < 1 / (1 + np.exp(-merit))
        if midnight >= self.unfair_from:
            wronged = pc.and_(
                pc.equal(columns["race"], WRONGED_RACE),
                pc.equal(columns["channel"], UNFAIR_CHANNEL),
            )
            merit -= 1.5 * wronged.to_numpy(zero_copy_only=False)
        return pa.table(
            {
                "id": pa.array(day * 100_000 + np.arange(size)).cast(pa.string()),
                "time": pa.array(seconds, pa.timestamp("s", "UTC")),
                "score": np.round(1 / (1 + np.exp(-merit)), 2),
                "label": label.astype(np.int8),
                **columns,
            }
        )
