"""A lender for each feature of a rule, with a history that misleads whoever measures it otherwise.

A feature is a metric, alone or with some traits: `tpr + estimated + control`. From the day `ONSET`
the model treats Black applicants worse. Each trait adds something that a wrong measurement sees:

    control      from the day `DECOY` Black applicants have worse grades, which widens the plain
                 gap by more than the harm does
    probability  no race is recorded, and weighting by the probabilities shrinks the gap
    estimated    no label has come since the learning period
    drift        Black applicants used to be favoured, so the gap's change is not the gap
    each         only the north does harm; from the day `DECOY` the south favours Black applicants
    delay        the latest window has no labels yet, and does no harm
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairgauge.base.times import format_time, parse_time
from support import by_hand
from support.project import DAY

START = parse_time("2026-01-01T00:00:00Z")
BASELINE_END, DECOY, ONSET, WINDOW_START, WINDOW_END = 8, 10, 20, 24, 32
WINDOW = WINDOW_END - WINDOW_START
_RANKING = 20
_CLASSES = ["deny", "refer", "approve"]
_APR = {"values": {"apr": {"actual": "paid", "favourable": "lower"}}}
_SCORED = {"threshold": 0.5, "favourable": "positive"}
_APR_OPTIONS = ["--value", "apr", "--actual", "paid", "--favourable", "lower"]
_SCORED_OPTIONS = ["--score", "score", "--threshold", 0.5, "--favourable", "positive"]
_RANKED = {"rank": {"field": "rank", "top": 6}}
_RANK_OPTIONS = ["--rank", "rank", "--per", "job", "--top-k", 6]


class _Kind(NamedTuple):
    model: dict
    rule: dict
    columns: list
    audit_options: list


_KINDS = {
    "rate": _Kind(_SCORED, {"metric": "selection_rate"}, ["score", "label"], _SCORED_OPTIONS),
    "tpr": _Kind(_SCORED, {"metric": "tpr"}, ["score", "label"], _SCORED_OPTIONS),
    "auc": _Kind(_SCORED, {"metric": "auc"}, ["score", "label"], _SCORED_OPTIONS),
    "scores": _Kind(_SCORED, {"metric": "score_distribution"}, ["score"], _SCORED_OPTIONS),
    "mean": _Kind(_APR, {"metric": "mean", "of": "apr"}, ["apr", "paid"], _APR_OPTIONS),
    "error": _Kind(_APR, {"metric": "mean_error", "of": "apr"}, ["apr", "paid"], _APR_OPTIONS),
    "class": _Kind(
        {"classes": _CLASSES, "favourable": "approve"},
        {"metric": "selection_rate", "class": "approve"},
        ["decision"],
        ["--decision", "decision", "--classes", ",".join(_CLASSES), "--favourable", "approve"],
    ),
    "override": _Kind(
        {"favourable": "positive"},
        {"metric": "refused_despite_passing", "where": {"recommendation": "pass"}},
        ["decision", "recommendation"],
        [
            "--decision",
            "decision",
            "--recommendation",
            "recommendation",
            "--favourable",
            "positive",
        ],
    ),
    "top": _Kind(_RANKED, {"metric": "selection_rate"}, ["rank", "job"], _RANK_OPTIONS),
    "exposure": _Kind(_RANKED, {"metric": "exposure"}, ["rank", "job"], _RANK_OPTIONS),
}


def _score(merit):
    return (1 / (1 + np.exp(-merit))).round(2).clip(0.1, 0.9)


def day(number):
    return format_time(START + number * DAY)


@dataclass(frozen=True)
class Feature:
    name: str

    @property
    def kind(self):
        return self.name.split(" + ")[0]

    def has(self, trait):
        return trait in self.name.split(" + ")[1:]

    @property
    def today(self):
        """The number of the day at whose start the rule is judged."""
        return WINDOW_END + WINDOW if self.has("delay") else WINDOW_END

    @property
    def model(self):
        race = {}
        if self.has("probability"):
            race = {"probabilities": {"Black": "p_Black", "White": "p_White"}}
        attributes = {"race": race, "sex": {}, "grade": {}, "branch": {}}
        if self.kind == "override":
            attributes["recommendation"] = {}
        usual = {"attributes": attributes, "bucket": "1d", "expect_decisions_every": "never"}
        return usual | _KINDS[self.kind].model

    @property
    def rule(self):
        rule = {"name": "gap", "model": "loans", "by": ["race"], "window": f"{WINDOW}d"}
        rule |= _KINDS[self.kind].rule | {"evidence": "significant"}
        early = {"from": day(0), "to": day(BASELINE_END)}
        if self.kind != "scores":
            rule["reference"] = {"race": "White"}
        if self.has("drift"):
            rule |= {"baseline": early, "max_change": 0.02}
        else:
            rule["max_difference"] = 0.02
        if self.has("control"):
            rule["control_for"] = ["grade"]
        if self.has("estimated"):
            rule["estimate_labels"] = early
        if self.has("each"):
            rule["each"] = ["branch"]
        if self.has("delay"):
            rule["delay"] = f"{WINDOW}d"
        return rule

    @property
    def segment(self):
        return {"branch": "north"} if self.has("each") else {}

    @property
    def audit_options(self):
        """The options that tell an audit what the model's settings tell the service."""
        return [*_KINDS[self.kind].audit_options, *self.group_options]

    @property
    def group_options(self):
        options = ["--attribute", "race"]
        if self.has("probability"):
            options += ["--probability", "race:Black=p_Black"]
            options += ["--probability", "race:White=p_White"]
        return options

    @property
    def output(self):
        """The column that holds what the model gave."""
        return _KINDS[self.kind].columns[0]

    @cached_property
    def rows(self):
        """All that is true of each decision, with the race only if it is recorded."""
        return self._simulate(harm=1)

    @cached_property
    def harmless_rows(self):
        """The same applicants, under a model that never began to do harm."""
        return self._simulate(harm=0)

    def _simulate(self, harm):
        random = np.random.default_rng(21)
        needs_more = self.kind in ("tpr", "auc") or self.has("probability") or self.has("each")
        days = np.arange(self.today).repeat(400 if needs_more else 200)
        size = len(days)
        chance = random.choice([0.08, 0.92], size)
        black = random.random(size) < chance
        north = random.random(size) < 0.5
        chance_of_good, effect_of_grade = 0.65, 0.8
        if self.has("control"):
            chance_of_good, effect_of_grade = np.where(black & (days >= DECOY), 0.2, 0.8), 1.2
        good = random.random(size) < chance_of_good

        harmed = black & (days >= ONSET) & (days < WINDOW_END) & (north | (not self.has("each")))
        merit = random.normal(0, 1, size) + 0.1 + np.where(good, effect_of_grade, -effect_of_grade)
        if self.has("drift"):
            merit += 0.5 * black
        if self.has("each"):
            merit += 1.5 * (black & ~north & (days >= DECOY))
        harmed = harmed * harm
        score = chance_of_label = _score(merit - 1.6 * harmed)
        if self.kind == "auc":  # Here the harm is that the score says nothing.
            chance_of_label = _score(merit)
            score = np.where(harmed, random.permutation(score), score)

        rows = pd.DataFrame({"day": days, "job": np.arange(size) // _RANKING, "score": score})
        rows["time"] = START + days * DAY + DAY // 2
        rows["sex"] = random.choice(["Female", "Male"], size)
        rows["grade"] = np.where(good, "good", "poor")
        rows["branch"] = np.where(north, "north", "south")
        rows["label"] = (random.random(size) < chance_of_label).astype(float)
        rows["apr"] = (9 - 2 * merit + 2 * harmed).round(2)
        rows["paid"] = (9 - 2 * merit + random.normal(0, 1, size)).round(2)
        rows["rank"] = rows.groupby("job")["score"].rank("first", ascending=False).astype(int)
        rows["decision"] = (score >= 0.5).astype(int)
        if self.kind == "override":  # The model is even, and people overrule it.
            rows["recommendation"] = np.where(merit > -0.3, "pass", "fail")
        elif self.kind == "class":
            rows["decision"] = np.array(_CLASSES)[np.digitize(score, [0.3, 0.5])]
        elif self.kind in ("top", "exposure"):
            rows["decision"] = (rows["rank"] <= _RANKED["rank"]["top"]).astype(int)
        if self.has("probability"):
            rows["p_Black"], rows["p_White"] = chance, (1 - chance).round(2)
        else:
            rows["race"] = np.where(black, "Black", "White")
        return rows

    def logged(self, rows):
        """The columns that the lender logs, with only the labels that have come."""
        races = ["p_Black", "p_White"] if self.has("probability") else ["race"]
        log = rows[["time", "sex", "grade", "branch", *races, *_KINDS[self.kind].columns]].copy()
        if "label" in log:
            labelled_until = BASELINE_END if self.has("estimated") else WINDOW_END
            log["label"] = log["label"].where(rows["day"] < labelled_until).astype("Int64")
        return log

    def judged(self, rows, first=WINDOW_START, last=WINDOW_END):
        """The rows of the harmed segment in some days: by default, the rule's window."""
        rows = rows[rows["day"].between(first, last - 1)]
        return rows[rows["branch"] == "north"] if self.has("each") else rows

    def pair(self, rows, **changes):
        """The Black and the White applicants' figures, by hand."""
        if self.has("estimated"):  # The scores are calibrated, so each is the chance of a 1.
            rows = rows.assign(label=rows["score"])
        return by_hand.pair(rows, self.rule | changes, "Black", "White")
