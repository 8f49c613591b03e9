import numba
import numpy as np
import pytest

from unbulk._stats.cholesky import solve
from unbulk._stats.exp_log import exp, expm1, log


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_exp_and_log_agree_with_numpy(dtype, rtol):
    compiled = numba.njit(lambda x, y: (exp(x), expm1(x), log(y)))
    x = np.r_[np.linspace(-70, 70, 398), 1e-20, -1e-9].astype(dtype)
    y = np.geomspace(1e-37, 1e37, 400, dtype=dtype)
    found = np.array([compiled(*pair) for pair in zip(x, y, strict=True)])
    np.testing.assert_allclose(found.T, [np.exp(x), np.expm1(x), np.log(y)], rtol=rtol)


def test_a_redundant_column_gets_no_coefficient():
    design, response = np.random.default_rng(0).normal(size=(2, 20, 4))
    design[:, 2] = design[:, 0] - design[:, 1]
    solution = solve(np.vstack([design.T @ design, design.T @ response[:, 0]]))
    assert solution[2] == 0
    np.testing.assert_allclose(solution[[0, 1, 3]], np.linalg.lstsq(design[:, [0, 1, 3]], response[:, 0])[0])
