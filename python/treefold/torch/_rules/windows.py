"""Convolutions, pooling and upsampling, over any number of spatial axes.

The first two start from a view that has an axis for each axis of the kernel. A convolution copies
it into the columns of a matrix, so each result is one `matmul` chain over channels and offsets.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from treefold.torch._formulas import is_integral, working_type
from treefold.torch._rule import EXACT, Unsupported, rule
from treefold.torch._rules.products import matmul
from treefold.torch._rules.reductions import reduce


@dataclasses.dataclass
class _Windows:
    """Where a kernel lies on the last axes of a tensor. A list of one number serves every axis."""

    kernel: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    ceil_mode: bool = False

    def __post_init__(self) -> None:
        self.rank = len(self.kernel)
        self.stride, self.padding, self.dilation = (
            _for_each_axis(numbers, self.rank)
            for numbers in (self.stride or self.kernel, self.padding, self.dilation)
        )
        self.spans = [d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True)]
        if min(*self.kernel, *self.stride, *self.dilation) < 1 or min(self.padding) < 0:
            raise RuntimeError(f"sizes, strides and dilations must be positive in {self}")

    def _margins(self, lengths: Sequence[int]) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        margins = []
        for n, span, stride, pad in zip(
            lengths, self.spans, self.stride, self.padding, strict=True
        ):
            # With `ceil_mode`, one more window counts if it starts before the padding at the end.
            extra = -(n + 2 * pad - span) % stride
            counts = self.ceil_mode and pad + extra < span
            margins.append((pad, pad + extra * counts))
        return margins

    def _unfold(self, padded: Tensor) -> Tensor:
        for span, stride, dilation in zip(self.spans, self.stride, self.dilation, strict=True):
            padded = padded.unfold(-self.rank, span, stride)[..., ::dilation]
        return padded

    def of(self, x: Tensor, fill: float = 0) -> Tensor:
        """[..., *lengths] as [..., *windows, *kernel]."""
        margins = [n for pair in reversed(self._margins(x.shape[-self.rank :])) for n in pair]
        return self._unfold(torch.constant_pad_nd(x, margins, fill) if any(margins) else x)

    def add_up(self, parts: Tensor, lengths: Sequence[int]) -> Tensor:
        """The reverse of `of`. Where windows overlap, their parts add in the kernel's order."""
        margins = list(zip(self._margins(lengths), lengths, strict=True))
        padded = parts.new_zeros(*parts.shape[: -2 * self.rank], *(sum(m) + n for m, n in margins))
        counts = parts.shape[-2 * self.rank : -self.rank]
        windows = self._unfold(padded)[..., *map(slice, counts), *map(slice, self.kernel)]
        if all(map(int.__le__, self.spans, self.stride)):
            windows.copy_(parts)
        else:
            for offset in itertools.product(*map(range, self.kernel)):
                windows[..., *offset].add_(parts[..., *offset])
        return padded[..., *(slice(m[0], m[0] + n) for m, n in margins)]


def _for_each_axis(numbers: Sequence[int], rank: int) -> list[int]:
    return list(numbers) * rank if len(numbers) == 1 else list(numbers)


def _columns(x: Tensor, windows: _Windows, groups: int) -> tuple[Tensor, Sequence[int]]:
    """[batch, groups, a group's channels * kernel offsets, windows], and the windows' shape."""
    view = windows.of(x)
    counts = view.shape[2 : 2 + windows.rank]
    ordered = view.movedim(tuple(range(2, 2 + windows.rank)), tuple(range(-windows.rank, 0)))
    terms = x.shape[1] // groups * math.prod(windows.kernel)
    return ordered.reshape(len(x), groups, terms, math.prod(counts)), counts


