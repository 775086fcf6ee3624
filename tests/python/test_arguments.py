"""The kinds of input and keyword that a call takes, and those that it refuses."""

import array
import copy
import pickle
import sys

import ml_dtypes
import numpy as np
import pytest

import treefold
from support import assert_same_bits, normal


class OnlyDLPack:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __dlpack__(self, **keywords):
        return self.wrapped.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.wrapped.__dlpack_device__()


@pytest.mark.parametrize(
    ("x", "total"),
    [
        ([[1, 2], [3, 4]], np.int64(10)),
        ((0.5, 0.25), np.float64(0.75)),
        (range(5), np.int64(10)),
        (True, np.int64(1)),
        (np.float16(3), np.float16(3)),
        (np.array(2, "float32"), np.float32(2)),
        (b"\x01\xff", np.uint64(256)),
        (array.array("f", [1, 2]), np.float32(3)),
        (memoryview(array.array("h", [1, 9, -4]))[::2], np.int64(-3)),
        (np.ones(3, "float32").view(np.recarray), np.float32(3)),
        (np.ones(3, np.longlong), np.int64(3)),
        (np.ones(600, ml_dtypes.bfloat16), ml_dtypes.bfloat16(600)),
        (np.ones(600, ml_dtypes.float8_e4m3fn), np.float32(600)),
        (np.ones(600, ml_dtypes.float8_e5m2), np.float32(600)),
        (np.broadcast_to(np.uint8(2), (1000, 1000)), np.uint64(2_000_000)),
        (OnlyDLPack(np.arange(6, dtype="int16")[::-2]), np.int64(9)),
    ],
)
def test_inputs(x, total):
    result = treefold.sum(x)
    assert type(result) is type(total)
    assert result == total


def test_byte_order_and_alignment_change_no_bits():
    x = normal(5, 100)
    records = np.zeros(x.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = x
    for view in x.astype(x.dtype.newbyteorder()), records["value"]:
        assert_same_bits(treefold.sum(view, 1), treefold.sum(x, 1))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ma.masked_array([1, 2], [0, 1]), "mask"),
        (np.zeros(2, "complex64"), "complex64"),
        (np.zeros(2, "timedelta64[s]"), "timedelta64"),
        (np.zeros(2, ml_dtypes.float8_e4m3fnuz), "float8_e4m3fnuz"),
        (np.zeros(2, object), "object"),
        (None, "NoneType"),
        ("12", "str"),
    ],
)
def test_refused_inputs(x, message):
    with pytest.raises(TypeError, match=message):
        treefold.sum(x)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"axis": 2}, IndexError, r"sum: axis 2 .* \[2, 3\]"),
        ({"axis": 10**30}, treefold.AxisError, "out of range"),
        ({"axis": 1.0}, TypeError, "axis must be an integer, not float"),
        ({"axis": True}, TypeError, "axis must be an integer, not bool"),
        ({"keepdim": True}, TypeError, r"sum\(\) got an unexpected keyword argument 'keepdim'"),
        ({"dim": 1}, TypeError, "'dim'; use 'axis'"),
        ({"keepdims": "no"}, TypeError, "keepdims must be a bool"),
        ({"dtype": "float31"}, TypeError, "float31"),
        ({"strategy": "fast"}, ValueError, "fast"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"device": "cuda:99"}, RuntimeError, "(?i)cuda"),
        ({"tune": "maybe"}, ValueError, "maybe"),
        ({"numerics": 2}, ValueError, "numerics"),
        ({"correction": 1}, ValueError, "correction"),
        ({"where": np.ones(4, bool)}, ValueError, "where"),
        ({"where": np.ones(3)}, TypeError, "where"),
        ({"out": np.zeros(2, "float32")}, ValueError, "out"),
        ({"out": np.zeros((), "float64")}, TypeError, "out"),
        ({"out": np.broadcast_to(np.float32(0), ())}, ValueError, "read-only"),
        ({"out": np.float32(0)}, ValueError, "read-only"),
        ({"out": ()}, ValueError, "empty"),
        ({"out": [0.0]}, TypeError, "list"),
    ],
)
def test_refused_keywords(keywords, error, message):
    with pytest.raises(error, match=message):
        treefold.sum(normal(2, 3), **keywords)


def test_too_many_axes():
    with pytest.raises(ValueError, match="16"):
        treefold.sum(np.zeros((1,) * 17))


