"""Dask arrays stay lazy, and give the bits of the call in memory however they are cut."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treefold
from support import as_tuple, assert_same_bits, axes_of, need, normal, views

dask = need("dask")
da = need("dask.array")

PLAIN = """sum prod mean min max absmax argmin argmax any all count_nonzero logsumexp var std norm
    minmax var_mean min_with_index max_with_index softmax log_softmax"""


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def check(function, *arguments, scheduler=None, **keywords):
    """Compares a call on Dask arrays with the call on their values."""

    def refuse(*_, **__):
        pytest.fail("the call computed something")

    with dask.config.set(scheduler=refuse):
        lazy = as_tuple(function(*arguments, **keywords))
    arguments, keywords = dask.compute(arguments, keywords, scheduler="synchronous")
    expected = as_tuple(function(*arguments, **keywords))
    assert_same_bits(dask.compute(*lazy, scheduler=scheduler), expected)
    for array, value in zip(lazy, expected, strict=True):
        assert array.dtype == value.dtype
        assert all(np.isnan(a) or a == b for a, b in zip(array.shape, value.shape, strict=True))


@st.composite
def cut(draw, x):
    """`x` in uneven chunks, some of which may be empty."""
    edges = [sorted([0, n, *draw(st.lists(st.integers(0, n), max_size=2))]) for n in x.shape]
    return da.from_array(x, tuple(tuple(np.diff(along).tolist()) for along in edges))


def unknown(x, axis=0):
    """Some of the slices along `axis`, and Dask does not know how many. One chunk has none."""
    keep = np.random.default_rng(1).random(x.shape[axis]) < 0.7
    keep[: x.chunks[axis][0]] = False
    return x[(*[slice(None)] * axis, da.from_array(keep, (x.chunks[axis],)))]


@given(st.data(), views(["float32", "float64", "float16", "int16", "bool"], min_dims=1))
def test_any_chunks_axes_and_mask(data, x):
    op = data.draw(st.sampled_from(PLAIN.split()))
    keywords = {"axis": data.draw(axes_of(x)), "keepdims": data.draw(st.booleans())}
    if data.draw(st.booleans()):
        mask = normal(*x.shape[data.draw(st.integers(0, x.ndim - 1)) :]) > -0.5
        keywords["where"] = data.draw(st.just(mask) | cut(mask))
    if op in ("sum", "mean"):
        keywords["exact"] = data.draw(st.booleans())
    check(getattr(treefold, op), data.draw(cut(x)), **keywords)


X = normal(9, 5, 37)
X[3, 1, 7] = np.nan
TILED = da.from_array(X, ((2, 7), 5, (11, 0, 26)))


@pytest.mark.parametrize("op", PLAIN.split())
def test_every_op_on_tiles(op):
    check(getattr(treefold, op), TILED, (0, 2), skip_nan=True, where=X[0] > -1)


def test_second_operands():
    y = da.from_array(normal(5, 37, seed=1), (3, 20))
    ids = da.from_array(np.arange(45).reshape(9, 5), 4)
    check(treefold.dot, TILED, y, axis=(1, 2))
    check(treefold.dot, y, TILED, axis=None, where=TILED < 1, exact=True)
    check(treefold.mean, X, where=y > 0)
    check(treefold.log_prob, TILED, ids)
    check(treefold.log_prob, TILED, np.arange(5) * 80, axis=(0, 2))
    check(treefold.log_prob, TILED, np.arange(37) % 5, axis=1)
    check(treefold.cross_entropy, TILED, ids, ignore_index=3)
    check(treefold.rms_norm, TILED, y[0])
    check(treefold.layer_norm, TILED, y[0], normal(37), 0.1)


def test_ops_with_kernels_of_their_own():
    ties = da.round(TILED)
    check(treefold.topk, ties, 15, index_dtype="int32")
    check(treefold.topk, ties, 3, 0, largest=False)
    check(treefold.topk, ties, 2, 1)
    check(treefold.cumsum, TILED)
    check(treefold.cummax, TILED, 0, reverse=True)
    q, k, v = (da.from_array(normal(3, 2, n, 8, seed=n), 2) for n in (3, 4, 4))
    check(treefold.attention, q, k, v, mask=normal(3, 4) > -1)


def test_segments_and_many_tensors():
    ids = da.from_array(np.arange(37) % 4, 10)
    check(treefold.segment_reduce, "var_mean", TILED, offsets=np.array([0, 3, 3, 9]))
    check(treefold.segment_reduce, "sum", TILED, ids=ids, segments=5, axis=-1, where=X[0] > 0)
    check(treefold.reduce_many, "norm", [TILED[:3], X[0], TILED[4]])


@pytest.mark.parametrize(
    ("a", "b"), [((5, 70), (70, 3)), ((70,), (2, 70, 3)), ((2, 5, 70), (70,)), ((70,), (70,))]
)
def test_matmul(a, b):
    bias = normal(*(np.ones(a) @ np.ones(b)).shape[-1:])
    a, b = (
        da.from_array(normal(*s, seed=len(s)), [19 if n == 70 else 3 for n in s]) for s in (a, b)
    )
    check(treefold.matmul, a, b, block=8)
    check(treefold.matmul, a, b, bias=bias)


@pytest.mark.parametrize("chunks", [(150, 2, 3), (7, 3, 4)])
def test_exact_sums_of_long_rows(chunks):
    x = da.from_array(normal(400, 3, 4, dtype="float64") ** 21, chunks)
    check(treefold.sum, x, 0, exact=True, dtype="float32")
    check(treefold.mean, x, (0, 2), exact=True, where=normal(3, 4) > -1)
    check(treefold.dot, x, x[0], None, exact=True)


def test_rows_at_the_edge_of_the_range():
    x = da.from_array(normal(3, 50) * np.float32([[1e37], [1], [1e-30]]), (3, 17))
    for op in treefold.mean, treefold.std, treefold.norm, treefold.prod:
        check(op, x, 1)
    check(treefold.layer_norm, x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", ">f8", "uint64"])
def test_types(dtype):
    need("ml_dtypes")
    x = da.from_array(abs(normal(6, 21) * 9).astype(dtype), (4, 8))
    check(treefold.var_mean, x)
    check(treefold.sum, x, 1, dtype="float64")


@pytest.mark.parametrize("axis", [0, 2])
def test_unknown_chunk_sizes(axis):
    x = unknown(da.from_array(normal(12, 3, 20), (4, 2, 7)), axis)
    check(treefold.var, x)
    check(treefold.argmax, x, (0, 2), where=x < 1)
    check(treefold.sum, x, 1)
    check(treefold.dot, x, x + 1, axis, exact=True)
    check(treefold.softmax, x, axis)
    check(treefold.topk, x, 3, axis)
    check(treefold.cumsum, x, axis)


def test_nothing_to_reduce():
    x = da.from_array(normal(9), 4)
    for empty in x[x > 99], x[:0], da.ones((0, 6), chunks=2), da.ones((6, 0), chunks=2):
        for op in treefold.sum, treefold.mean, treefold.logsumexp, treefold.softmax:
            check(op, empty, 0)
    check(treefold.sum, da.from_array(np.float32(3)))
    with pytest.raises(ValueError, match="no elements"):
        treefold.max(x[x > 99]).compute()


def test_wrong_calls_raise_before_anything_is_computed():
    with pytest.raises(treefold.AxisError, match=r"axis 3 .* \[9, 5, 37\]"):
        treefold.sum(TILED, 3)
    with pytest.raises(ValueError, match="`where` does not fit"):
        treefold.sum(TILED, where=np.ones(9, bool))
    with pytest.raises(TypeError, match="complex"):
        treefold.sum(TILED * 1j)
    with pytest.raises(TypeError, match="mask"):
        treefold.sum(da.ma.masked_invalid(TILED))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        treefold.dot(unknown(TILED), X)


def test_chunks_that_are_not_as_declared_raise():
    x = da.arange(300.0, chunks=100)
    for error, words, result in [
        (TypeError, "declares float64", treefold.sum(x.map_blocks(np.float32, dtype=x.dtype))),
        (ValueError, "declares a chunk", treefold.sum(x.map_blocks(np.diff, dtype=x.dtype))),
        (ValueError, "cut differently", treefold.dot(x[x < 150], x[x >= 150])),
        (TypeError, "int8", treefold.argmax(x[x > 1], dtype="int8")),
        (ValueError, "topk", treefold.topk(x[x < 2], 3)[0]),
    ]:
        with pytest.raises(error, match=words):
            result.compute()


def test_out_is_filled_at_once():
    out = np.zeros((9, 5), "float32"), np.zeros((9, 5), "float32")
    with pytest.raises(ValueError, match="out"):
        treefold.minmax(TILED, 2, out=(out[0], out[1][1:]))
    assert not out[0].any()
    assert treefold.minmax(TILED, 2, out=out) is out
    assert_same_bits(out, treefold.minmax(X, 2))


def generated(shape, chunks):
    return da.random.default_rng(0).random(shape, chunks=chunks)


def check_a_call_of_each_kind(scheduler, x):
    check(treefold.std, x, scheduler=scheduler, where=x > 0.1)
    check(treefold.mean, x, scheduler=scheduler, exact=True)
    check(treefold.logsumexp, x, scheduler=scheduler)
    check(treefold.topk, x, 4, scheduler=scheduler)


def test_the_threaded_scheduler():
    check_a_call_of_each_kind("threads", generated((50, 41), (17, 14)))


def test_the_distributed_scheduler():
    distributed = need("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        x = generated((50, 41), (17, 14))
        check_a_call_of_each_kind(client, x)
        lazy = treefold.log_softmax(client.persist(x), None)
        assert_same_bits(lazy.compute(scheduler=client), treefold.log_softmax(x.compute(), None))


@pytest.mark.parametrize(
    ("call", "chunks"),
    [
        (treefold.mean, (25, 2001)),
        (treefold.sum, (1000, 50)),
        (treefold.logsumexp, (25, 2001)),
        (lambda x: treefold.sum(x, exact=True), (1000, 50)),
        (lambda x: treefold.sum(x[x[:, 0] > 0.1]), (25, 2001)),
    ],
)
def test_memory_stays_near_a_few_chunks(call, chunks):
    x = generated((1000, 2001), chunks)
    result = call(x)
    tracemalloc.start()
    try:
        result.compute()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_importing_treefold_imports_neither_dask_nor_xarray():
    script = "import sys, treefold; sys.exit('dask' in sys.modules or 'xarray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
