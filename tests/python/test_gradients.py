"""The values of gradients, through `treefold.gradients`."""

import hashlib

import ml_dtypes
import numpy as np
import pytest

import treefold
from gradient_cases import CASES, IDS, MASK, Case
from support import assert_same_bits, need_cuda, normal
from treefold._declarations import OPS

INF, NAN = np.inf, np.nan


def gradient(op, x, incoming=1, dtype="float32", **options):
    """Of one row, as a list."""
    x = np.array(x, dtype)
    result = getattr(treefold, op)(x, **options)
    return treefold.gradients(op, np.full_like(result, incoming), x, **options)[0].tolist()


def test_every_op_with_a_gradient_has_a_case():
    others = {"any", "all", "argmin", "argmax", "count_nonzero", "attention_forward"}
    assert {case.op for case in CASES} | others == {name for name in OPS if OPS[name].gradient}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_against_finite_differences(case):
    inputs = case.inputs("float64")
    incoming, call, step = case.incoming(inputs), case.bound(), 1e-6

    def loss(x, index, change):
        kept = x[index]
        x[index] += change
        results = call(*inputs)
        x[index] = kept
        pairs = zip(results, incoming, strict=True)
        return sum(np.sum(np.where(np.isfinite(y), y, 0) * g) for y, g in pairs)

    for x, found in zip(inputs, case.gradients(inputs), strict=True):
        slopes = [(loss(x, i, step) - loss(x, i, -step)) / (2 * step) for i in np.ndindex(x.shape)]
        assert (found.shape, found.dtype) == (x.shape, x.dtype)
        np.testing.assert_allclose(found.ravel(), slopes, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_bits_depend_on_no_layout(case):
    def reversed_in_memory(x):
        return np.flip(np.asfortranarray(np.flip(x))) if x.ndim else x

    inputs = case.inputs(ml_dtypes.bfloat16)
    incoming = tuple(map(reversed_in_memory, case.incoming(inputs)))
    found = case.gradients(list(map(reversed_in_memory, inputs)), incoming)
    assert_same_bits(found, case.gradients(inputs))


GOLDEN = {
    "sum": "6f300796a545",
    "mean": "23339a730375",
    "prod": "1ba4cbd7eae9",
    "min": "c763c2b8710c",
    "max": "fdd186ca0cb6",
    "absmax": "efd07e7b8d36",
    "minmax": "c1000556ac0c",
    "var": "bd8a28ce9d81",
    "std": "35c933648167",
    "var_mean": "78146bbe5ace",
    "norm": "943b53808bdd",
    "logsumexp": "aa9fb9afa7ad",
    "softmax": "3ce6eedad926",
    "log_softmax": "95b8cfcfdae1",
    "max_with_index": "592a5c0e8cf3",
    "min_with_index": "69caf3efb25f",
    "dot": "ba9cc9604c02",
    "log_prob": "4a7f35af4f5c",
    "cross_entropy": "f9b638ed961c",
    "rms_norm": "ccd05d6adc91",
    "layer_norm": "490768fa47ce",
    "matmul": "d63b76a4d22b",
    "topk": "20649834c423",
    "cumsum": "cb2310ea4e6b",
    "cumprod": "86c5cfd15f93",
    "cummax": "49b96f1f5985",
    "cummin": "cca5a31b9294",
    "attention": "1820fac9205b",
}


@pytest.mark.parametrize("op", dict.fromkeys(case.op for case in CASES))
def test_golden_hashes(op):
    digest = hashlib.sha256()
    for case in (case for case in CASES if case.op == op):
        for dtype in np.float64, np.float32, ml_dtypes.bfloat16:
            for found in case.gradients(case.inputs(dtype)):
                digest.update(found.tobytes())
    assert digest.hexdigest()[:12] == GOLDEN[op]


@pytest.mark.parametrize(
    "device", [info.device for info in treefold.devices() if info.device != "cpu"]
)
def test_other_devices_give_the_same_bits(device):
    # OpenCL takes a second for each kernel.
    few = [case for case in CASES if case.op == "topk" or "offsets" in case.options][1:3]
    for case in CASES if device.startswith("cuda") else few:
        inputs = case.inputs()
        assert_same_bits(case.gradients(inputs, device=device), case.gradients(inputs))


@pytest.mark.parametrize(
    ("op", "shape", "dtype"),
    [
        ("rms_norm", (4099, 1280), ml_dtypes.bfloat16),
        ("layer_norm", (2, 1024, 4096), np.float16),
        ("layer_norm", (1501, 8192), ml_dtypes.bfloat16),
        ("layer_norm", (9000, 384), np.float32),
    ],
)
def test_a_gpu_sums_the_weights_gradient_on_the_way_with_the_same_bits(op, shape, dtype):
    need_cuda("numpy")
    weights = {"weight": shape[-1:]} | ({"bias": shape[-1:]} if op == "layer_norm" else {})
    case = Case(op, {}, {"x": shape, **weights})
    inputs = case.inputs(dtype)
    rows = inputs[0].reshape(-1, shape[-1])
    rows[5] = 0.1
    rows[-1] *= dtype(ml_dtypes.finfo(dtype).max / 8)
    assert_same_bits(case.gradients(inputs, device="cuda"), case.gradients(inputs))


def test_ties_share_the_gradient_unless_an_index_is_returned():
    assert gradient("max", [3, 1, 3, 3], 6) == [2, 0, 2, 2]
    assert gradient("min", [0.0, -0.0, 1]) == [0.5, 0.5, 0]
    assert gradient("max", [NAN, INF, NAN]) == [0.5, 0, 0.5]
    assert gradient("absmax", [-3, 1, 3]) == gradient("norm", [-3, 1, 3], ord=INF) == [-0.5, 0, 0.5]
    x = np.float32([1, 3, 3])
    assert treefold.gradients("max_with_index", np.float32(2), x)[0].tolist() == [0, 2, 0]
    assert treefold.gradients("topk", np.float32([2]), x, k=1)[0].tolist() == [0, 2, 0]
    assert gradient("cummax", [1, 3, 2, 3, 0]) == [1, 2, 0, 2, 0]
    assert gradient("cummin", [NAN, 3, 2], skip_nan=True, reverse=True) == [0, 0, 3]


def test_zeros():
    assert gradient("prod", [2, 0, -3]) == [0, -6, 0]
    assert gradient("prod", [2, 0, 0]) == [0, 0, 0]
    assert gradient("prod", [2, -INF, 3]) == [-INF, 6, -INF]
    assert gradient("cumprod", [2, 0, 3, 0, 5]) == [1, 8, 0, 0, 0]
    for order in 0.5, 1, 2, 3, -1, INF:
        assert gradient("norm", [0, 0], ord=order) == [0, 0]
    assert gradient("norm", [0, -2], ord=0.5) == pytest.approx([0, -1])
    assert gradient("std", [0.1] * 7) == [0] * 7


@pytest.mark.parametrize(
    "op", ["sum", "mean", "prod", "max", "std", "norm", "softmax", "logsumexp"]
)
def test_a_skipped_element_gets_zero_whatever_it_holds(op):
    kept = gradient(op, [1, 3])
    assert gradient(op, [1, 3, NAN], skip_nan=True) == [*kept, 0]
    assert gradient(op, [1, 3, INF], where=[True, True, False]) == [*kept, 0]
    assert gradient(op, [1, 3], where=False) == [0, 0]


def test_ids_that_are_ignored_or_out_of_range():
    logits = np.float32([[NAN, 1], [0, 0], [0, 0]])
    ids = [-100, 1, 2]
    np.testing.assert_allclose(treefold.cross_entropy(logits, ids), [0, np.log(2), NAN])
    (found,) = treefold.gradients("cross_entropy", np.float32([INF, 2, 1]), logits, ids=ids)
    np.testing.assert_array_equal(found, [[0, 0], [1, -1], [NAN, NAN]])


def test_temperature_divides_the_logits():
    logits = normal(3, 4, 5)
    assert_same_bits(
        treefold.log_prob(logits, IDS, temperature=4), treefold.log_prob(logits / 4, IDS)
    )
    assert treefold.cross_entropy(np.float32([3e38, 0]), 0, temperature=0.01) == 0
    for temperature in 0, -1, NAN, INF:
        with pytest.raises(ValueError, match="temperature"):
            treefold.log_prob(logits, IDS, temperature=temperature)


@pytest.mark.parametrize("order", [0, 0.5, 1.5, 3, 40, -0.5, -3, -INF])
@pytest.mark.parametrize("scale", [1, 2.0**-120, 2.0**110])
def test_the_other_orders_of_norm(order, scale):
    x = normal(6, 50)
    expected = np.linalg.norm(x.astype("float64"), order, 1) * (scale if order else 1)
    found = treefold.norm(x * np.float32(scale), 1, ord=order)
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-44)


