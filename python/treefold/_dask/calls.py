"""A call without its arrays, which tasks carry to their blocks."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from treefold import _libraries
from treefold._by_name import partial
from treefold._core import reductions
from treefold._core.partial import Partial
from treefold._dask import arrays
from treefold._declarations import OPS, OPTIONS
from treefold._types import Array

# What an unknown length is taken for while a call is checked.
_STAND_IN_LENGTH = 127


@dataclasses.dataclass(frozen=True)
class BlockCall:
    """Blocks come as a list: the input's, and then one for each of `names`. They have all of the
    call's axes, and so do results."""

    op: str
    options: dict[str, Any]  # Those that are not arrays.
    names: tuple[str, ...]  # Those that are, in the order of the table.
    dtypes: tuple[Any, ...]
    result_dtypes: tuple[Any, ...]
    reduced: tuple[int, ...] = ()

    def along(self, reduced: tuple[int, ...], **options: Any) -> Self:
        return dataclasses.replace(self, reduced=reduced, options=self.options | options)

    @property
    def keeps_shape(self) -> bool:
        return OPS[self.op].keeps_shape

    @property
    def is_per_row(self) -> list[bool]:
        """Of each array, whether it has an element for each result, as `ids` does."""
        return [False, *(OPTIONS[name].per_result for name in self.names)]

    def arguments(self, blocks: Sequence[Array]) -> tuple[Array, dict[str, Any]]:
        x, *others = (
            block.squeeze(self.reduced) if per_row and block.ndim else block
            for block, per_row in zip(blocks, self.is_per_row, strict=True)
        )
        return x, self.options | dict(zip(self.names, others, strict=True))

    def as_blocks(self, results: Any) -> list[Array]:
        return [np.asarray(r) for r in (results if isinstance(results, tuple) else [results])]

    def run(self, *blocks: Array) -> list[Array]:
        """The results of blocks that hold whole rows."""
        return self.as_blocks(reductions.call(self.op, *self.arguments(blocks)))

    def check_length(self, length: int) -> None:
        """Raises if an op of one array cannot take rows of this length."""
        reductions.infer(self.op, ((length,), self.dtypes[0].name), self.options | {"axis": 0})

    def partial_state(self, *blocks: Array, offset: int) -> Partial:
        x, options = self.arguments(blocks)
        return partial(self.op, x, offset=offset, **options)

    def finalize(self, state: Partial) -> list[Array]:
        return self.as_blocks(state.finalize())


class MatmulCall(BlockCall):
    """Its axes are (..., m, k, n), and each array has a length of 1 along the one that it lacks."""

    def arguments(self, blocks: Sequence[Array]) -> tuple[Array, dict[str, Any]]:
        lacking = zip(blocks, (-1, -3, -2), strict=False)
        return super().arguments([block.squeeze(axis) for block, axis in lacking])

    def as_blocks(self, results: Any) -> list[Array]:
        return [np.expand_dims(result, -2) for result in super().as_blocks(results)]


def read_call(
    op: str, x: Array, options: dict[str, Any]
) -> tuple[BlockCall, list[Array], list[tuple[int, ...]]]:
    """The call, its arrays, and its results' shapes. It raises what the call in memory would."""
    options = {key: value for key, value in options.items() if value is not None or key == "axis"}
    names = tuple(key for key, row in OPTIONS.items() if row.kind == "tensor" and key in options)
    operands = [arrays.checked(array) for array in (x, *map(options.pop, names))]

    k = options.get("k")
    stand_in = max(_STAND_IN_LENGTH, int(k) if isinstance(k, int | np.integer) else 0)
    first, *others = (
        (tuple(stand_in if math.isnan(n) else n for n in array.shape), array.dtype.name)
        for array in operands
    )
    try:
        results = reductions.infer(op, first, options | dict(zip(names, others, strict=True)))
    except ValueError as error:
        if not any(math.isnan(array.size) for array in operands):
            raise
        raise type(error)(
            f"{error} ({stand_in} stands for a length that Dask does not know; "
            "compute_chunk_sizes() finds it)"
        ) from None
    dtypes = tuple(array.dtype for array in operands)
    result_dtypes = tuple(_libraries.numpy_dtype(name) for _, name in results)
    call = BlockCall(op, options, names, dtypes, result_dtypes)
    return call, operands, [shape for shape, _ in results]
