"""SHAP values of a model's scores, and what they say about a gap.

A row's values add up to its score less a constant. So the difference of two groups' mean values
divides the gap in their mean scores among the features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from fairgauge.base.arrays import Floats, Ints
from fairgauge.measure.intervals import Z_95
from fairgauge.mitigate.diagnosis_records import ExplainedGap, GapPart, Importance
from fairgauge.mitigate.methods.estimators import LIGHTGBM
from fairgauge.mitigate.splitting import deal
from fairgauge.mitigate.trained import Trained

_ROWS_OF_A_MODEL, _ROWS_OF_A_LOG = 800, 6000
_LEAST_PER_GROUP = 60
_BACKGROUND = 24
_MOST_TAUGHT = 100_000
_ROWS_PER_CODE = 10


@dataclass(frozen=True)
class ShapValues:
    """The SHAP values of a sample of rows. `rows` has their positions among the scores."""

    rows: Ints
    values: pd.DataFrame
    """A column for each feature, and a row for each of `rows`."""
    fidelity: float | None = None
    """For a stand-in, the share of the scores' variance that it gets right on unseen rows."""


def _spread(rows: Ints, scores: Floats, count: int, seed: int) -> Ints:
    """Some of the rows, at even steps through their scores, so that the mean stays as it is."""
    order = np.lexsort((np.random.default_rng(seed).random(len(rows)), scores[rows]))
    steps: Ints = np.unique(((np.arange(count) + 0.5) / count * len(rows)).astype(int))
    return rows[order[steps]]


def _sample(scores: Floats, codes: Ints, budget: int, seed: int) -> Ints:
    """The rows to explain: about `budget` in all, and as many from each group."""
    groups = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    per_group = max(budget // len(groups), _LEAST_PER_GROUP)
    return np.concatenate([_spread(rows, scores, per_group, seed) for rows in groups])


def explain_model(
    model: Trained,
    features: pd.DataFrame,
    attribute: str,
    groups: Any,
    scores: Floats,
    codes: Ints,
    seed: int,
) -> ShapValues:
    """Permutation SHAP on the user's own columns. The group is one too, if the model reads it."""
    import shap  # It takes seconds, and a log does not need it.

    rows = _sample(scores, codes, _ROWS_OF_A_MODEL, seed)
    pool = np.concatenate([rows, _spread(np.arange(len(scores)), scores, _BACKGROUND, seed)])
    columns = {name: column.iloc[pool].array for name, column in features.items()}
    names = list(columns)
    if model.needs_attribute:
        names.append(f"{attribute} (told to the model)")

    # SHAP mixes numbers only. So it mixes positions in the pool, and each stands for its value.
    def score(positions: Any) -> Floats:
        positions = positions.astype(int)
        mixed = {name: column[positions[:, n]] for n, (name, column) in enumerate(columns.items())}
        return model.scores(pd.DataFrame(mixed), groups.take(pool[positions[:, -1]], axis=0))

    positions = np.repeat(np.arange(len(pool), dtype=float)[:, None], len(names), axis=1)
    state = np.random.get_state()  # SHAP seeds and draws from numpy's global generator.
    try:
        explainer = shap.PermutationExplainer(score, positions[len(rows) :], seed=seed)
        values = explainer(positions[: len(rows)], max_evals=2 * len(names) + 1, silent=True).values
    finally:
        np.random.set_state(state)
    return ShapValues(rows, pd.DataFrame(values, columns=names))


def explain_log(features: pd.DataFrame, scores: Floats, codes: Ints, seed: int) -> ShapValues:
    """Tree SHAP on a stand-in: boosting that learns to give the logged scores."""
    numbers = features.select_dtypes("number")
    # Whole numbers may be codes, as postcodes are, so they are offered as categories too.
    codes_of = {
        name: pd.factorize(column, use_na_sentinel=False)[0]
        for name, column in features.items()
        if name not in numbers or _may_be_codes(column)
    }
    matrix, sources = np.column_stack([numbers, *codes_of.values()]), [*numbers, *codes_of]
    sample = np.random.default_rng(seed).permutation(len(scores))[:_MOST_TAUGHT]
    is_held_out = deal(codes[sample], (0, 0, 0, 1), seed) == 1
    model = LGBMRegressor(**LIGHTGBM, min_data_per_group=_ROWS_PER_CODE, random_state=seed)
    categories = list(range(numbers.shape[1], len(sources)))
    model.fit(
        matrix[sample[~is_held_out]], scores[sample[~is_held_out]], categorical_feature=categories
    )
    error = np.mean(
        (model.booster_.predict(matrix[sample[is_held_out]]) - scores[sample[is_held_out]]) ** 2
    )
    rows = _sample(scores, codes, _ROWS_OF_A_LOG, seed)
    values = np.asarray(model.booster_.predict(matrix[rows], pred_contrib=True))[:, :-1]
    fidelity = float(max(1 - error / scores.var(), 0))
    by_feature = pd.DataFrame(values.T).groupby(np.array(sources)).sum().T
    return ShapValues(rows, by_feature[list(features)], fidelity)


def _may_be_codes(column: pd.Series) -> bool:
    return bool(column.nunique() * _ROWS_PER_CODE <= len(column) and not (column % 1).any())


def importance(explanation: ShapValues, names: Sequence[str], codes: Ints) -> list[Importance]:
    """Each feature's mean absolute SHAP value in each group, the most important first."""
    means = explanation.values.abs().groupby(codes[explanation.rows]).mean()
    return [
        {"feature": feature, "groups": dict(zip(names, means[feature].tolist(), strict=True))}
        for feature in means.mean().sort_values(ascending=False, kind="stable").index
    ]


def _difference(values: Any, reference: Any) -> tuple[float, list[float]]:
    """The difference of two samples' means, and its 95% interval."""
    gap = float(values.mean() - reference.mean())
    spread = Z_95 * float(np.sqrt(sum(v.var(ddof=1) / len(v) for v in (values, reference))))
    return gap, [gap - spread, gap + spread]


def gaps(
    explanation: ShapValues, scores: Floats, names: Sequence[str], codes: Ints
) -> list[ExplainedGap]:
    """Each group's gap in mean score to the first group, by feature. The surest comes first."""
    explained = [_gap(explanation, scores, names, codes, code) for code in range(1, len(names))]
    return sorted(explained, key=lambda gap: np.ptp(gap["interval"]) / max(abs(gap["gap"]), 1e-12))


def _gap(
    explanation: ShapValues, scores: Floats, names: Sequence[str], codes: Ints, code: int
) -> ExplainedGap:
    whole, (low, high) = _difference(scores[codes == code], scores[codes == 0])
    beyond_chance = low * high > 0
    sampled, parts = codes[explanation.rows], []
    for feature, values in explanation.values.items():
        gap, interval = _difference(values[sampled == code], values[sampled == 0])
        # A share of a gap that may be nothing means nothing.
        share = gap / whole if beyond_chance else None
        parts.append(GapPart(feature=feature, gap=gap, interval=interval, share=share))
    parts.sort(key=lambda part: -abs(part["gap"]))
    return ExplainedGap(
        group=names[code],
        reference=names[0],
        gap=whole,
        interval=[low, high],
        beyond_chance=beyond_chance,
        features=parts,
        unexplained=whole - sum(part["gap"] for part in parts),
    )
