"""Element-wise arithmetic and mathematical functions."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from treefold import Expr
from treefold.torch._formulas import Operand, elementwise, formula, is_integral, scalar
from treefold.torch._rule import EXACT, RULES, Rule, Unsupported, rule

# In these, PyTorch rounds a number to the tensor's type first on some devices and for some ops.
_NARROW_FLOATS = (torch.float16, torch.bfloat16)

# From so many elements, Treefold's GPU kernels are faster where operands are broadcast or strided.
_LARGE = 2**21


def _is_rounded_once(a: Operand, b: Operand) -> bool:
    """Whether PyTorch's sum, difference or product is one IEEE operation on every device."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype:
        return not a.dtype.is_complex
    dtype = torch.result_type(a, b)
    return not dtype.is_complex and dtype not in _NARROW_FLOATS


def _is_for_pytorch(a: Operand, b: Operand) -> bool:
    """Where both give the same bits, the faster one runs."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return _is_rounded_once(a, b)
    is_large = a.is_cuda and b.is_cuda and max(a.numel(), b.numel()) >= _LARGE
    if is_large and not is_integral(a, b) and (a.shape, a.stride()) != (b.shape, b.stride()):
        return False
    return _is_rounded_once(a, b)


_add = elementwise(lambda a, b, alpha: a + alpha * b)
_multiply = elementwise(lambda a, b: a * b)
_divide = elementwise(lambda a, b: a / b)


@rule("add")
def add(a: Operand, b: Operand, alpha: float = 1, out: "Tensor | None" = None) -> Tensor:
    if _is_for_pytorch(a, b) if alpha in (1, -1) else is_integral(a, b):
        return EXACT
    return _add(a, b, alpha, out=out)


@rule("sub")
def sub(a: Operand, b: Operand, alpha: float = 1, out: "Tensor | None" = None) -> Tensor:
    return add(a, b, -alpha, out)


@rule("rsub")
def rsub(a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    return add(b, a, -alpha)


@rule("mul")
def mul(a: Operand, b: Operand, out: "Tensor | None" = None) -> Tensor:
    return EXACT if _is_for_pytorch(a, b) else _multiply(a, b, out=out)


@rule("div")
def div(
    a: Operand, b: Operand, rounding_mode: str | None = None, out: "Tensor | None" = None
) -> Tensor:
    """On CUDA, PyTorch divides by a number by multiplying with its reciprocal."""
    if rounding_mode is None:
        return _divide(a, b, out=out)
    if is_integral(a, b):
        return EXACT
    if rounding_mode != "trunc":
        raise Unsupported(f"for floats with rounding_mode={rounding_mode!r}")
    return _divide(a, b).trunc_()


@rule("remainder")
def remainder(a: Operand, b: Operand) -> Tensor:
    if not _is_rounded_once(a, b):
        raise Unsupported("for 16-bit floats beside another type")
    return EXACT


@rule("round")
def round_(x: Tensor, decimals: int = 0) -> Tensor:
    if decimals != 0:
        raise Unsupported("for decimals other than 0")
    return EXACT


@rule("abs", "sgn")
def exact_if_real(x: Tensor) -> Tensor:
    if x.is_complex():
        raise Unsupported(f"for {x.dtype}")
    return EXACT


_addcmul = elementwise(lambda x, a, b, value: x + value * a * b)
_addcdiv = elementwise(lambda x, a, b, value: x + value * (a / b))


@rule("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, value: float = 1, out: Any = None) -> Tensor:
    return EXACT if is_integral(x, a, b) else _addcmul(x, a, b, value, out=out)


@rule("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, value: float = 1, out: Any = None) -> Tensor:
    return _addcdiv(x, a, b, value, out=out)


@elementwise
def _lerp(start: Expr, end: Expr, weight: Expr) -> Expr:
    """Counts from the nearer end, so that both ends are exact."""
    span = end - start
    return (abs(weight) < 0.5).where(start + weight * span, end - span * (1 - weight))


_lerp_from_start = elementwise(lambda start, end, weight: start + weight * (end - start))


@rule("lerp")
def lerp(start: Tensor, end: Tensor, weight: Operand, out: "Tensor | None" = None) -> Tensor:
    is_near_start = not isinstance(weight, Tensor) and abs(weight) < 0.5
    return (_lerp_from_start if is_near_start else _lerp)(start, end, weight, out=out)


def _logarithm(base: float) -> Callable[[Expr], Expr]:
    """In float64, so that a float32 power of the base gives a whole number."""
    return lambda x: x.cast("float64").log() / math.log(base)


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "cos": Expr.cos,
    "erf": Expr.erf,
    "erfinv": Expr.erfinv,
    "exp": Expr.exp,
    "exp2": lambda x: x.builder.call("pow", 2, x),
    "expm1": Expr.expm1,
    "log": Expr.log,
    "log10": _logarithm(10),
    "log1p": Expr.log1p,
    "log2": _logarithm(2),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": Expr.rsqrt,
    "sin": Expr.sin,
    "sqrt": Expr.sqrt,
    "tan": lambda x: x.cast("float64").sin() / x.cast("float64").cos(),
}
RULES.update({name: elementwise(function) for name, function in _FUNCTIONS.items()})

RULES["xlogy"] = elementwise(lambda x, y: ((x == 0) & (y == y)).where(0, x * y.log()))

_pow = elementwise(Expr.pow)
_POWERS = {
    1: elementwise(lambda x: x),
    2: elementwise(lambda x: x * x),
    3: elementwise(lambda x: x * x * x),
    -2: elementwise(lambda x: 1 / (x * x)),
    -1: RULES["reciprocal"],
    0.5: RULES["sqrt"],
    -0.5: RULES["rsqrt"],
}


@rule("pow")
def power(x: Operand, exponent: Operand, out: "Tensor | None" = None) -> Tensor:
    if is_integral(x, exponent):
        return EXACT
    if not isinstance(exponent, Tensor) and exponent in _POWERS:
        return _POWERS[exponent](x, out=out)
    return _pow(x, exponent, out=out)


def _on_floats(trace: Callable[..., Expr]) -> Rule:
    """For an op that only chooses among its operands. Devices differ in choosing -0 or 0."""
    function = elementwise(trace)

    def choose(*operands: Operand, out: "Tensor | None" = None) -> Tensor:
        return EXACT if is_integral(*operands) else function(*operands, out=out)

    return choose


_maximum = rule("maximum", "clamp_min")(_on_floats(Expr.maximum))
_minimum = rule("minimum", "clamp_max")(_on_floats(Expr.minimum))
_between = _on_floats(lambda x, low, high: x.maximum(low).minimum(high))
RULES["relu"] = _on_floats(Expr.relu)
RULES["threshold"] = _on_floats(lambda x, threshold, value: (x <= threshold).where(value, x))


@rule("clamp")
def clamp(x: Tensor, low: Any = None, high: Any = None, out: "Tensor | None" = None) -> Tensor:
    if low is None:
        return EXACT if high is None else _minimum(x, high, out=out)
    return _maximum(x, low, out=out) if high is None else _between(x, low, high, out=out)


@formula
def _progression(start: Expr, step: Expr, *, count: int, dtype: torch.dtype) -> Expr:
    return (start + step * start.builder.positions([count]).cast("float64")).cast(dtype)


def _progression_like(out: Tensor, start: float, step: float, count: int) -> Tensor:
    if out.is_complex():
        raise Unsupported(f"for {out.dtype}")
    numbers = [scalar(float(x), torch.float64, out.device) for x in (start, step)]
    return _progression(*numbers, count=count, dtype=out.dtype)


@rule("arange")
def arange(start: float, end: float, step: float = 1, *, out: Tensor) -> Tensor:
    is_valid = step != 0 and 0 <= (end - start) / step < math.inf
    if is_integral(out) or not is_valid:  # PyTorch has the errors.
        return EXACT
    return _progression_like(out, start, step, math.ceil((end - start) / step))


@rule("linspace")
def linspace(start: float, end: float, steps: int, *, out: Tensor) -> Tensor:
    if steps < 2:
        return EXACT
    points = _progression_like(out, start, (end - start) / (steps - 1), steps)
    points[-1].fill_(end)
    return points
