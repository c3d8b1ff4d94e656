"""Hypothesis strategies: a rule of any measurement, its model, and the people whom it judges."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from fairgauge.base.times import format_time, parse_time
from fairgauge.config.model import Model, value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, ValueColumns
from fairgauge.counts.probabilities import LIKELIEST, pack, unpack
from fairgauge.policy.spec.versions import PolicyFile
from support.project import DAY, policy_text

START = int(parse_time("2026-01-01T00:00:00Z"))
END = START + 18 * DAY
"""The first day is for learning and baselines, and the last eight are the rule's window."""
RACES, GRADES, CLASSES, SCORES = "abc", "xyz", ["deny", "refer", "approve"], (0.2, 0.4, 0.6, 0.8)
_FIRST_DAY = {"from": format_time(START), "to": format_time(START + DAY)}
_METRICS = {
    "rate": [{"metric": name} for name in ("selection_rate", "tpr", "fpr", "precision")],
    "mean": [{"metric": m, "of": "apr"} for m in ("mean", "mean_error", "mean_absolute_error")],
    "class": [
        {"metric": metric, "class": name}
        for metric, name in product(("selection_rate", "tpr", "accuracy"), CLASSES)
    ],
    "estimated": [
        {"metric": name, "estimate_labels": _FIRST_DAY} for name in ("tpr", "fpr", "precision")
    ],
}


@dataclass(frozen=True)
class Population:
    rule: dict
    model: Model
    rows: pd.DataFrame
    """As `support.by_hand` reads them."""

    def __repr__(self):
        return f"Population({self.rule}, {len(self.rows)} rows)"

    def policy(self, **changes):
        return PolicyFile.parse(policy_text(self.rule | changes), "policy.yaml").policy

    @property
    def counts(self):
        rows, probabilities = self.rows, None
        attributes = rows[["grade"]].copy()
        if "race" in rows:
            attributes["race"] = rows["race"]
        else:
            packed = pack(rows[[f"p_{race}" for race in RACES]].to_numpy())
            attributes[LIKELIEST], probabilities = [text[0] for text in packed], unpack(packed)
        cell, cells = pd.MultiIndex.from_frame(attributes).factorize()
        codes = {0: 0, 1: 1} | {name: code for code, name in enumerate(CLASSES, FIRST_CLASS)}
        return Counts.from_columns(
            [tuple(sorted(zip(attributes.columns, values, strict=True))) for values in cells],
            cell=cell,
            bucket=rows["time"],
            decision=rows["decision"].map(codes),
            label=rows["label"].map(codes).fillna(MISSING),
            score=rows["score"],
            values={value_number("apr"): ValueColumns(*rows[["apr", "paid"]].to_numpy().T)},
            probabilities=probabilities,
        )

    def between(self, start, end):
        """A period's rows. Under `estimate_labels`, a label is the share that was learnt."""
        rows = self.rows[self.rows["time"].between(parse_time(start), parse_time(end) - 1)]
        if "estimate_labels" not in self.rule:
            return rows
        alike = ["race", "score", *self.rule.get("control_for", ())]
        learnt = self.rows[self.rows["time"] == START].groupby(alike)["label"].mean()
        return rows.drop(columns="label").join(learnt, on=alike)


@st.composite
def populations(draw, kind, control=False, probability=False):
    """`kind` is `rate`, `mean`, `class` or `estimated`."""
    rule = {"model": "*", "by": ["race"], "window": "8d"} | draw(st.sampled_from(_METRICS[kind]))
    limits = [{"max_difference": 0.15}, {"max_difference": 0.6}]
    if rule["metric"] != "mean_error":
        limits.append({"min_ratio": 0.7})
    if kind == "mean":
        limits.append({"max_standardized_difference": 0.3})
    if kind != "estimated":
        limits.append({"baseline": _FIRST_DAY, "max_change": 0.15})
    rule |= draw(st.sampled_from(limits))
    rule["reference"] = draw(st.sampled_from(["best", "lowest", "largest", {"race": "a"}]))
    rule["evidence"] = draw(st.sampled_from(["observed", "significant"]))
    rule["min_group_size"] = draw(st.sampled_from([1, 30, 100]))
    if control:
        rule["control_for"] = ["grade"]

    settings = {"threshold": 0.5, "favourable": "positive"}
    if kind == "class":
        settings = {"classes": CLASSES, "favourable": "approve"}
    race = {}
    if probability:
        rule["estimator"] = draw(st.sampled_from(["linear", "weighted"]))
        race = {"probabilities": {race: f"p_{race}" for race in RACES}}
    settings |= {"bucket": "1d", "attributes": {"race": race, "grade": {}}}
    settings["values"] = {"apr": {"actual": "paid", "favourable": "lower"}}

    # Least squares on a handful of rows has no one answer to compare with.
    size = st.sampled_from([60, 200] if probability else [0, 1, 12, 60, 200])
    sizes = {cell: draw(size) for cell in product(RACES, GRADES)}
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    rows = _people(random, sizes, kind)
    if probability:
        rows = _with_probabilities(random, rows, draw(st.sampled_from([0.6, 0.9, 1])))
    return Population(rule, Model.model_validate(settings), rows)


def _people(random, sizes, kind):
    """Every race has habits of its own in every grade."""
    columns = []
    for (race, grade), size in sizes.items():
        # Equally many of each score give each a band of its own to learn from.
        scores = [*np.repeat(SCORES, 40), *random.choice(SCORES, size, p=random.dirichlet([3] * 4))]
        days = [0] * 160 + [*random.integers(10, 18, size)]
        level, bias = random.uniform(5, 7), random.uniform(-0.15, 0.15)
        columns += [(race, grade, level, bias, *row) for row in zip(scores, days, strict=True)]
    rows = pd.DataFrame(columns, columns=["race", "grade", "level", "bias", "score", "day"])
    size = len(rows)
    rows["time"] = START + rows["day"] * DAY
    rows["decision"] = (rows["score"] >= 0.5).astype(int)
    rows["label"] = (random.random(size) < rows["score"] + rows["bias"]).astype(float)
    rows["apr"] = (rows["level"] + random.normal(0, 1, size)).round(2)
    rows["paid"] = random.normal(6, 1, size).round(2)
    if kind == "class":
        rows["decision"] = np.array(CLASSES)[np.digitize(rows["score"], [0.3, 0.5])]
        rows["label"] = np.where(rows["label"], rows["decision"], random.choice(CLASSES, size))
    is_waiting = (rows["day"] > 0) & (random.random(size) < (1 if kind == "estimated" else 0.03))
    rows[["label", "paid"]] = rows[["label", "paid"]].mask(is_waiting, axis=0)
    return rows


def _with_probabilities(random, rows, sureness):
    """Replace each race by probabilities that lean to it. With a `sureness` of 1 they are sure."""
    others = random.dirichlet([1] * len(RACES), len(rows)) * (1 - sureness)
    chances = (others + sureness * pd.get_dummies(rows["race"]).to_numpy()).round(3)
    chances[:, -1] = np.maximum(1 - chances[:, :-1].sum(axis=1), 0)
    columns = {f"p_{race}": column for race, column in zip(RACES, chances.T, strict=True)}
    return rows.drop(columns="race").assign(**columns)
