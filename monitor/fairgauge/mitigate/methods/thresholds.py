"""A cut-off for each group."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import UNKNOWN
from fairgauge.mitigate.methods.base import MetaClassifier
from fairgauge.mitigate.methods.gaps import AMONG, Gaps, RateName
from fairgauge.mitigate.methods.inputs import TrainingRows, check_choice, check_range, group_codes
from fairgauge.mitigate.methods.scores import Scorer

Budget = Literal["top_k", "top_percent", "fpr", "tpr"]

LEGAL_WARNING = (
    "This method sets cut-offs that differ by group. In the United States, 42 U.S.C. 2000e-2(l) "
    "forbids cut-offs that differ by race, colour, religion, sex or national origin in employment "
    "tests, and other laws may apply to other decisions. Take legal advice before you use it."
)


def _levels(scores: Floats, counted: Floats) -> Floats:
    """The rate among the `counted` scores at which each score is reached; ties count half."""
    ordered = np.sort(counted)
    below = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    return np.asarray((2 * len(ordered) - below) / (2 * len(ordered)))


@dataclass(eq=False, repr=False, kw_only=True)
class _Thresholds(MetaClassifier):
    """Cut-offs that take each group from its highest score down to a common level of a rate."""

    stage = "after"
    needs_attribute = True
    warning = LEGAL_WARNING

    metric: RateName = "selection_rate"
    cutoff: float = 0.5

    def _last(self, scores: Floats, levels: Floats, y: Ints) -> tuple[float, float]:
        """The last level to take, and the lowest score to take on that level."""
        raise NotImplementedError

    def _fit(self, rows: TrainingRows) -> None:
        check_choice("metric", self.metric, get_args(RateName))
        check_range("cutoff", self.cutoff)
        gaps = Gaps(rows, self.metric)
        self.scorer_ = Scorer(self.estimator, self.random_state)
        scores = self.scorer_.fit(rows)
        common = _levels(scores, scores[np.isin(rows.y, AMONG[self.metric])])
        levels, members = common.copy(), {code: rows.codes == code for code, _ in gaps.cells}
        for cell, in_group in enumerate(members.values()):
            levels[in_group] = _levels(scores[in_group], scores[gaps.cell_of == cell])
        level, lowest = self._last(scores, levels, rows.y)

        def threshold(scores: Floats, levels: Floats) -> float:
            taken = (levels < level) | ((levels == level) & (scores >= lowest))
            return 0.0 if taken.all() else float(scores[taken].min(initial=np.inf))

        self.groups_ = rows.groups
        self.thresholds_ = dict.fromkeys([*rows.groups, UNKNOWN], threshold(scores, common))
        for code, in_group in members.items():
            self.thresholds_[rows.groups[code]] = threshold(scores[in_group], levels[in_group])

    def _score(self, X: pd.DataFrame, groups: Any) -> Floats:
        return self.scorer_.score(X)

    def _decide(self, X: pd.DataFrame, groups: Any, scores: Floats) -> Bools:
        codes = group_codes(groups, len(X), self.groups_)
        thresholds = np.array([self.thresholds_[name] for name in (*self.groups_, UNKNOWN)])
        return np.asarray(scores >= thresholds[codes])


@dataclass(eq=False, repr=False, kw_only=True)
class GroupThresholds(_Thresholds):
    """Gives each group the cut-off at which its `metric` is nearest to `target`.

    With no `target`, that is the rate that everyone together has at `cutoff`. `estimator` is a
    classifier to train, or the name of a column of scores. `thresholds_` holds the cut-offs; small,
    unknown and new groups share one. Cut-offs by group can be unlawful: see `warning`.
    """

    target: float | None = None

    def _last(self, scores: Floats, levels: Floats, y: Ints) -> tuple[float, float]:
        target = self.target
        if target is None:
            target = float(np.mean(scores[np.isin(y, AMONG[self.metric])] >= self.cutoff))
        check_range("target", target)
        # Rows exactly on the level have the label that the rate ignores: worth taking if positive.
        return target, 0 if self.metric == "fpr" else np.inf


@dataclass(eq=False, repr=False, kw_only=True)
class BalancedGroupThresholds(_Thresholds):
    """Gives the groups an equal `metric` while everyone together keeps to a budget.

    `amount` is a count of the rows given to `fit` for `top_k`, 0 to 100 for `top_percent`, and a
    rate for `fpr` and `tpr`. With none, it is what `cutoff` gives. Tied scores in a group go the
    same way, so `tpr` is at least the amount and the others at most. The rest is as in
    `GroupThresholds`, and so is the `warning`.
    """

    budget: Budget = "top_percent"
    amount: float | None = None

    def _last(self, scores: Floats, levels: Floats, y: Ints) -> tuple[float, float]:
        check_choice("budget", self.budget, get_args(Budget))
        counted = np.isin(y, AMONG.get(self.budget, (0, 1)))
        allowed = float((scores[counted] >= self.cutoff).sum())
        if self.amount is not None:
            whole = {"top_k": len(y), "top_percent": 100}.get(self.budget, 1)
            check_range(f"the amount of {self.budget}", self.amount, high=whole)
            allowed = round(self.amount * counted.sum() / whole, 6)
        # The first step takes nobody; each further one takes the rows of one level and score.
        steps, step_of = np.unique(np.column_stack([levels, -scores]), axis=0, return_inverse=True)
        spent = np.append(0, np.bincount(step_of.ravel(), counted).cumsum())
        if self.budget == "tpr":
            count = spent.searchsorted(allowed)
        else:
            count = spent.searchsorted(allowed, "right") - 1
        return (steps[count - 1, 0], -steps[count - 1, 1]) if count else (-np.inf, np.inf)
