"""Sums and products of float64 that also give their rounding error."""

from .compiler import helper

_SPLITTER = 2.0**27 + 1


@helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@helper
def _halves(a: float) -> tuple[float, float]:
    """Two numbers of 26 bits each, whose products are exact."""
    stretched = _SPLITTER * a
    high = stretched - (stretched - a)
    return high, a - high


@helper
def add_product(high: float, low: float, a: float, a_low: float, b: float) -> tuple[float, float]:
    """``(high + low) + (a + a_low) * b``, to about 32 digits."""
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    product_error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    total, sum_error = two_sum(high, product)
    return two_sum(total, low + sum_error + product_error + a_low * b)
