"""Among many groups only a few references are tried. That must not cost a finding."""

import numpy as np
import pytest

from fairgauge.policy.evaluate import evidence
from support.verdicts import row, statuses


@pytest.mark.parametrize("limit", [{"min_ratio": 0.8}, {"max_difference": 0.1}])
@pytest.mark.parametrize("seed", range(3))
def test_the_surest_references_find_what_every_pair_finds(limit, seed, monkeypatch):
    random = np.random.default_rng(seed)
    sizes = (30 + random.lognormal(5, 1.5, 150)).astype(int)
    selected = random.binomial(sizes, random.uniform(0.2, 0.6, len(sizes)))
    rows = [row(*pair, sex=f"g{n}") for n, pair in enumerate(zip(selected, sizes, strict=True))]
    rule = limit | {"evidence": "significant"}
    found = statuses(rule, *rows)
    assert {"breach", "watch"} <= set(found.values())
    monkeypatch.setattr(evidence, "_EVERY_PAIR_UP_TO", len(rows))
    assert statuses(rule, *rows) == found
