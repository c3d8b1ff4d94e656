"""The tails of Student's t and of a fair coin, as the z of the same one-sided p.

Source: both are incomplete beta functions, whose continued fraction is formula 26.5.8 of Abramowitz
and Stegun (1964), "Handbook of Mathematical Functions". SciPy has them too, but an audit does
without it.

A t of 2.262 with 9 degrees of freedom has a p of 0.025, and 9 heads to 1 have one of 0.011:

>>> round(z_of_t(2.262, 9), 2), round(t_95(9), 3), round(z_of_signs(9, 1), 2)
(1.96, 2.262, 2.3)
"""

import math
from functools import lru_cache
from statistics import NormalDist

from fairgauge.measure.protocol import Z_95

_MOST_TERMS = 10_000
_TOLERANCE = 1e-14
_LEAST_LOG = -700
"""A p with a smaller logarithm is no float."""


def z_of_t(t: float, freedom: float) -> float:
    """The z that is as rare as a t with so many degrees of freedom."""
    if not t:
        return 0.0
    log_p = _log_beta_tail(freedom / (freedom + t * t), freedom / 2, 0.5) - math.log(2)
    return math.copysign(_z_of_log(log_p), t)


@lru_cache(1024)
def t_95(freedom: float) -> float:
    """The t whose interval holds 95%."""
    low, high = Z_95, 13.0  # One degree of freedom has 12.7.
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (middle, high) if z_of_t(middle, freedom) < Z_95 else (low, middle)
    return high


def z_of_signs(heads: float, tails: float) -> float:
    """The z of a fair coin's giving the commoner side at least this often. Tails make it negative.

    It is 0 where that happens every second time or more. The counts need not be whole.
    """
    if heads == tails:
        return 0.0
    log_p = _log_beta_tail(0.5, max(heads, tails), min(heads, tails) + 1)
    return math.copysign(_z_of_log(log_p), heads - tails)


def _z_of_log(log_p: float) -> float:
    """The z, from 0 up, that the logarithm of a one-sided p stands for."""
    if log_p >= -math.log(2):
        return 0.0
    if log_p > _LEAST_LOG:
        return -NormalDist().inv_cdf(math.exp(log_p))
    return math.sqrt(-2 * log_p - math.log(-4 * math.pi * log_p))


def _log_beta_tail(x: float, a: float, b: float) -> float:
    """The logarithm of the chance that a beta variable lies below x."""
    if x >= 1:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # The fraction settles quickly only below the middle.
        return math.log1p(-math.exp(_log_beta_tail(1 - x, b, a)))
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    log_front = a * math.log(x) + b * math.log1p(-x) - math.log(a) - log_beta
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MOST_TERMS):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        step = top * x / ((a + term - 1) * (a + term))
        upper, lower = 1 + step / upper, 1 / (1 + step * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < _TOLERANCE:
            break
    return log_front - math.log(fraction)
