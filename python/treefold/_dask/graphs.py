"""The ways to reduce arrays that have the same axes and blocks. Each gives the op's results, with
all of those axes.

Between its steps, a graph is a Dask array in name only: each of its "blocks" is one Python object,
such as a state or a list of results.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.graph_manipulation import bind
from dask.highlevelgraph import HighLevelGraph

from treefold._by_name import merge
from treefold._core.partial import Partial
from treefold._dask import arrays, subtrees
from treefold._dask.calls import BlockCall
from treefold._types import Array

# An op of several passes keeps this many blocks of a row in memory rather than compute them again.
_MOST_BLOCKS_KEPT = 8


def by_whole_rows(call: BlockCall, operands: Sequence[Array]) -> list[Array]:
    operands = arrays.with_whole_rows(operands, call.reduced)
    results = each_block(call.run, operands)
    return results_of(call, results, _result_chunks(call, operands))


def by_partial_states(call: BlockCall, operands: Sequence[Array]) -> list[Array]:
    chunks = arrays.common_chunks(operands)
    starts = None if call.options.get("exact") else _starts(chunks[call.reduced[0]])
    states = each_block(functools.partial(_partial_state, call, starts), operands)
    results = each_block(call.finalize, [_merged(_merge_partials, states, call.reduced)])
    return results_of(call, results, _result_chunks(call, operands))


def _partial_state(
    call: BlockCall, starts: Sequence[int] | None, *blocks: Array, block_id: Sequence[int]
) -> Partial:
    offset = 0 if starts is None else starts[block_id[call.reduced[0]]]
    return call.partial_state(*blocks, offset=offset)


def _merge_partials(*states: Partial) -> Partial:
    return merge(states)


def by_candidates(call: BlockCall, x: Array) -> list[Array]:
    """`topk` of each block's own `topk`. Blocks stay in order, so ties go to the lowest index."""
    best = each_block(functools.partial(_candidates, call), [x])
    best = _merged(functools.partial(_best_of, call), best, call.reduced)
    results = each_block(functools.partial(_selected, call), [best])
    return results_of(call, results, _result_chunks(call, [x]))


# Values, their indices, and the length of the axis that they were chosen from.
Candidates = tuple[Array, Array, int]


def _candidates(call: BlockCall, block: Array) -> Candidates:
    length = block.shape[call.reduced[0]]
    k = min(call.options["k"], length)
    values, indices = call.along(call.reduced, k=k, index_dtype="int64").run(block)
    return values, indices, length


def _best_of(call: BlockCall, *parts: Candidates) -> Candidates:
    (axis,) = call.reduced
    values, indices, lengths = zip(*parts, strict=True)
    shifted = [own + start for own, start in zip(indices, _starts(lengths), strict=True)]
    best, places, _ = _candidates(call, np.concatenate(values, axis))
    return best, np.take_along_axis(np.concatenate(shifted, axis), places, axis), sum(lengths)


def _selected(call: BlockCall, best: Candidates) -> list[Array]:
    values, indices, length = best
    call.check_length(length)
    return [values, indices.astype(call.result_dtypes[1])]


def by_subtrees(call: BlockCall, operands: Sequence[Array]) -> list[Array]:
    # A position depends on the whole length of each inner axis, so an unknown one is not cut.
    outer, *inner = call.reduced
    unknown = [axis for axis in inner if math.isnan(sum(arrays.common_chunks(operands)[axis]))]
    operands = arrays.with_whole_rows(operands, unknown)
    chunks = arrays.common_chunks(operands)

    # Each block's end then waits only for the blocks before it, and the array need not be held.
    ends = []
    if math.isnan(sum(chunks[outer])):
        model = next(array for array in operands if math.isnan(array.shape[outer]))
        ends = [arrays.block_lengths(model, outer).cumsum(outer)]

    is_long = math.prod(len(chunks[axis]) for axis in call.reduced) > _MOST_BLOCKS_KEPT
    roots: list[Array] = []

    def for_next_pass() -> list[Array]:
        return [_again(a, roots[0]) if roots and is_long else a for a in operands]

    for _ in range(subtrees.reducer_of(call).rounds):
        fold = functools.partial(_fold_block, call, chunks)
        forests = each_block(fold, [*for_next_pass(), *ends, *roots])
        forest = _merged(functools.partial(subtrees.merge, call), forests, call.reduced)
        roots = [each_block(functools.partial(subtrees.roots_of, call), [forest, *roots])]

    per_row = itertools.compress(operands, call.is_per_row)
    read = for_next_pass() if call.keeps_shape else per_row
    results = each_block(functools.partial(subtrees.finish, call), [*roots, *read])
    return results_of(call, results, _result_chunks(call, operands))


