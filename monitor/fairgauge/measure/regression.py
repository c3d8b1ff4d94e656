"""What each group's figure would be if it had everyone's terms, by logit or by least squares.

Source: the figures are the predictive margins of Graubard and Korn (1999), "Predictive margins with
survey data", with errors by the delta method from the covariance of White (1980), "A
heteroskedasticity-consistent covariance matrix estimator and a direct test for heteroskedasticity".
Taking at least the model's own variance, and the second fit, are fairgauge's own steps.

The second group's price is 0.25 higher at every LTV, and its LTVs are higher too:

>>> from fairgauge.measure.design import Term
>>> group, ltv = np.repeat([0, 1], 50), np.concatenate([np.arange(50.0), np.arange(50.0) + 10])
>>> design = Design(group, [Term("ltv", ltv)], knots=2)
>>> fit = regress(design, 5 + ltv / 10 + group / 4, is_rate=False)
>>> fit.averages.round(2).tolist(), round(fit.contrast(1, 0).coefficient, 2)
([7.95, 8.2], 0.25)
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.measure import contrast
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.design import Design
from fairgauge.measure.mean import Mean
from fairgauge.measure.rates import Rate

_FLAT, _NEARLY_FLAT = 1e-8, 1e-6
"""The slope of the mean likelihood at which a logit stops, and the most that is accepted."""
_MOST_STEPS = 100
_UNBOUNDED_VARIANCE = 4.0
"""One event among a group's rows gives its log odds a variance of about 1. Far more means none."""
_SMALL_SAMPLE = 4.0
"""A mean's variance grows by this over its rows, which is about what Student's t on n - 1 adds."""
_CERTAIN = 1e-4
"""An outcome is foretold if a fit leaves no more than this of its chance, or of its variance."""


@dataclass(frozen=True)
class PredictedRate(Correlated):
    """A rate that a logit predicts."""

    @staticmethod
    def z_score(terms: Sequence[tuple[float | Floats, Any]], bound: float) -> Floats:
        """A standard error is too small near 0 and 1, so the test of counts must pass as well."""
        as_counts = [(weight, rate.as_count()) for weight, rate in terms]
        return np.minimum(Mean.z_score(terms, bound), contrast.z_score(as_counts, bound))

    def as_count(self) -> Rate:
        """The plain rate that would have the same value and error."""
        rate = self.value.clip(1e-9, 1 - 1e-9)
        size = np.maximum(rate * (1 - rate) / np.maximum(self.error_variance, 1e-18), 1)
        return Rate(rate * size, size)


class Contrast(NamedTuple):
    """One group's coefficient, with another as the base."""

    coefficient: float
    standard_error: float


class Foretold(NamedTuple):
    """What the terms give away of the outcome, as one that is made from it would."""

    share: float
    """Of a rate's rarer outcome, the share that is certain. Of a value: 1 if it is, or else 0."""
    term: str | None
    """The one that weighs most."""


@dataclass(frozen=True)
class Fit:
    """A regression's results. Arrays are by group."""

    averages: Floats
    """The prediction for each person as a member of the group, averaged over everyone."""
    covariance: Floats
    """Of the `averages`."""
    with_splines: Floats
    """The `averages` of the second fit, or NaN if that found no answer."""
    among: Floats
    """By group, and then by the group whose own people its predictions are averaged over."""
    coefficients: Floats
    robust: Floats
    """The coefficients' covariance."""
    assumed: Floats
    """The same, if the model is taken to be right."""
    is_rate: bool
    foretold: Foretold

    def contrast(self, group: int, other: int) -> Contrast:
        gap = self.coefficients.item(group) - self.coefficients.item(other)
        return Contrast(gap, math.sqrt(_variance_of_gap(self.robust, group, other)))

    def is_separated(self, group: int, other: int) -> bool:
        """Whether an odds ratio would fit ever better as it went to 0 or to infinity."""
        return self.is_rate and _variance_of_gap(self.assumed, group, other) > _UNBOUNDED_VARIANCE

    def noise(self, group: int, other: int) -> Floats:
        """The two averages' errors, each as the weights of two independent noises."""
        both = [group, other]
        sizes, directions = np.linalg.eigh(self.covariance[np.ix_(both, both)])
        return np.asarray(directions * np.sqrt(np.maximum(sizes, 0)))


def _variance_of_gap(covariance: Floats, first: int, second: int) -> float:
    own = covariance.item(first, first) + covariance.item(second, second)
    return max(own - 2 * covariance.item(first, second), 0)


class _Solution(NamedTuple):
    """The coefficients of all the linear columns, and of the columns with splines."""

    linear: Floats
    robust: Floats
    assumed: Floats
    with_splines: Floats


def regress(design: Design, outcome: Floats, is_rate: bool) -> Fit | None:
    """Fit an outcome of 0 and 1, or a value. None if the terms leave a logit no answer."""
    design.drop_collinear()
    solution = _logits(design, outcome) if is_rate else _least_squares(design, outcome)
    if solution is None:
        return None
    groups = design.groups
    averages, slopes = _averages(design.linear, groups, solution.linear, is_rate)
    robust, assumed = (slopes @ each @ slopes.T for each in (solution.robust, solution.assumed))
    # A small group has usually missed the tail, and then its robust error is too small.
    lacking = np.maximum(assumed.diagonal() - robust.diagonal(), 0)
    if not is_rate:
        lacking += robust.diagonal() * _SMALL_SAMPLE / np.bincount(design.group)
    return Fit(
        averages,
        robust + np.diag(lacking),
        _averages(design.matrix, groups, solution.with_splines, is_rate)[0],
        _averages_by_group(design, solution.linear, is_rate),
        solution.linear[:groups],
        solution.robust[:groups, :groups],
        solution.assumed[:groups, :groups],
        is_rate,
        _foretold(design, outcome, solution.linear, is_rate),
    )


