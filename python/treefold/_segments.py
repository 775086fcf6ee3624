"""Many reductions of different lengths in one call."""

import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, Unpack

from treefold._core import segments as native
from treefold._declarations import lists_options
from treefold._reductions import RunOptions
from treefold._types import Array, DTypeLike


class OnePassOptions(RunOptions, total=False):
    """The keywords of the one-pass reductions, apart from their axes and tensors."""

    skip_nan: bool
    index_dtype: DTypeLike
    correction: float
    ord: float


@lists_options
def segment_reduce(
    op: str,
    x: Array,
    *,
    offsets: Array | None = None,
    ids: Array | None = None,
    segments: SupportsIndex | None = None,
    axis: SupportsIndex = 0,
    where: Array | None = None,
    other: Array | None = None,
    **options: Unpack[OnePassOptions],
) -> Array:
    """The one-pass reduction named `op`, of each segment of an axis.

    Segment i is `offsets[i]:offsets[i + 1]`, or else the places where `ids == i`, for i below
    `segments`. Each result has the bits of the op on those elements alone, in their order. An
    empty segment gives what a wholly skipped row does. `other` is the second factor of "dot".

    Offsets that decrease, and offsets or ids that are out of range, are a ValueError in host
    memory. On a GPU, such offsets make every float result NaN, and such ids are left out.
    """
    if (offsets is None) == (ids is None):
        raise TypeError("segment_reduce() takes either `offsets` or `ids`")
    if ids is not None and segments is None:
        raise TypeError("segment_reduce() needs `segments`, the number of results, with `ids`")
    index = offsets if ids is None else ids
    keywords = {"where": where, "other": other, **options}
    return native.segment_reduce(
        op, x, operator.index(axis), index, ids is not None, segments, keywords
    )


@lists_options
def reduce_many(
    op: str,
    tensors: Iterable[Array],
    *,
    where: Sequence[Array] | None = None,
    other: Sequence[Array] | None = None,
    **options: Unpack[OnePassOptions],
) -> Array:
    """The one-pass reduction named `op`, over all axes of each tensor, as one array.

    Each result has the bits of the op on that tensor alone. The tensors may differ in type if
    their results do not, which `dtype` can see to. `where`, and the `other` of "dot", are lists
    with an array for each tensor.
    """
    arrays = tuple(tensors)
    masks, factors = _one_each("where", where, arrays), _one_each("other", other, arrays)
    return native.reduce_many(op, arrays, masks, factors, dict(options))


def _one_each(name: str, given: object, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    if given is None:
        return ()
    if not isinstance(given, list | tuple):
        raise TypeError(
            f"`{name}` must be a list with an array for each tensor, not {type(given).__name__}"
        )
    if len(given) != len(arrays):
        raise ValueError(f"there are {len(arrays)} tensors, but `{name}` has {len(given)}")
    return tuple(given)
