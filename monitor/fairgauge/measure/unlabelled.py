"""Applies a model's `unlabelled`: the label that is assumed when none has come in time."""

from dataclasses import replace

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.times import ALL_TIME
from fairgauge.config.model import Model, Unlabelled
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, Family
from fairgauge.counts.probabilities import Term, split_terms
from fairgauge.counts.statistics import OUTCOMES, SIDES
from fairgauge.counts.sums import merge_rows


def silence_ends(model: Model, now: float) -> int:
    """The edge before which `unlabelled` applies: every decision there has waited long enough."""
    if model.unlabelled is None:
        return ALL_TIME[0]
    return int((now - model.unlabelled.after) // model.bucket) * model.bucket


def assume_labels(counts: Counts, model: Model, now: float) -> Counts:
    """Nothing is stored, so a real label still replaces an assumed one."""
    if model.unlabelled is None:
        return counts
    edge, outcomes = silence_ends(model, now), counts.statistics
    old = counts.buckets < edge
    real, assumed = np.zeros((2, len(old)), np.int64)
    for side, (*labelled, waiting) in SIDES.items():
        if model.unlabelled.among in (side, "all"):
            silent = outcomes.total([waiting]) * old
            real += outcomes.total(labelled) * old
            assumed += silent
            outcomes = outcomes.moved(waiting, labelled[model.unlabelled.label], silent)
    real, assumed = (merge_rows(np.column_stack([counts.buckets, n]), 1) for n in (real, assumed))
    feed_health = replace(
        counts.feed_health, real_labels=real, assumed_labels=assumed, assumed_before=edge
    )
    rows: dict[Family, Ints] = {
        "scores": _in_scores(counts.scores, model.unlabelled, edge),
        "probabilities": _in_probabilities(counts.probabilities, model.unlabelled, edge),
    }
    return replace(counts.with_statistics(outcomes).with_rows(rows), feed_health=feed_health)


def _in_scores(rows: Ints, unlabelled: Unlabelled, edge: int) -> Ints:
    own = dict(zip(COLUMNS["scores"], (rows := rows.copy()).T, strict=True))
    positive = own["positive"] - own["positive_0"] - own["positive_1"]
    negative = own["n"] - own["label_0"] - own["label_1"] - positive
    old = own["bucket"] < edge
    positive *= old & (unlabelled.among != "negative")
    negative *= old & (unlabelled.among != "positive")
    own[f"label_{unlabelled.label}"] += positive + negative
    own[f"positive_{unlabelled.label}"] += positive
    return rows


def _in_probabilities(rows: Ints, unlabelled: Unlabelled, edge: int) -> Ints:
    bucket, _, term, *_ = (rows := rows.copy()).T
    kind, _, place = split_terms(term)
    old = (bucket < edge) & np.isin(kind, [Term.OUTCOME, Term.SCORE])
    for side, names in SIDES.items():
        if unlabelled.among in (side, "all"):
            waiting, labelled = (OUTCOMES.index(names[n]) for n in (2, unlabelled.label))
            term[old & (place == waiting)] += Term.OUTCOME.code(0, labelled - waiting)
    return rows
