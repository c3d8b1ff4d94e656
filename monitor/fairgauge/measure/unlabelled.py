"""Applies a model's `unlabelled`: the label that is assumed when none has come in time."""

from dataclasses import replace

import numpy as np

from fairgauge.base.times import ALL_TIME
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import SIDES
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
    signs = replace(counts.signs, real_labels=real, assumed_labels=assumed, assumed_before=edge)
    return replace(counts.with_statistics(outcomes), signs=signs)
