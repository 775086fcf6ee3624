"""Calls on Dask arrays, as Dask graphs that give the bits of the call on the whole array.

A call's arrays are given the same axes and cut into the same blocks (`arrays`). If each block holds
whole rows, the op is simply called on each. Otherwise each block is reduced to a state, and the
states of a row's blocks are merged (`graphs`). What a state is depends on the op: a partial state
for exact sums and matrix products, the best candidates for `topk`, and `subtrees` for all others.
"""

import math
import operator
from typing import Any

import dask
import dask.array as da
import numpy as np

from treefold import _array_likes
from treefold._core.subtrees import SubtreeReducer
from treefold._dask import arrays, graphs
from treefold._dask.calls import BlockCall, MatmulCall, read_call
from treefold._dask.segments import segment_reduce
from treefold._declarations import OPS
from treefold._types import Array

# An exact state is as large as dozens of elements, so it should stand for more than that.
_LEAST_EXACT_TERMS = 128

# A multiple of every default `block` of a matrix product.
_MATMUL_CUT = 16384


def take_over(op: str, x: Array, options: dict[str, Any]) -> Any:
    """The op's result as a Dask array, or its results as a tuple of them."""
    out = options.pop("out", None)
    if op.startswith("segment_"):
        return _deliver(op, segment_reduce(op.removeprefix("segment_"), x, options), out)
    call, operands, shapes = read_call(op, x, options)
    if op == "matmul":
        results = _matmul(call, operands)
    elif "axis" in OPS[op].parameters:
        results = _along_axes(call, operands, len(shapes[0]))
    else:
        results = _attention(call, operands, shapes)
    return _deliver(op, results, out)


def stack(calls: list[Any], out: Any) -> Any:
    """Joins the results of the calls that make up `reduce_many`."""
    columns = list(zip(*(call if type(call) is tuple else [call] for call in calls), strict=True))
    if len({result.dtype for result in columns[0]}) > 1:
        raise TypeError("reduce_many: the tensors' results differ in type; name one with `dtype`")
    return _deliver("reduce_many", [da.stack(column) for column in columns], out)


def _along_axes(call: BlockCall, operands: list[Array], result_rank: int) -> list[Array]:
    rank = max(array.ndim for array in operands)
    default = -1 if OPS[call.op].defaults_to_last_axis and rank else None
    axis = call.options.get("axis", default)
    reduced = range(rank) if axis is None else sorted(int(a) % rank for a in np.atleast_1d(axis))
    call = call.along(tuple(reduced), axis=tuple(reduced), keepdims=True)

    for i, array in enumerate(operands):
        if call.is_per_row[i] and not _has_reduced_axes(array, call.reduced, rank):
            rows = arrays.with_rank(array, rank - len(call.reduced))
            array = arrays.with_new_axes(rows, call.reduced)
        operands[i] = arrays.with_rank(array, rank)
    operands = arrays.aligned(operands)
    if call.options.get("exact"):
        operands = arrays.deepened(operands, call.reduced, _LEAST_EXACT_TERMS)

    chunks = arrays.common_chunks(operands)
    is_cut = any(len(chunks[a]) > 1 and sum(chunks[a]) != 0 for a in call.reduced)
    if is_cut and call.options.get("exact"):
        results = graphs.by_partial_states(call, operands)
    elif is_cut and call.op == "topk":
        results = graphs.by_candidates(call, operands[0])
    elif is_cut and SubtreeReducer.takes(call.op):
        results = graphs.by_subtrees(call, operands)
    else:
        results = graphs.by_whole_rows(call, operands)
    return [arrays.without_axes(r, call.reduced) if r.ndim > result_rank else r for r in results]


def _has_reduced_axes(array: Array, reduced: tuple[int, ...], rank: int) -> bool:
    return array.ndim == rank and all(array.shape[axis] == 1 for axis in reduced)


def _matmul(plain: BlockCall, operands: list[Array]) -> list[Array]:
    """The factors and the bias are given the axes (..., m, k, n), and k is reduced."""
    a, b, *bias = operands
    rank = max(a.ndim, b.ndim, 2) + 1
    m, k, n = range(rank - 3, rank)
    absent = (*[m] * (a.ndim == 1), k, *[n] * (b.ndim == 1))  # From the result.

    def laid(array: Array, lacks: tuple[int, ...]) -> Array:
        return arrays.with_new_axes(arrays.with_rank(array, rank - len(lacks)), lacks)

    operands = [laid(a, (n,)), laid(b, (m, n) if b.ndim == 1 else (m,))]
    operands = arrays.aligned(operands + [laid(array, absent) for array in bias])
    call = MatmulCall(**vars(plain.along((k,))))

    # A partial state holds no bias, and starts at a known multiple of `block`.
    terms = arrays.common_chunks(operands)[k]
    if bias or len(terms) == 1 or not sum(terms) > 0:
        (result,) = graphs.by_whole_rows(call, operands)
    else:
        block = int(call.options.get("block", _MATMUL_CUT))
        cut = math.ceil(max(terms) / block) * block
        (result,) = graphs.by_partial_states(call, [array.rechunk({k: cut}) for array in operands])
    return [arrays.without_axes(result, absent)]


def _attention(
    call: BlockCall, operands: list[Array], shapes: list[tuple[int, ...]]
) -> list[Array]:
    """Attention and its backward passes. Only the batch is cut."""
    if any(math.isnan(array.size) for array in operands):
        raise ValueError(f"{call.op} needs its arrays' lengths: call compute_chunk_sizes() first")
    if "mask" in call.names:
        place = 1 + call.names.index("mask")
        operands[place] = arrays.with_rank(operands[place], operands[0].ndim)
    operands = [da.asarray(array) for array in operands]
    batch = operands[0].chunks[0]

    # The arrays' other axes are not shared, so each is given labels of its own.
    labelled: list[Any] = []
    for i, array in enumerate(operands):
        whole = array.rechunk((batch if len(array) == sum(batch) else -1, *[-1] * (array.ndim - 1)))
        labelled += [whole, ["batch", *(f"{i}.{axis}" for axis in range(1, array.ndim))]]
    lists = da.blockwise(call.run, ["batch"], *labelled, concatenate=True, meta=np.empty(0, object))
    return [
        lists.map_blocks(
            operator.getitem,
            i,
            new_axis=list(range(1, len(shape))),
            chunks=(batch, *shape[1:]),
            meta=np.empty(0, dtype),
        )
        for i, (shape, dtype) in enumerate(zip(shapes, call.result_dtypes, strict=True))
    ]


def _deliver(op: str, results: list[Array], out: Any) -> Any:
    """A lazy result cannot fill the caller's arrays, so `out` computes it."""
    if out is None:
        return results[0] if len(results) == 1 else tuple(results)
    targets = [_array_likes.as_output(array) for array in (out if type(out) is tuple else [out])]
    if len(targets) != len(results):
        raise ValueError(f"{op}: `out` needs {len(results)} arrays, but has {len(targets)}")
    values = dask.compute(*results)
    for target, value in zip(targets, values, strict=True):
        if target.dtype != value.dtype:
            raise TypeError(f"{op}: `out` must be {value.dtype}, not {target.dtype}")
        if target.shape != value.shape or not target.flags.writeable:
            raise ValueError(f"{op}: `out` must be writable, and of shape {list(value.shape)}")
    for target, value in zip(targets, values, strict=True):
        target[...] = value
    return out
