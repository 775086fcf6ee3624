"""Normalisation layers, and the negative log-likelihood."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import treefold
from treefold import Expr
from treefold.torch._formulas import elementwise, formula, is_integral, widened, working_type
from treefold.torch._rule import EXACT, rule, run_stock

_Axes = tuple[int, ...]


def _last_axes(x: Tensor, shape: Sequence[int], *parameters: "Tensor | None") -> _Axes:
    """The axes that a norm layer works along."""
    found = [x.shape[-len(shape) :], *(p.shape for p in parameters if p is not None)]
    if any(list(lengths) != list(shape) for lengths in found):
        raise RuntimeError(
            f"normalized_shape is {list(shape)}, but the input's last axes and the parameters "
            f"have {', '.join(str(list(lengths)) for lengths in found)}"
        )
    return tuple(range(-len(shape), 0))


@rule("rms_norm", above_autograd=True)
def rms_norm(x: Tensor, shape: list[int], weight: Any = None, eps: float | None = None) -> Tensor:
    eps = torch.finfo(working_type(x.dtype)).eps if eps is None else eps
    return treefold.rms_norm(x, weight, eps, axis=_last_axes(x, shape, weight))


@formula
def _layer_norm(
    x: Expr, weight: Expr | None, bias: Expr | None, *, axes: _Axes, eps: float
) -> tuple[Expr, ...]:
    mean = widened(x).mean(axis=axes, keepdims=True)
    deviation = widened(x) - mean
    variance = (deviation * deviation).mean(axis=axes, keepdims=True)
    y = x.layer_norm(weight=weight, bias=bias, eps=eps, axis=axes)
    return y, mean, (variance + eps).rsqrt()


@rule("native_layer_norm")
def layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    return _layer_norm(x, weight, bias, axes=_last_axes(x, shape, weight, bias), eps=eps)


def _norm_gradient(gradient: Expr, unit: Expr, scale: Expr, axes: _Axes) -> Expr:
    """The gradient of x, given that of unit = (x - mean) * scale."""
    along_unit = (gradient * unit).mean(axis=axes, keepdims=True)
    return (gradient - gradient.mean(axis=axes, keepdims=True) - unit * along_unit) * scale


@formula
def _layer_norm_gradient(
    gradient: Expr, x: Expr, mean: Expr, scale: Expr, weight: Expr | None, *, axes: _Axes
) -> Expr:
    weighted = widened(gradient) if weight is None else widened(gradient) * weight.cast(mean.dtype)
    return _norm_gradient(weighted, (widened(x) - mean) * scale, scale, axes).cast(x.dtype)


@formula
def _parameter_gradients(
    gradient: Expr, x: Expr, mean: Expr, scale: Expr, *, axes: _Axes, dtype: torch.dtype
) -> tuple[Expr, ...]:
    """Those of a norm layer's weight and bias, which are shared along `axes`."""
    gradient, unit = widened(gradient), (widened(x) - mean) * scale
    return tuple(terms.sum(axis=axes).cast(dtype) for terms in (gradient * unit, gradient))


@rule("native_layer_norm_backward")
def layer_norm_backward(
    gradient: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    bias: Any,
    wanted: list[bool],
) -> tuple[Any, ...]:
    results = [None, None, None]
    if wanted[0]:
        axes = _last_axes(x, shape)
        results[0] = _layer_norm_gradient(gradient, x, mean, scale, weight, axes=axes)
    if wanted[1] or wanted[2]:
        axes = tuple(range(x.dim() - len(shape)))
        dtype = (bias if weight is None else weight).dtype
        results[1:] = _parameter_gradients(gradient, x, mean, scale, axes=axes, dtype=dtype)
    return _only(wanted, results)


def _only(wanted: Sequence[bool], results: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x if is_wanted else None for x, is_wanted in zip(results, wanted, strict=True))


@rule("group_norm", above_autograd=True)
def group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *cudnn: bool
) -> Tensor:
    if x.dim() < 2 or groups < 1 or x.shape[1] % groups or is_integral(x):
        return EXACT
    rows = x.to(working_type(x.dtype)).reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    y = torch.layer_norm(rows, rows.shape[-1:], eps=eps).view(x.shape)
    weight, bias = _by_channel(x, weight, bias)
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias).to(x.dtype)


@rule("_weight_norm", above_autograd=True)
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))


@rule("batch_norm", above_autograd=True)
def batch_norm(x: Tensor, *arguments: Any) -> Tensor:
    """Its last argument says whether to use cuDNN."""
    return torch.native_batch_norm(x, *arguments[:-1])[0] if x.numel() else EXACT


def _by_channel(x: Tensor, *vectors: "Tensor | None") -> list[Any]:
    """Views of vectors that broadcast along axis 1 of `x`."""
    return [v if v is None else v.view(x.shape[1], *[1] * (x.dim() - 2)) for v in vectors]


def _other_axes(x: Tensor) -> _Axes:
    return (0, *range(2, x.dim()))


@formula
def _batch_statistics(x: Expr, *, axes: _Axes) -> tuple[Expr, ...]:
    return widened(x).var_mean(axis=axes)


