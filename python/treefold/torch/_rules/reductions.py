"""Sums, statistics, extrema, scans and sorting."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from treefold import Expr
from treefold.torch._formulas import elementwise, formula, is_integral, widened
from treefold.torch._rule import EXACT, RULES, rule, run_stock

Dims = int | Sequence[int] | None


def axes_of(x: Tensor, dims: Dims) -> tuple[int, ...]:
    """In PyTorch no dims mean all, and a tensor without axes has a dim 0."""
    listed = (dims,) if isinstance(dims, int) else dims or range(x.dim())
    rank = max(x.dim(), 1)
    for dim in listed:
        if not -rank <= dim < rank:
            raise IndexError(f"dimension {dim} is out of range for shape {list(x.shape)}")
    return tuple([dim % rank for dim in listed]) if x.dim() else ()


@formula
def reduce(x: Expr, *, op: str, cast: Any = None, **options: object) -> Any:
    """The function `op` of programs, on `x` converted to `cast`."""
    return x.builder.call(op, x.cast(cast or x.dtype), **options)


def _accumulate(
    op: str, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None, **options: Any
) -> Tensor:
    if is_integral(x) if dtype is None else not (dtype.is_floating_point or dtype.is_complex):
        return EXACT
    return reduce(x, op=op, cast=dtype, axis=axes_of(x, dim), keepdims=keepdim, **options)


RULES.update({op: functools.partial(_accumulate, op) for op in ("sum", "mean", "prod")})
RULES["nansum"] = functools.partial(_accumulate, "sum", skip_nan=True)


@rule("linalg_vector_norm", "norm")
def norm(
    x: Tensor, order: float | None = 2, dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    return _accumulate("norm", x, dim, keepdim, dtype, ord=2 if order is None else order)


def _spread(
    op: str, x: Tensor, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Any:
    return _accumulate(op, x, dim, keepdim, correction=1 if correction is None else correction)


RULES.update({op: functools.partial(_spread, op) for op in ("var", "std", "var_mean")})


@rule("std_mean")
def std_mean(x: Tensor, dim: Dims = None, **keywords: Any) -> Any:
    if is_integral(x):
        return EXACT
    return _spread("std", x, dim, **keywords), _spread("var_mean", x, dim, **keywords)[1]


def _extremum(op: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Any:
    """PyTorch too takes the first of equal integers."""
    return _accumulate(op, x, dim, keepdim)


def _extremum_with_index(op: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Without `dim` there is no index, and PyTorch's gradient has zeros whose signs vary."""
    return getattr(x, f"a{op}")() if dim is None else _extremum(f"{op}_with_index", x, dim, keepdim)


for _op in ("max", "min"):
    rule(_op, above_autograd=True)(functools.partial(_extremum_with_index, _op))


RULES.update(
    amax=functools.partial(_extremum, "max"),
    amin=functools.partial(_extremum, "min"),
    aminmax=functools.partial(_extremum, "minmax"),
    argmax=functools.partial(_extremum, "argmax"),
    argmin=functools.partial(_extremum, "argmin"),
)


def _scan(op: str, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _accumulate(op, x, dim, dtype=dtype) if x.dim() else EXACT


RULES.update({op: functools.partial(_scan, op) for op in ("cumsum", "cumprod")})


@rule("topk")
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    if x.dim() == 0:
        return EXACT
    return reduce(x, op="topk", k=k, axis=axes_of(x, dim)[0], largest=largest)


# Adding 0 gives all zeros one sign, and storing gives all NaNs one pattern.
_sort_key = elementwise(lambda x: x + 0)


@rule("sort")
def sort(x: Tensor, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """Only a stable sort has one answer."""
    keys = x if is_integral(x) else _sort_key(x)
    _, order = run_stock("aten::sort.stable", keys, stable=True, dim=dim, descending=descending)
    return x.gather(dim, order), order


@elementwise
def _bin_of(x: Expr, low: Expr, high: Expr, bins: Expr) -> Expr:
    """Elements outside the range go to one more bin."""
    place = ((x - low) * bins / (high - low)).minimum(bins - 1)
    return ((low <= x) & (x <= high)).where(place, bins)


@rule("histc")
def histc(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    if low == high and x.numel():
        low, high = x.min().item(), x.max().item()
    if low == high:
        low, high = low - 1, high + 1
    if bins < 1 or not -torch.inf < low < high < torch.inf:
        raise RuntimeError(f"histc cannot cut the range from {low} to {high} into {bins} bins")
    places = _bin_of(x.flatten().double(), low, high, bins, dtype=torch.int64)
    counts = places.new_zeros(bins + 1).index_add_(0, places, torch.ones_like(places))
    return counts[:bins].to(x.dtype)


def _softmax(op: str, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    if is_integral(x):
        return EXACT
    return reduce(x, op=op, cast=torch.float32 if half_to_float else None, axis=axes_of(x, dim))


RULES.update({f"_{op}": functools.partial(_softmax, op) for op in ("softmax", "log_softmax")})


@formula
def _softmax_gradient(
    gradient: Expr, y: Expr, *, axes: tuple[int, ...], dtype: torch.dtype, is_log: bool
) -> Expr:
    gradient, y = widened(gradient), widened(y)
    if is_log:
        return (gradient - y.exp() * gradient.sum(axis=axes, keepdims=True)).cast(dtype)
    return (y * (gradient - (gradient * y).sum(axis=axes, keepdims=True))).cast(dtype)


def _softmax_backward(is_log: bool, gradient: Tensor, y: Tensor, dim: int, dtype: Any) -> Tensor:
    return _softmax_gradient(gradient, y, axes=axes_of(y, dim), dtype=dtype, is_log=is_log)


RULES["_softmax_backward_data"] = functools.partial(_softmax_backward, False)
RULES["_log_softmax_backward_data"] = functools.partial(_softmax_backward, True)
