"""CuPy's arrays."""

import functools
import operator
import sys
from typing import Any

from treefold._libraries.dtypes import numpy_dtype
from treefold._libraries.interface import Allocator, Fields, Library, Results, Shape, Stream
from treefold._types import Array


class CuPy(Library, Results):
    def __init__(self) -> None:
        self.cupy: Any = sys.modules["cupy"]
        if self.cupy.cuda.runtime.is_hip:
            raise RuntimeError("this CuPy is built for ROCm, and Treefold reads only CUDA memory")

    def source(self, x: Array, write: bool) -> Fields:
        device = x.data.device_id
        stream = self.cupy.cuda.get_current_stream(device)
        return x, x.data.ptr, x.dtype, x.shape, x.strides, device, stream.ptr, stream

    def current_stream(self, device: int) -> Stream:
        stream = self.cupy.cuda.get_current_stream(device)
        return stream.ptr, stream

    @functools.lru_cache(maxsize=256)  # noqa: B019 - a Library lives as long as the process.
    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator:
        on_current = functools.partial(self.cupy.ndarray, shape, numpy_dtype(dtype))
        current = self.cupy.cuda.runtime.getDevice

        def empty() -> Array:
            if current() == device:
                return on_current()
            with self.cupy.cuda.Device(device):
                return on_current()

        return empty, operator.attrgetter("data.ptr")
