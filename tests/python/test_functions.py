"""The element-wise functions and random numbers of programs, on every device."""

import math
import os

import numpy as np
import pytest

import treefold
from support import assert_same_bits

KINDS = os.environ.get("TREEFOLD_TEST_DEVICES", "cuda,opencl").split(",")
GPUS = [
    info.device for info in treefold.devices() if info.device.split(":")[0] in {*KINDS} - {"cpu"}
]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, math.inf, -math.inf, math.nan]


def evaluate(expressions, device=None, **inputs):
    lines = [f"input {name}: {x.dtype}{list(x.shape)}" for name, x in inputs.items()]
    lines += [f"r{i} = {text}\noutput r{i}" for i, text in enumerate(expressions)]
    return tuple(treefold.Program.parse("\n".join(lines)).run(inputs, device=device).values())


def ulps(result, truth):
    """The greatest error, where the truth is a long double."""
    with np.errstate(all="ignore"):
        rounded = truth.astype(result.dtype)
        errors = abs(result - truth) / np.spacing(abs(rounded))
    is_same = (result == rounded) | (np.isnan(result) & np.isnan(truth))
    assert (np.signbit(result) == np.signbit(truth))[~np.isnan(truth)].all()
    return np.where(is_same, 0, errors).max()


def samples(dtype, limit):
    """Values up to `limit` in size, both evenly spread and over many exponents."""
    even, exponents = np.random.default_rng(0).uniform(-1, 1, (2, 100_000))
    return (limit * np.concatenate([even, even * 2.0 ** (20 * exponents - 20)])).astype(dtype)


# Each function's truth, how far its arguments go, and its bound in ulps for float32 and float64.
BOUNDS = {
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1e30, 2, 2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 80, 3, 3),
    "silu": (lambda x: x / (1 + np.exp(-x)), 80, 4, 4),
    "expm1": (np.expm1, 80, 0.51, 4),
    "log1p": (np.log1p, 4, 0.51, 4),
    "sin": (np.sin, 1e6, 2, 2),
    "cos": (np.cos, 1e6, 2, 2),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BOUNDS)
def test_functions_keep_their_bounds(name, dtype):
    truth, limit, *bounds = BOUNDS[name]
    x = np.concatenate([samples(dtype, limit), np.array(SPECIAL, dtype)])
    with np.errstate(all="ignore"):
        expected = truth(x.astype(np.longdouble))
    assert ulps(*evaluate([f"{name}(x)"], x=x), expected) <= bounds[dtype == "float64"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gelu_and_erfinv_keep_their_bounds(dtype):
    erf, eps = np.vectorize(math.erf), np.finfo(dtype).eps
    x = samples(dtype, 8)[::10]
    wide = x.astype("float64")
    gates = erf(wide / math.sqrt(2)), np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    for gelu, gate in zip(evaluate(["gelu(x)", "gelu_tanh(x)"], x=x), gates, strict=True):
        assert (abs(gelu - wide * (1 + gate) / 2) <= 2 * eps * abs(x)).all()

    x = np.concatenate([x / 8, 1 - abs(x / 8)])
    (y,) = evaluate(["erfinv(x)"], x=x)
    assert (abs(erf(y.astype("float64")) - x) <= 3 * eps * abs(x)).all()
    (ends,) = evaluate(["erfinv(x)"], x=np.array([1, -1, -0.0, 2], dtype))
    assert_same_bits(ends, np.array([math.inf, -math.inf, -0.0, math.nan], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pow_has_the_special_cases_of_c_and_keeps_its_bound(dtype):
    x = np.array([*SPECIAL, *samples(dtype, 100)[::500]], dtype)[:, None]
    y = np.array([*SPECIAL, 2.0**60, *samples(dtype, 2)[::500]], dtype)
    with np.errstate(all="ignore"):
        truth = np.power(x.astype(np.longdouble), y)
        sizes = abs(np.log(abs(truth)))
    greatest = sizes[(sizes < 700)].max()
    bound = 0.51 if dtype == "float32" else 1 + 3 * greatest
    assert ulps(*evaluate(["pow(x, y)"], x=x, y=y), truth) <= bound


def philox(counter, key):
    """Philox4x32-10, on lists of 32-bit words."""
    for _ in range(10):
        first, second = (
            divmod(0xD2511F53 * counter[0], 2**32),
            divmod(0xCD9E8D57 * counter[2], 2**32),
        )
        counter = [
            second[0] ^ counter[1] ^ key[0],
            second[1],
            first[0] ^ counter[3] ^ key[1],
            first[1],
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_philox_gives_the_published_bits():
    ones = 2**32 - 1
    assert philox([ones] * 4, [ones] * 2) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    counters, keys = np.random.default_rng(0).integers(2**64, size=(2, 50), dtype=np.uint64)
    (bits,) = evaluate(["philox(x, y)"], x=counters, y=keys)
    for counter, key, found in zip(counters.tolist(), keys.tolist(), bits.tolist(), strict=True):
        low, high, _, _ = philox([counter & ones, counter >> 32, 0, 0], [key & ones, key >> 32])
        assert found == high << 32 | low


@pytest.mark.parametrize("shape", [(), (1, 1), (0, 3), (5,), (3, 1, 7), (300, 1001)])
def test_positions_count_in_row_major_order_fused_or_not(shape):
    builder = treefold.ProgramBuilder()
    x = builder.input("x", "float32", shape)
    places = builder.positions(shape)
    builder.output("places", places)
    builder.output("y", x * places.philox(7).uniform("float32"))
    builder.output("total", places.sum())
    program = treefold.Program.parse(str(builder.build()))
    inputs = {"x": np.ones(shape[::-1], "float32").T}
    fused = program.run(inputs)
    assert fused["places"].flatten().tolist() == list(range(math.prod(shape)))
    assert fused["total"] == fused["places"].sum()
    assert_same_bits(fused["y"], program.run(inputs, fuse=False)["y"])
    assert len(program.explain()["kernels"]) <= 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("philox(cast(x, i64), 1)", "takes u64, not i64"),
        ("uniform(x, i32)", "gives floats, not i32"),
        ("positions([2, -1])", "negative length"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate([text], x=np.zeros(2, "uint64"))


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gpu_gives_the_bits_of_the_cpu(dtype, device):
    patterns = np.random.default_rng(0).integers(256, size=80_000, dtype=np.uint8).view(dtype)
    x = np.concatenate([patterns, samples(dtype, 5)[::10], np.array(SPECIAL, dtype)])
    expressions = [f"{name}(x)" for name in (*BOUNDS, "erf", "erfinv", "gelu")] + ["pow(x, x)"]
    bits = f"philox(positions([{len(x)}]), 12345678901234567890)"
    expressions += [f"uniform({bits}, {dtype}) + normal({bits}, {dtype})"]
    assert_same_bits(evaluate(expressions, device, x=x), evaluate(expressions, x=x))
