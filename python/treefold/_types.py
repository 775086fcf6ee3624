"""Names for the kinds of argument that many functions take."""

from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict

from treefold._core.devices import ReduceStrategy

# These belong to libraries that may not be installed, so they cannot be named.
Array: TypeAlias = Any
DTypeLike: TypeAlias = Any
DeviceLike: TypeAlias = Any

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | list[int] | range | None


class RunOptions(TypedDict, total=False):
    """The keywords that every function takes.

    dtype: The result type. One wider than the accumulator widens that too.
    accumulate: float64 widens the accumulator alone.
    out: An array of the result's type and shape to write to, or a tuple of one per result.
    strategy: Forces a `ReduceStrategy`, or "unit", "plane", "shared" or "shared-plane".
    device: Runs there, as "cuda:0" or "opencl". Results come back to the device of the input.
    threads: The most CPU threads to use.
    tune: Overrides TREEFOLD_TUNE.
    numerics: The numerics version. The default is 1 for ever.
    """

    dtype: DTypeLike
    accumulate: DTypeLike
    out: Array | tuple[Array, ...] | None
    strategy: ReduceStrategy | str | None
    device: DeviceLike
    threads: int | None
    tune: Literal["off", "cached", "on"] | None
    numerics: int


class Options(RunOptions, total=False):
    """The keywords of a reduction: those of `RunOptions`, and these.

    keepdims: Leaves each reduced axis in the result, with length 1.
    skip_nan: Skips NaNs.
    where: A bool array, broadcast to the input. False skips an element.
    """

    keepdims: bool
    skip_nan: bool
    where: Array | None


class IndexOptions(Options, total=False):
    """`Options`, and `index_dtype`: the type of the indices, int64 by default."""

    index_dtype: DTypeLike
