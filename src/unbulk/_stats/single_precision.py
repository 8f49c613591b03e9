"""Single-precision exp and log that compile to vector instructions, unlike the C library's.

Kernels of other files call these, and numba's cache will not notice an edit here: clear `__pycache__` after one.
"""

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import kernel


@kernel
def exp(x: f32) -> f32:
    """Return exp(x) for x clipped to [-16, 16], to about five digits."""
    x = min(max(x, f32(-16)), f32(16)) * f32(1 / 32)
    high = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
    power = f32(1) + x * (f32(1) + x * (f32(0.5) + x * high))
    for _ in range(5):
        power *= power
    return power


@kernel
def log(x: f32) -> f32:
    """Return the log of a positive, normal number."""
    bits = f32(x).view(np.int32)
    power = np.int32((bits - np.int32(0x3F3504F3)) >> np.int32(23))  # leaves a mantissa near 1
    mantissa = np.int32(bits - (power << np.int32(23))).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    t = s * s
    return f32(power) * f32(0.69314718) + s * (f32(2) + t * (f32(2 / 3) + t * (f32(2 / 5) + t * f32(2 / 7))))
