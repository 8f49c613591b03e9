"""Solve small positive definite systems inside kernels; numba's own solver takes seconds to compile.

Kernels of other files call this, and numba's cache will not notice an edit here: clear `__pycache__` after one.
"""

import numpy as np

from unbulk._core.jit import inner

_SMALLEST_PIVOT = 1e-10


@inner
def solve(system: np.ndarray) -> np.ndarray:
    """Solve a system given as a float64 matrix's lower triangle, with the right-hand side as one more row.

    The triangle becomes its Cholesky factor, and the last row, which is returned, the solution. A column that
    the earlier ones explain gets a pivot and a solution of 0.
    """
    size = system.shape[1]
    for column in range(size):
        pivot_row, inverse = system[column], 0.0
        for row in range(column, size + 1):
            values, known = system[row], 0.0
            for earlier in range(column):
                known += values[earlier] * pivot_row[earlier]
            rest = values[column] - known
            if row == column and rest > _SMALLEST_PIVOT * max(values[column], _SMALLEST_PIVOT):
                inverse = 1 / np.sqrt(rest)
            values[column] = rest * inverse
    solution = system[size]
    for row in range(size - 1, -1, -1):
        solution[row] = solution[row] / system[row, row] if system[row, row] else 0.0
        for earlier in range(row):
            solution[earlier] -= system[row, earlier] * solution[row]
    return solution
