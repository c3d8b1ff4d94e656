"""Applies a model's `unlabelled`: the label that is assumed when none has come in time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.times import ALL_TIME
from fairgauge.config.model import Model, Unlabelled
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, Family
from fairgauge.counts.probabilities import Term, split_terms
from fairgauge.counts.statistics import OUTCOMES, SIDES, Statistics
from fairgauge.counts.sums import merge_rows


def silence_ends(model: Model, now: float) -> int:
    """The edge before which `unlabelled` applies: every decision there has waited long enough."""
    if model.unlabelled is None:
        return ALL_TIME[0]
    return int((now - model.unlabelled.after) // model.bucket) * model.bucket


def assume_labels(counts: Counts, model: Model, now: float) -> Counts:
    """The counts with assumed labels. Nothing is stored, so a real label still replaces one."""
    if model.unlabelled is None:
        return counts
    edge, unlabelled = silence_ends(model, now), model.unlabelled
    is_old = counts.buckets < edge
    real, assumed = np.zeros((2, len(is_old)), np.int64)
    for *labelled, waiting in _sides(unlabelled):
        real += counts.statistics.total(labelled) * is_old
        assumed += counts.statistics.total([waiting]) * is_old
    real, assumed = (merge_rows(np.column_stack([counts.buckets, n]), 1) for n in (real, assumed))

    def with_labels(split: Counts) -> Counts:
        rows: dict[Family, Ints] = {
            "scores": _in_scores(split.scores, unlabelled, edge),
            "probabilities": _in_probabilities(split.probabilities, unlabelled, edge),
        }
        split = split.with_statistics(_in_outcomes(split, unlabelled, edge)).with_rows(rows)
        feed_health = replace(
            split.feed_health, real_labels=real, assumed_labels=assumed, assumed_before=edge
        )
        return replace(split, feed_health=feed_health)

    return counts.everywhere(with_labels)


def _sides(unlabelled: Unlabelled) -> list[Sequence[str]]:
    """For each side that it applies to, the outcomes with a label of 0, of 1, and with none."""
    return [names for side, names in SIDES.items() if unlabelled.among in (side, "all")]


def _in_outcomes(counts: Counts, unlabelled: Unlabelled, edge: int) -> Statistics:
    """The outcomes, with labels assumed in the buckets before the edge."""
    outcomes = counts.statistics
    for *labelled, waiting in _sides(unlabelled):
        silent = outcomes.total([waiting]) * (counts.buckets < edge)
        outcomes = outcomes.moved(waiting, labelled[unlabelled.label], silent)
    return outcomes


def _in_scores(rows: Ints, unlabelled: Unlabelled, edge: int) -> Ints:
    """The rows of the family `scores`, with labels assumed in the buckets before the edge."""
    rows = rows.copy()
    column = dict(zip(COLUMNS["scores"], rows.T, strict=True))
    positive = column["positive"] - column["positive_0"] - column["positive_1"]
    negative = column["n"] - column["label_0"] - column["label_1"] - positive
    is_old = column["bucket"] < edge
    positive *= is_old & (unlabelled.among != "negative")
    negative *= is_old & (unlabelled.among != "positive")
    column[f"label_{unlabelled.label}"] += positive + negative
    column[f"positive_{unlabelled.label}"] += positive
    return rows


def _in_probabilities(rows: Ints, unlabelled: Unlabelled, edge: int) -> Ints:
    """The rows of the family `probabilities`, with labels assumed in the same way."""
    rows = rows.copy()
    bucket, _, term, *_ = rows.T
    kind, _, place = split_terms(term)
    is_old = (bucket < edge) & np.isin(kind, [Term.OUTCOME, Term.SCORE])
    for names in _sides(unlabelled):
        waiting, labelled = (OUTCOMES.index(names[n]) for n in (2, unlabelled.label))
        term[is_old & (place == waiting)] += Term.OUTCOME.code(0, labelled - waiting)
    return rows