@pytest.mark.parametrize("exponent", [-135, -110, -70, 70, 125])
@pytest.mark.parametrize(
    "case",
    [
        Case("var", {"axis": -1}),
        Case("std", {"axis": -1, "where": MASK}),
        *(Case("norm", {"axis": -1, "ord": order}) for order in (0.5, 2, 3, -2)),
        *(Case("rms_norm", {"eps": eps}, {"weight": (5,)}) for eps in (0, 1e-6)),
        *(Case("layer_norm", {"eps": eps}, {"weight": (5,)}) for eps in (0, 1e-5)),
    ],
    ids=str,
)
def test_float32_is_right_over_its_whole_range(case, exponent):
    x, *others = case.inputs()
    inputs = [np.ldexp(x, exponent), *others]
    incoming = tuple(
        g * np.float32(2.0**-20 if exponent < -120 else 1) for g in case.incoming(inputs)
    )
    wide = case.gradients([x.astype("float64") for x in inputs], incoming)
    for found, expected in zip(case.gradients(inputs, incoming), wide, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max() + 1e-44)


def test_a_gradient_may_fit_where_the_result_does_not():
    assert gradient("prod", [2.0**100, 2.0**100, 2.0**-140]) == [2.0**-40, 2.0**-40, INF]
    assert gradient("prod", [2.0**-100, 2.0**-100]) == [2.0**-100] * 2
    assert gradient("var", [3e38, -3e38, -3e38]) == pytest.approx([8e38 / 3, -4e38 / 3, -4e38 / 3])
    constant, incoming = np.float32([3e38] * 4), np.float32([4, 0, 0, 0])
    (found,) = treefold.gradients("layer_norm", incoming, constant, eps=0.25)
    assert found.tolist() == [6, -2, -2, -2]


