"""The demo's world: generated applicants, and a hiring model trained on them."""

import time
from dataclasses import dataclass

import httpx
import numpy as np
from sklearn.linear_model import LogisticRegression

from fairgauge.base.arrays import Bools, Floats
from fairgauge.demo.scenario import Event, Scenario


@dataclass(frozen=True)
class Applicants:
    """Generated applicants, as one array for each fact about them."""

    female: Bools
    age: Floats
    features: Floats
    """A test result, and years of unbroken employment. Sex is not among them."""
    suitable: Bools


def applicants(random: np.random.Generator, count: int, shifted: bool) -> Applicants:
    """Draw applicants. After the shift, many women are as able but have had a career break."""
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
    """A logistic regression that learnt from the applicants before the shift."""

    def __init__(self, random: np.random.Generator) -> None:
        past = applicants(random, 5_000, shifted=False)
        self._model = LogisticRegression().fit(past.features, past.suitable)

    def scores(self, people: Applicants) -> Floats:
        scores: Floats = self._model.predict_proba(people.features)[:, 1]
        return scores


_POLICY = """\
schema: 1
policy: hiring-fairness
version: "2026.1"
reason: The demo's policy. Its windows are seconds long, where real ones would be days.
rules:
  - {name: four-fifths, model: hiring, metric: favourable_rate, by: [sex, age], window: 16s,
     min_ratio: 0.8, severity: critical}
  - {name: equal-opportunity, model: hiring, metric: tpr, by: [sex], window: 16s, delay: 5s,
     max_difference: 0.1}
  - {name: accuracy-floor, model: hiring, metric: accuracy, window: 16s, delay: 5s, min: 0.7}
"""


class Hiring(Scenario):
    """A model that never sees sex starts to mark women down."""

    model_name = "hiring"
    policy = _POLICY
    awaited_rules = ("four-fifths",)
    label_seconds = 3
    model_settings = """
    attributes:
      sex: {aliases: {F: Female, M: Male}}
      age: {bins: [30, 45]}"""
    opening = "Training a hiring model on 5,000 generated applicants. It never sees their sex."
    heading = "Share selected in the last 5 seconds:"
    shift = "The applicants change: many women now return from a career break."

    def __init__(self) -> None:
        self._random = np.random.default_rng(7)
        self._model = HiringModel(self._random)

    def decide(self, ids: list[str], shifted: bool) -> tuple[list[Event], list[Event]]:
        people = applicants(self._random, len(ids), shifted)
        columns = ids, self._model.scores(people).tolist(), people.female, people.age.tolist()
        decisions = [
            {"id": id_, "score": score, "sex": "F" if female else "M", "age": age}
            for id_, score, female, age in zip(*columns, strict=True)
        ]
        labels = zip(ids, people.suitable.tolist(), strict=True)
        return decisions, [{"id": id_, "label": label} for id_, label in labels]

    def reading(self, client: httpx.Client) -> str:
        verdicts = client.get("/v1/status").json()["verdicts"]
        status = next(v["status"] for v in verdicts if v["group"] == {"sex": "Female"})
        recent = client.get("/v1/groups", params={"by": "sex", "from": time.time() - 4}).json()
        women, men = (group["selection_rate"] for group in recent["groups"])
        ratio = women / men
        bar = "#" * round(20 * min(ratio, 1))
        return (
            f"women {women:.0%}  men {men:.0%}  ratio {ratio:.2f} {bar:<20}  four-fifths: {status}"
        )
