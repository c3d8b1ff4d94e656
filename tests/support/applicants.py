"""Made-up applicants whose groups differ in their base rates, for the tests of corrections."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairgauge.mitigate.methods.estimators import boosting

AMONG = {"selection_rate": [0, 1], "tpr": [1], "fpr": [0]}


class Applicants(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray

    def fit(self, model):
        return model.fit(self.X, self.y, sensitive_features=self.groups)

    def correct(self, model):
        return model.correct(self.X, self.y, sensitive_features=self.groups)

    def decide(self, model):
        """Only a model that says it needs the groups is told them."""
        told = self.groups if model.needs_attribute else None
        return model.predict(self.X, sensitive_features=told)

    def rates(self, decisions, metric="selection_rate"):
        counted = np.isin(self.y, AMONG[metric])
        return pd.Series(decisions[counted]).groupby(self.groups[counted]).mean()

    def gap(self, decisions, metric="selection_rate"):
        if metric == "equalized_odds":
            return max(self.gap(decisions, "tpr"), self.gap(decisions, "fpr"))
        return np.ptp(self.rates(decisions, metric))

    def accuracy(self, decisions):
        return np.mean(decisions == self.y)


@cache
def _drawn(groups, size, seed):
    random = np.random.default_rng(seed)
    shares = np.linspace(2, 1, groups)
    codes = random.choice(groups, size, p=shares / shares.sum())
    advantage = np.linspace(0.5, -0.5, groups)[codes]
    skill, income = random.normal(size=size), random.normal(advantage)
    trade = random.choice(["clerk", "nurse", "smith"], size)
    merit = 1.5 * skill + income + 0.5 * (trade == "nurse") + advantage - 0.5
    district = np.where(random.random(size) < 0.8, codes, random.integers(groups, size=size))
    X = pd.DataFrame(
        {
            "skill": skill,
            "income": np.where(random.random(size) < 0.05, np.nan, income),
            "trade": np.where(random.random(size) < 0.05, None, trade),
            "district": [f"district {number}" for number in district],
            "applied": pd.Timestamp("2026-01-01")
            + pd.to_timedelta(random.integers(99, size=size), "D"),
            "owner": random.random(size) < 0.5,
        },
        index=random.permutation(size),
    )
    y = (merit + random.logistic(size=size) > 0).astype(int)
    return Applicants(X, y, np.array(list("abcdefghijkl"), dtype=object)[codes])


def applicants(groups=2, size=3000, seed=0):
    """Group `a` is the best off. `district` gives the group away, and `income` hints at it."""
    return Applicants(*(part.copy() for part in _drawn(groups, size, seed)))


def few_trees():
    return boosting(n_estimators=20, learning_rate=0.25, num_leaves=8)
