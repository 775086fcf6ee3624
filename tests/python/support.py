"""What the Python tests share."""

import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import treefold

FLOATS = ["float64", "float32", "float16"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# The command that belongs to the package: in a wheel, or in a build folder. None if not built.
PACKAGE = Path(treefold.__file__).parent
COMMAND = shutil.which("treefold", path=f"{PACKAGE / 'bin'}:{PACKAGE.parents[1] / 'bin'}")


def need(module):
    """Imports a framework, or skips the test; under TREEFOLD_REQUIRE_FRAMEWORKS, fails it."""
    if os.environ.get("TREEFOLD_REQUIRE_FRAMEWORKS", "0") not in ("", "0"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


def need_cuda(module):
    """Imports a framework for a test that skips without a CUDA device."""
    if not any(info.device.startswith("cuda") for info in treefold.devices()):
        pytest.skip("no CUDA device", allow_module_level=True)
    return need(module)


def capture(graph, stream=None):
    """Captures a CUDA graph. In PyTorch's usual mode, JAX's background threads would spoil it."""
    return need("torch").cuda.graph(graph, stream=stream, capture_error_mode="thread_local")


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def assert_same_bits(actual, expected):
    """Compares NumPy arrays or scalars, or tuples of them."""
    for a, e in zip(as_tuple(actual), as_tuple(expected), strict=True):
        assert (a.dtype, a.shape) == (e.dtype, e.shape)
        assert a.tobytes() == e.tobytes(), f"{a!r} is not {e!r}"


@st.composite
def views(draw, dtypes, min_side=1, min_dims=0):
    """Random arrays whose axes are permuted, reversed and strided, with ties among the values."""
    shape = list(
        draw(hnp.array_shapes(min_dims=min_dims, max_dims=4, min_side=min_side, max_side=5))
    )
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(6, 300))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    stored = [length * abs(step) for length, step in zip(shape, steps, strict=True)]
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if draw(st.booleans()) else (0, 3)
        values = random.integers(low, high, stored, dtype, endpoint=True)
    elif dtype.kind == "b":
        values = random.random(stored) < draw(st.sampled_from([0.02, 0.5, 0.98]))
    else:
        values = random.standard_normal(stored).round(draw(st.sampled_from([0, 9]))) + 0.0
    view = np.asarray(values, dtype)[(*(slice(None, None, step) for step in steps), ...)]
    return view.transpose(draw(st.permutations(range(len(shape)))))


def axes_of(x):
    """Every form of `axis`."""
    forms = st.none() | hnp.valid_tuple_axes(x.ndim)
    return forms | st.integers(-x.ndim, x.ndim - 1) if x.ndim else forms


def calls(x, weight, ids):
    """One call of every function, for a matrix, a row of weights, and an id per row."""
    plain = """sum prod mean min max absmax argmin argmax any all count_nonzero logsumexp var std
        norm minmax var_mean min_with_index max_with_index softmax log_softmax"""
    results = {name: getattr(treefold, name)(x, 1) for name in plain.split()}
    return results | {
        "where": treefold.mean(x, 0, where=x > 0),
        "whole": treefold.sum(x),
        "topk": treefold.topk(x, 5),
        "dot": treefold.dot(x, weight),
        "log_prob": treefold.log_prob(x, ids),
        "rms_norm": treefold.rms_norm(x, weight),
        "layer_norm": treefold.layer_norm(x, weight, weight),
    }


def assert_matches_numpy(convert, to_numpy):
    """Checks that a library's arrays get, from every function, the bits that NumPy's do."""
    arguments = normal(7, 300), normal(300, seed=1), np.arange(7, dtype="int32")
    expected = calls(*arguments)
    for name, results in calls(*map(convert, arguments)).items():
        assert_same_bits(tuple(map(to_numpy, as_tuple(results))), expected[name])
