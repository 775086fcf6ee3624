"""Shapes, types and values against NumPy, with accuracy judged against float64."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treefold
from support import FLOATS, INTEGERS, assert_same_bits, axes_of, normal, views

ALL_FLOATS = [*FLOATS, ml_dtypes.bfloat16]
ALL_TYPES = [*FLOATS, *INTEGERS, "bool"]


def logsumexp(x, axis, keepdims):
    return np.log(np.sum(np.exp(x), axis, keepdims=keepdims))


def norm(x, axis, keepdims):
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def assert_close(actual, exact, dtype, scale=1.0):
    """Allows one rounding to `dtype`, and a few in the accumulator of terms that add to `scale`."""
    assert (actual.dtype, actual.shape) == (dtype, exact.shape)
    rounding = ml_dtypes.finfo(dtype)
    accumulator = np.finfo("float64" if dtype == np.float64 else "float32")
    error = np.abs(actual.astype("float64") - exact)
    allowed = float(rounding.eps) * np.abs(exact) + 32 * accumulator.eps * (scale + np.abs(exact))
    assert (error <= allowed + float(rounding.smallest_subnormal)).all(), f"{actual} != {exact}"


@pytest.mark.parametrize("name", ["min", "max", "any", "all", "count_nonzero"])
@given(x=views(ALL_TYPES), keepdims=st.booleans(), data=st.data())
def test_exact_reductions(name, x, keepdims, data):
    axis = data.draw(axes_of(x))
    expected = np.asarray(getattr(np, name)(x, axis, keepdims=keepdims))
    assert_same_bits(getattr(treefold, name)(x, axis, keepdims=keepdims), expected)


@pytest.mark.parametrize("name", ["sum", "prod"])
@given(x=views([*INTEGERS, "bool"], min_side=0), data=st.data())
def test_integers_wrap_in_64_bits(name, x, data):
    axis = data.draw(axes_of(x))
    assert_same_bits(getattr(treefold, name)(x, axis), getattr(np, name)(x, axis))


@pytest.mark.parametrize("name", ["min", "max"])
@given(x=views(ALL_TYPES, min_dims=1), keepdims=st.booleans(), data=st.data())
def test_indices(name, x, keepdims, data):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    index = getattr(np, f"arg{name}")(x, axis, keepdims=keepdims)
    value = getattr(np, name)(x, axis, keepdims=keepdims)
    assert_same_bits(getattr(treefold, f"arg{name}")(x, axis, keepdims=keepdims), index)
    both = getattr(treefold, f"{name}_with_index")(x, axis, keepdims=keepdims)
    assert_same_bits(both, (value, index))


@pytest.mark.parametrize("exact", [np.sum, np.mean, np.var, np.std, norm, logsumexp])
@given(x=views(ALL_FLOATS), keepdims=st.booleans(), data=st.data())
def test_rounded_reductions(exact, x, keepdims, data):
    axis = data.draw(axes_of(x))
    wide = x.astype("float64")
    scale = np.sum(np.abs(wide), axis, keepdims=keepdims) if exact is np.sum else 1.0
    actual = getattr(treefold, exact.__name__)(x, axis, keepdims=keepdims)
    assert_close(actual, exact(wide, axis, keepdims=keepdims), x.dtype, scale)


@given(x=views(["float32", "float64"], min_dims=1))
def test_a_sum_follows_the_canonical_tree(x):
    level = x
    while level.shape[-1] > 1:
        paired = level.shape[-1] // 2 * 2
        sums = level[..., 0:paired:2] + level[..., 1:paired:2]
        level = np.concatenate([sums, level[..., paired:]], axis=-1)
    assert_same_bits(treefold.sum(x, -1), level[..., 0])


@given(x=views(FLOATS), data=st.data())
def test_pairs_have_the_bits_of_their_parts(x, data):
    axis = data.draw(axes_of(x))
    assert_same_bits(treefold.minmax(x, axis), (treefold.min(x, axis), treefold.max(x, axis)))
    parts = treefold.var(x, axis, correction=1), treefold.mean(x, axis)
    assert_same_bits(treefold.var_mean(x, axis, correction=1), parts)
    assert_same_bits(treefold.norm(x, axis, ord=np.inf), np.max(np.abs(x), axis))
    assert_same_bits(treefold.absmax(x, axis), np.max(np.abs(x), axis))
    assert_same_bits(treefold.norm(x, axis, ord=1), treefold.sum(np.abs(x), axis))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max"])
@given(x=views(["float64"], min_dims=1), data=st.data())
def test_skipped_elements(name, x, data):
    axis = data.draw(axes_of(x))
    keep = normal(x.shape[-1]) > -0.5
    holed = np.where(keep, x, np.nan)
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(np, f"nan{name}")(holed, axis)
    masked = getattr(treefold, name)(x, axis, where=keep)
    np.testing.assert_allclose(masked, expected, atol=1e-10)
    assert_same_bits(getattr(treefold, name)(holed, axis, skip_nan=True), masked)


@given(x=views([*FLOATS, "int8", "uint64"], min_dims=1), largest=st.booleans(), data=st.data())
def test_topk(x, largest, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    k = data.draw(st.integers(0, x.shape[axis]))
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    indices = np.argsort(keys, axis, kind="stable").take(range(k), axis)
    expected = np.take_along_axis(x, indices, axis), indices
    assert_same_bits(treefold.topk(x, k, axis, largest), expected)


@given(x=views(ALL_FLOATS, min_dims=1), data=st.data())
def test_softmax_family(x, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    wide = x.astype("float64")
    logs = wide - logsumexp(wide, axis, keepdims=True)
    assert_close(treefold.log_softmax(x, axis), logs, x.dtype)
    assert_close(treefold.softmax(x, axis), np.exp(logs), x.dtype, scale=0)
    ids = np.argmin(normal(*x.shape), axis, keepdims=True)
    picked = np.take_along_axis(logs, ids, axis).squeeze(axis)
    dtype = np.dtype("float64" if x.dtype == np.float64 else "float32")
    assert_close(treefold.log_prob(x, ids.squeeze(axis), axis=axis), picked, dtype)


@given(x=views(ALL_FLOATS, min_dims=1))
def test_dot_and_norm_layers(x):
    weight, bias = (normal(x.shape[-1], dtype=x.dtype, seed=seed) for seed in (1, 2))
    v, w, b = (array.astype("float64") for array in (x, weight, bias))
    assert_close(treefold.dot(x, weight), (v * w).sum(-1), x.dtype, np.abs(v * w).sum(-1))
    scaled = v / np.sqrt((v * v).mean(-1, keepdims=True) + 1e-6)
    assert_close(treefold.rms_norm(x), scaled, x.dtype)
    assert_close(treefold.rms_norm(x, weight), scaled * w, x.dtype)
    centred = (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 0.25)
    assert_close(treefold.layer_norm(x, weight, bias, eps=0.25), centred * w + b, x.dtype, scale=4)


@given(
    x=views(["float32"], min_side=0), axis=st.integers(-5, 5) | st.tuples(*[st.integers(-2, 2)] * 2)
)
def test_errors_are_numpys(x, axis):
    try:
        expected = np.max(x, axis if isinstance(axis, tuple) else (axis,))
    except ValueError as error:
        is_bad_axis = isinstance(error, IndexError) or "duplicate" in str(error)
        with pytest.raises(treefold.AxisError if is_bad_axis else ValueError, match=r"^max: "):
            treefold.max(x, axis)
    else:
        assert_same_bits(treefold.max(x, axis), expected)