@pytest.mark.parametrize("dtype", ["float64", np.float64, np.dtype("float64"), float])
def test_dtype_and_accumulate(dtype):
    x = np.array([2**24, 1, 1], "float32")
    assert treefold.sum(x) == 2**24
    assert_same_bits(treefold.sum(x, dtype=dtype), np.float64(2**24 + 2))
    assert_same_bits(treefold.sum(x, accumulate=dtype), np.float32(2**24 + 2))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_wide_integer_dtype_widens_the_accumulator(dtype):
    x = np.array([2**24, 1], "float32")
    factors = np.array([4097, 4097], "float32")
    states = [treefold.partial("sum", x[i : i + 1], offset=i, dtype=dtype) for i in (0, 1)]
    saved = treefold.merge(states).to_bytes()
    for total in (
        treefold.sum(x, dtype=dtype),
        treefold.sum([2**24, 1], dtype=dtype),
        treefold.sum(x.astype(ml_dtypes.bfloat16), dtype=dtype),
        treefold.dot(x, np.ones_like(x), dtype=dtype),
        treefold.norm(x, ord=1, dtype=dtype),
        treefold.Partial.from_bytes(saved).finalize(),
    ):
        assert (total.dtype, total.item()) == (dtype, 2**24 + 1)
    assert treefold.prod(factors, dtype=dtype).item() == 4097**2
    assert treefold.sum(np.full(3, 0.5, "float32"), dtype=dtype) == 1, "only the total is cut"


def test_forms_of_axis():
    x = normal(2, 3, 4)
    for axis in [1, 2], range(1, 3), (np.int8(-1), 1):
        assert_same_bits(treefold.sum(x, axis), treefold.sum(x, (1, 2)))


def test_none_means_every_axis_where_the_default_is_the_last():
    x = normal(3, 4)
    assert_same_bits(treefold.softmax(x, None), treefold.softmax(x.ravel()).reshape(3, 4))
    assert_same_bits(treefold.dot(x[0], x, None), treefold.sum(x[0] * x))
    with pytest.raises(treefold.AxisError, match="one axis"):
        treefold.topk(x, 2, None)
    with pytest.raises(TypeError, match="NoneType"):
        treefold.topk(x, None)


def test_none_means_every_axis_for_an_op_given_by_name():
    x = normal(3, 4)
    (group,) = treefold.Group.threads(1)
    for axis, expected in ((None,), treefold.dot(x, x, None)), ((), treefold.dot(x, x)):
        assert_same_bits(treefold.partial("dot", x, *axis, other=x).finalize(), expected)
        assert_same_bits(group.reduce_sharded("dot", x, *axis, other=x), expected)
        assert_same_bits(treefold.ReduceOps("dot", x, *axis, other=x).fastest(0).run(), expected)
    assert_same_bits(
        treefold.partial("dot", x[0], None, other=x).finalize(), treefold.dot(x[0], x, None)
    )
    layouts = [treefold.explain("softmax", x, *axis).layout for axis in [(None,), ((0, 1),), ()]]
    assert layouts[0] == layouts[1] != layouts[2]
    assert treefold.ir.ops_of("topk", x, k=2)
    with pytest.raises(treefold.AxisError, match="one axis"):
        treefold.ir.ops_of("topk", x, None, k=2)


def test_out_is_written_and_returned():
    x = normal(4, 6)
    table = np.zeros((2, 8), "float32")
    out = table[0, ::2], table[1, ::-2]
    low, high = treefold.minmax(x, 1, out=out)
    assert low is out[0]
    assert high is out[1]
    assert_same_bits(out, (x.min(1), x.max(1)))
    assert not table[0, 1::2].any()
    cell = np.zeros((), "float32")
    assert treefold.max(x, out=cell) is cell


class CopiesUnlessForbidden(OnlyDLPack):
    def __dlpack__(self, copy=None, **keywords):
        return self.wrapped.__dlpack__(copy=copy is not False, **keywords)


