"""Random numbers. Element i, in row-major order, is a function of Philox's bits for the counter i.

The result therefore depends on the op's key and the shape, and never on strides or the device.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from treefold import Expr
from treefold.torch._formulas import (
    Shape,
    elementwise,
    formula,
    is_integral,
    scalar,
    widened,
    working_type,
)
from treefold.torch._keys import next_key
from treefold.torch._rule import EXACT, Unsupported, rule


def _key(device: torch.device, generator: Any) -> Tensor:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise Unsupported("in a CUDA graph, each replay of which would draw the same numbers")
    return torch.full((), next_key(generator), dtype=torch.int64, device=device)


def _bits(key: Expr, shape: Shape) -> Expr:
    return key.builder.positions(shape).philox(key.cast("uint64"))


@formula
def _sample(
    key: Expr, *parameters: Expr, law: Callable[..., Expr], shape: Shape, dtype: torch.dtype
) -> Expr:
    return law(_bits(key, shape), *parameters, dtype=dtype).cast(dtype)


def _sample_like(x: Tensor, generator: Any, law: Callable[..., Expr], *parameters: Any) -> Tensor:
    """`law` takes random bits, and the parameters as tensors; numbers get the working type."""
    if x.is_complex():
        raise Unsupported(f"for {x.dtype}")
    wide = working_type(x.dtype)
    inputs = [p if isinstance(p, Tensor) else scalar(p, wide, x.device) for p in parameters]
    return _sample(_key(x.device, generator), *inputs, law=law, shape=x.shape, dtype=x.dtype)


def _uniform_law(bits: Expr, low: Expr, high: Expr, dtype: torch.dtype) -> Expr:
    value = (low + (high - low) * bits.uniform(low.dtype)).cast(dtype)
    return (value == high.cast(dtype)).where(low.cast(dtype), value)


def _normal_law(bits: Expr, mean: Expr, deviation: Expr, dtype: torch.dtype) -> Expr:
    return mean + deviation * bits.normal(mean.dtype)


def _exponential_law(bits: Expr, rate: Expr, dtype: torch.dtype) -> Expr:
    """It is never 0, since sampling divides by it."""
    unit = bits.uniform("float64").maximum(2.0**-54)
    return (-unit.log() / rate.cast("float64")).maximum(torch.finfo(dtype).tiny)


def _bernoulli_law(bits: Expr, chance: Expr, dtype: torch.dtype) -> Expr:
    chance = widened(chance)
    return bits.uniform(chance.dtype) < chance


def _integer_law(bits: Expr, low: Expr, last: Expr, dtype: torch.dtype) -> Expr:
    """For all 2^64 integers, `count` wraps to 0, and so does the quotient."""
    count = (last - low).cast("uint64") + 1
    return low + (bits - bits / count * count).cast("int64")


# Where a rule's arguments are wrong, it leaves the error to PyTorch.


@rule("uniform_")
def uniform(x: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Tensor:
    if is_integral(x) or not 0 <= high - low <= torch.finfo(x.dtype).max:
        return EXACT
    return _sample_like(x, generator, _uniform_law, low, high)


@rule("normal_")
def normal_(x: Tensor, mean: float = 0, deviation: float = 1, generator: Any = None) -> Tensor:
    if is_integral(x) or not deviation >= 0:
        return EXACT
    return _sample_like(x, generator, _normal_law, mean, deviation)


_shift_and_scale = elementwise(lambda mean, deviation, noise: mean + deviation * noise)


@rule("normal")
def normal(mean: Any, deviation: Any = 1.0, generator: Any = None) -> Tensor:
    tensors = [x for x in (mean, deviation) if isinstance(x, Tensor)]
    torch._assert_async((torch.as_tensor(deviation) >= 0).all(), "normal expects std >= 0")
    noise = _sample_like(torch.broadcast_tensors(*tensors)[0], generator, _normal_law, 0, 1)
    return _shift_and_scale(mean, deviation, noise)


@rule("exponential_")
def exponential(x: Tensor, rate: float = 1, generator: Any = None) -> Tensor:
    if is_integral(x) or not rate > 0:
        return EXACT
    return _sample_like(x, generator, _exponential_law, rate)


@rule("bernoulli_")
def bernoulli_(x: Tensor, chance: Any = 0.5, generator: Any = None) -> Tensor:
    if isinstance(chance, Tensor):
        torch._assert_async(((chance >= 0) & (chance <= 1)).all(), "p must be from 0 to 1")
        chance = chance.to(x.device).expand(x.shape)
    elif not 0 <= chance <= 1:
        return EXACT
    return _sample_like(x, generator, _bernoulli_law, chance)


@rule("bernoulli")
def bernoulli(chance: Tensor, generator: Any = None) -> Tensor:
    return bernoulli_(chance, chance, generator)


def _whole_range(dtype: torch.dtype) -> tuple[int, int]:
    """The least and the greatest of the consecutive integers that a type holds."""
    if dtype.is_floating_point or dtype.is_complex:
        greatest = int(2 / torch.finfo(dtype).eps)
        return -greatest, greatest
    if dtype is torch.bool:
        return 0, 1
    return torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)


@rule("random_")
def integers(x: Tensor, *bounds: int | None, generator: Any = None) -> Tensor:
    """`bounds` are nothing, the end, or the start and the end."""
    start, end = bounds if len(bounds) == 2 else (0, bounds[0] if bounds else None)
    least, greatest = _whole_range(x.dtype)
    low, last = start or 0, greatest if end is None else end - 1
    if not least <= low <= last <= greatest:
        raise RuntimeError(f"cannot draw integers from {low} to {last} as {x.dtype}")
    ends = [scalar(n, torch.int64, x.device) for n in (low, last)]
    return _sample_like(x, generator, _integer_law, *ends)


@rule("randperm")
def randperm(count: int, generator: Any = None, *, out: Tensor) -> Tensor:
    if not 0 <= count <= _whole_range(out.dtype)[1] + 1:
        raise RuntimeError(f"cannot permute {count} integers of {out.dtype}")
    keys = integers(out.new_empty(count, dtype=torch.int64), generator=generator)
    return keys.argsort(stable=True).to(out.dtype)


@formula
def _race(weights: Expr, key: Expr) -> Expr:
    """Each weight over an exponential time. The greatest is a draw in proportion to the weights."""
    times = -_bits(key, weights.shape).uniform("float64").maximum(2.0**-54).log()
    return weights.cast("float64") / times


@rule("multinomial")
def multinomial(
    weights: Tensor, count: int, replacement: bool = False, generator: Any = None
) -> Tensor:
    most = math.inf if replacement else weights.shape[-1:].numel()
    if is_integral(weights) or weights.dim() not in (1, 2) or not 0 < count <= most:
        return EXACT
    least, greatest = weights.aminmax(dim=-1)
    is_valid = ((least >= 0) & (greatest > 0) & (greatest < math.inf)).all()
    torch._assert_async(is_valid, "probabilities must be finite, not negative and not all 0")
    if count == 1:
        return _race(weights, _key(weights.device, generator)).argmax(-1, keepdim=True)
    if not replacement:
        return _race(weights, _key(weights.device, generator)).topk(count).indices
    ends = weights.cumsum(-1, dtype=torch.float64)
    draws = uniform(ends.new_empty(*ends.shape[:-1], count), generator=generator)
    return torch.searchsorted(ends, draws * ends[..., -1:], right=True)


@rule("dropout", above_autograd=True)
def dropout(x: Tensor, chance: float, training: bool) -> Tensor:
    """PyTorch has a fused op for this on CUDA only."""
    if not (training and 0 < chance < 1 and x.numel()):
        return EXACT
    return torch.native_dropout(x, chance, True)[0]


@formula
def _drop(x: Expr, key: Expr, chance: Expr, scale: Expr) -> tuple[Expr, Expr]:
    kept = _bits(key, x.shape).uniform("float32") >= chance
    return (widened(x) * kept.cast(scale.dtype) * scale).cast(x.dtype), kept


@rule("native_dropout")
def native_dropout(x: Tensor, chance: float, training: bool | None) -> Any:
    if training is False:
        return EXACT
    if is_integral(x):
        raise RuntimeError(f"dropout takes floats, not {x.dtype}")
    scale = scalar(0 if chance == 1 else 1 / (1 - chance), working_type(x.dtype), x.device)
    return _drop(x, _key(x.device, None), scalar(chance, torch.float32, x.device), scale)


rule("native_dropout_backward")(elementwise(lambda gradient, kept, scale: gradient * kept * scale))
