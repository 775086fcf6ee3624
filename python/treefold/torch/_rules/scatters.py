"""Writes through indices, which may name a destination more than once.

A GPU adds such updates in any order, and lets any of them win. Here each update is first given its
destination's final value: the tree sum of all updates to it in their order, or the last of them.
PyTorch's plain write is then exact, whichever wins. The work is in proportion to the updates,
however large the destination is, and the host never waits.
"""

import math
from typing import Any

import torch
from torch import Tensor

import treefold
from treefold.torch._formulas import elementwise, is_integral, working_type
from treefold.torch._rule import EXACT, Unsupported, rule, run_stock

_add = elementwise(lambda old, total, alpha: old + alpha * total)


def _sum_by_id(rows: Tensor, ids: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    threads = torch.get_num_threads()
    return treefold.segment_reduce(
        "sum", rows.detach(), ids=ids, segments=count, dtype=dtype, threads=threads
    )


def _settle(updates: Tensor, destinations: Tensor, first_axis: int, add: bool) -> Tensor:
    """For each update, the sum of all that share its destination, or else the last of them.

    The axes of `destinations` are those of `updates` from `first_axis` on.
    """
    if destinations.numel() <= 1:
        return updates
    ids = destinations.flatten().long()
    rows = updates.flatten(first_axis, first_axis + destinations.dim() - 1).movedim(first_axis, 0)
    ordered, order = ids.sort(stable=True)
    if add:
        firsts = torch.searchsorted(ordered, ids.contiguous())
        rows = _sum_by_id(rows, firsts, len(ids), working_type(updates.dtype))[firsts]
    else:
        rows = rows[order[torch.searchsorted(ordered, ids.contiguous(), right=True) - 1]]
    return rows.movedim(0, first_axis).reshape(updates.shape)


def _target(x: Tensor, out: "Tensor | None") -> Tensor:
    return x if out is x else x.clone()


def _check_update(x: Tensor, update: Tensor) -> None:
    if update.dtype != x.dtype:
        raise RuntimeError(f"cannot update a tensor of {x.dtype} with one of {update.dtype}")
    if x.is_complex():
        raise Unsupported(f"for {x.dtype}")


@rule("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor, out: Any = None) -> Tensor:
    if index.numel() <= 1 or index.dim() > 1 or source.size(dim) != len(index):
        return EXACT
    settled = _settle(source, index, dim % source.dim(), add=False)
    return run_stock("aten::index_copy_", _target(x, out), dim, index, settled)


@rule("index_add")
def index_add(
    x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1, out: Any = None
) -> Tensor:
    if is_integral(x) or index.numel() == 0:
        return EXACT
    _check_update(x, source)
    old = x.index_select(dim, index)
    if source.shape != old.shape:
        raise RuntimeError(
            f"index_add needs a source of {list(old.shape)}, not {list(source.shape)}"
        )
    new = _add(old, _settle(source, index, dim % max(x.dim(), 1), add=True), alpha, dtype=x.dtype)
    return run_stock("aten::index_copy_", _target(x, out), dim, index.long(), new)


def _settle_scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, add: bool) -> Tensor:
    if index.dim() != source.dim() or any(map(int.__gt__, index.shape, source.shape)):
        raise RuntimeError(f"an index of {list(index.shape)} exceeds {list(source.shape)}")
    updates = source[tuple(map(slice, index.shape))]
    if index.dim() == 0 or index.size(dim) == 1:
        return updates
    # Updates can meet only within a line along `dim`.
    shape = list(index.shape)
    shape[dim] = 1
    lines = torch.arange(math.prod(shape), device=index.device).view(shape)
    return _settle(updates, lines * x.size(dim) + index, 0, add)


@rule("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor, out: Any = None) -> Tensor:
    if is_integral(x) or index.numel() == 0:
        return EXACT
    _check_update(x, source)
    old = x.gather(dim, index)
    new = _add(old, _settle_scatter(x, dim, index, source, add=True), 1, dtype=x.dtype)
    return run_stock("aten::scatter_.src", _target(x, out), dim, index, new)


@rule("scatter")
def scatter(
    x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None, out: Any = None
) -> Tensor:
    if reduce is not None and not is_integral(x):
        raise Unsupported("for floats with `reduce`")
    if reduce is not None or not isinstance(source, Tensor) or index.numel() <= 1:
        return EXACT
    settled = _settle_scatter(x, dim, index, source, add=False)
    return run_stock("aten::scatter_.src", _target(x, out), dim, index, settled)


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _destinations(x: Tensor, indices: list[Any]) -> tuple[Tensor, int]:
    """A number for each place that `x[indices]` picks, and the axis of that at which they start."""
    given = [index for index in indices if index is not None]
    axes: list[int] = []
    end = 0
    for index in indices:
        start, end = end, end + (index.dim() if index is not None and _is_mask(index) else 1)
        if index is not None:
            axes += range(start, end)
    lengths = [x.shape[axis] for axis in axes]
    places: Any = 0
    for axis in torch.meshgrid([torch.arange(n, device=x.device) for n in lengths], indexing="ij"):
        places = places * lengths.pop(0) + axis[tuple(given)]
    # NumPy's rule: indices that a slice separates put their axes first.
    return places, axes[0] if axes[-1] - axes[0] < len(axes) else 0


@rule("_index_put_impl_")
def index_put(
    x: Tensor, indices: list[Any], values: Tensor, add: bool = False, unsafe: bool = False
) -> Tensor:
    given = [index for index in indices if index is not None]
    is_unique = all(index.numel() <= 1 for index in given) or all(map(_is_mask, given))
    if not given or (is_integral(x) if add else is_unique or values.numel() == 1):
        return EXACT
    old = torch.ops.aten.index(x, indices)
    new = _settle(values.to(x.device).expand(old.shape), *_destinations(x, indices), add)
    if add:
        _check_update(x, values)
        new = _add(old, new, 1, dtype=x.dtype)
    return run_stock("aten::_index_put_impl_", x, indices, new, False, unsafe)


@rule("embedding_dense_backward")
def embedding_backward(
    gradient: Tensor, indices: Tensor, count: int, padding: int, scale_by_frequency: bool
) -> Tensor:
    ids = indices.flatten()
    sums = _sum_by_id(gradient.reshape(len(ids), gradient.shape[-1]), ids, count, gradient.dtype)
    if scale_by_frequency:
        sums /= torch.bincount(ids, minlength=count).clamp_(min=1).unsqueeze(1)
    if padding >= 0:
        sums[padding].zero_()
    return sums
