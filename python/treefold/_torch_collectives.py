"""The gradients of a group's collectives, for PyTorch's autograd.

A result that every rank gets is one value, of which each rank has the whole gradient, just as each
computes the same loss. So the gradient of an all-reduced sum needs no communication, and that of
`Group.replicated`, whose copies the ranks use differently, is an all-reduce.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from treefold._by_name import gradients
from treefold._declarations import OPTIONS
from treefold._libraries import check_constant
from treefold._types import Array

if TYPE_CHECKING:
    from treefold._group import Group

Arrays: TypeAlias = Sequence[Array]


class Collective(torch.autograd.Function):  # type: ignore[misc]
    """`forward(inputs)` gives the results, and `backward(incoming, inputs)` the gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        forward: Callable[[Arrays], Arrays],
        backward: Callable[[Arrays, Arrays], Arrays],
        reads_inputs: bool,
        *inputs: Array,
    ) -> Any:
        ctx.rule = backward
        ctx.save_for_backward(*inputs if reads_inputs else ())
        return tuple(forward(inputs))

    @staticmethod
    def backward(ctx: Any, *incoming: Array) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("Treefold computes first derivatives only: use create_graph=False")
        return None, None, None, *ctx.rule(incoming, ctx.saved_tensors)


_record: Callable[..., tuple[Array, ...]] = Collective.apply


def _is_linear(op: str) -> bool:
    return op in ("sum", "mean")


def _own_gradient(group: "Group", op: str, incoming: Array, x: Array) -> Array:
    """This rank's part of the gradient of `op` over the ranks. A linear op has no `x`."""
    if op == "sum" or not incoming.is_floating_point():
        return incoming
    if op == "mean":
        # PyTorch would multiply by a rounded reciprocal on some devices, if the size were a number.
        wide = incoming.to(torch.promote_types(incoming.dtype, torch.float32))
        return (wide / wide.new_full((), group.size)).to(incoming.dtype)
    return gradients(op, incoming, group.all_gather(x[None]), 0)[0][group.rank]


def all_reduce(group: "Group", op: str, forward: Callable[[Arrays], Arrays], xs: Arrays) -> Arrays:
    def backward(incoming: Arrays, inputs: Arrays) -> Arrays:
        pairs = zip(incoming, inputs or incoming, strict=True)
        return [_own_gradient(group, op, gradient, x) for gradient, x in pairs]

    return _record(forward, backward, not _is_linear(op), *xs)


def reduce_scatter(group: "Group", op: str, forward: Callable[[Array], Array], x: Array) -> Array:
    def backward(incoming: Arrays, inputs: Arrays) -> Arrays:
        return [_own_gradient(group, op, group.all_gather(incoming[0]), (inputs or [None])[0])]

    return _record(lambda xs: [forward(*xs)], backward, not _is_linear(op), x)[0]


def all_gather(group: "Group", x: Array) -> Array:
    shape = x.shape

    def backward(incoming: Arrays, _: Arrays) -> Arrays:
        return [incoming[0].reshape(group.size, *shape)[group.rank]]

    return _record(lambda xs: [group.all_gather(*xs)], backward, False, x)[0]


def replicated(group: "Group", x: Array) -> Array:
    def backward(incoming: Arrays, _: Arrays) -> Arrays:
        return [group.all_reduce(incoming[0])]

    return _record(lambda xs: [xs[0].view_as(xs[0])], backward, False, x)[0]


def reduce_sharded(group: "Group", op: str, shard: Array, options: dict[str, Any]) -> Any:
    for name, value in options.items():
        if name in OPTIONS and OPTIONS[name].kind == "float":
            check_constant(name, value)
    tensors = {name: x for name, x in {"x": shard, **options}.items() if torch.is_tensor(x)}
    others = {name: x for name, x in {"x": shard, **options}.items() if name not in tensors}
    wrt = [name for name, x in tensors.items() if x.requires_grad]
    names = list(tensors)

    def forward(inputs: Arrays) -> Arrays:
        given = others | dict(zip(names, inputs, strict=True))
        results = group.reduce_sharded(op, given.pop("x"), **given)
        return results if isinstance(results, tuple) else [results]

    def backward(incoming: Arrays, inputs: Arrays) -> Arrays:
        given = others | dict(zip(names, inputs, strict=True))
        floats = tuple(g if g.is_floating_point() else None for g in incoming)
        found = group._sharded_gradients(op, given.pop("x"), given, floats, wrt)
        return list(map(dict(zip(wrt, found, strict=True)).get, names))

    results = _record(forward, backward, True, *tensors.values())
    return results[0] if len(results) == 1 else results
