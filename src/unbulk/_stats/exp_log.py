"""exp and log for kernels, in their argument's precision. Unlike the C library's, they compile to vector instructions.

Kernels of other files call these, and numba's cache will not notice an edit here: clear `__pycache__` after one.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.extending import overload

from unbulk._core.jit import OPTIONS, inner

if TYPE_CHECKING:
    from collections.abc import Callable

# By the bits of a float: its type, the integer of that size, and the series' terms that reach its precision.
_PRECISIONS: dict[int, Any] = {32: (np.float32, np.int32, 6, 4), 64: (np.float64, np.int64, 12, 9)}


def exp(x: Any) -> Any:
    """Return exp(x), with x clipped so that the result and its inverse are normal numbers."""
    return np.exp(x)


def expm1(x: Any) -> Any:
    """Return exp(x) - 1, also for x near 0."""
    return np.expm1(x)


def log(x: Any) -> Any:
    """Return the log of a positive, normal number."""
    return np.log(x)


@inner
def _horner(coefficients: tuple[Any, ...], x: Any) -> Any:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


def _exp_minus(constant: float, bits: int) -> Callable[[Any], Any]:
    real, integer, n_terms, _ = _PRECISIONS[bits]
    shift, bias, limit = integer(np.finfo(real).nmant), integer(np.finfo(real).maxexp - 1), np.finfo(real).maxexp
    largest, log_2, half, subtracted = real(0.6 * limit), real(math.log(2)), real(0.5), real(constant)
    taylor = tuple(real(1 / math.factorial(power)) for power in range(n_terms, 0, -1))

    def implementation(x):  # type: ignore[no-untyped-def]  # numba compares this signature with the typing function's
        x = min(max(x, -largest), largest)
        power = np.floor(x / log_2 + half)
        rest = x - power * log_2
        scale = integer(integer(np.int32(power) + bias) << shift).view(real)
        series = rest * _horner(taylor, rest)
        return series if subtracted and power == 0 else scale * series + scale - subtracted

    return implementation


def _log(bits: int) -> Callable[[Any], Any]:
    real, integer, _, n_terms = _PRECISIONS[bits]
    shift, least = integer(np.finfo(real).nmant), real(math.sqrt(0.5)).view(integer)
    one, log_2 = real(1), real(math.log(2))
    arctanh = tuple(real(2 / (2 * power + 1)) for power in reversed(range(n_terms)))

    def implementation(x):  # type: ignore[no-untyped-def]
        stored = real(x).view(integer)
        power = integer(integer(stored - least) >> shift)  # leaves a mantissa between sqrt(1/2) and sqrt(2)
        mantissa = integer(stored - (power << shift)).view(real)
        ratio = (mantissa - one) / (mantissa + one)
        return real(np.int32(power)) * log_2 + ratio * _horner(arctanh, ratio * ratio)

    return implementation


overload(exp, jit_options=OPTIONS)(lambda x: _exp_minus(0, x.bitwidth))
overload(expm1, jit_options=OPTIONS)(lambda x: _exp_minus(1, x.bitwidth))
overload(log, jit_options=OPTIONS)(lambda x: _log(x.bitwidth))
