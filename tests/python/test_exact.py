"""Exact sums against Python's rational numbers, on every device."""

import math
import os
import pickle
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treefold
from support import COMMAND, FLOATS, INTEGERS, assert_same_bits, axes_of, need, views

FIRST_DEVICES = {i.device.split(":")[0] for i in treefold.devices() if not i.refusal}
DEVICES = os.environ.get("TREEFOLD_TEST_DEVICES", ",".join(sorted(FIRST_DEVICES))).split(",")
on_every_device = pytest.mark.parametrize("device", DEVICES)


def is_sampled(device):
    """OpenCL takes seconds to compile a kernel, so by default it tries fewer types and layouts."""
    return device.startswith("opencl") and os.environ.get("TREEFOLD_TEST_COVERAGE") != "full"


MAX = float(np.finfo("float64").max)
TINY = 2.0**-1074


def type_named(name):
    return np.dtype(name if hasattr(np, name) else getattr(need("ml_dtypes"), name))


def limits_of(dtype):
    return (np if hasattr(np, dtype.name) else need("ml_dtypes")).finfo(dtype)


def rounded(value, dtype):
    """A Fraction, an infinity or NaN, converted as docs/exact.md says."""
    if dtype.kind == "b":
        return value != 0
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return 0 if value != value else int(max(limits.min, min(limits.max, value)))
    if not isinstance(value, Fraction) or value == 0:
        return float(value)
    limits, size = limits_of(dtype), abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    size = round(size / unit) * unit
    magnitude = float(size) if size <= Fraction(float(limits.max)) else math.inf
    return -magnitude if value < 0 else magnitude


def true_result(op, a, b):
    """Of lists of Python numbers."""
    specials = [p * q for p, q in zip(a, b, strict=True) if not (p - p == 0 and q - q == 0)]
    if specials or (op == "mean" and not a):
        return sum(specials) if specials and sum(specials) == sum(specials) else math.nan
    ratios = [(*p.as_integer_ratio(), *q.as_integer_ratio()) for p, q in zip(a, b, strict=True)]
    bits = 2 * 1074
    total = sum(n * m << bits + 2 - d.bit_length() - e.bit_length() for n, d, m, e in ratios)
    return Fraction(total, (len(a) if op == "mean" else 1) << bits)


def expected(op, x, axis, dtype, other=1, where=True, skip_nan=False):
    axes = range(x.ndim) if axis is None else [a % x.ndim for a in np.atleast_1d(axis)]
    kept = [length for a, length in enumerate(x.shape) if a not in axes]

    def rows(values):
        values = np.broadcast_to(values, x.shape)
        values = values if values.dtype.kind in "biu" else values.astype("float64")
        moved = np.moveaxis(values, list(axes), range(len(kept), x.ndim))
        return moved.reshape(math.prod(kept), math.prod(moved.shape[len(kept) :]))

    counted = rows(where) & (rows(x) == rows(x) if skip_nan else True)
    wraps = x.dtype.kind in "biu" and dtype.kind in "iu" and op != "mean"
    results = []
    for a, b, keep in zip(rows(x), rows(other), counted, strict=True):
        value = true_result(op, a[keep].tolist(), b[keep].tolist())
        results.append(int(value) % 2**64 if wraps else rounded(value, dtype))
    carrier = "uint64" if wraps else dtype if dtype.kind in "biu" else "float64"
    return np.array(results, carrier).astype(dtype).reshape(kept)


def check(op, x, axis=None, device="cpu", dtype=None, **terms):
    options = {key: value for key, value in terms.items() if key != "other"}
    factors = [x, terms["other"]] if op == "dot" else [x]
    function = getattr(treefold, op)
    result = function(*factors, axis, exact=True, dtype=dtype, device=device, **options)
    assert result.dtype == function(*factors, axis, dtype=dtype, **options).dtype
    assert_same_bits(np.asarray(result), expected(op, x, axis, result.dtype, **terms))


