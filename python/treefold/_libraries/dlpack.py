"""Arrays that are read through DLPack."""

import sys
from typing import Any

from treefold._libraries.interface import Library, Results
from treefold._types import Array

_DLPACK_CUDA_DEVICES = (2, 13)
_DLPACK_LEGACY_STREAM = 1


class DLPack(Library):
    """Any other library that speaks DLPack. Its stream is unknown, so GPU calls synchronise."""

    def source(self, x: Array, write: bool) -> object:
        stream = _DLPACK_LEGACY_STREAM if _is_on_gpu(x) else None
        try:
            return x.__dlpack__(stream=stream, max_version=(1, 1), copy=False if write else None)
        except TypeError:  # A producer from before DLPack 1.
            return x.__dlpack__(stream=stream)
        except BufferError as error:
            if write:
                raise ValueError(f"this {type(x).__name__} cannot be an output: {error}") from error
            raise

    def results_like(self, x: Array) -> Results | None:
        """None stands for NumPy, whose own `from_dlpack` knows neither bfloat16 nor float8."""
        namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else None
        if namespace is not None and namespace is not sys.modules.get("numpy"):
            return NamespaceResults(namespace)
        return Results() if _is_on_gpu(x) else None


def _is_on_gpu(x: Array) -> bool:
    return x.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES


class NamespaceResults(Results):
    """Results for a library that follows the array API standard."""

    def __init__(self, namespace: Any) -> None:
        self.namespace = namespace

    def adopt(self, result: Any, dtype: str) -> Array:
        return self.namespace.from_dlpack(result)
