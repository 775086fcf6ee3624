"""`segment_reduce` of Dask arrays. Each block holds the whole of the segments' axis."""

import functools
import math
import operator
from typing import Any

import dask.array as da

from treefold import _segments
from treefold._dask import arrays, graphs
from treefold._dask.calls import BlockCall, read_call
from treefold._types import Array


def segment_reduce(op: str, x: Array, options: dict[str, Any]) -> list[Array]:
    offsets, ids, segments = (options.pop(name) for name in ("offsets", "ids", "segments"))
    call, operands, _ = read_call(op, x, options)
    rank = max(array.ndim for array in operands)
    call = call.along((options["axis"] % rank,))
    operands = arrays.with_whole_rows([arrays.with_rank(a, rank) for a in operands], call.reduced)

    name, index = ("offsets", offsets) if ids is None else ("ids", ids)
    index = da.asarray(arrays.checked(index))
    if index.ndim != 1:
        raise ValueError(f"segment_reduce: `{name}` must have one axis, not {index.ndim}")
    count = index.size - 1 if ids is None else operator.index(segments)
    index = arrays.with_rank(arrays.joined(index, [0]), rank)

    lists = graphs.each_block(functools.partial(_run, call, name, segments), [*operands, index])
    chunks = list(arrays.common_chunks(operands))
    chunks[options["axis"]] = (count if math.isnan(count) else max(count, 0),)
    return graphs.results_of(call, lists, tuple(chunks))


def _run(call: BlockCall, name: str, segments: Any, *blocks: Array) -> list[Array]:
    x, options = call.arguments(blocks[:-1])
    options[name] = blocks[-1].ravel()
    return call.as_blocks(_segments.segment_reduce(call.op, x, segments=segments, **options))