def _least_squares(design: Design, outcome: Floats) -> _Solution:
    """statsmodels copies its matrix three times, so it is given only the groups' columns.

    With the terms taken out of those and of the outcome, the groups' coefficients and errors are
    the same (Frisch, Waugh and Lovell). The terms' errors are left at 0: their columns have a mean
    of 0, so no average depends on them.
    """
    from statsmodels.regression.linear_model import OLS  # It takes a second to load.

    matrix, width = design.matrix, design.linear_width
    groups, terms = slice(design.groups), slice(design.groups, width)
    products, moments = matrix.T @ matrix, outcome @ matrix

    def less_the_terms(columns: Floats) -> Floats:
        weights = np.linalg.solve(products[terms, terms], matrix[:, terms].T @ columns)
        return columns - matrix[:, terms] @ weights

    model = OLS(less_the_terms(outcome), less_the_terms(matrix[:, groups]), hasconst=True)
    result, freedom = model.fit(cov_type="HC0"), len(outcome) - width
    robust, assumed = np.zeros((2, width, width))
    robust[groups, groups] = result.cov_params() * len(outcome) / freedom  # Which makes it HC1.
    assumed[groups, groups] = result.normalized_cov_params * result.ssr / freedom
    linear = np.asarray(np.linalg.solve(products[:width, :width], moments[:width]), float)
    with_splines = np.asarray(np.linalg.solve(products, moments), float)
    return _Solution(linear, robust, assumed, with_splines)


def _logits(design: Design, outcome: Floats) -> _Solution | None:
    start = np.zeros(design.matrix.shape[1])
    start[: design.groups] = math.log(outcome.mean() / (1 - outcome.mean()))
    result = _logit(design.linear, outcome, start[: design.linear_width], cov_type="HC0")
    if result is None or result.normalized_cov_params is None:
        return None
    start[: design.linear_width] = result.params
    second = _logit(design.matrix, outcome, start, skip_hessian=True)
    with_splines = start * np.nan if second is None else second.params
    return _Solution(result.params, result.cov_params(), result.normalized_cov_params, with_splines)


def _logit(matrix: Floats, outcome: Floats, start: Floats, **options: Any) -> Any:
    """statsmodels' result, or None.

    It stops where the likelihood is flat, and not where the coefficients rest. That of a category
    without one refusal never does, while every prediction and every other coefficient has settled.
    """
    from statsmodels.discrete.discrete_model import Logit  # It takes a second to load.

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = Logit(outcome, matrix, hasconst=True, check_rank=False)
        search = {"method": "minimize", "min_method": "trust-exact", "gtol": _FLAT}
        try:
            result = model.fit(start, maxiter=_MOST_STEPS, disp=False, **search, **options)
        except ValueError:  # Which includes a matrix that has no inverse.
            return None
        is_flat = np.abs(model.score(result.params)).max() < _NEARLY_FLAT * len(outcome)
    return result if is_flat else None


def _predicted(index: Floats, is_rate: bool) -> Floats:
    return (1 + np.tanh(index / 2)) / 2 if is_rate else index


def _averages(
    matrix: Floats, groups: int, coefficients: Floats, is_rate: bool
) -> tuple[Floats, Floats]:
    """Each group's average prediction, and how it moves with each coefficient."""
    terms = matrix[:, groups:]
    from_terms = terms @ coefficients[groups:]
    averages, slopes = np.zeros(groups), np.zeros((groups, len(coefficients)))
    for group in range(groups):
        predicted = _predicted(from_terms + coefficients[group], is_rate)
        steepness = predicted * (1 - predicted) if is_rate else np.ones(len(matrix))
        averages[group], slopes[group, group] = predicted.mean(), steepness.mean()
        slopes[group, groups:] = steepness @ terms / len(matrix)
    return averages, slopes


def _averages_by_group(design: Design, coefficients: Floats, is_rate: bool) -> Floats:
    from_terms = design.linear[:, design.groups :] @ coefficients[design.groups :]
    totals = [
        np.bincount(design.group, _predicted(from_terms + coefficient, is_rate))
        for coefficient in coefficients[: design.groups]
    ]
    return np.array(totals) / np.bincount(design.group)


def _foretold(design: Design, outcome: Floats, coefficients: Floats, is_rate: bool) -> Foretold:
    weights = np.abs(coefficients[design.groups :])
    if not len(weights):
        return Foretold(0.0, None)
    residual = outcome - _predicted(design.linear @ coefficients, is_rate)
    if is_rate:
        share = np.mean(np.abs(residual[outcome == (outcome.mean() < 0.5)]) < _CERTAIN)
    else:
        share = np.ptp(outcome) > 0 and residual.var() < _CERTAIN * outcome.var()
    return Foretold(float(share), design.names[design.groups + int(weights.argmax())])
