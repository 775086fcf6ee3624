"""Activation functions and their gradients. A gradient's first operand is the incoming one."""

import math

from torch import Tensor

from treefold import Expr
from treefold.torch._formulas import elementwise
from treefold.torch._rule import RULES, rule

RULES.update(
    sigmoid=elementwise(Expr.sigmoid),
    sigmoid_backward=elementwise(lambda gradient, y: gradient * (1 - y) * y),
    silu=elementwise(Expr.silu),
    tanh=elementwise(Expr.tanh),
    tanh_backward=elementwise(lambda gradient, y: gradient * (1 - y * y)),
    threshold_backward=elementwise(lambda gradient, x, limit: (x <= limit).where(0, gradient)),
)


@rule("silu_backward")
@elementwise
def silu_backward(gradient: Expr, x: Expr) -> Expr:
    gate = x.sigmoid()
    return gradient * gate * (1 + x * (1 - gate))


@elementwise
def _gelu_backward(gradient: Expr, x: Expr) -> Expr:
    below = 0.5 * (1 + (x * math.sqrt(0.5)).erf())
    density = (-0.5 * x * x).exp() * math.sqrt(0.5 / math.pi)
    return gradient * (below + x * density)


@elementwise
def _gelu_tanh_backward(gradient: Expr, x: Expr) -> Expr:
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    square = x * x
    tanh = (scale * (x + cubic * (square * x))).tanh()
    slope = (1 - tanh * tanh) * scale * (1 + 3 * cubic * square)
    return gradient * (0.5 * (1 + tanh) + 0.5 * x * slope)


_GELUS = {
    "none": (elementwise(Expr.gelu), _gelu_backward),
    "tanh": (elementwise(Expr.gelu_tanh), _gelu_tanh_backward),
}


@rule("gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in _GELUS:
        raise RuntimeError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _GELUS[approximate][0](x)


@rule("gelu_backward")
def gelu_backward(gradient: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    return _GELUS[approximate][1](gradient, x)


_log_sigmoid = elementwise(lambda x: x.minimum(0) - (-abs(x)).exp().log1p())
_log_sigmoid_backward = elementwise(lambda gradient, x: gradient * (-x).sigmoid())


@rule("log_sigmoid_forward")
def log_sigmoid_forward(x: Tensor) -> tuple[Tensor, Tensor]:
    return _log_sigmoid(x), x.new_empty(0)


@rule("log_sigmoid_backward")
def log_sigmoid_backward(gradient: Tensor, x: Tensor, buffer: Tensor) -> Tensor:
    return _log_sigmoid_backward(gradient, x)
