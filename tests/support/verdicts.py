"""The evaluator on counts written out in a test."""

from dataclasses import replace

import numpy as np

from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.feed_health import FeedHealth, Lag
from fairgauge.counts.score_bins import score_bin
from fairgauge.policy.evaluate.describing import describe
from fairgauge.policy.evaluate.evaluator import all_verdicts, evaluate
from fairgauge.policy.spec.versions import PolicyFile
from support.project import HIRING, HOUR, NOW, policy_text


def row(selected=0, size=0, *, tp=0, fp=0, tn=0, fn=0, hours_ago=100, scores=None, **group):
    """`selected` of `size` decisions with no label, beside any labelled ones."""
    outcomes = [tn, fn, size - selected, fp, tp, selected, 0]
    return int(NOW // HOUR - hours_ago) * HOUR, tuple(sorted(group.items())), outcomes, scores or {}


def counts_of(rows):
    outcomes = [[time, cell, *values] for cell, (time, _, values, _) in enumerate(rows)]
    scores = [
        [time, cell, score_bin(score), n, *[0] * 6]
        for cell, (time, _, _, histogram) in enumerate(rows)
        for score, n in histogram.items()
    ]
    return Counts(
        [pairs for _, pairs, _, _ in rows],
        np.array(outcomes, np.int64).reshape(-1, 9),
        np.array(scores, np.int64).reshape(-1, 10),
    )


def assessments(rule, *rows, favourable="positive", caught_up_at=NOW):
    policy = PolicyFile.parse(
        policy_text(rule, name="hiring-fairness", version="2026.1"), "p"
    ).policy
    models = {"hiring": Model(**HIRING).model_copy(update={"favourable": favourable})}
    counts = replace(counts_of(rows), feed_health=FeedHealth(lags=[Lag(None, caught_up_at, NOW)]))
    return evaluate([policy], models, {"hiring": counts}, NOW)


def verdict_list(rule, *rows, **options):
    return [describe(verdict) for verdict in all_verdicts(assessments(rule, *rows, **options))]


def judge(rule, *rows, **options):
    """The verdicts by their segment's and group's values, joined by spaces."""
    found = verdict_list(rule, *rows, **options)
    named = {" ".join((v["segment"] | v["group"]).values()): v for v in found}
    assert len(named) == len(found)
    return named


def statuses(rule, *rows, **options):
    return {name: verdict["status"] for name, verdict in judge(rule, *rows, **options).items()}
