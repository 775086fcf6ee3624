"""SGD, Adam and AdamW with `fused=True`. Other optimizers are made of element-wise ops."""

import functools
from typing import Any

import torch
from torch import Tensor

from treefold import Expr
from treefold.torch._formulas import elementwise
from treefold.torch._rule import RULES, Unsupported, rule

_correction = elementwise(lambda step, beta: 1 - beta.pow(step))
_decayed = elementwise(lambda gradient, sign, weight, decay: sign * gradient + decay * weight)
_descended = elementwise(lambda weight, gradient, rate: weight - rate * gradient)
_first_moment = elementwise(lambda old, gradient, rate: old + rate * (gradient - old))
_second_moment = elementwise(lambda old, gradient, rate: old + rate * (gradient * gradient - old))


@elementwise
def _updated(
    weight: Expr,
    first: Expr,
    second: Expr,
    first_correction: Expr,
    second_correction: Expr,
    rate: Expr,
    decay: Expr,
    eps: Expr,
) -> Expr:
    deviation = (second / second_correction).sqrt() + eps
    return weight - rate * (decay * weight + first / (first_correction * deviation))


def _update(x: Tensor, function: Any, *operands: Any) -> None:
    result = function(x, *operands, out=x, dtype=x.dtype)
    if result is not x:
        x.copy_(result)


def _refuse_scaling(scaling: dict[str, Any]) -> None:
    if any(value is not None for value in scaling.values()):
        raise Unsupported("under a GradScaler, unless the optimizer has fused=False")


@rule("_fused_sgd_")
def sgd(
    weights: list[Tensor],
    gradients: list[Tensor],
    velocities: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    **scaling: Any,
) -> None:
    _refuse_scaling(scaling)
    for i, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        if maximize or weight_decay:
            gradient = _decayed(gradient, -1 if maximize else 1, weight, weight_decay)
        if momentum:
            velocity = velocities[i]
            if is_first_step:
                velocity.copy_(gradient)
            else:
                velocity.mul_(momentum).add_(gradient, alpha=1 - dampening)
            gradient = gradient.add(velocity, alpha=momentum) if nesterov else velocity
        _update(weight, _descended, gradient, lr)


def _adam(
    decouples_decay: bool,
    weights: list[Tensor],
    gradients: list[Tensor],
    firsts: list[Tensor],
    seconds: list[Tensor],
    greatest_seconds: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    **scaling: Any,
) -> None:
    _refuse_scaling(scaling)
    counts = torch.stack(steps).double()
    corrections = [_correction(counts, beta) for beta in (beta1, beta2)]
    of_gradient, of_weight = (0, weight_decay) if decouples_decay else (weight_decay, 0)
    for i, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        if maximize or of_gradient:
            gradient = _decayed(gradient, -1 if maximize else 1, weight, of_gradient)
        _update(firsts[i], _first_moment, gradient, 1 - beta1)
        _update(seconds[i], _second_moment, gradient, 1 - beta2)
        second = greatest_seconds[i].clamp_(min=seconds[i]) if amsgrad else seconds[i]
        own = [correction[i] for correction in corrections]
        _update(weight, _updated, firsts[i], second, *own, lr, of_weight, eps)


RULES["_fused_adam_"] = functools.partial(_adam, False)
RULES["_fused_adamw_"] = functools.partial(_adam, True)
