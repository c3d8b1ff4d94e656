"""Dropping, repeating or making up rows until every group has the same base rate."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.neighbors import NearestNeighbors

from fairgauge.base.arrays import Ints
from fairgauge.mitigate.encoding import Encoder, kind_of, numbers
from fairgauge.mitigate.methods.base import DataCorrection
from fairgauge.mitigate.methods.inputs import TrainingData, TrainingRows, check_choice, check_range

Strategy = Literal["under", "over", "smote"]
_NEIGHBOURS = 5


@dataclass(eq=False, repr=False, kw_only=True)
class PrevalenceSampling(DataCorrection):
    """Samples each group towards everyone's base rate; `strength` under 1 goes part of the way.

    `under` drops rows of the label that a group has too much of. `over` repeats rows of the other
    label, and `smote` makes new ones between neighbours. A group with one label is left alone.
    The corrected frame keeps the index of the row that each of its rows came from.
    """

    strategy: Strategy = "under"
    strength: float = 1.0

    def _correct(self, rows: TrainingRows) -> TrainingData:
        check_choice("strategy", self.strategy, get_args(Strategy))
        check_range("strength", self.strength)
        strata = 2 * rows.codes + rows.y
        sampler_class = RandomUnderSampler if self.strategy == "under" else RandomOverSampler
        positions = np.arange(len(strata))[:, None]
        sampler = sampler_class(sampling_strategy=self._sizes(rows), random_state=self.random_state)
        taken = sampler.fit_resample(positions, strata)[0].ravel()
        if self.strategy == "under":
            taken.sort()
        X = rows.X.iloc[taken]
        if self.strategy == "smote":
            X = _smote(rows.X, strata, taken[len(strata) :], self.random_state)
        return replace(rows, X=X, y=rows.y[taken], codes=rows.codes[taken]).data()

    def _sizes(self, rows: TrainingRows) -> dict[int, int]:
        """The new size of each stratum that changes. A stratum is 2 * the group's code + label."""
        sizes, overall = {}, rows.prevalence
        for code, members in enumerate(rows.members_by_group()):
            if 0 < (base_rate := rows.y[members].mean()) < 1:
                wanted = base_rate + self.strength * (overall - base_rate)
                label = int((base_rate > wanted) == (self.strategy == "under"))
                odds = wanted / (1 - wanted) if label else (1 - wanted) / wanted
                sizes[2 * code + label] = max(1, round(odds * (rows.y[members] != label).sum()))
        return sizes


def _smote(X: pd.DataFrame, strata: Ints, parents: Ints, random_state: int | None) -> pd.DataFrame:
    """X and a new row for each parent. (imbalanced-learn's SMOTE refuses missing values.)

    Its numbers lie up to halfway to a neighbour's; its text, dates and gaps are the parent's.
    """
    random, matrix = np.random.default_rng(random_state), Encoder().fit_transform(X)
    partners = parents.copy()
    for stratum in np.unique(strata[parents]):
        members, new = np.flatnonzero(strata == stratum), strata[parents] == stratum
        if count := min(_NEIGHBOURS, len(members) - 1):
            search = NearestNeighbors(n_neighbors=count + 1).fit(matrix[members])
            near = search.kneighbors(matrix[parents[new]], return_distance=False)
            # The nearest is the parent itself.
            which = random.integers(1, count + 1, len(near))
            partners[new] = members[near[np.arange(len(near)), which]]
    step = random.uniform(0, 0.5, len(parents))
    grown = pd.concat([X, X.iloc[parents]])
    for name, column in X.items():
        if kind_of(column) == "number":
            values = numbers(column)
            moved = values[parents] + step * np.nan_to_num(values[partners] - values[parents])
            grown[name] = np.concatenate([values, moved])
    return grown
