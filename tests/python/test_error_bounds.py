"""The table of error bounds in docs/numerics.md, for float32 against float64."""

import math

import numpy as np
import pytest

import treefold
from support import need

U = 2.0**-24


def truths_and_bounds(x):
    """For each op, the true result along the last axis and the absolute error allowed."""
    n = x.shape[1]
    h = math.ceil(math.log2(n))

    def over_rows(function, values):
        return function(values, axis=1, keepdims=True)

    size, mean, var = over_rows(np.mean, abs(x)), over_rows(np.mean, x), over_rows(np.var, x)
    squares = over_rows(np.sum, x * x)
    of_var = 3 * h + 4 + 2 * h**1.5 * abs(mean) / np.sqrt(var)
    shifted = x - over_rows(np.max, x)
    log_softmax = shifted - np.log(over_rows(np.sum, np.exp(shifted)))
    logsumexp = (x - log_softmax)[:, :1]
    rms_norm = x / np.sqrt(squares / n + 1e-6)
    spread = np.sqrt(var + 1e-5)
    layer_norm = (x - mean) / spread
    return {
        "sum": (mean * n, h * size * n),
        "mean": (mean, (h + 2) * size),
        "norm": (np.sqrt(squares), (h / 2 + 2) * np.sqrt(squares)),
        "var": (var, of_var * var),
        "std": (np.sqrt(var), (of_var / 2 + 1) * np.sqrt(var)),
        "logsumexp": (logsumexp, 5 * h + 4 + abs(logsumexp)),
        "log_softmax": (log_softmax, 5 * h + 4 + 2 * abs(log_softmax)),
        "softmax": (np.exp(log_softmax), (2 * h + 10 - shifted) * np.exp(log_softmax)),
        "rms_norm": (rms_norm, (h / 2 + 7) * abs(rms_norm)),
        "layer_norm": (layer_norm, (h + 2) * size / spread + (h / 2 + 8) * abs(layer_norm)),
    }


@pytest.mark.parametrize("length", [3, 16, 1000])
@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (0, 8), (1e3, 1), (-5, 0.01)])
def test_errors_stay_within_their_bounds(length, mean, spread):
    x = np.random.default_rng(length).normal(mean, spread, (200, length)).astype("float32")
    for op, (truth, bound) in truths_and_bounds(x.astype("float64")).items():
        error = abs(getattr(treefold, op)(x, axis=1).reshape(truth.shape) - truth)
        assert (error <= bound * U).all(), op


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("k", "block"), [(3, 16), (16, 16), (1000, 32), (1000, 1024)])
@pytest.mark.parametrize("mean", [0, 5])
def test_a_matrix_product_stays_within_its_bound(dtype, k, block, mean):
    dtype = need("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    a, b = np.random.default_rng(k).normal(mean, 1, (2, 40, k)).astype(dtype)
    result = treefold.matmul(a, b.T, block=block, dtype="float32")
    a, b = a.astype("float64"), b.astype("float64")
    steps = max(min(block, k), 16) + math.ceil(math.log2(math.ceil(k / block)))
    assert (abs(result - a @ b.T) <= steps * U * (abs(a) @ abs(b).T)).all()
