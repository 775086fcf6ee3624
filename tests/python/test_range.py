"""Results are right wherever they fit their type, whatever overflows or underflows on the way."""

import base64
import json
import math
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import treefold
from support import assert_same_bits

FLOATS = ["float64", "float32", "bfloat16", "float16"]
ONE_PASS = ["mean", "norm", "var", "std", "prod"]


def root(value):
    """A square root to 200 bits."""
    shift = 200 - (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.isqrt(int(value * Fraction(4) ** shift)) / Fraction(2) ** shift


def exact(op, row, eps=0):
    """The true results, and the size that their rounding errors are relative to."""
    x = [Fraction(float(value)) for value in row]
    n = len(x)
    mean = sum(x) / n
    squares = sum(value**2 for value in x)
    variance = squares / n - mean**2
    if op == "mean":
        return [mean], sum(map(abs, x)) / n
    if op == "prod":
        return [math.prod(x)], abs(math.prod(x)) * n / 8
    if op == "norm":
        return [root(squares)], root(squares)
    if op == "var":
        return [variance], root(variance * squares / n)
    if op == "std":
        return [root(variance)], root(squares / n)
    if op == "rms_norm":
        return [value / root(squares / n + eps) for value in x], None
    scale = root(variance + eps) or 1
    return [(value - mean) / scale for value in x], max(map(abs, x)) / scale


def assert_near(results, expected, size, dtype, context):
    """Allows one rounding to `dtype`, and eight in its accumulator."""
    limits = ml_dtypes.finfo(dtype)
    accumulator = Fraction(float(np.finfo("float64" if dtype == "float64" else "float32").eps))
    unit, greatest = Fraction(float(limits.eps)), Fraction(float(limits.max))
    for result, true in zip(np.ravel(results).astype("float64"), expected, strict=True):
        slack = 4 * accumulator * (abs(true) if size is None else size) + unit / 2 * abs(true)
        slack += Fraction(float(limits.smallest_subnormal))
        if math.isinf(result):
            assert abs(true) + slack > greatest, context
            assert (result > 0) == (true > 0), context
        else:
            assert abs(Fraction(result) - true) <= slack, context


def rows_across_the_range(dtype, length, seed):
    """Rows at every scale from the least subnormal to the greatest value, of several spreads."""
    random = np.random.default_rng(seed)
    limits = ml_dtypes.finfo(dtype)
    low, high = limits.minexp - limits.nmant, limits.maxexp
    # Sums go wrong near the ends of the range, and squares near half of them.
    edges = [low, limits.minexp, low // 2, limits.minexp // 2, high // 2, high]
    tops = [edge + int(random.integers(-3, 4)) for edge in edges for _ in range(3)]
    tops += random.integers(low, high, 14).tolist()
    rows = []
    for top in tops:
        spread = random.choice([0, 4, 40, high])
        exponents = np.clip(top - random.integers(0, spread + 1, length), low, high)
        signs = random.choice([-1, 1], length) if random.random() < 0.7 else 1
        rows.append(np.ldexp(signs * random.uniform(0.5, 0.99, length), exponents))
    return np.array(rows).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ONE_PASS)
def test_reductions_agree_with_exact_rationals(op, dtype):
    for length in (2, 7, 37):
        x = rows_across_the_range(dtype, length, seed=length)
        if op == "prod":  # Half of each row undoes the other half, in an order that does not.
            x = np.concatenate([x, x[::-1], rows_across_the_range(dtype, length, seed=0)], 1)
            x[::2, length:] = 1
            with np.errstate(all="ignore"):
                inverses = (1 / x[::2, :length].astype("float64")).astype(dtype)
            x[::2, -length:] = np.where(np.isfinite(inverses), inverses, 1)
        for row, result in zip(x, getattr(treefold, op)(x, 1), strict=True):
            assert_near(result, *exact(op, row), dtype, (row, result))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["rms_norm", "layer_norm"])
@pytest.mark.parametrize("eps", [0, 2**-17])
def test_norm_layers_agree_with_exact_rationals(op, dtype, eps):
    x = rows_across_the_range(dtype, 11, seed=1)
    x = x[(x != 0).any(1)]
    for row, result in zip(x, getattr(treefold, op)(x, eps=eps), strict=True):
        assert_near(result, *exact(op, row, Fraction(eps)), dtype, (row, result))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("eps", [0, 2**-17])
def test_a_large_weight_brings_back_what_underflowed(dtype, eps):
    x = rows_across_the_range(dtype, 11, seed=4)
    x = x[(x != 0).any(1)]
    limits, random = ml_dtypes.finfo(dtype), np.random.default_rng(5)
    x[:, 0] = np.ldexp(0.7, random.integers(limits.minexp - limits.nmant + 1, 0, len(x)))
    weight = np.ldexp(0.9, random.integers(11, limits.maxexp, x.shape)).astype(dtype)
    results = treefold.rms_norm(x, weight, eps)
    shared = weight[0, ::-1].copy()[::-1]
    each = np.array([treefold.rms_norm(row, shared, eps) for row in x])
    assert_same_bits(treefold.rms_norm(x, shared, eps), each)
    for row, scales, result in zip(x, weight, results, strict=True):
        normal, _ = exact("rms_norm", row, Fraction(eps))
        expected = [y * Fraction(float(w)) for y, w in zip(normal, scales, strict=True)]
        assert_near(result, expected, None, dtype, (row, scales, result))


def test_a_bias_brings_back_what_overflowed():
    x, weight = np.float32([1, 0, 0, 0, 0]), np.full(5, 3e38, "float32")
    for rows in (1, 9):
        result = treefold.layer_norm(np.tile(x, (rows, 1)), weight, -weight * x, eps=0)
        assert result[-1] == pytest.approx([3e38, *[-1.5e38] * 4], rel=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["var", "std"])