def _in_groups(x: Tensor, axis: int, groups: int) -> Tensor:
    """Cuts the channels on `axis` into groups, and flattens the axes after it."""
    return x.flatten(axis + 1).unflatten(axis, (groups, x.shape[axis] // groups))


def _convolve(x: Tensor, weight: Tensor, bias: Any, windows: _Windows, groups: int) -> Tensor:
    columns, counts = _columns(x, windows, groups)
    addend = None if bias is None else bias.reshape(groups, -1, 1)
    return matmul(_in_groups(weight, 0, groups), columns, addend).view(len(x), len(weight), *counts)


def _convolve_transposed(
    y: Tensor, weight: Tensor, bias: Any, windows: _Windows, groups: int, lengths: Sequence[int]
) -> Tensor:
    kernels = _in_groups(weight, 0, groups).mT
    columns = matmul(kernels, _in_groups(y, 1, groups), dtype=working_type(y.dtype))
    parts = columns.view(len(y), weight.shape[1] * groups, *windows.kernel, *y.shape[2:])
    parts = parts.movedim(tuple(range(2, 2 + windows.rank)), tuple(range(-windows.rank, 0)))
    sums = windows.add_up(parts, lengths)
    if bias is not None:
        sums = sums + bias.to(sums.dtype).view(-1, *[1] * windows.rank)
    return sums.to(y.dtype).contiguous()


@rule("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Tensor:
    if is_integral(x):
        raise Unsupported(f"for {x.dtype}")
    fits = x.dim() == weight.dim() > 2 and groups > 0 and len(weight) % groups == 0
    if not fits or x.shape[1] != (len(weight) if transposed else weight.shape[1] * groups):
        raise RuntimeError(
            f"a weight of {list(weight.shape)} in {groups} groups does not fit an input of "
            f"{list(x.shape)}"
        )
    windows = _Windows(weight.shape[2:], stride, padding, dilation)
    if not transposed:
        return _convolve(x, weight, bias, windows, groups)
    extras = _for_each_axis(output_padding, windows.rank)
    lengths = [
        (n - 1) * windows.stride[axis] + windows.spans[axis] - 2 * windows.padding[axis] + extra
        for axis, (n, extra) in enumerate(zip(x.shape[2:], extras, strict=True))
    ]
    return _convolve_transposed(x, weight, bias, windows, groups, lengths)


@rule("convolution_backward")
def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> tuple[Any, ...]:
    windows = _Windows(weight.shape[2:], stride, padding, dilation)
    if transposed and any(
        map(int.__ge__, _for_each_axis(output_padding, windows.rank), windows.stride)
    ):
        raise Unsupported("for an output_padding as large as the stride")
    of_x = of_weight = of_bias = None
    if wanted[0] and transposed:
        of_x = _convolve(gradient, weight, None, windows, groups)
    elif wanted[0]:
        of_x = _convolve_transposed(gradient, weight, None, windows, groups, x.shape[2:])
    if wanted[1]:
        slid_over, per_window = (gradient, x) if transposed else (x, gradient)
        # The terms of the product are the windows of the whole batch.
        left = _in_groups(per_window, 1, groups).permute(1, 2, 0, 3).flatten(2)
        right = _columns(slid_over, windows, groups)[0].permute(1, 2, 0, 3).flatten(2)
        of_weight = matmul(left, right.mT).view(weight.shape)
    if wanted[2]:
        of_bias = reduce(gradient, op="sum", axis=(0, *range(2, gradient.dim())))
    return of_x, of_weight, of_bias


def _pooling(kernel: Sequence[int], *arguments: Any) -> _Windows:
    windows = _Windows(_for_each_axis(kernel, 2), *arguments)
    if any(2 * pad > span for pad, span in zip(windows.padding, windows.spans, strict=True)):
        raise RuntimeError(f"the padding must be at most half of the kernel in {windows}")
    return windows


@rule("max_pool2d_with_indices")
def max_pool(
    x: Tensor,
    kernel: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    if is_integral(x):
        return EXACT
    windows = _pooling(kernel, stride, padding, dilation, ceil_mode)
    values, offsets = reduce(windows.of(x, -math.inf), op="max_with_index", axis=(-2, -1))
    # Padding wins only where all is -inf, and then stands for the window's last element.
    places = torch.arange(x.shape[-2] * x.shape[-1], device=x.device).view(x.shape[-2:])
    places = windows.of(places, -1).flatten(-2)
    places = places.where(places >= 0, places.amax(-1, keepdim=True))
    return values, places.expand(*values.shape, -1).gather(-1, offsets.unsqueeze(-1)).squeeze(-1)


@rule("max_pool2d_with_indices_backward")
def max_pool_backward(gradient: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    sums = x.new_zeros(x.shape)
    sums.flatten(-2).scatter_add_(-1, arguments[-1].flatten(-2), gradient.flatten(-2))
    return sums


def _averaging(
    x: Tensor,
    kernel: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Windows, Any]:
    """The windows of `avg_pool2d`, and what divides the sum of each."""
    windows = _pooling(kernel, stride, padding, [1], ceil_mode)
    if divisor == 0:
        raise RuntimeError("divisor_override must not be 0")
    if divisor is not None:
        return windows, divisor
    counted = torch.ones(x.shape[-2:], dtype=torch.int32, device=x.device)
    counting = windows
    if counts_padding:  # But never the further padding of `ceil_mode`.
        height, width = windows.padding
        counted = torch.constant_pad_nd(counted, [width, width, height, height], 1)
        counting = dataclasses.replace(windows, padding=[0])
    rows, columns = windows.of(x.new_empty(x.shape[-2:])).shape[:2]
    return windows, counting.of(counted).sum((-2, -1))[:rows, :columns]


@rule("avg_pool2d")
def avg_pool(x: Tensor, *arguments: Any) -> Tensor:
    if is_integral(x):
        return EXACT
    windows, divisors = _averaging(x, *arguments)
    sums = reduce(windows.of(x), op="sum", cast=working_type(x.dtype), axis=(-2, -1))
    return (sums / divisors).to(x.dtype)


@rule("avg_pool2d_backward")
def avg_pool_backward(gradient: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    windows, divisors = _averaging(x, *arguments)
    shares = gradient.to(working_type(x.dtype)) / divisors
    parts = shares[..., None, None].expand(*shares.shape, *windows.kernel)
    return windows.add_up(parts, x.shape[-2:]).to(x.dtype).contiguous()


def _even_kernel(x: Tensor, counts: Sequence[int]) -> list[int]:
    """The kernel that cuts the last two axes of `x` into so many windows."""
    if 0 in counts or any(map(int.__mod__, x.shape[-2:], counts)):
        raise Unsupported("for output sizes that do not divide the input's")
    return list(map(int.__floordiv__, x.shape[-2:], counts))


@rule("_adaptive_avg_pool2d")
def adaptive_avg_pool(x: Tensor, counts: list[int]) -> Tensor:
    return avg_pool(x, _even_kernel(x, counts))


@rule("_adaptive_avg_pool2d_backward")
def adaptive_avg_pool_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return avg_pool_backward(gradient, x, _even_kernel(x, gradient.shape[-2:]))


@rule("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d", above_autograd=True)
def upsample_nearest(x: Tensor, lengths: list[int], *factors: float | None) -> Tensor:
    if x.dim() != 2 + len(lengths) or min(lengths) < 1:
        return EXACT
    for axis, (length, factor) in enumerate(itertools.zip_longest(lengths, factors), 2):
        step = 1 / factor if factor else x.shape[axis] / length
        sources = torch.arange(length, dtype=torch.float32, device=x.device) * step
        x = x.index_select(axis, sources.long().clamp(max=x.shape[axis] - 1))
    return x
