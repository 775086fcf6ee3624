"""Many reductions of different lengths in one call."""

import operator
from collections.abc import Iterable, Sequence
from sys import modules
from typing import Any, SupportsIndex, Unpack

from treefold._core import segments as native
from treefold._declarations import is_compiling, lists_options
from treefold._reductions import RunOptions
from treefold._types import Array, DTypeLike

_NOT_FOR_LISTS = ("axis", "keepdims", "exact")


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
    given = {"offsets": offsets, "ids": ids, "segments": segments, "where": where, "other": other}
    keywords = {**given, "axis": operator.index(axis), **options}
    results = NotImplemented if is_compiling() else native.segment_reduce(op, x, keywords)
    if results is not NotImplemented:
        return results
    return _framework_of([x, *given.values()]).take_over(f"segment_{op}", x, keywords)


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
    if not is_compiling():
        results = native.reduce_many(op, arrays, masks, factors, dict(options))
        if results is not NotImplemented:
            return results
    # The plain ops below accept more than this function does. A call on no tensors refuses that.
    limited = {key: value for key, value in options.items() if key in _NOT_FOR_LISTS}
    if limited or not is_compiling():
        native.reduce_many(op, (), (), (), {**limited, "ord": options.get("ord")})
    # A framework that must see the call is shown one for each tensor, which has the same bits.
    framework = _framework_of([*arrays, *masks, *factors])
    each = []
    for i, x in enumerate(arrays):
        own = {"where": masks[i] if masks else None, "other": factors[i] if factors else None}
        each.append(framework.take_over(op, x, {**options, **own, "axis": None, "out": None}))
    return framework.stack(each, options.get("out"))


def _framework_of(arrays: Sequence[object]) -> Any:
    """The operators of PyTorch, Dask or JAX, whichever has one of these arrays."""
    if "torch" in modules and any(isinstance(x, modules["torch"].Tensor) for x in arrays):
        from treefold import _torch_operators

        return _torch_operators
    if "dask.array" in modules and any(isinstance(x, modules["dask.array"].Array) for x in arrays):
        from treefold import _dask

        return _dask
    from treefold import _jax_operators

    return _jax_operators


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
