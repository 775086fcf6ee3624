"""Matrix products, and attention."""

import functools
import itertools
import math
from typing import Any

import torch
from torch import Tensor

import treefold
from treefold import Expr
from treefold.torch._formulas import elementwise, formula, is_integral, working_type
from treefold.torch._rule import EXACT, UNDER_VMAP, Unsupported, rule


@formula
def matmul(a: Expr, b: Expr, bias: Expr | None = None, *, dtype: Any = None) -> Expr:
    return a.matmul(b, bias=bias, dtype=dtype)


def _add_product_rule(name: str, with_addend: str | None, ranks: tuple[int, int]) -> None:
    """Registers the op for factors with these numbers of axes, and its form with an addend."""

    def is_for_pytorch(a: Tensor, b: Tensor) -> bool:
        """It multiplies integers exactly, and has the errors for what `matmul` would broadcast."""
        is_valid = (a.dim(), b.dim()) == ranks and (a.dim() < 3 or len(a) == len(b))
        return not is_valid or is_integral(a)

    @rule(name)
    def product(a: Tensor, b: Tensor, dtype: Any = None) -> Tensor:
        return EXACT if is_for_pytorch(a, b) else matmul(a, b, dtype=dtype)

    def add_product(
        x: Tensor, a: Tensor, b: Tensor, dtype: Any = None, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        if is_for_pytorch(a, b):
            return EXACT
        if alpha == 1 and beta in (0, 1):
            return matmul(a, b, x if beta else None, dtype=dtype)
        unrounded = matmul(a, b, dtype=working_type(a.dtype))
        # With a beta of 0, not even a NaN in x counts.
        return _weighted_sum(unrounded, alpha, x if beta else 0, beta, dtype=dtype or a.dtype)

    if with_addend:
        rule(with_addend)(add_product)


_weighted_sum = elementwise(lambda a, alpha, b, beta: alpha * a + beta * b)

_add_product_rule("mm", "addmm", (2, 2))
_add_product_rule("bmm", "baddbmm", (3, 3))
_add_product_rule("mv", "addmv", (2, 1))
_add_product_rule("dot", None, (1, 1))
_add_product_rule("vdot", None, (1, 1))


@rule("linear", above_autograd=True)
def linear(x: Tensor, weight: Tensor, bias: "Tensor | None" = None) -> Tensor:
    """PyTorch adds the bias before rounding for some layouts of `x`, and afterwards for others."""
    if bias is None or weight.dim() != 2 or bias.dim() > 1 or x.dim() == 0:
        return EXACT
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    # The result is no view to autograd, so it can be changed in place as PyTorch's can.
    return torch.ops.aten._unsafe_view(
        torch.addmm(bias, rows, weight.t()), (*x.shape[:-1], len(weight))
    )


def _addmm_under_vmap(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    """`vmap` would round the product before it adds the bias."""
    is_plain = alpha == beta == 1 and a.dim() == b.dim() == 2 and not is_integral(a)
    return treefold.matmul(a, b, bias=bias) if is_plain else EXACT


UNDER_VMAP.update(addmm=_addmm_under_vmap, linear=linear)


@rule("linalg_multi_dot", "chain_matmul", above_autograd=True)
def multi_dot(factors: list[Tensor]) -> Tensor:
    """From the left. PyTorch orders the products by their shapes, and so by the batch."""
    return EXACT if len(factors) < 3 else functools.reduce(torch.matmul, factors)


@rule("_grouped_mm")
def grouped_mm(
    a: Tensor, b: Tensor, offsets: Any = None, bias: Any = None, dtype: Any = None
) -> Tensor:
    """`offsets` cuts a 2-D factor into groups: its rows, its columns or, if both are 2-D, k."""
    if bias is not None:
        raise Unsupported("with a bias")
    if a.dim() == b.dim() == 3 and offsets is None:
        return matmul(a, b, dtype=dtype)
    if offsets is None or {a.dim(), b.dim()} not in ({2}, {2, 3}):
        raise RuntimeError("grouped_mm takes two 3-D factors, or offsets and a 2-D factor")
    groups = [slice(*ends) for ends in itertools.pairwise([0, *offsets.tolist()])]
    if a.dim() == b.dim():
        return torch.stack([matmul(a[:, group], b[group], dtype=dtype) for group in groups])
    result = a.new_zeros(a.shape[-2], b.shape[-1], dtype=dtype)
    for group, matrix in zip(groups, b if a.dim() == 2 else a, strict=True):
        if group.start < group.stop and a.dim() == 2:
            result[group] = matmul(a[group], matrix, dtype=dtype)
        elif group.start < group.stop:
            result[:, group] = matmul(matrix, b[:, group], dtype=dtype)
    return result


@rule("scaled_dot_product_attention", above_autograd=True)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: "Tensor | None" = None,
    dropout: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    # PyTorch aligns the first query with the first key, and Treefold the last with the last.
    if is_causal and (queries != keys or dropout):
        earlier = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril()
        hidden = False if mask is None or mask.dtype is torch.bool else -math.inf
        mask = earlier if mask is None else mask.where(earlier, hidden)
        is_causal = False
    if dropout:
        return _attention_with_dropout(q, k, v, mask, dropout, scale, enable_gqa)

    options = {"causal": is_causal, "scale": scale, "threads": torch.get_num_threads()}
    shared = 1 if enable_gqa else 2
    if q.dim() == k.dim() == 4 and q.shape[:shared] == k.shape[:shared] == v.shape[:shared]:
        return treefold.attention(q, k, v, mask=mask, **options)

    # All axes before the last two become the batch.
    if enable_gqa:
        k, v = (_repeat_heads(x, q) for x in (k, v))
    batch = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])

    def flat(x: Tensor, last: tuple[int, ...]) -> Tensor:
        return x.expand(*batch, *last).reshape(math.prod(batch), 1, *last)

    result = treefold.attention(
        *(flat(x, x.shape[-2:]) for x in (q, k, v)),
        mask=mask if mask is None or mask.dim() <= 2 else flat(mask, (queries, keys)),
        **options,
    )
    return result.reshape(*batch, *result.shape[-2:])


def _repeat_heads(x: Tensor, q: Tensor) -> Tensor:
    return x.repeat_interleave(q.shape[-3] // x.shape[-3], -3)


def _attention_with_dropout(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: "Tensor | None",
    dropout: float,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    """Dropout needs the weights themselves, so they are stored."""
    if enable_gqa:
        k, v = (_repeat_heads(x, q) for x in (k, v))
    wide = working_type(q.dtype)
    scores = q.to(wide) @ k.to(wide).mT * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype is torch.bool else scores + mask
    weights = torch.dropout(torch.ops.aten._safe_softmax(scores, -1), dropout, True)
    return (weights @ v.to(wide)).to(q.dtype)
