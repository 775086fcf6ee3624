"""Brings the arrays of a call to the same axes and the same blocks.

Dask gives NaN for a length that it does not know, as after indexing with a mask.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

from treefold._libraries import as_numpy
from treefold._types import Array

# For each axis, the lengths of the blocks along it.
Chunks: TypeAlias = tuple[tuple[Any, ...], ...]


def checked(array: Array) -> Array:
    """A NumPy array, or a Dask array whose blocks raise unless they are what it declares."""
    if not isinstance(array, da.Array):
        return as_numpy(array)
    meta = da.utils.meta_from_array(array)
    if not isinstance(meta, np.ndarray):
        raise TypeError(f"the chunks of a Dask array must be NumPy's, not {type(meta).__name__}")
    check = functools.partial(_checked_block, array.dtype, array.chunks)
    return array.map_blocks(check, meta=as_numpy(meta), token="treefold-check")


def _checked_block(dtype: Any, chunks: Chunks, block: Array, block_id: Sequence[int]) -> Array:
    block = as_numpy(block)
    if block.dtype.name != dtype.name:
        raise TypeError(f"a Dask array declares {dtype}, but has a chunk of {block.dtype}")
    shape = tuple(lengths[i] for lengths, i in zip(chunks, block_id, strict=True))
    if block.ndim != len(shape) or any(
        declared != found and not math.isnan(declared)
        for declared, found in zip(shape, block.shape, strict=True)
    ):
        raise ValueError(f"a Dask array declares a chunk of {shape}, but it is of {block.shape}")
    return block


def with_new_axes(array: Array, axes: Sequence[int]) -> Array:
    """`axes` are their places in the result."""
    places = range(array.ndim + len(axes))
    return array[tuple(None if axis in axes else slice(None) for axis in places)] if axes else array


def with_rank(array: Array, rank: int) -> Array:
    return with_new_axes(array, range(rank - array.ndim))


def without_axes(array: Array, axes: Sequence[int]) -> Array:
    return array[tuple(0 if axis in axes else slice(None) for axis in range(array.ndim))]


def common_chunks(arrays: Sequence[Array]) -> Chunks:
    """Along each axis, the finest blocks of the arrays that are not broadcast along it."""
    cuts = [a.chunks if isinstance(a, da.Array) else [(n,) for n in a.shape] for a in arrays]
    return tuple(
        max((lengths for lengths in along if sum(lengths) != 1), key=len, default=(1,))
        for along in zip(*cuts, strict=True)
    )


def aligned(arrays: Sequence[Array]) -> list[Array]:
    """Dask arrays that have the common chunks, or one block where they are broadcast."""
    common = common_chunks(arrays)
    axes = range(len(common))
    unknown = [axis for axis in axes if any(math.isnan(array.shape[axis]) for array in arrays)]
    results = []
    for array in arrays:
        if not isinstance(array, da.Array):
            array = da.from_array(array, chunks=-1, name=False)
        chunks = {
            axis: (1,) if array.shape[axis] == 1 else common[axis]
            for axis in axes
            if axis not in unknown or array.shape[axis] == 1
        }
        results.append(_rechunked(array, chunks))
    for axis in unknown:
        first, *others = (i for i, array in enumerate(results) if array.shape[axis] != 1)
        for i in others:
            results[i] = _matched(results[i], results[first], axis)
    return results


def _rechunked(array: Array, chunks: dict[int, tuple[int, ...]]) -> Array:
    if array.size == 0:  # `rechunk` leaves an empty array as it is.
        wanted = tuple(chunks.get(axis, own) for axis, own in enumerate(array.chunks))
        return da.empty(array.shape, dtype=array.dtype, chunks=wanted)
    changes = {axis: lengths for axis, lengths in chunks.items() if lengths != array.chunks[axis]}
    return array.rechunk(changes) if changes else array


def _matched(array: Array, model: Array, axis: int) -> Array:
    """`array`, whose blocks raise unless they are as long as those of `model` along `axis`."""
    if array.numblocks[axis] != model.numblocks[axis] or not math.isnan(
        array.shape[axis] * model.shape[axis]
    ):
        raise _cut_differently(axis)
    first = tuple(slice(None) if a == axis else slice(1) for a in range(model.ndim))
    lengths = block_lengths(model, axis).blocks[first]
    match = functools.partial(_matched_block, axis)
    return da.map_blocks(
        match, array, lengths, meta=np.empty(0, array.dtype), token="treefold-match"
    )


def _matched_block(axis: int, block: Array, length: Array) -> Array:
    if block.shape[axis] != length.item():
        raise _cut_differently(axis)
    return block


def _cut_differently(axis: int) -> ValueError:
    return ValueError(
        f"the arrays are cut differently along axis {axis}, whose chunk sizes Dask does not know: "
        "call compute_chunk_sizes() on them first"
    )


def block_lengths(array: Array, axis: int) -> Array:
    """An array with an element for each block: its length along `axis`."""
    return array.map_blocks(
        functools.partial(_length_of, axis),
        chunks=(1,) * array.ndim,
        meta=np.empty(0, np.int64),
        token="treefold-length",
    )


def _length_of(axis: int, block: Array) -> Array:
    return np.full((1,) * block.ndim, block.shape[axis], np.int64)


def with_whole_rows(arrays: Sequence[Array], axes: Sequence[int]) -> list[Array]:
    """The arrays, aligned, with one block along each of `axes`."""
    return aligned([joined(array, axes) for array in arrays])


def joined(array: Array, axes: Sequence[int]) -> Array:
    """The array with one block along each of `axes`."""
    if not isinstance(array, da.Array):
        return array
    every = range(array.ndim)
    for axis in axes:
        if array.numblocks[axis] > 1 and math.isnan(array.size):  # `rechunk` needs lengths.
            labels = [array.ndim if a == axis else a for a in every]
            array = da.blockwise(
                functools.partial(np.concatenate, axis=axis),
                labels,
                array,
                list(every),
                new_axes={array.ndim: array.shape[axis]},
                meta=np.empty(0, array.dtype),
            )
    if all(array.numblocks[axis] == 1 for axis in axes):
        return array
    if array.size == 0:
        return _rechunked(array, {axis: (array.shape[axis],) for axis in axes})
    return _coarsened(array, dict.fromkeys(axes, -1))


def deepened(arrays: Sequence[Array], axes: Sequence[int], least: int) -> list[Array]:
    """The arrays, aligned, in blocks that hold `least` elements of a row if it has that many."""
    chunks = common_chunks(arrays)
    lengths = {axis: max(chunks[axis]) for axis in axes}
    if not all(array.size > 0 for array in arrays) or math.prod(lengths.values()) >= least:
        return list(arrays)
    for axis in axes:
        factor = math.ceil(least / math.prod(lengths.values()))
        lengths[axis] = min(lengths[axis] * factor, sum(chunks[axis]))
    return aligned([_coarsened(array, lengths) for array in arrays])


def _coarsened(array: Array, lengths: dict[int, int]) -> Array:
    """The other axes are cut finer, so that blocks keep their size where they can."""
    return array.rechunk(
        {axis: lengths.get(axis, "auto") for axis in range(array.ndim)},
        block_size_limit=math.prod(array.chunksize) * array.itemsize,
    )
