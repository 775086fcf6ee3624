"""What the extension must know of each array library but NumPy, which it reads itself.

No library is imported here until one of its arrays has been passed in.
"""

import functools
import importlib
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from treefold._types import Array, DTypeLike

Shape: TypeAlias = tuple[int, ...]

# The array, its address, dtype, shape, strides in bytes, CUDA device (-1 for the host) and stream.
Fields: TypeAlias = tuple[Array, int, DTypeLike, Shape, Shape, int, int]

# One function that makes an array, and one that gives its address.
Allocator: TypeAlias = tuple[Callable[[], Array], Callable[[Array], int]]

_DLPACK_CUDA_DEVICES = (2, 13)
_DLPACK_LEGACY_STREAM = 1


class Library:
    """Lists, scalars, buffers and subclasses of NumPy's array. Their results are NumPy's."""

    def __init__(self, kind: type) -> None:
        self.numpy: Any = importlib.import_module("numpy")

    def source(self, x: Array, write: bool) -> object:
        """`x` in a form that the extension reads.

        That is a NumPy array, `Fields`, a DLPack capsule, or an object with DLPack's exchange API.
        """
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(x, masked.MaskedArray):
            raise TypeError("a mask would be ignored: pass x.data and where=~np.ma.getmaskarray(x)")
        if isinstance(x, bytes):
            x = memoryview(x)
        if write and not isinstance(x, self.numpy.ndarray):
            try:
                x = memoryview(x)  # Anything else would be copied, and the result lost.
            except TypeError:
                raise TypeError(f"an output must be an array, not {type(x).__name__}") from None
        array = self.numpy.asarray(x)
        if array.dtype.kind in "OUS":
            raise TypeError(
                f"expected an array of numbers, but got {type(x).__name__} ({array.dtype})"
            )
        return array

    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator | None:
        """What makes dense arrays on a CUDA device, or with -1 on the host.

        None if the library lends no memory to write to.
        """
        return None

    def adopt(self, like: Array, result: Any, dtype: str) -> Array:
        """An array for `result`, a DLPack object in Treefold's memory."""
        array = self.numpy.from_dlpack(result)
        return array if array.ndim else array[()]

    def note_write(self, x: Array) -> None:
        """Called once `x` has been used as an output."""


class DLPack(Library):
    """Any other library that speaks DLPack. Its stream is unknown, so GPU calls synchronise."""

    def source(self, x: Array, write: bool) -> object:
        on_gpu = x.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
        stream = _DLPACK_LEGACY_STREAM if on_gpu else None
        try:
            return x.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:  # A producer from before DLPack 1.
            return x.__dlpack__(stream=stream)

    def adopt(self, like: Array, result: Any, dtype: str) -> Array:
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        if result.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES:
            return result
        return super().adopt(like, result, dtype)


class Torch(Library):
    def __init__(self, kind: type) -> None:
        self.torch: Any = sys.modules["torch"]
        self.is_tracing = self.torch._C._is_tracing
        self.forward_ad = self.torch.autograd.forward_ad
        self.has_exchange_api = hasattr(kind, "__dlpack_c_exchange_api__")
        if getattr(kind, "__torch_dispatch__", None) is not self.torch.Tensor.__torch_dispatch__:
            raise TypeError(f"a {kind.__name__} is not plain memory; pass the tensor that it wraps")

    def source(self, x: Array, write: bool) -> object:
        if (x.requires_grad and self.torch.is_grad_enabled()) or (
            self.forward_ad._current_level >= 0
            and self.forward_ad.unpack_dual(x).tangent is not None
        ):
            raise RuntimeError(
                "Treefold computes no gradients, but this tensor requires one: "
                "pass x.detach(), or call under torch.no_grad()"
            )
        if self.is_tracing():
            raise RuntimeError("torch.jit.trace cannot record a Treefold call")
        if x.is_neg():
            if write:
                raise ValueError("cannot write to a lazily negated tensor")
            x = x.resolve_neg()
        return x if self.has_exchange_api else self._fields(x)

    def _fields(self, x: Array) -> Fields:
        """For PyTorch before 2.10."""
        on_cuda = x.is_cuda and self.torch.version.hip is None
        if x.layout is not self.torch.strided or not (x.is_cpu or on_cuda):
            raise TypeError(f"cannot read a tensor of layout {x.layout} on {x.device}")
        strides = tuple(stride * x.element_size() for stride in x.stride())
        stream = self.torch.cuda.current_stream(x.device).cuda_stream if on_cuda else 0
        return x, x.data_ptr(), x.dtype, x.shape, strides, x.get_device(), stream

    @functools.lru_cache(maxsize=256)  # noqa: B019 - a Library lives as long as the process.
    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator:
        torch = self.torch
        kind = getattr(torch, dtype)
        strides = tuple(math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape)))
        place = torch.device("cpu" if device < 0 else f"cuda:{device}")
        # This has one overload, so its arguments parse in half the time of torch.empty's.
        anywhere = functools.partial(torch.empty_strided, shape, strides, dtype=kind, device=place)
        # What torch.compile's code allocates with: the caching allocator, without the dispatcher.
        on_current = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
        if device < 0 or on_current is None:
            return anywhere, torch.Tensor.data_ptr
        current = torch._C._cuda_getDevice
        return (
            lambda: on_current(shape, strides, kind) if current() == device else anywhere(),
            torch.Tensor.data_ptr,
        )

    def adopt(self, like: Array, result: Any, dtype: str) -> Array:
        array = self.torch.from_dlpack(result)
        # Tensor.record_stream protects only memory from PyTorch's own allocator.
        return array.clone() if array.is_cuda else array

    def note_write(self, x: Array) -> None:
        if not x.is_inference():
            self.torch.autograd.graph.increment_version(x)


