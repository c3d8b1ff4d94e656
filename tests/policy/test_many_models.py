"""Models with the same groups are judged together, which must change nothing for any of them."""

import numpy as np
import pytest

from fairgauge.config.model import Model
from fairgauge.policy.evaluate import evaluator as evaluate
from fairgauge.policy.evaluate.describing import describe
from fairgauge.policy.spec.versions import PolicyFile
from support.project import HIRING, NOW, policy_text
from support.verdicts import counts_of, row

RULES = [
    {"min_ratio": 0.8},
    {"metric": "equalized_odds", "max_difference": 0.05, "each": ["race"]},
    {"baseline": "10d", "max_change": 0.05, "reference": "overall"},
    {"metric": "score_distribution", "baseline": "10d", "max_change": 0.01},
]


def traffic(seed):
    """The models differ in their segments, and the last in its groups, which trips a guard."""
    random = np.random.default_rng(seed)
    return counts_of(
        [
            row(
                **dict(zip(("tp", "fp", "tn", "fn"), random.integers(200, 900, 4), strict=True)),
                scores={score: random.integers(100, 900) for score in (0.2, 0.7)},
                sex="(overflow)" if (seed, sex, hours_ago) == (5, "F", 5) else sex,
                race=race,
                hours_ago=hours_ago,
            )
            for sex in "FMX"
            for race in "abc"[: 1 + seed % 3]
            for hours_ago in (5, 300)
        ]
    )


@pytest.mark.parametrize("rule", RULES)
def test_stacked_models_get_the_verdicts_that_they_would_get_apart(rule, monkeypatch):
    text = policy_text(rule | {"model": "*", "evidence": "significant"})
    models = {
        f"m{n}": Model.model_validate(HIRING | {"favourable": "positive" if n else "negative"})
        for n in range(6)
    }
    counts = {name: traffic(seed) for seed, name in enumerate(models)}
    stacked, real = [], evaluate.stack
    monkeypatch.setattr(evaluate, "stack", lambda some: stacked.append(len(some)) or real(some))

    def judged():
        found = evaluate.evaluate([PolicyFile.parse(text, "p").policy], models, counts, NOW)
        return [*map(describe, evaluate.all_verdicts(found))], [a.signals.tolist() for a in found]

    together = judged()
    assert sum(stacked) == 6
    assert max(stacked) >= 4
    stacked.clear()
    monkeypatch.setattr(evaluate, "_SMALL_TABLE", 0)
    assert judged() == together
    assert stacked == [1] * 6
    assert {"breach", "unknown"} < {verdict["status"] for verdict in together[0]}
