"""The benchmarks' events: UUID ids, three attributes, and labels for half, later and shuffled."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import msgspec
import numpy as np

from fairgauge.base.times import DAY, to_datetime

ATTRIBUTES = {
    "sex": ["Female", "Male"],
    "race": ["A", "B", "C", "D", "E", "F"],
    "age": ["18-29", "30-44", "45-59", "60+"],
}
CELLS = [dict(zip(ATTRIBUTES, values, strict=True)) for values in product(*ATTRIBUTES.values())]
MODEL = {"threshold": 0.5, "favourable": "positive", "attributes": list(ATTRIBUTES)}
RULE = {"by": ["sex", "race", ["sex", "race", "age"]], "min_ratio": 0.8, "evidence": None}

Event = dict[str, Any]
"""An event as a sender writes it."""
Tally = Counter[tuple[Any, ...]]
"""Numbers of decisions by the three attributes, the decision, and the label or None."""


class Stream:
    """`held` decisions that a store already has, then new ones, then labels for any of them."""

    def __init__(
        self,
        decisions: int,
        held: int = 0,
        seconds: float = DAY,
        seed: int = 1,
        further: Mapping[str, int] | None = None,
    ) -> None:
        """`further` names attributes that the tally leaves out, each with its number of values."""
        random, total = np.random.default_rng(seed), held + decisions
        self._held, self._total, self.events = held, total, decisions + decisions // 2
        self._ids = random.bytes(16 * total)
        self._times = time.time() - seconds + np.arange(total) * (seconds / total)
        self._cells = random.integers(len(CELLS), size=total, dtype=np.int8)
        self._scores = random.integers(10_000, size=total, dtype=np.int16)
        self._truth = random.integers(2, size=total, dtype=np.int8)
        self._late = random.choice(total, decisions // 2, replace=False)
        self._labelled = (np.arange(total) < held) & (random.random(total) < 0.5)
        self._labelled[self._late] = False
        self.further = further or {}
        self._further_codes = {
            name: random.integers(values, size=total, dtype=np.int8)
            for name, values in self.further.items()
        }

    def _id(self, n: int) -> str:
        text = self._ids[16 * n : 16 * n + 16].hex()
        return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-a{text[17:20]}-{text[20:]}"

    def _decision(self, n: int) -> Event:
        further = {name: f"{name}-{values.item(n)}" for name, values in self._further_codes.items()}
        return {
            "id": self._id(n),
            "time": to_datetime(self._times.item(n)),
            "score": self._scores.item(n) / 10_000,
            "attributes": CELLS[self._cells.item(n)] | further,
        }

    def held(self) -> Iterator[Event]:
        for n in range(self._held):
            yield self._decision(n) | {"label": self._truth.item(n) if self._labelled[n] else None}

    def messages(self) -> Iterator[bytes]:
        for n in range(self._held, self._total):
            yield msgspec.json.encode(self._decision(n))
        for n in self._late.tolist():
            yield msgspec.json.encode({"id": self._id(n), "label": self._truth.item(n)})

    def tally(self) -> Tally:
        """The counts that a store must hold once it has the whole stream."""
        labels = np.where(self._labelled, self._truth, 2)
        labels[self._late] = self._truth[self._late]
        counts = np.bincount(self._cells.astype(int) * 6 + (self._scores >= 5_000) * 3 + labels)
        keys = product(CELLS, (0, 1), (0, 1, None))
        sizes = zip(keys, counts.tolist(), strict=False)
        return +Counter({(*cell.values(), *outcome): n for (cell, *outcome), n in sizes})