class CuPy(Library):
    def __init__(self, kind: type) -> None:
        self.cupy: Any = sys.modules["cupy"]
        if self.cupy.cuda.runtime.is_hip:
            raise RuntimeError("this CuPy is built for ROCm, and Treefold reads only CUDA memory")

    def source(self, x: Array, write: bool) -> Fields:
        device = x.data.device_id
        stream = self.cupy.cuda.get_current_stream(device).ptr
        return x, x.data.ptr, x.dtype, x.shape, x.strides, device, stream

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

    def adopt(self, like: Array, result: Any, dtype: str) -> Array:
        with like.device:
            return self.cupy.from_dlpack(result).copy()


class Jax(DLPack):
    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.jax: Any = sys.modules["jax"]
        home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
        self.enable_x64 = home.enable_x64
        if issubclass(kind, self.jax.core.Tracer):
            raise TypeError(
                "Treefold needs values, but this array is being traced by jit, vmap or grad: "
                "call it outside, or through jax.pure_callback"
            )

    def source(self, x: Array, write: bool) -> object:
        if write:
            raise TypeError("a JAX array is immutable, so it cannot be an output")
        if x.is_deleted():
            raise RuntimeError("this JAX array has been deleted, or donated to a jitted function")
        if len(x.sharding.device_set) > 1:
            raise ValueError(
                f"this JAX array is spread over {len(x.sharding.device_set)} devices: move it to "
                "one with jax.device_put, or give each shard to treefold.partial"
            )
        return super().source(x, write)

    def adopt(self, like: Array, result: Any, dtype: str) -> Array:
        (device,) = like.devices()
        narrow = self.jax.dtypes.canonicalize_dtype(dtype)
        if narrow != dtype:
            return self.jax.device_put(self._narrowed(result, dtype, narrow), device)
        borrowed = self.jax.dlpack.from_dlpack(result)
        if device.platform == "cpu":
            return self.jax.device_put(borrowed, device)
        # JAX may release borrowed GPU memory while its own kernels still read it.
        return self.jax.device_put(borrowed, device, may_alias=False).block_until_ready()

    def _narrowed(self, result: Any, dtype: str, narrow: DTypeLike) -> Array:
        """A 64-bit result in the 32 bits that JAX allows, if nothing is lost."""
        if dtype != "float64":
            with self.enable_x64(True):
                wide = self.numpy.asarray(self.jax.dlpack.from_dlpack(result))
            narrowed = wide.astype(narrow)
            if (narrowed == wide).all():
                return narrowed
        raise OverflowError(
            f"the result needs {dtype}, which JAX would cut to {narrow}: "
            "enable jax_enable_x64, or ask for another type with dtype="
        )


@functools.lru_cache(maxsize=64)
def library_of(kind: type) -> Library:
    """The library that reads arrays of this type."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    if ("torch", "Tensor") in bases:
        return Torch(kind)
    if ("cupy", "ndarray") in bases:
        return CuPy(kind)
    if bases & {("jax", "Array"), ("jax", "Tracer"), ("jaxlib", "ArrayImpl")}:
        return Jax(kind)
    if hasattr(kind, "__dlpack__") and ("numpy", "ndarray") not in bases:
        return DLPack(kind)
    return Library(kind)


@functools.lru_cache(maxsize=64, typed=True)
def dtype_name(dtype: DTypeLike) -> str:
    """Treefold's name for a dtype of any library."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(importlib.import_module("numpy").dtype(dtype).name)


@functools.cache
def numpy_dtype(name: str) -> DTypeLike:
    """NumPy's dtype of that name. Those that NumPy lacks come from ml_dtypes."""
    numpy = importlib.import_module("numpy")
    if name.startswith(("bfloat", "float8")):
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    return numpy.dtype(name)
