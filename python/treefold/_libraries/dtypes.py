"""Between the dtypes of array libraries and Treefold's names for them."""

import contextlib
import functools
import importlib

from treefold._types import DTypeLike


@functools.lru_cache(maxsize=64, typed=True)
def dtype_name(dtype: DTypeLike) -> str:
    """Treefold's name for a dtype of any library."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    import numpy  # torch.compile follows this statement, but not importlib.

    return str(numpy.dtype(dtype).name)


@functools.cache
def numpy_dtype(name: str) -> DTypeLike:
    """NumPy's dtype of that name. Those that NumPy lacks come from ml_dtypes."""
    numpy = importlib.import_module("numpy")
    with contextlib.suppress(TypeError):
        return numpy.dtype(name)
    try:
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise TypeError(f"NumPy has no {name}: install ml_dtypes, or give another dtype") from None
