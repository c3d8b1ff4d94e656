"""The tests of a weighted sum of rates against a bound. `Estimate` says what they answer.

Source: Miettinen and Nurminen (1985), "Comparative analysis of two rates", for the score test at
the likeliest rates on the bound. Using it for any number of rates, and taking the smaller of it and
the likelihood ratio, are fairgauge's own steps.

Is 120 of 500 under four fifths of 400 of 1,000? That is `0.8 * reference - group > 0`:

>>> from fairgauge.measure.rates import Rate
>>> group = Rate(total=np.array([120]), size=np.array([500]))
>>> reference = Rate(total=np.array([400]), size=np.array([1000]))
>>> z_score([(0.8, reference), (-1, group)], 0).round(2).tolist()
[3.35]
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.measure.protocol import Estimate

_NEAR_TIE = 1e-9
_TOLERANCE = 1e-10
_MAX_STEPS = 100


def exceeds(terms: Sequence[tuple[Fraction, Estimate]], bound: Fraction) -> Bools:
    """Whether the observed sum is above the bound, exactly. Every size must be positive.

    In floats 60/100 falls short of 0.8 * 75/100, so near ties are settled in integers.
    """
    excess = sum(float(weight) * sample.value for weight, sample in terms) - float(bound)
    above: Bools = np.asarray(excess > 0)
    close = np.abs(excess) < _NEAR_TIE
    if close.any():
        numerator, denominator = -bound.numerator, bound.denominator
        for weight, sample in terms:
            top = weight.numerator * sample.total[close].astype(object)
            bottom = weight.denominator * sample.size[close].astype(object)
            numerator, denominator = numerator * bottom + top * denominator, denominator * bottom
        above[close] = numerator > 0
    return above


def z_score(terms: Sequence[tuple[float | Floats, Estimate]], bound: float) -> Floats:
    """The standard errors by which the sum lies above the bound, for independent samples (1-D).

    It is the smaller of the score statistic (Miettinen-Nurminen, for two samples) and the signed
    root of the likelihood ratio. The score test alone overstates the evidence at rare rates.
    """
    hits = np.array([sample.total for _, sample in terms], float)
    size = np.array([sample.size for _, sample in terms], float)
    weight = np.array([np.broadcast_to(weight, hits.shape[1:]) for weight, _ in terms], float)
    excess = (weight * hits / size).sum(axis=0) - bound
    # A bound that no rates could pass is as far off as can be.
    z = np.full(excess.shape, -np.inf)
    reachable = np.maximum(weight, 0).sum(axis=0) > bound + _TOLERANCE
    hits, size, weight = hits[:, reachable], size[:, reachable], weight[:, reachable]
    excess = excess[reachable]

    rate = _restricted_rates(hits, size, weight, bound, excess)
    rate = np.clip(rate, 1e-15, 1 - 1e-15)
    variance = (weight**2 * rate * (1 - rate) / size).sum(axis=0)
    if len(terms) > 1:
        variance *= size.sum(axis=0) / (size.sum(axis=0) - 1)
    misses = size - hits
    deviance = 2 * (_log_ratio(hits, size * rate) + _log_ratio(misses, size * (1 - rate)))
    root = np.sign(excess) * np.sqrt(np.maximum(deviance.sum(axis=0), 0))
    z[reachable] = np.minimum(excess / np.sqrt(variance), root)
    return z


def _log_ratio(observed: Floats, expected: Floats) -> Floats:
    """One outcome's term of the deviance. An outcome that was never observed adds nothing."""
    return observed * np.log(np.where(observed > 0, observed / expected, 1))


def _restricted_rates(
    hits: Floats, size: Floats, weight: Floats, bound: float, excess: Floats
) -> Floats:
    """The likeliest rates whose weighted sum is exactly the bound.

    Given the Lagrange multiplier, each rate is the root of a quadratic, and their sum falls as the
    multiplier rises. Newton's method finds it, kept inside a bracket because the sum is flat
    wherever a sample has no hits or no misses.
    """
    rates = np.empty_like(hits)
    smoothed = (hits + 0.5) / (size + 1)
    multiplier = excess / (weight**2 * smoothed * (1 - smoothed) / size).sum(axis=0)
    low = np.where(excess > 0, 0, -np.inf)
    high = np.where(excess > 0, np.inf, 0)
    unsolved = np.arange(len(excess))
    for _ in range(_MAX_STEPS):
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = multiplier * weight
            middle = size + pull
            root = np.sqrt(np.maximum(middle**2 - 4 * pull * hits, 0))
            rate = np.where(middle > 0, 2 * hits / (middle + root), (middle - root) / (2 * pull))
            error = (weight * rate).sum(axis=0) - bound
            newton = multiplier + error / (weight**2 * rate * (1 - rate) / root).sum(axis=0)
        rates[:, unsolved] = rate
        left = np.abs(error) > _TOLERANCE
        if not left.any():
            break
        low, high = np.where(error > 0, multiplier, low), np.where(error > 0, high, multiplier)
        fallback = np.where(np.isinf(high - low), 2 * multiplier, (low + high) / 2)
        multiplier = np.where((low < newton) & (newton < high), newton, fallback)[left]
        low, high, unsolved = low[left], high[left], unsolved[left]
        hits, size, weight = hits[:, left], size[:, left], weight[:, left]
    return rates