def _fold_block(
    call: BlockCall, chunks: arrays.Chunks, *inputs: Any, block_id: Sequence[int]
) -> subtrees.Forest:
    """`inputs` are the blocks; their end, if it was unknown; and the roots of any earlier round."""
    blocks, rest = inputs[: len(call.dtypes)], list(inputs[len(call.dtypes) :])
    shape = np.broadcast_shapes(*(block.shape for block in blocks))
    origin = [sum(chunks[axis][: block_id[axis]]) for axis in call.reduced]
    extents = [shape[a] if len(chunks[a]) == 1 else sum(chunks[a]) for a in call.reduced]
    outer = call.reduced[0]
    if math.isnan(sum(chunks[outer])):
        origin[0] = rest.pop(0).item() - shape[outer]
    return subtrees.fold(call, blocks, origin, extents, rest.pop() if rest else None)


def _again(array: Array, after: Array) -> Array:
    """The array, computed anew once `after` is ready, so that its blocks need not wait in memory.

    Dask's `bind` copies only blockwise layers and sources faithfully; others are left shared.
    """
    graph = array.dask
    layers = graph.layers.items()
    if all(isinstance(layer, Blockwise) or not graph.dependencies[name] for name, layer in layers):
        return bind(array, after, seed=after.name)
    return array


def each_block(function: Callable[..., Any], operands: Sequence[Array]) -> Array:
    """The objects that `function` makes of each block. It may take a `block_id`."""
    ones = (1,) * operands[0].ndim
    return da.map_blocks(
        function, *operands, chunks=ones, meta=np.empty(0, object), token="treefold"
    )


def _merged(function: Callable[..., Any], states: Array, axes: Sequence[int]) -> Array:
    """Merges neighbouring states, in row-major order, until one is left along `axes`. Taking them
    in pairs keeps the fewest waiting."""
    name = f"treefold-merge-{tokenize(function, states, axes)}"
    counts = [1 if axis in axes else count for axis, count in enumerate(states.numblocks)]
    tasks: dict[Any, Any] = {}
    for row in np.ndindex(*counts):
        along = [range(n) if a in axes else [row[a]] for a, n in enumerate(states.numblocks)]
        keys = [(states.name, *index) for index in itertools.product(*along)]
        while len(keys) > 2:
            groups = [keys[i : i + 2] for i in range(0, len(keys), 2)]
            keys = [(f"{name}-part", len(tasks) + i) for i in range(len(groups))]
            tasks.update((key, (function, *group)) for key, group in zip(keys, groups, strict=True))
        tasks[name, *row] = (function, *keys)
    graph = HighLevelGraph.from_collections(name, tasks, [states])
    return da.Array(graph, name, [(1,) * count for count in counts], meta=np.empty(0, object))


def results_of(call: BlockCall, lists: Array, chunks: arrays.Chunks) -> list[Array]:
    """Real arrays, from the list of results that each block has made."""
    return [
        lists.map_blocks(operator.getitem, i, chunks=chunks, meta=np.empty(0, dtype), token=call.op)
        for i, dtype in enumerate(call.result_dtypes)
    ]


def _result_chunks(call: BlockCall, operands: Sequence[Array]) -> arrays.Chunks:
    chunks = arrays.common_chunks(operands)
    if call.keeps_shape:
        return chunks
    length = int(call.options["k"]) if call.op == "topk" else 1
    return tuple((length,) if axis in call.reduced else own for axis, own in enumerate(chunks))


def _starts(lengths: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(lengths[:-1])]
