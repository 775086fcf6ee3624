"""The tree's bits from blocks of any shape.

The tree runs through a row in row-major order, so a block that is cut along an inner axis holds
many separate *runs* of the row's positions. Each run consists of a few whole subtrees, which can be
folded where the block is. Here a 2 x 7 array is cut after its third column:

    positions    0 1 2 | 3  4  5  6        left block:   [0 1] [2]     [7] [8 9]
                 7 8 9 | 10 11 12 13       right block:  [3] [4 5] [6]     [10 11] [12 13]

When blocks meet, siblings such as [2] and [3] are joined, until only the root is left. No element
leaves its block, and all subtrees of one size are folded or joined in one call.

Subtree `index` of `level` covers the 2^level positions from index * 2^level.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treefold._core.subtrees import SubtreeReducer
from treefold._dask.calls import BlockCall
from treefold._types import Array


class Level(NamedTuple):
    """Subtrees of one size. Each field of their states has the shape (subtrees, *rows, 1)."""

    indices: Array
    fields: list[Array]

    def take(self, which: Array) -> "Level":
        indices = self.indices[which]
        if np.array_equal(which.ravel(), np.arange(len(self.indices))):  # States may be large.
            return Level(indices, [f.reshape(*which.shape, *f.shape[1:]) for f in self.fields])
        return Level(indices, [field[which] for field in self.fields])


class Roots(NamedTuple):
    """The states of whole rows after some rounds. Each field has the shape (*rows, 1)."""

    rows: tuple[int, ...]
    length: int | None
    rounds: int
    fields: list[Array]


class Forest(NamedTuple):
    """The largest subtrees within some blocks, which hold `length` positions of each row."""

    rows: tuple[int, ...]
    length: int
    round: int
    levels: dict[int, Level]


def reducer_of(call: BlockCall, length: int | None = None) -> SubtreeReducer:
    x, options = call.arguments([np.zeros((), dtype) for dtype in call.dtypes])
    return SubtreeReducer(call.op, x, options, length)


def fold(
    call: BlockCall,
    blocks: Sequence[Array],
    origin: Sequence[int],
    extents: Sequence[int],
    earlier: Roots | None,
) -> Forest:
    """Along the reduced axes, the blocks start at `origin` of an array of lengths `extents`."""
    shape = np.broadcast_shapes(*(block.shape for block in blocks))
    lengths = [shape[axis] for axis in call.reduced]
    rows = tuple(length for axis, length in enumerate(shape) if axis not in call.reduced)
    earlier = earlier or Roots(rows, None, 0, [])
    forest = Forest(rows, math.prod(lengths), earlier.rounds + 1, {})
    if forest.length == 0:
        return forest

    reducer = reducer_of(call, earlier.length)
    flat = [
        _flattened(block, call.reduced, [1] * len(lengths) if per_row else lengths)
        for block, per_row in zip(blocks, call.is_per_row, strict=True)
    ]
    for level, indices, places in _subtrees_within(*_runs(origin, lengths, extents)):
        inputs = [
            array[0, ..., None] if per_row else _windows(array, places, 1 << level)
            for array, per_row in zip(flat, call.is_per_row, strict=True)
        ]
        first = (indices << level).reshape(-1, *[1] * len(rows), 1)
        fields = reducer.fold(forest.round, inputs + earlier.fields, first)
        forest.levels[level] = Level(indices, fields)
    return forest


def _flattened(block: Array, reduced: Sequence[int], lengths: Sequence[int]) -> Array:
    """The block with its reduced axes, broadcast to `lengths`, as one first axis."""
    block = np.moveaxis(block, reduced, range(len(reduced)))
    rows = block.shape[len(reduced) :]
    return np.broadcast_to(block, (*lengths, *rows)).reshape(math.prod(lengths), *rows)


def _runs(
    origin: Sequence[int], lengths: Sequence[int], extents: Sequence[int]
) -> tuple[Array, int]:
    """The position at which each run of a block starts, and the length of every run."""
    cut = max((i for i in range(1, len(lengths)) if lengths[i] != extents[i]), default=0)
    starts = np.zeros(1, np.int64)
    for i in range(cut):
        starts = np.add.outer(starts, origin[i] + np.arange(lengths[i])).ravel() * extents[i + 1]
    inner = math.prod(lengths[cut + 1 :])
    return (starts + origin[cut]) * inner, lengths[cut] * inner


def _subtrees_within(starts: Array, run: int) -> Iterator[tuple[int, Array, Array]]:
    """For each level, the largest subtrees of the runs: their indices, and places in the block."""
    shifts = np.repeat(starts - run * np.arange(len(starts)), 2)
    low, high = starts, starts + run
    for level in range(run.bit_length()):
        # A subtree at either end of a run is one of the largest if its sibling is outside the run.
        ends = np.stack([low, high - 1], axis=1).ravel()
        is_largest = np.stack([low % 2 == 1, high % 2 == 1], axis=1) & (low < high)[:, None]
        if (chosen := np.flatnonzero(is_largest)).size:
            yield level, ends[chosen], (ends[chosen] << level) - shifts[chosen]
        low, high = (low + 1) // 2, high // 2


def _windows(flat: Array, places: Array, width: int) -> Array:
    """The `width` elements from each of the rising `places`, along a new last axis."""
    bits = flat.view(f"u{flat.itemsize}")  # NumPy cannot make windows of every type.
    windows = np.lib.stride_tricks.sliding_window_view(bits, width, axis=0)
    if len(places) <= 2:  # As in a block that is one run. A slice copies nothing.
        places = slice(places[0], places[-1] + 1, max(places[-1] - places[0], 1))
    return windows[places].view(flat.dtype)


def merge(call: BlockCall, *forests: Forest, is_whole: bool = False) -> Forest:
    """Joins all siblings. If the forests cover whole rows, `is_whole` leaves only the root."""
    rows, _, round_, _ = forests[0]
    merged = Forest(rows, sum(forest.length for forest in forests), round_, {})
    reducer = reducer_of(call)
    parents: list[Level] = []
    for level in range(merged.length.bit_length() + 1):
        parts = parents + [forest.levels[level] for forest in forests if level in forest.levels]
        parents = []
        if not parts:
            continue
        subtrees = _concatenated(parts)
        order = np.argsort(subtrees.indices, kind="stable")
        indices = subtrees.indices[order]
        left = np.flatnonzero((indices[:-1] ^ 1) == indices[1:])
        if left.size:
            pairs = subtrees.take(order[np.add.outer(left, [0, 1])])
            children = [field.swapaxes(1, -1).squeeze(1) for field in pairs.fields]
            parents.append(Level(indices[left] // 2, reducer.join(round_, children)))
        single = np.delete(order, np.concatenate([left, left + 1]))
        if not single.size:
            continue
        rest = subtrees.take(single)
        if is_whole and (1 << level) < merged.length:  # An odd last subtree is carried up.
            parents.append(Level(rest.indices // 2, rest.fields))
        else:
            merged.levels[level] = rest
    return merged


def _concatenated(parts: Sequence[Level]) -> Level:
    if len(parts) == 1:
        return parts[0]
    fields = zip(*(part.fields for part in parts), strict=True)
    indices = np.concatenate([part.indices for part in parts])
    return Level(indices, [np.concatenate(field) for field in fields])


def roots_of(call: BlockCall, forest: Forest, earlier: Roots | None = None) -> Roots:
    """`forest` covers whole rows."""
    levels = merge(call, forest, is_whole=True).levels.values()
    fields = [field[0] for level in levels for field in level.fields]
    return Roots(
        forest.rows, forest.length, forest.round, (earlier.fields if earlier else []) + fields
    )


def finish(call: BlockCall, roots: Roots, *blocks: Array) -> list[Array]:
    """The results. `blocks` are of all arrays if the op keeps their shape, or else of those that
    have an element for each row."""
    rows = np.expand_dims(np.broadcast_to(0, roots.rows), call.reduced).shape
    if not call.keeps_shape:
        shape = [0 if a in call.reduced and not roots.length else n for a, n in enumerate(rows)]
        given = iter(blocks)
        blocks = tuple(
            next(given) if per_row else np.broadcast_to(np.zeros((), dtype), shape)
            for dtype, per_row in zip(call.dtypes, call.is_per_row, strict=True)
        )
    if not roots.length:
        return call.run(*blocks)
    fields = [field.reshape(rows) for field in roots.fields]
    return reducer_of(call, roots.length).finish([*blocks, *fields])