def test_empty_tensors():
    x, weight = np.ones((0, 3), "float32"), np.ones(3, "float32")
    found = treefold.gradients("rms_norm", x, x, weight=weight, wrt=["x", "weight"])
    assert_same_bits(found, (x, np.zeros(3, "float32")))
    found = treefold.gradients("matmul", np.ones((3, 3)), x.T, other=x, wrt=["x", "other"])
    assert_same_bits(found, (x.T, x))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"incoming": np.ones(4)}, ValueError, r"shape \[4\], but its result has \[3\]"),
        ({"incoming": np.ones(3, "int32")}, TypeError, "must be floats"),
        ({"incoming": (np.ones(3),) * 2}, ValueError, "2 incoming gradients, but 1 results"),
        ({"x": np.ones((3, 4), "int32"), "dtype": "float64"}, TypeError, "only floats"),
        ({"wrt": "weight"}, ValueError, "no tensor of this call"),
        ({"wrt": ["x", "x"]}, ValueError, "twice"),
        ({"wrt": []}, ValueError, "names no tensor"),
        ({"results": np.ones(4)}, ValueError, "`results` has float64"),
        ({"out": np.ones(4)}, ValueError, "`out` is float64"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    arguments = {"incoming": np.ones(3), "x": np.ones((3, 4)), "axis": 1} | arguments
    with pytest.raises(error, match=message):
        treefold.gradients("sum", **arguments)