class CopiesInSecret(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.wrapped.copy().__dlpack__()


class AdmitsToCopying(OnlyDLPack):
    def __dlpack__(self, copy=None, **keywords):
        return self.wrapped.__dlpack__(copy=True, **keywords)


class CannotShare(OnlyDLPack):
    def __dlpack__(self, copy=None, **keywords):
        if copy is False:
            raise BufferError("only a copy can be exported")
        return self.wrapped.__dlpack__(copy=True, **keywords)


@pytest.mark.parametrize("producer", [OnlyDLPack, CopiesUnlessForbidden])
def test_a_dlpack_out_is_written(producer):
    out = producer(np.zeros(2))
    assert treefold.sum(np.ones((2, 3)), 1, out=out) is out
    assert out.wrapped.tolist() == [3, 3]


@pytest.mark.parametrize("producer", [CopiesInSecret, AdmitsToCopying, CannotShare])
def test_a_dlpack_out_that_exports_a_copy_is_refused(producer):
    low, high = np.zeros(2), producer(np.zeros(2))
    with pytest.raises(ValueError, match="copy"):
        treefold.minmax(np.ones((2, 3)), 1, out=(low, high))
    assert not low.any()
    assert treefold.sum(producer(np.ones(3))) == 3


def test_out_may_be_the_input():
    x = normal(40, 40)
    expected = treefold.softmax(x)
    treefold.softmax(x, out=x.T)
    assert_same_bits(x.T, expected)


def test_large_results_are_independent():
    x = normal(1100, 1000)
    first = treefold.sum(x, ())
    second = treefold.sum(x, ())
    second += 1
    assert_same_bits(first, x)


def test_calls_leak_no_references():
    x, mask = normal(3, 3), np.ones(3, bool)
    counts = sys.getrefcount(x), sys.getrefcount(mask)
    for _ in range(10):
        treefold.sum(x, where=mask)
        with pytest.raises(treefold.AxisError):
            treefold.sum(x, 7, where=mask)
    assert (sys.getrefcount(x), sys.getrefcount(mask)) == counts


def test_a_strategy_is_a_value():
    strategy = treefold.ReduceStrategy(use_planes=False, shared=True)
    assert pickle.loads(pickle.dumps(strategy)) == copy.copy(strategy) == strategy
    assert eval(repr(strategy), vars(treefold)) == strategy
    assert len({strategy, copy.copy(strategy), treefold.ReduceStrategy()}) == 2
    assert str(strategy) == "shared"
    assert treefold.ReduceStrategy.for_device("cpu", shared=True).validate("cpu").shared


@pytest.mark.parametrize("info", treefold.devices(), ids=lambda info: info.device)
def test_devices_and_strategies_change_no_bits(info):
    if info.refusal:
        pytest.skip(info.refusal)
    x, mask = normal(9, 1000), normal(1000, seed=1) > 0
    expected = treefold.sum(x, 1, where=mask)
    for strategy in None, "unit", treefold.ReduceStrategy.for_device(info, shared=True):
        assert_same_bits(treefold.sum(x, 1, where=mask, device=info, strategy=strategy), expected)
    if info.max_plane_width == 0:
        with pytest.raises(treefold.PlanesUnavailable):
            treefold.sum(x, 1, device=info.device, strategy="plane")


def test_explain():
    x = normal(64, 64)
    assert treefold.explain("sum", x, 1).layout_class == "rows"
    forced = treefold.explain("var", x, 0, correction=1, strategy="unit")
    assert (forced.layout_class, forced.origin) == ("columns", "forced")
    assert forced.schedule in repr(forced)


@pytest.mark.parametrize("keyword", ["device", "tune", "dtype", "strategy"])
@pytest.mark.parametrize("text", ["\udc80", "cpu\0junk"])
def test_a_name_that_is_not_plain_text_is_refused(keyword, text):
    with pytest.raises((ValueError, TypeError)):
        treefold.sum([1.0], **{keyword: text})


def test_an_array_of_axes():
    x = np.ones((2, 3, 4))
    assert treefold.sum(x, np.array([0, 2])).tolist() == [8, 8, 8]
    assert treefold.sum(x, np.array(2)).shape == (2, 3)


def test_explain_takes_the_name_of_an_op():
    with pytest.raises(TypeError, match="op must be a string, not function"):
        treefold.explain(treefold.sum, [1.0])


def test_keywords_that_an_op_meets_anyway_change_nothing():
    x = normal(3, 9)
    assert_same_bits(treefold.softmax(x, keepdims=True), treefold.softmax(x))
    assert_same_bits(treefold.topk(x, 2, keepdims=True), treefold.topk(x, 2))
    assert_same_bits(treefold.minmax(x, 1, accumulate="float64"), treefold.minmax(x, 1))
