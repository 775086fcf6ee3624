"""Inputs that NumPy would convert with a loss: masks, nulls and integers of mixed types."""

from collections import deque

import numpy as np
import pytest

import treefold
from support import need

MASKED = np.ma.masked_array([1.0, 1e20], [False, True])


class Variable:
    """Gives a masked array when it is read, as netCDF's variables do."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize(
    "x",
    [
        [MASKED, MASKED],
        ([np.ones(2)], [MASKED]),
        [[1.0, 2.0], MASKED],
        deque([MASKED]),
        [1.0, np.ma.masked],
        Variable(),
        [Variable()],
    ],
)
def test_a_mask_is_never_dropped(x):
    with pytest.raises(TypeError, match="mask"):
        treefold.mean(x)


def test_nor_is_that_of_another_argument():
    for keywords in {"where": [MASKED > 0]}, {"out": MASKED.copy()}:
        with pytest.raises(TypeError, match="mask"):
            treefold.softmax(np.ones(2), **keywords)


def test_dask_arrays():
    dask = need("dask.array")
    masked = dask.concatenate([dask.ones(2), dask.from_array(MASKED)])
    mislabelled = dask.ones(2).map_blocks(lambda _: MASKED, meta=np.ones(0))
    for x in masked, mislabelled, [masked]:
        with pytest.raises(TypeError, match="mask"):
            float(treefold.mean(x))


@pytest.mark.parametrize(
    "x",
    [
        [2**63 + 1, -1],
        range(2**63 - 1, 2**63 + 1),
        [[np.uint64(1)], [np.int8(1)]],
        [np.ones(1, "u8"), np.ones(1, "i8")],
    ],
)
def test_integers_that_share_no_type_are_refused(x):
    with pytest.raises(TypeError, match="read as floats"):
        treefold.sum(x)


@pytest.mark.parametrize(
    ("x", "total"),
    [([1, 0.5], 1.5), ([[1], np.ones(1)], 2), ([[], []], 0), ([2**63 + 1], 2**63 + 1)],
)
def test_other_lists_are_read(x, total):
    assert treefold.sum(x).item() == total


def test_pandas_integers_never_pass_through_floats():
    pandas = need("pandas")
    large = 2**53 + 1
    with_null = pandas.Series([1, None], dtype="Int64")
    for x in (
        with_null,
        with_null.array,
        with_null.to_frame(),
        with_null.astype("category"),
        pandas.Index(with_null),
        [with_null],
        pandas.DataFrame({"id": [large], "score": [0.5]}),
        pandas.DataFrame({"a": np.int64([1]), "b": np.uint64([1])}),
    ):
        with pytest.raises(TypeError, match=r"read as floats|object"):
            treefold.sum(x)

    assert treefold.sum(pandas.Series([large, 2], dtype="Int64")).item() == large + 2
    assert treefold.sum(pandas.DataFrame({"a": [1, 2], "b": [0.5, 1]}), 0).tolist() == [3, 1.5]
    assert treefold.sum(pandas.Series([0.5, None], dtype="Float64"), skip_nan=True) == 0.5