_inverse_deviation = elementwise(lambda variance, eps: (variance + eps).rsqrt())
_normalise = elementwise(lambda x, mean, scale, weight, bias: (x - mean) * scale * weight + bias)
_moving_average = elementwise(lambda old, new, rate, factor: (1 - rate) * old + rate * factor * new)


def _in_working_type(x: Tensor, mean: Tensor, variance: Tensor, eps: float) -> tuple[Tensor, ...]:
    """The mean and the scale."""
    wide = working_type(x.dtype)
    return mean.to(wide, copy=True), _inverse_deviation(variance.to(wide), eps)


@rule("native_batch_norm")
def native_batch_norm(
    x: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    variance, mean = running_variance, running_mean
    if training:
        variance, mean = _batch_statistics(x, axes=_other_axes(x))
        count = x.numel() // x.shape[1]
        if running_mean is not None and count > 0:
            unbiased = count / (count - 1) if count > 1 else math.nan
            running_mean.copy_(_moving_average(running_mean, mean, momentum, 1))
            running_variance.copy_(_moving_average(running_variance, variance, momentum, unbiased))
    elif mean is None or variance is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
    mean, scale = _in_working_type(x, mean, variance, eps)
    *statistics, weight, bias = _by_channel(x, mean, scale, weight, bias)
    affine = (1 if weight is None else weight, 0 if bias is None else bias)
    return _normalise(x, *statistics, *affine, dtype=x.dtype), mean, scale


@formula
def _batch_norm_gradient(
    gradient: Expr, x: Expr, mean: Expr, scale: Expr, weight: Expr | None, *, axes: _Axes | None
) -> Expr:
    """Without `axes`, the statistics are constants."""
    gain = scale if weight is None else scale * weight.cast(scale.dtype)
    if axes is None:
        return (widened(gradient) * gain).cast(x.dtype)
    return _norm_gradient(widened(gradient), (widened(x) - mean) * scale, gain, axes).cast(x.dtype)


@rule("native_batch_norm_backward")
def batch_norm_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Any,
    running_mean: Any,
    running_variance: Any,
    mean: Any,
    scale: Any,
    training: bool,
    eps: float,
    wanted: list[bool],
) -> tuple[Any, ...]:
    if not training:
        mean, scale = _in_working_type(x, running_mean, running_variance, eps)
    mean, scale, weight = _by_channel(x, mean, scale, weight)
    axes = _other_axes(x)
    results = [None, None, None]
    if wanted[0]:
        varying = axes if training else None
        results[0] = _batch_norm_gradient(gradient, x, mean, scale, weight, axes=varying)
    if wanted[1] or wanted[2]:
        dtype = (x if weight is None else weight).dtype
        results[1:] = _parameter_gradients(gradient, x, mean, scale, axes=axes, dtype=dtype)
    return _only(wanted, results)


# PyTorch's numbers for a loss's `reduction`; the sum is 2.
_NO_REDUCTION, _MEAN = 0, 1


def _counted_targets(x: Tensor, target: Tensor, weight: Any, ignored: int) -> tuple[Any, ...]:
    """The axis of classes, each target as an index along it, whether it counts, and its weight."""
    axis = min(x.dim() - 1, 1)
    lengths = x.shape[:axis] + x.shape[axis + 1 :]
    if target.shape != lengths and (lengths or target.numel() != 1):
        raise ValueError(
            f"the input has shape {list(x.shape)}, but the target {list(target.shape)}"
        )
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"expected a target of torch.int64, not {target.dtype}")
    if weight is not None and weight.shape != (x.shape[axis],):
        raise RuntimeError(f"weight has shape {list(weight.shape)} for {x.shape[axis]} classes")
    target = target.long().reshape(lengths)
    counts = target != ignored
    classes = target.where(counts, 0)
    return axis, classes.unsqueeze(axis), counts, None if weight is None else weight.take(classes)


@formula
def _likelihood_loss(
    picked: Expr, counts: Expr, weights: Expr | None, *, reduction: int
) -> tuple[Expr, ...]:
    losses = -widened(picked)
    weights = counts.cast(losses.dtype) if weights is None else counts.where(widened(weights), 0)
    losses = counts.where(losses * weights, 0)
    total = weights.sum()
    if reduction != _NO_REDUCTION:
        losses = losses.sum() / total if reduction == _MEAN else losses.sum()
    return losses.cast(picked.dtype), total.cast(picked.dtype)


@rule("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int) -> Any:
    axis, classes, counts, weights = _counted_targets(x, target, weight, ignored)
    picked = x.gather(axis, classes).squeeze(axis)
    return _likelihood_loss(picked, counts, weights, reduction=reduction)


_likelihood_gradient = elementwise(
    lambda gradient, counts, weight, total: (counts != 0).where(-(gradient / total) * weight, 0)
)


@rule("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Any,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    axis, classes, counts, weights = _counted_targets(x, target, weight, ignored)
    divisor = total if reduction == _MEAN else 1
    values = _likelihood_gradient(gradient, counts, 1 if weights is None else weights, divisor)
    zeros = x.new_zeros(x.shape)
    return run_stock("aten::scatter_.src", zeros, axis, classes, values.unsqueeze(axis))
