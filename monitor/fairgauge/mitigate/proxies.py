"""Which features reveal a group: alone, in pairs and all together.

Everything is learnt and chosen on some rows and measured on the others, as the AUC of telling one
group from the rest. A feature's model is the group's share in each of its cells, so it needs no
order among the values: a postcode counts whether it was read as text or as a number.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.measure.intervals import Z_95
from fairgauge.mitigate.diagnosis_records import Proxies, Proxy, Strength, TellingValue
from fairgauge.mitigate.methods.estimators import boosting
from fairgauge.mitigate.splitting import deal

STRENGTHS: dict[Strength, float] = {"strong": 0.8, "moderate": 0.65, "weak": 0.55}
"""The least AUC of each strength."""
LEAST_GAIN = 0.02
"""The AUC that a pair must add to the better of its two features."""

_FALSE_FINDS = 0.01
"""The chance of calling any feature a proxy when none is. Pairs have the same again."""
_MOST_ROWS = 100_000
_MOST_SCREENED = 20_000
_PRIOR_ROWS = 5
"""Each cell starts with so many average rows, so that a cell of one row says little."""
_FOLDS = 5
_PAIR_BINS, _PAIR_CATEGORIES = 8, 30
_CANDIDATES, _LEADERS = 8, 3


def find_proxies(features: pd.DataFrame, names: Sequence[str], codes: Ints, seed: int) -> Proxies:
    """How well the features reveal the groups in `names`. `codes` has each row's position there."""
    rows = np.random.default_rng(seed).permutation(len(codes))[:_MOST_ROWS]
    study = _Study(features.iloc[rows], codes[rows], seed)
    # Of two groups, each is the rest of the other, so one is enough.
    groups = [1] if len(names) == 2 else list(range(len(names)))
    alone = {(name, group): study.alone(name, group) for name in features for group in groups}

    singles = []
    for name in features:
        by_group = (_proxy([name], names[g], alone[name, g], len(alone)) for g in groups)
        single = _ranked(by_group)[0]
        if single["strength"]:
            single["how"] = study.telling_value(name, names.index(single["group"]))
        singles.append(single)

    candidates, pairs = study.candidates(groups), []
    for pair, group in candidates:
        auc = study.jointly(pair, [pair], group)
        better = max((alone[name, group] for name in pair), key=lambda single: single.value)
        least_gain = max(LEAST_GAIN, _critical_z(len(candidates)) * auc.error_against(better))
        if auc.value - better.value >= least_gain:
            pairs.append(_proxy(pair, names[group], auc, len(candidates)))
            pairs[-1]["alone"] = better.value

    useful_pairs, all_features = [proxy["features"] for proxy in pairs], list(features)
    together = [
        _proxy(all_features, names[g], study.jointly(all_features, useful_pairs, g), len(groups))
        for g in groups
    ]
    return Proxies(
        single=_ranked(singles),
        pairs=_ranked(proxy for proxy in pairs if proxy["strength"]),
        together=_ranked(together),
    )


def _proxy(features: Sequence[str], group: str, auc: "_HeldOutAuc", tests: int) -> Proxy:
    """The record of an AUC. It has a strength only if it is beyond chance, among so many tests."""
    strength = None
    if auc.value - 0.5 > _critical_z(tests) * auc.error_by_chance:
        strength = next((name for name, least in STRENGTHS.items() if auc.value >= least), None)
    return Proxy(
        features=list(features),
        group=group,
        auc=auc.value,
        interval=auc.interval,
        strength=strength,
    )


def _critical_z(tests: int) -> float:
    """How many standard errors a find must clear, by Bonferroni's correction for `tests`."""
    return float(-ndtri(_FALSE_FINDS / tests))


def _ranked(proxies: Iterable[Proxy]) -> list[Proxy]:
    """The proxies by the low end of their interval, so that a small group's luck does not lead."""
    return sorted(proxies, key=lambda proxy: (not proxy["strength"], -proxy["interval"][0]))


