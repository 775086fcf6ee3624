"""What the extension must know of each array library but NumPy, which it reads itself.

No library is imported here until one of its arrays has been passed in.
"""

import functools
import importlib
import sys
from typing import Any

from treefold import _array_likes
from treefold._declarations import OPS
from treefold._libraries.cupy import CuPy
from treefold._libraries.dlpack import DLPack
from treefold._libraries.dtypes import dtype_name, numpy_dtype
from treefold._libraries.interface import Library
from treefold._libraries.jax import Jax
from treefold._libraries.torch import Torch
from treefold._types import Array

# The extension looks up all of these but the first by name.
__all__ = ["as_numpy", "check_constant", "dtype_name", "library_of", "numpy_dtype"]


def as_numpy(x: Array) -> Array:
    """A list, scalar, table or buffer as NumPy's array. Raises if a mask or digit would be lost."""
    return _array_likes.as_input(x, _check_item)


def _check_item(item: Array) -> None:
    """Raises if an array within a list would be refused on its own."""
    kind: type = type(item)
    library_of(kind).source(item, write=False)


class ArrayLike(Library):
    """Whatever NumPy can convert."""

    def source(self, x: Array, write: bool) -> object:
        return _array_likes.as_output(x) if write else as_numpy(x)


class Dask(ArrayLike):
    """The ops give lazy results. Whatever else is given a Dask array computes it."""

    def offer(self, x: Array, op: str) -> object:
        is_lazy = op in OPS or op in ("segment_reduce", "reduce_many")
        return NotImplemented if is_lazy else self.source(x, False)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        return importlib.import_module("treefold._dask").take_over(op, x, options)


@functools.lru_cache(maxsize=64)
def library_of(kind: type) -> Library:
    """The library that reads arrays of this type."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    if ("torch", "Tensor") in bases:
        return Torch(kind)
    if ("torch", "Proxy") in bases:
        raise RuntimeError("torch.fx cannot record a Treefold call")
    if ("cupy", "ndarray") in bases:
        return CuPy()
    if bases & {("jax", "Array"), ("jax", "Tracer"), ("jaxlib", "ArrayImpl")}:
        return Jax(kind)
    if ("dask", "Array") in bases:
        return Dask()
    if hasattr(kind, "__dlpack__") and ("numpy", "ndarray") not in bases:
        return DLPack()
    return ArrayLike()


def check_constant(name: str, value: object) -> None:
    """Raises if taking an array as a plain number would cut it off from its framework."""
    if getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"`{name}` is a constant, but this tensor requires a gradient: to learn it, apply it "
            "to the input yourself; otherwise pass it detached"
        )
    if "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer):
        raise TypeError(
            f"`{name}` is a constant, but this array is being traced: compute it with Python's "
            "math, name it in static_argnames, or apply it to the input yourself"
        )
