"""Names for the kinds of argument that many functions take."""

from typing import Any, Literal, SupportsIndex, TypeAlias

from treefold._core.devices import ReduceStrategy

# These belong to libraries that may not be installed, so they cannot be named.
Array: TypeAlias = Any
DTypeLike: TypeAlias = Any
DeviceLike: TypeAlias = Any

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | list[int] | range | None
Pair: TypeAlias = tuple[Array, Array]
Strategy: TypeAlias = ReduceStrategy | str | None
Tune: TypeAlias = Literal["off", "cached", "on"] | None