@dataclass(frozen=True)
class _HeldOutAuc:
    """The AUC of telling a group's members from the others, with DeLong's standard errors."""

    members: Floats
    """For each member, the share of the others that score lower."""
    others: Floats
    error_by_chance: float
    """The standard error if the scores said nothing. DeLong's can be 0 for a small group."""

    @classmethod
    def of(cls, scores: Floats, member: Bools) -> "_HeldOutAuc":
        ranks, inside, outside = rankdata(scores), member.sum(), (~member).sum()
        return cls(
            (ranks[member] - rankdata(scores[member])) / outside,
            (ranks[~member] - rankdata(scores[~member])) / inside,
            float(ranks.std() / len(ranks) * np.sqrt(1 / inside + 1 / outside)),
        )

    @property
    def value(self) -> float:
        return float(self.members.mean())

    @property
    def interval(self) -> list[float]:
        spread = Z_95 * _error(self.members, self.others)
        return [max(self.value - spread, 0), min(self.value + spread, 1)]

    def error_against(self, other: "_HeldOutAuc") -> float:
        return _error(self.members - other.members, self.others - other.others)


def _error(*samples: Floats) -> float:
    return float(np.sqrt(sum(sample.var(ddof=1) / len(sample) for sample in samples)))


def _cells_by_value(feature: pd.Series) -> Ints:
    """A cell for each value, the commonest first, and missing as one of them."""
    cells = pd.factorize(feature, use_na_sentinel=False)[0]
    ranks: Ints = np.argsort(np.argsort(-np.bincount(cells), kind="stable"))[cells]
    return ranks


def _cells_by_quantile(feature: pd.Series, count: int) -> Ints:
    """A cell for each of `count` ranges of a number, and cell 0 where it is missing."""
    edges = np.unique(feature.quantile(np.arange(1, count) / count))
    return np.where(feature.isna(), 0, 1 + np.searchsorted(edges, feature))


def _skill(cells: Ints, member: Bools) -> float:
    """How much of the squared error the cells remove, with each row left out of its own."""
    sizes, hits, share = np.bincount(cells), np.bincount(cells, member), member.mean()
    smoothed, rest = hits + _PRIOR_ROWS * share, sizes - 1 + _PRIOR_ROWS
    error = hits @ (1 - (smoothed - 1) / rest) ** 2 + (sizes - hits) @ (smoothed / rest) ** 2
    return float(1 - error / (len(cells) * share * (1 - share))) if 0 < share < 1 else 0.0


