"""What the extension asks of an array library."""

from collections.abc import Callable
from typing import Any, TypeAlias

from treefold._types import Array, DTypeLike

Shape: TypeAlias = tuple[int, ...]

# The handle of a CUDA stream, and an object that keeps it alive.
Stream: TypeAlias = tuple[int, object]

# An array, its address, dtype, shape, strides in bytes, device and `Stream`.
Fields: TypeAlias = tuple[Array, int, DTypeLike, Shape, Shape, int, int, object]

# One function that makes an array, and one that gives its address.
Allocator: TypeAlias = tuple[Callable[[], Array], Callable[[Array], int]]


class Results:
    """How to make a library's arrays. A device is a CUDA device's number, or -1 for the host."""

    adopts_numpy = False

    def current_stream(self, device: int) -> Stream:
        """Where to queue work now, for a call that is given no array."""
        return 0, None

    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator | None:
        """What makes dense arrays. None if the library lends no memory to write to."""
        return None

    def adopt(self, result: Any, dtype: str) -> Array:
        """An array for `result`, which is in Treefold's memory.

        It is a NumPy array if `adopts_numpy` is set, and otherwise a DLPack object.
        """
        return result

    def are_plain(self, arrays: tuple[Array, ...]) -> bool:
        """Whether DLPack's exchange API may read all these arrays, once one has passed `source`."""
        return False


class Library:
    """How to read a library's arrays."""

    def source(self, x: Array, write: bool) -> object:
        """`x` in a form that the extension reads, which also decides what makes the results.

        A NumPy array: NumPy.
        `Fields`, or an object with DLPack's exchange API: this library, which is also `Results`.
        A DLPack capsule: `results_like(x)`.
        """
        raise NotImplementedError

    def offer(self, x: Array, op: str) -> object:
        """`source` for an argument of the function `op`, or NotImplemented to `take_over`."""
        return self.source(x, False)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        """Makes a whole call. `options` are those that the caller gave, by the table's names."""
        raise NotImplementedError

    def memory(self, x: Array, write: bool) -> object:
        """`source` for a call that was taken over, and has come back to be computed."""
        return self.source(x, write)

    def note_write(self, x: Array) -> None:
        """Called once `x` has been used as an output."""