def test_a_huge_divisor(op, dtype):
    divisor = Fraction(2) ** (ml_dtypes.finfo(dtype).maxexp - 3 if dtype != "float16" else 40)
    x = rows_across_the_range(dtype, 4, seed=6)
    share = 4 / (4 + divisor) if op == "var" else root(4 / (4 + divisor))
    results = getattr(treefold, op)(x, 1, correction=-float(divisor))
    for row, result in zip(x, results, strict=True):
        (true,), size = exact(op, row)
        assert_near(result, [true * share], size * share, dtype, (row, result))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("eps", [0, 1e-12, 1e-5])
def test_layer_norm_of_a_constant_row_is_the_bias(dtype, eps):
    values = np.append(rows_across_the_range(dtype, 8, seed=2), np.array([0, 1.7, 1500.3], dtype))
    for length in (1, 3, 768, 1001):
        bias = np.linspace(1, 2, length).astype(dtype)
        x = np.repeat(values[:, None], length, 1)
        result = treefold.layer_norm(x, bias[::-1] * 1000, bias, eps)
        assert_same_bits(result, np.broadcast_to(bias, x.shape))


@pytest.mark.parametrize("units", [1, 200])
def test_layer_norm_of_a_nearly_constant_row(units):
    x = np.full(3000, 1.7, "float32")
    x[5] += units * np.spacing(x[5])
    expected, _ = exact("layer_norm", x, Fraction(float(np.float32(1e-12))))
    assert_near(treefold.layer_norm(x, eps=1e-12), expected, max(expected), "float32", "")


@pytest.mark.parametrize("layer", [treefold.rms_norm, treefold.layer_norm])
def test_an_eps_below_the_accumulator_still_counts(layer):
    assert layer(np.float32([1e-30, -1e-30]), eps=1e-50) == pytest.approx([1e-5, -1e-5], rel=1e-6)
    assert not layer(np.zeros(2, "float32"), eps=1e-300).any()


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("prod", np.arange(56, dtype="float32"), 0),
        ("prod", np.float32([2**100, 2**100, 2**-100, 2**-100]), 1),
        ("prod", np.float32([1e-20, 1.1e-19]), np.float32(1e-20) * np.float32(1.1e-19)),
        ("prod", np.float32([1e-30, 1e-30, np.inf]), np.inf),
        ("prod", np.float32([2**-100, 2**-100, 2**51]), 2.0**-149),
        ("std", np.float32([1.5e19, -1.5e19]), 1.5e19),
        ("std", np.float32([1e-25, -1e-25]), 1e-25),
        ("var", np.float32([2**60, -(2**60)] * 2**12), 2.0**120),
        ("norm", np.float32([3, 4]) * 2**64, 5 * 2.0**64),
        ("norm", np.float32([3, 4]) * 2**-149, 5 * 2.0**-149),
        ("norm", np.float64([3, 4]) * 2.0**600, 5 * 2.0**600),
        ("mean", np.float32([3e38, 3e38]), 3e38),
        ("mean", np.float32([3e38, 3e38, -3e38, -3e38, 5]), 1),
        ("mean", np.full(1001, np.finfo("float32").max), np.finfo("float32").max),
        ("mean", np.float64([2.0**1023] * 2), 2.0**1023),
        ("rms_norm", np.full(4096, 2.0**60, "float32"), [1] * 4096),
        ("layer_norm", np.float32([2.0**70, -(2.0**70)]), [1, -1]),
    ],
)
def test_known_answers(op, x, expected):
    assert_same_bits(getattr(treefold, op)(x), np.array(expected, x.dtype))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("op", [*ONE_PASS, "var_mean"])
def test_rows_pieces_and_programs_give_the_same_bits(op, dtype):
    x = rows_across_the_range(dtype, 37, seed=3)
    whole = getattr(treefold, op)(x, 1)
    states = [treefold.partial(op, x[:, a:b], 1, offset=a) for a, b in ((0, 5), (5, 30), (30, 37))]
    states = [treefold.Partial.from_bytes(state.to_bytes()) for state in states]
    assert_same_bits(treefold.merge(states).finalize(37), whole)
    if op == "var_mean":
        return
    assert_same_bits(np.array([getattr(treefold, op)(row) for row in x]), whole)
    text = f"input x: {dtype}[{len(x)}, 37]\ny = {op}(x, 1)\ntop = max(x, 1)\noutput y, top"
    assert_same_bits(treefold.Program.parse(text).run({"x": x})["y"], whole)


def test_states_of_the_first_release_merge_into_results_that_need_scaling():
    """Each sample is the state of `stored`, which is in range, and `rest` takes the row out."""
    path = Path(__file__).parent / "stored" / "partial_states_near_limits.jsonl"
    for sample in map(json.loads, path.read_text().splitlines()):
        op, options = sample["op"], sample["options"]
        x = np.array(sample["stored"] + sample["rest"], sample["dtype"])
        cut = len(sample["stored"])
        states = [
            treefold.Partial.from_bytes(base64.b64decode(sample["bytes"])),
            treefold.partial(op, x[cut:], offset=cut, **options),
        ]
        assert_same_bits(treefold.merge(states).finalize(), getattr(treefold, op)(x, **options))


@pytest.mark.parametrize("shift", [0, 44, 46, 200, np.inf, -np.inf, np.nan])
def test_a_shift_that_is_not_the_maximum_gives_nan(shift):
    x = np.float32([45, 0])
    assert np.isnan(treefold.partial("logsumexp", x, shift=np.float32(shift)).finalize())
