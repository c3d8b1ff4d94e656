"""The demo's world: generated applicants, and a hiring model trained on them."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from fairgauge.base.arrays import Bools, Floats


@dataclass(frozen=True)
class Applicants:
    female: Bools
    age: Floats
    features: Floats
    """A test result, and years of unbroken employment. Sex is not among them."""
    suitable: Bools


def applicants(random: np.random.Generator, count: int, shifted: bool) -> Applicants:
    """After the shift many women return from a career break: as able, with fewer unbroken years."""
    female = random.random(count) < 0.45
    ability = random.normal(size=count)
    test = ability + random.normal(scale=0.8, size=count)
    years = np.maximum(6 + 2.5 * ability + random.normal(scale=1.5, size=count), 0)
    if shifted:
        years = np.where(female & (random.random(count) < 0.45), 0.3 * years, years)
    suitable = ability + random.normal(scale=0.4, size=count) > 0.1
    age = random.uniform(20, 62, count).round()
    return Applicants(female, age, np.column_stack([test, years]), suitable)


class HiringModel:
    def __init__(self, random: np.random.Generator) -> None:
        past = applicants(random, 5_000, shifted=False)
        self._model = LogisticRegression().fit(past.features, past.suitable)

    def scores(self, people: Applicants) -> Floats:
        scores: Floats = self._model.predict_proba(people.features)[:, 1]
        return scores