class _Study:
    """The rows, split into those that teach and those that measure, and each feature's cells."""

    def __init__(self, features: pd.DataFrame, codes: Ints, seed: int) -> None:
        self._features, self._codes, self._seed = features, codes, seed
        parts = deal(codes, (0, 1, 0, 1, 0), seed)
        self._learn, self._held = np.flatnonzero(parts == 0), np.flatnonzero(parts == 1)
        self._folds = deal(codes[self._learn], tuple(range(_FOLDS)), seed)
        self._codings = {
            name: [_cells_by_value(feature)]
            + [
                _cells_by_quantile(feature, count)
                for count in (4, 16, 64)
                if feature.dtype.kind == "f"
            ]
            for name, feature in features.items()
        }
        self._coarse = {
            name: _cells_by_quantile(feature, _PAIR_BINS)
            if feature.dtype.kind == "f" and feature.nunique() > _PAIR_CATEGORIES // 2
            else np.minimum(self._codings[name][0], _PAIR_CATEGORIES)
            for name, feature in features.items()
        }

    def _cells(self, name: str, group: int) -> tuple[float, Ints]:
        """The skill and the cells of the way to divide a feature that tells the group best."""
        member = self._codes[self._learn] == group
        rated = ((_skill(cells[self._learn], member), cells) for cells in self._codings[name])
        return max(rated, key=lambda rating: rating[0])

    def _crossed(self, pair: Sequence[str], rows: Ints | slice) -> Ints:
        """The cells of a pair of features: one for each combination of their coarse cells."""
        return self._coarse[pair[0]][rows] * (_PAIR_CATEGORIES + 1) + self._coarse[pair[1]][rows]

    def _shares(self, cells: Ints, group: int, taught: Ints, asked: Ints) -> Floats:
        """The group's share among the `taught` rows in the cell of each `asked` row."""
        member, count = self._codes[taught] == group, cells.max() + 1
        hits = np.bincount(cells[taught], member, count) + _PRIOR_ROWS * member.mean()
        shares: Floats = hits / (np.bincount(cells[taught], minlength=count) + _PRIOR_ROWS)
        return shares[cells[asked]]

    def _cross_fitted(self, cells: Ints, group: int) -> Floats:
        """The group's share in each row's cell, learnt without that row."""
        shares = np.empty(len(cells))
        shares[self._held] = self._shares(cells, group, self._learn, self._held)
        for fold in range(_FOLDS):
            taught, asked = self._learn[self._folds != fold], self._learn[self._folds == fold]
            shares[asked] = self._shares(cells, group, taught, asked)
        return shares

    def alone(self, name: str, group: int) -> _HeldOutAuc:
        shares = self._shares(self._cells(name, group)[1], group, self._learn, self._held)
        return _HeldOutAuc.of(shares, self._codes[self._held] == group)

    def telling_value(self, name: str, group: int) -> TellingValue:
        """How many cells the feature has, and the one in which the group most stands out."""
        cells, member = self._cells(name, group)[1], self._codes == group
        sizes, hits = np.bincount(cells), np.bincount(cells, member)
        best = ((hits - sizes * member.mean()) / np.sqrt(sizes + _PRIOR_ROWS)).argmax()
        values = self._features[name][cells == best].dropna()
        ends = (values.min(), values.max()) if values.nunique() > 1 else values[:1]
        shown = [f"{end:.10g}" if isinstance(end, float) else str(end) for end in ends]
        return {
            "cells": int(np.count_nonzero(sizes)),
            "where": " to ".join(shown) or "missing",
            "rows": int(sizes[best]),
            "share": float(hits[best] / sizes[best]),
            "share_overall": float(member.mean()),
        }

    def jointly(
        self, names: Sequence[str], pairs: Iterable[Sequence[str]], group: int
    ) -> _HeldOutAuc:
        """Boosting on the numbers, and on the group's share in each feature's and pair's cells."""
        cells = [self._cells(name, group)[1] for name in names]
        cells += [self._crossed(pair, slice(None)) for pair in pairs]
        numbers = self._features[list(names)].select_dtypes("number")
        shares = [self._cross_fitted(coding, group) for coding in cells]
        matrix = np.column_stack([numbers, *shares])
        member = self._codes == group
        model = boosting(num_leaves=12, learning_rate=0.07, reg_lambda=5, random_state=self._seed)
        model.fit(matrix[self._learn], member[self._learn])
        scores = np.asarray(model.booster_.predict(matrix[self._held]))
        return _HeldOutAuc.of(scores, member[self._held])

    def candidates(self, groups: Sequence[int]) -> list[tuple[tuple[str, ...], int]]:
        """The pairs that are worth a model, each with the group that it may reveal.

        Every pair is screened by its table, so two features that say nothing alone are seen.
        """
        rows, names = self._learn[:_MOST_SCREENED], list(self._features)
        members = {group: self._codes[rows] == group for group in groups}
        skills = {(name, g): self._cells(name, g)[0] for name in names for g in groups}
        gains: dict[tuple[str, ...], tuple[float, int]] = {}
        for pair in combinations(names, 2):
            cells = self._crossed(pair, rows)
            gains[pair] = max(
                (_skill(cells, members[g]) - max(skills[name, g] for name in pair), g)
                for g in groups
            )
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:_CANDIDATES]
        chosen = {pair: gains[pair][1] for pair in best if gains[pair][0] > 0}
        # The table of two features with many values is too thin to show what they add up to.
        group = max(skills, key=skills.__getitem__)[1]
        leaders = sorted(names, key=lambda name: -skills[name, group])[:_LEADERS]
        for pair in combinations([name for name in names if name in leaders], 2):
            chosen.setdefault(pair, group)
        return list(chosen.items())