def spread(shape, dtype, binades=None, seed=0):
    """Values of both signs, from so many binades around 1 or else from the type's whole range."""
    dtype, random = type_named(dtype), np.random.default_rng(seed)
    if binades is not None:
        scales = 2.0 ** random.integers(-binades // 2, binades // 2, shape)
        return (random.standard_normal(shape) * scales).astype(dtype)
    x = np.frombuffer(random.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()
    if dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):
            x[~np.isfinite(x.astype("float64"))] = 0
    return x


def with_cancellation(x, seed=0):
    """Rows whose sums are their last elements', so that any lost bit of the others shows."""
    mirrored = np.concatenate([x, -x[..., :-1]], axis=-1)
    return np.random.default_rng(seed).permuted(mirrored, axis=-1)


HARD_ROWS = [
    [1, 2**-53, 2**-200],
    [1, 2**-53, -(2**-200)],
    [1, 2**-53],
    [1 + 2**-52, 2**-53],
    [-1, -(2**-53), -TINY],
    [1, -(2**-54), -TINY],
    [1, 2**-24, 2**-200],
    [1, 2**-11, TINY],
    [1e300, 1, -1e300],
    [MAX, MAX, -MAX],
    [MAX, 2.0**970],
    [MAX, 2.0**970, -TINY],
    [-MAX, -MAX],
    [TINY, TINY, TINY],
    [2.0**-1022, -TINY],
    [-TINY],
    [2.0**-150],
    [2.0**-150, TINY],
    [-0.0, -0.0],
    [5, -5],
    [2.0**63, -1],
    [-(2.0**63), 0.5],
    [2.0**64, -1.5],
    [128, -TINY],
    [math.inf, -MAX, -MAX],
    [-math.inf, 1],
    [math.inf, -math.inf],
    [math.nan, 1],
    [-math.nan, math.inf],
]


def hard_rows(length):
    x = np.full((len(HARD_ROWS), length), -0.0)
    for row, values in zip(x, HARD_ROWS, strict=True):
        row[:: length // 3][: len(values)] = values
    return x


@on_every_device
@pytest.mark.parametrize("length", [4, 300])
def test_ties_overflow_subnormals_and_specials_in_every_result_type(device, length):
    x = hard_rows(length)
    for op in ("sum", "mean"):
        for dtype in [*FLOATS, "bfloat16", "int8", "int64", "uint16", "uint64", "bool"]:
            check(op, x, 1, device, type_named(dtype))


def test_the_tie_that_every_order_of_floats_gets_wrong():
    assert treefold.sum([1, 2**-53, 2**-200], exact=True) == 1 + 2**-52


@on_every_device
@pytest.mark.parametrize(
    ("dtype", "binades"),
    [("float64", b) for b in (8, 60, 150, 250, None)] + [("float32", b) for b in (8, 60, None)],
)
def test_long_rows_that_cancel(device, dtype, binades):
    x = with_cancellation(spread((2, 4500), dtype, binades))
    check("sum", x, 1, device)
    check("mean", x, 1, device)


@on_every_device
def test_a_float64_dot_is_right_over_the_whole_range(device):
    x, y = spread((6, 600), "float64"), spread((6, 600), "float64", seed=1)
    x[1], y[1] = spread((2, 600), "float64", 60)
    x[2], y[2] = x[1] * 2.0**-510, y[1] * 2.0**-540
    x[3], y[3] = x[1] * 2.0**600, y[1] * 2.0**600
    x[:, 300:-2], y[:, 300:-2] = x[:, 2:300], -y[:, 2:300]
    x[[0, 3], :2] = x[[0, 3], -2:] = 2.0**-700
    x[4], x[5] = 0, 0
    x[4, :2], y[4, :2] = TINY, [0.5, TINY]  # Just above a tie.
    x[5, :3], y[5, :3] = [MAX, MAX, 3], [MAX, -MAX, TINY]
    check("dot", x, 1, device, other=y)
    x[:4, 0], y[:4, 0] = math.inf, [0, -TINY, math.inf, math.nan]
    check("dot", x, 1, device, other=y)


@on_every_device
@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_narrow_floats(device, dtype):
    x, y = spread((3, 700), dtype), spread((700,), dtype, seed=1)
    if is_sampled(device) and dtype != "float16":
        pytest.skip("not in OpenCL's sample")
    check("dot", x, 1, device, other=y, dtype="float64")
    if not is_sampled(device):
        x[0, 5] = math.nan
        check("sum", x, 1, device)
        check("mean", x, 0, device, skip_nan=True)


@on_every_device
def test_integers_wrap_unless_the_result_is_a_float_or_a_mean(device):
    for dtype in INTEGERS if device == "cpu" else ["int64"]:
        x, y = spread((2, 40), dtype), spread((40,), dtype, seed=1)
        x[0] = np.iinfo(dtype).min or np.iinfo(dtype).max
        for op, result in [("sum", "float32"), ("mean", None), ("mean", dtype)]:
            check(op, x, 1, device, result)
        check("dot", x, 1, "cpu" if is_sampled(device) else device, "float64", other=y)
        state = treefold.partial("sum", x, 1, exact=True, device=device)
        assert_same_bits(state.finalize(), treefold.sum(x, 1))
    assert_same_bits(treefold.sum(x, exact=True), treefold.sum(x))
    check("mean", x > 0, 1)


@on_every_device
def test_masks_columns_and_halos(device):
    grid = spread((70, 3, 135), "float32", 60)
    grid[::7, :, ::5] = math.nan
    sea = np.random.default_rng(1).random((70, 1, 135)) < 0.7
    sea[:, :, 2] = False
    check("mean", grid, 0, device, where=sea, skip_nan=True)
    check("mean", grid[1:-1, :, 1:-1], (0, 2), device, where=sea[1:-1, :, 1:-1], skip_nan=True)
    if is_sampled(device):
        return
    swapped = grid.astype(">f8")[::-1]
    check("dot", swapped, None, device, other=np.float64(grid[0, 1:2]), where=swapped < 3)


@on_every_device
def test_no_elements(device):
    for op in ("sum", "mean"):
        check(op, np.zeros((3, 0)), 1, device)
        check(op, np.zeros((0, 3)), 1, device)


@given(views([*FLOATS, "int16"], min_side=0), st.sampled_from(["sum", "mean", "dot"]), st.data())
def test_any_view_along_any_axes(x, op, data):
    axis = data.draw(axes_of(x))
    terms = (
        {"other": x[(..., slice(0, 1))[: 1 + (x.size > 0 and x.ndim > 0)]]} if op == "dot" else {}
    )
    if data.draw(st.booleans()):
        terms["where"] = x > -0.5
    check(op, x, axis if axis != () or x.ndim else None, **terms)


@pytest.mark.parametrize(("shape", "axis"), [((300_000,), 0), ((40_000, 5), 0), ((3, 90_000), 1)])
def test_threads_change_nothing(shape, axis):
    x = spread(shape, "float64", 100)
    assert "pieces=1 " not in treefold.explain("sum", x, axis, exact=True, threads=3).schedule
    sums = np.apply_along_axis(math.fsum, axis, x)
    assert_same_bits(np.asarray(treefold.sum(x, axis, exact=True, threads=3)), sums)


@on_every_device
@pytest.mark.parametrize("axis", [0, 1])
def test_many_short_rows_need_no_workspace(device, axis):
    x = np.broadcast_to(np.zeros((4, 1)), (4, 1 << 28))
    x = x if axis == 0 else x.T
    assert treefold.explain("sum", x, axis, exact=True, device=device).workspace_bytes == 0


@on_every_device
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_any_decomposition_has_one_state(device, op):
    grid = spread((2, 30, 20), "float64", 200)
    random = np.random.default_rng(2)
    blocks = [grid[:, :11, :7], grid[:, :11, 7:], grid[:, 11:], grid[:, :0]]
    cells = np.array_split(random.permutation(grid.reshape(2, -1), axis=1), 200, axis=1)
    whole = treefold.partial(op, grid, (1, 2), exact=True)
    for pieces, place in [(blocks, device), (cells, "cpu")]:
        states = [
            treefold.partial(op, piece, tuple(range(1, piece.ndim)), exact=True, device=place)
            for piece in pieces
        ]
        states[1] = pickle.loads(pickle.dumps(states[1]))
        merged = treefold.merge([treefold.merge(states[::2]), *states[::-2]])
        assert merged.to_bytes() == whole.to_bytes()
        assert_same_bits(merged.finalize(length=600), expected(op, grid, (1, 2), grid.dtype))
    assert repr(merged) == f"Partial('{op}', exact=True, length=600)"


@on_every_device
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_up_to_2_to_the_62_terms(device, dtype):
    greatest = float(np.finfo(dtype).max)
    x = np.array([[greatest, greatest, greatest], [-1, 0.1, 3e-9]], dtype)
    extra = np.array([[-greatest], [1e-30]], dtype)
    state = treefold.partial("mean", x, 1, exact=True, device=device)
    for doublings in range(1, 62):
        state = treefold.merge([state, state])
        if doublings not in (31, 32, 45, 61):
            continue
        result = treefold.merge([state, treefold.partial("mean", extra, 1, exact=True)]).finalize()
        for mean, row, (last,) in zip(result, x.tolist(), extra.tolist(), strict=True):
            total = sum(map(Fraction, row)) * 2**doublings + Fraction(last)
            assert mean == rounded(total / (3 * 2**doublings + 1), x.dtype)
    with pytest.raises(ValueError, match="2\\^63 terms"):
        treefold.merge([state, state])


@pytest.mark.parametrize("device", [each for each in DEVICES if each.startswith("cuda")])
def test_more_than_2_to_the_32_terms_in_one_call(device):
    row = np.full(4099, 2 - 2.0**-23, "float32")
    x = np.broadcast_to(row, (1 << 21, len(row)))
    assert treefold.mean(x, exact=True, device=device) == row[0]
    total = Fraction(float(row[0])) * x.size
    assert treefold.sum(x, exact=True, dtype="float64", device=device) == float(total)


def test_states_that_do_not_belong_together():
    x = np.ones((3, 3))
    state = treefold.partial("sum", x, 0, exact=True)
    masked = treefold.partial("sum", x, 0, exact=True, where=x < 0)
    assert treefold.merge([state, masked]).finalize().tolist() == [3, 3, 3]
    for words, other in [
        ("exact", treefold.partial("sum", x, 0)),
        ("axes", treefold.partial("sum", x, 1, exact=True)),
        ("the shape of the result", treefold.partial("sum", x[:, :2], 0, exact=True)),
        ("op", treefold.partial("mean", x, 0, exact=True)),
        ("type", treefold.partial("sum", np.float32(x), 0, exact=True)),
        ("skip_nan", treefold.partial("sum", x, 0, exact=True, skip_nan=True)),
    ]:
        for states in ([state, other], [other, state]):
            with pytest.raises(ValueError, match=f"disagree on {words}"):
                treefold.merge(states)
    with pytest.raises(ValueError, match="length is 4, but the pieces hold 3 elements"):
        state.finalize(4)


def test_other_ops_refuse_exact_and_accumulate_changes_nothing():
    with pytest.raises(ValueError, match="var: `exact` does not apply"):
        treefold.var([1.0], exact=True)
    with pytest.raises(ValueError, match="max: `exact` does not apply"):
        treefold.partial("max", [1.0], exact=True)
    assert treefold.sum([1e300, 1, -1e300], exact=True, accumulate="float64") == 1


def test_a_program_keeps_an_exact_sum_out_of_fusion():
    program = treefold.Program.parse(
        "input x: f64[2, 3]\ny = sum(x * 2, axis=1, exact=true) / 2\noutput y\n"
    )
    x = np.array([[1, 2**-53, 2**-200], [1e300, 1, -1e300]])
    for each in (program, treefold.Program.parse(str(program))):
        assert each.run({"x": x})["y"].tolist() == [1 + 2**-52, 1]


@pytest.mark.skipif(COMMAND is None, reason="the command is not built")
def test_the_command(tmp_path):
    np.save(tmp_path / "x.npy", [1e300, 0.25, -1e300])
    words = [COMMAND, "reduce", "sum", tmp_path / "x.npy", "--exact"]
    assert subprocess.run(words, capture_output=True, check=True).stdout == b"0.25\n"
